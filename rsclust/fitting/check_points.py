"""Check points: sampled pixels that a model remembers, and finds again in imagery of that ground.

Comparing the same places, and not whole scenes, spares a crop, a mask or a cloud gap any blame.
"""

from collections.abc import Mapping
from itertools import islice

import numpy as np
from msgspec.structs import replace

from rsclust.core.block import Block, trim
from rsclust.core.grid import Grid, Window
from rsclust.core.workers import Workers
from rsclust.fitting.chips import Chips
from rsclust.formats.crs import reproject, short_crs, to_ground, to_pixels
from rsclust.model.model import FitSurvey, Model, Site
from rsclust.model.suitability import Pairs, brightness_of, examples_of

# A share is then known to about three points in a hundred.
_POINTS, _POINTS_A_SCENE = 1024, 3
_SAME_PATTERN = 0.5
_FEWEST_FOR_PATTERN = 30


def surveyed(
    model: Model,
    spectra: np.ndarray,
    classes: np.ndarray,
    grids: Mapping[int, Grid],
    scenes: np.ndarray,
    positions: np.ndarray,
) -> Model:
    """The model with a survey of its sample, which is in random order."""
    sites, codes = [], np.array(model.legend.codes)
    for number, own in _chosen(scenes).items():
        grid, brightness = grids[number], brightness_of(model.signatures, spectra[:, own]).round(3)
        columns = (positions[own], codes[classes[own]], brightness)
        place = grid.height, grid.width, grid.transform, short_crs(grid.crs)
        sites.append(Site(*place, *(tuple(column.tolist()) for column in columns)))
    survey = FitSurvey(*examples_of(model.signatures, spectra), tuple(sites))
    return replace(model, provenance=replace(model.provenance, survey=survey))


def _chosen(scenes: np.ndarray) -> dict[int, np.ndarray]:
    """By scene, the places of its check points in the sample."""
    places = {n: np.flatnonzero(scenes == n) for n in np.flatnonzero(np.bincount(scenes)).tolist()}
    return {
        number: own[: max(_POINTS_A_SCENE, int(np.searchsorted(own, _POINTS)))]
        for number, own in places.items()
    }


def with_neighbours(model: Model, sample: Chips, workers: Workers) -> Model:
    """The model with its check points as a map would show them, for a model saved before any map."""
    if not (halo := model.halo - model.recipe.halo):
        return model

    def mapped(features: np.ndarray, valid: np.ndarray) -> np.ndarray:
        return model.among_neighbours(features, valid)[0].reshape(1, *trim(valid, halo).shape)

    chosen = np.concatenate(list(_chosen(sample.scenes).values()))
    classes = sample.around(chosen, model.recipe, halo, mapped, workers)[0]
    return _with_codes(model, np.array(model.legend.codes)[classes])


def _with_codes(model: Model, codes: np.ndarray) -> Model:
    survey, remaining = model.provenance.survey, iter(codes.tolist())
    assert survey
    sites = (replace(s, codes=tuple(islice(remaining, len(s.codes)))) for s in survey.sites)
    survey = replace(survey, sites=tuple(sites), with_neighbours=True)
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
    """What one scene holds at the check points that fall on it. Threads may add at once.

    Unless its place is `certain`, the scene must also show the fitted pattern of light and dark.
    """

    def __init__(self, model: Model, grid: Grid, points: np.ndarray, certain: bool) -> None:
        points = points[:, _inside(grid.window, points[0], points[1])]
        self._model, self._certain = model, certain
        self._rows, self._columns, self._codes = points[:3].astype(np.int64)
        self._brightness = points[3]
        self._values = np.zeros((len(model.recipe.names), points.shape[1]), np.float32)
        self._mapped = np.zeros(points.shape[1], np.int64)
        self._seen = np.zeros(points.shape[1], bool)

    @classmethod
    def of_fit(cls, model: Model) -> "Revisit":
        """For the map of the one scene that was fitted, which spares `with_neighbours` its work."""
        assert model.provenance.survey
        (site,) = model.provenance.survey.sites
        return cls(model, Grid(site.height, site.width), _points_of(site), certain=True)

    def remembered(self) -> Model:
        """The model with its check points as that map showed them."""
        return _with_codes(self._model, np.where(self._seen, self._mapped, self._codes))

    def add(self, window: Window, measured: Block, codes: np.ndarray) -> None:
        if (here := np.flatnonzero(_inside(window, self._rows, self._columns))).size:
            rows, columns = self._rows[here] - window.top, self._columns[here] - window.left
            self._values[:, here] = measured.pixels[:, rows, columns]
            self._mapped[here] = codes[rows, columns]
            self._seen[here] = measured.status[rows, columns] == 0

    def pairs(self) -> Pairs | None:
        model, seen = self._model, self._seen
        if not seen.any():
            return None
        measured, before = np.ascontiguousarray(self._values[:, seen]), self._brightness[seen]
        now = brightness_of(model.signatures, measured[: len(model.recipe.spectrum)])
        if not (self._certain or _same_pattern(before, now)):
            return None
        fitted, mapped = model.as_mapped(self._codes[seen].tolist()), self._mapped[seen]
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
