"""Which of a batch's maps shows where they overlap: their dates, the mosaics and the notes."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from itertools import count
from pathlib import Path, PurePath

from rsclust.core.errors import Note, OptionError, UndatedError, warning
from rsclust.core.wording import some_of
from rsclust.formats.raster.geotiff import OutputLayout, mosaic_xml
from rsclust.readers.source import Source, Unreadable
from rsclust.report.batch import TileRecord
from rsclust.run.ledger import BatchFolder, read_ledger
from rsclust.scenes.cubes import days_of
from rsclust.scenes.grids import Lattice, lattices
from rsclust.settings.output import Output

DATE_LAYER = ".date.vrt"
_DATES = OutputLayout(["date"], "int32", 0, {})


def settle_overlap(
    folder: BatchFolder, output: Output, paths: list[str], sources: Sequence[Source], imagery: bool
) -> list[date | None]:
    """Give the folder its order, and return the sources' dates.

    Without the option, a folder keeps its order, or takes that of a batch that it is made from.
    """
    batches = {path: ledger for path in paths if (ledger := read_ledger(Path(path)))}
    inherited = (ledger.memo.overlap for ledger in batches.values() if ledger.memo)
    kept = folder.memo.overlap if output.resume else None
    folder.memo.overlap = output.overlap or kept or next(filter(None, inherited), None)
    recorded = {
        os.path.abspath(os.path.join(path, tile.output)): tile.date
        for path, ledger in batches.items()
        for tile in ledger.tiles
    }
    named = days_of(sources) if imagery else [source.day for source in sources]
    days = [
        None if _is_series(source) else recorded.get(source.place) or day
        for source, day in zip(sources, named, strict=True)
    ]
    if folder.memo.overlap == "newest":
        _require_dates(sources, days)
        _date_kept_maps(folder, {source.place for source in sources})
    return days


def _is_series(source: Source) -> bool:
    return bool(source.in_cube and source.in_cube.days)


def _require_dates(sources: Sequence[Source], days: Sequence[date | None]) -> None:
    if any(map(_is_series, sources)):
        raise OptionError(
            "--overlap newest is for maps of one date each, and these inputs make a series; `apply` "
            "a model of one date, or give --overlap first."
        )
    pairs = zip(sources, days, strict=True)
    if undated := [s.place for s, day in pairs if not (day or isinstance(s, Unreadable))]:
        raise UndatedError(
            f"--overlap newest finds no date for {some_of([PurePath(p).name for p in undated])}; "
            "put one such as 2024-06-30 in each name."
        )


def _date_kept_maps(folder: BatchFolder, given: set[str]) -> None:
    """A map stays when its input is gone, and older folders recorded no dates."""
    tiles = (tile.earlier or tile for tile in folder.tiles.values() if tile.input not in given)
    for tile in (t for t in tiles if t.output_bytes and folder.edits(t) is not None):
        tile.date = tile.date or Source(tile.output, ()).day
        if not tile.date:
            raise UndatedError(
                f"--overlap newest finds no date for the earlier map {folder.path / tile.output}; "
                "delete it, or write to another folder."
            )


def mosaics_of(
    folder: BatchFolder, tiles: Sequence[TileRecord], layout: OutputLayout
) -> dict[str, bytes]:
    """A VRT for each group of tiles on one grid, under names that no file of the user's has.

    The newest on top is the current map, which has a layer of dates and is there from the first scene.
    """
    grids, dated = [tile.grid for tile in tiles], folder.memo.overlap == "newest"
    groups, endings = lattices(grids), [".vrt", *[DATE_LAYER] * dated]
    if dated:
        alone = sorted(set(range(len(tiles))).difference(*(group.members for group in groups)))
        groups += (Lattice([n], [grids[n].window]) for n in alone if grids[n].transform)

    def is_free(stem: str) -> bool:
        paths = (folder.path / f"{stem}{ending}" for ending in endings)
        return all(not os.path.lexists(path) or folder.owns(path) for path in paths)

    stems, found = filter(is_free, (f"mosaic{f'-{n}' * (n > 1)}" for n in count(1))), {}
    for stem, (members, windows) in zip(stems, groups, strict=False):
        placed = grids[members[0]], windows, [tiles[n].output for n in members]
        found[f"{stem}.vrt"] = mosaic_xml(*placed, layout)
        if dated:
            days = [int(f"{tiles[n].date:%Y%m%d}") for n in members]
            found[stem + DATE_LAYER] = mosaic_xml(*placed, _DATES, (days, layout.nodata))
    return found


def overlap_notes(
    tiles: Sequence[TileRecord], others: Mapping[int, Iterable[int]], overlap: str | None
) -> Iterator[Note]:
    """`tiles` are in the order in which they show, and `others` say which each overlaps."""
    shared = [tiles[number] for number in sorted(others)]
    days = sorted({tile.date for tile in shared if tile.date})
    if shared:
        which = "newest tile" if overlap == "newest" else "first tile by name"
        said = (
            f"{len(shared):,} tiles overlap others ({some_of([tile.output for tile in shared])}); "
            f"the totals count that ground once, from the {which} that has a class there."
        )
        if overlap == "newest":
            said += f" Their dates run from {days[0]} to {days[-1]}."
        elif len(days) > 1:
            top = next(tile for tile in shared if tile.date)
            said += (
                f" They are of {len(days):,} dates, each mapped alone, with {top.output} of "
                f"{top.date} on top; --overlap newest shows the newest clear pixel, and --period "
                "makes a series of them."
            )
        yield Note(said, "tiles-overlap")
    if overlap != "newest":
        return
    groups = lattices([tile.grid for tile in tiles])
    mosaic = {number: group.members[0] for group in groups for number in group.members}
    if any(mosaic.get(a, a) != mosaic.get(b, b) for a in others for b in others[a]):
        yield warning(
            "Scenes of the same ground lie on different pixel grids. The totals take the newest of "
            "all, but each mosaic only the newest on its own grid; for one mosaic, warp the scenes "
            "to one grid.",
            "several-grids",
        )
    if unplaced := [tile.output for tile in tiles if not tile.transform]:
        doubt = f"Having no coordinates, {some_of(unplaced)} cannot be laid over other scenes"
        yield warning(f"{doubt}, so the totals count every date.", "several-grids")
