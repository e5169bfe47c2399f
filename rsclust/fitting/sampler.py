"""The one sampler. Its choice follows from the seed and the grid, never from files or threads.

It looks at short runs of rows in a lattice of cells, so that few tiles and few strips are decoded,
and keeps the valid pixels whose positions hash lowest.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np

from rsclust.core.bands import Band
from rsclust.core.block import Block, trim
from rsclust.core.grid import Window
from rsclust.core.limits import BLOCK_BYTES, SAMPLE_BYTES, SLAB_BYTES
from rsclust.core.workers import Workers
from rsclust.features.recipe import Recipe
from rsclust.features.step import Corner
from rsclust.fitting.samples import Samples
from rsclust.model.change import Magnitude
from rsclust.scenes.scene import Scene

_CELL = 512
_RUN = 4
_LONGEST_PERIOD, _LONGEST_BUNCHED_PERIOD = 64, 128
# Cells lie closer than this share of the scene's side. A square of 1% of the area has a side of
# 10%, so it cannot slip between them.
_WIDEST_GAP, _WIDEST_ROW_GAP = 0.07, 0.09
# From so many cells a side, every other one is passed over. A series is too large to keep decoded.
_CHESSBOARD_CELLS, _CHESSBOARD_CELLS_IN_SERIES = 10.5, 6
_GOLDEN = 0x9E3779B97F4A7C15
_MIXERS = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0xD6E8FEB86659FD93)

Measure = Recipe | Magnitude
FEWEST_SHARED_PIXELS = 100
_PAIR_SAMPLE_SIZE = 65_536


class _Plan(NamedTuple):
    """One row of cells in every `down`, one cell of it in every `across`, and in that cell one run
    of rows in every `period`. Runs that are `bunched` lie together at the cell's top, so that only
    the start of a tile need be decoded."""

    down: int
    across: int
    period: int
    bunched: int = False


class _Visit(NamedTuple):
    """One read: these rows, crossed with these columns."""

    rows: np.ndarray
    columns: np.ndarray


def draw_sample(scene: Scene, recipe: Measure, size: int, seed: int, workers: Workers) -> Samples:
    """Up to `size` valid pixels: all of them where the scene has no more."""
    area, height = scene.grid.window.size, scene.grid.height
    side = _CHESSBOARD_CELLS_IN_SERIES if scene.bands[0].when else _CHESSBOARD_CELLS
    plan = _plan(area, height, size, side)
    while True:
        sample, found = _follow(plan, scene, recipe, size, seed, workers)
        if found >= size and 3 * sample.population >= area:
            return sample
        closer = _plan(sample.population, height, size, side)
        closer = _Plan(*map(min, closer, plan))
        if found < size and closer == plan:
            closer = _Plan(1, 1, _RUN)
        if closer == plan or (found >= size and closer._replace(period=plan.period) == plan):
            return sample
        plan = closer


def _plan(valid: float, height: int, size: int, side: float) -> _Plan:
    down = 1 + int(min(_WIDEST_GAP * valid**0.5 / _CELL, (valid / size / 3) ** 0.5))
    # On a chessboard every square that is wider than a cell still meets one of each colour.
    across = max(down, 2) if valid > max((side * _CELL) ** 2, 6 * size) else down
    # Only where a tenth of the height is more than a cell can it not slip between bunches.
    span = min(valid**0.5, height)
    if bunched := across > 1 and span > _CHESSBOARD_CELLS * _CELL:
        down = max(1, min(down, int(_WIDEST_ROW_GAP * span / _CELL)))
    period = _LONGEST_BUNCHED_PERIOD if bunched else _LONGEST_PERIOD
    while period > _RUN and valid / (down * across) * _RUN / period < 3 * size:
        period //= 2
    return _Plan(down, across, period, bunched)


def _visits(plan: _Plan, scene: Scene, halo: int, seed: int) -> Iterator[_Visit]:
    height, width = scene.grid.window.shape
    cell_rows, cell_columns = -(-height // _CELL), -(-width // _CELL)
    down, across, phase = np.random.default_rng(seed).integers(1 << 30, size=3)
    # Keeping a halo inside its cell spares the eight tiles around it, unless it is very wide.
    halo = min(halo, _CELL // 8)
    inside = np.arange(_CELL) if plan.across == 1 else np.arange(halo, _CELL - halo)
    striped = scene.block_shape[1] >= width
    for count, cell_row in enumerate(range(cell_rows)[down % plan.down % cell_rows :: plan.down]):
        rows = cell_row * _CELL + inside
        if plan.bunched:  # A look at a pixel's neighbours must not reach the tile above either.
            rows = rows[2 * halo + 1 :][: _CELL * _RUN // plan.period]
        else:
            rows = rows[(rows // _RUN + phase) % (plan.period // _RUN) == 0]
        rows = rows[rows < height]
        # Staggered rows of cells also meet features that run north to south.
        first = (across + count) % plan.across % cell_columns
        spans = [cell * _CELL + inside for cell in range(first, cell_columns, plan.across)]
        spans = [span[span < width] for span in spans if span[0] < width]
        if not (rows.size and spans):
            continue
        if striped:
            strip = max(scene.block_shape[0], _RUN, (1 << 18) // width * (plan.period == _RUN))
            for together in np.split(rows, np.flatnonzero(np.diff(rows // strip)) + 1):
                yield _Visit(together, np.concatenate(spans))
        else:
            yield from (_Visit(rows, span) for span in spans)


def _follow(
    plan: _Plan, scene: Scene, recipe: Measure, size: int, seed: int, workers: Workers
) -> tuple[Samples, int]:
    """The plan's sample, and how many valid pixels it was chosen from."""
    halo, reservoir = recipe.halo, _Reservoir(len(recipe.names), size)
    visit = partial(_visit, scene, recipe, reservoir, seed)
    visits = list(_visits(plan, scene, halo, seed))
    # Clouded cells take no time, so with a short queue all threads would wait for one clear cell.
    largest = max((len(rows) * len(columns) for rows, columns in visits), default=1)
    found, spare = 0, max(2, min(24, 2 * BLOCK_BYTES // (4 * len(recipe.names) * largest)))
    with closing(scene.ahead(visit, visits, _CELL**2)) as fetched:
        results = fetched if scene.remote else workers.map(visit, visits, spare)
        if workers.cluster and scene.reopen:
            results = workers.spread(visit, visits)
        for count, keys, measured in workers.track("Sampling", results, len(visits)):
            found += count
            reservoir.add(keys, measured)
    looked_at = sum(len(rows) * len(columns) for rows, columns in visits)
    keys, measured = reservoir.lowest()
    population = found * scene.grid.window.size / max(looked_at, 1)
    scenes, positions = np.zeros(len(keys), np.uint8), _positions_of(keys, seed)
    return Samples(measured, population, scenes, positions, {0: scene.grid}), found


def _visit(
    scene: Scene, recipe: Measure, reservoir: "_Reservoir", seed: int, spot: _Visit
) -> tuple[int, np.ndarray, np.ndarray]:
    """How many valid pixels were seen, and the keys and values of those that may be kept."""
    halo, top, left = recipe.halo, int(spot.rows[0]), int(spot.columns[0])
    window = Window(top, left, int(spot.rows[-1]) + 1 - top, int(spot.columns[-1]) + 1 - left)
    lines = spot.rows - top
    if halo or len(lines) == window.height:
        block = scene.read(window.grown(halo))
    else:
        block, lines = scene.read_rows(window, lines), np.arange(len(lines))
    status = trim(block.status, halo)[lines].take(spot.columns - left, axis=1)
    positions = spot.rows[:, None] * scene.grid.width + spot.columns
    positions = positions[status == 0]
    keys = position_keys(positions, seed)
    kept = reservoir.contenders(keys)
    rows, columns = np.divmod(positions[kept], scene.grid.width)
    rows = lines[np.searchsorted(spot.rows, rows)]
    measured = measure_at(scene, recipe, block, (top - halo, left - halo), rows, columns - left)
    return len(keys), keys[kept], measured


def position_keys(positions: np.ndarray, seed: int) -> np.ndarray:
    """A distinct, evenly spread uint64 for each position."""
    keys = positions.astype(np.uint64) + np.uint64((seed + 1) * _GOLDEN % 2**64)
    for factor in _MIXERS:
        keys ^= keys >> np.uint64(32)
        keys *= np.uint64(factor)
    return keys


def _positions_of(keys: np.ndarray, seed: int) -> np.ndarray:
    """Undoes `position_keys`."""
    for factor in reversed(_MIXERS):
        keys = keys * np.uint64(pow(factor, -1, 2**64))
        keys ^= keys >> np.uint64(32)
    return (keys - np.uint64((seed + 1) * _GOLDEN % 2**64)).astype(np.int64)


def measure_at(
    scene: Scene,
    recipe: Measure,
    block: Block,
    corner: Corner,
    rows: np.ndarray,
    columns: np.ndarray,
) -> np.ndarray:
    """Measured values (planes, pixels) at positions inside a block's halo."""
    halo = recipe.halo
    if halo == 0:
        flat = rows * block.status.shape[1] + columns
        pixels = block.pixels.reshape(len(block.pixels), -1).take(flat, axis=1)
        picked = Block(pixels[:, None], block.status.ravel().take(flat)[None])
        return recipe.measure(picked, scene.bands).pixels[:, 0]
    measured = np.empty((len(recipe.names), len(rows)), np.float32)
    step = max(8 * halo, SLAB_BYTES // (4 * len(measured) * block.status.shape[1]))
    for band_of_rows in np.unique(rows // step):
        chosen = np.flatnonzero(rows // step == band_of_rows)
        # Rows that no chosen pixel's neighbourhood touches are left out.
        needed = np.unique(np.unique(rows[chosen])[:, None] + np.arange(2 * halo + 1))
        if recipe.stride > 1:
            needed = np.arange(needed[0], needed[-1] + 1)
        part, top = Block(block.pixels[:, needed], block.status[needed]), corner[0] + int(needed[0])
        planes = recipe.measure(part, scene.bands, (top, corner[1])).pixels
        measured[:, chosen] = planes[:, np.searchsorted(needed, rows[chosen]), columns[chosen]]
    return measured


class _Reservoir:
    """The columns with the lowest keys so far, in memory that is bounded by the sample's."""

    def __init__(self, planes: int, size: int) -> None:
        self._size = size
        self._keys = [np.empty(0, np.uint64)]
        self._values = [np.empty((planes, 0), np.float32)]
        self._held = 0
        self._cutoff = np.iinfo(np.uint64).max

    def contenders(self, keys: np.ndarray) -> np.ndarray:
        """The positions of the keys that may yet be among the lowest. Any thread may ask."""
        cutoff = self._cutoff
        if len(keys) > self._size:
            cutoff = min(cutoff, int(np.partition(keys, self._size)[self._size]))
        return np.flatnonzero(keys <= np.uint64(cutoff))

    def add(self, keys: np.ndarray, values: np.ndarray) -> None:
        self._keys.append(keys)
        self._values.append(values)
        self._held += len(keys)
        if self._held > 1.5 * self._size:
            self._shrink()

    def _shrink(self) -> None:
        if self._held <= self._size:
            return
        self._cutoff = int(np.partition(np.concatenate(self._keys), self._size - 1)[self._size - 1])
        for piece, keys in enumerate(self._keys):
            kept = np.flatnonzero(keys <= np.uint64(self._cutoff))
            self._keys[piece], self._values[piece] = keys[kept], self._values[piece].take(kept, 1)
        self._held = self._size

    def lowest(self) -> tuple[np.ndarray, np.ndarray]:
        self._shrink()
        values = np.concatenate(self._values, axis=1)
        self._values.clear()
        keys = np.concatenate(self._keys)
        order = keys.argsort()
        return keys[order], values.take(order, axis=1)


def values_of(bands: Sequence[Band]) -> Recipe:
    """It measures physical values, and backscatter as power."""
    return Recipe((Band("value"),) * len(bands), len(bands))


def pair_sample_size(bands: Sequence[Band]) -> int:
    return min(_PAIR_SAMPLE_SIZE, SAMPLE_BYTES // (8 * len(bands)))


def sample_of_pair(pair: Scene, workers: Workers) -> Samples:
    """The physical values of pixels that are clear in both scenes."""
    return draw_sample(pair, values_of(pair.bands), pair_sample_size(pair.bands), 0, workers)
