"""Gathering training pixels, and withholding some of them for assessment."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from rsclust.core.block import Block, trim
from rsclust.core.errors import InputError
from rsclust.core.grid import Window
from rsclust.core.legend import LabelClass
from rsclust.core.limits import MAX_CLASSES, SAMPLE_BYTES
from rsclust.io.labels import PlacedLabels, PointLabels
from rsclust.io.scene import Scene
from rsclust.model.recipe import Recipe
from rsclust.pipeline.assessing import CONFLICTS, TOO_SMALL
from rsclust.pipeline.blocks import Engine
from rsclust.pipeline.places import Places, visit_positions
from rsclust.pipeline.sampling import measure_at, position_keys

_MOST_LABELLED = 500_000
_MOST_MEASURED = 200_000
_CELL = 64


class LabelledPixels(NamedTuple):
    """Flat positions in a grid, in random order, with label keys and groups.

    A group is a polygon, a point, or a patch of a raster. `weights` is how many labelled pixels
    each stands for, where there were too many to keep.
    """

    positions: np.ndarray
    keys: np.ndarray
    groups: np.ndarray
    weights: np.ndarray

    def take(self, chosen: np.ndarray) -> "LabelledPixels":
        return LabelledPixels(*(array[chosen] for array in self))

    def thinned(self, most: int) -> "LabelledPixels":
        """At most `most` pixels, taken from the largest classes."""
        if len(self.keys) <= most:
            return self
        return self.capped(most // len(np.unique(self.keys)))

    def capped(self, quota: int) -> "LabelledPixels":
        """The first `quota` pixels of each class."""
        sizes, order = np.bincount(self.keys), np.argsort(self.keys, kind="stable")
        ranks = np.arange(len(order)) - (sizes.cumsum() - sizes)[self.keys[order]]
        kept = self.take(np.sort(order[ranks < quota]))
        return kept._replace(weights=kept.weights * np.maximum(1, sizes / quota)[kept.keys])


class TrainingSet(NamedTuple):
    """Valid training pixels of one scene, with their measured values (planes, pixels)."""

    name: str
    pixels: LabelledPixels
    measured: np.ndarray
    classes: dict[int, LabelClass]
    dropped: Counter[str]
    withheld: PointLabels | None
    notes: list[str]
    digest: str
    places: Places
    feature_ids: list[int]


def collect(
    labels: PlacedLabels, scene: Scene, seed: int, engine: Engine
) -> tuple[LabelledPixels, Counter[str]]:
    """Where the labels lie, without reading the imagery, and what was dropped on the way."""

    def visit(window: Window) -> tuple[np.ndarray, np.ndarray, int]:
        index, keys, features, conflicts = labels.listed(window)
        assert index is not None
        rows, columns = np.divmod(index, window.width)
        positions = (rows + window.top) * scene.grid.width + columns + window.left
        found = np.array([positions, keys, 0 * index if features is None else features], np.int64)
        return found, position_keys(positions, seed), conflicts

    def merged() -> LabelledPixels:
        found = np.hstack(pieces)
        found = found[:, np.lexsort((found[2], position_keys(found[0], seed)))]
        pixels = LabelledPixels(found[0], found[1], found[2], np.ones(found.shape[1]))
        return pixels.thinned(_MOST_LABELLED)

    pieces, dropped = [np.empty((3, 0), np.int64)], labels.dropped.copy()
    totals, features = np.zeros(1 << 16, np.int64), set()
    cutoffs = np.full(len(totals), np.iinfo(np.uint64).max)
    windows = [window for window in engine.windows(scene, 0, 16) if labels.touches(window)]
    for found, hashes, conflicts in engine.map(visit, windows):
        dropped[CONFLICTS] += conflicts
        sizes = np.bincount(found[1])
        totals[: len(sizes)] += sizes
        features |= set(np.unique(found[2]).tolist()) if labels.reached else set()
        pieces.append(found[:, hashes <= cutoffs[found[1]]])
        if sum(piece.shape[1] for piece in pieces) > 2 * _MOST_LABELLED:
            kept = merged()
            full = kept.weights > 1
            cutoffs[kept.keys[full]] = position_keys(kept.positions[full], seed)
            pieces = [np.array(kept[:3])]
    if not totals.any():
        raise labels.miss(scene)
    if np.count_nonzero(totals) > MAX_CLASSES:
        raise InputError(
            f"{labels.name} has more than {MAX_CLASSES:,} distinct values, the limit for classes; "
            "check that it is a class raster."
        )
    dropped[TOO_SMALL] = labels.reached - len(features)
    pixels = merged()
    if totals.sum() > _MOST_LABELLED:
        # Whatever the order of the blocks, every class now ends at the same quota.
        pixels = pixels.capped(_MOST_LABELLED // int(np.count_nonzero(totals)))
    weights = totals[pixels.keys] / np.bincount(pixels.keys)[pixels.keys]
    return pixels._replace(weights=weights), dropped


def patches(pixels: LabelledPixels, width: int) -> np.ndarray:
    """A group number for each pixel of a label raster: its 8-connected patch.

    Labels that cover the scene wall to wall have no patches, so squares stand in for them.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    rows, columns = np.divmod(pixels.positions, width)
    if pixels.weights.max() == 1:
        spaced = rows * (width + 1) + columns
        order = spaced.argsort()
        wanted = spaced[order, None] + [1, width, width + 1, width + 2]
        found = np.searchsorted(spaced[order], wanted).clip(max=len(order) - 1)
        source, step = np.nonzero(spaced[order][found] == wanted)
        links = (np.ones(len(source), bool), (order[source], order[found[source, step]]))
        groups = connected_components(coo_array(links, shape=(len(order),) * 2), directed=False)[1]
        largest = groups == np.bincount(groups).argmax()
        if largest.mean() < 0.5:
            return groups
    side = int(np.clip(np.sqrt(pixels.weights.sum()) / 8, 1, _CELL))
    return np.unique(rows // side * width + columns // side, return_inverse=True)[1]


def withheld_groups(pixels: LabelledPixels, share: float, seed: int) -> np.ndarray:
    """Which pixels to withhold: whole groups, a share of each class's, never a class's last."""
    cells, counts = np.unique(pixels.groups << 16 | pixels.keys, return_counts=True)
    by_size = cells[np.argsort(counts, kind="stable")]
    class_of = dict(zip((by_size >> 16).tolist(), (by_size & 0xFFFF).tolist(), strict=True))
    rng, chosen = np.random.default_rng(seed), []
    for key in sorted(set(class_of.values())):
        groups = sorted(group for group, own in class_of.items() if own == key)
        count = min(len(groups) - 1, max(1, round(share * len(groups))))
        chosen += rng.permutation(groups)[:count].tolist()
    aside = np.isin(pixels.groups, chosen)
    # A rare class may lie wholly in groups that other classes dominate.
    for key in np.setdiff1d(pixels.keys, pixels.keys[~aside]):
        aside &= pixels.groups != pixels.groups[pixels.keys == key][0]
    return aside


def gather_training(
    labels: PlacedLabels,
    scene: Scene,
    recipe: Recipe,
    holdout: float | None,
    needs_groups: bool,
    seed: int,
    engine: Engine,
) -> TrainingSet:
    pixels, dropped = collect(labels, scene, seed, engine)
    classes = {
        key: labels.describe(key) for key in sorted({*pixels.keys.tolist(), *labels.classes})
    }
    if labels.kind == "raster" and (holdout or needs_groups):
        pixels = pixels._replace(groups=patches(pixels, scene.grid.width))
    withheld, notes = None, list(labels.notes)
    if len(classes) == 1:
        notes.append(
            f"{labels.name} has only one class, so the map has no other; label the rest too."
        )
    if holdout:
        # Points in one pixel must not end up on both sides.
        units = pixels._replace(groups=pixels.positions) if labels.kind == "points" else pixels
        aside = withheld_groups(units, holdout, seed)
        if whole := np.setdiff1d(pixels.keys, pixels.keys[aside]).tolist():
            names = ", ".join(classes[key].name or str(classes[key].code) for key in whole)
            notes.append(
                f"--holdout withheld nothing of {names}, for lack of a second polygon, so the "
                "figures leave that out."
            )
        withheld = _as_reference(labels, pixels.take(aside), pixels, scene, seed)
        pixels = pixels.take(~aside)
    pixels = pixels.thinned(min(_MOST_MEASURED, SAMPLE_BYTES // (8 * len(recipe.names))))

    def measure(block: Block, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        status = trim(block.status, recipe.halo)[rows, columns]
        return np.vstack([measure_at(block, rows, columns, scene, recipe), status])

    values = visit_positions(scene, pixels.positions, recipe.halo, measure, engine)
    valid = values[-1] == 0
    dropped[f"{labels.unit} on nodata"] = round(float(pixels.weights[~valid].sum()))
    measured = np.ascontiguousarray(values[:-1, valid], np.float32)
    return TrainingSet(
        labels.name,
        pixels.take(valid),
        measured,
        classes,
        +dropped,
        withheld,
        notes,
        labels.digest(),
        Places.in_one(scene, pixels.positions[valid]),
        labels.ids,
    )


def _as_reference(
    labels: PlacedLabels, aside: LabelledPixels, everything: LabelledPixels, scene: Scene, seed: int
) -> PointLabels:
    if not len(aside.keys):
        raise InputError(
            f"No class of {labels.name} has two polygons, so --holdout can withhold none; add more."
        )
    # Where classes were thinned unequally, all are cut to the thinnest, or the matrix would lean.
    aside = aside.take(
        np.random.default_rng(seed).random(len(aside.keys)) * everything.weights.max()
        < aside.weights
    )
    kind = "points" if labels.kind == "points" else "polygons"
    classes = {key: labels.describe(key) for key in np.unique(everything.keys).tolist()}
    reference = PointLabels(f"the withheld part of {labels.name}", kind, [], classes)
    reference.place(*np.divmod(aside.positions, scene.grid.width), aside.keys, aside.groups)
    return reference
