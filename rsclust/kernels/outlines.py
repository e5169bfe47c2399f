"""The outlines of 4-connected regions, traced a row at a time.

Only open regions are kept: those that reach the last row. Each has a list of corners, which are
linked into rings as their edges end. A corner also stands wherever three regions meet, so neighbours
share all the vertices of their common border, and no reprojection opens a seam.
"""

from typing import NamedTuple

import numpy as np

from rsclust.kernels.jit import kernel

OUTSIDE = 65_535
"""The code of pixels that belong to no polygon."""

# A corner's place, the next of its ring and of its region's list, and its diagonal twin. The column
# is doubled, and is odd for a corner that the outline leaves out.
_ROW, _COLUMN, _NEXT, _LISTED, _TWIN = range(5)
# A run of equal pixels. The one that is its own parent holds its region's code and list.
_PARENT, _CODE, _FIRST, _LAST, _COUNT = range(5)
# The row, the runs in the row above, the first free corner, and the corners ever used.
_AT_ROW, _RUNS, _FREE, _USED = range(4)
_NONE = -1
_POLYGON = 3


class Outlines(NamedTuple):
    """Regions, each with a shell and then its holes. Shells run anticlockwise as the map is shown.

    `corners` (corners, 2) are rows and columns, with no ring's first repeated. `rings` and `regions`
    say where each starts in `corners` and in `rings`, and where the last ends. `sizes` are the sums
    of the pixels' weights.
    """

    corners: np.ndarray
    rings: np.ndarray
    regions: np.ndarray
    codes: np.ndarray
    sizes: np.ndarray


# The last row's padded codes, its open edges, the runs of two rows, their sizes, and the counts.
_Front = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


class Tracer:
    """Takes a map's rows from the top, and gives the regions that have ended."""

    def __init__(self, width: int) -> None:
        above, ends = np.full(width + 2, OUTSIDE, np.uint16), np.zeros((width + 1, 2), np.int32)
        runs = np.zeros((2 * (width + 2), 5), np.int32)
        runs[width + 2] = width + 2, OUTSIDE, _NONE, _NONE, 0
        self._front = above, ends, runs, np.zeros(len(runs)), np.array([0, 1, _NONE, 0], np.int64)
        self._corners, self._width = np.empty((0, 5), np.int32), width

    def add(
        self, codes: np.ndarray, weights: np.ndarray | None = None, kept: np.ndarray | None = None
    ) -> Outlines:
        """`codes` is uint16 (rows, columns). Without `weights` of that shape, a pixel weighs 1.

        `kept` (rows, columns + 1) marks the points along the top of each row that are to be the
        outlines' vertices, in place of their corners.
        """
        weights = np.empty((0, 0)) if weights is None else np.ascontiguousarray(weights)
        kept = np.empty((0, 0), bool) if kept is None else kept
        self._corners, *found = _trace(codes, weights, kept, self._front, self._corners)
        return Outlines(*found)

    def finish(self, kept: np.ndarray | None = None) -> Outlines:
        return self.add(np.full((1, self._width), OUTSIDE, np.uint16), None, kept)


@kernel
def _with_room(values: np.ndarray, used: int, more: int) -> np.ndarray:
    if used + more <= len(values):
        return values
    larger = np.empty((used + more + used // 2, values.shape[1]), values.dtype)
    for item in range(used):
        for part in range(values.shape[1]):
            larger[item, part] = values[item, part]
    return larger


@kernel
def _root(runs: np.ndarray, run: int) -> int:
    while runs[run, _PARENT] != run:
        runs[run, _PARENT] = runs[runs[run, _PARENT], _PARENT]
        run = runs[run, _PARENT]
    return run


@kernel
def _join(runs: np.ndarray, sizes: np.ndarray, corners: np.ndarray, old: int, new: int) -> None:
    """The root of the lower row stays, so a root that is left in the row above has ended."""
    runs[old, _PARENT] = new
    runs[new, _COUNT] += runs[old, _COUNT]
    sizes[new] += sizes[old]
    # A list starts with its top left corner, which lies on the shell.
    mine, theirs = runs[new, _FIRST], runs[old, _FIRST]
    down = corners[theirs, _ROW] - corners[mine, _ROW]
    leads = (down > 0) | ((down == 0) & (corners[theirs, _COLUMN] > corners[mine, _COLUMN]))
    front, back = (new, old) if leads else (old, new)
    corners[runs[front, _LAST], _LISTED] = runs[back, _FIRST]
    runs[new, _FIRST], runs[new, _LAST] = runs[front, _FIRST], runs[back, _LAST]


@kernel
def _unused(corners: np.ndarray, state: np.ndarray) -> int:
    corner = state[_FREE]
    if corner == _NONE:
        state[_USED] += 1
        return state[_USED] - 1
    state[_FREE] = corners[corner, _LISTED]
    return corner


@kernel
def _changes(above: np.ndarray, below: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The columns at which a run ends in either row, or a vertex is kept."""
    columns, count = np.empty(len(above), np.int64), np.uint64(0)
    for column in range(len(above) - 1):
        columns[count] = column
        count += np.uint64(
            (above[column] != above[column + 1])
            | (below[column] != below[column + 1])
            | (len(kept) > 0 and kept[column])
        )
    return columns[:count]


@kernel
def _link_row(
    front: _Front, below: np.ndarray, corners: np.ndarray, weights: np.ndarray, kept: np.ndarray
) -> None:
    """Make the corners between two padded rows. `ends` has, for each column, the corners at the top
    of its open downward and upward edges. Every edge has its region on the left."""
    above, ends, runs, sizes, state = front
    row, half = state[_AT_ROW], len(above)
    upper, lower = (1 - row % 2) * half, row % 2 * half
    runs[lower, _PARENT], runs[lower, _CODE] = lower, OUTSIDE
    eastward = westward = _NONE
    start = 0
    for column in _changes(above, below, kept):
        # Pixels go clockwise from the top left. Edge k follows pixel k: north, east, south, west.
        codes = above[column], above[column + 1], below[column + 1], below[column]
        upper_left, lower_left = upper, lower
        upper += codes[0] != codes[1]
        if codes[2] != codes[3]:
            size = 0.0 if len(weights) else float(column - start)
            for pixel in range(start, min(column, len(weights))):
                size += weights[pixel]
            if codes[3] != OUTSIDE:
                sizes[_root(runs, lower)] += size
            lower, start = lower + 1, column
            runs[lower, _PARENT], runs[lower, _CODE], runs[lower, _COUNT] = lower, codes[2], 0
            runs[lower, _FIRST], sizes[lower] = _NONE, 0
        if codes[1] == codes[2] != OUTSIDE:
            old, new = _root(runs, upper), _root(runs, lower)
            if runs[new, _FIRST] == _NONE:
                for part in range(_FIRST, _COUNT + 1):
                    runs[new, part] = runs[old, part]
                runs[old, _PARENT], sizes[new] = new, sizes[old]
            elif old != new:
                _join(runs, sizes, corners, old, new)
        wanted, left_out = (kept[column], not kept[column]) if len(kept) else (False, False)
        if codes[0] == codes[3] and codes[1] == codes[2] and not wanted:
            continue
        owners = upper_left, upper, lower, lower_left
        from_north, to_north = ends[column, 0], ends[column, 1]
        from_west, to_west = eastward, westward
        top_left = top_right = _NONE
        for first in range(4):
            code = codes[first]
            if code == OUTSIDE or code == codes[(first + 3) % 4]:
                continue
            second, third = codes[(first + 1) % 4] == code, codes[(first + 2) % 4] == code
            last = (first + int(second) + int(second and third)) % 4
            corner = _unused(corners, state)
            corners[corner, _ROW], corners[corner, _COLUMN] = row, 2 * column + left_out
            corners[corner, _LISTED] = corners[corner, _TWIN] = _NONE
            if first == 0:
                corners[from_west, _NEXT], top_left = corner, corner
            elif first == 1:
                corners[from_north, _NEXT], top_right = corner, corner
            elif first == 2:
                westward = corner
            else:
                ends[column, 1] = corner
            if last == 0:
                corners[corner, _NEXT] = to_north
            elif last == 1:
                eastward = corner
            elif last == 2:
                ends[column, 0] = corner
            else:
                corners[corner, _NEXT] = to_west
            if first >= 2 and first == last and third:
                twin = top_left if first == 2 else top_right
                corners[corner, _TWIN], corners[twin, _TWIN] = twin, corner
            region = _root(runs, owners[first])
            if runs[region, _FIRST] == _NONE:
                runs[region, _FIRST] = corner
            else:
                corners[runs[region, _LAST], _LISTED] = corner
            runs[region, _LAST] = corner
            runs[region, _COUNT] += 1
    state[_RUNS] = lower % half + 1


@kernel
def _close(corners: np.ndarray, first: int, out: np.ndarray, rings: np.ndarray, ring: int) -> int:
    """Write a region's rings from number `ring` on, and return the next number."""
    corner = first
    while corner != _NONE:
        # Where a region touches itself, crossing over parts its ring into two simple ones. A row
        # is complemented to mark a corner whose twin may follow in this list.
        twin = corners[corner, _TWIN]
        if twin != _NONE:
            if corners[twin, _ROW] < 0:
                onward = corners[twin, _NEXT]
                corners[twin, _NEXT], corners[corner, _NEXT] = corners[corner, _NEXT], onward
                corners[twin, _ROW] = corners[corner, _ROW]
                corners[twin, _TWIN] = corners[corner, _TWIN] = _NONE
            else:
                corners[corner, _ROW] = ~corners[corner, _ROW]
        corner = corners[corner, _LISTED]
    start, count = first, rings[ring, 0]
    while start != _NONE:
        corner = start
        while corners[corner, _NEXT] != _NONE:
            row, onward = corners[corner, _ROW], corners[corner, _NEXT]
            if row < 0:  # The twin is another region's, and outlives this corner.
                row, corners[corners[corner, _TWIN], _TWIN] = ~row, _NONE
            out[count, 0], out[count, 1] = row, corners[corner, _COLUMN] >> 1
            corners[corner, _NEXT] = _NONE
            corner, count = onward, count + 1 - (corners[corner, _COLUMN] & 1)
        if count > rings[ring, 0]:
            ring += 1
            rings[ring, 0] = count
        start = corners[start, _LISTED]
    return ring


@kernel
def _ended(runs: np.ndarray, first: int, count: int) -> np.ndarray:
    roots, found = np.empty(count, np.int64), 0
    for run in range(first, first + count):
        roots[found] = run
        found += (runs[run, _PARENT] == run) & (runs[run, _CODE] != OUTSIDE)
    return roots[:found]


@kernel
def _trace(
    codes: np.ndarray, weights: np.ndarray, kept: np.ndarray, front: _Front, corners: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    above, _, runs, sizes, state = front
    half, below = len(above), above.copy()
    no_weights, none_kept = np.empty(0), np.empty(0, np.bool_)
    out, rings = np.empty((0, 2), np.int32), np.zeros((1, 1), np.int32)
    # For each region its last ring's end, its code and its size, after a row of zeros.
    regions = np.zeros((1, 3))
    ring, count = 0, 1
    for row in range(len(codes)):
        for column in range(half - 2):
            below[column + 1] = codes[row, column]
        corners = _with_room(corners, state[_USED], 4 * half)
        first_run, run_count = (1 - state[_AT_ROW] % 2) * half, state[_RUNS]
        own = weights[row] if len(weights) else no_weights
        _link_row(front, below, corners, own, kept[row] if len(kept) else none_kept)
        for run in _ended(runs, first_run, run_count):
            out = _with_room(out, rings[ring, 0], runs[run, _COUNT])
            rings = _with_room(rings, ring + 1, runs[run, _COUNT] // 4)
            regions = _with_room(regions, count, 1)
            ring = _close(corners, runs[run, _FIRST], out, rings, ring)
            regions[count, 0], regions[count, 1] = ring, runs[run, _CODE]
            regions[count, 2] = sizes[run]
            count += 1
            corners[runs[run, _LAST], _LISTED], state[_FREE] = state[_FREE], runs[run, _FIRST]
        for column in range(half):
            above[column] = below[column]
        state[_AT_ROW] += 1
    starts, found = regions[:count, 0].astype(np.int32), regions[1:count, 1].astype(np.int32)
    return corners, out[: rings[ring, 0]], rings[: ring + 1, 0], starts, found, regions[1:count, 2]


@kernel
def _put(content: np.ndarray, at: int, value: int, size: int) -> int:
    for byte in range(size):
        content[np.uint64(at + byte)] = (value >> 8 * byte) & 255
    return at + size


@kernel
def polygons_wkb(
    x: np.ndarray, y: np.ndarray, rings: np.ndarray, regions: np.ndarray, reverse: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Little-endian WKB, and where each polygon starts. `rings` and `regions` are as in `Outlines`."""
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
