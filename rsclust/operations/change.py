"""`change`: choosing the method for two dates."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from rsclust.core.counting import Kind, kind_of
from rsclust.core.errors import InputError
from rsclust.core.grid import Window
from rsclust.core.objects import is_array, is_xarray
from rsclust.core.urls import address
from rsclust.formats.raster.class_names import NAMES_TAG
from rsclust.formats.raster.file import open_raster
from rsclust.formats.raster.gdal import gdal_environment
from rsclust.model.transitions import MAX_PAIRED_CLASSES
from rsclust.readers.arrays import class_tags
from rsclust.readers.cube import cube_of
from rsclust.readers.find import find_sources, paths_of
from rsclust.readers.rasters import RasterSource
from rsclust.readers.source import Inputs
from rsclust.readers.tiles import Search, Tile
from rsclust.run.ledger import finished_rasters
from rsclust.run.maps import possible_tiles
from rsclust.run.runner import run
from rsclust.scenes.class_map import is_class_map, load_map
from rsclust.scenes.rasters import RasterScene
from rsclust.settings.job import Job
from rsclust.settings.maps import Change
from rsclust.settings.output import Output

_PATCH = 128


def change(before: Inputs, after: Inputs, job: Job) -> Any:
    dates, method, batch = [before, after], job[Change].method, bool(job[Output].out_dir)
    if batch:
        if any(len(paths_of(date)) > 1 for date in dates):
            raise InputError("A batch takes one folder or list of tiles for each date.")
        dates = [paths_of(date)[0] for date in dates]
    with gdal_environment():
        maps = [_is_map(date, batch, guess=method is None) for date in dates]
        for date, is_map in zip(dates, maps, strict=True):
            if any(maps) and not is_map and (batch or method != "maps"):
                _require_readable(date, batch)
    if method is None and maps[0] != maps[1]:
        names = [_name(date) for date in (dates if maps[0] else dates[::-1])]
        raise InputError(
            f"{names[0]} is a class map and {names[1]} seems to be an image; give two "
            "maps or two images, or add --method maps if both are maps."
        )
    if method not in (None, "maps") and any(maps):
        raise InputError(
            f"--method {method} is for images, and {_name(dates[maps.index(True)])} is a class map; "
            "give two images, or two maps without --method."
        )
    if method == "maps" or all(maps):
        from rsclust.operations.change_maps import MapChange

        return run(MapChange(job), dates)
    from rsclust.operations.change_images import ImageChange

    return run(ImageChange(job), dates)


def _require_readable(date: Inputs, batch: bool) -> None:
    """What is missing or damaged is no image either, and should say what it is."""
    if not batch:
        sources = find_sources(date)
    elif not (sources := [tile.source for tile in _tiles(date, imagery=True)]):
        raise InputError(f"{_name(date)} holds no scene; check the path.")
    if isinstance(sources[0], RasterSource):
        open_raster(sources[0].paths[0]).close()


def _tiles(date: Inputs, imagery: bool) -> list[Tile]:
    return Search(imagery, (), finished_rasters).tiles(paths_of(date))


def _name(date: Inputs) -> str:
    return "The array" if is_array(date) else address(paths_of(date)[0])


def _is_map(date: Inputs, batch: bool, guess: bool) -> bool:
    """Whether a date has class names or colours or, if one may `guess`, looks like a map.
    Tiles go by the first few."""
    if is_array(date):
        pixels: Any = cube_of(date).pixels if is_xarray(date) else date
        pixels = pixels[0] if pixels.ndim == 3 and len(pixels) == 1 else pixels
        if pixels.ndim != 2 or not pixels.size:
            return False
        if NAMES_TAG in class_tags(date):
            return True
        whole = Window(0, 0, *pixels.shape)
        patches = (pixels[window.within(whole)] for window in _patches(whole))
        kinds = [_kind(map(np.asanyarray, patches))] if guess else []
    else:
        if batch:
            paths = [tile.source.paths[0] for tile in _tiles(date, imagery=False)[:3]]
        else:
            paths = possible_tiles(date)[:3]
        if any(map(is_class_map, paths)):
            return True
        kinds = [_kind_of_file(path) for path in paths if guess]
    if "unclear" in kinds and "image" not in kinds:
        raise InputError(
            f"{_name(date)} has no class names, and may be a class map or an image; add --method "
            f"maps (for up to {MAX_PAIRED_CLASSES} classes), irmad or log-ratio."
        )
    return "map" in kinds and "image" not in kinds


def _kind_of_file(path: str) -> Kind | None:
    with suppress(InputError), load_map(path) as raster:
        tile = raster.parts[0]
        assert isinstance(tile, RasterScene)
        # As stored, since the values need not be codes.
        blocks = (RasterScene.read_inside(tile, window) for window in _patches(tile.grid.window))
        return _kind(np.ma.array(block.pixels[0], mask=~block.valid) for block in blocks)
    return None


def _kind(patches: Iterable[np.ndarray]) -> Kind | None:
    return kind_of([np.ma.filled(p.astype(float), np.nan) for p in patches], MAX_PAIRED_CLASSES)


def _patches(whole: Window) -> list[Window]:
    """The middle of each ninth."""
    height, width = (-(-side // 3) for side in whole.shape)
    down, across = max(0, height - _PATCH) // 2, max(0, width - _PATCH) // 2
    return [
        Window(tile.top + down, tile.left + across, _PATCH, _PATCH).overlap(tile).overlap(whole)
        for tile in whole.tiles(height, width)
    ]
