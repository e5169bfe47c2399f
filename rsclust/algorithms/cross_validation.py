"""Spatial cross-validation of a forest's labels, and how far it bears each of them out."""

from collections.abc import Iterable

import numpy as np

from rsclust.algorithms.problem import Training
from rsclust.algorithms.trust import polygon_classes
from rsclust.core.diagnostics import CrossValidation

Votes = Iterable[np.ndarray]
"""Each class's votes for all labels, in turn. With many classes, the whole table is too large."""

FOLDS = 5
# A label's class gets a share of the leading class's votes. Between these, trust rises from 0 to 1.
_DOUBTFUL, _CREDIBLE = 0.1, 0.55
# A lone label that loses the vote is often right, and only hard.
_LEAST_TRUST_ALONE = 0.75
_USUAL_QUANTILE = 0.6


def _numbered(keys: np.ndarray) -> np.ndarray:
    return np.unique(keys, return_inverse=True)[1]


def spatial_folds(training: Training, squares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each label's fold. A polygon stays whole, and so do the lone labels of one square.

    Each class's places are dealt out in turn, so that no fold takes all of them.
    """
    groups = _numbered(training.groups)
    places = _numbered(np.where(polygon_classes(training) >= 0, -1 - groups, squares))
    # The rarest class of a place is the one that must not be bunched.
    sizes = np.bincount(training.classes)
    rarity = sizes * len(sizes) + np.arange(len(sizes))
    kinds = np.full(places.max() + 1, rarity.max())
    np.minimum.at(kinds, places, rarity[training.classes])
    folds = np.empty(len(kinds), int)
    folds[np.lexsort((rng.random(len(kinds)), kinds))] = np.arange(len(kinds)) % FOLDS
    return folds[places]


def credibility(training: Training, votes: Votes) -> tuple[np.ndarray, np.ndarray]:
    """From held-out votes: each label's trust from 0 to 1, and whether it is suspect.

    A polygon is judged whole. Labels are compared with the rest of their class, so a class that is
    hard to tell, or is labelled in one place only, keeps its labels.
    """
    majorities, labels = polygon_classes(training), np.arange(len(training.classes))
    units = _numbered(np.where(majorities == training.classes, -1 - training.groups, labels))
    first, sizes = np.unique(units, return_index=True, return_counts=True)[1:]
    classes = training.classes[first]
    support, leading = np.zeros((2, len(first)))
    for position, row in enumerate(votes):
        means = np.bincount(units, row) / sizes + 1e-4
        np.copyto(support, means, where=classes == position)
        np.maximum(leading, means, out=leading)
    support /= leading
    # Stray pixels in other classes' patches may outnumber a class's polygons, and set no standard.
    stray = (majorities[first] >= 0) & (majorities[first] != classes)
    for own in (classes == position for position in np.unique(classes)):
        standard = own & ~stray if (own & ~stray).any() else own
        support[own] /= np.quantile(support[standard], _USUAL_QUANTILE)
    trust = np.interp(support, (_DOUBTFUL, _CREDIBLE), (0, 1))[units]
    trust[training.checked] = 1
    floor = _LEAST_TRUST_ALONE * (majorities < 0)
    return floor + (1 - floor) * trust, trust < 0.5


def brier_score(votes: Votes, training: Training, counted: np.ndarray) -> float:
    """The mean squared error of the votes on the `counted` labels."""
    own, squares = np.zeros((2, len(counted)), np.float32)
    for position, row in enumerate(votes):
        np.copyto(own, row, where=training.classes == position)
        squares += np.square(row)
    return float(np.average(squares - 2 * own + 1, weights=training.weights * counted))


def favourites(votes: Votes, barred: np.ndarray) -> np.ndarray:
    """Each label's class with the most votes, other than its `barred` one. Ties go to the first."""
    most, classes = np.full(len(barred), -1.0), np.zeros(len(barred), np.int64)
    for position, row in enumerate(votes):
        ahead = (row > most) & (barred != position)
        most[ahead], classes[ahead] = row[ahead], position
    return classes


def agreement(
    training: Training, votes: Votes, folds: np.ndarray, labelled: np.ndarray
) -> CrossValidation | None:
    """How often held-out votes match the labels, of which each class has `labelled` in all.

    A class that lies in one fold cannot be tested.
    """
    classes = training.classes
    tested = np.bincount(np.unique(classes * FOLDS + folds) // FOLDS) > 1
    if not tested.any():
        return None
    winners = favourites(votes, np.full(len(classes), -1))
    rates = np.bincount(classes, winners == classes) / np.bincount(classes)
    by_class = dict(zip(training.names, np.where(tested, rates, np.array(None)), strict=True))
    return CrossValidation(FOLDS, float(np.average(rates, weights=labelled * tested)), by_class)
