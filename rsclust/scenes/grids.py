"""Choosing the grid of a scene, and checking that its inputs belong on it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from rsclust.core.bands import name_key
from rsclust.core.errors import MismatchError, OptionError
from rsclust.core.grid import Grid, Window, part_of
from rsclust.core.limits import MAX_SCENE_SIDE
from rsclust.formats.crs import (
    WGS84,
    between_grids,
    grid_extent_text,
    outline,
    parse_crs,
    reproject,
    subdivided,
    to_ground,
    wrapped,
)
from rsclust.readers.source import Asset
from rsclust.scenes.request import Request

_LEAST_OVERLAP = 0.2


class Placed(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def grid(self) -> Grid: ...


def footprint(other: Grid, grid: Grid) -> Window:
    """The window of `grid` that another grid covers, which may reach outside it."""
    if not (other.is_placed and grid.is_placed):
        return other.window
    rows, columns = between_grids(other, grid, *outline(other.window))
    if not np.isfinite(rows).all():
        return grid.window
    top, left = (int(np.floor(values.min().clip(-1e9, 1e9) + 0.05)) for values in (rows, columns))
    bottom, right = (
        int(np.ceil(values.max().clip(-1e9, 1e9) - 0.05)) for values in (rows, columns)
    )
    return Window(top, left, bottom - top, right - left)


def covering_grid(inputs: Sequence[Placed]) -> Grid:
    """The first input's pixels, extended over all the others."""
    grid = inputs[0].grid
    if all(other.grid == grid for other in inputs):
        return grid
    whole, covered = grid.window, 0
    for other in {other.grid: other for other in inputs}.values():
        if not (other.grid.is_placed and grid.is_placed) and other.grid.window != grid.window:
            raise MismatchError(
                f"{other.name} and {inputs[0].name} need coordinates to be combined."
            )
        whole = whole.union(own := footprint(other.grid, grid))
        covered += own.size
    if max(whole.shape) > MAX_SCENE_SIDE or whole.size > 50 * covered:
        raise MismatchError(
            f"{inputs[0].name} and the other inputs lie far apart; map each on its own with "
            "--out-dir."
        )
    return part_of(grid, whole)


def grid_for(assets: Sequence[Asset], request: Request) -> Grid:
    """The finest grid among bands of one sensor, and otherwise the first file's."""
    grids = [asset.raster.grid for asset in assets]
    finest = max(grids, key=lambda grid: grid.window.size)
    numbered = all(re.fullmatch(r"b\d+a?", name_key(asset.band.name)) for asset in assets)
    is_finer = assets[0].band.alias or (numbered and finest.window.size >= 2 * grids[0].window.size)
    grid = finest if is_finer else grids[0]
    if request.resolution is None or not (grid.transform or request.reading.resolution):
        return grid
    return _at_resolution(
        grid, request.resolution, "" if request.reading.resolution else "The model's "
    )


def _at_resolution(grid: Grid, resolution: float, whose: str) -> Grid:
    if grid.transform is None:
        raise OptionError("--resolution needs imagery on a map grid; leave it out.")
    a, b, _, d, e, _ = grid.transform
    factors = float(np.hypot(b, e)) / resolution, float(np.hypot(a, d)) / resolution
    sides = np.multiply(grid.window.shape, factors)
    if max(factors) > 30 or sides.min() < 1 or sides.max() > MAX_SCENE_SIDE:
        unit = "degrees" if grid.crs and parse_crs(grid.crs).is_geographic else "CRS units"
        raise OptionError(
            f"{whose}--resolution {resolution:g} does not suit pixels of {np.hypot(a, d):.6g} {unit}; "
            "give it in those units."
        )
    return subdivided(grid, *factors)


def require_placeable(other: Placed, target: Placed) -> None:
    """Without georeferencing, their sizes must agree."""
    grids = other.grid, target.grid
    if not all(grid.is_placed for grid in grids) and grids[0].window != grids[1].window:
        sizes = [f"{grid.height} x {grid.width}" for grid in grids]
        raise MismatchError(
            f"{other.name} has {sizes[0]} pixels and {target.name} has {sizes[1]}, and they are not "
            "both georeferenced; give them the same size or their coordinates."
        )


def require_overlap(other: Placed, targets: Sequence[Placed]) -> None:
    """It must show enough of the ground of one of the `targets`."""
    shares = []
    for target in targets:
        require_placeable(other, target)
        if other.grid == target.grid:
            return
        covered, whole = footprint(other.grid, target.grid), target.grid.window
        shares.append(covered.overlap(whole).size / max(1, min(covered.size, whole.size)))
        if shares[-1] >= _LEAST_OVERLAP:
            return
    raise MismatchError(
        f"{other.name} ({grid_extent_text(other.grid)}) overlaps {targets[0].name} "
        f"({grid_extent_text(targets[0].grid)}) by {shares[0]:.0%}, too little to stack them as "
        "bands; join tiles with --composite, or map each with --out-dir."
    )


def by_ground(grids: Sequence[Grid], share: float) -> list[int]:
    """A tile's number for each grid. The largest start tiles, and take in those that lie within
    them by this `share`. Grids without coordinates count as one."""
    distinct = [grid for grid in dict.fromkeys(grids) if grid.transform]
    if len(distinct) < 2:
        return [0] * len(grids)
    import shapely

    outlines = shapely.polygons(corners_of(distinct))
    areas, index = np.nan_to_num(shapely.area(outlines)), shapely.STRtree(outlines)
    seeds = np.full(len(distinct), -1)
    for seed in np.argsort(-areas, kind="stable"):
        if seeds[seed] < 0:
            near = index.query(outlines[seed])
            near = near[seeds[near] < 0]
            inside = shapely.area(shapely.intersection(outlines[near], outlines[seed]))
            seeds[near[inside >= share * areas[near]]] = seeds[seed] = seed
    numbers: dict[int, int] = {}
    tiles = {g: numbers.setdefault(s, len(numbers)) for g, s in zip(distinct, seeds, strict=True)}
    return [tiles.get(grid, 0) for grid in grids]


def corners_of(grids: Sequence[Grid]) -> np.ndarray:
    """(grids, 4, 2), in degrees unless all share a CRS."""
    corners = np.array([to_ground(grid, *outline(grid.window, 1)) for grid in grids])
    by_crs = defaultdict(list)
    for position, grid in enumerate(grids):
        by_crs[grid.crs].append(position)
    for crs, own in by_crs.items() if len(by_crs) > 1 and None not in by_crs else ():
        moved = reproject(corners[own, 0].ravel(), corners[own, 1].ravel(), crs, WGS84)
        x, y = np.nan_to_num(moved).reshape(2, -1, 4)
        corners[own, 0], corners[own, 1] = wrapped(x, x[:, :1]), y
    return corners.transpose(0, 2, 1)


_PHASES = 20


class Lattice(NamedTuple):
    """Grids whose pixels coincide: their positions in a list, and their windows in the first."""

    members: list[int]
    windows: list[Window]


def lattices(grids: Sequence[Grid | None]) -> list[Lattice]:
    """The groups of two or more, largest first."""
    groups: dict[object, list[tuple[int, float, float]]] = defaultdict(list)
    for position, grid in enumerate(grids):
        if grid is None or grid.transform is None:
            continue
        a, b, x, d, e, y = grid.transform
        a, b, d, e = (float(f"{value:.11g}") for value in (a, b, d, e))
        row, column = (a * y - d * x) / (a * e - b * d), (e * x - b * y) / (a * e - b * d)
        # The odd shift keeps origins on whole, half and third pixels away from a rounding edge.
        phases = tuple(int(value * _PHASES + 0.45) % _PHASES for value in (row % 1, column % 1))
        groups[grid.crs, a, b, d, e, phases].append((position, row, column))
    found = []
    for group in sorted(groups.values(), key=len, reverse=True):
        _, top, left = group[0]
        shapes = [grid.window.shape for position, _, _ in group if (grid := grids[position])]
        windows = [
            Window(round(row - top), round(column - left), *shape)
            for (_, row, column), shape in zip(group, shapes, strict=True)
        ]
        if len(group) > 1:
            found.append(Lattice([position for position, _, _ in group], windows))
    return found
