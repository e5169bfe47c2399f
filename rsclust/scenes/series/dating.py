"""The date of each band of plain rasters: as their names state it, or as `--dates` lists it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import PurePath

from rsclust.core.bands import Band
from rsclust.core.dates import date_in, date_in_folders, name_words
from rsclust.core.errors import Note, OptionError, UnclearError, warning
from rsclust.core.wording import first_few
from rsclust.formats.raster.base import Raster
from rsclust.formats.remote.fetch import small_text
from rsclust.readers.source import Asset
from rsclust.scenes.request import Request
from rsclust.settings.reading import Reading, date_list

Days = list[date | None]
_SHORTEST_DAILY = 28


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
    if _are_serial_numbers(days, assets):
        return [None] * len(days), ""
    if not any(days):
        return [date_in_folders(asset.raster.name) for asset in assets], "folder names"
    names = [asset.raster.name for asset in assets]
    of_folder = recurring_dates(name for name, day in zip(names, days, strict=True) if not day)
    days = [day or of_folder.get(name) for name, day in zip(names, days, strict=True)]
    origins += ["folder names"] * bool(of_folder)
    return days, " and ".join(filter(None, dict.fromkeys(origins)))


def recurring_dates(paths: Iterable[str]) -> dict[str, date]:
    """A name that recurs in the folders of several dates, as cloud.tif may, takes theirs."""
    namesakes = defaultdict[str, dict[str, date]](dict)
    for path in set(paths):
        if day := date_in_folders(path):
            namesakes[PurePath(path).name][path] = day
    several = (own for own in namesakes.values() if len(set(own.values())) > 1)
    return {path: day for own in several for path, day in own.items()}


def _are_serial_numbers(days: Days, assets: Sequence[Asset]) -> bool:
    """`x_2021_001`, `x_2021_002` and a few more are more likely counted than of early January."""
    counts = {day.timetuple().tm_yday for day in days if day}
    is_run = 1 < len(counts) < _SHORTEST_DAILY and counts == {*range(1, len(counts) + 1)}
    return is_run and any(re.search(r"\d{4}_001(?!\d)", asset.raster.stem) for asset in assets)


def spread_dates(name: str, listed: Days, assets: Sequence[Asset]) -> Days:
    """A date for each band, from one a band, one an input, or one for each layer of every file."""
    if len(listed) == len(assets):
        return listed
    files = defaultdict[Raster, list[Band]](list)
    for asset in assets:
        files[asset.raster].append(asset.band)
    as_layers = all(len(bands) % len(listed) == 0 for bands in files.values())
    if len(listed) == len(files) and not assets[0].raster.variable:
        _require_one_meaning(name, [*files.values()])
        return [day for day, bands in zip(listed, files.values(), strict=True) for _ in bands]
    if not as_layers:
        raise OptionError(
            f"--dates has {len(listed)} dates, and {name} has {len(assets)} bands in {len(files)} "
            f"{'files' if len(files) > 1 else 'file'}; give one a file, one a band, or one for "
            "each equal share of a stack's bands."
        )
    return [day for bands in files.values() for day in layer_dates(listed, bands)]


def _require_one_meaning(name: str, files: Sequence[Sequence[Band]]) -> None:
    names = [[band.name for band in bands if band.named] for bands in files]
    if {*map(len, files)} == {len(files)} and not (names[0] and names[0] == names[1]):
        raise UnclearError(
            f"{name} has as many files as bands in each, so --dates may mean either; give a "
            f"date for each of the {len(files) ** 2} bands."
        )


def layer_dates(listed: Days, bands: Sequence[Band]) -> Days:
    """The dates of a stack: date after date, unless its names run red_1, red_2, nir_1, nir_2."""
    stems = [tuple(name_words(band.name, numbers=False)) for band in bands]
    runs = [set(stems[start : start + len(listed)]) for start in range(0, len(bands), len(listed))]
    if all(len(run) == 1 for run in runs) and len(set(stems)) == len(runs):
        return listed * len(runs)
    return [day for day in listed for _ in runs]


def dates_of(name: str, assets: Sequence[Asset], request: Request) -> tuple[Days, Note | None]:
    """Each band's date, and any note of where they come from."""
    reading, fitted = request.reading, request.timeline
    if reading.dates:
        days = spread_dates(name, listed_dates(reading), assets)
        pairs = (
            f"{asset.band.name} {day or 'none'}" for asset, day in zip(assets, days, strict=True)
        )
        return days, Note(f"--dates was read as: band {first_few(pairs, 8)}.", "dates-read")
    days, origin = stated_dates(assets)
    if len(set(days) - {None}) > 1 or (
        any(days) and (request.cube_days or (fitted and fitted.period))
    ):
        return days, Note(f"Dates were read from {origin}; --dates overrides.", "dates-read")
    if fitted and len(assets) == len(fitted.dates) * fitted.band_count:
        doubt = f"{name} states no dates, so it was taken to have the model's; give others with --dates."
        return spread_dates(name, list(fitted.dates), assets), warning(doubt, "dates-assumed")
    if fitted or reading.period:
        wish = "The model is for a series" if fitted else "--period is for a series"
        raise UnclearError(
            f"{wish}, and {name} does not show several dates; give them with --dates."
        )
    return days, None
