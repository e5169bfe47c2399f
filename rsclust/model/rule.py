"""What every decision rule offers."""

import numpy as np

from rsclust.model.arrays import Part


class Rule(Part, frozen=True, tag_field="kind"):
    """Turns float32 features (features, pixels) into clusters, each pixel on its own."""

    @property
    def shape(self) -> tuple[int, int]:
        """How many clusters it gives and how many features it takes."""
        raise NotImplementedError

    def memberships(self, features: np.ndarray) -> np.ndarray:
        """float32 (clusters, pixels), summing to 1 over clusters."""
        raise NotImplementedError

    def label(self, features: np.ndarray) -> np.ndarray:
        """The uint16 cluster of each pixel, from 0."""
        raise NotImplementedError
