"""Fitting Gaussian mixtures by expectation and maximisation."""

from typing import NamedTuple

import numpy as np

from rsclust.algorithms.problem import in_chunks
from rsclust.core.workers import Workers
from rsclust.model.gaussian import Gaussian, posteriors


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
        return cls(mass, origin + offsets, (scatters + scatters.swapaxes(1, 2)) / 2)


def weighted_sums(features: np.ndarray, weights: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """For each row of weights (components, pixels), the sum of w z z' with z = (1, x - origin)."""
    extended = np.ones((len(features) + 1, features.shape[1]))
    np.subtract(features, origin[:, None], out=extended[1:])
    size = len(extended)
    if size < 2 * len(weights) and size <= 24:
        # Few features: their products serve all components in one multiplication.
        rows, columns = np.triu_indices(size)
        sums = np.empty((len(weights), size, size))
        products = np.concatenate([extended[row] * extended[row:] for row in range(size)])
        sums[:, rows, columns] = sums[:, columns, rows] = weights.astype(np.float64) @ products.T
        return sums
    parts = []
    for row in weights:
        members = np.flatnonzero(row > 1e-8)
        chosen = extended.take(members, axis=1) * np.sqrt(row[members], dtype=np.float64)
        parts.append(chosen @ chosen.T)
    return np.array(parts)


def weighted_moments(features: np.ndarray, weights: np.ndarray) -> Moments:
    origin = features.mean(axis=1, dtype=np.float64)
    sums = np.zeros(1)
    for start in range(0, features.shape[1], 4096):
        part = np.s_[:, start : start + 4096]
        sums = sums + weighted_sums(features[part], weights[part], origin)
    return Moments.of_sums(sums, origin)


def one_hot(labels: np.ndarray, count: int) -> np.ndarray:
    return labels == np.arange(count)[:, None]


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
    """A little variance for each feature, which lets constant and repeated ones be inverted."""
    variances = features[:, :32_768].var(axis=1, dtype=np.float64)
    return 1e-5 * np.where(variances > 1e-12 * variances.max(), variances, variances.max() or 1)


def shrunk_covariances(moments: Moments, ridge: np.ndarray) -> np.ndarray:
    """Each covariance as if it also had features + 2 pixels with the pooled one, itself a little
    nearer to diagonal. That makes a class of one pixel usable."""
    pooled = moments.scatters.sum(axis=0) / moments.mass.sum()
    pooled, borrowed = 0.95 * pooled + 0.05 * np.diag(np.diag(pooled)), len(ridge) + 2
    return (moments.scatters + borrowed * pooled) / (moments.mass + borrowed)[
        :, None, None
    ] + np.diag(ridge)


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
    origin = mixture.weights @ mixture.means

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
