"""Forests: the plain one, and the default of randomised trees on multi-scale features, whose
labels are first checked by spatial cross-validation."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace

from rsclust.algorithms.exceptions import fit_exceptions, teaching_shares
from rsclust.algorithms.problem import (
    FitInput,
    FitResult,
    HeldOut,
    Suspects,
    Training,
    prefix,
    principal_axes,
    usual_gap,
)
from rsclust.algorithms.trees import grow
from rsclust.algorithms.trust import polygon_classes
from rsclust.core.counting import ranks_in_class
from rsclust.core.diagnostics import CrossValidation, Diagnostics, Importance
from rsclust.core.errors import Note
from rsclust.core.heap import release_freed_memory
from rsclust.core.workers import Workers
from rsclust.model.forest import HALO, Described, Multiscale, MultiscaleForest, PixelForest, Trees
from rsclust.model.rule import Context
from rsclust.settings.methods import MULTISCALE_TREES, PIXEL_FOREST_TREES, Forest

_MOST_LABELS, _MOST_FOR_A_FOLD = 30_000, 5000
_LABEL_BYTES, _VOTE_BYTES = 40 << 20, 40 << 20
_REPEATS, _TREES_A_FOLD = 2, 4
_SQUARE = 16
_VALUES_AT_ONCE = 1 << 19
# The least weight of a leaf, where a lone label weighs about 1. Small leaves keep fine
# distinctions, and large ones outvote wrong labels.
_LEAF_WEIGHTS = (0.9, 3.9)
_TRUST_LEVELS = 8
# The pixel trees' say falls as their held-out error rises against that of the multi-scale trees.
_ERROR_RATIOS, _PIXEL_WEIGHTS = (1.0, 1.3), (0.4, 0.05)
_SCENE_SHARE_POWER, _LABEL_SHARE_POWER = 0.1, 0.15
_LEAST_SCENE_SHARE, _SCENE_PIXELS = 0.01, 4096
_CONTEXT_WINDOW, _CONTEXT_CONTRAST = 11, 16
_MOST_LISTED = 10
_PRINCIPAL, _NOISE_FRACTIONS, _KEY_BANDS = 10, 8, 6
# Neighbours stop counting at this many times the usual squared distance between adjacent pixels.
_EDGE_CONTRAST = 12
# Keeps bands that never change between neighbours from looking infinitely clean.
_NOISE_RIDGE = 0.01
Votes = Iterable[np.ndarray]
"""Each class's votes for all labels, in turn. With many classes, the whole table is too large."""

_FOLDS = 5
# A label's class gets a share of the leading class's votes. Between these, trust rises from 0 to 1.
_DOUBTFUL, _CREDIBLE = 0.1, 0.55
# A lone label that loses the vote is often right, and only hard.
_LEAST_TRUST_ALONE = 0.75
_USUAL_QUANTILE = 0.6


def fit(problem: FitInput, settings: Forest) -> FitResult:
    if settings.features == "pixel":
        return _fit_plain(problem, settings.trees or PIXEL_FOREST_TREES)
    everything, multiscale = problem.labelled, fit_multiscale(problem)
    affordable = min(_LABEL_BYTES // multiscale.count, _VOTE_BYTES // len(everything.names)) // 4
    chosen = _choose(everything, min(_MOST_LABELS, affordable))
    # Pixel by pixel in memory, as each tree takes them.
    features = np.asfortranarray(problem.around_labels(chosen, HALO, multiscale))
    wide = _weighted(everything, chosen)._replace(features=features)
    shares = teaching_shares(wide, problem)
    wide = _weighted(everything, chosen, shares)._replace(features=features)
    narrow = wide._replace(features=features[: multiscale.own_count])

    squares = problem.label_squares(_SQUARE)[chosen]
    labelled = np.bincount(everything.classes, everything.weights)
    release_freed_memory()  # Or scikit-learn would come on top of it.
    splits = [spatial_folds(wide, squares, problem.rng) for _ in range(_REPEATS)]
    votes, trust, suspect, pixel_weight = _cross_check(wide, narrow, splits, problem)
    trust *= shares
    agreed, rivals = agreement(wide, votes, splits[0], labelled), favourites(votes, wide.classes)
    held_out = None
    if settings.pretrained:
        held_out = HeldOut(chosen, wide.classes, wide.weights, trust, votes, np.array(splits))
    del votes

    total = settings.trees or MULTISCALE_TREES
    few = max(1, total // 3)
    trees, importances = _grow_by_trust(wide, trust, total - few, total, problem)
    pixel_trees, _ = _grow_by_trust(narrow, trust, few, total, problem)
    mapped = pixel_trees.label(multiscale.own(prefix(problem.features, _SCENE_PIXELS)))
    class_weights = _class_weights(wide, mapped)
    rule = MultiscaleForest(multiscale, trees, pixel_trees, pixel_weight, class_weights)
    rule = replace(rule, exceptions=fit_exceptions(rule, wide))
    described = list(multiscale.described(_told_apart(problem.feature_names)))
    diagnostics = Diagnostics(
        figures={"trees": total, "features": len(described), "pixel_weight": pixel_weight},
        cross_validation=agreed,
        importance=_importance(importances, described, problem),
        notes=_sampling_notes(len(chosen), everything, "The trees checked and learned from"),
    )
    distrusted, favoured = np.zeros(len(everything.classes), bool), everything.classes.copy()
    distrusted[chosen], favoured[chosen] = suspect, rivals
    gap = problem.neighbour_gap()
    return FitResult(
        rule,
        diagnostics,
        classes=np.arange(len(wide.names)),
        context=replace(
            Context.of(_CONTEXT_WINDOW, gap).keeping_lines(), limit=_CONTEXT_CONTRAST * gap
        ),
        suspects=Suspects(distrusted, favoured),
        pixels=len(chosen),
        held_out=held_out,
    )


def _fit_plain(problem: FitInput, count: int) -> FitResult:
    training, names = problem.labelled, _told_apart(problem.feature_names)
    grown = grow(training, count, problem.rng, problem.workers)
    described = list(zip(names, np.eye(len(names)), strict=True))
    diagnostics = Diagnostics(
        figures={"trees": count},
        importance=_importance(grown.importances, described, problem),
        notes=_sampling_notes(grown.pixels_a_tree, training, "Each tree drew on"),
    )
    return FitResult.of_labels(PixelForest(grown.trees), diagnostics, training)


def _choose(everything: Training, most: int) -> np.ndarray:
    """About `most` pixels to learn from. Checked ones go first, for up to half of them."""
    checked = np.flatnonzero(everything.checked)
    # Each feature in turn gives a pixel, so a small correction keeps all of its own.
    turns = ranks_in_class(_numbered(everything.groups[checked]))
    first = checked[np.argsort(turns, kind="stable")[: most // 2]]
    fits = len(everything.classes) <= most
    return np.union1d(first, everything.spread_over_classes(most if fits else most - len(first)))


def _weighted(everything: Training, chosen: np.ndarray, shares: np.ndarray | int = 1) -> Training:
    """A polygon weighs the root of its pixels, which repeat each other, and a class the root of that."""
    training = everything._replace(features=everything.features[:0]).take(chosen)
    _, groups, sizes = np.unique(training.groups, return_inverse=True, return_counts=True)
    weights, classes = shares / np.sqrt(sizes[groups]), training.classes
    thinning = np.bincount(everything.classes, everything.weights) / np.bincount(classes)
    sampled = np.bincount(classes, weights)
    balanced = weights * (np.sqrt(sampled * np.sqrt(thinning)) / sampled)[classes]
    return training._replace(weights=balanced * weights.sum() / balanced.sum())


def _sampling_notes(used: int, training: Training, opening: str) -> list[Note]:
    given = round(training.weights.sum())
    note = (
        f"{opening} a sample of {used:,} of the {given:,} training pixels, spread over the classes."
    )
    return [Note(note, "training-sampled")] if used < given else []


def _cross_check(
    wide: Training, narrow: Training, splits: list[np.ndarray], problem: FitInput
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Each label's held-out votes, its trust and whether it is suspect, then the pixel trees' say."""
    votes, narrow_votes = (_held_out_votes(each, splits, problem) for each in (wide, narrow))
    trust, suspect = credibility(wide, map(np.add, votes, narrow_votes))
    errors = [brier_score(each, wide, ~suspect) for each in (narrow_votes, votes)]
    pixel_weight = float(np.interp(errors[0] / max(errors[1], 1e-9), _ERROR_RATIOS, _PIXEL_WEIGHTS))
    votes *= 1 - pixel_weight
    narrow_votes *= pixel_weight
    votes += narrow_votes
    return votes, trust, suspect, pixel_weight


def _held_out_votes(training: Training, splits: list[np.ndarray], problem: FitInput) -> np.ndarray:
    """Mean votes (classes, labels) of trees that have seen only the other folds of each split."""
    learners = training.spread_over_classes(_MOST_FOR_A_FOLD)
    folds = [split == fold for split in splits for fold in range(_FOLDS)]
    folds = [asked for asked in folds if asked.any() and not asked[learners].all()]

    def learn(task: tuple[np.ndarray, np.random.Generator]) -> Trees:
        asked, rng = task
        taught, leaf = training.take(learners[~asked[learners]]), sum(_LEAF_WEIGHTS) / 2
        return grow(taught, _TREES_A_FOLD, rng, Workers(), randomised=True, leaf_weight=leaf).trees

    votes = np.zeros((len(training.names), len(training.classes)), np.float32)
    tasks = list(zip(folds, problem.rng.spawn(len(folds)), strict=True))
    step = _VALUES_AT_ONCE // (len(training.names) + len(training.features))
    for asked, trees in zip(folds, problem.workers.map(learn, tasks), strict=True):
        labels = np.flatnonzero(asked)
        for part in np.split(labels, range(step, len(labels), step)):
            votes[:, part] += trees.memberships(training.features[:, part]) / len(splits)
    return votes


def _grow_by_trust(
    training: Training, trust: np.ndarray, count: int, total: int, problem: FitInput
) -> tuple[Trees, np.ndarray]:
    """Trees and their features' importances. A label teaches the share of them that is its trust."""
    levels = min(count, _TRUST_LEVELS)
    counts = [len(part) for part in np.array_split(range(count), levels)]
    parts = []
    for level, size in enumerate(counts):
        release_freed_memory()  # Each thread's heap would keep the room of its last tree.
        grown = grow(
            training,
            size,
            problem.rng,
            problem.workers,
            randomised=True,
            among=np.flatnonzero(trust > (level + 0.5) / levels),
            leaf_weight=_LEAF_WEIGHTS[level % len(_LEAF_WEIGHTS)],
            pure_leaves=True,
            trees_in_model=total,
        )
        parts.append(grown)
    importances = np.average([part.importances for part in parts], axis=0, weights=counts)
    return Trees.joined([part.trees for part in parts], counts), importances


def _class_weights(training: Training, mapped: np.ndarray) -> np.ndarray:
    """A step from the classes' shares of the labels towards their shares of the scene."""
    labelled = np.bincount(training.classes, training.weights) ** 2
    scene = np.bincount(mapped, minlength=len(labelled)) / len(mapped) + _LEAST_SCENE_SHARE
    weights = scene**_SCENE_SHARE_POWER / labelled**_LABEL_SHARE_POWER
    return weights / weights.max()


def _importance(
    importances: np.ndarray, described: Sequence[Described], problem: FitInput
) -> Importance:
    names, shares = zip(*described, strict=True)
    bands = importances @ np.array(shares)
    if problem.projection and problem.projection.components is not None:
        bands = bands @ problem.projection.components**2
    band_names = _told_apart(problem.band_names)
    return Importance(_leading(band_names, bands), _leading(names, importances))


def _told_apart(names: Sequence[str]) -> list[str]:
    """Names that repeat, as in a stack of dates, gain their number among the bands."""
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} ({n})" for n, name in enumerate(names, 1)]


def _leading(names: Sequence[str], shares: np.ndarray) -> dict[str, float]:
    order = np.argsort(-shares, kind="stable")[:_MOST_LISTED]
    return {
        names[position]: round(float(shares[position]), 4)
        for position in order
        if shares[position] > 0
    }


def fit_multiscale(problem: FitInput) -> Multiscale:
    sample, steps = problem.features, problem.neighbour_steps()
    spread = np.atleast_2d(np.cov(sample, bias=True))
    mean, components = sample.mean(axis=1, dtype=np.float64), principal_axes(spread)[:_PRINCIPAL]
    limit = _EDGE_CONTRAST * usual_gap(components @ steps)
    fractions = _noise_fractions(spread, steps)[:_NOISE_FRACTIONS]
    keys = _evenly(np.arange(len(sample)))
    # A normalised difference needs a true zero, which decibels and indices lack.
    bands = np.arange(problem.optical_bands)
    lows = problem.in_data_units(np.percentile(sample, 1, axis=1))[bands]
    # With a constant band it only repeats the other, whose importance the constant would share.
    varying = np.ptp(sample, axis=1)[bands] > 0
    if len(ratios := _evenly(bands[(lows >= 0) & varying])) < 2:
        return Multiscale(mean, components, fractions, keys, limit)
    zeros, ones = problem.in_data_units(np.outer([0, 1], np.ones(len(sample))))
    units = np.array([ones - zeros, zeros])[:, list(ratios)]
    return Multiscale(mean, components, fractions, keys, limit, ratios, units)


def _noise_fractions(spread: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Minimum noise fractions (Green et al. 1988), with steps between neighbours as the noise."""
    noise = steps.astype(np.float64) @ steps.T / max(steps.shape[1], 1)
    noise += np.eye(len(noise)) * (_NOISE_RIDGE * noise.diagonal().mean() or 1)
    whitening = np.linalg.inv(np.linalg.cholesky(noise))
    return principal_axes(whitening @ spread @ whitening.T) @ whitening


def _evenly(bands: np.ndarray) -> tuple[int, ...]:
    positions = np.linspace(0, len(bands) - 1, min(len(bands), _KEY_BANDS))
    return tuple(bands[positions.round().astype(int)].tolist())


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
    folds[np.lexsort((rng.random(len(kinds)), kinds))] = np.arange(len(kinds)) % _FOLDS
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
    tested = np.bincount(np.unique(classes * _FOLDS + folds) // _FOLDS) > 1
    if not tested.any():
        return None
    winners = favourites(votes, np.full(len(classes), -1))
    rates = np.bincount(classes, winners == classes) / np.bincount(classes)
    by_class = dict(zip(training.names, np.where(tested, rates, np.array(None)), strict=True))
    taken_for = {}
    for position in np.flatnonzero(tested & (rates < 1)):
        given = winners[classes == position]
        rivals = np.bincount(given[given != position])
        rival = training.names[rivals.argmax()], float(rivals.max() / len(given))
        taken_for[training.names[position]] = rival
    accuracy = float(np.average(rates, weights=labelled * tested))
    return CrossValidation(_FOLDS, accuracy, by_class, taken_for)
