"""The PolSAR kernels against plain NumPy and SciPy."""

import numpy as np
import pytest
from scipy.ndimage import uniform_filter
from scipy.stats import multivariate_normal
from support import eigh
from support.radar import HOLE, elements_of, outer, simulate, stacked

from rsclust.features import scattering
from rsclust.kernels.box import box_mean
from rsclust.kernels.radar import eigen, refined_lee
from rsclust.model.rule import Gaussian
from rsclust.model.wishart import wishart_map


def with_eigenvalues(values, count=700):
    bases = np.linalg.qr(np.random.default_rng(0).normal(size=(count, 3, 3, 2)) @ [1, 1j])[0]
    return (bases * np.asarray(values)[..., None, :]) @ bases.conj().swapaxes(1, 2)


def planes_of(matrices):
    return stacked(elements_of(matrices))


def random_matrices(count=700, size=3):
    return outer(np.random.default_rng(1).normal(size=(4, count, size, 2)) @ [1, 1j]).mean(axis=0)


SPECTRA = {
    "distinct": (5, 2, 1),
    "close": (1.001, 1, 0.999),
    "upper pair": (2, 2, 1),
    "lower pair": (3, 1, 1),
    "all equal": (1, 1, 1),
    "rank one": (1, 0, 0),
    "rank two": (2, 1, 0),
    "indefinite": (2, 1, -0.3),
}


@pytest.mark.parametrize("scale", [1e-20, 1, 1e12])
@pytest.mark.parametrize("name", SPECTRA)
def test_eigen_matches_eigh(name, scale):
    spectrum = np.array(SPECTRA[name], float)
    matrices = with_eigenvalues(spectrum * scale)
    values, components = eigen(planes_of(matrices))
    assert np.abs(values.T - spectrum / spectrum.sum()).max() < 1e-6
    expected = np.abs(np.linalg.eigh(matrices)[1][:, 0, ::-1].T) ** 2
    # Within a repeated eigenvalue any basis is right, so only the sum is defined.
    for value in spectrum:
        same = spectrum == value
        np.testing.assert_allclose(components[same].sum(0), expected[same].sum(0), atol=2e-4)


def test_h_a_alpha_matches_eigh():
    planes = planes_of(random_matrices(5000) - 0.1 * np.eye(3))
    errors = np.abs(scattering.h_a_alpha(planes) - eigh.h_a_alpha(planes.astype(float)))
    assert (errors.max(axis=1) < [2e-6, 2e-5, 2e-3]).all()


def test_h_a_alpha_of_textbook_scatterers():
    diagonals = [(1, 0, 0), (0, 1, 0), (2, 1, 1), (1, 1, 1), (0, 1, 1)]
    found = scattering.h_a_alpha(planes_of(np.array([np.diag(d) for d in diagonals]))).T
    bit = np.log(2) / np.log(3)
    expected = [(0, 0, 0), (0, 0, 90), (1.5 * bit, 0, 45), (1, 0, 60), (bit, 1, 90)]
    np.testing.assert_allclose(found, expected, atol=0.02)


def test_zone_boundaries_belong_to_the_lower_side():
    entropy, alpha = np.array(
        [(0.5, 48), (0.5, 42), (0.51, 50.1), (0.9, 40), (0.91, 55), (1, 56)]
    ).T
    assert scattering.h_alpha_zones(entropy, alpha).tolist() == [2, 3, 4, 6, 8, 7]


def test_freeman_recovers_the_powers_of_its_own_model():
    volume = np.diag([0.5, 0.25, 0.25])
    odd, even = (outer(np.array(k) / np.linalg.norm(k)) for k in ([1, 0.3j, 0], [0.2, 1, 0]))
    mixtures = [
        5 * odd + 2 * volume + np.diag([0, 1, 0]),
        np.diag([1, 0, 0]) + 3 * volume + 6 * even,
        np.eye(3),
    ]
    found = scattering.freeman(planes_of(np.array(mixtures))).T
    np.testing.assert_allclose(found, [(5, 2, 1), (1, 3, 6), (0, 3, 0)], atol=1e-5)


def test_deorientation_is_the_rotation_with_least_cross_power():
    matrices = random_matrices()
    planes = planes_of(matrices)
    turned = scattering.deoriented(planes)
    least = np.linalg.eigvalsh(matrices[:, 1:, 1:].real)[:, 0]
    np.testing.assert_allclose(turned[8], least, atol=1e-5)
    np.testing.assert_allclose(
        np.linalg.eigvalsh(scattering.as_matrices(turned.T)),
        np.linalg.eigvalsh(matrices),
        atol=1e-5,
    )
    fractions = turned[[0, 5]] / turned[[0, 5, 8]].sum(axis=0)
    np.testing.assert_allclose(scattering.power_fractions(planes), fractions, atol=1e-6)


@pytest.mark.parametrize("size", [2, 3])
def test_wishart_distance(size):
    matrices = random_matrices(size=size)
    centres = matrices[:50].reshape(5, 10, size, size).mean(axis=1)
    traces = np.einsum("kij,nji->kn", np.linalg.inv(centres), matrices).real
    expected = np.log(np.linalg.det(centres).real)[:, None] + traces
    found = wishart_map(planes_of(centres).T.astype(float))(planes_of(matrices))
    np.testing.assert_allclose(found - found[0], expected - expected[0], atol=1e-5)


@pytest.mark.parametrize("features", [1, 2, 5, 9, 13])
def test_gaussian_log_densities_match_scipy(features):
    rng = np.random.default_rng(features)
    means, roots = rng.normal(50, 2, (3, features)), rng.normal(size=(3, features, features + 3))
    covariances, weights = roots @ roots.swapaxes(1, 2), np.array([0.2, 0.3, 0.5])
    points = rng.normal(50, 3, (features, 700)).astype("float32")
    expected = [
        np.log(weight) + multivariate_normal(mean, covariance).logpdf(points.T)
        for mean, covariance, weight in zip(means, covariances, weights, strict=True)
    ]
    found = Gaussian(means, covariances, weights).log_densities(points)
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def mean_of_valid(planes, valid, side):
    sums = uniform_filter(planes.astype(float), side, axes=(-2, -1))
    return valid * sums / np.maximum(uniform_filter(valid.astype(float), side), 1e-9)


@pytest.mark.parametrize("valid", [~HOLE, np.ones_like(HOLE)], ids=["holes", "whole"])
@pytest.mark.parametrize("side", [3, 5, 11])
def test_box_mean(side, valid):
    planes, inner = stacked(simulate()) * valid, slice(side // 2, -(side // 2))
    expected = mean_of_valid(planes, valid, side)[:, inner, inner]
    np.testing.assert_allclose(box_mean(planes, valid, side), expected, atol=1e-6)


# For each window, PolSARpro's side of the nine cells whose means give the gradients.
CELLS = {3: 1, 5: 3, 7: 3, 9: 5, 11: 5, 19: 7}


def lee_at(planes, valid, means, row, column, side, looks):
    halo, step = side // 2, (side - CELLS[side]) // 2
    cells = means[row - step :: step, column - step :: step][:3, :3]
    cells = np.where(cells > 0, cells, cells[1, 1])
    down, across = np.mgrid[-halo : halo + 1, -halo : halo + 1]
    directions = [across, across - down, -down, -across - down]
    gradients = [(np.sign(lean[::halo, ::halo]) * cells).sum() for lean in directions]
    steepest = np.argmax(np.abs(gradients))
    window = np.s_[row - halo : row + halo + 1, column - halo : column + halo + 1]
    darker = (directions[steepest] * np.sign(gradients[steepest]) <= 0) & valid[window]
    half = planes[:, *window][:, darker]
    span = half[[0, 5, 8]].sum(axis=0)
    variation = max(span.var() / span.mean() ** 2, 1e-12)
    kept = max(variation - 1 / looks, 0) / (variation * (1 + 1 / looks))
    return half.mean(axis=1) + kept * (planes[:, row, column] - half.mean(axis=1))


@pytest.mark.parametrize("side", CELLS)
def test_refined_lee(side):
    valid = ~HOLE[22:58, 34:70]
    planes, halo = stacked(simulate())[:, 22:58, 34:70] * valid, side // 2
    span = planes[[0, 5, 8]].sum(axis=0)
    found, means = (
        refined_lee(planes, span, valid, side, 4),
        mean_of_valid(span, valid, CELLS[side]),
    )
    expected = np.zeros(found.shape)
    for row, column in np.argwhere(valid[halo:-halo, halo:-halo]):
        expected[:, row, column] = lee_at(planes, valid, means, row + halo, column + halo, side, 4)
    np.testing.assert_allclose(found, expected, atol=1e-5)
