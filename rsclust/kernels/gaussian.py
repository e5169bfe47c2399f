"""Gaussian log-densities, and the largest of several planes."""

import numpy as np

from rsclust.kernels.jit import kernel
from rsclust.kernels.linear import CHUNK, FEATURES_AT_ONCE, ROWS_AT_ONCE, load_chunk, weigh_chunk


@kernel
def log_densities(
    features: np.ndarray,
    origin: np.ndarray,
    whiteners: np.ndarray,
    biases: np.ndarray,
    constants: np.ndarray,
    densities: np.ndarray,
) -> None:
    """Fill (components, pixels) with `constant - |whitener @ (x - origin) + bias|^2 / 2`.

    Whiteners are upper triangular and padded like a `LinearMap`, with zero biases in the padding.
    """
    chunk = np.zeros((whiteners.shape[2], CHUNK), np.float32)
    sums, total = np.zeros((ROWS_AT_ONCE, CHUNK), np.float32), np.zeros(CHUNK, np.float32)
    for start in range(0, features.shape[1], CHUNK):
        count = load_chunk(features, start, origin, chunk)
        for component in range(len(whiteners)):
            for pixel in range(CHUNK):
                total[pixel] = 0
            for row in range(0, whiteners.shape[1], ROWS_AT_ONCE):
                first = row - row % FEATURES_AT_ONCE
                weigh_chunk(chunk, whiteners[component], biases[component], row, first, sums)
                for pixel in range(CHUNK):
                    a, b, c, d = sums[0, pixel], sums[1, pixel], sums[2, pixel], sums[3, pixel]
                    total[pixel] += a * a + b * b + c * c + d * d
            target, constant = densities[component, start : start + count], constants[component]
            for pixel in range(count):
                target[pixel] = constant - np.float32(0.5) * min(total[pixel], np.float32(1e37))


def highest(values: np.ndarray) -> np.ndarray:
    """The uint16 plane with each pixel's highest value in float32 (planes, pixels); first on ties."""
    labels = np.empty(values.shape[1], np.uint16)
    _highest(np.ascontiguousarray(values), labels)
    return labels


@kernel
def _highest(values: np.ndarray, labels: np.ndarray) -> None:
    state = np.zeros((2, CHUNK), np.float32)
    best, winner = state[0], state[1]
    for start in range(0, len(labels), CHUNK):
        target = labels[start : start + CHUNK]
        for pixel in range(CHUNK):
            best[pixel], winner[pixel] = -np.inf, 0
        for plane in range(len(values)):
            source, number = values[plane, start:], np.float32(plane)
            for pixel in range(len(target)):
                value, held, label = source[pixel], best[pixel], winner[pixel]
                winner[pixel] = number if value > held else label
                best[pixel] = value if value > held else held
        for pixel in range(len(target)):
            target[pixel] = np.int32(winner[pixel])
