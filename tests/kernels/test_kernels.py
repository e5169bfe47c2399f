"""Each kernel against a plain NumPy twin, at sizes around the chunk and the unrolled steps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.rasters import assert_same

from rsclust.kernels.centres import cluster_means, move_members, residuals, squared_distances
from rsclust.kernels.linear import CHUNK, LinearMap, load_chunk, weigh_chunk
from rsclust.kernels.packing import encode
from rsclust.model.rule import nearest_map
from rsclust.run.tally import count_values

SIZES = [(1, 1, 1), (2, 3, CHUNK - 1), (3, 4, CHUNK), (7, 5, CHUNK + 1), (50, 301, 3 * CHUNK + 7)]


@pytest.fixture(params=SIZES, ids=str)
def case(request):
    """Features (features, pixels), centres (clusters, features) and a label a pixel."""
    bands, clusters, pixels = request.param
    rng = np.random.default_rng(pixels)
    features = rng.normal(100, 20, (bands, pixels)).astype("float32")
    centres = rng.normal(100, 20, (clusters, bands))
    return features, centres, rng.integers(clusters, size=pixels, dtype="uint16")


def plain_distances(features, centres):
    return np.square(features[None] - centres[:, :, None]).sum(axis=1)


def plain_sums(values, labels, clusters):
    return np.eye(clusters)[labels].T @ values.T


def test_squared_distances(case):
    features, centres, _ = case
    expected = plain_distances(features, centres)
    assert_allclose(squared_distances(features, centres), expected, rtol=1e-4)
    assert squared_distances(features, features.T[-1:])[0, -1] == 0


def test_cluster_means(case):
    features, centres, labels = case
    means, counts = cluster_means(features, labels, len(centres))
    assert_same(counts, np.bincount(labels, minlength=len(centres)))
    assert_allclose(means * counts[:, None], plain_sums(features, labels, len(centres)))


def test_move_members(case):
    features, centres, old = case
    new, clusters = np.roll(old, 1), len(centres)
    sums, counts = plain_sums(features, old, clusters), np.bincount(old, minlength=clusters)
    assert move_members(features, old, new, sums, counts) == (old != new).sum()
    assert_allclose(sums, plain_sums(features, new, clusters), atol=1e-8)
    assert_same(counts, np.bincount(new, minlength=clusters))


def test_residuals(case):
    features, centres, labels = case
    squares = np.square(features - centres[labels].T)
    by_pixel, by_cluster = residuals(features, labels, centres)
    assert_allclose(by_pixel, squares.sum(axis=0))
    assert_allclose(by_cluster, plain_sums(squares, labels, len(centres)))


def test_linear_map(case):
    features, weights, _ = case
    origin, bias = weights.mean(axis=0), np.arange(len(weights)) * 3.0
    linear = LinearMap.of(origin, weights, bias)
    values = linear(features)
    assert_allclose(values, weights @ (features - origin[:, None]) + bias[:, None], atol=0.05)
    assert_same(linear.lowest(features), values.argmin(axis=0))
    first, end = features.shape[1] // 3, features.shape[1] - 1
    assert_same(linear.lowest(features, first, end), values.argmin(axis=0)[first:end])
    assert_same(linear(features[:, first:]), values[:, first:])


def test_load_and_weigh_chunk():
    rng = np.random.default_rng(0)
    shapes = [(6, CHUNK + 9), 6, (8, 6), 8]
    features, origin, weights, bias = (rng.random(shape, "float32") for shape in shapes)
    chunk, sums = np.zeros((6, CHUNK), "float32"), np.zeros((4, CHUNK), "float32")
    assert load_chunk(features, 20, origin, chunk) == CHUNK - 11
    assert_same(chunk[:, :-11], features[:, 20:] - origin[:, None])
    weigh_chunk(chunk, weights, bias, 4, 0, sums)
    assert_allclose(sums, weights[4:] @ chunk + bias[4:, None], atol=1e-5)


@pytest.mark.parametrize("shift", [0, 60_000])
def test_nearest_centre_even_far_from_the_origin(case, shift):
    features, centres = case[0] + np.float32(shift), case[1] + shift
    expected = plain_distances(features, centres).argmin(axis=0)
    assert_same(nearest_map(centres).lowest(features), expected)


def test_ties_go_to_the_first_centre():
    assert not nearest_map(np.ones((9, 2))).lowest(np.zeros((2, 5), "float32")).any()


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_encode(case, dtype):
    _, centres, labels = case
    rng = np.random.default_rng(0)
    table = rng.integers(np.iinfo(dtype).max, size=len(centres) + 1, dtype=dtype)
    status, codes = rng.integers(3, size=len(labels), dtype="uint8"), np.empty(len(labels), dtype)
    encode(labels, status, table, codes)
    assert_same(codes, np.where(status, table[-1], table[labels]))


@pytest.mark.parametrize("size", [1000, (1 << 18) + 3])
def test_values_are_counted_as_numpy_counts_them(size):
    values = np.random.default_rng(0).integers(17, size=size, dtype=np.uint8)
    assert count_values(values, 20).tolist() == np.bincount(values, minlength=20).tolist()
