"""NumPy and xarray arrays as imagery, as class rasters and as results."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rsclust.core.block import can_hold
from rsclust.core.errors import Note, OptionError, UnsuitableError
from rsclust.core.grid import Grid
from rsclust.core.legend import Legend
from rsclust.core.objects import InMemory, html_of, is_array, is_frame, is_xarray
from rsclust.formats.raster.base import Raster
from rsclust.formats.raster.class_names import colours_tag, names_tag
from rsclust.formats.raster.file import open_raster
from rsclust.readers.array_raster import ArrayRaster, name_of, raster_of, variables_of
from rsclust.readers.source import Asset, FilePath, Item, Labelled, ReaderOptions, Source
from rsclust.settings.job import Job
from rsclust.settings.output import Output

if TYPE_CHECKING:
    from rsclust.accuracy.statement import Statement
    from rsclust.report.maps import ClassRecord

_NAME = "The array"
RasterLike = FilePath | np.ndarray | Labelled


class RasterArray(np.ndarray):
    """A raster in memory: a NumPy array that also knows its classes and its place.

    A copy keeps every attribute. A slice keeps only the legend and tags, and arithmetic gives a
    plain array.

    Attributes:
        legend: The `Legend` of a class map, whose missing pixels are `legend.nodata`. Other rasters
            have None, and NaN where pixels are missing.
        grid: Its `Grid`.
        classes: A `ClassRecord` for each class, with its area.
        unmapped_ha: The hectares of the `aoi` polygons that have no class.
        accuracy: The `Statement` against the reference or the withheld labels, or None without
            them.
        layers: Further rasters, such as the confidence, under the names that the settings gave
            them.
        names: The names of its bands.
        tags: The metadata that its file would have.
        notes: The notes and warnings as text. Each also has a `code`.
    """

    legend: Legend | None = None
    grid: Grid | None = None
    tags: dict[str, str]
    names: Sequence[str] = ()
    notes: Sequence[Note] = ()
    layers: dict[str, np.ndarray]
    classes: "list[ClassRecord]"
    unmapped_ha: float | None
    accuracy: "Statement | None"

    def __array_finalize__(self, source: Any) -> None:
        known = getattr(source, "__dict__", {})
        self.legend, self.tags = known.get("legend"), known.get("tags", {})
        if known and _steps(self) == _steps(source):
            self.__dict__.update(known)

    def _repr_html_(self) -> str | None:
        is_map = self.legend and self.ndim == 2 and self.size and self.dtype == self.legend.dtype
        return html_of(self) if is_map else None

    def __array_wrap__(
        self, array: Any, context: Any = None, return_scalar: bool = False, /
    ) -> Any:
        plain = np.asarray(array)
        return plain[()] if return_scalar else plain


def _steps(array: np.ndarray) -> tuple[int, ...]:
    return *array.shape, *(stride // array.itemsize for stride in array.strides)


class ArraySource(Source, frozen=True):
    """A NumPy array, read as a raster without metadata is, or an xarray object, read as its file is."""

    raster: ArrayRaster

    title = "an array"
    options = (
        "bands",
        "band_names",
        "resolution",
        "radar",
        "dates",
        "period",
        "no_fill_search",
        "mask_band",
    )

    def describe(self, options: ReaderOptions) -> list[Item]:
        raster, items = self.raster, []
        for step, day in enumerate(raster.days or [None]):
            assets = []
            for band in raster.bands:
                refusal = (
                    f"{raster.name}'s {band.name} is named as quality flags, which are not "
                    "measurements; name it with --mask-band, or leave it out."
                )
                asset = Asset(
                    band, raster, number=step * len(raster.bands) + band.number, is_plain=True
                )
                assets.append(asset._replace(refusal=refusal * (band.name in raster.quality)))
            items.append(Item(raster.name, assets, notes=raster.notes, day=day))
        return items


def array_source(array: Any) -> ArraySource:
    """A NumPy array is (bands, rows, columns) or (rows, columns)."""
    if is_xarray(array):
        return ArraySource(name_of(array), (), raster_of(array))
    array = array[None] if array.ndim == 2 else array
    if array.ndim != 3 or not array.size or array.dtype.kind not in "uif":
        raise UnsuitableError(
            f"{_NAME} is {array.dtype} {array.shape}; give numbers (bands, rows, columns)."
        )
    if array.shape[2] <= 16 < min(array.shape[:2]):
        raise UnsuitableError(
            f"{_NAME} {array.shape} seems to have its bands last; use np.moveaxis(a, 2, 0)."
        )
    return ArraySource(_NAME, (), ArrayRaster(_NAME, array))


def class_tags(array: Any) -> dict[str, str]:
    """The names, colours and origin that a map's array has from rsclust."""
    if isinstance(array, RasterArray):
        return array.tags | names_tag(array.legend) | colours_tag(array.legend)
    if not is_xarray(array):
        return {}
    variable = variables_of(array, name_of(array))[0]
    # A comparison keeps the attributes, whose names no longer hold.
    items = () if variable.dtype == bool else variable.attrs.items()
    return {key: str(text) for key, text in items if "RSCLUST" in str(key)}


def class_array(
    array: Any, role: str, nodata: float | None = None, like: Grid | None = None
) -> InMemory:
    """An array of codes as a `ArrayRaster` that stands for a path, on its own grid or one `like` it.

    In a NumPy array, masked and negative codes are missing, and where there are none, `nodata` is.
    """
    if is_xarray(array):
        raster = raster_of(array, f"The {role}")
        if raster.count > 1:
            raise UnsuitableError(
                f"The {role} has {raster.count} bands; give one band of class codes."
            )
        values, nodata, grid = np.asarray(raster.pixels[0]), raster.nodata[0], raster.grid
        if nodata is None and values.dtype.kind == "f":  # `masked=True` has put NaN for it.
            nodata = np.nan
        if nodata is not None and not can_hold(values.dtype, nodata):
            nodata = None
    else:
        values, nodata = _plain_codes(array, role, nodata)
        grid = getattr(array, "grid", None) or Grid(*values.shape)
    if like and not grid.is_placed and like.window.shape == values.shape:
        grid = like
    held = InMemory(f"the {role} {type(array).__name__ if is_xarray(array) else 'array'}")
    # Reports name it as the file that it would be saved as.
    held.value = ArrayRaster(f"{role}.tif", values[None], grid, nodata=[nodata])
    held.value.own_tags = class_tags(array)
    return held


def _plain_codes(
    codes: np.ndarray, role: str, nodata: float | None
) -> tuple[np.ndarray, float | None]:
    if codes.ndim != 2 or not codes.size or codes.dtype.kind not in "buif":
        raise UnsuitableError(
            f"The {role} is {codes.dtype} {codes.shape}; give class codes (rows, columns)."
        )
    values = np.asarray(np.ma.getdata(codes))
    missing = np.ma.getmaskarray(codes) | (values < 0)
    if missing.any() or nodata == -1:
        return np.where(missing, np.int32(-1), values), -1
    legend = getattr(codes, "legend", None)
    values = values.view(np.uint8) if values.dtype == bool else values
    return values, legend.nodata if legend else nodata


def held_labels(labels: Any, role: str, nodata: int | None = None, like: Grid | None = None) -> Any:
    """Labels, or a list of them, as a setting takes them."""
    listed = labels if isinstance(labels, list | tuple) else [labels]
    for item in listed:
        if not (isinstance(item, str | os.PathLike) or is_array(item) or is_frame(item)):
            raise TypeError(
                f"the {role} must be a path, an array, a DataArray or a GeoDataFrame, not a "
                f"{type(item).__name__}"
            )
    held = [class_array(item, role, nodata, like) if is_array(item) else item for item in listed]
    return held if listed is labels else held[0]


def hold_rasters(job: Job) -> None:
    """Labels and masks that are DataArrays are computed once for the whole job."""

    def held(name: str, path: str) -> str:
        if not (isinstance(path, InMemory) and is_xarray(path.value)):
            return path
        if job[Output].out_dir:
            raise OptionError(f"A batch needs {path} as a file; save it with .rio.to_raster.")
        return path if name == "normalize_to" else class_array(path.value, name)

    job.groups = [group.with_inputs(held) for group in job.groups]


def raster_at(path: str) -> Raster:
    """The file, or the array that `class_array` has put in a path's stead."""
    return path.value if isinstance(path, InMemory) else open_raster(path)
