"""Pixel windows, and the grid that places them on the ground."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace


class Window(NamedTuple):
    """A rectangle of pixels. It may reach outside its grid."""

    top: int
    left: int
    height: int
    width: int

    @property
    def bottom(self) -> int:
        return self.top + self.height

    @property
    def right(self) -> int:
        return self.left + self.width

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def size(self) -> int:
        return self.height * self.width

    def grown(self, halo: int) -> "Window":
        top, left, height, width = self
        return Window(top - halo, left - halo, height + 2 * halo, width + 2 * halo)

    def moved(self, down: int, right: int) -> "Window":
        return Window(self.top + down, self.left + right, self.height, self.width)

    def overlap(self, other: "Window") -> "Window":
        """The shared pixels, of size 0 when there are none."""
        top, left = max(self.top, other.top), max(self.left, other.left)
        bottom, right = min(self.bottom, other.bottom), min(self.right, other.right)
        return Window(top, left, max(0, bottom - top), max(0, right - left))

    def union(self, other: "Window") -> "Window":
        top, left = min(self.top, other.top), min(self.left, other.left)
        bottom, right = max(self.bottom, other.bottom), max(self.right, other.right)
        return Window(top, left, bottom - top, right - left)

    def within(self, outer: "Window") -> tuple[Any, slice, slice]:
        """The index that cuts this window out of an array (..., rows, columns) of `outer`."""
        top, left = self.top - outer.top, self.left - outer.left
        return ..., slice(top, top + self.height), slice(left, left + self.width)

    def tiles(self, height: int, width: int) -> Iterator["Window"]:
        """The whole tiles, counted from pixel (0, 0), that this window touches, row by row."""
        for top in range(self.top - self.top % height, self.bottom, height):
            for left in range(self.left - self.left % width, self.right, width):
                yield Window(top, left, height, width)


class WindowIndex:
    """Finds the few windows of a large mosaic that a read needs."""

    def __init__(self, windows: Sequence[Window]) -> None:
        edges = [(window.top, window.left, window.bottom, window.right) for window in windows]
        self._edges = np.array(edges, np.int64).reshape(-1, 4).T.copy()

    def touching(self, window: Window) -> list[int]:
        """The positions, in order, of the windows that share a pixel with this one."""
        top, left, bottom, right = self._edges
        rows = (top < window.bottom) & (bottom > window.top)
        return np.flatnonzero(rows & (left < window.right) & (right > window.left)).tolist()


class ControlPoint(NamedTuple):
    row: float
    column: float
    x: float
    y: float
    z: float


Transform = tuple[float, float, float, float, float, float]


class Grid(Struct, frozen=True):
    """A raster's size, and its place: by a transform, control points, RPCs or nothing.

    Attributes:
        height, width: The number of rows and columns.
        transform: The affine coefficients a to f, in rasterio's order.
        crs: The coordinate system, as WKT.
        control_points, rpcs: What places a raster that has no transform.
    """

    height: int
    width: int
    transform: Transform | None = None
    crs: str | None = None
    control_points: tuple[ControlPoint, ...] = ()
    rpcs: tuple[tuple[str, str], ...] = ()

    @property
    def window(self) -> Window:
        return Window(0, 0, self.height, self.width)

    @property
    def is_placed(self) -> bool:
        return bool(self.transform or self.control_points or self.rpcs)


def part_of(grid: Grid, window: Window) -> Grid:
    """The grid of a window, placed in the same way as the whole."""
    transform = None
    if grid.transform:
        a, b, c, d, e, f = grid.transform
        top, left = window.top, window.left
        transform = a, b, c + a * left + b * top, d, e, f + d * left + e * top
    shifts = {"LINE_OFF": window.top, "SAMP_OFF": window.left}
    return replace(
        grid,
        height=window.height,
        width=window.width,
        transform=transform,
        control_points=tuple(
            point._replace(row=point.row - window.top, column=point.column - window.left)
            for point in grid.control_points
        ),
        rpcs=tuple(
            (key, str(float(value.split()[0]) - shifts[key]) if key in shifts else value)
            for key, value in grid.rpcs
        ),
    )
