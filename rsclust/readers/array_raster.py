"""Arrays as rasters: NumPy's, and the xarray objects that rioxarray, odc-stac and stackstac make."""

import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import date, timedelta
from functools import partial
from typing import Any

import numpy as np

from rsclust.core.bands import Band, meaning_of
from rsclust.core.dates import parse_date
from rsclust.core.errors import Note, UnsuitableError, warning
from rsclust.core.grid import Grid, Window
from rsclust.core.limits import CHUNK_BYTES, DECODED_DISK_BYTES
from rsclust.formats.raster.base import Raster
from rsclust.formats.raster.file import is_positional
from rsclust.formats.raster.tile_cache import TileReader
from rsclust.readers.coordinates import Axes, axes_of, spatial_dims
from rsclust.readers.rasters import QUALITY_NAME

_BAND = "rsclust_band"
# What `groupby("time.month")` and its like give, with a day that stands for each group.
_GROUPS: dict[str, Callable[[Any], date]] = {
    "year": lambda year: date(year, 7, 1),
    "season": lambda name: date(2000, {"DJF": 1, "MAM": 4, "JJA": 7, "SON": 10}[name], 15),
    "quarter": lambda quarter: date(2000, 3 * quarter - 1, 15),
    "month": lambda month: date(2000, month, 15),
    "week": lambda week: date.fromisocalendar(2004, week, 4),
    "dayofyear": lambda day: date(1999, 12, 31) + timedelta(day),
}
_NODATA_KEYS = ("_FillValue", "nodata", "missing_value")


class ArrayRaster(Raster):
    """`pixels` is (planes, rows, columns), with the `bands` of each of any `days` in turn.

    `nodata` has each band's declared value, and `quality` names the bands that are flags.
    """

    def __init__(
        self,
        name: str,
        pixels: Any,
        grid: Grid | None = None,
        bands: Sequence[Band] = (),
        nodata: Sequence[float | None] = (),
        days: Sequence[date] = (),
    ) -> None:
        self.name, self.pixels, self.days = name, pixels, days
        self.grid = grid or Grid(*pixels.shape[1:])
        self.bands = list(bands) or [Band(str(n), n) for n in range(1, len(pixels) + 1)]
        self.path, self.count, self.dtypes = name, len(pixels), (pixels.dtype.name,) * len(pixels)
        self.nodata = (*nodata,) * max(1, len(days)) or (None,) * self.count
        self.quality: list[str] = []
        self.notes: list[Note] = []
        self.chunks: tuple[tuple[int, ...], ...] | None = getattr(pixels, "chunks", None)
        self.block_shape, self.block_origin = (1, self.grid.width), (0, 0)
        self.compressed = bool(self.chunks)
        if self.chunks:
            (height, top), (width, left) = map(self._lattice, self.chunks[1:])
            self.block_shape, self.block_origin = (height, width), (top, left)
        self._begin()

    def _begin(self) -> None:
        self._held = threading.local()
        whole = self.grid.window.moved(-self.block_origin[0], -self.block_origin[1])
        tiles = TileReader(self._compute, whole, self.block_shape, DECODED_DISK_BYTES)
        self._tiles = tiles if self.chunks else None

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if not key.startswith("_")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._begin()

    def _lattice(self, sizes: tuple[int, ...]) -> tuple[int, int]:
        """The side of a piece to compute at once, and where one starts. A slice cuts the first."""
        pixel_bytes = len(self.bands) * self.pixels.dtype.itemsize
        longest = max(256, int((CHUNK_BYTES / pixel_bytes) ** 0.5) // 256 * 256)
        return (longest, 0) if max(sizes) > longest else (max(sizes), sizes[0] - max(sizes))

    @property
    def chunks_fit(self) -> bool:
        """Whether whole chunks are small enough to be held."""
        return bool(self.chunks) and self.block_shape == tuple(map(max, (self.chunks or ())[1:]))

    def _compute(self, planes: Sequence[int], tile: Window) -> np.ndarray:
        window = tile.moved(*self.block_origin)
        part = self.pixels[window.within(self.grid.window)]
        part = part if list(planes) == list(range(len(part))) else part[list(planes)]
        # The runner's threads already keep the cores busy.
        return np.ascontiguousarray(part.compute(scheduler="synchronous"))

    @contextmanager
    def holding(self, window: Window, planes: list[int], pixels: np.ndarray) -> Iterator[None]:
        """Within it, this thread reads from pixels that Dask has already computed."""
        self._held.part = window, planes, pixels
        try:
            yield
        finally:
            self._held.part = None

    def read(self, numbers: Sequence[int], window: Window) -> np.ndarray:
        planes = [number - 1 for number in numbers]
        part: tuple[Any, list[int], Any] = getattr(self._held, "part", None) or (None, [], None)
        outer, held, pixels = part
        if outer and outer.overlap(window) == window and set(planes) <= set(held):
            pixels = pixels[window.within(outer)]
            return np.ascontiguousarray(
                pixels if planes == held else pixels[[held.index(plane) for plane in planes]]
            )
        if self._tiles:
            top, left = self.block_origin
            if pixels is not None:  # A halo would upset the count of what has been read.
                return self._compute(planes, window.moved(-top, -left))
            return np.ascontiguousarray(self._tiles.read(planes, window.moved(-top, -left)))
        return np.asarray(np.ma.getdata(self.pixels))[window.within(self.grid.window)][planes]

    def masked_bands(self, numbers: Sequence[int]) -> list[int]:
        return list(numbers) if np.ma.isMaskedArray(self.pixels) else []

    def read_mask(self, number: int, window: Window) -> np.ndarray:
        return np.ma.getmaskarray(self.pixels[number - 1][window.within(self.grid.window)])

    def is_wholly_masked(self, number: int) -> bool:
        return bool(self.masked_bands([number]) and self.read_mask(number, self.grid.window).all())

    def keep_decoded(self, keep: bool) -> None:
        if self._tiles:
            self._tiles.again = keep

    def close(self) -> None:
        if self._tiles:
            self._tiles.clear()


def name_of(data: Any) -> str:
    return f"The {type(data).__name__}"


def variables_of(data: Any, name: str) -> list[Any]:
    """A DataArray itself, or a Dataset's variables that cover the ground."""
    dims = set(spatial_dims(data, name))
    found = [data] if not hasattr(data, "data_vars") else list(data.data_vars.values())
    if not (found := [variable for variable in found if dims <= set(variable.dims)]):
        raise UnsuitableError(
            f"{name} has no variable with both rows and columns; give it its bands."
        )
    return found


def axes_for(data: Any, name: str | None = None) -> Axes:
    name = name or name_of(data)
    return axes_of(data, variables_of(data, name)[0], name)


def raster_of(data: Any, name: str | None = None) -> ArrayRaster:
    import xarray

    name = name or name_of(data)
    variables, axes = variables_of(data, name), axes_for(data, name)
    time, parts, bands, nodata = _time_dim(variables), [], list[Band](), []
    for given in variables:
        variable, dim = _with_one_band_dim(given, (time, *axes.dims), name)
        own = _bands(variable, dim, len(bands), len(variables) > 1, name)
        bands += own
        nodata += [nodata_of(variable.attrs)] * len(own)
        order = [*filter(None, [time]), dim or _BAND, *axes.dims]
        part = variable.variable.to_base_variable()
        part = part.set_dims({each: part.sizes.get(each, 1) for each in order})
        parts.append(xarray.Variable((*part.dims[:-3], _BAND, *axes.dims), part.data))
    pixels = (xarray.Variable.concat(parts, _BAND) if len(parts) > 1 else parts[0]).data
    pixels = pixels.reshape(-1, *pixels.shape[-2:])
    pixels = axes.turned(pixels.astype(np.uint8) if pixels.dtype == bool else pixels)
    raster = ArrayRaster(
        name, pixels, axes.grid, bands, nodata, _days(data[time], name) if time else ()
    )
    raster.declares_gaps = any(nodata_of(variable.encoding) is not None for variable in variables)
    raster.notes += [*axes.notes, *_notes(raster)]
    if len(variables) > 1 or "long_name" not in variables[0].attrs:  # Each came from a file.
        raster.quality = [band.name for band in bands if QUALITY_NAME.search(band.name)]
    return raster


def _with_one_band_dim(variable: Any, known: Sequence[str | None], name: str) -> tuple[Any, Any]:
    """The variable with at most one dimension besides the `known`, and that dimension."""
    others = [dim for dim in variable.dims if dim not in known]
    long = [dim for dim in others if variable.sizes[dim] > 1] or others[:1]
    if len(long) > 1 or not variable.size or variable.dtype.kind not in "buif":
        raise UnsuitableError(
            f"{name} is {variable.dtype} {dict(variable.sizes)}; give numbers along y, x and "
            "at most one dimension of bands and one of dates, which is named time."
        )
    return variable.squeeze([dim for dim in others if dim not in long]), next(iter(long), None)


def _notes(raster: ArrayRaster) -> Iterator[Note]:
    if raster.chunks and not raster.chunks_fit:
        yield Note(
            f"{raster.name}'s chunks are too large to hold and are computed again for each part, "
            "which is slow; open it in chunks of about 1,024 pixels a side.",
            "large-chunks",
        )
    if raster.pixels.dtype.kind == "f" and any((b.scale, b.offset) != (1, 0) for b in raster.bands):
        doubt = f"{raster.name} holds floats, which were scaled as its attributes say"
        yield warning(
            f"{doubt}; if they are scaled already, remove scale_factor and add_offset.",
            "scale-doubtful",
        )


def nodata_of(about: Mapping[str, Any]) -> float | None:
    found = (about[key] for key in _NODATA_KEYS if about.get(key) is not None)
    return next((float(np.ravel(value)[0]) for value in found), None)


def _time_dim(variables: Sequence[Any]) -> str | None:
    def own(variable: Any) -> str | None:
        dated = (d for d in variable.dims if d in ("time", "date") or variable[d].dtype.kind == "M")
        # Without a dimension of bands, the groups themselves serve as bands.
        has_bands = sum(size > 1 for size in variable.shape) > 3
        return next(dated, None) or next(
            (d for d in variable.dims if has_bands and d in _GROUPS), None
        )

    if len(times := set(map(own, variables))) > 1:
        raise UnsuitableError(
            "Only some variables of the Dataset have dates; leave out the others."
        )
    return times.pop()


def _days(times: Any, name: str) -> list[date]:
    values = np.asarray(times)
    if day_of := _GROUPS.get(times.name):
        with suppress(LookupError, TypeError, ValueError):
            return [*map(day_of, values.tolist())]
    days = [parse_date(str(value)[:10]) if values.dtype.kind in "MOU" else None for value in values]
    if None in days:
        raise UnsuitableError(
            f"{name} has no dates along {times.name}; give them with assign_coords."
        )
    return [day for day in days if day]


def _bands(variable: Any, dim: str | None, earlier: int, among: bool, name: str) -> list[Band]:
    """The bands of one variable, which may stand `among` others."""
    count, about = variable.sizes[dim] if dim else 1, variable.attrs
    key = dim or "band"
    labels = np.atleast_1d(variable[key]).tolist() if key in variable.coords else []
    each = partial(_for_each_band, count, labels)
    scales = each(about.get("scales", about.get("scale_factor", 1.0)), np.nan)
    offsets = each(about.get("offsets", about.get("add_offset", 0.0)), np.nan)
    if not (np.isfinite([*scales, *offsets]).all() and all(scales)):
        raise UnsuitableError(
            f"{name} has no usable scale and offset for each band; fix its attributes."
        )
    names, bands = _names(variable, count, labels, among), []
    rows = zip(names, each(about.get("units"), ""), scales, offsets, strict=True)
    for number, (title, unit, scale, offset) in enumerate(rows, earlier + 1):
        title = " ".join(str(title or "").split())
        named = not is_positional(title)
        described = meaning_of(title), str(unit or "") or None, float(scale), float(offset)
        bands.append(Band(title if named else str(number), number, named, *described))
    return bands


def _names(variable: Any, count: int, labels: list[Any], among: bool) -> list[Any]:
    if len(labels) == count and all(isinstance(label, str) for label in labels):
        return labels
    given = variable.attrs.get("long_name")
    names = _for_each_band(
        count, labels, None if count > 1 and isinstance(given, str) else given, ""
    )
    if among and count > 1:
        return [own or f"{variable.name}_{n}" for n, own in enumerate(names, 1)]
    if count == 1 and not re.fullmatch(r"(?i)None|band_(\d+|data)", str(variable.name)):
        return [variable.name] if among else [names[0] or variable.name]
    return names


def _for_each_band(count: int, labels: list[Any], value: Any, usual: Any) -> list[Any]:
    """rioxarray lists all of a file's bands even in a selection, whose `labels` keep their numbers."""
    if not isinstance(value, tuple | list | np.ndarray):
        return [usual if value is None else value] * count
    if len(set(labels)) == count and set(labels) <= set(range(1, len(value) + 1)):
        return [value[int(label) - 1] for label in labels]
    return list(value) if len(value) == count else [usual] * count
