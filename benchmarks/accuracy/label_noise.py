"""Print the accuracy tables of classification from few and partly wrong labels, as Markdown.

The peer is scikit-learn's random forest of 100 trees on pixel values, alone and with a 5 x 5
majority filter. Its results are kept in the work folder, so a second run is quicker.
"""

import argparse
import itertools
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import rasterio
from scipy import ndimage
from support.datasets import DATASETS
from support.scores import precision_recall_f1
from support.trials import (
    Scene,
    Trial,
    accuracy,
    given,
    optical_scenes,
    read_classes,
    read_image,
    rsclust_map,
)

from benchmarks import ROOT
from benchmarks.speed.scenes import DEFAULT_WORK

WRONG = 0.2
EIGHT_CONNECTED = np.ones((3, 3))
FORESTS = ("Random forest", "Random forest, 5 x 5 majority")
LEADING = ("tssfc", "forest")
SAMPLE_DATA = ROOT / "sample_data"


def landslide_tiles() -> list[Scene]:
    tiles = DATASETS["landslide-coseismic-rgb"]
    return [Scene((tile,), tiles.folder / "masks" / f"{tile.stem}.png") for tile in tiles.inputs]


def patches_of(mask: np.ndarray) -> list[np.ndarray]:
    numbers, count = ndimage.label(mask, EIGHT_CONNECTED)
    return [np.flatnonzero(numbers == number + 1) for number in range(count)]


def fresh(scene: Scene, seed: int, wrong: str | None) -> Trial:
    """A new split, in which a fifth of the training `pixels` or `patches` get another class."""
    rng = np.random.default_rng(seed)
    truth = read_classes(scene.labels) * read_image(scene.inputs)[1]
    train, codes = np.zeros_like(truth), np.unique(truth[truth > 0])
    for code in codes:
        members = np.flatnonzero(truth == code)
        if scene.share:
            chosen = rng.permutation(members)[: max(5, round(scene.share * len(members)))]
        else:
            parts = patches_of(truth == code)
            parts = parts if len(parts) > 1 else np.array_split(members, 2)
            half = rng.permutation(len(parts))[: (len(parts) + 1) // 2]
            chosen = np.concatenate([parts[place] for place in half])
        train.flat[chosen] = code
    test = truth * (train == 0)
    if wrong:
        units = patches_of(train > 0) if wrong == "patches" else np.flatnonzero(train)[:, None]
        spoil(train, units, codes, rng)
    return Trial(scene, train, test)


def spoil(train: np.ndarray, units: list, codes: np.ndarray, rng: np.random.Generator) -> None:
    for place in rng.permutation(len(units))[: round(WRONG * len(units))]:
        train.flat[units[place]] = rng.choice(codes[codes != train.flat[units[place][0]]])


def landslide(tile: Scene, seed: int) -> Trial:
    """1% of the pixels at random, a fifth of them wrong. Class 2 is landslide."""
    rng, truth = np.random.default_rng(seed), read_classes(tile.labels) + 1
    train = truth * (rng.random(truth.shape) < 0.01)
    test = truth * (train == 0)
    spoil(train, np.flatnonzero(train)[:, None], np.array([1, 2]), rng)
    return Trial(tile, train, test)


def forest_maps(trial: Trial) -> list[np.ndarray]:
    """The forest's map and its filtered map, as far as the test pixels need them."""
    from sklearn.ensemble import RandomForestClassifier

    image, valid = read_image(trial.scene.inputs)
    known, wanted = (trial.train > 0) & valid, ndimage.maximum_filter(trial.test > 0, 5) & valid
    forest = RandomForestClassifier(100, random_state=0).fit(image[:, known].T, trial.train[known])
    codes = np.zeros_like(trial.train)
    codes[wanted] = forest.predict(image[:, wanted].T)
    square = np.ones((5, 5))
    votes = [ndimage.correlate(1 * (codes == c), square, mode="constant") for c in forest.classes_]
    # A tie goes to the pixel's own class.
    votes = np.array(votes) + 0.5 * (codes == forest.classes_[:, None, None])
    return [codes, forest.classes_[votes.argmax(axis=0)]]


def print_table(title: str, columns: Iterable[str], rows: dict, digits: int = 1) -> None:
    columns = list(columns)
    print(f"\n| {title} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name, values in rows.items():
        cells = ("" if np.isnan(value) else f"{value:.{digits}f}" for value in values)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def compare(
    title: str,
    trials: dict[str, list[Trial]],
    forest: Callable,
    methods: Iterable[str] = LEADING,
) -> None:
    """Mean overall accuracy by scene, and the last method's lead with its standard error."""
    scores = {f"`{method}`": [] for method in methods}
    scores = {name: [] for name in FORESTS} | scores
    for trial in (trial for own in trials.values() for trial in own):
        maps = [*forest(trial), *(rsclust_map(trial, method).codes for method in methods)]
        for own, codes in zip(scores.values(), maps, strict=True):
            own.append(accuracy(trial, codes))
    scores = {name: np.reshape(own, (len(trials), -1)) for name, own in scores.items()}
    scores = {name: np.vstack([own, own.mean(axis=0)]) for name, own in scores.items()}
    rows = {name: own.mean(axis=1) for name, own in scores.items()}
    lead = [*scores.values()][-1] - scores[FORESTS[1]]
    rows["Its lead over the filtered forest"] = lead.mean(axis=1)
    if lead.shape[1] > 1:
        rows["Standard error of the lead"] = lead.std(axis=1, ddof=1) / np.sqrt(lead.shape[1])
    print_table(title, [*trials, "Mean"], rows)


def print_suspects(scenes: dict[str, Scene], seeds: range, wrong: str) -> None:
    rows = {}
    for method, scene in itertools.product(LEADING, scenes.values()):
        trials = [fresh(scene, seed, wrong) for seed in seeds]
        marked = np.array([rsclust_map(trial, method).distrusted for trial in trials])
        errors = [(t.train > 0) & (t.train != read_classes(scene.labels)) for t in trials]
        precision, recall, _ = 100 * precision_recall_f1(marked, np.array(errors))
        rows.setdefault(f"`{method}`: wrong labels marked", []).append(recall)
        rows.setdefault(f"`{method}`: marked labels that are wrong", []).append(precision)
    print_table(f"Suspects, wrong {wrong}", scenes, rows)


def print_landslides(seeds: range, forest: Callable) -> None:
    methods = ("tssfc --as-published", "cs3fcm", *LEADING)
    scores = {name: [] for name in (*FORESTS, *(f"`{method}`" for method in methods))}
    for trial in (landslide(tile, seed) for tile in landslide_tiles() for seed in seeds):
        results = [(codes, np.nan) for codes in forest(trial)]
        results += [rsclust_map(trial, method)[:2] for method in methods]
        for own, (codes, seconds) in zip(scores.values(), results, strict=True):
            found = precision_recall_f1((codes == 2) & (trial.test > 0), trial.test == 2)
            own.append([*found, seconds])
    rows = {n: [*np.mean(own, axis=0)[:3], np.median(own, axis=0)[3]] for n, own in scores.items()}
    print_table("Landslides", ["Precision", "Recall", "F1", "Seconds a tile"], rows, digits=3)


def main() -> None:
    import joblib

    tables = ("given", "wrong", "clean", "polygons", "suspects", "landslides", "radar", "other")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--splits", type=int, default=12)
    parser.add_argument("--work", type=Path, default=DEFAULT_WORK)
    args = parser.parse_args()
    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    forest = joblib.Memory(args.work / "forests", verbose=0, compress=True).cache(forest_maps)
    seeds, optical = range(args.first_seed, args.first_seed + args.splits), optical_scenes()
    few = seeds[:3]
    by_patch = {name: optical[name] for name in ("North Carolina", "Landsat 5", "Sentinel-2")}
    radar = {
        name: Scene(tuple(DATASETS[key].inputs), DATASETS[key].folder / "labels.tif")
        for name, key in (
            ("Flevoland", "polsar-flevoland"),
            ("San Francisco", "polsar-sanfrancisco"),
        )
    }

    def splits(scenes: dict[str, Scene], wrong: str | None, seeds: range = seeds) -> dict:
        return {name: [fresh(scene, s, wrong) for s in seeds] for name, scene in scenes.items()}

    def as_given(scenes: dict[str, Scene], train: str) -> dict:
        return {name: [given(scene, train)] for name, scene in scenes.items()}

    if "given" in args.tables:
        methods = ("tssfc --as-published", "cs3fcm", "ssfcm", "maxlik", *LEADING)
        compare("Given split, 20% wrong", as_given(optical, "train_wrong20.tif"), forest, methods)
    if "wrong" in args.tables:
        compare("Fresh splits, 20% wrong", splits(optical, "pixels"), forest)
    if "clean" in args.tables:
        compare("Fresh splits, clean labels", splits(optical, None), forest)
    if "polygons" in args.tables:
        compare("20% of polygons wrong", splits(by_patch, "patches"), forest)
    if "suspects" in args.tables:
        print_suspects(optical, few, "pixels")
        print_suspects(by_patch, few, "patches")
    if "landslides" in args.tables:
        print_landslides(few, forest)
    if "radar" in args.tables:
        methods = ("maxlik", "maxlik --context 15", *LEADING)
        compare("PolSAR, clean labels", as_given(radar, "train.tif"), forest, methods)
    if "other" in args.tables:
        simulated = Scene((SAMPLE_DATA / "scene.tif",), SAMPLE_DATA / "truth.tif", 0.005)
        trials = as_given(radar, "train_wrong20.tif")
        trials["Simulated sample"] = [fresh(simulated, seeds[0], "pixels")]
        compare("Other scenes, 20% wrong", trials, forest)


if __name__ == "__main__":
    main()
