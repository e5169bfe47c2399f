"""The resampler beside GDAL's warper, whose default result depends on the window that is read."""

import numpy as np
import pytest
import rasterio
from rasterio import Affine
from rasterio.vrt import WarpedVRT
from support.rasters import TRANSFORM, assert_same, write

from rsclust.core.bands import Band
from rsclust.core.block import Status
from rsclust.formats.crs import grid_of
from rsclust.formats.raster.file import open_raster
from rsclust.scenes.rasters import RasterScene
from rsclust.scenes.resample import on_grid

FINER = {"transform": TRANSFORM * Affine.scale(0.4), "height": 750, "width": 750}


@pytest.mark.parametrize("target", [{"crs": "EPSG:32634"}, {"crs": "EPSG:4326"}, FINER], ids=str)
def test_any_windows_give_the_pixels_of_an_exact_warp(target):
    write("numbered.tif", np.arange(1, 90_001, dtype="int32").reshape(300, 300))
    with rasterio.open("numbered.tif") as file, WarpedVRT(file, tolerance=1e-9, **target) as warped:
        grid, exact = grid_of(warped), warped.read(1)
    with RasterScene(open_raster("numbered.tif"), [1], [Band("number")], [[]]) as source:
        scene = on_grid(source, grid)
        whole, pieced = scene.read(grid.window), scene.blank(grid.window, Status.OUTSIDE)
        for window in (tile.overlap(grid.window) for tile in grid.window.tiles(37, 53)):
            pieced.paste(scene.read(window), window, grid.window)
    found = whole.pixels[0] * whole.valid
    assert_same(pieced.pixels[0] * pieced.valid, found)
    assert (found == exact).mean() > 0.99
