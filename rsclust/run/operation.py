"""What a command that makes rasters tells the runner, and the work on one scene."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any, NamedTuple, Protocol

import numpy as np

from rsclust.core.block import Block, count_reasons, trim
from rsclust.core.errors import Caution
from rsclust.core.grid import Grid, Window
from rsclust.formats.crs import short_crs
from rsclust.formats.publish import Publication
from rsclust.formats.raster.geotiff import Layout
from rsclust.readers.find import find_sources
from rsclust.readers.source import Inputs, Source
from rsclust.readers.tiles import Search, Tile
from rsclust.report.batch import Summary, TileRecord
from rsclust.report.records import Pictures
from rsclust.run.assessment import Assessment
from rsclust.run.ledger import FolderState
from rsclust.run.records import Records
from rsclust.run.tally import Counts, Tally
from rsclust.scenes.blocks import Engine
from rsclust.scenes.pool import ScenePool
from rsclust.scenes.scene import Scene
from rsclust.settings.fitting import Reference

Compute = Callable[[Window, Block], list[np.ndarray]]


class Work:
    """An operation at work on one scene. It makes a raster for each of its `layouts`, whose values
    take about `pixel_bytes` for a pixel."""

    def __init__(self, layouts: list[Layout], function: Compute, pixel_bytes: int = 1) -> None:
        self.layouts, self._function, self.pixel_bytes = layouts, function, pixel_bytes

    def compute(self, window: Window, block: Block) -> list[np.ndarray]:
        """Each raster's values in the window, from a block with the halo. Any thread may ask."""
        return self._function(window, block)

    def finish(self, record: TileRecord) -> None:
        """Judge the scene once all of it has been seen, and before anything is published."""


class Outcome(NamedTuple):
    """One scene that was written to the file `name`, whose records are yet to be published."""

    name: str
    scene: Scene
    work: Work
    summary: Summary
    records: Records
    publication: Publication


class Operation:
    """Once prepared it pickles, for a cluster.

    `prepare` sets the `layout` of the main raster, the `halo` that a block needs, and the `reach`
    of a tile into its neighbours. Rasters of different `identity` never share a folder, while a
    change of `options` only redoes tiles. `layers` are the paths that were given for further rasters.
    """

    name: str
    layout: Layout
    identity: str
    options = ""
    halo = reach = 0
    layers: Sequence[str] = ()
    reads_imagery = True
    # One that `has_model` writes a model and reports beside a single map too.
    has_model = False
    model_path: str | None = None
    # One without a model may name `records` to write there.
    records: Sequence[str] = ()
    # Files that it reads besides its scenes and those that the settings name.
    own_inputs: Sequence[str] = ()

    def __init__(self) -> None:
        self.assessment = Assessment(Reference())
        self.notes: list[str] = []

    def find(self, inputs: Inputs) -> list[Source]:
        """The sources of the one scene."""
        return find_sources(inputs, self.reads_imagery)

    def find_tiles(self, search: Search, paths: list[str]) -> list[Tile]:
        """The scenes of a batch."""
        return search.tiles(paths)

    def open(self, sources: Sequence[Source]) -> Scene:
        raise NotImplementedError

    def resume(self, records: Records, memo: FolderState) -> None:
        """Take over what a folder's earlier runs have settled."""

    def prepare(self, scenes: ScenePool) -> None:
        """Fit a model or read a table, before any raster is begun."""

    def accepts_halo(self, neighbour: Scene, edge: Block) -> bool:
        """Whether a tile may borrow these pixels of its neighbour."""
        return True

    def begin(self, scene: Scene, own: Scene, detailed: bool) -> Work:
        """`scene` is `own` with any neighbours. A `detailed` scene gets a report of its own."""
        raise NotImplementedError

    def stage_records(self, records: Records, publication: Publication, memo: FolderState) -> None:
        """Stage what must stand beside the rasters, and add to the memo what a later run needs."""

    def stage_table(
        self, records: Records, publication: Publication, summary: Summary, pooled: bool
    ) -> list[str]:
        """Stage any starter table, once one scene or a `pooled` batch is counted. Returns notes."""
        return []

    def verdict(self, record: TileRecord) -> list[str]:
        """The notes on a scene whose work has finished, where no summary is made."""
        return []

    def describe(self, summary: Summary) -> None:
        """Add what only this operation knows."""

    def folder_pictures(self, maps: Iterable[tuple[str, Grid]], engine: Engine) -> Pictures | None:
        """What a batch's page shows of its maps, which are given by path and grid."""
        return None

    def report(self, outcome: Outcome) -> Any:
        """What a run on one scene returns."""
        raise NotImplementedError


class Sink(Protocol):
    def write(self, window: Window, values: np.ndarray) -> None: ...

    def finish(self, counts: dict[int, int]) -> None: ...


def process(
    operation: Operation,
    scene: Scene,
    own: Scene,
    open_sink: Callable[[int, Layout], AbstractContextManager[Sink]],
    engine: Engine,
    record: TileRecord,
    detailed: bool = False,
) -> Work:
    """Make one scene's rasters, each into the sink for its position, and fill in its record."""
    own.keep_decoded(False)
    work, grid, halo = operation.begin(scene, own, detailed), own.grid, operation.halo
    legend, left_out = work.layouts[0].legend, Counter[str]()
    with ExitStack() as stack:
        crosstab = stack.enter_context(operation.assessment.crosstab(own))
        tally = legend and Tally(grid, max([*legend.codes, legend.nodata or 0]) + 1, crosstab)
        sinks = [stack.enter_context(open_sink(*pair)) for pair in enumerate(work.layouts)]

        def compute(window: Window, block: Block) -> tuple[list[Any], Counts | None, Counter[str]]:
            status = trim(block.status, halo)
            reasons = count_reasons(status) if operation.reads_imagery else Counter()
            rasters = work.compute(window, block)
            return rasters, tally.count(window, rasters[0]) if tally else None, reasons

        blocks = engine.map_blocks("Writing", scene, compute, halo, work.pixel_bytes)
        for window, (rasters, counts, reasons) in blocks:
            for sink, values in zip(sinks, rasters, strict=True):
                sink.write(window, values)
            left_out += reasons
            if tally and counts:
                tally.add(counts)
        record.notes = [*own.notes, *own.closing_notes()]
        if tally and legend:
            sizes = tally.sizes(legend.nodata)
            record.pixels, record.hectares = sizes.pixels, sizes.hectares
            if grid.crs and not tally.areas.known:
                record.notes.append(
                    Caution("Part of the grid lies off the Earth, so hectares are not given.")
                )
        for sink in sinks:
            sink.finish(record.pixels)
        record.compared = crosstab.compared() if crosstab else None
    filled = record.pixels if legend else left_out.total() < grid.window.size
    record.status, record.left_out = "done" if filled else "empty", dict(left_out)
    record.name, record.area_ha, record.counted = own.name, own.area_ha, operation.assessment.state
    record.height, record.width, record.transform = grid.height, grid.width, grid.transform
    record.crs = short_crs(grid.crs)
    record.warnings = [str(note) for note in record.notes if isinstance(note, Caution)]
    work.finish(record)
    return work
