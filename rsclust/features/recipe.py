"""From stored pixels to the features that a rule sees."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Annotated

import numpy as np
from msgspec import Meta, field

from rsclust.core.backscatter import backscatter_dates
from rsclust.core.bands import POSITION_BANDS, Band
from rsclust.core.block import Block, physical_values, trim
from rsclust.core.parts import Part, require, require_shape
from rsclust.core.polarimetry import matrix_dates
from rsclust.features.indices import Index
from rsclust.features.scattering import log_features, per_date
from rsclust.features.speckle import SpeckleFilter
from rsclust.kernels.box import box_moments
from rsclust.kernels.linear import LinearMap
from rsclust.scenes.request import KeptOptions, Request
from rsclust.scenes.timeline import Timeline
from rsclust.settings.fields import OddWindow
from rsclust.settings.reading import Reading

_Looks = Annotated[int, Meta(ge=1, le=99)]


class Projection(Part, frozen=True):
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

    @property
    def feature_count(self) -> int:
        return len(self.mean if self.components is None else self.components)

    @cached_property
    def _columns(self) -> np.ndarray:
        return np.array([self.mean, 1 / self.spread], np.float32)[:, :, None]

    @cached_property
    def _linear(self) -> LinearMap:
        return LinearMap.of(self.mean, self.components / self.spread, np.zeros(self.feature_count))

    def __call__(self, measured: np.ndarray) -> np.ndarray:
        if self.components is not None:
            return self._linear(measured)
        features = measured - self._columns[0]
        features *= self._columns[1]
        return features

    def undo(self, points: np.ndarray) -> np.ndarray:
        """Points (points, features) in measured units."""
        scaled = points if self.components is None else points @ self.components
        return scaled * self.spread + self.mean


class Recipe(Part, frozen=True):
    """The bands a model needs, and how its features are made from them.

    `band_count` is how many bands the fitted input had, used or not, and it was read with `nodata`,
    `no_fill_search` and `looks`. A PolSAR matrix passes the `speckle` filter and, for methods other than
    Wishart's, becomes `logarithmic` features. Backscatter passes it too, and becomes decibels.
    A `window` above 1 adds each band's local mean and
    deviation or, if `grey`, the window's grey values. With an `edge_threshold` the scene is shown
    as its edge pixels and their positions. The `empty_bands` held nothing, and were left out.
    The bands of a `series` are those of each of its steps.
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

    def __post_init__(self) -> None:
        require(self.bands, "there must be a band")
        numbers = [band.number for band in self.bands]
        require(
            min(numbers) >= 1 and max(numbers) <= self.band_count, "a band number is out of range"
        )
        matrix = bool(self._matrix_dates)
        require(self._dates or bool(self.speckle) == matrix, "only PolSAR has a speckle filter")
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
    def _dates(self) -> list[list[int]]:
        return backscatter_dates(self.bands)

    @cached_property
    def _matrix_dates(self) -> int:
        return matrix_dates(self.bands)

    @property
    def halo(self) -> int:
        return self.speckle.window // 2 if self.speckle else self.window // 2

    @property
    def spectrum(self) -> list[Band]:
        """What the first measured planes hold: the pixel's own values."""
        firsts = [(index.name, self.bands[index.bands[0]]) for index in self.indices]
        indices = [Band(name, date=band.date, when=band.when) for name, band in firsts]
        return [*self.bands, *indices, *(POSITION_BANDS if self.edge_threshold is not None else ())]

    @property
    def names(self) -> list[str]:
        """Every measured plane."""
        labels = [band.label for band in self.spectrum]
        if self.grey:
            return labels + [f"grey {n}" for n in range(self.window**2)]
        kinds = ["", " mean", " deviation"] if self.window > 1 else [""]
        return [label + kind for kind in kinds for label in labels]

    @property
    def feature_count(self) -> int:
        return self.projection.feature_count if self.projection else len(self.names)

    def measure(self, block: Block, bands: Sequence[Band]) -> Block:
        """float32 planes in physical units, without the halo. Invalid pixels hold 0."""
        planes, status = physical_values(block, bands), trim(block.status, self.halo)
        if self.indices:
            planes = np.concatenate([planes, *(index(planes)[None] for index in self.indices)])
        if self.speckle and self._dates:
            planes = self.speckle.in_decibels(planes, block.valid, self._dates)
        elif self.speckle:
            filtered = partial(self.speckle, valid=block.valid)
            planes = per_date(filtered, planes, self._matrix_dates)
        if self.logarithmic:
            planes = per_date(log_features, planes, self._matrix_dates) * (status == 0)
        if self.grey:
            planes = with_grey_window(planes, block.valid, self.window)
        elif self.window > 1:
            planes = with_window_statistics(planes, block.valid, self.window)
        return Block(planes, status)

    def project(self, measured: np.ndarray) -> np.ndarray:
        """The rule's features (features, ...) from measured values (planes, ...)."""
        if self.projection is None:
            return measured
        features = self.projection(measured.reshape(len(measured), -1))
        return features.reshape(len(features), *measured.shape[1:])

    def unproject(self, points: np.ndarray) -> np.ndarray:
        return self.projection.undo(points) if self.projection else points


def with_window_statistics(planes: np.ndarray, valid: np.ndarray, side: int) -> np.ndarray:
    """The planes, their local means and their local deviations, without the halo."""
    own = trim(planes, side // 2)
    stack = np.empty((3, *own.shape), np.float32)
    stack[0], moments = own, np.empty((2, *own.shape[1:]))
    for position, plane in enumerate(planes):
        box_moments(plane[None].astype(np.float64), valid, side, moments)
        stack[1:, position] = moments
    return stack.reshape(-1, *own.shape[1:])


def with_grey_window(planes: np.ndarray, valid: np.ndarray, side: int) -> np.ndarray:
    """The planes and the bands' mean at each place of the window; the centre stands in for gaps."""
    grey = planes.mean(axis=0)
    centre = trim(grey, side // 2)
    places = [
        np.s_[y : y + len(centre), x : x + centre.shape[1]] for y, x in np.ndindex(side, side)
    ]
    around = [np.where(valid[place], grey[place], centre) for place in places]
    return np.concatenate([trim(planes, side // 2), around])
