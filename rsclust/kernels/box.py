"""Means over square windows.

Every sum is formed afresh in a fixed order: a running sum's rounding would depend on where its
block started.
"""

import numpy as np

from rsclust.kernels.jit import kernel


def box_mean(planes: np.ndarray, valid: np.ndarray, side: int) -> np.ndarray:
    """The mean of the valid pixels round each pixel, for planes that hold 0 elsewhere.

    The result lacks `side // 2` pixels on each side, and is 0 at invalid pixels.
    """
    shape = (valid.shape[0] - side + 1, valid.shape[1] - side + 1)
    factors = np.full(shape, 1 / side**2, planes.dtype)
    if not valid.all():
        counts = np.empty((1, *shape), np.float32)
        _box_sums(valid[None].astype(np.float32), side, np.ones(shape, np.float32), counts)
        centres = valid[side // 2 : side // 2 + shape[0], side // 2 : side // 2 + shape[1]]
        factors = np.divide(centres, np.maximum(counts[0], 1), dtype=planes.dtype)
    means = np.empty((len(planes), *shape), planes.dtype)
    _box_sums(np.ascontiguousarray(planes), side, factors, means)
    return means


def box_moments(planes: np.ndarray, valid: np.ndarray, side: int) -> np.ndarray:
    """The planes' means and then their deviations, as `box_mean` takes them. The planes must be
    centred, or else float64: the squares of large values would swallow a small variance."""
    moments = box_mean(np.concatenate([planes, planes * planes]), valid, side)
    means, deviations = moments[: len(planes)], moments[len(planes) :]
    deviations -= means * means
    np.sqrt(np.maximum(deviations, 0, out=deviations), out=deviations)
    return moments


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
