"""Change in radar images, by the ratio of their backscatter."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from rsclust.algorithms.change import half_of_change, noise_floor, unchanged_level
from rsclust.core.bands import Band
from rsclust.core.block import Block, physical_values, trim
from rsclust.core.errors import Note, UnsuitableError, warning
from rsclust.core.legend import Legend, MapClass
from rsclust.fitting.survey import Survey
from rsclust.kernels.box import tapered_mean
from rsclust.model.change import Brightness, LogRatio
from rsclust.operations.detectors.base import UNCHANGED, Detected, Detector, Fit, is_picture
from rsclust.scenes.fill.survey import survey as glance_at
from rsclust.scenes.pairs import Pair, is_radar
from rsclust.settings.maps import Change
from rsclust.settings.reading import Reading

# Optical sensors' noise is a few percent of a bright pixel; speckle of 50 looks is 7% in amplitude.
_LEAST_SPECKLE, _SPECKLE_WINDOW = 0.07, 9
# With this, dates that are nearly identical do not have their rounding mapped.
_LEAST_DECIBELS = 0.25
_WIDEST_CALIBRATION_DB, _WIDEST_SHIFT_DB, _MOST_NOISE_DB = 2, 3.5, 3
# The median of sigma0 or gamma0, from calm water to a city. Digital numbers are far higher.
_CALIBRATED_DB = -40, 3
# Speckle of a few looks is skewed by 0.2 or more in amplitude, and by -0.35 or less in decibels.
_SKEW_OF_DECIBELS = -0.25


class RadarRatio(Detector, frozen=True):
    magnitude: LogRatio
    threshold: float

    name: ClassVar[str] = "log-ratio"
    legend: ClassVar[Legend] = Legend(
        (UNCHANGED, MapClass(2, "darker", "#2166ac"), MapClass(3, "brighter", "#e66101"))
    )
    default_window: ClassVar[int] = 5
    magnitude_name: ClassVar[str] = "log-ratio (dB)"

    @classmethod
    def fit(cls, survey: Survey, settings: Change, reading: Reading) -> Fit:
        window = settings.window
        assert window
        scale = radar_scale(survey, reading, "The log-ratio")
        stretched = not reading.radar and _shows_decibels(survey)
        if stretched:
            # A second logarithm would turn the darkest specks into change, so it is kept nearly
            # straight. That leaves a quarter of its slope.
            scale = 3 * np.median(survey.values(), axis=1).clip(1), scale[1]
        dates = survey.measured(Brightness(window, *scale))
        ratios = dates[1] - dates[0]
        peak = unchanged_level(ratios)
        found = noise_floor(np.abs(ratios - peak), 1, _LEAST_DECIBELS / (4 if stretched else 1))
        level = 0.0 if is_calibrated(survey, settings, dates) else peak
        # Rain or the orbit shifts a whole scene a little, which is left in but is no change.
        shift = abs(peak - level)
        floor = found.value + shift if shift < _WIDEST_SHIFT_DB else min(found.value, shift / 2)
        threshold = settings.threshold or half_of_change(np.abs(ratios - level), floor, found.noise)
        figures = {
            "threshold": threshold,
            "window": window,
            "unchanged_level_db": round(level, 3),
            "noise_db": round(found.noise, 3),
        }
        notes: list[Note] = []
        if abs(peak) > _WIDEST_CALIBRATION_DB:
            if level:
                taken = "calibration and not mapped; if it is change, take in more unchanged ground"
            elif shift < threshold:
                taken = "weather or viewing angle; to map it, give a lower --threshold"
            else:
                taken = "change; if the two are calibrated differently, add --uncalibrated"
            shade = f"{abs(peak):.1f} dB {'brighter' if peak > 0 else 'darker'}"
            doubt = f"Most of {survey.after} is {shade} than {survey.before}"
            doubt += f", which was taken for {taken}."
            notes.append(warning(doubt, "level-removed" if level else "level-kept"))
        if found.noise > _MOST_NOISE_DB:
            doubt = (
                f"The ratio of {survey.name} varies by {found.noise:.1f} dB, in which even a flood can "
                f"be lost; try --window {2 * window + 1}."
            )
            notes.append(warning(doubt, "speckle"))
        if stretched:
            said = (
                f"By its speckle, {survey.after} is a picture of decibels, so the magnitude is not "
                "in true dB; if it is not, add --radar amplitude or --radar power."
            )
            notes.append(Note(said, "radar-scale"))
        elif not (reading.radar or is_radar(survey.bands[0])):
            said = "The decibels are for power; --radar amplitude doubles them."
            notes.append(Note(said, "radar-scale"))
        return Fit(cls(LogRatio(window, *scale, level), threshold), figures, notes)

    @property
    def halo(self) -> int:
        return self.magnitude.halo

    @property
    def tolerance(self) -> float | None:
        return self.threshold if self.magnitude.level else None  # Or nothing was calibrated.

    def detect(self, block: Block, bands: Sequence[Band]) -> Detected:
        ratio = self.magnitude.measure(block, bands).pixels[0]
        codes = (ratio > self.threshold) * np.uint8(2) + (ratio < -self.threshold) + np.uint8(1)
        return Detected(codes, ratio)


def radar_scale(survey: Survey, reading: Reading, method: str) -> tuple[np.ndarray, float]:
    """The pedestals and the decade of `LogRatio`. Bands not `known` as power may be amplitudes."""
    if survey.bands[0].radar:
        return pedestals(survey.bands, survey.steps, np.empty(0)), 10
    known = is_radar(survey.bands[0])
    if not (reading.radar or known) and any(band.meaning for band in survey.bands):
        raise UnsuitableError(f"{method} is for radar, unlike {survey.name}; use --method irmad.")
    values = survey.values()
    if not known and np.quantile(values, 0.25, axis=1).min() < 0:
        raise UnsuitableError(
            f"{method} needs positive values, unlike those of {survey.name}; add --radar db "
            "if they are decibels, or use --method irmad."
        )
    decade = 20 if reading.radar == "amplitude" and not known else 10
    return pedestals(survey.bands, survey.steps, values), decade


def _shows_decibels(survey: Survey) -> bool:
    """Whether both dates are 8-bit pictures whose speckle has its long tail on the dark side."""
    with survey.example() as pair:
        if not (is_picture(pair.before) and is_picture(pair.after)):
            return False
    own, around = np.split(survey.measured(Brightness(1, None, 10, _SPECKLE_WINDOW)), 2)
    grain = own - around
    # Shores and bright buildings must not outweigh the speckle.
    grain = (grain / (grain.std(axis=1, keepdims=True) + 1e-6)).clip(-3, 3)
    grain -= grain.mean(axis=1, keepdims=True)
    return bool(((grain**3).mean(axis=1) < _SKEW_OF_DECIBELS * grain.std(axis=1) ** 3).all())


def is_calibrated(survey: Survey, settings: Change, decibels: np.ndarray) -> bool:
    """Whether a sample of both dates, (2, pixels), is of true backscatter."""
    if settings.uncalibrated or not survey.bands[0].radar:
        return False
    lowest, highest = _CALIBRATED_DB
    return all(lowest < median < highest for median in np.median(decibels, axis=1))


def has_speckle(pair: Pair) -> bool:
    """Whether the ratio of one band's two dates varies from pixel to pixel as radar's does."""
    block = glance_at(pair, 3).block
    values, valid = physical_values(block, pair.bands), block.valid
    inner = trim(valid, _SPECKLE_WINDOW // 2)
    if not inner.any() or values.min() < 0:
        return False
    lifted = pedestals(pair.bands, pair.steps, values[:, valid])
    ratio = LogRatio(1, lifted, np.log(10)).of_pixels(block, pair.bands)
    grain = trim(ratio, _SPECKLE_WINDOW // 2) - tapered_mean(ratio, valid, _SPECKLE_WINDOW)
    # In dark ground any noise is a large share of the signal.
    brightness = tapered_mean(np.sqrt(values[0] * values[1]), valid, _SPECKLE_WINDOW)[inner]
    bright = grain[inner][brightness >= np.quantile(brightness, 0.75)]
    return bool(1.48 * np.median(np.abs(bright)) / np.sqrt(2) > _LEAST_SPECKLE)


def pedestals(bands: Sequence[Band], steps: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Backscatter is read with a floor. Other bands get one count, or 1% of their usual value."""
    if bands[0].radar:
        return np.full(len(bands), 1e-30)
    usual = [np.median(own[own > 0]) if own.max() > 0 else 1 for own in values]
    return np.maximum(steps, 0.01 * np.array(usual))
