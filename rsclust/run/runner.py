"""The one runner. It alone opens pools, checks targets and publishes."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from rsclust.core.errors import InputError, Level, OptionError
from rsclust.core.grid import Grid, Window
from rsclust.core.paths import with_home
from rsclust.fitting.opening import no_valid_pixels
from rsclust.formats.publish import Publication, publishing
from rsclust.formats.raster.class_names import MODEL_TAG
from rsclust.formats.raster.geotiff import OutputLayout, RasterWriter
from rsclust.readers.arrays import RasterArray
from rsclust.readers.find import paths_of
from rsclust.readers.source import Inputs, Source
from rsclust.report.batch import Summary, TileRecord
from rsclust.run.ledger import FolderState
from rsclust.run.maps import map_paths
from rsclust.run.operation import Operation, Prepared, Written
from rsclust.run.pictures import files_read
from rsclust.run.records import Records
from rsclust.run.replaced import compare_with_replaced
from rsclust.run.summary import summarise
from rsclust.run.tasks import process
from rsclust.scenes.blocks import Engine, engine_for
from rsclust.scenes.class_map import ClassMap, load_map
from rsclust.scenes.pool import ScenePool, SceneRef
from rsclust.scenes.request import refuse_unused
from rsclust.scenes.scene import Scene
from rsclust.settings.job import Job
from rsclust.settings.output import Output
from rsclust.settings.reading import MapReading, Reading

Opened = TypeVar("Opened", bound=Scene)


def run(operation: Operation, inputs: Any) -> Any:
    """The operation's own report for a file, a `BatchReport` for a folder, or a `RasterArray`."""
    if (job := operation.job)[Output].out_dir:
        from rsclust.run.folder import to_folder

        with engine_for(job) as engine:
            return to_folder(operation, inputs, engine)
    with one_scene(operation, inputs) as pool:
        return (_to_file if Output in job.given else _to_memory)(operation, pool)


@contextmanager
def one_scene(operation: Operation, inputs: Any) -> Iterator[ScenePool]:
    job, scheduler = operation.job, operation.job[Output].scheduler
    with engine_for(job) as engine, ExitStack() as stack:
        sources = sources_of(operation, _absolute(inputs) if scheduler else inputs)
        if scheduler:
            from rsclust.run.cluster import cluster_at

            local = (Path(path) for path in sources[0].paths if os.path.exists(path))
            engine.cluster = stack.enter_context(cluster_at(scheduler, next(local, None)))
        yield stack.enter_context(ScenePool([SceneRef(sources)], engine))


def _absolute(inputs: Any) -> Any:
    """A cluster's workers have other current folders."""
    if isinstance(inputs, list | tuple):
        return [*map(_absolute, inputs)]
    is_path = isinstance(inputs, str | os.PathLike) and os.path.exists(paths_of(inputs)[0])
    return os.path.abspath(with_home(inputs)) if is_path else inputs


def sources_of(operation: Operation, inputs: Any) -> list[Source]:
    refuse_unused(operation.job[Reading], sources := operation.find(inputs), batch=False)
    return sources


def run_on_scene(
    function: Callable[[Opened, Job, Engine], Any],
    opener: Callable[[], AbstractContextManager[Opened]],
    job: Job,
) -> Any:
    """For a command that makes no raster. `function` returns its report, or is its `Files`.

    It may write the files that its settings name.
    """
    with engine_for(job) as engine, opener() as scene:
        read = [*scene.files(), *files_read(job)] if job.outputs else []
        with publishing([*map(Path, job.outputs)], read, job.overwrite) as publication:
            report = Records("").write(publication, function(scene, job, engine))
    return _with_moves(report, publication)


def run_on_map(function: Callable[[ClassMap, Job, Engine], Any], maps: Inputs, job: Job) -> Any:
    return run_on_scene(function, lambda: load_map(map_paths(maps), job[MapReading]), job)


def _with_moves(report: Any, publication: Publication) -> Any:
    """Files are moved aside only as the reports appear, so those cannot tell of it."""
    if moves := publication.warnings:
        (report["notes"] if isinstance(report, dict) else report.notes).extend(moves)
        getattr(report, "warnings", []).extend(moves)
    return report


def _to_file(operation: Operation, pool: ScenePool) -> Any:
    output, engine = operation.job[Output], pool.engine
    if output.output is None:
        raise OptionError("There is nowhere to write; add -o MAP.tif or --out-dir DIR.")
    rasters = [_geotiff_path(path) for path in (output.output, *operation.layers)]
    records = Records(f"{rasters[0].with_suffix('')}.")
    with pool[0].open(operation.open) as scene:
        own = [*map(records.path, operation.records)]
        needed, spare = operation.targets(records) if operation.has_model else (own, [])
        read = [*scene.files(), *files_read(operation.job), *filter(None, [operation.model_path])]
        others = [*needed, *spare]
        with publishing(rasters[::-1], read, output.overwrite, others, needed) as publication:

            def open_sink(position: int, layout: OutputLayout) -> RasterWriter:
                staged = publication.staged(target := rasters[position])
                return RasterWriter(
                    staged, target, scene.grid, layout, output.cog, engine, publication.checksums
                )

            prepared = operation.prepare(pool)
            model, used = prepared.layout.tags.get(MODEL_TAG), {*map(os.path.realpath, read)}
            old = records.of_replaced_map(
                rasters[0], model, operation.has_model, publication.ownership
            )
            stale = (path for path in {*old} - {*others} if os.path.realpath(path) not in used)
            publication.include(stale, publication.staged(rasters[0]).parent)
            record = TileRecord(input=scene.name, output=str(rasters[0]), status="waiting")
            counts = process(prepared, scene, scene, open_sink, engine, record, detailed=True)
            if record.status == "empty" and operation.reads_imagery:
                raise no_valid_pixels(scene)
            records.write(publication, operation.models(records, FolderState()))
            summary = summary_of(operation, prepared, scene, record)
            compare_with_replaced(summary, rasters[0], publication.staged(rasters[0]), engine)
            table = operation.starter_table(summary, pooled=False)
            summary.notes += records.write_table(publication, table, prepared.identity)
            written = Written(scene, prepared, counts, record, summary, engine)
            report = records.write(publication, operation.report(written))
    return _with_moves(report, publication)


def _geotiff_path(text: str) -> Path:
    if Path(text).suffix.lower() not in (".tif", ".tiff"):
        raise OptionError(f"{text} would be a GeoTIFF; give it a name that ends in .tif.")
    return Path(text)


def summary_of(
    operation: Operation, prepared: Prepared, scene: Scene, record: TileRecord
) -> Summary:
    summary = summarise(operation, prepared.layout.legend, [record], record.output)
    if summary.error:
        if not (record.compared and record.compared.cells):
            operation.assessment.explain_miss(scene)
        raise InputError.of(summary.error)
    if record.status == "empty" and Output not in operation.job.given:
        summary.notes.append(no_valid_pixels(scene).note.at(Level.WARNING))
    return summary


class _ArraySink:
    def __init__(self, grid: Grid, layout: OutputLayout) -> None:
        self._whole, legend = grid.window, layout.legend
        shape = self._whole.shape if legend else (len(layout.names), *self._whole.shape)
        self.array = array = RasterArray(shape, legend.dtype if legend else layout.dtype)
        array.legend, array.grid, array.tags = legend, grid, layout.written_tags
        array.names = layout.names

    def write(self, window: Window, values: np.ndarray) -> None:
        self.array[window.within(self._whole)] = values

    def finish(self, counts: Mapping[int, int]) -> None:
        """Memory needs no proof."""


def _to_memory(operation: Operation, pool: ScenePool) -> RasterArray:
    arrays: list[RasterArray] = []
    with pool[0].open(operation.open) as scene:

        def open_sink(position: int, layout: OutputLayout) -> nullcontext[_ArraySink]:
            arrays.append((sink := _ArraySink(scene.grid, layout)).array)
            return nullcontext(sink)

        prepared = operation.prepare(pool)
        record = TileRecord(input=scene.name, output="map.tif", status="waiting")
        process(prepared, scene, scene, open_sink, pool.engine, record)
    summary = summary_of(operation, prepared, scene, record)
    for array in arrays:
        for name in ("classes", "unmapped_ha", "accuracy", "notes"):
            setattr(array, name, getattr(summary, name))
    arrays[0].layers = dict(zip(operation.layers, arrays[1:], strict=True))
    return arrays[0]
