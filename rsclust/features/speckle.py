"""The steps for radar: the speckle filter that precedes every use of it, and logarithms."""

from functools import partial
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from rsclust.core.block import Block, trim
from rsclust.core.errors import Caution
from rsclust.core.parts import Part, require
from rsclust.features.scattering import log_features, per_date, span_of
from rsclust.features.step import Corner, Step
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

    def __call__(self, planes: np.ndarray, valid: np.ndarray, diagonal: bool = False) -> np.ndarray:
        """Filter planes that hold 0 at invalid pixels. The result lacks the halo."""
        if self.window == 1:
            return planes
        if self.kind == "boxcar":
            return box_mean(planes, valid, self.window)
        span = planes.sum(axis=0) if diagonal else span_of(planes)
        return refined_lee(planes, span, valid, self.window, self.looks)


class Despeckle(Step, frozen=True):
    """Filters each of a PolSAR scene's `matrices` or else, for backscatter, the `channels` of each
    date, which it then gives in dB."""

    filter: SpeckleFilter
    matrices: int
    channels: list[list[int]]

    @property
    def halo(self) -> int:
        return self.filter.window // 2

    def __call__(self, block: Block, corner: Corner) -> Block:
        planes, valid, status = block.pixels, block.valid, trim(block.status, self.halo)
        if not self.channels:
            return Block(per_date(partial(self.filter, valid=valid), planes, self.matrices), status)
        result = trim(planes, self.halo).copy()
        for date in self.channels:
            powers = np.maximum(self.filter(planes[date], valid, diagonal=True), np.float32(1e-20))
            np.log(powers, out=powers)
            powers *= trim(valid, self.halo) * np.float32(10 / np.log(10))
            result[date] = powers
        return Block(result, status)


class LogFeatures(Step, frozen=True):
    """Replaces each of the `matrices` by its `log_features`."""

    matrices: int

    def __call__(self, block: Block, corner: Corner) -> Block:
        planes = per_date(log_features, block.pixels, self.matrices)
        return Block(planes * block.valid, block.status)
