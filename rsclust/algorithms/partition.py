"""A sample's division among clusters, kept up to date as the centres move."""

import numpy as np

from rsclust.core.workers import Workers
from rsclust.kernels.centres import move_members, residuals
from rsclust.kernels.linear import LinearMap
from rsclust.model.prototypes import nearest_map

# Multiplications in a pass below which handing work to threads costs more than it saves.
_THREADED_WORK = 10_000_000


class Partition:
    """Labels, float64 sums and counts. A pass pays only for the pixels that change cluster."""

    def __init__(self, features: np.ndarray, workers: Workers) -> None:
        self.features = features
        self._workers = workers
        self.labels = np.zeros(0, np.uint16)
        self.sums = np.zeros((0, len(features)))
        self.counts = np.zeros(0, np.int64)

    def assign(self, centres: np.ndarray) -> int:
        """Give every pixel to its nearest centre, and return how many changed."""
        return self.assign_by(nearest_map(centres))

    def assign_by(self, scores: LinearMap) -> int:
        threads = self._workers.threads
        if threads == 1 or self.features.size * scores.rows < _THREADED_WORK:
            return self.relabel(scores.lowest(self.features), scores.rows)
        size = self.features.shape[1]
        spans = [(size * part // threads, size * (part + 1) // threads) for part in range(threads)]
        parts = self._workers.map(lambda span: scores.lowest(self.features, *span), spans)
        return self.relabel(np.concatenate(list(parts)), scores.rows)

    def relabel(self, labels: np.ndarray, clusters: int) -> int:
        if clusters != len(self.counts):
            self.labels = np.full(len(labels), clusters, np.uint16)
            self.sums = np.zeros((clusters, len(self.features)))
            self.counts = np.zeros(clusters, np.int64)
        moved = move_members(self.features, self.labels, labels, self.sums, self.counts)
        self.labels = labels
        return moved

    def means(self) -> np.ndarray:
        """(clusters, features); meaningless for an empty cluster."""
        return self.sums / np.maximum(self.counts, 1)[:, None]

    def squared_errors(self, centres: np.ndarray) -> np.ndarray:
        """Each pixel's squared distance to its own centre."""
        return residuals(self.features, self.labels, centres)[0]
