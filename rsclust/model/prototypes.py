"""Rules that compare a pixel with centres by Euclidean distance."""

from functools import cached_property

import numpy as np

from rsclust.core.parts import require, require_shape
from rsclust.kernels.centres import squared_distances
from rsclust.kernels.inverse_square import inverse_square_shares
from rsclust.kernels.linear import LinearMap
from rsclust.model.rule import Rule


def nearest_map(centres: np.ndarray) -> LinearMap:
    """Scores whose lowest is the nearest centre.

    The expanded form |c|^2 - 2 c.x needs half the work of differences. Measuring from the median
    centre keeps it precise in float32 even when one cluster lies far from the rest.
    """
    origin = np.sort(centres, axis=0)[len(centres) // 2].astype(np.float32)
    offsets = centres - origin
    lengths = np.einsum("ij,ij->i", offsets, offsets)
    unit = np.sqrt(lengths.max()) or 1.0
    return LinearMap.of(origin, -2 * offsets / unit, lengths / unit)


def fuzzy_memberships(distances: np.ndarray, fuzzifier: float) -> np.ndarray:
    """Bezdek's memberships from squared distances (centres, pixels); 1 for a pixel on a centre."""
    floored = np.maximum(distances, np.finfo(distances.dtype).tiny)
    shares = np.divide(floored.min(axis=0), floored, out=floored)
    if fuzzifier != 2:
        np.power(shares, 1 / (fuzzifier - 1), out=shares)
    shares /= shares.sum(axis=0)
    return shares


class Centres(Rule, frozen=True):
    centres: np.ndarray

    # Fuzzy memberships fall only with the square of the distance.
    decisive_ratio = 0.2

    def __post_init__(self) -> None:
        require_shape("centres", self.centres, None, None)

    @property
    def shape(self) -> tuple[int, int]:
        return self.centres.shape[0], self.centres.shape[1]

    @cached_property
    def _scores(self) -> LinearMap:
        return nearest_map(self.centres)

    def label(self, features: np.ndarray) -> np.ndarray:
        return self._scores.lowest(features)

    def _memberships(self, features: np.ndarray, fuzzifier: float) -> np.ndarray:
        if fuzzifier != 2:
            return fuzzy_memberships(squared_distances(features, self.centres), fuzzifier)
        return inverse_square_shares(features, self.centres)


class Nearest(Centres, frozen=True, tag="nearest"):
    """The nearest of `centres` (clusters, features). Memberships are Bezdek's with m = 2."""

    def memberships(self, features: np.ndarray) -> np.ndarray:
        return self._memberships(features, 2)


class Fuzzy(Centres, frozen=True, tag="fuzzy"):
    """Fuzzy memberships around `centres`; the largest is the nearest centre's."""

    fuzzifier: float

    def __post_init__(self) -> None:
        super().__post_init__()
        require(1 < self.fuzzifier <= 100, "the fuzzifier must lie above 1")

    def memberships(self, features: np.ndarray) -> np.ndarray:
        return self._memberships(features, self.fuzzifier)
