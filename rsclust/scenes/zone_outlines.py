"""Zones in a grid's pixel coordinates, as the chains of edges that each block needs."""

import functools

import numpy as np
import shapely

from rsclust.core.grid import Grid, Window
from rsclust.formats.crs import to_pixels
from rsclust.formats.vector.polygons import (
    PixelPolygons,
    ground_hectares,
    reprojected,
    single_parts,
)
from rsclust.formats.vector.zones import Zones
from rsclust.kernels.coverage import GRAIN
from rsclust.scenes.cell_area import NOMINAL_TOLERANCE, CellAreas

# Rings are cut into chains of so many edges, so that a block is spared most of a long outline.
_CHAIN = 64
_EDGE_SLACK = 1e-6
_EARTH_HA = 5.2e10
_VERTICES_AT_ONCE = 50_000


class ZoneOutlines:
    """`points` and chains are as `covered_classes` takes them. `overhanging` is the whole size, in
    hectares or else pixels, of each zone that reaches past the grid, and 0 for the others. Zones are
    `unplaced` if their coordinates are no place in their CRS. Both need the `areas`."""

    def __init__(self, zones: Zones, grid: Grid, areas: CellAreas | None = None) -> None:
        self.overhanging = np.zeros(len(zones.names))
        self.unplaced = np.zeros(len(zones.names), bool)
        crs, pieces, start = zones.layer.crs, [], 0
        # Placing polygons copies them several times, so only some are placed at once.
        batch_of = np.cumsum(shapely.get_num_coordinates(zones.shapes)) // _VERTICES_AT_ONCE
        for batch in np.split(np.arange(len(batch_of)), np.flatnonzero(np.diff(batch_of)) + 1):
            polygons, owners = single_parts(zones.shapes[batch])
            if not len(polygons):
                continue
            owners, placed = batch[owners], PixelPolygons(polygons, crs, grid, fine=True)
            chosen = np.isin(owners, owners[_reach_past(placed, len(polygons), grid)])
            if areas and chosen.any():
                sizes = _sizes(polygons[chosen], crs or grid.crs, grid, areas)
                possible = (sizes > 0) & (sizes < _EARTH_HA) if areas.known else sizes >= 0
                self.unplaced[owners[chosen][~possible]] = True
                np.add.at(self.overhanging, owners[chosen][possible], sizes[possible])
            points, chains, reaches, sources = _chains(placed.shapes)
            chains[:, :2] += start
            start += len(points)
            pieces.append((points, chains, reaches, owners[placed.owners[sources]]))
        self.points, self._chains, reaches, self._owners = map(
            np.concatenate, zip(*pieces, strict=True)
        )
        self._lefts, self._tops, self._rights, self._bottoms = reaches.T.copy()
        self._in_rows = functools.lru_cache(4)(self._find_in_rows)

    def _find_in_rows(self, top: int, bottom: int) -> np.ndarray:
        return np.flatnonzero((self._tops < bottom) & (self._bottoms > top))

    def near(self, window: Window) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The zones that may cover part of a window, their chains, and the breaks between zones."""
        found = self._in_rows(window.top, window.bottom)
        found = found[(self._lefts[found] < window.right) & (self._rights[found] > window.left)]
        owners = self._owners[found]
        breaks = np.flatnonzero(np.diff(owners, prepend=-1, append=-1))
        return owners[breaks[:-1]], self._chains[found], breaks

    def painted(
        self, window: Window, values: np.ndarray, chosen: np.ndarray | None = None
    ) -> np.ndarray:
        """For each pixel `values[1 + zone]`, of the last `chosen` zone that holds its centre, or
        else `values[0]`. The work is by run of pixels, and not by pixel or by zone."""
        zones, chains, breaks = self.near(window)
        owners = np.repeat(zones, np.diff(breaks))
        if chosen is not None:
            chains, owners = chains[chosen[owners]], owners[chosen[owners]]
        starts, ends, owners = _runs(self.points, chains, owners, window)
        cuts, places = np.unique(np.r_[starts, ends, 0, window.size], return_inverse=True)
        pieces, runs = _ranges(places[: len(starts)], places[len(starts) : -2])
        last = np.zeros(len(cuts) - 1, np.int64)
        np.maximum.at(last, pieces, owners[runs] + 1)
        return np.repeat(values[last], np.diff(cuts)).reshape(window.shape)


def _ranges(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The whole numbers of all these ranges, and the range of each."""
    counts = ends - starts
    owners = np.repeat(np.arange(len(counts)), counts)
    return np.arange(len(owners)) + (ends - np.cumsum(counts))[owners], owners


def _runs(
    points: np.ndarray, chains: np.ndarray, owners: np.ndarray, window: Window
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The flat start and end of each run of pixel centres in a zone, and its zone."""
    firsts, chain = _ranges(chains[:, 0], chains[:, 1])
    # Every edge is followed downwards, so zones that share one agree on each pixel along it.
    rises = points[firsts, 1] > points[firsts + 1, 1]
    (x0, y0), (x1, y1) = points[firsts + rises].T, points[firsts + ~rises].T
    top, bottom = np.ceil([y0 - 0.5, y1 - 0.5]).clip(window.top, window.bottom).astype(np.int64)
    rows, edge = _ranges(top, bottom)
    slopes = (x1 - x0) / np.where(y1 > y0, y1 - y0, 1)
    x = x0[edge] + (rows + 0.5 - y0[edge]) * slopes[edge]
    columns = (np.ceil(x - 0.5) - window.left).clip(0, window.width).astype(np.int64)
    lines = owners[chain][edge] * window.height + rows - window.top
    lines, columns = np.divmod(np.sort(lines * (window.width + 1) + columns), window.width + 1)
    # Crossings enter and leave in turn. Edges to the right of the window may be absent.
    numbers, begins = np.arange(len(lines)), np.diff(lines, prepend=-1, append=-1) != 0
    enters = np.flatnonzero((numbers - np.maximum.accumulate(numbers * begins[:-1])) % 2 == 0)
    ends = np.where(begins[enters + 1], window.width, columns.take(enters + 1, mode="clip"))
    zones, rows = np.divmod(lines[enters], window.height)
    return rows * window.width + columns[enters], rows * window.width + ends, zones


def _chains(polygons: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The points and chains, and for each chain the box that it affects and its polygon."""
    rings, sources = shapely.get_rings(polygons, return_index=True)
    points = np.rint(shapely.get_coordinates(rings) / GRAIN) * GRAIN
    is_shell = np.diff(sources, prepend=-1) > 0
    signs = np.where(shapely.is_ccw(rings) == is_shell, -1, 1)
    lengths = shapely.get_num_coordinates(rings).astype(np.int64)
    ends, counts = np.cumsum(lengths), -(-(lengths - 1) // _CHAIN)
    ring = np.repeat(np.arange(len(rings)), counts)
    in_ring = np.arange(len(ring)) - (np.cumsum(counts) - counts)[ring]
    firsts = (ends - lengths)[ring] + _CHAIN * in_ring
    lasts = np.minimum(firsts + _CHAIN, ends[ring] - 1)
    low, high = (
        extreme(extreme.reduceat(points, firsts), points[lasts])
        for extreme in (np.minimum, np.maximum)
    )
    # Whether a pixel is inside a ring depends on all of its edges to the left.
    high[:, 0] = shapely.bounds(rings)[ring, 2] + GRAIN
    chains = np.column_stack([firsts, lasts, signs[ring]])
    return points, chains, np.hstack([low, high]), sources[ring]


def _reach_past(placed: PixelPolygons, count: int, grid: Grid) -> np.ndarray:
    """Which of the polygons that were given lie partly or wholly outside the grid."""
    left, top, right, bottom = shapely.bounds(placed.shapes).T
    past = np.max([-left, -top, right - grid.width, bottom - grid.height], axis=0)
    outside = np.ones(count, bool)
    outside[placed.owners] = False
    outside[placed.owners[past > _EDGE_SLACK]] = True
    return outside


def _sizes(polygons: np.ndarray, crs: str | None, grid: Grid, areas: CellAreas) -> np.ndarray:
    """The areas of polygons, on the same footing as those of the grid's pixels."""
    if areas.known and areas.nominal is None:
        return ground_hectares(polygons, crs, fine=True)
    moved = reprojected(polygons, crs, grid.crs, fine=True)
    in_pixels = shapely.transform(moved, lambda xy: np.column_stack(to_pixels(grid, *xy.T)))
    sizes = shapely.area(in_pixels) * (areas.nominal or 1)
    around = grid.window.grown(max(grid.window.shape) // 4)
    top, left, bottom, right = shapely.bounds(in_pixels).T
    margins = [top - around.top, left - around.left, around.bottom - bottom, around.right - right]
    # Far from the map, its projection may no longer keep areas.
    if areas.nominal and (far := ~(np.min(margins, axis=0) >= 0)).any():
        true = ground_hectares(polygons[far], crs, fine=True)
        agree = np.abs(sizes[far] - true) <= NOMINAL_TOLERANCE * true
        sizes[far] = np.where(agree, sizes[far], true)
    return sizes
