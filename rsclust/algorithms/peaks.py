"""Clusters around the peaks of the pixels' kernel density, by mean shift or a niche swarm."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from rsclust.algorithms.kmeans import Partition, gains_little, lloyd, quick_kmeans
from rsclust.algorithms.problem import (
    Count,
    FitInput,
    FitResult,
    after_passes,
    choose_count,
    distinct_pixels,
    neighbour_distances,
    prefix,
    scatter_of,
)
from rsclust.algorithms.search import spread_centres
from rsclust.core.diagnostics import Curve, Diagnostics
from rsclust.core.errors import Note
from rsclust.kernels.centres import squared_distances
from rsclust.model.rule import Nearest, posteriors
from rsclust.settings.methods import MeanShift, Npso

_DENSITY_PIXELS = 1500
_NEIGHBOUR = 10
_SETTLED = 1e-3
_BIC_PIXELS = 2000
_BIC_COUNTS = (*range(2, 16), 20, 30, 40, 60, 80, 120)
_SWARM_PIXELS = 3000
_COGNITIVE_WEIGHT = 1.2
_PUBLISHED_RADIUS = 0.1
_REFINING_PASSES = 100


class Density:
    """f(p) = mean exp(-|p - x|^2 / h^2). By default h is the median distance to a tenth neighbour."""

    def __init__(self, features: np.ndarray, bandwidth: float | None = None) -> None:
        self.pixels = prefix(features, _DENSITY_PIXELS)
        if bandwidth is None:
            bandwidth = float(np.median(neighbour_distances(self.pixels, _NEIGHBOUR)))
        if bandwidth == 0:
            distinct = distinct_pixels(self.pixels)
            # Among a handful of values a tenth neighbour lies in another cluster.
            few = distinct.shape[1] <= 3 * _NEIGHBOUR
            gaps = neighbour_distances(distinct, 1 if few else _NEIGHBOUR)
            bandwidth = float(gaps.min() / 3 if few else np.median(gaps)) or 1.0
        self.bandwidth = bandwidth

    def weigh(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For points (points, features): each pixel's share of f (pixels, points), and ln f."""
        exponents = squared_distances(points.T.astype(np.float32), self.pixels.T)
        exponents *= np.float32(-1 / self.bandwidth**2)
        shares, totals = posteriors(exponents)
        return shares, totals.astype(np.float64) - np.log(self.pixels.shape[1])


def absorb(points: np.ndarray, strengths: np.ndarray, radius: float) -> np.ndarray:
    """For each point the one that it joins: the strongest survivor within `radius`, or itself."""
    near = squared_distances(points.T.astype(np.float32), points) <= radius**2
    owners = np.where(near.sum(axis=1) == 1, np.arange(len(points)), -1)
    for point in np.argsort(-strengths, kind="stable"):
        if owners[point] < 0:
            owners[near[point] & (owners < 0)] = point
    return owners


def fit_mean_shift(problem: FitInput, settings: MeanShift) -> FitResult:
    """Sample pixels climb the density, and its peaks become the centres."""
    density = Density(problem.features, settings.bandwidth)
    points = problem.features[:, : settings.starts].T.astype(np.float64)
    origin = density.pixels.mean(axis=1)
    moving = np.arange(len(points))
    history: list[float] = []
    while moving.size and len(history) < settings.max_iterations:
        shifted = density.weigh(points[moving])[0].T @ (density.pixels.T - origin) + origin
        steps = np.linalg.norm(shifted - points[moving], axis=1)
        points[moving] = shifted
        moving = moving[steps >= _SETTLED * density.bandwidth]
        history.append(float(moving.size))
    modes = points[np.unique(absorb(points, density.weigh(points)[1], density.bandwidth / 2))]
    rule = Nearest(modes)
    diagnostics = Diagnostics(
        iterations=len(history),
        converged=not moving.size,
        figures={"bandwidth": density.bandwidth, "modes": len(modes)},
        curves=[Curve.by_pass("starts still moving", history, "step")],
    )
    return FitResult(rule, diagnostics, scatter=scatter_of(problem.features, rule))


class Niches(NamedTuple):
    """The leaders' best positions, ln density there, and how many niches each iteration had."""

    leaders: np.ndarray
    heights: np.ndarray
    history: list[float]
    radius: float


def fit_npso(problem: FitInput, settings: Npso) -> FitResult:
    """A niche particle swarm finds density peaks, and k-means refines them."""
    features, rng = prefix(problem.features, _SWARM_PIXELS), problem.rng
    if isinstance(settings.classes, int):
        count = Count(settings.classes)
    else:
        count = choose_by_bic(prefix(features, _BIC_PIXELS), rng)
    wanted = count.wanted
    density = Density(features, settings.bandwidth)
    niches = run_swarm(features, density, settings, rng)
    if settings.as_published:
        leaders = niches.leaders[np.argsort(-niches.heights, kind="stable")[:wanted]]
    else:
        leaders = _dense_and_apart(niches, wanted)
    start = spread_centres(features, wanted, rng, leaders)
    partition = Partition(problem.features, problem.workers)
    centres, inertias, converged = lloyd(partition, start, wanted, _REFINING_PASSES, gains_little)
    figures = {
        "bandwidth": density.bandwidth,
        "niches": len(niches.leaders),
        "inertia": inertias[-1],
    }
    diagnostics = after_passes("mean squared distance", inertias, converged, **figures)
    diagnostics.curves.insert(0, Curve.by_pass("niches", niches.history, "iteration", "The swarm"))
    count.report(diagnostics, len(centres), _BIC_COUNTS[-1])
    if len(leaders) < len(centres):
        note = f"The swarm found {len(leaders)} niches; k-means++ gave the other centres."
        diagnostics.notes.append(Note(note, "fit-adjusted"))
    rule = Nearest(centres)
    scatter = scatter_of(features, rule, circles=(leaders, niches.radius))
    return FitResult(rule, diagnostics, scatter=scatter)


def choose_by_bic(features: np.ndarray, rng: np.random.Generator) -> Count:
    def score(count: int) -> float:
        centres, inertias, _ = quick_kmeans(features, count, rng)
        sizes = np.bincount(Nearest(centres).label(features))
        return spherical_bic(sizes, inertias[-1] * features.shape[1], len(features))

    distinct = distinct_pixels(features).shape[1]
    # A cluster for every distinct value leaves no variance and always wins, which is right only
    # where values repeat.
    most = distinct if 2 * distinct <= features.shape[1] else distinct - 1
    counts = [count for count in _BIC_COUNTS if count <= most]
    return choose_count("BIC", counts or [distinct], score)


def run_swarm(
    features: np.ndarray, density: Density, settings: Npso, rng: np.random.Generator
) -> Niches:
    published, varying = settings.as_published, np.ptp(features, axis=1) > 0
    low, high = features.min(axis=1), features.max(axis=1)
    side, dimensions = float((high - low).max()) or 1.0, max(1, int(varying.sum()))
    radius = settings.radius or (_PUBLISHED_RADIUS * side if published else density.bandwidth)
    speed = _PUBLISHED_RADIUS * side if published else density.bandwidth / np.sqrt(dimensions)

    def measure(points: np.ndarray) -> np.ndarray:
        return density.weigh(points)[1]

    positions = _starts(features, varying, settings, rng)
    velocities = rng.uniform(-speed, speed, positions.shape) * varying
    bests, heights = positions.copy(), measure(positions)
    recent, history = [heights.copy()], []
    particles = np.arange(len(positions))
    leader_of = np.full(len(positions), -1)
    inertias = np.linspace(settings.inertia, settings.final_inertia, settings.max_iterations)
    for step, inertia in enumerate(inertias):
        free, leads = (leader_of < 0)[:, None], (leader_of == particles)[:, None]
        chance = rng.random(positions.shape)
        alone = _COGNITIVE_WEIGHT * chance * (bests - positions)
        pull = np.where(free, alone, settings.follower_weight * (bests[leader_of] - positions))
        if not published:
            # A leader that only followed itself would stop, so it keeps probing round its best.
            pull = np.where(leads, bests - positions + speed / 4 * (2 * chance - 1), pull)
        velocities = inertia * velocities + pull
        positions = np.clip(positions + velocities, low, high)
        found = measure(positions)
        better = found > heights
        bests[better], heights[better] = positions[better], found[better]
        recent = [*recent[-2:], found]
        spread = np.std(np.exp(recent) if published else recent, axis=0)
        stalled = (spread < (1e-4 if published else 0.01)) & (len(recent) == 3)
        founders = free[:, 0] & (stalled | (step == settings.max_iterations - 1))
        leader_of = np.where(founders, particles, leader_of)
        leader_of = _regroup(leader_of, positions, bests, heights, radius)
        history.append(float(np.count_nonzero(leader_of == particles)))
    leaders = leader_of == particles
    return Niches(bests[leaders], heights[leaders], history, radius)


def _starts(
    features: np.ndarray, varying: np.ndarray, settings: Npso, rng: np.random.Generator
) -> np.ndarray:
    shape = settings.particles, max(1, int(varying.sum()))
    unit = faure(*shape) if settings.starts == "faure" else rng.random(shape)
    pixels = features.T.astype(np.float64)
    if settings.as_published or not varying.any():
        points = np.tile(pixels.min(axis=0), (len(unit), 1))
        points[:, varying] += unit[:, : varying.sum()] * np.ptp(pixels, axis=0)[varying]
        return points
    # Most of the cube is empty, so starts follow the data's principal axes and land on pixels.
    mean = pixels.mean(axis=0)
    axes = np.linalg.eigh(np.atleast_2d(np.cov(pixels.T)))[1][:, ::-1][:, : shape[1]]
    scores = np.sort((pixels - mean) @ axes, axis=0)
    points = mean + np.take_along_axis(scores, (unit * len(scores)).astype(int), axis=0) @ axes.T
    return np.unique(pixels[squared_distances(features, points).argmin(axis=1)], axis=0)


def faure(count: int, dimensions: int) -> np.ndarray:
    """Points 1 to `count` of Faure's low-discrepancy sequence, (count, dimensions)."""
    numbers = itertools.count(max(dimensions, 2))
    base = next(n for n in numbers if all(n % factor for factor in range(2, math.isqrt(n) + 1)))
    powers = range(next(length for length in itertools.count(1) if base**length > count))
    digits = np.arange(1, count + 1)[:, None] // base ** np.array(powers) % base
    pascal = np.array([[math.comb(j, i) % base for i in powers] for j in powers])
    coordinates = []
    for _ in range(dimensions):
        coordinates.append(digits @ float(base) ** -(np.array(powers) + 1))
        digits = digits @ pascal % base
    return np.column_stack(coordinates)


def _regroup(
    leader_of: np.ndarray,
    positions: np.ndarray,
    bests: np.ndarray,
    heights: np.ndarray,
    radius: float,
) -> np.ndarray:
    """Each particle's leader after niches absorb their weaker neighbours and free particles."""
    members = np.flatnonzero(leader_of >= 0)
    if not members.size:
        return leader_of
    ranked = members[np.argsort(-heights[members], kind="stable")]
    _, first, niche = np.unique(leader_of[ranked], return_index=True, return_inverse=True)
    leaders = ranked[first]
    survivors = leaders[absorb(bests[leaders], heights[leaders], radius)]
    regrouped = leader_of.copy()
    regrouped[ranked] = survivors[niche]
    if (free := np.flatnonzero(leader_of < 0)).size:
        gaps = squared_distances(positions[free].T.astype(np.float32), bests[survivors])
        within = gaps.min(axis=0) <= radius**2
        regrouped[free] = np.where(within, survivors[gaps.argmin(axis=0)], -1)
    return regrouped


def _dense_and_apart(niches: Niches, count: int) -> np.ndarray:
    """The densest leader, then in turn the one with the most density times squared distance."""
    gaps = squared_distances(niches.leaders.T.astype(np.float32), niches.leaders).astype(np.float64)
    chosen = [int(niches.heights.argmax())]
    nearest, weights = gaps[chosen[0]], np.exp(niches.heights - niches.heights.max())
    while len(chosen) < count and (nearest * weights).max() > 0:
        chosen.append(int((nearest * weights).argmax()))
        nearest = np.minimum(nearest, gaps[chosen[-1]])
    return niches.leaders[chosen]


def spherical_bic(sizes: np.ndarray, squared_error: float, features: int) -> float:
    """The BIC, to maximise, of hard spherical Gaussians that share one variance."""
    sizes = sizes[sizes > 0]
    pixels = sizes.sum()
    variance = max(squared_error / (pixels * features), 1e-12)
    per_value = np.log(2 * np.pi * variance) + 1
    likelihood = sizes @ np.log(sizes / pixels) - pixels * features / 2 * per_value
    return float(likelihood - len(sizes) * (features + 1) / 2 * np.log(pixels))
