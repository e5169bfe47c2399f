"""The kernel density whose peaks the swarm and mean shift look for."""

import numpy as np

from rsclust.algorithms.problem import distinct_pixels, neighbour_distances, prefix
from rsclust.kernels.centres import squared_distances
from rsclust.model.rule import posteriors

_PIXELS = 1500
_NEIGHBOUR = 10


class Density:
    """f(p) = mean exp(-|p - x|^2 / h^2). By default h is the median distance to a tenth neighbour."""

    def __init__(self, features: np.ndarray, bandwidth: float | None = None) -> None:
        self.pixels = prefix(features, _PIXELS)
        if bandwidth is None:
            bandwidth = float(np.median(neighbour_distances(self.pixels, _NEIGHBOUR)))
        if bandwidth == 0:
            distinct = distinct_pixels(self.pixels)
            # Among a handful of values a tenth neighbour lies in another cluster.
            few = distinct.shape[1] <= 3 * _NEIGHBOUR
            gaps = neighbour_distances(distinct, 1 if few else _NEIGHBOUR)
            bandwidth = float(gaps.min() / 3 if few else np.median(gaps)) or 1.0
        self.bandwidth = bandwidth

    def weigh(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For points (points, features): each pixel's share of f (pixels, points), and ln f."""
        exponents = squared_distances(points.T.astype(np.float32), self.pixels.T)
        exponents *= np.float32(-1 / self.bandwidth**2)
        shares, totals = posteriors(exponents)
        return shares, totals.astype(np.float64) - np.log(self.pixels.shape[1])


def absorb(points: np.ndarray, strengths: np.ndarray, radius: float) -> np.ndarray:
    """For each point the one that it joins: the strongest survivor within `radius`, or itself."""
    near = squared_distances(points.T.astype(np.float32), points) <= radius**2
    owners = np.where(near.sum(axis=1) == 1, np.arange(len(points)), -1)
    for point in np.argsort(-strengths, kind="stable"):
        if owners[point] < 0:
            owners[near[point] & (owners < 0)] = point
    return owners
