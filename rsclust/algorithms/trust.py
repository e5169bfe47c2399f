"""How far each training label is borne out by the labels of similar pixels."""

from typing import NamedTuple

import numpy as np

from rsclust.algorithms.problem import Training
from rsclust.kernels.centres import nearest_others

_NEIGHBOURS = 10
_FEWEST_KEPT = 3
_SMALLEST_POLYGON = 5
_LEAST_SUPPORT = 0.5
# A label from a rare kind of its class also loses the vote, but may well be right. A wrong one is
# this many times nearer to another class than to its own, by squared distance to the second nearest.
_MISFIT, _MISFIT_RANK = 3, 2
# In a varied class, no polygon is like another. A wrong one is this many times farther from its
# class than is usual there, so at least half of a class's polygons stay.
_UNUSUAL = 2


class Trust(NamedTuple):
    """For each label: its class once slips within polygons are mended, whether it is trusted,
    whether it is a point that won its vote, and whether it was judged with its polygon.
    `unconfirmed` are the classes that other labels do not bear out, but that keep their own."""

    classes: np.ndarray
    trusted: np.ndarray
    elected: np.ndarray
    in_polygon: np.ndarray
    unconfirmed: np.ndarray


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

    A checked label keeps its class and is trusted.
    """
    single = (training.classes != majorities) & ~training.checked
    support = np.ones(len(single))
    support[single] = _support(training, single)
    outvoted = support < np.where(majorities < 0, _LEAST_SUPPORT, 1)
    slips = outvoted & (majorities >= 0) & ~_emptied(training.classes, outvoted)
    mended = training._replace(classes=np.where(slips, majorities, training.classes))
    in_polygon = mended.classes == majorities

    judged = np.where(in_polygon, ~training.checked, outvoted)
    units = np.where(in_polygon, training.groups, -1 - np.arange(len(single)))
    misfit, unusual = np.zeros((2, len(single)), bool)
    misfit[judged], unusual[judged] = _misfits(mended._replace(groups=units), judged)
    doubted = misfit & (unusual | ~in_polygon)
    trusted = ~doubted | _emptied(mended.classes, doubted)
    unconfirmed = np.unique(mended.classes[_emptied(mended.classes, misfit)])
    return Trust(mended.classes, trusted, (support == 1) & ~in_polygon, in_polygon, unconfirmed)


def _support(training: Training, judged: np.ndarray) -> np.ndarray:
    """Own-class votes over top-class votes among the nearest other labels."""
    neighbours = int(np.clip(np.bincount(training.classes).min() - 1, 3, _NEIGHBOURS))
    asked, slots = training.take(judged), np.arange(len(judged))
    found, _ = nearest_others(asked.features, slots[judged], training.features, slots, neighbours)
    ballots = np.where(found >= 0, training.classes[found], -1)
    top = ((ballots[:, :, None] == ballots[:, None]).sum(axis=2) * (ballots >= 0)).max(axis=1)
    own = (ballots == asked.classes[:, None]).sum(axis=1)
    return np.where(top > 0, own / np.maximum(top, 1), 1)


def _misfits(training: Training, judged: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each judged label: whether its group lies far nearer to another class than to the rest
    of its own, and whether it is unusually far from that."""
    asked = training.take(judged)
    gaps = np.full((2, len(asked.classes)), np.inf)
    for slot in range(len(training.names)):
        members, own = training.take(training.classes == slot), asked.classes == slot
        to_members = nearest_others(
            asked.features, asked.groups, members.features, members.groups, _MISFIT_RANK
        )[1][:, -1]
        gaps[0, own] = to_members[own]
        np.minimum(gaps[1], to_members, out=gaps[1], where=~own)
    names, first, groups = np.unique(asked.groups, return_index=True, return_inverse=True)
    logs = np.log(gaps.clip(1e-9, 1e30))
    to_own, to_other = (np.bincount(groups, row) / np.bincount(groups) for row in logs)
    classes, usual = asked.classes[first], np.zeros(len(training.names))
    for slot in np.unique(classes[names >= 0]):
        usual[slot] = np.median(to_own[(classes == slot) & (names >= 0)])
    misfit = to_own - to_other > np.log(_MISFIT)
    return misfit[groups], (to_own - usual[classes] > np.log(_UNUSUAL))[groups]


def _emptied(classes: np.ndarray, lost: np.ndarray) -> np.ndarray:
    """Those of the `lost` labels whose class would have too few left."""
    return np.asarray(lost & (np.bincount(classes, ~lost) < _FEWEST_KEPT)[classes])
