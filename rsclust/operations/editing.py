"""What operations that make one class map from another share."""

from collections.abc import Iterable, Sequence

import numpy as np

from rsclust.core.block import Block
from rsclust.core.grid import Grid, Window
from rsclust.core.legend import Legend
from rsclust.formats.raster.gdal import gdal_environment
from rsclust.formats.vector.digests import digest
from rsclust.operations.map_pictures import folder_pictures, imagery_files, pictures_with
from rsclust.readers.source import Inputs, Source
from rsclust.report.records import Pictures
from rsclust.report.results import EditReport
from rsclust.run.maps import map_sources, survey_maps
from rsclust.run.operation import Operation, Outcome, Work
from rsclust.run.records import PAGE
from rsclust.run.thumbnail import Thumbnail
from rsclust.scenes.blocks import Engine
from rsclust.scenes.class_map import (
    COLLAR,
    ClassMap,
    collar_note,
    load_map,
    require_one_model,
    share_collar,
)
from rsclust.scenes.pool import ScenePool
from rsclust.scenes.scene import Scene
from rsclust.settings.job import Job
from rsclust.settings.maps import Backdrop
from rsclust.settings.output import Execution, Output
from rsclust.settings.reading import MapReading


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
        self._reading, self._collar = job[MapReading], False
        self.fills: list[float] = []
        self._command, self._imagery = job.command, job[Backdrop].imagery
        self._threads = job[Execution]
        if Output not in job.given:
            job[Backdrop].refuse("is shown in the page, which needs an Output", "imagery")
        with gdal_environment():
            self.own_inputs = imagery_files(self._imagery)

    def find(self, inputs: Inputs) -> list[Source]:
        return map_sources(inputs)

    def edit(self, raster: ClassMap, scene: Scene, legend: Legend) -> Work:
        """`scene` shows the raster with any neighbours, and `legend` has all the maps' classes."""
        raise NotImplementedError

    def open(self, sources: Sequence[Source]) -> ClassMap:
        return load_map([source.paths[0] for source in sources], self._reading, self._collar)

    def prepare(self, scenes: ScenePool) -> None:
        maps, faults = survey_maps(scenes, self.open)
        require_one_model(models := {seen.model for seen in maps}, "The maps")
        self.fills = sorted({fill for seen in maps for fill in seen.fills})
        codes, nodata = {code for seen in maps for code in seen.present}, self._reading.nodata
        self._collar = share_collar(maps)
        if self._collar:
            codes, nodata = codes - {COLLAR}, (*(nodata or ()), COLLAR)
            self.notes += [collar_note("the maps")] if len(scenes) > 1 else []
        with scenes[min(set(range(len(scenes))) - set(faults))].open(self.open) as first:
            assert isinstance(first, ClassMap)
            self.notes += first.pool((seen.names, seen.colours) for seen in maps)
            self.legend = first.legend(codes)
            self.layout = self.edit(first, first, self.legend).layouts[0]
        # Empty values are left out, so that folders without them keep their options.
        options = self.layout.legend, *filter(None, [nodata, self.fills])
        self.identity, self.options = digest((self.change, models)), digest(options)

    def begin(self, scene: Scene, own: Scene, detailed: bool) -> Work:
        assert isinstance(own, ClassMap)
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
