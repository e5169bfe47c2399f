"""What the items offer: which are dates, which are tiles of one date, and which stand beside them."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import PurePath

from rsclust.core.bands import Band, choose_bands, list_names
from rsclust.core.dates import date_in
from rsclust.core.errors import BandError, MismatchError, Note, OptionError, UnsuitableError
from rsclust.core.polarimetry import ELEMENTS, matrix_of
from rsclust.core.wording import joint_name, some_of
from rsclust.formats.raster.file import RasterFile
from rsclust.readers.backscatter import acquisition_of, is_channel
from rsclust.readers.polsar import (
    PolsarSource,
    element_name,
    look_like_matrix,
    pair_of,
    real_placement,
    which_matrix,
)
from rsclust.readers.snap import embedded_dimap
from rsclust.readers.source import Asset, Item, Matrix
from rsclust.scenes.bands import named_assets
from rsclust.scenes.mask_bands import with_mask_band
from rsclust.scenes.request import Request
from rsclust.scenes.series.arranging import Offer, by_tile_and_date
from rsclust.settings.reading import Reading

# The passes of one solar day lie within a few hours of each other.
_HALF_A_DAY = timedelta(hours=12)


def offer_of(name: str, items: Sequence[Item], request: Request) -> Offer:
    dated = [item for item in items if item.title or item.day]
    plain, notes = _distinct([item for item in items if not (item.title or item.day)], request)
    if dated:
        offer = _by_date(dated, request)
        earlier = len(offer.dates[0][0].assets)
        offer = offer._replace(undated=named_assets(_assets(plain), request, earlier))
    else:
        offer = _of_plain(name, plain, request)
    if request.reading.composite and len(days := _days_of(items)) > 1:
        said = (
            f"--composite joined {len(days):,} dates ({some_of(days)}) into one image, in which the "
            "first with a clear pixel shows; without it, each date has its own bands."
        )
        notes.append(Note(said, "dates-composited"))
    return with_mask_band(name, offer._replace(notes=[*notes, *offer.notes]), request)


def _days_of(items: Sequence[Item]) -> list[str]:
    days = {item.day or date_in(PurePath(item.name).name) for item in items}
    return sorted(map(str, days - {None}))


def _assets(items: Sequence[Item]) -> list[Asset]:
    return [asset for item in items for asset in item.assets]


def _of_plain(name: str, items: Sequence[Item], request: Request) -> Offer:
    has_matrix = any(item.matrix for item in items)
    offer = Offer([]) if has_matrix else by_tile_and_date(name, _assets(items), request)
    if offer.dates:
        return offer
    if request.reading.composite and len(groups := _acquisitions(items, request)) > 1:
        return Offer([[_as_one(own, request) for own in groups]])
    if has_matrix:
        return Offer([[item] for item in items])
    one = _as_one(items, request)
    if one.matrix or (len(items) == 1 and items[0].kind):  # These may be multilooked.
        return Offer([[one._replace(kind=items[0].kind)]])
    return offer._replace(undated=one.assets)


def _by_date(items: Sequence[Item], request: Request) -> Offer:
    """Products and the dates of an array. A composite is one mosaic in which the earliest shows."""
    dates = _passes(items, request)
    first = dates[0][0]
    if not request.wants_series(len(dates)):
        return Offer(dates)
    request.reading.refuse(f"is for plain rasters, and {first.name} has its own", "dates")
    if len(dates) == 1 and not (request.bands or request.cube_days):
        raise OptionError(
            f"--period needs several dates, and {first.name} is one; give the others too."
        )
    # A pass across midnight UTC is far to the east, where the later day has begun.
    days = [day for own in dates if (day := own[-1].day)]
    return Offer(dates, days=days if len(days) == len(dates) else ())


def _passes(items: Sequence[Item], request: Request) -> list[list[Item]]:
    dates: list[list[Item]] = []
    for item in sorted(items, key=lambda item: item.day or date.min):
        if not item.title:
            item = item._replace(assets=named_assets(item.assets, request))
            _require_same_names(item, dates[0][0] if dates else item)
        if dates and (request.reading.composite or _is_same_pass(dates[-1][0], item)):
            dates[-1].append(item)
        else:
            dates.append([item])
    return dates


def _require_same_names(item: Item, first: Item) -> None:
    if [band.name for band in item.bands] != [band.name for band in first.bands]:
        raise MismatchError(
            f"{item.name} has {list_names(item.bands)} but {first.name} has "
            f"{list_names(first.bands)}; search for Items that have the same assets."
        )


def _is_same_pass(first: Item, other: Item) -> bool:
    if first.time and other.time:
        return abs(other.time - first.time) < _HALF_A_DAY
    return bool(first.title and first.day and first.day == other.day)


def _distinct(items: Sequence[Item], request: Request) -> tuple[list[Item], list[Note]]:
    """Each acquisition as it was last processed, with radar channels in the order of their dates."""
    if not request.reads_backscatter or (request.reading.dates and not request.reading.undated):
        return list(items), []  # Listed dates follow the order given.
    by_name = sorted(items, key=lambda item: PurePath(item.name).name)
    latest = {item.acquisition: item for item in by_name if item.acquisition}
    older = [item.name for item in items if latest.get(item.acquisition, item) is not item]
    kept = _in_date_order([item for item in items if item.name not in older], request)
    return kept, [
        Note(f"Left out as processed again later: {some_of(older)}.", "superseded")
    ] if older else []


def _in_date_order(items: list[Item], request: Request) -> list[Item]:
    channels = [item for item in items if is_channel(item.name)]
    days = {item.name: day for item in channels if (day := date_in(PurePath(item.name).name))}
    if len(days) < len(channels) or request.reading.band_names:
        return items
    ordered = iter(sorted(channels, key=lambda item: days[item.name]))
    return [next(ordered) if item.name in days else item for item in items]


def _acquisitions(items: Sequence[Item], request: Request) -> list[list[Item]]:
    """What a composite lays over each other: the channels of each acquisition, or else each input."""
    if not (request.reads_backscatter and all(is_channel(item.name) for item in items)):
        return [[item] for item in items]
    groups = defaultdict(list)
    for item in items:
        groups[acquisition_of(item.name)].append(item)
    return list(groups.values())


def _as_one(items: Sequence[Item], request: Request) -> Item:
    """The bands of them all, which may turn out to be a PolSAR matrix."""
    if items[0].matrix:
        return items[0]
    assets = named_assets(_assets(items), request)
    item = Item(joint_name([item.name for item in items]), assets)
    if matrix := _as_matrix(item, request):
        return matrix
    if request.bands and matrix_of(item.bands):  # The model takes them for ordinary bands.
        numbered = (Band(str(band.number), band.number) for band in item.bands)
        assets = [asset._replace(band=band) for asset, band in zip(assets, numbered, strict=True)]
    return item._replace(assets=assets)


def _as_matrix(item: Item, request: Request) -> Item | None:
    """The matrix of a raster whose band names, or `--matrix`, tell its elements."""
    reading, one_file = request.reading, len({asset.raster.name for asset in item.assets}) == 1
    named = {} if reading.matrix else _named_elements(item, request, one_file)
    if not (one_file and (reading.matrix or named)):
        return None
    kind = reading.matrix or which_matrix(named, item.name)
    if reading.matrix:
        assets = _told_elements(item.name, item.assets, kind, reading)
    else:
        assets = [named[element] for element in ELEMENTS[kind]]
    reading.refuse(f"does not apply to {PolsarSource.title}", "resolution")
    file = assets[0].raster
    dimap = embedded_dimap(file) if isinstance(file, RasterFile) else None
    matrix = Matrix(kind, pair_of(dimap.polarisations) if dimap else None, certain=True)
    elements = [asset._replace(is_plain=False, alpha=None) for asset in assets]
    return item._replace(assets=elements, grid=real_placement(file.grid), matrix=matrix)


def _named_elements(item: Item, request: Request, one_file: bool) -> dict[str, Asset]:
    named = _by_element(item.assets)
    # A model may have been fitted on the elements as ordinary bands.
    as_bands = request.reading.bands or (request.bands and not matrix_of(request.bands))
    if as_bands or not look_like_matrix(named):
        return {}
    if len(named) < sum(bool(element_name(band.name)) for band in item.bands):
        how = "choose one with --matrix and --bands" if one_file else "map each with --out-dir"
        raise UnsuitableError(
            f"{item.name} holds matrices of several dates or products, and only folders are joined "
            f"as dates; {how}."
        )
    return named


def _by_element(assets: Sequence[Asset]) -> dict[str, Asset]:
    return {element: asset for asset in assets if (element := element_name(asset.band.name))}


def _told_elements(
    name: str, assets: Sequence[Asset], matrix: str, reading: Reading
) -> Sequence[Asset]:
    """The bands that `--matrix` means, unless their names say otherwise."""
    if reading.bands:
        bands = [asset.band for asset in assets]
        assets = [assets[position] for position in choose_bands(reading.bands, bands, name)]
    wanted, named = ELEMENTS[matrix], _by_element(assets)
    if len(assets) != len(wanted):
        raise BandError(
            f"{name} gives {len(assets)} bands, but {matrix} has "
            f"{', '.join(wanted)}; list them in that order with --bands."
        )
    if look_like_matrix(named) and (other := [e for e in named if e[0] != wanted[0][0]]):
        raise UnsuitableError(
            f"{name} has a band named {other[0]}, which is no element of {matrix}; drop --matrix, "
            "or correct the names with --band-names."
        )
    by_name = set(named) == set(wanted) and not reading.bands
    return [named[element] for element in wanted] if by_name else assets
