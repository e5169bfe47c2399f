"""Safe semi-supervised fuzzy clustering: trusted labels, Gaussian prototypes and spatial context."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rsclust.algorithms import published
from rsclust.algorithms.kmeans import quick_kmeans
from rsclust.algorithms.mixture import (
    Moments,
    one_hot,
    ridge_for,
    shrunk_covariances,
    weighted_moments,
)
from rsclust.algorithms.problem import FitInput, FitResult, Suspects, Training, after_passes, prefix
from rsclust.algorithms.trust import Trust, polygon_classes, trust_labels
from rsclust.core.block import trim
from rsclust.core.counting import spans
from rsclust.core.diagnostics import Diagnostics
from rsclust.core.errors import Note
from rsclust.model.blend import SMOOTHING_HALO, Prototypes, SpatialBlend, surroundings
from rsclust.model.rule import Context, Gaussian, Nearest, posteriors
from rsclust.settings.methods import Tssfc

_SMOOTHING_CONTRAST = 12
# As a share of the usual squared distance between adjacent pixels.
_ROUGHNESS_FLOOR = 0.05
# From scattered labels to polygons, whose smoothed pixels show nothing of the edges between covers.
_PIXEL_WEIGHTS = (0.3, 0.6)
# Priors follow this power of the label counts.
_PRIOR_POWER = 0.7
_CONTEXT_WINDOWS = (15, 7, 3)
_MOST_FITTED = 5000
_FEWEST_JUDGES, _MOST_JUDGES = 100, 1000
# Windows are tried on whole blocks of memberships, which would be too large with more classes.
_MOST_JUDGED_CLASSES = 200
_SAMPLES_A_PROTOTYPE, _USUAL_PROTOTYPES = 15, 3
# Pixels of one polygon repeat each other, so only separate places earn further prototypes.
_PLACES_A_PROTOTYPE, _MOST_PROTOTYPES = 200, 8
# A few polygons show less of a class's spread than the scene holds.
_POOLED_SHARE = 0.2
# How much of the scene's covariance is added where labels are fewest: for lone pixels and, in step
# with the share of labels in polygons, for smoothed ones.
_SCENE_SHARE = 0.5
_SCENE_PIXELS = 8192
_ROUGHNESS_RIDGE = 0.001
_SETTLED = 0.02
# A label is presumed right four times in five.
_ODDS_OF_RIGHT = 4
# In the fit, a label speaks as this many would: most labels, and a point that won its vote.
_WITNESSES = (1.5, 10.0)
# The log odds of a checked label, which no density outweighs.
_CERTAIN = 1e9
_SHARE_ROUNDS = 5
# Estimated shares are rough, so priors go only this part of the way to them, on a log scale.
_TOWARDS_SCENE = 0.5


class _Widening(NamedTuple):
    """What covariances gain: a `ridge`, and `added` for the spread that labels do not show."""

    ridge: np.ndarray
    added: np.ndarray


def fit(problem: FitInput, settings: Tssfc) -> FitResult:
    if settings.as_published:
        return published.fit_tssfc(problem, settings)
    everything, gap = problem.labelled, problem.neighbour_gap()
    majorities = polygon_classes(everything)
    chosen, limit = everything.spread_over_classes(_MOST_FITTED), _SMOOTHING_CONTRAST * gap
    pixels = everything.take(chosen)
    floor = max(_ROUGHNESS_FLOOR * gap, 1e-12)
    smooth_features = problem.around_labels(
        chosen, SMOOTHING_HALO, lambda features, valid: surroundings(features, valid, limit, floor)
    )
    smooth_pixels = pixels._replace(features=smooth_features)
    trust = trust_labels(pixels._replace(features=_comparable(smooth_features)), majorities[chosen])
    lack, in_polygons = _lack_of_labels(pixels), float(trust.in_polygon.mean())
    for_pixels, for_smooth = _widenings(problem.features, lack, in_polygons)
    # Lone pixels earn prototypes by places. From a few polygons, they give each class's outline.
    pixel, _ = _fit_prototypes(pixels, trust, pixels.groups, for_pixels, settings, problem.rng)
    smooth, diagnostics = _fit_prototypes(
        smooth_pixels, trust, chosen, for_smooth, settings, problem.rng
    )

    # Labels are judged before the priors move, as they are no fair sample of the scene.
    scattered = np.flatnonzero(majorities < 0)[:_MOST_JUDGES]
    context = _best_context(problem, pixel, scattered, gap)
    count = len(everything.names)
    weight = float(np.interp(in_polygons, (0, 1), _PIXEL_WEIGHTS))

    def shares_of(span: slice) -> np.ndarray:
        shares = pixel.memberships(everything.features[:, span], count)
        inside = (chosen >= span.start) & (chosen < span.stop)
        slots = chosen[inside] - span.start
        shares[:, slots] *= weight
        shares[:, slots] += (1 - weight) * smooth.memberships(smooth_features[:, inside], count)
        return shares

    rejected = pixels.groups[trust.in_polygon & ~trust.trusted]
    head_starts = np.where(majorities < 0, _label_log_odds(count, settings.prior_weight), 0)
    head_starts[chosen[~trust.elected]] /= 2  # For points that lost their vote.
    doubts = _doubts(everything, shares_of, majorities, rejected, head_starts)

    factors = _prior_factors(pixel, pixels.features, trust, problem.features)
    pixel, smooth = (_reweighted(each, factors) for each in (pixel, smooth))
    diagnostics.figures = {"pixel_weight": weight, "context_window": context.window}
    diagnostics.notes = [
        Note(
            f"Labels elsewhere do not bear out class {everything.names[slot]}, so its own "
            "were taken as given; label it in more places to have it checked.",
            "few-labels",
        )
        for slot in trust.unconfirmed
    ]
    # A covariance has about features^2 numbers to learn from each prototype's labels.
    error = len(pixels.features) ** 2 * len(pixel.classes) / int(trust.trusted.sum())
    # Widening takes much of that error away, and makes lone pixels less decisive as well.
    rule = SpatialBlend(pixel, smooth, weight, limit, (1 - lack) ** 3 * error, floor)
    context = context.keeping_lines(caution=max(1, error))
    return FitResult(rule, diagnostics, np.arange(count), context=context, suspects=doubts)


def _comparable(smoothed: np.ndarray) -> np.ndarray:
    """Smoothed pixels, with their roughness scaled to vary as much as their mean feature."""
    variances = smoothed.var(axis=1)
    scale = np.sqrt(variances[:-1].mean() / max(variances[-1], 1e-12))
    return np.vstack([smoothed[:-1], scale * smoothed[-1]])


def _lack_of_labels(training: Training) -> float:
    """From 0, where classes have far more labels than there are features, towards 1."""
    # Pixels of one polygon repeat each other, so it counts as the root of their number.
    labels = np.sqrt(np.unique(training.groups, return_counts=True)[1]).sum() / len(training.names)
    return float(len(training.features) / (len(training.features) + labels))


def _widenings(sample: np.ndarray, lack: float, in_polygons: float) -> tuple[_Widening, _Widening]:
    """For lone pixels and for smoothed ones, which end with their roughness."""
    ridge, scene = ridge_for(sample), _SCENE_SHARE * lack * _covariance(sample)
    smooth = _Widening(np.append(ridge, _ROUGHNESS_RIDGE), in_polygons * np.pad(scene, (0, 1)))
    return _Widening(ridge, scene), smooth


def _covariance(features: np.ndarray) -> np.ndarray:
    """Clipped, so that a few wild values cannot drown every class."""
    some = prefix(features, _SCENE_PIXELS)
    lowest, highest = np.quantile(some, [0.01, 0.99], axis=1, keepdims=True)
    return np.atleast_2d(np.cov(some.clip(lowest, highest), bias=True))


def _label_log_odds(class_count: int, prior_weight: float) -> float:
    """How much a label favours its class over any one other."""
    return prior_weight * float(np.log(_ODDS_OF_RIGHT * max(class_count - 1, 1)))


def _fit_prototypes(
    training: Training,
    trust: Trust,
    samples: np.ndarray,
    widening: _Widening,
    settings: Tssfc,
    rng: np.random.Generator,
) -> tuple[Prototypes, Diagnostics]:
    """Start from the trusted labels; then let the model and each label together place its pixel.

    No label is thrown away, as a doubted one may be all that shows a part of its class. Labels
    with the same number in `samples` count as one towards a class's prototypes.
    """
    training = training._replace(classes=trust.classes)
    owners, classes = _starting_prototypes(training, trust, samples, rng)
    odds = _label_log_odds(len(training.names), settings.prior_weight)
    evidence = odds * np.take(_WITNESSES, trust.elected)
    evidence[training.checked] = _CERTAIN
    totals = np.empty(len(owners))

    def at_start(span: slice) -> np.ndarray:
        return one_hot(owners[span], len(classes))

    def placed(mixture: Gaussian, span: slice) -> np.ndarray:
        against = evidence[span] * (classes[:, None] != training.classes[span])
        densities = mixture.log_densities(training.features[:, span])
        shares, totals[span] = posteriors(densities - against)
        # A trace of the start keeps a prototype in place if all its pixels leave.
        return np.asarray(shares + 1e-3 * at_start(span))

    def fitted(weights_of: Callable[[slice], np.ndarray]) -> Gaussian:
        moments = weighted_moments(training.features, weights_of, len(classes))
        return _mixture(moments, classes, widening)

    mixture = fitted(at_start)
    likelihoods: list[float] = []
    converged = False
    while len(likelihoods) < settings.max_iterations and not converged:
        mixture = fitted(partial(placed, mixture))
        likelihoods.append(float(totals.mean()))
        converged = len(likelihoods) > 1 and likelihoods[-1] - likelihoods[-2] < _SETTLED
    prototypes = Prototypes(mixture, tuple(classes.tolist()), settings.fuzzifier)
    return prototypes, after_passes("log-likelihood", likelihoods, converged)


def _starting_prototypes(
    training: Training, trust: Trust, samples: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each trusted pixel's prototype, from k-means within its class, and each prototype's class."""
    owners, classes = np.full(len(samples), -1), list[int]()
    for slot in range(len(training.names)):
        members = np.flatnonzero((training.classes == slot) & trust.trusted)
        # Outvoted points start no prototype, or a few wrong ones could keep one for themselves.
        seeds = members[trust.elected[members] | trust.in_polygon[members]]
        count = max(
            min(len(np.unique(samples[seeds])) // _SAMPLES_A_PROTOTYPE, _USUAL_PROTOTYPES),
            min(len(np.unique(training.groups[seeds])) // _PLACES_A_PROTOTYPE, _MOST_PROTOTYPES),
        )
        nearest = np.zeros(len(members), int)
        if count > 1:
            centres = quick_kmeans(training.take(seeds).features, count, rng).centres
            nearest = Nearest(centres).label(training.take(members).features)
        for centre in np.unique(nearest):
            owners[members[nearest == centre]] = len(classes)
            classes.append(slot)
    return owners, np.array(classes)


def _mixture(moments: Moments, classes: np.ndarray, widening: _Widening) -> Gaussian:
    covariances = shrunk_covariances(moments, widening.ridge)
    pooled = np.average(covariances, axis=0, weights=moments.mass)
    weights = moments.mass * (np.bincount(classes, moments.mass) ** (_PRIOR_POWER - 1))[classes]
    covariances += _POOLED_SHARE * (pooled - covariances) + widening.added
    return Gaussian(moments.means, covariances, weights / weights.sum())


def _prior_factors(
    prototypes: Prototypes, labelled: np.ndarray, trust: Trust, sample: np.ndarray
) -> np.ndarray:
    """What takes each class's prior towards its share of the scene.

    The shares are those of a mapped sample, corrected by the mistakes made on trusted labels.
    Likelihoods cannot tell them: widened Gaussians are so unlike the scene that one class may
    explain another's pixels better, and the other's share would then fall to nothing.
    """
    priors = np.bincount(prototypes.classes, prototypes.mixture.weights)
    sample = prefix(sample, _SCENE_PIXELS)
    in_scene, at_labels = (
        np.take(prototypes.classes, prototypes.mixture.label(each)) for each in (sample, labelled)
    )
    # One more pixel of each class keeps every share above 0.
    mapped = np.bincount(in_scene, minlength=len(priors)) + 1
    classes, found = trust.classes[trust.trusted], at_labels[trust.trusted]
    classes, found = (np.append(each, np.arange(len(priors))) for each in (classes, found))
    shares, sizes = priors, np.bincount(classes)
    for _ in range(_SHARE_ROUNDS):
        # The pixels mapped as a class are dealt out among the labels mapped as it.
        claims = (shares / sizes)[classes]
        shares = np.bincount(classes, claims * (mapped / np.bincount(found, claims))[found])
    return np.asarray((shares / priors) ** _TOWARDS_SCENE)


def _reweighted(prototypes: Prototypes, factors: np.ndarray) -> Prototypes:
    old = prototypes.mixture
    weights = old.weights * factors[list(prototypes.classes)]
    mixture = Gaussian(old.means, old.covariances, weights / weights.sum())
    return replace(prototypes, mixture=mixture)


def _best_context(problem: FitInput, pixel: Prototypes, judges: np.ndarray, gap: float) -> Context:
    """The window under which the pixel model agrees with most of these scattered labels.

    Polygons keep clear of edges, so they cannot tell when a window is too wide.
    """
    contexts = [Context.of(window, gap) for window in _CONTEXT_WINDOWS]
    if len(judges) < _FEWEST_JUDGES or len(problem.labelled.names) > _MOST_JUDGED_CLASSES:
        return contexts[0]
    training, halo = problem.labelled, contexts[0].halo

    def winners(features: np.ndarray, valid: np.ndarray) -> np.ndarray:
        shares = pixel.memberships(features, len(training.names))
        means = (trim(c.average(shares, features, valid), halo - c.halo) for c in contexts)
        return np.array([mean.argmax(axis=0) for mean in means])

    hits = problem.around_labels(judges, halo, winners) == training.classes[judges]
    return contexts[hits.sum(axis=1).argmax()]


def _doubts(
    training: Training,
    shares_of: Callable[[slice], np.ndarray],
    majorities: np.ndarray,
    rejected: np.ndarray,
    head_starts: np.ndarray,
) -> Suspects:
    """Rejected polygons, and single labels or most of a polygon that another class outweighs.

    `head_starts` are the log odds by which each label must be outweighed.
    """
    columns = []
    for span in spans(len(training.classes), len(training.names)):
        shares, own = shares_of(span), (training.classes[span], np.arange(span.stop - span.start))
        claimed, shares[own] = shares[own], 0
        columns.append((claimed, shares.max(axis=0), shares.argmax(axis=0)))
    claimed, rival, favoured = map(np.concatenate, zip(*columns, strict=True))
    outweighed = claimed < rival * np.exp(-head_starts)
    with_polygon = training.classes == majorities
    groups = np.unique(training.groups, return_inverse=True)[1]
    lost = 2 * np.bincount(groups, outweighed * with_polygon) > np.bincount(groups, with_polygon)
    as_wholes = lost[groups] | np.isin(training.groups, rejected)
    distrusted = np.where(with_polygon, as_wholes, outweighed)
    return Suspects(distrusted & ~training.checked, favoured)
