"""Gathering training pixels from one scene or many, withholding some, and recording their use."""

import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rsclust.core.block import Block, trim
from rsclust.core.counting import ranks_in_class
from rsclust.core.errors import LabelError, LimitError, Note
from rsclust.core.grid import Grid, Window
from rsclust.core.legend import LabelClass
from rsclust.core.limits import MAX_CLASSES, SAMPLE_BYTES
from rsclust.core.tallies import Losses
from rsclust.features.recipe import Recipe
from rsclust.features.step import Corner
from rsclust.fitting.sampler import measure_at, position_keys
from rsclust.fitting.samples import visit_positions
from rsclust.formats.crs import short_crs
from rsclust.report.batch import LabelUse, SceneLabels
from rsclust.scenes.blocks import Engine
from rsclust.scenes.labels import LabelFile, PlacedLabels
from rsclust.scenes.scene import Scene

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
        sizes = np.bincount(self.keys)
        kept = self.take(np.flatnonzero(ranks_in_class(self.keys) < quota))
        return kept._replace(weights=kept.weights * np.maximum(1, sizes / quota)[kept.keys])


class TrainingSet(NamedTuple):
    """Valid training pixels, with their measured values (planes, pixels) and the number of the scene
    that each lies in. `grids`, `losses` and the `withheld` pixels go by that number, and
    `checked_features` by group. Groups beyond the `feature_ids` are patches of rasters, and take
    turns among the `files`."""

    name: str
    field: str | None
    kind: str
    pixels: LabelledPixels
    measured: np.ndarray
    scenes: np.ndarray
    classes: dict[int, LabelClass]
    notes: list[Note]
    feature_ids: Sequence[int]
    files: list[LabelFile]
    grids: dict[int, Grid]
    losses: dict[int, Losses]
    withheld: Mapping[int, LabelledPixels] = {}
    checked_features: np.ndarray | None = None

    @property
    def checked(self) -> np.ndarray:
        """Whether the user has checked each pixel's label."""
        if self.checked_features is None:
            return np.zeros(len(self.scenes), bool)
        return np.append(self.checked_features, False).take(self.pixels.groups, mode="clip")

    def origins(self) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's position among the `files`, and its feature's ID or its patch's number there."""
        groups, count = self.pixels.groups, len(self.feature_ids)
        patch, raster = np.divmod(groups - count, len(self.files))
        vector = np.searchsorted([file.first for file in self.files], groups, "right") - 1
        ids = np.array([*self.feature_ids, 0]).take(groups, mode="clip")
        return np.where(groups < count, vector, raster), np.where(groups < count, ids, patch + 1)

    def take(self, chosen: np.ndarray) -> "TrainingSet":
        pixels, measured = self.pixels.take(chosen), np.ascontiguousarray(self.measured[:, chosen])
        return self._replace(pixels=pixels, measured=measured, scenes=self.scenes[chosen])


def collect(
    labels: PlacedLabels, scene: Scene, seed: int, engine: Engine
) -> tuple[LabelledPixels, Losses]:
    """Where the labels lie, without reading the imagery, and what was dropped on the way."""

    def visit(window: Window) -> tuple[np.ndarray, np.ndarray, list[int], int]:
        index, keys, features, conflicts = labels.listed(window)
        assert index is not None
        keys = keys.astype(np.int64, copy=False)
        rows, columns = np.divmod(index, window.width)
        positions = (rows + window.top) * scene.grid.width + columns + window.left
        groups = np.zeros_like(index) if features is None else features
        # Thinned here, so that results wait small. An outdated cutoff only keeps more for now.
        wanted = position_keys(positions, seed) <= cutoffs[keys]
        found = np.array([positions[wanted], keys[wanted], groups[wanted]], np.int64)
        met = np.unique(groups).tolist() if labels.polygons else []
        return found, np.bincount(keys), met, conflicts

    def merged() -> LabelledPixels:
        """Empties `pieces`, to save memory."""
        found = np.hstack(pieces)
        pieces.clear()
        order = np.lexsort((found[2], position_keys(found[0], seed)))
        for row in found:
            row[:] = row[order]
        del order
        pixels = LabelledPixels(found[0], found[1], found[2], np.broadcast_to(1.0, found.shape[1]))
        return pixels.thinned(_MOST_LABELLED)

    pieces, disputed = [np.empty((3, 0), np.int64)], 0
    totals, features = np.zeros(1 << 16, np.int64), set()
    cutoffs = np.full(len(totals), np.iinfo(np.uint64).max)
    windows = [window for window in engine.windows(scene, 0, 16) if labels.touches(window)]
    for found, sizes, met, conflicts in engine.map(visit, windows):
        disputed += conflicts
        totals[: len(sizes)] += sizes
        features.update(met)
        pieces.append(found)
        if sum(piece.shape[1] for piece in pieces) > 1.5 * _MOST_LABELLED:
            kept, lowered = merged(), cutoffs.copy()
            full = kept.weights > 1
            lowered[kept.keys[full]] = position_keys(kept.positions[full], seed)
            cutoffs = lowered  # Threads read it, so it changes in one step.
            pieces.append(np.array(kept[:3]))
            del kept
    if not totals.any():
        raise labels.miss(scene)
    if np.count_nonzero(totals) > MAX_CLASSES:
        raise LimitError(
            f"{labels.name} has more than {MAX_CLASSES:,} distinct values, the limit for classes; "
            "check that it is a class raster."
        )
    pixels = merged()
    if totals.sum() > _MOST_LABELLED:
        # Whatever the order of the blocks, every class now ends at the same quota.
        pixels = pixels.capped(_MOST_LABELLED // int(np.count_nonzero(totals)))
    weights = totals[pixels.keys] / np.bincount(pixels.keys)[pixels.keys]
    return pixels._replace(weights=weights), labels.losses(disputed, features)


def with_patches(pixels: LabelledPixels, labels: PlacedLabels, width: int) -> LabelledPixels:
    """The pixels, with each raster's one group divided into its patches."""
    groups, step = pixels.groups.copy(), len(labels.files)
    for raster in range(len(labels.ids), len(labels.ids) + step):
        if (own := pixels.groups == raster).any():
            groups[own] += step * patches(pixels if own.all() else pixels.take(own), width)
    return pixels._replace(groups=groups)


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


def gather_training(
    labels: PlacedLabels,
    found: tuple[LabelledPixels, Losses],
    scene: Scene,
    number: int,
    recipe: Recipe,
    engine: Engine,
) -> TrainingSet:
    """Read the imagery beneath the labels that `collect` has `found` in scene `number`."""
    pixels, losses = found
    keys = sorted({*np.unique(pixels.keys).tolist(), *labels.classes})
    pixels = pixels.thinned(_affordable(recipe))

    def measure(block: Block, corner: Corner, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        status = trim(block.status, recipe.halo)[rows, columns]
        return np.vstack([measure_at(scene, recipe, block, corner, rows, columns), status])

    values = visit_positions(scene, pixels.positions, recipe.halo, measure, engine)
    valid = values[-1] == 0
    losses.dropped[f"{losses.unit} on nodata"] = round(float(pixels.weights[~valid].sum()))
    return TrainingSet(
        name=labels.name,
        field=labels.field,
        kind=labels.kind,
        pixels=pixels.take(valid),
        measured=np.ascontiguousarray(values[:-1, valid], np.float32),
        classes={key: labels.describe(key) for key in keys},
        scenes=np.full(np.count_nonzero(valid), number),
        notes=list(labels.all_notes()),
        feature_ids=labels.ids,
        files=labels.files,
        grids={number: scene.grid},
        losses={number: losses},
        checked_features=labels.checked,
    )


def _affordable(recipe: Recipe) -> int:
    return min(_MOST_MEASURED, SAMPLE_BYTES // (8 * len(recipe.names)))


class TrainingPool:
    """Joins the training sets of many scenes, in memory that does not grow with their number."""

    def __init__(self, recipe: Recipe, seed: int) -> None:
        self._most, self._rng = _affordable(recipe), np.random.default_rng(seed)
        self._sets: list[TrainingSet] = []
        self._turns: list[np.ndarray] = []
        self._totals = np.zeros(1 << 16)
        self._patches = 0

    def __len__(self) -> int:
        return len(self._sets)

    def add(self, training: TrainingSet) -> None:
        pixels = training.pixels
        count, step = len(training.feature_ids), len(training.files)
        if (in_patch := pixels.groups >= count).any():  # Patches are numbered within their scene.
            pixels = pixels._replace(groups=pixels.groups + in_patch * step * self._patches)
            self._patches = (int(pixels.groups.max()) - count) // step + 1
        np.add.at(self._totals, pixels.keys, pixels.weights)
        self._sets.append(training._replace(pixels=pixels))
        # A pixel that stands for many queues that much earlier.
        self._turns.append(self._rng.random(len(pixels.keys)) / pixels.weights)
        if sum(map(len, self._turns)) > 2 * self._most:
            self._join()

    def _join(self) -> None:
        sets, turns = self._sets, np.concatenate(self._turns)
        pixels = LabelledPixels(
            *map(np.concatenate, zip(*(each.pixels for each in sets), strict=True))
        )
        joined = sets[0]._replace(
            pixels=pixels,
            measured=np.hstack([each.measured for each in sets]),
            classes=dict(
                sorted({key: v for each in sets for key, v in each.classes.items()}.items())
            ),
            scenes=np.concatenate([each.scenes for each in sets]),
            grids={number: grid for each in sets for number, grid in each.grids.items()},
            losses={number: lost for each in sets for number, lost in each.losses.items()},
        )
        order = turns.argsort(kind="stable")
        kept = pixels.take(order)._replace(positions=order).thinned(self._most).positions
        self._sets, self._turns = [joined.take(kept)], [turns[kept]]

    def merged(self) -> TrainingSet:
        self._join()
        pixels = self._sets[0].pixels
        weights = self._totals[pixels.keys] / np.bincount(pixels.keys)[pixels.keys]
        return self._sets[0]._replace(pixels=pixels._replace(weights=weights))


def withhold(training: TrainingSet, share: float, seed: int) -> TrainingSet:
    """The set without a share of its polygons, which become each scene's `withheld`."""
    pixels, scenes = training.pixels, training.scenes
    if training.kind == "points":  # Points in one pixel must not end up on both sides.
        spots = np.unique(np.array([scenes, pixels.positions]), axis=1, return_inverse=True)[1]
        pixels = pixels._replace(groups=spots.ravel())
    elif training.kind == "features":
        _, first, spots = np.unique(np.array([scenes, pixels.positions]), True, True, axis=1)
        pixels = pixels._replace(groups=pixels.groups[first][spots.ravel()])
    aside = withheld_groups(pixels, share, seed)
    if not aside.any():
        raise LabelError(
            f"No class of {training.name} has two polygons, so --holdout can withhold none; add "
            "more."
        )
    notes, classes = list(training.notes), training.classes
    if whole := np.setdiff1d(pixels.keys, pixels.keys[aside]).tolist():
        names = ", ".join(classes[key].name or str(classes[key].code) for key in whole)
        said = (
            f"--holdout withheld nothing of {names}, for lack of a second polygon, so the "
            "figures leave that out."
        )
        notes.append(Note(said, "accuracy-incomplete"))
    # Where classes were thinned unequally, all are cut to the thinnest, or the matrix would lean.
    fair = np.random.default_rng(seed).random(len(aside)) * pixels.weights.max() < pixels.weights
    withheld = {n: training.pixels.take(aside & fair & (scenes == n)) for n in training.grids}
    return training.take(~aside)._replace(withheld=withheld, notes=notes)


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


def label_use(training: TrainingSet, digest: str) -> LabelUse:
    """Scenes on one grid, such as dates of one place, share an entry."""
    numbers: dict[Grid, list[int]] = {}
    for number, grid in training.grids.items():
        numbers.setdefault(short_grid(grid), []).append(number)
    scenes, count = [], len(training.feature_ids)
    for grid, shared in numbers.items():
        trained = np.unique(training.pixels.positions[np.isin(training.scenes, shared)])
        parts = [training.withheld[number] for number in shared if number in training.withheld]
        found = [[p.positions << 16 | p.keys, p.groups * (p.groups < count)] for p in parts]
        withheld, groups = np.unique(np.hstack([np.empty((2, 0), np.int64), *found]), axis=1)
        polygons = _packed(groups) if training.kind == "polygons" else b""
        scenes.append(SceneLabels(grid, _packed(trained), _packed(withheld), polygons))
    features = np.unique(training.pixels.groups[training.pixels.groups < count]).tolist()
    return LabelUse(digest, training.classes, training.kind, features, scenes, training.field)


def short_grid(grid: Grid) -> Grid:
    return replace(grid, crs=short_crs(grid.crs))


def _packed(rising: np.ndarray) -> bytes:
    return zlib.compress(np.diff(rising, prepend=0).astype("<i8").tobytes(), 1)


def unpacked(data: bytes) -> np.ndarray:
    return np.frombuffer(zlib.decompress(data), "<i8").cumsum()
