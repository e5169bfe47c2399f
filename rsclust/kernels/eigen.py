"""Eigenvalues of 3 x 3 Hermitian matrices in closed form, free of calls so that it vectorises."""

import math

import numpy as np

from rsclust.kernels.jit import kernel
from rsclust.kernels.linear import CHUNK, load_chunk

# Eigenvalues closer than this share of the span count as repeated.
_REPEATED = 1e-6
_ROOT_3 = math.sqrt(3)


def eigen(t3: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For float32 T3 planes (9, pixels): eigenvalues as shares of the span, largest first, and the
    squared first component of each eigenvector. Both are (3, pixels).

    Of two repeated eigenvalues the first takes the whole of their component.
    """
    results = np.empty((6, t3.shape[1]), np.float32)
    _eigen(np.ascontiguousarray(t3), results)
    return results[:3], results[3:]


@kernel
def _eigen(t3: np.ndarray, results: np.ndarray) -> None:
    chunk, origin = np.zeros((15, CHUNK), np.float32), np.zeros(9, np.float32)
    # One flat buffer with fixed offsets lets the compiler see that no two planes overlap.
    flat = chunk.reshape(-1)
    for start in range(0, t3.shape[1], CHUNK):
        count = load_chunk(t3, start, origin, chunk)
        for i in range(CHUNK):
            unit = 1 / max(np.float64(flat[i]) + flat[5 * CHUNK + i] + flat[8 * CHUNK + i], 1e-300)
            a, b = flat[i] * unit - 1 / 3, flat[5 * CHUNK + i] * unit - 1 / 3
            c = -a - b
            xr, xi = flat[CHUNK + i] * unit, flat[2 * CHUNK + i] * unit
            yr, yi = flat[3 * CHUNK + i] * unit, flat[4 * CHUNK + i] * unit
            zr, zi = flat[6 * CHUNK + i] * unit, flat[7 * CHUNK + i] * unit
            xx, yy, zz = xr * xr + xi * xi, yr * yr + yi * yi, zr * zr + zi * zi
            radius = math.sqrt((a * a + b * b + c * c + 2 * (xx + yy + zz)) / 6)
            cyclic = (xr * zr - xi * zi) * yr + (xr * zi + xi * zr) * yi
            determinant = a * b * c + 2 * cyclic - a * zz - b * yy - c * xx
            cosine = determinant / max(2 * radius * radius * radius, 1e-300)
            # cos(acos(cosine) / 3) is 1/2 + u with u sqrt(6 + 4u) = sqrt(1 + cosine), which
            # Newton's method solves in two steps even where roots coincide.
            goal = math.sqrt(min(max(1 + cosine, 0.0), 2.0))
            u = goal / math.sqrt(6 + 1.42 * goal)
            for _ in range(2):
                root = math.sqrt(6 + 4 * u)
                u -= (u * root - goal) * root / (6 + 6 * u)
            along = radius * (0.5 + u)
            across = radius * _ROOT_3 * math.sqrt(max(0.75 - u - u * u, 0.0))
            high, middle, low = 2 * along, across - along, -across - along
            upper, lower = high - middle, middle - low
            last = ((low - b) * (low - c) - zz) / ((upper + lower) * lower)
            last = min(max(last, 0.0), 1.0) if lower > _REPEATED else 0.0
            first = ((high - b) * (high - c) - zz) / ((upper + lower) * upper)
            first = min(max(first, 0.0), 1.0) if upper > _REPEATED else 1 - last
            flat[9 * CHUNK + i] = high + 1 / 3
            flat[10 * CHUNK + i] = middle + 1 / 3
            flat[11 * CHUNK + i] = low + 1 / 3
            flat[12 * CHUNK + i] = first
            flat[13 * CHUNK + i] = max(1 - first - last, 0.0)
            flat[14 * CHUNK + i] = last
        for plane in range(6):
            source, target = chunk[9 + plane], results[plane, start : start + count]
            for pixel in range(count):
                target[pixel] = source[pixel]
