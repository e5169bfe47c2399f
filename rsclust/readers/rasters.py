"""Plain raster files: the bands that they offer, and chosen ones as scenes."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import PurePath
from typing import NamedTuple

from msgspec.structs import replace

from rsclust.core.backscatter import scene_channels, with_channels
from rsclust.core.bands import (
    SENTINEL2_MEANINGS,
    Band,
    choose_bands,
    list_names,
    match_bands,
    meaning_of,
    only_sentinel2_has,
    with_sentinel2_meanings,
)
from rsclust.core.errors import InputError
from rsclust.core.limits import MAX_BANDS
from rsclust.features.recipe import Recipe
from rsclust.formats.raster.file import RasterFile, open_raster, raster_files
from rsclust.formats.remote.overlap import overlapped
from rsclust.readers import landsat, layouts
from rsclust.readers.backscatter import (
    acquisitions,
    named_by_file,
    opera_masks,
    side_layers,
)
from rsclust.readers.sentinel2 import product as sentinel2
from rsclust.readers.source import Entry, Source
from rsclust.scenes.backscatter import reads_backscatter
from rsclust.scenes.class_map import holds_categories
from rsclust.scenes.fill.findings import Values
from rsclust.scenes.fill.screen import FillMasked
from rsclust.scenes.rasters import RasterScene, describe_bands, true_alpha
from rsclust.scenes.scene import Stack
from rsclust.settings.shared import Reading

QUALITY_NAME = re.compile(r"(?i)(^|[_.])(SCL|BQA|QA_PIXEL|QA_RADSAT|PIXEL_QA|FMASK)([_.]|$)")
_QUALITY_STACK = re.compile(r"(?i)(^|_)(udm2?|CLASSI_B00)[_.]")
_BARE_BAND = re.compile(r"(?i)B(\d\d)\.(?:tiff?|jp2)")
_BAND_FILE = re.compile(r"(?i)(.+)[_.-]B(?:and)?_?(\d\d?)A?\.\w+")
_RAW = (".img", ".dat", ".bil", ".bsq", ".bip", ".envi")
RASTERS = (".tif", ".tiff", ".gtif", ".gtiff", ".geotiff", ".jp2", ".vrt", ".pix", ".nc", *_RAW)
PICTURES = (".png", ".jpg", ".jpeg")


class RasterSource(Source, frozen=True):
    """A file in any format that GDAL reads or, in a batch, the band files of one place."""

    title = "plain rasters"
    options = (
        "bands",
        "no_fill_search",
        "band_names",
        "resolution",
        "composite",
        "matrix",
        "looks",
        "radar",
        "dates",
        "period",
    )

    @classmethod
    def find(cls, entries: Sequence[Entry], apart: bool) -> list[Source]:
        entries = [entry for entry in entries if not (apart and is_quality_layer(entry))]
        sets: dict[str, list[tuple[int, str]]] = defaultdict(list)
        for entry in entries if apart else ():
            name = entry.address
            if name.lower().endswith(RASTERS) and (match := _BAND_FILE.fullmatch(name)):
                sets[match[1]].append((int(match[2]), entry.path))
            elif match := _BARE_BAND.fullmatch(os.path.basename(name)):
                sets[os.path.dirname(name)].append((int(match[1]), entry.path))
        found: list[Source] = []
        for stem, members in sets.items():
            if len(files := tuple(path for _, path in sorted(members))) > 1 and _are_bands(files):
                found.append(cls(stem, files))
        taken = {path for source in found for path in source.paths}
        rest = [entry.path for entry in entries if apart and entry.path not in taken]
        taken.update(side_layers(rest))
        for stem, channels in acquisitions(rest).items():
            if len(channels) > 1 and _are_bands(channels):
                found.append(cls(stem, (*channels, *opera_masks(channels, rest))))
                taken.update(channels)
        return found + [cls(e.address, _paths_of(e)) for e in entries if e.path not in taken]

    def files(self) -> list[str]:
        beneath = (raster_files(path) for path in self.paths if path.lower().endswith(".vrt"))
        return [*self.paths, *(file for files in beneath for file in files)]


def _paths_of(entry: Entry) -> tuple[str, ...]:
    """A folder of B02.tif and the like, from an unknown sensor, stands for those files."""
    names = sorted(filter(_BARE_BAND.fullmatch, os.listdir(entry.path))) if entry.is_folder else []
    files = tuple(os.path.join(entry.path, name) for name in names)
    return files if len(files) > 1 and _are_bands(files) else (entry.path,)


def is_quality_layer(entry: Entry) -> bool:
    """Its name says so, and it is no image that was merely named after its mask."""
    name = PurePath(entry.address).name
    if QUALITY_NAME.search(name) or _QUALITY_STACK.search(name):
        with suppress(InputError), closing(open_raster(entry.path)) as file:
            return file.count == 1 or (
                file.dtypes[0] == "uint8" and bool(_QUALITY_STACK.search(name))
            )
    return False


def _are_bands(paths: Sequence[str]) -> bool:
    """Tells `x_B1` and `x_B2` that are bands of one place from tiles B1 and B2 of a grid."""
    try:
        with closing(open_raster(paths[0])) as first, closing(open_raster(paths[1])) as second:
            corners = [f.grid.transform and f.grid.transform[2::3] for f in (first, second)]
            return first.count == second.count == 1 and corners[0] == corners[1]
    except InputError:
        return True


class Offer(NamedTuple):
    """A band on offer, and its number in its own file."""

    band: Band
    file: RasterFile
    number: int
    alpha: int | None


def offers_of(
    files: Sequence[RasterFile], reading: Reading, earlier: int = 0, recipe: Recipe | None = None
) -> list[Offer]:
    """The files' bands, named as well as can be, and numbered after `earlier` others."""
    offers: list[Offer] = []
    channels = scene_channels([PurePath(file.name).stem for file in files])
    for file, stem, own_channels in zip(files, _distinct_stems(files), channels, strict=True):
        alpha = true_alpha(file, presumed=not (recipe and recipe.band_count == file.count))
        bands = describe_bands(file, alpha)
        if reads_backscatter(recipe) and not reading.band_names:
            bands = named_by_file(bands, file.name, own_channels)
        for band in bands:
            own, number = band.number, earlier + len(offers) + 1
            if file.variable:
                name = file.variable if len(bands) == 1 else f"{file.variable}_{own}"
                band = replace(band, name=name, named=True, meaning=meaning_of(name))
            elif not band.named and len(bands) == 1 and len(files) + earlier > 1:
                meaning = meaning_of(stem) or _meaning_in_name(PurePath(file.name).name)
                band = replace(band, name=stem, meaning=meaning)
            elif not band.named:
                band = replace(band, name=str(number))
            offers.append(Offer(replace(band, number=number), file, own, alpha))
    named = renamed([offer.band for offer in offers], reading)
    named = with_channels(named) if reads_backscatter(recipe) else named
    return [offer._replace(band=band) for offer, band in zip(offers, named, strict=True)]


def _meaning_in_name(name: str) -> str | None:
    found = (reader.meaning_in_name(name) for reader in (landsat, layouts, sentinel2))
    return next(filter(None, found), None)


def renamed(bands: list[Band], reading: Reading) -> list[Band]:
    """The bands under any `--band-names`, with the meanings that their names give."""
    if (names := reading.band_names) and bands:
        if len(names) != len(bands) or not all(names):
            raise InputError(f"--band-names needs one name for each of the {len(bands)} bands.")
        pairs = zip(bands, names, strict=True)
        bands = [
            replace(band, name=name, named=True, meaning=meaning_of(name)) for band, name in pairs
        ]
    return with_sentinel2_meanings(bands)


def _distinct_stems(files: Sequence[RasterFile]) -> list[str]:
    """What tells band files apart: `B3` in `scene_B3.tif` beside `scene_B4.tif`."""
    stems = [PurePath(file.name).stem for file in files]
    bands = [re.search(r"(?i)(?<![a-z0-9])B\d\d?A?(?![a-z0-9])(?!.*_B\d)", stem) for stem in stems]
    found = [match[0] for match in bands if match]
    if found and len(set(found)) == len(found):
        return [match[0] if match else stem for match, stem in zip(bands, stems, strict=True)]
    shared = re.sub(r"[^_\-. ]*$", "", os.path.commonprefix(stems))  # noqa: RUF071
    short = [stem.removeprefix(shared) for stem in stems]
    return stems if any(not name[:1].isalpha() for name in short) else short


class Opened(NamedTuple):
    """A scene for each image, with where each chosen band lies among all of theirs."""

    scenes: list[FillMasked]
    order: list[int]


def open_offers(offers: Sequence[Offer], reading: Reading, known: Values, beside: bool) -> Opened:
    """`known` is each band's fill in a model. The offers may stand `beside` a product's bands."""
    by_file: dict[RasterFile, list[int]] = defaultdict(list)
    for position, offer in enumerate(offers):
        if holds_categories(offer.file, offer.number):
            band, how = (
                (f"Band {offer.number} of ", " with --bands") if offer.file.count > 1 else ("", "")
            )
            raise InputError(
                f"{band}{offer.file.name} holds class codes (it has a palette or class names), which "
                f"are not measurements; leave it out{how}."
            )
        if len(offers) > offer.file.count == 1 and QUALITY_NAME.search(
            PurePath(offer.file.name).name
        ):
            raise InputError(
                f"{offer.file.name} is named as quality flags, which are not measurements; leave it "
                "out, or give the product's folder to have them applied."
            )
        by_file[offer.file].append(position)
    images: dict[object, list[RasterFile]] = defaultdict(list)
    for file in by_file:
        # Band files of one image share a collar; elevation of another type beside them does not.
        images[file if file.count > 1 else (file.grid, file.dtypes)].append(file)
    scenes, stacked = [], []
    for files in images.values():
        parts = [file_scene([offers[n] for n in by_file[file]], reading) for file in files]
        positions = [position for file in files for position in by_file[file]]
        nodata = [values for part in parts for values in part.missing_values]
        scenes.append(
            FillMasked(
                Stack(parts[0].name, parts),
                nodata,
                [known[position] for position in positions] if reading.searches_fill else None,
                declares=any(nodata) or any(part.has_mask for part in parts),
                beside=beside or len(images) > 1,
                overview=_overview([[offers[n] for n in by_file[file]] for file in files], reading),
            )
        )
        stacked += positions
    return Opened(scenes, sorted(range(len(stacked)), key=stacked.__getitem__))


def _overview(by_file: Sequence[Sequence[Offer]], reading: Reading) -> Stack | None:
    """The image in small, where a survey of all of it would fetch more than the area does."""
    files = [offers[0].file for offers in by_file]
    if reading.aoi is None or not all(file.remote for file in files):
        return None
    small = [file for file in overlapped(RasterFile.overview, files) if file]
    if len(small) < len(files) or len({file.grid for file in small}) > 1:
        return None
    pairs = zip(by_file, small, strict=True)
    parts = [file_scene([o._replace(file=file) for o in offers], reading) for offers, file in pairs]
    return Stack(parts[0].name, parts)


def file_scene(offers: Sequence[Offer], reading: Reading) -> RasterScene:
    file, numbers = offers[0].file, [offer.number for offer in offers]
    nodata = [reading.missing_values(file.nodata[number - 1]) for number in numbers]
    return RasterScene(file, numbers, [offer.band for offer in offers], nodata, offers[0].alpha)


def _misread_as_sentinel2(recipe: Recipe, offered: Sequence[Band]) -> bool:
    """0.1.0 gave any padded codes Sentinel-2's meanings. On the same files, its names still hold."""
    names = [band.name for band in offered]
    if len(names) != recipe.band_count or only_sentinel2_has(names):
        return False
    return all(
        names[band.number - 1 : band.number] == [band.name]
        and band.meaning == SENTINEL2_MEANINGS.get(band.name, "")
        for band in recipe.bands
    )


def pick_bands(
    offered: Sequence[Band],
    reading: Reading,
    recipe: Recipe | None,
    name: str,
    usual: list[int] | None = None,
) -> list[int]:
    """The positions to read, in order. `usual` are those that serve when nothing else decides."""
    chosen = list(range(len(offered)))
    offered = with_channels(offered) if reads_backscatter(recipe) else offered
    if reading.bands is not None:
        chosen = choose_bands(reading.bands, offered, name)
    if len(chosen) > MAX_BANDS:
        raise InputError(f"{name} has more than {MAX_BANDS:,} bands; choose some with --bands.")
    if recipe is None:
        return chosen if reading.bands else usual or chosen
    if reading.bands is None and _misread_as_sentinel2(recipe, offered):
        return [band.number - 1 for band in recipe.bands]
    if reading.bands and recipe.empty_bands and len(offered) == recipe.band_count:
        empty = {band.number for band in recipe.empty_bands}
        chosen = [position for position in chosen if position + 1 not in empty] or chosen
    told = reading.bands is not None and len(chosen) == len(recipe.bands)
    try:
        # Bands that are known only by position have no names to go by.
        counted = all(band.name.isdigit() for band in recipe.bands)
        candidates = [offered[position] for position in chosen]
        matched = None if counted else match_bands(recipe.bands, candidates, name)
    except InputError:
        if told:
            return chosen
        raise
    if matched is not None:
        return [chosen[position] for position in matched]
    if reading.bands is None and len(offered) == recipe.band_count:
        return [band.number - 1 for band in recipe.bands]
    if len(chosen) == len(recipe.bands):
        return chosen
    raise InputError(
        f"{name} gives {len(chosen)} bands but the model needs {len(recipe.bands)} "
        f"({list_names(recipe.bands)}); say which they are with --bands."
    )
