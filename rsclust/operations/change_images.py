"""`change` on two images: IR-MAD for optical pairs, and the log-ratio for radar."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from rsclust.core.bands import display_bands
from rsclust.core.block import Block, trim
from rsclust.core.errors import InputError, warning
from rsclust.core.grid import Window
from rsclust.core.legend import CHANGE, NO_CHANGE, Legend, MapClass, unchanged_tag
from rsclust.core.workers import Workers
from rsclust.fitting.change import ChangeFit, fit_log_ratio, fit_mad, has_speckle
from rsclust.fitting.opening import reading_state
from rsclust.formats.raster.geotiff import Layout
from rsclust.formats.vector.digests import digest
from rsclust.kernels.jit import load_linker_in_background
from rsclust.operations.pairing import TwoDates, open_pair
from rsclust.readers.source import Source
from rsclust.run.operation import Counts, Files, Prepared, Work, Written
from rsclust.run.pictures import IMAGERY_PIXELS, Thumbnail
from rsclust.scenes.fill.planned import list_values
from rsclust.scenes.load import open_scene
from rsclust.scenes.pairs import Pair, is_radar, with_paired_bands
from rsclust.scenes.pool import ScenePool
from rsclust.scenes.request import Request
from rsclust.scenes.scene import Scene
from rsclust.settings.job import Job
from rsclust.settings.maps import Change
from rsclust.settings.reading import Reading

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
        self.name, self.layers = (
            job[Change].method or "change",
            [*filter(None, [job[Change].magnitude])],
        )
        self.open = partial(
            open_pair, partial(_open_date, job[Reading], self.name), partial(_pair, job[Reading])
        )
        self._fit: ChangeFit | None = None

    def prepare(self, pool: ScenePool) -> Prepared:
        settings, reading = self.job[Change], self.job[Reading]
        self.name = name = settings.method or self._choose_method(pool)
        window = settings.window or _WINDOWS[name]
        fit = partial(_fitted, name, window, settings.threshold, reading.radar)
        if pool[0].held:
            with pool[0].open(self.open) as pair:
                self._fit = fit(pair, pool.engine)
        else:
            self.notes.append("Each pair of tiles is fitted by itself; for one fit, give mosaics.")
        layouts = [Layout.of_map(_LEGENDS[name], unchanged_tag([1]))]
        layouts += (Layout.of_floats([_MAGNITUDES[name]], {}) for _ in self.layers)
        begin = partial(_thresholding, self._fit or fit, layouts)
        identity, options = (
            digest((name, window, settings.threshold)),
            reading_state(reading, self.layers),
        )
        return self.prepared(begin, layouts[0], identity, options, halo=window // 2)

    def _choose_method(self, pool: ScenePool) -> str:
        """By the first pair that opens and holds something."""
        failures = []
        for ref in pool:
            try:
                with ref.open(self.open) as pair:
                    assert isinstance(pair, Pair)
                    if ref is pool[-1] or not (
                        pair.before.plan.is_blank or pair.after.plan.is_blank
                    ):
                        method, why = self._method_for(pair)
                        self.notes.append(f"--method {method} was chosen, {why}.")
                        return method
            except InputError as error:
                failures.append(error)
        raise failures[0]

    def _method_for(self, pair: Pair) -> tuple[str, str]:
        if self.job[Reading].radar or is_radar(pair.bands[0]):
            return "log-ratio", "as the images are radar"
        if len(pair.bands) > 2 or any(band.meaning for band in pair.bands):
            return "irmad", "as nothing marks the images as radar"
        if has_speckle(pair):
            return "log-ratio", "as the one band has noise like radar speckle; --method overrides"
        return "irmad", "as the one band shows no speckle; if it is radar, add --radar"

    def report(self, written: Written) -> Files:
        fit, after = self._fit, written.counts["after"]
        assert fit
        if is_radar(written.scene.bands[0]):
            after.values = np.sqrt(after.values.clip(0))
        figures = {"threshold": fit.threshold, "window": fit.magnitude.window, **fit.figures}
        return self.reported(written, written.counts["map"].pictures("After", after), **figures)


def _open_date(given: Reading, method: str, sources: Sequence[Source]) -> Scene:
    """In 8-bit radar pictures 0 is merely dark, though elsewhere backscatter of 0 is nodata."""
    scene = open_scene(sources, Request(given))
    if method == "irmad" or given.radar == "db" or not _is_picture(scene):
        return scene
    reading = given.changed(radar=None)
    # Only a map projection leaves a collar, and a file that declares nodata has said what it is.
    declared = any(getattr(_stored(scene), "missing_values", ())) or reading.nodata
    doubted = None if scene.grid.crs or declared else list_values(scene.plan.fill.values)
    if doubted:
        reading = reading.changed(no_fill_search=True)
    if reading != given:
        scene.close()
        scene = open_scene(sources, Request(reading))
    if doubted:
        scene.notes.append(f"{scene.name} has areas of {doubted}, kept as data; see --nodata.")
    return scene


def _pair(reading: Reading, before: Scene, after: Scene) -> Scene:
    return Pair(*with_paired_bands(before, after, bool(reading.bands)))


def _fitted(
    method: str,
    window: int,
    threshold: float | None,
    scale: str | None,
    pair: Any,
    workers: Workers,
) -> ChangeFit:
    radar = scale or is_radar(pair.bands[0])
    pair.keep_decoded(True)
    if method == "irmad":
        fit = fit_mad(pair, window, threshold, workers)
        if radar:
            doubt = f"IR-MAD takes the speckle of {pair.name} for change; try --method log-ratio."
            fit.notes.append(warning(doubt))
    elif not radar and any(band.meaning for band in pair.bands):
        raise InputError(f"The log-ratio is for radar, unlike {pair.name}; use --method irmad.")
    else:
        fit = fit_log_ratio(pair, window, threshold, scale == "amplitude", workers)
        if not radar:
            fit.notes.append("The decibels are for power; --radar amplitude doubles them.")
    pair.keep_decoded(False)
    return fit


def _stored(scene: Scene) -> Scene:
    return _stored(scene.parts[0]) if scene.parts else scene


def _is_picture(scene: Scene) -> bool:
    """Whether it is one 8-bit band of which the file says nothing."""
    return len(scene.bands) == 1 and _stored(scene).dtype == np.uint8 and not scene.bands[0].meaning


def _thresholding(
    fitting: ChangeFit | Callable[[Scene, Workers], ChangeFit],
    layouts: list[Layout],
    pair: Scene,
    own: Scene,
    detailed: bool,
) -> Work:
    fit, legend = fitting(own, Workers()) if callable(fitting) else fitting, layouts[0].legend
    own.notes += fit.notes
    if not detailed:
        own.notes.append(f"The threshold for {own.name} is {fit.threshold:.4g}.")
    half = len(pair.bands) // 2
    shown = [half + n for n in display_bands(pair.bands[half:])]

    def compute(window: Window, block: Block) -> tuple[list[np.ndarray], Counts]:
        assert legend
        measured, counts = fit.magnitude.measure(block, pair.bands), {}
        magnitude, valid = measured.pixels[0], measured.valid
        codes = (magnitude > fit.threshold).view(np.uint8)
        if len(legend.classes) > 2:
            codes = codes * np.uint8(2) + (magnitude < -fit.threshold)
        codes = (codes + np.uint8(1)) * valid
        if detailed:
            after = Thumbnail(pair.grid, IMAGERY_PIXELS, shown, legend, window)
            counts["after"] = after.add(window, codes, trim(block.pixels, fit.magnitude.halo))
        return [codes, *(np.where(valid, magnitude, np.nan)[None] for _ in layouts[1:])], counts

    return Work(layouts, compute, 4 * len(layouts))
