"""The one batch runner: many scenes into one folder, safe to kill and to run again."""

import os
import shutil
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

from rsclust.core.errors import EmptySceneError, InputError, RsclustError
from rsclust.core.grid import Grid, Window
from rsclust.core.settings import Output
from rsclust.core.version import __version__
from rsclust.io.discovery import Source, discover, output_names
from rsclust.io.georeference import short_crs
from rsclust.io.neighbours import WithNeighbours, lattices, mosaic_xml, neighbours_of, overlapping
from rsclust.io.publish import Publication, check_targets, with_sidecars
from rsclust.io.scene import Scene
from rsclust.io.writer import Layout, is_our_raster
from rsclust.pipeline.batch.folder import BatchFolder, claim_folder, fingerprint, finished_rasters
from rsclust.pipeline.batch.jobs import TileJobs, tile_jobs
from rsclust.pipeline.blocks import Engine
from rsclust.pipeline.job import Job
from rsclust.report.batch import BatchReport, TileRecord
from rsclust.report.run import as_json
from rsclust.report.spreadsheet import confusion_csv


class Maker(Protocol):
    """What a batch does to each scene. It pickles, for a cluster.

    Outputs of different `identity` never share a folder; a change of `options` only redoes tiles.
    `reach` is how far a tile looks into its neighbours.
    """

    identity: str
    options: str
    reach: int
    reads_imagery: bool
    layout: Layout

    def open(self, inputs: Sequence[str]) -> Scene: ...

    def rasters(self, target: Path) -> list[Path]:
        """The rasters of a tile, `target` last."""

    def make(
        self,
        scene: Scene,
        own: Scene,
        target: Path,
        publication: Publication,
        engine: Engine,
        record: TileRecord,
    ) -> None:
        """Stage the rasters and fill in the record. `scene` is `own` with its neighbours."""


class Plan(Protocol):
    """A batch's side in the driving process."""

    method: str

    def prepare(
        self, sources: Sequence[Source], folder: BatchFolder, resume: bool, jobs: TileJobs
    ) -> Maker: ...

    def begin(self, folder: BatchFolder) -> None:
        """Publish what must be in the folder before any tile is."""

    def complete(
        self, report: BatchReport, folder: BatchFolder, publication: Publication
    ) -> None: ...


class _Task(NamedTuple):
    source: Source
    name: str
    salt: str
    neighbours: list[tuple[tuple[str, ...], Window]]


def run_batch(inputs: Sequence[str], plan: Plan, output: Output, job: Job) -> BatchReport:
    assert output.out_dir is not None
    started, folder_path = time.perf_counter(), os.path.realpath(os.path.expanduser(output.out_dir))
    with job.engine() as engine:
        ignored = {folder_path, *map(os.path.realpath, job.other_inputs)}
        sources = discover(inputs, ignored, finished_rasters)
        _check_sources(inputs, sources, folder_path)
        with claim_folder(output.out_dir) as folder:
            earlier = {tile.input: name for name, tile in folder.tiles.items()}
            names = output_names(sources, {} if output.overwrite else earlier)
            _check_folder(folder, names, output, job)
            report = BatchReport(
                version=__version__,
                command=job.command,
                method=plan.method,
                identity="",
                folder=output.out_dir,
            )
            maker = None
            try:
                with tile_jobs(engine, job.execution, output.scheduler) as jobs:
                    prepared = plan.prepare(sources, folder, output.resume, jobs)
                    _start(folder, prepared, names, output, report)
                    plan.begin(folder)
                    maker = prepared
                    tasks = _tasks(sources, names, maker, output.cog, folder, jobs)
                    run = partial(_run_tile, maker, folder.path, folder.staging, output.cog)
                    for record in jobs.map("Tiles", run, tasks):
                        folder.add([record])
                        report.written += record.status in ("done", "empty")
            finally:
                # Even an interrupted run leaves a report, from which the next one resumes.
                if maker:
                    _publish_report(report, folder, plan, maker, started)
    return report


def _check_sources(inputs: Sequence[str], sources: Sequence[Source], folder: str) -> None:
    for path in (*inputs, *(source.place for source in sources)):
        if (os.path.realpath(path) + os.sep).startswith(folder + os.sep):
            raise InputError(f"The input {path} lies in --out-dir; write to another folder.")
    if not sources:
        raise InputError(f"{', '.join(inputs[:3])} holds no scene; check the path.")


def _check_folder(folder: BatchFolder, names: Sequence[str], output: Output, job: Job) -> None:
    records = [folder.records.path(name) for name in ("report.json", "report.html", "model.json")]
    applied = [os.path.realpath(path) for path in job.other_inputs]
    targets = [path for path in records if os.path.realpath(path) not in applied]
    if not output.overwrite:
        unknown = [
            folder.path / name for name in names if name not in folder.tiles or not output.resume
        ]
        # A run that was killed may have written a tile without noting it.
        strangers = (
            path
            for path in unknown
            if path.exists() and not (output.resume and is_our_raster(str(path)))
        )
        records = [path for path in targets if path.exists() and not output.resume]
        if existing := next(iter(records), None) or next(strangers, None):
            remedy = (
                "move it away"
                if output.resume
                else "add --resume to continue, or --overwrite to start again"
            )
            raise InputError(f"{existing} already exists; {remedy}.")
    check_targets([folder.path / name for name in names], job.other_inputs, overwrite=True)


def _start(
    folder: BatchFolder, maker: Maker, names: Sequence[str], output: Output, report: BatchReport
) -> None:
    if output.resume and folder.identity not in ("", maker.identity):
        raise InputError(
            f"{output.out_dir} holds rasters made by another model or edit; choose another folder, "
            "or --overwrite them."
        )
    if output.overwrite:
        kept = folder.tiles if folder.identity == maker.identity else {}
        gone = [
            name for name, tile in folder.tiles.items() if name not in names and tile.output_bytes
        ]
        if not kept:
            every = dict.fromkeys([*folder.tiles, *names])
            extras = [folder.path / name for tile in folder.tiles.values() for name in tile.layers]
            folder.clear(
                [*extras, *(path for name in every for path in maker.rasters(folder.path / name))]
            )
            if gone:
                report.notes.append(
                    f"{len(gone):,} rasters of the earlier model had no input in this run and were "
                    "removed."
                )
        folder.tiles = {name: tile for name, tile in kept.items() if name in gone}
    report.identity = folder.identity = maker.identity


def _survey(maker: Maker, source: Source, engine: Engine) -> Grid | None:
    with suppress(InputError), maker.open(source.inputs) as scene:
        return scene.grid
    return None


def _tasks(
    sources: Sequence[Source],
    names: Sequence[str],
    maker: Maker,
    cog: bool,
    folder: BatchFolder,
    jobs: TileJobs,
) -> list[_Task]:
    """The tiles that are new, or whose input, options or neighbours have changed."""
    near: dict[int, list[tuple[int, Window]]] = {}
    if maker.reach:
        near = neighbours_of(
            list(jobs.map("Surveying", partial(_survey, maker), sources)), maker.reach
        )
    tasks = []
    for number, (source, name) in enumerate(zip(sources, names, strict=True)):
        neighbours = [(sources[other].inputs, window) for other, window in near.get(number, [])]
        salt = fingerprint(
            (path for paths, _ in neighbours for path in paths), f"{maker.options} {cog}"
        )
        old = folder.tiles.get(name)
        if (
            old
            and old.status != "failed"
            and old.fingerprint == fingerprint([*source.inputs, *old.files], salt)
            and folder.is_intact(old)
        ):
            old.input = source.place
        else:
            tasks.append(_Task(source, name, salt, neighbours))
    # A failure is forgotten once its input is no longer given.
    folder.tiles = {
        n: tile for n, tile in folder.tiles.items() if tile.status != "failed" or tile.output_bytes
    }
    return tasks


def _run_tile(
    maker: Maker, folder: Path, staging: Path, cog: bool, task: _Task, engine: Engine
) -> TileRecord:
    started, inputs = time.perf_counter(), task.source.inputs
    record = TileRecord(input=task.source.place, output=task.name, status="done")
    record.fingerprint = fingerprint(inputs, task.salt)
    try:
        with maker.open(inputs) as own:
            _write_tile(maker, own, folder / task.name, staging, cog, task, engine, record)
    except EmptySceneError as error:
        record.status, record.notes = "empty", [str(error)]
    except (RsclustError, OSError, MemoryError) as error:
        stray = isinstance(error, InputError) and maker.reads_imagery and is_our_raster(inputs[0])
        record = TileRecord(
            input=record.input,
            output=task.name,
            status="skipped" if stray else "failed",
            fingerprint=record.fingerprint,
        )
        record.error = "It is an output of rsclust." if stray else str(error) or "Out of memory."
    record.seconds = round(time.perf_counter() - started, 3)
    return record


def _write_tile(
    maker: Maker,
    own: Scene,
    target: Path,
    staging: Path,
    cog: bool,
    task: _Task,
    engine: Engine,
    record: TileRecord,
) -> None:
    inputs, rasters = task.source.inputs, maker.rasters(target)
    if files := sorted(set(own.files()) - set(inputs)):
        record.files, record.fingerprint = files, fingerprint([*inputs, *files], task.salt)
        check_targets(rasters, files, overwrite=True)
    others: list[tuple[Callable[[], Scene], Window]] = [
        (partial(maker.open, paths), at) for paths, at in task.neighbours
    ]
    # A lost cluster job may run twice at once, so every attempt has a folder of its own.
    attempt = staging / uuid.uuid4().hex
    attempt.mkdir()
    try:
        publication = Publication(
            [path for raster in rasters for path in with_sidecars(raster)], cog, attempt
        )
        with closing(WithNeighbours(own, others) if others else own) as scene, publication:
            maker.make(scene, own, target, publication, engine, record)
            record.output_bytes = publication.staged(target).stat().st_size
            target.parent.mkdir(parents=True, exist_ok=True)
            publication.commit()
    finally:
        shutil.rmtree(attempt, ignore_errors=True)
    grid = own.grid
    record.height, record.width, record.transform = grid.height, grid.width, grid.transform
    record.crs = short_crs(grid.crs)
    record.layers = [str(Path(task.name).with_name(raster.name)) for raster in rasters[:-1]]


def _publish_report(
    report: BatchReport, folder: BatchFolder, plan: Plan, maker: Maker, started: float
) -> None:
    from rsclust.report.batch_page import batch_page

    report.tiles = sorted(folder.tiles.values(), key=lambda tile: tile.output)
    written = [tile for tile in report.tiles if tile.output_bytes and folder.is_intact(tile)]
    grids = [Grid(tile.height, tile.width, tile.transform, tile.crs) for tile in written]
    if shared := [written[number].output for number in overlapping(grids)]:
        report.notes.append(
            f"{len(shared):,} tiles overlap others "
            f"({', '.join(shared[:4])}{', ...' * (len(shared) > 4)}), so "
            "the totals count some ground more than once."
        )
    path = folder.records.path
    targets = [*folder.mosaics(), path("confusion.csv"), path("report.html"), path("report.json")]
    with Publication(targets, staging=folder.staging) as publication:
        for number, (members, windows) in enumerate(lattices(grids), 1):
            name = "mosaic.vrt" if number == 1 else f"mosaic-{number}.vrt"
            xml = mosaic_xml(
                grids[members[0]], windows, [written[n].output for n in members], maker.layout
            )
            publication.add(folder.path / name, xml)
            report.mosaics.append(name)
        plan.complete(report, folder, publication)
        report.seconds = round(time.perf_counter() - started, 3)
        if report.accuracy:
            publication.write(path("confusion.csv"), confusion_csv(report.accuracy))
        publication.write(path("report.html"), batch_page(report))
        publication.write(path("report.json"), as_json(report))
        publication.commit()
