"""Choosing the components and bands from which the default forest's features are made."""

import numpy as np

from rsclust.algorithms.problem import FitInput, usual_gap
from rsclust.model.multiscale import Multiscale

_PRINCIPAL, _NOISE_FRACTIONS, _KEY_BANDS = 10, 8, 6
# Neighbours stop counting at this many times the usual squared distance between adjacent pixels.
_EDGE_CONTRAST = 12
# Keeps bands that never change between neighbours from looking infinitely clean.
_NOISE_RIDGE = 0.01


def fit_multiscale(problem: FitInput) -> Multiscale:
    sample, steps = problem.features, problem.neighbour_steps()
    spread = np.atleast_2d(np.cov(sample, bias=True))
    mean, components = sample.mean(axis=1, dtype=np.float64), _axes(spread)[:_PRINCIPAL]
    limit = _EDGE_CONTRAST * usual_gap(components @ steps)
    fractions = _noise_fractions(spread, steps)[:_NOISE_FRACTIONS]
    keys = _evenly(np.arange(len(sample)))
    # A normalised difference needs a true zero, which decibels and indices lack.
    bands = np.arange(problem.optical_bands)
    lows = problem.in_data_units(np.percentile(sample, 1, axis=1))[bands]
    # With a constant band it only repeats the other, whose importance the constant would share.
    varying = np.ptp(sample, axis=1)[bands] > 0
    if len(ratios := _evenly(bands[(lows >= 0) & varying])) < 2:
        return Multiscale(mean, components, fractions, keys, limit)
    zeros, ones = problem.in_data_units(np.outer([0, 1], np.ones(len(sample))))
    units = np.array([ones - zeros, zeros])[:, list(ratios)]
    return Multiscale(mean, components, fractions, keys, limit, ratios, units)


def _axes(covariance: np.ndarray) -> np.ndarray:
    """Eigenvectors as rows, the largest first, each with its largest weight positive."""
    axes = np.linalg.eigh(covariance)[1].T[::-1]
    return axes * np.sign(axes[range(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]


def _noise_fractions(spread: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Minimum noise fractions (Green et al. 1988), with steps between neighbours as the noise."""
    noise = steps.astype(np.float64) @ steps.T / max(steps.shape[1], 1)
    noise += np.eye(len(noise)) * (_NOISE_RIDGE * noise.diagonal().mean() or 1)
    whitening = np.linalg.inv(np.linalg.cholesky(noise))
    return _axes(whitening @ spread @ whitening.T) @ whitening


def _evenly(bands: np.ndarray) -> tuple[int, ...]:
    places = np.linspace(0, len(bands) - 1, min(len(bands), _KEY_BANDS))
    return tuple(bands[places.round().astype(int)].tolist())
