"""What a fit and its pixels add to a run's summary."""

import msgspec
import numpy as np

from rsclust.accuracy.separability import least_separable
from rsclust.accuracy.tallies import pooled_losses
from rsclust.core.legend import coded_classes
from rsclust.features.recipe import Recipe
from rsclust.fitting.model import FittedModel
from rsclust.kernels.centres import cluster_means, residuals
from rsclust.report.batch import Summary
from rsclust.report.records import FitRecord, SeriesRecord, TrainingRecord


def add_spectra(summary: Summary, spectra: np.ndarray, classes: np.ndarray) -> None:
    """From pixels (bands, pixels) and the positions of their classes in the legend."""
    means, counts = cluster_means(spectra, classes, len(summary.classes))
    scatters = residuals(spectra, classes, means)[1]
    for record, mean, scatter, count in zip(summary.classes, means, scatters, counts, strict=True):
        if count:
            record.mean = [float(f"{value:.7g}") for value in mean]
            record.deviation = [float(f"{value:.5g}") for value in np.sqrt(scatter / count)]
    summary.separability = least_separable(spectra, classes, [c.code for c in summary.classes])


def fit_record(fitted: FittedModel) -> FitRecord:
    figures = msgspec.structs.asdict(fitted.diagnostics)
    return FitRecord(
        **figures, sample_size=fitted.model.provenance.sample_size, scaling=fitted.scaling
    )


def training_record(fitted: FittedModel) -> TrainingRecord | None:
    if (labelled := fitted.training) is None:
        return None
    sizes = np.bincount(labelled.pixels.keys, labelled.pixels.weights, max(labelled.classes) + 1)
    names = (name or str(code) for code, name in coded_classes(list(labelled.classes.values())))
    return TrainingRecord(
        name=labelled.name,
        field=labelled.field,
        pixels={name: round(sizes[key]) for name, key in zip(names, labelled.classes, strict=True)},
        dropped=dict(pooled_losses(list(labelled.losses.values()))),
        withheld_pixels=sum(len(part.keys) for part in labelled.withheld.values()),
        distrusted_pixels=int(fitted.suspects.distrusted.sum()) if fitted.suspects else None,
    )


def series_record(recipe: Recipe) -> SeriesRecord | None:
    if (timeline := recipe.series) is None:
        return None
    places: dict[str, list[int]] = {}
    for place, band in enumerate(recipe.spectrum):
        if band.when:
            places.setdefault(band.name, []).append(place)
    days = [(day - timeline.step_days[0]).days for day in timeline.step_days]
    return SeriesRecord(timeline.step_names, days, places)
