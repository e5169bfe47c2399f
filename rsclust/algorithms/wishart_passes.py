"""Wishart clustering from given centres, which every radar method ends in, and its plainest start."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rsclust.algorithms.kmeans import Partition, quick_kmeans
from rsclust.algorithms.problem import FitInput, FitResult, after_passes, prefix
from rsclust.core.diagnostics import Diagnostics
from rsclust.core.errors import InputError
from rsclust.core.workers import Workers
from rsclust.features.scattering import as_elements, as_matrices
from rsclust.kernels.centres import cluster_means
from rsclust.model.rule import Nearest
from rsclust.model.wishart import (
    DiagonalWishart,
    Gate,
    GatedWishart,
    Wishart,
    diagonal_map,
    powers_of,
    wishart_map,
    with_groups,
)
from rsclust.settings.methods import CLASSES_WITHOUT_QUAD_POL, WishartMethod

# Filtered speckle hardly ever lies this far above its level.
_SPECKLE_REACH_DB = 6


class WishartClasses(NamedTuple):
    """Centres (clusters, elements) with their class numbers and, if gated, their groups.

    After `refine`, `labels` is the assignment that these centres give and `changes` the share of
    pixels that each pass moved.
    """

    centres: np.ndarray
    numbers: np.ndarray
    groups: np.ndarray | None = None
    gate: Gate | None = None
    labels: np.ndarray | None = None
    changes: tuple[float, ...] = ()
    notes: tuple[str, ...] = ()

    def rule(self, looks: float, dates: int = 1) -> Wishart | GatedWishart:
        wishart = Wishart(self.centres, looks, dates)
        if self.gate is None or self.groups is None:
            return wishart
        return GatedWishart(self.gate, tuple(self.groups.tolist()), wishart)


def positive_definite(centres: np.ndarray, dates: int = 1) -> tuple[np.ndarray, list[str]]:
    """The centres with eigenvalues of at least a millionth of their span, and a note if any rose."""
    elements = centres.reshape(len(centres) * dates, -1)
    values, vectors = np.linalg.eigh(as_matrices(elements))
    floors = 1e-6 * values.sum(axis=1, keepdims=True)
    singular = (values < floors).any(axis=1)
    raised = (vectors * np.maximum(values, floors)[:, None]) @ vectors.conj().swapaxes(1, 2)
    note = "A class mean was not positive definite, so its smallest eigenvalue was raised."
    mended = np.where(singular[:, None], as_elements(raised), elements).reshape(centres.shape)
    return mended, [note] if singular.any() else []


def from_classes(planes: np.ndarray, numbers: np.ndarray, highest: int) -> WishartClasses:
    """The means of the classes numbered 1 to `highest` that have pixels."""
    means, counts = cluster_means(planes, numbers, max(highest, int(numbers.max())) + 1)
    present = 1 + np.flatnonzero(counts[1 : highest + 1])
    return WishartClasses(means[present], present)


def without_quad_pol(
    problem: FitInput, settings: WishartMethod, kind: str
) -> tuple[WishartMethod, list[str]]:
    """Settings that choose `supervised` or `cluster`, and notes. The data `kind`, as in "is C2"."""
    if settings.chosen(problem.training is not None) in ("supervised", "cluster"):
        return settings, []
    needs = f"quad-pol data of one date, and this {kind}"
    if settings.method:
        raise InputError(
            f"--method {settings.method} needs {needs}; leave it out, and give -k for clusters "
            "or --training for supervised classes."
        )
    settings.refuse(f"is for {needs}", "variant", "subclasses")
    return settings.changed(classes=CLASSES_WITHOUT_QUAD_POL), [
        f"The data {kind}, so {CLASSES_WITHOUT_QUAD_POL} classes start from k-means on log "
        "powers (--method cluster); -k sets another count."
    ]


def kmeans_start(
    problem: FitInput, count: int, logarithms: Callable[[np.ndarray], np.ndarray]
) -> tuple[Nearest, np.ndarray]:
    """k-means on the `logarithms` of the sample's first pixels, and those pixels."""
    pixels = prefix(problem.features, max(16_384, 100 * count))
    return Nearest(quick_kmeans(logarithms(pixels), count, problem.rng).centres), pixels


def diagnostics_of(
    changes: Sequence[float], settings: WishartMethod, **figures: object
) -> Diagnostics:
    converged = True if changes[-1] < settings.switch_threshold else None
    return after_passes("share of pixels that changed class", [*changes], converged, **figures)


class Passes:
    """Pixels and centres that follow each other. Subclasses give the distance and the mean."""

    def __init__(self, planes: np.ndarray, centres: np.ndarray, workers: Workers) -> None:
        self.partition, self.centres = Partition(planes, workers), centres

    def assign(self) -> int:
        """Give every pixel to its nearest centre, and return how many changed."""
        raise NotImplementedError

    def means(self) -> np.ndarray:
        raise NotImplementedError

    def average(self) -> None:
        self.centres = np.where(self.partition.counts[:, None] > 0, self.means(), self.centres)

    def run(self, settings: WishartMethod) -> list[float]:
        """Assign and average in turn, ending on an assignment. Gives the share that each moved."""
        changes = []
        while True:
            changes.append(self.assign() / self.partition.features.shape[1])
            if changes[-1] < settings.switch_threshold or len(changes) == settings.max_iterations:
                return changes
            self.average()


class _MatrixPasses(Passes):
    def __init__(self, problem: FitInput, start: WishartClasses) -> None:
        planes, self._dates, self._gate = problem.features, problem.dates, start.gate
        self._group_count = start.gate.shape[0] if start.gate else 0
        if start.gate:
            planes = with_groups(planes, start.gate.label(planes), self._group_count)
        super().__init__(planes, start.centres, problem.workers)
        self.numbers, self.groups, self.notes = start.numbers, start.groups, list(start.notes)

    def assign(self) -> int:
        self.centres, notes = positive_definite(self.centres, self._dates)
        self.notes += notes
        groups = self.groups if self._gate else None
        moved = self.partition.assign_by(
            wishart_map(self.centres, groups, self._group_count, self._dates)
        )
        keep = self.partition.counts > 0
        if groups is not None:
            keep |= ~np.isin(groups, groups[keep])  # A gate's group must keep a centre.
        if not keep.all():
            self._keep_only(keep)
        return moved

    def _keep_only(self, keep: np.ndarray) -> None:
        emptied = ", ".join(map(str, self.numbers[~keep]))
        self.notes.append(f"Class {emptied} emptied and was dropped.")
        places = (keep.cumsum() - 1).astype(np.uint16)
        self.partition.relabel(places[self.partition.labels], int(keep.sum()))
        self.centres, self.numbers = self.centres[keep], self.numbers[keep]
        self.groups = None if self.groups is None else self.groups[keep]

    def means(self) -> np.ndarray:
        return self.partition.means()[:, : self.centres.shape[1]]


def refine(problem: FitInput, start: WishartClasses, settings: WishartMethod) -> WishartClasses:
    """Passes over matrices. Classes that empty are dropped, and the rest keep their numbers."""
    passes = _MatrixPasses(problem, start)
    changes = passes.run(settings)
    return start._replace(
        centres=passes.centres,
        numbers=passes.numbers,
        groups=passes.groups,
        labels=passes.partition.labels,
        changes=(*start.changes, *changes),
        notes=tuple(dict.fromkeys(passes.notes)),
    )


def fit_backscatter(problem: FitInput, settings: WishartMethod) -> FitResult:
    """Class means, or Wishart passes from k-means on the decibels."""
    settings, notes = without_quad_pol(problem, settings, "is backscatter")
    if settings.chosen(problem.training is not None) == "cluster":
        result = _clustered(problem, settings)
        result.diagnostics.notes.extend(notes)
        return result
    training = problem.labelled
    count = len(training.names)
    centres = cluster_means(powers_of(training.features), training.classes, count)[0]
    diagnostics = Diagnostics(figures={"method": "supervised"})
    rule = DiagonalWishart(centres, problem.looks)
    return FitResult(rule, diagnostics, np.arange(count), pixels=len(training.classes))


def _calm_means(
    decibels: np.ndarray, labels: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Mean powers and pixel counts. Uncapped, a few buildings would outweigh a class's fields."""
    caps = cluster_means(decibels, labels, count)[0].T.astype(np.float32) + _SPECKLE_REACH_DB
    return cluster_means(powers_of(np.minimum(decibels, caps.take(labels, axis=1))), labels, count)


class _PowerPasses(Passes):
    def __init__(self, problem: FitInput, centres: np.ndarray) -> None:
        super().__init__(powers_of(problem.features), centres, problem.workers)
        self._decibels = problem.features

    def assign(self) -> int:
        return self.partition.assign_by(diagonal_map(self.centres))

    def means(self) -> np.ndarray:
        return _calm_means(self._decibels, self.partition.labels, len(self.centres))[0]


def _clustered(problem: FitInput, settings: WishartMethod) -> FitResult:
    count = problem.cluster_count(settings)
    seeds, _ = kmeans_start(problem, count, lambda decibels: decibels)
    means, sizes = _calm_means(problem.features, seeds.label(problem.features), count)
    passes = _PowerPasses(problem, means[sizes > 0])
    diagnostics = diagnostics_of(passes.run(settings), settings, method="cluster")
    if not diagnostics.converged:
        passes.average()
    centres = passes.centres[passes.partition.counts > 0]
    if len(centres) < count:
        diagnostics.notes.append(f"Only {len(centres)} of the {count} classes have pixels.")
    return FitResult(DiagonalWishart(centres, problem.looks), diagnostics)
