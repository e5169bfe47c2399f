"""How far each training label is borne out by the labels of similar pixels."""

from typing import NamedTuple

import numpy as np

from rsclust.algorithms.problem import Training
from rsclust.kernels.centres import nearest_others

_NEIGHBOURS = 10
_FEWEST_KEPT = 3
_SMALLEST_POLYGON = 5
_LEAST_SUPPORT = 0.5
_LEAST_POLYGON_SUPPORT = 0.2
# A polygon unlike all other labels also loses the vote, but may well be right. A wrong one is this
# many times nearer to another class than to its own, by squared distance to the third nearest label.
_MISFIT, _MISFIT_RANK = 4, 3


class Trust(NamedTuple):
    """For each label: its class once slips within polygons are mended, a weight from 0 to 1, and
    whether it was judged with its polygon. `restored` are the classes that kept labels against the
    vote, because too few would have been left."""

    classes: np.ndarray
    weights: np.ndarray
    in_polygon: np.ndarray
    restored: list[int]


def polygon_classes(training: Training) -> np.ndarray:
    """The majority class of each label's polygon or patch; -1 where it is small or has none."""
    groups = np.unique(training.groups, return_inverse=True)[1]
    cells = np.unique(groups * len(training.names) + training.classes, return_inverse=True)[1]
    alike = np.bincount(cells)[cells]
    leading = (alike >= _SMALLEST_POLYGON) & (2 * alike > np.bincount(groups)[groups])
    majorities = np.full(groups.max() + 1, -1)
    majorities[groups[leading]] = training.classes[leading]
    return majorities[groups]


def trust_labels(training: Training, majorities: np.ndarray) -> Trust:
    """Single labels are judged one by one, and polygons as wholes by the labels outside them.

    A checked label keeps its class and its full weight.
    """
    single = (training.classes != majorities) & ~training.checked
    everyone = np.ones(len(majorities))
    support = everyone.copy()
    support[single] = _support(training, np.arange(len(single)), single, everyone > 0)
    needed = np.where(majorities < 0, _LEAST_SUPPORT, 1)
    alone, restored = _with_every_class(training.classes, support * (support >= needed), everyone)
    slips = (alone == 0) & (majorities >= 0)
    mended = training._replace(classes=np.where(slips, majorities, training.classes))
    alone[slips], in_polygon = 1, mended.classes == majorities

    judged = in_polygon & ~training.checked
    polygons = np.unique(training.groups[judged], return_inverse=True)[1]
    sizes = np.bincount(polygons)
    weights, spared = alone, list[int]()
    # A wrong polygon also speaks against right ones, so the vote is repeated without the losers.
    for _ in range(2 if judged.any() else 0):
        support = _support(mended, training.groups, judged, weights > 0)
        passed = np.bincount(polygons, support) >= _LEAST_POLYGON_SUPPORT * sizes
        lost = np.flatnonzero(judged)[~passed[polygons]]
        misfits = _misfits(mended.take(lost), mended.take(weights > 0))
        passed |= 2 * np.bincount(polygons[~passed[polygons]], misfits, len(sizes)) <= sizes
        weights = alone.copy()
        weights[judged] = passed[polygons]
        weights, spared = _with_every_class(mended.classes, weights, alone)
    return Trust(mended.classes, weights, in_polygon, sorted({*restored, *spared}))


def _support(
    training: Training, units: np.ndarray, judged: np.ndarray, voters: np.ndarray
) -> np.ndarray:
    """Own-class votes over top-class votes among the nearest voters outside a label's own unit."""
    neighbours = int(np.clip(np.bincount(training.classes).min() - 1, 3, _NEIGHBOURS))
    asked, voting = training.take(judged), training.take(voters)
    found, _ = nearest_others(
        asked.features, units[judged], voting.features, units[voters], neighbours
    )
    ballots = np.where(found >= 0, voting.classes[found], -1)
    top = ((ballots[:, :, None] == ballots[:, None]).sum(axis=2) * (ballots >= 0)).max(axis=1)
    own = (ballots == asked.classes[:, None]).sum(axis=1)
    return np.where(top > 0, own / np.maximum(top, 1), 1)


def _misfits(asked: Training, voters: Training) -> np.ndarray:
    """Whether each label lies far nearer to another class than to its own outside its polygon."""
    to_own, to_other = np.full((2, len(asked.classes)), np.inf)
    for place in np.unique(voters.classes):
        members, own = voters.take(voters.classes == place), asked.classes == place
        gaps = nearest_others(
            asked.features, asked.groups, members.features, members.groups, _MISFIT_RANK
        )[1][:, -1]
        to_own[own] = gaps[own]
        np.minimum(to_other, gaps, out=to_other, where=~own)
    return np.asarray(to_own > _MISFIT * to_other)


def _with_every_class(
    classes: np.ndarray, weights: np.ndarray, earlier: np.ndarray
) -> tuple[np.ndarray, list[int]]:
    kept = np.bincount(classes, weights > 0)
    restored = np.flatnonzero((kept < _FEWEST_KEPT) & (kept < np.bincount(classes, earlier > 0)))
    return np.where(np.isin(classes, restored), earlier, weights), restored.tolist()
