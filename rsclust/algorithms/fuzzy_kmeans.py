"""Fuzzy k-means: Bezdek's updates from a k-means start."""

from functools import reduce

import numpy as np

from rsclust.algorithms import kmeans
from rsclust.algorithms.class_count import Count, choose_count
from rsclust.algorithms.kmeans import TRIAL_PIXELS, Settled, Solution, best_kmeans, gains_little
from rsclust.algorithms.problem import FitInput, FitResult, after_passes, in_chunks, prefix
from rsclust.core.errors import InputError
from rsclust.core.workers import Workers
from rsclust.kernels.centres import squared_distances
from rsclust.model.prototypes import Fuzzy, fuzzy_memberships
from rsclust.settings.methods import FuzzyKMeans

_FUZZIFIERS = (2.0, 1.7, 1.5, 1.3, 1.2, 1.1, 1.05, 1.01)
# Centres that end this much closer than they started have merged.
_COLLAPSE = 0.1


def fit(problem: FitInput, settings: FuzzyKMeans) -> FitResult:
    count = Count(problem.cluster_count(settings))
    if settings.classes == "auto":
        count = _choose_by_xie_beni(problem, count.wanted, settings.fuzzifier or _FUZZIFIERS[0])
    start = kmeans.starting_centres(problem, count.wanted)
    settled = kmeans.stopping_test(problem, settings, _gains_little)
    # Most of the way is covered on a part of the sample, which also shows a collapse cheaply.
    part = prefix(problem.features, max(2 * TRIAL_PIXELS, 100 * count.wanted))
    stages = [problem.features] if problem.start is not None else [part, problem.features]
    for fuzzifier in [settings.fuzzifier] if settings.fuzzifier else _FUZZIFIERS:
        centres = start
        for features in stages:
            centres, objectives, converged = bezdek(
                features, centres, fuzzifier, settings.max_iterations, settled, problem.workers
            )
            if _closest_pair(centres) < _COLLAPSE * _closest_pair(start):
                break
        else:
            break
    else:
        raise InputError(
            f"With a fuzzifier of {fuzzifier:g} the centres collapse onto each other; "
            "use a lower --fuzzifier, or leave it out to have one chosen."
        )
    diagnostics = after_passes(
        "fuzzy objective", objectives, converged, fuzzifier=fuzzifier, objective=objectives[-1]
    )
    count.report(diagnostics, len(centres), settings.most_when_auto)
    if settings.fuzzifier is None and fuzzifier != _FUZZIFIERS[0]:
        note = f"Centres collapsed with a fuzzifier of 2, so {fuzzifier:g} was used."
        diagnostics.notes.append(note)
    return FitResult(Fuzzy(centres, fuzzifier), diagnostics)


def _choose_by_xie_beni(problem: FitInput, most: int, fuzzifier: float) -> Count:
    """The count with the least fuzzy objective for the squared gap between the closest centres."""
    part = prefix(problem.features, TRIAL_PIXELS)

    def score(count: int) -> float:
        start = best_kmeans(part, count, 3, problem).centres
        centres, objectives, _ = bezdek(part, start, fuzzifier, 30, gains_little, problem.workers)
        gap = _closest_pair(centres)
        return objectives[-1] / gap**2 if len(centres) == count and gap else np.nan

    return choose_count("Xie-Beni index", range(2, most + 1), score, lowest=True)


def _gains_little(before: np.ndarray, after: np.ndarray, gain: float) -> bool:
    # Tighter than for k-means: centres drift together slowly, and a collapse must show.
    return gain <= 1e-6


def _closest_pair(centres: np.ndarray) -> float:
    distances = squared_distances(centres.T.astype(np.float32), centres)
    np.fill_diagonal(distances, np.inf)
    return float(np.sqrt(distances.min()))


def bezdek(
    features: np.ndarray,
    centres: np.ndarray,
    fuzzifier: float,
    passes: int,
    settled: Settled,
    workers: Workers,
) -> Solution:
    """Alternate memberships and centres. The objectives are means over the pixels."""
    origin = centres.mean(axis=0).astype(np.float32)

    def weigh(chunk: np.ndarray) -> np.ndarray:
        distances = squared_distances(chunk, centres)
        weights = fuzzy_memberships(distances, fuzzifier)
        weights **= fuzzifier
        moments = weights @ (chunk.T - origin)
        costs = np.einsum("ij,ij->i", weights, distances)
        return np.column_stack([moments, weights.sum(axis=1), costs]).astype(np.float64)

    objectives: list[float] = []
    converged = False
    while len(objectives) < passes and not converged:
        totals = reduce(np.add, workers.map(weigh, in_chunks(features, len(centres))))
        mass, objective = totals[:, -2], totals[:, -1].sum()
        means = origin + totals[:, :-2] / np.maximum(mass, 1e-300)[:, None]
        updated = np.where(mass[:, None] > 0, means, centres)
        gain = mass @ np.square(updated - centres).sum(axis=1) / max(objective, 1e-300)
        converged = settled(centres, updated, gain)
        objectives.append(float(objective) / features.shape[1])
        centres = updated
    return Solution(centres, objectives, converged)
