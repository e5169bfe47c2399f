"""What a fit adds to a run's records: figures for its summary, and the labels that it distrusts."""

import msgspec
import numpy as np

from rsclust.accuracy.separability import least_separable
from rsclust.core.legend import coded_classes
from rsclust.core.tallies import pooled_losses
from rsclust.features.recipe import Recipe
from rsclust.fitting.model import FittedModel
from rsclust.formats.crs import reproject, to_ground
from rsclust.formats.publish import Content
from rsclust.formats.vector.points import point_layer
from rsclust.kernels.centres import cluster_means, residuals
from rsclust.report.batch import Summary
from rsclust.report.records import FitRecord, SeriesRecord, Suspect, TrainingRecord

_MOST_LISTED = 20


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
    positions: dict[str, list[int]] = {}
    for n, band in enumerate(recipe.spectrum):
        if band.when:
            positions.setdefault(band.name, []).append(n)
    days = [(day - timeline.step_days[0]).days for day in timeline.step_days]
    return SeriesRecord(timeline.step_names, days, positions)


def suspects_of(fitted: FittedModel) -> tuple[Content | None, list[Suspect]]:
    """A layer with a point on every distrusted pixel, and the groups with the largest share of them."""
    if fitted.suspects is None or fitted.training is None or fitted.taught is None:
        return None, []
    labelled, given = fitted.training, fitted.taught.classes
    names = np.array(fitted.taught.names, object)
    distrusted, favoured = fitted.suspects
    x, y = np.zeros((2, len(distrusted)))
    crs = next(iter(labelled.grids.values())).crs
    for number, grid in labelled.grids.items():
        own = labelled.scenes == number
        rows, columns = np.divmod(labelled.pixels.positions[own], grid.width)
        x[own], y[own] = reproject(*to_ground(grid, rows + 0.5, columns + 0.5), grid.crs, crs)
    groups = labelled.pixels.groups
    positions, features = labelled.origins()
    files = np.array([file.name for file in labelled.files], object)[positions]
    several = len(labelled.files) > 1
    fields = {"feature": features, "label": names[given], "suggested": names[favoured]}
    doubted = {name: values[distrusted] for name, values in fields.items()}
    doubted |= {"file": files[distrusted]} if several else {}
    layer = point_layer(x[distrusted], y[distrusted], crs, doubted)

    sizes, counts = np.bincount(groups), np.bincount(groups, distrusted)
    # The added pixel ranks a large polygon above a lone point that is equally wrong.
    worst = np.argsort(-counts / (sizes + 1), kind="stable")[:_MOST_LISTED]
    suspects = []
    for group in worst[counts[worst] > 0]:
        members = np.flatnonzero((groups == group) & distrusted)
        label, suggested = (names[np.bincount(v[members]).argmax()] for v in (given, favoured))
        first = members[0]
        location_and_size = float(x[first]), float(y[first]), int(sizes[group]), len(members)
        file = files[first] if several else None
        suspects.append(Suspect(int(features[first]), label, suggested, *location_and_size, file))
    return layer, suspects
