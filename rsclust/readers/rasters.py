"""Plain rasters in any format that GDAL reads, and the variables of NetCDF files and SNAP products."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from datetime import date, datetime, timedelta
from pathlib import Path, PurePath
from typing import ClassVar

from msgspec.structs import replace

from rsclust.core.bands import meaning_of
from rsclust.core.dates import without_dates
from rsclust.core.errors import InputError, Note
from rsclust.core.grid import Grid
from rsclust.core.wording import first_few
from rsclust.formats.raster.checks import ContainerError
from rsclust.formats.raster.file import (
    RasterFile,
    describe_bands,
    open_raster,
    raster_files,
    true_alpha,
)
from rsclust.readers import snap
from rsclust.readers.source import Asset, InputPath, Item, ReaderOptions, Source, first_header

QUALITY_NAME = re.compile(r"(?i)(^|[_.])(SCL|BQA|QA_PIXEL|QA_RADSAT|PIXEL_QA|FMASK)([_.]|$)")
_QUALITY_STACK = re.compile(r"(?i)(^|_)(udm2?|CLASSI_B00)[_.]")
_BARE_BAND = re.compile(r"(?i)B(\d\d)\.(?:tiff?|jp2)")
_BAND_FILE = re.compile(r"(?i)(.+)[_.-]B(?:and)?_?(\d\d?)A?\.\w+")
_RAW = (".img", ".dat", ".bil", ".bsq", ".bip", ".envi")
RASTERS = (".tif", ".tiff", ".gtif", ".gtiff", ".geotiff", ".jp2", ".vrt", ".pix", ".nc", *_RAW)
PICTURES = (".png", ".jpg", ".jpeg")
_COORDINATES = re.compile(r"(?i)(nav_|x)?(lat|lon|long|latitude|longitude)|.*_(bnds|bounds)")
_FLAGS = re.compile(r"(?i)(^|_)(SCL|B?QA\d*|QC|F?MASK|FLAGS?|QUALITY|CLM|CLP|dataMask)(_|$)")
_FLAG_ATTRIBUTES = {"flag_values", "flag_masks", "flag_meanings"}
_TIME_UNIT = re.compile(r"(day|hour|minute|second)s? since (\d{4})-(\d\d?)-(\d\d?)(?:[ T](\d\d?))?")
_REAL_CALENDARS = ("standard", "gregorian", "proleptic_gregorian")


class RasterSource(Source, frozen=True):
    """A file in any format that GDAL reads or, in a batch, the band files of one place."""

    title = "plain rasters"
    options: ClassVar[Collection[str]] = (
        "bands", "band_names", "resolution", "composite", "matrix", "looks", "radar", "dates",
        "period", "no_fill_search", "mask_band",
    )  # fmt: skip

    @classmethod
    def find(cls, entries: Sequence[InputPath], batch: bool) -> list[Source]:
        sets: dict[str, list[tuple[int, str]]] = defaultdict(list)
        for entry in entries if batch else ():
            name = entry.address
            if name.lower().endswith(RASTERS) and (match := _BAND_FILE.fullmatch(name)):
                sets[match[1]].append((int(match[2]), entry.path))
            elif match := _BARE_BAND.fullmatch(os.path.basename(name)):
                sets[os.path.dirname(name)].append((int(match[1]), entry.path))
        found: list[Source] = []
        verdicts: dict[str, bool] = {}  # The files of one date speak for all dates.
        for stem, members in sets.items():
            if len(files := tuple(path for _, path in sorted(members))) > 1:
                if (key := without_dates(stem)) not in verdicts:
                    verdicts[key] = are_bands(files)
                found += [cls(stem, files)] * verdicts[key]
        taken = {path for source in found for path in source.paths}
        return found + [cls(e.address, _paths_of(e)) for e in entries if e.path not in taken]

    def describe(self, options: ReaderOptions) -> list[Item]:
        return [describe_raster(path, options) for path in self.paths]

    def header(self) -> tuple[Grid, bool]:
        return first_header([describe_raster(self.paths[0], ReaderOptions())])

    def files(self) -> list[str]:
        beneath = (raster_files(path) for path in self.paths if path.lower().endswith(".vrt"))
        return [*self.paths, *(file for files in beneath for file in files)]


def describe_raster(path: str, options: ReaderOptions) -> Item:
    """A band without a description has an empty name, since only its neighbours can name it."""
    files, notes = open_images(path, options.mask_band)
    assets = []
    for file in files:
        alpha = true_alpha(file, presumed=options.band_count != file.count)
        bands, days = describe_bands(file, alpha), time_axis(file)
        is_flags = file.count == 1 and QUALITY_NAME.search(PurePath(file.name).name)
        refusal = (
            f"{file.name} is named as quality flags, which are not measurements; leave it out, "
            "name it with --mask-band, or give the product's folder to have them applied."
        )
        for band in bands:
            if file.variable:
                name = file.variable if len(bands) == 1 else f"{file.variable}_{band.number}"
                band = replace(band, name=name, named=True, meaning=meaning_of(name))
            asset = Asset(band, file, number=band.number, alpha=alpha, day=days[band.number - 1])
            assets.append(asset._replace(is_plain=True, refusal=refusal if is_flags else ""))
    return Item(files[0].name, assets, notes=notes)


def _paths_of(entry: InputPath) -> tuple[str, ...]:
    """A folder of B02.tif and the like, from an unknown sensor, stands for those files."""
    names = sorted(filter(_BARE_BAND.fullmatch, os.listdir(entry.path))) if entry.is_folder else []
    files = tuple(os.path.join(entry.path, name) for name in names)
    return files if len(files) > 1 and are_bands(files) else (entry.path,)


def is_quality_source(source: Source) -> bool:
    """Its name says so, and it is no image that was merely named after its mask."""
    name = os.path.basename(source.place) if type(source) is RasterSource else ""
    if len(source.paths) == 1 and (QUALITY_NAME.search(name) or _QUALITY_STACK.search(name)):
        with suppress(InputError), closing(open_raster(source.paths[0])) as file:
            return file.count == 1 or (
                file.dtypes[0] == "uint8" and bool(_QUALITY_STACK.search(name))
            )
    return False


def are_bands(paths: Sequence[str]) -> bool:
    """Tells `x_B1` and `x_B2` that are bands of one place from tiles B1 and B2 of a grid."""
    try:
        with closing(open_raster(paths[0])) as first, closing(open_raster(paths[1])) as second:
            corners = [f.grid.transform and f.grid.transform[2::3] for f in (first, second)]
            return first.count == second.count == 1 and corners[0] == corners[1]
    except InputError:
        return True


def open_images(path: str, mask_band: str | None = None) -> tuple[list[RasterFile], list[Note]]:
    """The raster itself, or each of its variables that holds measurements, and notes."""
    if dim := snap.dim_of(Path(path)):
        return snap.open_product_bands(dim)
    try:
        file = open_raster(path)
        snap.describe_geotiff(file)
        return [file], []
    except ContainerError as error:
        variables = [_open_variable(name) for name in error.variables]
        variables = [file for file in variables if not _COORDINATES.fullmatch(file.variable)]
        mask = (mask_band or "").casefold()
        flags = [f for f in variables if _holds_flags(f) and f.variable.casefold() != mask]
        measured = [file for file in variables if file not in flags]
        if not measured:
            raise
    return _on_usual_grid(path, measured, flags)


def _on_usual_grid(
    path: str, measured: list[RasterFile], flags: list[RasterFile]
) -> tuple[list[RasterFile], list[Note]]:
    counts = Counter(file.grid for file in measured)
    grid = max(
        counts, key=lambda grid: (min(grid.window.shape) > 2, counts[grid], grid.window.size)
    )
    files = [file for file in measured if file.grid == grid]
    notes = []
    if flags:
        said = (
            f"Quality flags in {path} were left out and not applied ({_names(flags)}); to apply "
            f"some, give --mask-band {flags[0].variable} with --mask-keep."
        )
        notes.append(Note(said, "mask-unused"))
    if others := [file for file in measured if file not in files]:
        said = (
            f"Variables of {path} on another grid were left out ({_names(others)}); to use one, "
            f"add '{others[0].path}' as an input."
        )
        notes.append(Note(said, "bands-left-out"))
    for file in flags + others:
        file.close()
    for file in files:
        file.name = path
    return files, notes + snap.describe_netcdf(files)


def _open_variable(name: str) -> RasterFile:
    file = RasterFile(name)
    file.variable = re.split("[:/]", name)[-1]
    return file


def _holds_flags(file: RasterFile) -> bool:
    with file.handle() as dataset:
        return bool(_FLAGS.search(file.variable) or _FLAG_ATTRIBUTES & dataset.tags(1).keys())


def _names(files: list[RasterFile]) -> str:
    return first_few([file.variable for file in files])


def time_axis(file: RasterFile) -> list[date | None]:
    days: list[date | None] = [None] * file.count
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
