"""Weighted sums of features: the inner loop of nearest-centre, Wishart, PCA and change.

Pixels go through in chunks that stay in the first-level cache. A chunk always has its full length, so
each pixel meets the same instructions wherever its block starts.
"""

from typing import NamedTuple

import numpy as np

from rsclust.kernels.jit import LANES, kernel, lanes

CHUNK = 256
ROWS_AT_ONCE = 4
FEATURES_AT_ONCE = 3
# Rows a power of two apart would fight for the same few lines of the cache.
_STRIDE = CHUNK + LANES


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

    def __call__(self, features: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Every row's value, (rows, pixels), for float32 features (features, pixels)."""
        values = np.empty((self.rows, features.shape[1]), np.float32) if out is None else out
        _all_rows(np.ascontiguousarray(features), self, values)
        return values

    def some(self, rows: range) -> "LinearMap":
        """The map of these rows alone."""
        chosen = slice(rows.start, rows.stop)
        return self.of(self.origin, self.weights[chosen], self.bias[chosen])

    def lowest(self, features: np.ndarray, first: int = 0, end: int | None = None) -> np.ndarray:
        """The uint16 row with the lowest value for pixels `first` to `end`; ties go to the first."""
        labels = np.empty((features.shape[1] if end is None else end) - first, np.uint16)
        _lowest_row(np.ascontiguousarray(features), first, self, labels)
        return labels


@kernel
def _all_rows(features: np.ndarray, linear: LinearMap, values: np.ndarray) -> None:
    origin, weights, bias, _ = linear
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


@kernel
def variate_lengths(
    pixels: np.ndarray, origin: np.ndarray, weights: np.ndarray, lengths: np.ndarray
) -> None:
    """The length of `weights @ (pixel - origin)`, for stored values (bands, rows, columns)."""
    bands, rows, columns = pixels.shape
    centred, variate = np.empty((bands, 256), np.float32), np.empty(256, np.float32)
    for row in range(rows):
        for start in range(0, columns, 256):
            total = lengths[row, start : start + 256]
            for band in range(bands):
                stored, own, middle = pixels[band, row, start:], centred[band], origin[band]
                for column in range(len(total)):
                    own[column] = np.float32(stored[column]) - middle
            total[:] = 0
            for weight in weights:
                variate[:] = 0
                for band in range(0, bands, 2):  # Two dates have an even number of bands.
                    first, second = centred[band], centred[band + 1]
                    one, other = weight[band], weight[band + 1]
                    for column in range(len(total)):
                        variate[column] += one * first[column] + other * second[column]
                for column in range(len(total)):
                    total[column] += variate[column] * variate[column]
            for column in range(len(total)):
                total[column] = np.sqrt(total[column])


@kernel
def _lowest_row(features: np.ndarray, first: int, linear: LinearMap, labels: np.ndarray) -> None:
    chunk, winners = np.zeros((len(features), _STRIDE), np.float32), np.zeros(CHUNK, np.float32)
    for start in range(0, len(labels), CHUNK):
        load_chunk(features, first + start, linear.origin, chunk)
        lowest_in_chunk(chunk, 0, linear.weights, linear.bias, winners)
        target = labels[start : start + CHUNK]
        for pixel in range(len(target)):
            target[pixel] = np.int32(winners[pixel])


@kernel
def lowest_in_chunk(
    features: np.ndarray, first: int, weights: np.ndarray, bias: np.ndarray, winners: np.ndarray
) -> None:
    """Four rows by 16 pixels are summed in registers; rows are numbered in floats for that."""
    size, stride = features.shape
    for pixel in range(0, CHUNK, LANES):
        best, winner = lanes.spread(np.float32(np.inf)), lanes.spread(np.float32(0))
        for row in range(0, len(weights), ROWS_AT_ONCE):
            w0, w1, w2, w3 = weights[row], weights[row + 1], weights[row + 2], weights[row + 3]
            s0, s1 = lanes.spread(bias[row]), lanes.spread(bias[row + 1])
            s2, s3 = lanes.spread(bias[row + 2]), lanes.spread(bias[row + 3])
            for feature in range(size):
                values = lanes.load(features, feature * stride + first + pixel)
                s0 = lanes.plus_product(s0, values, lanes.spread(w0[feature]))
                s1 = lanes.plus_product(s1, values, lanes.spread(w1[feature]))
                s2 = lanes.plus_product(s2, values, lanes.spread(w2[feature]))
                s3 = lanes.plus_product(s3, values, lanes.spread(w3[feature]))
            best, winner = lanes.keep_lower(best, winner, s0, lanes.spread(np.float32(row)))
            best, winner = lanes.keep_lower(best, winner, s1, lanes.spread(np.float32(row + 1)))
            best, winner = lanes.keep_lower(best, winner, s2, lanes.spread(np.float32(row + 2)))
            best, winner = lanes.keep_lower(best, winner, s3, lanes.spread(np.float32(row + 3)))
        lanes.store(winners, pixel, winner)
