"""The PolSAR classifiers: each finds starting centres in its own way, then runs Wishart passes."""

import itertools
from functools import partial

import numpy as np

from rsclust.algorithms.mixture import class_moments, maximise, mixture_from
from rsclust.algorithms.problem import FitInput, FitResult, prefix
from rsclust.algorithms.wishart_passes import (
    WishartClasses,
    cluster_backscatter,
    diagnostics_of,
    from_classes,
    kmeans_start,
    positive_definite,
    refine,
    without_quad_pol,
)
from rsclust.core.colours import mechanism_colours
from rsclust.core.diagnostics import Diagnostics, Scatter
from rsclust.core.errors import InputError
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
from rsclust.model.rule import Rule
from rsclust.model.wishart import (
    DiagonalWishart,
    FreemanGate,
    Gate,
    MixtureGate,
    Wishart,
    powers_of,
    wishart_terms,
)
from rsclust.settings.methods import WishartMethod

_FILLING_SHARE = 0.6
_PLOTTED = 2500
_MIXTURE_PIXELS = 50_000
_RIDGE = np.full(2, 1e-6)
_PUBLISHED_SUBCLASSES = (2, 3, 1)
_BINS = 30
_DEFAULT_CLASSES = 15
_FEWEST_IN_A_CATEGORY = 3


def fit(problem: FitInput, settings: WishartMethod) -> FitResult:
    planes, notes = problem.features, list[str]()
    if not (quad := len(planes) == 9 and problem.dates == 1):
        kind = {0: "is backscatter", 1: "is not quad-pol"}.get(problem.dates, "has several dates")
        settings, notes = without_quad_pol(problem, settings, kind)
    method = settings.chosen(problem.training is not None)
    if method == "supervised":
        return _supervised(problem)
    if not problem.dates:
        fitted = cluster_backscatter(problem, settings)
        fitted.diagnostics.notes += notes
        return fitted
    figures: dict[str, object] = {}
    if method == "gmm":
        result, figures = _from_mixture(problem, settings)
    elif method == "freeman":
        result = _from_freeman(problem, settings)
    elif method == "cluster":
        result = refine(problem, _spread_start(problem, problem.cluster_count(settings)), settings)
    else:
        result = _from_zones(problem, settings, with_anisotropy=method == "h-a-alpha")
    diagnostics = diagnostics_of(result.changes, settings, method=method, **figures)
    diagnostics.notes += [*notes, *result.notes]
    rule = result.rule(problem.looks, problem.dates)
    if not quad:
        return FitResult(rule, diagnostics)
    assert result.labels is not None
    kinds = _mechanism_fractions(planes, result.labels, len(result.centres)).argmax(1)
    if method == "gmm" and result.gate:
        diagnostics.notes += _one_mechanism_notes(kinds[result.labels])
    return FitResult(
        rule, diagnostics, named=_by_mechanism(kinds, result), scatter=_plane(planes, rule)
    )


def _supervised(problem: FitInput) -> FitResult:
    """Each class's mean matrix or, for backscatter, its mean powers."""
    training, rule = problem.labelled, None
    count, diagnostics = len(training.names), Diagnostics(figures={"method": "supervised"})
    planes = training.features if problem.dates else powers_of(training.features)
    means, scatter = cluster_means(planes, training.classes, count)[0], None
    if problem.dates:
        centres, diagnostics.notes = positive_definite(means, problem.dates)
        rule = Wishart(centres, problem.looks, problem.dates)
        scatter = _plane(problem.features, rule) if centres.shape[1] == 9 else None
    return FitResult.of_labels(
        rule or DiagonalWishart(means, problem.looks), diagnostics, training
    )._replace(scatter=scatter)


def _from_zones(
    problem: FitInput, settings: WishartMethod, with_anisotropy: bool
) -> WishartClasses:
    planes = problem.features
    entropy, anisotropy, alpha = h_a_alpha(planes)
    zones = h_alpha_zones(entropy, alpha)
    # Zone 9 is all but infeasible and starts no class, unless there is nothing else.
    start = from_classes(planes, zones if zones.min() < 9 else zones - 1, 8)
    result = refine(problem, start, settings)
    if not with_anisotropy:
        return result
    start = from_classes(planes, result.numbers[result.labels] + 8 * (anisotropy > 0.5), 16)
    return refine(problem, start._replace(changes=result.changes, notes=result.notes), settings)


def _spread_start(problem: FitInput, count: int) -> WishartClasses:
    """Centres from k-means on the logarithmic features, numbered from dark to bright."""
    logarithms = partial(per_date, log_features, dates=problem.dates)
    seeds, planes = kmeans_start(problem, count, logarithms)
    centres = from_classes(planes, seeds.label(logarithms(planes)) + 1, count).centres
    power = sum(map(span_of, np.split(centres.T, problem.dates)))
    return WishartClasses(centres[np.argsort(power)], np.arange(1, len(centres) + 1))


def _by_mechanism(kinds: np.ndarray, result: WishartClasses) -> list[MapClass]:
    """Classes named after their largest Freeman power, and counted in the order of their codes."""
    colours, classes = mechanism_colours(kinds, span_of(result.centres.T)), []
    for number, kind, colour in zip(result.numbers.tolist(), kinds, colours, strict=True):
        fellows = result.numbers[kinds == kind]
        name = MECHANISMS[kind] + (f" {(fellows <= number).sum()}" if len(fellows) > 1 else "")
        classes.append(MapClass(number, name, colour))
    return classes


def _one_mechanism_notes(pixel_kinds: np.ndarray) -> list[str]:
    """Advice for a scene whose covers the three scattering groups cannot tell apart."""
    shares = np.bincount(pixel_kinds) / len(pixel_kinds)
    if shares.max() < _FILLING_SHARE:
        return []
    return [
        f"Classes of {MECHANISMS[shares.argmax()]} scattering fill {shares.max():.0%} of the scene, "
        f"so grouping by mechanism helps little; --method cluster -k 6 or --method "
        "h-a-alpha usually tells such classes apart better."
    ]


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


def _from_mixture(
    problem: FitInput, settings: WishartMethod
) -> tuple[WishartClasses, dict[str, object]]:
    """Three scattering groups by a Gaussian mixture, then Wishart classes from each."""
    planes = problem.features
    gate: Gate = _fit_gate(problem)
    groups = gate.label(planes)
    fractions = _mechanism_fractions(planes, groups, gate.shape[0])
    namings = itertools.permutations(range(3), len(fractions))
    mechanisms = np.array(
        max(namings, key=lambda naming: fractions[range(len(naming)), naming].sum())
    )
    notes = [
        f"The {MECHANISMS[mechanism]} group's largest power is {MECHANISMS[shares.argmax()]}."
        for mechanism, shares in zip(mechanisms, fractions, strict=True)
        if shares.any() and shares.argmax() != mechanism
    ]
    figures: dict[str, object] = {
        f"{MECHANISMS[mechanism]}_group_powers": dict(
            zip(MECHANISMS, shares.round(3).tolist(), strict=True)
        )
        for mechanism, shares in zip(mechanisms, fractions, strict=True)
    }
    if settings.variant >= 3:
        refined = refine(problem, from_classes(planes, groups + 1, len(mechanisms)), settings)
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
        notes.append(f"No pixel is {' or '.join(absent)} scattering, so there are fewer classes.")
    within = gate if settings.variant % 2 == 0 else None
    start = WishartClasses(
        np.array(centres), np.array(numbers), np.array(owners), within, notes=tuple(notes)
    )
    result = refine(problem, start, settings)
    assert result.groups is not None
    figures["starting_groups"] = {
        str(number): MECHANISMS[mechanisms[group]]
        for number, group in zip(result.numbers, result.groups, strict=True)
    }
    return result, figures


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


def _from_freeman(problem: FitInput, settings: WishartMethod) -> WishartClasses:
    """Lee and others (2004): classes that stay within one scattering category."""
    planes, wanted = problem.features, settings.classes or _DEFAULT_CLASSES
    powers = freeman(planes)
    categories = powers.argmax(axis=0)
    mechanisms = np.unique(categories).tolist()
    if not len(mechanisms) <= wanted <= 3 * _BINS:
        raise InputError(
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
        centres, sizes, groups = (
            np.delete(array, pair[1], 0) for array in (centres, sizes, groups)
        )
    order = np.lexsort((span_of(centres.T), groups))
    numbers = np.arange(1, len(order) + 1)
    start = WishartClasses(centres[order], numbers, groups[order], FreemanGate(tuple(mechanisms)))
    return refine(problem, start, settings)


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
    return list(
        divmod(int(np.where(allowed, distances + distances.T, np.inf).argmin()), len(centres))
    )
