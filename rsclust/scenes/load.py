"""Opening sources as one scene: products by date, beside the bands of plain rasters."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, closing
from datetime import date
from pathlib import PurePath

from msgspec.structs import replace

from rsclust.core.bands import Band, first_date
from rsclust.core.errors import Caution, InputError
from rsclust.core.polarimetry import matrix_of
from rsclust.core.wording import joint_name
from rsclust.features.recipe import Recipe
from rsclust.formats.raster.file import fetch_headers, open_raster
from rsclust.readers.backscatter import PlainFiles
from rsclust.readers.product import Product, ProductSource
from rsclust.readers.rasters import Opened, RasterSource, offers_of, open_offers, pick_bands
from rsclust.readers.source import Source
from rsclust.readers.stac.items import within_area
from rsclust.readers.variables import open_images
from rsclust.scenes.backscatter import (
    angle_bands,
    angle_notes,
    as_converted,
    in_power,
)
from rsclust.scenes.clip import restricted
from rsclust.scenes.fill.screen import empty_bands, gap_notes, known_fill, name_empty_bands
from rsclust.scenes.fitted_kind import band_notes, require_fitted_kind, require_same_quantities
from rsclust.scenes.join import Mosaic, aligned_stack, covering_grid, grid_for
from rsclust.scenes.masks import open_product
from rsclust.scenes.polsar import open_element_bands
from rsclust.scenes.polsar_dates import open_matrix_dates
from rsclust.scenes.scene import Scene
from rsclust.scenes.series.files import open_file_series
from rsclust.scenes.series.steps import ONE_SERIES, one_date_recipe, open_series, wants_series
from rsclust.scenes.timeline import Timeline
from rsclust.settings.shared import Reading


def open_scene(sources: Sequence[Source], reading: Reading, recipe: Recipe | None = None) -> Scene:
    """The scene that the sources make up, with the bands that `reading` or a model's recipe picks."""
    # A traceback would keep files open, and GDAL serves a NetCDF file's name from such a handle.
    with ExitStack() as on_failure:
        scene = _open_sources(sources, reading, recipe, on_failure)
        on_failure.pop_all()
    return scene


def _open_sources(
    sources: Sequence[Source], reading: Reading, recipe: Recipe | None, on_failure: ExitStack
) -> Scene:
    sources, notes = within_area(sources, reading)
    alone = [source for source in sources if not isinstance(source, ProductSource | RasterSource)]
    if len(alone) == len(sources) > 1:
        scene = open_matrix_dates(sources, reading, recipe)
    elif alone:
        scene = alone[0].open(reading, recipe)
        if len(sources) > 1:
            raise InputError(
                f"{scene.name} is {alone[0].title}, which is used alone; map each input with --out-dir."
            )
        if not (matrix_of(scene.bands) or scene.timeline):
            (scene,) = in_power([scene], scene.bands, reading, recipe)
    else:
        products: list[Product] = []
        plain: list[str] = []
        for source in sources:
            if not isinstance(source, ProductSource):
                plain += source.paths
            elif why := _why_plain(source, sources, reading, recipe):
                plain += source.plain_files
                name = PurePath(source.key).name
                notes.append(
                    Caution(f"{name} was read without its product's scale and mask, {why}.")
                )
            else:
                products.append(source.describe(reading))
        scene = _open_imagery(products, plain, reading, recipe, on_failure)
        scene.notes += notes
    if not any(band.radar for band in scene.bands):
        subject = "the model is not fitted on" if recipe else f"{scene.name} is not"
        reading.refuse(f"is for backscatter, which {subject}", "radar")
    if scene.timeline is None:
        if recipe and recipe.series:
            raise InputError(
                f"The model is for a series, which {scene.name} is not; give its dates."
            )
        reading.refuse(f"is for a series, which {scene.name} is not", "period")
        if not reading.undated:
            reading.refuse(f"is for a series, which {scene.name} is not", "dates")
    scene.empty_bands = as_converted(scene, scene.empty_bands)
    name_empty_bands(scene, recipe)
    if recipe:
        require_fitted_kind(scene, recipe)
    scene.notes += band_notes(scene, recipe, chosen=bool(reading.bands))
    return restricted(scene, reading)


def _why_plain(
    source: ProductSource, sources: Sequence[Source], reading: Reading, recipe: Recipe | None
) -> str | None:
    """Why a product's band files are to be read as plain rasters, if they are."""
    if not source.plain_files:
        return None
    if reading.band_names:
        return "as --band-names is for plain rasters"
    if recipe is None or any(band.alias for band in recipe.bands):
        return None
    count = 0
    for each in sources:
        for path in each.plain_files if isinstance(each, ProductSource) else each.paths:
            with closing(open_raster(path)) as file:
                count += file.count
    fitted = "as the model was fitted on plain rasters; fit again to have them applied"
    return fitted if count == recipe.band_count else None


def _open_imagery(
    products: Sequence[Product],
    paths: Sequence[str],
    reading: Reading,
    recipe: Recipe | None,
    on_failure: ExitStack,
) -> Scene:
    plain = PlainFiles(paths, reading, recipe)
    if reading.composite and not products and len(groups := plain.groups()) > 1:
        return _composite_of_files(groups, reading, recipe, on_failure)
    dates = _by_date(products, reading)
    fetch_headers(plain.paths)
    by_position = recipe is not None and all(band.name.isdigit() for band in recipe.bands)
    images = [open_images(path, by_position) for path in plain.paths]
    files = [file for found, _ in images for file in found]
    for file in files:
        on_failure.callback(file.close)
    names = [product.name for product in products] + [found[0].name for found, _ in images]
    name = joint_name(names)
    if not dates and (series := open_file_series(name, files, plain, reading, recipe)):
        reading.refuse(f"is for one PolSAR product, which {name} is not", "matrix", "looks")
        series.notes += [note for _, notes in images for note in notes]
        return series
    days = _series_days(dates, reading, recipe)

    # The first date speaks for all: what is chosen there is read, by meaning, from each.
    entries = dates[0][0].bands if dates else []
    offers = offers_of(files, reading, len(entries), recipe)
    bands = [replace(entry.band, number=number) for number, entry in enumerate(entries, 1)]
    bands += [offer.band for offer in offers]
    if not dates and (radar := open_element_bands(name, offers, reading, recipe)):
        radar.notes += [note for _, notes in images for note in notes]
        return radar
    if recipe and matrix_of(recipe.bands):
        raise InputError(f"The model is for PolSAR data, which {name} is not; see --matrix.")
    reading.refuse(f"is for one PolSAR product, which {name} is not", "matrix", "looks")
    usual = [n for n in range(len(bands)) if n >= len(entries) or entries[n].default]
    angles = angle_bands(bands)
    usual = [n for n in usual if bands[n] not in angles]
    timeline = recipe.series if recipe and days else None
    one_date = one_date_recipe(timeline) if timeline else _for_one_date(recipe, len(dates), name)
    chosen = pick_bands(bands, reading, one_date, name, usual or None)
    known = dict(zip(chosen, known_fill(one_date, len(chosen)), strict=True))
    dated = [bands[position] for position in chosen if position < len(entries)]

    def open_files() -> Opened:
        places = [position for position in chosen if position >= len(entries)]
        own = [offers[position - len(entries)] for position in places]
        return open_offers(own, reading, [known[position] for position in places], bool(dated))

    opened = open_files()
    empty = empty_bands(opened.scenes)
    if not recipe and 0 < len(empty) < len(chosen):
        chosen = [position for position in chosen if bands[position] not in empty]
        for image in opened.scenes:
            image.close()
        opened = open_files()
    from_product = [position < len(entries) for position in chosen]
    scenes = _open_dates(name, dates, dated, reading) if dated else []
    picked = [bands[position] for position in chosen]
    # Backscatter becomes power before any resampling, which averages.
    parts = in_power(opened.scenes, picked, reading, one_date)
    path_of = {offer.band.number: offer.file.path for offer in offers}
    parts = [plain.masked(part, path_of) for part in parts]
    scene: Scene
    if days and scenes:
        beside = aligned_stack(name, parts, scenes[0].grid, opened.order) if parts else None
        fill = beside.fill if beside else {}
        undated = [
            replace(b, fill=fill.get(b.number, ())) for b in (beside.bands if beside else ())
        ]
        own = tuple(replace(band, date=0) for band in scenes[0].bands)
        found = Timeline(tuple(days), own, len(bands), tuple(undated))
        scene = open_series(name, scenes, beside, found, reading, recipe)
    else:
        scene = _stack(name, scenes, parts, opened.order, from_product, reading)
        scene.notes += [] if recipe or dates else gap_notes(name, opened.scenes)
        scene.empty_bands, scene.band_count = empty, len(bands)
    scene.notes = [*dict.fromkeys(scene.notes), *angle_notes(bands, picked, reading), *plain.notes]
    scene.notes += [note for _, notes in images for note in notes]
    if products:
        scene.facts["product"] = "; ".join(f"{p.title} {p.date}".strip() for p in products)
    return scene


def _series_days(
    dates: Sequence[Sequence[Product]], reading: Reading, recipe: Recipe | None
) -> list[date]:
    """The products' dates, if they make a series."""
    if not dates or not wants_series(reading, recipe, len(dates)):
        return []
    reading.refuse("is for plain rasters, and products have their own", "dates")
    if len(dates) == 1 and not recipe:
        raise InputError(
            f"--period needs several dates, and {dates[0][0].name} is one date; {ONE_SERIES}."
        )
    stated = [products[0].date for products in dates]
    return list(map(date.fromisoformat, stated)) if all(stated) else []


def _open_dates(
    name: str, dates: Sequence[Sequence[Product]], bands: Sequence[Band], reading: Reading
) -> list[Scene]:
    """A scene of these bands for each date: its one product, or a mosaic of its tiles."""
    scenes: list[Scene] = []
    for number, products in enumerate(dates, 1):
        wanted = [replace(band, date=number if len(dates) > 1 else 0) for band in bands]
        tiles = [open_product(product, wanted, reading) for product in products]
        for other in tiles[1:]:
            require_same_quantities(other.name, other.bands, tiles[0].bands, tiles[0].name)
        scenes.append(Mosaic(name, tiles, covering_grid(tiles)) if len(tiles) > 1 else tiles[0])
    return scenes


def _stack(
    name: str,
    dates: Sequence[Scene],
    files: Sequence[Scene],
    file_order: Sequence[int],
    from_product: Sequence[bool],
    reading: Reading,
) -> Scene:
    """The products' dates and the chosen bands of plain files, on one grid.

    With one date the bands stand as they were chosen, and `from_product` tells whose each is.
    With several, the dates come first, one after another.
    """
    first = len(dates) * sum(from_product)  # The place of the plain files' first band.
    product_bands = iter(range(first))
    file_bands = (first + place for place in file_order)
    if len(dates) == 1:
        order = [next(product_bands if dated else file_bands) for dated in from_product]
    else:
        order = [*product_bands, *file_bands]
    grid = dates[0].grid if dates else grid_for(files, reading)
    return aligned_stack(name, [*dates, *files], grid, order)


def _by_date(products: Sequence[Product], reading: Reading) -> list[list[Product]]:
    """Products to mosaic, date by date. A composite is one mosaic in which the earliest shows."""
    dates: dict[str, list[Product]] = defaultdict(list)
    for place, product in enumerate(sorted(products, key=lambda product: product.date)):
        dates["" if reading.composite else product.date or str(place)].append(product)
    return list(dates.values())


def _for_one_date(recipe: Recipe | None, dates: int, name: str) -> Recipe | None:
    """The recipe with the bands of its first date only, provided that the dates are as many."""
    if recipe is None:
        return None
    fitted = max([1, *(band.date for band in recipe.bands if not band.radar)])
    if fitted != max(1, dates):
        noun = "date" if fitted == 1 else "dates"
        raise InputError(
            f"The model was fitted on {fitted} stacked {noun} and {name} makes "
            f"{max(1, dates)}; give as many, or see --composite."
        )
    return Recipe(first_date(recipe.bands), recipe.band_count, empty_bands=recipe.empty_bands)


def _composite_of_files(
    groups: Sequence[Sequence[str]], reading: Reading, recipe: Recipe | None, on_failure: ExitStack
) -> Scene:
    scenes = [_open_imagery([], groups[0], reading, recipe, on_failure)]
    first = scenes[0]
    pairs = zip(first.bands, known_fill(recipe, len(first.bands)), strict=True)
    bands = tuple(replace(band, fill=tuple(fill)) for band, fill in pairs)
    like_first = Recipe(
        bands, first.band_count, empty_bands=() if recipe else tuple(first.empty_bands)
    )
    scenes += [_open_imagery([], paths, reading, like_first, on_failure) for paths in groups[1:]]
    mosaic = Mosaic(joint_name([scene.name for scene in scenes]), scenes, covering_grid(scenes))
    mosaic.notes = list(dict.fromkeys(mosaic.notes))
    mosaic.band_count = scenes[0].band_count
    return mosaic
