"""Withholding training labels for assessment, and remembering which labels a fit has seen."""

import zlib

import numpy as np
from msgspec.structs import replace

from rsclust.core.errors import InputError
from rsclust.core.grid import Grid
from rsclust.fitting.training import LabelledPixels, TrainingSet
from rsclust.formats.crs import short_crs
from rsclust.report.batch import LabelUse, SceneLabels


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
        raise InputError(
            f"No class of {training.name} has two polygons, so --holdout can withhold none; add "
            "more."
        )
    notes, classes = list(training.notes), training.classes
    if whole := np.setdiff1d(pixels.keys, pixels.keys[aside]).tolist():
        names = ", ".join(classes[key].name or str(classes[key].code) for key in whole)
        notes.append(
            f"--holdout withheld nothing of {names}, for lack of a second polygon, so the "
            "figures leave that out."
        )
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
        withheld = np.unique(np.hstack([np.empty((2, 0), np.int64), *found]), axis=1)[0]
        scenes.append(SceneLabels(grid, _packed(trained), _packed(withheld)))
    features = np.unique(training.pixels.groups[training.pixels.groups < count]).tolist()
    return LabelUse(digest, training.classes, training.kind, features, scenes, training.field)


def short_grid(grid: Grid) -> Grid:
    return replace(grid, crs=short_crs(grid.crs))


def _packed(rising: np.ndarray) -> bytes:
    return zlib.compress(np.diff(rising, prepend=0).astype("<i8").tobytes(), 1)


def unpacked(data: bytes) -> np.ndarray:
    return np.frombuffer(zlib.decompress(data), "<i8").cumsum()
