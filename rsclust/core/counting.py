"""Counting values: what histograms tell, ranks within classes, and tables of classes by pixels."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

Kind = Literal["map", "image", "unclear"]

# No image has fewer grey levels, and hardly a map has more classes.
_FEWEST_LEVELS, _MOST_CLASSES = 12, 200
# Neighbours in an image differ by less than this share of what distant pixels do.
_GRADUAL = 0.65
# An image's histogram is smooth, or fades out: its brightest fifth of levels is all but empty.
_RAGGED, _FAINT_TAIL = 0.2, 0.005
_CELLS = 1 << 20


def kind_of(patches: Sequence[np.ndarray], most: int) -> Kind | None:
    """Whether patches of one band, with NaN as nodata, are of a map. That has `most` classes."""
    pairs = np.hstack([[patch[:, :-1].ravel(), patch[:, 1:].ravel()] for patch in patches])
    pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
    levels = np.unique(pairs)
    if len(levels) < 2:
        return None
    if (levels % 1).any():
        return "image" if len(levels) > most else "unclear"
    if len(levels) <= _FEWEST_LEVELS:
        return "map"
    left, right = ranks = np.searchsorted(levels, pairs)
    counts, edges = np.bincount(ranks.ravel()), left != right
    # The commonest value may be a collar.
    patchy = edges.sum() < 0.5 * np.count_nonzero(edges | (left != counts.argmax()))
    left, right = left[edges], right[edges]
    distant = np.random.default_rng(0).permutation(right)
    gradual = np.abs(left - right).sum() < _GRADUAL * np.abs(left - distant).sum()
    fades = counts[-len(levels) // 5 :].sum() < _FAINT_TAIL * counts.sum()
    if len(levels) <= most:
        return "map" if not gradual and (patchy or not fades) else "unclear"
    if len(levels) > _MOST_CLASSES:
        return "image" if gradual or not patchy else "unclear"
    # Clusters in order of brightness are gradual too, but their sizes jump from code to code.
    smooth = np.abs(np.diff(counts[1:-1])).sum() < _RAGGED * counts[1:-1].sum()
    return "image" if gradual and (fades or (smooth and not patchy)) else "unclear"


def otsu_threshold(values: np.ndarray, bins: int = 256) -> float:
    """The cut that leaves the least variance within the two sides (Otsu, 1979)."""
    counts, edges = np.histogram(values, bins)
    below, sums = counts.cumsum()[:-1], (counts * edges[:-1].astype(float)).cumsum()
    total = counts.sum()
    between = np.square(sums[-1] * below / total - sums[:-1]) / np.maximum(
        below * (total - below), 1
    )
    return float(edges[1 + between.argmax()])


def ranks_in_class(classes: np.ndarray) -> np.ndarray:
    """For each item, how many earlier items share its class, a small whole number."""
    sizes, order = np.bincount(classes), np.argsort(classes, kind="stable")
    starts = sizes.cumsum() - sizes
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - starts[classes[order]]
    return ranks


def spans(columns: int, rows: int) -> list[slice]:
    """One or more pieces of a table's columns, so that memory does not grow with its rows."""
    step = max(1, _CELLS // rows)
    return [slice(start, min(start + step, columns)) for start in range(0, max(columns, 1), step)]
