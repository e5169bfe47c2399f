"""Genetic clustering by line symmetry (GALSD) or point symmetry (GAPS)."""

import math
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
from msgspec.structs import astuple

from rsclust.algorithms import kmeans
from rsclust.algorithms.kmeans import Partition
from rsclust.algorithms.mixture import class_moments
from rsclust.algorithms.problem import (
    Count,
    FitInput,
    FitResult,
    choose_count,
    distinct_pixels,
    neighbour_distances,
    scatter_of,
)
from rsclust.core.counting import spans
from rsclust.core.diagnostics import Curve, Diagnostics
from rsclust.core.errors import Note
from rsclust.core.workers import Workers
from rsclust.kernels.gaussian import Quadratics
from rsclust.kernels.symmetry import Leaves
from rsclust.model.symmetry import Mirrors, Symmetry
from rsclust.settings.methods import Galsd, KMeans

_FEWEST_MEMBERS = 3
# The other chromosomes start from random genes, which can cross as k-means cells cannot.
_KMEANS_SHARE = 0.5
# Distances from the centre vary by 35% of their mean in a filled ellipse, and far less in a shell.
_SHELL_VARIATION = 0.25
# A few points often lie near one ellipse by chance, and three always do.
_FEWEST_IN_SHELL = 20


class Genes(NamedTuple):
    """A chromosome: each cluster's centre, covariance and, for a shell, radius."""

    centres: np.ndarray
    covariances: np.ndarray
    radii: np.ndarray


class Scored(NamedTuple):
    """A chromosome's fitness, the mirrors that earned it, and the genes refitted to their clusters."""

    fitness: float
    mirrors: Mirrors | None
    genes: Genes


class Breeder:
    """The sample's fixed side of the problem, and the steps that act on one chromosome."""

    def __init__(self, features: np.ndarray, settings: Galsd) -> None:
        self.features, self.settings = features, settings
        self.points = distinct_pixels(features).T.astype(np.float64)
        gaps = neighbour_distances(self.points.T.astype(np.float32), 1)
        self.spacing = float(gaps.max() if settings.as_published else np.median(gaps))
        self.leaves = Leaves.of(self.points)
        self._origin = features.mean(axis=1, dtype=np.float64)

    def genes_of(self, labels: np.ndarray, count: int) -> tuple[Genes, np.ndarray]:
        """The genes that describe a partition, and its cluster sizes."""
        sizes, centres, scatters = class_moments(self.features, labels, count, self._origin)
        genes = Genes(centres, scatters / np.maximum(sizes, 1)[:, None, None], np.zeros(count))
        if self.settings.as_published or len(self.features) != 2:
            return genes, sizes
        quadratics, own = Quadratics.of(centres, self._shapes(genes)), np.empty(len(labels), "f4")
        for span in spans(len(labels), count):
            squares = quadratics.squares(self.features[:, span])
            own[span] = squares[labels[span], np.arange(squares.shape[1])]
        mean, square = (
            np.bincount(labels, v, count) / np.maximum(sizes, 1) for v in (np.sqrt(own), own)
        )
        hollow = (square < (1 + _SHELL_VARIATION**2) * mean**2) & (sizes >= _FEWEST_IN_SHELL)
        return genes._replace(radii=np.where(hollow, mean, 0)), sizes

    def _shapes(self, genes: Genes) -> np.ndarray:
        size = len(self.features)
        shapes = genes.covariances + self.spacing**2 / size * np.eye(size)
        return shapes / np.exp(np.linalg.slogdet(shapes)[1] / size)[:, None, None]

    def mirrors(self, genes: Genes) -> Mirrors:
        axes = np.linalg.eigh(genes.covariances)[1][:, :, -1] * (self.settings.symmetry == "line")
        metric = () if self.settings.as_published else (self._shapes(genes), genes.radii)
        return Mirrors(genes.centres, axes, self.spacing, self.points, *metric)

    def evaluate(self, genes: Genes) -> Scored:
        count, published = len(genes.centres), self.settings.as_published
        if published:
            genes = genes._replace(covariances=self.nearest_genes(genes.centres).covariances)
        for _ in range(1 if published else 2):
            mirrors = self.mirrors(genes)
            labels, costs = mirrors.assign(self.features, self.leaves)
            refitted, sizes = self.genes_of(labels, count)
            if sizes.min() < (1 if published else _FEWEST_MEMBERS):
                return Scored(0.0, None, genes)
            genes = refitted
        if published:
            return Scored(1 / max(float(costs.sum()), 1e-300), mirrors, genes)
        means = np.bincount(labels, costs, count) / sizes
        return Scored(float(np.exp(-sizes @ np.log(means) / len(labels))), mirrors, genes)

    def nearest_genes(self, centres: np.ndarray) -> Genes:
        partition = Partition(self.features, Workers())
        partition.assign(centres)
        return self.genes_of(partition.labels, len(centres))[0]

    def kmeans_start(self, count: int, rng: np.random.Generator) -> Genes:
        centres = rng.choice(self.points, count, replace=False)
        partition = Partition(self.features, Workers())
        for _ in range(5):
            partition.assign(centres)
            centres = np.where(partition.counts[:, None] > 0, partition.means(), centres)
        return self.nearest_genes(centres)._replace(centres=centres)

    def random_genes(self, count: int, rng: np.random.Generator) -> Genes:
        """Each is a narrow ellipse between two sample points."""
        first, second = rng.choice(self.points, (2, count))
        half = (first - second) / 2
        width = np.square(half).sum(axis=1)[:, None, None] / 32 * np.eye(half.shape[1])
        return Genes(second + half, half[:, :, None] * half[:, None] / 2 + width, np.zeros(count))

    def mutated(self, genes: Genes, chance: float, rng: np.random.Generator) -> Genes:
        if self.settings.as_published:
            centres = genes.centres
            steps = 2 * rng.uniform(-1, 1, centres.shape) * np.where(centres, centres, 1)
            return genes._replace(centres=centres + steps * (rng.random(steps.shape) < chance))
        if rng.random() >= chance:
            return genes
        position = rng.integers(len(genes.centres))
        changed = Genes(*(part.copy() for part in genes))
        for part, fresh in zip(changed, self.random_genes(1, rng), strict=True):
            part[position] = fresh[0]
        return changed


def evolve(
    search: Breeder,
    count: int,
    size: int,
    generations: int,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[Scored, list[float]]:
    """The best outcome, and the best fitness after each generation."""
    published = search.settings.as_published
    starts = rng.spawn(size if published else math.ceil(_KMEANS_SHARE * size))
    population = list(workers.map(lambda own: search.kmeans_start(count, own), starts))
    population += [search.random_genes(count, rng) for _ in range(size - len(population))]
    best, history = Scored(0.0, None, population[0]), []
    known: dict[bytes, Scored] = {}
    for _ in workers.track("Evolving", range(generations + 1), generations + 1):
        # A converging population repeats itself, and each distinct chromosome is scored once.
        keys = [blake2b(b"".join(map(np.ndarray.tobytes, genes))).digest() for genes in population]
        fresh = {key: own for key, own in zip(keys, population, strict=True) if key not in known}
        known = {key: known[key] for key in keys if key in known}
        known |= zip(fresh, workers.map(search.evaluate, list(fresh.values())), strict=True)
        outcomes = [known[key] for key in keys]
        best = max([best, *outcomes], key=lambda outcome: outcome.fitness)
        history.append(best.fitness)
        population = _offspring(search, outcomes, rng)
        if not published:
            population[0] = best.genes
    return best, history


def _offspring(search: Breeder, outcomes: list[Scored], rng: np.random.Generator) -> list[Genes]:
    """Roulette selection, then crossover and mutation that spare the fitter chromosomes."""
    fitness, size = np.array([outcome.fitness for outcome in outcomes]), len(outcomes)
    lead = fitness.max() - fitness.mean()
    # A population of equals has nothing to protect.
    even = lead <= 1e-12 * fitness.max()
    exposure = np.ones(size) if even else np.minimum((fitness.max() - fitness) / lead, 1)
    children = []
    for pair in rng.choice(size, ((size + 1) // 2, 2), p=None if even else fitness / fitness.sum()):
        mother, father = (outcomes[parent].genes for parent in pair)
        if len(mother.centres) > 1 and rng.random() < exposure[pair].min():
            cut = rng.integers(1, len(mother.centres))
            mother, father = (
                Genes(*(np.concatenate([a[:cut], b[cut:]]) for a, b in zip(*parents, strict=True)))
                for parents in ((mother, father), (father, mother))
            )
        for genes, parent in zip((mother, father), pair, strict=True):
            chance = max(exposure[parent] / 2, search.settings.mutation_floor)
            children.append(search.mutated(genes, chance, rng))
    return children[:size]


def fit(problem: FitInput, settings: Galsd) -> FitResult:
    features = problem.features
    distinct = distinct_pixels(features).shape[1]
    wanted = problem.cluster_count(settings)
    if distinct < (2 if settings.classes == "auto" else wanted) * _FEWEST_MEMBERS:
        return _by_kmeans(problem, settings, "So few distinct values show no symmetry")
    search = Breeder(features, settings)
    count = Count(wanted)
    if settings.classes == "auto":
        counts = range(2, min(wanted, distinct // _FEWEST_MEMBERS) + 1)
        count = choose_count("symmetry likelihood", counts, lambda k: _score(search, k, problem))
        wanted = count.wanted
    best, history = evolve(
        search, wanted, settings.population, settings.generations, problem.rng, problem.workers
    )
    if best.mirrors is None:
        return _by_kmeans(problem, settings, f"No symmetric division filled all {wanted} clusters")
    rule = Symmetry(*astuple(best.mirrors))
    centres, axes = rule.centres, rule.axes
    diagnostics = Diagnostics(
        iterations=settings.generations,
        figures={"fitness": best.fitness, "spacing": rule.spacing, "distinct_pixels": distinct},
        curves=[Curve.by_pass("best fitness", history, "generation")],
    )
    count.report(diagnostics, wanted, settings.most_when_auto)
    lengths = 2 * np.sqrt(np.einsum("ki,kij,kj->k", axes, best.genes.covariances, axes))[:, None]
    lines = (centres - lengths * axes, centres + lengths * axes) if axes.any() else None
    return FitResult(rule, diagnostics, scatter=scatter_of(features, rule, lines))


def _by_kmeans(problem: FitInput, settings: Galsd, reason: str) -> FitResult:
    plain = kmeans.fit(problem, KMeans(classes=settings.classes))
    plain.diagnostics.notes.append(Note(f"{reason}; k-means was used.", "fit-adjusted"))
    return plain


def _score(search: Breeder, count: int, problem: FitInput) -> float:
    """How compactly a short search describes the sample, less the cost of naming each cluster."""
    settings = search.settings
    size, generations = max(2, settings.population // 2), settings.generations // 2
    best = evolve(search, count, size, generations, problem.rng, problem.workers)[0]
    if best.mirrors is None:
        return -np.inf
    labels, costs = best.mirrors.assign(search.features, search.leaves)
    sizes = np.bincount(labels)
    shares, means = sizes / len(labels), np.bincount(labels, costs) / sizes
    dimensions = len(search.features)
    parameters = count * (1 + dimensions * (dimensions + 3) / 2)
    fit = shares @ (np.log(shares) - dimensions / 2 * np.log(np.maximum(means, 1e-300)))
    return float(fit - parameters / 2 * np.log(len(labels)) / len(labels))
