"""`wishart` on backscatter: class means, or Wishart passes from k-means on the decibels."""

import numpy as np

from rsclust.algorithms.problem import FitInput, FitResult
from rsclust.algorithms.wishart_passes import Passes, diagnostics_of, kmeans_start, without_quad_pol
from rsclust.core.diagnostics import Diagnostics
from rsclust.kernels.centres import cluster_means
from rsclust.model.diagonal_wishart import DiagonalWishart, diagonal_map, powers_of
from rsclust.settings.methods import WishartMethod

# Filtered speckle hardly ever lies this far above its level.
_SPECKLE_REACH_DB = 6


def fit(problem: FitInput, settings: WishartMethod) -> FitResult:
    settings, notes = without_quad_pol(problem, settings, "is backscatter")
    if settings.chosen(problem.training is not None) == "cluster":
        result = _clustered(problem, settings)
        result.diagnostics.notes.extend(notes)
        return result
    training = problem.labelled
    count = len(training.names)
    centres = cluster_means(powers_of(training.features), training.classes, count)[0]
    diagnostics = Diagnostics(figures={"method": "supervised"})
    rule = DiagonalWishart(centres, problem.looks)
    return FitResult(rule, diagnostics, np.arange(count), pixels=len(training.classes))


def _calm_means(
    decibels: np.ndarray, labels: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Mean powers and pixel counts. Uncapped, a few buildings would outweigh a class's fields."""
    caps = cluster_means(decibels, labels, count)[0].T.astype(np.float32) + _SPECKLE_REACH_DB
    return cluster_means(powers_of(np.minimum(decibels, caps.take(labels, axis=1))), labels, count)


class _PowerPasses(Passes):
    def __init__(self, problem: FitInput, centres: np.ndarray) -> None:
        super().__init__(powers_of(problem.features), centres, problem.workers)
        self._decibels = problem.features

    def assign(self) -> int:
        return self.partition.assign_by(diagonal_map(self.centres))

    def means(self) -> np.ndarray:
        return _calm_means(self._decibels, self.partition.labels, len(self.centres))[0]


def _clustered(problem: FitInput, settings: WishartMethod) -> FitResult:
    count = problem.cluster_count(settings)
    seeds, _ = kmeans_start(problem, count, lambda decibels: decibels)
    means, sizes = _calm_means(problem.features, seeds.label(problem.features), count)
    passes = _PowerPasses(problem, means[sizes > 0])
    diagnostics = diagnostics_of(passes.run(settings), settings, method="cluster")
    if not diagnostics.converged:
        passes.average()
    centres = passes.centres[passes.partition.counts > 0]
    if len(centres) < count:
        diagnostics.notes.append(f"Only {len(centres)} of the {count} classes have pixels.")
    return FitResult(DiagonalWishart(centres, problem.looks), diagnostics)
