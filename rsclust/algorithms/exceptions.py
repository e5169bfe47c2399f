"""How a forest follows checked labels without harm to the rest of its map.

Corrections are drawn on odd ground. Trees that learn them in full give their class all that looks a
little like them, so few trees do, and boxes around their features hold them instead.
"""

from collections.abc import Iterator

import numpy as np

from rsclust.algorithms.problem import FitInput, Training
from rsclust.algorithms.trees import grow
from rsclust.algorithms.trust import polygon_classes
from rsclust.model.exceptions import Exceptions, inside
from rsclust.model.forest import MultiscaleForest

_PIXELS_A_BOX = 256
# Every box is tried on every pixel of the map.
_MOST_BOXES = 100
# In standard deviations of each feature among the labels.
_MARGIN = 0.1
# With less of the votes, a pixel's neighbours may turn it.
_SAFE_SHARE, _TOLERATED = 0.6, 0.05
_JUDGES, _CORRECTION_SHARE = 8, 0.25


def teaching_shares(training: Training, problem: FitInput) -> np.ndarray:
    """The share of the trees that each label may teach, which is small for a correction.

    That is a checked polygon which the unchecked labels give to another class. They have this say
    only if they are the greater number, and show its class in two places.
    """
    classes, checked, shares = training.classes, training.checked, np.ones(len(training.classes))
    others = np.flatnonzero(~checked)
    places = others[np.unique(training.groups[others], return_index=True)[1]]
    if not 0 < len(np.unique(training.groups[checked])) < len(places):
        return shares
    known = np.bincount(classes[places], minlength=len(training.names)) > 1
    judged = np.flatnonzero(checked & known[classes] & (polygon_classes(training) >= 0))
    if len(judged):
        judges = grow(
            training, _JUDGES, problem.rng, problem.workers, randomised=True, among=others
        )
        lost = judges.trees.label(training.take(judged).features) != classes[judged]
        groups = np.unique(training.groups[judged], return_inverse=True)[1]
        corrections = np.bincount(groups, lost) > np.bincount(groups) / 2
        shares[judged[corrections[groups]]] = _CORRECTION_SHARE
    return shares


def fit_exceptions(rule: MultiscaleForest, training: Training) -> Exceptions | None:
    """`training` holds all of the rule's features."""
    features, checked = training.features, np.flatnonzero(training.checked)
    if not len(checked):
        return None
    votes, unsafe = rule.votes(training.take(checked).features)[0], training.checked.copy()
    unsafe[checked] = votes[training.classes[checked], np.arange(len(checked))] < _SAFE_SHARE
    spread = np.array([plane.std() for plane in features]) + 1e-6
    parts = [
        part
        for group in np.unique(training.groups[unsafe])
        for part in _parts(features, checked[training.groups[checked] == group], spread)
        if unsafe[part].mean() > _TOLERATED
    ]
    boxes = []
    for part in sorted(parts, key=lambda part: -unsafe[part].sum())[:_MOST_BOXES]:
        own, position = features[:, part], int(training.classes[part[0]])
        low, high = own.min(axis=1) - _MARGIN * spread, own.max(axis=1) + _MARGIN * spread
        # Where other labels look just the same, no box can tell them apart.
        if np.mean(training.classes[inside(features, low, high)] == position) > 0.5:
            boxes.append((position, low, high))
    if not boxes:
        return None
    classes, lows, highs = zip(*boxes, strict=True)
    return Exceptions(classes, np.array(lows, np.float64), np.array(highs, np.float64))


def _parts(features: np.ndarray, pixels: np.ndarray, spread: np.ndarray) -> Iterator[np.ndarray]:
    """The pixels, halved along their most varied feature until each part fills one box."""
    if len(pixels) <= _PIXELS_A_BOX:
        yield pixels
        return
    widest = (features[:, pixels].std(axis=1) / spread).argmax()
    for half in np.array_split(pixels[np.argsort(features[widest, pixels], kind="stable")], 2):
        yield from _parts(features, half, spread)
