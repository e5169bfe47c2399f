"""Kernels for polarimetric radar: Lee's refined speckle filter, with the choices that PolSARpro
makes, and the eigenvalues of 3 x 3 Hermitian matrices in a closed form that vectorises."""

import math

import numpy as np

from rsclust.kernels.box import box_mean
from rsclust.kernels.jit import kernel
from rsclust.kernels.linear import CHUNK, load_chunk

# A window's row is summed in runs of a fixed length, which the compiler keeps in a register.
_RUN = 7
# Eigenvalues closer than this share of the span count as repeated.
_REPEATED = 1e-6
_ROOT_3 = math.sqrt(3)
# In a matrix of rank one the minor eigenvalues are rounding errors, below this share.
_RANK_ONE = np.float32(2e-6)
_ZERO, _ONE, _TINY = np.array([0, 1, 1e-35], np.float32)
_ROOT_HALF_BITS = 0x3F3504F3
# Polynomials, highest power first. ln((1 + s) / (1 - s)) / s in s^2:
_LOG = tuple(np.array([2 / 7, 2 / 5, 2 / 3, 2], np.float32))
# acos(x) / sqrt(1 - x) in degrees, from Abramowitz and Stegun 4.4.46:
_ACOS = tuple(
    np.degrees(
        [-0.0012624911, 0.0066700901, -0.0170881256, 0.0308918810,
         -0.0501743046, 0.0889789874, -0.2145988016, 1.5707963050]
    ).astype(np.float32)
)  # fmt: skip


def refined_lee(
    planes: np.ndarray, span: np.ndarray, valid: np.ndarray, side: int, looks: float
) -> np.ndarray:
    """Filter float32 planes that hold 0 at invalid pixels. The result lacks `side // 2` each side.

    The span's steepest of four gradients picks the darker half of the window. Each pixel moves to
    that half's mean, as far as its variance is no more than speckle.
    """
    halo = side // 2
    cell = 2 * ((side + 3) // 6) + 1 if side > 3 else 1
    step, shape = (side - cell) // 2, (len(span) - 2 * halo, span.shape[1] - 2 * halo)
    # Missing pixels take no part, so that an edge of the data is not mistaken for a dark field.
    means = box_mean(span[None], valid, cell)[0] if cell > 1 else span
    chosen = np.empty(shape, np.int32)
    _choose_halves(means, step, np.array(_leans(*np.mgrid[-1:2, -1:2])), chosen)
    leans = np.array(_leans(*np.mgrid[-halo : halo + 1, -halo : halo + 1]))
    # A bit for each half that holds the offset: testing one vectorises, and a look-up does not.
    bits = np.concatenate([leans >= 0, leans <= 0]) << np.arange(8)[:, None, None]
    spare = -side % _RUN
    halves = np.pad(bits.sum(axis=0, dtype=np.int32), ((0, 0), (0, spare)))
    stack = np.zeros((len(planes) + 3, len(span), span.shape[1] + spare), np.float32)
    for plane, values in zip(stack, [*planes, span, span * span, valid], strict=True):
        plane[:, : span.shape[1]] = values
    filtered = np.empty((len(planes), *shape), np.float32)
    _filter(stack, chosen, halves, np.float32(1 / looks), filtered)
    return filtered


def _leans(down: np.ndarray, across: np.ndarray) -> tuple[np.ndarray, ...]:
    """How far an offset lies to the right, upper right, top and upper left."""
    return across, across - down, -down, -across - down


@kernel
def _choose_halves(means: np.ndarray, step: int, leans: np.ndarray, chosen: np.ndarray) -> None:
    """The bit of each pixel's half, from the 3 x 3 `means` that lie `step` apart."""
    height, width = chosen.shape
    gradients = np.empty((4, width), np.float32)
    for row in range(height):
        gradients[:] = 0
        centre = means[row + step, step:]
        for down in range(3):
            for across in range(3):
                part = means[row + down * step, across * step :]
                for direction in range(4):
                    sign = np.float32(np.sign(leans[direction, down, across]))
                    total = gradients[direction]
                    for column in range(width if sign else 0):
                        own, middle = part[column], centre[column]
                        total[column] += sign * (own if own > 0 else middle)
        for column in range(width):
            steepest, bit = gradients[0, column], 1
            for direction in range(1, 4):
                gradient = gradients[direction, column]
                steeper = abs(gradient) > abs(steepest)
                steepest = gradient if steeper else steepest
                bit = 1 << direction if steeper else bit
            chosen[row, column] = bit << 4 if steepest > 0 else bit


@kernel
def _filter(
    stack: np.ndarray,
    chosen: np.ndarray,
    halves: np.ndarray,
    noise: np.float32,
    filtered: np.ndarray,
) -> None:
    """`stack` ends in the span, its square and the valid pixels."""
    count, height, width = filtered.shape
    side = len(halves)
    sums, kept = np.empty((len(stack), width), np.float32), np.empty(width)
    spans, squares, pixels = sums[count], sums[count + 1], sums[count + 2]
    for row in range(height):
        sums[:] = 0
        bits = chosen[row]
        for down, run in np.ndindex(side, halves.shape[1] // _RUN):
            holders = halves[down, run * _RUN :]
            for plane in range(len(stack)):
                values, totals = stack[plane, row + down, run * _RUN :], sums[plane]
                for column in range(width):
                    total, bit = totals[column], bits[column]
                    for across in range(_RUN):
                        value = values[np.uint64(column + across)]
                        total += value if np.int32(holders[across] & bit) else np.float32(0)
                    totals[column] = total
        for column in range(width):
            pixels[column] = max(pixels[column], np.float32(1))
            mean = spans[column] / pixels[column]
            variation = squares[column] / pixels[column] / (mean * mean) - 1
            share = (variation - noise) / (variation * (1 + noise))
            kept[column] = share if variation > noise else 0.0
        here = stack[count + 2, row + side // 2, side // 2 :]
        for plane in range(count):
            own, totals = stack[plane, row + side // 2, side // 2 :], sums[plane]
            result = filtered[plane, row]
            for column in range(width):
                local = totals[column] / pixels[column]
                result[column] = here[column] * (local + kept[column] * (own[column] - local))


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


@kernel
def summarise_eigen(values: np.ndarray, components: np.ndarray, summary: np.ndarray) -> None:
    """Fill zeros (3, pixels) with the entropy, anisotropy and mean alpha in degrees of `eigen`.

    ln and acos are polynomials here, since a library call would stop the loop vectorising.
    """
    entropy, anisotropy, alpha = summary[0], summary[1], summary[2]
    high, middle, low = values[0], values[1], values[2]
    units = np.empty(len(high), np.float32)
    for i in range(len(units)):
        second, third = max(middle[i], _ZERO), max(low[i], _ZERO)
        minor = second + third
        units[i] = _ONE / (high[i] + minor)
        anisotropy[i] = (second - third) / minor if minor > _RANK_ONE else _ZERO
    for plane in range(3):
        value, component = values[plane], components[plane]
        for i in range(len(units)):
            share = max(value[i] * units[i], _TINY)
            bits = np.float32(share).view(np.int32)
            exponent = np.int32(bits - _ROOT_HALF_BITS) >> 23
            mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
            s = (mantissa - _ONE) / (mantissa + _ONE)
            series = ((_LOG[0] * s * s + _LOG[1]) * s * s + _LOG[2]) * s * s + _LOG[3]
            log = s * series + np.float32(np.int32(exponent)) * np.float32(math.log(2))
            entropy[i] = min(entropy[i] - share * log * np.float32(1 / math.log(3)), _ONE)
        for i in range(len(units)):
            x = np.sqrt(component[i])
            series = ((_ACOS[0] * x + _ACOS[1]) * x + _ACOS[2]) * x + _ACOS[3]
            series = (((series * x + _ACOS[4]) * x + _ACOS[5]) * x + _ACOS[6]) * x + _ACOS[7]
            alpha[i] += max(value[i], _ZERO) * units[i] * series * np.sqrt(_ONE - x)
