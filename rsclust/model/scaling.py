"""Choosing and fitting the scaling of features, and noting bands that add nothing."""

import re
from collections.abc import Sequence

import numpy as np

from rsclust.core.bands import Band, name_key
from rsclust.core.settings import Features
from rsclust.model.recipe import Projection, Recipe

# Reflective bands of one sensor follow each other in far smaller steps than this.
_UNIT_GAP = 15
_NOT_IMAGERY = re.compile(
    r"(?<![a-z])(nd[a-z]i|mndwi|nbr|evi|savi|dem|dsm|dtm|srtm|elev|elevation|altitude|height"
    r"|slope|aspect|temperature|lst)(?![a-z])"
)
_PROBE = 8192


def fit_projection(
    recipe: Recipe, measured: np.ndarray, settings: Features
) -> tuple[Projection | None, str]:
    """The projection for a sample (planes, pixels), and the words that tell the choice."""
    choice: str = settings.scaling
    reason = "as asked"
    if recipe.speckle and not recipe.logarithmic:
        return None, "none (Wishart distances need none)"
    if choice == "auto" and recipe.logarithmic:
        choice, reason = "standard", "log powers and correlations differ in range"
    if choice == "auto":
        odd = _odd_band(recipe.spectrum, measured[: len(recipe.spectrum), :_PROBE])
        choice = "standard" if odd else "none"
        reason = f"{odd} is in other units than the rest" if odd else "the bands share one unit"
    if choice == "none":
        return None, f"none ({reason})"
    mean = measured.mean(axis=1, dtype=np.float64)
    spread = np.array([plane.std(dtype=np.float64) for plane in measured])
    varies = spread > 1e-7 * np.abs(mean) + 1e-30
    return Projection(mean, np.where(varies, spread, 1.0)), f"standard ({reason})"


def _odd_band(bands: Sequence[Band], values: np.ndarray) -> str | None:
    """A band that plainly has other units than the rest, judged by metadata, name, then size."""
    if len(bands) == 1:
        return None
    for band in bands:
        if _NOT_IMAGERY.search(band.name.casefold()):
            return band.label
    units = [band.unit for band in bands if band.unit]
    if len(set(units)) > 1:
        return next(band.label for band in bands if band.unit == min(units, key=units.count))
    if len(units) == len(bands) or all(
        band.named and re.fullmatch(r"b\d+a?", name_key(band.name)) for band in bands
    ):
        return None
    varying = np.flatnonzero(np.ptp(values, axis=1) > 0)
    sizes = np.sqrt(np.square(values[varying], dtype=np.float64).mean(axis=1))
    order = np.argsort(sizes)
    gaps = sizes[order][1:] / sizes[order][:-1]
    if gaps.size == 0 or gaps.max() < _UNIT_GAP:
        return None
    below = int(gaps.argmax()) + 1
    return bands[varying[order[0 if 2 * below <= len(order) else -1]]].label


def redundant_band_notes(bands: Sequence[Band], values: np.ndarray) -> list[str]:
    """Sentences that name constant and repeated bands of a sample (bands, pixels)."""
    constant, repeated = [], []
    seen: dict[bytes, int] = {}
    for position, (band, plane) in enumerate(zip(bands, values, strict=False)):
        first = seen.setdefault(plane[:_PROBE].tobytes(), position)
        if plane.min() == plane.max():
            constant.append(band.label)
        elif first != position and np.array_equal(plane, values[first]):
            repeated.append(f"Band {band.label} repeats {bands[first].label}, so it counts twice.")
    if constant:
        return [f"Constant, and so of no use: band {', '.join(constant)}.", *repeated]
    return repeated
