"""What `info` says of a cube: its tiles, dates, bands and gaps, from names and headers alone."""

from collections import Counter
from collections.abc import Sequence
from datetime import date
from typing import Any

from rsclust.core.bands import list_names
from rsclust.core.errors import InputError, Level, warning
from rsclust.core.wording import some_of
from rsclust.formats.crs import crs_name
from rsclust.readers.source import Gathered, InCube
from rsclust.scenes.cubes import Cube, Granule, tile_names
from rsclust.scenes.planning import plan_scene
from rsclust.scenes.request import Request, describe


def describe_cube(cube: Cube, request: Request) -> dict[str, Any]:
    days, notes = cube.days, []
    files = [_files_by_day(own) for own in cube.tiles]
    usual = Counter(count for own in files for count in own.values()).most_common(1)[0][0]
    rows = [
        _tile_row("_".join(words), own[0], counts, days, usual)
        for words, own, counts in zip(tile_names(cube), cube.tiles, files, strict=True)
    ]
    try:
        whole = [g for g in cube.tiles[0] if files[0][g.day] == usual]
        bands = _band_names(whole or cube.tiles[0], request)
    except InputError as error:
        bands, notes = None, [error.note.at(Level.WARNING)]
    if cube.others:
        names = [str(tile.relative) for tile in cube.others]
        notes.append(warning(f"Without a date, or unreadable: {some_of(names)}.", "dates-unused"))
    return {
        "kind": "cube",
        "tile_count": len(rows),
        "dates": ", ".join(map(str, days)),
        "date_bands": bands,
        "gaps": len(rows) * len(days) - sum(map(len, files)),
        "notes": notes,
        "tiles": rows,
    }


def _files_by_day(granules: Sequence[Granule]) -> Counter[date]:
    """A product counts as one, since its own reader says what it lacks."""
    counts = Counter[date]()
    for granule in granules:
        counts[granule.day] += len(granule.tile.source.paths) if granule.is_band else 1
    return counts


def _tile_row(
    name: str, first: Granule, files: Counter[date], days: Sequence[date], usual: int
) -> dict[str, Any]:
    return {
        "tile": name,
        "crs": crs_name(first.grid.crs),
        "size": f"{first.grid.height} x {first.grid.width}",
        "dates": len(files),
        "missing": some_of([str(day) for day in days if day not in files], 3) or None,
        "incomplete": some_of([str(day) for day, n in files.items() if n < usual], 3) or None,
    }


def _band_names(granules: Sequence[Granule], request: Request) -> str:
    within = InCube(tuple(sorted({granule.day for granule in granules})))
    source = Gathered.of("", [granule.tile.source for granule in granules], within)
    return list_names(plan_scene(describe([source], request), request.within(within)).bands)
