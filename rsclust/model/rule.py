"""What every decision rule offers."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from rsclust.core.parts import Part
from rsclust.core.spans import spans
from rsclust.kernels.gaussian import highest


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
    for place, share in zip(classes, shares, strict=True):
        np.maximum(peaks[place], share, out=peaks[place])
    if len(set(classes)) < len(classes):
        peaks /= np.maximum(peaks.sum(axis=0), np.finfo(np.float32).tiny)
    return peaks
