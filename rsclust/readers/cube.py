"""Bands on a grid that are in memory, or that Dask computes a chunk at a time."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from typing import Any

import numpy as np

from rsclust.core.bands import Band
from rsclust.core.grid import Grid, Window
from rsclust.core.limits import CHUNK_BYTES, DECODED_DISK_BYTES
from rsclust.formats.raster.base import Raster
from rsclust.formats.raster.tile_cache import TileReader


class Cube(Raster):
    """`pixels` is (planes, rows, columns), with the `bands` of each of any `days` in turn.

    `nodata` has each band's declared value, and `quality` names the bands that are flags.
    """

    def __init__(
        self,
        name: str,
        pixels: Any,
        grid: Grid | None = None,
        bands: Sequence[Band] = (),
        nodata: Sequence[float | None] = (),
        days: Sequence[date] = (),
    ) -> None:
        self.name, self.pixels, self.days = name, pixels, days
        self.grid = grid or Grid(*pixels.shape[1:])
        self.bands = list(bands) or [Band(str(n), n) for n in range(1, len(pixels) + 1)]
        self.path, self.count, self.dtypes = name, len(pixels), (pixels.dtype.name,) * len(pixels)
        self.nodata = (*nodata,) * max(1, len(days)) or (None,) * self.count
        self.quality: list[str] = []
        self.notes: list[str] = []
        self.chunks: tuple[tuple[int, ...], ...] | None = getattr(pixels, "chunks", None)
        self.block_shape, self.block_origin = (1, self.grid.width), (0, 0)
        self.compressed = bool(self.chunks)
        if self.chunks:
            (height, top), (width, left) = map(self._lattice, self.chunks[1:])
            self.block_shape, self.block_origin = (height, width), (top, left)
        self._begin()

    def _begin(self) -> None:
        self._held = threading.local()
        whole = self.grid.window.moved(-self.block_origin[0], -self.block_origin[1])
        tiles = TileReader(self._compute, whole, self.block_shape, DECODED_DISK_BYTES)
        self._tiles = tiles if self.chunks else None

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if not key.startswith("_")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._begin()

    def _lattice(self, sizes: tuple[int, ...]) -> tuple[int, int]:
        """The side of a piece to compute at once, and where one starts. A slice cuts the first."""
        pixel_bytes = len(self.bands) * self.pixels.dtype.itemsize
        longest = max(256, int((CHUNK_BYTES / pixel_bytes) ** 0.5) // 256 * 256)
        return (longest, 0) if max(sizes) > longest else (max(sizes), sizes[0] - max(sizes))

    @property
    def chunks_fit(self) -> bool:
        """Whether whole chunks are small enough to be held."""
        return bool(self.chunks) and self.block_shape == tuple(map(max, (self.chunks or ())[1:]))

    def _compute(self, planes: Sequence[int], tile: Window) -> np.ndarray:
        window = tile.moved(*self.block_origin)
        part = self.pixels[window.within(self.grid.window)]
        part = part if list(planes) == list(range(len(part))) else part[list(planes)]
        # The runner's threads already keep the cores busy.
        return np.ascontiguousarray(part.compute(scheduler="synchronous"))

    @contextmanager
    def holding(self, window: Window, planes: list[int], pixels: np.ndarray) -> Iterator[None]:
        """Within it, this thread reads from pixels that Dask has already computed."""
        self._held.part = window, planes, pixels
        try:
            yield
        finally:
            self._held.part = None

    def read(self, numbers: Sequence[int], window: Window) -> np.ndarray:
        planes = [number - 1 for number in numbers]
        part: tuple[Any, list[int], Any] = getattr(self._held, "part", None) or (None, [], None)
        outer, held, pixels = part
        if outer and outer.overlap(window) == window and set(planes) <= set(held):
            pixels = pixels[window.within(outer)]
            return np.ascontiguousarray(
                pixels if planes == held else pixels[[held.index(plane) for plane in planes]]
            )
        if self._tiles:
            top, left = self.block_origin
            if pixels is not None:  # A halo would upset the count of what has been read.
                return self._compute(planes, window.moved(-top, -left))
            return np.ascontiguousarray(self._tiles.read(planes, window.moved(-top, -left)))
        return np.asarray(np.ma.getdata(self.pixels))[window.within(self.grid.window)][planes]

    def masked_bands(self, numbers: Sequence[int]) -> list[int]:
        return list(numbers) if np.ma.isMaskedArray(self.pixels) else []

    def read_mask(self, number: int, window: Window) -> np.ndarray:
        return np.ma.getmaskarray(self.pixels[number - 1][window.within(self.grid.window)])

    def is_wholly_masked(self, number: int) -> bool:
        return bool(self.masked_bands([number]) and self.read_mask(number, self.grid.window).all())

    def keep_decoded(self, keep: bool) -> None:
        if self._tiles:
            self._tiles.again = keep

    def close(self) -> None:
        if self._tiles:
            self._tiles.clear()
