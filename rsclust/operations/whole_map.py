"""One class map, several tiles or a batch's folder, opened as one map."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rsclust.core.errors import InputError
from rsclust.core.objects import is_array
from rsclust.readers.arrays import class_path
from rsclust.readers.find import paths_of
from rsclust.readers.source import Inputs
from rsclust.readers.tiles import Search
from rsclust.run.ledger import finished_rasters
from rsclust.scenes.map_tiles import MapTiles
from rsclust.settings.reading import MapReading


@contextmanager
def whole_map(maps: Inputs, reading: MapReading) -> Iterator[MapTiles]:
    how = reading.nodata, not reading.no_fill_search
    with (
        class_path(maps, "map", 0) if is_array(maps) else nullcontext(maps) as given,
        MapTiles([path for each in paths_of(given) for path in _maps_in(each)], *how) as tiles,
    ):
        yield tiles


def _maps_in(path: str) -> list[str]:
    """A folder stands for its maps, and a batch's for those that it lists."""
    if not os.path.isdir(path):
        return [path]
    if not (found := Search(False, (), finished_rasters).tiles([path])):
        raise InputError(f"{path} holds no class map; give a map or a batch's folder.")
    return [tile.source.place for tile in found]
