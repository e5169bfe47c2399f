"""Which of 1,024 pixels pass any threshold of a forest, in three loads and two logical operations.

A pixel's value becomes its rank among the feature's thresholds, which loses nothing. The rank is cut
into a high and a low digit, and for each value of each digit a table holds the mask of the pixels
below it (the range-encoded bitmap index of Chan and Ioannidis, 1998).
"""

from typing import NamedTuple

import numpy as np

from rsclust.kernels.jit import WORDS, kernel, masks

# Ranks are uint16, so a feature with more thresholds takes several columns.
_MOST_A_COLUMN = 2**15 - 1
_CELLS_A_THRESHOLD = 4
_MOST_STEPS = 4095
SPARE_ROWS = 16


class Columns(NamedTuple):
    """Sorted thresholds, a column for each feature in use.

    A row of `layout` holds the feature, its first place in `thresholds`, its first place in `ranks`,
    its last cell, the first stride of its search, its first row in the table, and the bits of its
    low and high digits. A row of `grids` holds the origin and scale that turn a value into a cell,
    and `ranks` the lowest rank in each cell. With a stride of 0, cells are ranks: see `_even_step`.
    """

    layout: np.ndarray
    grids: np.ndarray
    thresholds: np.ndarray
    ranks: np.ndarray


def index_splits(features: np.ndarray, thresholds: np.ndarray) -> tuple[Columns, np.ndarray, int]:
    """The columns, each split's two rows in the table (for `at_most`), and the table's length."""
    rows = np.zeros((len(features), 2), np.int32)
    layout, grids = [], []
    padded, ranks = [np.zeros(0, np.float32)], [np.zeros(0, np.uint16)]
    first_threshold = first_cell = first_row = 0
    order = np.lexsort((thresholds, features))
    for splits in np.split(order, np.flatnonzero(np.diff(features[order])) + 1):
        for start in range(0, len(splits), _MOST_A_COLUMN):
            members = splits[start : start + _MOST_A_COLUMN]
            values, slots = np.unique(thresholds[members], return_inverse=True)
            if step := _even_step(values):
                scale, stride = np.float32(1 / step), 0
                slots = ((values - values[0]) * scale).astype(np.int64)[slots]
                last_cell = top = int(slots.max()) + 1
                counts = np.zeros(0, np.int64)
            else:
                last_cell, top = _CELLS_A_THRESHOLD * len(values), len(values)
                scale = np.float32(last_cell / max(float(values[-1] - values[0]), 1e-30))
                cells = np.minimum((values - values[0]) * scale, last_cell).astype(np.int64)
                counts = np.bincount(cells, minlength=last_cell + 1)
                stride = 1 << (int(counts.max()).bit_length() - 1)
            low = top.bit_length() // 2
            high = top.bit_length() - low
            rows[members, 0] = first_row + (1 << low) + ((slots + 1) >> low)
            rows[members, 1] = first_row + (slots + 1) % (1 << low)
            feature = features[members[0]]
            layout.append(
                (feature, first_threshold, first_cell, last_cell, stride, first_row, low, high)
            )
            grids.append((values[0], scale))
            padded.append(np.append(values, np.full(2 * stride, np.inf, np.float32)))
            ranks.append((counts.cumsum() - counts).astype(np.uint16))
            first_threshold += len(padded[-1])
            first_cell += len(counts)
            first_row += (1 << low) + (1 << high) + 1
    columns = Columns(
        np.array(layout, np.int64).reshape(-1, 8),
        np.array(grids, np.float32).reshape(-1, 2),
        np.concatenate(padded),
        np.concatenate(ranks),
    )
    return columns, rows, first_row


def _even_step(thresholds: np.ndarray) -> float | None:
    """A power of two that divides all sorted thresholds, if there are few enough of its multiples
    between them. Those multiples can then be counted without a search, and without rounding."""
    fractions, exponents = np.frexp(thresholds[thresholds != 0].astype(np.float64))
    digits = np.ldexp(fractions, 24).astype(np.int64)
    step = float(np.ldexp(digits & -digits, exponents - 24).min(initial=1e30))
    few = float(thresholds[-1] - thresholds[0]) / step < _MOST_STEPS
    return step if few and 1e-30 < step < 1e30 else None


@kernel
def at_most(table: np.ndarray, high: int, low: int) -> object:
    """The mask of the pixels that do not exceed a threshold."""
    tied = masks.both(masks.load(table, high + 1), masks.load(table, low))
    return masks.either(masks.load(table, high), tied)


@kernel
def _within(cell: float, last: np.float32) -> np.int32:
    """NaN gives 0."""
    above = cell if cell > np.float32(0) else np.float32(0)
    return np.int32(above if above < last else last)


@kernel
def fill_ranks(
    features: np.ndarray,
    first: int,
    count: int,
    columns: Columns,
    order: np.ndarray,
    all_ranks: np.ndarray,
) -> None:
    """Fill uint16 (columns, pixels padded to whole masks) with the ranks of `count` pixels from
    `first`. They come in this uint32 `order`, unless it is empty."""
    all_ranks[:, count:] = 0
    cells, unsorted = np.empty(count, np.uint32), np.empty(count, np.uint16)
    for column in range(len(columns.layout)):
        layout, target = columns.layout[column], all_ranks[column]
        values = features[layout[0], first : first + count]
        thresholds, lowest = columns.thresholds[layout[1] :], columns.ranks[layout[2] :]
        origin, scale = columns.grids[column, 0], columns.grids[column, 1]
        last, stride = np.float32(layout[3]), layout[4]
        ranks = unsorted if len(order) else target
        if stride == 0:
            for pixel in range(len(values)):
                ranks[pixel] = _within(np.ceil(values[pixel] * scale) - origin * scale, last)
        else:
            for pixel in range(len(values)):
                cells[pixel] = _within((values[pixel] - origin) * scale, last)
            for pixel in range(len(values)):
                ranks[pixel] = lowest[cells[pixel]]
        while stride:
            ahead = thresholds[stride - 1 :]
            for pixel in range(len(values)):
                rank = ranks[pixel]
                ranks[pixel] = rank + stride * (values[pixel] > ahead[rank])
            stride >>= 1
        for pixel in range(len(order)):
            target[pixel] = unsorted[order[pixel]]


@kernel
def fill_table(ranks: np.ndarray, start: int, layout: np.ndarray, table: np.ndarray) -> None:
    """Index the pixels from `start`. The table's `SPARE_ROWS` take a mask for each bit of a rank."""
    spare = len(table) - SPARE_ROWS
    for column in range(len(layout)):
        row, first = layout[column, 5], (column * ranks.shape[1] + start) // 32
        for shift in range(0, layout[column, 6] + layout[column, 7], 8):
            for half in range(2 * WORDS):
                masks.store_bits(
                    ranks, first + half, shift, table, 2 * WORDS * (spare + shift) + half
                )
        for digit in range(2):
            bits, lowest = layout[column, 6 + digit], digit * layout[column, 6]
            masks.store(table, row, masks.empty())
            for bit in range(bits):
                clear = masks.just_one(masks.load(table, spare + lowest + bit), masks.full())
                for value in range(row, row + (1 << bit)):
                    below = masks.load(table, value)
                    masks.store(table, value, masks.both(clear, below))
                    masks.store(table, value + (1 << bit), masks.either(clear, below))
            row += 1 << bits
        masks.store(table, row, masks.full())
