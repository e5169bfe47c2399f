"""Plain files as a series: a file a date, a file a band, one stack, or any mixture."""

import re
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from itertools import groupby
from typing import Any, cast

import numpy as np
from msgspec.structs import replace

from rsclust.core.bands import Band, choose_bands, list_names
from rsclust.core.errors import Caution, InputError
from rsclust.core.grid import Window
from rsclust.core.limits import SERIES_BLOCK_BYTES
from rsclust.core.polarimetry import matrix_of
from rsclust.core.wording import first_few
from rsclust.features.recipe import Recipe
from rsclust.formats.raster.file import RasterFile
from rsclust.readers.backscatter import PlainFiles
from rsclust.readers.rasters import (
    Offer,
    file_scene,
    offers_of,
    open_offers,
    pick_bands,
    renamed,
)
from rsclust.scenes.backscatter import angle_bands, angle_notes, in_power
from rsclust.scenes.fill.screen import BandFill, WithoutFill
from rsclust.scenes.join import aligned_stack, grid_for
from rsclust.scenes.scene import Scene, Stack
from rsclust.scenes.series.dating import (
    Arrangement,
    Days,
    UnevenDatesError,
    arrange,
    listed_dates,
    require_one_tile,
    require_same_layers,
    spread_dates,
    stated_dates,
    undated_notes,
)
from rsclust.scenes.series.steps import ONE_SERIES, one_date_recipe, open_series, wants_series
from rsclust.scenes.timeline import Timeline
from rsclust.settings.shared import Reading


class _StackFile:
    """A file of several dates. Its tiles may hold all bands, so a window of them is read once."""

    def __init__(self, file: RasterFile, numbers: Sequence[int]) -> None:
        self._file, self._numbers, self._held = file, sorted(set(numbers)), threading.local()
        tile = np.prod(file.block_shape) * file.count * np.dtype(file.dtypes[0]).itemsize
        # Each reader keeps a tile packed and decoded, besides what it returns.
        self._turn = threading.Lock() if 3 * tile > SERIES_BLOCK_BYTES else nullcontext()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    @contextmanager
    def holding(self) -> Iterator[None]:
        with self._turn:
            self._held.windows = {}
            try:
                yield
            finally:
                del self._held.windows

    def read(self, numbers: Sequence[int], window: Window) -> np.ndarray:
        if (held := getattr(self._held, "windows", None)) is None:
            return self._file.read(numbers, window)
        if window not in held:
            held[window] = self._file.read(self._numbers, window)
        # The type is that of these bands alone, in which their nodata is compared.
        dtype = np.result_type(*(self._file.dtypes[number - 1] for number in numbers))
        return held[window][np.searchsorted(self._numbers, numbers)].astype(dtype, copy=False)


def open_file_series(
    name: str,
    files: Sequence[RasterFile],
    plain: PlainFiles,
    reading: Reading,
    recipe: Recipe | None,
) -> Scene | None:
    """The files as a series, unless they are a plain stack."""
    if not wants_series(reading, recipe):
        return None
    fitted = recipe.series if recipe else None
    offers = offers_of(files, reading.changed(band_names=None), 0, recipe)
    if for_all := len(reading.band_names or ()) == len(offers):
        offers = offers_of(files, reading, 0, recipe)
    days, note = _dates_of(name, offers, reading, fitted)
    choice = reading.bands or (fitted.choice if fitted and fitted.offered == len(offers) else ())
    try:
        found, chosen = _chosen(name, offers, days, choice, reading, for_all)
        if not reading.dates and (for_all or not reading.band_names):
            require_same_layers(offers, found)
    except UnevenDatesError as error:
        if fitted or reading.period or reading.dates:
            raise
        if not choice and wants_series(reading, recipe, len(set(days) - {None})):
            plain.why_no_series.append(f"The dates are a plain stack, with no gaps filled: {error}")
        return None
    if matrix_of(found.bands) or not wants_series(reading, recipe, len(set(found.days))):
        return None

    require_one_tile(offers, found)
    per_date = len(found.bands)
    bands = found.bands + [offers[place].band for place in found.undated]
    bands = [replace(band, number=number) for number, band in enumerate(bands, 1)]
    one_date = one_date_recipe(fitted) if fitted else None
    if one_date:
        told = reading.changed(bands=reading.bands and [bands[n].name for n in chosen])
        chosen = pick_bands(bands, told, one_date, name)
    elif not choice:
        chosen = [place for place in chosen if bands[place] not in angle_bands(bands)]
    dated, others = [n for n in chosen if n < per_date], [n for n in chosen if n >= per_date]
    if not dated or (fitted and chosen[: len(fitted.bands)] != dated):
        raise InputError(f"{name} does not have the wanted bands on every date; check --bands.")
    columns = {n: [row[n] for row in found.table] for n in dated}
    columns |= {n: [found.undated[n - per_date]] for n in others}
    known = [band.fill for band in one_date.bands] if one_date else [()] * len(columns)
    fills, learnt, notes = _find_fill(
        offers, columns, dict(zip(columns, known, strict=True)), reading
    )
    if not reading.dates:
        notes += undated_notes(offers, found, [found.undated[n - per_date] for n in others])
    notes += [note, *angle_notes(bands, [bands[n] for n in chosen], reading)]
    empty = [n for n in columns if all(fills[place].is_empty for place in columns[n])]
    if not fitted and empty and set(dated) - set(empty):
        dated, others = ([n for n in group if n not in empty] for group in (dated, others))
        notes.append(
            f"Left out as wholly empty at the fit: {list_names([bands[n] for n in empty])}."
        )

    used = defaultdict[RasterFile, list[int]](list)
    for place in (place for n in dated for place in columns[n]):
        used[offers[place].file].append(offers[place].number)
    stacks = {
        file: _StackFile(file, numbers)
        for file, numbers in used.items()
        if len({days[n] for n, offer in enumerate(offers) if offer.file is file}) > 1
    }

    def image(wanted: Sequence[int], row: int) -> Scene:
        """One date's bands, or the undated ones."""
        parts: list[Scene] = []
        for file, run in groupby(wanted, lambda n: offers[columns[n][row]].file):
            reader = cast(RasterFile, stacks.get(file, file) if wanted is dated else file)
            own = {n: offers[columns[n][row]] for n in run}
            parts.append(
                file_scene([_as(bands[n], offer, reader) for n, offer in own.items()], reading)
            )
        # Band files of one grid and type are one image, in which fill may take all bands.
        alike = [list(run) for _, run in groupby(parts, lambda part: (part.grid, part.dtype))]
        parts = [
            WithoutFill(stack, [fills[columns[band.number - 1][row]] for band in stack.bands])
            for stack in (Stack(run[0].name, run) for run in alike)
        ]
        parts = in_power(parts, [bands[n] for n in chosen], reading, one_date)
        paths = {bands[n].number: offers[columns[n][row]].file.path for n in wanted}
        parts = [plain.masked(part, paths) for part in parts]
        return aligned_stack(parts[0].name, parts, grid_for(parts, reading))

    scenes = [image(dated, row) for row in range(len(found.days))]
    undated = image(others, 0) if others else None
    described = [
        tuple(replace(band, fill=learnt[band.number - 1]) for band in scene.bands) if scene else ()
        for scene in (scenes[0], undated)
    ]
    by_band = len(dated) > 1 and max(columns[dated[0]]) < min(columns[dated[1]])
    timeline = Timeline(
        tuple(found.days), described[0], len(bands), described[1],
        by_band=by_band and len(used) == len(stacks), choice=tuple(choice),
        offered=len(offers) if choice or reading.dates else 0,
    )  # fmt: skip
    series = open_series(name, scenes, undated, timeline, reading, recipe, list(stacks.values()))
    if len(dated) == 1 and not scenes[0].bands[0].radar:  # One band cannot show it date by date.
        series.fill_throughout = fills[columns[dated[0]][0]].together
    series.notes += [*dict.fromkeys(notes), *plain.notes]
    return series


def _as(band: Band, offer: Offer, file: RasterFile) -> Offer:
    """The offer under the name that its band has on every date."""
    own = offer.band
    band = replace(band, scale=own.scale, offset=own.offset, unit=own.unit, date=0)
    return offer._replace(band=band, file=file)


def _dates_of(
    name: str, offers: Sequence[Offer], reading: Reading, fitted: Timeline | None
) -> tuple[Days, str]:
    """Each band's date, and a note of where they come from."""
    if reading.dates:
        days = spread_dates(name, listed_dates(reading), offers)
        pairs = (
            f"{offer.band.name} {day or 'none'}" for offer, day in zip(offers, days, strict=True)
        )
        return days, f"--dates was read as: band {first_few(pairs, 8)}."
    days, origin = stated_dates(offers)
    if len(set(days) - {None}) > 1 or (any(days) and fitted and fitted.period):
        return days, f"Dates were read from {origin}; --dates overrides."
    if fitted and len(offers) == len(fitted.dates) * fitted.band_count:
        doubt = f"{name} states no dates, so it was taken to have the model's; give others with --dates."
        return spread_dates(name, list(fitted.dates), offers), Caution(doubt)
    if fitted or reading.period:
        wish = "The model is for a series" if fitted else "--period is for a series"
        remedy = "give them with --dates" + f" ({ONE_SERIES})" * any(days)
        raise InputError(f"{wish}, and {name} does not show several dates; {remedy}.")
    return days, ""


def _chosen(
    name: str,
    offers: Sequence[Offer],
    days: Days,
    choice: Sequence[str],
    reading: Reading,
    named: bool,
) -> tuple[Arrangement, list[int]]:
    """The bands by date, and which of a date's and the undated ones `choice` picks.

    A name picks its band on every date. Numbers count through all the files, as in any stack.
    """

    def arranged(places: Sequence[int]) -> Arrangement:
        found = arrange(name, offers, days, places)
        return found if named else found._replace(bands=renamed(found.bands, reading))

    places: Sequence[int] = range(len(offers))
    if choice and not any(re.fullmatch(r"[\d\W]+", item) for item in choice):
        with suppress(InputError):
            found = arranged(places)
            return found, choose_bands(
                choice, found.bands + [offers[n].band for n in found.undated], name
            )
    if choice:
        try:
            places = choose_bands(choice, [offer.band for offer in offers], name)
        except InputError as error:
            raise UnevenDatesError(str(error)) from None
    found = arranged(places)
    if choice and len(found.days) == 1 < len(set(days) - {None}):
        raise UnevenDatesError(
            f"--bands leaves {name} one date, since numbers count through all dates; give names."
        )
    return found, list(range(len(found.bands) + len(found.undated)))


def _find_fill(
    offers: Sequence[Offer],
    columns: dict[int, list[int]],
    known: dict[int, tuple[float, ...]],
    reading: Reading,
) -> tuple[dict[int, BandFill], dict[int, tuple[float, ...]], list[str]]:
    """Each offer's undeclared fill, what a model must keep of each band's, and notes.

    Fill that one date shows is fill on all, as it will be under the model.
    """
    column_of = {place: n for n, places in columns.items() for place in places}
    images = defaultdict(list)
    for place in sorted(column_of):
        file = offers[place].file
        images[file if file.count > 1 else None].append(place)
    fills, learnt, seen = {}, {n: set(values) for n, values in known.items()}, set()
    for places in images.values():
        own, given = [offers[n] for n in places], [known[column_of[n]] for n in places]
        for scene in open_offers(own, reading, given, False).scenes:
            seen |= {scene.facts["fill"]} if "fill" in scene.facts else set()
            for band, fill in zip(scene.bands, scene.band_fill(), strict=True):
                fills[band.number - 1] = fill
                learnt[column_of[band.number - 1]].update(scene.fill.get(band.number, ()))
            scene.release_handles()
    for n, places in columns.items():
        shared = learnt[n] & {value for place in places for value in fills[place].alone}
        for place in places:
            fills[place] = fills[place]._replace(alone=sorted({*fills[place].alone, *shared}))
    notes = [f"Undeclared fill of {' and '.join(sorted(seen))} was taken as gaps."] if seen else []
    return fills, {n: tuple(sorted(values)) for n, values in learnt.items()}, notes
