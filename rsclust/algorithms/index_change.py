"""How an index differs between two dates on unchanged ground, and where its change is sure."""

from typing import NamedTuple

import numpy as np

# For named indices, which run from -1 to 1. These are the limits of unburnt ground and of low
# severity in dNBR (Key and Benson 2006).
LEAST_CHANGE, ALWAYS_SURE = 0.1, 0.27
# What a season or the atmosphere is taken to shift such an index by, at most.
_WIDEST_SHIFT = 0.2
_SURE_DEVIATIONS = 4
# A formula has no known scale. This share of its deviation keeps its rounding from being mapped.
_LEAST_SHARE_OF_SPREAD = 0.01
_FEWEST_UNCHANGED = 0.02
_WIDEST_GAIN = 1.5


class Unchanged(NamedTuple):
    """After is `gain` times before plus `level`, give or take the `noise`. Change of more than
    `threshold` is sure."""

    gain: float
    level: float
    noise: float
    threshold: float


class _Peak(NamedTuple):
    level: float
    noise: float


def fit_unchanged(before: np.ndarray, after: np.ndarray, named: bool) -> Unchanged:
    """From an index's values in random order. A `named` index is a ratio, which a gain leaves alone.

    The threshold rests on unchanged ground alone, so neither the size of a fire nor a harvest beside
    it moves it, as they move Otsu's.
    """
    before, after = before.astype(float), after.astype(float)
    if named:
        level, noise = _unchanged_peak(after - before, LEAST_CHANGE, 1)
        if abs(level) > _WIDEST_SHIFT:  # No unchanged ground is in sight.
            level = noise = 0.0
        threshold = min(max(_SURE_DEVIATIONS * noise, LEAST_CHANGE), ALWAYS_SURE)
        return Unchanged(1.0, level, noise, threshold)
    gain, least = _gain(before, after), _LEAST_SHARE_OF_SPREAD * _deviation(before)
    level, noise = _unchanged_peak(after - gain * before, least, _SURE_DEVIATIONS)
    return Unchanged(gain, level, noise, max(_SURE_DEVIATIONS * noise, least))


def _deviation(values: np.ndarray) -> float:
    return float(1.48 * np.median(np.abs(values - np.median(values))))


def _gain(before: np.ndarray, after: np.ndarray) -> float:
    """The median slope between pairs of pixels, if it explains most of the difference."""
    runs, rises = np.diff(before), np.diff(after)
    # Between like pixels the slope is mostly noise.
    far = np.abs(runs) > np.median(np.abs(runs))
    gain = float(np.median(rises[far] / runs[far])) if far.any() else 1.0
    explains = _deviation(after - gain * before) < 0.7 * _deviation(after - before)
    return gain if explains and 1 / _WIDEST_GAIN < gain < _WIDEST_GAIN else 1.0


def _unchanged_peak(differences: np.ndarray, least: float, deviations: int) -> _Peak:
    """The highest peak or, where change outweighs the rest, a lesser one that is far nearer to 0.

    None is sought if the highest is within `least` of 0, or within so many of its `deviations`.
    """
    highest = _peak(differences)
    half = abs(highest.level) / 2
    nearer = differences[np.abs(differences) < half]
    is_near = abs(highest.level) <= max(least, deviations * highest.noise)
    if is_near or nearer.size < max(4, _FEWEST_UNCHANGED * differences.size):
        return highest
    # The mere flank of the highest peak would be densest at the edge of these.
    lesser = _peak(nearer)
    return lesser if abs(lesser.level) < 0.6 * half else highest


def _peak(values: np.ndarray) -> _Peak:
    """The normal peak round the densest quarter of the values."""
    ordered, count = np.sort(values), len(values) // 4
    widths = ordered[count:] - ordered[:-count]
    # Of a normal peak, this quarter is 0.64 deviations wide. That is also the median distance from
    # the middle among the values within two deviations.
    level, noise = ordered[widths.argmin() + count // 2], widths.min() / 0.64
    for _ in range(20):
        near = values[np.abs(values - level) <= 2 * noise]
        level = np.median(near)
        noise = np.median(np.abs(near - level)) / 0.64
    return _Peak(float(level), float(noise))
