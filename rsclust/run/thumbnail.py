"""Small copies of a scene and its map, collected from the blocks as they pass."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rsclust.core.colours import stretch, stretch_limits
from rsclust.core.grid import Grid, Window
from rsclust.core.legend import Legend
from rsclust.report.records import Pictures
from rsclust.scenes.cell_area import cell_sides

# More than a screen shows at once, in a page that can still be mailed. Imagery is held as floats
# until its stretch is known, so it gets fewer.
_MAP_PIXELS, IMAGERY_PIXELS = 1600 * 1600, 900 * 900
# JPEG ends at 65,500 pixels a side, and some browsers at half of that.
_LONGEST_SIDE = 32_000
_STRETCHED_AT_ONCE = 1 << 15


class Thumbnail:
    """The chosen planes and the codes of every `step`-th pixel each way. Threads may add at once."""

    def __init__(self, grid: Grid, pixels: int, planes: Sequence[int], legend: Legend) -> None:
        step = max(np.sqrt(grid.window.size / pixels), max(grid.window.shape) / _LONGEST_SIDE)
        self.grid, self.step = grid, max(1, int(np.ceil(step)))
        shape = -(-grid.height // self.step), -(-grid.width // self.step)
        self._planes, self._legend = list(planes), legend
        self.values = np.zeros((len(planes), *shape), np.float32)
        self.codes = np.full(shape, legend.nodata, np.uint16)

    @classmethod
    def of_map(cls, grid: Grid, nodata: int | None) -> "Thumbnail":
        """For a map alone, whose classes need not be known yet."""
        return cls(grid, _MAP_PIXELS, [], Legend((), nodata))

    def _places(self, window: Window, codes: np.ndarray) -> tuple[Any, Any]:
        """The indices of a window's kept pixels in its block, and here."""
        step = self.step
        taken = np.s_[..., -window.top % step :: step, -window.left % step :: step]
        top, left = -(-window.top // step), -(-window.left // step)
        return taken, Window(top, left, *codes[taken].shape).within(Window(0, 0, *self.codes.shape))

    def add(self, window: Window, planes: np.ndarray, codes: np.ndarray) -> None:
        taken, placed = self._places(window, codes)
        self.values[placed], self.codes[placed] = planes[taken][self._planes], codes[taken]

    def add_codes(self, window: Window, codes: np.ndarray, missing: int | None = None) -> None:
        """Where the block is `missing`, what was added before shows through."""
        taken, placed = self._places(window, codes)
        kept = codes[taken]
        np.copyto(self.codes[placed], kept, "unsafe", missing is None or kept != missing)

    def pixels(self) -> tuple[np.ndarray, np.ndarray]:
        """The values (planes, pixels) of valid pixels, and their classes' positions in the legend."""
        valid = self.codes != self._legend.nodata
        classes = np.searchsorted(self._legend.codes, self.codes[valid])
        return np.ascontiguousarray(self.values[:, valid]), classes

    def pictures(self, title: str = "Imagery", imagery: "Thumbnail | None" = None) -> Pictures:
        """This map, with the three planes of a coarser thumbnail as red, green and blue."""
        sides = cell_sides(self.grid)
        metres = None if sides is None else sides * self.step
        pictures = Pictures(None, self.codes, None, title, self.step, metres)
        if imagery is None:
            return pictures
        shown = stretched(imagery.values, imagery.codes != imagery._legend.nodata)
        return pictures._replace(imagery=shown, imagery_pixel=imagery.step / self.step)


def stretched(planes: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Three planes as a picture (rows, columns, 3), which is white where they are not valid."""
    rgb, known = planes.reshape(3, -1), valid.ravel()
    shown = np.full((known.size, 3), 255, np.uint8)
    if count := np.count_nonzero(known):
        stride = 7 if count > 10_000 else 1
        spread = np.flatnonzero(known[::stride]) * stride
        limits = stretch_limits(
            rgb[:, spread[:: 1 + len(spread) // 20_000] if len(spread) else known]
        )
        for start in range(0, known.size, _STRETCHED_AT_ONCE):
            part = slice(start, start + _STRETCHED_AT_ONCE)
            levels = stretch(np.where(known[part], rgb[:, part], 0), limits) * 255
            for channel, level in enumerate(levels.astype(np.uint8) | ~known[part] * np.uint8(255)):
                shown[part, channel] = level
    return shown.reshape(*valid.shape, 3)
