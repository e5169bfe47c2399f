"""Fitting the pretrained head, and choosing its stride and weight by held-out labels."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from rsclust.algorithms.problem import HeldOut, principal_axes
from rsclust.core.bands import Band, display_bands
from rsclust.core.counting import ranks_in_class
from rsclust.core.errors import Note
from rsclust.core.workers import Workers
from rsclust.features.network import NAME, WIDTH, Network, network_in
from rsclust.features.pretrained import Encoder, Picture
from rsclust.features.recipe import Recipe
from rsclust.fitting.samples import Samples
from rsclust.model.head import Head, fused
from rsclust.scenes.cell_area import CellAreas

_STRIDES, _WEIGHTS = (14, 7), (1.0, 2.0, 4.0)
# Held-out labels lie close to the others and flatter the head, so a choice other than the usual one
# must win by so many standard errors. Splits 1 and 2 of seven scenes were used to set these.
_EVIDENCE = 2
_USUAL_WEIGHT_OF_AERIAL, _USUAL_WEIGHT = 4.0, 1.0
# Pixel sizes in metres: aerial imagery is finer than the first, and below the second a stride of 14 does.
_AERIAL, _FINEST = 2.0, 0.55
_FOLD_SQUARE = 16
_PENALTY = 2.0
# Labels are taken from so many squares of this side, since each costs several tiles of the network.
_MOST_SQUARES, _SQUARE = 200, 84
_MOST_LABELS = 8000


class Trial(NamedTuple):
    """A head or none, and which held-out labels the forest then gets `right`."""

    head: Head | None
    right: np.ndarray


def fit_head(
    recipe: Recipe,
    spectra: np.ndarray,
    labels: Samples,
    held: HeldOut,
    folder: str | None,
    workers: Workers,
) -> tuple[Head | None, Note]:
    """The head, unless the forest is better alone, and a note on the choice."""
    network, colours = network_in(folder), _colours(recipe.bands, spectra[: len(recipe.bands)])
    held = held.take(_affordable(held, labels))
    trials = {(0, 0.0): (plain := Trial(None, held.votes.argmax(axis=0) == held.classes))}
    for stride in _STRIDES:
        picture = Picture(*colours, stride)
        tokens = _tokens_at(labels, held.chosen, recipe, picture, network, workers)
        trials |= {(stride, weight): t for weight, t in _trials(tokens, held, picture, network)}
    usual = trials[_usual_choice(recipe.bands, pixel_metres(labels))]
    squares = np.unique(labels.squares(_FOLD_SQUARE)[held.chosen], return_inverse=True)[1]
    best = max([usual, *trials.values()], key=partial(_sure_gain, usual, held.weights, squares))
    if not best.head:
        return None, Note(
            "The pretrained network did harm on held-out labels, so its weight is 0.", "pretrained"
        )
    before, after = (np.average(trial.right, weights=held.weights) for trial in (plain, best))
    return best.head, Note(
        f"The pretrained network has a weight of {best.head.weight:g} and a stride of "
        f"{best.head.picture.stride} pixels. Held-out labels are matched by {before:.1%} without it "
        f"and {after:.1%} with it.",
        "pretrained",
    )


def pixel_metres(samples: Samples) -> float:
    """0 where it is not known."""
    return float(CellAreas(next(iter(samples.grids.values()))).typical * 10_000) ** 0.5


def is_aerial(metres: float) -> bool:
    return 0 < metres < _AERIAL


def _usual_choice(bands: Sequence[Band], metres: float) -> tuple[int, float]:
    """A stride and a weight. A colour picture without coordinates counts as aerial."""
    is_photo = len(bands) >= 3 and not bands[0].when
    if is_photo and (is_aerial(metres) or (not metres and len(bands) <= 4)):
        return 14 if 0 < metres < _FINEST else 7, _USUAL_WEIGHT_OF_AERIAL
    return 14, _USUAL_WEIGHT


def _sure_gain(usual: Trial, weights: np.ndarray, squares: np.ndarray, trial: Trial) -> float:
    """The gain in accuracy, less its doubt. The labels of a square count as one observation."""
    shares, gains = weights / weights.sum(), trial.right.astype(float) - usual.right
    gain = float(gains @ shares)
    return gain - _EVIDENCE * float(np.linalg.norm(np.bincount(squares, (gains - gain) * shares)))


def _colours(bands: Sequence[Band], spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights and offsets of a picture, stretched from the 1st to the 99th percentile."""
    count = len(bands)
    is_colour = {"red", "green"} <= {band.meaning for band in bands} and not bands[0].when
    if count < 3:
        spread = 1 / np.maximum(spectra.std(axis=1), 1e-30)
        weights = np.array([*np.eye(count)[[0, -1]], np.ones(count)]) * spread
    elif is_colour or (count <= 4 and not bands[0].when):
        weights = np.eye(count)[
            list(display_bands(bands) if is_colour or bands[0].shown else range(3))
        ]
    else:
        spread = np.maximum(spectra.std(axis=1), 1e-30)
        weights = principal_axes(np.cov(spectra / spread[:, None]))[:3] / spread
    low, high = np.percentile(weights @ spectra, [1, 99], axis=1)
    span = np.where(high > low, high - low, 1)
    return weights / span[:, None], -low / span


def _affordable(held: HeldOut, labels: Samples) -> np.ndarray:
    """Positions among the held-out labels: those of the squares that each class comes to first."""
    squares = np.unique(labels.squares(_SQUARE)[held.chosen], return_inverse=True)[1]
    # Labels are in random order, so the first of a class in each square is a fair draw.
    firsts = np.sort(np.unique([held.classes, squares], return_index=True, axis=1)[1])
    queue = squares[firsts[np.argsort(ranks_in_class(held.classes[firsts]), kind="stable")]]
    kept = queue[np.sort(np.unique(queue, return_index=True)[1])][:_MOST_SQUARES]
    inside = np.flatnonzero(np.isin(squares, kept))
    turns = np.argsort(ranks_in_class(held.classes[inside]), kind="stable")
    return np.sort(inside[turns[:_MOST_LABELS]])


def _tokens_at(
    labels: Samples,
    chosen: np.ndarray,
    recipe: Recipe,
    picture: Picture,
    network: Network,
    workers: Workers,
) -> np.ndarray:
    """(labels, WIDTH). Only the tiles around them are encoded."""
    sums, scenes = np.zeros((len(chosen), WIDTH + 1), np.float32), labels.scenes[chosen]
    for number in np.unique(scenes).tolist():
        own = np.flatnonzero(scenes == number)
        with labels.open(number) as scene:
            encoder = Encoder(scene, recipe, picture, network)
            rows, columns = np.divmod(labels.positions[chosen[own]], scene.grid.width)
            tiles = [*encoder.tiles_at(rows, columns).items()]
            shares = workers.map(partial(_share, encoder, rows, columns), tiles)
            for (_, near), share in zip(
                tiles, workers.track("Encoding", shares, len(tiles)), strict=True
            ):
                sums[own[near]] += share
    return sums[:, :-1] / sums[:, -1:]


def _share(
    encoder: Encoder,
    rows: np.ndarray,
    columns: np.ndarray,
    task: tuple[tuple[int, int], np.ndarray],
) -> np.ndarray:
    return encoder.share_at(task[0], rows[task[1]], columns[task[1]])


def _trials(
    tokens: np.ndarray, held: HeldOut, picture: Picture, network: Network
) -> Iterator[tuple[float, Trial]]:
    tokens = tokens.astype(np.float64)
    weights, targets = held.weights * held.trust, np.eye(len(held.votes))[held.classes]
    penalty = _PENALTY * tokens.var(axis=0).sum()
    scores = np.zeros_like(targets)
    for split in held.splits:
        for asked in (split == fold for fold in np.unique(split)):
            if weights[~asked].any():
                matrix, bias = _ridge(tokens[~asked], targets[~asked], weights[~asked], penalty)
                scores[asked] += (tokens[asked] @ matrix + bias) / len(held.splits)
    matrix, bias = (
        own.astype("f4").astype(float) for own in _ridge(tokens, targets, weights, penalty)
    )
    for weight in _WEIGHTS:
        head = Head(NAME, network.checksum, picture, matrix, bias, weight)
        yield (
            weight,
            Trial(head, fused(held.votes, weight * scores.T).argmax(axis=0) == held.classes),
        )


def _ridge(
    tokens: np.ndarray, targets: np.ndarray, weights: np.ndarray, penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients and free intercepts."""
    centre, usual = (np.average(own, axis=0, weights=weights) for own in (tokens, targets))
    weighted = (centred := tokens - centre).T * weights
    matrix = np.linalg.solve(
        weighted @ centred + (penalty + 1e-9) * np.eye(WIDTH), weighted @ (targets - usual)
    )
    return matrix, usual - centre @ matrix
