"""Plain rasters as a series: a file a date, a file a band, one stack, or any mixture."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from itertools import combinations
from pathlib import PurePath
from typing import NamedTuple

from msgspec.structs import replace

from rsclust.core.backscatter import CHANNELS, with_channels
from rsclust.core.bands import Band, choose_bands, meaning_of, with_sentinel2_meanings
from rsclust.core.dates import layer_words
from rsclust.core.errors import Caution, InputError
from rsclust.core.polarimetry import matrix_of
from rsclust.core.wording import some_of
from rsclust.formats.raster.base import Raster
from rsclust.readers.item import Asset, Item
from rsclust.scenes.bands import named_assets, renamed
from rsclust.scenes.grids import footprint
from rsclust.scenes.request import Request
from rsclust.scenes.series.dating import Days, dates_of, name_words
from rsclust.settings.reading import Reading

Key = tuple[
    tuple[str, ...], int
]  # The recurring words of a name, and which of the bands with them.
# Files that share less of their ground than this are different tiles.
_SAME_TILE = 0.9
# What software calls the one band of any file.
_ANY_BAND = {"band1", "band", "data", "value", "gray", "grey", "z"}


class UnevenDatesError(InputError):
    """The dates do not all have the same bands."""


class Offer(NamedTuple):
    """Each of the `dates` is the items to mosaic, and they are a series if they have `days`.

    `choice` is the `--bands` that has picked the `listed` positions among the `offered` bands of
    plain files.
    """

    dates: Sequence[Sequence[Item]]
    undated: Sequence[Asset] = ()
    days: Sequence[date] = ()
    notes: Sequence[str] = ()
    listed: list[int] | None = None
    choice: tuple[str, ...] = ()
    offered: int = 0


def as_series(
    name: str, plain: Sequence[Asset], request: Request
) -> tuple[Offer | None, list[str]]:
    """The assets by date, or else any note on why they are a plain stack."""
    if not (plain and request.wants_series()):
        return None, []
    reading, fitted = request.reading, request.timeline
    for_all = len(reading.band_names or ()) == len(plain)
    assets = named_assets(plain, request if for_all else request.changed(band_names=None))
    days, note = dates_of(name, assets, reading, fitted)
    choice = reading.bands or (fitted.choice if fitted and fitted.offered == len(assets) else ())
    try:
        found, chosen = _chosen(name, assets, days, choice, reading, for_all)
        if not reading.dates and (for_all or not reading.band_names):
            require_same_layers(assets, found)
    except UnevenDatesError as error:
        if fitted or reading.period or reading.dates:
            raise
        expected = not choice and request.wants_series(len(set(days) - {None}))
        return None, [f"The dates are a plain stack, with no gaps filled: {error}"] * expected
    if matrix_of(found.bands) or not request.wants_series(len(set(found.days))):
        return None, []
    require_one_tile(assets, found)
    used = [found.undated[n - len(found.bands)] for n in chosen if n >= len(found.bands)]
    notes = [*([] if reading.dates else undated_notes(assets, found, used)), note]
    bands = with_channels(found.bands) if request.reads_backscatter else found.bands
    dates = [[_one_date([assets[n] for n in row], bands)] for row in found.table]
    offered = len(assets) if choice or reading.dates else 0
    undated = [assets[n] for n in found.undated]
    return Offer(dates, undated, found.days, notes, chosen, tuple(choice), offered), []


def _one_date(assets: Sequence[Asset], bands: Sequence[Band]) -> Item:
    """The assets under the names that their bands have on every date."""
    return Item(
        assets[0].raster.name,
        [
            asset._replace(
                band=replace(
                    band, scale=asset.band.scale, offset=asset.band.offset, unit=asset.band.unit
                )
            )
            for asset, band in zip(assets, bands, strict=True)
        ],
    )


class Arrangement(NamedTuple):
    """`table[date][band]` is a position among the assets, as are the `undated`."""

    days: list[date]
    bands: list[Band]
    table: list[list[int]]
    undated: list[int]


def arrange(name: str, assets: Sequence[Asset], days: Days, chosen: Sequence[int]) -> Arrangement:
    """The chosen bands by date. What tells a date's bands apart is the words that recur on all."""

    def words_of(asset: Asset) -> list[str]:
        if asset.raster.variable or asset.band.named:
            return name_words(asset.raster.variable or asset.band.name)
        own = [f"{asset.number:04}"] * (asset.raster.count > 1 and len(own_days[asset.raster]) == 1)
        return name_words(asset.raster.stem) + own

    own_days, by_day = defaultdict(set), defaultdict(list)
    # The order of the inputs must not matter.
    for place in sorted(chosen, key=lambda n: (PurePath(assets[n].raster.name).name, n)):
        if day := days[place]:
            by_day[day].append(place)
            own_days[assets[place].raster].add(day)
    if not by_day:
        raise UnevenDatesError(f"No band that is used from {name} has a date; check --dates.")
    words = {place: words_of(assets[place]) for places in by_day.values() for place in places}
    recurring = set.intersection(
        *({word for place in places for word in words[place]} for places in by_day.values())
    )
    keys = {place: tuple(w for w in own if w in recurring) for place, own in words.items()}
    ordered = sorted(by_day)
    fewest = min((Counter(keys[n] for n in by_day[day]) for day in ordered), key=Counter.total)
    found: list[tuple[date, dict[Key, int]]] = []
    for day in ordered:
        seen, images = Counter[tuple[str, ...]](), defaultdict[int, dict[Key, int]](dict)
        for place in by_day[day]:
            image, repeat = divmod(seen[keys[place]], fewest[keys[place]] or 1)
            images[image][keys[place], repeat] = place
            seen[keys[place]] += 1
        found += [(day, image) for image in images.values()]
    first = found[0][1]
    meanings = {key: assets[place].band.meaning for key, place in first.items()}
    for day, places in found:
        if {key: assets[place].band.meaning for key, place in places.items()} != meanings:
            both = [some_of([assets[n].band.name for n in by_day[d]]) for d in (ordered[0], day)]
            raise UnevenDatesError(
                f"{name} has {both[0]} on {ordered[0]} but {both[1]} on {day}; give every date the "
                "same bands, or check --dates."
            )
    bands = _named([assets[place].band for place in first.values()], list(first))
    table = [[image[key] for key in first] for _, image in found]
    return Arrangement([day for day, _ in found], bands, table, [n for n in chosen if not days[n]])


def _layer(asset: Asset) -> set[str]:
    """What the band's name says that it holds, or else the file's, or else the folder's."""
    band, path = asset.band, PurePath(asset.raster.name)
    own = set(layer_words(asset.raster.variable or band.name * band.named)) - _ANY_BAND
    if band.meaning:
        return {band.meaning}
    return own or set(layer_words(path.stem) or layer_words(path.parent.name))


def require_same_layers(assets: Sequence[Asset], found: Arrangement) -> None:
    """Elevation and NDVI have dates too, but neither can fill the other's gaps."""
    for day, places in zip(found.days, found.table, strict=True):
        for one, other in zip(found.table[0], places, strict=True):
            if _layer(assets[one]) != _layer(assets[other]):
                names = [" ".join(sorted(_layer(assets[n]))) or "no name" for n in (one, other)]
                raise UnevenDatesError(
                    f"By their names, the inputs of {found.days[0]} ({names[0]}) and {day} "
                    f"({names[1]}) are different layers; if they are one, list the dates with --dates."
                )


def _contents(assets: Sequence[Asset], places: Sequence[int]) -> dict[Raster, list[object]]:
    """What each file holds, apart from its date and place."""
    held = defaultdict[Raster, list[object]](list)
    for asset in (assets[place] for place in places):
        words = name_words(asset.band.name) if asset.band.named else []
        held[asset.raster].append(
            (words, asset.band.meaning, asset.raster.dtypes[asset.number - 1])
        )
    return held


def require_one_tile(assets: Sequence[Asset], found: Arrangement) -> None:
    """Neighbouring tiles of one date would pass for that date's bands."""
    held = _contents(assets, found.table[0])
    for one, other in combinations((file for file in held if file.grid.is_placed), 2):
        if held[one] == held[other] and one.grid != other.grid:
            own, its = one.grid.window, footprint(other.grid, one.grid)
            if own.overlap(its).size < _SAME_TILE * min(own.size, its.size):
                raise InputError(
                    f"{one.name} and {other.name} seem to be different tiles of {found.days[0]}; "
                    "join each date's tiles first, as gdalbuildvrt does, or map each tile's dates "
                    "on their own."
                )


def undated_notes(assets: Sequence[Asset], found: Arrangement, used: Sequence[int]) -> list[str]:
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
    note = f"Without a date, and so beside the series and not filled: {names}."
    return [
        Caution(f"{note} If that is one of its dates, rename it or give --dates.")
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
        is_named = band.named and not name.isdigit()
        named.append(
            replace(band, name=name, number=number, named=is_named, meaning=meaning, date=0)
        )
    return with_sentinel2_meanings(named)


def _chosen(
    name: str,
    assets: Sequence[Asset],
    days: Days,
    choice: Sequence[str],
    reading: Reading,
    named: bool,
) -> tuple[Arrangement, list[int]]:
    """The bands by date, and which of a date's and the undated ones `choice` picks.

    A name picks its band on every date. Numbers count through all the files, as in any stack.
    """

    def arranged(places: Sequence[int]) -> Arrangement:
        found = arrange(name, assets, days, places)
        return found if named else found._replace(bands=renamed(found.bands, reading))

    places: Sequence[int] = range(len(assets))
    if choice and not any(re.fullmatch(r"[\d\W]+", item) for item in choice):
        with suppress(InputError):
            found = arranged(places)
            return found, choose_bands(
                choice, found.bands + [assets[n].band for n in found.undated], name
            )
    if choice:
        try:
            places = choose_bands(choice, [asset.band for asset in assets], name)
        except InputError as error:
            raise UnevenDatesError(str(error)) from None
    found = arranged(places)
    if choice and len(found.days) == 1 < len(set(days) - {None}):
        raise UnevenDatesError(
            f"--bands leaves {name} one date, since numbers count through all dates; give names."
        )
    return found, list(range(len(found.bands) + len(found.undated)))
