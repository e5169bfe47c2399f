"""Turning cluster numbers into map values."""

import numpy as np

from rsclust.kernels.jit import kernel


@kernel
def encode(labels: np.ndarray, status: np.ndarray, table: np.ndarray, codes: np.ndarray) -> None:
    """Look `labels` up in `table`, whose last entry is for pixels with a non-zero `status`."""
    last = np.uint16(len(table) - 1)
    for pixel in range(len(labels)):
        codes[pixel] = table[np.uint16(last if status[pixel] else labels[pixel])]
