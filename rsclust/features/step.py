"""What every feature step offers, and the plain ones: window statistics, greys and Sobel edges."""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np

from rsclust.core.bands import POSITION_BANDS, Band
from rsclust.core.block import Block, Status, flag, physical_values, trim
from rsclust.core.counting import otsu_threshold
from rsclust.core.grid import Window
from rsclust.core.parts import Part
from rsclust.kernels.box import box_moments
from rsclust.scenes.scene import Scene
from rsclust.settings.fields import Settings

Corner = tuple[int, int]
"""The row and column, on the scene's grid, of a block's first pixel."""
_PROBE_TILES = 64


class Step(Part, frozen=True):
    """Turns a block of float32 planes into another that lacks `halo` pixels on each side.

    Blocks may be cut anywhere, and pieces of a scene laid side by side. A step with a `stride` works
    in cells of that side, fixed to the scene's grid. Its blocks are unbroken, it finds the cells
    from their `corner`, and its halo must reach the far side of any cell.
    """

    @property
    def halo(self) -> int:
        return 0

    @property
    def stride(self) -> int:
        return 1

    @property
    def added_bands(self) -> Sequence[Band]:
        """The planes that it adds to the pixel's own spectrum."""
        return ()

    def names(self, given: list[str]) -> list[str]:
        """The names of the planes that it makes of the given ones."""
        return [*given, *(band.label for band in self.added_bands)]

    def __call__(self, block: Block, corner: Corner) -> Block:
        return block


class OptionalStep(Step, frozen=True, tag_field="step"):
    """A step with `options` of its own, listed in `features/__init__.py`.

    A model saves its fields under its tag. It follows the given planes with its own, which must be
    finite. The given planes mean nothing at invalid pixels.
    """

    options: ClassVar[type[Settings]]

    @classmethod
    def of(cls, options: Settings, scene: Scene) -> Self:
        """The step for this scene's bands. It is asked for only if one of its options is set."""
        raise NotImplementedError


class _Window(Step, frozen=True):
    side: int

    @property
    def halo(self) -> int:
        return self.side // 2


class WindowStatistics(_Window, frozen=True):
    """Adds each plane's local mean and deviation."""

    def names(self, given: list[str]) -> list[str]:
        return [name + kind for kind in ("", " mean", " deviation") for name in given]

    def __call__(self, block: Block, corner: Corner) -> Block:
        own, valid = trim(block.pixels, self.halo), block.valid
        stack = np.empty((3, *own.shape), np.float32)
        stack[0], moments = own, np.empty((2, *own.shape[1:]))
        for position, plane in enumerate(block.pixels):
            box_moments(plane[None].astype(np.float64), valid, self.side, moments)
            stack[1:, position] = moments
        return Block(stack.reshape(-1, *own.shape[1:]), trim(block.status, self.halo))


class GreyWindow(_Window, frozen=True):
    """Adds the planes' mean at each pixel of the window. The centre stands in for gaps."""

    def names(self, given: list[str]) -> list[str]:
        return given + [f"grey {n}" for n in range(self.side**2)]

    def __call__(self, block: Block, corner: Corner) -> Block:
        grey, valid = block.pixels.mean(axis=0), block.valid
        centre = trim(grey, self.halo)
        height, width = centre.shape
        shifts = [np.s_[y : y + height, x : x + width] for y, x in np.ndindex(self.side, self.side)]
        around = [np.where(valid[shift], grey[shift], centre) for shift in shifts]
        planes = np.concatenate([trim(block.pixels, self.halo), around])
        return Block(planes, trim(block.status, self.halo))


def _gradients(block: Block, scene: Scene) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sobel strength over all bands, and its parts down and across, less one pixel each side."""
    planes, valid = physical_values(block, scene.bands), block.valid
    rows = planes[:, :, :-2] + 2 * planes[:, :, 1:-1] + planes[:, :, 2:]
    columns = planes[:, :-2] + 2 * planes[:, 1:-1] + planes[:, 2:]
    down = np.square(rows[:, 2:] - rows[:, :-2]).sum(axis=0)
    across = np.square(columns[:, :, 2:] - columns[:, :, :-2]).sum(axis=0)
    # The border of the data is no edge of an object.
    whole = np.lib.stride_tricks.sliding_window_view(valid, (3, 3)).all(axis=(2, 3))
    return np.sqrt(down + across) * whole, down, across


def edge_threshold(scene: Scene) -> float:
    """Otsu's threshold on the gradient strengths of tiles spread over the scene."""
    tiles = [tile.overlap(scene.grid.window) for tile in scene.grid.window.tiles(128, 128)]
    chosen = np.random.default_rng(0).permutation(len(tiles))[:_PROBE_TILES]
    parts = [_gradients(scene.read(tiles[n].grown(1)), scene)[0].ravel() for n in chosen]
    return max(otsu_threshold(np.concatenate(parts)), 0.0)


class Edges(Step, frozen=True):
    """Sees the scene as `EdgePixels`, since it decides which pixels are sampled and mapped."""

    @property
    def added_bands(self) -> Sequence[Band]:
        return POSITION_BANDS


class EdgePixels(Scene):
    """Only the crests of gradients above `threshold` are valid. Two more bands hold their positions."""

    def __init__(self, scene: Scene, threshold: float) -> None:
        bands = [*scene.bands, *POSITION_BANDS]
        super().__init__(scene.name, scene.grid, bands, np.dtype("f4"), scene.block_shape, [scene])
        self.threshold = threshold

    def read_inside(self, window: Window) -> Block:
        block = self.parts[0].read(window.grown(2))
        strength, down, across = _gradients(block, self.parts[0])
        centre, status = trim(strength, 1), trim(block.status, 2).copy()
        crest = np.where(
            trim(down > across, 1),
            (centre >= strength[:-2, 1:-1]) & (centre > strength[2:, 1:-1]),
            (centre >= strength[1:-1, :-2]) & (centre > strength[1:-1, 2:]),
        )
        flag(status, ~crest | (centre <= self.threshold), Status.NOT_AN_EDGE)
        rows, columns = np.mgrid[window.top : window.bottom, window.left : window.right]
        return Block(np.concatenate([trim(block.pixels, 2), [columns, rows]], dtype="f4"), status)
