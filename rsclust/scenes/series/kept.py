"""Keeping the medians of a series between the passes of a fit and its map."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from rsclust.core.block import Block
from rsclust.core.grid import Window
from rsclust.core.limits import SLOW_DECODED_DISK_BYTES
from rsclust.formats.raster.tile_cache import TileReader
from rsclust.scenes.scene import Scene, View

_FEWEST_PIXELS = 1 << 16


class KeptTiles(View):
    """A scene whose finished tiles are kept in place of its files'. They are several times smaller,
    and cost no second median."""

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._tiles: TileReader | None = None

    def keep_decoded(self, keep: bool) -> None:
        if keep and not self._tiles:
            (height, width), (top, left) = self.block_shape, self.block_origin
            shape = height * -(-_FEWEST_PIXELS // (height * width)), width
            whole, decode = self.grid.window.moved(-top, -left), partial(_planes, self.parts[0])
            self._tiles = TileReader(decode, whole, shape, SLOW_DECODED_DISK_BYTES)
        if self._tiles:
            self._tiles.again = keep

    def read_inside(self, window: Window) -> Block:
        if not self._tiles:
            return self.parts[0].read(window)
        top, left = self.block_origin
        planes = self._tiles.read(range(len(self.bands) + 1), window.moved(-top, -left))
        return Block(np.ascontiguousarray(planes[:-1]), planes[-1].astype(np.uint8))

    def read_rows(self, window: Window, rows: np.ndarray) -> Block:
        if self._tiles:
            return super().read_rows(window, rows)
        return self.parts[0].read_rows(window, rows)

    def close(self) -> None:
        if self._tiles:
            self._tiles.clear()
        super().close()


def _planes(scene: Scene, numbers: Sequence[int], tile: Window) -> np.ndarray:
    """The bands, and then the status."""
    pixels, status = scene.read(tile.moved(*scene.block_origin))
    return np.concatenate([pixels, status[None].astype(pixels.dtype)])
