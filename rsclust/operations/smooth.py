"""`smooth`: a majority filter, then a sieve."""

from functools import partial
from typing import Any

import numpy as np

from rsclust.core.block import Block, can_hold
from rsclust.core.grid import Window
from rsclust.core.legend import Legend
from rsclust.formats.raster.class_names import MODEL_TAG, SMOOTHED_TAG
from rsclust.formats.raster.geotiff import OutputLayout
from rsclust.formats.vector.digests import digest
from rsclust.kernels.box import majority
from rsclust.kernels.jit import load_linker_in_background
from rsclust.operations.editing import Edit, Editor
from rsclust.operations.sieve_large import LargeSieve
from rsclust.operations.sieve_small import MOST_PIXELS, sieved
from rsclust.readers.source import Inputs
from rsclust.run.operation import Prepared, Work
from rsclust.run.runner import run
from rsclust.run.tally import count_values
from rsclust.scenes.class_map import ClassMap
from rsclust.scenes.pool import ScenePool
from rsclust.scenes.scene import Scene
from rsclust.settings.job import Job
from rsclust.settings.maps import Smoothing

# How far a small sieve may look into neighbouring tiles; it goes only as far as it must.
_SIEVE_REACH = 2048


def smooth(maps: Inputs, job: Job) -> Any:
    return run(Smooth(job), maps)


class Smooth(Edit):
    name = "smooth"

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        load_linker_in_background()
        self.change = settings = job[Smoothing]
        self._radius = (settings.majority or 1) // 2
        self._sieve: int | LargeSieve = 0

    def prepare(self, pool: ScenePool) -> Prepared:
        self._pool, settings, radius = pool, self.job[Smoothing], self._radius
        prepared = super().prepare(pool)
        # A sieve reads what it needs by itself.
        if isinstance(self._sieve, LargeSieve):
            self.notes += self._sieve.warnings
            state = self._sieve.solve(partial(_read, radius, self._legend), pool.engine)
            return prepared._replace(options=digest((prepared.options, state)))
        if isinstance(settings.sieve, str):
            prepared = prepared._replace(options=digest((prepared.options, self._sieve)))
        # A folder's fingerprints list the tiles in reach, so changing this would redo them.
        beyond = _SIEVE_REACH + min(48, 2 * self._sieve + 2) if self._sieve else 0
        return prepared._replace(halo=0 if self._sieve else radius, reach=radius + beyond)

    def editor(self, first: ClassMap, legend: Legend, fills: list[float]) -> Editor:
        self._legend, settings = legend, self.job[Smoothing]
        if isinstance(settings.sieve, str) or (settings.sieve or 0) > MOST_PIXELS:
            large = LargeSieve(settings, self._pool, self.open, self.unreadable)
            self._sieve = large.small_size() or large
        else:
            self._sieve = settings.sieve or 0
        return partial(_smoothing, self._radius, self._sieve, settings.connectivity, fills)


def _smoothing(
    radius: int,
    sieve: int | LargeSieve,
    connectivity: int,
    fills: list[float],
    raster: ClassMap,
    scene: Scene,
    legend: Legend,
) -> Work:
    layouts = [_layout(raster, legend, fills)]
    if isinstance(sieve, LargeSieve):
        return Work(layouts, lambda window, block: ([sieve.codes(raster, window, block)], {}))
    if not sieve:
        return Work(layouts, lambda _, block: ([_filtered(radius, legend, raster, block)], {}))
    read = partial(_read, radius, legend, raster, scene)
    result = sieved(read, scene.grid.window, raster.dtype, raster.missing, sieve, connectivity)
    return Work(layouts, lambda window, _: ([result(window)], {}))


def _read(
    radius: int, legend: Legend, raster: ClassMap, scene: Scene, window: Window
) -> np.ndarray:
    return _filtered(radius, legend, raster, scene.read(window.grown(radius)))


def _filtered(radius: int, legend: Legend, raster: ClassMap, block: Block) -> np.ndarray:
    codes = raster.codes(block)
    if not radius:
        return codes
    classes = np.array(legend.codes)
    if len(classes) > 24:
        classes = classes[count_values(codes, np.iinfo(codes.dtype).max + 1)[classes] > 0]
    return majority(codes, classes, 2 * radius + 1, raster.missing)


def _layout(raster: ClassMap, legend: Legend, fills: list[float]) -> OutputLayout:
    """The map's own type and nodata. Where none is declared, its fill becomes that."""
    nodata, dtype = raster.nodata, raster.stored_dtype
    if nodata is None:
        nodata = next((value for value in fills if can_hold(dtype, value)), None)
    if nodata is None and raster.has_gaps:
        nodata, dtype = raster.missing, raster.dtype
    tags = raster.tags | ({SMOOTHED_TAG: "yes"} if MODEL_TAG in raster.tags else {})
    return OutputLayout(["class"], str(dtype), nodata, tags, legend)
