"""From items to a plan. Bands, the order of dates and the grid are decided here, from headers alone."""

from collections.abc import Mapping, Sequence
from functools import cache, partial

from msgspec.structs import replace

from rsclust.core.backscatter import CHANNELS
from rsclust.core.bands import Band, list_names
from rsclust.core.block import Status
from rsclust.core.errors import BandError, ModelError, Note, OptionError, UnsuitableError
from rsclust.core.grid import Grid
from rsclust.core.polarimetry import ELEMENTS, matrix_dates
from rsclust.core.wording import joint_name, some_of
from rsclust.formats.crs import pixel_offset, subdivided
from rsclust.formats.listing import Member
from rsclust.formats.raster.file import fetch_headers, open_raster
from rsclust.readers.source import Item
from rsclust.scenes.bands import angle_bands, pick_bands, require_measurements
from rsclust.scenes.grids import Placed, covering_grid, grid_for, require_overlap
from rsclust.scenes.mask_bands import without_flags
from rsclust.scenes.offer import offer_of
from rsclust.scenes.plan import Date, Plan
from rsclust.scenes.request import FEWEST_DATES, Request, refuse_dates
from rsclust.scenes.series.arranging import Offer
from rsclust.scenes.timeline import Timeline
from rsclust.settings.reading import Reading


def plan_scene(items: Sequence[Item], request: Request) -> Plan:
    name = joint_name(list(dict.fromkeys(item.name for item in items)))
    offer = offer_of(name, items, request)
    is_matrix = any(item.matrix for own in offer.dates for item in own)
    plan = _plan_matrices(name, offer, request) if is_matrix else _plan_bands(name, offer, request)
    if not plan.series:
        if request.timeline:
            raise ModelError(f"The model is for a series, which {name} is not; give its dates.")
        refuse_dates(request.reading, f"is for a series, which {name} is not")
    if not plan.backscatter:
        subject = "the model is not fitted on" if request.bands else f"{name} is not"
        request.reading.refuse(f"is for backscatter, which {subject}", "radar")
    plan, notes = _on_one_grid(_with_masks(plan, items))
    notes = [*(note for item in items for note in item.notes), *offer.notes, *plan.notes, *notes]
    return replace(plan, notes=notes + _kept_notes(request, plan))


def _plan_matrices(name: str, offer: Offer, request: Request) -> Plan:
    """Each matrix is a date, in the order given."""
    items = [item for own in offer.dates for item in own]
    if other := next((item for item in items if not item.matrix), None):
        raise UnsuitableError(
            f"{other.name} holds no PolSAR matrix, which is used alone; map each input with --out-dir."
        )
    dates = [Date(None, own, own[0].grid) for own in offer.dates]
    held = "C2" if items[0].matrix and items[0].matrix.kind == "C2" else "T3"
    bands = [Band(element, n) for n, element in enumerate(ELEMENTS[held] * len(dates), 1)]
    order = ", ".join(item.name for item in items)
    said = f"The matrices were taken as dates of one place, in the order {order}."
    notes = [Note(said, "dates-read")]
    return Plan(
        name, request, dates[0].grid, bands, len(bands), dates, notes=notes[: len(dates) - 1]
    )


def _plan_bands(name: str, offer: Offer, request: Request) -> Plan:
    """The first date speaks for all: what is chosen there is read from each."""
    _refuse_polsar(name, offer, request)
    first = offer.dates[0][0].assets if offer.dates else ()
    assets = [
        asset._replace(band=replace(asset.band, number=number))
        for number, asset in enumerate([*first, *offer.undated], 1)
    ]
    one_date = _for_one_date(name, offer, request)
    chosen = [assets[n] for n in pick_bands(assets, one_date, name, offer.listed)]
    require_measurements(chosen)
    chosen, flag_notes = without_flags(name, assets, chosen, request, len(offer.dates))
    bands = [asset.band for asset in chosen]
    dated = [band for band in bands if band.number <= len(first)]
    undated = [asset for asset in chosen if asset.band.number > len(first)]
    fitted = {band.number: own for band, own in zip(bands, one_date.bands, strict=False)}
    return Plan(
        name,
        request,
        Grid(0, 0),
        bands,
        len(assets),
        _dates(offer, dated, request) if dated else (),
        Item(name, undated, offer.masks) if undated else None,
        fitted,
        _backscatter(name, bands, fitted, request.reading),
        _series(name, offer, bands, len(first), request),
        () if request.reading.bands else flag_notes + _angle_notes([a.band for a in assets], bands),
    )


def _refuse_polsar(name: str, offer: Offer, request: Request) -> None:
    if matrix_dates(request.bands):
        raise ModelError(f"The model is for PolSAR data, which {name} is not; see --matrix.")
    if not (offer.dates and offer.dates[0][0].kind):
        request.reading.refuse(f"is for one PolSAR product, which {name} is not", "matrix", "looks")


def _angle_notes(offered: Sequence[Band], chosen: Sequence[Band]) -> list[Note]:
    unused = [band for band in angle_bands(offered) if band not in chosen]
    return (
        [
            Note(
                f"Left out as no backscatter: {list_names(unused)}; --bands adds it.",
                "bands-left-out",
            )
        ]
        if unused
        else []
    )


def _for_one_date(name: str, offer: Offer, request: Request) -> Request:
    """What picks a model's bands from those of the first date, provided that the dates are as many."""
    if offer.days and (timeline := request.timeline):
        bands = *timeline.bands, *timeline.undated
        return replace(request, bands=bands, band_count=timeline.band_count)
    if not request.bands or request.timeline:
        return replace(request, bands=())
    # Channels of plain files are all on offer at once, whatever their dates.
    dated = [band for band in request.bands if len(offer.dates) > 1 or not band.radar]
    _require_as_many(name, max([1, *(band.date for band in dated)]), max(1, len(offer.dates)))
    kept = (b for b in request.bands if b.date <= 1 or b not in dated)
    return replace(request, bands=tuple(replace(b, date=0) if b in dated else b for b in kept))


def _require_as_many(name: str, fitted: int, found: int) -> None:
    if fitted != found:
        raise ModelError(
            f"The model was fitted on {fitted} stacked {'date' if fitted == 1 else 'dates'} and "
            f"{name} makes {found}; give as many, or see --composite."
        )


def _dates(offer: Offer, wanted: Sequence[Band], request: Request) -> list[Date]:
    dates, first = [], offer.dates[0][0]
    for position, items in enumerate(offer.dates):
        number = position + 1 if len(offer.dates) > 1 and not offer.days else 0
        own = [_with_bands(item, first, wanted, number, request) for item in items]
        dates.append(Date(offer.days[position] if offer.days else items[-1].day, own, Grid(0, 0)))
    return dates


def _with_bands(
    item: Item, first: Item, wanted: Sequence[Band], date: int, request: Request
) -> Item:
    """The item with the bands that are `wanted` of the `first`, for the stacked `date` or 0."""
    positions = [band.number - 1 for band in wanted]
    if item.title:
        offered = {band.meaning: position for position, band in enumerate(item.bands)}
        if missing := [band for band in wanted if band.meaning not in offered]:
            raise BandError(
                f"{item.name} lacks the band {list_names(missing)}; choose bands that every input "
                "has with --bands."
            )
        positions = [offered[band.meaning] for band in wanted]
    elif request.reading.composite and item.bands != first.bands:
        like_first = Request(request.reading, tuple(wanted), len(first.assets))
        positions = pick_bands(item.assets, like_first, item.name)
    assets = [
        asset._replace(band=replace(asset.band, number=band.number, date=date or asset.band.date))
        for asset, band in zip((item.assets[n] for n in positions), wanted, strict=True)
    ]
    require_measurements(assets)
    return item._replace(assets=assets)


def _backscatter(
    name: str, bands: Sequence[Band], fitted: Mapping[int, Band], reading: Reading
) -> frozenset[int]:
    if fitted:
        radar = [band for band in bands if fitted[band.number].radar]
    else:
        radar = [band for band in bands if band.meaning in CHANNELS]
        radar = radar or [band for band in bands if reading.radar and not band.meaning]
    if optical := [band for band in radar if band.meaning not in (None, *CHANNELS)]:
        raise ModelError(
            f"The model is for backscatter, which {list_names(optical)} of {name} is not; give "
            "radar channels."
        )
    return frozenset(band.number for band in radar)


def _series(
    name: str, offer: Offer, bands: Sequence[Band], per_date: int, request: Request
) -> Timeline | None:
    if not offer.days:
        return None
    dated = tuple(band for band in bands if band.number <= per_date)
    if not dated or (request.timeline and tuple(bands[: len(request.timeline.bands)]) != dated):
        raise BandError(f"{name} does not have the wanted bands on every date; check --bands.")
    days = sorted([*offer.days, *{*request.cube_days} - {*offer.days}])
    return Timeline(
        tuple(days), dated, per_date + len(offer.undated), period=request.reading.period,
        choice=offer.choice, offered=offer.offered,
    )  # fmt: skip


def _with_masks(plan: Plan, given: Sequence[Item]) -> Plan:
    """The plan with its files opened, and with the masks of every item that it takes a band from."""
    masks = {asset.file: item.masks for item in given if not item.title for asset in item.assets}
    opened = cache(lambda file: open_raster(file.gdal_path) if isinstance(file, Member) else file)

    def completed(item: Item) -> Item:
        own = [*item.masks, *(mask for asset in item.assets for mask in masks.get(asset.file, ()))]
        distinct = {(mask.file, mask.band): mask for mask in own}.values()
        return item._replace(
            assets=[asset._replace(file=opened(asset.file)) for asset in item.assets],
            masks=[mask._replace(file=opened(mask.file)) for mask in distinct],
        )

    files = [asset.file for item in plan.items for asset in item.assets]
    files += [mask.file for item in plan.items for mask in item.masks]
    fetch_headers(file.gdal_path for file in files if isinstance(file, Member))
    kinds = tuple(filter(None, (item.description for item in given)))
    return replace(plan.with_items(completed), products=kinds)


def _on_one_grid(plan: Plan) -> tuple[Plan, list[Note]]:
    """A series covers the ground of every date. A stack needs all its bands, so the first decides."""
    dates = [_with_grids(each, plan) for each in plan.dates]
    tiles = [item for each in dates for item in each.items]
    named = tiles if plan.series else [each.items[0]._replace(grid=each.grid) for each in dates]
    undated = plan.undated.assets if plan.undated else ()
    first = named[0].grid if dates else grid_for(undated, plan.request)
    is_tiled = bool(plan.series and (plan.request.cube or len(tiles) > len(dates)))
    grid = _series_grid(named, is_tiled) if plan.series else first
    inputs: list[Placed] = [*named, *dict.fromkeys(asset.raster for asset in undated)]
    _require_on(grid, inputs)
    notes = _moved(inputs, first, is_tiled) + _moved_bands(tiles)
    beside = plan.undated and plan.undated._replace(grid=grid)
    return replace(plan, grid=grid, dates=dates, undated=beside), notes


def _require_on(grid: Grid, inputs: Sequence[Placed]) -> None:
    for placed in {each.grid: each for each in reversed(inputs)}.values():
        require_overlap(placed, [Item(inputs[0].name, (), grid=grid)])


def _moved_bands(items: Sequence[Item]) -> list[Note]:
    plain = (item for item in items if item.assets[0].is_plain)
    notes = [note for item in plain for note in _moved([a.raster for a in item.assets], item.grid)]
    notes = [*dict.fromkeys(notes)]
    if len(notes) < FEWEST_DATES:
        return notes
    more = f"The same holds for bands of {len(notes) - 1:,} more images."
    return [notes[0].reworded(f"{notes[0]} {more}")]


def _series_grid(dates: Sequence[Placed], is_tiled: bool) -> Grid:
    """Outside a cube, a date that shares no ground with any other is more likely misplaced."""
    for position, each in enumerate(dates if len(dates) > 1 and not is_tiled else ()):
        require_overlap(each, [*dates[:position], *dates[position + 1 :]])
    return covering_grid(dates)


def _with_grids(date: Date, plan: Plan) -> Date:
    items, request = [], plan.request
    for item in date.items:
        if not item.matrix:
            item = item._replace(grid=grid_for(item.assets, request))
            for asset in item.assets:
                require_overlap(asset.raster, [item])
        items.append(item)
    rows, columns = request.reading.looks or (1, 1)
    grid = items[0].grid if plan.series else covering_grid(items)
    if rows * columns > 1 and not (grid := subdivided(grid, 1 / rows, 1 / columns)).window.size:
        raise OptionError(f"--looks {rows}x{columns} is larger than {items[0].name}; use fewer.")
    return date._replace(items=items, grid=grid)


def _moved(inputs: Sequence[Placed], grid: Grid, are_tiles: bool = False) -> list[Note]:
    """A note on the inputs that lie on other grids than the rest, which tiles may do unresampled."""
    offset_of = cache(partial(pixel_offset, grid))
    offsets = {each.name: offset_of(each.grid) for each in inputs if each.grid != grid}
    same = {each.name for each in inputs if each.grid.window == grid.window}
    moved = [
        name + " (resampled)" * (offset is None)
        for name, offset in offsets.items()
        if offset is None or not (are_tiles or (offset == (0, 0) and name in same))
    ]
    if not moved or len({each.grid for each in inputs}) == 1:
        return []
    said = f"{some_of(moved, 3)} had another grid and was aligned by its coordinates."
    return [Note(said, "resampled")]


def _kept_notes(request: Request, plan: Plan) -> list[Note]:
    reading, kept, options = request.reading, request.kept, []
    if kept.resolution and not reading.resolution and plan.grid.transform:
        options.append(f"--resolution {kept.resolution:g}")
    if kept.mask_band and not reading.mask_band:
        values = ",".join(f"{value:g}" for value in kept.mask_keep)
        options.append(f"--mask-band {kept.mask_band} --mask-keep {values}")
    if request.mask_band or any(item.title for item in plan.items):
        options += [f"--keep {','.join(kept.keep)}"] * bool(kept.keep and not reading.keep)
        options += ["--mask-snow"] * (kept.mask_snow and Status.SNOW not in request.ignored_flags)
        if kept.cloud_buffer and reading.cloud_buffer is None:
            options.append(f"--cloud-buffer {kept.cloud_buffer}")
    return [Note(f"As in the fit: {' '.join(options)}.", "options-from-model")] if options else []
