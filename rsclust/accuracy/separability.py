"""How distinct classes and clusters are, judged from their pixels without any reference."""

import numpy as np
from msgspec import Struct

from rsclust.kernels.centres import cluster_means, residuals, squared_distances

_MOST_COMPONENTS = 12
_MOST_PAIRS = 1000
_MOST_PIXELS = 32_768
_SILHOUETTE_PIXELS = 2000


class PairSeparability(Struct, frozen=True):
    """Both measures run from 0 (alike) to 2 (fully separable). `first` and `second` are codes."""

    first: int
    second: int
    jeffries_matusita: float
    transformed_divergence: float


def least_separable(
    spectra: np.ndarray, classes: np.ndarray, codes: list[int], count: int = 10
) -> list[PairSeparability]:
    """The worst pairs among pixels (bands, pixels) whose `classes` are positions in `codes`.

    Many bands are reduced to their principal components, and many classes to the closest pairs.
    """
    values, classes = spectra[:, :_MOST_PIXELS].astype(np.float64), classes[:_MOST_PIXELS]
    sizes = np.bincount(classes, minlength=len(codes))
    present = np.flatnonzero(sizes >= 2)
    if len(present) < 2:
        return []
    values -= values.mean(axis=1, keepdims=True)
    values /= values.std(axis=1, keepdims=True) + 1e-30
    if len(values) > _MOST_COMPONENTS:
        values = np.linalg.eigh(values @ values.T)[1][:, -_MOST_COMPONENTS:].T @ values
    members = np.split(values.take(classes.argsort(kind="stable"), axis=1), sizes.cumsum(), axis=1)
    means = np.array([members[position].mean(axis=1) for position in present])
    ridge = 1e-6 * np.eye(len(values))
    spreads = np.array([np.cov(members[position]) + ridge for position in present])

    first, second = np.triu_indices(len(present), 1)
    lengths = np.square(means).sum(axis=1)
    gaps = lengths[first] + lengths[second] - 2 * (means @ means.T)[first, second]
    closest = gaps.argsort(kind="stable")[:_MOST_PAIRS]
    first, second = first[closest], second[closest]

    steps, pooled = means[first] - means[second], (spreads[first] + spreads[second]) / 2
    volumes, inverses = np.linalg.slogdet(spreads)[1], np.linalg.inv(spreads)
    bhattacharyya = np.einsum("pi,pij,pj->p", steps, np.linalg.inv(pooled), steps) / 8
    bhattacharyya += (np.linalg.slogdet(pooled)[1] - (volumes[first] + volumes[second]) / 2) / 2
    divergence = np.einsum("pi,pij,pj->p", steps, inverses[first] + inverses[second], steps) / 2
    unlike = (spreads[first] - spreads[second]) * (inverses[second] - inverses[first])
    divergence += unlike.sum(axis=(1, 2)) / 2
    return [
        PairSeparability(
            codes[present[first[pair]]],
            codes[present[second[pair]]],
            round(float(2 - 2 * np.exp(-bhattacharyya[pair])), 4),
            round(float(2 - 2 * np.exp(-divergence[pair] / 8)), 4),
        )
        for pair in bhattacharyya.argsort(kind="stable")[:count]
    ]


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
