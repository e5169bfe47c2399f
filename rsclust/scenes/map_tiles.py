"""Class maps that lie side by side, read as one."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from rsclust.core.block import Block, Status
from rsclust.core.errors import InputError
from rsclust.core.grid import Window, WindowIndex, part_of
from rsclust.core.limits import MAX_SCENE_SIDE
from rsclust.core.wording import joint_name
from rsclust.scenes.class_map import MODEL_TAG, ClassRaster, Nodata, pool_classes
from rsclust.scenes.map_fill import COLLAR
from rsclust.scenes.neighbours import lattices
from rsclust.scenes.scene import Scene

_MOST_OPEN = 32


def _opened(paths: Sequence[str], nodata: Nodata, search: bool) -> list[ClassRaster]:
    tiles = []
    for path in paths:
        tiles.append(tile := ClassRaster(path, nodata, search))
        tile.release_handles()
    return tiles


def _places(tiles: Sequence[ClassRaster]) -> list[Window]:
    """Each tile's window in the first."""
    groups = lattices([tile.grid for tile in tiles])
    members, windows = next((g for g in groups if 0 in g.members), ([0], [tiles[0].grid.window]))
    if len(members) < len(tiles):
        other = tiles[min(set(range(len(tiles))) - set(members))]
        raise InputError(
            f"{other.name} is not on the pixel grid of {tiles[0].name}; give the tiles of one grid "
            "at a time, such as each mosaic VRT of a batch."
        )
    return windows


class MapTiles(Scene):
    """Tiles of one pixel grid. Where they overlap, the first with a class shows, as in a batch.

    `first` is given the names and colours of them all.
    """

    def __init__(self, paths: Sequence[str], nodata: Nodata, search: bool) -> None:
        self._tiles = tiles = _opened(paths, nodata, search)
        notes = [note for tile in tiles for note in tile.notes]
        if 0 < sum(COLLAR in tile.fills for tile in tiles) < len(tiles) and nodata != "none":
            # A tile may hold too little of the collar to show that it is one.
            self._tiles = tiles = _opened(paths, (*(nodata or ()), COLLAR), search)
        self.first = first = tiles[0]
        name, places = joint_name([tile.name for tile in tiles]), _places(tiles)
        if len({tile.tags.get(MODEL_TAG) for tile in tiles}) > 1:
            raise InputError(
                f"The maps ({name}) come from different models, whose codes differ in meaning; "
                "give each set on its own."
            )
        whole = reduce(Window.union, places)
        if max(whole.shape) > MAX_SCENE_SIDE or whole.size > 1000 * sum(p.size for p in places):
            raise InputError(f"The maps ({name}) lie far apart; give each on its own.")
        self._places = [place.moved(-whole.top, -whole.left) for place in places]
        self._index = WindowIndex(self._places)
        grid = part_of(first.grid, whole) if len(tiles) > 1 else first.grid
        super().__init__(name, grid, first.bands, np.dtype("u2"), first.block_shape, tiles)
        self.notes = notes + pool_classes(first, tiles)

    def read_inside(self, window: Window) -> Block:
        if len(self._tiles) == 1:
            return self.first.read(window)
        block = self.blank(window, Status.OUTSIDE)
        touching = self._index.touching(window)
        for number in touching:
            tile, place = self._tiles[number], self._places[number]
            own = block.cut(part := place.overlap(window), window)
            own.fill(tile.read(part.moved(-place.top, -place.left)), own.status > 0)
            if len(touching) > _MOST_OPEN or (part.bottom, part.right) == (
                place.bottom,
                place.right,
            ):
                tile.release_handles()
        return block

    def closing_notes(self) -> list[str]:
        """Some fill is found only by reading."""
        return [note for tile in self._tiles for note in tile.notes]
