"""How an index differs between two dates on unchanged ground, and where its change is sure."""

from typing import NamedTuple

import numpy as np

# For named indices, which run from -1 to 1. These are the limits of unburnt ground and of low
# severity in dNBR (Key and Benson 2006).
_LEAST_CHANGE, ALWAYS_SURE = 0.1, 0.27
# What a season or the atmosphere is taken to shift such an index by, at most.
_WIDEST_SHIFT = 0.2
_SURE_DEVIATIONS = 3.5
# A formula has no known scale. This share of its deviation keeps its rounding from being mapped.
_LEAST_SHARE_OF_SPREAD = 0.01
# Bins of the histogram are sized by the densest quarter of the values, and always reach past 0.
_BINS_A_QUARTER, _BINS, _SMOOTHING = 8, 500, np.hanning(13)
# A lesser peak must stand clear of the highest, and not be a few stray values.
_HIGHEST_VALLEY, _LOWEST_PEAK = 0.8, 0.03
_WIDEST_GAIN = 1.5


class Unchanged(NamedTuple):
    """After is `gain` times before plus `level`, give or take the `noise`. Change of more than
    `threshold` is sure."""

    gain: float
    level: float
    noise: float
    threshold: float


def fit_unchanged(before: np.ndarray, after: np.ndarray, named: bool) -> Unchanged:
    """From an index's values in random order. A `named` index is a ratio, which a gain leaves alone.

    The threshold rests on unchanged ground alone, so neither the size of a fire nor a harvest beside
    it moves it, as they move Otsu's.
    """
    before, after = before.astype(float), after.astype(float)
    if named:
        level, noise = _unchanged_peak(after - before)
        if abs(level) > _WIDEST_SHIFT:  # No unchanged ground is in sight.
            level = noise = 0.0
        threshold = min(max(_SURE_DEVIATIONS * noise, _LEAST_CHANGE), ALWAYS_SURE)
        return Unchanged(1.0, level, noise, threshold)
    gain, least = _gain(before, after), _LEAST_SHARE_OF_SPREAD * _deviation(before)
    level, noise = _unchanged_peak(after - gain * before)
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


def _unchanged_peak(differences: np.ndarray) -> tuple[float, float]:
    """The level of unchanged ground, and its deviation on the side that change has spared."""
    level = _level(differences)
    sides = level - differences[differences <= level], differences[differences >= level] - level
    return level, min(1.48 * float(np.median(side)) for side in sides if side.size)


def _level(differences: np.ndarray) -> float:
    """The histogram's highest peak or, where change outweighs the rest, a lesser one near 0."""
    ordered, count = np.sort(differences), len(differences) // 4
    widths = ordered[count:] - ordered[:-count]
    densest, width = float(ordered[widths.argmin() + count // 2]), widths.min()
    step = max(width / _BINS_A_QUARTER, abs(densest) / _BINS)
    if not step:
        return 0.0
    middles = densest + step * np.arange(-2 * _BINS, 2 * _BINS + 1)
    counts = np.histogram(ordered, len(middles), (middles[0] - step / 2, middles[-1] + step / 2))[0]
    heights = np.convolve(counts, _SMOOTHING, "same")
    peak = heights.argmax()
    if (near := np.flatnonzero(np.abs(middles) < abs(middles[peak]) / 2)).size:
        lesser = near[heights[near].argmax()]
        valley = heights[min(lesser, peak) : max(lesser, peak)].min()
        if heights[lesser] > max(_LOWEST_PEAK * heights[peak], valley / _HIGHEST_VALLEY):
            peak = lesser
    return float(middles[peak])
