"""The rules of tree ensembles."""

import numpy as np

from rsclust.model.rule import Rule
from rsclust.model.trees import Trees


class PixelForest(Rule, frozen=True, tag="trees"):
    """The class for which most trees vote, from the pixel's own features."""

    trees: Trees

    @property
    def shape(self) -> tuple[int, int]:
        return self.trees.shape

    def memberships(self, features: np.ndarray) -> np.ndarray:
        return self.trees.memberships(features)

    def label(self, features: np.ndarray) -> np.ndarray:
        return self.trees.label(features)
