"""Fitting Gaussian mixtures by expectation and maximisation."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from rsclust.algorithms.problem import in_chunks
from rsclust.core.counting import spans
from rsclust.core.workers import Workers
from rsclust.kernels.gaussian import add_triangles
from rsclust.model.rule import Gaussian, posteriors

_PROBE = 8192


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
