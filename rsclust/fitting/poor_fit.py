"""Refusing imagery that is plainly unlike a model's fit, and warning of a milder mismatch."""

from collections.abc import Collection, Sequence

import numpy as np

from rsclust.core.errors import Caution, InputError, Reminder
from rsclust.core.legend import Legend
from rsclust.core.wording import some_of
from rsclust.fitting.check_points import CheckPoints
from rsclust.model.model import Model
from rsclust.model.suitability import FEWEST_POINTS, Pairs, judge, require_same_units, shares_moved
from rsclust.report.batch import TileRecord
from rsclust.report.records import ClassShare, ModelFit
from rsclust.scenes.fill.survey import survey
from rsclust.scenes.scene import Scene

_ADVICE = (
    "look for haze, snow, another season or another offset or scale, and `apply` with "
    "--normalize-to the fitted scene, or fit a new model"
)


class Judge:
    def __init__(self, model: Model, allow_poor_fit: bool) -> None:
        self._model, self._allow_poor_fit = model, allow_poor_fit
        self.points = CheckPoints(model)

    def in_doubt(self, scene: Scene) -> bool:
        """Whether a few patches fail to show that the scene fits. They alone never condemn it."""
        seen, recipe = survey(scene, 3), self._model.recipe
        if seen.is_whole or min(seen.block.status.shape) <= 2 * recipe.halo:
            return True
        measured = recipe.measure(seen.block, scene.bands)
        spectra = np.ascontiguousarray(measured.pixels[: len(recipe.spectrum), measured.valid])
        try:
            return not spectra.size or self.model_fit(scene, spectra, None).poor
        except InputError:
            return True

    def model_fit(self, scene: Scene, spectra: np.ndarray, pairs: Pairs | None) -> ModelFit:
        name = scene.name
        require_same_units(name, self._model, spectra)
        found = judge(self._model, spectra, pairs)
        if found.poor and (scale := scene.plan.assumed_scale):
            self._require_scale(name, scale, spectra)
        if found.gross and not self._allow_poor_fit:
            raise InputError(
                f"{name} is a poor fit, plainly unlike what the model was fitted on (its median "
                f"distance from the classes is {found.median_distance:.1f} times the fit's); check "
                "its bands, offset and scale, `apply` with --normalize-to the fitted scene, fit a "
                "new model, or add --allow-poor-fit."
            )
        counts = pairs.counts() if pairs and not pairs.unchanged else {}
        return ModelFit(
            unfamiliar_share=round(found.unfamiliar_share, 4),
            median_distance=round(found.median_distance, 3),
            poor=found.poor,
            gross=found.gross,
            brightness_shift=found.brightness_shift and round(found.brightness_shift, 2),
            check_points=counts,
        )

    def _require_scale(self, name: str, scale: str, spectra: np.ndarray) -> None:
        """Amplitudes that are read as power have half their decibels, and the reverse twice."""
        radar = [n for n, band in enumerate(self._model.recipe.bands) if band.radar == scale]
        ratio = np.abs(spectra[radar]).mean() / self._model.signatures.magnitudes[radar].mean()
        if ratio < 0.5**0.5 if scale == "power" else ratio > 2**0.5:
            raise InputError(
                f"{name} does not state its scale, and as {scale} it is unlike the model's fit; "
                "add --radar power or amplitude."
            )


def _summed_points(tiles: Sequence[TileRecord]) -> dict[int, tuple[int, int]]:
    summed: dict[int, tuple[int, int]] = {}
    for fit in filter(None, (tile.model_fit for tile in tiles)):
        for code, (before, now) in fit.check_points.items():
            so_far = summed.get(code, (0, 0))
            summed[code] = so_far[0] + before, so_far[1] + now
    return summed


def class_shares(legend: Legend, tiles: Sequence[TileRecord]) -> list[ClassShare]:
    """Empty unless the tiles show enough of the fitted ground anew."""
    counts = _summed_points(tiles)
    if (points := sum(before for before, _ in counts.values())) < FEWEST_POINTS:
        return []
    return [
        ClassShare(c.code, c.name, *(round(n / points, 4) for n in counts.get(c.code, (0, 0))))
        for c in legend.classes
    ]


def poor_fit_notes(
    legend: Legend, tiles: Sequence[TileRecord], fresh: Collection[str] | None
) -> list[str]:
    """Tiles that are each too small to show a change in class shares may show it together."""
    poor = [tile for tile in tiles if tile.fits_poorly]
    revisited = [tile for tile in tiles if tile.model_fit and tile.model_fit.check_points]
    moved = next((t for t in (revisited, poor) if shares_moved(_summed_points(t).values())), [])
    if not (concerned := poor or moved):
        return []
    fits = [tile.model_fit for tile in concerned if tile.model_fit]
    shift = max((fit.brightness_shift or 0 for fit in fits), key=abs)
    up_to = "up to " * (len(fits) > 1)
    signs = [
        f"{up_to}{max(fit.unfamiliar_share for fit in fits):.0%} of pixels are outliers",
        f"the median distance is {up_to}{max(fit.median_distance for fit in fits):.1f} times the fit's",
    ]
    if shift:
        tone = "brighter" if shift > 0 else "darker"
        signs.append(f"the same ground is {up_to}{abs(shift):.2f} deviations {tone}")
    if shares := class_shares(legend, moved):
        grown = max(shares, key=lambda share: share.here - share.in_fit)
        change = f"from a share of {grown.in_fit:.0%} in the fit to {grown.here:.0%}"
        signs.insert(0, f"class {grown.name} goes {change}")
    names = some_of([tile.input if fresh is None else tile.output for tile in concerned])
    note = f"Poor fit: in {names}, {', '.join(signs[:-1])} and {signs[-1]}; {_ADVICE}."
    news = fresh is None or any(tile.output in fresh for tile in concerned)
    return [Caution(note) if news else Reminder(note)]
