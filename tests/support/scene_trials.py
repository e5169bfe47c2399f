"""Trials on eight scenes: five spatially separate splits of each, with six sets of labels a split.

The bands of `split-N.tif` are `LABEL_SETS` and then the test pixels. `few` is 20 points a class,
`polygons` five polygons a class, and `many` up to 2,000 points in proportion to area. In a set
named `_wrong`, a fifth of the points or polygons have another class.
"""

from collections.abc import Iterable

import numpy as np
import rasterio

from support.datasets import DATASETS
from support.trials import Scene, Trial, read_classes

SCENES = {
    "potsdam": "Potsdam",
    "salinas-a": "Salinas A",
    "slovenia": "Slovenia",
    "uzbekistan": "Uzbekistan",
    "spain-flood": "Spain flood",
}
AERIAL = {"dubai-1": "Dubai", "loveda-0": "LoveDA 0", "loveda-2": "LoveDA 2"}
SPLITS = (1, 2, 3, 4, 5)
LABEL_SETS = ("few", "few_wrong", "polygons", "polygons_wrong", "many", "many_wrong")


def scene_trials(
    names: Iterable[str] = SCENES, splits: Iterable[int] = SPLITS
) -> dict[tuple[str, int, str], Trial]:
    """Trials by scene, split and label set."""
    trials, splits = {}, list(splits)
    for name in names:
        dataset = DATASETS[f"aerial/{name}" if name in AERIAL else f"scenes/{name}"]
        scene = Scene(tuple(dataset.inputs), dataset.folder / "labels.tif")
        for split in splits:
            with rasterio.open(dataset.folder / f"split-{split}.tif") as file:
                *trains, test = file.read().astype("uint8")
            for label_set, train in zip(LABEL_SETS, trains, strict=True):
                trials[name, split, label_set] = Trial(scene, train, test)
    return trials


def weighted_scores(trial: Trial, codes: np.ndarray) -> np.ndarray:
    """Overall accuracy and macro F1 in percent, with each class weighted to its size in the scene."""
    tested = trial.test > 0
    truth, found = trial.test[tested], codes[tested]
    classes, places, counts = np.unique(truth, return_inverse=True, return_counts=True)
    sizes = np.bincount(read_classes(trial.scene.labels).ravel())[classes]
    weights = (sizes / counts)[places]
    hits = np.bincount(places, weights * (found == truth))
    claimed = np.array([weights[found == code].sum() for code in classes])
    return 100 * np.array([hits.sum() / sizes.sum(), np.mean(2 * hits / (claimed + sizes))])
