"""TSSFC as Pham and others published it, with their equation 11 corrected."""

from functools import lru_cache

import numpy as np

from rsclust.algorithms.problem import FitInput, FitResult, in_chunks
from rsclust.algorithms.semi_supervised import Pixels, Weigh, descend, distances_to, with_prior
from rsclust.core.counting import spans
from rsclust.kernels.centres import squared_distances
from rsclust.model.blend import FuzzyBlend
from rsclust.model.rule import Fuzzy, fuzzy_memberships
from rsclust.settings.methods import Tssfc


def fit(problem: FitInput, settings: Tssfc) -> FitResult:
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
