"""The rules of tree ensembles."""

import numpy as np

from rsclust.model.arrays import require, require_shape
from rsclust.model.multiscale import HALO, Multiscale
from rsclust.model.rule import Rule
from rsclust.model.trees import Trees
from rsclust.settings.fields import Share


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


class MultiscaleForest(Rule, frozen=True, tag="multiscale-trees"):
    """The votes of `trees` on all of `features`, blended with those of `pixel_trees`, which see no
    neighbours. Each class's votes are then multiplied by its entry in `class_weights`."""

    features: Multiscale
    trees: Trees
    pixel_trees: Trees
    pixel_weight: Share
    class_weights: np.ndarray

    halo = HALO

    def __post_init__(self) -> None:
        classes, features = self.trees.classes, self.features
        require(self.trees.features == features.count, "the trees do not fit the features")
        require(self.pixel_trees.shape == (classes, features.own_count), "the pixel trees differ")
        require_shape("class_weights", self.class_weights, classes)
        require(self.class_weights.min() > 1e-12, "every class weight must be positive")

    @property
    def shape(self) -> tuple[int, int]:
        return self.trees.classes, self.features.bands

    def memberships(self, features: np.ndarray) -> np.ndarray:
        own = self.features.own(features)
        return self._weighted(self.pixel_trees.memberships(own))

    def in_place(self, features: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        stack = self.features(features, valid)
        pixels = stack.reshape(len(stack), -1)
        own = self.pixel_trees.memberships(pixels[: self.features.own_count])
        votes = self.trees.memberships(pixels)
        votes *= np.float32(1 - self.pixel_weight)
        votes += np.float32(self.pixel_weight) * own
        shape = -1, *stack.shape[1:]
        return self._weighted(votes).reshape(shape), self._weighted(own).reshape(shape)

    def _weighted(self, votes: np.ndarray) -> np.ndarray:
        votes *= self.class_weights.astype(np.float32)[:, None]
        votes /= votes.sum(axis=0)
        return votes
