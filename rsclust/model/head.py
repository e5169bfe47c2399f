"""A linear head on a pretrained network's tokens, whose scores are joined with a rule's memberships."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from rsclust.core.parts import Part, require, require_shape
from rsclust.features.network import NAME, WIDTH, network_in
from rsclust.features.pretrained import Encoder, Picture, Scores
from rsclust.features.recipe import Recipe
from rsclust.scenes.scene import Scene

# Lets the head raise a class for which no tree voted.
_FLOOR = 0.05


class Head(Part, frozen=True):
    """The scores of a token are `token @ coefficients + intercepts`, one for each of the rule's
    clusters. The network's weights are not kept, only its name and their `checksum`."""

    network: str
    checksum: str
    picture: Picture
    coefficients: np.ndarray
    intercepts: np.ndarray
    weight: Annotated[float, Meta(gt=0, le=20)]

    def __post_init__(self) -> None:
        require(self.network == NAME, "the network is not known")
        require_shape("intercepts", self.intercepts, None)
        require_shape("coefficients", self.coefficients, WIDTH, len(self.intercepts))

    def on(self, scene: Scene, recipe: Recipe, folder: str | None) -> Scores:
        """Its scores, times its weight. `folder` holds the network's weights, if the user has one."""
        matrix, bias = (
            (self.weight * own).astype("f4") for own in (self.coefficients, self.intercepts)
        )
        encoder = Encoder(scene, recipe, self.picture, network_in(folder, self.checksum))
        return Scores(encoder, lambda tokens: tokens @ matrix + bias)


def fused(shares: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """softmax(log(shares + floor) + scores), along the first axis."""
    joined = np.exp(np.maximum(scores - scores.max(axis=0), -60))
    joined *= shares + np.float32(_FLOOR)
    joined /= joined.sum(axis=0)
    return joined
