"""The search for k-means centres, and its kernels against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from rsclust.algorithms import search as searching
from rsclust.algorithms.kmeans import starting_centres
from rsclust.algorithms.problem import FitInput
from rsclust.algorithms.search import Coresets, Weighted, search
from rsclust.core.workers import Workers

both_efforts = pytest.mark.parametrize("population", [0, 10**8])


def cloud(size=20_000, bands=3, bright=20):
    """Whole numbers without clusters, and a few pixels far out, in random order."""
    rng = np.random.default_rng(0)
    pixels = rng.gamma(3, 8, (bands, size))
    pixels[:, rng.choice(size, bright, replace=False)] += rng.uniform(300, 900, (bands, bright))
    return pixels.round().astype("float32")


def errors(features, centres):
    return cdist(features.T, centres, "sqeuclidean").min(axis=1)


def weighted(size=700):
    rng = np.random.default_rng(1)
    features, weights = rng.normal(50, 9, (5, size)).astype("float32"), rng.uniform(0.1, 1, size)
    return features, weights / weights.max(), Weighted(features, weights, features[:, 0])


def test_spreading_is_greedy_kmeans_plus_plus():
    features, weights, pixels = weighted()
    centres = [features[:, 3]]
    for draws in np.random.default_rng(2).random((8, 4)):
        costs = np.cumsum(weights * errors(features, centres))
        candidates = features.T[np.searchsorted(costs, draws * costs[-1])]
        centres.append(min(candidates, key=lambda c: weights @ errors(features, [*centres, c])))
    assert_allclose(pixels.spread(features.T[[3]], 9, np.random.default_rng(2)), centres, rtol=1e-6)


def test_a_run_ends_on_weighted_means_and_drops_an_empty_cluster():
    features, weights, pixels = weighted()
    run = pixels.settle(np.vstack([np.full(5, 1e4), features.T[:5]]), 1e-12)
    labels = cdist(features.T, run.centres).argmin(axis=1)
    means = [np.average(features, 1, weights * (labels == label)) for label in range(5)]
    assert_allclose(run.centres, means, rtol=1e-5)
    assert_allclose(run.masses, np.bincount(labels, weights), rtol=1e-5)
    assert run.inertia == pytest.approx(weights @ errors(features, run.centres), rel=1e-5)


def test_a_small_part_keeps_the_rare_pixels_and_the_inertia():
    features = cloud()
    part, weights = Coresets(features, 8, np.random.default_rng(0)).part(2000)
    assert len(weights) < 2100
    assert (part[0] > 300).sum() == 20
    centres = features.T[:4]
    assert weights @ errors(part, centres) == pytest.approx(errors(features, centres).sum(), 0.02)


def test_swaps_rescue_a_bad_start(monkeypatch):
    rng = np.random.default_rng(0)
    covers = 100.0 * np.eye(6)
    features = (covers[:, rng.integers(6, size=3000)] + rng.normal(size=(6, 3000))).astype("f4")
    stuck = np.vstack([covers[:4], covers[0] + 0.5, covers[4:].mean(axis=0)])
    monkeypatch.setattr(searching, "_started", lambda pixels, *_: pixels.settle(stuck, 1e-4))
    assert errors(features, search(FitInput(features, rng), 6, starts=1)).mean() < 7


@both_efforts
@pytest.mark.parametrize("bands", [3, 30])
def test_threads_and_units_do_not_change_the_centres(population, bands):
    def found(features, threads):
        with Workers(threads) as workers:
            rng = np.random.default_rng(0)
            return search(FitInput(features, rng, workers, population=population), 25)

    counts = cloud(bands=bands)
    assert_array_equal(found(counts, 3), centres := found(counts, 1))
    reflectance = (counts.astype(float) * 2.75e-5 - 0.2).astype("float32")
    assert_allclose((found(reflectance, 1) + 0.2) / 2.75e-5, centres, atol=0.1)


@both_efforts
@pytest.mark.parametrize("bands", [2, 30])
def test_every_distinct_value_gets_one_centre(population, bands):
    values = np.random.default_rng(0).normal(size=(bands, 4)).astype("float32")
    features = np.ascontiguousarray(values[:, [*[0, 1, 2] * 25_000, 3]])
    problem = FitInput(features, np.random.default_rng(0), population=population)
    centres = starting_centres(problem, 6)
    assert len(centres) == 4
    assert errors(values, centres).max() < 1e-9
