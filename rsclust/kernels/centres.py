"""Distances to centres and neighbours, fuzzy memberships, and the sums that move centres."""

import numpy as np

from rsclust.kernels.jit import kernel
from rsclust.kernels.linear import CHUNK, load_chunk

_TINY = np.finfo(np.float32).tiny


def squared_distances(features: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(centres, pixels) in float32. Differences are taken first, so a pixel on a centre gets 0."""
    distances = np.empty((len(centres), features.shape[1]), np.float32)
    _squared_distances(
        np.ascontiguousarray(features), np.ascontiguousarray(centres, np.float32), distances
    )
    return distances


@kernel
def _squared_distances(features: np.ndarray, centres: np.ndarray, distances: np.ndarray) -> None:
    chunk = np.zeros((len(features) + 1, CHUNK), np.float32)
    origin, total = np.zeros(len(features), np.float32), chunk[len(features)]
    for start in range(0, features.shape[1], CHUNK):
        count = load_chunk(features, start, origin, chunk)
        for centre in range(len(centres)):
            for pixel in range(CHUNK):
                total[pixel] = 0
            for feature in range(len(features)):
                values, position = chunk[feature], centres[centre, feature]
                for pixel in range(CHUNK):
                    step = values[pixel] - position
                    total[pixel] += step * step
            target = distances[centre, start : start + count]
            for pixel in range(count):
                target[pixel] = total[pixel]


@kernel
def move_members(
    features: np.ndarray, old: np.ndarray, new: np.ndarray, sums: np.ndarray, counts: np.ndarray
) -> int:
    """Update float64 `sums` (clusters, features) and `counts` for the pixels whose label changed.

    An old label past the last cluster marks a pixel that had none. Returns how many moved.
    """
    moved = 0
    for pixel in range(len(new)):
        source, target = old[pixel], new[pixel]
        if source != target:
            moved += 1
            counts[target] += 1
            for feature in range(len(features)):
                sums[target, feature] += features[feature, pixel]
            if source < len(counts):
                counts[source] -= 1
                for feature in range(len(features)):
                    sums[source, feature] -= features[feature, pixel]
    return moved


def cluster_means(
    features: np.ndarray, labels: np.ndarray, clusters: int
) -> tuple[np.ndarray, np.ndarray]:
    """Means (clusters, features), which are 0 for an empty cluster, and pixel counts."""
    sums, counts = np.zeros((clusters, len(features))), np.zeros(clusters, np.int64)
    unlabelled = np.full(len(labels), clusters, np.uint16)
    labels = np.ascontiguousarray(labels, np.uint16)
    move_members(np.ascontiguousarray(features), unlabelled, labels, sums, counts)
    return sums / np.maximum(counts, 1)[:, None], counts


def residuals(
    features: np.ndarray, labels: np.ndarray, centres: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Squared differences from each pixel's own centre, summed two ways.

    Returns them by pixel, (pixels,), and by cluster and feature, shaped like `centres`.
    """
    by_pixel, by_cluster = np.zeros(len(labels)), np.zeros(centres.shape)
    labels, centres = np.ascontiguousarray(labels, np.uint16), np.ascontiguousarray(centres)
    _residuals(np.ascontiguousarray(features), labels, centres, (by_pixel, by_cluster))
    return by_pixel, by_cluster


@kernel
def _residuals(
    features: np.ndarray, labels: np.ndarray, centres: np.ndarray, sums: tuple[np.ndarray, ...]
) -> None:
    by_pixel, by_cluster = sums
    for start in range(0, len(labels), CHUNK):
        for feature in range(len(features)):
            for pixel in range(start, min(start + CHUNK, len(labels))):
                step = features[feature, pixel] - centres[labels[pixel], feature]
                by_pixel[pixel] += step * step
                by_cluster[labels[pixel], feature] += step * step


def inverse_square_shares(features: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Fuzzy memberships for m = 2, float32 (centres, pixels); a pixel on a centre gets 1."""
    shares = squared_distances(features, centres)
    _to_shares(shares)
    return shares


@kernel
def _to_shares(distances: np.ndarray) -> None:
    least, total = np.empty(CHUNK, np.float32), np.empty(CHUNK, np.float32)
    for start in range(0, distances.shape[1], CHUNK):
        count = min(CHUNK, distances.shape[1] - start)
        least[:], total[:] = np.inf, 0
        for centre in range(len(distances)):
            row = distances[centre, start:]
            for pixel in range(count):
                row[pixel] = max(row[pixel], _TINY)
                least[pixel] = min(least[pixel], row[pixel])
        for centre in range(len(distances)):
            row = distances[centre, start:]
            for pixel in range(count):
                row[pixel] = least[pixel] / row[pixel]
                total[pixel] += row[pixel]
        for centre in range(len(distances)):
            row = distances[centre, start:]
            for pixel in range(count):
                row[pixel] /= total[pixel]


def nearest_others(
    queries: np.ndarray,
    query_groups: np.ndarray,
    points: np.ndarray,
    groups: np.ndarray,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """For each query (features, queries), its nearest points outside its own group.

    Returns their positions and squared distances (queries, count), nearest first; -1 and infinity
    where there are too few. The search is exhaustive, which suits a few thousand points.
    """
    found = np.full((queries.shape[1], count), -1, np.int64)
    gaps = np.full(found.shape, np.inf, np.float32)
    query_groups, groups = (np.ascontiguousarray(each, np.int64) for each in (query_groups, groups))
    step = max(1, 200_000 // points.shape[1])
    for start in range(0, len(found), step):
        part = slice(start, start + step)
        distances = squared_distances(points, queries.T[part])
        _keep_nearest(distances, query_groups[part], groups, found[part], gaps[part])
    return found, gaps


@kernel
def _keep_nearest(
    distances: np.ndarray, own: np.ndarray, groups: np.ndarray, found: np.ndarray, gaps: np.ndarray
) -> None:
    last = found.shape[1] - 1
    for query in range(len(distances)):
        row, worst = distances[query], gaps[query, last]
        for point in range(len(row)):
            if row[point] < worst and groups[point] != own[query]:
                slot = last
                while slot and gaps[query, slot - 1] > row[point]:
                    gaps[query, slot] = gaps[query, slot - 1]
                    found[query, slot] = found[query, slot - 1]
                    slot -= 1
                gaps[query, slot], found[query, slot] = row[point], point
                worst = gaps[query, last]
