"""Print the accuracy of rsclust's commands and of their peers on two sets of scenes, as Markdown.

The peers are scikit-learn's random forest of 100 trees and its RBF SVM. Multi-scale adds the mean
and deviation over 3, 7 and 15 pixels of the bands, or of 8 principal components if there are more.
The peers' maps are kept in the work folder, so a second run is quicker.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
import rasterio
from scipy import ndimage
from support.scene_trials import AERIAL, LABEL_SETS, SCENES, SPLITS, scene_trials, weighted_scores
from support.trials import (
    Trial,
    motorway_as_forest,
    motorway_map,
    motorway_trial,
    read_image,
    rsclust_map,
)

from benchmarks.accuracy.label_noise import print_table
from benchmarks.speed.scenes import DEFAULT_WORK

MOST_COMPONENTS = 8
WINDOWS = (3, 7, 15)
MAJORITY = 5
TITLES = SCENES | AERIAL
FAR_BEHIND = 10


@cache
def multi_scale(inputs: tuple[Path, ...]) -> np.ndarray:
    """Standardised bands and their local means and deviations, (features, rows, columns)."""
    from sklearn.decomposition import PCA

    image, valid = read_image(inputs)
    known = image[:, valid]
    bands = valid * ((image.T - known.mean(axis=1)) / known.std(axis=1)).T
    base = bands
    if len(bands) > MOST_COMPONENTS:
        axes = PCA(MOST_COMPONENTS, random_state=0).fit(bands[:, valid].T).components_
        base = np.tensordot(axes, bands, 1)
    planes = [bands]
    for side in WINDOWS:
        mean, square = (ndimage.uniform_filter(p, (1, side, side)) for p in (base, base**2))
        planes += [mean, np.sqrt(np.maximum(square - mean**2, 0))]
    return np.concatenate(planes)


def peer_map(trial: Trial, *, svm: bool, wide: bool, majority: bool) -> np.ndarray:
    """A peer's map, as far as the test pixels need it. `wide` takes multi-scale features."""
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    image, valid = read_image(trial.scene.inputs)
    image = multi_scale(trial.scene.inputs) if wide else image
    known = (trial.train > 0) & valid
    wanted = ndimage.maximum_filter(trial.test > 0, MAJORITY if majority else 1) & valid
    forest = RandomForestClassifier(100, random_state=0)
    peer = make_pipeline(StandardScaler(), SVC()) if svm else forest
    codes = np.zeros_like(trial.train)
    codes[wanted] = peer.fit(image[:, known].T, trial.train[known]).predict(image[:, wanted].T)
    if not majority:
        return codes
    square = np.ones((MAJORITY, MAJORITY))
    votes = [ndimage.correlate(1 * (codes == c), square, mode="constant") for c in peer.classes_]
    # A tie goes to the pixel's own class.
    votes = np.array(votes) + 0.5 * (codes == peer.classes_[:, None, None])
    return peer.classes_[votes.argmax(axis=0)]


def peers(work: Path) -> dict[str, Callable[[Trial], np.ndarray]]:
    import joblib

    kept = joblib.Memory(work / "scene-peers", verbose=0, compress=True).cache(peer_map)
    return {
        "Random forest, 5 x 5 majority": partial(kept, svm=False, wide=False, majority=True),
        "RBF SVM, multi-scale": partial(kept, svm=True, wide=True, majority=False),
        "Random forest, multi-scale, majority": partial(kept, svm=False, wide=True, majority=True),
    }


def print_scenes(names: list[str], splits: list[int], mappers: dict[str, Callable]) -> None:
    trials = scene_trials(names, splits)
    by_scene, by_labels, by_trial = {}, {}, {}
    for name, mapper in mappers.items():
        scores = np.array([weighted_scores(trial, mapper(trial)) for trial in trials.values()])
        by_trial[name] = scores[:, 0]
        accuracy, f1 = scores.T.reshape(2, len(names), len(splits), len(LABEL_SETS))
        by_scene[name] = [*accuracy.mean(axis=(1, 2)), accuracy.mean(), f1.mean()]
        by_labels[name] = accuracy.mean(axis=(0, 1))
    print_table("Overall accuracy", [*(TITLES[n] for n in names), "Mean", "Macro F1"], by_scene)
    columns = [label_set.replace("_", ", 20% ").capitalize() for label_set in LABEL_SETS]
    print_table("By labels", columns, by_labels)
    if "`maxlik`" in by_trial:
        lags = {name: by_trial["`maxlik`"] - own for name, own in by_trial.items()}
        rows = {name: [(lag > FAR_BEHIND).sum(), lag.max()] for name, lag in lags.items()}
        print_table("Behind `maxlik`", [f"Trials by over {FAR_BEHIND}", "Most points"], rows, 0)


def print_motorway(methods: list[str], others: dict[str, Callable]) -> None:
    maps = {name: mapper(motorway_trial()) for name, mapper in others.items()}
    maps |= {f"`{method}`": motorway_map(method) for method in methods}
    rows = {name: [motorway_as_forest(codes)] for name, codes in maps.items()}
    print_table("Motorway", ["Mapped as forest (%)"], rows, digits=0)


def command_map(method: str, trial: Trial) -> np.ndarray:
    return rsclust_map(trial, method).codes


def main() -> None:
    tables = ("scenes", "motorway")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--methods",
        nargs="*",
        default=["maxlik", "tssfc", "forest"],
        help="such as 'maxlik --context 7'",
    )
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    parser.add_argument("--scenes", nargs="+", choices=TITLES, default=list(TITLES))
    parser.add_argument("--splits", nargs="+", type=int, choices=SPLITS, default=list(SPLITS))
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--work", type=Path, default=DEFAULT_WORK)
    args = parser.parse_args()
    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    others = {} if args.no_peers else peers(args.work)
    if "scenes" in args.tables:
        commands = {f"`{method}`": partial(command_map, method) for method in args.methods}
        for group in (SCENES, AERIAL):
            if names := [name for name in args.scenes if name in group]:
                print_scenes(names, args.splits, others | commands)
    if "motorway" in args.tables:
        print_motorway(args.methods, others)


if __name__ == "__main__":
    main()
