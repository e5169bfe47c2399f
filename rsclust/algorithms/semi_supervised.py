"""Steps that the semi-supervised fuzzy methods share. Memberships are (clusters, pixels)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rsclust.accuracy.matching import best_pairs
from rsclust.algorithms.mixture import one_hot
from rsclust.algorithms.problem import FitInput, after_passes
from rsclust.core.counting import spans
from rsclust.core.diagnostics import Diagnostics
from rsclust.kernels.centres import cluster_means, squared_distances

_SETTLED = 1e-4
_SMALLEST_DISTANCE = 1e-12
_MOST_LABELLED = 8192

Weigh = Callable[[np.ndarray, slice], tuple[np.ndarray, float]]
"""Turns the squared distances of a span of pixels into centre weights, and gives any other term of
the objective."""


class Pixels(NamedTuple):
    """Labelled pixels followed by the unlabelled sample. `classes` is for the former."""

    features: np.ndarray
    classes: np.ndarray
    class_count: int

    @classmethod
    def of(cls, problem: FitInput) -> "Pixels":
        training = problem.labelled
        kept = training.spread_over_classes(_MOST_LABELLED)
        features = np.hstack([training.features[:, kept], problem.features])
        return cls(np.ascontiguousarray(features), training.classes[kept], len(training.names))

    @property
    def labelled(self) -> np.ndarray:
        return np.ascontiguousarray(self.features[:, : len(self.classes)])

    def targets(self, span: slice) -> np.ndarray:
        """The memberships that labels give, for the labelled pixels with which a span begins."""
        return one_hot(self.classes[span], self.class_count).astype(np.float64)

    def class_means(self) -> np.ndarray:
        return cluster_means(self.labelled, self.classes, self.class_count)[0]

    def table(self, clusters: np.ndarray) -> np.ndarray:
        """Counts (clusters, classes), given the labelled pixels' clusters."""
        size = self.class_count
        return np.bincount(clusters * size + self.classes, minlength=size**2).reshape(size, size)

    def matched(self, clusters: np.ndarray) -> np.ndarray:
        """Each cluster's class, one to one."""
        return best_pairs(self.table(clusters))[1]


def distances_to(features: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.maximum(squared_distances(features, centres), _SMALLEST_DISTANCE, dtype=np.float64)


def descend(
    features: np.ndarray,
    centres: np.ndarray,
    weigher: Callable[[np.ndarray], Weigh],
    passes: int,
    whole: bool = False,
) -> tuple[np.ndarray, Diagnostics]:
    """Move centres to weighted means until they rest.

    `weigher` is given each pass's centres. Pixels are weighed in spans, unless it needs them `whole`.
    """
    # About their mean, float32 sums are precise enough and much faster.
    origin, scale = features.mean(axis=1), float(features.std(axis=1).mean()) or 1.0
    points = np.subtract(features.T, origin, order="C")
    pieces = [slice(0, len(points))] if whole else spans(len(points), len(centres))
    objectives: list[float] = []
    converged = False
    while len(objectives) < passes and not converged:
        weigh, objective = weigher(centres), 0.0
        sums, total = np.zeros(centres.shape), np.zeros((len(centres), 1))
        for span in pieces:
            distances = distances_to(features[:, span], centres)
            weights, penalty = weigh(distances, span)
            objective += float(np.vdot(weights, distances)) + penalty
            mass = weights.sum(axis=1, keepdims=True)
            # Smaller shares would be subnormal floats, on which processors crawl.
            shares = np.maximum(weights / np.maximum(mass, 1e-300), 1e-25).astype(np.float32)
            sums += mass * (shares @ points[span])
            total += mass
        objectives.append(objective / len(points))
        moved = np.where(total > 0, sums / np.maximum(total, 1e-300) + origin, centres)
        converged, centres = bool(np.abs(moved - centres).max() < _SETTLED * scale), moved
    return centres, after_passes("objective", objectives, converged, objective=objectives[-1])


def with_prior(
    shares: np.ndarray, prior: np.ndarray, weight: np.ndarray | float, fuzzifier: float
) -> tuple[np.ndarray, np.ndarray]:
    """Memberships that minimise sum [u^2 + weight (u - prior)^2] D, and their centre weights.

    This is TSSFC's equation 11 with a plus before its last term: with the printed minus, rows
    would sum to (1 - weight) / (1 + weight).
    """
    blended = (shares + weight * prior) / (1 + weight)
    return blended, blended**fuzzifier + weight * np.abs(blended - prior) ** fuzzifier
