"""Iteratively reweighted multivariate alteration detection (Nielsen 2007).

Weighting by the chance of no change shrinks the variances even where nothing changed, and with one
or two bands shrinks them to nothing. Unlike the paper, this undoes that known shrinkage.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri

_MOST_ROUNDS, _SETTLED = 50, 0.01
# A variate with less of its nominal variance comes from a constant or repeated band.
_LEAST_REAL_VARIANCE = 0.3


class Alteration(NamedTuple):
    """`weights @ (pixel - mean)` are the MAD variates of both dates' bands, in deviations of
    unchanged ground. `freedom` of them carry noise."""

    mean: np.ndarray
    weights: np.ndarray
    correlations: np.ndarray
    freedom: int


def fit_irmad(sample: np.ndarray, steps: np.ndarray) -> Alteration:
    """From a sample (bands before and then after, pixels). `steps` are what each band is rounded to."""
    pixels, bands = sample.astype(float), len(sample) // 2
    # Rounding is noise that no pair is without. It also keeps identical dates and bands invertible.
    rounding = steps**2 / 12 + 1e-6 * pixels.var(axis=1) + 1e-12 * pixels.mean(axis=1) ** 2 + 1e-30
    chances, earlier, shrinkage = np.ones(pixels.shape[1]), np.full(bands, np.inf), 1.0
    for _ in range(_MOST_ROUNDS):
        mean = pixels @ chances / chances.sum()
        centred = pixels - mean[:, None]
        covariance = (centred * chances) @ centred.T / (chances.sum() * shrinkage)
        weights, correlations = _variates(covariance + np.diag(rounding))
        variances = ((weights @ covariance) * weights).sum(axis=1)
        freedom = max(1, int((variances > _LEAST_REAL_VARIANCE).sum()))
        gaps = 1 - correlations
        if np.abs(gaps / earlier - 1).max() < _SETTLED:
            break
        chances = chdtrc(freedom, np.square(weights @ centred).sum(axis=0)) + 1e-30
        earlier, shrinkage = gaps, _shrinkage(freedom)
    return Alteration(mean, weights, correlations, freedom)


def _variates(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights of the standardised differences of canonical variates, and their correlations."""
    before, after = np.s_[: len(covariance) // 2], np.s_[len(covariance) // 2 :]
    first, second = (np.linalg.inv(np.linalg.cholesky(covariance[d, d])) for d in (before, after))
    left, correlations, right = np.linalg.svd(first @ covariance[before, after] @ second.T)
    weights = np.hstack([left.T @ first, -right @ second])
    return weights / np.sqrt(2 * (1 - correlations))[:, None], correlations


def _shrinkage(freedom: int) -> float:
    """The weighted variance of pure noise, whose true variance is 1."""
    chances = (np.arange(200) + 0.5) / 200
    return float(np.average(chdtri(freedom, chances), weights=chances) / freedom)
