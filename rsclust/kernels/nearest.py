"""The row of a linear map with the lowest value: the inner loop of most labelling."""

import numpy as np

from rsclust.kernels.chunks import CHUNK, ROWS_AT_ONCE, load_chunk
from rsclust.kernels.jit import kernel
from rsclust.kernels.vectors import LANES, lanes

# Rows a power of two apart would fight for the same few lines of the cache.
_STRIDE = CHUNK + LANES


@kernel
def lowest_row(
    features: np.ndarray,
    first: int,
    origin: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    labels: np.ndarray,
) -> None:
    size = len(features)
    chunk, winners = np.zeros((size, _STRIDE), np.float32), np.zeros(CHUNK, np.float32)
    for start in range(0, len(labels), CHUNK):
        load_chunk(features, first + start, origin, chunk)
        lowest_in_chunk(chunk, 0, weights, bias, winners)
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
