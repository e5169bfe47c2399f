"""Where water begins in two dates of radar, from a sample of their smoothed brightness."""

from typing import NamedTuple

import numpy as np

from rsclust.core.counting import otsu_threshold

# A smaller share of a sample is put down to noise.
_LEAST_SHARE = 0.001
# Flooding halves the backscatter at the least.
_LEAST_DROP_DB = 3.0
_LEEWAY_DB = 3.0
# In deviations of noise.
_SURE = 3.0
# In deviations of the land. The two halves of one normal peak are 2.3 apart.
_TWO_PEAKS = 4.0
# As a share of the step from water to land.
_LEAST_DROP = 0.15


class WaterRule(NamedTuple):
    """A pixel is water below `level`, once the earlier date has had its `gain` and `offset`.

    A flood has also darkened by `drop`. None stands for no water, or no flood.
    """

    level: float | None
    drop: float | None
    gain: float = 1.0
    offset: float = 0.0


def fit_calibrated(near: np.ndarray, wide: np.ndarray, usual: float) -> WaterRule:
    """From both dates in dB (2, pixels), smoothed over a `near` and a `wide` window.

    Where some ground is surely flooded, the level moves from the `usual` one to halfway between
    that ground's two dates, which is where its smoothed shore lies.
    """
    before, after = near
    drop = max(_LEAST_DROP_DB, _SURE * _deviation(np.diff(near - wide, axis=0)))
    sure = (after < usual) & (before > usual) & (before - after > drop + _LEEWAY_DB)
    if sure.mean() < _LEAST_SHARE:
        return WaterRule(usual, drop)
    halfway = (np.median(before[sure]) + np.median(after[sure])) / 2
    return WaterRule(float(np.clip(halfway, usual - _LEEWAY_DB, usual + _LEEWAY_DB)), drop)


def fit_uncalibrated(near: np.ndarray, wide: np.ndarray, in_decibels: bool) -> WaterRule:
    """The same for dates that may differ by an offset and, unless they are `in_decibels`, by a gain.
    Some of the ground must be dry."""
    (before, after), grain = near.astype(float), near - wide
    # With equal spreads, dates that differ only by a stretch leave nothing but noise.
    weights = np.array([-_ratio(after.std(), before.std()), 1])
    noise = max(_deviation(weights @ grain), 0.01 * after.std())
    difference = weights @ wide
    difference -= np.median(difference)
    darker = difference < -_SURE * noise
    # Where most ground is flooded, it is the rest that stands out.
    has_changed = (np.abs(difference) > _SURE * noise).mean() >= _LEAST_SHARE
    # Otsu's threshold needs two peaks of like size, so a small flood counts as much as all else.
    both = after
    if darker.mean() >= _LEAST_SHARE:
        both = np.append(after, np.resize(after[darker], len(after)))
    cut = otsu_threshold(both)
    dry = after > cut
    if dry.all() or not dry.any():
        return WaterRule(None, None)
    land, water = float(np.median(after[dry])), float(np.median(both[both <= cut]))
    step = land - water
    has_one_peak = step < _TWO_PEAKS * _deviation(after[dry])
    if (in_decibels and step < _LEAST_DROP_DB) or (has_one_peak and not has_changed):
        return WaterRule(None, None)
    # Speckle and the land's variety each hint at the stretch, which goes as far as both agree.
    hints = (_ratio(_deviation(own[1, dry]), _deviation(own[0, dry])) for own in (grain, near))
    gain = 1.0 if in_decibels else float(np.median([1, *hints]))
    offset = land - gain * float(np.median(before[dry]))
    if in_decibels and offset > step / 2 and dry.mean() < 0.5:
        return WaterRule(None, None)  # A part has brightened, and the rest is as it was.
    drop = _LEAST_DROP * step if has_changed else None
    return WaterRule(water + step / 2, drop, gain, offset)


def _deviation(values: np.ndarray) -> float:
    return 1.4826 * float(np.median(np.abs(values - np.median(values))))


def _ratio(above: float, below: float) -> float:
    return above / below if below else 1.0
