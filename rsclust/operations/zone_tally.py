"""Measuring the classes of a map in every zone, block by block."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from typing import IO

import numpy as np
import shapely

from rsclust.core.block import Block, Status
from rsclust.core.grid import Grid, Window
from rsclust.core.legend import MAX_CODE
from rsclust.formats.crs import to_pixels
from rsclust.formats.vector.polygons import (
    PixelPolygons,
    ground_hectares,
    reprojected,
    single_parts,
)
from rsclust.formats.vector.zones import Zones
from rsclust.kernels.coverage import GRAIN, covered_classes
from rsclust.report.areas import UNMAPPED, ZoneAreas
from rsclust.scenes.blocks import Engine
from rsclust.scenes.cell_area import NOMINAL_TOLERANCE, CellAreas
from rsclust.scenes.scene import Scene

_VALUES = MAX_CODE + 2
_ZONES_AT_ONCE = 128
_MOST_UNSUMMED = 1 << 20
_RESULT_BYTES = 8
_RECORD = np.dtype([("key", np.int64), ("size", np.float64)])
# Rings are cut into chains of so many edges, so that a block is spared most of a long outline.
_CHAIN = 64
_EDGE_SLACK = 1e-6
_EARTH_HA = 5.2e10
_VERTICES_AT_ONCE = 50_000


class ZoneOutlines:
    """`points` and chains are as `covered_classes` takes them. `overhanging` is the whole size, in
    hectares or else pixels, of each zone that reaches past the grid, and 0 for the others. Zones are
    `unplaced` if their coordinates are no place in their CRS."""

    def __init__(self, zones: Zones, grid: Grid, areas: CellAreas) -> None:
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
            if chosen.any():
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
        sizes[far] = np.where(
            np.abs(sizes[far] - true) <= NOMINAL_TOLERANCE * true, sizes[far], true
        )
    return sizes


class _UnderZones(Scene):
    """A scene whose blocks are not decoded where no zone lies."""

    def __init__(self, scene: Scene, outlines: ZoneOutlines) -> None:
        super().__init__(
            scene.name, scene.grid, scene.bands, scene.dtype, scene.block_shape, [scene]
        )
        self._outlines = outlines

    def read_inside(self, window: Window) -> Block:
        if len(self._outlines.near(window)[0]):
            return self.parts[0].read(window)
        return self.blank(window, Status.OUTSIDE)


class ZoneTally:
    """Sizes by zone and class, in hectares or, where those are unknown, in pixels.

    Zones times classes can outgrow memory, so each block's sizes wait in the file `spill`.
    `present` flags the codes that were met.
    """

    def __init__(self, scene: Scene, zones: Zones, spill: IO[bytes]) -> None:
        self._scene, self._spill = scene, spill
        self._pieces: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self.areas = CellAreas(scene.grid)
        self.outlines = ZoneOutlines(zones, scene.grid, self.areas)
        self.present = np.zeros(_VALUES, bool)

    def count(self, engine: Engine) -> None:
        scene = _UnderZones(self._scene, self.outlines)
        for _, records in engine.map_blocks(
            "Measuring", scene, self._measure, result_bytes=_RESULT_BYTES
        ):
            groups, codes = np.divmod(records["key"], _VALUES)
            groups //= _ZONES_AT_ONCE
            self.present[codes] = True
            breaks = np.flatnonzero(np.diff(groups, prepend=-1, append=-1))
            offsets = (self._spill.tell() + breaks * _RECORD.itemsize).tolist()
            for group, start, end in zip(
                groups[breaks[:-1]].tolist(), offsets, offsets[1:], strict=False
            ):
                self._pieces[group].append((start, end - start))
            self._spill.write(records.tobytes())

    def _measure(self, window: Window, block: Block) -> np.ndarray:
        zones, chains, breaks = self.outlines.near(window)
        if not len(zones):
            return np.empty(0, _RECORD)
        codes = block.pixels[0].astype(np.uint16)
        np.copyto(codes, UNMAPPED, where=block.status > 0)
        running, smallest = np.empty((0, 0)), 1.0
        if (cells := self.areas.varying(window)) is not None:
            running, smallest = np.zeros((window.height, window.width + 1)), cells.min()
            np.cumsum(cells, axis=1, out=running[:, 1:])
        counts, found, sizes = covered_classes(
            codes, _VALUES, running, window.top, window.left, self.outlines.points, chains, breaks
        )
        records = np.empty(len(found), _RECORD)
        records["key"], records["size"] = np.repeat(zones, counts) * _VALUES + found, sizes
        # A class that an outline only touches is left with no more than rounding errors.
        return records[sizes > 4 * GRAIN * smallest]

    def tables(self) -> Iterator[ZoneAreas]:
        """The rows of all zones in order, some zones at a time. Every zone has a row."""
        wholes = self.outlines.overhanging
        for first in range(0, len(wholes), _ZONES_AT_ONCE):
            whole = wholes[first : first + _ZONES_AT_ONCE]
            rests = np.zeros(len(whole), _RECORD)
            rests["key"] = (first + np.arange(len(whole))) * _VALUES + UNMAPPED
            records = self._gathered(first // _ZONES_AT_ONCE, rests)
            zones, codes = np.divmod(records["key"], _VALUES)
            sizes, rest = records["size"] * (self.areas.nominal or 1), codes == UNMAPPED
            outside = whole - np.bincount(zones - first, sizes)
            sizes[rest] += np.where(outside > 1e-7 * whole, outside, 0)
            totals = np.bincount(zones - first, sizes)[zones - first]
            kept = (sizes > 0) | (totals == 0)
            with np.errstate(invalid="ignore"):
                shares = sizes[kept] / totals[kept]
            yield ZoneAreas(zones[kept], codes[kept], rounded(sizes[kept]), rounded(shares))

    def _gathered(self, group: int, start: np.ndarray) -> np.ndarray:
        waiting, count = [start], 0
        for offset, length in self._pieces[group]:
            self._spill.seek(offset)
            waiting.append(np.frombuffer(self._spill.read(length), _RECORD))
            if (count := count + len(waiting[-1])) > _MOST_UNSUMMED:
                waiting, count = [_summed(waiting)], 0
        return _summed(waiting)


def _summed(parts: list[np.ndarray]) -> np.ndarray:
    records = np.concatenate(parts)
    keys, positions = np.unique(records["key"], return_inverse=True)
    summed = np.empty(len(keys), _RECORD)
    summed["key"], summed["size"] = keys, np.bincount(positions, records["size"])
    return summed


def rounded(values: np.ndarray) -> np.ndarray:
    """To ten significant digits, which hides the order in which blocks were added."""
    digits = np.floor(np.log10(np.where(values > 0, values, 1)))
    scale = 10 ** np.clip(9 - digits, 0, 22)
    return np.rint(values * scale) / scale
