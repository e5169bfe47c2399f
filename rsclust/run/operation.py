"""What a command that makes rasters tells the runner.

An `Operation` stays with the run. It prepares a `Prepared`, which is frozen and goes to any worker.
There, that begins the `Work` on a scene, whose windows can be computed in any order, and twice.
"""

import os
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rsclust.core.block import Block
from rsclust.core.errors import Note
from rsclust.core.grid import Grid, Window
from rsclust.core.paths import is_same_file
from rsclust.formats.publish import Content
from rsclust.formats.raster.geotiff import OutputLayout
from rsclust.readers.source import Source
from rsclust.readers.tiles import Search, Tile
from rsclust.report.batch import Summary, TileRecord
from rsclust.report.viewer import Pictures
from rsclust.run.ledger import FolderState, finished_rasters
from rsclust.run.maps import map_sources
from rsclust.run.pictures import files_read
from rsclust.run.records import MATRIX, MODEL, PAGE, REPORT, SUSPECTS, Records
from rsclust.run.tally import Assessment
from rsclust.scenes.blocks import Engine
from rsclust.scenes.cubes import batch_tiles, scene_sources
from rsclust.scenes.pool import Opener, ScenePool
from rsclust.scenes.request import Request
from rsclust.scenes.scene import Scene
from rsclust.settings.fitting import Reference
from rsclust.settings.job import Job
from rsclust.settings.reading import Reading

Counts = dict[str, Any]
"""What a window tells besides its rasters. The values of all windows are added with `+=`."""

Files = Generator[tuple[Path | str, Content], None, Any]
"""Yields files by path, or by the name of a record, for the runner to write. Returns any report."""


class Work(NamedTuple):
    """`compute` makes a window's values for each of the `layouts`, about `pixel_bytes` a pixel, from
    its block with the halo, and changes nothing. `finish` judges the scene by its summed counts,
    before anything is published."""

    layouts: Sequence[OutputLayout]
    compute: Callable[[Window, Block], tuple[list[np.ndarray], Counts]]
    pixel_bytes: int = 1
    finish: Callable[[Counts, TileRecord], None] | None = None


Begin = Callable[[Scene, Scene, bool], Work]
"""Takes a scene with any neighbours, the scene alone, and whether it gets a report of its own."""


class Prepared(NamedTuple):
    """All that a worker needs, so it pickles.

    `layout` is that of the main raster. A block needs a `halo`. A tile reads that, or any other
    `reach`, from those neighbours whose edges it `accepts`. Rasters of different `identity` never
    share a folder, while a change of `options` only redoes tiles.
    """

    open: Opener
    assessment: Assessment
    reads_imagery: bool
    begin: Begin
    layout: OutputLayout
    identity: str
    options: str
    halo: int = 0
    reach: int | None = None
    accepts: Callable[[Scene, Block], bool] | None = None


class Written(NamedTuple):
    """One scene whose rasters are staged. Its `counts` hold a thumbnail of any "map"."""

    scene: Scene
    prepared: Prepared
    counts: Counts
    record: TileRecord
    summary: Summary
    engine: Engine


class Operation:
    """`open` pickles. `layers` are the paths that were given for further rasters, and `records` name
    what is written beside a single map. One that `has_model` writes that, with reports and a table,
    unless it applies the one at `model_path`."""

    name: str
    open: Opener
    layers: Sequence[str] = ()
    records: Sequence[str] = ()
    reads_imagery, has_model = True, False
    model_path: str | None = None

    def __init__(self, job: Job) -> None:
        self.job, self.assessment = job, Assessment(job[Reference])
        self.notes: list[Note] = []

    def find(self, inputs: Any) -> list[Source]:
        """The sources of the one scene."""
        if not self.reads_imagery:
            return map_sources(inputs)
        ignored = {*map(os.path.realpath, files_read(self.job))}
        return scene_sources(inputs, self.request, Search(True, ignored, finished_rasters))

    def find_tiles(self, search: Search, paths: list[str]) -> list[Tile]:
        """The inputs of a batch."""
        return search.everything(paths)

    def gather(
        self, tiles: list[Tile], named: Collection[str], earlier: Mapping[str, Grid]
    ) -> list[Tile]:
        """A batch's scenes of imagery, as `batch_tiles` makes them of its inputs."""
        tiles, notes = batch_tiles(tiles, self.request, named, earlier)
        self.notes += [*notes, *self.unused_dates(tiles)]
        return tiles

    @property
    def request(self) -> Request:
        """What it asks of imagery, which decides how a cube is gathered."""
        return Request(self.job[Reading])

    def resume(self, records: Records, state: FolderState) -> None:
        """Take over what a folder's earlier runs have settled."""

    def unused_dates(self, tiles: Sequence[Tile]) -> list[Note]:
        """A warning if a cube has outgrown what was resumed."""
        return []

    def prepare(self, pool: ScenePool) -> Prepared:
        """Fit a model or read a table, before any raster is begun."""
        raise NotImplementedError

    def prepared(
        self, begin: Begin, layout: OutputLayout, identity: str, options: str = "", **more: Any
    ) -> Prepared:
        shared = self.open, self.assessment, self.reads_imagery
        return Prepared(*shared, begin, layout, identity, options, **more)

    def models(self, records: Records, state: FolderState) -> Files:
        """What must stand beside the rasters. A batch asks before its first tile, and keeps the
        `state` for a later run."""
        yield from ()

    def notes_on(self, tiles: Sequence[TileRecord]) -> list[Note]:
        """What the records of all scenes say together."""
        return []

    def describe(self, summary: Summary) -> None:
        """Add what only this operation knows."""

    def starter_table(self, summary: Summary, pooled: bool) -> bytes | None:
        """For `recode`, once one scene or a `pooled` batch is counted."""
        return None

    def drawn(self, pictures: Pictures) -> Pictures:
        """Add to a page's map what only this operation knows."""
        return pictures

    def report(self, written: Written) -> Any:
        """What a run on one scene returns, or the `Files` that end with it."""
        raise NotImplementedError

    def targets(self, records: Records) -> tuple[list[Path], list[Path]]:
        """The records that a batch or a model's run is sure to write, and others that an earlier one
        may have left. The model that is being applied stays as it is."""
        model = records.path(MODEL)
        in_use = self.model_path and is_same_file(model, self.model_path)
        needed = [REPORT, PAGE, *([MODEL] if self.has_model and not in_use else [])]
        needed += (name for name in self.records if name not in (REPORT, PAGE))
        spare = [SUSPECTS]
        (needed if self.assessment.wanted else spare).append(MATRIX)
        return [*map(records.path, needed)], [*map(records.path, spare)]


def add_counts(total: Counts, counts: Counts) -> None:
    for name, value in counts.items():
        if name in total:
            total[name] += value
        else:
            total[name] = value
