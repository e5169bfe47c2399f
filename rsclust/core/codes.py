"""Telling class codes from measurements in one band that has no legend."""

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


def kind_of(patches: Sequence[np.ndarray], most: int) -> Kind | None:
    """What patches (rows, columns) with NaN as nodata show, if anything. A map has `most` classes."""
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
