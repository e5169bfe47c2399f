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


@kernel
def paste_layers(
    found: np.ndarray,
    valid: np.ndarray,
    top: int,
    left: int,
    shares: np.ndarray,
    margins: np.ndarray,
) -> None:
    """Put `found` (classes, rows, columns) at a slot in two blocks, with NaN where not `valid`.

    `shares` takes as many classes as it has planes, and the plane of `margins`, if it has one, the
    largest membership less the second largest.
    """
    width, missing = found.shape[2], np.float32(np.nan)
    first, second = np.empty(width, np.float32), np.empty(width, np.float32)
    for row in range(found.shape[1]):
        known = valid[row]
        for plane in range(len(shares)):
            source, target = found[plane, row], shares[plane, top + row, left : left + width]
            for column in range(width):
                share = source[column]
                target[column] = share if known[column] else missing
        if len(margins):
            for column in range(width):
                first[column] = second[column] = 0
            for plane in range(len(found)):
                source = found[plane, row]
                for column in range(width):
                    share, best, next_best = source[column], first[column], second[column]
                    loser = share if share < best else best
                    second[column] = loser if loser > next_best else next_best
                    first[column] = best if share < best else share
            target = margins[0, top + row, left : left + width]
            for column in range(width):
                margin = first[column] - second[column]
                target[column] = margin if known[column] else missing
