"""Ground hectares and lengths of a grid's pixels, in any CRS."""

import re

import numpy as np

from rsclust.core.grid import Grid, Window
from rsclust.formats.crs import WGS84, parse_crs, reproject, to_ground

_SEMI_MAJOR, _ECCENTRICITY_SQUARED = 6_378_137.0, 0.00669437999014
NOMINAL_TOLERANCE = 0.01
_LATTICE, _SIDES_LATTICE = 65, 17


class CellAreas:
    """The nominal cell where a projection keeps area within 1%, else areas on the ellipsoid.

    Without a CRS `known` is false: no hectares are invented.
    """

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self.nominal: float | None = None
        self._lattice: np.ndarray | None = None
        if grid.crs is None:
            return
        nominal = _nominal_area(grid)
        if nominal and _near_its_utm_zone(grid):
            self.nominal = nominal
            return
        areas = _ground_areas(grid, *np.meshgrid(*self._nodes(), indexing="ij"))
        finite = areas[np.isfinite(areas)]
        if nominal and (np.abs(finite / nominal - 1) <= NOMINAL_TOLERANCE).all():
            self.nominal = nominal
        elif finite.size == areas.size:
            self._lattice = areas

    @property
    def known(self) -> bool:
        return self.nominal is not None or self._lattice is not None

    @property
    def typical(self) -> float:
        """The mean hectares of a pixel, or 0 where they are unknown."""
        return self.nominal or (0.0 if self._lattice is None else float(self._lattice.mean()))

    @property
    def extremes(self) -> tuple[float, float]:
        """The hectares of the smallest and the largest pixel."""
        areas = np.array(self.typical) if self._lattice is None else self._lattice
        return float(areas.min()), float(areas.max())

    def _nodes(self) -> list[np.ndarray]:
        return [np.linspace(0, side - 1, min(side, _LATTICE)) for side in self._grid.window.shape]

    def varying(self, window: Window) -> np.ndarray | None:
        """Each pixel's hectares (rows, columns), unless they are all alike or unknown."""
        if self._lattice is None:
            return None
        node_rows, node_columns = self._nodes()
        down = _interpolation(np.arange(window.top, window.bottom), node_rows)
        across = _interpolation(np.arange(window.left, window.right), node_columns)
        near = across.any(axis=0)
        return down @ self._lattice[:, near] @ across[:, near].T


def _interpolation(positions: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """The weights (positions, nodes) of linear interpolation between evenly spaced nodes."""
    spacing = nodes[1] if len(nodes) > 1 else 1
    return np.maximum(0, 1 - np.abs(positions[:, None] - nodes) / spacing)


def _nominal_area(grid: Grid) -> float | None:
    crs = parse_crs(grid.crs)
    if grid.transform is None or not crs.is_projected:
        return None
    a, b, _, d, e, _ = grid.transform
    return abs(a * e - b * d) * crs.linear_units_factor[1] ** 2 / 1e4


def _near_its_utm_zone(grid: Grid) -> bool:
    """Spares most scenes the cost of setting up a coordinate transformation."""
    x, _ = to_ground(grid, np.array([0, grid.height]), np.array([0, grid.width]))
    return bool(re.match(r'PROJCS\["[^"]*UTM zone', grid.crs or "") and max(abs(x - 5e5)) < 5e5)


def _in_space(grid: Grid, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Where these places on the grid lie on the ellipsoid, in metres (places, 3)."""
    x, y = to_ground(grid, rows.ravel(), columns.ravel())
    longitude, latitude = np.radians(reproject(x, y, grid.crs, WGS84))
    radius = _SEMI_MAJOR / np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2)
    level = radius * np.cos(latitude)
    up = radius * (1 - _ECCENTRICITY_SQUARED) * np.sin(latitude)
    return np.stack([level * np.cos(longitude), level * np.sin(longitude), up], -1)


def _ground_areas(grid: Grid, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Hectares of the given pixels, from their corners' places in space."""
    steps = (0, 0), (1, 1), (0, 1), (1, 0)
    corners = [_in_space(grid, rows + down, columns + across) for down, across in steps]
    diagonals = np.cross(corners[1] - corners[0], corners[3] - corners[2])
    return np.linalg.norm(diagonals, axis=-1).reshape(rows.shape) / 2e4


def cell_sides(grid: Grid) -> np.ndarray | None:
    """A pixel's width and height in metres on the ground, at an even lattice of places from edge to
    edge (2, rows, columns). They are NaN off the Earth, and None if not known at the centre."""
    if grid.crs is None or not grid.is_placed:
        return None
    if grid.transform and _nominal_area(grid) and _near_its_utm_zone(grid):
        a, b, _, d, e, _ = grid.transform
        return np.hypot([[[a]], [[b]]], [[[d]], [[e]]]) * parse_crs(grid.crs).linear_units_factor[1]
    # Short steps just inside the edges, since a pole has no width and nothing lies past it.
    nodes = (np.linspace(0.01, side - 0.02, _SIDES_LATTICE) for side in grid.window.shape)
    rows, columns = np.meshgrid(*nodes, indexing="ij")
    here = _in_space(grid, rows, columns)
    beside = _in_space(grid, rows, columns + 0.01), _in_space(grid, rows + 0.01, columns)
    sides = 100 * np.linalg.norm(np.array(beside) - here, axis=-1).reshape(2, *rows.shape)
    return sides if (sides[:, _SIDES_LATTICE // 2, _SIDES_LATTICE // 2] > 0).all() else None
