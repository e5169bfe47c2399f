"""The majority filter, from running counts of one class at a time."""

import numpy as np

from rsclust.kernels.jit import kernel


def majority(codes: np.ndarray, classes: np.ndarray, side: int, missing: int) -> np.ndarray:
    """The most frequent of `classes` in each side x side window; the result loses the halo.

    The centre wins a tie that it is part of, and otherwise the lowest code does.
    """
    halo = side // 2
    result = codes[halo : len(codes) - halo, halo : codes.shape[1] - halo].copy()
    # Counts are doubled to make room for the centre's half vote; narrow ones fill more lanes.
    counter = np.uint8 if 2 * side * side < 255 else np.uint16
    columns = np.zeros((len(classes), codes.shape[1]), counter)
    scratch = np.zeros((2, result.shape[1]), counter)
    blank = np.full(codes.shape[1], missing, codes.dtype)
    _majority(
        np.ascontiguousarray(codes), classes.astype(codes.dtype), blank, columns, scratch, result
    )
    return result


@kernel
def _majority(
    codes: np.ndarray,
    classes: np.ndarray,
    blank: np.ndarray,
    columns: np.ndarray,
    scratch: np.ndarray,
    result: np.ndarray,
) -> None:
    width, side = result.shape[1], len(codes) - len(result) + 1
    votes, most, missing = scratch[0], scratch[1], blank[0]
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
