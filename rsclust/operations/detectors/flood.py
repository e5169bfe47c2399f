"""Floods and lasting water in two dates of radar."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from msgspec.structs import replace

from rsclust.algorithms.flood import WaterRule, fit_calibrated, fit_uncalibrated
from rsclust.core.bands import Band
from rsclust.core.block import Block
from rsclust.core.errors import Note, UnsuitableError, warning
from rsclust.core.legend import Legend, MapClass
from rsclust.fitting.survey import Survey
from rsclust.model.change import Brightness
from rsclust.operations.detectors.base import UNCHANGED, Detected, Detector, Fit, is_picture
from rsclust.operations.detectors.log_ratio import is_calibrated, radar_scale
from rsclust.settings.maps import Change
from rsclust.settings.reading import Reading

_DRY, _FLOODED, _LASTING = 1, 2, 3
# Open water is mostly darker than this in C band, and land brighter.
_WATER_DB = {"vv": -15.0, "hh": -15.0, "vh": -22.0, "hv": -22.0}


class Flood(Detector, frozen=True):
    brightness: Brightness
    rule: WaterRule

    name: ClassVar[str] = "flood"
    legend: ClassVar[Legend] = Legend(
        (
            MapClass(_DRY, "dry", UNCHANGED.colour),
            MapClass(_FLOODED, "flooded", "#00b4e6"),
            MapClass(_LASTING, "lasting water", "#08306b"),
        )
    )
    default_window: ClassVar[int] = 5
    magnitude_name: ClassVar[str] = "later less earlier brightness"
    unchanged: ClassVar[tuple[int, ...]] = (_DRY, _LASTING)

    @classmethod
    def fit(cls, survey: Survey, settings: Change, reading: Reading) -> Fit:
        assert settings.window
        pedestals, decade = radar_scale(survey, reading, "--method flood")
        with survey.example() as pair:
            in_greys = is_picture(pair.before) and is_picture(pair.after) and reading.radar != "db"
        brightness = Brightness(settings.window, None if in_greys else pedestals, decade)
        # What the wider window smooths away is speckle.
        near, wide = np.split(
            survey.measured(replace(brightness, wider=2 * settings.window + 5)), 2
        )
        calibrated = is_calibrated(survey, settings, near)
        if not calibrated:
            settings.refuse(f"is for calibrated backscatter, unlike {survey.name}", "water_below")
            rule = fit_uncalibrated(near, wide, not in_greys)
            notes = [_uncalibrated_note(survey, rule, bool(reading.radar or survey.bands[0].radar))]
        elif level := settings.water_below:
            rule, notes = fit_calibrated(near, wide, level)._replace(level=level), []
        else:
            usual, notes = _usual_level(survey, near[0])
            rule = fit_calibrated(near, wide, usual)
        rule = rule._replace(drop=settings.threshold or rule.drop)
        figures = {
            "threshold": rule.drop,
            "window": settings.window,
            "water_below": rule.level,
            "calibrated": calibrated,
        }
        return Fit(cls(brightness, rule), figures, notes)

    @property
    def halo(self) -> int:
        return self.brightness.halo

    @property
    def tolerance(self) -> float | None:
        return self.rule.drop if (self.rule.gain, self.rule.offset) != (1, 0) else None

    def detect(self, block: Block, bands: Sequence[Band]) -> Detected:
        (before, after), rule = self.brightness.measure(block, bands).pixels, self.rule
        if (rule.gain, rule.offset) != (1, 0):
            before = before * np.float32(rule.gain) + np.float32(rule.offset)
        level, difference = -np.inf if rule.level is None else rule.level, after - before
        is_water, was_water = after < level, before < level
        flooded = is_water & (difference < -(rule.drop or np.inf))
        # Wind alone moves a lake by several dB. But a picture's level holds too loosely for its
        # earlier date, which is stretched by itself.
        if self.brightness.pedestals is not None:
            flooded &= ~was_water
        lasting = is_water & was_water & ~flooded
        return Detected(lasting * np.uint8(2) + flooded + np.uint8(_DRY), difference)


def _usual_level(survey: Survey, before: np.ndarray) -> tuple[float, list[Note]]:
    """The dB below which the survey's channels show water."""
    channels = [band.meaning or "" for band in survey.bands[len(survey.bands) // 2 :]]
    notes: list[Note] = []
    if not all(channels):
        if len(channels) > 2:
            raise UnsuitableError(
                f"The channels of {survey.name} have no names; give --band-names or --water-below."
            )
        channels = ["vv", "vh"][: len(channels)]
        taken = " and ".join(channel.upper() for channel in channels)
        guess = f"{survey.after} names no channel, and was taken for {taken}; see --band-names."
        notes.append(Note(guess, "channels-assumed"))
    usual = float(np.mean([_WATER_DB[channel] for channel in channels]))
    if np.median(before) < usual:
        doubt = (
            f"Most of {survey.before} is as dark as water (under {usual:g} dB); if it is land, "
            "check the channels' names, or give a lower --water-below."
        )
        notes.append(warning(doubt, "mostly-water"))
    return usual, notes


def _uncalibrated_note(survey: Survey, rule: WaterRule, has_scale: bool) -> Note:
    told = f"Without calibration, water in {survey.after} is told only by its contrast with land"
    remedy = "" if has_scale else "; if it is sigma0 or gamma0, add --radar"
    if rule.level is None:
        return warning(
            f"{told}; none was found, as if all were land or all water{remedy}.", "no-water"
        )
    return Note(f"{told}, so dark land can pass for water{remedy}.", "water-by-contrast")
