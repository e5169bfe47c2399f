"""Forests: the plain one, and the default of randomised trees on multi-scale features."""

from collections.abc import Sequence

import numpy as np

from rsclust.algorithms.cross_validation import FOLDS, credibility, spatial_folds
from rsclust.algorithms.multiscale import fit_multiscale
from rsclust.algorithms.problem import FitInput, FitResult, Suspects, Training, prefix
from rsclust.algorithms.trees import Grown, grow
from rsclust.core.diagnostics import CrossValidation, Diagnostics, Importance
from rsclust.core.workers import Workers
from rsclust.model.context import Context
from rsclust.model.forest import MultiscaleForest, PixelForest
from rsclust.model.multiscale import HALO, Described
from rsclust.model.trees import Trees
from rsclust.settings.methods import MULTISCALE_TREES, PIXEL_FOREST_TREES, Forest

_MOST_LABELS, _MOST_FOR_A_FOLD = 30_000, 5000
_LABEL_BYTES = 40 << 20
_REPEATS, _TREES_A_FOLD = 2, 4
_SQUARE = 16
# The least weight of a leaf, where a lone label weighs about 1. Small leaves keep fine
# distinctions, and large ones outvote wrong labels.
_LEAF_WEIGHTS = (0.9, 3.9)
_TRUST_LEVELS = 8
# The pixel trees' say falls as their held-out error rises against that of the multi-scale trees.
_ERROR_RATIOS, _PIXEL_WEIGHTS = (1.0, 1.3), (0.4, 0.05)
_SCENE_SHARE_POWER, _LABEL_SHARE_POWER = 0.1, 0.15
_LEAST_SCENE_SHARE, _SCENE_PIXELS = 0.01, 4096
_CONTEXT_WINDOW, _CONTEXT_CONTRAST = 11, 16
_LINE_CONTRAST = 2
_MOST_LISTED = 10
_PURE = True


def fit(problem: FitInput, settings: Forest) -> FitResult:
    if settings.features == "pixel":
        return _fit_plain(problem, settings.trees or PIXEL_FOREST_TREES)
    everything, multiscale = problem.labelled, fit_multiscale(problem)
    chosen = everything.spread_over_classes(
        min(_MOST_LABELS, _LABEL_BYTES // 4 // multiscale.count)
    )
    features = problem.around_labels(chosen, HALO, multiscale)
    wide = _weighted(everything, chosen)._replace(features=features)
    narrow = wide._replace(features=features[: multiscale.own_count])

    squares, held_out = problem.label_squares(_SQUARE)[chosen], np.zeros((2, 1, 1), np.float32)
    for _ in range(_REPEATS):
        folds = spatial_folds(wide, squares, problem.rng)
        held_out = held_out + [_held_out_votes(each, folds, problem) for each in (wide, narrow)]
    held_out /= _REPEATS
    trust, suspect = credibility(wide, held_out.mean(axis=0))
    errors = [_brier_score(votes, wide.classes, wide.weights * ~suspect) for votes in held_out]
    pixel_weight = float(np.interp(errors[1] / max(errors[0], 1e-9), _ERROR_RATIOS, _PIXEL_WEIGHTS))
    votes = (1 - pixel_weight) * held_out[0] + pixel_weight * held_out[1]

    gap = problem.neighbour_gap()
    total = settings.trees or MULTISCALE_TREES
    few = max(1, total // 3)
    trees, importances = _grow_by_trust(wide, trust, total - few, total, problem)
    pixel_trees, _ = _grow_by_trust(narrow, trust, few, total, problem)
    mapped = pixel_trees.label(multiscale.own(prefix(problem.features, _SCENE_PIXELS)))
    rule = MultiscaleForest(
        multiscale, trees, pixel_trees, pixel_weight, _class_weights(wide, mapped)
    )
    described = list(multiscale.described(problem.feature_names))
    diagnostics = Diagnostics(
        figures={"trees": total, "features": len(described), "pixel_weight": pixel_weight},
        cross_validation=_scores(wide, votes, everything.weights[chosen], folds),
        importance=_importance(importances, described, problem),
    )
    distrusted, favoured = np.zeros(len(everything.classes), bool), everything.classes.copy()
    votes[wide.classes, np.arange(len(chosen))] = -1
    distrusted[chosen], favoured[chosen] = suspect, votes.argmax(axis=0)
    return FitResult(
        rule,
        diagnostics,
        classes=np.arange(len(wide.names)),
        context=Context(_CONTEXT_WINDOW, _CONTEXT_CONTRAST * gap, _LINE_CONTRAST * gap),
        suspects=Suspects(distrusted, favoured),
    )


def _fit_plain(problem: FitInput, count: int) -> FitResult:
    training, names = problem.labelled, problem.feature_names
    pixels = training.features, training.classes, len(training.names)
    grown = grow(*pixels, count, problem.rng, problem.workers, weights=training.weights)
    described = list(zip(names, np.eye(len(names)), strict=True))
    diagnostics = Diagnostics(
        figures={"trees": count}, importance=_importance(grown.importances, described, problem)
    )
    return FitResult(PixelForest(grown.trees), diagnostics, np.arange(len(training.names)))


def _weighted(everything: Training, chosen: np.ndarray) -> Training:
    """A polygon weighs the root of its pixels, which repeat each other, and a class the root of that."""
    training = everything.take(chosen)
    _, groups, sizes = np.unique(training.groups, return_inverse=True, return_counts=True)
    weights, classes = 1 / np.sqrt(sizes[groups]), training.classes
    thinning = np.bincount(everything.classes, everything.weights) / np.bincount(classes)
    sampled = np.bincount(classes, weights)
    balanced = weights * (np.sqrt(sampled * np.sqrt(thinning)) / sampled)[classes]
    return training._replace(weights=balanced * weights.sum() / balanced.sum())


def _randomised(
    training: Training,
    count: int,
    leaf_weight: float,
    rng: np.random.Generator,
    workers: Workers,
    total: int | None = None,
) -> Grown:
    return grow(
        *(training.features, training.classes, len(training.names), count, rng, workers),
        randomised=True,
        weights=training.weights,
        leaf_weight=leaf_weight,
        pure_leaves=total is not None and _PURE,
        trees_in_model=total,
    )


def _held_out_votes(training: Training, folds: np.ndarray, problem: FitInput) -> np.ndarray:
    """Votes (classes, labels) on each fold, by trees that have seen only the other folds."""
    votes = np.zeros((len(training.names), len(folds)), np.float32)
    learners = training.spread_over_classes(_MOST_FOR_A_FOLD)

    def vote(task: tuple[int, np.random.Generator]) -> None:
        fold, rng = task
        asked, taught = folds == fold, learners[folds[learners] != fold]
        if asked.any() and taught.size:
            leaf = float(np.mean(_LEAF_WEIGHTS))
            grown = _randomised(training.take(taught), _TREES_A_FOLD, leaf, rng, Workers())
            votes[:, asked] = grown.trees.memberships(training.take(asked).features)

    list(problem.workers.map(vote, list(enumerate(problem.rng.spawn(FOLDS)))))
    return votes


def _brier_score(votes: np.ndarray, classes: np.ndarray, weights: np.ndarray) -> float:
    own = votes[classes, np.arange(len(classes))]
    return float(np.average(np.square(votes).sum(axis=0) - 2 * own + 1, weights=weights))


def _grow_by_trust(
    training: Training, trust: np.ndarray, count: int, total: int, problem: FitInput
) -> tuple[Trees, np.ndarray]:
    """Trees and their features' importances. A label teaches the share of them that is its trust."""
    levels = min(count, _TRUST_LEVELS)
    counts = [len(part) for part in np.array_split(range(count), levels)]
    parts = []
    for level, size in enumerate(counts):
        trusted, leaf = training.take(trust > (level + 0.5) / levels), _LEAF_WEIGHTS[level % 2]
        parts.append(_randomised(trusted, size, leaf, problem.rng, problem.workers, total))
    importances = np.average([part.importances for part in parts], axis=0, weights=counts)
    return Trees.joined([part.trees for part in parts], counts), importances


def _class_weights(training: Training, mapped: np.ndarray) -> np.ndarray:
    """A step from the classes' shares of the labels towards their shares of the scene."""
    labelled = np.bincount(training.classes, training.weights) ** 2
    scene = np.bincount(mapped, minlength=len(labelled)) / len(mapped) + _LEAST_SCENE_SHARE
    weights = scene**_SCENE_SHARE_POWER / labelled**_LABEL_SHARE_POWER
    return weights / weights.max()


def _scores(
    training: Training, votes: np.ndarray, weights: np.ndarray, folds: np.ndarray
) -> CrossValidation | None:
    """Agreement with the held-out labels. A class that lies in one fold cannot be tested."""
    count, classes = len(training.names), training.classes
    spans = np.bincount(np.unique(classes * FOLDS + folds) // FOLDS, minlength=count)
    if not (tested := spans > 1).any():
        return None
    totals = np.bincount(classes, weights, count)
    hits = np.bincount(classes, weights * (votes.argmax(axis=0) == classes), count)
    by_class = {
        name: float(hits[place] / totals[place]) if tested[place] else None
        for place, name in enumerate(training.names)
    }
    return CrossValidation(FOLDS, float(hits[tested].sum() / totals[tested].sum()), by_class)


def _importance(
    importances: np.ndarray, described: Sequence[Described], problem: FitInput
) -> Importance:
    names, shares = zip(*described, strict=True)
    bands = importances @ np.array(shares)
    if problem.projection and problem.projection.components is not None:
        bands = bands @ problem.projection.components**2
    return Importance(_leading(problem.band_names, bands), _leading(names, importances))


def _leading(names: Sequence[str], shares: np.ndarray) -> dict[str, float]:
    order = np.argsort(-shares, kind="stable")[:_MOST_LISTED]
    return {names[place]: round(float(shares[place]), 4) for place in order if shares[place] > 0}
