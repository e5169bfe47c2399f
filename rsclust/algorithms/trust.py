"""How far each training label is borne out by the labels of similar pixels elsewhere."""

from typing import NamedTuple

import numpy as np

from rsclust.algorithms.problem import Training
from rsclust.kernels.neighbours import nearest_others

_NEIGHBOURS = 10
_FEWEST_KEPT = 3
_MOST_VOTERS = 6000


class Trust(NamedTuple):
    """A weight from 0 to 1 for each label, the class its neighbours favour, and the classes that
    kept all their labels because too few would have been left."""

    weights: np.ndarray
    favoured: np.ndarray
    restored: list[int]


def trust_labels(training: Training) -> Trust:
    """Own-class votes over top-class votes among the nearest labels outside a pixel's own group."""
    classes, count = training.classes, len(training.names)
    voters = training.spread_over_classes(_MOST_VOTERS)
    neighbours = int(np.clip(np.bincount(classes).min() - 1, 3, _NEIGHBOURS))
    points = np.ascontiguousarray(training.features[:, voters])
    found, _ = nearest_others(
        training.features, training.groups, points, training.groups[voters], neighbours
    )
    ballots = np.where(found >= 0, classes[voters][found], -1)
    support = (ballots[:, :, None] == ballots[:, None]).sum(axis=2) * (ballots >= 0)
    top, own = support.max(axis=1), (ballots == classes[:, None]).sum(axis=1)
    weights = np.where(top > 0, own / np.maximum(top, 1), 1)
    weights[weights < 0.5] = 0
    favoured = np.where(top > 0, ballots[np.arange(len(top)), support.argmax(axis=1)], classes)
    kept = np.bincount(classes, weights > 0, count)
    restored = np.flatnonzero((kept < _FEWEST_KEPT) & (kept < np.bincount(classes)))
    weights[np.isin(classes, restored)] = 1
    return Trust(weights, favoured, restored.tolist())
