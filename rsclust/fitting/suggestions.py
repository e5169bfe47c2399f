"""Where to label next: places that are doubtful or unfamiliar, unlike each other, and inside a patch."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from rsclust.algorithms.kmeans import quick_kmeans
from rsclust.core.grid import Window
from rsclust.core.workers import Workers
from rsclust.features.pretrained import Scores
from rsclust.fitting.check_points import nearest_of
from rsclust.fitting.model import FittedModel
from rsclust.fitting.samples import Samples
from rsclust.formats.crs import reproject, to_ground
from rsclust.model.model import Model, confidence_of
from rsclust.scenes.scene import Scene

# So many squares of this side are mapped for the search. Each costs a head several tiles.
_SQUARES, _SQUARES_WITH_HEAD, _SIDE = 256, 64, 64
_CANDIDATES, _MOST_IN_A_SQUARE, _MOST_COMPARED = 16_384, 512, 2000
# A place is judged with the pixels this near, which a person sees with it.
_RADIUS = 2
# Shares of the candidates. With fewer even ones, towns and other rough ground are never asked about.
_EVEN, _DOUBTFUL, _UNFAMILIAR = 0.9, 0.1, 0.03
# Odd ground is rare, so its labels add little accuracy, but they may reveal a missing class.
_UNFAMILIAR_PLACES = 0.1


class Suggestions(NamedTuple):
    """Points, each with a few words on why it was chosen."""

    x: np.ndarray
    y: np.ndarray
    crs: str | None
    reasons: np.ndarray


class _Candidates(NamedTuple):
    """The last axis is that of the places. All but the first two describe their surroundings:
    the features' means and deviations, the two likeliest classes and the mean confidence."""

    scenes: np.ndarray
    positions: np.ndarray
    means: np.ndarray
    deviations: np.ndarray
    rivals: np.ndarray
    confidence: np.ndarray

    def take(self, chosen: np.ndarray) -> "_Candidates":
        return _Candidates(*(array[..., chosen] for array in self))


def suggest(fitted: FittedModel, count: int, weights: str | None, workers: Workers) -> Suggestions:
    """Up to `count` places. `weights` is the folder of any head's network."""
    assert fitted.sampled and fitted.taught
    model, grids = fitted.model, fitted.sampled.grids
    parts = [*_candidates(fitted, fitted.sampled, count, weights, workers)]
    found = _Candidates(*(np.concatenate(own, axis=-1) for own in zip(*parts, strict=True)))
    crs = next(iter(grids.values())).crs
    if not len(found.positions):
        return Suggestions(np.empty(0), np.empty(0), crs, np.empty(0, object))
    rng = np.random.default_rng(model.provenance.seed)
    labels = fitted.taught.features[:, fitted.taught.spread_over_classes(_MOST_COMPARED)]
    chosen, doubtful = _choose(found, labels, count, rng)
    found = found.take(chosen)
    x, y = np.zeros((2, len(chosen)))
    for number in np.unique(found.scenes).tolist():
        own, grid = found.scenes == number, grids[number]
        rows, columns = np.divmod(found.positions[own], grid.width)
        x[own], y[own] = reproject(*to_ground(grid, rows + 0.5, columns + 0.5), grid.crs, crs)
    names = [entry.name for entry in model.legend.classes]
    reasons = [
        f"torn between {names[first]} and {names[second]}" if torn else "unlike any label"
        for first, second, torn in zip(*found.rivals, doubtful & (len(names) > 1), strict=True)
    ]
    return Suggestions(x, y, crs, np.array(reasons, object))


def _candidates(
    fitted: FittedModel, sampled: Samples, count: int, weights: str | None, workers: Workers
) -> Iterator[_Candidates]:
    """From the squares that the fit's sample comes to first, so the cost is that of a small scene."""
    model, most = fitted.model, _SQUARES_WITH_HEAD if fitted.model.head else _SQUARES
    firsts = np.sort(np.unique(sampled.squares(_SIDE), return_index=True)[1])[: max(most, count)]
    quota = min(_MOST_IN_A_SQUARE, _CANDIDATES // len(firsts))
    for number in np.unique(sampled.scenes[firsts]).tolist():
        with sampled.open(number) as scene:
            scores = model.head.on(scene, model.recipe, weights) if model.head else None
            labelled = np.divmod(_labelled_in(fitted, number), scene.grid.width)
            own = sampled.positions[firsts[sampled.scenes[firsts] == number]]
            corners = np.array(np.divmod(own, scene.grid.width)) // _SIDE * _SIDE
            squares = [Window(top, left, _SIDE, _SIDE) for top, left in sorted(corners.T.tolist())]
            search = partial(_in_square, model, scene, number, scores, labelled, quota)
            yield from workers.map(search, squares)


def _labelled_in(fitted: FittedModel, number: int) -> np.ndarray:
    """Withheld labels count, or they would be asked for again."""
    training = fitted.training
    assert training
    withheld = [training.withheld[number].positions] if number in training.withheld else []
    return np.concatenate([training.pixels.positions[training.scenes == number], *withheld])


def _in_square(
    model: Model,
    scene: Scene,
    number: int,
    scores: Scores | None,
    labelled: tuple[np.ndarray, np.ndarray],
    quota: int,
    square: Window,
) -> _Candidates:
    """Up to `quota` places whose surroundings are valid and hold no label."""
    window = square.overlap(scene.grid.window).grown(_RADIUS)
    read = window.grown(model.halo)
    found = model.classify(scene.read(read), scene.bands, True, (read.top, read.left), scores)
    shares = found.memberships
    assert shares is not None
    free, side = found.measured.valid.copy(), 2 * _RADIUS + 1
    down, across = labelled[0] - window.top, labelled[1] - window.left
    inside = (down >= 0) & (down < window.height) & (across >= 0) & (across < window.width)
    free[down[inside], across[inside]] = False
    clear = np.lib.stride_tricks.sliding_window_view(free, (side, side)).all(axis=(2, 3))
    rng = np.random.default_rng([model.provenance.seed, number, square.top, square.left])
    drawn = rng.permutation(clear.size)[: -(-quota * clear.size // _SIDE**2)]
    rows, columns = np.divmod(drawn[clear.flat[drawn]], clear.shape[1])
    steps = np.arange(side)
    around = (rows * window.width + columns)[:, None] + (
        steps[:, None] * window.width + steps
    ).ravel()
    features = model.recipe.scaling(found.measured, (window.top, window.left)).pixels
    features = features.reshape(len(features), -1)[:, around]
    order = np.argsort(-shares.reshape(len(shares), -1)[:, around].mean(axis=2), axis=0)
    return _Candidates(
        np.full(len(rows), number),
        (rows + square.top) * scene.grid.width + columns + square.left,
        features.mean(axis=2),
        features.std(axis=2),
        order.take([0, 1], axis=0, mode="clip"),
        # Between two sure patches only a thin line is doubtful, which this mean passes over.
        confidence_of(shares).ravel()[around].mean(axis=1),
    )


def _choose(
    found: _Candidates, labels: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the chosen candidates, and which are doubtful rather than unfamiliar.
    `labels` are the features of training pixels."""
    spread = np.maximum(found.means.std(axis=1, keepdims=True), 1e-30)
    centre = found.means.mean(axis=1, keepdims=True)
    means, labels = (np.ascontiguousarray((own - centre) / spread) for own in (found.means, labels))
    deviations = found.deviations / spread

    def lowest(values: np.ndarray, among: np.ndarray, share: float, least: int) -> np.ndarray:
        return among[
            np.argsort(values[among], kind="stable")[: max(least, int(share * len(values)))]
        ]

    everywhere = np.arange(len(found.positions))
    even = lowest(np.linalg.norm(deviations, axis=0), everywhere, _EVEN, 4 * count)
    features, novelty = np.vstack([means, deviations]), nearest_of(labels.T.astype(float), means)[1]
    few = round(_UNFAMILIAR_PLACES * count)
    pool = lowest(-novelty, even, _UNFAMILIAR, few)
    unfamiliar = pool[_representatives(features[:, pool], few, rng)] if few else pool[:0]
    pool = lowest(found.confidence, np.setdiff1d(even, unfamiliar), _DOUBTFUL, 2 * count)
    doubtful = pool[_representatives(features[:, pool], count - len(unfamiliar), rng)]
    chosen = np.append(doubtful, unfamiliar)
    return chosen, np.isin(chosen, doubtful)


def _representatives(features: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The place nearest the centre of each of `count` clusters, and random ones if there are fewer."""
    features = np.ascontiguousarray(features, np.float32)
    if features.shape[1] <= count:
        return np.arange(features.shape[1])
    clusters, distances = nearest_of(quick_kmeans(features, count, rng).centres, features)
    order = np.argsort(distances, kind="stable")
    typical = order[np.unique(clusters[order], return_index=True)[1]]
    return np.append(typical, rng.permutation(np.setdiff1d(order, typical)))[:count]
