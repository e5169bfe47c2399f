"""The date of each band of plain files, and which bands are the same on every date."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from itertools import combinations
from pathlib import PurePath
from typing import NamedTuple

from msgspec.structs import replace

from rsclust.core.backscatter import CHANNELS
from rsclust.core.bands import Band, meaning_of, with_sentinel2_meanings
from rsclust.core.dates import date_in, layer_words, without_dates
from rsclust.core.errors import Caution, InputError
from rsclust.core.wording import some_of
from rsclust.formats.raster.file import RasterFile
from rsclust.formats.remote.fetch import small_text
from rsclust.readers.rasters import Offer
from rsclust.scenes.join import footprint
from rsclust.settings.parsers import date_list
from rsclust.settings.shared import Reading

Days = list[date | None]
Key = tuple[
    tuple[str, ...], int
]  # The recurring words of a name, and which of the bands with them.
_TIME_UNIT = re.compile(r"(day|hour|minute|second)s? since (\d{4})-(\d\d?)-(\d\d?)(?:[ T](\d\d?))?")
# Files that share less of their ground than this are different tiles.
_SAME_TILE = 0.9
# What software calls the one band of any file.
_ANY_BAND = {"band1", "band", "data", "value", "gray", "grey", "z"}
_REAL_CALENDARS = ("standard", "gregorian", "proleptic_gregorian")


class UnevenDatesError(InputError):
    """The dates do not all have the same bands."""


def listed_dates(reading: Reading) -> Days:
    """What `--dates` lists, or the file that it names."""
    words = reading.dates or ()
    if isinstance(words, str):
        words = date_list(re.sub(r"(?m)#.*", "", small_text(words)), words)
    return [None if word == "none" else date.fromisoformat(word) for word in words]


def stated_dates(offers: Sequence[Offer]) -> tuple[Days, str]:
    """The dates that the files tell, and where they do."""
    axes = {file: _time_axis(file) for file in {offer.file for offer in offers}}
    days: Days = []
    origins = []
    for band, file, number, _ in offers:
        told = {
            "the time axis": axes[file][number - 1],
            "band names": date_in(band.name) if band.named else None,
            "file names": date_in(PurePath(file.name).name),
        }
        origin = next((origin for origin, day in told.items() if day), None)
        days.append(told[origin] if origin else None)
        origins.append(origin)
    return days, " and ".join(filter(None, dict.fromkeys(origins)))


def _time_axis(file: RasterFile) -> Days:
    days: Days = [None] * file.count
    if file.driver != "netCDF":
        return days
    with file.handle() as dataset, suppress(ValueError, OverflowError, KeyError):
        tags = dataset.tags()
        for axis in tags.get("NETCDF_DIM_EXTRA", "").strip("{}").split(","):
            unit = _TIME_UNIT.match(tags.get(f"{axis}#units", ""))
            if unit and tags.get(f"{axis}#calendar", "standard").lower() in _REAL_CALENDARS:
                year, month, day, hour = (int(part or 0) for part in unit.groups()[1:])
                start = datetime(year, month, day, hour)
                counts = (float(dataset.tags(n)[f"NETCDF_DIM_{axis}"]) for n in dataset.indexes)
                return [(start + timedelta(**{f"{unit[1]}s": n})).date() for n in counts]
    return days


def spread_dates(name: str, listed: Days, offers: Sequence[Offer]) -> Days:
    """A date for each band, from one a band, one an input, or one for each layer of every file."""
    if len(listed) == len(offers):
        return listed
    files = defaultdict[RasterFile, list[Band]](list)
    for offer in offers:
        files[offer.file].append(offer.band)
    names = [[band.name for band in bands if band.named] for bands in files.values()]
    as_layers = all(len(bands) % len(listed) == 0 for bands in files.values())
    if len(listed) == len(files) and not offers[0].file.variable:
        if {len(bands) for bands in files.values()} == {len(listed)} and not (
            names[0] and names[0] == names[1]
        ):
            raise InputError(
                f"{name} has as many files as bands in each, so --dates may mean either; give a "
                f"date for each of the {len(offers)} bands."
            )
        return [day for day, bands in zip(listed, files.values(), strict=True) for _ in bands]
    if not as_layers:
        raise InputError(
            f"--dates has {len(listed)} dates, and {name} has {len(offers)} bands in {len(files)} "
            f"{'files' if len(files) > 1 else 'file'}; give one a file, one a band, or one for "
            "each equal share of a stack's bands."
        )
    return [day for bands in files.values() for day in layer_dates(listed, bands)]


def layer_dates(listed: Days, bands: Sequence[Band]) -> Days:
    """The dates of a stack: date after date, unless its names run red_1, red_2, nir_1, nir_2."""
    stems = [tuple(_words(band.name, numbers=False)) for band in bands]
    runs = [set(stems[start : start + len(listed)]) for start in range(0, len(bands), len(listed))]
    if all(len(run) == 1 for run in runs) and len(set(stems)) == len(runs):
        return listed * len(runs)
    return [day for day in listed for _ in runs]


def _words(text: str, numbers: bool = True) -> list[str]:
    words = re.findall(r"[^\W_]+", without_dates(text))
    return [word for word in words if numbers or not word.isdigit()]


class Arrangement(NamedTuple):
    """`table[date][band]` is a position among the offers, as are the `undated`."""

    days: list[date]
    bands: list[Band]
    table: list[list[int]]
    undated: list[int]


def arrange(name: str, offers: Sequence[Offer], days: Days, chosen: Sequence[int]) -> Arrangement:
    """The chosen bands by date. What tells a date's bands apart is the words that recur on all."""

    def words_of(offer: Offer) -> list[str]:
        if offer.file.variable or offer.band.named:
            return _words(offer.file.variable or offer.band.name)
        own = [f"{offer.number:04}"] * (offer.file.count > 1 and len(own_days[offer.file]) == 1)
        return _words(PurePath(offer.file.name).stem) + own

    own_days, by_day = defaultdict(set), defaultdict(list)
    # The order of the inputs must not matter.
    for place in sorted(chosen, key=lambda n: (PurePath(offers[n].file.name).name, n)):
        if day := days[place]:
            by_day[day].append(place)
            own_days[offers[place].file].add(day)
    if not by_day:
        raise UnevenDatesError(f"No band that is used from {name} has a date; check --dates.")
    words = {place: words_of(offers[place]) for places in by_day.values() for place in places}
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
    meanings = {key: offers[place].band.meaning for key, place in first.items()}
    for day, places in found:
        if {key: offers[place].band.meaning for key, place in places.items()} != meanings:
            both = [some_of([offers[n].band.name for n in by_day[d]]) for d in (ordered[0], day)]
            raise UnevenDatesError(
                f"{name} has {both[0]} on {ordered[0]} but {both[1]} on {day}; give every date the "
                "same bands, or check --dates."
            )
    bands = _named([offers[place].band for place in first.values()], list(first))
    table = [[image[key] for key in first] for _, image in found]
    return Arrangement([day for day, _ in found], bands, table, [n for n in chosen if not days[n]])


def _layer(offer: Offer) -> set[str]:
    """What the band's name says that it holds, or else the file's, or else the folder's."""
    band, path = offer.band, PurePath(offer.file.name)
    own = set(layer_words(offer.file.variable or band.name * band.named)) - _ANY_BAND
    if band.meaning:
        return {band.meaning}
    return own or set(layer_words(path.stem) or layer_words(path.parent.name))


def require_same_layers(offers: Sequence[Offer], found: Arrangement) -> None:
    """Elevation and NDVI have dates too, but neither can fill the other's gaps."""
    for day, places in zip(found.days, found.table, strict=True):
        for one, other in zip(found.table[0], places, strict=True):
            if _layer(offers[one]) != _layer(offers[other]):
                names = [" ".join(sorted(_layer(offers[n]))) or "no name" for n in (one, other)]
                raise UnevenDatesError(
                    f"By their names, the inputs of {found.days[0]} ({names[0]}) and {day} "
                    f"({names[1]}) are different layers; if they are one, list the dates with --dates."
                )


def _contents(offers: Sequence[Offer], places: Sequence[int]) -> dict[RasterFile, list[object]]:
    """What each file holds, apart from its date and place."""
    held = defaultdict[RasterFile, list[object]](list)
    for band, file, number, _ in (offers[place] for place in places):
        words = _words(band.name) if band.named else []
        held[file].append((words, band.meaning, file.dtypes[number - 1]))
    return held


def require_one_tile(offers: Sequence[Offer], found: Arrangement) -> None:
    """Neighbouring tiles of one date would pass for that date's bands."""
    held = _contents(offers, found.table[0])
    for one, other in combinations((file for file in held if file.grid.is_placed), 2):
        if held[one] == held[other] and one.grid != other.grid:
            own, its = one.grid.window, footprint(other.grid, one.grid)
            if own.overlap(its).size < _SAME_TILE * min(own.size, its.size):
                raise InputError(
                    f"{one.name} and {other.name} seem to be different tiles of {found.days[0]}; "
                    "join each date's tiles first, as gdalbuildvrt does, or map each tile's dates "
                    "on their own."
                )


def undated_notes(offers: Sequence[Offer], found: Arrangement, used: Sequence[int]) -> list[str]:
    """A file with a date's own bands is more likely a date whose name could not be read."""
    if not (undated := _contents(offers, used)):
        return []
    dated = _contents(offers, found.table[0]).values()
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
