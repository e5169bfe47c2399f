"""The search for k-means centres: many cheap runs, of which the best go on to more pixels."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from rsclust.algorithms.lattice import in_whole_steps
from rsclust.algorithms.problem import FitInput, prefix
from rsclust.algorithms.weighted import Coresets, Run, Weighted, shaken

# A pass that gains less than this share of the inertia is not worth another.
SETTLED_GAIN = 2e-5
_ROUGHLY_SETTLED = 1e-4
_FIRST_PIXELS_A_CLUSTER, _GROWTH, _LAST_PIXELS = 64, 4, 131_072
_QUICK_PIXELS_A_CLUSTER = 8192
_AXES = 16
_FINALISTS, _PARENTS, _CENTRES_A_SWAP = 2, 4, 12
_SMALL_SCENE = 4_000_000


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
