"""The three semi-supervised fuzzy methods, as their papers give them."""

from functools import lru_cache

import numpy as np

from rsclust.algorithms.problem import FitInput, FitResult, in_chunks, prefix
from rsclust.algorithms.semi_supervised import Pixels, Weigh, descend, distances_to, with_prior
from rsclust.core.counting import spans
from rsclust.core.errors import LabelError
from rsclust.kernels.centres import nearest_others, squared_distances
from rsclust.model.blend import FuzzyBlend
from rsclust.model.rule import Fuzzy, fuzzy_memberships
from rsclust.settings.methods import Cs3fcm, Ssfcm, Tssfc

# In cs3fcm neighbours pull on each other, so every pixel's membership in every class is held at once.
_MOST_CLASSES = 100
_NEIGHBOURS = 5
_LEAST_CONFIDENCE = 0.001


def fit_ssfcm(problem: FitInput, settings: Ssfcm) -> FitResult:
    """Semi-supervised fuzzy c-means, which takes every label at its word."""
    pixels, fuzzifier = Pixels.of(problem), settings.fuzzifier
    weight = settings.prior_weight
    if weight is None:
        weight = pixels.features.shape[1] / len(pixels.classes)

    def weigh(distances: np.ndarray, span: slice) -> tuple[np.ndarray, float]:
        shares = fuzzy_memberships(distances, fuzzifier)
        weights, targets = shares**fuzzifier, pixels.targets(span)
        labelled = targets.shape[1]
        weights[:, :labelled] = with_prior(shares[:, :labelled], targets, weight, fuzzifier)[1]
        return weights, 0.0

    start = pixels.class_means()
    centres, diagnostics = descend(pixels.features, start, lambda _: weigh, settings.max_iterations)
    return FitResult(Fuzzy(centres, fuzzifier), diagnostics, classes=np.arange(pixels.class_count))


def fit_cs3fcm(problem: FitInput, settings: Cs3fcm) -> FitResult:
    """Confidence-weighted safe semi-supervised fuzzy c-means (Gan and others)."""
    pixels = Pixels.of(problem)
    if pixels.class_count > _MOST_CLASSES:
        raise LabelError(
            f"cs3fcm takes at most {_MOST_CLASSES} classes, and the labels have "
            f"{pixels.class_count:,}; merge some, or use another method."
        )
    features, labelled = pixels.features, len(pixels.classes)
    start, targets = pixels.class_means(), pixels.targets(slice(labelled))

    def plainly(distances: np.ndarray, _: slice) -> tuple[np.ndarray, float]:
        return fuzzy_memberships(distances, 2) ** 2, 0.0

    plain, _ = descend(features, start, lambda _: plainly, settings.max_iterations)
    shares = fuzzy_memberships(distances_to(features, plain), 2)
    clusters = shares.argmax(axis=0)
    confidence = _confidence(pixels, shares[:, :labelled])

    own, others = np.zeros(labelled), np.ones(problem.features.shape[1])
    count = min(_NEIGHBOURS, len(others))
    partners, gaps = nearest_others(pixels.labelled, own, problem.features, others, count)
    some = prefix(problem.features, 1000)
    width = float(np.sqrt(squared_distances(some, some.T)).mean()) or 1.0
    links = settings.graph_weight * np.exp(-gaps.astype(float) / width**2) / confidence[:, None]
    links *= clusters[labelled + partners] == clusters[:labelled, None]

    def by_partner(values: np.ndarray) -> np.ndarray:
        return np.bincount(partners.ravel(), values.ravel(), len(others))

    link_totals = by_partner(links)
    pull = settings.prior_weight * confidence

    shares = fuzzy_memberships(distances_to(features, start), 2)
    known, free = shares[:, :labelled], shares[:, labelled:]

    def weigh(distances: np.ndarray, _: slice) -> tuple[np.ndarray, float]:
        near, far = distances[:, :labelled], distances[:, labelled:]
        drawn = pull * targets * near + (links * free[:, partners]).sum(axis=2)
        known[:] = _minimum(drawn, (1 + pull) * near + links.sum(axis=1))
        drawn = np.array([by_partner(links * row[:, None]) for row in known])
        free[:] = _minimum(drawn, far + link_totals)
        weights = shares**2
        weights[:, :labelled] += pull * (known - targets) ** 2
        return weights, float((links * (known[:, :, None] - free[:, partners]) ** 2).sum())

    centres, diagnostics = descend(
        features, start, lambda _: weigh, settings.max_iterations, whole=True
    )
    return FitResult(Fuzzy(centres, 2.0), diagnostics, classes=np.arange(pixels.class_count))


def _confidence(pixels: Pixels, shares: np.ndarray) -> np.ndarray:
    """How far plain fuzzy c-means bears each label out."""
    clusters = shares.argmax(axis=0)
    predicted = pixels.matched(clusters)[clusters]
    table = pixels.table(predicted).T
    agreement = (table / table.sum(axis=1, keepdims=True))[pixels.classes, predicted]
    strength = np.where(predicted == pixels.classes, shares.max(axis=0), 1 - shares.max(axis=0))
    return np.maximum(agreement * strength, _LEAST_CONFIDENCE)


def _minimum(linear: np.ndarray, quadratic: np.ndarray) -> np.ndarray:
    """The u that minimise sum (quadratic u^2 - 2 linear u) and sum to 1."""
    shift = (1 - (linear / quadratic).sum(axis=0)) / (1 / quadratic).sum(axis=0)
    return (linear + shift) / quadratic


def fit_tssfc(problem: FitInput, settings: Tssfc) -> FitResult:
    """TSSFC as Pham and others published it, with their equation 11 corrected."""
    pixels, fuzzifier, passes = Pixels.of(problem), settings.fuzzifier, settings.max_iterations
    labelled, support = pixels.labelled, neighbour_weights(pixels)

    def winners(centres: np.ndarray) -> np.ndarray:
        pieces = spans(labelled.shape[1], len(centres))
        return np.hstack([distances_to(labelled[:, s], centres).argmin(axis=0) for s in pieces])

    def contradicted(centres: np.ndarray) -> np.ndarray:
        clusters = winners(centres)
        return np.asarray(pixels.matched(clusters)[clusters] != pixels.classes)

    def labelled_weigher(centres: np.ndarray) -> Weigh:
        doubted = contradicted(centres)

        def weigh(distances: np.ndarray, span: slice) -> tuple[np.ndarray, float]:
            shares = halve_winners(fuzzy_memberships(distances, fuzzifier), doubted[span])
            return support[span] * shares**fuzzifier, 0.0

        return weigh

    first, _ = descend(labelled, pixels.class_means(), labelled_weigher, passes)
    doubted = contradicted(first)

    @lru_cache(maxsize=1)  # With few classes there is only one span.
    def prior(start: int, stop: int) -> np.ndarray:
        shares = fuzzy_memberships(distances_to(pixels.features[:, start:stop], first), fuzzifier)
        own = doubted[start:stop]
        shares[:, : len(own)] = halve_winners(shares[:, : len(own)], own)
        return shares

    def weigh_all(distances: np.ndarray, span: slice) -> tuple[np.ndarray, float]:
        shares, given = fuzzy_memberships(distances, fuzzifier), prior(span.start, span.stop)
        return with_prior(shares, given, settings.prior_weight, fuzzifier)[1], 0.0

    final, diagnostics = descend(pixels.features, first, lambda _: weigh_all, passes)
    rule = FuzzyBlend(Fuzzy(first, fuzzifier), Fuzzy(final, fuzzifier), settings.prior_weight)
    return FitResult(rule, diagnostics, classes=pixels.matched(winners(first)))


def neighbour_weights(pixels: Pixels) -> np.ndarray:
    """Equation 4: unlabelled and agreeing neighbours, over disagreeing ones plus one."""
    features, count = pixels.features, len(pixels.classes)
    # Three farthest-point sweeps stand in for the largest pairwise distance.
    farthest = 0
    for _ in range(3):
        distances = squared_distances(features, features.T[[farthest]])[0]
        farthest = int(distances.argmax())
    radius_squared, weights, start = distances.max() / 100, [], 0
    for chunk in in_chunks(pixels.labelled, features.shape[1]):
        near = squared_distances(features, chunk.T) <= radius_squared
        classes = pixels.classes[start : start + len(near), None]
        against = np.count_nonzero(near[:, :count] & (pixels.classes != classes), axis=1)
        weights.append((np.count_nonzero(near, axis=1) - 1 - against) / (against + 1))
        start += len(near)
    return np.concatenate(weights) + 1e-9


def halve_winners(shares: np.ndarray, contradicted: np.ndarray) -> np.ndarray:
    """Equation 6: where `contradicted`, the largest membership gives half of itself to the rest."""
    if len(shares) == 1:
        return shares
    taken = shares.max(axis=0) / 2 * contradicted
    winners = np.arange(len(shares))[:, None] == shares.argmax(axis=0)
    return shares + np.where(winners, -taken, taken / (len(shares) - 1))
