"""What a model remembers of its fit: signatures, example spectra and check points.

Check points are sampled pixels that it finds again in imagery of that ground.
Comparing the same places, and not whole scenes, spares a crop, a mask or a cloud gap any blame.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rsclust.core.block import Block, trim
from rsclust.core.grid import Grid, Window
from rsclust.core.workers import Workers
from rsclust.fitting.samples import Samples
from rsclust.formats.crs import reproject, short_crs, to_ground, to_pixels
from rsclust.kernels.centres import residuals
from rsclust.model.model import FitSurvey, Model, Signatures, Site
from rsclust.model.rule import nearest_map

# A share is then known to about three points in a hundred.
_POINTS, _POINTS_A_SCENE = 1024, 3
_SAME_PATTERN = 0.5
_FEWEST_FOR_PATTERN = 30
_PIXELS = 16_384
_EXAMPLES_A_ROUND, _ROUNDS = 16, 3
# The floor spares data whose clusters are single values from being judged by rounding.
SMALLEST_DISTANCE = 0.01


def signatures_of(spectra: np.ndarray, means: np.ndarray) -> Signatures:
    """From a sample (bands, pixels) and its clusters' means."""
    spectra = spectra[:, :_PIXELS]
    magnitudes = np.abs(spectra).mean(axis=1, dtype=float)
    spreads = spectra.std(axis=1, dtype=float)
    spreads = np.where(spreads > 1e-6 * magnitudes + 1e-30, spreads, magnitudes + 1)
    nearest, distances = nearest_of(means / spreads, in_spreads(spectra, spreads))
    ordered, leeway = np.sort(distances), np.ones(len(means))
    typical, far = (float(ordered[len(ordered) * share // 100]) for share in (50, 99))
    # A rare and varied cover, such as a town, holds most of the far pixels and is still familiar.
    for cluster in np.unique(nearest[distances > far]) if far else ():
        leeway[cluster] = max(1, np.quantile(distances[nearest == cluster], 0.95) / far)
    return Signatures(means, magnitudes, spreads, (typical, far), leeway)


def _examples_of(
    signatures: Signatures, spectra: np.ndarray
) -> tuple[tuple[tuple[float, ...], ...], tuple[float, ...]]:
    """The examples and radii of a `FitSurvey`, from a sample (bands, pixels) in random order."""
    scaled = in_spreads(spectra[:, :_PIXELS], signatures.spreads)
    examples = scaled[:, :_EXAMPLES_A_ROUND].T.astype(float).round(3)
    nearest, distances = nearest_of(examples, scaled)
    for _ in range(_ROUNDS):
        # As in k-means++, pixels far from every example so far are the likeliest next ones.
        weights = np.cumsum(np.square(distances, dtype=float))
        steps = (np.arange(_EXAMPLES_A_ROUND) + 0.5) / _EXAMPLES_A_ROUND * weights[-1]
        further = scaled[:, np.unique(np.searchsorted(weights, steps))].T.astype(float).round(3)
        examples = np.vstack([examples, further])
        nearest, distances = nearest_of(examples, scaled)
    radii = np.zeros(len(examples), distances.dtype)
    np.maximum.at(radii, nearest, distances)
    # An example with few pixels says little of how its cover varies.
    radii = np.maximum(radii, max(middle(distances), SMALLEST_DISTANCE))
    return tuple(map(tuple, examples.tolist())), tuple(radii.astype(float).round(3).tolist())


def _brightness_of(signatures: Signatures, spectra: np.ndarray) -> np.ndarray:
    return (spectra / signatures.spreads[:, None]).mean(axis=0)


def middle(values: np.ndarray) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def in_spreads(spectra: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(spectra / spreads[:, None], np.float32)


def nearest_of(centres: np.ndarray, scaled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    nearest = nearest_map(centres).lowest(scaled)
    return nearest, np.sqrt(residuals(scaled, nearest, centres)[0])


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


def surveyed(model: Model, samples: Samples, classes: np.ndarray, workers: Workers) -> Model:
    """The model with a survey of its samples, whose own positions in the legend are `classes`."""
    # With a head, the ground around every point would have to pass through the network.
    halo, scenes = 0 if model.head else model.halo - model.recipe.halo, samples.scenes
    members = {n: np.flatnonzero(scenes == n) for n in np.flatnonzero(np.bincount(scenes)).tolist()}
    points = {
        number: own[: max(_POINTS_A_SCENE, int(np.searchsorted(own, _POINTS)))]
        for number, own in members.items()
    }

    def as_mapped(features: np.ndarray, valid: np.ndarray) -> np.ndarray:
        return model.among_neighbours(features, valid)[0].reshape(1, *trim(valid, halo).shape)

    if halo:  # Check points are remembered as a map would show them.
        classes, chosen = classes.copy(), np.concatenate(list(points.values()))
        classes[chosen] = samples.around(model.recipe, workers, chosen, halo, as_mapped)[0]
    sites, codes = [], np.array(model.legend.codes)
    spectra = samples.measured[: len(model.recipe.spectrum)]
    for number, own in points.items():
        grid, brightness = samples.grids[number], _brightness_of(model.signatures, spectra[:, own])
        columns = (samples.positions[own], codes[classes[own]], brightness.round(3))
        ground = grid.height, grid.width, grid.transform, short_crs(grid.crs)
        sites.append(Site(*ground, *(tuple(column.tolist()) for column in columns)))
    survey = FitSurvey(*_examples_of(model.signatures, spectra), tuple(sites), halo > 0)
    return replace(model, provenance=replace(model.provenance, survey=survey))


class CheckPoints:
    """A model's check points, for all the scenes of a run."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._sites = model.provenance.survey.sites if model.provenance.survey else ()
        self._by_crs: dict[str | None, np.ndarray] = {}

    def on(self, grid: Grid) -> "Revisit":
        """Without coordinates, only a grid of the fitted size can show the fitted ground."""
        crs = short_crs(grid.crs)
        if grid.transform and (points := self._placed(crs)).size:
            points = np.array([*to_pixels(grid, points[0], points[1]), *points[2:]])
            return Revisit(self._model, grid, points, certain=crs is not None)
        alike = [site for site in self._sites if (site.height, site.width) == grid.window.shape]
        points = _points_of(alike[0]) if len(alike) == 1 else np.empty((4, 0))
        return Revisit(self._model, grid, points, certain=False)

    def _placed(self, crs: str | None) -> np.ndarray:
        """Rows of x and y in this CRS, code and brightness."""
        if crs not in self._by_crs:
            parts = [np.empty((4, 0))]
            for site in self._sites:
                if site.transform and (site.crs is None) == (crs is None):
                    points, grid = _points_of(site), Grid(site.height, site.width, site.transform)
                    points[:2] = reproject(*to_ground(grid, points[0], points[1]), site.crs, crs)
                    parts.append(points)
            self._by_crs[crs] = np.hstack(parts)
        return self._by_crs[crs]


def _points_of(site: Site) -> np.ndarray:
    """Rows of row, column, code and brightness."""
    centres = np.array(np.divmod(site.positions, site.width)) + 0.5
    return np.array([*centres, site.codes, site.brightness])


class Revisit:
    """The check points that fall on one scene.

    Unless its place is `certain`, the scene must also show the fitted pattern of light and dark.
    """

    def __init__(self, model: Model, grid: Grid, points: np.ndarray, certain: bool) -> None:
        points = points[:, _inside(grid.window, points[0], points[1])]
        self._model, self._certain = model, certain
        self._rows, self._columns, self._codes = points[:3].astype(np.int64)
        self._brightness = points[3]

    def found_in(self, window: Window, measured: Block, codes: np.ndarray) -> list[np.ndarray]:
        """Any valid points of a window, as rows of their numbers, codes and measured values."""
        if not (here := np.flatnonzero(_inside(window, self._rows, self._columns))).size:
            return []
        rows, columns = self._rows[here] - window.top, self._columns[here] - window.left
        table = np.vstack([here, codes[rows, columns], measured.pixels[:, rows, columns]])
        return [table[:, measured.status[rows, columns] == 0]]

    def pairs(self, found: list[np.ndarray]) -> Pairs | None:
        if not (found and (table := np.hstack(found)).size):
            return None
        model, table = self._model, table[:, table[0].argsort()]
        seen, mapped = table[:2].astype(np.int64)
        measured, before = np.ascontiguousarray(table[2:], np.float32), self._brightness[seen]
        now = _brightness_of(model.signatures, measured[: len(model.recipe.spectrum)])
        if not (self._certain or _same_pattern(before, now)):
            return None
        fitted = model.as_mapped(self._codes[seen].tolist())
        if (survey := model.provenance.survey) and not survey.with_neighbours:
            # A pixel whose own class is as it was is taken to have been mapped as it is now.
            clusters = model.rule.label(model.recipe.project(measured))
            fitted = np.where(
                model.as_mapped(model.cluster_codes)[clusters] == fitted, mapped, fitted
            )
        return Pairs(fitted, mapped, now - before)


def _inside(window: Window, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    down = (rows >= window.top) & (rows < window.bottom)
    return down & (columns >= window.left) & (columns < window.right)


def _same_pattern(before: np.ndarray, now: np.ndarray) -> bool:
    if len(now) < _FEWEST_FOR_PATTERN or not (before.std() and now.std()):
        return False
    return bool(np.corrcoef(before, now)[0, 1] > _SAME_PATTERN)
