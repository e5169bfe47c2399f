"""The Wishart distance for backscatter, whose matrix has only a diagonal."""

from functools import cached_property

import numpy as np

from rsclust.core.parts import require
from rsclust.kernels.linear import LinearMap
from rsclust.model.wishart import NearestByWishart


def powers_of(decibels: np.ndarray) -> np.ndarray:
    return np.exp(decibels * np.float32(np.log(10) / 10))


def diagonal_map(centres: np.ndarray) -> LinearMap:
    """The sums of ln s + x / s from powers x to centres s, less a constant."""
    constants = np.log(centres).sum(axis=1)
    return LinearMap.of(np.zeros(centres.shape[1]), 1 / centres, constants - constants.min())


class DiagonalWishart(NearestByWishart, frozen=True, tag="diagonal-wishart"):
    """`centres` are mean powers (clusters, channels). Features are in dB."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.centres.min() > 1e-35, "every power must be positive")

    @cached_property
    def _distances(self) -> LinearMap:
        return diagonal_map(self.centres)

    def _planes(self, features: np.ndarray) -> np.ndarray:
        return powers_of(features)
