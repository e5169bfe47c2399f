"""From stored pixels to the features that a rule sees."""

import math
from collections.abc import Sequence
from functools import cached_property, partial, reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated

import numpy as np
from msgspec import Meta, field

from rsclust.core.backscatter import backscatter_dates
from rsclust.core.bands import Band
from rsclust.core.block import Block, physical_values
from rsclust.core.parts import Part, require, require_shape
from rsclust.core.polarimetry import matrix_dates
from rsclust.features import optional_steps
from rsclust.features.indices import Index, Indices
from rsclust.features.scattering import Despeckle, LogFeatures, SpeckleFilter
from rsclust.features.step import (
    Corner,
    Edges,
    GreyWindow,
    OptionalStep,
    Step,
    WindowStatistics,
)
from rsclust.kernels.linear import LinearMap
from rsclust.scenes.request import KeptOptions, Request
from rsclust.scenes.timeline import Timeline
from rsclust.settings.fields import OddWindow
from rsclust.settings.reading import Reading

_Looks = Annotated[int, Meta(ge=1, le=99)]
if TYPE_CHECKING:
    _AnyOptional = OptionalStep
else:  # The reader of a model tells them apart by their tags.
    _AnyOptional = reduce(or_, optional_steps(), OptionalStep)


class Projection(Step, frozen=True):
    """`(measured - mean) / spread`, then onto any orthonormal `components` (features, planes)."""

    mean: np.ndarray
    spread: np.ndarray
    components: np.ndarray | None = None

    def __post_init__(self) -> None:
        require_shape("mean", self.mean, None)
        require_shape("spread", self.spread, len(self.mean))
        require((self.spread > 1e-35).all(), "every spread must be positive")
        if self.components is not None:
            require_shape("components", self.components, None, len(self.mean))

    def names(self, given: list[str]) -> list[str]:
        if self.components is None:
            return given
        return [f"component {n + 1}" for n in range(len(self.components))]

    @cached_property
    def _scaled(self) -> LinearMap | partial[np.ndarray]:
        if (axes := self.components) is not None:
            return LinearMap.of(self.mean, axes / self.spread, np.zeros(len(axes)))
        return partial(_standardised, *np.array([self.mean, 1 / self.spread], "f4")[:, :, None])

    def apply(self, measured: np.ndarray) -> np.ndarray:
        """Features (features, ...) from measured values (planes, ...)."""
        features = self._scaled(measured.reshape(len(measured), -1))
        return features.reshape(len(features), *measured.shape[1:])

    def __call__(self, block: Block, corner: Corner) -> Block:
        return Block(self.apply(block.pixels), block.status)

    def undo(self, points: np.ndarray) -> np.ndarray:
        """Points (points, features) in measured units."""
        scaled = points if self.components is None else points @ self.components
        return scaled * self.spread + self.mean


def _standardised(mean: np.ndarray, gain: np.ndarray, measured: np.ndarray) -> np.ndarray:
    features = measured - mean
    features *= gain
    return features


class Recipe(Part, frozen=True):
    """The bands a model needs, and how its features are made from them.

    `band_count` is how many bands the fitted input had, used or not, and it was read with `nodata`,
    `no_fill_search` and `looks`. The `empty_bands` held nothing, and were left out. The bands of a
    `series` are those of each of its steps in time. The fields from `speckle` to `indices`, and
    `optional`, are how a file holds the `steps`. The `projection` is fitted to what those measure.
    """

    bands: tuple[Band, ...]
    band_count: int = field(name="offered")
    nodata: float | tuple[float, ...] | str | None = None
    speckle: SpeckleFilter | None = None
    logarithmic: bool = False
    window: OddWindow = 1
    grey: bool = False
    edge_threshold: float | None = None
    indices: tuple[Index, ...] = ()
    projection: Projection | None = None
    looks: tuple[_Looks, _Looks] | None = None
    empty_bands: tuple[Band, ...] = ()
    phase_correction: Annotated[float, Meta(ge=-180, le=180)] | None = None
    series: Timeline | None = None
    no_fill_search: bool = False
    options: KeptOptions | None = None
    optional: tuple[_AnyOptional, ...] = field(default=(), name="steps")

    def __post_init__(self) -> None:
        require(self.bands, "there must be a band")
        numbers = [band.number for band in self.bands]
        require(
            min(numbers) >= 1 and max(numbers) <= self.band_count, "a band number is out of range"
        )
        matrix = bool(matrix_dates(self.bands))
        filtered = backscatter_dates(self.bands) or bool(self.speckle) == matrix
        require(filtered, "only PolSAR has a speckle filter")
        require(self.window % 2 and not (self.speckle and self.window > 1), "the window is wrong")
        used = [band for index in self.indices for band in index.bands]
        require(all(0 <= band < len(self.bands) for band in used), "an index lacks its band")
        require(not used or not (matrix or self.edge_threshold is not None), "no index fits")
        require(matrix or not self.logarithmic, "only PolSAR has logarithmic features")
        if self.projection:
            require_shape("the projection", self.projection.mean, len(self.names))

    def request(self, reading: Reading) -> Request:
        """For these bands, read as they were for the fit unless the user says otherwise."""
        if self.nodata is not None and reading.nodata is None:
            if self.nodata == "none":
                reading.refuse(
                    "does nothing for a model fitted with --nodata none", "no_fill_search"
                )
            reading = reading.changed(nodata=self.nodata)
        if self.no_fill_search and reading.searches_fill:
            reading = reading.changed(no_fill_search=True)
        if self.looks and not reading.looks:
            reading = reading.changed(looks=self.looks)
        bands, kept = (self.bands, self.band_count, self.empty_bands), self.options or KeptOptions()
        return Request(reading, *bands, self.series, kept, self.phase_correction)

    @cached_property
    def steps(self) -> list[Step]:
        """What measures a block, in order."""
        matrices, steps = matrix_dates(self.bands), list[Step]()
        if self.edge_threshold is not None:
            steps.append(Edges())
        if self.indices:
            steps.append(Indices(self.indices, self.bands))
        if self.speckle:
            steps.append(Despeckle(self.speckle, matrices, backscatter_dates(self.bands)))
        if self.logarithmic:
            steps.append(LogFeatures(matrices))
        if self.grey or self.window > 1:
            steps.append((GreyWindow if self.grey else WindowStatistics)(self.window))
        return [*steps, *self.optional]

    @property
    def scaling(self) -> Step:
        """The last step, from measured planes to the rule's features."""
        return self.projection or Step()

    @cached_property
    def halo(self) -> int:
        return sum(step.halo for step in self.steps)

    @property
    def stride(self) -> int:
        return math.lcm(*(step.stride for step in self.steps))

    @property
    def spectrum(self) -> list[Band]:
        """What the first measured planes hold: the pixel's own values."""
        return [*self.bands, *(band for step in self.steps for band in step.added_bands)]

    @property
    def names(self) -> list[str]:
        """Every measured plane."""
        return self.names_from([band.label for band in self.bands])

    def names_from(self, labels: list[str]) -> list[str]:
        return reduce(lambda names, step: step.names(names), self.steps, labels)

    @property
    def feature_count(self) -> int:
        return len(self.scaling.names(self.names))

    def measure(self, block: Block, bands: Sequence[Band], corner: Corner = (0, 0)) -> Block:
        """float32 planes in physical units, without the halo. `bands` are the block's own."""
        block = Block(physical_values(block, bands), block.status)
        for step in self.steps:
            block = step(block, corner)
            corner = corner[0] + step.halo, corner[1] + step.halo
        return block

    def project(self, measured: np.ndarray) -> np.ndarray:
        return self.projection.apply(measured) if self.projection else measured
