"""The rule of weighted Gaussian components."""

from functools import cached_property

import numpy as np

from rsclust.core.parts import require, require_shape
from rsclust.kernels.gaussian import Quadratics, highest
from rsclust.model.rule import Rule

# Smaller shares would be subnormal floats, on which processors crawl.
_LOWEST_EXPONENT = -60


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
        constants = (
            np.log(self.weights) - self._quadratics.volumes - self.shape[1] / 2 * np.log(2 * np.pi)
        )
        return self._quadratics.squares(features, -0.5, constants)

    def memberships(self, features: np.ndarray) -> np.ndarray:
        return posteriors(self.log_densities(features))[0]

    def label(self, features: np.ndarray) -> np.ndarray:
        step = max(1024, 200_000 // len(self.means))
        starts = range(0, max(1, features.shape[1]), step)
        return np.concatenate(
            [highest(self.log_densities(features[:, s : s + step])) for s in starts]
        )
