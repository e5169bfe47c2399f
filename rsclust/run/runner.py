"""The one runner. It takes an operation to a file, a folder or memory."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from rsclust.core.errors import Caution, InputError
from rsclust.core.grid import Grid, Window
from rsclust.fitting.opening import no_valid_pixels
from rsclust.formats.publish import publishing
from rsclust.formats.raster.geotiff import Layout, RasterWriter
from rsclust.formats.vector.digests import input_files
from rsclust.readers.arrays import RasterArray
from rsclust.readers.find import find_sources
from rsclust.readers.source import Inputs, Source
from rsclust.report.batch import Summary, TileRecord
from rsclust.run.ledger import FolderState
from rsclust.run.operation import Operation, Outcome, process
from rsclust.run.records import Records
from rsclust.run.summary import summarise
from rsclust.scenes.blocks import Engine, engine_for
from rsclust.scenes.pool import ScenePool, SceneRef
from rsclust.scenes.request import refuse_unused
from rsclust.settings.job import Job
from rsclust.settings.output import Output
from rsclust.settings.reading import Reading


def run(operation: Operation, inputs: Inputs, job: Job) -> Any:
    """The operation's own report for a file, a `BatchReport` for a folder, or a `RasterArray`."""
    with engine_for(job) as engine:
        if job[Output].out_dir:
            from rsclust.run.folder import to_folder

            return to_folder(operation, inputs, job, engine)
        with one_scene(inputs, job, engine, operation.find) as scenes:
            return (_to_file if Output in job.given else _to_memory)(operation, scenes, job)


@contextmanager
def one_scene(
    inputs: Inputs, job: Job, engine: Engine, find: Callable[[Inputs], list[Source]] = find_sources
) -> Iterator[ScenePool]:
    sources = find(inputs)
    refuse_unused(job[Reading], sources, batch=False)
    with ScenePool([SceneRef(sources)], engine) as scenes:
        yield scenes


def _to_file(operation: Operation, scenes: ScenePool, job: Job) -> Any:
    output, engine = job[Output], scenes.engine
    if output.output is None:
        raise InputError("There is nowhere to write; add -o MAP.tif or --out-dir DIR.")
    rasters = [_geotiff_path(path) for path in (output.output, *operation.layers)]
    records = Records(f"{rasters[0].with_suffix('')}.")
    with scenes[0].open(operation.open) as scene:
        own = [*map(records.path, operation.records)]
        needed, spare = records.targets(operation) if operation.has_model else (own, [])
        read = [*scene.files(), *input_files(job), *filter(None, [operation.model_path])]
        read += operation.own_inputs
        others = [*needed, *spare]
        with publishing(rasters[::-1], read, output.overwrite, others, needed) as publication:

            def open_sink(position: int, layout: Layout) -> RasterWriter:
                staged = publication.staged(target := rasters[position])
                return RasterWriter(
                    staged, target, scene.grid, layout, output.cog, engine, publication.checksums
                )

            operation.prepare(scenes)
            stale = records.of_replaced_map(rasters[0], operation, read, publication.ownership)
            publication.include(set(stale) - set(others), publication.staged(rasters[0]).parent)
            record = TileRecord(input=scene.name, output=str(rasters[0]), status="waiting")
            work = process(operation, scene, scene, open_sink, engine, record, detailed=True)
            if record.status == "empty" and operation.reads_imagery:
                raise no_valid_pixels(scene)
            operation.stage_records(records, publication, FolderState())
            summary = _summary(operation, record)
            summary.notes += operation.stage_table(records, publication, summary, pooled=False)
            report = operation.report(
                Outcome(record.output, scene, work, summary, records, publication)
            )
    # Files are moved aside only as the reports appear, so those cannot tell of it.
    if isinstance(report, dict):
        return report | {"notes": [*report["notes"], *publication.warnings]}
    report.notes += publication.warnings
    getattr(report, "warnings", []).extend(publication.warnings)
    return report


def _geotiff_path(text: str) -> Path:
    if Path(text).suffix.lower() not in (".tif", ".tiff"):
        raise InputError(f"{text} would be a GeoTIFF; give it a name that ends in .tif.")
    return Path(text)


def _summary(operation: Operation, record: TileRecord) -> Summary:
    summary = summarise(operation, [record], record.output)
    if summary.error:
        raise InputError(summary.error)
    return summary


class _ArraySink:
    def __init__(self, grid: Grid, layout: Layout) -> None:
        self._whole, legend = grid.window, layout.legend
        shape = self._whole.shape if legend else (len(layout.names), *self._whole.shape)
        self.array = array = RasterArray(shape, legend.dtype if legend else layout.dtype)
        array.legend, array.grid, array.tags = legend, grid, layout.written_tags
        array.names = layout.names

    def write(self, window: Window, values: np.ndarray) -> None:
        self.array[window.within(self._whole)] = values

    def finish(self, counts: Mapping[int, int]) -> None:
        """Memory needs no proof."""


def _to_memory(operation: Operation, scenes: ScenePool, job: Job) -> RasterArray:
    sinks: list[_ArraySink] = []
    with scenes[0].open(operation.open) as scene:

        def open_sink(position: int, layout: Layout) -> nullcontext[_ArraySink]:
            sinks.append(_ArraySink(scene.grid, layout))
            return nullcontext(sinks[-1])

        operation.prepare(scenes)
        record = TileRecord(input=scene.name, output="map.tif", status="waiting")
        process(operation, scene, scene, open_sink, scenes.engine, record)
    summary = _summary(operation, record)
    if record.status == "empty":
        summary.notes.append(Caution(no_valid_pixels(scene)))
    result, *layers = arrays = [sink.array for sink in sinks]
    for array in arrays:
        for name in ("classes", "unmapped_ha", "accuracy", "notes"):
            setattr(array, name, getattr(summary, name))
    result.layers = dict(zip(operation.layers, layers, strict=True))
    return result
