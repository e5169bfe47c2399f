"""What operations that make one class map from another share."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from rsclust.core.block import Block
from rsclust.core.errors import InputError
from rsclust.core.grid import Grid, Window
from rsclust.core.legend import Legend
from rsclust.core.objects import is_array
from rsclust.formats.raster.class_names import Colours, Names
from rsclust.formats.raster.gdal import gdal_environment
from rsclust.formats.vector.digests import digest
from rsclust.operations.map_pictures import folder_pictures, imagery_files, pictures_with
from rsclust.readers.arrays import class_path
from rsclust.readers.source import Inputs, Source
from rsclust.report.records import Pictures
from rsclust.report.results import EditReport
from rsclust.run.operation import Operation, Outcome, Work
from rsclust.run.records import PAGE
from rsclust.run.runner import run
from rsclust.run.tally import listed_codes, mark_seen
from rsclust.run.thumbnail import Thumbnail
from rsclust.scenes.blocks import Engine
from rsclust.scenes.class_map import MODEL_TAG, ClassRaster, pool_classes
from rsclust.scenes.map_fill import COLLAR, collar_note
from rsclust.scenes.pool import ScenePool
from rsclust.scenes.scene import Scene
from rsclust.settings.job import Job
from rsclust.settings.maps import Backdrop
from rsclust.settings.output import Execution, Output
from rsclust.settings.reading import MapReading


class _Seen(NamedTuple):
    codes: list[int]
    model: str | None
    names: Names
    colours: Colours
    fills: set[float]


class Edit(Operation):
    """All maps share one legend, so that a class missing from one tile changes nothing in it.

    `change` is the table or settings, which with the maps' model make the identity. `fills` are
    the undeclared nodata values that any of the maps holds.
    """

    reads_imagery = False
    records: Sequence[str] = (PAGE,)
    change: object

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._nodata, self._search = job[MapReading].nodata, not job[MapReading].no_fill_search
        self.fills: list[float] = []
        self._command, self._imagery = job.command, job[Backdrop].imagery
        self._threads = job[Execution]
        if Output not in job.given:
            job[Backdrop].refuse("is shown in the page, which needs an Output", "imagery")
        with gdal_environment():
            self.own_inputs = imagery_files(self._imagery)

    def run(self, maps: Inputs, job: Job) -> Any:
        with class_path(maps, "map", 0) if is_array(maps) else nullcontext(maps) as paths:
            return run(self, paths, job)

    def edit(self, raster: ClassRaster, scene: Scene, legend: Legend) -> Work:
        """`scene` shows the raster with any neighbours, and `legend` has all the maps' classes."""
        raise NotImplementedError

    def open(self, sources: Sequence[Source]) -> ClassRaster:
        if len(sources) > 1:
            raise InputError("-o takes one map; give several to --out-dir.")
        return ClassRaster(sources[0].place, self._nodata, self._search)

    def prepare(self, scenes: ScenePool) -> None:
        answers = dict(scenes.visit("Reading", self.open, _look, dict.fromkeys(range(len(scenes)))))
        seen = {n: answer for n, answer in answers.items() if not isinstance(answer, Exception)}
        if not seen:
            raise next(answer for answer in answers.values() if isinstance(answer, Exception))
        if len(models := {answer.model for answer in seen.values()}) > 1:
            raise InputError(
                "The maps come from different models, whose codes differ in meaning; edit each set "
                "on its own."
            )
        self.fills = sorted({fill for answer in seen.values() for fill in answer.fills})
        codes = {code for answer in seen.values() for code in answer.codes}
        if COLLAR in self.fills and self._nodata != "none":
            # A tile may hold too little of the collar to show that it is one.
            self._nodata = (*(self._nodata or ()), COLLAR)
            if len(scenes) > 1:
                self.notes.append(collar_note("the maps"))
            codes.discard(COLLAR)
        with scenes[min(seen)].open(self.open) as first:
            assert isinstance(first, ClassRaster)
            self.notes += pool_classes(first, list(seen.values()))
            self.legend = first.legend(first.listed(codes))
            self.layout = self.edit(first, first, self.legend).layouts[0]
        # Without nodata to tell of, the options stay those of the folders of 0.1.0.
        options = self.layout.legend, *filter(None, [self._nodata, self.fills])
        self.identity, self.options = digest((self.change, models)), digest(options)

    def begin(self, scene: Scene, own: Scene, detailed: bool) -> Work:
        assert isinstance(own, ClassRaster)
        work = self.edit(own, scene, Legend(self.legend.classes, own.missing, self.legend.clusters))
        return _Pictured(work, own.grid) if detailed else work

    def folder_pictures(self, maps: Iterable[tuple[str, Grid]], engine: Engine) -> Pictures | None:
        return folder_pictures(list(maps), self._imagery, engine)

    def report(self, outcome: Outcome) -> EditReport:
        report = EditReport(
            map=outcome.name, classes=outcome.summary.classes, notes=outcome.summary.notes
        )
        assert isinstance(outcome.work, _Pictured)
        with Engine(self._threads) as engine:
            pictures = pictures_with(self._imagery, outcome.work.thumbnail, engine)
        page = report.html(pictures, self.name, self._command)
        outcome.publication.write(outcome.records.path(PAGE), page)
        return report


class _Pictured(Work):
    """An edit that keeps a thumbnail of what it writes."""

    def __init__(self, work: Work, grid: Grid) -> None:
        super().__init__(work.layouts, work.compute, work.pixel_bytes)
        legend = work.layouts[0].legend
        assert legend
        self.thumbnail = Thumbnail.of_map(grid, legend.nodata)

    def compute(self, window: Window, block: Block) -> list[np.ndarray]:
        rasters = super().compute(window, block)
        self.thumbnail.add_codes(window, rasters[0])
        return rasters


def _look(raster: Scene, item: None, engine: Engine) -> _Seen:
    """A map's codes and its model. Even one of our maps may have been edited in a GIS."""
    assert isinstance(raster, ClassRaster)
    seen = np.zeros(np.iinfo(raster.dtype).max + 1, bool)

    def look(window: Window, block: Block) -> None:
        mark_seen(seen, raster.codes(block))

    list(engine.map_blocks("Reading", raster, look))
    codes = listed_codes(raster, seen)
    names = {code: raster.names[code] for code in codes if code in raster.names}
    colours = {code: raster.colours[code] for code in codes if code in raster.colours}
    return _Seen(codes, raster.tags.get(MODEL_TAG), names, colours, raster.fills)
