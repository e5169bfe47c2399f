"""The pictures of finished maps for their pages, with any `--imagery` on the same ground."""

import glob
import os
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from rsclust.core.bands import display_bands
from rsclust.core.block import Block, physical_values
from rsclust.core.errors import InputError
from rsclust.core.grid import Grid, Window, part_of
from rsclust.core.legend import MAX_CODE
from rsclust.core.polarimetry import matrix_dates
from rsclust.core.workers import Workers
from rsclust.readers.find import find_sources
from rsclust.report.records import Pictures
from rsclust.run.thumbnail import Thumbnail, stretched
from rsclust.scenes.blocks import Engine
from rsclust.scenes.class_map import ClassMap, load_map
from rsclust.scenes.clip import placed
from rsclust.scenes.grids import lattices
from rsclust.scenes.load import open_scene
from rsclust.scenes.request import Request
from rsclust.scenes.resample import Resampled, Shifted
from rsclust.scenes.scene import Scene

_READ_SIDE = 512


def _open(path: str) -> Scene:
    paths = [] if os.path.exists(path) else sorted(glob.glob(path))
    return open_scene(find_sources(paths or path), Request())


def imagery_files(imagery: str | None) -> list[str]:
    """The files that no output may replace. Asking also refuses a bad path before any long work."""
    if imagery is None:
        return []
    with _open(imagery) as scene:
        return list(scene.files())


def pictures_with(imagery: str | None, thumbnail: Thumbnail, workers: Workers) -> Pictures:
    """The map's picture, with that of any imagery on the same ground."""
    pictures = thumbnail.pictures()
    if imagery is None:
        return pictures
    with _open(imagery) as scene:
        planes, valid = _sampled(scene, thumbnail, workers)
        if not valid.any():
            raise InputError(
                f"--imagery {scene.name} has no valid pixel on the map's ground; give a scene "
                "that covers the map, or leave it out."
            )
        if matrix_dates(scene.bands) or scene.bands[0].radar:
            planes = np.sqrt(planes.clip(0))
    return pictures._replace(imagery=stretched(planes, valid))


def folder_pictures(
    maps: Sequence[tuple[str, Grid]], imagery: str | None, engine: Engine
) -> Pictures | None:
    """A batch's largest mosaic. Its maps are read back, since earlier runs may have made some."""
    if not maps:
        return None
    grids = [grid for _, grid in maps]
    members, windows = next(iter(lattices(grids)), ([0], [grids[0].window]))
    whole = reduce(Window.union, windows)
    thumbnail = Thumbnail.of_map(part_of(grids[members[0]], whole), MAX_CODE + 1)

    def add(raster: ClassMap, extent: Window, window: Window, block: Block) -> None:
        window = window.moved(extent.top - whole.top, extent.left - whole.left)
        thumbnail.add_codes(window, raster.codes(block), raster.missing)

    # The first map by name goes on top, as it does in the totals.
    for number, extent in reversed(list(zip(members, windows, strict=True))):
        with load_map(maps[number][0]) as raster:
            list(engine.map_blocks("Drawing", raster, partial(add, raster, extent)))
    pictures = pictures_with(imagery, thumbnail, engine)
    if len(members) == len(maps):
        return pictures
    remark = f"It shows {len(members):,} of the {len(maps):,} maps; the others lie on other grids."
    return pictures._replace(remarks=(remark,))


def _sampled(scene: Scene, thumbnail: Thumbnail, workers: Workers) -> tuple[np.ndarray, np.ndarray]:
    """The display bands under the thumbnail's pixels, and where they are valid."""
    grid, step, whole = thumbnail.grid, thumbnail.step, Window(0, 0, *thumbnail.codes.shape)
    if not (grid.transform and scene.grid.is_placed):
        # Such a grid cannot be coarsened, so the scene is put on the map's own pixels first.
        scene = placed(scene, Scene("the map", grid, [], scene.dtype, (1, 1)))
        grid = Grid(grid.height, grid.width)
        scene = Shifted(scene, grid, 0, 0)
    # Cells that are centred on the pixels which the thumbnail kept.
    start = (1 - step) / 2
    a, b, c, d, e, f = grid.transform or (1, 0, 0, 0, 1, 0)
    cells = a * step, b * step, c + (a + b) * start, d * step, e * step, f + (d + e) * start
    coarse = Resampled(scene, Grid(*whole.shape, cells, grid.crs))
    shown = list(display_bands(scene.bands))
    planes, valid = np.zeros((3, *whole.shape), np.float32), np.zeros(whole.shape, bool)

    def read(window: Window) -> None:
        block = coarse.read(window)
        planes[window.within(whole)] = physical_values(block, scene.bands)[shown]
        valid[window.within(whole)] = block.valid

    side = int(np.clip(_READ_SIDE / coarse.source_pixels_a_side, 16, _READ_SIDE))
    list(workers.map(read, [tile.overlap(whole) for tile in whole.tiles(side, side)]))
    return planes, valid
