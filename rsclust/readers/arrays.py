"""NumPy and xarray arrays as imagery, as class rasters and as results."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any

import numpy as np
from rasterio.io import MemoryFile

from rsclust.core.block import can_hold
from rsclust.core.display import html_of
from rsclust.core.errors import InputError
from rsclust.core.grid import Grid
from rsclust.core.legend import Legend
from rsclust.core.objects import InMemory, is_frame, is_xarray
from rsclust.formats.crs import placement
from rsclust.formats.raster.class_names import names_tag
from rsclust.formats.raster.gdal import gdal_environment
from rsclust.readers.cube import Cube
from rsclust.readers.item import Asset, Item, ReaderOptions
from rsclust.readers.labelled import cube_of, name_of, variables_of
from rsclust.readers.source import FilePath, Inputs, Labelled, Source

_NAME = "The array"
RasterLike = FilePath | np.ndarray | Labelled


class RasterArray(np.ndarray):
    """A result in memory, with the `legend`, `tags` and `grid` that its file would have, and its
    report's `classes`, `unmapped_ha`, `accuracy` and `notes`. `layers` holds further rasters by name.

    A copy keeps them all. A slice keeps the legend and tags but has no place, and arithmetic gives
    plain arrays, whose values mean something else.
    """

    legend: Legend | None = None
    grid: Grid | None = None
    tags: dict[str, str]
    names: Sequence[str] = ()
    notes: Sequence[str] = ()
    layers: dict[str, np.ndarray]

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

    cube: Cube

    title = "an array"
    options = ("bands", "band_names", "resolution", "radar", "dates", "period", "no_fill_search")

    def describe(self, options: ReaderOptions) -> list[Item]:
        cube, items = self.cube, []
        for step, day in enumerate(cube.days or [None]):
            assets = []
            for band in cube.bands:
                refusal = (
                    f"{cube.name}'s {band.name} is named as quality flags, which are not "
                    "measurements; mask by it with `where`, and leave it out."
                )
                asset = Asset(
                    band, cube, number=step * len(cube.bands) + band.number, is_plain=True
                )
                assets.append(asset._replace(refusal=refusal * (band.name in cube.quality)))
            items.append(Item(cube.name, assets, notes=cube.notes, day=day))
        return items


def array_source(array: Any) -> ArraySource:
    """A NumPy array is (bands, rows, columns) or (rows, columns)."""
    if is_xarray(array):
        return ArraySource(name_of(array), (), cube_of(array))
    array = array[None] if array.ndim == 2 else array
    if array.ndim != 3 or not array.size or array.dtype.kind not in "uif":
        raise InputError(
            f"{_NAME} is {array.dtype} {array.shape}; give numbers (bands, rows, columns)."
        )
    if array.shape[2] <= 16 < min(array.shape[:2]):
        raise InputError(
            f"{_NAME} {array.shape} seems to have its bands last; use np.moveaxis(a, 2, 0)."
        )
    return ArraySource(_NAME, (), Cube(_NAME, array))


def class_tags(data: Any) -> dict[str, str]:
    """The names, colours and origin that a map's DataArray has from rsclust."""
    variable = variables_of(data, name_of(data))[0]
    # A comparison keeps the attributes, whose names no longer hold.
    items = () if variable.dtype == bool else variable.attrs.items()
    return {key: str(text) for key, text in items if "RSCLUST" in str(key)}


def _labelled_codes(data: Any, name: str) -> tuple[RasterArray, float | None]:
    """A DataArray of codes with its place and tags, and its nodata."""
    cube = cube_of(data, f"The {name}")
    if len(cube.pixels) > 1:
        raise InputError(f"The {name} has {len(cube.pixels)} bands; give one band of class codes.")
    values, nodata = np.asarray(cube.pixels[0]), cube.nodata[0]
    if nodata is None and values.dtype.kind == "f":  # `masked=True` has put NaN for it.
        nodata = np.nan
    if nodata is not None and not (np.isnan(nodata) or can_hold(values.dtype, nodata)):
        nodata = None
    codes = values.view(RasterArray)
    codes.grid, codes.tags = cube.grid, class_tags(data)
    return codes, nodata


@contextmanager
def class_path(
    codes: Inputs, name: str, nodata: int | None, like: Grid | None = None
) -> Iterator[str]:
    """The path of a class raster. An array becomes one in memory, on its own grid or one `like` it.

    In a NumPy array, masked and negative codes are missing, and where there are none, `nodata` is.
    Labels may also be a GeoDataFrame.
    """
    if is_frame(codes) and name not in ("training", "reference"):
        raise TypeError(f"the {name} must be a raster, not a {type(codes).__name__}")
    if isinstance(codes, InMemory) or is_frame(codes):
        yield codes if isinstance(codes, InMemory) else InMemory.of(codes, name)
    elif isinstance(codes, str | os.PathLike):
        yield os.path.expanduser(codes)
    elif is_xarray(codes):
        known, declared = _labelled_codes(codes, name)
        with _in_memory(np.asarray(known), known, name, declared, like) as path:
            yield path
    elif isinstance(codes, np.ndarray):
        with _plain_path(codes, name, nodata, like) as path:
            yield path
    else:
        raise TypeError(
            f"the {name} must be a path, an array, a DataArray or a GeoDataFrame, not a "
            f"{type(codes).__name__}"
        )


def _plain_path(
    codes: np.ndarray, name: str, nodata: int | None, like: Grid | None
) -> AbstractContextManager[str]:
    if codes.ndim != 2 or not codes.size or codes.dtype.kind not in "buif":
        raise InputError(
            f"The {name} is {codes.dtype} {codes.shape}; give class codes (rows, columns)."
        )
    values = np.asarray(np.ma.getdata(codes))
    missing = np.ma.getmaskarray(codes) | (values < 0)
    if missing.any() or nodata == -1:
        values, nodata = np.where(missing, np.int32(-1), values), -1
    values = values.astype(np.uint8) if values.dtype == bool else values
    known = codes if isinstance(codes, RasterArray) else values.view(RasterArray)
    nodata = known.legend.nodata if known.legend and nodata != -1 else nodata
    return _in_memory(values, known, name, nodata, like)


@contextmanager
def _in_memory(
    values: np.ndarray, known: RasterArray, name: str, nodata: float | None, like: Grid | None
) -> Iterator[str]:
    legend, grid = known.legend, known.grid if known.grid and known.grid.is_placed else like
    grid = grid if grid and grid.window.shape == values.shape else Grid(*values.shape)
    profile = {"count": 1, "dtype": values.dtype, "nodata": nodata, **placement(grid)}
    # The file may outlive a call, and GDAL's environments must end in the order that they began.
    with closing(MemoryFile(filename=f"{name}.tif")) as memory:
        with gdal_environment(), memory.open("GTiff", **profile) as dataset:
            dataset.write(values, 1)
            dataset.update_tags(**known.tags | names_tag(legend))
            if legend and values.dtype in (np.uint8, np.uint16):
                dataset.write_colormap(1, legend.palette)
        yield memory.name
