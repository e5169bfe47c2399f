"""Refusing imagery that is plainly unlike a model's fit, and warning of a milder mismatch."""

from collections.abc import Collection, Sequence

import numpy as np

from rsclust.core.errors import (
    InputError,
    Level,
    Note,
    PoorFitError,
    UnclearError,
)
from rsclust.core.legend import Legend
from rsclust.core.wording import some_of
from rsclust.features.recipe import Recipe
from rsclust.fitting.check_points import (
    SMALLEST_DISTANCE,
    CheckPoints,
    Pairs,
    in_spreads,
    middle,
    nearest_of,
)
from rsclust.model.model import Model
from rsclust.report.batch import TileRecord
from rsclust.report.run import ClassShare, ModelFit
from rsclust.scenes.fill.survey import survey
from rsclust.scenes.scene import Scene

# Deep water can be a hundred times darker than land in the infrared, but not in every band.
# Counts are 40 to 10,000 times reflectance.
_OTHER_UNITS_TYPICALLY, _OTHER_UNITS_EVERYWHERE = 25, 12
_OTHER_UNITS_ANYWHERE = 3000
_FEWEST_POINTS = 30
# `benchmarks.accuracy.model_fit` tries these limits on real scenes.
_UNLIKE_SHARE, _MOVED_SHARE, _SHIFTED = 0.2, 0.2, 0.25
_UNLIKE_RADII, _GROSS_RADII = 0.9, 4.0
_GROSS_SHARE_OF_VALUES = 0.15
_FARTHER = 1.2
_STEADY_SHARE, _STEADY_SHIFT = 0.9, 0.5
# For a model without a survey:
_UNLIKE_MEDIAN, _GROSS_MEDIAN = 2.0, 4.0
_UNLIKE_DARKER, _GROSS_DARKER, _GROSS_FAR = 0.5, 0.9, 3.0
_ADVICE = (
    "look for haze, snow, another season or another offset or scale, and fit again with the old map "
    "as --training, or `apply` with --normalize-to the fitted scene"
)


def magnitudes_of(measured: np.ndarray, recipe: Recipe) -> np.ndarray:
    """The mean absolute value of each plane of the spectrum. Without pixels they are 0."""
    spectra = measured[: len(recipe.spectrum)]
    return np.abs(spectra).mean(axis=1) if spectra.size else np.zeros(len(spectra))


def in_other_units(found: np.ndarray, usual: np.ndarray, recipe: Recipe) -> int | None:
    """A band whose mean magnitude is plainly on another scale than usual, if there is one."""
    bands = len(recipe.bands)
    # A ratio of decibels says nothing.
    linear = np.array([not band.radar for band in recipe.bands])
    comparable = np.flatnonzero((found[:bands] > 0) & (usual[:bands] > 0) & linear)
    if comparable.size == 0 or recipe.logarithmic:
        return None
    ratios = np.log(found[comparable] / usual[comparable])
    if np.abs(ratios).max() <= np.log(_OTHER_UNITS_EVERYWHERE):
        return None
    apart = ratios * np.sign(np.median(ratios))
    if recipe.speckle and linear.all():  # Radar brightness spans orders of magnitude by itself.
        plain = np.median(apart) > np.log(_OTHER_UNITS_ANYWHERE)
    else:
        overall = np.median(apart) > np.log(_OTHER_UNITS_TYPICALLY) and len(apart) > 1
        overall &= apart.min() > np.log(_OTHER_UNITS_EVERYWHERE)
        plain = overall or np.abs(ratios).max() > np.log(_OTHER_UNITS_ANYWHERE)
    return int(comparable[np.abs(ratios).argmax()]) if plain else None


def require_same_units(name: str, model: Model, spectra: np.ndarray) -> None:
    """Refuse pixels (bands, pixels) whose values are plainly on another scale than the model's."""
    found, fitted = magnitudes_of(spectra, model.recipe), model.signatures.magnitudes
    if (band := in_other_units(found, fitted, model.recipe)) is not None:
        raise PoorFitError(
            f"{name} is in other units than the model: band {model.recipe.spectrum[band].label} "
            f"is about {found[band]:.3g} here and was {fitted[band]:.3g} in the fit; "
            "rescale the imagery, `apply` with --normalize-to the fitted scene, or fit a new model."
        )


def _compared(model: Model, spectra: np.ndarray, pairs: Pairs | None) -> ModelFit:
    """Hold an even spread of a scene's pixels (bands, pixels) against the fit.

    A `poor` fit puts a map in doubt, and a `gross` one leaves it without meaning.
    """
    signatures, survey = model.signatures, model.provenance.survey
    scaled, centres = in_spreads(spectra, signatures.spreads), signatures.means / signatures.spreads
    nearest, distances = nearest_of(centres, scaled)
    distances = distances / signatures.leeway[nearest]
    typical, far = (max(distance, SMALLEST_DISTANCE) for distance in signatures.distances)
    unfamiliar, median = distances > far, middle(distances) / typical
    if survey:
        centres = np.array(survey.examples)
        nearest, distances = nearest_of(centres, scaled)
        in_radii = distances / np.array(survey.radii)[nearest]
        unfamiliar &= in_radii > 1
        away = middle(in_radii)
        # With many bands or a small sample, even a like pixel lies near an example's radius.
        unlike = away > _UNLIKE_RADII and max(away, median) > _FARTHER
        gross = away > _GROSS_RADII
    else:
        # Means alone cannot tell a rare cover from a wrong one. But rare covers are mostly bright,
        # so imagery that is darker than the darkest cluster in many bands is no crop.
        below = (centres.min(axis=0) - np.median(scaled, axis=1)).clip(0)
        darker = float(np.sqrt(np.square(below).mean()))
        unlike = darker > _UNLIKE_DARKER and median > _UNLIKE_MEDIAN
        gross = darker > _GROSS_DARKER and median > _GROSS_MEDIAN
        gross |= median * typical > _GROSS_FAR * far
    share = float(unfamiliar.mean())
    if pairs and pairs.unchanged:
        return ModelFit(round(share, 4), round(median, 3), poor=False)
    # Another season of the fitted ground may be worth mapping, while most pixels are familiar.
    if gross := gross and not (pairs and share < 0.5):
        # In a uniform scene, a trace of haze is many deviations.
        gaps = np.linalg.norm((scaled.T - centres[nearest]) * signatures.spreads, axis=1)
        gross = middle(gaps) > _GROSS_SHARE_OF_VALUES * float(np.linalg.norm(signatures.magnitudes))
    shift = float(pairs.brighter.mean()) if pairs and len(pairs.now) >= _FEWEST_POINTS else None
    counts = pairs.counts() if pairs else {}
    drifted = unlike or abs(shift or 0) > _SHIFTED
    if pairs and shift is not None and abs(shift) <= _STEADY_SHIFT:
        # A slight drift is no harm while the same places keep their classes.
        drifted = drifted and float(np.mean(pairs.before == pairs.now)) < _STEADY_SHARE
    poor = gross or drifted or share > _UNLIKE_SHARE or _shares_moved(counts.values())
    return ModelFit(
        round(share, 4), round(median, 3), poor, gross, shift and round(shift, 2), counts
    )


def _shares_moved(counts: Collection[tuple[int, int]]) -> bool:
    """Whether classes have grown and shrunk by much, from their check points in the fit and now."""
    points = sum(before for before, _ in counts)
    gained = sum(max(0, now - before) for before, now in counts)
    # The root allows for chance among few points.
    return points >= _FEWEST_POINTS and gained > _MOVED_SHARE * points + points**0.5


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
        found = _compared(self._model, spectra, pairs)
        if found.poor and (scale := scene.plan.assumed_scale):
            self._require_scale(name, scale, spectra)
        if found.gross and not self._allow_poor_fit:
            raise PoorFitError(
                f"{name} is a poor fit, plainly unlike what the model was fitted on (its median "
                f"distance from the classes is {found.median_distance:.1f} times the fit's); check "
                "its bands, offset and scale, `apply` with --normalize-to the fitted scene, fit a "
                "new model, or add --allow-poor-fit."
            )
        return found

    def _require_scale(self, name: str, scale: str, spectra: np.ndarray) -> None:
        """Amplitudes that are read as power have half their decibels, and the reverse twice."""
        radar = [n for n, band in enumerate(self._model.recipe.bands) if band.radar == scale]
        ratio = np.abs(spectra[radar]).mean() / self._model.signatures.magnitudes[radar].mean()
        if ratio < 0.5**0.5 if scale == "power" else ratio > 2**0.5:
            raise UnclearError(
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
    if (points := sum(before for before, _ in counts.values())) < _FEWEST_POINTS:
        return []
    return [
        ClassShare(c.code, c.name, *(round(n / points, 4) for n in counts.get(c.code, (0, 0))))
        for c in legend.classes
    ]


def poor_fit_notes(
    legend: Legend, tiles: Sequence[TileRecord], fresh: Collection[str] | None
) -> list[Note]:
    """Tiles that are each too small to show a change in class shares may show it together."""
    poor = [tile for tile in tiles if tile.fits_poorly]
    revisited = [tile for tile in tiles if tile.model_fit and tile.model_fit.check_points]
    groups = revisited, poor, *([tile] for tile in poor)
    moved = next((t for t in groups if _shares_moved(_summed_points(t).values())), [])
    if not (concerned := poor or moved):
        return []
    fits = [tile.model_fit for tile in concerned if tile.model_fit]
    reasons = " and ".join(_reasons(fits, class_shares(legend, moved)))
    names = some_of([tile.input if fresh is None else tile.output for tile in concerned])
    note = f"Poor fit: in {names}, {reasons}; {_ADVICE}."
    news = fresh is None or any(tile.output in fresh for tile in concerned)
    return [Note(note, "poor-fit", Level.WARNING if news else Level.REMINDER)]


def _reasons(fits: Sequence[ModelFit], shares: Sequence[ClassShare]) -> list[str]:
    """Only the figures that are past their limits."""
    reasons, up_to = [], "up to " * (len(fits) > 1)
    if shares:
        grown = max(shares, key=lambda share: share.here - share.in_fit)
        change = f"from a share of {grown.in_fit:.0%} in the fit to {grown.here:.0%}"
        reasons.append(f"class {grown.name} goes {change}")
    if (outliers := max(fit.unfamiliar_share for fit in fits)) >= _UNLIKE_SHARE:
        reasons.append(f"{up_to}{outliers:.0%} of pixels are outliers, where the fit had 1%")
    if abs(shift := max((fit.brightness_shift or 0 for fit in fits), key=abs)) >= _SHIFTED:
        tone = "brighter" if shift > 0 else "darker"
        reasons.append(f"the same ground is {up_to}{abs(shift):.2f} standard deviations {tone}")
    return reasons or ["most pixels lie at or past the edge of the values that the fit saw"]
