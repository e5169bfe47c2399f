"""K-means: a search on parts of the sample, then Lloyd passes on all of it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rsclust.accuracy.validity import calinski_harabasz
from rsclust.algorithms.class_count import Count, choose_count
from rsclust.algorithms.partition import Partition
from rsclust.algorithms.problem import FitInput, FitResult, after_passes, prefix
from rsclust.algorithms.search import SETTLED_GAIN, search
from rsclust.algorithms.weighted import shaken, spread_centres
from rsclust.core.errors import InputError
from rsclust.core.workers import Workers
from rsclust.kernels.centres import squared_distances
from rsclust.kernels.search import MOMENTUM
from rsclust.model.prototypes import Nearest
from rsclust.settings.methods import CentreClustering, KMeans

TRIAL_PIXELS = 8192

Settled = Callable[[np.ndarray, np.ndarray, float], bool]
"""Takes the centres before and after a pass, and the share of the objective that it gained."""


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
            raise InputError(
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
