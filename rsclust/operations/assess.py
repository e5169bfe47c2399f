"""`assess`: the accuracy and class areas of any class raster."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from rsclust.accuracy.assessing import pooled_statement
from rsclust.accuracy.statement import Statement
from rsclust.core.errors import Caution, InputError
from rsclust.fitting.training import collect
from rsclust.formats.publish import publishing
from rsclust.formats.raster.class_names import TRAINING_TAG
from rsclust.formats.vector.digests import input_files, labels_digest
from rsclust.operations.map_pictures import imagery_files, pictures_with
from rsclust.readers.arrays import RasterLike, held_labels
from rsclust.readers.source import Inputs
from rsclust.report.statement import confusion_csv, statement_page
from rsclust.run.maps import map_paths
from rsclust.run.summary import class_records
from rsclust.run.tally import Crosstab, count_classes
from rsclust.run.thumbnail import Thumbnail
from rsclust.scenes.blocks import engine_for
from rsclust.scenes.class_map import load_map
from rsclust.scenes.clip import clipped
from rsclust.scenes.label_files import open_labels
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
        raise InputError("There is nothing to assess against; add --reference LABELS.")
    if not job[Assessing].html:
        job[Backdrop].refuse("is shown in the page, which needs --html", "imagery")
    with engine_for(job) as engine, ExitStack() as stack:
        raster = stack.enter_context(load_map(map_paths(class_map), job[MapReading]))
        # Where 0 is a class of the map, it is one in a reference array too.
        legend = getattr(class_map, "legend", None)
        unlabelled = (
            -1 if job[MapReading].nodata == "none" or (legend and 0 in legend.codes) else None
        )
        job.change(
            Assessing, reference=held_labels(reference, "reference", unlabelled, raster.grid)
        )
        settings, scene, trained = job[Assessing], clipped(raster, job[Area]), None
        labels = stack.enter_context(closing(open_labels(scene, settings, "reference")))
        if settings.training:
            with closing(open_labels(scene, settings, "training")) as training:
                trained = np.unique(collect(training, scene, 0, engine)[0].positions)
        targets = [Path(name) for name in (settings.csv, settings.html) if name]
        imagery = job[Backdrop].imagery
        read = [*scene.files(), *input_files(job), *imagery_files(imagery)]
        with publishing(targets, read, settings.overwrite) as publication:
            thumbnail = Thumbnail.of_map(scene.grid, raster.missing) if settings.html else None
            crosstab = Crosstab(labels, scene, trained)
            classes = count_classes(raster, scene, engine, crosstab, thumbnail)
            if not (compared := crosstab.compared()).cells:
                raise labels.miss(scene)
            statement = pooled_statement([compared], classes, settings.match, labels.strata)
            statement.notes[:0] = [*scene.all_notes(), *classes.edge_notes]
            learnt = set(raster.tags.get(TRAINING_TAG, "").split()) if trained is None else None
            if learnt and learnt.intersection(labels_digest(settings.reference).split()):
                doubt = "The map was trained on this reference, so every figure is optimistically biased."
                statement.notes.append(Caution(doubt))
            statement.notes += raster.zero_notes(classes.pixels[0] > 0)
            if settings.csv:
                publication.write(targets[0], confusion_csv(statement))
            if thumbnail:
                shown = class_records(
                    raster.legend(classes.names), classes.pixels, classes.hectares
                )
                pictures = pictures_with(imagery, thumbnail, engine)
                page = statement_page(statement, job.command, shown, pictures)
                publication.write(targets[-1], page)
    statement.notes += publication.warnings
    return statement
