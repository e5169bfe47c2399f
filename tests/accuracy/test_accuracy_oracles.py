"""The estimators against worked examples from the literature, scikit-learn and direct formulas."""

import itertools

import numpy as np
import pytest
from pytest import approx
from sklearn import metrics

from rsclust.accuracy.matching import StatementClass
from rsclust.accuracy.separability import least_separable
from rsclust.accuracy.statement import make_statement
from rsclust.accuracy.stratified import Observations, Strata, allocate, sample_size
from rsclust.core.errors import InputError


def classes(count):
    return [StatementClass(code, str(code)) for code in range(count)]


def assess(matrix, pixels=None, pixel_ha=1.0):
    """The statement of a sample that is stratified by map class."""
    matrix = np.array(matrix)
    pixels = 1000 * matrix.sum(axis=1) if pixels is None else np.array(pixels)
    rows, columns = np.nonzero(matrix)
    seen = Observations(rows, rows, columns, matrix[rows, columns])
    strata = Strata(pixels, pixels * pixel_ha, matrix.sum(axis=1))
    return make_statement(classes(len(matrix)), seen, strata)


def close(expected):
    return approx(expected, abs=1e-6)


def components(found):
    return [found.quantity_disagreement, found.allocation_disagreement, found.exchange, found.shift]


def test_olofsson_2014():
    pixels = np.array([200_000, 150_000, 3_200_000, 6_450_000])
    matrix = [[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]]
    statement = assess(matrix, pixels, 0.09)
    found = statement.area_weighted
    assert found.area_ha == approx([21157.762, 11686.154, 285769.930, 581386.154], abs=1e-3)
    assert found.area_ha_ci95 == approx([6157.634, 3755.826, 15509.836, 16281.656], abs=1e-3)
    assert found.users_accuracy == close([0.88, 0.733333, 0.927273, 0.963077])
    assert found.users_accuracy_ci95 == close([0.074041, 0.100757, 0.039745, 0.020534])
    assert found.producers_accuracy == close([0.748661, 0.847156, 0.934509, 0.961609])
    # The paper prints 0.23 and 0.01 for the second and fourth, against its own equation.
    assert found.producers_accuracy_ci95 == close([0.213310, 0.254408, 0.034324, 0.018362])
    assert [found.overall_accuracy, found.overall_accuracy_ci95] == close([0.946512, 0.018484])
    assert components(found) == close([0.004493, 0.048995, 0.044492, 0.004503])
    assert statement.overall_accuracy == close(0.917188)
    assert statement.producers_accuracy[0] == close(0.956522)
    assert sample_size(pixels, np.array([0.7, 0.6, 0.9, 0.95]), 0.01) == 641


def test_olofsson_2013():
    found = assess([[97, 0, 3], [3, 279, 18], [2, 1, 97]], [22353, 1122543, 610228]).area_weighted
    assert found.producers_accuracy == close([0.4806308243, 0.9941886771, 0.8969258968])
    assert found.overall_accuracy == close(0.944417)
    assert found.overall_accuracy_ci95 / 1.96 == close(0.0111643995)
    assert [found.area_ha[0], found.area_ha_ci95[0]] == approx([45112.4, 21072.75], abs=0.01)


def test_congalton_1991():
    found = assess([[65, 4, 22, 24], [6, 81, 5, 8], [0, 11, 85, 19], [4, 7, 3, 90]])
    assert [found.overall_accuracy, found.kappa] == close([0.739631, 0.653516])
    assert found.users_accuracy == close([0.565217, 0.81, 0.739130, 0.865385])
    assert found.producers_accuracy == close([0.866667, 0.786408, 0.739130, 0.638298])
    assert found.f1 == close([0.684211, 0.798030, 0.739130, 0.734694])
    # The often quoted 0.0007778 comes from swapping two indices in the formula.
    assert found.kappa_variance == approx(0.00076995, abs=1e-8)
    assert components(found) == close([0.092166, 0.168203, 0.105991, 0.062212])


def test_fleiss_cohen_and_everitt_1969():
    found = assess([[106, 10, 4], [22, 28, 10], [2, 12, 6]])
    assert found.kappa == close(0.428571)
    assert found.kappa_variance == approx(0.00288487, abs=1e-8)


def test_pontius_workbook():
    matrix = [[11, 12, 13, 14], [21, 22, 23, 24], [31, 32, 33, 34], [41, 42, 43, 44]]
    found = assess(matrix, [100, 200, 300, 400]).area_weighted
    assert components(found)[:2] == approx([0.182234, 0.567193], abs=1e-5)


def test_stehman_2014_with_strata_that_are_not_the_classes():
    mapped, reference = (
        np.array(["ABCD".index(letter) for letter in letters.replace(" ", "")])
        for letters in (
            "AAAAAAABBB ABBBBBBBBB BBCCCCCCBB DDDDDDDDDD",
            "AAAAACBABC ABBBBBAABB CCCCCDDBBA DDDDDDDCCB",
        )
    )
    seen = Observations(np.repeat(np.arange(4), 10), mapped, reference, np.ones(40, int))
    strata = Strata(np.array([40_000, 30_000, 20_000, 10_000]), None, np.full(4, 10))
    found = make_statement(classes(4), seen, strata).area_weighted
    for value, half_width, expected in [
        (found.overall_accuracy, found.overall_accuracy_ci95, [0.63, 0.084642]),
        (found.area_share[0], found.area_share_ci95[0], [0.35, 0.082248]),
        (found.area_share[2], found.area_share_ci95[2], [0.20, 0.064280]),
        (found.users_accuracy[1], found.users_accuracy_ci95[1], [0.574468, 0.124782]),
        (found.producers_accuracy[1], found.producers_accuracy_ci95[1], [0.794118, 0.116548]),
    ]:
        assert [value, half_width / 1.96] == close(expected)


def test_arcgis_example():
    found = assess([[49, 4, 4], [2, 40, 2], [3, 3, 59]])
    assert [found.overall_accuracy, found.kappa] == close([0.891566, 0.835689])


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("seed", range(20))
def test_counts_agree_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    count = random.integers(2, 9)
    matrix = random.integers(0, 30, (count, count)) * (random.random((count, count)) < 0.4)
    matrix[[0, 1], [0, 1]] += 1
    mapped, actual = np.divmod(np.repeat(np.arange(count**2), matrix.ravel()), count)
    found, labels = assess(matrix), np.arange(count)
    scores = metrics.precision_recall_fscore_support(
        actual, mapped, labels=labels, zero_division=np.nan
    )
    assert found.matrix == metrics.confusion_matrix(actual, mapped, labels=labels).T.tolist()
    np.testing.assert_allclose(
        [found.users_accuracy, found.producers_accuracy, found.f1], scores[:3]
    )
    present = np.union1d(mapped, actual)
    assert np.take(found.iou, present) == approx(
        metrics.jaccard_score(actual, mapped, average=None)
    )
    assert found.overall_accuracy == approx(metrics.accuracy_score(actual, mapped))
    assert found.average_accuracy == approx(metrics.balanced_accuracy_score(actual, mapped))
    assert found.kappa == approx(metrics.cohen_kappa_score(actual, mapped))


def test_a_stratum_with_one_point_has_no_variance_and_one_with_none_is_unassessed():
    found = assess([[8, 2], [0, 1]], [500, 500]).area_weighted
    assert found.overall_accuracy == approx(0.9)
    assert np.isnan([found.overall_accuracy_ci95, found.users_accuracy_ci95[1]]).all()
    assert found.users_accuracy_ci95[0] == approx(1.96 * np.sqrt(0.8 * 0.2 / 9))
    found = assess([[8, 2], [0, 0]], [600, 400]).area_weighted
    assert [*found.area_ha, found.unassessed_ha] == approx([480, 120, 400])
    assert np.isnan(found.users_accuracy[1])


@pytest.mark.parametrize("equal", [False, True])
def test_allocation_keeps_its_total_its_bounds_and_its_proportions(equal):
    random = np.random.default_rng(0)
    for _ in range(150):
        pixels = (10 ** random.uniform(0, 8, random.integers(1, 15))).astype(np.int64)
        weights = np.ones(len(pixels)) if equal else pixels * 0.09
        total, asked = int(random.integers(150, 3000)), [None, 0, 10][random.integers(3)]
        points, floor = allocate(total, pixels, weights, asked)
        assert asked in (None, floor)
        assert points.sum() == min(total, pixels.sum())
        assert (np.minimum(floor, pixels) <= points).all() and (points <= pixels).all()
        # One rate of points per weight explains every stratum that no bound holds, to a point.
        at_least = ((points - 1) / weights)[points > floor].max(initial=0)
        assert at_least <= ((points + 1) / weights)[points < pixels].min(initial=np.inf)


def test_allocation_refuses_floors_beyond_the_total():
    with pytest.raises(InputError, match="at least 150"):
        allocate(100, np.full(3, 1000), np.ones(3), 50)


@pytest.mark.parametrize("bands", [1, 4])
def test_separability_follows_the_textbook_formulas(bands):
    random, codes = np.random.default_rng(bands), [3, 5, 8, 13]
    groups = [
        (np.eye(bands) + random.normal(0, 0.3, (bands, bands))) @ random.normal(size=(bands, 400))
        + random.normal(size=(bands, 1))
        for _ in codes
    ]
    expected = {}
    for (first, a), (second, b) in itertools.combinations(zip(codes, groups, strict=True), 2):
        step = a.mean(axis=1) - b.mean(axis=1)
        one, other = np.atleast_2d(np.cov(a)), np.atleast_2d(np.cov(b))
        inv, det, pooled = np.linalg.inv, np.linalg.det, (one + other) / 2
        distance = step @ inv(pooled) @ step / 8
        distance += np.log(det(pooled) / np.sqrt(det(one) * det(other))) / 2
        divergence = np.trace((one - other) @ (inv(other) - inv(one))) / 2
        divergence += np.trace((inv(one) + inv(other)) @ np.outer(step, step)) / 2
        expected[first, second] = [2 - 2 * np.exp(-distance), 2 - 2 * np.exp(-divergence / 8)]
    found = least_separable(500 * np.hstack(groups) + 2000, np.repeat(np.arange(4), 400), codes)
    assert [(pair.first, pair.second) for pair in found] == sorted(expected, key=expected.get)
    for pair in found:
        scores = [pair.jeffries_matusita, pair.transformed_divergence]
        assert scores == approx(expected[pair.first, pair.second], abs=2e-4)
