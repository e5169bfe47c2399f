"""The magnitude of change between two dates, and its mean over a window."""

import numpy as np

from rsclust.kernels.jit import kernel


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


def tapered_mean(plane: np.ndarray, valid: np.ndarray, side: int) -> np.ndarray:
    """The mean of the valid pixels round each pixel, weighted 1, 2, 3, 2, 1 each way for a side of 5.

    The result lacks `side // 2` pixels on each side, and means nothing at invalid pixels.
    """
    if side == 1:
        return plane
    weights = (side // 2 + 1 - np.abs(np.arange(side) - side // 2)).astype(np.float32)

    def weighted(values: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(values) - side + 1, values.shape[1] - side + 1), np.float32)
        _weighted_sums(values, weights, sums)
        return sums

    # Sums of the whole weights are exact, so both ways agree to the bit.
    if valid.all():
        return weighted(plane) / weights.sum() ** 2
    totals = weighted(np.where(valid, plane, np.float32(0)))
    return totals / np.maximum(weighted(valid.astype(np.float32)), 1)


@kernel
def _weighted_sums(plane: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    columns = np.empty(plane.shape[1], np.float32)
    for row in range(len(sums)):
        columns[:] = 0
        for offset in range(len(weights)):
            source, weight = plane[row + offset], weights[offset]
            for column in range(len(columns)):
                columns[column] += weight * source[column]
        total = sums[row]
        for offset in range(len(weights)):
            shifted, weight = columns[offset:], weights[offset]
            for column in range(len(total)):
                total[column] += weight * shifted[column]
