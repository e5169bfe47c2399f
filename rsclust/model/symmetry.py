"""The symmetry rule: a pixel joins the cluster in which its mirror image has close neighbours."""

from functools import cached_property

import numpy as np

from rsclust.core.counting import spans
from rsclust.core.parts import require, require_shape
from rsclust.kernels.centres import squared_distances
from rsclust.kernels.gaussian import Quadratics
from rsclust.kernels.symmetry import Leaves, cheapest
from rsclust.model.rule import Centred, fuzzy_memberships


class Mirrors(Centred, frozen=True):
    """Clusters as the cost sees them. A zero axis mirrors through the centre (GAPS).
    Mirror images are held against the distinct sample `points`.

    With `shapes`, the cost is (sym + spacing)(e + spacing): e is the distance from the centre in
    the cluster's own volume-preserving metric or, where `radii` is not 0, a measure of its
    distance from that shell.
    Without, it is the published sym * (distance to the axis), and a pixel whose sym exceeds
    `spacing` goes to the nearest centre.
    """

    axes: np.ndarray
    spacing: float
    points: np.ndarray
    shapes: np.ndarray | None = None
    radii: np.ndarray | None = None

    def reaches(self, features: np.ndarray) -> np.ndarray:
        """The cost's second factor, without slack: float32 (clusters, pixels)."""
        if self.shapes is not None and self.radii is not None:
            reaches = np.sqrt(Quadratics.of(self.centres, self.shapes).squares(features))
            for shell in np.flatnonzero(self.radii):
                # The radius of a disc as large as the ring that just reaches the pixel.
                radius = np.float32(self.radii[shell])
                reaches[shell] = 2 * np.sqrt(radius * np.abs(reaches[shell] - radius))
            return reaches
        rows = []
        for centre, axis in zip(self.centres.astype("f4"), self.axes.astype("f4"), strict=True):
            offsets = features - centre[:, None]
            offsets -= axis[:, None] * (axis[:, None] * offsets).sum(axis=0)
            rows.append(np.sqrt(np.square(offsets).sum(axis=0)))
        return np.array(rows)

    def cheapest(
        self, features: np.ndarray, reaches: np.ndarray, leaves: Leaves, only: slice = slice(None)
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each pixel's cheapest among the clusters `only`, with its asymmetry and cost there."""
        slack, count = 0.0 if self.shapes is None else float(self.spacing), features.shape[1]
        labels, asymmetries = np.empty(count, np.uint16), np.empty(count, np.float32)
        centres, axes = (
            np.ascontiguousarray(a[only], np.float32) for a in (self.centres, self.axes)
        )
        features = np.ascontiguousarray(features)
        cheapest(features, reaches[only], centres, axes, slack, *leaves, labels, asymmetries)
        factors = reaches[only].ravel().take(labels * np.intp(count) + np.arange(count))
        costs = (asymmetries.astype(float) + slack) * (factors.astype(float) + slack)
        return labels, asymmetries, costs

    def assign(self, features: np.ndarray, leaves: Leaves) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's cluster and its cost there."""
        pieces = spans(features.shape[1], len(self.centres))
        labels, costs = zip(*(self._assign(features[:, s], leaves) for s in pieces), strict=True)
        return np.concatenate(labels), np.concatenate(costs)

    def _assign(self, features: np.ndarray, leaves: Leaves) -> tuple[np.ndarray, np.ndarray]:
        reaches = self.reaches(features)
        labels, asymmetries, costs = self.cheapest(features, reaches, leaves)
        if self.shapes is None and (lopsided := np.flatnonzero(asymmetries > self.spacing)).size:
            labels[lopsided] = squared_distances(features[:, lopsided], self.centres).argmin(axis=0)
            own = self.all_costs(features[:, lopsided], leaves)
            costs[lopsided] = own[labels[lopsided], np.arange(len(lopsided))]
        return labels, costs

    def all_costs(self, features: np.ndarray, leaves: Leaves) -> np.ndarray:
        """Every cluster's cost (clusters, pixels), with nothing pruned."""
        reaches, clusters = self.reaches(features), range(len(self.centres))
        return np.array(
            [self.cheapest(features, reaches, leaves, slice(k, k + 1))[2] for k in clusters]
        )


class Symmetry(Mirrors, frozen=True, tag="symmetry"):
    """The mirrors as a checked rule. A search makes too many of them to check each."""

    def __post_init__(self) -> None:
        super().__post_init__()
        clusters, features = self.shape
        require_shape("axes", self.axes, clusters, features)
        require_shape("points", self.points, None, features)
        require(len(self.points) > 1 and self.spacing > 0, "there must be two distinct points")
        require((self.shapes is None) == (self.radii is None), "shapes and radii go together")
        if self.shapes is not None and self.radii is not None:
            require_shape("shapes", self.shapes, clusters, features, features)
            require_shape("radii", self.radii, clusters)
            Quadratics.of(self.centres, self.shapes)

    @cached_property
    def leaves(self) -> Leaves:
        return Leaves.of(self.points)

    def label(self, features: np.ndarray) -> np.ndarray:
        return self.assign(features, self.leaves)[0]

    def memberships(self, features: np.ndarray) -> np.ndarray:
        costs = np.maximum(self.all_costs(features, self.leaves), 1e-100)
        if self.shapes is None:
            # The published fallback can choose a dearer cluster, which must still come first.
            costs[self.label(features), np.arange(features.shape[1])] = 0.999 * costs.min(axis=0)
        return fuzzy_memberships(np.square(costs), 2.0).astype(np.float32)
