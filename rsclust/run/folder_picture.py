"""The picture of a batch's mosaic, made with as little reading of its maps as may be."""

from collections.abc import Sequence
from functools import partial, reduce
from pathlib import Path
from typing import NamedTuple

from rsclust.core.block import Block
from rsclust.core.errors import InputError
from rsclust.core.grid import Grid, Window, part_of
from rsclust.core.legend import MAX_CODE
from rsclust.formats.vector.digests import digest
from rsclust.report.text import counted
from rsclust.report.viewer import Pictures, codes_on_page
from rsclust.run.pictures import Thumbnail, pictures_with
from rsclust.scenes.blocks import Engine
from rsclust.scenes.class_map import ClassMap, load_map
from rsclust.scenes.grids import lattices

_NODATA = MAX_CODE + 1


class Drawn(NamedTuple):
    """One of a batch's maps. Its `state` changes when its pixels do. One that this run wrote has a
    `thumbnail`."""

    path: str
    grid: Grid
    state: object
    thumbnail: Thumbnail | None


Placed = Sequence[tuple[Drawn, Window]]


def folder_pictures(
    maps: Sequence[Drawn], page: Path, imagery: str | None, engine: Engine
) -> Pictures:
    """The largest mosaic. Older maps come from the folder's `page`, or else are read back."""
    grids = [each.grid for each in maps]
    members, windows = next(iter(lattices(grids)), ([0], [grids[0].window]))
    whole = reduce(Window.union, windows)
    grid = part_of(grids[members[0]], whole)
    placed: Placed = [
        (maps[n], at.moved(-whole.top, -whole.left)) for n, at in zip(members, windows, strict=True)
    ]
    mosaic, due = Thumbnail.of_map(grid, _NODATA, grid.window), placed
    if _paste_page(mosaic, page, [(each, at) for each, at in placed if not each.thumbnail]):
        due = _from_the_new(placed)

    def shrink(raster: ClassMap, extent: Window, window: Window, block: Block) -> Thumbnail:
        window = window.moved(extent.top, extent.left)
        return Thumbnail.of_map(grid, raster.missing, window, raster.codes(block))

    unread, remarks = 0, []
    # The first map goes on top, as it does in the totals.
    for each, extent in reversed(due):
        if each.thumbnail and each.thumbnail.step <= mosaic.step:
            mosaic.paste(each.thumbnail, extent)
            continue
        try:
            with load_map(each.path) as raster:
                for _, part in engine.map_blocks(
                    "Drawing", raster, partial(shrink, raster, extent)
                ):
                    mosaic += part
        except InputError:
            unread += 1
    if unread:
        remarks.append(f"The picture leaves out {counted(unread, 'map')} that could not be read.")
    if len(members) < len(maps):
        some = f"{len(members):,} of the {len(maps):,} maps"
        remarks.append(f"The picture shows {some}; the others lie on other grids.")
    pictures = pictures_with(imagery, mosaic, engine)
    return pictures._replace(remarks=tuple(remarks), drawn_from="" if unread else _state(placed))


def _state(placed: Placed) -> str:
    return digest([each.state for each, _ in placed])


def _paste_page(mosaic: Thumbnail, page: Path, older: Placed) -> bool:
    """Whether the page shows just these maps, at the pixels which the mosaic keeps."""
    if not older:
        return False
    extent = reduce(Window.union, (at for _, at in older))
    grid = part_of(mosaic.grid, extent)
    earlier = Thumbnail.of_map(grid, _NODATA, grid.window)
    if earlier.step != mosaic.step or extent.top % mosaic.step or extent.left % mosaic.step:
        return False
    codes = codes_on_page(page, _state(older), _NODATA)
    if codes is None or codes.shape != earlier.codes.shape:
        return False
    earlier.codes = codes
    mosaic.paste(earlier, extent)
    return True


def _from_the_new(placed: Placed) -> Placed:
    """The new maps, and the older ones that lie on top of any of those that are drawn again."""
    due: list[tuple[Drawn, Window]] = []
    covered: Window | None = None
    for each, at in reversed(placed):
        if each.thumbnail or (covered and min(covered.overlap(at).shape) > 0):
            due.append((each, at))
            covered = covered.union(at) if covered else at
    return due[::-1]
