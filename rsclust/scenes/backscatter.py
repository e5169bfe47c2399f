"""Backscatter bands of any reader, turned into linear power."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from rsclust.core.backscatter import backscatter_dates, scale_in
from rsclust.core.bands import Band, Scale, list_names
from rsclust.core.block import Block, Status, flag, physical_values
from rsclust.core.errors import Note, OptionError, UnclearError, UnsuitableError, warning
from rsclust.core.grid import Window
from rsclust.scenes.fill.survey import border_noise_notes, survey
from rsclust.scenes.plan import Plan, RadarScales
from rsclust.scenes.scene import Scene, View
from rsclust.settings.reading import Reading

_AS_FITTED = "as in the fit; --radar overrides"
# Noise removal leaves some powers at or below 0. They become -50 dB, under any sensor's noise.
_FLOOR = np.float32(1e-5)
_WIDEST_DB = 150
_HIGHEST = {"power": 1e15, "amplitude": 3e7}
_BRIGHTEST_CALIBRATED = 2
_CALIBRATED = re.compile(r"(?i)(sigma|gamma|beta)")


class InPower(View):
    """A scene whose bands at the positions in `scales` are read as linear power."""

    def __init__(self, scene: Scene, scales: Mapping[int, Scale]) -> None:
        marked = list(scene.bands)
        for n, scale in scales.items():
            marked[n] = replace(marked[n], radar=scale, unit="dB", scale=1.0, offset=0.0)
        super().__init__(scene, marked, "f4")
        self._dates = backscatter_dates(marked)

    def read_inside(self, window: Window) -> Block:
        stored, status = self.parts[0].read(window)
        with np.errstate(over="ignore", invalid="ignore"):  # Only invalid pixels can overflow.
            pixels = stored.astype(np.float32)
            for positions in self._dates:
                silent = [self._convert(pixels[position], position) for position in positions]
                if all(where is not None for where in silent):
                    flag(status, np.logical_and.reduce(np.array(silent)), Status.NODATA)
        return Block(pixels, status)

    def _convert(self, plane: np.ndarray, position: int) -> np.ndarray | None:
        """Turn a plane into power, in place. Gives where it had none, if anywhere."""
        band, scale = self.parts[0].bands[position], self.bands[position].radar
        if (band.scale, band.offset) != (1, 0):
            plane[:] = plane * band.scale + band.offset
        silent = plane <= (-_WIDEST_DB if scale == "dB" else 0)
        highest = _HIGHEST.get(str(scale), _WIDEST_DB)
        if not plane.max(initial=0) <= highest:  # Looking is far quicker than capping.
            np.minimum(plane, highest, out=plane)
        if scale == "dB":
            plane *= np.float32(np.log(10) / 10)
            np.exp(plane, out=plane)
        elif scale == "amplitude":
            plane *= plane
        if not silent.any():
            return None
        plane[silent] = _FLOOR
        return silent


def find_scales(scene: Scene, plan: Plan) -> RadarScales:
    """The scale of each band of backscatter, by what names, values and a model say."""
    bands, reading, fitted = scene.bands, plan.request.reading, plan.fitted
    positions = [position for position, band in enumerate(bands) if band.number in plan.backscatter]
    surveyed = survey(scene, 3).block
    values = _some_values(scene, surveyed)
    scales: dict[int, Scale] = {}
    told: dict[tuple[Scale, str], list[Band]] = defaultdict(list)
    for (_, stated, _), own in _alike(bands, positions, values).items():
        group = [bands[position] for position in own]
        usual = fitted[group[0].number].radar if fitted else None
        if fitted:
            _require_fitted_order(scene.name, group, values[own], fitted)
        scale, why = _scale_of(scene.name, group, values[own], reading, stated, usual)
        scales |= dict.fromkeys(own, scale)
        told[scale, why] += group
    notes = [
        Note(f"Backscatter in {scale} ({why}): {list_names(own)}.", "radar-scale")
        for (scale, why), own in told.items()
    ]
    notes += border_noise_notes(scene, surveyed, scales)
    linear = values[positions]
    if reading.radar == "db" and linear.size and linear.min() >= 0 and np.median(linear) < 1:
        doubt = f"{scene.name} holds small positive values, unlike decibels; check --radar."
        notes.append(warning(doubt, "radar-scale"))
    return RadarScales(scales, next((s for s, why in told if why == _AS_FITTED), None), notes)


def _alike(
    bands: Sequence[Band], positions: Sequence[int], values: np.ndarray
) -> Mapping[tuple[int, Scale | None, bool], list[int]]:
    """The positions by their date, their stated scale and whether they look like decibels."""
    alike = defaultdict(list)
    for position in positions:
        band = bands[position]
        stated = scale_in(band.unit or "") or scale_in(band.name)
        alike[band.date, stated, _looks_like_db(values[position])].append(position)
    return alike


def _some_values(scene: Scene, block: Block) -> np.ndarray:
    """Valid pixels (bands, pixels) in physical units, from the `block` if it has any."""
    tiles = iter(scene.grid.window.tiles(512, 512))
    while not block.valid.any() and (tile := next(tiles, None)):
        block = scene.read(tile.overlap(scene.grid.window))
    values = physical_values(block, scene.bands)[:, block.valid]
    return values[:, :: 1 + values.shape[1] // 20_000]


def _looks_like_db(values: np.ndarray) -> bool:
    return bool(values.size and np.quantile(values, 0.25) < -1)


def _scale_of(
    name: str,
    bands: Sequence[Band],
    values: np.ndarray,
    reading: Reading,
    stated: Scale | None,
    usual: Scale | None,
) -> tuple[Scale, str]:
    """The scale of one date's channels, and the grounds for it. `usual` is a model's."""
    negative = _looks_like_db(values[0])
    if negative and np.median(values) < -_WIDEST_DB:
        raise UnsuitableError(
            f"{name} holds about {np.median(values):.0f} in {list_names(bands)}, which is no "
            "backscatter; declare its scale factor, or leave that value out with --nodata."
        )
    if asked := scale_in(reading.radar or ""):
        if negative and asked != "dB":
            raise OptionError(f"{name} is largely negative, so it is not {asked}; use --radar db.")
        return asked, "as asked"
    if stated and negative == (stated == "dB"):
        return stated, "by its name or unit"
    if negative:
        return "dB", "its values are negative"
    return _linear_scale(name, bands, values, stated, usual)


def _linear_scale(
    name: str, bands: Sequence[Band], values: np.ndarray, stated: Scale | None, usual: Scale | None
) -> tuple[Scale, str]:
    if not values.size:
        return stated or usual or "power", "there are no values to tell by"
    # Dark amplitudes are just like the powers of brighter ground, so values cannot tell them apart.
    calibrated = np.median(values) < _BRIGHTEST_CALIBRATED
    if not stated and calibrated and all(_CALIBRATED.match(band.name) for band in bands):
        return "power", "guessed from its name; --radar overrides"
    if not stated and usual and usual != "dB":
        return usual, _AS_FITTED
    raise UnclearError(
        f"{name} has backscatter in {list_names(bands)}, on a scale that its values do not show; "
        "add --radar power, amplitude or db (or, if it is no radar, other --band-names)."
    )


def _require_fitted_order(
    name: str, bands: Sequence[Band], values: np.ndarray, fitted: Mapping[int, Band]
) -> None:
    """Unnamed channels go by position, but a crossed one is always the darker."""
    levels = {
        fitted[band.number].meaning in ("hv", "vh"): np.median(plane)
        for band, plane in zip(bands, values, strict=True)
        if plane.size and not band.meaning and fitted[band.number].meaning
    }
    if len(levels) == 2 and levels[True] > levels[False]:
        raise UnclearError(
            f"The channels of {name} have no names, and do not look like the model's "
            f"{list_names(list(fitted.values()))} in that order; name them with --band-names."
        )
