"""The magnitude of change in a block that holds the bands before and then the bands after."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from rsclust.core.bands import Band
from rsclust.core.block import Block, physical_values, trim
from rsclust.core.parts import Part
from rsclust.features.step import Corner
from rsclust.kernels.box import tapered_mean
from rsclust.kernels.linear import variate_lengths
from rsclust.kernels.powers import add_logarithms


class Magnitude(Part, frozen=True):
    """A value for each pixel, averaged over the `window`. The sampler takes it as it does a recipe."""

    window: int
    stride: ClassVar[int] = 1

    @property
    def names(self) -> list[str]:
        return ["magnitude"]

    @property
    def halo(self) -> int:
        return self.window // 2

    def of_pixels(self, block: Block, bands: Sequence[Band]) -> np.ndarray:
        raise NotImplementedError

    def measure(self, block: Block, bands: Sequence[Band], corner: Corner = (0, 0)) -> Block:
        """One float32 plane without the halo, which means nothing at invalid pixels."""
        plane = tapered_mean(self.of_pixels(block, bands), block.valid, self.window)
        return Block(plane[None], trim(block.status, self.halo))


class MadLength(Magnitude, frozen=True):
    """The root of IR-MAD's chi-square. `mean` and `weights` are for physical values."""

    mean: np.ndarray
    weights: np.ndarray

    def of_pixels(self, block: Block, bands: Sequence[Band]) -> np.ndarray:
        scales, offsets = np.array([(band.scale, band.offset) for band in bands]).T
        origin = ((self.mean - offsets) / scales).astype(np.float32)
        weights = (self.weights * scales).astype(np.float32)
        lengths = np.empty(block.status.shape, np.float32)
        variate_lengths(np.ascontiguousarray(block.pixels), origin, weights, lengths)
        return lengths


class LogRatio(Magnitude, frozen=True):
    """After over before in dB, averaged over the channels, less the `level` of unchanged ground.

    Each band's `pedestal` is added first, so that 0 is merely dark. A tenfold value is `decade` dB.
    """

    pedestals: np.ndarray
    decade: float
    level: float = 0.0

    def of_pixels(self, block: Block, bands: Sequence[Band]) -> np.ndarray:
        before, after = _log_sums(block, bands, self.pedestals)
        ratio = after - before
        ratio *= np.float32(self.decade / np.log(10) / (len(bands) // 2))
        ratio -= np.float32(self.level)
        return ratio


class Brightness(Magnitude, frozen=True):
    """Each date's mean over its channels, smoothed over the `window` and then any `wider` one.

    It is in dB as in `LogRatio`. Without `pedestals` it is in the grey levels of a one-band picture.
    """

    pedestals: np.ndarray | None
    decade: float
    wider: int | None = None

    @property
    def windows(self) -> list[int]:
        return [self.window, self.wider] if self.wider else [self.window]

    @property
    def names(self) -> list[str]:
        return [f"{date} {side}" for side in self.windows for date in ("before", "after")]

    @property
    def halo(self) -> int:
        return self.windows[-1] // 2

    def measure(self, block: Block, bands: Sequence[Band], corner: Corner = (0, 0)) -> Block:
        if self.pedestals is None:
            dates = physical_values(block, bands)
        else:
            dates = _log_sums(block, bands, self.pedestals)
            dates *= np.float32(self.decade / np.log(10) / (len(bands) // 2))
        valid = block.valid
        planes = np.stack(
            [
                trim(tapered_mean(date, valid, side), self.halo - side // 2)
                for side in self.windows
                for date in dates
            ]
        )
        return Block(planes, trim(block.status, self.halo))


def _log_sums(block: Block, bands: Sequence[Band], pedestals: np.ndarray) -> np.ndarray:
    """Each date's sum of logarithms over its channels, (2, rows, columns)."""
    units = np.column_stack([[(band.scale, band.offset) for band in bands], pedestals]).astype("f4")
    stored, sums = np.ascontiguousarray(block.pixels), np.zeros((2, *block.status.shape), "f4")
    for date in zip(np.split(stored, 2), np.split(units, 2), sums, strict=True):
        add_logarithms(*date)
    return sums
