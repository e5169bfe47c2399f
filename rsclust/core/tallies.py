"""Plain counts of labels in one scene, which add up over any number of scenes."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from rsclust.core.errors import Message, Note, warning
from rsclust.core.legend import LabelClass


class DrawnStrata(NamedTuple):
    """Each stratum's code, size and labelled points, and each feature's place among them."""

    codes: np.ndarray
    pixels: np.ndarray
    hectares: np.ndarray | None
    points: np.ndarray
    of_feature: np.ndarray


class Losses(Struct, kw_only=True, omit_defaults=True):
    """Labels that a scene could not use. `kind` is points, polygons, raster or, for a mixture, features.

    `dropped` are this scene's own, by reason, while every scene sees the file's `unplaced` ones.
    `inside` numbers the features that touch the scene, and `unseen` those of them that hold no pixel.
    `missed` names those of several files that lie wholly elsewhere.
    """

    kind: str
    dropped: dict[str, int] = {}
    unplaced: dict[str, int] = {}
    outside: int = 0
    inside: list[int] = []
    unseen: list[int] = []
    missed: list[str] = []

    @property
    def unit(self) -> str:
        return "points" if self.kind == "points" else "pixels"


class Compared(Losses, kw_only=True):
    """A scene's share of a confusion matrix: (stratum, map code, label key, count) cells.

    `scattered` counts the pixels of a label raster that have no labelled one above or to the left.
    `by_polygon` has the same pixels as (feature, map code, label key, count), if they are polygons'.
    """

    name: str
    field: str | None = None
    classes: dict[int, LabelClass]
    cells: list[tuple[int, int, int, int]]
    trained_on: int = 0
    scattered: int = 0
    by_polygon: list[tuple[int, int, int, int]] = []
    notes: Sequence[Message | str] = ()


def pooled_losses(parts: Sequence[Losses]) -> Counter[str]:
    """By reason, the labels that no scene could use."""
    first, pooled = parts[0], Counter(parts[0].unplaced)
    anywhere = _count_distinct([np.array(part.inside, np.int64) for part in parts])
    pooled[f"{first.kind} outside the scene"] = first.outside + len(first.inside) - anywhere
    for part in parts:
        pooled.update(part.dropped)
    if any(part.unseen for part in parts):
        seen = _count_distinct([np.setdiff1d(part.inside, part.unseen) for part in parts])
        pooled["polygons that hold no pixel centre of their own"] = anywhere - seen
    return +pooled


def missed_notes(parts: Sequence[Losses]) -> list[Note]:
    return [
        warning(
            f"No label of {name} falls on the imagery; check its coordinates and CRS.",
            "labels-outside",
        )
        for name in parts[0].missed
        if all(name in part.missed for part in parts)
    ]


def _count_distinct(features: list[np.ndarray]) -> int:
    return int(np.count_nonzero(np.bincount(np.concatenate(features).astype(np.int64, copy=False))))
