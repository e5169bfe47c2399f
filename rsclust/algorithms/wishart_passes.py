"""Wishart clustering from given centres, which every radar method ends in, and its plainest start."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rsclust.algorithms.kmeans import Partition, quick_kmeans
from rsclust.algorithms.problem import FitInput, FitResult, after_passes, prefix
from rsclust.core.diagnostics import Diagnostics
from rsclust.core.errors import InputError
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


def refine(problem: FitInput, start: WishartClasses, settings: WishartMethod) -> WishartClasses:
    """Assign matrices and average them in turn, ending on an assignment.

    Classes that empty are dropped, and the rest keep their numbers.
    """
    centres, numbers, groups, gate = start[:4]
    planes, group_count = problem.features, gate.shape[0] if gate else 0
    if gate:
        planes = with_groups(planes, gate.label(planes), group_count)
    partition, notes, changes = Partition(planes, problem.workers), list(start.notes), []
    while True:
        centres, raised = positive_definite(centres, problem.dates)
        notes += raised
        distances = wishart_map(centres, groups if gate else None, group_count, problem.dates)
        changes.append(partition.assign_by(distances) / planes.shape[1])
        keep = partition.counts > 0
        if gate and groups is not None:
            keep |= ~np.isin(groups, groups[keep])  # A gate's group must keep a centre.
        if not keep.all():
            notes.append(f"Class {', '.join(map(str, numbers[~keep]))} emptied and was dropped.")
            renumbered = (keep.cumsum() - 1).astype(np.uint16)
            partition.relabel(renumbered[partition.labels], int(keep.sum()))
            centres, numbers = centres[keep], numbers[keep]
            groups = None if groups is None else groups[keep]
        if changes[-1] < settings.switch_threshold or len(changes) == settings.max_iterations:
            history = (*start.changes, *changes), tuple(dict.fromkeys(notes))
            return WishartClasses(centres, numbers, groups, gate, partition.labels, *history)
        means = partition.means()[:, : centres.shape[1]]
        centres = np.where(partition.counts[:, None] > 0, means, centres)


def cluster_backscatter(problem: FitInput, settings: WishartMethod) -> FitResult:
    """Passes over powers, from k-means on the decibels."""
    decibels, count = problem.features, problem.cluster_count(settings)
    seeds, _ = kmeans_start(problem, count, lambda planes: planes)
    means, sizes = _calm_means(decibels, seeds.label(decibels), count)
    partition, centres = Partition(powers_of(decibels), problem.workers), means[sizes > 0]
    changes = []
    for _ in range(settings.max_iterations):
        changes.append(partition.assign_by(diagonal_map(centres)) / decibels.shape[1])
        if changes[-1] < settings.switch_threshold:
            break
        means, sizes = _calm_means(decibels, partition.labels, len(centres))
        centres = np.where(sizes[:, None] > 0, means, centres)
    centres = centres[partition.counts > 0]
    diagnostics = diagnostics_of(changes, settings, method="cluster")
    if len(centres) < count:
        diagnostics.notes.append(f"Only {len(centres)} of the {count} classes have pixels.")
    return FitResult(DiagonalWishart(centres, problem.looks), diagnostics)


def _calm_means(
    decibels: np.ndarray, labels: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Mean powers and pixel counts. Uncapped, a few buildings would outweigh a class's fields."""
    caps = cluster_means(decibels, labels, count)[0].T.astype(np.float32) + _SPECKLE_REACH_DB
    return cluster_means(powers_of(np.minimum(decibels, caps.take(labels, axis=1))), labels, count)
