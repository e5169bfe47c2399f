"""ISODATA, in the order of steps that Tou and Gonzalez give."""

from typing import NamedTuple

import numpy as np

from rsclust.algorithms.kmeans import gains_little, lloyd, starting_centres, stopping_test
from rsclust.algorithms.partition import Partition
from rsclust.algorithms.problem import Fit, Problem
from rsclust.core.diagnostics import Curve, Diagnostics
from rsclust.core.limits import MAX_CLASSES
from rsclust.core.methods import Isodata
from rsclust.kernels.centres import residuals
from rsclust.model.prototypes import Nearest

# Default thresholds, as multiples of the starting clusters' typical spread.
_SPLIT_FACTOR = 1.4
_LUMP_FACTOR = 1.5
_FINAL_PASSES = 0.25


class _Limits(NamedTuple):
    fewest: int
    desired: int
    most: int
    min_samples: int


class _Clusters(NamedTuple):
    """Means and deviations (clusters, features), counts, and mean distances to the centre."""

    centres: np.ndarray
    deviations: np.ndarray
    counts: np.ndarray
    distances: np.ndarray

    @property
    def inertia(self) -> float:
        return float(np.average(np.square(self.deviations).sum(axis=1), weights=self.counts))


def fit(problem: Problem, settings: Isodata) -> Fit:
    limits = _limits(problem, settings)
    partition = Partition(problem.features, problem.workers)
    start = starting_centres(problem, limits.desired) if problem.start is None else problem.start
    clusters, discarded = _assign(partition, start, limits)
    units = problem.unit_lengths()
    split_above, lump_below = settings.split_deviation, settings.lump_distance
    split_units, lump_units = units, units
    if split_above is None:
        widest = np.square(clusters.deviations.max(axis=1))
        split_above = _SPLIT_FACTOR * np.sqrt(np.average(widest, weights=clusters.counts))
        split_units = np.ones_like(units)
    if lump_below is None:
        lump_below, lump_units = _LUMP_FACTOR * np.sqrt(clusters.inertia), np.ones_like(units)

    settled = stopping_test(problem, settings, gains_little)
    inertias = [clusters.inertia]
    splits = lumps = quiet = 0
    # The last passes only move centres, so that no freshly split cluster is left unsettled.
    for number in range(1, int(settings.max_iterations * (1 - _FINAL_PASSES))):
        count, centres = len(clusters.centres), clusters.centres
        crowded = count >= 2 * limits.desired or count > limits.most
        if 2 * count <= limits.desired or (number % 2 and not crowded):
            centres = _split(clusters, split_above, split_units, limits)
            splits += len(centres) - count
        if len(centres) == count:
            centres = _lump(
                clusters, lump_below, lump_units, settings.max_lump_pairs, limits.fewest
            )
            lumps += count - len(centres)
        clusters, dropped = _assign(partition, centres, limits)
        discarded += dropped
        inertias.append(clusters.inertia)
        quiet = quiet + 1 if len(centres) == count and not dropped else 0
        gain = 1 - inertias[-1] / max(inertias[-2], 1e-300)
        if quiet >= 2 and settled(centres, clusters.centres, gain):
            break

    while len(clusters.centres) > limits.most:
        centres = _lump(clusters, np.inf, lump_units, len(clusters.centres), limits.most)
        clusters, _ = _assign(partition, centres, limits)
    count = max(len(clusters.centres), limits.fewest)
    passes = max(1, settings.max_iterations - len(inertias))
    centres, closing, converged = lloyd(partition, clusters.centres, count, passes, settled)
    notes = []
    if len(centres) < limits.fewest:
        notes.append(
            f"The pixels have too few distinct values for more than {len(centres)} classes."
        )
    figures = {"splits": splits, "lumps": lumps, "discarded": discarded, "inertia": closing[-1]}
    diagnostics = Diagnostics(
        iterations=len(inertias) + len(closing),
        converged=converged,
        figures={
            **figures,
            "split_deviation": float(split_above),
            "lump_distance": float(lump_below),
        },
        curves=[Curve.by_pass("mean squared distance", inertias + closing)],
        notes=notes,
    )
    return Fit(Nearest(centres), diagnostics)


def _limits(problem: Problem, settings: Isodata) -> _Limits:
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


def _split(clusters: _Clusters, threshold: float, units: np.ndarray, limits: _Limits) -> np.ndarray:
    """Replace wide clusters, widest first, by two centres that straddle their widest band."""
    centres, deviations, counts, distances = clusters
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


def _lump(
    clusters: _Clusters, threshold: float, units: np.ndarray, most_pairs: int, fewest: int
) -> np.ndarray:
    """Merge the closest pairs under the threshold, each centre at most once."""
    centres, counts = clusters.centres.copy(), clusters.counts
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
