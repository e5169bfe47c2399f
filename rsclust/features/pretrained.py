"""A pretrained network's view of a scene: a picture, cut into tiles that are fixed to the ground.

Tiles overlap and are blended by ramps that sum to 1, so a pixel's values depend neither on the block
that it is read in nor on how the ground is cut into files.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from functools import cached_property
from itertools import product
from typing import Annotated

import numpy as np
from msgspec import Meta

from rsclust.core.block import Block
from rsclust.core.grid import Window
from rsclust.core.limits import MIB
from rsclust.core.parts import Part, require, require_shape
from rsclust.features.network import PATCH, SIDE, WIDTH, Network, bicubic
from rsclust.features.recipe import Recipe
from rsclust.formats.crs import to_pixels
from rsclust.scenes.scene import Scene

_OVERLAP = 4
_STEP = SIDE - _OVERLAP
_RAMP = np.minimum(1, np.minimum(np.arange(SIDE) + 1, SIDE - np.arange(SIDE)) / (_OVERLAP + 1))
_BLEND = np.outer(_RAMP, _RAMP).astype(np.float32)
_IMAGENET = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)[..., None, None]
# A row of tiles across 50,000 pixels, with 20 classes.
_KEPT_BYTES = 32 * MIB
Tile = tuple[int, int]


class Picture(Part, frozen=True):
    """Red, green and blue from 0 to 1, as `weights` (3, bands) times the bands plus `offsets`.
    Each patch of the network covers `stride` pixels a side."""

    weights: np.ndarray
    offsets: np.ndarray
    stride: Annotated[int, Meta(ge=1, le=4 * PATCH)]

    def __post_init__(self) -> None:
        require_shape("weights", self.weights, 3, None)
        require_shape("offsets", self.offsets, 3)
        require(PATCH % self.stride == 0 or self.stride % PATCH == 0, "the stride is wrong")

    @property
    def reach(self) -> int:
        """How far from a pixel another may have a say."""
        return (SIDE + 1) * self.stride

    @cached_property
    def _resize(self) -> np.ndarray:
        if (shrinking := self.stride // PATCH) > 1:
            return np.eye(SIDE * PATCH, dtype=np.float32).repeat(shrinking, axis=1) / shrinking
        return bicubic(SIDE * self.stride, SIDE * PATCH)

    def of_tile(self, measured: Block) -> np.ndarray:
        """What the network takes. Missing pixels get the tile's mean colour."""
        valid, (count, *shape) = measured.valid, measured.pixels[: self.weights.shape[1]].shape
        bands = np.where(valid, measured.pixels[:count], 0).reshape(count, -1)
        colours = self.weights.astype("f4") @ bands + self.offsets.astype("f4")[:, None]
        colours = (colours.clip(0, 1).reshape(3, *shape) - _IMAGENET[0]) / _IMAGENET[1]
        if not valid.all():
            colours[:, ~valid] = colours[:, valid].mean(axis=1, keepdims=True)
        return colours if self.stride == PATCH else self._resize @ colours @ self._resize.T


class Encoder:
    """The tokens of one scene. Patches and tiles are counted from the origin of its CRS."""

    def __init__(self, scene: Scene, recipe: Recipe, picture: Picture, network: Network) -> None:
        self._scene, self._recipe, self._picture, self._network = scene, recipe, picture, network
        origin = np.ravel(to_pixels(scene.grid, np.zeros(1), np.zeros(1))) * bool(
            scene.grid.transform
        )
        # The odd shift keeps origins on whole and half pixels away from a rounding edge.
        self._origin = (np.floor(origin + 0.237) % (_STEP * picture.stride)).astype(int).tolist()

    def tile(self, tile: Tile, project: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """(values + 1, SIDE, SIDE): what `project` makes of the tokens, and then 1, each times its
        share in the blend. All are 0 where a patch has no valid pixel."""
        stride, halo = self._picture.stride, self._recipe.halo
        top, left = (
            first + n * _STEP * stride for first, n in zip(self._origin, tile, strict=True)
        )
        block = self._scene.read(Window(top, left, SIDE * stride, SIDE * stride).grown(halo))
        measured = self._recipe.measure(block, self._scene.bands, (top - halo, left - halo))
        used = np.asarray(measured.valid.reshape(SIDE, stride, SIDE, stride).any(axis=(1, 3)))
        tokens = np.empty((0, WIDTH), np.float32)
        if used.any():
            tokens = self._network.tokens(self._picture.of_tile(measured), used)
        values = np.zeros(((found := project(tokens)).shape[1] + 1, SIDE, SIDE), np.float32)
        values[:-1, used], values[-1] = found.T, used
        return values * _BLEND

    def patches(self, pixels: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
        """For rows or columns, the patch whose centre comes before each, and the next one's share."""
        patch, rest = np.divmod(
            2 * (pixels - self._origin[axis]) + 1 - (stride := self._picture.stride), 2 * stride
        )
        return patch, (rest / (2 * stride)).astype(np.float32)

    def tiles_at(self, rows: np.ndarray, columns: np.ndarray) -> dict[Tile, np.ndarray]:
        """The tiles that some pixels need, each with the positions of those."""
        down, across = (self.patches(own, axis)[0] for axis, own in enumerate((rows, columns)))
        ends = [((patch - _OVERLAP) // _STEP, (patch + 1) // _STEP) for patch in (down, across)]
        every = np.arange(len(rows))
        table = np.unique(np.hstack([[*tile, every] for tile in product(*ends)]), axis=1)
        tiles, starts = np.unique(table[:2], axis=1, return_index=True)
        return dict(zip(map(tuple, tiles.T.tolist()), np.split(table[2], starts[1:]), strict=True))

    def share_at(self, tile: Tile, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """(pixels, WIDTH + 1): what a tile adds to pixels' tokens, and then to their divisor."""
        values = self.tile(tile, lambda tokens: tokens).reshape(WIDTH + 1, -1)
        shares = []
        for axis, pixels in enumerate((rows, columns)):
            patch, share = self.patches(pixels, axis)
            distance = (patch - tile[axis] * _STEP + share)[:, None] - np.arange(SIDE)
            shares.append(np.maximum(0, 1 - abs(distance)).astype(np.float32))
        return (shares[0][:, :, None] * shares[1][:, None]).reshape(len(rows), -1) @ values.T


class Scores:
    """A linear function of the tokens over a scene. Any thread may ask, and a tile is kept for the
    windows around it."""

    def __init__(self, encoder: Encoder, project: Callable[[np.ndarray], np.ndarray]) -> None:
        self._encoder, self._project = encoder, project
        self._tiles: dict[Tile, Future[np.ndarray]] = {}
        self._lock = threading.Lock()

    def over(self, window: Window) -> np.ndarray:
        """(values, rows, columns), bilinear between the patches that hold valid pixels."""
        lines = np.arange(window.top, window.bottom), np.arange(window.left, window.right)
        (rows, down), (columns, across) = (
            self._encoder.patches(own, n) for n, own in enumerate(lines)
        )
        patches = Window(rows[0], columns[0], rows[-1] + 2 - rows[0], columns[-1] + 2 - columns[0])
        spans = (
            range((own[0] - _OVERLAP) // _STEP, (own[-1] + 1) // _STEP + 1)
            for own in (rows, columns)
        )
        tiles = [(down, across) for down, across in product(*spans)]
        grid = None
        for tile, values in zip(tiles, self._values(tiles), strict=True):
            grid = np.zeros((len(values), *patches.shape), np.float32) if grid is None else grid
            own = Window(tile[0] * _STEP, tile[1] * _STEP, SIDE, SIDE)
            part = own.overlap(patches)
            grid[part.within(patches)] += values[part.within(own)]
        assert grid is not None
        for axis, patch, share in (
            (2, columns - columns[0], across),
            (1, rows - rows[0], down[:, None]),
        ):
            grid = grid.take(patch, axis) + np.diff(grid, axis=axis).take(patch, axis) * share
        return grid[:-1] / np.maximum(grid[-1], 1e-6)

    def _values(self, tiles: Sequence[Tile]) -> Iterator[np.ndarray]:
        """A thread first works on the tiles that no other has begun, and only then waits."""
        futures = []
        for tile in tiles:
            with self._lock:
                is_mine = tile not in self._tiles
                futures.append(future := self._tiles.pop(tile, None) or Future())
                self._tiles[tile] = future
            if is_mine:
                self._compute(tile, future)
        return (future.result() for future in futures)

    def _compute(self, tile: Tile, future: Future[np.ndarray]) -> None:
        try:
            future.set_result(values := self._encoder.tile(tile, self._project))
        except BaseException as error:
            future.set_exception(error)
            raise
        with self._lock:
            while len(self._tiles) * values.nbytes > _KEPT_BYTES:
                del self._tiles[next(iter(self._tiles))]
