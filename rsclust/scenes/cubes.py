"""Cubes: inputs of many tiles and dates, gathered into one scene or into a scene for each tile."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from itertools import chain
from pathlib import Path, PurePath
from typing import NamedTuple

from msgspec.structs import replace

from rsclust.core.dates import date_in, name_words, without_dates
from rsclust.core.errors import InputError, LimitError, Note
from rsclust.core.grid import Grid
from rsclust.core.limits import MAX_BANDS
from rsclust.core.objects import InMemory, is_array
from rsclust.core.wording import some_of
from rsclust.formats.remote.fetch import overlapped
from rsclust.readers.find import SeveralProducts, find_sources
from rsclust.readers.rasters import QUALITY_NAME, RasterSource, is_quality_source
from rsclust.readers.source import Gathered, InCube, Inputs, Source
from rsclust.readers.tiles import Search, Tile, is_list
from rsclust.scenes.class_map import is_class_map
from rsclust.scenes.grids import by_ground
from rsclust.scenes.mask_bands import unapplied
from rsclust.scenes.request import FEWEST_DATES, Request
from rsclust.scenes.series.dating import recurring_dates

# Footprints of one Landsat path and row differ by a few percent, and neighbours share up to 60%.
ONE_TILE = 0.8
Header = tuple[Grid, bool]


class Granule(NamedTuple):
    """A product or some files of one tile and date. It `is_band` if it holds one band a file."""

    tile: Tile
    day: date
    grid: Grid
    is_band: bool


class Cube(NamedTuple):
    """The granules of each tile in the order of their dates, and the `others` that are none.

    Of these, the `undated` are plain files without a date.
    """

    tiles: list[list[Granule]]
    others: list[Tile]
    undated: list[Tile]

    @property
    def days(self) -> tuple[date, ...]:
        return tuple(sorted({granule.day for own in self.tiles for granule in own}))


def scene_sources(inputs: Inputs, request: Request, search: Search) -> list[Source]:
    """The sources of one map. A list, or a folder that is no product, stands for all that it holds."""
    sources = find_sources(inputs)
    if is_array(inputs) or isinstance(inputs, InMemory):
        return sources
    parts, left_out = list[Source](), list[Source]()
    for source in sources:
        found = _held_by(source, search)
        used = found if is_list(source.place) else _usable(found, request)
        parts += used or [source]
        left_out += {*found} - {*used} if used else ()
    if parts == sources:
        return sources
    distinct = {os.path.realpath(part.place): part for part in parts}
    left_out = [source for source in left_out if os.path.realpath(source.place) not in distinct]
    notes = _left_out_notes(left_out)
    return [Gathered.of(sources[0].place, [*distinct.values()], InCube(), notes)]


def _held_by(source: Source, search: Search) -> list[Source]:
    path = source.paths[0] if len(source.paths) == 1 else ""
    if type(source) is RasterSource and (is_list(path) or os.path.isdir(path)):
        with suppress(InputError):  # GDAL reads some folders and text files as rasters.
            source.header()
            return []
    elif not isinstance(source, SeveralProducts):
        return []
    is_batch = search.own_outputs(Path(path)) is not None
    return [] if is_batch else [tile.source for tile in search.everything([path])]


def _usable(found: Sequence[Source], request: Request) -> list[Source]:
    """A folder's products, or else its dated files. Others may as well be labels or earlier maps."""
    products = [source for source in found if type(source) is not RasterSource]
    dated = [source for source, day in zip(found, days_of(found), strict=True) if day]
    joins = request.reading.composite or request.reading.period or request.timeline
    return products or dated or [*found] * bool(joins)


def days_of(sources: Sequence[Source]) -> list[date | None]:
    """An earlier map has no date, and a folder of dated files gives none to a stray file."""
    named = {s.place: date_in(os.path.basename(s.place)) for s in sources}
    homes = {os.path.dirname(place) for place, day in named.items() if day}
    homes |= {str(parent) for home in homes for parent in PurePath(home).parents}
    recurring = recurring_dates(place for place, day in named.items() if not day)

    def day_of(source: Source) -> date | None:
        if type(source) is not RasterSource:
            return source.day
        stem, _ = os.path.splitext(place := source.place)
        if os.path.exists(f"{stem}.model.json") and is_class_map(place):
            return None
        day = named[place] or recurring.get(place)
        return day or (None if os.path.dirname(place) in homes else source.day)

    return [*map(day_of, sources)]


def _left_out_notes(sources: Iterable[Source]) -> list[Note]:
    if not (names := sorted(PurePath(source.place).name for source in sources)):
        return []
    said = f"Left out as no date of the cube: {some_of(names)}; name a file to add its bands."
    return [Note(said, "dates-unused")]


def cube_of(tiles: Sequence[Tile]) -> Cube:
    days = days_of([tile.source for tile in tiles])
    dated = sorted((day, number) for number, day in enumerate(days) if day)
    headers = shared_headers(tiles, [number for _, number in dated])
    granules = [Granule(tiles[n], day, *header) for day, n in dated if (header := headers[n])]
    grouped = defaultdict(list)
    grounds = by_ground([granule.grid for granule in granules], ONE_TILE)
    for granule, ground in zip(granules, grounds, strict=True):
        grouped[ground].append(granule)
    others = {n: tile for n, tile in enumerate(tiles) if not headers.get(n)}
    undated = [t for n, t in others.items() if type(t.source) is RasterSource and not days[n]]
    return Cube([*grouped.values()], [*others.values()], undated)


def shared_headers(tiles: Sequence[Tile], numbers: Sequence[int]) -> dict[int, Header | None]:
    """Inputs whose names differ only in the date lie alike if the first and the last do."""
    namesakes, unlike = defaultdict(list), []
    for number in numbers:
        namesakes[without_dates(tiles[number].source.place)].append(number)
    headers = _headers(tiles, {n for own in namesakes.values() for n in (own[0], own[-1])})
    for own in namesakes.values():
        if headers[own[0]] and headers[own[0]] == headers[own[-1]]:
            headers |= dict.fromkeys(own, headers[own[0]])
        else:
            unlike += own[1:-1]
    return headers | _headers(tiles, unlike)


def _headers(tiles: Sequence[Tile], numbers: Collection[int]) -> dict[int, Header | None]:
    def header(number: int) -> Header | None:
        with suppress(InputError, OSError):  # It stays a tile of its own, and fails by name.
            return tiles[number].source.header()
        return None

    remote = any(tiles[number].source.is_remote for number in numbers)
    return dict(zip(numbers, (overlapped if remote else map)(header, numbers), strict=True))


def batch_tiles(
    found: Sequence[Tile], request: Request, named: Collection[str], earlier: Mapping[str, Grid]
) -> tuple[list[Tile], list[Note]]:
    """A batch's scenes, and notes. Dates are gathered for a series, and so are loose band files.

    `named` are the real paths that the user gave, and `earlier` the grids of a folder's tiles by input.
    """
    asked = bool(request.timeline or request.reading.period) or _stacks_dates(found, request)
    if request.reading.dates or not (asked or _has_loose_bands(found, request)):
        return _each_alone(found, request)
    cube = cube_of(found)
    if len(cube.days) < 2 and all(len(own) == 1 for own in cube.tiles):
        return _each_alone(found, request)
    if not asked and (request.bands or len(cube.days) < FEWEST_DATES):
        note = "Band files were gathered by tile and date; --dates none maps each alone."
        return _sorted([*_by_date(cube), *cube.others]), [Note(note, "bands-gathered")]
    if not asked and len(cube.days) > MAX_BANDS:
        raise LimitError(f"The cube has over {MAX_BANDS:,} dates; give a --period.")
    tiles, notes = _series(cube, named)
    size = f"{len(cube.tiles):,} {'tiles' if len(cube.tiles) > 1 else 'tile'}"
    note = f"A cube of {size} on {len(cube.days):,} dates, with a map for each tile."
    return _sorted(_under_earlier_names(tiles, earlier)), [Note(note, "cube"), *notes]


def _stacks_dates(tiles: Sequence[Tile], request: Request) -> bool:
    """Whether the model is of two dates that were stacked, and the inputs are of just as many."""
    fitted = max((band.date for band in request.bands), default=0)
    return fitted > 1 and fitted == len({*days_of([tile.source for tile in tiles])} - {None})


def _each_alone(found: Sequence[Tile], request: Request) -> tuple[list[Tile], list[Note]]:
    tiles = _without_quality_layers(found)
    dropped = {tile.source.place for tile in found} - {tile.source.place for tile in tiles}
    names = sorted(map(os.path.basename, dropped))
    words = [match[2] for name in names if date_in(name) and (match := QUALITY_NAME.search(name))]
    if not words or request.reading.mask_band or request.reading.dates:
        return tiles, []
    return tiles, [unapplied(some_of(names, 3), words[0])]


def _without_quality_layers(tiles: Iterable[Tile]) -> list[Tile]:
    return [tile for tile in tiles if not is_quality_source(tile.source)]


def _sorted(tiles: Iterable[Tile]) -> list[Tile]:
    return sorted(tiles, key=lambda tile: tile.source.place)


def _has_loose_bands(tiles: Sequence[Tile], request: Request) -> bool:
    """Whether files of one band share their date and ground. One date is enough to tell."""
    if len(request.bands) == 1 and not request.mask_band:
        return False
    by_day = defaultdict(list)
    for tile in tiles:
        by_day[type(tile.source) is RasterSource and tile.source.day].append(tile)
    fullest = max((own for day, own in by_day.items() if day), key=len, default=[])
    return _share_ground(fullest if request.mask_band else _without_quality_layers(fullest))


def _share_ground(tiles: Sequence[Tile]) -> bool:
    # A first few spare a large batch of ordinary scenes the opening of them all.
    if len(tiles) < 2 or not any(granule.is_band for granule in chain(*cube_of(tiles[:16]).tiles)):
        return False
    return any(len(own) > 1 and any(g.is_band for g in own) for own in cube_of(tiles).tiles)


def _by_date(cube: Cube) -> Iterable[Tile]:
    for own, words in zip(cube.tiles, tile_names(cube), strict=True):
        by_day = defaultdict(list)
        for granule in own:
            by_day[granule.day].append(granule.tile)
        for day, tiles in by_day.items():
            name = "_".join([*words, str(day)])
            yield tiles[0] if len(tiles) == 1 else gathered(name, tiles, InCube())


def _series(cube: Cube, named: Collection[str]) -> tuple[list[Tile], list[Note]]:
    """A scene for each tile. An undated file that the user has named joins those that it overlaps."""
    names, days, tiles = tile_names(cube), cube.days, []
    shared = set.intersection(*map(set, names))
    undated = cube.undated
    beside = [t for t in undated if os.path.realpath(t.source.place) in named]
    grids = [tile.source.header()[0] for tile in beside]
    for own, words in zip(cube.tiles, names, strict=True):
        pairs = zip(beside, grids, strict=True)
        more = [tile for tile, grid in pairs if not any(by_ground([own[0].grid, grid], ONE_TILE))]
        within = InCube(days, frozenset(words) - shared, own[0].grid)
        tiles.append(gathered("_".join(words), [*(g.tile for g in own), *more], within))
    left_out = [tile.source for tile in undated if tile not in beside]
    return tiles + [tile for tile in cube.others if tile not in undated], _left_out_notes(left_out)


def gathered(name: str, tiles: Sequence[Tile], within: InCube) -> Tile:
    first, relative = tiles[0]
    place = first.place.removesuffix(str(relative)) + name
    return Tile(
        Gathered.of(place, [part for tile in tiles for part in tile.source.parts], within),
        PurePath(name),
    )


def tile_names(cube: Cube) -> list[list[str]]:
    """For each tile, the words that all of its inputs' names share, and if need be where it lies."""
    names = [shared_words([granule.tile for granule in own]) for own in cube.tiles]
    claims = Counter("_".join(words).casefold() for words in names)
    for number, (words, own) in enumerate(zip(names, cube.tiles, strict=True), 1):
        if claims["_".join(words).casefold()] > 1:
            words += corner_words(own[0].grid) or [str(number)]
    return names


def corner_words(grid: Grid) -> list[str]:
    corner = grid.transform[2::3] if grid.transform else ()
    return [f"{value:.7g}" if abs(value) < 1000 else f"{value:.0f}" for value in corner]


def shared_words(tiles: Sequence[Tile]) -> list[str]:
    paths = {without_dates(re.sub(r"\.\w{2,4}$", "", str(tile.relative))) for tile in tiles}
    shared = set.intersection(*(set(name_words(path)) for path in paths))
    *folders, last = map(name_words, PurePath(min(paths)).parts or [""])
    words = [*(word for word in chain(*folders) if word not in last), *last]
    return [word for word in words if word in shared] or ["tile"]


def _under_earlier_names(tiles: Sequence[Tile], earlier: Mapping[str, Grid]) -> list[Tile]:
    """New dates may change what a tile's names share, and its map must not get a second name."""
    places = {tile.source.place for tile in tiles}
    gone = {place: grid for place, grid in earlier.items() if place not in places}
    new = {
        number: grid
        for number, (source, _) in enumerate(tiles)
        if source.place not in earlier and source.in_cube and (grid := source.in_cube.grid)
    }
    grounds = by_ground([*gone.values(), *new.values()], ONE_TILE)
    free, renamed = dict(zip(grounds, gone, strict=False)), list(tiles)
    for number, ground in zip(new, grounds[len(gone) :], strict=True):
        if place := free.pop(ground, None):
            renamed[number] = tiles[number]._replace(
                source=replace(tiles[number].source, place=place)
            )
    return renamed
