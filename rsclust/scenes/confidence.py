"""A confidence layer on the grid of its map."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import PurePath

from rsclust.core.bands import Band
from rsclust.core.errors import UnsuitableError
from rsclust.core.urls import is_remote
from rsclust.formats.raster.file import open_raster
from rsclust.scenes.class_map import is_class_map
from rsclust.scenes.rasters import RasterScene
from rsclust.scenes.resample import Mosaic, Physical, placed
from rsclust.scenes.scene import Scene


def confidence_files(name: str, maps: Sequence[str]) -> list[str]:
    """In a batch, `--confidence sure.tif` has put `a.sure.tif` beside `a.tif`."""
    if is_remote(name):
        return [name]
    beside = [f"{path.removesuffix('.tif')}.{PurePath(name).stem}.tif" for path in maps]
    return beside if any(map(os.path.isfile, beside)) else [name]


def open_confidence(paths: Sequence[str], scene: Scene) -> Scene:
    if is_class_map(paths[0]):
        raise UnsuitableError(
            f"{paths[0]} is a class map; give --confidence the layer of confidence."
        )
    with ExitStack() as stack:
        tiles: list[Scene] = []
        for path in paths:
            file = open_raster(path)
            stack.callback(file.close)
            if file.count != 1:
                raise UnsuitableError(
                    f"{file.name} has {file.count} bands; --confidence takes one."
                )
            nodata = [value for value in file.nodata[:1] if value is not None]
            tiles.append(RasterScene(file, [1], [Band("confidence")], [nodata], None))
            tiles[-1].release_handles()
        whole = Mosaic(paths[0], tiles, scene.grid) if len(tiles) > 1 else placed(tiles[0], scene)
        stack.pop_all()
    return Physical(whole)
