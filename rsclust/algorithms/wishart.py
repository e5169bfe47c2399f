"""The PolSAR classifiers: each finds starting centres in its own way, then runs Wishart passes."""

from functools import partial

import numpy as np

from rsclust.algorithms import wishart_freeman, wishart_gmm
from rsclust.algorithms.problem import FitInput, FitResult, prefix
from rsclust.algorithms.wishart_passes import (
    WishartClasses,
    diagnostics_of,
    from_classes,
    kmeans_start,
    positive_definite,
    refine,
    without_quad_pol,
)
from rsclust.core.diagnostics import Diagnostics, Scatter
from rsclust.core.legend import MapClass
from rsclust.core.polarimetry import MECHANISMS
from rsclust.features.scattering import (
    h_a_alpha,
    h_alpha_zones,
    log_features,
    per_date,
    span_of,
    zone_edges,
)
from rsclust.kernels.centres import cluster_means
from rsclust.model.colours import mechanism_colours
from rsclust.model.rule import Rule
from rsclust.model.wishart import Wishart
from rsclust.settings.methods import WishartMethod

_FILLING_SHARE = 0.6
_PLOTTED = 2500


def fit(problem: FitInput, settings: WishartMethod) -> FitResult:
    planes, notes = problem.features, list[str]()
    if not (quad := len(planes) == 9):
        kind = "has several dates" if problem.dates > 1 else "is not quad-pol"
        settings, notes = without_quad_pol(problem, settings, kind)
    method = settings.chosen(problem.training is not None)
    if method == "supervised":
        return _supervised(problem)
    figures: dict[str, object] = {}
    if method == "gmm":
        result, figures = wishart_gmm.cluster(problem, settings)
    elif method == "freeman":
        result = wishart_freeman.cluster(problem, settings)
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
    kinds = wishart_gmm.mechanism_fractions(planes, result.labels, len(result.centres)).argmax(1)
    if method == "gmm" and result.gate:
        diagnostics.notes += _one_mechanism_notes(kinds[result.labels])
    return FitResult(
        rule, diagnostics, named=_by_mechanism(kinds, result), scatter=_plane(planes, rule)
    )


def _supervised(problem: FitInput) -> FitResult:
    training = problem.labelled
    count = len(training.names)
    means = cluster_means(training.features, training.classes, count)[0]
    centres, notes = positive_definite(means, problem.dates)
    rule = Wishart(centres, problem.looks, problem.dates)
    scatter = _plane(problem.features, rule) if centres.shape[1] == 9 else None
    diagnostics = Diagnostics(figures={"method": "supervised"}, notes=notes)
    return FitResult(
        rule, diagnostics, np.arange(count), scatter=scatter, pixels=len(training.classes)
    )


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
