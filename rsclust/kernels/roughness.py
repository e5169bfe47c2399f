"""Texture as one plane: how much the pixels of a window differ."""

import numpy as np

from rsclust.kernels.jit import kernel

_SIDE = 7


def roughness(
    features: np.ndarray, valid: np.ndarray, floor: float, halo: int, out: np.ndarray
) -> None:
    """Fill `out` with ln(floor + the summed variances of the valid pixels in each 7 x 7 window).

    It lacks `halo` pixels of the features on each side: at least 3.
    """
    features, usable = np.ascontiguousarray(features), valid.astype(np.float32)
    _variances(features, usable, halo - _SIDE // 2, np.float32(floor), out)
    np.log(out, out=out)


@kernel
def _variances(
    features: np.ndarray, usable: np.ndarray, inset: int, floor: np.float32, out: np.ndarray
) -> None:
    """Sums are formed afresh in each window, so that they do not depend on the block."""
    width, zero, one = out.shape[1], np.float32(0), np.float32(1)
    wide = width + _SIDE - 1
    sums, squares = np.empty(wide, np.float32), np.empty(wide, np.float32)
    shares = np.empty(width, np.float32)
    for row in range(len(out)):
        top, total = row + inset, out[row]
        weights = usable[top : top + _SIDE, inset:]
        for column in range(wide):
            count = zero
            for down in range(_SIDE):
                count += weights[down][column]
            sums[column], squares[column] = count, zero
        for column in range(width):
            shares[column], total[column] = one / max(_run(sums, column), one), zero
        for plane in range(len(features)):
            for column in range(wide):
                sums[column] = 0
            for down in range(_SIDE):
                line, there = features[plane, top + down, inset:], usable[top + down, inset:]
                for column in range(wide):
                    value = line[column] * there[column]
                    sums[column] += value
                    squares[column] += value * value
            for column in range(width):
                total[column] += (_run(sums, column) * shares[column]) ** 2
        for column in range(width):
            variance = _run(squares, column) * shares[column] - total[column]
            total[column] = floor + (min(variance, np.float32(1e30)) if variance > 0 else zero)


@kernel
def _run(values: np.ndarray, start: int) -> np.float32:
    total = np.float32(0)
    for step in range(_SIDE):
        total += values[start + step]
    return total
