"""From a slab's memberships to the rasters that go with a map."""

import numpy as np

from rsclust.kernels.jit import kernel


@kernel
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
