"""Decrease and increase of an index, and the severity of burns."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from rsclust.algorithms.index_change import ALWAYS_SURE, Unchanged, fit_unchanged
from rsclust.core.bands import Band
from rsclust.core.block import Block, trim
from rsclust.core.errors import FewPixelsError, Note, warning
from rsclust.core.legend import Legend, MapClass
from rsclust.features.indices import Index, indices_for
from rsclust.fitting.sampler import FEWEST_SHARED_PIXELS
from rsclust.fitting.survey import Survey
from rsclust.kernels.box import tapered_mean
from rsclust.model.index_change import IndexOfDates, grown_regions, growth_halo
from rsclust.operations.detectors.base import UNCHANGED, Detected, Detector, Fit
from rsclust.readers.source import Source
from rsclust.scenes.load import open_scene
from rsclust.scenes.request import Request
from rsclust.scenes.scene import Scene
from rsclust.settings.maps import Change
from rsclust.settings.reading import Reading

_DECREASE = MapClass(2, "decrease", "#d7301f")
# A named index that shifts by more may do so for a light burn.
_USUAL_SHIFT = 0.08
# The USGS classes of dNBR (Key and Benson 2006).
_SEVERITY_LIMITS = (0.1, 0.27, 0.44, 0.66)
_SEVERITIES = Legend(
    (
        MapClass(1, "unburnt (under 0.1)", "#a6d96a"),
        MapClass(2, "low (0.1 to 0.27)", "#fee08b"),
        MapClass(3, "moderate-low (0.27 to 0.44)", "#fdae61"),
        MapClass(4, "moderate-high (0.44 to 0.66)", "#f46d43"),
        MapClass(5, "high (0.66 and over)", "#a50026"),
    )
)


class IndexChange(Detector, frozen=True):
    """The magnitude is after, less `gain` times before, less the `level` of unchanged ground."""

    dates: IndexOfDates
    gain: float
    level: float
    threshold: float

    name: ClassVar[str] = "index"
    legend: ClassVar[Legend] = Legend((UNCHANGED, _DECREASE, MapClass(3, "increase", "#1a9850")))
    default_window: ClassVar[int] = 3
    magnitude_name: ClassVar[str] = "change of the index"

    @classmethod
    def open_date(cls, settings: Change, reading: Reading, sources: Sequence[Source]) -> Scene:
        return open_scene(sources, Request(reading, needs=partial(_needed_bands, settings)))

    @classmethod
    def fit(cls, survey: Survey, settings: Change, reading: Reading) -> Fit:
        assert settings.window
        index = _index(settings, survey.bands[: len(survey.bands) // 2], survey.before)
        dates = IndexOfDates(settings.window, index)
        sample = survey.sample(dates).measured
        before, after = sample[:, ~np.isnan(sample[0])]
        if before.size < FEWEST_SHARED_PIXELS:
            raise FewPixelsError(
                f"From {survey.name}, {before.size:,} clear pixels have a value of {index.name}, "
                "too few to tell change from noise; take in more ground, or check --index."
            )
        found = fit_unchanged(before, after, named=not index.formula)
        threshold = settings.threshold or found.threshold
        figures: dict[str, Any] = {
            "index": f"{index.name}={index.formula}" if index.formula else index.name,
            "threshold": threshold,
            "window": settings.window,
            "unchanged_level": found.level,
            **({"gain": found.gain} if index.formula else {}),
        }
        notes = _doubts(index, found._replace(threshold=threshold), before, after, survey.name)
        if not (index.formula or settings.threshold) and threshold == ALWAYS_SURE:
            doubt = (
                f"The change of {index.name} from {survey.name} varies so widely that weak change "
                "is lost; see --magnitude and --threshold."
            )
            notes.append(warning(doubt, "noisy-index"))
        if (lacking := 1 - before.size / sample.shape[1]) > 0:
            doubt = (
                f"{index.name} has no value on about {100 * lacking:.3g}% of the clear "
                "ground, which is left as nodata; check the formula."
            )
            notes.append(warning(doubt, "formula-undefined"))
        return Fit(cls(dates, found.gain, found.level, threshold), figures, notes)

    @property
    def halo(self) -> int:
        return self.dates.halo + growth_halo(self.dates.window)

    @property
    def grading(self) -> tuple[str, Legend] | None:
        is_burn = self.dates.index.name == "nbr" and not self.dates.index.formula
        return ("Burn severity of the decrease, by dNBR", _SEVERITIES) if is_burn else None

    @property
    def tolerance(self) -> float | None:
        return self.threshold / 2  # Regions grow into such ground.

    def detect(self, block: Block, bands: Sequence[Band]) -> Detected:
        window, (before, after, valid) = self.dates.window, self.dates.planes(block, bands)
        difference = after - (before if self.gain == 1 else np.float32(self.gain) * before)
        difference -= np.float32(self.level)
        magnitude = tapered_mean(difference, valid, window)
        own, valid = trim(difference, window // 2), trim(valid, window // 2)
        regions = grown_regions(magnitude, own, valid, self.threshold, window)
        magnitude, valid = (trim(plane, growth_halo(window)) for plane in (magnitude, valid))
        codes = (regions + np.uint8(UNCHANGED.code)) * valid
        np.copyto(magnitude, np.nan, where=~valid)
        grades = None
        if self.grading:
            grades = _severities(trim(before, self.halo) - trim(after, self.halo))
            grades *= codes == _DECREASE.code
        return Detected(codes, magnitude, grades)


def _index(settings: Change, bands: Sequence[Band], scene: str) -> Index:
    return indices_for(settings.index or (), bands, scene)[0]


def _needed_bands(settings: Change, bands: Sequence[Band], scene: str) -> list[int]:
    return list(dict.fromkeys(_index(settings, bands, scene).bands))


def _severities(dnbr: np.ndarray) -> np.ndarray:
    grades = np.ones(dnbr.shape, np.uint8)
    for limit in _SEVERITY_LIMITS:
        grades += (dnbr >= limit).view(np.uint8)
    return grades


def _doubts(
    index: Index, found: Unchanged, before: np.ndarray, after: np.ndarray, name: str
) -> list[Note]:
    """Whether a shift of most ground is change or calibration is a guess, either way."""
    calibrated = found.gain * before + found.level
    shift = np.median(calibrated - before)
    notes: list[Note] = []
    if abs(shift) > (found.threshold if index.formula else _USUAL_SHIFT):
        doubt = (
            f"From {name}, {index.name} {'rose' if shift > 0 else 'fell'} by {abs(shift):.2g} on "
            "most ground, which was taken for season or calibration and not mapped; if it is "
            "change, take in more unchanged ground."
        )
        notes.append(warning(doubt, "level-removed"))
    if abs(np.median(after - calibrated)) > found.threshold:
        doubt = (
            f"From {name}, {index.name} changed on most ground, which was mapped; check that "
            "season, haze or calibration is not the cause."
        )
        notes.append(warning(doubt, "mostly-changed"))
    return notes
