"""The sieve for small sizes, in stages that each make a cell when it is first read.

A stage needs a margin of the one before it. Keeping the cells in a temporary file stops those
margins from adding up, and memory from growing with the scene.
"""

import threading
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from tempfile import SpooledTemporaryFile

import numpy as np

from rsclust.core.block import trim
from rsclust.core.grid import Window
from rsclust.core.limits import MIB
from rsclust.kernels.sieve import UNREACHED, clump, sieve

Read = Callable[[Window], np.ndarray]
Step = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

# Past this many pixels, margins cost more than a graph of the regions.
MOST_PIXELS = 500
# Specks join up first, so that a larger region's class is not decided by a chain of them.
SPECK = 32
_CELL, _OUTER_CELL, _RETRY_CELL = 1536, 256, 256


class Cells:
    """Codes anywhere in or around a scene. Any thread may read, and each cell is made once."""

    def __init__(self, whole: Window, dtype: np.dtype, make: Read) -> None:
        self._whole, self._dtype, self._make = whole, dtype, make
        self._file = SpooledTemporaryFile(MIB)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._file_lock = threading.Lock()
        self._locks: dict[Window, threading.Lock] = {}
        self._offsets: dict[Window, int] = {}
        self._ahead = iter(self.touching(whole))

    def touching(self, window: Window) -> list[Window]:
        rows = _spans(window.top, window.bottom, self._whole.height)
        columns = _spans(window.left, window.right, self._whole.width)
        return [Window(top, left, h, w) for (top, h), (left, w) in product(rows, columns)]

    def read(self, window: Window) -> np.ndarray:
        cells = self.touching(window)
        pending = [cell for cell in cells if not self._prepare(cell, False)]
        # While another thread makes a cell, this one makes those that will be needed later.
        for cell in pending:
            while cell not in self._offsets and (later := next(self._ahead, None)):
                self._prepare(later, False)
            self._prepare(cell, True)
        codes = np.empty(window.shape, self._dtype)
        for cell in cells:
            part, row_bytes = cell.overlap(window), cell.width * self._dtype.itemsize
            with self._file_lock:
                self._file.seek(self._offsets[cell] + (part.top - cell.top) * row_bytes)
                data = self._file.read(part.height * row_bytes)
            strip = np.frombuffer(data, self._dtype).reshape(-1, cell.width)
            codes[part.within(window)] = strip[:, part.within(cell)[2]]
        return codes

    def _prepare(self, cell: Window, wait: bool) -> bool:
        lock = self._locks.setdefault(cell, threading.Lock())
        if not lock.acquire(wait):
            return False
        try:
            if cell not in self._offsets:
                data = self._make(cell).tobytes()
                with self._file_lock:
                    offset = self._file.seek(0, 2)
                    self._file.write(data)
                self._offsets[cell] = offset
        finally:
            lock.release()
        return True


def _spans(start: int, end: int, length: int) -> Iterator[tuple[int, int]]:
    """The starts and sizes of cells along one axis. Those in neighbouring tiles are narrow."""
    while start < end:
        if 0 <= start < length:
            # The last cell takes in a narrow rest, which alone would be mostly margin.
            last = max(length - _OUTER_CELL, 0) // _CELL * _CELL
            first = min(start - start % _CELL, last)
            size = _CELL if first < last else length - first
        else:
            first, size = start - (start - length * (start > 0)) % _OUTER_CELL, _OUTER_CELL
        yield first, size
        start = first + size


class _Stage:
    """Applies a step to a window with as wide a margin as leaves no pixel of it in doubt."""

    def __init__(self, read: Read, step: Step, margin: int) -> None:
        self._read, self._step, self._margin = read, step, margin

    def __call__(self, cell: Window) -> np.ndarray:
        """Where margins are narrow, quarters cost little more work and far less memory."""
        if self._margin > _CELL // 24 or min(cell.shape) <= _CELL // 2:
            return self._solve(cell)
        own = Window(0, 0, *cell.shape)
        quarters = own.tiles(-(-cell.height // 2), -(-cell.width // 2))
        parts = [self._solve(q.overlap(own).moved(cell.top, cell.left)) for q in quarters]
        return np.block([parts[:2], parts[2:]])

    def _solve(self, window: Window, margin: int = 0) -> np.ndarray:
        first, margin = not margin, margin or self._margin
        codes, doubt = (trim(a, margin) for a in self._step(self._read(window.grown(margin))))
        share = np.count_nonzero(doubt) / doubt.size
        if first and share > 0.01 and margin < _RETRY_CELL:
            self._margin = margin * 5 // 4 + 1  # Further cells are likely to need more too.
        own = Window(0, 0, *window.shape)
        side = _RETRY_CELL if share < 0.1 else _CELL
        for tile in own.tiles(side, side) if share else ():
            rows, columns = (np.flatnonzero(doubt[tile.within(own)].any(axis)) for axis in (1, 0))
            if rows.size:
                height, width = int(np.ptp(rows)) + 1, int(np.ptp(columns)) + 1
                part = Window(tile.top + int(rows[0]), tile.left + int(columns[0]), height, width)
                codes[part.within(own)] = self._solve(
                    part.moved(window.top, window.left), margin * 4 // 3 + 1
                )
        return codes


def _first_margin(smallest: int) -> int:
    """About as far as doubt reaches in cluster maps. It decides only how often work is repeated."""
    return min(2 * smallest + 2, round(6 * smallest**0.5))


def sieved(
    read: Read, whole: Window, dtype: np.dtype, missing: int, smallest: int, connectivity: int
) -> Read:
    """A reader of the sieved map. `read` gives the codes of any window, in or around `whole`."""
    source = Cells(whole, dtype, read).read
    step = partial(sieve, missing=missing, smallest=smallest, connectivity=connectivity)
    absorb, unfinished = _Stage(source, step, _first_margin(smallest)), set[Window]()

    def absorbed(cell: Window) -> np.ndarray:
        before = source(cell)
        if (before == missing).all():
            return before
        codes = absorb(cell)
        if codes.max() >= UNREACHED:
            unfinished.add(cell)
        return codes.astype(dtype)  # This drops the flag.

    def clumped(before: Read, stage: _Stage, cell: Window) -> np.ndarray:
        before(cell._replace(height=1))  # Making the cell shows whether it is finished.
        return stage(cell) if cell in unfinished else before(cell)

    result = Cells(whole, dtype, absorbed).read
    for limit in sorted({min(SPECK, smallest), smallest}):
        step = partial(clump, missing=missing, smallest=limit, connectivity=connectivity)
        result = Cells(
            whole, dtype, partial(clumped, result, _Stage(result, step, _first_margin(limit)))
        ).read
    return result
