"""Where change begins, from a sample of its magnitude."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from rsclust.core.otsu import otsu_threshold

# The shares of pure noise that the floor may let through.
_FALSE_ALARMS = np.geomspace(0.1, 1e-5, 200)
_CORE = 0.9


class Threshold(NamedTuple):
    """`noise` is the deviation of unchanged ground, in the magnitude's units."""

    value: float
    noise: float


def find_threshold(magnitudes: np.ndarray, freedom: int, least_noise: float) -> Threshold:
    """Otsu's threshold, which alone would cut even pure noise in two, with a floor.

    Unchanged ground is taken as the length of `freedom` normal variates, whose deviation the lower
    magnitudes tell. The floor is the cut that then makes the fewest errors.
    """
    ordered = np.sort(magnitudes).astype(float)

    def exceeded_by(share: float | np.ndarray) -> np.ndarray:
        return np.sqrt(chdtri(freedom, share))

    noise, core = max(ordered[len(ordered) // 4] / exceeded_by(0.75), least_noise), 0
    for _ in range(20):
        core = int(np.searchsorted(ordered, noise * exceeded_by(1 - _CORE)))
        noise = max(ordered[core // 2] / exceeded_by(1 - _CORE / 2), least_noise)
    cuts = noise * exceeded_by(_FALSE_ALARMS)
    found = len(ordered) - np.searchsorted(ordered, cuts)
    false = min(core / _CORE, len(ordered)) * _FALSE_ALARMS
    floor = cuts[np.argmax((found - false) - false)]
    if not (above := ordered[ordered > floor]).size:
        return Threshold(float(floor), float(noise))
    # A few extreme pixels, such as a cloud that no mask knows, must not lift it over all else.
    otsu = otsu_threshold(np.minimum(ordered, np.quantile(above, 0.95)), 1024)
    return Threshold(float(max(otsu, floor)), float(noise))


def unchanged_level(ratios: np.ndarray) -> float:
    """The log-ratio of unchanged ground: the peak of the values or, where a flood outweighs the
    land, a lesser peak at 0."""
    ordered = np.sort(ratios).astype(float)
    count = len(ordered) // 4
    widths = ordered[count:] - ordered[: len(ordered) - count]
    # The narrowest quarter of a normal peak is 0.64 deviations wide, and more beside other values.
    reach = 2 * widths.min()

    def climb(level: float) -> tuple[float, int]:
        for _ in range(30):
            near = ordered[slice(*np.searchsorted(ordered, [level - reach, level + reach]))]
            level = float(near.mean()) if near.size else level
        return level, near.size

    peak, _ = climb(float(ordered[widths.argmin() + count // 2]))
    level, size = climb(0.0)
    apart = abs(level) < reach / 2 and abs(peak - level) > reach
    return level if apart and size > 0.15 * len(ordered) else peak
