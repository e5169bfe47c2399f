"""What a search for fill found, as plain values, and the flagging of blocks by it."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from rsclust.core.block import Block, Status, equals_nodata, flag, flag_missing
from rsclust.core.grid import Window

Values = Sequence[Sequence[float]]


class Margin(NamedTuple):
    """How many pixels deep something reaches into each row from the left and the right, and into
    each column from the top and the bottom."""

    left: np.ndarray
    right: np.ndarray
    top: np.ndarray
    bottom: np.ndarray

    @classmethod
    def nowhere(cls, height: int, width: int) -> "Margin":
        return cls(*(np.zeros(count, np.int32) for count in (height, height, width, width)))

    def covers(self, window: Window) -> np.ndarray:
        rows, columns = np.arange(window.top, window.bottom), np.arange(window.left, window.right)
        return self.covers_lines(rows, columns)

    def covers_lines(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        down, across = rows.astype(np.int32)[:, None], columns.astype(np.int32)
        covered = (across < self.left[down]) | (across >= len(self.top) - self.right[down])
        return covered | (down < self.top[across]) | (down >= len(self.left) - self.bottom[across])


class Collar(NamedTuple):
    """A value that ground may hold too. It is fill where these bands all hold it in the margin."""

    value: float
    bands: tuple[int, ...]
    margin: Margin


class Findings(NamedTuple):
    """`in_band` is fill wherever a band holds it, and `in_all` wherever every band does.

    Such fill is a hole unless it lies in the `border`. None says that all of it is a collar.
    The survey has `seen` some of the values, a model keeps what is `learnt` of each band, and some
    bands are `never_zero`.
    """

    in_band: Values = ()
    in_all: Sequence[float] = ()
    collars: Sequence[Collar] = ()
    border: Margin | None = None
    seen: Collection[float] = ()
    learnt: Values = ()
    never_zero: Sequence[int] = ()

    def flag(self, block: Block, window: Window) -> Block:
        pixels, status = block
        if any(self.in_band):
            flag_missing(pixels, self.in_band, status, Status.FILL)
        for value in self.in_all:
            if (where := in_every_band(pixels, value)).any():
                flag(status, where, _reason(value, len(pixels)))
        if self.border and status.any():
            found = (status == Status.FILL) | (status == Status.ALL_ZERO)
            if found.any():
                status[found & ~self.border.covers(window)] = Status.HOLE
        for value, bands, margin in self.collars:
            if (where := in_every_band([pixels[band] for band in bands], value)).any():
                flag(status, where & margin.covers(window), _reason(value, len(bands)))
        return block


def _reason(value: float, bands: int) -> Status:
    return Status.ALL_ZERO if value == 0 and bands > 1 else Status.FILL


def in_every_band(planes: np.ndarray | Sequence[np.ndarray], value: float) -> np.ndarray:
    where = equals_nodata(planes[0], value)
    for plane in planes[1:]:
        if not where.any():
            break
        where &= equals_nodata(plane, value)
    return where
