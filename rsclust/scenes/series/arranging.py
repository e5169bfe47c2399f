"""Plain rasters by tile and date: a file a date, a file a band, one stack, or any mixture."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import date
from pathlib import PurePath
from typing import NamedTuple

from msgspec.structs import replace

from rsclust.core.backscatter import CHANNELS, with_channels
from rsclust.core.bands import Band, choose_bands, meaning_of, with_sentinel2_meanings
from rsclust.core.dates import layer_words, name_words
from rsclust.core.errors import InputError, MismatchError, Note, UnsuitableError, warning
from rsclust.core.polarimetry import matrix_of
from rsclust.core.wording import some_of
from rsclust.formats.raster.base import Raster
from rsclust.readers.source import Asset, Item, Quality
from rsclust.scenes.bands import named_assets, renamed
from rsclust.scenes.grids import by_ground
from rsclust.scenes.request import Request
from rsclust.scenes.series.dating import Days, dates_of, stated_dates

Words = tuple[str, ...]
# The recurring words of a name, and which of the bands with them.
Key = tuple[Words, int]
# Files that share less of their ground than this are different tiles.
_SAME_TILE = 0.9
# What software calls the one band of any file.
_ANY_BAND = {"band1", "band", "data", "value", "gray", "grey", "z"}
# Inputs that share less than this cannot be bands of each other.
_NO_STACK = 0.2


class Image(NamedTuple):
    """One tile on one date. The `repeat` counts further images of the same."""

    day: date
    tile: int = 0
    repeat: int = 0


Images = list[Image | None]


class UnevenDatesError(MismatchError):
    """The dates do not all have the same bands."""


class Offer(NamedTuple):
    """Each of the `dates` is the items to mosaic, and they are a series if they have `days`.

    `choice` is the `--bands` that has picked the `listed` positions among the `offered` bands of
    plain files. `masks` are those of the undated bands.
    """

    dates: Sequence[Sequence[Item]]
    undated: Sequence[Asset] = ()
    days: Sequence[date] = ()
    notes: Sequence[Note] = ()
    listed: list[int] | None = None
    choice: tuple[str, ...] = ()
    offered: int = 0
    masks: Sequence[Quality] = ()


def by_tile_and_date(name: str, plain: Sequence[Asset], request: Request) -> Offer:
    """The assets by date. A plain stack gets no dates, but may get a note on why it is one."""
    reading, may_be_series = request.reading, request.wants_series()
    if reading.undated or not (may_be_series or any(stated_dates(plain)[0])):
        return Offer([])
    for_all = len(reading.band_names or ()) == len(plain)
    assets = named_assets(plain, request if for_all else request.changed(band_names=None))
    days, note = dates_of(name, assets, request)
    is_series = request.wants_series(len(set(days) - {None}))
    images, choice = _pieces(assets, days, request, is_series), _choice(assets, request)
    if not ((is_cube := _is_cube(assets, images, request)) or is_series):
        return Offer([])
    try:
        found, chosen = _chosen(name, assets, images, choice, request, for_all)
    except UnevenDatesError as error:
        if _must_be_dates(images, request):
            raise
        said = f"The dates are a plain stack, with no gaps filled: {error}"
        return Offer([], notes=[Note(said, "plain-stack")] * is_series * (not choice))
    is_series = request.wants_series(len({image.day for image in found.images}))
    if matrix_of(found.bands) or not (is_series or is_cube):
        return Offer([])
    offer = _offer(assets, found, chosen, request, is_series)
    offered, notes = (
        len(assets) * any((choice, reading.dates)),
        [*offer.notes, *filter(None, [note])],
    )
    return offer._replace(notes=notes, choice=tuple(choice), offered=offered)


def _choice(assets: Sequence[Asset], request: Request) -> Sequence[str]:
    """`--bands`, or that of the model if the files are laid out as its were."""
    fitted = request.timeline
    return request.reading.bands or (
        fitted.choice if fitted and fitted.offered == len(assets) else ()
    )


def _must_be_dates(images: Images, request: Request) -> bool:
    reading, is_tiled = request.reading, any(image and image.tile for image in images)
    is_cube = any((request.cube, request.mask_band, is_tiled)) and not reading.composite
    return any((is_cube, request.timeline, reading.period, reading.dates))


def _pieces(assets: Sequence[Asset], days: Days, request: Request, is_series: bool) -> Images:
    """The date and tile of each asset. Files are tiles only if there is a sign of it."""
    dated = [position for position, day in enumerate(days) if day]
    grids = [assets[position].raster.grid for position in dated]
    tiles = dict(zip(dated, by_ground(grids, _SAME_TILE), strict=True))
    if any(tiles.values()) and not request.reading.composite:
        told = is_series or request.cube or all(assets[n].band.meaning for n in dated)
        if not ((told or any(by_ground(grids, _NO_STACK))) and _are_tiles(assets, days, tiles)):
            tiles = {}
    return [Image(day, tiles.get(n, 0)) if day else None for n, day in enumerate(days)]


def _are_tiles(assets: Sequence[Asset], days: Days, tiles: Mapping[int, int]) -> bool:
    """Whether files of one date hold the same on other ground, or each ground has several dates."""
    of_day, of_tile = defaultdict(set), defaultdict(set)
    firsts = {assets[position].raster: position for position in reversed(tiles)}
    for file, held in _contents(assets, list(tiles)).items():
        of_day[days[firsts[file]], repr(held)].add(tiles[firsts[file]])
    for position, tile in tiles.items():
        of_tile[tile].add(days[position])
    return any(len(own) > 1 for own in of_day.values()) or min(map(len, of_tile.values())) > 1


def _is_cube(assets: Sequence[Asset], images: Images, request: Request) -> bool:
    """Whether assets that make no series must still be sorted by date and tile."""
    files = Counter(image for image in images if image)
    if not request.reading.composite:
        is_masked = request.mask_band and len(files) > 1
        return bool(files and (request.cube or is_masked or any(image.tile for image in files)))
    # Otherwise each input is an image, or the channels of an acquisition are.
    loose = all(a.raster.count == 1 and a.band.meaning not in CHANNELS for a in assets)
    return loose and len(files) > 1 and min(files.values()) > 1


def _offer(
    assets: Sequence[Asset],
    found: "Arrangement",
    chosen: list[int],
    request: Request,
    is_series: bool,
) -> Offer:
    """Each date's assets go by the names that their bands have on every date."""

    def as_band(asset: Asset, band: Band) -> Asset:
        own = asset.band
        return asset._replace(band=replace(band, scale=own.scale, offset=own.offset, unit=own.unit))

    used = [found.undated[n - len(found.bands)] for n in chosen if n >= len(found.bands)]
    _require_no_tiles(assets, used)
    notes = [] if request.reading.dates else _undated_notes(assets, found, used)
    if (tiles := len({image.tile for image in found.images})) > 1:
        said = f"The files lie on {tiles:,} tiles, and those of one date were joined."
        notes.append(Note(said, "tiles-joined"))
    bands = with_channels(found.bands) if request.reads_backscatter else found.bands
    dates = defaultdict(list)
    for image, positions in zip(found.images, found.table, strict=True):
        row = [assets[position] for position in positions]
        dates[image.day, image.repeat].append(Item(row[0].raster.name, [*map(as_band, row, bands)]))
    days, mosaics = [day for day, _ in sorted(dates)], [dates[key] for key in sorted(dates)]
    if request.reading.composite:
        mosaics = [[item for items in mosaics for item in items]]
    return Offer(mosaics, [assets[n] for n in found.undated], days * is_series, notes, chosen)


def _require_no_tiles(assets: Sequence[Asset], undated: Sequence[int]) -> None:
    if any(by_ground([assets[position].raster.grid for position in undated], _NO_STACK)):
        names = some_of([file.name for file in _contents(assets, undated)])
        raise UnsuitableError(
            f"The undated {names} are tiles; join them first, as gdalbuildvrt does."
        )


class Arrangement(NamedTuple):
    """`table[image][band]` is a position among the assets, as are the `undated`."""

    images: list[Image]
    bands: list[Band]
    table: list[list[int]]
    undated: list[int]


def _arrange(
    name: str, assets: Sequence[Asset], images: Images, chosen: Sequence[int], request: Request
) -> Arrangement:
    """The chosen bands by image."""
    by_image = defaultdict(list)
    # The order of the inputs must not matter.
    for position in sorted(chosen, key=lambda n: (PurePath(assets[n].raster.name).name, n)):
        if image := images[position]:
            by_image[image].append(position)
    if not by_image:
        raise UnevenDatesError(f"No band that is used from {name} has a date; check --dates.")
    of_tile = request.cube.words if request.cube else ()
    found = _with_repeats(by_image, _recurring_words(assets, by_image, of_tile))
    _require_same_bands(name, assets, found)
    first = next(iter(found.values()))
    bands = _named([assets[position].band for position in first.values()], list(first))
    table = [[positions[key] for key in first] for positions in found.values()]
    return Arrangement([*found], bands, table, [n for n in chosen if not images[n]])


def _require_same_bands(
    name: str, assets: Sequence[Asset], found: Mapping[Image, dict[Key, int]]
) -> None:
    held = {i: {key: assets[n].band.meaning for key, n in own.items()} for i, own in found.items()}
    usual = next(iter(held))
    if odd := next((image for image in held if held[image] != held[usual]), None):
        pair = (
            [
                assets[n].band.name
                for other, own in found.items()
                if other[:2] == image[:2]
                for n in own.values()
            ]
            for image in (usual, odd)
        )
        first, second = map(some_of, pair)
        raise UnevenDatesError(
            f"{name} has {first} on {usual.day} but {second} on {odd.day}; give every date the same "
            "bands, or check --dates."
        )


def _recurring_words(
    assets: Sequence[Asset], by_image: Mapping[Image, list[int]], of_tile: Collection[str]
) -> dict[int, Words]:
    """What tells an image's bands apart is the words of their names that recur in all images."""
    own_days = Counter(
        file for own in by_image.values() for file in {assets[n].raster for n in own}
    )

    folders = _folder_words(assets, by_image)
    several = own_days.total() > len(by_image)  # Some image has several files.

    def words_of(asset: Asset) -> list[str]:
        file = asset.raster
        if file.variable or asset.band.named:
            # Stacks whose bands are named by their dates alone differ only in their files' names.
            return name_words(file.variable or asset.band.name) or name_words(file.stem) * several
        number = [f"{asset.number:04}"] * (file.count > 1 == own_days[file])
        return [*folders.get(file.name, ()), *name_words(file.stem), *number]

    words = {n: words_of(assets[n]) for own in by_image.values() for n in own}
    recurring = set.intersection(*({w for n in own for w in words[n]} for own in by_image.values()))
    if any(image.tile for image in by_image):  # The tile 0_0 has a word twice, and 0_1 once.
        words = {position: [*dict.fromkeys(own)] for position, own in words.items()}
    recurring.difference_update(of_tile)
    return {n: tuple(word for word in own if word in recurring) for n, own in words.items()}


def _folder_words(
    assets: Sequence[Asset], by_image: Mapping[Image, list[int]]
) -> dict[str, list[str]]:
    """Where the files of an image have one name, as in NDVI/ and CLOUD/, their folders tell them."""
    words = {}
    for own in by_image.values():
        paths = {name: PurePath(name) for name in (assets[n].raster.name for n in own)}
        if len({path.name for path in paths.values()}) < len(paths):
            shared = set.intersection(*(set(path.parts) for path in paths.values()))
            for name, path in paths.items():
                words[name] = name_words("/".join(p for p in path.parts[:-1] if p not in shared))
    return words


def _with_repeats(
    by_image: Mapping[Image, list[int]], keys: dict[int, Words]
) -> dict[Image, dict[Key, int]]:
    """A tile with a multiple of the usual bands on one day has several images."""
    fewest = min(
        (Counter(keys[n] for n in by_image[image]) for image in sorted(by_image)), key=Counter.total
    )
    found = defaultdict[Image, dict[Key, int]](dict)
    for image, positions in sorted(by_image.items()):
        seen = Counter[Words]()
        for position in positions:
            repeat, which = divmod(seen[keys[position]], fewest[keys[position]] or 1)
            found[image._replace(repeat=repeat)][keys[position], which] = position
            seen[keys[position]] += 1
    return found


def _layer(asset: Asset) -> set[str]:
    """What the band's name says that it holds, or else the file's, or else the folder's."""
    band, path = asset.band, PurePath(asset.raster.name)
    own = set(layer_words(asset.raster.variable or band.name * band.named)) - _ANY_BAND
    if band.meaning:
        return {band.meaning}
    return own or set(layer_words(path.stem) or layer_words(path.parent.name))


def _require_same_layers(assets: Sequence[Asset], found: Arrangement) -> None:
    """Elevation and NDVI have dates too, but neither can fill the other's gaps."""
    firsts: dict[int, tuple[date, list[int]]] = {}
    for image, positions in zip(found.images, found.table, strict=True):
        day, first = firsts.setdefault(image.tile, (image.day, positions))
        for one, other in zip(first, positions, strict=True):
            if _layer(assets[one]) != _layer(assets[other]):
                names = [" ".join(sorted(_layer(assets[n]))) or "no name" for n in (one, other)]
                raise UnevenDatesError(
                    f"By their names, the inputs of {day} ({names[0]}) and {image.day} "
                    f"({names[1]}) are different layers; if they are one, list the dates with --dates."
                )


def _require_tiles_alike(assets: Sequence[Asset], found: Arrangement) -> None:
    """A band's word that one tile lacks does not recur, and so cannot keep the bands apart."""
    rows = {image.tile: row for image, row in zip(found.images, found.table, strict=True)}
    first, *others = ([assets[n] for n in row] for row in rows.values())
    for row in others:
        for one, other, asset in zip(_own_layers(first), _own_layers(row), row, strict=True):
            if one and other and one.isdisjoint(other):
                raise UnevenDatesError(
                    f"By its name, {asset.raster.name} holds {' '.join(sorted(other))} where other "
                    f"tiles have {' '.join(sorted(one))}; give every tile the same bands."
                )


def _own_layers(row: Sequence[Asset]) -> list[set[str]]:
    of_tile = set.intersection(*(set(layer_words(PurePath(a.raster.name).stem)) for a in row))
    return [_layer(asset) - of_tile for asset in row] if len(row) > 1 else [set()]


def _contents(assets: Sequence[Asset], positions: Sequence[int]) -> dict[Raster, list[object]]:
    """What each file holds, apart from its date and place."""
    held = defaultdict[Raster, list[object]](list)
    for asset in (assets[position] for position in positions):
        words = name_words(asset.band.name) if asset.band.named else []
        held[asset.raster].append(
            (words, asset.band.meaning, asset.raster.dtypes[asset.number - 1])
        )
    return held


def _undated_notes(assets: Sequence[Asset], found: Arrangement, used: Sequence[int]) -> list[Note]:
    """A file with a date's own bands is more likely a date whose name could not be read."""
    if not (undated := _contents(assets, used)):
        return []
    dated = _contents(assets, found.table[0]).values()
    alike = [
        file.name
        for file, held in undated.items()
        if held in dated and (len(held) > 1 or re.search(r"(19|20)\d\d", PurePath(file.name).name))
    ]
    names = some_of(alike or [file.name for file in undated])
    note = Note(
        f"Without a date, and so beside the series and not filled: {names}.", "undated-bands"
    )
    return [
        warning(f"{note} If that is one of its dates, rename it or give --dates.", "undated-bands")
        if alike
        else note
    ]


def _named(bands: Sequence[Band], keys: Sequence[Key]) -> list[Band]:
    """One date's bands, without what their names say of the date."""
    shared = set.intersection(*(set(words) for words, _ in keys)) if len(keys) > 1 else set()
    named = []
    for number, (band, (words, _)) in enumerate(zip(bands, keys, strict=True), 1):
        name = band.name
        if not band.named or tuple(re.findall(r"[^\W_]+", name)) != words:
            # A radar channel's other words may give its scale.
            own = [word for word in words if word not in shared or band.meaning in CHANNELS]
            name = "_".join(own) if own and not "".join(own).isdigit() else str(number)
        meaning = band.meaning or meaning_of(name)
        is_named = band.named and bool(name_words(band.name)) and not name.isdigit()
        named.append(
            replace(band, name=name, number=number, named=is_named, meaning=meaning, date=0)
        )
    return with_sentinel2_meanings(named)


def _chosen(
    name: str,
    assets: Sequence[Asset],
    images: Images,
    choice: Sequence[str],
    request: Request,
    named: bool,
) -> tuple[Arrangement, list[int]]:
    """The bands by date, and which of a date's and the undated ones `choice` picks.

    A name picks its band on every date. Numbers count through all the files, as in any stack.
    """
    reading = request.reading

    def arranged(positions: Sequence[int]) -> Arrangement:
        found = _arrange(name, assets, images, positions, request)
        if not reading.dates and (named or not reading.band_names):
            _require_same_layers(assets, found)
            _require_tiles_alike(assets, found)
        return found if named else found._replace(bands=renamed(found.bands, reading))

    positions: Sequence[int] = range(len(assets))
    if choice and not any(re.fullmatch(r"[\d\W]+", item) for item in choice):
        with suppress(InputError):
            found = arranged(positions)
            return found, choose_bands(
                choice, found.bands + [assets[n].band for n in found.undated], name
            )
    if choice:
        try:
            positions = choose_bands(choice, [asset.band for asset in assets], name)
        except InputError as error:
            raise UnevenDatesError(str(error)) from None
    found = arranged(positions)
    if choice and len(found.images) == 1 < len(set(images) - {None}):
        raise UnevenDatesError(
            f"--bands leaves {name} one date, since numbers count through all dates; give names."
        )
    return found, list(range(len(found.bands) + len(found.undated)))
