"""Choosing the number of clusters by a score."""

from collections.abc import Callable, Sequence

import numpy as np

from rsclust.core.diagnostics import Curve


def choose_count(
    criterion: str, counts: Sequence[int], score: Callable[[int], float], lowest: bool = False
) -> tuple[int, Curve]:
    """The count with the highest (or `lowest`) score, and the curve of those that have one."""
    scores = {count: value for count in counts if np.isfinite(value := score(count))}
    chosen = (min if lowest else max)(
        scores, key=scores.__getitem__, default=counts[0] if counts else 1
    )
    x, y = list(map(float, scores)), list(map(float, scores.values()))
    return chosen, Curve("Number of clusters", "clusters", criterion, x, y, chosen)


def limit_notes(curves: Sequence[Curve], most: int) -> list[str]:
    """A note if the method's own limit won. Running out of distinct values needs none."""
    return [
        f"The largest count tried, {curve.chosen:g}, scored best; more clusters may suit better."
        for curve in curves
        if curve.chosen == most
    ]


def spherical_bic(sizes: np.ndarray, squared_error: float, features: int) -> float:
    """The BIC, to maximise, of hard spherical Gaussians that share one variance."""
    sizes = sizes[sizes > 0]
    pixels = sizes.sum()
    variance = max(squared_error / (pixels * features), 1e-12)
    likelihood = sizes @ np.log(sizes / pixels) - pixels * features / 2 * (
        np.log(2 * np.pi * variance) + 1
    )
    return float(likelihood - len(sizes) * (features + 1) / 2 * np.log(pixels))
