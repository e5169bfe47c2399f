"""Joining scenes by their coordinates: side by side as a mosaic, or as the bands of one stack."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from rsclust.core.bands import name_key
from rsclust.core.block import Block, Status
from rsclust.core.errors import InputError
from rsclust.core.grid import Grid, Window
from rsclust.core.limits import MAX_SCENE_SIDE
from rsclust.features.recipe import physical_values
from rsclust.formats.crs import (
    between_grids,
    grid_extent_text,
    outline,
    parse_crs,
    pixel_offset,
    subdivided,
)
from rsclust.scenes.clip import placed
from rsclust.scenes.resample import on_grid, part_of
from rsclust.scenes.scene import Scene, Stack
from rsclust.settings.shared import Reading

_LEAST_OVERLAP = 0.2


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


def covering_grid(scenes: Sequence[Scene]) -> Grid:
    """The first scene's pixels, extended over all the others."""
    grid = scenes[0].grid
    whole = grid.window
    for scene in scenes[1:]:
        if not (scene.grid.is_placed and grid.is_placed) and scene.grid.window != grid.window:
            raise InputError(f"{scene.name} and {scenes[0].name} need coordinates to be combined.")
        whole = whole.union(footprint(scene.grid, grid))
    covered = sum(footprint(scene.grid, grid).size for scene in scenes)
    if max(whole.shape) > MAX_SCENE_SIDE or whole.size > 50 * covered:
        raise InputError(
            f"{scenes[0].name} and the other inputs lie far apart; map each on its own with "
            "--out-dir."
        )
    return part_of(grid, whole)


class Physical(Scene):
    """A scene in physical units, which lets it mix with one that is stored on another scale."""

    def __init__(self, scene: Scene) -> None:
        bands = [replace(band, scale=1.0, offset=0.0) for band in scene.bands]
        super().__init__(scene.name, scene.grid, bands, np.dtype("f4"), scene.block_shape, [scene])

    def read(self, window: Window) -> Block:
        block = self.parts[0].read(window)
        return Block(physical_values(block, self.parts[0].bands), block.status)


class Mosaic(Scene):
    """Tiles or dates with the same bands. Each pixel comes from the first in which it is valid."""

    def __init__(self, name: str, scenes: Sequence[Scene], grid: Grid) -> None:
        if len({tuple((band.scale, band.offset) for band in scene.bands) for scene in scenes}) > 1:
            scenes = [Physical(scene) for scene in scenes]
        self._footprints = [footprint(scene.grid, grid).grown(2) for scene in scenes]
        parts = [on_grid(scene, grid, average=True) for scene in scenes]
        dtype = np.result_type(*(part.dtype for part in parts))
        super().__init__(name, grid, parts[0].bands, dtype, parts[0].block_shape, parts)

    def read_inside(self, window: Window) -> Block:
        block = self.blank(window, Status.OUTSIDE)
        for part, covered in zip(self.parts, self._footprints, strict=True):
            shared = covered.overlap(window)
            own = block.cut(shared, window)
            if shared.size and own.status.any():
                own.fill(part.read(shared), own.status > 0)
        return block


def finest_grid(scenes: Sequence[Scene], resolution: float | None) -> Grid:
    """The grid with the most pixels among scenes of one extent, at `resolution` if one is given."""
    return at_resolution(
        max((scene.grid for scene in scenes), key=lambda g: g.window.size), resolution
    )


def grid_for(scenes: Sequence[Scene], reading: Reading) -> Grid:
    """The finest grid among numbered bands of one sensor, and otherwise the first file's."""
    numbered = all(
        re.fullmatch(r"b\d+a?", name_key(b.name)) for scene in scenes for b in scene.bands
    )
    sizes = [scene.grid.window.size for scene in scenes]
    if numbered and max(sizes) >= 2 * sizes[0]:
        return finest_grid(scenes, reading.resolution)
    return at_resolution(scenes[0].grid, reading.resolution)


def at_resolution(grid: Grid, resolution: float | None) -> Grid:
    if resolution is None:
        return grid
    if grid.transform is None:
        raise InputError("--resolution needs imagery on a map grid; leave it out.")
    a, b, _, d, e, _ = grid.transform
    factors = float(np.hypot(b, e)) / resolution, float(np.hypot(a, d)) / resolution
    sides = np.multiply(grid.window.shape, factors)
    if max(factors) > 30 or sides.min() < 1 or sides.max() > MAX_SCENE_SIDE:
        unit = "degrees" if grid.crs and parse_crs(grid.crs).is_geographic else "CRS units"
        raise InputError(
            f"--resolution {resolution:g} does not suit pixels of {np.hypot(a, d):.6g} {unit}; "
            "give it in those units."
        )
    return subdivided(grid, *factors)


def aligned_stack(
    name: str,
    scenes: Sequence[Scene],
    grid: Grid,
    order: Sequence[int] | None = None,
    quiet: bool = False,
) -> Scene:
    """The scenes' bands on `grid`. `order` counts bands through all the scenes."""
    starts = np.cumsum([0, *(len(scene.bands) for scene in scenes)]).tolist()
    by_grid: dict[Grid, list[int]] = defaultdict(list)
    for position, scene in enumerate(scenes):
        by_grid[scene.grid].append(position)
    target = Scene(scenes[0].name, grid, [], np.dtype("u1"), (1, 1))
    parts, stacked, moved = [], [], []
    for own_grid, positions in by_grid.items():
        bands = [band for place in positions for band in range(starts[place], starts[place + 1])]
        group = Stack(scenes[positions[0]].name, [scenes[place] for place in positions])
        parts.append(aligned(group, target))
        stacked += bands
        if parts[-1] is not group:
            shifted = pixel_offset(grid, own_grid) is not None
            moved.append(group.name + ("" if shifted else " (resampled)"))
    places = {band: place for place, band in enumerate(stacked)}
    stack = Stack(name, parts, [places[band] for band in order or range(len(stacked))], grid=grid)
    if moved and len(by_grid) > 1 and not quiet:
        stack.notes.append(
            f"{', '.join(moved)} had another grid and was aligned by its coordinates."
        )
    return stack


def aligned(scene: Scene, target: Scene) -> Scene:
    """The scene on the grid of another, which shows enough of the same ground."""
    moved = placed(scene, target, average=True)
    if moved is not scene:
        _require_overlap(scene, target)
    return moved


def _require_overlap(scene: Scene, target: Scene) -> None:
    covered, whole = footprint(scene.grid, target.grid), target.grid.window
    share = covered.overlap(whole).size / max(1, min(covered.size, whole.size))
    if share < _LEAST_OVERLAP:
        raise InputError(
            f"{scene.name} ({grid_extent_text(scene.grid)}) overlaps {target.name} "
            f"({grid_extent_text(target.grid)}) by {share:.0%}, too little to stack them as bands; "
            "join tiles with --composite, or map each with --out-dir."
        )
