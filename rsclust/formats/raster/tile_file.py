"""A tiled TIFF whose header comes from GDAL, while its tiles are compressed and stored here.

GDAL would copy each tile twice, and could prove it only by decoding it. Knowing the stored bytes,
we compare those.
"""

import os
import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import deflate
import numpy as np

from rsclust.core.grid import Window
from rsclust.core.limits import MIB

_TILE_OFFSETS, _TILE_BYTE_COUNTS = 324, 325
_TIFF_INTEGERS = {3: np.uint16, 4: np.uint32, 16: np.uint64}
_FLUSH_BYTES, _CHECK_BYTES = 4 * MIB, 64 * MIB
_FEW_BANDS = 4
_thread = threading.local()


def _zstd(plane: np.ndarray, level: int = 1) -> bytes:
    if (compressor := _thread.__dict__.get(name := str(level))) is None:
        from zstandard import ZstdCompressor

        compressor = _thread.__dict__[name] = ZstdCompressor(level=level)
    return compressor.compress(plane.data)


def _hasty_zstd(plane: np.ndarray) -> bytes:
    """Floats without repeats would shrink by only an eighth, in five times as long."""
    quick = _zstd(plane, -10)
    return quick if len(quick) > 0.9 * plane.nbytes else _zstd(plane)


# By GDAL's names. DEFLATE's level 1 is four times as fast as its default, for maps about 9% larger.
_CODECS: dict[str, Callable[[Any], Any]] = {
    "none": lambda plane: plane.data.cast("B"),
    "deflate": lambda plane: deflate.zlib_compress(plane, 1),
    "zstd": _zstd,
}


class Packed(NamedTuple):
    """The stored `content` of a tile, in which each band takes its `length`."""

    tile: Window
    content: bytes
    lengths: Sequence[int]


class TileFile:
    """Fills the sparse, band-interleaved TIFF at `path`, which is in this machine's byte order."""

    def __init__(
        self, path: Path, shape: tuple[int, int, int], tile_shape: tuple[int, int], codec: str
    ) -> None:
        self._path, self._tile_shape, self._compress = path, tile_shape, _CODECS[codec]
        bands, height, width = shape
        if codec == "zstd" and bands > _FEW_BANDS:
            self._compress = _hasty_zstd
        tiles = -(-height // tile_shape[0]), -(-width // tile_shape[1])
        self._offsets, self._lengths = np.zeros((2, bands, *tiles), np.uint64)
        self._file = open(path, "r+b")  # noqa: SIM115
        self._header = bytearray(self._file.read())
        self._end = self._flushed = len(self._header)
        # The start and length of each part that is yet to be read back.
        self._unchecked: list[tuple[int, int]] = []
        self._crc = self._crc_read_back = 0

    def pack(self, tile: Window, values: np.ndarray) -> Packed:
        """Compress a tile's contiguous (bands, rows, columns). Any thread may ask."""
        if tile.shape != self._tile_shape:
            inside, values = values, np.zeros((len(values), *self._tile_shape), values.dtype)
            values[:, : tile.height, : tile.width] = inside
        planes = [self._compress(plane) for plane in values]
        return Packed(tile, b"".join(planes), [*map(len, planes)])

    def append(self, packed: Packed) -> None:
        height, width = self._tile_shape
        position = np.s_[:, packed.tile.top // height, packed.tile.left // width]
        self._lengths[position] = packed.lengths
        self._offsets[position] = np.cumsum([self._end, *packed.lengths[:-1]])
        self._file.write(packed.content)
        self._expect(self._end, packed.content)
        self._end += len(packed.content)
        if self._end - self._unchecked[0][0] > _CHECK_BYTES:
            # In instalments, a large file need not fill the system's cache or be fetched again.
            self._file.flush()
            self._check()
            self._release(0)
        elif self._end - self._flushed > _FLUSH_BYTES:
            self._release(self._flushed)

    def _release(self, start: int) -> None:
        """Have the disk begin its work, which publishing waits for, and uncache what it has done."""
        if hasattr(os, "posix_fadvise"):
            with suppress(OSError):
                os.posix_fadvise(self._file.fileno(), start, 0, os.POSIX_FADV_DONTNEED)
        self._flushed = self._end

    def _expect(self, start: int, content: bytes | bytearray) -> None:
        self._unchecked.append((start, len(content)))
        self._crc = deflate.crc32(content, self._crc)

    def _check(self) -> None:
        with open(self._path, "rb") as file:
            for start, length in self._unchecked:
                file.seek(start)
                self._crc_read_back = deflate.crc32(file.read(length), self._crc_read_back)
        self._unchecked.clear()

    @property
    def summary(self) -> tuple[int, int, int]:
        """The sealed file's size, the size of its header, and its CRC."""
        return self._end, len(self._header), self._crc

    def seal(self) -> bool:
        """List the tiles in the header and close. True if all are there and every byte reads back."""
        tables = {_TILE_OFFSETS: self._offsets.ravel(), _TILE_BYTE_COUNTS: self._lengths.ravel()}
        with suppress(struct.error, ValueError, KeyError):  # GDAL can fail a write without a word.
            for tag, table in _tables(self._header):
                table[:] = tables[tag]
                if np.array_equal(table, tables[tag]):
                    del tables[tag]
        self._file.seek(0)
        self._file.write(self._header)
        self._file.close()
        self._expect(0, self._header)
        self._check()
        whole = not tables and self._lengths.all() and self._path.stat().st_size == self._end
        return self._crc == self._crc_read_back and bool(whole)

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()


def _directory(header: bytes | bytearray) -> tuple[struct.Struct, struct.Struct, range]:
    """The forms of a pointer and of an entry in a TIFF or BigTIFF, and the positions of its entries."""
    big = struct.unpack_from("=H", header, 2) == (43,)
    pointer, counter = (struct.Struct(f"={kind}") for kind in ("QQ" if big else "IH"))
    entry = struct.Struct("=HHQQ" if big else "=HHII")
    (directory,) = pointer.unpack_from(header, pointer.size)
    first, (count,) = directory + counter.size, counter.unpack_from(header, directory)
    return pointer, entry, range(first, first + count * entry.size, entry.size)


def without_later_images(header: bytes) -> bytes:
    """The header as it was before GDAL linked overviews to it."""
    with suppress(struct.error):
        pointer, _, positions = _directory(header)
        return header[: positions.stop] + pointer.pack(0) + header[positions.stop + pointer.size :]
    return header


def _tables(header: bytearray) -> Iterator[tuple[int, np.ndarray]]:
    """Writable views of the tiles' offsets and byte counts, by tag."""
    pointer, entry, positions = _directory(header)
    for start in positions:
        tag, kind, count, position = entry.unpack_from(header, start)
        if tag in (_TILE_OFFSETS, _TILE_BYTE_COUNTS):
            dtype = np.dtype(_TIFF_INTEGERS[kind])
            if count * dtype.itemsize <= pointer.size:  # Such values stand in the pointer's stead.
                position = start + entry.size - pointer.size
            yield tag, np.frombuffer(header, dtype, count, position)
