"""Fuzzy memberships for m = 2 in one pass, with the distances still in the first-level cache."""

import numpy as np

from rsclust.kernels.chunks import CHUNK, load_chunk
from rsclust.kernels.jit import kernel
from rsclust.kernels.vectors import LANES, lanes

_TINY = np.finfo(np.float32).tiny


def inverse_square_shares(features: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """float32 (centres, pixels), summing to 1; a pixel on a centre gets 1."""
    shares = np.empty((len(centres), features.shape[1]), np.float32)
    _shares(np.ascontiguousarray(features), np.ascontiguousarray(centres, np.float32), shares)
    return shares


@kernel
def _shares(features: np.ndarray, centres: np.ndarray, shares: np.ndarray) -> None:
    size = len(features)
    chunk, origin = np.zeros((size, CHUNK), np.float32), np.zeros(size, np.float32)
    ratios = np.empty((len(centres), CHUNK), np.float32)
    least, total = np.empty(CHUNK, np.float32), np.empty(CHUNK, np.float32)
    for start in range(0, features.shape[1], CHUNK):
        count = load_chunk(features, start, origin, chunk)
        for pixel in range(CHUNK):
            least[pixel], total[pixel] = np.inf, 0
        for centre in range(len(centres)):
            for pixel in range(0, CHUNK, 2 * LANES):
                first = second = lanes.spread(np.float32(0))
                for feature in range(size):
                    at, position = feature * CHUNK + pixel, lanes.spread(centres[centre, feature])
                    first = lanes.plus_square(first, lanes.minus(lanes.load(chunk, at), position))
                    step = lanes.minus(lanes.load(chunk, at + LANES), position)
                    second = lanes.plus_square(second, step)
                for at, distance in (pixel, first), (pixel + LANES, second):
                    floored = lanes.greatest(lanes.spread(_TINY), distance)
                    lanes.store(ratios, centre * CHUNK + at, floored)
                    lanes.store(least, at, lanes.least(floored, lanes.load(least, at)))
        for centre in range(len(centres)):
            row = ratios[centre]
            for pixel in range(CHUNK):
                row[pixel] = least[pixel] / row[pixel]
                total[pixel] += row[pixel]
        for centre in range(len(centres)):
            row, target = ratios[centre], shares[centre, start : start + count]
            for pixel in range(count):
                target[pixel] = row[pixel] / total[pixel]
