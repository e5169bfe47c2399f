"""Results as DataArrays. A chunked one gets a lazy map, whose windows are Dask's chunks."""

import threading
import uuid
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from rsclust.core.errors import RsclustWarning, is_warning
from rsclust.core.grid import Grid, Window
from rsclust.core.heap import release_freed_memory
from rsclust.core.legend import Legend
from rsclust.formats.crs import pixel_offset
from rsclust.formats.raster.class_names import colours_tag
from rsclust.formats.raster.geotiff import OutputLayout
from rsclust.readers.array_raster import axes_for
from rsclust.readers.arrays import ArraySource, RasterArray, array_source
from rsclust.readers.coordinates import Axes
from rsclust.report.batch import TileRecord
from rsclust.run.operation import Counts, Operation, Prepared, add_counts
from rsclust.run.runner import summary_of
from rsclust.run.tasks import process
from rsclust.scenes.blocks import engine_for
from rsclust.scenes.pool import ScenePool
from rsclust.scenes.request import refuse_unused
from rsclust.scenes.scene import Scene
from rsclust.settings.reading import Reading


class _Chunks:
    """Computes the raster at `position`. A cluster's worker opens the array again."""

    def __init__(self, prepared: Prepared, source: ArraySource, position: int) -> None:
        self._prepared, self.source, self._position = prepared, source, position
        self.scene = scene = prepared.open([source])
        self.work = prepared.begin(scene, scene, False)
        self.planes = sorted({a.number - 1 for item in scene.plan.items for a in item.assets})
        self.offset = pixel_offset(source.raster.grid, scene.grid)
        self.counted: Callable[[Window, Counts], None] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Chunks, (self._prepared, self.source, self._position)

    def compute(self, sizes: Any, pixels: Any = None, block_id: tuple[int, ...] = ()) -> np.ndarray:
        """`pixels` are the used planes in the chunk's window and halo, as far as the scene goes."""
        (row, column), (heights, widths) = block_id[-2:], sizes
        window = Window(sum(heights[:row]), sum(widths[:column]), heights[row], widths[column])
        grown = window.grown(self._prepared.halo)
        held = grown.overlap(self.scene.grid.window).moved(*self.offset or (0, 0))
        planes = [] if pixels is None else self.planes
        with self.source.raster.holding(held, planes, np.empty(0) if pixels is None else pixels):
            rasters, counts = self.work.compute(window, self.scene.read(grown))
        release_freed_memory()
        if self.counted:
            self.counted(window, counts)
        return rasters[self._position]


def run_lazily(
    operation: Operation, data: Any, position: int, in_doubt: Callable[[Scene], bool]
) -> Any:
    """The operation's raster at `position`, as a chunked DataArray with notes in its encoding.

    A scene `in_doubt` is worked through and judged now. Any other is judged by its last chunk.
    """
    with engine_for(operation.job) as engine:
        refuse_unused(operation.job[Reading], [source := array_source(data)], batch=False)
        chunks = _Chunks(prepared := operation.prepare(ScenePool([], engine)), source, position)
        scene, work = chunks.scene, chunks.work
        record = TileRecord(input=scene.name, output="map.tif", status="done")
        notes, total, done, lock = [*scene.notes], Counts(), set[Window](), threading.Lock()

        def count(window: Window, counts: Counts) -> None:
            with lock:
                add_counts(total, {} if window in done else counts | {"pixels": window.size})
                done.add(window)
                if work.finish and total["pixels"] == scene.grid.window.size:
                    work.finish(total, record)
                    record.notes = scene.all_notes()
                    said = summary_of(operation, prepared, scene, record).notes
                    notes.extend(fresh := [note for note in said if note not in notes])
                    for doubt in (note for note in fresh if is_warning(note)):
                        warnings.warn(doubt, RsclustWarning, stacklevel=2)

        if in_doubt(scene):
            process(prepared, scene, scene, None, engine, record)
            notes = summary_of(operation, prepared, scene, record).notes
        else:
            chunks.counted = count
    source.raster.close()
    release_freed_memory()
    layout = work.layouts[position]
    about = layout.legend, layout.written_tags, layout.names
    result = data_array(_as_dask(chunks, prepared.halo, layout), scene.grid, axes_for(data), *about)
    result.encoding["notes"] = notes
    return result


def _as_dask(chunks: _Chunks, halo: int, layout: OutputLayout) -> Any:
    import dask.array
    from dask.array.overlap import ensure_minimum_chunksize, overlap

    raster, whole, given = chunks.source.raster, chunks.scene.grid.window, []
    if raster.chunks_fit and chunks.offset and 2 * halo <= min(whole.shape):
        pixels = raster.pixels[whole.moved(*chunks.offset).within(raster.grid.window)]
        pixels = pixels if len(chunks.planes) == len(pixels) else pixels[chunks.planes]
        wanted = pixels.chunks[1:]
        sizes = [ensure_minimum_chunksize(2 * halo, own) for own in wanted]
        pixels = pixels.rechunk((-1, *sizes))
        # Results are shifted by the halo. With rims from two sides, half as many chunks wait.
        given = [overlap(pixels, dict.fromkeys((1, 2), (0, 2 * halo)), "none") if halo else pixels]
        sizes = [(s[0] + halo, *s[1:-1], s[-1] - halo) if len(s) > 1 else s for s in sizes]
    else:  # Each window fetches its own part of a huge chunk, or of a scene that is resampled.
        wanted = sizes = dask.array.core.normalize_chunks(raster.block_shape, whole.shape)
    bands, name = () if layout.legend else (len(layout.names),), f"rsclust-{uuid.uuid4().hex}"
    return dask.array.map_blocks(
        _chunk,
        *given,
        # As a task of its own, it reaches each worker once.
        compute=dask.delayed(partial(chunks.compute, sizes), f"{name}-work", traverse=False),
        chunks=(*((count,) for count in bands), *sizes),
        drop_axis=0 if given and not bands else None,
        meta=np.empty((0,) * (len(bands) + 2), layout.dtype),
        dtype=layout.dtype,
        name=name,
    ).rechunk((*bands, *wanted))


def _chunk(pixels: Any = None, compute: Any = None, block_id: tuple[int, ...] = ()) -> np.ndarray:
    return compute(pixels, block_id)


def data_array(
    pixels: Any,
    grid: Grid,
    axes: Axes,
    legend: Legend | None,
    tags: Mapping[str, str],
    names: Sequence[str] = (),
) -> Any:
    """Pixels on `grid`, laid out as the object with these `axes` is. rioxarray writes the
    attributes as tags, from which rsclust reads a map's classes."""
    import xarray

    coordinates = axes.coordinates(grid)
    about: dict[str, Any] = {key: text for key, text in tags.items() if "RSCLUST" in key}
    about |= colours_tag(legend)
    if (nodata := legend.nodata if legend else np.nan) is not None:
        about["_FillValue"] = pixels.dtype.type(nodata)
    if pixels.ndim == 3 and names:
        coordinates["band"], about["long_name"] = list(names), tuple(names)
    dims = ("band", *axes.dims)[-pixels.ndim :]
    result = xarray.DataArray(axes.turned(pixels), coordinates, dims, attrs=about)
    result.name = "class" if legend else None
    if grid.transform:
        result.encoding["grid_mapping"] = "spatial_ref"
    return result


def from_result(array: RasterArray, axes: Axes) -> Any:
    """What is no tag of a file goes into the `encoding`, which arithmetic drops."""
    assert array.grid
    result = data_array(np.asarray(array), array.grid, axes, array.legend, array.tags, array.names)
    for name in ("classes", "unmapped_ha", "accuracy", "notes"):
        result.encoding[name] = getattr(array, name)
    layers = getattr(array, "layers", {}).items()
    result.encoding["layers"] = {name: from_result(layer, axes) for name, layer in layers}
    return result
