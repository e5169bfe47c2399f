"""The rules of tree ensembles."""

import numpy as np

from rsclust.core.block import trim
from rsclust.core.limits import SLAB_BYTES
from rsclust.core.parts import require, require_shape
from rsclust.kernels.gaussian import highest
from rsclust.model.multiscale import HALO, Multiscale
from rsclust.model.rule import Rule
from rsclust.model.trees import Trees
from rsclust.settings.fields import Share

# A hundred features of so many rows stay in the processor's cache.
_STRIP_ROWS = 32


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

    # Its fit leaves scikit-learn in memory, and so less room for slabs.
    slab_divisor = 4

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

    def label(self, features: np.ndarray) -> np.ndarray:
        step = SLAB_BYTES // (4 * (self.trees.classes + self.features.own_count))
        parts = np.split(features, range(step, features.shape[1], step), axis=1)
        return np.concatenate([highest(self.memberships(part)) for part in parts])

    def memberships_with_neighbours(
        self, features: np.ndarray, valid: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        height, width = trim(valid, HALO).shape
        shares, own = np.empty((2, self.trees.classes, height, width), np.float32)
        for top in range(0, height, _STRIP_ROWS):
            rows = np.s_[..., top : top + _STRIP_ROWS + 2 * HALO, :]
            stack = self.features(features[rows], valid[rows])
            pixels, strip = stack.reshape(len(stack), -1), np.s_[:, top : top + _STRIP_ROWS]
            alone = self.pixel_trees.memberships(pixels[: self.features.own_count])
            votes = self.trees.memberships(pixels)
            del stack, pixels  # Or the next strip's would come on top of them.
            votes *= np.float32(1 - self.pixel_weight)
            votes += np.float32(self.pixel_weight) * alone
            for target, source in (shares, votes), (own, alone):
                target[strip] = self._weighted(source).reshape(len(source), -1, width)
        return shares, own

    def _weighted(self, votes: np.ndarray) -> np.ndarray:
        votes *= self.class_weights.astype(np.float32)[:, None]
        votes /= votes.sum(axis=0)
        return votes
