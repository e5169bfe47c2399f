"""Change in optical images, by IR-MAD."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from rsclust.algorithms.change import find_threshold, fit_irmad
from rsclust.core.bands import Band
from rsclust.core.block import Block
from rsclust.core.errors import Note, warning
from rsclust.core.legend import CHANGE, Legend, MapClass
from rsclust.fitting.survey import Survey
from rsclust.model.change import MadLength
from rsclust.operations.detectors.base import UNCHANGED, Detected, Detector, Fit
from rsclust.readers.source import Source
from rsclust.scenes.load import open_scene
from rsclust.scenes.pairs import is_radar
from rsclust.scenes.request import Request
from rsclust.scenes.scene import Scene
from rsclust.settings.maps import Change
from rsclust.settings.reading import Reading

# With this, dates that are nearly identical do not have their rounding mapped.
_LEAST_DEVIATION = 0.5
_LEAST_CORRELATION = 0.5


class Irmad(Detector, frozen=True):
    magnitude: MadLength
    threshold: float

    name: ClassVar[str] = "irmad"
    legend: ClassVar[Legend] = Legend((UNCHANGED, MapClass(2, CHANGE, "#d7301f")))
    default_window: ClassVar[int] = 3
    magnitude_name: ClassVar[str] = "IR-MAD magnitude"

    @classmethod
    def open_date(cls, settings: Change, reading: Reading, sources: Sequence[Source]) -> Scene:
        return open_scene(sources, Request(reading))

    @classmethod
    def fit(cls, survey: Survey, settings: Change, reading: Reading) -> Fit:
        assert settings.window
        found = fit_irmad(survey.values(), survey.steps)
        magnitude = MadLength(settings.window, found.mean, found.weights)
        lengths = survey.sample(magnitude).measured[0]
        threshold = find_threshold(lengths, found.freedom, _LEAST_DEVIATION).value
        threshold = settings.threshold or threshold
        figures = {
            "threshold": threshold,
            "window": settings.window,
            "canonical_correlations": found.correlations.round(4).tolist(),
        }
        notes: list[Note] = []
        if found.correlations[0] < _LEAST_CORRELATION:
            doubt = (
                f"{survey.before} and {survey.after} hardly resemble each other (correlation "
                f"{found.correlations[0]:.2f}); check that they show the same ground and are aligned."
            )
            notes.append(warning(doubt, "scenes-unlike"))
        if reading.radar or is_radar(survey.bands[0]):
            doubt = f"IR-MAD takes the speckle of {survey.name} for change; try --method log-ratio."
            notes.append(warning(doubt, "speckle"))
        return Fit(cls(magnitude, threshold), figures, notes)

    @property
    def halo(self) -> int:
        return self.magnitude.halo

    @property
    def tolerance(self) -> float | None:
        return self.threshold

    def detect(self, block: Block, bands: Sequence[Band]) -> Detected:
        lengths = self.magnitude.measure(block, bands).pixels[0]
        return Detected((lengths > self.threshold) + np.uint8(1), lengths)
