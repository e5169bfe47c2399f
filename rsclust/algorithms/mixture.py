"""Gaussians: their moments, a mixture by EM from a k-means start, and maximum likelihood."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from rsclust.algorithms.kmeans import TRIAL_PIXELS, best_kmeans
from rsclust.algorithms.problem import (
    Count,
    FitInput,
    FitResult,
    after_passes,
    choose_count,
    in_chunks,
    prefix,
)
from rsclust.core.counting import spans
from rsclust.core.diagnostics import Diagnostics
from rsclust.core.errors import Note
from rsclust.core.workers import Workers
from rsclust.kernels.gaussian import add_triangles
from rsclust.model.rule import Gaussian, Nearest, posteriors
from rsclust.settings.methods import DEFAULT_CLASSES, Gmm, MaxLik

_PROBE = 8192
_TOLERANCE = 1e-4
# Most passes run on this many pixels; the whole sample then needs only a few.
_EARLY_PIXELS = 32_768
# A Gaussian follows the shape of a cover, so it takes fewer of them than of centres.
_CLUSTERS_A_CLASS = 3


class Moments(NamedTuple):
    """Each component's total weight, mean, and scatter matrix about that mean."""

    mass: np.ndarray
    means: np.ndarray
    scatters: np.ndarray

    @classmethod
    def of_sums(cls, sums: np.ndarray, origin: np.ndarray) -> "Moments":
        mass = sums[:, 0, 0]
        offsets = sums[:, 0, 1:] / np.maximum(mass, 1e-300)[:, None]
        scatters = sums[:, 1:, 1:] - mass[:, None, None] * offsets[:, :, None] * offsets[:, None, :]
        # More than the rounding of that difference, which could make a scatter indefinite.
        scatters += 1e-10 * sums[:, 1:, 1:] * np.eye(len(origin))
        return cls(mass, origin + offsets, (scatters + scatters.swapaxes(1, 2)) / 2)


def weighted_sums(features: np.ndarray, weights: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """For each row of weights (components, pixels), the sum of w z z' with z = (1, x - origin)."""
    size = len(features) + 1
    rows, columns = np.tril_indices(size)
    triangles, sums = np.zeros((len(weights), len(rows))), np.empty((len(weights), size, size))
    features, weights = (np.ascontiguousarray(each, np.float32) for each in (features, weights))
    add_triangles(features, weights, origin, triangles)
    sums[:, rows, columns] = sums[:, columns, rows] = triangles
    return sums


def _origin_of(features: np.ndarray) -> np.ndarray:
    """A point among most pixels. Far outliers would drag a mean away, and precision with it."""
    return np.median(features[:, :_PROBE], axis=1).astype(np.float64)


def weighted_moments(
    features: np.ndarray,
    weights_of: Callable[[slice], np.ndarray],
    count: int,
    origin: np.ndarray | None = None,
) -> Moments:
    """`weights_of` gives the weights (`count`, pixels) of a span of the pixels."""
    origin = _origin_of(features) if origin is None else origin
    pieces = spans(features.shape[1], count)
    sums = (weighted_sums(features[:, span], weights_of(span), origin) for span in pieces)
    return Moments.of_sums(reduce(np.add, sums), origin)


def one_hot(labels: np.ndarray, count: int) -> np.ndarray:
    return labels == np.arange(count)[:, None]


def class_moments(
    features: np.ndarray, labels: np.ndarray, count: int, origin: np.ndarray | None = None
) -> Moments:
    return weighted_moments(features, lambda span: one_hot(labels[span], count), count, origin)


def mixture_from(moments: Moments, covariance: str, ridge: np.ndarray) -> Gaussian:
    """The mixture with `full`, `tied` or `diagonal` covariances, less components that died."""
    mass, means, scatters = (array[moments.mass > 1e-3] for array in moments)
    covariances = scatters / mass[:, None, None]
    if covariance == "tied":
        covariances[:] = scatters.sum(axis=0) / mass.sum()
    elif covariance == "diagonal":
        covariances *= np.eye(len(ridge))
    return Gaussian(means, covariances + np.diag(ridge), mass / mass.sum())


def ridge_for(features: np.ndarray) -> np.ndarray:
    """A little variance for each feature, which lets constant and repeated ones be inverted.

    Quartiles set its size: a few fill values such as -9999 would make it drown every class.
    """
    some = features[:, :_PROBE].astype(np.float64)
    lower, upper = np.quantile(some, [0.25, 0.75], axis=1)
    variances = np.where(upper > lower, ((upper - lower) / 1.35) ** 2, some.var(axis=1))
    return 1e-5 * np.where(variances > 1e-12 * variances.max(), variances, variances.max() or 1)


def shrunk_covariances(moments: Moments, ridge: np.ndarray) -> np.ndarray:
    """Each covariance as if it also had features + 2 pixels with the pooled one, itself a little
    nearer to diagonal. That makes a class of one pixel usable."""
    pooled = moments.scatters.sum(axis=0) / moments.mass.sum()
    pooled, borrowed = 0.95 * pooled + 0.05 * np.diag(np.diag(pooled)), len(ridge) + 2
    pixels = moments.mass[:, None, None] + borrowed
    return (moments.scatters + borrowed * pooled) / pixels + np.diag(ridge)


class Estimate(NamedTuple):
    mixture: Gaussian
    likelihoods: list[float]
    converged: bool


def maximise(
    features: np.ndarray,
    mixture: Gaussian,
    covariance: str,
    ridge: np.ndarray,
    passes: int,
    tolerance: float,
    workers: Workers,
) -> Estimate:
    """EM until the mean log-likelihood gains less than `tolerance`."""
    origin = _origin_of(features)

    def expect(chunk: np.ndarray) -> tuple[np.ndarray, float]:
        shares, log_totals = posteriors(mixture.log_densities(chunk))
        return weighted_sums(chunk, shares, origin), float(log_totals.sum(dtype=np.float64))

    chunks = in_chunks(features, len(mixture.means), fewest=8 * len(features))
    likelihoods: list[float] = []
    converged = False
    while len(likelihoods) < passes and not converged:
        sums, likelihood = np.zeros(1), 0.0
        for part, log_total in workers.map(expect, chunks):
            sums, likelihood = sums + part, likelihood + log_total
        mixture = mixture_from(Moments.of_sums(sums, origin), covariance, ridge)
        likelihoods.append(likelihood / features.shape[1])
        converged = len(likelihoods) > 1 and abs(likelihoods[-1] - likelihoods[-2]) < tolerance
    return Estimate(mixture, likelihoods, converged)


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
    notes = [Note(note, "few-labels")] if thin else []
    rule = Gaussian(moments.means, covariances, priors / priors.sum())
    return FitResult.of_labels(rule, Diagnostics(notes=notes), training)
