"""Gaussian methods: a mixture by EM from a k-means start, and maximum likelihood from labels."""

import numpy as np

from rsclust.algorithms.kmeans import TRIAL_PIXELS, best_kmeans
from rsclust.algorithms.mixture import (
    Estimate,
    class_moments,
    maximise,
    mixture_from,
    ridge_for,
    shrunk_covariances,
)
from rsclust.algorithms.problem import (
    Count,
    FitInput,
    FitResult,
    after_passes,
    choose_count,
    prefix,
)
from rsclust.core.diagnostics import Diagnostics
from rsclust.model.rule import Gaussian, Nearest
from rsclust.settings.methods import DEFAULT_CLASSES, Gmm, MaxLik

_TOLERANCE = 1e-4
# Most passes run on this many pixels; the whole sample then needs only a few.
_EARLY_PIXELS = 32_768
# A Gaussian follows the shape of a cover, so it takes fewer of them than of centres.
_CLUSTERS_A_CLASS = 3


def fit_gmm(problem: FitInput, settings: Gmm) -> FitResult:
    features, wanted = problem.features, problem.cluster_count(settings)
    if settings.classes is None and problem.training:
        wanted = min(wanted, max(DEFAULT_CLASSES, _CLUSTERS_A_CLASS * len(problem.training.names)))
    ridge, pixels, covariance = ridge_for(features), features.shape[1], settings.covariance

    def improved(part: np.ndarray, start: Gaussian, tolerance: float) -> Estimate:
        passes = settings.max_iterations
        return maximise(part, start, covariance, ridge, passes, tolerance, problem.workers)

    def from_kmeans(part: np.ndarray, count: int, tolerance: float) -> Estimate:
        trial = prefix(part, max(2 * TRIAL_PIXELS, 100 * count))
        centres = best_kmeans(trial, count, 2, problem).centres
        moments = class_moments(part, Nearest(centres).label(part), len(centres))
        return improved(part, mixture_from(moments, covariance, ridge), tolerance)

    def score(count: int) -> float:
        part = prefix(features, TRIAL_PIXELS)
        estimate = from_kmeans(part, count, 10 * _TOLERANCE)
        short = len(estimate.mixture.means) < count
        return np.nan if short else _bic(estimate, part.shape[1], covariance)

    count = Count(wanted)
    if settings.classes == "auto":
        count = choose_count("BIC", range(1, wanted + 1), score, lowest=True)
    early = prefix(features, max(_EARLY_PIXELS, 20 * count.wanted * len(features)))
    estimate = from_kmeans(early, count.wanted, _TOLERANCE)
    if early.shape[1] < pixels:
        estimate = improved(features, estimate.mixture, 2 * _TOLERANCE)
    mixture, likelihoods, converged = estimate
    figures = {"log_likelihood": likelihoods[-1], "bic": _bic(estimate, pixels, covariance)}
    diagnostics = after_passes("mean log-likelihood", likelihoods, converged, **figures)
    count.report(diagnostics, len(mixture.means), settings.most_when_auto)
    return FitResult(mixture, diagnostics)


def _bic(estimate: Estimate, pixels: int, covariance: str) -> float:
    """The usual form, in which lower is better."""
    count, size = estimate.mixture.shape
    triangle = size * (size + 1) // 2
    spread = {"full": count * triangle, "tied": triangle, "diagonal": count * size}[covariance]
    parameters = spread + count * (size + 1) - 1
    return float(parameters * np.log(pixels) - 2 * pixels * estimate.likelihoods[-1])


def fit_maxlik(problem: FitInput, settings: MaxLik) -> FitResult:
    training, size = problem.labelled, len(problem.features)
    count = len(training.names)
    moments = class_moments(training.features, training.classes, count)
    priors: np.ndarray = np.ones(count)
    if settings.priors == "training":
        priors = np.bincount(training.classes, training.weights)
    covariances = shrunk_covariances(moments, ridge_for(problem.features))
    counts = zip(training.names, moments.mass.round().astype(int).tolist(), strict=True)
    thin = [f"{name} has only {pixels}" for name, pixels in counts if pixels <= size]
    note = (
        f"Class {', class '.join(thin)} training pixels for {size} features; such a class borrows "
        "most of its covariance from the others."
    )
    notes = [note] if thin else []
    rule = Gaussian(moments.means, covariances, priors / priors.sum())
    return FitResult.of_labels(rule, Diagnostics(notes=notes), training)
