"""Whether imagery resembles what a model was fitted on."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from rsclust.core.errors import InputError
from rsclust.features.recipe import Recipe
from rsclust.kernels.centres import residuals
from rsclust.model.model import Model, Signatures
from rsclust.model.rule import nearest_map

# Deep water can be a hundred times darker than land in the infrared, but not in every band.
# Counts are 40 to 10,000 times reflectance.
_OTHER_UNITS_TYPICALLY, _OTHER_UNITS_EVERYWHERE = 25, 12
_OTHER_UNITS_ANYWHERE = 3000
_PIXELS = 16_384
_EXAMPLES_A_ROUND, _ROUNDS = 16, 3
# The floor spares data whose clusters are single values from being judged by rounding.
_SMALLEST_DISTANCE = 0.01
FEWEST_POINTS = 30
# `benchmarks.accuracy.model_fit` tries these limits on real scenes.
_UNLIKE_SHARE, _MOVED_SHARE, _SHIFTED = 0.2, 0.2, 0.25
_UNLIKE_RADII, _GROSS_RADII = 0.9, 4.0
_GROSS_SHARE_OF_VALUES = 0.15
# For models of 0.1.0, which have no survey:
_UNLIKE_MEDIAN, _GROSS_MEDIAN = 2.0, 4.0
_UNLIKE_DARKER, _GROSS_DARKER, _GROSS_FAR = 0.5, 0.9, 3.0


def magnitudes_of(measured: np.ndarray, recipe: Recipe) -> np.ndarray:
    """The mean absolute value of each plane of the spectrum. Without pixels they are 0."""
    spectra = measured[: len(recipe.spectrum)]
    return np.abs(spectra).mean(axis=1) if spectra.size else np.zeros(len(spectra))


def in_other_units(found: np.ndarray, usual: np.ndarray, recipe: Recipe) -> int | None:
    """A band whose mean magnitude is plainly on another scale than usual, if there is one."""
    bands = len(recipe.bands)
    linear = np.array(
        [not band.radar for band in recipe.bands]
    )  # A ratio of decibels says nothing.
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
        raise InputError(
            f"{name} is in other units than the model: band {model.recipe.spectrum[band].label} "
            f"is about {found[band]:.3g} here and was {fitted[band]:.3g} in the fit; "
            "rescale the imagery, `apply` with --normalize-to the fitted scene, or fit a new model."
        )


def signatures_of(spectra: np.ndarray, means: np.ndarray) -> Signatures:
    """From a sample (bands, pixels) and its clusters' means."""
    spectra = spectra[:, :_PIXELS]
    magnitudes = np.abs(spectra).mean(axis=1, dtype=float)
    spreads = spectra.std(axis=1, dtype=float)
    spreads = np.where(spreads > 1e-6 * magnitudes + 1e-30, spreads, magnitudes + 1)
    nearest, distances = _nearest(means / spreads, _scaled(spectra, spreads))
    ordered, leeway = np.sort(distances), np.ones(len(means))
    typical, far = (float(ordered[len(ordered) * share // 100]) for share in (50, 99))
    # A rare and varied cover, such as a town, holds most of the far pixels and is still familiar.
    for cluster in np.unique(nearest[distances > far]) if far else ():
        leeway[cluster] = max(1, np.quantile(distances[nearest == cluster], 0.95) / far)
    return Signatures(means, magnitudes, spreads, (typical, far), leeway)


def examples_of(
    signatures: Signatures, spectra: np.ndarray
) -> tuple[tuple[tuple[float, ...], ...], tuple[float, ...]]:
    """The examples and radii of a `FitSurvey`, from a sample (bands, pixels) in random order."""
    scaled = _scaled(spectra[:, :_PIXELS], signatures.spreads)
    examples = scaled[:, :_EXAMPLES_A_ROUND].T.astype(float).round(3)
    nearest, distances = _nearest(examples, scaled)
    for _ in range(_ROUNDS):
        # As in k-means++, pixels far from every example so far are the likeliest next ones.
        weights = np.cumsum(np.square(distances, dtype=float))
        steps = (np.arange(_EXAMPLES_A_ROUND) + 0.5) / _EXAMPLES_A_ROUND * weights[-1]
        further = scaled[:, np.unique(np.searchsorted(weights, steps))].T.astype(float).round(3)
        examples = np.vstack([examples, further])
        nearest, distances = _nearest(examples, scaled)
    radii = np.zeros(len(examples), distances.dtype)
    np.maximum.at(radii, nearest, distances)
    # An example with few pixels says little of how its cover varies.
    radii = np.maximum(radii, max(_middle(distances), _SMALLEST_DISTANCE))
    return tuple(map(tuple, examples.tolist())), tuple(radii.astype(float).round(3).tolist())


def brightness_of(signatures: Signatures, spectra: np.ndarray) -> np.ndarray:
    return (spectra / signatures.spreads[:, None]).mean(axis=0)


class Pairs(NamedTuple):
    """Check points: their codes in the fit and now, and how much brighter they are now."""

    before: np.ndarray
    now: np.ndarray
    brighter: np.ndarray

    @property
    def unchanged(self) -> bool:
        """Whether this is the very imagery that was fitted. Models round brightness to 0.001."""
        return len(self.now) > 1 and bool(np.abs(self.brighter).max() < 0.001)

    def counts(self) -> dict[int, tuple[int, int]]:
        before, now = Counter(self.before.tolist()), Counter(self.now.tolist())
        return {code: (before[code], now[code]) for code in sorted(before | now)}


class Judgement(NamedTuple):
    """A `poor` fit puts a map in doubt, and a `gross` one leaves it without meaning."""

    unfamiliar_share: float
    median_distance: float
    brightness_shift: float | None
    poor: bool
    gross: bool


def judge(model: Model, spectra: np.ndarray, pairs: Pairs | None) -> Judgement:
    """Hold an even spread of a scene's pixels (bands, pixels) against the fit."""
    signatures, survey = model.signatures, model.provenance.survey
    scaled, centres = _scaled(spectra, signatures.spreads), signatures.means / signatures.spreads
    nearest, distances = _nearest(centres, scaled)
    distances = distances / signatures.leeway[nearest]
    typical, far = (max(distance, _SMALLEST_DISTANCE) for distance in signatures.distances)
    unfamiliar, median = distances > far, _middle(distances) / typical
    if survey:
        centres = np.array(survey.examples)
        nearest, distances = _nearest(centres, scaled)
        in_radii = distances / np.array(survey.radii)[nearest]
        unfamiliar &= in_radii > 1
        away = _middle(in_radii)
        unlike, gross = away > _UNLIKE_RADII, away > _GROSS_RADII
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
        return Judgement(share, median, None, poor=False, gross=False)
    # Another season of the fitted ground may be worth mapping, while most pixels are familiar.
    if gross and not (pairs and share < 0.5):
        # In a uniform scene, a trace of haze is many deviations.
        gaps = np.linalg.norm((scaled.T - centres[nearest]) * signatures.spreads, axis=1)
        gross = _middle(gaps) > _GROSS_SHARE_OF_VALUES * float(
            np.linalg.norm(signatures.magnitudes)
        )
    else:
        gross = False
    shift = float(pairs.brighter.mean()) if pairs and len(pairs.now) >= FEWEST_POINTS else None
    changed = pairs is not None and shares_moved(pairs.counts().values())
    poor = gross or unlike or share > _UNLIKE_SHARE or changed or abs(shift or 0) > _SHIFTED
    return Judgement(share, median, shift, poor, gross)


def shares_moved(counts: Collection[tuple[int, int]]) -> bool:
    """Whether classes have grown and shrunk by much, from their check points in the fit and now."""
    points = sum(before for before, _ in counts)
    gained = sum(max(0, now - before) for before, now in counts)
    # The root allows for chance among few points.
    return points >= FEWEST_POINTS and gained > _MOVED_SHARE * points + points**0.5


def _middle(values: np.ndarray) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def _scaled(spectra: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(spectra / spreads[:, None], np.float32)


def _nearest(centres: np.ndarray, scaled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    nearest = nearest_map(centres).lowest(scaled)
    return nearest, np.sqrt(residuals(scaled, nearest, centres)[0])
