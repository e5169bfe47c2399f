"""A first look at a scene: all of a small one, or a lattice of patches that takes in its edges."""

from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from rsclust.core.block import Block
from rsclust.core.grid import Window
from rsclust.core.limits import SURVEY_BYTES
from rsclust.core.workers import on_own_threads
from rsclust.scenes.scene import Scene

_PATCH = 48
_TILE_PIXELS = 512 * 512


class Survey(NamedTuple):
    """The pixels where these rows cross these columns. They follow from the scene's size and type,
    never from how it is stored."""

    scene: Scene
    block: Block
    rows: np.ndarray
    columns: np.ndarray

    @property
    def is_whole(self) -> bool:
        return self.block.status.shape == self.scene.grid.window.shape


def survey(scene: Scene, patches: int) -> Survey:
    """With up to `patches` x `patches` patches."""
    height, width = scene.grid.window.shape
    room = SURVEY_BYTES // (len(scene.bands) * scene.dtype.itemsize)
    if height * width <= room:
        return Survey(scene, scene.read(scene.grid.window), np.arange(height), np.arange(width))
    side = int(np.clip(room**0.5 / patches, 2, _PATCH))
    down, across = _runs(height, patches, side), _runs(width, patches, side)
    rows, columns = np.concatenate(down), np.concatenate(across)
    # A strip is decoded whole, so its patches are read together.
    spans = [columns] if scene.block_shape[1] >= width and side * width <= room else across
    scene.keep_decoded(True)
    read_patch, lattice = partial(_read, scene), product(down, spans)
    # Each thread that decodes holds a tile several times over.
    if scene.remote or np.prod(scene.block_shape) > room:
        read = list(scene.ahead(read_patch, lattice, _TILE_PIXELS))
    else:
        read = on_own_threads(read_patch, lattice)
    blocks = [read[start : start + len(spans)] for start in range(0, len(read), len(spans))]
    scene.keep_decoded(False)
    pixels = np.block([[block.pixels for block in line] for line in blocks])
    status = np.block([[block.status for block in line] for line in blocks])
    return Survey(scene, Block(pixels, status), rows, columns)


def _runs(length: int, count: int, side: int) -> list[np.ndarray]:
    if length <= count * side:
        return [np.arange(length)]
    return [start + np.arange(side) for start in np.linspace(0, length - side, count).astype(int)]


def _read(scene: Scene, patch: tuple[np.ndarray, np.ndarray]) -> Block:
    rows, columns = patch
    left = int(columns[0])
    block = scene.read(Window(int(rows[0]), left, len(rows), int(columns[-1]) + 1 - left))
    return Block(*(array.take(columns - left, axis=-1) for array in block))
