"""What a fit learns from, and the way back to the imagery, to look at what surrounds it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np

from rsclust.algorithms.problem import Filter, without_imagery
from rsclust.core.block import Block
from rsclust.core.grid import Grid, Window
from rsclust.core.limits import HALO_BLOCK_BYTES, SLAB_BYTES
from rsclust.core.workers import Workers
from rsclust.features.recipe import Recipe
from rsclust.features.step import Corner
from rsclust.scenes.scene import Scene

_GAP_PIXELS = 2048
_SQUARE = 128
Visitor = Callable[[Block, Corner, np.ndarray, np.ndarray], np.ndarray]


def visit_positions(
    scene: Scene, positions: np.ndarray, halo: int, function: Visitor, workers: Workers
) -> np.ndarray:
    """Call `function(block, corner, rows, columns)` around groups of flat positions.

    Rows and columns count from inside the halo. Its results, a column a position, are joined.
    """
    rows, columns = np.divmod(positions, scene.grid.width)
    height, width = scene.block_shape
    height = max(height, 8 * halo, 16)
    if halo and width >= scene.grid.width:
        width = min(width, HALO_BLOCK_BYTES // (height * len(scene.bands) * scene.dtype.itemsize))
    cells = rows // height * scene.grid.width + columns // max(width, 256)

    def visit(chosen: np.ndarray) -> np.ndarray:
        top, left = int(rows[chosen].min()), int(columns[chosen].min())
        down, across = rows[chosen] - top, columns[chosen] - left
        window = Window(top, left, int(down.max()) + 1, int(across.max()) + 1)
        return function(scene.read(window.grown(halo)), (top - halo, left - halo), down, across)

    return _by_group(cells, lambda parts: workers.map(visit, parts))


def _by_group(
    groups: np.ndarray, results: Callable[[list[np.ndarray]], Iterator[np.ndarray]]
) -> np.ndarray:
    """Columns computed a group at a time, in the order of `groups`."""
    order = np.argsort(groups, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    joined = None
    for part, columns in zip(parts, results(parts), strict=True):
        if joined is None:
            joined = np.empty((len(columns), len(groups)), columns.dtype)
        joined[:, part] = columns
    assert joined is not None
    return joined


class Samples(NamedTuple):
    """Measured values (planes, samples) in random order, which stand for about `population` pixels.

    Those that come from imagery have a location: the number of their scene, which has one of the
    `grids` and may be opened again, and their flat position in it.
    """

    measured: np.ndarray
    population: float = 0
    scenes: np.ndarray = np.empty(0, int)
    positions: np.ndarray = np.empty(0, int)
    grids: Mapping[int, Grid] = {}
    open: Callable[[int], AbstractContextManager[Scene]] = without_imagery

    def squares(self, side: int) -> np.ndarray:
        """For each sample, a number for the square of its scene that it lies in."""
        widths = np.zeros(max(self.grids) + 1, np.int64)
        widths[list(self.grids)] = [grid.width for grid in self.grids.values()]
        rows, columns = np.divmod(self.positions, widths[self.scenes])
        squares = rows // side * widths[self.scenes] + columns // side
        return np.unique(squares, return_inverse=True)[1] * len(widths) + self.scenes

    def around(
        self, recipe: Recipe, workers: Workers, chosen: np.ndarray, halo: int, function: Filter
    ) -> np.ndarray:
        """What a neighbourhood filter gives at the chosen pixels, (planes, pixels)."""
        numbers, positions = self.scenes[chosen], self.positions[chosen]
        # Threads go to the scenes where there are many, and otherwise to one scene's blocks.
        outer, inner = (workers, Workers()) if np.ptp(numbers) else (Workers(), workers)

        def in_scene(part: np.ndarray) -> np.ndarray:
            with self.open(int(numbers[part[0]])) as scene:
                visitor = _chip_visitor(scene, recipe, halo, function)
                return visit_positions(scene, positions[part], halo + recipe.halo, visitor, inner)

        return _by_group(numbers, lambda parts: outer.map(in_scene, parts))

    def neighbour_steps(self, recipe: Recipe, workers: Workers) -> np.ndarray:
        """Differences (features, pairs) between neighbours that share no window."""
        lag = 2 * recipe.halo + 1

        def steps(features: np.ndarray, valid: np.ndarray) -> np.ndarray:
            own = features[..., lag:-lag, lag:-lag]
            others = np.s_[..., lag:-lag, 2 * lag :], np.s_[..., 2 * lag :, lag:-lag]
            return np.concatenate(
                [np.where(valid[to], features[to] - own, np.nan) for to in others]
            )

        chosen = np.arange(min(_GAP_PIXELS, len(self.scenes)))
        found = np.hstack(np.split(self.around(recipe, workers, chosen, lag, steps), 2))
        return found[:, np.isfinite(found[0])]


def _chip_visitor(scene: Scene, recipe: Recipe, halo: int, function: Filter) -> Visitor:
    """Filters whole squares where the pixels crowd. Elsewhere it lays their neighbourhoods side by
    side, so that one call filters many."""
    side = 2 * (halo + recipe.halo) + 1
    offsets, batch = np.arange(side), max(1, SLAB_BYTES // (8 * len(recipe.names) * side * side))
    square = min(_SQUARE, max(side, int((SLAB_BYTES / 2 / len(recipe.names)) ** 0.5) - side))

    def filtered(block: Block, corner: Corner) -> np.ndarray:
        features = recipe.scaling(recipe.measure(block, scene.bands, corner), corner)
        return function(features.pixels, features.valid)

    def visit(block: Block, corner: Corner, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        width = block.status.shape[1]

        def as_square(part: np.ndarray) -> np.ndarray:
            top, left = int(rows[part].min()), int(columns[part].min())
            box = np.s_[..., top : rows[part].max() + side, left : columns[part].max() + side]
            own = Block(block.pixels[box], block.status[box])
            planes = filtered(own, (corner[0] + top, corner[1] + left))
            return planes[:, rows[part] - top, columns[part] - left]

        def as_chips(part: np.ndarray) -> np.ndarray:
            results, flat = [], block.pixels.reshape(len(block.pixels), -1)
            for starts in np.split(
                rows[part] * width + columns[part], range(batch, len(part), batch)
            ):
                index = offsets[:, None] * width + (starts[:, None] + offsets).ravel()
                chips = Block(flat.take(index, axis=1), block.status.take(index))
                results.append(filtered(chips, corner)[:, 0, ::side])
            return np.hstack(results)

        squares = rows // square * width + columns // square
        _, numbers, counts = np.unique(squares, return_inverse=True, return_counts=True)
        whole = (counts[numbers] * side**2 > 2 * (square + side) ** 2) | (recipe.stride > 1)
        return _by_group(
            np.where(whole, squares, -1),
            lambda parts: ((as_square if whole[part[0]] else as_chips)(part) for part in parts),
        )

    return visit
