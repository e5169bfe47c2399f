"""`--normalize-to`: a gain and an offset for each band, which match a scene to another."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from rsclust.core.bands import Band
from rsclust.core.block import Block
from rsclust.core.errors import FewPixelsError, Note, OptionError, OverlapError, warning
from rsclust.core.grid import Window
from rsclust.core.polarimetry import matrix_dates
from rsclust.core.workers import Workers
from rsclust.features.recipe import Recipe
from rsclust.fitting.sampler import FEWEST_SHARED_PIXELS, sample_of_pair
from rsclust.readers.find import find_sources
from rsclust.readers.source import Source
from rsclust.scenes.grids import footprint
from rsclust.scenes.load import open_scene
from rsclust.scenes.request import Request
from rsclust.scenes.resample import Resampled, cropped, placed
from rsclust.scenes.scene import Scene, Stack, View
from rsclust.settings.reading import Reading

_OUTLYING = 6
_LEAST_CORRELATION, _LEAST_SHARE = 0.3, 0.05


class Rescaled(View):
    """A scene whose stored values have other physical ones."""

    def __init__(self, scene: Scene, gains: np.ndarray, offsets: np.ndarray) -> None:
        bands = [
            replace(band, scale=float(band.scale * gain), offset=float(band.offset * gain + offset))
            for band, gain, offset in zip(scene.bands, gains, offsets, strict=True)
        ]
        super().__init__(scene, bands)
        self.area_ha = scene.area_ha

    def read(self, window: Window) -> Block:
        return self.parts[0].read(window)


class Normalizer:
    """Opens scenes for a model, each matched to the reference at `path`. It pickles."""

    def __init__(self, path: str, recipe: Recipe, request: Request) -> None:
        if matrix_dates(recipe.bands) or recipe.edge_threshold is not None:
            kind = "a PolSAR matrix" if recipe.edge_threshold is None else "a model of --edges"
            raise OptionError(
                f"--normalize-to scales each band by itself, which does not suit {kind}; leave it out."
            )
        self._sources, self._request = find_sources(path), request
        reading = request.reading
        # The reference is read as the fit's scene was; other options describe the input.
        clouds = Reading(mask_snow=reading.mask_snow, cloud_buffer=reading.cloud_buffer)
        self._as_fitted = replace(recipe.request(clouds), by_name=request.by_name)
        with open_scene(self._sources, self._as_fitted) as reference:
            self.files = sorted({path, *reference.files()})

    def open(self, sources: Sequence[Source]) -> Scene:
        # Matching is what lets one product level stand for another.
        bands = tuple(b if b.radar else replace(b, unit=None) for b in self._request.bands)
        scene = open_scene(sources, replace(self._request, bands=bands))
        try:
            with open_scene(self._sources, self._as_fitted) as reference:
                matched = _matched(scene, reference)
        except BaseException:
            scene.close()
            raise
        matched.own_files = [*matched.own_files, *self.files]
        return matched


def _matched(scene: Scene, reference: Scene) -> Scene:
    pair = _on_coarser_grid(scene, reference)
    scene.keep_decoded(True)
    sample = sample_of_pair(pair, Workers())
    if len(sample.positions) < FEWEST_SHARED_PIXELS:
        if not sample_of_pair(scene, Workers()).population:
            return scene  # An empty tile has nothing to match.
        raise FewPixelsError(
            f"{scene.name} and {reference.name} have {len(sample.positions)} clear pixels in common, "
            "too few to match them; give --normalize-to a clear scene of the same ground."
        )
    radar = np.array([bool(band.radar) for band in scene.bands])
    values = sample.measured.astype(float).reshape(2, len(radar), -1)
    values[:, radar] = 10 * np.log10(values[:, radar])
    own, wanted = _without_outliers(values)
    spreads = own.std(axis=1), wanted.std(axis=1)
    # The spread of decibels is mostly speckle, which says nothing of calibration.
    varied = (spreads[0] > 0) & (spreads[1] > 0) & ~radar
    gains = np.divide(spreads[1], spreads[0], out=np.ones(len(radar)), where=varied)
    offsets = wanted.mean(axis=1) - gains * own.mean(axis=1)
    in_power = np.where(radar, 10 ** (offsets * radar / 10), gains)
    matched = Rescaled(scene, in_power, offsets * ~radar)
    steps = ", ".join(map(_step_text, scene.bands, gains, offsets))
    said = f"{scene.name} was normalized to {reference.name}: {steps}."
    matched.notes.append(Note(said, "normalized"))
    alike = [np.corrcoef(a, b)[0, 1] for a, b in zip(own[varied], wanted[varied], strict=True)]
    if alike and np.median(alike) < _LEAST_CORRELATION:
        doubt = (
            f"{scene.name} hardly resembles {reference.name} (correlation {np.median(alike):.2f}), "
            "so the match may be wrong; look for cloud, misalignment or widespread change."
        )
        matched.notes.append(warning(doubt, "scenes-unlike"))
    if sample.population < _LEAST_SHARE * pair.grid.window.size:
        said = (
            f"The match rests on {sample.population / pair.grid.window.size:.1%} of {scene.name}."
        )
        matched.notes.append(Note(said, "normalized"))
    return matched


def _on_coarser_grid(scene: Scene, reference: Scene) -> Scene:
    """The bands of both. Detail that only the finer resolves would widen its spread."""
    target = scene
    if scene.grid.is_placed and reference.grid.is_placed:
        shared = footprint(scene.grid, reference.grid).overlap(reference.grid.window)
        if not shared.size:
            raise OverlapError(
                f"{scene.name} and {reference.name} share no ground; give --normalize-to a scene "
                "of the same place."
            )
        if Resampled(scene, reference.grid).source_pixels_a_side >= 1.5:
            target = cropped(reference, shared)
    return Stack(scene.name, [placed(each, target, average=True) for each in (scene, reference)])


def _without_outliers(values: np.ndarray) -> np.ndarray:
    """The pixels (2, bands, pixels) less those that differ wildly, as under a cloud without a mask."""
    low, middle, high = np.quantile(values, [0.25, 0.5, 0.75], axis=2, keepdims=True)
    own, wanted = (values - middle) / np.where(high > low, high - low, np.inf)
    # A quartile range is 1.35 deviations. The floor spares a close match from its own rounding.
    gaps = np.abs(own - wanted)
    deviations = np.maximum(1.48 * np.median(gaps, axis=1, keepdims=True), 0.5)
    kept = (gaps < _OUTLYING * deviations).all(axis=0)
    return values[:, :, kept] if kept.mean() > 0.5 else values


def _step_text(band: Band, gain: float, offset: float) -> str:
    if band.radar:
        return f"band {band.label} {offset:+.2f} dB"
    return f"band {band.label} gain {gain:.4g} offset {offset:+.4g}"
