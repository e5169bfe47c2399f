"""Mahalanobis distances, weighted moments, posteriors, and the largest of several planes."""

from typing import NamedTuple

import numpy as np

from rsclust.kernels.jit import kernel
from rsclust.kernels.linear import CHUNK, FEATURES_AT_ONCE, ROWS_AT_ONCE, load_chunk, weigh_chunk

_NEGLIGIBLE_WEIGHT = 1e-8


class Quadratics(NamedTuple):
    """Mahalanobis distances to several centres, as upper triangular whiteners padded for the kernel.

    `volumes` holds half of each covariance's log-determinant.
    """

    origin: np.ndarray
    whiteners: np.ndarray
    biases: np.ndarray
    volumes: np.ndarray

    @classmethod
    def of(cls, centres: np.ndarray, covariances: np.ndarray) -> "Quadratics":
        """Raises ValueError for a covariance that is not positive definite."""
        count, size = centres.shape
        # The median by size: an origin at a far outlier would cost the others their precision.
        middle = np.abs(centres).argsort(axis=0)[(count - 1) // 2]
        origin = centres[middle, np.arange(size)].astype(np.float32)
        # Factoring the reversed matrix makes the whitener upper triangular.
        factors = np.linalg.cholesky(covariances[:, ::-1, ::-1])
        exact = np.linalg.inv(factors)[:, ::-1, ::-1]
        rows = size + -size % ROWS_AT_ONCE
        whiteners = np.zeros((count, rows, size + -size % FEATURES_AT_ONCE), np.float32)
        biases = np.zeros((count, rows), np.float32)
        whiteners[:, :size, :size] = exact
        biases[:, :size] = np.einsum("kij,kj->ki", exact, origin - centres)
        return cls(origin, whiteners, biases, np.log(np.einsum("kii->ki", factors)).sum(axis=1))

    def squares(
        self, features: np.ndarray, factor: float = 1, constants: np.ndarray | float = 0
    ) -> np.ndarray:
        """`constant + factor * squared distance`, float32 (centres, pixels)."""
        values = np.empty((len(self.biases), features.shape[1]), np.float32)
        added = np.full(len(values), constants, np.float32)
        _squares(np.ascontiguousarray(features), self, np.float32(factor), added, values)
        return values


@kernel
def _squares(
    features: np.ndarray, own: Quadratics, factor: np.float32, added: np.ndarray, values: np.ndarray
) -> None:
    origin, whiteners, biases, _ = own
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
            target, constant = values[component, start : start + count], added[component]
            for pixel in range(count):
                target[pixel] = constant + factor * min(total[pixel], np.float32(1e37))


@kernel
def add_triangles(
    features: np.ndarray, weights: np.ndarray, origin: np.ndarray, triangles: np.ndarray
) -> None:
    """Add the lower triangle of w z z', with z = (1, x - origin), to each component's row.

    A pixel weighs in few components, so this beats a dense product of matrices.
    """
    extended, products = np.ones(len(features) + 1), np.empty(triangles.shape[1])
    owners = np.zeros(len(weights) + 1, np.int64)
    for pixel in range(features.shape[1]):
        for feature in range(len(features)):
            extended[feature + 1] = features[feature, pixel] - origin[feature]
        for row in range(len(extended)):
            line, value = products[row * (row + 1) // 2 :], extended[row]
            for column in range(row + 1):
                line[column] = value * extended[column]
        count = 0
        for component in range(len(weights)):
            owners[count] = component
            count += weights[component, pixel] > _NEGLIGIBLE_WEIGHT
        for owner in range(count):
            triangle, weight = triangles[owners[owner]], weights[owners[owner], pixel]
            for slot in range(len(products)):
                triangle[slot] += weight * products[slot]


@kernel
def class_posteriors(
    log_values: np.ndarray,
    classes: np.ndarray,
    sharpness: np.float32,
    first: int,
    shares: np.ndarray,
) -> None:
    """Fill `shares` (classes, pixels) from pixel `first` on with the softmax of `sharpness` times
    `log_values` (components, pixels), summed by class.

    The exponential is a short series to the 256th power, which vectorises and errs by under 0.1%.
    """
    values = np.zeros((len(classes), CHUNK), np.float32)
    sums = np.empty((len(shares), CHUNK), np.float32)
    peak, total = np.empty(CHUNK, np.float32), np.empty(CHUNK, np.float32)
    one, scale, lowest = np.float32(1), sharpness / np.float32(256), np.float32(-50 / 256)
    half, third, quarter = np.float32(1 / 2), np.float32(1 / 3), np.float32(1 / 4)
    origin = np.zeros(len(classes), np.float32)
    for start in range(0, log_values.shape[1], CHUNK):
        count = load_chunk(log_values, start, origin, values)
        peak[:], total[:], sums[:] = -np.inf, 0, 0
        for component in range(len(classes)):
            row = values[component]
            for pixel in range(CHUNK):
                value, held = row[pixel], peak[pixel]
                peak[pixel] = value if value > held else held
        for component in range(len(classes)):
            row, summed = values[component], sums[classes[component]]
            for pixel in range(CHUNK):
                x = (row[pixel] - peak[pixel]) * scale
                x = x if x > lowest else lowest
                power = one + x * (one + half * x * (one + third * x * (one + quarter * x)))
                for _ in range(8):
                    power *= power
                summed[pixel] += power
                total[pixel] += power
        for slot in range(len(shares)):
            target, summed = shares[slot, first + start :], sums[slot]
            for pixel in range(count):
                target[pixel] = summed[pixel] / total[pixel]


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
