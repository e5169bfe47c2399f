"""Restricting a scene to an area of interest or a mask, reading only what is needed."""

from collections.abc import Callable, Sequence

import numpy as np

from rsclust.core.bands import Band
from rsclust.core.block import Block, Status, equals_nodata, flag
from rsclust.core.errors import EmptySceneError, InputError
from rsclust.core.grid import Window
from rsclust.formats.crs import extent_text, grid_extent_text
from rsclust.formats.vector.layer import holds_features
from rsclust.readers.arrays import raster_at
from rsclust.scenes.cell_area import CellAreas
from rsclust.scenes.grids import require_placeable
from rsclust.scenes.rasters import RasterScene
from rsclust.scenes.resample import cropped, on_grid
from rsclust.scenes.scene import Scene, View
from rsclust.settings.reading import Area, Reading


class Masked(View):
    """A scene without the pixels for which `keeps` is false. Wholly masked windows are not read."""

    def __init__(self, scene: Scene, keeps: Callable[[Window], np.ndarray], *masks: Scene) -> None:
        super().__init__(scene, masks=masks)
        self._keeps = keeps

    def read(self, window: Window) -> Block:
        kept = self._keeps(window)
        if not kept.any():
            return self.blank(window, Status.MASKED)
        block = self.parts[0].read(window)
        flag(block.status, ~kept, Status.MASKED)
        return block


def restricted(scene: Scene, reading: Reading) -> Scene:
    return clipped(
        masked(scene, reading.mask, reading.mask_keep) if reading.mask else scene, reading
    )


def masked(scene: Scene, path: str, kept: Sequence[float] | None) -> Scene:
    """The scene where the mask holds a `kept` value, by default any but 0 and its nodata."""
    if holds_features(path):
        raise InputError(f"--mask takes a raster; give the polygons of {path} to --aoi.")
    file = raster_at(path)
    if file.count != 1:
        raise InputError(f"{file.name} has {file.count} bands; give --mask a one-band raster.")
    nodata = [value for value in file.nodata if value is not None and value not in (kept or ())]
    mask = placed(RasterScene(file, [1], [Band("mask")], [nodata]), scene)

    def keeps(window: Window) -> np.ndarray:
        block = mask.read(window)
        if kept is None:
            return (block.pixels[0] != 0) & block.valid
        return np.any([equals_nodata(block.pixels[0], v) for v in kept], axis=0) & block.valid

    return Masked(scene, keeps, mask)


def placed(other: Scene, scene: Scene, average: bool = False) -> Scene:
    """Another raster on the scene's grid."""
    require_placeable(other, scene)
    return on_grid(other, scene.grid, average)


def clipped(scene: Scene, area: Area) -> Scene:
    """The scene cropped to the area's box and masked outside its polygons."""
    if area.aoi is None:
        return scene
    from rsclust.formats.vector import polygons

    grid = scene.grid
    shapes, crs, notes, files = polygons.area_outline(area, grid.crs)
    outlines = polygons.PixelPolygons(shapes, crs, grid)
    if not len(outlines.touching(grid.window)) or not outlines.extent().overlap(grid.window).size:
        covered = extent_text(*polygons.coordinates(shapes), crs or grid.crs)
        raise EmptySceneError(
            f"--aoi ({covered}) misses {scene.name} ({grid_extent_text(grid)}); "
            "check its coordinates, or set --aoi-crs."
        )

    def keeps(window: Window) -> np.ndarray:
        near = outlines.touching(window)
        return outlines.burn(window, near) > 0 if len(near) else np.zeros(window.shape, bool)

    result = cropped(Masked(scene, keeps), outlines.extent().overlap(grid.window))
    result.notes += notes
    result.own_files = files
    if (areas := CellAreas(grid)).known:
        result.area_ha = polygons.hectares(shapes, crs, grid, areas.nominal)
    return result
