"""Showing scenes on another grid by their coordinates: alone, as a mosaic, or as one stack."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from rsclust.core.block import Block, Status, physical_values
from rsclust.core.grid import Grid, Window, WindowIndex, part_of
from rsclust.formats.crs import Coordinates, between_grids, pixel_offset, same_crs, subdivided
from rsclust.scenes.bands import require_same_quantities
from rsclust.scenes.grids import footprint, require_placeable
from rsclust.scenes.scene import Needed, Scene, SkipsMaskedTiles, Stack, View

_LATTICE_STEP = 32
_MOST_SOURCE_PIXELS = 4 << 20
_MOST_SUBDIVISIONS = 6
_OUTSIDE = np.uint8(Status.OUTSIDE)


def on_grid(scene: Scene, grid: Grid, average: bool = False) -> Scene:
    """The scene on `grid`, from the pixel under each centre or, if asked, the mean of finer ones."""
    offset = pixel_offset(grid, scene.grid)
    if offset == (0, 0) and scene.grid.window == grid.window:
        return scene
    if offset is not None:
        return Shifted(scene, grid, *offset)
    resampled = Resampled(scene, grid)
    factor = min(_MOST_SUBDIVISIONS, round(resampled.source_pixels_a_side))
    if average and factor > 1:
        return Coarsened(on_grid(scene, subdivided(grid, factor)), grid, factor, factor)
    return resampled


class Shifted(Scene):
    """A scene whose first pixel lies at (`top`, `left`) of a grid with the same pixels."""

    def __init__(self, scene: Scene, grid: Grid, top: int, left: int) -> None:
        height, width = scene.block_shape
        shape = height, grid.width if width >= scene.grid.width else width
        super().__init__(scene.name, grid, scene.bands, scene.dtype, shape, [scene])
        self._top, self._left = top, left
        origin_top, origin_left = scene.block_origin
        self.block_origin = origin_top + top, (origin_left + left) * (shape[1] < grid.width)

    def read(self, window: Window) -> Block:
        return self.read_needed(window, None)

    def read_needed(self, window: Window, needed: Needed | None) -> Block:
        return self.parts[0].read_needed(
            window.moved(-self._top, -self._left),
            needed and (lambda part: needed(part.moved(self._top, self._left))),
        )


class Resampled(SkipsMaskedTiles):
    """Nearest-neighbour resampling, in which a pixel never depends on the window it is read in."""

    def __init__(self, scene: Scene, grid: Grid) -> None:
        middle = np.array([[0, 1, 0], [0, 0, 1]]) + np.array(grid.window.shape)[:, None] / 2
        corners = np.array(between_grids(grid, scene.grid, *middle))
        steps = corners[:, 1:] - corners[:, :1]
        self.source_pixels_a_side = float(np.nan_to_num(np.sqrt(abs(np.linalg.det(steps)))) or 1)
        own, theirs = grid.transform, scene.grid.transform
        self._separable = bool(own and theirs and not (own[1] or own[3] or theirs[1] or theirs[3]))
        self._separable &= same_crs(grid.crs, scene.grid.crs) or not (grid.crs and scene.grid.crs)
        super().__init__(scene.name, grid, scene.bands, scene.dtype, (1, 1), [scene])
        self.block_origin = 0, 0

    def read_sparing(self, window: Window, needed: Needed | None) -> Block:
        source = self.parts[0]
        rows, columns = self._positions(window)
        rows_in = (rows >= 0) & (rows < source.grid.height)
        columns_in = (columns >= 0) & (columns < source.grid.width)
        inside = rows_in & columns_in
        if not inside.any():
            return self.blank(window, Status.OUTSIDE)
        if not self._separable:
            rows_in = columns_in = inside
        top, left = int(rows[rows_in].min()), int(columns[columns_in].min())
        bottom, right = int(rows[rows_in].max()) + 1, int(columns[columns_in].max()) + 1
        beneath = Window(top, left, bottom - top, right - left)
        if beneath.size > _MOST_SOURCE_PIXELS:
            return self._read_in_halves(window, needed)
        shown = needed and partial(_shown, needed, window, rows, columns)
        pixels, status = source.read_needed(beneath, shown if self._separable else None)
        rows = np.where(rows_in, rows - top, 0).astype(np.intp)
        columns = np.where(columns_in, columns - left, 0).astype(np.intp)

        def pick(array: np.ndarray) -> np.ndarray:
            if self._separable:
                return array.take(columns[0], axis=-1).take(rows[:, 0], axis=-2)
            flat = array.reshape(*array.shape[:-2], -1)
            return flat.take(rows * beneath.width + columns, axis=-1)

        status = pick(status)
        return Block(pick(pixels), status if inside.all() else np.where(inside, status, _OUTSIDE))

    def _read_in_halves(self, window: Window, needed: Needed | None) -> Block:
        block, side = self.blank(window, Status.OUTSIDE), -(-max(window.shape) // 2)
        for tile in Window(0, 0, *window.shape).tiles(side, side):
            part = tile.moved(window.top, window.left).overlap(window)
            block.paste(self.read_sparing(part, needed), part, window)
        return block

    def _positions(self, window: Window) -> Coordinates:
        """Where the pixel centres lie in the source, as arrays that broadcast to the window."""
        rows, columns = np.arange(window.top, window.bottom), np.arange(window.left, window.right)
        source = self.parts[0].grid
        if self._separable:
            down = between_grids(self.grid, source, rows + 0.5, 0.0 * rows)[0]
            across = between_grids(self.grid, source, 0.0 * columns, columns + 0.5)[1]
            # The nudge settles centres that fall exactly on a source pixel's edge.
            return down[:, None] + 1e-6, across[None] + 1e-6
        # Projecting every pixel is slow, so a lattice that is fixed to the grid is interpolated.
        row_nodes, row_shares = np.divmod(rows, _LATTICE_STEP)
        column_nodes, column_shares = np.divmod(columns, _LATTICE_STEP)
        lattice = np.mgrid[row_nodes[0] : row_nodes[-1] + 2, column_nodes[0] : column_nodes[-1] + 2]
        nodes = between_grids(self.grid, source, *(lattice.reshape(2, -1) * _LATTICE_STEP + 0.5))
        values = np.reshape(nodes, lattice.shape)
        for axis, node, share in (
            (2, column_nodes - column_nodes[0], column_shares),
            (1, row_nodes - row_nodes[0], row_shares[:, None]),
        ):
            steps = np.diff(values, axis=axis).take(node, axis) * (share / _LATTICE_STEP)
            values = values.take(node, axis) + steps
        return values[0], values[1]


def _shown(
    needed: Needed, window: Window, rows: np.ndarray, columns: np.ndarray, part: Window
) -> bool:
    """Whether a `part` of the source is needed by a window that shows its `rows` and `columns`."""
    down = window.top + np.flatnonzero((rows >= part.top) & (rows < part.bottom))
    across = window.left + np.flatnonzero((columns >= part.left) & (columns < part.right))
    if not (down.size and across.size):
        return False
    return needed(Window(int(down[0]), int(across[0]), down.size, across.size))


class Coarsened(SkipsMaskedTiles):
    """Means of `rows` x `columns` pixels. One is missing where any of its pixels is."""

    def __init__(self, fine: Scene, grid: Grid, rows: int, columns: int) -> None:
        height, width = -(-fine.block_shape[0] // rows), -(-fine.block_shape[1] // columns)
        super().__init__(fine.name, grid, fine.bands, np.dtype(np.float32), (height, width), [fine])
        self._factors = rows, columns
        self.block_origin = 0, 0

    def read_sparing(self, window: Window, needed: Needed | None) -> Block:
        (rows, columns), block = self._factors, self.blank(window, Status.VALID)

        def covering(fine: Window) -> Window:
            top, left = fine.top // rows, fine.left // columns
            bottom, right = -(-fine.bottom // rows), -(-fine.right // columns)
            return Window(top, left, bottom - top, right - left)

        pixels, status = self.parts[0].read_needed(
            Window(*(np.array(window) * [rows, columns, rows, columns]).tolist()),
            needed and (lambda fine: needed(covering(fine))),
        )
        with np.errstate(over="ignore", invalid="ignore"):  # Only missing pixels can overflow.
            for down, across in np.ndindex(rows, columns):
                np.add(block.pixels, pixels[:, down::rows, across::columns], out=block.pixels)
                np.maximum(block.status, status[down::rows, across::columns], out=block.status)
        return Block(block.pixels / np.float32(rows * columns), block.status)


def cropped(scene: Scene, window: Window) -> Scene:
    return Shifted(scene, part_of(scene.grid, window), -window.top, -window.left)


class Physical(View):
    """A scene in physical units, which lets it mix with one that is stored on another scale."""

    def __init__(self, scene: Scene) -> None:
        bands = [replace(band, scale=1.0, offset=0.0) for band in scene.bands]
        super().__init__(scene, bands, "f4")

    def read(self, window: Window) -> Block:
        block = self.parts[0].read(window)
        return Block(physical_values(block, self.parts[0].bands), block.status)


def in_same_units(scenes: Sequence[Scene]) -> Sequence[Scene]:
    """Scenes of the same quantities, on one scale."""
    for other in scenes[1:]:
        require_same_quantities(other.name, other.bands, scenes[0].bands, scenes[0].name)
    if len({tuple((band.scale, band.offset) for band in scene.bands) for scene in scenes}) > 1:
        return [Physical(scene) for scene in scenes]
    return scenes


class Mosaic(Scene):
    """Tiles or dates with the same bands. Each pixel comes from the first in which it is valid."""

    def __init__(self, name: str, scenes: Sequence[Scene], grid: Grid) -> None:
        scenes = in_same_units(scenes)
        self._footprints = [footprint(scene.grid, grid).grown(2) for scene in scenes]
        self._index = WindowIndex(self._footprints)
        parts = [on_grid(scene, grid, average=True) for scene in scenes]
        dtype = np.result_type(*(part.dtype for part in parts))
        super().__init__(name, grid, parts[0].bands, dtype, parts[0].block_shape, parts)

    def read_inside(self, window: Window) -> Block:
        if len(numbers := self._index.touching(window)) == 1:
            pixels, status = self.parts[numbers[0]].read(window)
            return Block(pixels.astype(self.dtype, copy=False), status)
        block = self.blank(window, Status.OUTSIDE)
        for number in numbers:
            own = block.cut(shared := self._footprints[number].overlap(window), window)
            if own.status.any():
                own.fill(self.parts[number].read(shared), own.status > 0)
        return block


def aligned_stack(
    name: str, scenes: Sequence[Scene], grid: Grid, order: Sequence[int] | None = None
) -> Scene:
    """The scenes' bands on `grid`. `order` counts bands through all the scenes."""
    parts = [on_grid(scene, grid, average=True) for scene in scenes]
    in_order = order is None or list(order) == list(range(len(parts[0].bands)))
    if len(parts) == 1 and in_order and parts[0].grid == grid and parts[0].name == name:
        return parts[0]
    return Stack(name, parts, order, grid)


def placed(other: Scene, scene: Scene, average: bool = False) -> Scene:
    """Another raster on the scene's grid."""
    require_placeable(other, scene)
    return on_grid(other, scene.grid, average)
