"""One tile's work: a job stages its rasters, and the run that holds the folder publishes them."""

import shutil
import time
import uuid
from concurrent.futures import CancelledError
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from rsclust.core.errors import EmptySceneError, InputError, RemoteError, RsclustError
from rsclust.core.grid import Window
from rsclust.core.urls import address
from rsclust.core.wording import without_secrets
from rsclust.formats.ownership import is_our_raster
from rsclust.formats.raster.geotiff import Layout, RasterWriter
from rsclust.formats.remote.versions import versions_of
from rsclust.readers.source import Source
from rsclust.readers.tiles import legible
from rsclust.report.batch import TileRecord
from rsclust.run.ledger import size_and_time
from rsclust.run.operation import Operation, process
from rsclust.scenes.blocks import Engine
from rsclust.scenes.neighbours import WithNeighbours
from rsclust.scenes.pool import SceneRef
from rsclust.scenes.scene import Scene


def raster_names(operation: Operation, name: str) -> list[str]:
    """`--confidence sure.tif` puts `a.sure.tif` beside `a.tif`."""
    stem = name.removesuffix(".tif")
    return [name, *(f"{stem}.{Path(layer).stem}.tif" for layer in operation.layers)]


class Task(NamedTuple):
    """`salt` stands for the options and the neighbours' files, and `versions` for remote ones."""

    scene: SceneRef
    names: list[str]
    salt: str
    neighbours: list[tuple[Source, Window]]
    versions: dict[str, str]

    def waiting(self) -> TileRecord:
        source, (name, *layers) = self.scene.sources[0], self.names
        place, stamp = legible(source.place), source.fingerprint()
        return TileRecord(input=place, output=name, status="waiting", layers=layers, stamp=stamp)


class Staged(NamedTuple):
    """A tile's record, the folder in which its rasters wait, and their checksums."""

    record: TileRecord
    attempt: Path
    checksums: dict[Path, str]


class TileWork(NamedTuple):
    operation: Operation
    folder: Path
    staging: Path
    cog: bool

    def stage(self, task: Task, engine: Engine) -> Staged:
        started, source = time.perf_counter(), task.scene.sources[0]
        # A lost cluster job may run twice at once, so every attempt has a folder of its own.
        record, attempt = task.waiting(), self.staging / uuid.uuid4().hex
        record.fingerprint, checksums = source.fingerprint(task.salt), dict[Path, str]()
        try:
            attempt.mkdir()
            with task.scene.open(self.operation.open) as own:
                if files := sorted({*map(address, own.files())} - {*map(address, source.paths)}):
                    record.files, record.fingerprint = files, source.fingerprint(task.salt, files)
                self._write(own, task, Staged(record, attempt, checksums), engine)
                found = versions_of(file for file in own.files() if address(file) in files)
                record.versions = found | task.versions
        except CancelledError:
            raise
        except EmptySceneError as error:
            record.status, record.notes = "empty", [str(error)]
        except Exception as error:  # Whatever is wrong with one tile, the others go on.
            shutil.rmtree(attempt, ignore_errors=True)
            record = failed(record, error)
            imagery = isinstance(error, InputError) and self.operation.reads_imagery
            if imagery and not isinstance(error, RemoteError) and is_our_raster(source.paths[0]):
                record.status, record.error = "skipped", "It is an output of rsclust."
        record.seconds = round(time.perf_counter() - started, 3)
        return Staged(record, attempt, checksums)

    def _write(self, own: Scene, task: Task, result: Staged, engine: Engine) -> None:
        operation, (record, attempt, checksums) = self.operation, result
        staged = [attempt / PurePosixPath(name).name for name in task.names]

        def open_sink(position: int, layout: Layout) -> RasterWriter:
            target = self.folder / task.names[position]
            return RasterWriter(
                staged[position], target, own.grid, layout, self.cog, engine, checksums
            )

        others = [(partial(operation.open, [source]), at) for source, at in task.neighbours]
        surrounded = others and closing(WithNeighbours(own, others, operation.accepts_halo))
        with surrounded or nullcontext(own) as scene:
            process(operation, scene, own, open_sink, engine, record)
        record.output_bytes, record.output_time = size_and_time(staged[0])


def failed(record: TileRecord, error: Exception) -> TileRecord:
    """Whatever was counted before the failure must not reach the totals."""
    text = str(error) if isinstance(error, RsclustError | OSError) else without_secrets(repr(error))
    text = (
        "Out of memory; use fewer --threads." if isinstance(error, MemoryError) else legible(text)
    )
    kept = {name: getattr(record, name) for name in ("input", "output", "stamp", "fingerprint")}
    return TileRecord(status="failed", error=text, **kept)
