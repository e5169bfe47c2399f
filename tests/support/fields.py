"""Simulated fields, of which some are drawn as a reference."""

import numpy as np

from rsclust.accuracy.polygons import polygon_figures

KINDS = ["whole", "partly right", "small are worse", "large are worse"]
FIELDS = 20_000


def population(kind, accuracy, spread, rng):
    """The pixels of each field, and how many of them the map has right."""
    sizes = np.ceil(rng.lognormal(5, spread, FIELDS))
    if kind == "partly right":
        return sizes, np.rint(sizes * rng.beta(2 * accuracy, 2 * (1 - accuracy), FIELDS))
    lean = {"whole": 0, "small are worse": -1, "large are worse": 1}[kind]
    odds = (1 - accuracy) / accuracy * (sizes / np.median(sizes)) ** (lean / 2)
    return sizes, sizes * (rng.random(FIELDS) > odds / (1 + odds))


def coverage(kind, accuracy, spread, count, draws):
    """The share of intervals that hold the accuracy of all fields, and their mean width."""
    rng = np.random.default_rng(count)
    sizes, right = population(kind, accuracy, spread, rng)
    truth, features, mapped = right.sum() / sizes.sum(), *np.divmod(np.arange(2 * count), 2)
    found = []
    for drawn in rng.integers(FIELDS, size=(draws, count)):
        counts = np.column_stack([right[drawn], (sizes - right)[drawn]]).ravel()
        figures = polygon_figures(features, mapped, 0 * mapped, counts, 2)
        found.append((figures.low <= truth <= figures.high, figures.high - figures.low))
    return np.mean(found, axis=0)
