"""An image's Sobel edge pixels as a scene, with their positions as two more bands."""

import numpy as np

from rsclust.core.bands import POSITION_BANDS
from rsclust.core.block import Block, Status, flag, physical_values, trim
from rsclust.core.grid import Window
from rsclust.core.otsu import otsu_threshold
from rsclust.scenes.scene import Scene

_PROBE_TILES = 64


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
    parts = [_gradients(scene.read(tiles[place].grown(1)), scene)[0].ravel() for place in chosen]
    return max(otsu_threshold(np.concatenate(parts)), 0.0)


class EdgePixels(Scene):
    """Only the crests of gradients stronger than `threshold` are valid."""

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
