"""The speckle filter that precedes every use of radar data."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from rsclust.core.block import trim
from rsclust.core.errors import Caution
from rsclust.core.parts import Part, require
from rsclust.features.scattering import span_of
from rsclust.kernels.box import box_mean
from rsclust.kernels.refined_lee import refined_lee
from rsclust.settings.fields import OddWindow
from rsclust.settings.fitting import Speckle


class SpeckleFilter(Part, frozen=True):
    kind: Literal["boxcar", "refined-lee"]
    window: OddWindow
    looks: Annotated[float, Meta(gt=0)] = 1.0

    def __post_init__(self) -> None:
        require(self.window % 2, "the window must be odd")

    @classmethod
    def of(cls, settings: Speckle, backscatter: bool = False) -> "SpeckleFilter":
        # With no phase to go by, a boxcar lets bright banks and buildings eat into dark water.
        kind = settings.filter or ("refined-lee" if backscatter else "boxcar")
        return cls(kind, settings.window or (5 if kind == "boxcar" else 7), settings.enl)

    @property
    def notes(self) -> list[str]:
        note = "With --window 1 nothing is averaged; unless the data already is, results are noise."
        return [] if self.window > 1 else [Caution(note)]

    def in_decibels(
        self, planes: np.ndarray, valid: np.ndarray, dates: Sequence[list[int]]
    ) -> np.ndarray:
        """The planes without the halo. Each date's powers are filtered, and then given in dB."""
        halo = self.window // 2
        result, inside = trim(planes, halo).copy(), trim(valid, halo)
        for places in dates:
            powers = np.maximum(self(planes[places], valid, diagonal=True), np.float32(1e-20))
            np.log(powers, out=powers)
            powers *= inside * np.float32(10 / np.log(10))
            result[places] = powers
        return result

    def __call__(self, planes: np.ndarray, valid: np.ndarray, diagonal: bool = False) -> np.ndarray:
        """Filter planes that hold 0 at invalid pixels. The result lacks the halo."""
        if self.window == 1:
            return planes
        if self.kind == "boxcar":
            return box_mean(planes, valid, self.window)
        span = planes.sum(axis=0) if diagonal else span_of(planes)
        return refined_lee(planes, span, valid, self.window, self.looks)
