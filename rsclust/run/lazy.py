"""A chunked DataArray's map, whose blocks Dask asks for in place of the runner's loop."""

import threading
import uuid
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from rsclust.core.errors import Caution, RsclustWarning
from rsclust.core.grid import Window
from rsclust.core.heap import release_freed_memory
from rsclust.fitting.opening import no_valid_pixels
from rsclust.formats.crs import pixel_offset
from rsclust.readers.arrays import ArraySource, array_source
from rsclust.readers.labelled import axes_for
from rsclust.report.batch import TileRecord
from rsclust.run.labelled import data_array
from rsclust.run.operation import Operation, process
from rsclust.run.summary import summarise
from rsclust.scenes.blocks import engine_for
from rsclust.scenes.pool import ScenePool
from rsclust.scenes.request import refuse_unused
from rsclust.scenes.scene import Scene
from rsclust.settings.job import Job
from rsclust.settings.reading import Reading


class _Blocks:
    """An operation at work on an array. On a cluster, each worker opens the array again."""

    def __init__(self, operation: Operation, data: Any, position: int) -> None:
        self.operation, self._data, self._position = operation, data, position
        self.source: ArraySource = array_source(data)
        self.scene: Scene = operation.open([self.source])
        self.planes = sorted({a.number - 1 for item in self.scene.plan.items for a in item.assets})
        offset = pixel_offset(self.source.cube.grid, self.scene.grid)
        self.is_resampled, self.offset = offset is None, offset or (0, 0)
        self.when_whole: Callable[[], None] | None = None
        self.job: Job | None = None  # A mask in memory lasts as long as its job.
        self._done: set[Window] = set()
        self._area, self._lock, self._token = 0, threading.Lock(), uuid.uuid4().hex

    def begin(self) -> None:
        self.work = self.operation.begin(self.scene, self.scene, False)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopened, (self.operation, self._data, self._position, self._token)

    def __dask_tokenize__(self) -> str:
        return self._token

    def __call__(self, pixels: np.ndarray | None, window: Window) -> np.ndarray:
        """`pixels` are the used planes in the window and its halo, as far as the scene goes."""
        grown = window.grown(self.operation.halo)
        held = grown.overlap(self.scene.grid.window).moved(*self.offset)
        planes = [] if pixels is None else self.planes
        with self.source.cube.holding(held, planes, np.empty(0) if pixels is None else pixels):
            values = self.work.compute(window, self.scene.read(grown))[self._position]
        release_freed_memory()
        with self._lock:
            self._area += window.size * (fresh := window not in self._done)
            self._done.add(window)
            last = fresh and self._area == self.scene.grid.window.size
        if last and self.when_whole:
            try:
                self.when_whole()
            except Exception:
                self._done, self._area = set(), 0  # A second try must fail too.
                raise
        return values


_reopened_blocks: dict[str, _Blocks] = {}


def _reopened(operation: Operation, data: Any, position: int, token: str) -> _Blocks:
    if (blocks := _reopened_blocks.get(token)) is None:
        blocks = _Blocks(operation, data, position)
        blocks.begin()
        _reopened_blocks.clear()
        _reopened_blocks[token] = blocks
    return blocks


class _Nowhere:
    def write(self, window: Window, values: np.ndarray) -> None:
        """Only the verdict on the scene is wanted."""

    def finish(self, counts: dict[int, int]) -> None:
        """Nothing was kept."""


def run_lazily(
    operation: Operation, data: Any, position: int, job: Job, in_doubt: Callable[[Scene], bool]
) -> Any:
    """The operation's raster at `position`, as a chunked DataArray with notes in its encoding.

    A scene `in_doubt` is worked through and judged now. Any other is judged by its last chunk.
    """
    with engine_for(job) as engine:
        refuse_unused(job[Reading], [array_source(data)], batch=False)
        blocks = _Blocks(operation, data, position)
        scene, blocks.job = blocks.scene, job
        operation.prepare(ScenePool([], engine))
        blocks.begin()
        record = TileRecord(input=scene.name, output="map.tif", status="done")
        notes = [*scene.notes]

        def judge_whole() -> None:
            blocks.work.finish(record)
            for note in [*scene.closing_notes(), *operation.verdict(record)]:
                notes.append(note)
                if isinstance(note, Caution):
                    warnings.warn(str(note), RsclustWarning, stacklevel=2)

        if in_doubt(scene):
            process(operation, scene, scene, lambda *_: nullcontext(_Nowhere()), engine, record)
            notes = summarise(operation, [record], record.output).notes
            notes += [Caution(no_valid_pixels(scene))] if record.status == "empty" else []
        else:
            blocks.when_whole = judge_whole
    blocks.source.cube.close()
    release_freed_memory()
    layout = blocks.work.layouts[position]
    pixels = _chunks(blocks, () if layout.legend else (len(layout.names),), layout.dtype)
    about = layout.legend, layout.written_tags, layout.names
    result = data_array(pixels, scene.grid, axes_for(data), *about)
    result.encoding["notes"] = notes
    return result


def _chunks(blocks: _Blocks, bands: tuple[int, ...], dtype: str) -> Any:
    import dask.array
    from dask.array.overlap import ensure_minimum_chunksize, overlap

    cube, whole, halo = blocks.source.cube, blocks.scene.grid.window, blocks.operation.halo
    sizes: Sequence[tuple[int, ...]]
    given = []
    if cube.chunks_fit and not blocks.is_resampled and 2 * halo <= min(whole.shape):
        pixels = cube.pixels[whole.moved(*blocks.offset).within(cube.grid.window)]
        pixels = pixels if len(blocks.planes) == len(pixels) else pixels[blocks.planes]
        wanted = pixels.chunks[1:]
        sizes = [ensure_minimum_chunksize(2 * halo, own) for own in wanted]
        pixels = pixels.rechunk((-1, *sizes))
        # Results are shifted by the halo. With rims from two sides, half as many chunks wait.
        given = [overlap(pixels, dict.fromkeys((1, 2), (0, 2 * halo)), "none") if halo else pixels]
        sizes = [(s[0] + halo, *s[1:-1], s[-1] - halo) if len(s) > 1 else s for s in sizes]
    else:  # Each block fetches its own part of a huge chunk.
        wanted = sizes = dask.array.core.normalize_chunks(cube.block_shape, whole.shape)
    result = dask.array.map_blocks(
        _block,
        *given,
        blocks=blocks,
        sizes=sizes,
        chunks=(*((count,) for count in bands), *sizes),
        drop_axis=0 if given and not bands else None,
        meta=np.empty((0,) * (len(bands) + 2), dtype),
        dtype=dtype,
        name=f"rsclust-{uuid.uuid4().hex}",
    )
    return result.rechunk((*bands, *wanted))


def _block(
    pixels: np.ndarray | None = None,
    *,
    blocks: _Blocks,
    sizes: Sequence[tuple[int, ...]],
    block_id: tuple[int, ...] = (),
) -> np.ndarray:
    (row, column), (heights, widths) = block_id[-2:], sizes
    window = Window(sum(heights[:row]), sum(widths[:column]), heights[row], widths[column])
    return blocks(pixels, window)
