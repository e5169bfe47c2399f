"""Pixels on their way in and out: TIFF samples to planes, labels to codes, memberships to layers."""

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
    for slot in range(0, whole, 4):
        for lane in range(4):
            counts[lane, values[np.uint64(slot + lane)]] += 1
    for slot in range(whole, len(values)):
        counts[0, values[slot]] += 1


def paste_layers(
    found: np.ndarray,
    valid: np.ndarray,
    top: int,
    left: int,
    shares: np.ndarray,
    margins: np.ndarray,
) -> None:
    """Put `found` (classes, rows, columns) at a place in two blocks, with NaN where not `valid`.

    `shares` takes as many classes as it has planes, and the plane of `margins`, if it has one, the
    largest membership less the second largest.
    """
    slot = np.s_[:, top : top + len(valid), left : left + valid.shape[1]]
    if len(shares):
        shares[slot] = found[: len(shares)]
    if len(margins):
        first, second = np.zeros((2, *valid.shape), np.float32)
        for share in found:
            np.maximum(second, np.minimum(share, first), out=second)
            np.maximum(first, share, out=first)
        margins[slot] = first - second
    for layers in filter(len, (shares, margins)):
        np.copyto(layers[slot], np.nan, where=~valid)
