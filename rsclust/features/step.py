"""What every feature step offers, and the plain ones: spectral indices, window statistics, grey
values and Sobel edges."""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np

from rsclust.core.bands import POSITION_BANDS, Band
from rsclust.core.block import Block, Status, flag, physical_values, trim
from rsclust.core.counting import otsu_threshold
from rsclust.core.errors import InputError
from rsclust.core.grid import Window
from rsclust.core.parts import Part, require
from rsclust.kernels.box import box_moments
from rsclust.scenes.scene import Scene
from rsclust.settings.fields import Settings

Corner = tuple[int, int]
"""The row and column, on the scene's grid, of a block's first pixel."""
# Each index is (first - second) / (first + second), except the last two, which need reflectance.
_NEEDS = {
    "ndvi": ("nir", "red"),
    "gndvi": ("nir", "green"),
    "ndre": ("nir", "rededge1"),
    "ndwi": ("green", "nir"),
    "mndwi": ("green", "swir1"),
    "ndsi": ("green", "swir1"),
    "ndmi": ("nir", "swir1"),
    "ndbi": ("swir1", "nir"),
    "nbr": ("nir", "swir2"),
    "nbr2": ("swir1", "swir2"),
    "savi": ("nir", "red"),
    "evi": ("nir", "red", "blue"),
}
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


class Index(Part, frozen=True):
    """`bands` are positions among the recipe's."""

    name: str
    bands: tuple[int, ...]

    def __post_init__(self) -> None:
        require(len(_NEEDS.get(self.name, ())) == len(self.bands) > 0, "the index is not known")

    def __call__(self, planes: np.ndarray) -> np.ndarray:
        """Values from -1 to 1, and 0 where both bands are."""
        first, second = planes[self.bands[0]], planes[self.bands[1]]
        # Slightly negative reflectance is legal, and must not turn the sign or blow up the ratio.
        gain, below = 1.0, np.abs(first) + np.abs(second)
        if self.name == "savi":
            gain, below = 1.5, below + 0.5
        elif self.name == "evi":
            gain, below = 2.5, first + 6 * second - 7.5 * planes[self.bands[2]] + 1
        with np.errstate(over="ignore"):
            return np.clip(gain * (first - second) / np.maximum(below, 1e-20), -1, 1)


class Indices(Step, frozen=True):
    """Adds the `indices` of the recipe's `bands`."""

    indices: tuple[Index, ...]
    bands: tuple[Band, ...]

    @property
    def added_bands(self) -> list[Band]:
        firsts = [(index.name, self.bands[index.bands[0]]) for index in self.indices]
        return [Band(name, date=band.date, when=band.when) for name, band in firsts]

    def __call__(self, block: Block, corner: Corner) -> Block:
        added = (index(block.pixels)[None] for index in self.indices)
        return Block(np.concatenate([block.pixels, *added]), block.status)


def indices_for(names: Sequence[str], bands: Sequence[Band], scene: str) -> tuple[Index, ...]:
    """Each named index for each date of the bands."""
    positions = {(band.meaning, band.date): n for n, band in reversed(list(enumerate(bands)))}

    def index_of(name: str, date: int) -> Index:
        if name not in _NEEDS:
            raise InputError(f"--index {name} is not known; choose from {', '.join(_NEEDS)}.")
        if missing := [meaning for meaning in _NEEDS[name] if (meaning, date) not in positions]:
            raise InputError(
                f"--index {name} needs {' and '.join(missing)}, and no band used from {scene} "
                "is known as that; add it to --bands, or name the bands with --band-names."
            )
        used = tuple(positions[meaning, date] for meaning in _NEEDS[name])
        first = bands[used[0]]
        scaled = "reflectance" in (first.unit or "") or (first.scale != 1 and not first.alias)
        if name in ("savi", "evi") and not scaled:
            raise InputError(
                f"--index {name} needs reflectance, and {scene} declares none; use ndvi."
            )
        return Index(name, used)

    dates = sorted({band.date for band in bands if not band.radar} - {0}) or [0]
    return tuple(index_of(name, date) for date in dates for name in dict.fromkeys(names))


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
