"""The DEFLATE or ZSTD tiles of a large GeoTIFF, decoded in one pass where GDAL makes three.

GDAL says where each tile lies, and reads any that is missing or unusual.
"""

import os
import zlib
from collections.abc import Sequence
from typing import Any, BinaryIO, Self

import deflate
import numpy as np
import rasterio

from rsclust.core.grid import Window
from rsclust.formats.raster.gdal import gdal_name
from rsclust.kernels.packing import unpack_samples

# Until this many have been met, in one file or a batch, loading the kernel would cost more than it saves.
_LEAST_VALUES = 1 << 24
_LEAST_TILE_BYTES = 1 << 17
# zlib can stop early, but takes over twice as long for a row.
_DEEPEST_PEEK = 0.15
_ZSTD_BLOCK_BYTES = 1 << 17
_PLAIN = {
    "COMPRESSION": ["DEFLATE", "ZSTD"],
    "INTERLEAVE": ["PIXEL", "BAND"],
    "PREDICTOR": ["1", "2"],
    "LAYOUT": ["COG"],
}


class DirectTiles:
    _values_met = 0

    def __init__(self, path: str, dataset: Any, structure: dict[str, str]) -> None:
        self._path, self._dtype = path, np.dtype(dataset.dtypes[0])
        self._shape: tuple[int, int] = dataset.block_shapes[0]
        self._is_zstd = structure.get("COMPRESSION") == "ZSTD"
        self._differenced = structure.get("PREDICTOR") == "2"
        self._samples: int = dataset.count if structure["INTERLEAVE"] == "PIXEL" else 1
        self._bytes = self._shape[0] * self._shape[1] * self._samples * self._dtype.itemsize

    @classmethod
    def of(cls, path: str, dataset: Any) -> Self | None:
        """None unless the file is on disk, plainly stored, and would gain."""
        if not (dataset.driver == "GTiff" and dataset.compression and os.path.isfile(path)):
            return None
        cls._values_met += dataset.count * dataset.height * dataset.width
        if cls._values_met < _LEAST_VALUES:
            return None
        structure = dataset.tags(ns="IMAGE_STRUCTURE")
        if len(dataset.files) > 1:  # A stale sidecar would overrule what the file says of itself.
            with rasterio.open(gdal_name(path), GEOREF_SOURCES="INTERNAL") as bare:
                if bare.tags(ns="IMAGE_STRUCTURE") != structure:
                    return None
        plain = all(value in _PLAIN.get(key, ()) for key, value in structure.items())
        # A band's own tags tell of samples that do not fill their type.
        if not plain or dataset.tags(1, ns="IMAGE_STRUCTURE") or "complex" in dataset.dtypes[0]:
            return None
        with open(path, "rb") as file:
            little_endian = file.read(2) == b"II"
        tiles = cls(path, dataset, structure)
        gains = tiles._bytes >= _LEAST_TILE_BYTES and (tiles._differenced or tiles._samples > 1)
        return tiles if little_endian and gains else None

    def peek(self, dataset: Any, numbers: Sequence[int], window: Window) -> np.ndarray | None:
        """A window near the top of its tiles, from their first rows alone. None if it lies deeper.

        No checksum covers those rows, so the tiles must be read whole later.
        """
        height, width = self._shape
        corner = Window(window.top // height * height, window.left // width * width, 1, 1)
        if (start := window.union(corner)).height > height * _DEEPEST_PEEK:
            return None
        pixels = self.read(dataset, numbers, start, start.height)
        return None if pixels is None else pixels[window.within(start)]

    def read(
        self, dataset: Any, numbers: Sequence[int], window: Window, rows: int | None = None
    ) -> np.ndarray | None:
        """Bands by their numbers from 1, from whole tiles or their first `rows`. None leaves the
        window to GDAL."""
        height, width = self._shape
        if window.top % height or window.left % width:
            return None
        pixels = np.empty((len(numbers), *window.shape), f"u{self._dtype.itemsize}")
        chosen = np.array(numbers) - 1
        for tile in window.tiles(height, width):
            part = pixels[tile.overlap(window).within(window)]
            if self._samples > 1:
                layers = [(1, chosen, part)]
            else:
                layers = [(n, np.zeros(1, int), part[at : at + 1]) for at, n in enumerate(numbers)]
            for number, bands, target in layers:
                if (content := self._decompressed(dataset, number, tile, rows)) is None:
                    return None
                samples = np.frombuffer(content, pixels.dtype).reshape(-1, width, self._samples)
                whole = target if target.flags.c_contiguous else np.empty_like(target, order="C")
                unpack_samples(samples, bands, self._differenced, whole)
                if whole is not target:
                    target[...] = whole
        return pixels.view(self._dtype)

    def _decompressed(
        self, dataset: Any, number: int, tile: Window, rows: int | None
    ) -> bytearray | np.ndarray | None:
        position = f"{tile.left // tile.width}_{tile.top // tile.height}"
        offset, size = (
            int(dataset.get_tag_item(f"BLOCK_{item}_{position}", "TIFF", number) or 0)
            for item in ("OFFSET", "SIZE")
        )
        if not 0 < size < 2 * self._bytes:
            return None
        with open(self._path, "rb", 0) as file:
            file.seek(offset)
            length = self._bytes // tile.height * (rows or tile.height)
            if self._is_zstd:
                return _start_of_zstd(file, length, size)
            if rows:
                return _start_of_deflate(file, length)
            packed = file.read(size)
        try:
            content = deflate.zlib_decompress(packed, self._bytes)
        except deflate.DeflateError:
            # This raises for damage, which GDAL may miss, but not for a tile of an odd length.
            zlib.decompressobj().decompress(packed, 4 * self._bytes)
            return None
        return content if len(content) == self._bytes else None


def _start_of_deflate(stream: BinaryIO, length: int) -> bytearray | None:
    # DEFLATE seldom lengthens anything by more than an eighth.
    content = zlib.decompressobj().decompress(stream.read(length * 9 // 8 + 1024), length)
    return bytearray(content) if len(content) == length else None


def _start_of_zstd(stream: BinaryIO, length: int, stored: int) -> np.ndarray | None:
    from zstandard import ZstdDecompressor, ZstdError

    # A block is decoded whole, and may reach so far past the rows that are wanted.
    packed = stream.read(min(stored, length + 2 * _ZSTD_BLOCK_BYTES))
    content = np.empty(length, np.uint8)
    try:
        return (
            content
            if ZstdDecompressor().stream_reader(packed).readinto(content) == length
            else None
        )
    except ZstdError:
        return None
