"""What every decision rule offers, the plain ones, and the context that follows any of them."""

from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np

from rsclust.core.block import trim
from rsclust.core.counting import spans
from rsclust.core.parts import Part, require, require_shape
from rsclust.kernels.centres import inverse_square_shares, squared_distances
from rsclust.kernels.edge_aware import (
    LINE_REACH,
    THIN_REACH,
    dilations,
    edge_aware_mean,
    restore_lines,
    restore_thin,
)
from rsclust.kernels.gaussian import Quadratics, highest
from rsclust.kernels.linear import LinearMap
from rsclust.settings.fields import NonNegative, OddWindow

# Smaller shares would be subnormal floats, on which processors crawl.
_LOWEST_EXPONENT = -60
# Neighbours stop counting at this many times the usual squared distance between adjacent pixels.
_EDGE_CONTRAST = 32
# A line is distinct at this many times that distance.
_LINE_CONTRAST = 2


class Rule(Part, frozen=True, tag_field="kind"):
    """Turns float32 features (features, pixels) into clusters, each pixel on its own.

    A rule with a `halo` also looks at neighbours when it is given a block. A membership below
    `decisive_ratio` of the largest rules its cluster out.
    """

    halo: ClassVar[int] = 0
    decisive_ratio: ClassVar[float] = 1e-4
    # How many times smaller than usual its slabs are where neighbours have a say.
    slab_divisor: ClassVar[int] = 1

    @property
    def shape(self) -> tuple[int, int]:
        """How many clusters it gives and how many features it takes."""
        raise NotImplementedError

    def memberships(self, features: np.ndarray) -> np.ndarray:
        """float32 (clusters, pixels), summing to 1 over clusters."""
        raise NotImplementedError

    def label(self, features: np.ndarray) -> np.ndarray:
        """The uint16 cluster of each pixel, from 0."""
        pieces = spans(features.shape[1], self.shape[0])
        return np.concatenate([highest(self.memberships(features[:, span])) for span in pieces])

    def memberships_with_neighbours(
        self, features: np.ndarray, valid: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Memberships of a block (features, rows, columns), with neighbours and without them."""
        shares = self.memberships(features.reshape(len(features), -1)).reshape(-1, *valid.shape)
        return shares, shares


def strongest_by_class(shares: np.ndarray, classes: Sequence[int], count: int) -> np.ndarray:
    """Each class's largest cluster membership, rescaled to sum to 1, along the first axis.

    A pixel takes the class of its best cluster. Sums could name another: one with many clusters.
    """
    if list(classes) == list(range(count)):
        return shares
    peaks = np.zeros((count, *shares.shape[1:]), np.float32)
    for position, share in zip(classes, shares, strict=True):
        np.maximum(peaks[position], share, out=peaks[position])
    if len(set(classes)) < len(classes):
        peaks /= np.maximum(peaks.sum(axis=0), np.finfo(np.float32).tiny)
    return peaks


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


class Centred(Rule, frozen=True):
    """A rule with `centres` (clusters, features)."""

    centres: np.ndarray

    def __post_init__(self) -> None:
        require_shape("centres", self.centres, None, None)

    @property
    def shape(self) -> tuple[int, int]:
        return self.centres.shape[0], self.centres.shape[1]


class Nearest(Centred, frozen=True, tag="nearest"):
    """The nearest of `centres`. Memberships are Bezdek's with m = 2."""

    # Fuzzy memberships fall only with the square of the distance.
    decisive_ratio = 0.2

    @cached_property
    def _scores(self) -> LinearMap:
        return nearest_map(self.centres)

    def label(self, features: np.ndarray) -> np.ndarray:
        return self._scores.lowest(features)

    def memberships(self, features: np.ndarray) -> np.ndarray:
        return inverse_square_shares(features, self.centres)


class Fuzzy(Nearest, frozen=True, tag="fuzzy"):
    """Fuzzy memberships around `centres`; the largest is the nearest centre's."""

    fuzzifier: float

    def __post_init__(self) -> None:
        super().__post_init__()
        require(1 < self.fuzzifier <= 100, "the fuzzifier must lie above 1")

    def memberships(self, features: np.ndarray) -> np.ndarray:
        if self.fuzzifier == 2:
            return super().memberships(features)
        return fuzzy_memberships(squared_distances(features, self.centres), self.fuzzifier)


def posteriors(log_values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn (components, pixels) in place into shares that sum to 1. Also gives each log total."""
    peak = log_values.max(axis=0)
    log_values -= peak
    np.exp(np.maximum(log_values, _LOWEST_EXPONENT, out=log_values), out=log_values)
    totals = log_values.sum(axis=0)
    log_values /= totals
    return log_values, peak + np.log(totals)


class Gaussian(Rule, frozen=True, tag="gaussian"):
    """The component with the highest `weight * N(x; mean, covariance)`."""

    means: np.ndarray
    covariances: np.ndarray
    weights: np.ndarray

    def __post_init__(self) -> None:
        require_shape("means", self.means, None, None)
        components, features = self.shape
        require_shape("covariances", self.covariances, components, features, features)
        require_shape("weights", self.weights, components)
        require((self.weights > 0).all(), "every weight must be positive")
        _ = self._quadratics  # A covariance that is not positive definite raises ValueError.

    @property
    def shape(self) -> tuple[int, int]:
        return self.means.shape[0], self.means.shape[1]

    @cached_property
    def _quadratics(self) -> Quadratics:
        return Quadratics.of(self.means, self.covariances)

    def log_densities(self, features: np.ndarray) -> np.ndarray:
        """ln(weight * density), float32 (components, pixels)."""
        weights = np.log(self.weights) - self._quadratics.volumes
        constants = weights - self.shape[1] / 2 * np.log(2 * np.pi)
        return self._quadratics.squares(features, -0.5, constants)

    def memberships(self, features: np.ndarray) -> np.ndarray:
        return posteriors(self.log_densities(features))[0]

    def label(self, features: np.ndarray) -> np.ndarray:
        step = max(1024, 200_000 // len(self.means))
        parts = np.split(features, range(step, features.shape[1], step), axis=1)
        return np.concatenate([highest(self.log_densities(part)) for part in parts])


class Context(Part, frozen=True):
    """Memberships are averaged among similar neighbours before a class is chosen.

    `limit` is the squared distance between features at which a neighbour's weight reaches 0.
    Lines that stand out from both their sides by `line_contrast`, if it is set, are not smoothed.
    """

    window: OddWindow
    limit: NonNegative
    line_contrast: NonNegative | None = None

    def __post_init__(self) -> None:
        require(self.window % 2, "the window must be odd")

    @classmethod
    def of(cls, window: int, neighbour_gap: float) -> "Context":
        return cls(window, _EDGE_CONTRAST * neighbour_gap)

    def keeping_lines(self, caution: float = 1) -> "Context":
        """The same, but sparing distinct lines. They must stand out `caution` times as much."""
        contrast = caution * _LINE_CONTRAST * self.limit / _EDGE_CONTRAST
        return Context(self.window, self.limit, contrast)

    @property
    def halo(self) -> int:
        return max(self.window // 2, THIN_REACH, 0 if self.line_contrast is None else LINE_REACH)

    def average(self, shares: np.ndarray, features: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """Averaged memberships (classes, rows, columns), without the halo."""
        means = edge_aware_mean(shares, features, valid, dilations(self.window), self.limit)
        return np.ascontiguousarray(trim(means, self.halo - self.window // 2))

    def __call__(
        self,
        shares: np.ndarray,
        own: np.ndarray,
        features: np.ndarray,
        valid: np.ndarray,
        decisive: float,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Classes and memberships without the halo. `own` are the memberships of lone pixels."""
        own, features, valid = map(np.ascontiguousarray, (own, features, valid))
        means = self.average(shares, features, valid)
        labels, own_labels = best_classes(means), best_classes(own)
        restore_thin(own, own_labels, valid, decisive, labels, means)
        if self.line_contrast is not None:
            restore_lines(own, own_labels, features, valid, self.line_contrast, labels, means)
        return labels, means


def best_classes(shares: np.ndarray) -> np.ndarray:
    return highest(shares.reshape(len(shares), -1)).reshape(shares.shape[1:])
