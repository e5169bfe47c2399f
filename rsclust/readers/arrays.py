"""NumPy and xarray arrays as imagery, as class rasters and as results."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from datetime import date
from itertools import product
from typing import Any

import numpy as np
from msgspec.structs import replace
from rasterio.io import MemoryFile

from rsclust.core.bands import Band
from rsclust.core.block import Block, Status, flag
from rsclust.core.display import html_of
from rsclust.core.errors import InputError
from rsclust.core.grid import Grid, Window
from rsclust.core.legend import Legend
from rsclust.core.objects import InMemory, is_frame, is_xarray
from rsclust.core.polarimetry import matrix_of
from rsclust.features.recipe import Recipe
from rsclust.formats.crs import placement
from rsclust.formats.raster.class_names import names_tag
from rsclust.formats.raster.gdal import gdal_environment
from rsclust.readers.cube import Cube
from rsclust.readers.labelled import cube_of, name_of, variables_of
from rsclust.readers.rasters import pick_bands, renamed
from rsclust.readers.source import FilePath, Inputs, Labelled, Source
from rsclust.scenes.backscatter import in_power
from rsclust.scenes.fill.screen import FillMasked, empty_bands, known_fill
from rsclust.scenes.map_fill import can_hold
from rsclust.scenes.scene import Scene, flag_missing
from rsclust.scenes.series.dating import listed_dates
from rsclust.scenes.series.steps import one_date_recipe, open_series, wants_series
from rsclust.scenes.timeline import Timeline
from rsclust.settings.shared import Reading

_NAME = "The array"
Raster = FilePath | np.ndarray | Labelled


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


class _ArrayScene(Scene):
    """Bands of a cube, numbered from its plane `first`."""

    def __init__(self, cube: Cube, first: int, bands: list[Band], reading: Reading) -> None:
        super().__init__(cube.name, cube.grid, bands, cube.pixels.dtype, cube.block_shape)
        self.block_origin, self.compressed = cube.block_origin, bool(cube.chunks)
        self._cube, self._planes = cube, [first + band.number - 1 for band in bands]
        cube.used.update(self._planes)
        declared = (cube.nodata[plane % len(cube.nodata)] for plane in self._planes)
        self.nodata = [reading.missing_values(value) for value in declared]

    def read_inside(self, window: Window) -> Block:
        part = self._cube.read(self._planes, window)
        pixels, status = np.ma.getdata(part), np.zeros(window.shape, np.uint8)
        flag_missing(pixels, self.nodata, status)
        if np.ma.is_masked(part):
            flag(status, np.logical_or.reduce(np.ma.getmaskarray(part)), Status.NODATA)
        return Block(pixels, status)

    def keep_decoded(self, keep: bool) -> None:
        if self._cube.tiles:
            self._cube.tiles.again = keep

    def close(self) -> None:
        if self._cube.tiles:
            self._cube.tiles.clear()


def _screened(
    cube: Cube, bands: list[Band], reading: Reading, recipe: Recipe | None, first: int = 0
) -> FillMasked:
    if len(bands) > 1 and (flags := [band.name for band in bands if band.name in cube.quality]):
        raise InputError(
            f"{cube.name}'s {flags[0]} is named as quality flags, which are not measurements; "
            "mask by it with `where`, and leave it out."
        )
    scene = _ArrayScene(cube, first, bands, reading)
    known = known_fill(recipe, len(bands)) if reading.searches_fill else None
    screened = FillMasked(scene, scene.nodata, known, any(scene.nodata) or cube.declared, False)
    screened.notes += cube.notes
    return screened


def _listed_days(cube: Cube, reading: Reading) -> list[date]:
    """The array's bands are those of each of `dates` in turn."""
    listed, count = listed_dates(reading), len(cube.pixels)
    if len(listed) == count:  # A date for each band.
        size = min(Counter(listed).values())
        if listed != [day for day in listed[::size] for _ in range(size)]:
            raise InputError(
                f"{cube.name} must hold the bands of one date after another; reorder it."
            )
        listed = listed[::size]
    days = [day for day in listed if day]
    if not days or len(days) < len(listed) or count % len(days):
        raise InputError(
            f"{cube.name} has {count} bands; as a series it needs --dates, one for each equal share."
        )
    return days


def _open_series(cube: Cube, reading: Reading, recipe: Recipe | None) -> Scene:
    if cube.days:
        reading.refuse(f"is for plain arrays, and {cube.name} has its own", "dates")
    days = cube.days or _listed_days(cube, reading)
    size = len(cube.pixels) // len(days)
    offered = renamed(cube.bands[:size], reading)
    one_date = one_date_recipe(recipe.series) if recipe and recipe.series else None
    bands = [offered[n] for n in pick_bands(offered, reading, one_date, cube.name)]
    scenes = [
        in_power([_screened(cube, bands, reading, one_date, n * size)], bands, reading, one_date)[0]
        for n in sorted(range(len(days)), key=days.__getitem__)
    ]
    found = Timeline(tuple(sorted(days)), scenes[0].bands, len(offered))
    return open_series(cube.name, scenes, None, found, reading, recipe)


class ArraySource(Source, frozen=True):
    """A NumPy array, read as a raster without metadata is, or an xarray object, read as its file is."""

    cube: Cube

    title = "an array"
    options = ("bands", "band_names", "radar", "dates", "period", "no_fill_search")

    def open(self, reading: Reading, recipe: Recipe | None) -> Scene:
        cube = self.cube
        if recipe and matrix_of(recipe.bands):
            raise InputError("The model is for PolSAR data; give its folder instead of an array.")
        if wants_series(reading, recipe, len(cube.days)):
            return _open_series(cube, reading, recipe)
        offered = renamed(cube.bands, reading)
        if len(cube.days) > 1:
            dated = product(range(1, len(cube.days) + 1), offered)
            offered = [replace(b, number=n, date=day) for n, (day, b) in enumerate(dated, 1)]
        bands = [offered[n] for n in pick_bands(offered, reading, recipe, cube.name)]
        scene = _screened(cube, bands, reading, recipe)
        unfilled, mask = empty_bands([scene]), np.ma.getmask(cube.pixels)
        masked = [band for band in bands if mask.ndim and mask[band.number - 1].all()]
        empty = [band for band in bands if band in unfilled or band in masked]
        if not recipe and 0 < len(empty) < len(bands):
            scene = _screened(cube, [band for band in bands if band not in empty], reading, None)
        scene.empty_bands = empty
        scene.band_count = len(offered)
        return scene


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
