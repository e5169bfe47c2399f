"""How often the 95% intervals hold the truth, over many simulated samples."""

import numpy as np
import pytest

from rsclust.accuracy.stratified import Observations, Strata, estimate

SHARES = np.array([0.6, 0.25, 0.12, 0.03])


def estimated(matrix, pixels):
    rows, columns = np.nonzero(matrix)
    seen = Observations(rows, rows, columns, matrix[rows, columns])
    return estimate(seen, Strata(pixels, pixels * 1.0, matrix.sum(axis=1)), len(matrix))


def coverage(accuracy, points, draws=1000):
    """Of overall, user's and producer's accuracy and of areas. Errors go by the classes' sizes."""
    others = SHARES * (1 - np.eye(4))
    chances = accuracy * np.eye(4) + (1 - accuracy) * others / others.sum(axis=1, keepdims=True)
    areas = SHARES @ chances
    truths = {
        "overall_accuracy": accuracy,
        "users_accuracy": accuracy,
        "producers_accuracy": SHARES * accuracy / areas,
        "area_ha": areas * 1e7,
    }
    random, held = np.random.default_rng(0), dict.fromkeys(truths, 0.0)
    for _ in range(draws):
        found = estimated(random.multinomial(points, chances), SHARES * 1e7)
        for name, truth in truths.items():
            error = np.abs(np.subtract(getattr(found, name), truth))
            held[name] += np.mean(error <= getattr(found, f"{name}_ci95")) / draws
    return held


@pytest.mark.parametrize("accuracy", [0.8, 0.95, 0.99, 0.998])
def test_intervals_cover_ordinary_and_very_accurate_maps(accuracy):
    assert min(coverage(accuracy, 100).values()) > (0.94 if accuracy > 0.98 else 0.8)


def test_a_flawless_sample_gets_wilsons_bound():
    found = estimated(np.diag([50, 100]), np.array([8000, 2000]))
    bounds = np.array([0.071350, 0.036995])  # Wilson's upper limits for 0 of 50 and of 100.
    assert found.users_accuracy_ci95 == pytest.approx(bounds, abs=1e-5)
    hidden = bounds * [8000, 2000]
    assert found.area_ha_ci95 == pytest.approx([np.hypot(*hidden)] * 2, rel=1e-4)
    assert found.overall_accuracy_ci95 == pytest.approx(np.hypot(*hidden) / 10_000, rel=1e-4)
    omitted = hidden[::-1]
    assert found.producers_accuracy_ci95 == pytest.approx(
        omitted / np.add(omitted, [8000, 2000]), rel=1e-4
    )


def test_a_class_that_was_never_seen_omitted_is_not_certain():
    found = estimated(np.array([[45, 5, 0], [5, 45, 0], [3, 0, 47]]), np.full(3, 9000))
    assert found.producers_accuracy[2] == 1 and found.producers_accuracy_ci95[2] > 0.05
