"""Decoded tiles that will be needed again: in memory, then in an unnamed temporary file."""

import tempfile
import threading
from typing import IO, ClassVar

import numpy as np

from rsclust.core.grid import Window
from rsclust.core.limits import DECODED_DISK_BYTES, DECODED_MEMORY_BYTES


class DecodedTiles:
    """One file's tiles. All files share the budgets; a tile past them is simply decoded again."""

    _budget_lock: ClassVar = threading.Lock()
    _in_memory: ClassVar[int] = 0
    _on_disk: ClassVar[int] = 0

    def __init__(self) -> None:
        self._arrays: dict[Window, np.ndarray] = {}
        self._spilled: dict[Window, tuple[int, tuple[int, ...], np.dtype]] = {}
        self._file: IO[bytes] | None = None
        self._file_bytes = 0
        self._file_lock = threading.Lock()

    def __contains__(self, tile: Window) -> bool:
        return tile in self._arrays or tile in self._spilled

    def put(self, tile: Window, pixels: np.ndarray) -> None:
        """Keep `pixels`, which the caller must not change afterwards."""
        with self._budget_lock:
            if tile in self:
                return
            if DecodedTiles._in_memory + pixels.nbytes <= DECODED_MEMORY_BYTES:
                DecodedTiles._in_memory += pixels.nbytes
                self._arrays[tile] = pixels
                return
            if DecodedTiles._on_disk + pixels.nbytes > DECODED_DISK_BYTES:
                return
            DecodedTiles._on_disk += pixels.nbytes
            offset, self._file_bytes = self._file_bytes, self._file_bytes + pixels.nbytes
        try:
            with self._file_lock:
                self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                self._file.seek(offset)
                if self._file.write(pixels.data) == pixels.nbytes:
                    self._spilled[tile] = offset, pixels.shape, pixels.dtype
        except OSError:
            pass  # No room for temporary files costs only time.

    def get(self, tile: Window, last_use: bool) -> np.ndarray | None:
        with self._budget_lock:
            pixels = self._arrays.pop(tile, None) if last_use else self._arrays.get(tile)
            if last_use and pixels is not None:
                DecodedTiles._in_memory -= pixels.nbytes
        if pixels is None and self._file and tile in self._spilled:
            offset, shape, dtype = self._spilled[tile]
            pixels = np.empty(shape, dtype)
            with self._file_lock:
                self._file.seek(offset)
                self._file.readinto(pixels.data)  # type: ignore[attr-defined]
        return pixels

    def clear(self) -> None:
        with self._budget_lock, self._file_lock:
            DecodedTiles._in_memory -= sum(pixels.nbytes for pixels in self._arrays.values())
            DecodedTiles._on_disk -= self._file_bytes
            if self._file:
                self._file.close()
            self._arrays, self._spilled, self._file, self._file_bytes = {}, {}, None, 0
