"""Accuracy against polygons, whose pixels are so alike that each polygon is one observation."""

import numpy as np
from msgspec import Struct

from rsclust.accuracy.stratified import Z95


class PolygonFigures(Struct):
    """How many polygons hold a mapped pixel, in all and by class, and how many of one size would
    tell as much. `low` and `high` bound the count-based overall accuracy at 95%."""

    count: int
    by_class: list[int]
    effective_count: float
    low: float
    high: float


def polygon_figures(
    features: np.ndarray, mapped: np.ndarray, actual: np.ndarray, counts: np.ndarray, classes: int
) -> PolygonFigures:
    """From how many pixels each polygon has of each mapped class.

    The interval is Agresti and Coull's (1998) on Kish's effective count. That takes every polygon to
    be wholly right or wrong, as the scatter of a few may not show that some are. Where large
    polygons differ from small ones, the ratio estimator's variance may be larger still, and counts.
    """
    _, first, polygon = np.unique(features, return_index=True, return_inverse=True)
    sizes, right = (np.bincount(polygon, w) for w in (counts, counts * (mapped == actual)))
    total, accuracy = sizes.sum(), right.sum() / sizes.sum()
    effective = total**2 / np.square(sizes).sum()
    if 0 < accuracy < 1 and (scatter := np.square(right - accuracy * sizes).sum()):
        effective = min(effective, accuracy * (1 - accuracy) * total**2 / scatter)
    centre = (accuracy * effective + Z95**2 / 2) / (effective + Z95**2)
    reach = Z95 * np.sqrt(centre * (1 - centre) / (effective + Z95**2))
    low, high = np.clip([centre - reach, centre + reach], 0, 1).tolist()
    by_class = np.bincount(actual[first], minlength=classes).tolist()
    return PolygonFigures(len(sizes), by_class, float(effective), low, high)
