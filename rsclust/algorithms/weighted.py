"""Weighted pixels on which k-means runs, and the choice of a few that stand for a whole sample."""

from typing import NamedTuple

import numpy as np

from rsclust.algorithms.problem import prefix
from rsclust.kernels.centres import residuals
from rsclust.kernels.chunks import CHUNK
from rsclust.kernels.search import add_centres, descend
from rsclust.kernels.vectors import LANES
from rsclust.model.prototypes import nearest_map

_PASSES = 60
_ROUGH_PIXELS, _ROUGH_CENTRES = 2048, 16


class Run(NamedTuple):
    """The means and total weights of the clusters that have pixels."""

    inertia: float
    centres: np.ndarray
    masses: np.ndarray


class Weighted:
    """Pixels laid out for the kernels: from `origin`, and along orthonormal `axes` if given.

    Centres go in and come out as plain features (clusters, features).
    """

    def __init__(
        self,
        features: np.ndarray,
        weights: np.ndarray,
        origin: np.ndarray,
        axes: np.ndarray | None = None,
    ) -> None:
        self._origin, self._axes, size = origin, axes, len(weights)
        self._weights = np.zeros(size + -size % CHUNK, np.float32)
        self._weights[:size] = weights / weights.max()
        # Rows a power of two apart would fight for the same few lines of the cache.
        shape = len(features if axes is None else axes), len(self._weights) + LANES
        self._features = np.zeros(shape, np.float32)
        self._features[:, :size] = self._inward(features.T).T
        lengths = np.einsum("ij,ij->j", self._features, self._features, dtype=np.float64)
        self._scatter = float((lengths[:-LANES] * self._weights).sum())

    def _inward(self, points: np.ndarray) -> np.ndarray:
        offsets = points - self._origin
        return offsets if self._axes is None else (self._axes @ offsets.T).T

    def _outward(self, points: np.ndarray) -> np.ndarray:
        return self._origin + (points if self._axes is None else points @ self._axes)

    def work(self, count: int) -> int:
        """A measure of the time that a pass with `count` centres takes."""
        return len(self._weights) * (count + 8) * (len(self._features) + 4)

    def spread(self, given: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Greedy k-means++, adding to `given`. Gives fewer when the distinct pixels run out."""
        centres = np.zeros((max(count, len(given)), len(self._features)))
        centres[: len(given)] = self._inward(given)
        draws = np.zeros((len(centres), 2 + int(np.log(count))))
        rng.random(out=draws[len(given) :])
        found = add_centres(self._features, self._weights, centres, len(given), draws)
        return self._outward(centres[:found])

    def settle(self, centres: np.ndarray, tolerance: float) -> Run:
        """K-means from `centres`, until a pass gains less than `tolerance` of the inertia."""
        inertia, means, masses = descend(
            self._features, self._weights, self._scatter, self._inward(centres), _PASSES, tolerance
        )
        return Run(inertia, self._outward(means), masses)


def spread_centres(
    features: np.ndarray, count: int, rng: np.random.Generator, given: np.ndarray | None = None
) -> np.ndarray:
    """Greedy k-means++ on equal pixels, from `given` centres or from any one pixel."""
    size = features.shape[1]
    pixels = Weighted(features, np.ones(size), np.zeros(len(features), np.float32))
    return pixels.spread(features.T[[rng.integers(size)]] if given is None else given, count, rng)


def shaken(centres: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Between centres that are whole numbers many pixels tie, and rounding would settle the ties."""
    return centres + 1e-4 * np.ptp(centres, axis=0) * rng.standard_normal(centres.shape)


class Coresets:
    """Small weighted parts of a sample, on which centres have about the inertia of the whole.

    A few bright roofs or clouds can decide which centres are best, and an even part would miss
    them. So a pixel is likelier to be kept, and then weighs less, if it lies far from some rough
    centres or in a small cluster of theirs.
    """

    def __init__(self, features: np.ndarray, count: int, rng: np.random.Generator) -> None:
        self._features, size = features, features.shape[1]
        rough = spread_centres(prefix(features, _ROUGH_PIXELS), min(count, _ROUGH_CENTRES), rng)
        scores = nearest_map(rough)
        labels, self.origin = scores.lowest(features), scores.origin
        chances = residuals(features, labels, rough)[0]
        chances /= chances.sum() or 1
        members = np.maximum(np.bincount(labels), 1)
        chances += (1 / size + 1 / (len(members) * members)).take(labels)
        chances /= chances.sum()
        self._chances = chances
        # The sample is in random order, so a pixel's place in it serves as its random number.
        self._kept_from = np.arange(0.5, size)
        self._kept_from /= chances
        self._kept_from /= size

    def part(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The features and weights of about `size` pixels, or of all if that is half or more."""
        if 2 * size >= len(self._chances):
            return self._features, np.ones(len(self._chances))
        kept = np.flatnonzero(self._kept_from < size)
        return self._features.take(kept, axis=1), 1 / np.minimum(1, size * self._chances[kept])

    def leading_axes(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Orthonormal rows that nearly span the first `count` principal components."""
        features, weights = self.part(_ROUGH_PIXELS)
        offsets = (features - (features @ weights / weights.sum())[:, None]) * np.sqrt(weights)
        axes = rng.standard_normal((count, len(features)))
        for _ in range(3):
            axes = np.linalg.qr(offsets @ (axes @ offsets).T)[0].T
        return axes.astype(np.float32)
