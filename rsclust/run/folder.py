"""The folder as a destination: many scenes, safe to kill and to run again."""

import os
import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from datetime import date
from itertools import chain
from pathlib import Path

from rsclust.core.errors import (
    ExistsError,
    MissingInputError,
    Note,
    OptionError,
    ProtectedError,
    warning,
)
from rsclust.core.grid import Grid, Window
from rsclust.core.urls import address, is_remote
from rsclust.core.wording import some_of
from rsclust.formats.ownership import not_ours
from rsclust.formats.raster.file import RASTER_SIDECARS
from rsclust.formats.remote.fetch import versions_of
from rsclust.formats.vector.digests import digest
from rsclust.readers.find import paths_of
from rsclust.readers.source import Inputs
from rsclust.readers.stac.items import StacItem
from rsclust.readers.tiles import Search, Tile, output_names, require_present
from rsclust.report.batch import BatchReport
from rsclust.run.cluster import cluster_at
from rsclust.run.folder_update import FolderUpdate, publish_report, recount_and_draw
from rsclust.run.ledger import BatchFolder, claim_folder, finished_rasters, read_ledger
from rsclust.run.operation import Operation
from rsclust.run.overlap import DATE_LAYER, settle_overlap
from rsclust.run.pictures import files_read
from rsclust.run.processes import Processes, processes_for
from rsclust.run.records import MODEL, REPORT
from rsclust.run.tasks import Task, TileWork
from rsclust.scenes.blocks import Engine
from rsclust.scenes.neighbours import neighbours_of
from rsclust.scenes.pool import ScenePool, SceneRef
from rsclust.scenes.request import refuse_unused
from rsclust.scenes.scene import Scene
from rsclust.settings.fields import Role, Settings
from rsclust.settings.output import Output
from rsclust.settings.reading import MapReading, Normalizing, Reading
from rsclust.upgrade.folders import is_released_and_unchanged


def to_folder(operation: Operation, inputs: Inputs, engine: Engine) -> BatchReport:
    started, job, paths = time.perf_counter(), operation.job, paths_of(inputs)
    output = job[Output]
    report = BatchReport(command=job.command, method=operation.name, folder=str(output.out_dir))
    read = [*files_read(job), *filter(None, [operation.model_path])]
    if not (tiles := _find_tiles(operation, paths, report.folder, read)):
        said = f"{some_of([*map(address, paths)])} holds no scene; check the path."
        if not output.resume:
            raise MissingInputError(said)
        report.notes = [Note(said, "missing-input")]
        # With its model, a folder can still give its totals and forget its failures.
        if not (operation.has_model and Path(report.folder, MODEL).exists()):
            return report
        operation.notes += report.notes
    else:
        refuse_unused(job[Reading], [tile.source for tile in tiles], batch=True)
    _require_area_files(job[Reading], job[MapReading])
    with claim_folder(report.folder) as folder:
        if output.resume:
            operation.resume(folder.records, folder.memo)
        if operation.reads_imagery:
            grids = {t.input: t.grid for t in folder.tiles.values() if not output.overwrite}
            tiles = operation.gather(tiles, {*map(os.path.realpath, paths)}, grids)
        sources = [tile.source for tile in tiles]
        days = settle_overlap(folder, output, paths, sources, operation.reads_imagery)
        count = 0 if output.scheduler else processes_for(sources, read, engine.threads)
        earlier = {} if output.overwrite else folder.names_by_input(sources)
        names = [_raster_names(operation, name) for name in output_names(tiles, earlier)]
        if folder.recorded:
            read += (file for source in sources for file in source.files())
        _check_folder(folder, operation, [name for own in names for name in own], read, output)
        refs = [SceneRef([tile.source], tile.relative) for tile in tiles]
        connection = output.scheduler and cluster_at(output.scheduler, folder.staging)
        update = pictures = None
        try:
            with (
                connection or nullcontext() as cluster,
                ScenePool(refs, engine, cluster, Processes(count, operation.__module__)) as pool,
            ):
                if served := versions_of(_named(operation.assessment.settings)):
                    operation.assessment.state = digest([operation.assessment.state, served])
                update = FolderUpdate(folder, operation, operation.prepare(pool))
                update.notes += _unfinished_inputs(paths)
                tasks = _tasks(pool, names, days, update)
                work = TileWork(
                    update.prepared, folder.path, folder.staging, output.cog, len(names)
                )
                update.publish(
                    {own[0] for own in names}, tasks, pool.map("Tiles", work.stage, tasks)
                )
            pictures = recount_and_draw(update, engine)
        finally:
            # Even an interrupted run leaves a report, from which the next one resumes.
            if update and update.begun:
                report.seconds = round(time.perf_counter() - started, 3)
                publish_report(report, update, pictures)
    return report


def _raster_names(operation: Operation, name: str) -> list[str]:
    """`--confidence sure.tif` puts `a.sure.tif` beside `a.tif`."""
    stem = name.removesuffix(".tif")
    return [name, *(f"{stem}.{Path(layer).stem}.tif" for layer in operation.layers)]


def _find_tiles(
    operation: Operation, paths: list[str], out_dir: str, read: list[str]
) -> list[Tile]:
    folder = os.path.realpath(out_dir)
    ignored = {folder, *map(os.path.realpath, read)}
    tiles = operation.find_tiles(Search(operation.reads_imagery, ignored, finished_rasters), paths)
    found = [tile.source.place for tile in tiles]
    for path in (*paths, *sorted(set(map(os.path.dirname, found))), *filter(os.path.islink, found)):
        if not is_remote(path) and (os.path.realpath(path) + os.sep).startswith(folder + os.sep):
            raise ProtectedError(f"The input {path} lies in --out-dir; write to another folder.")
    return tiles


def _require_area_files(*groups: Settings) -> None:
    """Every tile would fail by itself. A name such as `NETCDF:cube.nc:SCL` is GDAL's to judge."""
    files = (group.files(Role.INPUT) for group in groups)
    for path in (
        p for own in files for name in ("aoi", "exclude", "mask") for p in own.get(name, ())
    ):
        if not re.match(r"\w{2,}:|/vsi", path):
            require_present(path.partition("::")[0])


def _unfinished_inputs(paths: list[str]) -> Iterator[Note]:
    for path in filter(os.path.isdir, paths):
        tiles = ledger.tiles if (ledger := read_ledger(Path(path))) else []
        if left := [tile.output for tile in tiles if tile.status in ("failed", "waiting")]:
            yield warning(
                f"The batch {path} has not finished {some_of(left)}, which are left out.",
                "batch-unfinished",
            )


def _check_folder(
    folder: BatchFolder, operation: Operation, rasters: list[str], read: list[str], output: Output
) -> None:
    """Refuse, before any work, a run that would have to touch an input or a user's file."""
    if not folder.recorded and (report := folder.records.path(REPORT)).exists():
        raise ProtectedError(
            f"{report} is damaged or is not a batch's, so no file here is known to be rsclust's; "
            "empty the folder, or write to another."
        )
    needed, spare = ([path.name for path in paths] for paths in operation.targets(folder.records))
    kept = {MODEL} - set(needed) if operation.has_model else set()
    needed += ["mosaic.vrt", *[f"mosaic{DATE_LAYER}"] * (folder.memo.overlap == "newest"), *rasters]
    claims = Counter(name.casefold() for name in needed)
    if twice := [name for name in needed if claims[name.casefold()] > 1]:
        raise OptionError(f"{folder.path / twice[0]} is named for two outputs; rename one.")
    touched = {*claims, *(name.casefold() for name in folder.recorded)} - kept
    inside = os.path.realpath(folder.path) + os.sep
    for path in read:
        real = os.path.realpath(path)
        name = real.removeprefix(inside).replace(os.sep, "/").casefold()
        if real.startswith(inside) and name in touched:
            raise ProtectedError(f"{path} is an input of this run; write to another folder.")
    if not (output.resume or output.overwrite):
        wanted = {*needed, *spare}
        for entry in sorted(folder.path.iterdir()):
            name = entry.name.removesuffix(next(filter(entry.name.endswith, RASTER_SIDECARS), ""))
            if name in wanted or re.fullmatch(r"mosaic-\d+\.vrt", name):
                remedy = "add --resume to continue, or --overwrite to start again"
                error = ExistsError(f"{entry} already exists; {remedy}.")
                raise error if folder.recorded or name not in needed else not_ours(entry)
    for target in (folder.path / name for name in needed):
        if os.path.lexists(target) and not folder.owns(target):
            raise not_ours(target)


def _grid_of(scene: Scene, item: None, engine: Engine) -> Grid:
    return scene.grid


def _tasks(
    pool: ScenePool, names: Sequence[list[str]], days: Sequence[date | None], update: FolderUpdate
) -> list[Task]:
    """The tiles to do: with --resume, those that are new or whose input, options or neighbours
    have changed."""
    job, prepared, folder = update.operation.job, update.prepared, update.folder
    output, sources, tasks = job[Output], [ref.sources[0] for ref in pool], []
    near: dict[int, list[tuple[int, Window]]] = {}
    if reach := (prepared.halo if prepared.reach is None else prepared.reach):
        found = pool.visit("Surveying", prepared.open, _grid_of, dict.fromkeys(range(len(pool))))
        near = neighbours_of([g if isinstance(g, Grid) else None for _, g in found], reach)
    if folder.memo.overlap == "newest":  # Or each arrival would redo the scenes of other dates.
        near = {n: [pair for pair in own if days[pair[0]] == days[n]] for n, own in near.items()}
    states = [source.fingerprint() for source in sources] if near else []
    named = _named(job[Reading], job[Normalizing])
    # A STAC Item stands for itself, while the search that holds it differs each time.
    paths = [
        [path for part in source.parts if not isinstance(part, StacItem) for path in part.paths]
        for source in sources
    ]
    earlier = [folder.tiles[own[0]] for own in names if output.resume and own[0] in folder.tiles]
    versions = versions_of(chain(*(tile.versions for tile in earlier), named, *paths))
    if unknown := sorted({url for tile in earlier for url in tile.versions if not versions[url]}):
        said = f"The server did not say if {some_of(unknown)} changed, so it counts as the same."
        update.notes.append(Note(said, "version-unknown"))
    for number, (source, own) in enumerate(zip(sources, names, strict=True)):
        around, old = near.get(number, []), folder.tiles.get(own[0])
        salt = f"{prepared.options} {output.cog} {[states[n] for n, _ in around]}"
        read = chain(named, paths[number], *(paths[n] for n, _ in around))
        served = {address(path): versions[address(path)] for path in filter(is_remote, read)}
        intact = output.resume and old and folder.edits(old) is not None
        if old and intact and _same(old.versions, versions):
            state = source.fingerprint(salt, old.files)
            others = (sources[n] for n, _ in around)
            if is_released_and_unchanged(old, source, others, prepared.options, job):
                old.fingerprint = state
            layers = (folder.path / name for name in own[1:] if old.output_bytes)
            if old.fingerprint == state and all(map(os.path.exists, layers)):
                old.input, old.stamp = source.place, old.stamp or source.fingerprint()
                old.date = days[number]
                urls = (*old.versions, *served)
                old.versions = {url: old.versions.get(url) or versions[url] for url in urls}
                continue
        beside = [(sources[n], at) for n, at in around]
        tasks.append(Task(pool[number], own, salt, beside, served, days[number]))
    return tasks


def _named(*groups: Settings) -> list[str]:
    named = (paths for group in groups for paths in group.files(Role.INPUT).values())
    return [path.partition("::")[0] for paths in named for path in paths]


def _same(before: dict[str, str], now: dict[str, str]) -> bool:
    return all(version == now[url] or not (version and now[url]) for url, version in before.items())
