"""Weighted sums of features: the inner loop of nearest-centre, Wishart and PCA.

Pixels go through in chunks that stay in the first-level cache. A chunk always has its full
length, so each pixel meets the same instructions wherever its block starts.
"""

from typing import NamedTuple

import numpy as np

from rsclust.kernels.jit import kernel

CHUNK = 256
ROWS_AT_ONCE = 4
FEATURES_AT_ONCE = 3


class LinearMap(NamedTuple):
    """`weights @ (x - origin) + bias` in float32, padded to whole steps of the kernels."""

    origin: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    rows: int

    @classmethod
    def of(
        cls, origin: np.ndarray, weights: np.ndarray, bias: np.ndarray, padding: float = np.inf
    ) -> "LinearMap":
        rows, features = weights.shape
        shape = (rows + -rows % ROWS_AT_ONCE, features + -features % FEATURES_AT_ONCE)
        padded_weights = np.zeros(shape, np.float32)
        padded_weights[:rows, :features] = weights
        padded_bias = np.full(shape[0], padding, np.float32)
        padded_bias[:rows] = bias
        return cls(origin.astype(np.float32), padded_weights, padded_bias, rows)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Every row's value, (rows, pixels), for float32 features (features, pixels)."""
        values = np.empty((self.rows, features.shape[1]), np.float32)
        _all_rows(np.ascontiguousarray(features), self.origin, self.weights, self.bias, values)
        return values

    def lowest(self, features: np.ndarray, first: int = 0, end: int | None = None) -> np.ndarray:
        """The uint16 row with the lowest value for pixels `first` to `end`; ties go to the first."""
        # This kernel needs numba as it is imported, which sampling should not wait for.
        from rsclust.kernels.nearest import lowest_row

        labels = np.empty((features.shape[1] if end is None else end) - first, np.uint16)
        features = np.ascontiguousarray(features)
        lowest_row(features, first, self.origin, self.weights, self.bias, labels)
        return labels


@kernel
def load_chunk(features: np.ndarray, start: int, origin: np.ndarray, chunk: np.ndarray) -> int:
    """Copy pixels from `start`, less `origin`, into `chunk`, and return how many there were."""
    count = min(CHUNK, features.shape[1] - start)
    for feature in range(features.shape[0]):
        source, target = features[feature, start : start + count], chunk[feature]
        shift = origin[feature]
        for pixel in range(count):
            target[pixel] = source[pixel] - shift
    return count


@kernel
def weigh_chunk(
    chunk: np.ndarray, weights: np.ndarray, bias: np.ndarray, row: int, first: int, sums: np.ndarray
) -> None:
    """Fill `sums` (4, CHUNK) with rows `row` to `row + 3`, from feature `first` on.

    Twelve weights at a time stay in registers.
    """
    for offset in range(ROWS_AT_ONCE):
        constant = bias[row + offset]
        for pixel in range(CHUNK):
            sums[offset, pixel] = constant
    s0, s1, s2, s3 = sums[0], sums[1], sums[2], sums[3]
    for f in range(first, weights.shape[1], FEATURES_AT_ONCE):
        a0, b0, c0 = weights[row, f], weights[row, f + 1], weights[row, f + 2]
        a1, b1, c1 = weights[row + 1, f], weights[row + 1, f + 1], weights[row + 1, f + 2]
        a2, b2, c2 = weights[row + 2, f], weights[row + 2, f + 1], weights[row + 2, f + 2]
        a3, b3, c3 = weights[row + 3, f], weights[row + 3, f + 1], weights[row + 3, f + 2]
        xs, ys, zs = chunk[f], chunk[f + 1], chunk[f + 2]
        for pixel in range(CHUNK):
            x, y, z = xs[pixel], ys[pixel], zs[pixel]
            s0[pixel] = s0[pixel] + a0 * x + b0 * y + c0 * z
            s1[pixel] = s1[pixel] + a1 * x + b1 * y + c1 * z
            s2[pixel] = s2[pixel] + a2 * x + b2 * y + c2 * z
            s3[pixel] = s3[pixel] + a3 * x + b3 * y + c3 * z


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
