"""The radar classifiers: each finds starting centres in its own way, then runs Wishart passes."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rsclust.algorithms.kmeans import Partition, quick_kmeans
from rsclust.algorithms.mixture import class_moments, maximise, mixture_from
from rsclust.algorithms.problem import FitInput, FitResult, after_passes, prefix
from rsclust.core.colours import mechanism_colours
from rsclust.core.diagnostics import Diagnostics, Scatter
from rsclust.core.errors import Note, OptionError
from rsclust.core.legend import MapClass
from rsclust.core.polarimetry import MECHANISMS
from rsclust.features.scattering import (
    deoriented,
    freeman,
    h_a_alpha,
    h_alpha_zones,
    log_features,
    per_date,
    power_fractions,
    span_of,
    zone_edges,
)
from rsclust.kernels.centres import cluster_means
from rsclust.model.rule import Nearest, Rule
from rsclust.model.wishart import (
    DiagonalWishart,
    FreemanGate,
    Gate,
    GatedWishart,
    MixtureGate,
    Wishart,
    diagonal_map,
    positive_definite,
    powers_of,
    wishart_map,
    wishart_terms,
    with_groups,
)
from rsclust.settings.methods import CLASSES_WITHOUT_QUAD_POL, WishartMethod

_FILLING_SHARE = 0.6
_PLOTTED = 2500
_MIXTURE_PIXELS = 50_000
_RIDGE = np.full(2, 1e-6)
_PUBLISHED_SUBCLASSES = (2, 3, 1)
_BINS = 30
_DEFAULT_CLASSES = 15
_FEWEST_IN_A_CATEGORY = 3
# Filtered speckle hardly ever lies this far above its level.
_SPECKLE_REACH_DB = 6


class _Classes(NamedTuple):
    """Centres (clusters, elements) with their class numbers and, if gated, their groups.

    After `_refine`, `labels` is the assignment that these centres give and `changes` the share of
    pixels that each pass moved.
    """

    centres: np.ndarray
    numbers: np.ndarray
    groups: np.ndarray | None = None
    gate: Gate | None = None
    labels: np.ndarray | None = None
    changes: tuple[float, ...] = ()
    notes: tuple[Note, ...] = ()

    def rule(self, looks: float, dates: int = 1) -> Wishart | GatedWishart:
        wishart = Wishart(self.centres, looks, dates)
        if self.gate is None or self.groups is None:
            return wishart
        return GatedWishart(self.gate, tuple(self.groups.tolist()), wishart)


def fit(problem: FitInput, settings: WishartMethod) -> FitResult:
    planes, notes = problem.features, list[Note]()
    if not (quad := len(planes) == 9 and problem.dates == 1):
        settings, notes = _without_quad_pol(problem, settings)
    method = settings.chosen(problem.training is not None)
    if method == "supervised":
        return _supervised(problem)
    if not problem.dates:
        return _cluster_backscatter(problem, settings, notes)
    figures: dict[str, object] = {}
    if method == "gmm":
        result, figures = _from_mixture(problem, settings)
    elif method == "freeman":
        result = _from_freeman(problem, settings)
    elif method == "cluster":
        result = _refine(problem, _spread_start(problem, problem.cluster_count(settings)), settings)
    else:
        result = _from_zones(problem, settings, with_anisotropy=method == "h-a-alpha")
    notes += result.notes
    diagnostics = _diagnostics(result.changes, settings, notes, method=method, **figures)
    rule = result.rule(problem.looks, problem.dates)
    if not quad:
        return FitResult(rule, diagnostics)
    assert result.labels is not None
    kinds = _mechanism_fractions(planes, result.labels, len(result.centres)).argmax(1)
    if method == "gmm" and result.gate:
        diagnostics.notes += _one_mechanism_notes(kinds[result.labels])
    named = _by_mechanism(kinds, result)
    return FitResult(rule, diagnostics, named=named, scatter=_plane(planes, rule))


def _supervised(problem: FitInput) -> FitResult:
    """Each class's mean matrix or, for backscatter, its mean powers."""
    training, diagnostics = problem.labelled, Diagnostics(figures={"method": "supervised"})
    planes = training.features if problem.dates else powers_of(training.features)
    means = cluster_means(planes, training.classes, len(training.names))[0]
    if not problem.dates:
        return FitResult.of_labels(DiagonalWishart(means, problem.looks), diagnostics, training)
    centres, diagnostics.notes = positive_definite(means, problem.dates)
    rule = Wishart(centres, problem.looks, problem.dates)
    scatter = _plane(problem.features, rule) if centres.shape[1] == 9 else None
    return FitResult.of_labels(rule, diagnostics, training)._replace(scatter=scatter)


def _from_zones(problem: FitInput, settings: WishartMethod, with_anisotropy: bool) -> _Classes:
    planes = problem.features
    entropy, anisotropy, alpha = h_a_alpha(planes)
    zones = h_alpha_zones(entropy, alpha)
    # Zone 9 is all but infeasible and starts no class, unless there is nothing else.
    start = _from_classes(planes, zones if zones.min() < 9 else zones - 1, 8)
    result = _refine(problem, start, settings)
    if not with_anisotropy:
        return result
    start = _from_classes(planes, result.numbers[result.labels] + 8 * (anisotropy > 0.5), 16)
    return _refine(problem, start._replace(changes=result.changes, notes=result.notes), settings)


def _spread_start(problem: FitInput, count: int) -> _Classes:
    """Centres from k-means on the logarithmic features, numbered from dark to bright."""
    planes = _seed_pixels(problem, count)
    logarithms = per_date(log_features, planes, problem.dates)
    seeds = Nearest(quick_kmeans(logarithms, count, problem.rng).centres)
    centres = _from_classes(planes, seeds.label(logarithms) + 1, count).centres
    power = sum(map(span_of, np.split(centres.T, problem.dates)))
    return _Classes(centres[np.argsort(power)], np.arange(1, len(centres) + 1))


def _by_mechanism(kinds: np.ndarray, result: _Classes) -> list[MapClass]:
    """Classes named after their largest Freeman power, and counted in the order of their codes."""
    colours, classes = mechanism_colours(kinds, span_of(result.centres.T)), []
    for number, kind, colour in zip(result.numbers.tolist(), kinds, colours, strict=True):
        fellows = result.numbers[kinds == kind]
        name = MECHANISMS[kind] + (f" {(fellows <= number).sum()}" if len(fellows) > 1 else "")
        classes.append(MapClass(number, name, colour))
    return classes


def _one_mechanism_notes(pixel_kinds: np.ndarray) -> list[Note]:
    """Advice for a scene whose covers the three scattering groups cannot tell apart."""
    shares = np.bincount(pixel_kinds) / len(pixel_kinds)
    if shares.max() < _FILLING_SHARE:
        return []
    said = (
        f"Classes of {MECHANISMS[shares.argmax()]} scattering fill {shares.max():.0%} of the scene, "
        f"so grouping by mechanism helps little; --method cluster -k 6 or --method "
        "h-a-alpha usually tells such classes apart better."
    )
    return [Note(said, "scattering-groups")]


def _plane(planes: np.ndarray, rule: Rule) -> Scatter:
    shown = prefix(planes, _PLOTTED)
    entropy, _, alpha = h_a_alpha(shown)
    points, labels = np.array([entropy, alpha]), rule.label(shown)
    return Scatter("H/alpha plane", "entropy H", "alpha (degrees)", points, labels, zone_edges())


def _mechanism_fractions(planes: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Freeman powers of each class's mean deoriented matrix, as shares (classes, 3)."""
    size = min(len(labels), 2 * _MIXTURE_PIXELS + 2000 * count)
    if len(np.unique(labels[:size])) < count:
        size = len(labels)
    powers = freeman(cluster_means(deoriented(prefix(planes, size)), labels[:size], count)[0].T)
    return (powers / np.maximum(powers.sum(axis=0), 1e-300)).T


def _from_mixture(problem: FitInput, settings: WishartMethod) -> tuple[_Classes, dict[str, object]]:
    """Three scattering groups by a Gaussian mixture, then Wishart classes from each."""
    planes = problem.features
    gate: Gate = _fit_gate(problem)
    groups = gate.label(planes)
    mechanisms, notes, figures = _named_groups(_mechanism_fractions(planes, groups, gate.shape[0]))
    if settings.variant >= 3:
        refined = _refine(problem, _from_classes(planes, groups + 1, len(mechanisms)), settings)
        gate, mechanisms = Wishart(refined.centres, problem.looks), mechanisms[refined.numbers - 1]
        groups = gate.label(planes)

    centres, owners = list[np.ndarray](), []
    numbers: list[int] = []
    counts, span = settings.subclasses, span_of(planes)
    published = counts == _PUBLISHED_SUBCLASSES
    for group in np.argsort(mechanisms):
        mechanism, members = mechanisms[group], np.flatnonzero(groups == group)
        if members.size:
            part = planes.take(members, axis=1), span[members], counts[mechanism]
            own = _split_at_mean(*part) if published else list(_equal_bins(*part)[0])
        else:
            own = [planes.mean(axis=1, dtype=np.float64)] if settings.variant % 2 == 0 else []
        centres += own
        numbers += range(1 + sum(counts[:mechanism]), 1 + sum(counts[:mechanism]) + len(own))
        owners += [group] * len(own)
    if absent := [name for position, name in enumerate(MECHANISMS) if position not in mechanisms]:
        said = f"No pixel is {' or '.join(absent)} scattering, so there are fewer classes."
        notes.append(Note(said, "fewer-classes"))
    within = gate if settings.variant % 2 == 0 else None
    start = _Classes(
        np.array(centres), np.array(numbers), np.array(owners), within, notes=tuple(notes)
    )
    result = _refine(problem, start, settings)
    assert result.groups is not None
    figures["starting_groups"] = {
        str(number): MECHANISMS[mechanisms[group]]
        for number, group in zip(result.numbers, result.groups, strict=True)
    }
    return result, figures


def _named_groups(fractions: np.ndarray) -> tuple[np.ndarray, list[Note], dict[str, object]]:
    """A different mechanism for each group, with the most power in all; and notes and figures."""
    namings = itertools.permutations(range(3), len(fractions))
    best = max(namings, key=lambda naming: fractions[range(len(naming)), naming].sum())
    notes, figures = list[Note](), dict[str, object]()
    for mechanism, shares in zip(best, fractions, strict=True):
        name, rounded = MECHANISMS[mechanism], shares.round(3).tolist()
        figures[f"{name}_group_powers"] = dict(zip(MECHANISMS, rounded, strict=True))
        if shares.any() and shares.argmax() != mechanism:
            said = f"The {name} group's largest power is {MECHANISMS[shares.argmax()]}."
            notes.append(Note(said, "scattering-groups"))
    return np.array(best), notes, figures


def _fit_gate(problem: FitInput) -> MixtureGate:
    planes = prefix(problem.features, _MIXTURE_PIXELS)
    fractions = power_fractions(planes)
    moments = class_moments(fractions, freeman(deoriented(planes)).argmax(axis=0), 3)
    start = mixture_from(moments, "tied", _RIDGE)
    estimate = maximise(fractions, start, "tied", _RIDGE, 200, 1e-4, problem.workers)
    return MixtureGate(estimate.mixture)


def _split_at_mean(planes: np.ndarray, span: np.ndarray, count: int) -> list[np.ndarray]:
    """The published starts: the dark and the bright half, with the whole between them for three."""
    whole = planes.mean(axis=1, dtype=np.float64)
    (dark, bright), sizes = cluster_means(planes, span > span_of(whole), 2)
    if count == 1 or not sizes.all():
        return [whole]
    return [dark, bright] if count == 2 else [dark, whole, bright]


def _equal_bins(planes: np.ndarray, power: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The means and sizes of bins with equally many pixels, from weak to strong."""
    edges = np.sort(power)[np.arange(1, count) * len(power) // count]
    means, sizes = cluster_means(planes, np.searchsorted(edges, power, "right"), count)
    return means[sizes > 0], sizes[sizes > 0]


def _from_freeman(problem: FitInput, settings: WishartMethod) -> _Classes:
    """Lee and others (2004): classes that stay within one scattering category."""
    planes, wanted = problem.features, settings.classes or _DEFAULT_CLASSES
    powers = freeman(planes)
    categories = powers.argmax(axis=0)
    mechanisms = np.unique(categories).tolist()
    if not len(mechanisms) <= wanted <= 3 * _BINS:
        raise OptionError(
            f"--method freeman gives {len(mechanisms)} to {3 * _BINS} classes; change -k."
        )
    bins = [
        _equal_bins(planes[:, categories == kind], powers[kind, categories == kind], _BINS)
        for kind in mechanisms
    ]
    centres, sizes = (np.concatenate(parts) for parts in zip(*bins, strict=True))
    groups = np.repeat(np.arange(len(bins)), [len(counts) for _, counts in bins])
    while len(centres) > wanted:
        pair = _closest_pair(centres, sizes, groups, 2 * planes.shape[1] / wanted)
        centres[pair[0]] = np.average(centres[pair], axis=0, weights=sizes[pair])
        sizes[pair[0]] = sizes[pair].sum()
        centres, sizes, groups = (np.delete(own, pair[1], 0) for own in (centres, sizes, groups))
    order = np.lexsort((span_of(centres.T), groups))
    numbers = np.arange(1, len(order) + 1)
    start = _Classes(centres[order], numbers, groups[order], FreemanGate(tuple(mechanisms)))
    return _refine(problem, start, settings)


def _closest_pair(
    centres: np.ndarray, sizes: np.ndarray, groups: np.ndarray, largest: float
) -> list[int]:
    """The pair to merge. The limits on class size and category count give way only if they must."""
    weights, constants = wishart_terms(positive_definite(centres)[0])
    distances = constants[:, None] + weights @ centres.T
    allowed = np.triu(groups[:, None] == groups, 1)
    roomy = (np.bincount(groups)[groups] > _FEWEST_IN_A_CATEGORY)[:, None]
    for preferred in (roomy, sizes[:, None] + sizes <= largest):
        allowed = allowed & preferred if (allowed & preferred).any() else allowed
    closest = np.where(allowed, distances + distances.T, np.inf).argmin()
    return list(divmod(int(closest), len(centres)))


def _from_classes(planes: np.ndarray, numbers: np.ndarray, highest: int) -> _Classes:
    """The means of the classes numbered 1 to `highest` that have pixels."""
    means, counts = cluster_means(planes, numbers, max(highest, int(numbers.max())) + 1)
    present = 1 + np.flatnonzero(counts[1 : highest + 1])
    return _Classes(means[present], present)


def _without_quad_pol(
    problem: FitInput, settings: WishartMethod
) -> tuple[WishartMethod, list[Note]]:
    """Settings that choose `supervised` or `cluster`, and notes."""
    if settings.chosen(problem.training is not None) in ("supervised", "cluster"):
        return settings, []
    kind = {0: "is backscatter", 1: "is not quad-pol"}.get(problem.dates, "has several dates")
    needs = f"quad-pol data of one date, and this {kind}"
    if settings.method:
        raise OptionError(
            f"--method {settings.method} needs {needs}; leave it out, and give -k for clusters "
            "or --training for supervised classes."
        )
    settings.refuse(f"is for {needs}", "variant", "subclasses")
    return settings.changed(classes=CLASSES_WITHOUT_QUAD_POL), [
        Note(
            f"The data {kind}, so {CLASSES_WITHOUT_QUAD_POL} classes start from k-means on log "
            "powers (--method cluster); -k sets another count.",
            "fit-adjusted",
        )
    ]


def _diagnostics(
    changes: Sequence[float], settings: WishartMethod, notes: list[Note], **figures: object
) -> Diagnostics:
    converged = True if changes[-1] < settings.switch_threshold else None
    passes = after_passes("share of pixels that changed class", [*changes], converged, **figures)
    passes.notes += notes
    return passes


def _refine(problem: FitInput, start: _Classes, settings: WishartMethod) -> _Classes:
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
            said = f"Class {', '.join(map(str, numbers[~keep]))} emptied and was dropped."
            notes.append(Note(said, "fewer-classes"))
            renumbered = (keep.cumsum() - 1).astype(np.uint16)
            partition.relabel(renumbered[partition.labels], int(keep.sum()))
            centres, numbers = centres[keep], numbers[keep]
            groups = None if groups is None else groups[keep]
        if changes[-1] < settings.switch_threshold or len(changes) == settings.max_iterations:
            history = (*start.changes, *changes), tuple(dict.fromkeys(notes))
            return _Classes(centres, numbers, groups, gate, partition.labels, *history)
        means = partition.means()[:, : centres.shape[1]]
        centres = np.where(partition.counts[:, None] > 0, means, centres)


def _seed_pixels(problem: FitInput, count: int) -> np.ndarray:
    return prefix(problem.features, max(16_384, 100 * count))


def _cluster_backscatter(
    problem: FitInput, settings: WishartMethod, notes: list[Note]
) -> FitResult:
    """Passes over powers, from k-means on the decibels."""
    decibels, count = problem.features, problem.cluster_count(settings)
    seeds = Nearest(quick_kmeans(_seed_pixels(problem, count), count, problem.rng).centres)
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
    if len(centres) < count:
        notes = [
            Note(f"Only {len(centres)} of the {count} classes have pixels.", "fewer-classes"),
            *notes,
        ]
    diagnostics = _diagnostics(changes, settings, notes, method="cluster")
    return FitResult(DiagonalWishart(centres, problem.looks), diagnostics)


def _calm_means(
    decibels: np.ndarray, labels: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Mean powers and pixel counts. Uncapped, a few buildings would outweigh a class's fields."""
    caps = cluster_means(decibels, labels, count)[0].T.astype(np.float32) + _SPECKLE_REACH_DB
    return cluster_means(powers_of(np.minimum(decibels, caps.take(labels, axis=1))), labels, count)
