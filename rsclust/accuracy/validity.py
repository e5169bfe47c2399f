"""Scores of how compact and distinct clusters are, for when there is no reference."""

import numpy as np
from msgspec import Struct

from rsclust.kernels.centres import cluster_means, residuals, squared_distances

_SILHOUETTE_PIXELS = 2000


class Validity(Struct):
    """Higher is better, except for Davies-Bouldin."""

    silhouette: float
    calinski_harabasz: float
    davies_bouldin: float


def calinski_harabasz(total: float, within: float, clusters: int, pixels: int) -> float:
    """Variance between clusters over variance within them, from mean squared distances."""
    return (total - within) * (pixels - clusters) / (max(within, 1e-12 * total) * (clusters - 1))


def validity(features: np.ndarray, labels: np.ndarray) -> Validity | None:
    """For float32 features (features, pixels); None with fewer than two clusters."""
    labels = np.unique(labels, return_inverse=True)[1]
    count = int(labels.max(initial=0)) + 1
    if count < 2:
        return None
    means, sizes = cluster_means(features, labels, count)
    errors = residuals(features, labels, means)[0]
    total = float(features.var(axis=1, dtype=np.float64).sum())
    radii = np.bincount(labels, np.sqrt(errors)) / sizes
    gaps = np.sqrt(squared_distances(means.T.astype(np.float32), means))
    likeness = (radii[:, None] + radii) / np.where(gaps > 0, gaps, np.inf)
    return Validity(
        _silhouette(features, labels),
        calinski_harabasz(total, float(errors.mean()), count, len(labels)),
        float(likeness.max(axis=1).mean()),
    )


def _silhouette(features: np.ndarray, labels: np.ndarray) -> float:
    chosen = np.random.default_rng(0).permutation(len(labels))[:_SILHOUETTE_PIXELS]
    points, labels = features[:, chosen], np.unique(labels[chosen], return_inverse=True)[1]
    sizes, own = np.bincount(labels), (labels, np.arange(len(labels)))
    totals = (labels == np.arange(len(sizes))[:, None]) @ np.sqrt(
        squared_distances(points, points.T)
    )
    inside = totals[own] / np.maximum(sizes[labels] - 1, 1)
    others = totals / sizes[:, None]
    others[own] = np.inf
    nearest = others.min(axis=0) if len(sizes) > 1 else inside
    scores = (nearest - inside) / np.maximum(np.maximum(nearest, inside), 1e-300)
    return float((scores * (sizes[labels] > 1)).mean())
