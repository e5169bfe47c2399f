"""The work on one scene, on whichever thread, process or machine it falls to.

A batch's job only stages its rasters, and the run that holds the folder publishes them.
"""

import shutil
import time
import uuid
from collections import Counter
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from datetime import date
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Protocol

import numpy as np

from rsclust.core.block import Block, count_reasons, trim
from rsclust.core.errors import (
    EmptySceneError,
    InputError,
    Level,
    RemoteError,
    UnsuitableError,
    as_failure,
    warning,
)
from rsclust.core.grid import Window
from rsclust.core.urls import address
from rsclust.fitting.opening import no_valid_pixels
from rsclust.formats.crs import short_crs
from rsclust.formats.ownership import is_our_raster
from rsclust.formats.raster.geotiff import OutputLayout, RasterWriter
from rsclust.formats.remote.fetch import versions_of
from rsclust.readers.source import Source
from rsclust.readers.tiles import legible
from rsclust.report.batch import TileRecord
from rsclust.run.ledger import size_and_time
from rsclust.run.operation import Counts, Prepared, add_counts
from rsclust.run.pictures import Thumbnail
from rsclust.run.tally import Tally
from rsclust.scenes.blocks import Engine
from rsclust.scenes.neighbours import WithNeighbours
from rsclust.scenes.pool import SceneRef
from rsclust.scenes.scene import Scene


class Sink(Protocol):
    """It receives a raster's windows in order."""

    def write(self, window: Window, values: np.ndarray) -> None: ...

    def finish(self, counts: dict[int, int]) -> None: ...


OpenSink = Callable[[int, OutputLayout], AbstractContextManager[Sink]]
Computed = tuple[list[np.ndarray], Counts]


class _Begun:
    """The work on a scene, which a cluster's worker begins anew."""

    def __init__(self, prepared: Prepared, scene: Scene, own: Scene, detailed: bool) -> None:
        self._prepared, self._given = prepared, (prepared, scene, own, detailed)
        self.work = prepared.begin(scene, own, detailed)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return _Begun, self._given

    def __call__(self, window: Window, block: Block) -> Computed:
        prepared = self._prepared
        reasons = prepared.reads_imagery and count_reasons(trim(block.status, prepared.halo))
        rasters, counts = self.work.compute(window, block)
        return rasters, counts | {"left out": reasons or Counter()}


def process(
    prepared: Prepared,
    scene: Scene,
    own: Scene,
    open_sink: OpenSink | None,
    engine: Engine,
    record: TileRecord,
    detailed: bool = False,
    among: int = 0,
) -> Counts:
    """Make one scene's rasters, each into the sink for its position, and fill in its record.

    A tile is one `among` those that share a page.
    """
    own.keep_decoded(False)
    begun = _Begun(prepared, scene, own, detailed)
    work, grid, halo = begun.work, own.grid, prepared.halo
    legend = work.layouts[0].legend
    with ExitStack() as stack:
        crosstab = stack.enter_context(prepared.assessment.crosstab(own))
        tally = legend and Tally(grid, max([*legend.codes, legend.nodata or 0]) + 1, crosstab)
        total: Counts = {"left out": Counter(), "tally": tally}
        sinks = [stack.enter_context(open_sink(*p)) for p in enumerate(work.layouts) if open_sink]

        def count(window: Window, computed: Computed) -> Computed:
            rasters, counts = computed
            if tally:
                counts["tally"] = tally.count(window, rasters[0])
            if legend and (detailed or among):
                counts["map"] = Thumbnail.of_map(
                    grid, legend.nodata, window, rasters[0], among or 1
                )
            return rasters, counts

        blocks = engine.spread_blocks("Writing", scene, begun, count, halo, work.pixel_bytes)
        for window, (rasters, counts) in blocks:
            for sink, values in zip(sinks, rasters, strict=False):
                sink.write(window, values)
            add_counts(total, counts)
        record.notes = own.all_notes()
        if tally and legend:
            sizes = tally.sizes(legend.nodata)
            record.pixels, record.hectares = sizes.pixels, sizes.hectares
            if grid.crs and not tally.areas.known:
                doubt = "Part of the grid lies off the Earth, so hectares are not given."
                record.notes.append(warning(doubt, "area-unknown"))
        for sink in sinks:
            sink.finish(record.pixels)
        record.compared = crosstab.compared() if crosstab else None
    filled = record.pixels if legend else total["left out"].total() < grid.window.size
    record.status, record.left_out = "done" if filled else "empty", dict(total["left out"])
    record.name, record.area_ha, record.counted = own.name, own.area_ha, prepared.assessment.state
    record.height, record.width, record.transform = grid.height, grid.width, grid.transform
    record.crs = short_crs(grid.crs)
    if work.finish:
        work.finish(total, record)
    return total


class Task(NamedTuple):
    """`salt` stands for the options and the neighbours' files, and `versions` for remote ones."""

    scene: SceneRef
    names: list[str]
    salt: str
    neighbours: list[tuple[Source, Window]]
    versions: dict[str, str]
    day: date | None

    def waiting(self) -> TileRecord:
        source, (name, *layers) = self.scene.sources[0], self.names
        path, stamp = legible(source.place), source.fingerprint()
        return TileRecord(
            input=path, output=name, status="waiting", layers=layers, stamp=stamp, date=self.day
        )


class Staged(NamedTuple):
    """A tile's record, the folder in which its rasters wait, and their checksums."""

    record: TileRecord
    attempt: Path
    checksums: dict[Path, str]
    thumbnail: Thumbnail | None = None


class TileWork(NamedTuple):
    prepared: Prepared
    folder: Path
    staging: Path
    cog: bool
    tiles: int

    def stage(self, task: Task, engine: Engine) -> Staged:
        started, source = time.perf_counter(), task.scene.sources[0]
        # A lost cluster job may run twice at once, so every attempt has a folder of its own.
        record, attempt = task.waiting(), self.staging / uuid.uuid4().hex[-14:]
        record.fingerprint, checksums = source.fingerprint(task.salt), dict[Path, str]()
        thumbnail = None
        try:
            attempt.mkdir()
            with task.scene.open(self.prepared.open) as own:
                if files := sorted({*map(address, own.files())} - {*map(address, source.paths)}):
                    record.files, record.fingerprint = files, source.fingerprint(task.salt, files)
                thumbnail = self._write(own, task, Staged(record, attempt, checksums), engine)
                found = versions_of(file for file in own.files() if address(file) in files)
                record.versions = found | task.versions
        except CancelledError:
            raise
        except EmptySceneError as error:
            record.status, record.notes = "empty", [error.note.at(Level.NOTE)]
        except Exception as error:  # Whatever is wrong with one tile, the others go on.
            shutil.rmtree(attempt, ignore_errors=True)
            record = failed(record, error)
            imagery = isinstance(error, InputError) and self.prepared.reads_imagery
            if imagery and not isinstance(error, RemoteError) and is_our_raster(source.paths[0]):
                record.status, record.error = "skipped", "It is an output of rsclust."
                record.error_code = UnsuitableError.code
        record.store_notes()
        record.seconds = round(time.perf_counter() - started, 3)
        return Staged(record, attempt, checksums, thumbnail)

    def _write(self, own: Scene, task: Task, result: Staged, engine: Engine) -> Thumbnail | None:
        prepared, (record, attempt, checksums, _) = self.prepared, result
        staged = [attempt / PurePosixPath(name).name for name in task.names]

        def open_sink(position: int, layout: OutputLayout) -> RasterWriter:
            target = self.folder / task.names[position]
            return RasterWriter(
                staged[position], target, own.grid, layout, self.cog, engine, checksums
            )

        others = [(partial(prepared.open, [source]), at) for source, at in task.neighbours]
        surrounded = others and closing(WithNeighbours(own, others, prepared.accepts))
        with surrounded or nullcontext(own) as scene:
            counts = process(prepared, scene, own, open_sink, engine, record, among=self.tiles)
        if record.status == "empty" and prepared.reads_imagery:
            record.notes.append(no_valid_pixels(own).note.at(Level.NOTE))
        record.output_bytes, record.output_time = size_and_time(staged[0])
        return counts.get("map")


def failed(record: TileRecord, error: Exception) -> TileRecord:
    """Whatever was counted before the failure must not reach the totals."""
    failure = as_failure(error)
    kept = {
        name: getattr(record, name) for name in ("input", "output", "date", "stamp", "fingerprint")
    }
    return TileRecord(status="failed", error=legible(str(failure)), error_code=failure.code, **kept)
