"""Weighted sums of features: the inner loop of nearest-centre, Wishart and PCA."""

from typing import NamedTuple

import numpy as np

from rsclust.kernels.chunks import CHUNK, FEATURES_AT_ONCE, ROWS_AT_ONCE, load_chunk, weigh_chunk
from rsclust.kernels.jit import kernel
from rsclust.kernels.nearest import lowest_row


class LinearMap(NamedTuple):
    """`weights @ (x - origin) + bias` in float32, padded to whole steps of the kernels."""

    origin: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    rows: int

    @classmethod
    def of(cls, origin: np.ndarray, weights: np.ndarray, bias: np.ndarray) -> "LinearMap":
        rows, features = weights.shape
        shape = (rows + -rows % ROWS_AT_ONCE, features + -features % FEATURES_AT_ONCE)
        padded_weights = np.zeros(shape, np.float32)
        padded_weights[:rows, :features] = weights
        padded_bias = np.full(shape[0], np.inf, np.float32)
        padded_bias[:rows] = bias
        return cls(origin.astype(np.float32), padded_weights, padded_bias, rows)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Every row's value, (rows, pixels), for float32 features (features, pixels)."""
        values = np.empty((self.rows, features.shape[1]), np.float32)
        _all_rows(np.ascontiguousarray(features), self.origin, self.weights, self.bias, values)
        return values

    def lowest(self, features: np.ndarray, first: int = 0, end: int | None = None) -> np.ndarray:
        """The uint16 row with the lowest value for pixels `first` to `end`; ties go to the first."""
        labels = np.empty((features.shape[1] if end is None else end) - first, np.uint16)
        features = np.ascontiguousarray(features)
        lowest_row(features, first, self.origin, self.weights, self.bias, labels)
        return labels


@kernel
def _all_rows(
    features: np.ndarray,
    origin: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    values: np.ndarray,
) -> None:
    chunk = np.zeros((weights.shape[1], CHUNK), np.float32)
    sums = np.zeros((ROWS_AT_ONCE, CHUNK), np.float32)
    for start in range(0, features.shape[1], CHUNK):
        count = load_chunk(features, start, origin, chunk)
        for row in range(0, len(weights), ROWS_AT_ONCE):
            weigh_chunk(chunk, weights, bias, row, 0, sums)
            for offset in range(min(ROWS_AT_ONCE, len(values) - row)):
                target = values[row + offset, start : start + count]
                for pixel in range(count):
                    target[pixel] = sums[offset, pixel]


@kernel
def normalised_differences(values: np.ndarray, differences: np.ndarray) -> None:
    """Fill a row of `differences` with (a - b) / (|a| + |b|) for each pair of rows, in order."""
    row = 0
    for first in range(len(values)):
        for second in range(first + 1, len(values)):
            a, b, target = values[first], values[second], differences[row]
            for pixel in range(len(target)):
                size = abs(a[pixel]) + abs(b[pixel]) + np.float32(1e-20)
                target[pixel] = (a[pixel] - b[pixel]) / size
            row += 1
