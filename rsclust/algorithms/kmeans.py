"""K-means, hard and fuzzy: a search on parts of the sample, then passes on all of it."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from rsclust.accuracy.separability import calinski_harabasz
from rsclust.algorithms.problem import (
    Count,
    FitInput,
    FitResult,
    after_passes,
    choose_count,
    in_chunks,
    prefix,
)
from rsclust.algorithms.search import SETTLED_GAIN, search, shaken, spread_centres
from rsclust.core.errors import Note, OptionError
from rsclust.core.workers import Workers
from rsclust.kernels.centres import move_members, residuals, squared_distances
from rsclust.kernels.linear import LinearMap
from rsclust.kernels.search import MOMENTUM
from rsclust.model.rule import Fuzzy, Nearest, fuzzy_memberships, nearest_map
from rsclust.settings.methods import CentreClustering, FuzzyKMeans, KMeans

# Multiplications in a pass below which handing work to threads costs more than it saves.
_THREADED_WORK = 10_000_000
TRIAL_PIXELS = 8192

Settled = Callable[[np.ndarray, np.ndarray, float], bool]
"""Takes the centres before and after a pass, and the share of the objective that it gained."""
_FUZZIFIERS = (2.0, 1.7, 1.5, 1.3, 1.2, 1.1, 1.05, 1.01)
# Centres that end this much closer than they started have merged.
_COLLAPSE = 0.1


class Partition:
    """Labels, float64 sums and counts. A pass pays only for the pixels that change cluster."""

    def __init__(self, features: np.ndarray, workers: Workers) -> None:
        self.features = features
        self._workers = workers
        self.labels = np.zeros(0, np.uint16)
        self.sums = np.zeros((0, len(features)))
        self.counts = np.zeros(0, np.int64)

    def assign(self, centres: np.ndarray) -> int:
        """Give every pixel to its nearest centre, and return how many changed."""
        return self.assign_by(nearest_map(centres))

    def assign_by(self, scores: LinearMap) -> int:
        threads = self._workers.threads
        if threads == 1 or self.features.size * scores.rows < _THREADED_WORK:
            return self.relabel(scores.lowest(self.features), scores.rows)
        size = self.features.shape[1]
        spans = [(size * part // threads, size * (part + 1) // threads) for part in range(threads)]
        parts = self._workers.map(lambda span: scores.lowest(self.features, *span), spans)
        return self.relabel(np.concatenate(list(parts)), scores.rows)

    def relabel(self, labels: np.ndarray, clusters: int) -> int:
        if clusters != len(self.counts):
            self.labels = np.full(len(labels), clusters, np.uint16)
            self.sums = np.zeros((clusters, len(self.features)))
            self.counts = np.zeros(clusters, np.int64)
        moved = move_members(self.features, self.labels, labels, self.sums, self.counts)
        self.labels = labels
        return moved

    def means(self) -> np.ndarray:
        """(clusters, features); meaningless for an empty cluster."""
        return self.sums / np.maximum(self.counts, 1)[:, None]

    def squared_errors(self, centres: np.ndarray) -> np.ndarray:
        """Each pixel's squared distance to its own centre."""
        return residuals(self.features, self.labels, centres)[0]


class Solution(NamedTuple):
    centres: np.ndarray
    objectives: list[float]
    converged: bool


def fit(problem: FitInput, settings: KMeans) -> FitResult:
    count = Count(problem.cluster_count(settings))
    if settings.classes == "auto":
        count = _choose_by_variance_ratio(problem, count.wanted)
    start = starting_centres(problem, count.wanted, settings.restarts)
    partition = Partition(problem.features, problem.workers)
    passes, settled = settings.max_iterations, stopping_test(problem, settings)
    # A start and a threshold of one's own ask for the textbook's steps.
    plain = problem.start is not None or settings.movement_threshold is not None
    centres, inertias, converged = lloyd(
        partition, start, count.wanted, passes, settled, 0 if plain else MOMENTUM
    )
    diagnostics = after_passes("mean squared distance", inertias, converged, inertia=inertias[-1])
    count.report(diagnostics, len(centres), settings.most_when_auto)
    return FitResult(Nearest(centres), diagnostics)


def _choose_by_variance_ratio(problem: FitInput, most: int) -> Count:
    part = prefix(problem.features, TRIAL_PIXELS)
    total = float(part.var(axis=1, dtype=np.float64).sum())

    def score(count: int) -> float:
        centres, inertias, _ = best_kmeans(part, count, 3, problem)
        if len(centres) < count:
            return np.nan
        return calinski_harabasz(total, inertias[-1], count, part.shape[1])

    return choose_count("Calinski-Harabasz index", range(2, most + 1), score)


def gains_little(before: np.ndarray, after: np.ndarray, gain: float) -> bool:
    return gain <= SETTLED_GAIN


def stopping_test(
    problem: FitInput, settings: CentreClustering, default: Settled = gains_little
) -> Settled:
    """PCI's movement test where a threshold is given, and otherwise `default`."""
    threshold = settings.movement_threshold
    if threshold is None:
        return default

    def moves_little(before: np.ndarray, after: np.ndarray, gain: float) -> bool:
        before, after = problem.in_data_units(before), problem.in_data_units(after)
        lengths = np.linalg.norm(after, axis=1)
        # A centre at the origin has no length to measure its movement by.
        allowed = threshold * np.maximum(lengths, 0.01 * lengths.max())
        return bool((np.linalg.norm(after - before, axis=1) <= allowed).all())

    return moves_little


def starting_centres(problem: FitInput, count: int, restarts: int | None = None) -> np.ndarray:
    """The saved centres, or the best that a search finds."""
    if problem.start is not None:
        if len(problem.start) != count:
            raise OptionError(
                f"The --start model has {len(problem.start)} centres but -k asks for {count}; "
                "leave -k out."
            )
        return problem.start
    centres = search(problem, count, restarts)
    if len(centres) < count:
        partition = Partition(problem.features, problem.workers)
        return lloyd(partition, centres, count, 3, gains_little).centres
    return centres


def best_kmeans(features: np.ndarray, count: int, restarts: int, problem: FitInput) -> Solution:
    solutions = problem.workers.map(
        lambda rng: quick_kmeans(features, count, rng), problem.rng.spawn(restarts)
    )
    tracked = problem.workers.track("Fitting", solutions, restarts)
    # Rounding keeps the last bits, which differ with the data's units, from choosing the winner.
    return min(tracked, key=lambda solution: float(f"{solution.objectives[-1]:.4e}"))


def quick_kmeans(features: np.ndarray, count: int, rng: np.random.Generator) -> Solution:
    """One k-means++ run on the calling thread."""
    centres = shaken(spread_centres(features, count, rng), rng)
    return lloyd(Partition(features, Workers()), centres, count, 60, gains_little)


def lloyd(
    partition: Partition,
    centres: np.ndarray,
    count: int,
    passes: int,
    settled: Settled,
    momentum: float = 0,
) -> Solution:
    """Lloyd's passes. Empty or missing clusters restart from the worst-fitted pixels.

    With `momentum`, centres overshoot their means while the inertia falls, except in the last pass.
    """
    size = partition.features.shape[1]
    inertias: list[float] = []
    converged = False
    while len(inertias) < passes and not converged:
        earlier = partition.means()
        partition.assign(centres)
        means, filled = partition.means(), partition.counts > 0
        # Each pass's inertia follows from the sums and the first pass's, with no visit to pixels.
        if not inertias:
            origin = partition.sums.sum(axis=0) / size
            scatter = partition.squared_errors(means).sum() + _pull(partition, means, origin)
        inertias.append(max(0.0, scatter - _pull(partition, means, origin)) / size)
        updated = means[filled]
        if len(updated) < count:
            updated = _reseeded(partition, means, count, 1e-12 * scatter / size)
        if filled.all() and len(updated) == len(centres):
            gain = _pull(partition, means, centres) / max(inertias[-1] * size, 1e-300)
            converged = settled(centres, updated, gain)
            falling = 1 < len(inertias) < passes and inertias[-1] < inertias[-2]
            if momentum and falling and not converged and earlier.shape == means.shape:
                updated = means + momentum * (means - earlier)
        centres = updated
    return Solution(centres, inertias, converged)


def _pull(partition: Partition, means: np.ndarray, points: np.ndarray) -> float:
    return float(partition.counts @ np.square(means - points).sum(axis=1))


def _reseeded(partition: Partition, means: np.ndarray, count: int, floor: float) -> np.ndarray:
    centres = list(means[partition.counts > 0])
    errors = partition.squared_errors(means)
    while len(centres) < count and errors.max() > floor:
        centres.append(partition.features[:, errors.argmax()])
        errors = np.minimum(errors, squared_distances(partition.features, centres[-1][None])[0])
    return np.array(centres, np.float64)


def fit_fuzzy(problem: FitInput, settings: FuzzyKMeans) -> FitResult:
    """Bezdek's updates from a k-means start."""
    count = Count(problem.cluster_count(settings))
    if settings.classes == "auto":
        count = _choose_by_xie_beni(problem, count.wanted, settings.fuzzifier or _FUZZIFIERS[0])
    start = starting_centres(problem, count.wanted)
    settled = stopping_test(problem, settings, _gains_very_little)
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
        raise OptionError(
            f"With a fuzzifier of {fuzzifier:g} the centres collapse onto each other; "
            "use a lower --fuzzifier, or leave it out to have one chosen."
        )
    diagnostics = after_passes(
        "fuzzy objective", objectives, converged, fuzzifier=fuzzifier, objective=objectives[-1]
    )
    count.report(diagnostics, len(centres), settings.most_when_auto)
    if settings.fuzzifier is None and fuzzifier != _FUZZIFIERS[0]:
        note = f"Centres collapsed with a fuzzifier of 2, so {fuzzifier:g} was used."
        diagnostics.notes.append(Note(note, "fit-adjusted"))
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


def _gains_very_little(before: np.ndarray, after: np.ndarray, gain: float) -> bool:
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
