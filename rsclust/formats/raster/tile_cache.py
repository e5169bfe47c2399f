"""Reading compressed tiles so that each is decoded once, however windows cut them."""

import os
import tempfile
import threading
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from io import FileIO
from typing import NamedTuple

import numpy as np

from rsclust.core.grid import Window
from rsclust.core.limits import DECODED_DISK_BYTES, DECODED_MEMORY_BYTES


class _Spilled(NamedTuple):
    offset: int
    nbytes: int
    shape: tuple[int, ...]
    dtype: np.dtype
    limit: int


class _Shelf:
    """Room for waiting tiles, shared by all files: memory, then an unnamed temporary file.

    Tiles that are put with one limit share that much of the file.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()  # The collector may drop a `PutBy` at any time.
        self._in_memory = self._file_end = 0
        self._on_disk = Counter[int]()
        self._file: FileIO | None = None
        self._gaps: dict[int, list[int]] = defaultdict(list)

    def put(
        self, pixels: np.ndarray, disk_limit: int, memory_limit: int
    ) -> np.ndarray | _Spilled | None:
        """What to keep in place of `pixels`, or None when there is no room."""
        size = pixels.nbytes
        with self._lock:
            if self._in_memory + size <= memory_limit:
                self._in_memory += size
                return pixels
            if self._on_disk[disk_limit] + size > disk_limit or not hasattr(os, "preadv"):
                return None
            try:
                self._file = file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            except OSError:
                return None
            offset = self._gaps[size].pop() if self._gaps[size] else self._file_end
            self._on_disk[disk_limit] += size
            self._file_end = max(self._file_end, offset + size)
        spilled = _Spilled(offset, size, pixels.shape, pixels.dtype, disk_limit)
        with suppress(OSError):  # No room for temporary files costs only time.
            if os.pwrite(file.fileno(), pixels.data, offset) == size:
                return spilled
        self.drop(spilled)
        return None

    def get(self, kept: np.ndarray | _Spilled) -> np.ndarray:
        if isinstance(kept, np.ndarray):
            return kept
        assert self._file
        pixels = np.empty(kept.shape, kept.dtype)
        os.preadv(self._file.fileno(), [pixels.data], kept.offset)
        return pixels

    def drop(self, kept: np.ndarray | _Spilled) -> None:
        with self._lock:
            if isinstance(kept, np.ndarray):
                self._in_memory -= kept.nbytes
                return
            self._on_disk[kept.limit] -= kept.nbytes
            self._gaps[kept.nbytes].append(kept.offset)
            if self._file and not self._on_disk.total():
                self._file.close()
                self._file, self._file_end = None, 0
                self._gaps.clear()


_shelf = _Shelf()


class PutBy:
    """Contiguous pixels that wait in the temporary file, or in memory if that has no room."""

    def __init__(self, pixels: np.ndarray) -> None:
        kept = _shelf.put(pixels, DECODED_DISK_BYTES, memory_limit=-1)
        self._kept = pixels if kept is None else kept
        if kept is not None:
            weakref.finalize(self, _shelf.drop, kept)

    def pixels(self) -> np.ndarray:
        return _shelf.get(self._kept)


class _Tile:
    def __init__(self, window: Window) -> None:
        self.window = window
        self.unread = window.size
        self.kept: np.ndarray | _Spilled | None = None
        self.lock = threading.Lock()

    def drop(self) -> None:
        if self.kept is not None:
            _shelf.drop(self.kept)
            self.kept = None


class TileReader:
    """A tile waits, decoded, until all its pixels have been read. One past the budget is not kept.

    While `again` is set, reads do not count, because a later pass will make them again.
    The tiles of a `remote` file leave most of the memory to the reads that are under way.
    """

    def __init__(
        self,
        decode: Callable[[Sequence[int], Window], np.ndarray],
        whole: Window,
        tile_shape: tuple[int, int],
        disk_limit: int,
        remote: bool = False,
    ) -> None:
        self.again, self._remote = False, remote
        self._decode, self._whole = decode, whole
        self._tile_shape, self._disk_limit = tile_shape, disk_limit
        self._tiles: dict[tuple[tuple[int, ...], Window], _Tile] = {}

    def read(self, numbers: Sequence[int], window: Window) -> np.ndarray:
        bands = tuple(numbers)
        windows = [tile.overlap(self._whole) for tile in window.tiles(*self._tile_shape)]
        untouched = all(
            tile.overlap(window) == tile and (bands, tile) not in self._tiles for tile in windows
        )
        if untouched and not self.again:
            return self._decode(bands, window)
        waiting = [self._tiles.setdefault((bands, tile), _Tile(tile)) for tile in windows]
        pixels = None
        while waiting:
            # Another thread may be decoding a tile, so the free ones go first.
            tile = next((tile for tile in waiting if not tile.lock.locked()), waiting[0])
            waiting.remove(tile)
            part = tile.window.overlap(window)
            with tile.lock:
                decoded = self._take(bands, tile, part.size)
                if len(windows) == 1:
                    return decoded[part.within(tile.window)]
                if pixels is None:
                    pixels = np.empty((len(bands), *window.shape), decoded.dtype)
                pixels[part.within(window)] = decoded[part.within(tile.window)]
        assert pixels is not None
        return pixels

    def pass_over(self, numbers: Sequence[int], window: Window) -> None:
        """Count a window as read, and decode nothing."""
        if self.again:
            return
        bands = tuple(numbers)
        for whole in (tile.overlap(self._whole) for tile in window.tiles(*self._tile_shape)):
            tile = self._tiles.setdefault((bands, whole), _Tile(whole))
            with tile.lock:
                self._count(bands, tile, whole.overlap(window).size)

    def _count(self, bands: tuple[int, ...], tile: _Tile, count: int) -> None:
        tile.unread -= 0 if self.again else count
        if tile.unread <= 0:
            tile.drop()
            self._tiles.pop((bands, tile.window), None)

    def _take(self, bands: tuple[int, ...], tile: _Tile, count: int) -> np.ndarray:
        fresh = tile.kept is None
        decoded = self._decode(bands, tile.window) if tile.kept is None else _shelf.get(tile.kept)
        self._count(bands, tile, count)
        if fresh and tile.unread > 0:
            memory_limit = DECODED_MEMORY_BYTES // (2 if self._remote else 1)
            tile.kept = _shelf.put(decoded, self._disk_limit, memory_limit)
        return decoded

    def clear(self) -> None:
        while self._tiles:
            tile = self._tiles.popitem()[1]
            with tile.lock:
                tile.unread = 0
                tile.drop()
