"""`assess`: the accuracy and class areas of any class raster."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from rsclust.accuracy.statement import BIASED, Statement, pooled_statement
from rsclust.core.errors import OptionError, warning
from rsclust.fitting.training import collect
from rsclust.formats.raster.class_names import TRAINING_TAG
from rsclust.formats.vector.digests import labels_digest
from rsclust.readers.arrays import RasterLike, held_labels
from rsclust.readers.source import Inputs
from rsclust.report.statement import confusion_csv
from rsclust.report.statement_page import statement_page
from rsclust.run.maps import map_paths
from rsclust.run.operation import Files
from rsclust.run.pictures import Thumbnail, pictures_with
from rsclust.run.runner import run_on_scene
from rsclust.run.summary import class_records
from rsclust.run.tally import Crosstab, count_classes
from rsclust.scenes.blocks import Engine
from rsclust.scenes.class_map import ClassMap, load_map
from rsclust.scenes.label_files import open_labels
from rsclust.scenes.masks import clipped
from rsclust.settings.fitting import Assessing
from rsclust.settings.job import Job
from rsclust.settings.maps import Backdrop
from rsclust.settings.reading import Area, MapReading


def assess(
    class_map: Inputs, job: Job, reference: RasterLike | Sequence[RasterLike] | None = None
) -> Statement:
    if reference is not None:
        job[Assessing].refuse("is given twice", "reference")
    elif (reference := job[Assessing].reference) is None:
        raise OptionError("There is nothing to assess against; add --reference LABELS.")
    if not job[Assessing].html:
        job[Backdrop].refuse("is shown in the page, which needs --html", "imagery")
    # Where 0 is a class of the map, it is one in a reference array too.
    legend, reading = getattr(class_map, "legend", None), job[MapReading]
    unlabelled = -1 if reading.nodata == "none" or (legend and 0 in legend.codes) else None

    @contextmanager
    def opened() -> Iterator[ClassMap]:
        with load_map(map_paths(class_map), reading) as raster:
            paths = held_labels(reference, "reference", unlabelled, raster.grid)
            job.change(Assessing, reference=paths)
            yield raster

    return run_on_scene(_assess, opened, job)


def _assess(raster: ClassMap, job: Job, engine: Engine) -> Files:
    settings, scene, trained = job[Assessing], clipped(raster, job[Area]), None
    with closing(open_labels(scene, settings, "reference")) as labels:
        if settings.training:
            with closing(open_labels(scene, settings, "training")) as training:
                trained = np.unique(collect(training, scene, 0, engine)[0].positions)
        grid, crosstab = scene.grid, Crosstab(labels, scene, trained)
        thumbnail = Thumbnail.of_map(grid, raster.missing, grid.window) if settings.html else None
        classes = count_classes(raster, scene, engine, crosstab, thumbnail)
        if not (compared := crosstab.compared()).cells:
            raise labels.miss(scene)
    statement = pooled_statement([compared], classes, settings.match, labels.strata)
    statement.notes[:0] = [*scene.all_notes(), *classes.edge_notes]
    learnt = set(raster.tags.get(TRAINING_TAG, "").split()) if trained is None else None
    if learnt and learnt.intersection(labels_digest(settings.reference).split()):
        verb = "may have been" if settings.where else "was"
        doubt = f"The map {verb} trained on this reference, {BIASED}."
        statement.notes.append(warning(doubt, "biased-accuracy"))
    statement.notes += raster.zero_notes(classes.pixels[0] > 0)
    if settings.csv:
        yield Path(settings.csv), confusion_csv(statement)
    if settings.html and thumbnail:
        shown = class_records(raster.legend(classes.names), classes.pixels, classes.hectares)
        pictures = pictures_with(job[Backdrop].imagery, thumbnail, engine)
        yield Path(settings.html), statement_page(statement, job.command, shown, pictures)
    return statement
