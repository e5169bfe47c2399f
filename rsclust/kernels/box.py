"""Means over square windows.

Every sum is formed afresh in a fixed order: a running sum's rounding would depend on where its
block started.
"""

import numpy as np

from rsclust.kernels.jit import kernel


def box_mean(
    planes: np.ndarray, valid: np.ndarray, side: int, out: np.ndarray | None = None
) -> np.ndarray:
    """The mean of the valid pixels round each pixel, for planes that hold 0 elsewhere.

    The result lacks `side // 2` pixels on each side, and is 0 at invalid pixels.
    """
    factors = _factors(valid, side, planes.dtype)
    means = np.empty((len(planes), *factors.shape), planes.dtype) if out is None else out
    _box_sums(np.ascontiguousarray(planes), side, factors, means)
    return means


def box_moments(planes: np.ndarray, valid: np.ndarray, side: int, out: np.ndarray) -> None:
    """Fill `out` with the planes' means and then their deviations, as `box_mean` takes them.

    The planes must be centred or float64: the squares of large values would swallow a small variance.
    """
    planes, factors = np.ascontiguousarray(planes), _factors(valid, side, planes.dtype)
    means, deviations = out[: len(planes)], out[len(planes) :]
    _box_sums(planes, side, factors, means)
    _box_sums(planes * planes, side, factors, deviations)
    _to_deviations(means.ravel(), deviations.ravel())


def _factors(valid: np.ndarray, side: int, dtype: np.dtype) -> np.ndarray:
    shape = (valid.shape[0] - side + 1, valid.shape[1] - side + 1)
    if valid.all():
        return np.full(shape, 1 / side**2, dtype)
    counts = np.empty((1, *shape), np.float32)
    _box_sums(valid[None].astype(np.float32), side, np.ones(shape, np.float32), counts)
    centres = valid[side // 2 : side // 2 + shape[0], side // 2 : side // 2 + shape[1]]
    return np.divide(centres, np.maximum(counts[0], 1), dtype=dtype)


@kernel
def _to_deviations(means: np.ndarray, squares: np.ndarray) -> None:
    for pixel in range(len(means)):
        variance = squares[pixel] - means[pixel] * means[pixel]
        squares[pixel] = np.sqrt(variance) if variance > 0 else 0


@kernel
def _box_sums(planes: np.ndarray, side: int, factors: np.ndarray, sums: np.ndarray) -> None:
    """Sums over odd windows, times `factors`."""
    columns = np.empty(planes.shape[2], planes.dtype)
    for plane in range(len(planes)):
        for row in range(sums.shape[1]):
            first, total, factor = planes[plane, row], sums[plane, row], factors[row]
            for column in range(len(columns)):
                columns[column] = first[column]
            for offset in range(1, side, 2):
                upper, lower = planes[plane, row + offset], planes[plane, row + offset + 1]
                for column in range(len(columns)):
                    columns[column] += upper[column] + lower[column]
            for column in range(len(total)):
                total[column] = columns[column]
            for offset in range(1, side, 2):
                left, right = columns[offset:], columns[offset + 1 :]
                for column in range(len(total)):
                    total[column] += left[column] + right[column]
            for column in range(len(total)):
                total[column] *= factor[column]
