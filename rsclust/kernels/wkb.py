"""Polygons as little-endian well-known binary."""

import numpy as np

from rsclust.kernels.jit import kernel

_POLYGON = 3


@kernel
def _put(content: np.ndarray, at: int, value: int, size: int) -> int:
    for byte in range(size):
        content[np.uint64(at + byte)] = (value >> 8 * byte) & 255
    return at + size


@kernel
def polygons_wkb(
    x: np.ndarray, y: np.ndarray, rings: np.ndarray, regions: np.ndarray, reverse: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of all polygons, and where each starts. `rings` and `regions` are as in `Outlines`."""
    x_bits, y_bits = x.view(np.int64), y.view(np.int64)
    content = np.empty(9 * (len(regions) - 1) + 20 * (len(rings) - 1) + 16 * len(x), np.uint8)
    offsets, at = np.zeros(len(regions), np.int64), 0
    for region in range(len(regions) - 1):
        at = _put(content, _put(content, at, 1, 1), _POLYGON, 4)
        at = _put(content, at, regions[region + 1] - regions[region], 4)
        for ring in range(regions[region], regions[region + 1]):
            count = rings[ring + 1] - rings[ring]
            at = _put(content, at, count + 1, 4)
            for number in range(count + 1):
                step = count - number if reverse else number
                corner = rings[ring] + (step if step < count else 0)
                at = _put(content, _put(content, at, x_bits[corner], 8), y_bits[corner], 8)
        offsets[region + 1] = at
    return content, offsets
