"""The interval by polygon covers the accuracy of the fields that the polygons were drawn from."""

import numpy as np
import pytest
from support.fields import KINDS, coverage

from rsclust.accuracy.polygons import polygon_figures


@pytest.mark.parametrize("count", [10, 30, 100])
@pytest.mark.parametrize("kind", KINDS)
def test_it_covers_the_truth_nine_times_in_ten(kind, count):
    for accuracy, spread in (0.6, 0.3), (0.8, 1), (0.95, 1):
        covered, width = coverage(kind, accuracy, spread, count, 400)
        assert covered >= 0.9
        assert width < 3.2 / np.sqrt(count)


def test_equal_fields_give_the_textbook_interval():
    wrong = np.arange(20) < 4
    found = polygon_figures(np.arange(20), wrong * 1, wrong * 0, np.full(20, 500), 2)
    # Agresti and Coull's for 16 of 20.
    assert (found.low, found.high) == pytest.approx((0.5782, 0.9251), abs=1e-4)
