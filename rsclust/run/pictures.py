"""Small copies of a map and of the imagery on its ground, for the pages."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, Self

import numpy as np

from rsclust.core.bands import display_bands
from rsclust.core.block import Block, physical_values
from rsclust.core.colours import stretch, stretch_limits
from rsclust.core.errors import OverlapError
from rsclust.core.grid import Grid, Window, part_of
from rsclust.core.legend import MAX_CODE, Legend
from rsclust.core.polarimetry import matrix_dates
from rsclust.core.workers import Workers
from rsclust.formats.vector.digests import input_files
from rsclust.readers.find import find_sources
from rsclust.report.maps import Pictures
from rsclust.scenes.blocks import Engine
from rsclust.scenes.cell_area import cell_sides
from rsclust.scenes.class_map import ClassMap, load_map
from rsclust.scenes.grids import lattices
from rsclust.scenes.load import open_scene
from rsclust.scenes.request import Request
from rsclust.scenes.resample import Resampled, Shifted, placed
from rsclust.scenes.scene import Scene
from rsclust.settings.job import Job
from rsclust.settings.maps import Backdrop

# More than a screen shows at once, in a page that can still be mailed. Imagery is held as floats
# until its stretch is known, so it gets fewer.
_MAP_PIXELS, IMAGERY_PIXELS = 1600 * 1600, 900 * 900
# JPEG ends at 65,500 pixels a side, and some browsers at half of that.
_LONGEST_SIDE = 32_000
_STRETCHED_AT_ONCE = 1 << 15


class Thumbnail:
    """The chosen planes and the codes of every `step`-th pixel each way, within `window`.

    Those of a scene's windows add up to the scene's.
    """

    def __init__(
        self, grid: Grid, pixels: int, planes: Sequence[int], legend: Legend, window: Window
    ) -> None:
        step = max(np.sqrt(grid.window.size / pixels), max(grid.window.shape) / _LONGEST_SIDE)
        self.grid, self.step = grid, max(1, int(np.ceil(step)))
        self._pixels, self._planes, self._legend = pixels, list(planes), legend
        self._kept = self._shrunk(window)
        self.values = np.zeros((len(planes), *self._kept.shape), np.float32)
        self.codes = np.full(self._kept.shape, legend.nodata, np.uint16)

    @classmethod
    def of_map(cls, grid: Grid, nodata: int | None, window: Window, codes: Any = None) -> Self:
        """For a map alone, whose classes need not be known yet."""
        thumbnail = cls(grid, _MAP_PIXELS, [], Legend((), nodata), window)
        return thumbnail if codes is None else thumbnail.add(window, codes)

    def _shrunk(self, window: Window) -> Window:
        edges = window.top, window.left, window.bottom, window.right
        top, left, bottom, right = (-(-edge // self.step) for edge in edges)
        return Window(top, left, bottom - top, right - left)

    def add(self, window: Window, codes: np.ndarray, planes: np.ndarray | None = None) -> Self:
        step, here = self.step, self._shrunk(window).within(self._kept)
        taken = np.s_[..., -window.top % step :: step, -window.left % step :: step]
        self.codes[here] = codes[taken]
        if planes is not None:
            self.values[here] = planes[taken][self._planes]
        return self

    def __iadd__(self, part: "Thumbnail") -> "Thumbnail":
        """Where the part is nodata, what was added before shows through."""
        whole = self
        if self._kept != self._shrunk(self.grid.window):
            whole = Thumbnail(self.grid, self._pixels, self._planes, self._legend, self.grid.window)
            whole += self
        here = part._kept.within(whole._kept)
        np.copyto(whole.codes[here], part.codes, where=part.codes != part._legend.nodata)
        whole.values[here] = part.values
        return whole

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


_READ_SIDE = 512


def _open(path: str) -> Scene:
    return open_scene(find_sources(path), Request())


def files_read(job: Job) -> list[str]:
    """The files behind a job's settings, which no output may replace. Asking also refuses bad
    `--imagery` before any long work."""
    if (imagery := job[Backdrop].imagery) is None:
        return input_files(job)
    with _open(imagery) as scene:
        return [*input_files(job), *scene.files()]


def pictures_with(imagery: str | None, thumbnail: Thumbnail, workers: Workers) -> Pictures:
    """The map's picture, with that of any imagery on the same ground."""
    pictures = thumbnail.pictures()
    if imagery is None:
        return pictures
    with _open(imagery) as scene:
        planes, valid = _sampled(scene, thumbnail, workers)
        if not valid.any():
            raise OverlapError(
                f"--imagery {scene.name} has no valid pixel on the map's ground; give a scene "
                "that covers the map, or leave it out."
            )
        if matrix_dates(scene.bands) or scene.bands[0].radar:
            planes = np.sqrt(planes.clip(0))
    return pictures._replace(imagery=stretched(planes, valid))


def folder_pictures(
    maps: Sequence[tuple[str, Grid]], imagery: str | None, engine: Engine
) -> Pictures:
    """A batch's largest mosaic. Its maps are read back, since earlier runs may have made some."""
    grids = [grid for _, grid in maps]
    members, windows = next(iter(lattices(grids)), ([0], [grids[0].window]))
    whole = reduce(Window.union, windows)
    grid = part_of(grids[members[0]], whole)
    thumbnail = Thumbnail.of_map(grid, MAX_CODE + 1, grid.window)

    def shrink(raster: ClassMap, extent: Window, window: Window, block: Block) -> Thumbnail:
        window = window.moved(extent.top - whole.top, extent.left - whole.left)
        return Thumbnail.of_map(grid, raster.missing, window, raster.codes(block))

    # The first map goes on top, as it does in the totals.
    for number, extent in reversed(list(zip(members, windows, strict=True))):
        with load_map(maps[number][0]) as raster:
            for _, part in engine.map_blocks("Drawing", raster, partial(shrink, raster, extent)):
                thumbnail += part
    pictures = pictures_with(imagery, thumbnail, engine)
    if len(members) == len(maps):
        return pictures
    remark = f"It shows {len(members):,} of the {len(maps):,} maps; the others lie on other grids."
    return pictures._replace(remarks=(remark,))


def _sampled(scene: Scene, thumbnail: Thumbnail, workers: Workers) -> tuple[np.ndarray, np.ndarray]:
    """The display bands under the thumbnail's pixels, and where they are valid."""
    grid, step, whole = thumbnail.grid, thumbnail.step, Window(0, 0, *thumbnail.codes.shape)
    if not (grid.transform and scene.grid.is_placed):
        # Such a grid cannot be coarsened, so the scene is put on the map's own pixels first.
        scene = placed(scene, Scene("the map", grid, [], scene.dtype, (1, 1)))
        grid = Grid(grid.height, grid.width)
        scene = Shifted(scene, grid, 0, 0)
    # Cells that are centred on the pixels which the thumbnail kept.
    start = (1 - step) / 2
    a, b, c, d, e, f = grid.transform or (1, 0, 0, 0, 1, 0)
    cells = a * step, b * step, c + (a + b) * start, d * step, e * step, f + (d + e) * start
    coarse = Resampled(scene, Grid(*whole.shape, cells, grid.crs))
    shown = list(display_bands(scene.bands))
    planes, valid = np.zeros((3, *whole.shape), np.float32), np.zeros(whole.shape, bool)

    def read(window: Window) -> None:
        block = coarse.read(window)
        planes[window.within(whole)] = physical_values(block, scene.bands)[shown]
        valid[window.within(whole)] = block.valid

    side = int(np.clip(_READ_SIDE / coarse.source_pixels_a_side, 16, _READ_SIDE))
    list(workers.map(read, [tile.overlap(whole) for tile in whole.tiles(side, side)]))
    return planes, valid
