"""Applying a model to the blocks of one scene, while keeping small copies of what passes."""

import itertools

import numpy as np

from rsclust.core.bands import display_bands
from rsclust.core.block import Block, trim
from rsclust.core.grid import Window
from rsclust.core.polarimetry import matrix_of
from rsclust.fitting.check_points import Revisit
from rsclust.fitting.poor_fit import Judge
from rsclust.formats.raster.class_names import CLUSTERS_TAG
from rsclust.formats.raster.geotiff import Layout
from rsclust.kernels.packing import paste_layers
from rsclust.model.model import Model
from rsclust.report.batch import TileRecord
from rsclust.report.records import ModelFit, Pictures
from rsclust.run.operation import Work
from rsclust.run.thumbnail import IMAGERY_PIXELS, Thumbnail
from rsclust.scenes.blocks import slabs
from rsclust.scenes.scene import Scene

# Few pixels tell how well a scene fits; its own report wants more, and a picture.
JUDGED_PIXELS, _DESCRIBED_PIXELS = 2048, 32_768


class Labelling(Work):
    """`layers` says whether memberships, and whether confidence, follow the map. A scene has a `judge`
    unless the model was fitted on it alone, and then it may fill in the model's `own_points`."""

    def __init__(
        self,
        scene: Scene,
        model: Model,
        layout: Layout,
        layers: tuple[bool, bool],
        judge: Judge | None,
        detailed: bool,
        own_points: Revisit | None,
    ) -> None:
        self._scene, self._model, self._layers, self._judge = scene, model, layers, judge
        self._revisit = judge.points.on(scene.grid) if judge else own_points
        names, spectrum = [entry.name for entry in model.legend.classes], model.recipe.spectrum
        tags = {key: text for key, text in layout.tags.items() if key != CLUSTERS_TAG}
        floats = [Layout.of_floats(bands, tags) for bands in (names, ["confidence"])]
        self.layouts = [layout, *itertools.compress(floats, layers)]
        # Memberships count twice, as they are slow to write and so the queue of blocks stays full.
        self.pixel_bytes = max(1, 8 * len(names) * layers[0] + 4 * layers[1])
        self.model_fit: ModelFit | None = None
        every = range(len(spectrum))
        wanted = [
            (JUDGED_PIXELS, every),
            (_DESCRIBED_PIXELS, every),
            (IMAGERY_PIXELS, display_bands(spectrum)),
        ]
        self._thumbnails = [
            Thumbnail(scene.grid, *each, model.legend) for each in wanted[: 3 if detailed else 1]
        ]
        self._map = Thumbnail.of_map(scene.grid, model.legend.nodata) if detailed else None

    def compute(self, window: Window, block: Block) -> list[np.ndarray]:
        model, halo, soft = self._model, self._model.halo, any(self._layers)
        codes = np.full(window.shape, model.legend.nodata, model.legend.dtype)
        depths = len(model.legend.classes) * self._layers[0], int(self._layers[1])
        shares, margins = (np.empty((depth, *window.shape), np.float32) for depth in depths)
        for slab in slabs(window, model.floats_per_pixel(soft), halo):
            part = block.cut(slab.grown(halo), window.grown(halo))
            if trim(part.status, halo).min() > 0:
                shares[slab.within(window)] = margins[slab.within(window)] = np.nan
                continue
            labelled = model.classify(
                part, self._scene.bands, soft, (slab.top - halo, slab.left - halo)
            )
            codes[slab.within(window)] = labelled.codes
            if soft and labelled.memberships is not None:
                valid = labelled.codes != model.legend.nodata
                corner = slab.top - window.top, slab.left - window.left
                found = np.ascontiguousarray(labelled.memberships, np.float32)
                paste_layers(found, valid, *corner, shares, margins)
            for thumbnail in self._thumbnails[1:]:
                thumbnail.add(slab, labelled.measured.pixels, labelled.codes)
            judged = labelled.codes
            if model.drops:  # Dropped ground also tells how well the imagery fits.
                judged = np.where(labelled.measured.valid, model.legend.codes[0], judged)
            self._thumbnails[0].add(slab, labelled.measured.pixels, judged)
            if self._revisit:
                self._revisit.add(slab, labelled.measured, labelled.codes)
            del labelled  # Or the next slab's planes would come on top of these.
        if self._map:
            self._map.add_codes(window, codes)
        return [codes, *itertools.compress([shares, margins], self._layers)]

    def finish(self, record: TileRecord) -> None:
        spectra = self._thumbnails[0].pixels()[0]
        if self._judge and self._revisit and spectra.size:
            fit = self._judge.model_fit(self._scene, spectra, self._revisit.pairs())
            self.model_fit = record.model_fit = fit

    def spread(self) -> tuple[np.ndarray, np.ndarray]:
        """The spectra and classes of an even spread of valid pixels."""
        return self._thumbnails[1].pixels()

    def pictures(self) -> Pictures:
        title = "Pauli image" if matrix_of(self._model.recipe.bands) == "T3" else "Imagery"
        assert self._map
        return self._map.pictures(title, self._thumbnails[2])
