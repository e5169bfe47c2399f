"""Statistics of square windows: means, deviations, roughness and the majority.

Every sum of floats is formed afresh in a fixed order: a running sum's rounding would depend on where
its block started.
"""

import numpy as np

from rsclust.core.block import trim
from rsclust.kernels.jit import LANES, kernel, lanes, widened

_ROUGH_SIDE = 7


def box_mean(planes: np.ndarray, valid: np.ndarray, side: int) -> np.ndarray:
    """The mean of the valid pixels round each pixel, for planes that hold 0 elsewhere.

    The result lacks `side // 2` pixels on each side, and is 0 at invalid pixels.
    """
    means = np.empty((len(planes), *trim(valid, side // 2).shape), planes.dtype)
    box_moments(planes, valid, side, means)
    return means


def box_moments(
    planes: np.ndarray, valid: np.ndarray, side: int, out: np.ndarray, top: int = 0
) -> None:
    """Fill `out` with the means that `box_mean` gives and then, if it has room, the deviations.

    It lacks as many columns of the planes on each side, and starts that many rows below `top`.
    The planes must be centred or float64: the squares of large values would swallow a small variance.
    """
    rows, width = out.shape[1:]
    left = (valid.shape[1] - width - side + 1) // 2
    usable = valid[top + left :, left:][: rows + side - 1, : width + side - 1]
    if usable.all():
        factors = np.full((1, width), 1 / side**2, planes.dtype)
    else:
        counts = np.empty((1, rows, width), np.float32)
        _sums(usable[None].astype(np.float32), 0, 0, side, np.ones((1, width), np.float32), counts)
        factors = np.divide(trim(usable, side // 2), np.maximum(counts[0], 1), dtype=planes.dtype)
    _sums(np.ascontiguousarray(planes), top + left, left, side, factors, out)


def _sums(
    planes: np.ndarray, top: int, left: int, side: int, factors: np.ndarray, out: np.ndarray
) -> None:
    if out.shape[2] >= LANES and out.flags.c_contiguous:
        _box_sums(planes, top, left, side, factors, out)
    else:
        wider = widened(out)
        _box_sums(widened(planes), top, left, side, widened(factors), wider)
        out[:] = wider[..., :-LANES]


@kernel
def _box_sums(
    planes: np.ndarray, top: int, left: int, side: int, factors: np.ndarray, out: np.ndarray
) -> None:
    """Sums over odd windows times `factors`, of which one row may serve all. Deviations follow."""
    (count, height, pitch), (depth, rows, width) = planes.shape, out.shape
    wide, varied = width + side - 1, depth > count
    sums, squares = np.empty(wide, planes.dtype), np.empty(wide, planes.dtype)
    for plane in range(count):
        for row in range(rows):
            for start in range(0, wide, LANES):
                column = min(start, wide - LANES)
                at = (plane * height + top + row) * pitch + left + column
                total = lanes.load(planes, at)
                square = lanes.times(total, total)
                for _ in range(side // 2):
                    a, b = lanes.load(planes, at + pitch), lanes.load(planes, at + 2 * pitch)
                    total = lanes.plus(total, lanes.plus(a, b))
                    square = lanes.plus(square, lanes.plus(lanes.times(a, a), lanes.times(b, b)))
                    at += 2 * pitch
                lanes.store(sums, column, total)
                lanes.store(squares, column, square)
            first_factor = min(row, len(factors) - 1) * width
            for start in range(0, width, LANES):
                column = min(start, width - LANES)
                total, square = lanes.load(sums, column), lanes.load(squares, column)
                for at in range(column + 1, column + side, 2):
                    a, b = lanes.load(sums, at), lanes.load(sums, at + 1)
                    total = lanes.plus(total, lanes.plus(a, b))
                    if varied:
                        a, b = lanes.load(squares, at), lanes.load(squares, at + 1)
                        square = lanes.plus(square, lanes.plus(a, b))
                factor = lanes.load(factors, first_factor + column)
                mean, at = lanes.times(total, factor), (plane * rows + row) * width + column
                lanes.store(out, at, mean)
                if varied:
                    variance = lanes.minus_square(lanes.times(square, factor), mean)
                    lanes.store(out, at + count * rows * width, lanes.root(variance))


def roughness(
    features: np.ndarray, valid: np.ndarray, floor: float, halo: int, out: np.ndarray
) -> None:
    """Fill `out` with ln(floor + the summed variances of the valid pixels in each 7 x 7 window).

    It lacks `halo` pixels of the features on each side: at least 3.
    """
    features, usable = np.ascontiguousarray(features), valid.astype(np.float32)
    _variances(features, usable, halo - _ROUGH_SIDE // 2, np.float32(floor), out)
    np.log(out, out=out)


@kernel
def _variances(
    features: np.ndarray, usable: np.ndarray, inset: int, floor: np.float32, out: np.ndarray
) -> None:
    width, zero, one = out.shape[1], np.float32(0), np.float32(1)
    wide = width + _ROUGH_SIDE - 1
    sums, squares = np.empty(wide, np.float32), np.empty(wide, np.float32)
    shares = np.empty(width, np.float32)
    for row in range(len(out)):
        top, total = row + inset, out[row]
        weights = usable[top : top + _ROUGH_SIDE, inset:]
        for column in range(wide):
            count = zero
            for down in range(_ROUGH_SIDE):
                count += weights[down][column]
            sums[column], squares[column] = count, zero
        for column in range(width):
            shares[column], total[column] = one / max(_run(sums, column), one), zero
        for plane in range(len(features)):
            for column in range(wide):
                sums[column] = 0
            for down in range(_ROUGH_SIDE):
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
    for step in range(_ROUGH_SIDE):
        total += values[start + step]
    return total


def tapered_mean(plane: np.ndarray, valid: np.ndarray, side: int) -> np.ndarray:
    """The mean of the valid pixels round each pixel, weighted 1, 2, 3, 2, 1 each way for a side of 5.

    The result lacks `side // 2` pixels on each side, and means nothing at invalid pixels.
    """
    if side == 1:
        return plane
    weights = (side // 2 + 1 - np.abs(np.arange(side) - side // 2)).astype(np.float32)

    def weighted(values: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(values) - side + 1, values.shape[1] - side + 1), np.float32)
        _weighted_sums(values, weights, sums)
        return sums

    # Sums of the whole weights are exact, so both ways agree to the bit.
    if valid.all():
        return weighted(plane) / weights.sum() ** 2
    totals = weighted(np.where(valid, plane, np.float32(0)))
    return totals / np.maximum(weighted(valid.astype(np.float32)), 1)


@kernel
def _weighted_sums(plane: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    columns = np.empty(plane.shape[1], np.float32)
    for row in range(len(sums)):
        columns[:] = 0
        for offset in range(len(weights)):
            source, weight = plane[row + offset], weights[offset]
            for column in range(len(columns)):
                columns[column] += weight * source[column]
        total = sums[row]
        for offset in range(len(weights)):
            shifted, weight = columns[offset:], weights[offset]
            for column in range(len(total)):
                total[column] += weight * shifted[column]


def majority(codes: np.ndarray, classes: np.ndarray, side: int, missing: int) -> np.ndarray:
    """The most frequent of `classes` in each side x side window; the result loses the halo.

    The centre wins a tie that it is part of, and otherwise the lowest code does.
    """
    halo = side // 2
    result = codes[halo : len(codes) - halo, halo : codes.shape[1] - halo].copy()
    # Counts are doubled to make room for the centre's half vote; narrow ones fill more lanes.
    counter = np.uint8 if 2 * side * side < 255 else np.uint16
    columns = np.zeros((len(classes), codes.shape[1]), counter)
    _majority(np.ascontiguousarray(codes), classes.astype(codes.dtype), missing, columns, result)
    return result


@kernel
def _majority(
    codes: np.ndarray, classes: np.ndarray, nodata: int, columns: np.ndarray, result: np.ndarray
) -> None:
    width, side = result.shape[1], len(codes) - len(result) + 1
    votes, most = np.zeros(width, columns.dtype), np.zeros(width, columns.dtype)
    blank = np.full(codes.shape[1], nodata, codes.dtype)
    missing = blank[0]
    for row in range(len(codes)):
        entering = codes[row]
        leaving = codes[row - side] if row >= side else blank
        for position in range(len(classes)):
            code, counts = classes[position], columns[position]
            for column in range(len(entering)):
                counts[column] += 2 * (entering[column] == code) - 2 * (leaving[column] == code)
        if row < side - 1:
            continue
        centre, winner = codes[row - side // 2, side // 2 :], result[row - side + 1]
        for column in range(width):
            most[column] = 0
        for position in range(len(classes)):
            code = classes[position]
            for column in range(width):
                votes[column] = columns[position, column] + (centre[column] == code)
            for offset in range(1, side, 2):
                first, second = columns[position, offset:], columns[position, offset + 1 :]
                for column in range(width):
                    votes[column] += first[column] + second[column]
            for column in range(width):
                vote, best, held = votes[column], most[column], winner[column]
                winner[column] = code if vote > best else held
                most[column] = vote if vote > best else best
        for column in range(width):
            held = winner[column]
            winner[column] = missing if centre[column] == missing else held
