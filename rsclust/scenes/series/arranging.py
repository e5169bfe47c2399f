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
from rsclust.core.dates import date_in, layer_words, without_dates
from rsclust.core.errors import InputError, warning
from rsclust.core.polarimetry import matrix_of
from rsclust.core.wording import first_few, some_of
from rsclust.formats.raster.base import Raster
from rsclust.formats.remote.fetch import small_text
from rsclust.readers.source import Asset, Item
from rsclust.scenes.bands import named_assets, renamed
from rsclust.scenes.grids import footprint
from rsclust.scenes.request import Request
from rsclust.scenes.timeline import Timeline
from rsclust.settings.reading import Reading, date_list

Days = list[date | None]
Words = tuple[str, ...]
# The recurring words of a name, and which of the bands with them.
Key = tuple[Words, int]
# Files that share less of their ground than this are different tiles.
_SAME_TILE = 0.9
# What software calls the one band of any file.
_ANY_BAND = {"band1", "band", "data", "value", "gray", "grey", "z"}
ONE_SERIES = "a series takes all its dates with -o, as --out-dir maps each input alone"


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


def as_series(name: str, plain: Sequence[Asset], request: Request) -> Offer:
    """The assets by date. A plain stack gets no dates, but may get a note on why it is one."""
    if not request.wants_series():
        return Offer([])
    reading, fitted = request.reading, request.timeline
    for_all = len(reading.band_names or ()) == len(plain)
    assets = named_assets(plain, request if for_all else request.changed(band_names=None))
    days, note = dates_of(name, assets, reading, fitted)
    choice = reading.bands or (fitted.choice if fitted and fitted.offered == len(assets) else ())
    try:
        found, chosen = _chosen(name, assets, days, choice, reading, for_all)
    except UnevenDatesError as error:
        if any((fitted, reading.period, reading.dates)):
            raise
        expected = not choice and request.wants_series(len(set(days) - {None}))
        return Offer(
            [], notes=[f"The dates are a plain stack, with no gaps filled: {error}"] * expected
        )
    if matrix_of(found.bands) or not request.wants_series(len(set(found.days))):
        return Offer([])
    offer = _offer(assets, found, chosen, request)
    offered = len(assets) if choice or reading.dates else 0
    return offer._replace(notes=[*offer.notes, note], choice=tuple(choice), offered=offered)


def _offer(
    assets: Sequence[Asset], found: "Arrangement", chosen: list[int], request: Request
) -> Offer:
    """Each date's assets go by the names that their bands have on every date."""

    def as_band(asset: Asset, band: Band) -> Asset:
        own = asset.band
        return asset._replace(band=replace(band, scale=own.scale, offset=own.offset, unit=own.unit))

    _require_one_tile(assets, found)
    used = [found.undated[n - len(found.bands)] for n in chosen if n >= len(found.bands)]
    notes = [] if request.reading.dates else _undated_notes(assets, found, used)
    bands = with_channels(found.bands) if request.reads_backscatter else found.bands
    rows = [[assets[n] for n in row] for row in found.table]
    dates = [[Item(row[0].raster.name, [*map(as_band, row, bands)])] for row in rows]
    return Offer(dates, [assets[n] for n in found.undated], found.days, notes, chosen)


class Arrangement(NamedTuple):
    """`table[date][band]` is a position among the assets, as are the `undated`."""

    days: list[date]
    bands: list[Band]
    table: list[list[int]]
    undated: list[int]


def _arrange(name: str, assets: Sequence[Asset], days: Days, chosen: Sequence[int]) -> Arrangement:
    """The chosen bands by date."""
    by_day = defaultdict(list)
    # The order of the inputs must not matter.
    for position in sorted(chosen, key=lambda n: (PurePath(assets[n].raster.name).name, n)):
        if day := days[position]:
            by_day[day].append(position)
    if not by_day:
        raise UnevenDatesError(f"No band that is used from {name} has a date; check --dates.")
    found = _images(by_day, _recurring_words(assets, by_day))
    first = found[0][1]
    meanings = {key: assets[slot].band.meaning for key, slot in first.items()}
    for day, positions in found:
        if {key: assets[slot].band.meaning for key, slot in positions.items()} != meanings:
            both = [some_of([assets[n].band.name for n in by_day[d]]) for d in (found[0][0], day)]
            raise UnevenDatesError(
                f"{name} has {both[0]} on {found[0][0]} but {both[1]} on {day}; give every date the "
                "same bands, or check --dates."
            )
    bands = _named([assets[slot].band for slot in first.values()], list(first))
    table = [[image[key] for key in first] for _, image in found]
    return Arrangement([day for day, _ in found], bands, table, [n for n in chosen if not days[n]])


def _recurring_words(assets: Sequence[Asset], by_day: dict[date, list[int]]) -> dict[int, Words]:
    """What tells a date's bands apart is the words of their names that recur on all dates."""
    own_days = Counter(file for own in by_day.values() for file in {assets[n].raster for n in own})

    def words_of(asset: Asset) -> list[str]:
        file = asset.raster
        if file.variable or asset.band.named:
            return name_words(file.variable or asset.band.name)
        return name_words(file.stem) + [f"{asset.number:04}"] * (file.count > 1 == own_days[file])

    words = {n: words_of(assets[n]) for own in by_day.values() for n in own}
    recurring = set.intersection(*({w for n in own for w in words[n]} for own in by_day.values()))
    return {n: tuple(word for word in own if word in recurring) for n, own in words.items()}


def _images(
    by_day: dict[date, list[int]], keys: dict[int, Words]
) -> list[tuple[date, dict[Key, int]]]:
    """A day with a multiple of the usual bands has several images."""
    fewest = min(
        (Counter(keys[n] for n in by_day[day]) for day in sorted(by_day)), key=Counter.total
    )
    found = []
    for day, positions in sorted(by_day.items()):
        seen, images = Counter[Words](), defaultdict[int, dict[Key, int]](dict)
        for position in positions:
            image, repeat = divmod(seen[keys[position]], fewest[keys[position]] or 1)
            images[image][keys[position], repeat] = position
            seen[keys[position]] += 1
        found += [(day, image) for image in images.values()]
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
    for day, positions in zip(found.days, found.table, strict=True):
        for one, other in zip(found.table[0], positions, strict=True):
            if _layer(assets[one]) != _layer(assets[other]):
                names = [" ".join(sorted(_layer(assets[n]))) or "no name" for n in (one, other)]
                raise UnevenDatesError(
                    f"By their names, the inputs of {found.days[0]} ({names[0]}) and {day} "
                    f"({names[1]}) are different layers; if they are one, list the dates with --dates."
                )


def _contents(assets: Sequence[Asset], positions: Sequence[int]) -> dict[Raster, list[object]]:
    """What each file holds, apart from its date and place."""
    held = defaultdict[Raster, list[object]](list)
    for asset in (assets[position] for position in positions):
        words = name_words(asset.band.name) if asset.band.named else []
        held[asset.raster].append(
            (words, asset.band.meaning, asset.raster.dtypes[asset.number - 1])
        )
    return held


def _require_one_tile(assets: Sequence[Asset], found: Arrangement) -> None:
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


def _undated_notes(assets: Sequence[Asset], found: Arrangement, used: Sequence[int]) -> list[str]:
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
        warning(f"{note} If that is one of its dates, rename it or give --dates.")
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

    def arranged(positions: Sequence[int]) -> Arrangement:
        found = _arrange(name, assets, days, positions)
        if not reading.dates and (named or not reading.band_names):
            _require_same_layers(assets, found)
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
    if choice and len(found.days) == 1 < len(set(days) - {None}):
        raise UnevenDatesError(
            f"--bands leaves {name} one date, since numbers count through all dates; give names."
        )
    return found, list(range(len(found.bands) + len(found.undated)))


def listed_dates(reading: Reading) -> Days:
    """What `--dates` lists, or the file that it names."""
    words = reading.dates or ()
    if isinstance(words, str):
        words = date_list(re.sub(r"(?m)#.*", "", small_text(words)), words)
    return [None if word == "none" else date.fromisoformat(word) for word in words]


def stated_dates(assets: Sequence[Asset]) -> tuple[Days, str]:
    """The dates that the files tell, and where they do."""
    days: Days = []
    origins = []
    for asset in assets:
        told = {
            "the time axis": asset.day,
            "band names": date_in(asset.band.name) if asset.band.named else None,
            "file names": date_in(PurePath(asset.raster.name).name),
        }
        origin = next((origin for origin, day in told.items() if day), None)
        days.append(told[origin] if origin else None)
        origins.append(origin)
    return days, " and ".join(filter(None, dict.fromkeys(origins)))


def spread_dates(name: str, listed: Days, assets: Sequence[Asset]) -> Days:
    """A date for each band, from one a band, one an input, or one for each layer of every file."""
    if len(listed) == len(assets):
        return listed
    files = defaultdict[Raster, list[Band]](list)
    for asset in assets:
        files[asset.raster].append(asset.band)
    names = [[band.name for band in bands if band.named] for bands in files.values()]
    as_layers = all(len(bands) % len(listed) == 0 for bands in files.values())
    if len(listed) == len(files) and not assets[0].raster.variable:
        if {len(bands) for bands in files.values()} == {len(listed)} and not (
            names[0] and names[0] == names[1]
        ):
            raise InputError(
                f"{name} has as many files as bands in each, so --dates may mean either; give a "
                f"date for each of the {len(assets)} bands."
            )
        return [day for day, bands in zip(listed, files.values(), strict=True) for _ in bands]
    if not as_layers:
        raise InputError(
            f"--dates has {len(listed)} dates, and {name} has {len(assets)} bands in {len(files)} "
            f"{'files' if len(files) > 1 else 'file'}; give one a file, one a band, or one for "
            "each equal share of a stack's bands."
        )
    return [day for bands in files.values() for day in layer_dates(listed, bands)]


def layer_dates(listed: Days, bands: Sequence[Band]) -> Days:
    """The dates of a stack: date after date, unless its names run red_1, red_2, nir_1, nir_2."""
    stems = [tuple(name_words(band.name, numbers=False)) for band in bands]
    runs = [set(stems[start : start + len(listed)]) for start in range(0, len(bands), len(listed))]
    if all(len(run) == 1 for run in runs) and len(set(stems)) == len(runs):
        return listed * len(runs)
    return [day for day in listed for _ in runs]


def name_words(text: str, numbers: bool = True) -> list[str]:
    words = re.findall(r"[^\W_]+", without_dates(text))
    return [word for word in words if numbers or not word.isdigit()]


def dates_of(
    name: str, assets: Sequence[Asset], reading: Reading, fitted: Timeline | None
) -> tuple[Days, str]:
    """Each band's date, and a note of where they come from."""
    if reading.dates:
        days = spread_dates(name, listed_dates(reading), assets)
        pairs = (
            f"{asset.band.name} {day or 'none'}" for asset, day in zip(assets, days, strict=True)
        )
        return days, f"--dates was read as: band {first_few(pairs, 8)}."
    days, origin = stated_dates(assets)
    if len(set(days) - {None}) > 1 or (any(days) and fitted and fitted.period):
        return days, f"Dates were read from {origin}; --dates overrides."
    if fitted and len(assets) == len(fitted.dates) * fitted.band_count:
        doubt = f"{name} states no dates, so it was taken to have the model's; give others with --dates."
        return spread_dates(name, list(fitted.dates), assets), warning(doubt)
    if fitted or reading.period:
        wish = "The model is for a series" if fitted else "--period is for a series"
        remedy = "give them with --dates" + f" ({ONE_SERIES})" * any(days)
        raise InputError(f"{wish}, and {name} does not show several dates; {remedy}.")
    return days, ""
