"""Turning cluster numbers into map values, and counting those."""

import numpy as np

from rsclust.kernels.jit import kernel


@kernel
def encode(labels: np.ndarray, status: np.ndarray, table: np.ndarray, codes: np.ndarray) -> None:
    """Look `labels` up in `table`, whose last entry is for pixels with a non-zero `status`."""
    last = np.uint16(len(table) - 1)
    for pixel in range(len(labels)):
        codes[pixel] = table[np.uint16(last if status[pixel] else labels[pixel])]


@kernel
def count_bytes(values: np.ndarray, counts: np.ndarray) -> None:
    """Add to `counts` (4, 256). With one row, a run of one value would wait on each addition."""
    whole = len(values) // 4 * 4
    for place in range(0, whole, 4):
        for lane in range(4):
            counts[lane, values[np.uint64(place + lane)]] += 1
    for place in range(whole, len(values)):
        counts[0, values[place]] += 1
