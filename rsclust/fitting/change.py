"""Fitting the magnitude of change between two images, and its threshold."""

from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from rsclust.algorithms.change import find_threshold, fit_irmad, unchanged_level
from rsclust.core.block import physical_values, trim
from rsclust.core.errors import EmptySceneError, InputError, warning
from rsclust.core.workers import Workers
from rsclust.fitting.sampler import FEWEST_SHARED_PIXELS, sample_of_pair
from rsclust.kernels.box import tapered_mean
from rsclust.model.change import LogRatio, MadLength, Magnitude
from rsclust.scenes.fill.survey import survey
from rsclust.scenes.pairs import Pair, is_radar

# Optical sensors' noise is a few percent of a bright pixel; speckle of 50 looks is 7% in amplitude.
_LEAST_SPECKLE, _SPECKLE_WINDOW = 0.07, 9
# With these, dates that are nearly identical do not have their rounding mapped.
_LEAST_DEVIATION, _LEAST_DECIBELS = 0.5, 0.25
_WIDEST_CALIBRATION_DB, _MOST_NOISE_DB = 2, 3
_LEAST_CORRELATION = 0.5
_PIXELS_A_BAND = 10


class ChangeFit(NamedTuple):
    """A pixel has changed where the size of its `magnitude` is above the `threshold`."""

    magnitude: Magnitude
    threshold: float
    figures: dict[str, Any]
    notes: list[str]


def has_speckle(pair: Pair) -> bool:
    """Whether the ratio of one band's two dates varies from pixel to pixel as radar's does."""
    block = survey(pair, 3).block
    values, valid = physical_values(block, pair.bands), block.valid
    inner = trim(valid, _SPECKLE_WINDOW // 2)
    if not inner.any() or values.min() < 0:
        return False
    ratio = LogRatio(1, _pedestals(pair, values[:, valid]), np.log(10)).of_pixels(block, pair.bands)
    grain = trim(ratio, _SPECKLE_WINDOW // 2) - tapered_mean(ratio, valid, _SPECKLE_WINDOW)
    # In dark ground any noise is a large share of the signal.
    brightness = tapered_mean(np.sqrt(values[0] * values[1]), valid, _SPECKLE_WINDOW)[inner]
    bright = grain[inner][brightness >= np.quantile(brightness, 0.75)]
    return bool(1.48 * np.median(np.abs(bright)) / np.sqrt(2) > _LEAST_SPECKLE)


def fit_mad(pair: Pair, window: int, threshold: float | None, workers: Workers) -> ChangeFit:
    found = fit_irmad(_clear_pixels(pair, workers), _steps(pair))
    magnitude = MadLength(window, found.mean, found.weights)
    lengths = sample_of_pair(pair, workers, magnitude).measured[0]
    threshold = threshold or find_threshold(lengths, found.freedom, _LEAST_DEVIATION).value
    figures = {"canonical_correlations": found.correlations.round(4).tolist()}
    notes: list[str] = []
    if found.correlations[0] < _LEAST_CORRELATION:
        doubt = (
            f"{pair.before.name} and {pair.after.name} hardly resemble each other (correlation "
            f"{found.correlations[0]:.2f}); check that they show the same ground and are aligned."
        )
        notes.append(warning(doubt))
    return ChangeFit(magnitude, threshold, figures, notes)


def fit_log_ratio(
    pair: Pair, window: int, threshold: float | None, amplitude: bool, workers: Workers
) -> ChangeFit:
    """Bands that are not read as power already may be `amplitude`."""
    values, known = _clear_pixels(pair, workers), is_radar(pair.bands[0])
    if not known and np.quantile(values, 0.25, axis=1).min() < 0:
        raise InputError(
            f"The log-ratio needs positive values, unlike those of {pair.name}; add --radar db if "
            "they are decibels, or use --method irmad."
        )
    magnitude = LogRatio(window, _pedestals(pair, values), 20 if amplitude and not known else 10)
    ratios = sample_of_pair(pair, workers, magnitude).measured[0]
    level = unchanged_level(ratios)
    found = find_threshold(np.abs(ratios - level), 1, _LEAST_DECIBELS)
    figures = {"unchanged_level_db": round(level, 3), "noise_db": round(found.noise, 3)}
    notes: list[str] = []
    if abs(level) > _WIDEST_CALIBRATION_DB:
        doubt = (
            f"Most of {pair.after.name} is {abs(level):.1f} dB {'brighter' if level > 0 else 'darker'} "
            f"than {pair.before.name}, which was taken for calibration and not mapped; if it is "
            "change, take in more unchanged ground."
        )
        notes.append(warning(doubt))
    if found.noise > _MOST_NOISE_DB:
        doubt = (
            f"The ratio of {pair.name} varies by {found.noise:.1f} dB, in which even a flood can be "
            f"lost; try --window {2 * window + 1}."
        )
        notes.append(warning(doubt))
    return ChangeFit(replace(magnitude, level=level), threshold or found.value, figures, notes)


def _clear_pixels(pair: Pair, workers: Workers) -> np.ndarray:
    values = sample_of_pair(pair, workers).measured
    names, count = f"{pair.before.name} and {pair.after.name}", values.shape[1]
    if not count:
        raise EmptySceneError(
            f"{names} have no pixel that is clear on both dates; check --nodata and the masks."
        )
    if count < max(FEWEST_SHARED_PIXELS, _PIXELS_A_BAND * len(values) // 2):
        raise InputError(
            f"{names} give {count:,} clear pixels, too few to tell change from noise; take in more "
            "ground, or fewer --bands."
        )
    return values


def _steps(pair: Pair) -> np.ndarray:
    """What each band's physical values are rounded to."""
    return np.array(
        [abs(band.scale) * (date.dtype.kind != "f") for date in pair.parts for band in date.bands]
    )


def _pedestals(pair: Pair, values: np.ndarray) -> np.ndarray:
    """Backscatter is read with a floor. Other bands get one count, or 1% of their usual value."""
    if pair.bands[0].radar:
        return np.full(len(values), 1e-30)
    usual = [np.median(own[own > 0]) if own.max() > 0 else 1 for own in values]
    return np.maximum(_steps(pair), 0.01 * np.array(usual))
