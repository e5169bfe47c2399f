"""Counting a map's values against labels, block by block."""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from rsclust.accuracy.assessing import too_many_values
from rsclust.core.grid import Window
from rsclust.core.limits import MAX_CLASSES
from rsclust.core.tallies import Compared
from rsclust.scenes.labels import PlacedLabels
from rsclust.scenes.scene import Scene

_PACKED = (1 << 20,) * 3
_NONE = np.empty(0, np.int64)


class Cells(NamedTuple):
    """What a block adds. `cells` pack a stratum, a map code and a label key into one number, as
    there may be a million. Strata are a sample's."""

    cells: np.ndarray
    counts: np.ndarray
    features: set[int]
    conflicts: int = 0
    trained_on: int = 0
    scattered: int = 0


def count_pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct pairs of values in two unsigned arrays, and how often each occurs."""
    # Adding 1 wraps a nodata value at the top of the type round to 0, which keeps the table small.
    rows, columns = first + first.dtype.type(1), second + second.dtype.type(1)
    width = int(columns.max()) + 1
    size = (int(rows.max()) + 1) * width
    keys = rows.astype(np.uint16 if size < 1 << 16 else np.int64)
    keys *= width
    keys += columns
    if size <= 1 << 20:
        found = np.flatnonzero(table := np.bincount(keys))
        counts = table[found]
    else:
        found, counts = np.unique(keys, return_counts=True)
    return (
        (found // width - 1).astype(first.dtype),
        (found % width - 1).astype(second.dtype),
        counts,
    )


def _scattered(labelled: np.ndarray) -> int:
    """How many pixels of a mask have no other above them or to their left."""
    alone = labelled.copy()
    alone[1:] &= ~labelled[:-1]
    alone[:, 1:] &= ~labelled[:, :-1]
    return int(np.count_nonzero(alone))


def _shared_numbers(values: np.ndarray) -> np.ndarray:
    """Python's integers, of which equal ones are one object."""
    distinct, places = np.unique(values, return_inverse=True)
    return distinct.astype(object)[places]


class Crosstab:
    """`trained` holds the sorted flat positions of training pixels. Labels on them are counted as
    such or, where the `trained_features` are given too, are left out with those features."""

    def __init__(
        self,
        labels: PlacedLabels,
        scene: Scene,
        trained: np.ndarray | None = None,
        trained_features: Sequence[int] | None = None,
    ) -> None:
        self.labels, self._scene = labels, scene
        self._trained = np.empty(0, int) if trained is None else trained
        self._trained_features = trained_features
        self._total = Cells(_NONE, _NONE, set())

    def count(self, window: Window, codes: np.ndarray, elsewhere: np.ndarray | None) -> Cells:
        """One block's share, for `add`, without the pixels that are counted `elsewhere`.

        Any thread may ask.
        """
        labels, cells, counts = self.labels, _NONE, _NONE
        if not labels.touches(window):
            return Cells(cells, counts, set())
        trained, withholding = self._trained_in(window), self._trained_features is not None
        sifts = trained.size or withholding or elsewhere is not None
        index, keys, features, conflicts = labels.listed(window) if sifts else labels.pick(window)
        seen = set()
        if features is not None and labels.polygons:
            seen = set(np.unique(features).tolist())
        trained_on = 0
        if sifts and index is not None:
            used = np.isin(index, trained)
            kept = ~used if withholding else np.ones(len(index), bool)
            if elsewhere is not None:
                kept &= ~elsewhere.ravel()[index]
            if features is not None:
                kept &= ~np.isin(features, self._trained_features or [])
                features = features[kept]
            index, keys, trained_on = index[kept], keys[kept], int(used[kept].sum())
        mapped = codes.ravel() if index is None else codes.ravel()[index]
        if labels.strata and features is not None:
            strata = labels.strata.of_feature[features]
            cells, counts = np.unique(
                np.ravel_multi_index((strata, mapped, keys), _PACKED), return_counts=True
            )
        elif len(keys):
            rows, columns, counts = count_pairs(
                mapped, keys if index is None else keys.astype(np.uint16)
            )
            known = columns.astype(np.int64) != labels.missing
            cells = np.ravel_multi_index((rows[known], columns[known]), _PACKED[1:])
            counts = counts[known]
        scattered = 0
        if labels.placing.kind == "raster":
            labelled = np.zeros(codes.size, bool)
            labelled[slice(None) if index is None else index] = keys != labels.missing
            scattered = _scattered(labelled.reshape(window.shape))
        return Cells(cells, counts, seen, conflicts, trained_on, scattered)

    def _trained_in(self, window: Window) -> np.ndarray:
        width = self._scene.grid.width
        first, end = self._trained.searchsorted(np.array([window.top, window.bottom]) * width)
        rows, columns = divmod(self._trained[first:end], width)
        inside = (columns >= window.left) & (columns < window.right)
        return ((rows - window.top) * window.width + columns - window.left)[inside]

    def add(self, block: Cells) -> None:
        cells, counts, features, *sums = self._total
        if len(block.cells):
            cells, places = np.unique(np.append(cells, block.cells), return_inverse=True)
            counts = np.bincount(places, np.append(counts, block.counts)).astype(np.int64)
        features |= block.features
        self._total = Cells(cells, counts, features, *map(operator.add, sums, block[3:]))
        if len(counts) > MAX_CLASSES**2 // 4:
            raise too_many_values(self.labels.name, self._scene.name)

    def compared(self) -> Compared:
        labels, (cells, counts, features, conflicts, trained_on, scattered) = (
            self.labels,
            self._total,
        )
        columns = np.unravel_index(cells, _PACKED)
        keys = sorted({*labels.classes, *np.unique(columns[2]).tolist()})
        return Compared(
            **msgspec.structs.asdict(labels.losses(conflicts, features)),
            name=labels.name,
            field=labels.field,
            classes={key: labels.describe(key) for key in keys},
            cells=list(zip(*map(_shared_numbers, (*columns, counts)), strict=True)),
            trained_on=trained_on,
            scattered=scattered,
            notes=labels.all_notes(),
        )
