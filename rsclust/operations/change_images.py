"""`change` on two images: IR-MAD for optical pairs, and the log-ratio for radar."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from rsclust.algorithms.change import find_threshold, fit_irmad, unchanged_level
from rsclust.core.bands import display_bands
from rsclust.core.block import Block, physical_values, trim
from rsclust.core.errors import EmptySceneError, InputError, warning
from rsclust.core.grid import Window
from rsclust.core.legend import CHANGE, NO_CHANGE, Legend, MapClass, unchanged_tag
from rsclust.core.workers import Workers
from rsclust.fitting.opening import reading_state
from rsclust.fitting.sampler import FEWEST_SHARED_PIXELS, sample_of_pair
from rsclust.formats.raster.geotiff import OutputLayout
from rsclust.formats.vector.digests import digest
from rsclust.kernels.box import tapered_mean
from rsclust.kernels.jit import load_linker_in_background
from rsclust.model.change import LogRatio, MadLength, Magnitude
from rsclust.operations.pairing import TwoDates, open_pair
from rsclust.readers.source import Source
from rsclust.run.operation import Counts, Files, Prepared, Work, Written
from rsclust.run.pictures import IMAGERY_PIXELS, Thumbnail
from rsclust.scenes.fill.planned import list_values
from rsclust.scenes.fill.survey import survey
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
# Optical sensors' noise is a few percent of a bright pixel; speckle of 50 looks is 7% in amplitude.
_LEAST_SPECKLE, _SPECKLE_WINDOW = 0.07, 9
# With these, dates that are nearly identical do not have their rounding mapped.
_LEAST_DEVIATION, _LEAST_DECIBELS = 0.5, 0.25
_WIDEST_CALIBRATION_DB, _MOST_NOISE_DB = 2, 3
_LEAST_CORRELATION = 0.5
_PIXELS_A_BAND = 10


class ChangeFit(NamedTuple):
    """A pixel has changed where the size of its `magnitude` is above the `threshold`."""

    magnitude: Magnitude
    threshold: float
    figures: dict[str, Any]
    notes: list[str]


class ImageChange(TwoDates):
    """Each pair is fitted by itself, since the tiles of a batch may be of different dates."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        load_linker_in_background()
        self.name = job[Change].method or "change"
        self.layers = [*filter(None, [job[Change].magnitude])]
        self.open = partial(
            open_pair, partial(_open_date, job[Reading], self.name), partial(_pair, job[Reading])
        )
        self._fit: ChangeFit | None = None

    def prepare(self, pool: ScenePool) -> Prepared:
        settings, reading = self.job[Change], self.job[Reading]
        self.name = name = settings.method or self._choose_method(pool)
        window = settings.window or _WINDOWS[name]
        fit = partial(_fitted, settings.changed(method=name, window=window), reading.radar)
        if pool[0].held:
            with pool[0].open(self.open) as pair:
                self._fit = fit(pair, pool.engine)
        else:
            self.notes.append("Each pair of tiles is fitted by itself; for one fit, give mosaics.")
        layouts = [OutputLayout.of_map(_LEGENDS[name], unchanged_tag([1]))]
        layouts += (OutputLayout.of_floats([_MAGNITUDES[name]], {}) for _ in self.layers)
        begin = partial(_thresholding, self._fit or fit, layouts)
        identity = digest((name, window, settings.threshold))
        options = reading_state(reading, self.layers)
        return self.prepared(begin, layouts[0], identity, options, halo=window // 2, reach=0)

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
        if _has_speckle(pair):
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


def _fitted(settings: Change, scale: str | None, pair: Any, workers: Workers) -> ChangeFit:
    assert settings.window
    pair.keep_decoded(True)
    if settings.method == "irmad":
        fit = _fit_mad(pair, settings.window, scale, workers)
    else:
        fit = _fit_log_ratio(pair, settings.window, scale, workers)
    pair.keep_decoded(False)
    return fit._replace(threshold=settings.threshold or fit.threshold)


def _stored(scene: Scene) -> Scene:
    return _stored(scene.parts[0]) if scene.parts else scene


def _is_picture(scene: Scene) -> bool:
    """Whether it is one 8-bit band of which the file says nothing."""
    return len(scene.bands) == 1 and _stored(scene).dtype == np.uint8 and not scene.bands[0].meaning


def _thresholding(
    fitting: ChangeFit | Callable[[Scene, Workers], ChangeFit],
    layouts: list[OutputLayout],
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


def _has_speckle(pair: Pair) -> bool:
    """Whether the ratio of one band's two dates varies from pixel to pixel as radar's does."""
    block = survey(pair, 3).block
    values, valid = physical_values(block, pair.bands), block.valid
    inner = trim(valid, _SPECKLE_WINDOW // 2)
    if not inner.any() or values.min() < 0:
        return False
    ratio = LogRatio(1, _pedestals(pair, values[:, valid]), np.log(10)).of_pixels(block, pair.bands)
    grain = trim(ratio, _SPECKLE_WINDOW // 2) - tapered_mean(ratio, valid, _SPECKLE_WINDOW)
    # In dark ground any noise is a large share of the signal.
    brightness = tapered_mean(np.sqrt(values[0] * values[1]), valid, _SPECKLE_WINDOW)[inner]
    bright = grain[inner][brightness >= np.quantile(brightness, 0.75)]
    return bool(1.48 * np.median(np.abs(bright)) / np.sqrt(2) > _LEAST_SPECKLE)


def _fit_mad(pair: Pair, window: int, scale: str | None, workers: Workers) -> ChangeFit:
    found = fit_irmad(_clear_pixels(pair, workers), _steps(pair))
    magnitude = MadLength(window, found.mean, found.weights)
    lengths = sample_of_pair(pair, workers, magnitude).measured[0]
    threshold = find_threshold(lengths, found.freedom, _LEAST_DEVIATION).value
    figures = {"canonical_correlations": found.correlations.round(4).tolist()}
    notes: list[str] = []
    if found.correlations[0] < _LEAST_CORRELATION:
        doubt = (
            f"{pair.before.name} and {pair.after.name} hardly resemble each other (correlation "
            f"{found.correlations[0]:.2f}); check that they show the same ground and are aligned."
        )
        notes.append(warning(doubt))
    if scale or is_radar(pair.bands[0]):
        doubt = f"IR-MAD takes the speckle of {pair.name} for change; try --method log-ratio."
        notes.append(warning(doubt))
    return ChangeFit(magnitude, threshold, figures, notes)


def _fit_log_ratio(pair: Pair, window: int, scale: str | None, workers: Workers) -> ChangeFit:
    """Bands that are not `known` as power already may have the `scale` of amplitudes."""
    known = is_radar(pair.bands[0])
    if not (scale or known) and any(band.meaning for band in pair.bands):
        raise InputError(f"The log-ratio is for radar, unlike {pair.name}; use --method irmad.")
    values, amplitude = _clear_pixels(pair, workers), scale == "amplitude"
    if not known and np.quantile(values, 0.25, axis=1).min() < 0:
        raise InputError(
            f"The log-ratio needs positive values, unlike those of {pair.name}; add --radar db if "
            "they are decibels, or use --method irmad."
        )
    magnitude = LogRatio(window, _pedestals(pair, values), 20 if amplitude and not known else 10)
    ratios = sample_of_pair(pair, workers, magnitude).measured[0]
    level = unchanged_level(ratios)
    found = find_threshold(np.abs(ratios - level), 1, _LEAST_DECIBELS)
    figures = {"unchanged_level_db": round(level, 3), "noise_db": round(found.noise, 3)}
    notes: list[str] = []
    if abs(level) > _WIDEST_CALIBRATION_DB:
        doubt = (
            f"Most of {pair.after.name} is {abs(level):.1f} dB {'brighter' if level > 0 else 'darker'} "
            f"than {pair.before.name}, which was taken for calibration and not mapped; if it is "
            "change, take in more unchanged ground."
        )
        notes.append(warning(doubt))
    if found.noise > _MOST_NOISE_DB:
        doubt = (
            f"The ratio of {pair.name} varies by {found.noise:.1f} dB, in which even a flood can be "
            f"lost; try --window {2 * window + 1}."
        )
        notes.append(warning(doubt))
    if not (scale or known):
        notes.append("The decibels are for power; --radar amplitude doubles them.")
    return ChangeFit(replace(magnitude, level=level), found.value, figures, notes)


def _clear_pixels(pair: Pair, workers: Workers) -> np.ndarray:
    values = sample_of_pair(pair, workers).measured
    names, count = f"{pair.before.name} and {pair.after.name}", values.shape[1]
    if not count:
        raise EmptySceneError(
            f"{names} have no pixel that is clear on both dates; check --nodata and the masks."
        )
    if count < max(FEWEST_SHARED_PIXELS, _PIXELS_A_BAND * len(values) // 2):
        raise InputError(
            f"{names} give {count:,} clear pixels, too few to tell change from noise; take in more "
            "ground, or fewer --bands."
        )
    return values


def _steps(pair: Pair) -> np.ndarray:
    """What each band's physical values are rounded to."""
    return np.array(
        [abs(band.scale) * (date.dtype.kind != "f") for date in pair.parts for band in date.bands]
    )


def _pedestals(pair: Pair, values: np.ndarray) -> np.ndarray:
    """Backscatter is read with a floor. Other bands get one count, or 1% of their usual value."""
    if pair.bands[0].radar:
        return np.full(len(values), 1e-30)
    usual = [np.median(own[own > 0]) if own.max() > 0 else 1 for own in values]
    return np.maximum(_steps(pair), 0.01 * np.array(usual))
