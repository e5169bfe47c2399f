"""Joining scenes by their coordinates: side by side as a mosaic, or as the bands of one stack."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from rsclust.core.block import Block, Status, physical_values
from rsclust.core.grid import Grid, Window
from rsclust.scenes.fitted_kind import require_same_quantities
from rsclust.scenes.grids import footprint
from rsclust.scenes.resample import on_grid
from rsclust.scenes.scene import Scene, Stack, View


class Physical(View):
    """A scene in physical units, which lets it mix with one that is stored on another scale."""

    def __init__(self, scene: Scene) -> None:
        bands = [replace(band, scale=1.0, offset=0.0) for band in scene.bands]
        super().__init__(scene, bands, "f4")

    def read(self, window: Window) -> Block:
        block = self.parts[0].read(window)
        return Block(physical_values(block, self.parts[0].bands), block.status)


def in_same_units(scenes: Sequence[Scene]) -> Sequence[Scene]:
    """Scenes of the same quantities, on one scale."""
    for other in scenes[1:]:
        require_same_quantities(other.name, other.bands, scenes[0].bands, scenes[0].name)
    if len({tuple((band.scale, band.offset) for band in scene.bands) for scene in scenes}) > 1:
        return [Physical(scene) for scene in scenes]
    return scenes


class Mosaic(Scene):
    """Tiles or dates with the same bands. Each pixel comes from the first in which it is valid."""

    def __init__(self, name: str, scenes: Sequence[Scene], grid: Grid) -> None:
        scenes = in_same_units(scenes)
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


def aligned_stack(
    name: str, scenes: Sequence[Scene], grid: Grid, order: Sequence[int] | None = None
) -> Scene:
    """The scenes' bands on `grid`. `order` counts bands through all the scenes."""
    parts = [on_grid(scene, grid, average=True) for scene in scenes]
    in_order = order is None or list(order) == list(range(len(parts[0].bands)))
    if len(parts) == 1 and in_order and parts[0].grid == grid and parts[0].name == name:
        return parts[0]
    return Stack(name, parts, order, grid)
