"""What guides a fit besides its sample, as features: training pixels and saved centres."""

from typing import NamedTuple

import numpy as np

from rsclust.algorithms.problem import Training
from rsclust.core.bands import match_bands
from rsclust.core.errors import Caution, InputError
from rsclust.core.legend import MapClass
from rsclust.core.wording import first_few
from rsclust.features.recipe import Recipe
from rsclust.fitting.legend import training_legend
from rsclust.fitting.training import TrainingSet
from rsclust.kernels.centres import cluster_means
from rsclust.model.file import load_model
from rsclust.model.rule import Centres
from rsclust.model.suitability import require_same_units


class Prepared(NamedTuple):
    """Training pixels as a method sees them, the classes that have some, and all of the user's."""

    training: Training
    trained: list[MapClass]
    classes: list[MapClass]

    @property
    def notes(self) -> list[str]:
        return [
            Caution(f"Class {entry.name} has no training pixel on valid data, so the map has none.")
            for entry in self.classes
            if entry not in self.trained
        ]


def prepare_training(labelled: TrainingSet, recipe: Recipe, spectra: np.ndarray) -> Prepared:
    if not labelled.measured.size:
        raise InputError(
            f"Every label of {labelled.name} falls on nodata; give labels on valid pixels."
        )
    places = np.searchsorted(list(labelled.classes), labelled.pixels.keys)
    means, counts = cluster_means(labelled.measured[: len(spectra)], places, len(labelled.classes))
    means[counts == 0] = means[counts > 0].mean(axis=0)
    entries = training_legend(list(labelled.classes.values()), recipe.spectrum, spectra, means)
    present = sorted(np.flatnonzero(counts), key=lambda place: entries[place].code)
    renumbered = np.zeros(len(entries), np.int64)
    renumbered[present] = np.arange(len(present))
    training = Training(
        recipe.project(labelled.measured),
        renumbered[places],
        labelled.pixels.weights,
        labelled.pixels.groups,
        labelled.checked,
        [entries[place].name for place in present],
    )
    return Prepared(training, [entries[place] for place in present], entries)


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
