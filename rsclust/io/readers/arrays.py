"""NumPy arrays as imagery, as class rasters and as results."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from rasterio.io import MemoryFile

from rsclust.core.bands import Band
from rsclust.core.block import Block, Status, flag
from rsclust.core.errors import InputError
from rsclust.core.grid import Grid, Window
from rsclust.core.legend import Legend
from rsclust.core.polarimetry import matrix_of
from rsclust.io.fill.screen import Screened, empty_bands, known_fill
from rsclust.io.grid.crs import placement
from rsclust.io.raster.class_names import names_tag
from rsclust.io.raster.gdal import gdal_environment
from rsclust.io.readers.backscatter import in_power
from rsclust.io.readers.rasters import pick_bands, renamed
from rsclust.io.scene import Scene, flag_missing
from rsclust.io.series.dating import listed_dates
from rsclust.io.series.steps import one_date_recipe, open_series, wants_series
from rsclust.io.source import FilePath, Source
from rsclust.model.recipe import Recipe
from rsclust.model.timeline import Timeline
from rsclust.settings.shared import Reading

_NAME = "The array"
Raster = FilePath | np.ndarray


class RasterArray(np.ndarray):
    """A result in memory, with the `legend`, `tags` and `grid` that its file would have, and its
    report's `classes`, `unmapped_ha`, `accuracy` and `notes`. `layers` holds further rasters by name.

    A copy keeps them all. A slice keeps the legend and tags but has no place, and arithmetic gives
    plain arrays, whose values mean something else.
    """

    legend: Legend | None = None
    grid: Grid | None = None
    tags: dict[str, str]
    notes: Sequence[str] = ()
    layers: dict[str, np.ndarray]

    def __array_finalize__(self, source: Any) -> None:
        known = getattr(source, "__dict__", {})
        self.legend, self.tags = known.get("legend"), known.get("tags", {})
        if known and _steps(self) == _steps(source):
            self.__dict__.update(known)

    def __array_wrap__(
        self, array: Any, context: Any = None, return_scalar: bool = False, /
    ) -> Any:
        plain = np.asarray(array)
        return plain[()] if return_scalar else plain


def _steps(array: np.ndarray) -> tuple[int, ...]:
    return *array.shape, *(stride // array.itemsize for stride in array.strides)


class _ArrayScene(Scene):
    def __init__(self, array: np.ndarray, bands: list[Band], reading: Reading) -> None:
        super().__init__(_NAME, Grid(*array.shape[1:]), bands, array.dtype, (1, array.shape[2]))
        self._array, self._planes = array, [band.number - 1 for band in bands]
        self.nodata = [reading.missing_values()] * len(bands)

    def read_inside(self, window: Window) -> Block:
        part = self._array[window.within(self.grid.window)][self._planes]
        pixels, status = np.ma.getdata(part), np.zeros(window.shape, np.uint8)
        flag_missing(pixels, self.nodata, status)
        if np.ma.is_masked(part):
            flag(status, np.logical_or.reduce(np.ma.getmaskarray(part)), Status.NODATA)
        return Block(pixels, status)


def _screened(
    array: np.ndarray, bands: list[Band], reading: Reading, recipe: Recipe | None
) -> Screened:
    scene = _ArrayScene(array, bands, reading)
    known = None if reading.keeps_nodata else known_fill(recipe, len(bands))
    declares = any(scene.nodata) or np.ma.isMaskedArray(array)
    return Screened(scene, scene.nodata, known, declares, beside=False)


def _open_series(array: np.ndarray, reading: Reading, recipe: Recipe | None) -> Scene:
    """The array's bands are those of each of `dates` in turn."""
    listed = listed_dates(reading)
    if len(listed) == len(array):  # A date for each band.
        size = min(Counter(listed).values())
        if listed != [day for day in listed[::size] for _ in range(size)]:
            raise InputError(f"{_NAME} must hold the bands of one date after another; reorder it.")
        listed = listed[::size]
    days = [day for day in listed if day]
    if not days or len(days) < len(listed) or len(array) % len(days):
        raise InputError(
            f"{_NAME} has {len(array)} bands; as a series it needs --dates, one for each equal share."
        )
    images = np.split(array, len(days))
    offered = renamed([Band(str(n), n) for n in range(1, len(images[0]) + 1)], reading)
    one_date = one_date_recipe(recipe.series) if recipe and recipe.series else None
    bands = [offered[n] for n in pick_bands(offered, reading, one_date, _NAME)]
    scenes = [
        in_power([_screened(images[n], bands, reading, one_date)], bands, reading, one_date)[0]
        for n in sorted(range(len(days)), key=days.__getitem__)
    ]
    found = Timeline(tuple(sorted(days)), scenes[0].bands, len(offered))
    return open_series(_NAME, scenes, None, found, reading, recipe)


class ArraySource(Source, frozen=True):
    """(bands, rows, columns) or (rows, columns), read as a raster without metadata is."""

    array: np.ndarray

    title = "an array"
    options = ("bands", "band_names", "radar", "dates", "period")

    def open(self, reading: Reading, recipe: Recipe | None) -> Scene:
        array = self.array[None] if self.array.ndim == 2 else self.array
        if array.ndim != 3 or not array.size or array.dtype.kind not in "uif":
            raise InputError(
                f"{_NAME} is {array.dtype} {array.shape}; give numbers (bands, rows, columns)."
            )
        if array.shape[2] <= 16 < min(array.shape[:2]):
            raise InputError(
                f"{_NAME} {array.shape} seems to have its bands last; use np.moveaxis(a, 2, 0)."
            )
        if recipe and matrix_of(recipe.bands):
            raise InputError("The model is for PolSAR data; give its folder instead of an array.")
        if (reading.dates or reading.period or (recipe and recipe.series)) and wants_series(
            reading, recipe
        ):
            return _open_series(array, reading, recipe)
        offered = renamed(
            [Band(str(number), number) for number in range(1, len(array) + 1)], reading
        )
        bands = [offered[n] for n in pick_bands(offered, reading, recipe, _NAME)]
        scene = _screened(array, bands, reading, recipe)
        unfilled = empty_bands([scene])
        masked = [band for band in bands if np.all(np.ma.getmask(array[band.number - 1]))]
        empty = [band for band in bands if band in unfilled or band in masked]
        if not recipe and 0 < len(empty) < len(bands):
            scene = _screened(array, [band for band in bands if band not in empty], reading, None)
        scene.empty_bands = empty
        scene.band_count = len(offered)
        return scene


@contextmanager
def class_path(
    codes: Raster, name: str, nodata: int | None, like: Grid | None = None
) -> Iterator[str]:
    """The path of a class raster. An array becomes one in memory, on its own grid or one `like` it.

    Masked and negative codes are missing, and where there are none, `nodata` is.
    """
    if not isinstance(codes, np.ndarray):
        yield os.path.expanduser(codes)
        return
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
    legend, grid = known.legend, known.grid or like
    grid = grid if grid and grid.window.shape == values.shape else Grid(*values.shape)
    nodata = legend.nodata if legend and nodata != -1 else nodata
    profile = {"count": 1, "dtype": values.dtype, "nodata": nodata, **placement(grid)}
    with gdal_environment(), MemoryFile(filename=f"{name}.tif") as memory:
        with memory.open("GTiff", **profile) as dataset:
            dataset.write(values, 1)
            dataset.update_tags(**known.tags | names_tag(legend))
            if legend and values.dtype in (np.uint8, np.uint16):
                dataset.write_colormap(1, legend.palette)
        yield memory.name
