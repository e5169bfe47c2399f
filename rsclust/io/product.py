"""What a satellite product offers, whoever made it: bands by meaning, and quality flags."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rsclust.core.bands import Band
from rsclust.core.block import Block, Status
from rsclust.core.grid import Window
from rsclust.io.listing import Member
from rsclust.io.raster_file import RasterFile
from rsclust.io.scene import Scene

Flags = Callable[[np.ndarray], dict[Status, np.ndarray]]
"""Takes every value that a quality band can hold, and gives those that each reason covers."""


class ProductBand(NamedTuple):
    band: Band
    file: Member
    default: bool


class Quality(NamedTuple):
    file: Member
    flags: Flags
    band: int = 1


class Product(NamedTuple):
    """`date` is YYYY-MM-DD or empty, and `saturated` a stored value that means so in every band."""

    name: str
    title: str
    date: str
    bands: list[ProductBand]
    quality: list[Quality]
    files: list[str]
    notes: list[str]
    saturated: int | None = None


class Found(NamedTuple):
    """The files of one product, before any is opened. `key` names it."""

    key: str
    members: list[Member]
    describe: Callable[["Found"], Product]


class QualityFlags(Scene):
    """A scene of no bands whose pixels are invalid where a product flags them.

    `kept` reasons are ignored, and cloud and shadow grow by `buffer` of this layer's pixels.
    """

    def __init__(
        self, file: RasterFile, quality: Quality, kept: Sequence[Status], buffer: int
    ) -> None:
        super().__init__(file.name, file.grid, [], np.dtype(np.uint8), file.block_shape)
        self._file, self._band, self._buffer = file, quality.band, buffer
        self._table = np.zeros(1 << 16, np.uint8)
        for reason, values in sorted(quality.flags(np.arange(1 << 16)).items()):
            self._table[values] = self._table[values] if reason in kept else reason

    def read_inside(self, window: Window) -> Block:
        reach = window.grown(self._buffer).overlap(self.grid.window)
        values = self._file.read([self._band], reach)[0]
        status = self._table.take(
            values if values.dtype == np.uint8 else values.astype("u2", copy=False)
        )
        if self._buffer:
            grown = status * ((status == Status.CLOUD) | (status == Status.SHADOW))
            for plane in (grown, grown.T):
                covered = 0
                while covered < self._buffer:
                    step = min(covered + 1, self._buffer - covered)
                    before = plane.copy()
                    np.maximum(plane[step:], before[:-step], out=plane[step:])
                    np.maximum(plane[:-step], before[step:], out=plane[:-step])
                    covered += step
            status = np.where(status, status, grown)
        return Block(np.empty((0, *window.shape), np.uint8), status[window.within(reach)])

    def keep_decoded(self, keep: bool) -> None:
        self._file.keep_decoded(keep)

    def close(self) -> None:
        self._file.close()
