"""`smooth`: a majority filter, then a sieve."""

from typing import Any

import numpy as np

from rsclust.core.block import Block, can_hold
from rsclust.core.grid import Window
from rsclust.core.legend import Legend
from rsclust.formats.raster.geotiff import Layout
from rsclust.kernels.box import majority
from rsclust.kernels.jit import load_linker_in_background
from rsclust.operations.editing import Edit
from rsclust.operations.sieving import sieved
from rsclust.readers.source import Inputs
from rsclust.run.operation import Work
from rsclust.run.tally import count_values
from rsclust.scenes.class_map import MODEL_TAG, SMOOTHED_TAG, ClassRaster
from rsclust.scenes.scene import Scene
from rsclust.settings.job import Job
from rsclust.settings.maps import Smoothing

# How far a sieve may look into neighbouring tiles; it goes only as far as it must.
_SIEVE_REACH = 2048


def smooth(maps: Inputs, job: Job) -> Any:
    return Smooth(job).run(maps, job)


class Smooth(Edit):
    name = "smooth"

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        load_linker_in_background()
        self.change = self._settings = settings = job[Smoothing]
        self._radius = self.reach = (settings.majority or 1) // 2
        # A sieve reads what it needs by itself.
        self.halo = 0 if settings.sieve else self._radius
        if settings.sieve:
            # A folder's fingerprints list the tiles in reach, so this stays as it was in 0.1.0.
            self.reach += _SIEVE_REACH + min(48, 2 * settings.sieve + 2)

    def edit(self, raster: ClassRaster, scene: Scene, legend: Legend) -> Work:
        settings, radius = self._settings, self._radius

        def filtered(block: Block) -> np.ndarray:
            codes = raster.codes(block)
            if not radius:
                return codes
            classes = np.array(legend.codes)
            if len(classes) > 24:
                classes = classes[count_values(codes, np.iinfo(codes.dtype).max + 1)[classes] > 0]
            return majority(codes, classes, 2 * radius + 1, raster.missing)

        layouts = [self._layout(raster, legend)]
        if not settings.sieve:
            return Work(layouts, lambda _, block: [filtered(block)])

        def read(window: Window) -> np.ndarray:
            return filtered(scene.read(window.grown(radius)))

        whole, limit = scene.grid.window, settings.sieve
        result = sieved(read, whole, raster.dtype, raster.missing, limit, settings.connectivity)
        return Work(layouts, lambda window, _: [result(window)])

    def _layout(self, raster: ClassRaster, legend: Legend) -> Layout:
        """The map's own type and nodata. Where none is declared, its fill becomes that."""
        nodata, dtype = raster.nodata, raster.stored_dtype
        if nodata is None:
            nodata = next((value for value in self.fills if can_hold(dtype, value)), None)
        if nodata is None and raster.has_mask:
            nodata, dtype = raster.missing, raster.dtype
        tags = raster.tags | ({SMOOTHED_TAG: "yes"} if MODEL_TAG in raster.tags else {})
        return Layout(["class"], str(dtype), nodata, tags, legend)
