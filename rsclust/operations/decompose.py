"""`decompose`: three bands that describe a PolSAR scene's scattering."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rsclust.core.block import Block
from rsclust.core.errors import InputError
from rsclust.core.grid import Window
from rsclust.core.polarimetry import MECHANISMS, matrix_of
from rsclust.features import scattering
from rsclust.features.recipe import Recipe
from rsclust.features.scattering import SpeckleFilter
from rsclust.fitting.opening import reading_state, require_polsar
from rsclust.formats.raster.geotiff import Layout
from rsclust.formats.vector.digests import digest
from rsclust.kernels.jit import load_linker_in_background
from rsclust.readers.source import Inputs, Source
from rsclust.run.operation import Operation, Outcome, Work
from rsclust.run.runner import run
from rsclust.scenes.blocks import slabs
from rsclust.scenes.load import open_scene
from rsclust.scenes.request import Request
from rsclust.scenes.scene import Scene
from rsclust.settings.fitting import Decomposition
from rsclust.settings.job import Job
from rsclust.settings.reading import Reading

_DECOMPOSITIONS: dict[str, tuple[Callable[[np.ndarray], np.ndarray], Sequence[str]]] = {
    "pauli": (scattering.pauli, ("dihedral (T22)", "volume (T33)", "surface (T11)")),
    "h-a-alpha": (scattering.h_a_alpha, ("H", "A", "alpha")),
    "freeman": (scattering.freeman, MECHANISMS),
}


def decompose(inputs: Inputs, job: Job) -> Any:
    load_linker_in_background()
    return run(Decompose(job[Reading], job[Decomposition]), inputs, job)


class Decompose(Operation):
    name = "decompose"

    def __init__(self, reading: Reading, settings: Decomposition) -> None:
        super().__init__()
        self._reading, self._method, self._speckle = (
            reading,
            settings.method,
            SpeckleFilter.of(settings),
        )
        self.identity = digest((settings.changed(filter=self._speckle.kind),))
        self.options, self.notes = reading_state(reading), self._speckle.notes
        self.halo = self.reach = self._speckle.window // 2
        self.layout = Layout.of_floats(
            _DECOMPOSITIONS[self._method][1], {}, not settings.uncompressed
        )

    def open(self, sources: Sequence[Source]) -> Scene:
        return open_scene(sources, Request(self._reading))

    def begin(self, scene: Scene, own: Scene, detailed: bool) -> Work:
        require_polsar(scene, self.name)
        function, halo = _DECOMPOSITIONS[self._method][0], self.halo
        if matrix_of(scene.bands) != "T3":
            function = self._dual_pol(own)
        recipe = Recipe(scene.bands, scene.plan.band_count, speckle=self._speckle)

        def decomposed(window: Window, block: Block) -> list[np.ndarray]:
            values = np.full((3, *window.shape), np.nan, np.float32)
            for slab in slabs(window, 36, halo):
                part = recipe.measure(block.cut(slab.grown(halo), window.grown(halo)), scene.bands)
                if (valid := part.valid).any():
                    planes = part.pixels.reshape(len(part.pixels), -1)
                    bands = function(planes).reshape(3, *slab.shape)
                    np.copyto(values[slab.within(window)], bands, where=valid.all() or valid)
            return [values]

        return Work([self.layout], decomposed, pixel_bytes=12)

    def _dual_pol(self, scene: Scene) -> Callable[[np.ndarray], np.ndarray]:
        if matrix_of(scene.bands) != "C2":
            raise InputError(
                f"decompose needs the phase between channels, which {scene.name} lacks; give a T3, "
                "C3, S2 or C2 matrix."
            )
        if self._method != "h-a-alpha":
            raise InputError(
                f"--method {self._method} needs quad-pol data and {scene.name} is dual-pol (C2); "
                "use --method h-a-alpha."
            )
        scene.notes.append(
            "These are the dual-pol H, A and alpha, which do not compare with quad-pol values."
        )
        return scattering.dual_h_a_alpha

    def report(self, outcome: Outcome) -> dict[str, Any]:
        return {
            "raster": outcome.name,
            "method": self._method,
            "bands": list(self.layout.names),
            "valid_pixels": outcome.scene.grid.window.size - sum(outcome.summary.left_out.values()),
            "notes": outcome.summary.notes,
        }
