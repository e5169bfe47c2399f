"""A second round on a real scene: checked squares on the deepest errors of the first map."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio
from scipy import ndimage

import rsclust
from support.trials import Trial, read_classes
from support.vectors import cells, write_vector

_SIDES = (15, 21, 17, 19, 15)


class Round(NamedTuple):
    """In percent: how much of each square the second map follows, and its gain on the test pixels
    that lie over 20 pixels from every square."""

    followed: list[float]
    gain: float


def deepest_errors(codes: np.ndarray, truth: np.ndarray) -> list[tuple[int, int, int]]:
    """Top, left and side of squares of one true class, centred farthest from any right pixel."""
    depth, squares = ndimage.distance_transform_edt(np.pad(codes != truth, 1))[1:-1, 1:-1], []
    for side in _SIDES:
        lowest = ndimage.minimum_filter(truth, side, mode="constant")
        pure = (lowest > 0) & (lowest == ndimage.maximum_filter(truth, side))
        row, column = map(int, np.unravel_index((depth * pure).argmax(), depth.shape))
        squares.append((row - side // 2, column - side // 2, side))
        depth[max(0, row - 40) : row + 40, max(0, column - 40) : column + 40] = 0
    return squares


def forest_map(trial: Trial, squares=(), checked: bool = True) -> np.ndarray:
    truth = read_classes(trial.scene.labels)
    with rasterio.open(trial.scene.labels) as file, tempfile.TemporaryDirectory() as work:
        training = [Path(work, "first.tif")]
        with rasterio.open(training[0], "w", **file.profile | {"nodata": 0}) as first:
            first.write(trial.train, 1)
        if squares:
            shapes = [cells(top, left, side, side, file.transform) for top, left, side in squares]
            fields = {
                "code": [int(truth[s[:2]]) for s in squares],
                "checked": [checked] * len(shapes),
            }
            crs = file.crs and file.crs.to_wkt()
            training.append(write_vector(Path(work, "second.gpkg"), shapes, crs, **fields))
        settings = rsclust.Labels(training=training), rsclust.Execution(threads=1)
        return np.asarray(rsclust.classify(trial.scene.inputs, rsclust.Forest(), *settings))


def second_round(trial: Trial, first: np.ndarray, checked: bool = True) -> Round:
    truth = read_classes(trial.scene.labels)
    second = forest_map(trial, squares := deepest_errors(first, truth), checked)
    followed, elsewhere = [], trial.test > 0
    for top, left, side in squares:
        box = np.s_[top : top + side, left : left + side]
        followed.append(100 * float(np.mean(second[box] == truth[box])))
        elsewhere[max(0, top - 20) : top + side + 20, max(0, left - 20) : left + side + 20] = False
    # Test pixels are drawn class by class, so each class is weighted to its size in the scene.
    classes = trial.test[elsewhere]
    weights = np.bincount(truth.ravel())[classes] / np.bincount(classes)[classes]
    before, after = (np.average(m[elsewhere] == classes, weights=weights) for m in (first, second))
    return Round(followed, 100 * float(after - before))
