"""`decompose`: three bands that describe a PolSAR scene's scattering."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from rsclust.core.block import Block
from rsclust.core.errors import Note, UnsuitableError
from rsclust.core.grid import Window
from rsclust.core.polarimetry import MECHANISMS, matrix_of
from rsclust.features import scattering
from rsclust.features.recipe import Recipe
from rsclust.features.scattering import SpeckleFilter
from rsclust.fitting.opening import reading_state, require_polsar
from rsclust.formats.raster.geotiff import OutputLayout
from rsclust.formats.vector.digests import digest
from rsclust.kernels.jit import load_linker_in_background
from rsclust.readers.source import Inputs
from rsclust.run.operation import Counts, Operation, Prepared, Work, Written
from rsclust.run.runner import run
from rsclust.scenes.blocks import slabs
from rsclust.scenes.load import open_scene
from rsclust.scenes.pool import ScenePool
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
    return run(Decompose(job), inputs)


class Decompose(Operation):
    name = "decompose"

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.open = partial(open_scene, request=Request(job[Reading]))
        self._speckle = SpeckleFilter.of(job[Decomposition])
        self.notes += self._speckle.notes

    def prepare(self, pool: ScenePool) -> Prepared:
        settings, speckle, halo = self.job[Decomposition], self._speckle, self._speckle.window // 2
        layout = OutputLayout.of_floats(
            _DECOMPOSITIONS[settings.method][1], {}, not settings.uncompressed
        )
        begin = partial(_decomposing, settings.method, speckle, layout)
        identity = digest((settings.changed(filter=speckle.kind),))
        options = reading_state(self.job[Reading])
        return self.prepared(begin, layout, identity, options, halo=halo)

    def report(self, written: Written) -> dict[str, Any]:
        return {
            "raster": written.record.output,
            "method": self.job[Decomposition].method,
            "bands": list(written.prepared.layout.names),
            "valid_pixels": written.scene.grid.window.size - sum(written.summary.left_out.values()),
            "notes": written.summary.notes,
        }


def _decomposing(
    method: str,
    speckle: SpeckleFilter,
    layout: OutputLayout,
    scene: Scene,
    own: Scene,
    detailed: bool,
) -> Work:
    require_polsar(scene, "decompose")
    function = (
        _DECOMPOSITIONS[method][0] if matrix_of(own.bands) == "T3" else _dual_pol(method, own)
    )
    recipe, halo = Recipe(scene.bands, scene.plan.band_count, speckle=speckle), speckle.window // 2

    def compute(window: Window, block: Block) -> tuple[list[np.ndarray], Counts]:
        values = np.full((3, *window.shape), np.nan, np.float32)
        for slab in slabs(window, 36, halo):
            part = recipe.measure(block.cut(slab.grown(halo), window.grown(halo)), scene.bands)
            if (valid := part.valid).any():
                bands = function(part.pixels.reshape(len(part.pixels), -1)).reshape(3, *slab.shape)
                np.copyto(values[slab.within(window)], bands, where=valid.all() or valid)
        return [values], {}

    return Work([layout], compute, pixel_bytes=12)


def _dual_pol(method: str, scene: Scene) -> Callable[[np.ndarray], np.ndarray]:
    if matrix_of(scene.bands) != "C2":
        raise UnsuitableError(
            f"decompose needs the phase between channels, which {scene.name} lacks; give a T3, "
            "C3, S2 or C2 matrix."
        )
    if method != "h-a-alpha":
        raise UnsuitableError(
            f"--method {method} needs quad-pol data and {scene.name} is dual-pol (C2); "
            "use --method h-a-alpha."
        )
    said = "These are the dual-pol H, A and alpha, which do not compare with quad-pol values."
    scene.notes.append(Note(said, "dual-pol"))
    return scattering.dual_h_a_alpha
