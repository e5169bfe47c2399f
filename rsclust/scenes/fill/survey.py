"""A first look at a scene: all of a small one, or a lattice of patches that takes in its edges.

It also warns of borders that hold no one value, and so cannot be left out.
"""

from collections.abc import Mapping
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from rsclust.core.bands import Scale
from rsclust.core.block import Block, physical_values
from rsclust.core.errors import Note, warning
from rsclust.core.grid import Window
from rsclust.core.limits import SURVEY_BYTES
from rsclust.core.workers import on_own_threads
from rsclust.scenes.fill.edges import outline
from rsclust.scenes.scene import Scene

_PATCH = 48
_TILE_PIXELS = 512 * 512
_MAPPED = "which is mapped as ground; leave it out with --aoi or --mask."
_JPEG_NOISE = 12
# Far below the noise floor of any radar in orbit.
_BORDER_NOISE = {"dB": -35, "power": 10**-3.5, "amplitude": 10**-1.75}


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


def _lines_the_edge(marked: np.ndarray, valid: np.ndarray, sides: int) -> bool:
    """Whether the marked pixels take most of so many sides, and little of the scene."""
    taken = sum(2 * side.sum() > side.size for side in outline(marked[None], valid))
    return bool(taken >= sides and 3 * (marked & valid).sum() <= valid.sum())


def jpeg_notes(name: str, pixels: np.ndarray, valid: np.ndarray) -> list[Note]:
    """`valid` is what is left after any exact collar."""
    if pixels.dtype != np.uint8 or len(pixels) < 3:
        return []
    edge = np.hstack(outline(pixels, valid))
    if 4 * (abs(edge - 127.5) > 127 - _JPEG_NOISE).all(axis=0).sum() < min(valid.shape):
        return []
    lows, highs = pixels.min(axis=0), pixels.max(axis=0)
    for colour, near, exact in (
        ("black", highs <= _JPEG_NOISE, highs == 0),
        ("white", lows >= 255 - _JPEG_NOISE, lows == 255),
    ):
        has_collar = exact[0].all() or exact[-1].all() or exact[:, 0].all() or exact[:, -1].all()
        sides = 1 if has_collar and (exact & ~valid).any() else 3
        if near.any() and _lines_the_edge(near, valid, sides):
            doubt = f"{name} seems to have a nearly {colour} collar, as JPEG compression leaves"
            return [warning(f"{doubt}, {_MAPPED}", "edge-noise")]
    return []


def border_noise_notes(scene: Scene, surveyed: Block, scales: Mapping[int, Scale]) -> list[Note]:
    """`scales` are those of the scene's backscatter, by the position of its band."""
    planes, valid = physical_values(surveyed, scene.bands), surveyed.valid
    dark = np.ones_like(valid)
    for band, scale in scales.items():
        dark &= planes[band] < _BORDER_NOISE[scale]
        valid &= scale == "dB" or planes[band] > 0
    doubt = f"{scene.name} has a fringe below -35 dB along its edge, like Sentinel-1's border noise"
    return [warning(f"{doubt}, {_MAPPED}", "edge-noise")] if _lines_the_edge(dark, valid, 1) else []
