"""Small copies of a map and of the imagery on its ground, for the pages."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from rsclust.core.bands import Band, display_bands
from rsclust.core.block import physical_values
from rsclust.core.colours import stretch, stretch_limits
from rsclust.core.errors import OverlapError
from rsclust.core.grid import Grid, Window
from rsclust.core.legend import Legend
from rsclust.core.polarimetry import matrix_dates, matrix_of
from rsclust.core.workers import Workers
from rsclust.formats.vector.digests import input_files
from rsclust.readers.find import find_sources
from rsclust.report.viewer import Layer, Pictures
from rsclust.scenes.cell_area import cell_sides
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
_PLAIN_NAMES = {
    "nir": "near infrared",
    "swir1": "shortwave infrared 1",
    "swir2": "shortwave infrared 2",
}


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
    def of_map(
        cls, grid: Grid, nodata: int | None, window: Window, codes: Any = None, among: int = 1
    ) -> Self:
        """For a map alone, whose classes need not be known yet. One `among` several that will share
        a picture is smaller."""
        pixels = min(_MAP_PIXELS, max(1, 3 * _MAP_PIXELS // (2 * among)))
        thumbnail = cls(grid, pixels, [], Legend((), nodata), window)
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

    def paste(self, part: "Thumbnail", extent: Window) -> None:
        """Draw the whole thumbnail of a map that lies at `extent`, except where it is nodata."""
        kept = self._shrunk(extent)
        rows = (np.arange(kept.top, kept.bottom) * self.step - extent.top) // part.step
        columns = (np.arange(kept.left, kept.right) * self.step - extent.left) // part.step
        codes = part.codes.take(rows, axis=0).take(columns, axis=1)
        np.copyto(self.codes[kept.within(self._kept)], codes, where=codes != part._legend.nodata)

    def pixels(self) -> tuple[np.ndarray, np.ndarray]:
        """The values (planes, pixels) of valid pixels, and their classes' positions in the legend."""
        valid = self.codes != self._legend.nodata
        classes = np.searchsorted(self._legend.codes, self.codes[valid])
        return np.ascontiguousarray(self.values[:, valid]), classes

    def pictures(self, *layers: Layer) -> Pictures:
        sides = cell_sides(self.grid)
        metres = None if sides is None else sides * self.step
        return Pictures(self.codes, layers, grid=self.grid, step=self.step, pixel_metres=metres)

    def imagery(
        self, bands: Sequence[Band], map_step: int, first: int = 0, guides: Sequence[int] = ()
    ) -> Layer:
        """Three planes, from the `first`, which hold the display bands of `bands`. Any ground with
        the codes of the `guides` alone sets the stretch."""
        planes, valid = self.values[first : first + 3], self.codes != self._legend.nodata
        guiding = np.isin(self.codes, guides) if guides else valid
        shown = stretched(planes, valid, guiding if guiding.any() else valid)
        return Layer("Imagery", shown, colours_text(bands), pixel=self.step / map_step)


def colours_text(bands: Sequence[Band]) -> str:
    """What the colours of the display bands mean."""
    shown = [bands[n] for n in display_bands(bands)]
    meanings = [band.meaning for band in shown]
    names = [_PLAIN_NAMES.get(band.meaning or "", band.label) for band in shown]
    names = [f"band {name}" if name.isdecimal() else name for name in names]
    if meanings == ["red", "green", "blue"]:
        return "The imagery is in natural colour."
    if meanings == ["nir", "red", "green"]:
        return "The imagery is in false colour: it shows near infrared as red, so plants look red."
    if matrix_of(bands) == "T3":
        return (
            "The imagery is radar in false (Pauli) colour: smooth ground and water look blue or "
            "black, plants green, and buildings red or white."
        )
    radar = " It is radar, in which calm water is dark." * bool(bands[0].radar)
    if len({*shown}) == 1:
        return f"The imagery is one band, in shades of grey.{radar}"
    if shown[0] == shown[1]:
        return f"The imagery is in false colour, with {names[0]} as yellow and {names[2]} as blue.{radar}"
    channels = f"{names[0]} as red, {names[1]} as green and {names[2]} as blue"
    return f"The imagery shows {channels}, so its colours may not be natural.{radar}"


def stretched(planes: np.ndarray, valid: np.ndarray, guiding: np.ndarray) -> np.ndarray:
    """Three planes as a picture (rows, columns, 3), which is white where they are not valid. The
    `guiding` pixels set the stretch."""
    rgb, known, guiding = planes.reshape(3, -1), valid.ravel(), guiding.ravel()
    shown = np.full((known.size, 3), 255, np.uint8)
    if count := np.count_nonzero(guiding):
        stride = 7 if count > 10_000 else 1
        spread = np.flatnonzero(guiding[::stride]) * stride
        limits = stretch_limits(
            rgb[:, spread[:: 1 + len(spread) // 20_000] if len(spread) else guiding]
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
        layer = Layer("Imagery", stretched(planes, valid, valid), colours_text(scene.bands))
    return pictures._replace(layers=[layer])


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
