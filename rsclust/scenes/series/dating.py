"""The date of each band of plain rasters."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from pathlib import PurePath

from rsclust.core.bands import Band
from rsclust.core.dates import date_in, without_dates
from rsclust.core.errors import Caution, InputError
from rsclust.core.wording import first_few
from rsclust.formats.raster.base import Raster
from rsclust.formats.remote.fetch import small_text
from rsclust.readers.item import Asset
from rsclust.scenes.timeline import Timeline
from rsclust.settings.reading import Reading, date_list

ONE_SERIES = "a series takes all its dates with -o, as --out-dir maps each input alone"
Days = list[date | None]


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
        return spread_dates(name, list(fitted.dates), assets), Caution(doubt)
    if fitted or reading.period:
        wish = "The model is for a series" if fitted else "--period is for a series"
        remedy = "give them with --dates" + f" ({ONE_SERIES})" * any(days)
        raise InputError(f"{wish}, and {name} does not show several dates; {remedy}.")
    return days, ""
