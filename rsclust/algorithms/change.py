"""Iteratively reweighted multivariate alteration detection (Nielsen 2007), and the threshold at
which change begins."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri

_MOST_ROUNDS, _SETTLED = 50, 0.01
# A variate with less of its nominal variance comes from a constant or repeated band.
_LEAST_REAL_VARIANCE = 0.3
# The shares of pure noise that the floor may let through.
_FALSE_ALARMS = np.geomspace(0.1, 1e-5, 200)
_CORE = 0.9
_FEWEST_IN_A_PEAK = 30


class Alteration(NamedTuple):
    """`weights @ (pixel - mean)` are the MAD variates of both dates' bands, in deviations of
    unchanged ground. `freedom` of them carry noise."""

    mean: np.ndarray
    weights: np.ndarray
    correlations: np.ndarray
    freedom: int


def fit_irmad(sample: np.ndarray, steps: np.ndarray) -> Alteration:
    """From a sample (bands before and then after, pixels). `steps` are what each band is rounded to.

    Weighting by the chance of no change shrinks the variances even where nothing changed, and with
    one or two bands shrinks them to nothing. Unlike the paper, this undoes that known shrinkage. It
    also starts from the densest half of the pixels, or a widespread change would pass for noise.
    """
    pixels, bands = sample.astype(float), len(sample) // 2
    # Rounding is noise that no pair is without. It also keeps identical dates and bands invertible.
    rounding = steps**2 / 12 + 1e-6 * pixels.var(axis=1) + 1e-12 * pixels.mean(axis=1) ** 2 + 1e-30
    chances, earlier, shrinkage = np.ones(pixels.shape[1]), np.full(bands, np.inf), 1.0
    for done in range(_MOST_ROUNDS):
        mean = pixels @ chances / chances.sum()
        centred = pixels - mean[:, None]
        covariance = (centred * chances) @ centred.T / (chances.sum() * shrinkage)
        weights, correlations = _variates(covariance + np.diag(rounding))
        real = ((weights @ covariance) * weights).sum(axis=1) > _LEAST_REAL_VARIANCE
        freedom, gaps = max(1, int(real.sum())), 1 - correlations
        if done > 1 and np.abs(gaps / earlier - 1).max() < _SETTLED:
            break
        if done == 0 and real.any():
            chances = _densest_half(_residuals(weights[real], correlations[real]) @ centred)
        else:
            chances = chdtrc(freedom, np.square(weights @ centred).sum(axis=0)) + 1e-30
            earlier, shrinkage = gaps, _shrinkage(freedom)
    # The weights shrink the variates' differences, but not their sums.
    sums, differences = (1 + correlations) * shrinkage, gaps
    return Alteration(mean, weights, ((sums - differences) / (sums + differences)).clip(0), freedom)


def _residuals(weights: np.ndarray, correlations: np.ndarray) -> np.ndarray:
    """The weights of what each date's canonical variates leave unexplained in the other's, with a
    variance of 1. Unlike their differences, these hold none of the ground's own variety."""
    rho = correlations[:, None]
    before, after = np.hsplit(weights * np.sqrt(2 / (1 + rho)), 2)
    return np.block([[before, rho * after], [rho * before, after]])


def _densest_half(variates: np.ndarray) -> np.ndarray:
    """Weights of 1 for the half of the pixels that lie closest together in any one variate."""
    ordered, half = np.sort(variates), variates.shape[1] // 2
    widths = ordered[:, half:] - ordered[:, :-half]
    variate, first = np.unravel_index(widths.argmin(), widths.shape)
    low, high = ordered[variate, [first, first + half]]
    return ((low <= variates[variate]) & (variates[variate] <= high)).astype(float)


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


class Threshold(NamedTuple):
    """`noise` is the deviation of unchanged ground, in the magnitude's units."""

    value: float
    noise: float


def find_threshold(magnitudes: np.ndarray, freedom: int, least_noise: float) -> Threshold:
    """The magnitude of half the typical change, but no less than the noise allows."""
    floor = noise_floor(magnitudes, freedom, least_noise)
    return floor._replace(value=half_of_change(magnitudes, floor.value, floor.noise * freedom**0.5))


def noise_floor(magnitudes: np.ndarray, freedom: int, least_noise: float) -> Threshold:
    """The cut that makes the fewest errors if unchanged ground is the length of `freedom` normal
    variates, whose deviation the lower magnitudes tell."""
    ordered = np.sort(magnitudes).astype(float)

    def exceeded_by(share: float | np.ndarray) -> np.ndarray:
        return np.sqrt(chdtri(freedom, share))

    noise, core = max(ordered[len(ordered) // 4] / exceeded_by(0.75), least_noise), 0
    for _ in range(20):
        core = int(np.searchsorted(ordered, noise * exceeded_by(1 - _CORE)))
        noise = max(ordered[core // 2] / exceeded_by(1 - _CORE / 2), least_noise)
    cuts = noise * exceeded_by(_FALSE_ALARMS)
    found = len(ordered) - np.searchsorted(ordered, cuts)
    false = min(core / _CORE, len(ordered)) * _FALSE_ALARMS
    floor = cuts[np.argmax((found - false) - false)]
    return Threshold(float(floor), float(noise))


def half_of_change(magnitudes: np.ndarray, floor: float, unchanged: float) -> float:
    """Where a patch's smoothed edge has half of the typical change, the patch keeps its size.
    `unchanged` is the magnitude of noise alone.

    Real unchanged ground has a longer tail than noise, which drags down the mean of what lies above
    a threshold, and with it Otsu's. So here each pixel counts by its squared magnitude.
    """
    candidates = magnitudes[magnitudes > floor].astype(float)
    if not candidates.size:
        return floor
    # Starting high passes over that tail, but not over all else to a cloud that no mask knows.
    threshold = max(floor, np.quantile(candidates, 0.9) / 2)
    for _ in range(_MOST_ROUNDS):
        above = candidates[candidates > threshold]
        above = np.minimum(above, 2 * np.median(above))
        changed = np.average(above, weights=above**2)
        # Change and noise add up as squares.
        threshold = max(floor, np.sqrt(unchanged**2 + (changed**2 - unchanged**2) / 4))
    if _hides_weaker_change(magnitudes, floor, threshold):
        return half_of_change(magnitudes[magnitudes <= threshold], floor, unchanged)
    return float(threshold)


def _hides_weaker_change(magnitudes: np.ndarray, floor: float, threshold: float) -> bool:
    """Whether the magnitudes between the floor and the threshold have a peak of their own.

    The tail of unchanged ground is denser at half the magnitude, and the smoothed edges of
    stronger patches have as many pixels just above the threshold.
    """

    def between(low: float, high: float) -> np.ndarray:
        return magnitudes[(magnitudes > low) & (magnitudes <= high)]

    weaker = between(floor, threshold)
    if weaker.size <= np.count_nonzero(magnitudes > threshold) / 10:
        return False
    middle = np.median(weaker)
    low, high = 0.85 * middle, min(1.15 * middle, threshold)
    tail = between(low - middle / 2, high - middle / 2)
    edges = between(threshold, 1.6 * threshold)
    return between(low, high).size > max(3 * tail.size, 2 * edges.size, _FEWEST_IN_A_PEAK)


def unchanged_level(ratios: np.ndarray) -> float:
    """The log-ratio of unchanged ground: the peak of the values or, where a flood outweighs the
    land, a lesser peak at 0."""
    ordered = np.sort(ratios).astype(float)
    count = len(ordered) // 4
    widths = ordered[count:] - ordered[: len(ordered) - count]
    # The narrowest quarter of a normal peak is 0.64 deviations wide, and more beside other values.
    reach = 2 * widths.min()

    def climb(level: float) -> tuple[float, int]:
        for _ in range(30):
            near = ordered[slice(*np.searchsorted(ordered, [level - reach, level + reach]))]
            level = float(near.mean()) if near.size else level
        return level, near.size

    peak, _ = climb(float(ordered[widths.argmin() + count // 2]))
    level, size = climb(0.0)
    apart = abs(level) < reach / 2 and abs(peak - level) > reach
    return level if apart and size > 0.15 * len(ordered) else peak
