"""The variables of a NetCDF file or a SNAP product, opened as the bands of one image."""

import re
from collections import Counter
from contextlib import suppress
from datetime import date, datetime, timedelta
from pathlib import Path

from rsclust.core.wording import first_few
from rsclust.formats.raster.checks import ContainerError
from rsclust.formats.raster.file import RasterFile, open_raster
from rsclust.readers import snap

_COORDINATES = re.compile(r"(?i)(nav_|x)?(lat|lon|long|latitude|longitude)|.*_(bnds|bounds)")
_FLAGS = re.compile(r"(?i)(^|_)(SCL|B?QA\d*|QC|F?MASK|FLAGS?|QUALITY|CLM|CLP|dataMask)(_|$)")
_FLAG_ATTRIBUTES = {"flag_values", "flag_masks", "flag_meanings"}
_TIME_UNIT = re.compile(r"(day|hour|minute|second)s? since (\d{4})-(\d\d?)-(\d\d?)(?:[ T](\d\d?))?")
_REAL_CALENDARS = ("standard", "gregorian", "proleptic_gregorian")


def open_images(path: str) -> tuple[list[RasterFile], list[str]]:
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
        flags = [file for file in variables if _holds_flags(file)]
        measured = [file for file in variables if file not in flags]
        if not measured:
            raise
    counts = Counter(file.grid for file in measured)
    grid = max(
        counts, key=lambda grid: (min(grid.window.shape) > 2, counts[grid], grid.window.size)
    )
    files = [file for file in measured if file.grid == grid]
    notes = []
    if flags:
        notes.append(
            f"Quality flags in {path} were left out and not applied ({_names(flags)}); to apply "
            f"some, give --mask '{flags[0].path}' with --mask-keep."
        )
    if others := [file for file in measured if file not in files]:
        notes.append(
            f"Variables of {path} on another grid were left out ({_names(others)}); to use one, "
            f"add '{others[0].path}' as an input."
        )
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
