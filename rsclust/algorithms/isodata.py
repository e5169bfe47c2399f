"""ISODATA, in the order of steps that Tou and Gonzalez give."""

from typing import NamedTuple

import numpy as np

from rsclust.algorithms.kmeans import Partition, lloyd, starting_centres, stopping_test
from rsclust.algorithms.problem import Count, FitInput, FitResult, after_passes, prefix
from rsclust.algorithms.search import in_whole_steps
from rsclust.core.limits import MAX_CLASSES
from rsclust.kernels.centres import residuals
from rsclust.model.rule import Nearest
from rsclust.settings.methods import Isodata

# Default thresholds, as multiples of the starting clusters' deviation in their widest band, and along
# their longest axis. The halves of one Gaussian lie 2.65 of their own deviations apart.
_SPLIT_FACTOR = 1.4
_LUMP_FACTOR = 2.6
_IDLE_PASSES = 4


class _Threshold(NamedTuple):
    """A length, and the factor on each feature that puts it into that length's units."""

    value: float
    units: np.ndarray


class _Limits(NamedTuple):
    fewest: int
    desired: int
    most: int
    min_samples: int

    def splits(self, count: int, passes_done: int) -> bool:
        crowded = count >= 2 * self.desired or count > self.most
        return 2 * count <= self.desired or (passes_done % 2 == 0 and not crowded)


class _Clusters(NamedTuple):
    """Means and deviations (clusters, features), counts, and mean distances to the centre."""

    centres: np.ndarray
    deviations: np.ndarray
    counts: np.ndarray
    distances: np.ndarray

    @property
    def inertia(self) -> float:
        return float(np.average(np.square(self.deviations).sum(axis=1), weights=self.counts))


def fit(problem: FitInput, settings: Isodata) -> FitResult:
    problem, lattice = in_whole_steps(problem)
    limits = _limits(problem, settings)
    partition = Partition(problem.features, problem.workers)
    start = starting_centres(problem, limits.desired) if problem.start is None else problem.start
    clusters, discarded = _assign(partition, start, limits)
    split_above, lump_below = _thresholds(problem, settings, clusters)
    settled = stopping_test(problem, settings)

    inertias: list[float] = []
    lowest_by_count: dict[int, float] = {}
    splits = lumps = idle = 0
    # The later passes only move centres, so that no freshly split cluster is left unsettled.
    while len(inertias) < settings.max_iterations // 2 and idle < _IDLE_PASSES:
        count, centres = len(clusters.centres), clusters.centres
        if limits.splits(count, len(inertias)):
            centres = _split(clusters, split_above, limits)
            splits += len(centres) - count
        if len(centres) == count:
            centres = _lump(clusters, lump_below, settings.max_lump_pairs, limits.fewest)
            lumps += count - len(centres)
        clusters, dropped = _assign(partition, centres, limits)
        discarded += dropped
        inertias.append(clusters.inertia)
        # Splitting and lumping can undo each other for ever, so a pass must gain to count.
        lowest = lowest_by_count.get(len(clusters.centres), np.inf)
        idle = idle + 1 if clusters.inertia >= 0.99 * lowest else 0
        lowest_by_count[len(clusters.centres)] = min(lowest, clusters.inertia)

    while len(clusters.centres) > limits.most:
        centres = _lump(clusters, lump_below._replace(value=np.inf), MAX_CLASSES, limits.most)
        clusters, _ = _assign(partition, centres, limits)
    count = max(len(clusters.centres), limits.fewest)
    passes = settings.max_iterations - len(inertias)
    centres, closing, converged = lloyd(partition, clusters.centres, count, passes, settled)
    step = lattice.spread[0] if lattice else 1.0
    inertias = [inertia * step**2 for inertia in inertias + closing]
    figures: dict[str, object] = {
        "splits": splits,
        "lumps": lumps,
        "discarded": discarded,
        "inertia": inertias[-1],
        "split_deviation": settings.split_deviation or float(split_above.value * step),
        "lump_distance": settings.lump_distance or float(lump_below.value * step),
    }
    diagnostics = after_passes("mean squared distance", inertias, converged, **figures)
    if len(centres) < limits.fewest or (problem.start is None and len(start) < limits.desired):
        Count(limits.desired).report(diagnostics, len(centres))
    return FitResult(Nearest(lattice.undo(centres) if lattice else centres), diagnostics)


def _thresholds(
    problem: FitInput, settings: Isodata, start: _Clusters
) -> tuple[_Threshold, _Threshold]:
    """The split and lump thresholds: as given in data units, or from the starting clusters."""
    # How long one step along each feature is in data units.
    steps = np.eye(len(problem.features))
    units = np.linalg.norm(problem.in_data_units(steps) - problem.in_data_units(0 * steps), axis=1)

    widest = start.deviations.max(axis=1)
    # The median keeps a cluster that holds several covers from raising its own threshold.
    typical = np.sqrt(np.average(np.square(widest), weights=start.counts))
    damping = min(1, 2 * np.median(widest) / typical) if typical else 1
    # Noise in many bands widens a cluster's radius, but not its longest axis.
    part = prefix(problem.features, 8192)
    offsets = part - start.centres[Nearest(start.centres).label(part)].T
    longest = np.sqrt(max(0, np.linalg.eigvalsh(offsets @ offsets.T / part.shape[1])[-1]))

    def choose(given: float | None, default: float) -> _Threshold:
        if given is None:
            return _Threshold(damping * default, np.ones_like(units))
        return _Threshold(given, units)

    return (
        choose(settings.split_deviation, _SPLIT_FACTOR * typical),
        choose(settings.lump_distance, _LUMP_FACTOR * longest),
    )


def _limits(problem: FitInput, settings: Isodata) -> _Limits:
    desired = max(problem.cluster_count(settings), settings.min_classes or 1)
    desired = min(desired, settings.max_classes or MAX_CLASSES)
    min_samples = settings.min_samples
    return _Limits(
        fewest=settings.min_classes or min(desired, max(2, (desired + 1) // 2)),
        desired=desired,
        most=settings.max_classes or min(MAX_CLASSES, desired * 3 // 2),
        min_samples=problem.features.shape[1] // 5000 if min_samples is None else min_samples,
    )


def _assign(partition: Partition, centres: np.ndarray, limits: _Limits) -> tuple[_Clusters, int]:
    """Assign, discard small clusters and measure the rest. Also returns how many were discarded."""
    partition.assign(centres)
    keep = partition.counts >= limits.min_samples
    keep[np.argsort(-partition.counts, kind="stable")[: limits.fewest]] = True
    keep &= partition.counts > 0
    if not keep.all():
        partition.assign(centres[keep])
    means, counts = partition.means(), np.maximum(partition.counts, 1)
    errors, scatter = residuals(partition.features, partition.labels, means)
    distances = np.bincount(partition.labels, np.sqrt(errors), len(means)) / counts
    return _Clusters(means, np.sqrt(scatter / counts[:, None]), counts, distances), int(sum(~keep))


def _split(clusters: _Clusters, above: _Threshold, limits: _Limits) -> np.ndarray:
    """Replace wide clusters, widest first, by two centres that straddle their widest band."""
    centres, deviations, counts, distances = clusters
    threshold, units = above
    widest = (deviations * units).max(axis=1)
    loose = distances > np.average(distances, weights=counts)
    populous = counts > 2 * (limits.min_samples + 1)
    eligible = (widest > threshold) & ((loose & populous) | (2 * len(centres) <= limits.desired))
    order = np.argsort(-widest, kind="stable")
    chosen = order[eligible[order]][: max(0, limits.most - len(centres))]
    bands = (deviations * units)[chosen].argmax(axis=1)
    steps = np.zeros_like(centres)
    steps[chosen, bands] = deviations[chosen, bands] / 2
    return np.vstack([centres - steps, (centres + steps)[chosen]])


def _lump(clusters: _Clusters, below: _Threshold, most_pairs: int, fewest: int) -> np.ndarray:
    """Merge the closest pairs under the threshold, each centre at most once."""
    centres, counts = clusters.centres.copy(), clusters.counts
    threshold, units = below
    scaled = centres * units
    gaps = np.array([np.linalg.norm(scaled - centre, axis=1) for centre in scaled])
    np.fill_diagonal(gaps, np.inf)
    merged = []
    for _ in range(min(most_pairs, len(centres) - fewest)):
        pair = list(divmod(int(gaps.argmin()), len(centres)))
        if not gaps[pair[0], pair[1]] < threshold:
            break
        centres[pair[0]] = np.average(centres[pair], axis=0, weights=counts[pair])
        merged.append(pair[1])
        gaps[pair, :] = gaps[:, pair] = np.inf
    return np.delete(centres, merged, axis=0)
