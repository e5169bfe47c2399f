"""How many points a stratified sample needs, and how they are shared among the strata."""

import numpy as np

from rsclust.core.errors import InputError

_USUAL_FLOOR = 50
# Neyman's allocation goes by deviation: 0.4 where a fifth of mapped change is false, against 0.1
# where a hundredth of the rest has changed.
CHANGE_WEIGHT = 4


def sample_size(weights: np.ndarray, expected: np.ndarray | float, standard_error: float) -> int:
    """Points for a target standard error of overall accuracy (Olofsson 2014, equation 13)."""
    deviations = np.sqrt(expected * (1 - np.asarray(expected))) * np.ones(len(weights))
    return int(np.ceil(((weights / weights.sum()) @ deviations / standard_error) ** 2 - 1e-9))


def allocate(
    total: int, pixels: np.ndarray, weights: np.ndarray, floor: int | None
) -> tuple[np.ndarray, int]:
    """Points for each stratum, in proportion to `weights`, and the floor that was used.

    No stratum gets fewer than the floor or more than its pixels. Without a given floor, half of
    the points at most go to floors.
    """
    if floor is None:
        floor = max(2, min(_USUAL_FLOOR, total // (2 * len(pixels))))
    fewest = np.minimum(pixels, floor)
    if fewest.sum() > total:
        raise InputError(
            f"{len(pixels)} classes with {floor} points each need a sample of at least "
            f"{fewest.sum()}, not {total}; raise -n or lower --floor."
        )
    total = min(total, int(pixels.sum()))
    low, high = 0.0, float((pixels / weights).max())
    for _ in range(100):
        middle = (low + high) / 2
        enough = np.clip(middle * weights, fewest, pixels).sum() >= total
        low, high = (low, middle) if enough else (middle, high)
    exact = np.clip(high * weights, fewest, pixels)
    points = np.floor(exact + 1e-9).astype(np.int64)
    points[np.argsort(points - exact, kind="stable")[: total - points.sum()]] += 1
    return points, floor
