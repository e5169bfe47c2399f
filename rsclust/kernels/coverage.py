"""The exact share of each pixel that polygons cover, summed by class.

Rows are swept from left to right. An edge changes the cover only in the pixels that it crosses,
and between those the cover is constant, so the cost is by edge and by run of equal codes.
"""

import numpy as np

from rsclust.kernels.jit import kernel

# Heights and covers are whole multiples of this share of a pixel. Their sums are then exact, so
# the cover outside a polygon is exactly 0 and no result depends on where a block starts.
GRAIN = 2.0**-28
_FEW_COLUMNS = 32


@kernel
def _snapped(value: float) -> float:
    return np.rint(value / GRAIN) * GRAIN


@kernel
def _height_left_of(x: float, low: float, high: float, height: float) -> float:
    """How much of its `height` an edge from x = `low` to `high` has gained before `x`."""
    if x <= low:
        return 0.0
    return height if x >= high else _snapped(height * (x - low) / (high - low))


@kernel
def _run_ends(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The column after each run of equal codes, and each row's first place among them."""
    height, width = codes.shape
    ends, firsts = np.empty(codes.size + 1, np.int32), np.empty(height + 1, np.int64)
    count = np.uint64(0)
    for row in range(height):
        firsts[row] = count
        line = codes[row]
        for column in range(1, width):
            ends[count] = column
            count += np.uint64(line[np.uint64(column)] != line[np.uint64(column - 1)])
        ends[count] = width
        count += np.uint64(1)
    firsts[height] = count
    return ends, firsts


@kernel
def _in_order(columns: np.ndarray, count: int, crossed: np.ndarray) -> None:
    """Sort the first `count` columns, which are those flagged as `crossed`."""
    if count > _FEW_COLUMNS:
        slot, low, high = 0, len(crossed), 0
        for column in columns[:count]:
            low, high = min(low, column), max(high, column)
        for column in range(low, high + 1):
            columns[slot] = column
            slot += crossed[column]
        return
    for end in range(1, count):
        column, slot = columns[end], end
        while slot and columns[slot - 1] > column:
            columns[slot] = columns[slot - 1]
            slot -= 1
        columns[slot] = column


@kernel
def _sweep(
    codes: np.ndarray,
    runs: tuple[np.ndarray, np.ndarray],
    areas: np.ndarray,
    top: int,
    left: int,
    points: np.ndarray,
    chains: np.ndarray,
    sums: np.ndarray,
    met: np.ndarray,
    listed: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray],
) -> int:
    """Add one polygon's cover to `sums` by code, and list the codes `met`. Gives their number."""
    (height, width), (ends, firsts) = codes.shape, runs
    steps, inside, crossed, columns, starting = scratch
    most = 0
    for chain in range(len(chains)):
        most += chains[chain, 1] - chains[chain, 0]
    edges, links, active = np.empty((most, 5)), np.empty(most, np.int64), np.empty(most, np.int64)
    count, first_row, end_row = 0, height, 0
    for chain in range(len(chains)):
        for point in range(chains[chain, 0], chains[chain, 1]):
            x0, y0 = points[point, 0], points[point, 1]
            x1, y1 = points[point + 1, 0], points[point + 1, 1]
            sign = float(chains[chain, 2])
            if y0 > y1:
                x0, y0, x1, y1, sign = x1, y1, x0, y0, -sign
            if y0 == y1 or y1 <= top or y0 >= top + height:
                continue
            edges[count, 0], edges[count, 1], edges[count, 2] = x0, y0, y1
            edges[count, 3], edges[count, 4] = (x1 - x0) / (y1 - y0), sign
            row = int(max(y0 - top, 0.0))
            first_row = min(first_row, row)
            end_row = max(end_row, int(np.ceil(min(y1 - top, height))))
            links[count], starting[row] = starting[row], count
            count += 1
    found = live = 0
    for row in range(first_row, end_row):
        edge, starting[row] = starting[row], -1
        while edge >= 0:
            active[live], edge = edge, links[edge]
            live += 1
        cover, touched, kept = 0.0, 0, 0
        for slot in range(live):
            edge = active[slot]
            x0, y0, y1 = edges[edge, 0], edges[edge, 1], edges[edge, 2]
            slope, sign = edges[edge, 3], edges[edge, 4]
            upper, lower = max(y0, top + row), min(y1, top + row + 1)
            active[kept] = edge
            kept += y1 > lower
            x_upper, x_lower = x0 + (upper - y0) * slope, x0 + (lower - y0) * slope
            low, high = min(x_upper, x_lower), max(x_upper, x_lower)
            before = _height_left_of(float(left), low, high, lower - upper)
            cover += sign * before
            if high < left or low >= left + width:
                continue
            for x in range(int(max(low, left)), int(min(high, left + width - 1)) + 1):
                gained = _height_left_of(x + 1.0, low, high, lower - upper) - before
                middle, column = (max(low, x) + min(high, x + 1)) / 2, x - left
                steps[column] += sign * gained
                inside[column] += sign * _snapped(gained * (x + 1 - middle))
                before += gained
                columns[touched] = column
                touched += 1 - crossed[column]
                crossed[column] = 1
        live = kept
        _in_order(columns, touched, crossed)
        columns[touched] = width
        start, run = 0, firsts[row]
        for slot in range(touched + 1):
            column = columns[slot]
            if cover != 0 and start < column:
                beyond = firsts[row + 1] - 1
                while run < beyond:
                    halfway = (run + beyond) >> 1
                    run, beyond = (run, halfway) if ends[halfway] > start else (halfway + 1, beyond)
                while start < column:
                    code, end = codes[row, start], min(ends[run], column)
                    size = areas[row, end] - areas[row, start] if len(areas) else end - start
                    sums[code] += cover * size
                    met[found], found, listed[code] = code, found + 1 - listed[code], 1
                    start, run = end, run + (end < column)
            if column < width:
                code = codes[row, column]
                size = areas[row, column + 1] - areas[row, column] if len(areas) else 1.0
                sums[code] += (cover + inside[column]) * size
                met[found], found, listed[code] = code, found + 1 - listed[code], 1
                cover += steps[column]
                steps[column], inside[column], crossed[column] = 0.0, 0.0, 0
            start = column + 1
    return found


@kernel
def covered_classes(
    codes: np.ndarray,
    values: int,
    areas: np.ndarray,
    top: int,
    left: int,
    points: np.ndarray,
    chains: np.ndarray,
    breaks: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How many codes each polygon covers in a block, and then those codes and their sizes.

    `codes` lie below `values`, and start at pixel (`top`, `left`). `areas` (rows, columns + 1) are
    running sums of pixel areas along each row; with no rows, sizes are in pixels. `points` (n, 2)
    are columns and rows in multiples of GRAIN. `chains` (n, 3) hold a first and last point, and 1
    if going down enters the polygon or else -1. Polygon p has chains `breaks[p]` to `breaks[p + 1]`.
    """
    (height, width), runs = codes.shape, _run_ends(codes)
    sums, met, listed = np.zeros(values), np.empty(values + 1, np.int64), np.zeros(values, np.uint8)
    crossed, columns = np.zeros(width, np.uint8), np.empty(width + 1, np.int64)
    scratch = np.zeros(width), np.zeros(width), crossed, columns, np.full(height, -1, np.int64)
    counts, total = np.empty(len(breaks) - 1, np.int64), 0
    found, sizes = np.empty(1024, np.int64), np.empty(1024)
    for polygon in range(len(counts)):
        own = chains[breaks[polygon] : breaks[polygon + 1]]
        count = _sweep(codes, runs, areas, top, left, points, own, sums, met, listed, scratch)
        while total + count > len(found):
            found, sizes = np.concatenate((found, found)), np.concatenate((sizes, sizes))
        for code in met[:count]:
            found[total], sizes[total] = code, sums[code]
            sums[code], listed[code] = 0.0, 0
            total += 1
        counts[polygon] = count
    return counts, found[:total], sizes[:total]
