"""From stored pixels to the features that a rule sees."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from rsclust.core.bands import Band
from rsclust.core.block import Block, trim
from rsclust.core.polarimetry import matrix_of
from rsclust.model.arrays import Part, require, require_shape
from rsclust.model.scattering import log_features
from rsclust.model.speckle import SpeckleFilter


class Projection(Part, frozen=True):
    """Standardisation: `(measured - mean) / spread`."""

    mean: np.ndarray
    spread: np.ndarray

    def __post_init__(self) -> None:
        require_shape("mean", self.mean, None)
        require_shape("spread", self.spread, len(self.mean))
        require((self.spread > 0).all(), "every spread must be positive")

    @cached_property
    def _columns(self) -> np.ndarray:
        return np.array([self.mean, 1 / self.spread], np.float32)[:, :, None]

    def __call__(self, measured: np.ndarray) -> np.ndarray:
        features = measured - self._columns[0]
        features *= self._columns[1]
        return features

    def undo(self, points: np.ndarray) -> np.ndarray:
        """Points (points, features) in measured units."""
        return points * self.spread + self.mean


class Recipe(Part, frozen=True):
    """The bands a model needs, and how its features are made from them.

    `offered` is how many bands the fitted input had, used or not, and `nodata` is the `--nodata`
    it was read with. A PolSAR matrix passes the `speckle` filter and, for methods other than
    Wishart's, becomes `logarithmic` features.
    """

    bands: tuple[Band, ...]
    offered: int
    nodata: float | str | None = None
    speckle: SpeckleFilter | None = None
    logarithmic: bool = False
    projection: Projection | None = None

    def __post_init__(self) -> None:
        require(self.bands, "there must be a band")
        numbers = [band.number for band in self.bands]
        require(min(numbers) >= 1 and max(numbers) <= self.offered, "a band number is out of range")
        require(
            bool(self.speckle) == bool(matrix_of(self.bands)), "only PolSAR has a speckle filter"
        )
        require(self.speckle or not self.logarithmic, "only PolSAR has logarithmic features")
        if self.projection:
            require_shape("the projection", self.projection.mean, len(self.names))

    @property
    def halo(self) -> int:
        return self.speckle.window // 2 if self.speckle else 0

    @property
    def spectrum(self) -> list[Band]:
        """What the first measured planes hold: the pixel's own values."""
        return list(self.bands)

    @property
    def names(self) -> list[str]:
        """Every measured plane."""
        return [band.label for band in self.spectrum]

    @property
    def feature_count(self) -> int:
        return len(self.names)

    def measure(self, block: Block, bands: Sequence[Band]) -> Block:
        """float32 planes in physical units, without the halo. Invalid pixels hold 0."""
        planes, status = physical_values(block, bands), trim(block.status, self.halo)
        if self.speckle:
            planes = self.speckle(planes, block.valid)
        if self.logarithmic:
            planes = log_features(planes) * (status == 0)
        return Block(planes, status)

    def project(self, measured: np.ndarray) -> np.ndarray:
        """The rule's features (features, pixels) from measured values (planes, pixels)."""
        return self.projection(measured) if self.projection else measured

    def unproject(self, points: np.ndarray) -> np.ndarray:
        return self.projection.undo(points) if self.projection else points


def physical_values(block: Block, bands: Sequence[Band]) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):  # Only invalid pixels can overflow.
        planes = block.pixels.astype(np.float32, order="C")
        for plane, band in zip(planes, bands, strict=True):
            # Shifting in stored units is exact, so scenes that differ by an offset agree to the bit.
            if band.offset:
                plane += np.float32(band.offset / band.scale)
            if band.scale != 1:
                plane *= np.float32(band.scale)
    if block.status.any():
        bits = planes.view(np.uint32)
        bits *= block.valid  # Multiplying the floats would leave NaN in place.
    return planes
