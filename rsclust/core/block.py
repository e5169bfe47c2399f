"""A block of pixels, with the reason why each missing one is missing."""

from collections import Counter
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from rsclust.core.grid import Window


class Status(IntEnum):
    """Why a pixel is left out. Where several reasons hold, the highest is kept."""

    VALID = 0
    NOT_AN_EDGE = 1
    SATURATED = 2
    SNOW = 3
    SHADOW = 4
    CLOUD = 5
    NOT_FINITE = 6
    HOLE = 7
    FILL = 8
    ALL_ZERO = 9
    NODATA = 10
    MASKED = 11
    OUTSIDE = 12

    @property
    def reason(self) -> str:
        return self.name.lower().replace("_", " ")


class Block(NamedTuple):
    """Stored values (bands, rows, columns) and a uint8 `Status` a pixel."""

    pixels: np.ndarray
    status: np.ndarray

    @property
    def valid(self) -> np.ndarray:
        return self.status == 0

    def cut(self, part: Window, whole: Window) -> "Block":
        """A view of `part`, given that this block shows `whole`."""
        index = part.within(whole)
        return Block(self.pixels[index], self.status[index])

    def copy(self) -> "Block":
        return Block(self.pixels.copy(), self.status.copy())

    def fill(self, other: "Block", gaps: np.ndarray) -> None:
        """Take the other block's pixels in the `gaps`, where its status is the better."""
        better = gaps & (other.status < self.status)
        np.copyto(
            self.pixels, other.pixels, where=True if better.all() else better, casting="unsafe"
        )
        np.copyto(self.status, other.status, where=better)

    def paste(self, other: "Block", part: Window, whole: Window) -> None:
        index = part.within(whole)
        self.pixels[index] = other.pixels
        self.status[index] = other.status


def flag(status: np.ndarray, where: np.ndarray, reason: Status) -> None:
    """Mark the pixels of a boolean array as left out, in place."""
    np.maximum(status, where.view(np.uint8) * np.uint8(reason), out=status)


def count_reasons(status: np.ndarray) -> Counter[str]:
    highest = int(status.max(initial=0))
    counts = {
        Status(code).reason: int(np.count_nonzero(status == code)) for code in range(1, highest + 1)
    }
    return +Counter(counts)


def trim(array: np.ndarray, halo: int) -> np.ndarray:
    """A view without `halo` pixels on each side of the last two axes."""
    return array[..., halo:-halo, halo:-halo] if halo else array
