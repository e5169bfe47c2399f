"""What guides a fit besides its sample, which are training pixels and saved centres, and the
codes, names and colours that its clusters take."""

from collections.abc import Sequence

import numpy as np

from rsclust.accuracy.matching import vote
from rsclust.algorithms.problem import FitResult, Training
from rsclust.core.bands import Band, match_bands
from rsclust.core.colours import class_colours
from rsclust.core.errors import InputError, warning
from rsclust.core.legend import Legend, MapClass, coded_classes
from rsclust.core.wording import first_few
from rsclust.features.recipe import Recipe
from rsclust.fitting.poor_fit import require_same_units
from rsclust.fitting.training import TrainingSet
from rsclust.kernels.centres import cluster_means
from rsclust.model.file import load_model
from rsclust.model.rule import Centres


def saved_centres(path: str, recipe: Recipe, measured: np.ndarray) -> np.ndarray:
    """The centres of the `--start` model as features of this run."""
    saved = load_model(path)
    if not isinstance(saved.rule, Centres):
        raise InputError(f"{path} holds no centres; give --start a model that has them.")
    theirs, count = saved.recipe, len(recipe.bands)
    if _features_of(theirs) != _features_of(recipe):
        raise InputError(
            f"{path} was fitted on {first_few(theirs.names, 16)} and this run has "
            f"{first_few(recipe.names, 16)}; use the same --bands and feature options."
        )
    positional = all(band.name.isdigit() for band in theirs.bands)
    matched = None if positional else match_bands(theirs.bands, recipe.bands, "The imagery")
    order = matched or list(range(count))
    spectra = measured[[*order, *range(count, len(recipe.spectrum))]]
    require_same_units("The imagery", saved, spectra)
    # With the bands named by their positions in this run, equal planes have equal names.
    before = np.argsort(theirs.names_from(list(map(str, order))), kind="stable")
    now = np.argsort(recipe.names_from(list(map(str, range(count)))), kind="stable")
    centres = saved.rule.centres
    planes = (theirs.projection.undo(centres) if theirs.projection else centres).T
    return recipe.project(planes[before[now.argsort()]].astype("f4", "C")).T.astype(np.float64)


def _features_of(recipe: Recipe) -> tuple[object, ...]:
    return (
        len(recipe.names),
        recipe.window,
        recipe.logarithmic,
        sum(bool(band.radar) for band in recipe.bands),
        [index.name for index in recipe.indices],
        [type(step) for step in recipe.optional],
    )


def by_brightness(
    bands: Sequence[Band], spectra: np.ndarray, means: np.ndarray, sizes: np.ndarray
) -> tuple[tuple[int, ...], Legend]:
    """The codes of clusters, from 1 and dark to bright, and their legend."""
    order = np.argsort(means.sum(axis=1), kind="stable")
    colours = class_colours(bands, spectra, means[order], sizes=sizes[order])
    classes = [MapClass(code, f"cluster {code}", colour) for code, colour in enumerate(colours, 1)]
    return tuple((1 + order.argsort()).tolist()), Legend.of(classes, clusters=True)


def prepare_training(
    labelled: TrainingSet, recipe: Recipe, spectra: np.ndarray, notes: list[str]
) -> tuple[Training, list[int], Legend]:
    """Training pixels as a method sees them, the codes of their classes, and all of the user's
    classes, in their own colours or those of their mean spectra."""
    if not labelled.measured.size:
        raise InputError(
            f"Every label of {labelled.name} falls on nodata; give labels on valid pixels."
        )
    if len(labelled.classes) == 1:
        doubt = f"{labelled.name} has only one class, so the map has no other; label the rest."
        notes.append(warning(doubt))
    pixels, given = labelled.pixels, list(labelled.classes.values())
    numbers = np.searchsorted(list(labelled.classes), pixels.keys)
    means, counts = cluster_means(labelled.measured[: len(spectra)], numbers, len(given))
    means[counts == 0] = means[counts > 0].mean(axis=0)
    codes, names = zip(*((c, name or str(c)) for c, name in coded_classes(given)), strict=True)
    colours = [entry.colour for entry in given if entry.colour is not None]
    if len(set(colours)) < len(given):
        colours = class_colours(recipe.spectrum, spectra, means, names)
    notes += [
        warning(f"Class {names[n]} has no training pixel on valid data, so the map has none.")
        for n in np.flatnonzero(counts == 0)
    ]
    present = sorted(np.flatnonzero(counts), key=codes.__getitem__)
    renumbered = np.zeros(len(given), np.int64)
    renumbered[present] = np.arange(len(present))
    columns = renumbered[numbers], pixels.weights, pixels.groups, labelled.checked
    training = Training(recipe.project(labelled.measured), *columns, [names[n] for n in present])
    legend = Legend.of(list(map(MapClass, codes, names, colours)))
    return training, [codes[n] for n in present], legend


def by_votes(
    fit: FitResult, training: Training, features: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Each cluster's training class, given a sample's features and their clusters."""
    clusters, classes = fit.rule.shape[0], len(training.names)
    cells = fit.rule.label(training.features).astype(np.int64) * classes + training.classes
    votes = np.bincount(cells, training.weights, clusters * classes).reshape(clusters, classes)
    winners, inherited = vote(votes, cluster_means(features, labels, clusters)[0])
    fit.diagnostics.figures |= {"clusters": clusters, "clusters_without_votes": inherited}
    if inherited:
        fit.diagnostics.notes.append(
            f"{inherited} of {clusters} clusters held no training pixel and took the class of the "
            "nearest one that did."
        )
    if losers := [name for n, name in enumerate(training.names) if n not in winners]:
        doubt = (
            f"No cluster voted for {', '.join(losers)}, so the map has none; raise -k or "
            "use a supervised method."
        )
        fit.diagnostics.notes.append(warning(doubt))
    return winners
