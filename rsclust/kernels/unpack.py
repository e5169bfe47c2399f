"""From the samples of a TIFF tile to planes."""

import numpy as np

from rsclust.kernels.jit import kernel


@kernel
def unpack_samples(
    samples: np.ndarray, bands: np.ndarray, differenced: bool, planes: np.ndarray
) -> None:
    """Fill `planes` with these `bands` of the top left of unsigned `samples` (rows, columns, bands).

    Where they are `differenced`, which is TIFF's predictor 2, each adds to the one on its left.
    """
    # Unsigned positions spare the test for negative ones.
    step, width = np.uint64(samples.shape[2]), np.uint64(planes.shape[2])
    for row in range(planes.shape[1]):
        line = samples[row].ravel()
        for plane in range(len(bands)):
            source, target = line[bands[plane] :], planes[plane, row]
            if differenced:
                total = np.uint64(0)
                for column in range(width):
                    total += source[np.uint64(column) * step]
                    target[column] = total
            else:
                for column in range(width):
                    target[column] = source[np.uint64(column) * step]
