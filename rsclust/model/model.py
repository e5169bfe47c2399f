"""A fitted model: everything needed to label a block of pixels."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from rsclust.core.bands import Band
from rsclust.core.block import Block
from rsclust.core.legend import Legend
from rsclust.kernels.codes import encode
from rsclust.model.arrays import Part, require, require_shape
from rsclust.model.gaussian import Gaussian
from rsclust.model.prototypes import Fuzzy, Nearest
from rsclust.model.recipe import Recipe
from rsclust.model.symmetry import Symmetry
from rsclust.model.wishart import GatedWishart, Wishart

AnyRule = Nearest | Fuzzy | Gaussian | Symmetry | Wishart | GatedWishart


class Provenance(Struct, frozen=True):
    """How a model came about. It holds no path or time, so equal fits give equal files."""

    method: str
    settings: dict[str, Any]
    sample_size: int
    seed: int
    version: str


class Signatures(Part, frozen=True):
    """What the fitted data looked like, in the physical units of the recipe's spectrum.

    `means` is (clusters, bands) and `magnitudes` the mean absolute value of each band.
    """

    means: np.ndarray
    magnitudes: np.ndarray


class Labelled(NamedTuple):
    """A classified block: map values, its measured planes and, if asked, (classes, rows, columns)."""

    codes: np.ndarray
    measured: Block
    memberships: np.ndarray | None


class Model(Part, frozen=True):
    """`cluster_codes` gives the map value of each of the rule's clusters."""

    recipe: Recipe
    rule: AnyRule
    cluster_codes: tuple[int, ...]
    legend: Legend
    signatures: Signatures
    provenance: Provenance

    def __post_init__(self) -> None:
        clusters, features = self.rule.shape
        codes, bands = self.legend.codes, len(self.recipe.spectrum)
        require(features == self.recipe.feature_count, "the rule does not fit the features")
        require(len(self.cluster_codes) == clusters, "every cluster needs one code")
        require(set(self.cluster_codes) <= set(codes), "a cluster's code is not in the legend")
        require(codes == sorted(set(codes)), "the legend's codes must rise")
        require(self.legend.nodata not in [None, *codes], "nodata needs a value of its own")
        require_shape("means", self.signatures.means, None, bands)
        require_shape("magnitudes", self.signatures.magnitudes, bands)

    @property
    def halo(self) -> int:
        return self.recipe.halo

    @cached_property
    def cluster_classes(self) -> np.ndarray:
        """Each cluster's position in the legend."""
        return np.searchsorted(self.legend.codes, self.cluster_codes)

    @cached_property
    def _code_table(self) -> np.ndarray:
        return np.array([*self.cluster_codes, self.legend.nodata], self.legend.dtype)

    def floats_per_pixel(self, with_memberships: bool) -> int:
        """About how much working memory `classify` needs."""
        return len(self.recipe.names) + (2 * self.rule.shape[0] if with_memberships else 0)

    def classify(self, block: Block, bands: Sequence[Band], with_memberships: bool) -> Labelled:
        """Label a block that carries this model's halo. `bands` are those of its own scene."""
        measured = self.recipe.measure(block, bands)
        shape = measured.status.shape
        features = self.recipe.project(measured.pixels.reshape(len(measured.pixels), -1))
        codes = np.empty(shape, self.legend.dtype)
        encode(self.rule.label(features), measured.status.ravel(), self._code_table, codes.ravel())
        memberships = None
        if with_memberships:
            memberships = self._class_memberships(features).reshape(-1, *shape)
        return Labelled(codes, measured, memberships)

    def _class_memberships(self, features: np.ndarray) -> np.ndarray:
        shares = np.zeros((len(self.legend.classes), features.shape[1]), np.float32)
        for position, share in zip(
            self.cluster_classes, self.rule.memberships(features), strict=True
        ):
            shares[position] += share
        return shares
