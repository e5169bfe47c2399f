"""The search for k-means centres: many cheap runs on few weighted pixels, of which the best go on
to more."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from rsclust.algorithms.problem import FitInput, prefix
from rsclust.features.recipe import Projection
from rsclust.kernels.centres import residuals
from rsclust.kernels.jit import LANES
from rsclust.kernels.linear import CHUNK
from rsclust.kernels.search import add_centres, descend
from rsclust.model.rule import nearest_map

_FEW_LEVELS = 16
_PASSES = 60
_ROUGH_PIXELS, _ROUGH_CENTRES = 2048, 16
# A pass that gains less than this share of the inertia is not worth another.
SETTLED_GAIN = 2e-5
_ROUGHLY_SETTLED = 1e-4
_FIRST_PIXELS_A_CLUSTER, _GROWTH, _LAST_PIXELS = 64, 4, 131_072
_QUICK_PIXELS_A_CLUSTER = 8192
_AXES = 16
_FINALISTS, _PARENTS, _CENTRES_A_SWAP = 2, 4, 12
_SMALL_SCENE = 4_000_000


def in_whole_steps(problem: FitInput) -> tuple[FitInput, Projection | None]:
    """The problem in the sensor's own counts, where its values lie on such a lattice.

    Searching and splitting magnify rounding errors. Reflectance made from counts is turned back
    into them, so that both give the very same clusters.
    """
    if problem.projection:
        return problem, None
    ordered = np.sort(problem.features[:, :16_384], axis=1)
    lower, upper = ordered[:, :-1], ordered[:, 1:]
    rises = upper > lower
    gaps = upper[rises].astype(np.float64) - lower[rises]
    if gaps.size == 0:
        return problem, None
    short = gaps[gaps < 20.5 * gaps.min()]
    step = short.sum() / np.rint(short / gaps.min()).sum()
    middle = ordered[:, ordered.shape[1] // 2].astype(np.float64)
    lattice = Projection(middle, np.full(len(ordered), step))
    # A few levels can lie near a lattice by chance, and rounding would then move them.
    slack = 0.2 if rises.sum(axis=1).max() >= _FEW_LEVELS else 1e-3
    whole = lattice.apply(problem.features)
    for band in whole:
        rounded = np.rint(band)
        band -= rounded
        if max(band.max(), -band.min()) > slack or max(rounded.max(), -rounded.min()) > 1 << 17:
            return problem, None
        band[:] = rounded
    start = None if problem.start is None else (problem.start - lattice.mean) / step
    return replace(problem, features=whole, projection=lattice, start=start), lattice


class Run(NamedTuple):
    """The means and total weights of the clusters that have pixels."""

    inertia: float
    centres: np.ndarray
    masses: np.ndarray


class Weighted:
    """Pixels laid out for the kernels: from `origin`, and along orthonormal `axes` if given.

    Centres go in and come out as plain features (clusters, features).
    """

    def __init__(
        self,
        features: np.ndarray,
        weights: np.ndarray,
        origin: np.ndarray,
        axes: np.ndarray | None = None,
    ) -> None:
        self._origin, self._axes, size = origin, axes, len(weights)
        self._weights = np.zeros(size + -size % CHUNK, np.float32)
        self._weights[:size] = weights / weights.max()
        # Rows a power of two apart would fight for the same few lines of the cache.
        shape = len(features if axes is None else axes), len(self._weights) + LANES
        self._features = np.zeros(shape, np.float32)
        self._features[:, :size] = self._inward(features.T).T
        lengths = np.einsum("ij,ij->j", self._features, self._features, dtype=np.float64)
        self._scatter = float((lengths[:-LANES] * self._weights).sum())

    def _inward(self, points: np.ndarray) -> np.ndarray:
        offsets = points - self._origin
        return offsets if self._axes is None else (self._axes @ offsets.T).T

    def _outward(self, points: np.ndarray) -> np.ndarray:
        return self._origin + (points if self._axes is None else points @ self._axes)

    def work(self, count: int) -> int:
        """A measure of the time that a pass with `count` centres takes."""
        return len(self._weights) * (count + 8) * (len(self._features) + 4)

    def spread(self, given: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Greedy k-means++, adding to `given`. Gives fewer when the distinct pixels run out."""
        centres = np.zeros((max(count, len(given)), len(self._features)))
        centres[: len(given)] = self._inward(given)
        draws = np.zeros((len(centres), 2 + int(np.log(count))))
        rng.random(out=draws[len(given) :])
        found = add_centres(self._features, self._weights, centres, len(given), draws)
        return self._outward(centres[:found])

    def settle(self, centres: np.ndarray, tolerance: float) -> Run:
        """K-means from `centres`, until a pass gains less than `tolerance` of the inertia."""
        moving = np.array(self._inward(centres), np.float64, order="C")
        means, masses = np.zeros_like(moving), np.empty(len(moving))
        pixels = self._features, self._weights, self._scatter
        inertia = descend(*pixels, moving, _PASSES, tolerance, means, masses)
        return Run(inertia, self._outward(means[masses != 0]), masses[masses != 0])


def spread_centres(
    features: np.ndarray, count: int, rng: np.random.Generator, given: np.ndarray | None = None
) -> np.ndarray:
    """Greedy k-means++ on equal pixels, from `given` centres or from any one pixel."""
    size = features.shape[1]
    pixels = Weighted(features, np.ones(size), np.zeros(len(features), np.float32))
    return pixels.spread(features.T[[rng.integers(size)]] if given is None else given, count, rng)


def shaken(centres: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Between centres that are whole numbers many pixels tie, and rounding would settle the ties."""
    return centres + 1e-4 * np.ptp(centres, axis=0) * rng.standard_normal(centres.shape)


class Coresets:
    """Small weighted parts of a sample, on which centres have about the inertia of the whole.

    A few bright roofs or clouds can decide which centres are best, and an even part would miss
    them. So a pixel is likelier to be kept, and then weighs less, if it lies far from some rough
    centres or in a small cluster of theirs.
    """

    def __init__(self, features: np.ndarray, count: int, rng: np.random.Generator) -> None:
        self._features, size = features, features.shape[1]
        rough = spread_centres(prefix(features, _ROUGH_PIXELS), min(count, _ROUGH_CENTRES), rng)
        scores = nearest_map(rough)
        labels, self.origin = scores.lowest(features), scores.origin
        chances = residuals(features, labels, rough)[0]
        chances /= chances.sum() or 1
        members = np.maximum(np.bincount(labels), 1)
        chances += (1 / size + 1 / (len(members) * members)).take(labels)
        chances /= chances.sum()
        self._chances = chances
        # The sample is in random order, so a pixel's position in it serves as its random number.
        self._kept_from = np.arange(0.5, size)
        self._kept_from /= chances
        self._kept_from /= size

    def part(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The features and weights of about `size` pixels, or of all if that is half or more."""
        if 2 * size >= len(self._chances):
            return self._features, np.ones(len(self._chances))
        kept = np.flatnonzero(self._kept_from < size)
        return self._features.take(kept, axis=1), 1 / np.minimum(1, size * self._chances[kept])

    def leading_axes(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Orthonormal rows that nearly span the first `count` principal components."""
        features, weights = self.part(_ROUGH_PIXELS)
        offsets = (features - (features @ weights / weights.sum())[:, None]) * np.sqrt(weights)
        axes = rng.standard_normal((count, len(features)))
        for _ in range(3):
            axes = np.linalg.qr(offsets @ (axes @ offsets).T)[0].T
        return axes.astype(np.float32)


class _Effort(NamedTuple):
    """The `work` that each round may take, the most runs in one, and the pixels of the first.
    The next `swapping_rounds` end with `generations` of swaps."""

    work: int
    runs: int
    first_pixels: int
    generations: int
    swapping_rounds: int


# A large scene's threads all wait for the fit. A small one is fitted whole, and can afford more.
_QUICK, _THOROUGH = _Effort(12_000_000, 12, 2048, 2, 1), _Effort(120_000_000, 48, 4096, 4, 2)


def search(problem: FitInput, count: int, starts: int | None = None) -> np.ndarray:
    """The best centres found. There may be fewer than `count`, as when distinct pixels run out."""
    effort = _THOROUGH if problem.population <= _SMALL_SCENE else _QUICK
    if effort is _QUICK:
        most = _QUICK_PIXELS_A_CLUSTER * max(count, 4)
        problem = replace(problem, features=prefix(problem.features, most))
    problem, lattice = in_whole_steps(problem)
    features, rng, workers = problem.features, problem.rng, problem.workers
    coresets = Coresets(features, count, rng)
    axes = coresets.leading_axes(_AXES, rng) if len(features) > 1.5 * _AXES else None
    rounds = [(size, axes) for size in _sizes(features.shape[1], count, effort)]
    if axes is not None:
        rounds.append((rounds[-1][0], None))
    runs: list[Run] = []
    for number, (size, along) in enumerate(workers.track("Fitting", rounds, len(rounds))):
        pixels = Weighted(*coresets.part(size), coresets.origin, along)
        affordable = min(effort.work // pixels.work(count), effort.runs, count**2)
        if number == 0:
            start = partial(_started, pixels, features, count)
            runs = _ranked(workers.map(start, rng.spawn(starts or max(1, affordable))))
            continue
        going_on = max(_FINALISTS, min(affordable, 2 * effort.runs // _GROWTH**number))
        settle = partial(pixels.settle, tolerance=SETTLED_GAIN)
        runs = _ranked(workers.map(settle, [run.centres for run in runs[:going_on]]))
        for _ in range(effort.generations if number <= effort.swapping_rounds else 0):
            parents = runs[:_PARENTS]
            children = enumerate(rng.spawn(affordable // effort.generations))
            swaps = [(parents[child % len(parents)], own) for child, own in children]
            runs = _ranked([*runs, *workers.map(partial(_swapped, pixels, count), swaps)])
    return lattice.undo(runs[0].centres) if lattice else runs[0].centres


def _sizes(total: int, count: int, effort: _Effort) -> list[int]:
    """The pixels of each round. A quick search leaves the whole sample to its caller."""
    first = max(effort.first_pixels, _FIRST_PIXELS_A_CLUSTER * count)
    sizes = [first, _GROWTH * first]
    while sizes[-1] < min(total / 2, _LAST_PIXELS):
        sizes.append(_GROWTH * sizes[-1])
    if effort is _QUICK:
        return [size for size in sizes if size < min(total / 2, _LAST_PIXELS)] or [first]
    return sizes


def _started(pixels: Weighted, features: np.ndarray, count: int, rng: np.random.Generator) -> Run:
    centres = pixels.spread(features.T[[rng.integers(features.shape[1])]], count, rng)
    return pixels.settle(shaken(centres, rng), _ROUGHLY_SETTLED)


def _swapped(pixels: Weighted, count: int, swap: tuple[Run, np.random.Generator]) -> Run:
    """A way out of a local minimum: k-means++ places anew some centres that are little missed."""
    run, rng = swap
    if len(run.centres) == 1:
        return run
    gaps = np.array([np.square(run.centres - centre).sum(axis=1) for centre in run.centres])
    np.fill_diagonal(gaps, np.inf)
    missed = run.masses * gaps.min(axis=1) * rng.lognormal(size=len(gaps))
    kept = run.centres[missed.argsort()[1 + len(gaps) // _CENTRES_A_SWAP :]]
    return pixels.settle(pixels.spread(kept, count, rng), _ROUGHLY_SETTLED)


def _ranked(runs: Iterable[Run]) -> list[Run]:
    """Best first. Of runs that ended alike only the earliest stays, so that they crowd out no
    other, and the last bits, which differ with the data's units, choose no winner."""
    distinct: list[Run] = []
    for run in runs:
        if all(abs(run.inertia - old.inertia) > _ROUGHLY_SETTLED * old.inertia for old in distinct):
            distinct.append(run)
    return sorted(distinct, key=lambda run: run.inertia)
