"""`change` on two images: IR-MAD for optical pairs, and the log-ratio for radar."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rsclust.core.bands import display_bands
from rsclust.core.block import Block, trim
from rsclust.core.change import CHANGE, NO_CHANGE, unchanged_tag
from rsclust.core.errors import Caution, InputError
from rsclust.core.grid import Window
from rsclust.core.legend import Legend, MapClass
from rsclust.core.workers import Workers
from rsclust.fitting.change import ChangeFit, fit_log_ratio, fit_mad, has_speckle
from rsclust.fitting.opening import reading_state
from rsclust.formats.raster.geotiff import Layout
from rsclust.formats.vector.digests import digest
from rsclust.kernels.jit import load_linker_in_background
from rsclust.operations.pairing import TwoDates
from rsclust.readers.source import Source
from rsclust.report.records import Pictures
from rsclust.run.operation import Outcome, Work
from rsclust.run.thumbnail import IMAGERY_PIXELS, Thumbnail
from rsclust.scenes.fill.planned import list_values
from rsclust.scenes.load import open_scene
from rsclust.scenes.pairs import Pair, is_radar, with_paired_bands
from rsclust.scenes.pool import ScenePool
from rsclust.scenes.request import Request
from rsclust.scenes.scene import Scene
from rsclust.settings.job import Job
from rsclust.settings.maps import Change

_QUIET = MapClass(1, NO_CHANGE, "#e3e0d8")
_LEGENDS = {
    "irmad": Legend((_QUIET, MapClass(2, CHANGE, "#d7301f"))),
    "log-ratio": Legend(
        (_QUIET, MapClass(2, "darker", "#2166ac"), MapClass(3, "brighter", "#e66101"))
    ),
}
_WINDOWS = {"irmad": 3, "log-ratio": 5}
_MAGNITUDES = {"irmad": "IR-MAD magnitude", "log-ratio": "log-ratio (dB)"}


class ImageChange(TwoDates):
    """Each pair is fitted by itself, since the tiles of a batch may be of different dates."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        load_linker_in_background()
        self._settings = settings = job[Change]
        self.name = settings.method or "change"
        self.layers = [*filter(None, [settings.magnitude])]
        self.options = reading_state(self.reading, self.layers)
        self._fit: ChangeFit | None = None

    def open_date(self, sources: Sequence[Source]) -> Scene:
        """In 8-bit radar pictures 0 is merely dark, though elsewhere backscatter of 0 is nodata."""
        reading = self.reading
        scene = open_scene(sources, Request(reading))
        if self._settings.method == "irmad" or reading.radar == "db" or not _is_picture(scene):
            return scene
        if reading.radar:
            reading = reading.changed(radar=None)
        # Only a map projection leaves a collar, and a file that declares nodata has said what it is.
        declared = any(getattr(_stored(scene), "missing_values", ())) or reading.nodata
        doubted = None if scene.grid.crs or declared else list_values(scene.plan.fill.values)
        if doubted:
            reading = reading.changed(no_fill_search=True)
        if reading != self.reading:
            scene.close()
            scene = open_scene(sources, Request(reading))
        if doubted:
            scene.notes.append(f"{scene.name} has areas of {doubted}, kept as data; see --nodata.")
        return scene

    def pair(self, before: Scene, after: Scene) -> Scene:
        return Pair(*with_paired_bands(before, after, bool(self.reading.bands)))

    def prepare(self, scenes: ScenePool) -> None:
        self.name = self._settings.method or self._choose_method(scenes)
        window = self._settings.window or _WINDOWS[self.name]
        self.identity, self.halo = (
            digest((self.name, window, self._settings.threshold)),
            window // 2,
        )
        self.layout = Layout.of_map(_LEGENDS[self.name], unchanged_tag([1]))
        if scenes[0].held:
            with scenes[0].open(self.open) as pair:
                self._fit = self._fitted(pair, scenes.engine)
        else:
            self.notes.append("Each pair of tiles is fitted by itself; for one fit, give mosaics.")

    def _choose_method(self, scenes: ScenePool) -> str:
        """By the first pair that opens and holds something."""
        failures = []
        for ref in scenes:
            try:
                with ref.open(self.open) as pair:
                    assert isinstance(pair, Pair)
                    if ref is scenes[-1] or not (
                        pair.before.plan.is_blank or pair.after.plan.is_blank
                    ):
                        method, why = self._method_for(pair)
                        self.notes.append(f"--method {method} was chosen, {why}.")
                        return method
            except InputError as error:
                failures.append(error)
        raise failures[0]

    def _method_for(self, pair: Pair) -> tuple[str, str]:
        if self._is_radar(pair):
            return "log-ratio", "as the images are radar"
        if len(pair.bands) > 2 or any(band.meaning for band in pair.bands):
            return "irmad", "as nothing marks the images as radar"
        if has_speckle(pair):
            return "log-ratio", "as the one band has noise like radar speckle; --method overrides"
        return "irmad", "as the one band shows no speckle; if it is radar, add --radar"

    def _is_radar(self, pair: Pair) -> bool:
        return bool(self.reading.radar) or is_radar(pair.bands[0])

    def _fitted(self, pair: Scene, workers: Workers) -> ChangeFit:
        assert isinstance(pair, Pair)
        window, threshold, radar = 2 * self.halo + 1, self._settings.threshold, self._is_radar(pair)
        pair.keep_decoded(True)
        if self.name == "irmad":
            fit = fit_mad(pair, window, threshold, workers)
            if radar:
                doubt = (
                    f"IR-MAD takes the speckle of {pair.name} for change; try --method log-ratio."
                )
                fit.notes.append(Caution(doubt))
        elif not radar and any(band.meaning for band in pair.bands):
            raise InputError(f"The log-ratio is for radar, unlike {pair.name}; use --method irmad.")
        else:
            fit = fit_log_ratio(pair, window, threshold, self.reading.radar == "amplitude", workers)
            if not radar:
                fit.notes.append("The decibels are for power; --radar amplitude doubles them.")
        pair.keep_decoded(False)
        return fit

    def begin(self, scene: Scene, own: Scene, detailed: bool) -> Work:
        fit = self._fit or self._fitted(own, Workers())
        own.notes += fit.notes
        if not detailed:
            own.notes.append(f"The threshold for {own.name} is {fit.threshold:.4g}.")
        layouts = [
            self.layout,
            *(Layout.of_floats([_MAGNITUDES[self.name]], {}) for _ in self.layers),
        ]
        return _Thresholding(scene, fit, layouts, detailed)

    def figures(self, outcome: Outcome) -> dict[str, Any]:
        assert isinstance(outcome.work, _Thresholding)
        fit = outcome.work.fit
        return {"threshold": fit.threshold, "window": fit.magnitude.window, **fit.figures}

    def pictures(self, outcome: Outcome) -> Pictures | None:
        assert isinstance(outcome.work, _Thresholding) and outcome.work.picture and outcome.work.map
        picture = outcome.work.picture
        if is_radar(outcome.scene.bands[0]):
            picture.values = np.sqrt(picture.values.clip(0))
        return outcome.work.map.pictures("After", picture)


def _stored(scene: Scene) -> Scene:
    return _stored(scene.parts[0]) if scene.parts else scene


def _is_picture(scene: Scene) -> bool:
    """Whether it is one 8-bit band of which the file says nothing."""
    return len(scene.bands) == 1 and _stored(scene).dtype == np.uint8 and not scene.bands[0].meaning


class _Thresholding(Work):
    def __init__(self, pair: Scene, fit: ChangeFit, layouts: list[Layout], detailed: bool) -> None:
        self._bands, self.fit, self.layouts = pair.bands, fit, layouts
        self.pixel_bytes = 4 * len(layouts)
        half, legend = len(pair.bands) // 2, layouts[0].legend
        assert legend
        self._signed = len(legend.classes) > 2
        shown = [half + n for n in display_bands(pair.bands[half:])]
        self.picture = Thumbnail(pair.grid, IMAGERY_PIXELS, shown, legend) if detailed else None
        self.map = Thumbnail.of_map(pair.grid, legend.nodata) if detailed else None

    def compute(self, window: Window, block: Block) -> list[np.ndarray]:
        measured = self.fit.magnitude.measure(block, self._bands)
        magnitude, valid, threshold = measured.pixels[0], measured.valid, self.fit.threshold
        codes = (magnitude > threshold).view(np.uint8)
        if self._signed:
            codes = codes * np.uint8(2) + (magnitude < -threshold)
        codes = (codes + np.uint8(1)) * valid
        if self.picture and self.map:
            self.map.add_codes(window, codes)
            self.picture.add(window, trim(block.pixels, self.fit.magnitude.halo), codes)
        return [codes, *(np.where(valid, magnitude, np.nan)[None] for _ in self.layouts[1:])]
