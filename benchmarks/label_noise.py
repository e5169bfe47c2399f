"""Print the accuracy tables of classification from few and partly wrong labels, as Markdown.

The peer is scikit-learn's random forest of 100 trees on pixel values, alone and with a 5 x 5
majority filter. Its results are kept in the work folder, so a second run is quicker.
"""

import argparse
import contextlib
import io
import json
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio
from datasets import DATASETS
from scenes import DEFAULT_WORK
from scipy import ndimage

from rsclust.cli.main import run

WRONG = 0.2
EIGHT_CONNECTED = np.ones((3, 3))
FORESTS = ("Random forest", "Random forest, 5 x 5 majority")
SAMPLE_DATA = Path(__file__).parents[1] / "sample_data"


class Scene(NamedTuple):
    """`share` of each class's pixels train; with None, half of its patches."""

    inputs: tuple[Path, ...]
    labels: Path
    share: float | None = None


class Trial(NamedTuple):
    """Class rasters with 0 for unlabelled."""

    scene: Scene
    train: np.ndarray
    test: np.ndarray


def optical_scenes() -> dict[str, Scene]:
    def scene(name: str, labels: str, share: float | None = None) -> Scene:
        # Landsat 5's band 6 is thermal.
        inputs = tuple(path for path in DATASETS[name].inputs if not path.stem.endswith("_B6"))
        return Scene(inputs, DATASETS[name].folder / labels, share)

    return {
        "North Carolina": scene("nc-landsat7", "landsat96_labelled_pixels.tif"),
        "Landsat 5": scene("rstoolbox-landsat5", "labels.tif"),
        "Sentinel-2": scene("rstoolbox-sentinel2", "labels.tif"),
        "Indian Pines": scene("indian-pines", "indian_pines_gt.tif", 0.05),
    }


def landslide_tiles() -> list[Scene]:
    tiles = DATASETS["landslide-coseismic-rgb"]
    return [Scene((tile,), tiles.folder / "masks" / f"{tile.stem}.png") for tile in tiles.inputs]


def read_classes(path: Path) -> np.ndarray:
    with rasterio.open(path) as file:
        return file.read(1, masked=True).filled(0).astype("uint8")


@cache
def read_image(inputs: tuple[Path, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Pixels (bands, rows, columns) and where they are valid."""
    if inputs[0].is_dir():
        return radar_features(inputs[0])
    bands = []
    for path in inputs:
        with rasterio.open(path) as file:
            bands.append(file.read(masked=True).astype("float32"))
    image = np.ma.concatenate(bands)
    return image.filled(0), ~np.ma.getmaskarray(image).any(axis=0)


def radar_features(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """The nine features that rsclust takes from a T3 matrix averaged over 5 x 5."""

    def averaged(name: str) -> np.ndarray:
        with rasterio.open(folder / f"{name}.bin") as file:
            return ndimage.uniform_filter(file.read(1), 5)

    powers = {i: np.maximum(averaged(f"T{i}{i}"), 1e-10) for i in "123"}
    planes = [np.log(power) for power in powers.values()] + [
        averaged(f"T{i}{j}_{part}") / np.sqrt(powers[i] * powers[j])
        for i, j in ("12", "13", "23")
        for part in ("real", "imag")
    ]
    return np.array(planes), np.ones(planes[0].shape, bool)


def given(scene: Scene, train: str) -> Trial:
    folder = scene.labels.parent
    return Trial(scene, read_classes(folder / train), read_classes(folder / "test.tif"))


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


class Outcome(NamedTuple):
    codes: np.ndarray
    seconds: float
    distrusted: np.ndarray


def rsclust_map(trial: Trial, method: str) -> Outcome:
    """Run a command in this process on one thread."""
    import pyogrio

    first = trial.scene.inputs[0]
    with rasterio.open(first / "T11.bin" if first.is_dir() else first) as file:
        grid = {"crs": file.crs, "transform": file.transform}
        grid |= {"height": file.height, "width": file.width}
    with tempfile.TemporaryDirectory() as work:
        labels, output = Path(work, "train.tif"), Path(work, "map.tif")
        with rasterio.open(labels, "w", count=1, dtype="uint8", nodata=0, **grid) as file:
            file.write(trial.train, 1)
        words = [*method.split(), *trial.scene.inputs, "--training", labels, "-o", output]
        start = time.process_time()
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            if run([*map(str, words), "--threads", "1", "--json", "--quiet"]):
                raise SystemExit(json.loads(printed.getvalue() or "1"))
        seconds, distrusted = time.process_time() - start, np.zeros(trial.train.shape, bool)
        if (suspects := output.with_suffix(".suspects.gpkg")).exists():
            columns, rows = ~grid["transform"] * pyogrio.read_bounds(suspects)[1][:2]
            distrusted[rows.astype(int), columns.astype(int)] = True
        return Outcome(read_classes(output), seconds, distrusted)


def accuracy(trial: Trial, codes: np.ndarray) -> float:
    tested = (trial.test > 0) & read_image(trial.scene.inputs)[1]
    return 100 * float(np.mean(codes[tested] == trial.test[tested]))


def precision_recall_f1(found: np.ndarray, true: np.ndarray) -> np.ndarray:
    hits, claimed, actual = (found & true).sum(), max(found.sum(), 1), true.sum()
    return np.array([hits / claimed, hits / actual, 2 * hits / (claimed + actual)])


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
    methods: Iterable[str] = ("tssfc",),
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
    rows["Lead over the filtered forest"] = lead.mean(axis=1)
    if lead.shape[1] > 1:
        rows["Standard error of the lead"] = lead.std(axis=1, ddof=1) / np.sqrt(lead.shape[1])
    print_table(title, [*trials, "Mean"], rows)


def print_suspects(scenes: dict[str, Scene], seeds: range, wrong: str) -> None:
    rows = {"Wrong labels marked (%)": [], "Marked labels that are wrong (%)": []}
    for scene in scenes.values():
        trials = [fresh(scene, seed, wrong) for seed in seeds]
        marked = np.array([rsclust_map(trial, "tssfc").distrusted for trial in trials])
        errors = [(t.train > 0) & (t.train != read_classes(scene.labels)) for t in trials]
        precision, recall, _ = 100 * precision_recall_f1(marked, np.array(errors))
        for own, value in zip(rows.values(), (recall, precision), strict=True):
            own.append(value)
    print_table(f"Suspects, wrong {wrong}", scenes, rows)


def print_landslides(seeds: range, forest: Callable) -> None:
    methods = ("tssfc --as-published", "cs3fcm", "tssfc")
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
        methods = ("tssfc --as-published", "cs3fcm", "ssfcm", "maxlik", "tssfc")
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
        methods = (
            "maxlik",
            "maxlik --context 15",
            "maxlik --context 15 --priors training",
            "tssfc",
        )
        compare("PolSAR, clean labels", as_given(radar, "train.tif"), forest, methods)
    if "other" in args.tables:
        simulated = Scene((SAMPLE_DATA / "scene.tif",), SAMPLE_DATA / "truth.tif", 0.005)
        trials = as_given(radar, "train_wrong20.tif")
        trials["Simulated sample"] = [fresh(simulated, seeds[0], "pixels")]
        compare("Other scenes, 20% wrong", trials, forest)


if __name__ == "__main__":
    main()
