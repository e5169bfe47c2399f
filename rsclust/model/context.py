"""Spatial context: memberships are averaged among similar neighbours before a class is chosen."""

import numpy as np

from rsclust.core.block import trim
from rsclust.core.parts import Part, require
from rsclust.kernels.edge_aware import (
    LINE_REACH,
    THIN_REACH,
    dilations,
    edge_aware_mean,
    restore_lines,
    restore_thin,
)
from rsclust.kernels.gaussian import highest
from rsclust.settings.fields import NonNegative, OddWindow

# Neighbours stop counting at this many times the usual squared distance between adjacent pixels.
_EDGE_CONTRAST = 32
# A line is distinct at this many times that distance.
_LINE_CONTRAST = 2


class Context(Part, frozen=True):
    """`limit` is the squared distance between features at which a neighbour's weight reaches 0.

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
        means, own = self.average(shares, features, valid), np.ascontiguousarray(own)
        labels, own_labels = best_classes(means), best_classes(own)
        restore_thin(own, own_labels, np.ascontiguousarray(valid), decisive, labels, means)
        if self.line_contrast is not None:
            restore_lines(own, own_labels, features, valid, self.line_contrast, labels, means)
        return labels, means


def best_classes(shares: np.ndarray) -> np.ndarray:
    return highest(shares.reshape(len(shares), -1)).reshape(shares.shape[1:])
