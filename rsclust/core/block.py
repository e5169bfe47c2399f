"""A block of pixels, with the reason why each missing one is missing."""

from collections import Counter
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rsclust.core.bands import Band
from rsclust.core.grid import Window
from rsclust.core.limits import MAX_PIXEL_MAGNITUDE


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


def dilated(plane: np.ndarray, pixels: int) -> np.ndarray:
    """The highest value within so many rows and columns of each pixel."""
    grown = plane.copy()
    for view in (grown, grown.T):
        covered = 0
        while (step := min(covered + 1, pixels - covered)) > 0:
            before = view.copy(order="K")
            np.maximum(view[step:], before[:-step], out=view[step:])
            np.maximum(view[:-step], before[step:], out=view[:-step])
            covered += step
    return grown


def flag_missing(
    pixels: np.ndarray,
    nodata: Sequence[Sequence[float]],
    status: np.ndarray,
    reason: Status = Status.NODATA,
) -> None:
    """Mark pixels where a band holds one of its `nodata` values, NaN, infinity or a huge fill."""
    wide = pixels.dtype.kind == "f" or pixels.itemsize == 8
    missing = None
    for plane, values in zip(pixels, nodata, strict=True):
        if not (wide or values):
            continue
        # Two reductions clear most planes far sooner than a comparison a value would. Nodata is
        # mostly at the bottom of the range, and then one does.
        low = float(plane.min())
        high = float(plane.max()) if wide or any(value > low for value in values) else np.inf
        if wide and not -MAX_PIXEL_MAGNITUDE < low <= high < MAX_PIXEL_MAGNITUDE:
            measured = (plane > -MAX_PIXEL_MAGNITUDE) & (plane < MAX_PIXEL_MAGNITUDE)
            flag(status, ~measured, Status.NOT_FINITE)
            low, high = float(np.fmin.reduce(plane, None)), float(np.fmax.reduce(plane, None))
        for value in values:
            # The margin allows for a float32 band whose nodata is declared in double precision.
            if not (value + abs(value) / 1e6 < low or value - abs(value) / 1e6 > high):
                found = equals_nodata(plane, value)
                missing = found if missing is None else np.logical_or(missing, found, out=missing)
    if missing is not None:
        flag(status, missing, reason)


def equals_nodata(plane: np.ndarray, value: float) -> np.ndarray:
    """Where a band holds `value`, compared in the band's own type."""
    if np.isnan(value):
        return np.isnan(plane)
    if plane.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return plane == plane.dtype.type(value)
    return plane == (int(value) if float(value).is_integer() else value)


@lru_cache(256)
def can_hold(dtype: np.dtype, value: float) -> bool:
    if dtype.kind == "f":
        return True
    return value % 1 == 0 and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max


def physical_values(block: Block, bands: Sequence[Band]) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):  # Only invalid pixels can overflow.
        planes = block.pixels.astype(np.float32, order="C")
        for plane, band in zip(planes, bands, strict=True):
            # Shifting in stored units is exact, so scenes that differ by an offset agree to the bit.
            if band.offset:
                plane += np.float32(band.offset / band.scale)
            if band.scale != 1:
                plane *= np.float32(band.scale)
    if block.status.any():
        bits = planes.view(np.uint32)
        bits *= block.valid  # Multiplying the floats would leave NaN in place.
    return planes
