"""What operations that make one class map from another share."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from rsclust.core.legend import MAX_CODE, Legend, MapClass
from rsclust.formats.vector.digests import digest
from rsclust.report.results import EditReport
from rsclust.run.maps import open_map, survey_maps
from rsclust.run.operation import Files, Operation, Prepared, Work, Written
from rsclust.run.pictures import pictures_with
from rsclust.run.records import PAGE
from rsclust.scenes.class_map import COLLAR, ClassMap, collar_note, require_one_model, share_collar
from rsclust.scenes.pool import ScenePool
from rsclust.scenes.scene import Scene
from rsclust.settings.job import Job
from rsclust.settings.maps import Backdrop
from rsclust.settings.output import Output
from rsclust.settings.reading import MapReading

Editor = Callable[[ClassMap, Scene, Legend], Work]
"""Takes a map, the scene that shows it with any neighbours, and the classes of all the maps."""


class Edit(Operation):
    """All maps share one legend, so that a class missing from one tile changes nothing in it.

    `change` is the table or settings, which with the maps' model make the identity.
    """

    reads_imagery = False
    records: Sequence[str] = (PAGE,)
    change: object

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.open = partial(open_map, job[MapReading], False)
        if Output not in job.given:
            job[Backdrop].refuse("is shown in the page, which needs an Output", "imagery")

    def editor(self, first: ClassMap, legend: Legend, fills: list[float]) -> Editor:
        """It must pickle. `fills` are the undeclared nodata values that any of the maps holds."""
        raise NotImplementedError

    def prepare(self, pool: ScenePool) -> Prepared:
        (maps, faults), reading = survey_maps(pool, self.open), self.job[MapReading]
        self.unreadable = set(faults)
        require_one_model(models := {seen.model for seen in maps}, "The maps")
        fills = sorted({fill for seen in maps for fill in seen.fills})
        codes, nodata = {code for seen in maps for code in seen.present}, reading.nodata
        if share_collar(maps):
            self.open = partial(open_map, reading, True)
            codes, nodata = codes - {COLLAR}, (*(nodata or ()), COLLAR)
            self.notes += [collar_note("the maps")] if len(pool) > 1 else []
        with pool[min(set(range(len(pool))) - set(faults))].open(self.open) as first:
            assert isinstance(first, ClassMap)
            self.notes += first.pool((seen.names, seen.colours) for seen in maps)
            editor = self.editor(first, legend := first.legend(codes), fills)
            layout = editor(first, first, legend).layouts[0]
        # Empty values are left out, so that folders without them keep their options.
        options = digest((layout.legend, *filter(None, [nodata, fills])))
        identity = digest((self.change, models))
        return self.prepared(partial(_editing, editor, legend), layout, identity, options)

    def report(self, written: Written) -> Files:
        summary, job = written.summary, self.job
        report = EditReport(map=written.record.output, classes=summary.classes, notes=summary.notes)
        pictures = pictures_with(job[Backdrop].imagery, written.counts["map"], written.engine)
        yield PAGE, report.html(pictures, job.command)
        return report


def legend_like(raster: ClassMap, classes: Sequence[MapClass]) -> Legend:
    """These classes, with the map's own nodata if it has one that is none of them."""
    new = Legend.of(classes, raster.holds_clusters)
    keeps = raster.missing <= MAX_CODE and raster.missing not in new.codes
    return Legend(new.classes, raster.missing, new.clusters) if keeps else new


def _editing(editor: Editor, legend: Legend, scene: Scene, own: Any, detailed: bool) -> Work:
    return editor(own, scene, Legend(legend.classes, own.missing, legend.clusters))
