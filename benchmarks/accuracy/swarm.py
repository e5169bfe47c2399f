"""Held-out accuracy of the niche swarm and its rivals, and its niche counts, as Markdown tables.

A set's labelled pixels are the scene. A random half of their labels votes and the other half scores.
"""

import argparse
import tempfile
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from unittest import mock

import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning
from sklearn.metrics import adjusted_rand_score
from support.datasets import DATASETS, Dataset
from support.shapes import nine_blobs, two_classes

from benchmarks.peers.files import read_image
from rsclust.algorithms import peaks
from rsclust.algorithms.peaks import Density
from rsclust.cli.main import run
from rsclust.settings.methods import Npso

STATLOG = Dataset(
    "statlog-satimage",
    "satellite.csv",
    "github.com/cran/mlbench at a6ad5ce, data/Satellite.rda, as a CSV",
    "Ashwin Srinivasan, doi:10.24432/C55887; labelled on site by Karen Hall",
)
FOLLOWER_WEIGHTS = (0.1, 0.2, 0.4, 0.6, 0.8)
ROWS = {
    "k-means, a cluster a class": "kmeans -k {classes}",
    "k-means, as many centres": "kmeans -k {centres}",
    "Default, Faure": "npso -k {centres}",
    "Default, pseudo-random": "npso -k {centres} --starts random",
    "Published, Faure": "npso -k {centres} --as-published",
    "Published, pseudo-random": "npso -k {centres} --as-published --starts random",
    "Mean shift": "mean-shift",
}


def statlog(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The four bands of each neighbourhood's centre pixel."""
    table = np.loadtxt(STATLOG.inputs[0], str, delimiter=",", skiprows=1)
    return table[:, 16:20].T.astype("float32"), np.unique(table[:, -1], return_inverse=True)[1]


def north_carolina(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The labelled pixels that have all six bands."""
    dataset = DATASETS["nc-landsat7"]
    image = read_image([*dataset.inputs, dataset.folder / "lsat7_2000_70.tif"])
    labels = sum(read_image([path]).values[0] for path in (dataset.train, dataset.test))
    chosen = image.valid[labels[image.valid] > 0]
    return image.values[:, chosen], np.unique(labels[chosen], return_inverse=True)[1]


LABELLED_SETS: dict[str, Callable[[int], tuple[np.ndarray, np.ndarray]]] = {
    "Two arcs": two_classes,
    "Statlog": statlog,
    "North Carolina": north_carolina,
}
CENTRES = {"Two arcs": 8, "Statlog": 80, "North Carolina": 80}


def mapped(command: str, pixels: np.ndarray, training: np.ndarray | None = None) -> np.ndarray:
    """The map that an rsclust command makes of pixels (bands, rows, columns)."""
    with tempfile.TemporaryDirectory() as work, warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)

        def written(name: str, planes: np.ndarray) -> str:
            path, (count, height, width) = Path(work, name), planes.shape
            with rasterio.open(
                path, "w", "GTiff", width, height, count, dtype=planes.dtype
            ) as file:
                file.write(planes)
            return str(path)

        output = Path(work, "map.tif")
        words = [*command.split(), written("scene.tif", pixels), "-o", str(output), "--quiet"]
        if training is not None:
            words += ["--training", written("training.tif", training)]
        if run([*words, "--threads", "1"]):
            raise SystemExit(f"rsclust {command} failed.")
        return read_image([output]).values.reshape(pixels.shape[1:])


def held_out_accuracy(command: str, name: str, seed: int) -> float:
    pixels, truth = LABELLED_SETS[name](seed)
    votes = np.random.default_rng(seed).permutation(len(truth)) % 2 == 0
    line = command.format(classes=len(set(truth)), centres=CENTRES[name])
    training = np.where(votes, truth + 1, 0).astype("uint8")
    codes = mapped(f"{line} --seed {seed}", pixels[:, None], training[None, None])[0]
    return 100 * float(np.mean(codes[~votes] == truth[~votes] + 1))


def print_row(label: str, cells: Iterable[object], heading: bool = False) -> None:
    texts = [str(cell) for cell in cells]
    print(f"| {label} | {' | '.join(texts)} |", flush=True)
    if heading:
        print("|---|" + "--:|" * len(texts))


def spread(values: list[float]) -> str:
    return f"{np.mean(values):.1f} ± {np.std(values):.1f}"


def accuracy_table(seeds: range) -> None:
    print_row("Method", LABELLED_SETS, heading=True)
    for label, command in ROWS.items():
        scores = ([held_out_accuracy(command, name, seed) for seed in seeds] for name in CENTRES)
        print_row(label, map(spread, scores))


def niches_table(seeds: range) -> None:
    def niches(seed: int, **options: object) -> int:
        points = two_classes(seed)[0]
        points = (points - points.min(axis=1, keepdims=True)) / np.ptp(points, axis=1)[:, None]
        settings, rng = Npso(particles=300, **options), np.random.default_rng(seed)
        return len(peaks.run_swarm(points, Density(points), settings, rng).leaders)

    print_row("Follower weight", FOLLOWER_WEIGHTS, heading=True)
    for form in ("Default", "Published"):
        for label, starts in (("Faure", "faure"), ("pseudo-random", "random")):
            options = {"as_published": form == "Published", "starts": starts}
            counts = (
                [niches(seed, follower_weight=weight, **options) for seed in seeds]
                for weight in FOLLOWER_WEIGHTS
            )
            print_row(f"{form}, {label}", map(spread, counts))


def blobs_table(seeds: range) -> None:
    def recovered(options: str, seed: int) -> bool:
        points, truth = nine_blobs(seed)
        codes = mapped(f"npso {options} --seed {seed}", points[:, None])[0]
        return adjusted_rand_score(truth, codes) == 1

    def densest(niches: peaks.Niches, count: int) -> np.ndarray:
        return niches.leaders[np.argsort(-niches.heights)[:count]]

    def report(label: str, options: str = "") -> None:
        print_row(label, [sum(recovered(options, seed) for seed in seeds)])

    print_row("Method", ["Runs that recover all nine"], heading=True)
    report("Default")
    with mock.patch.object(peaks, "_dense_and_apart", densest):
        report("Default with the densest leaders")
    report("Published", "--as-published")
    report("Published with the printed kernel", "--as-published --bandwidth 1")


def main() -> None:
    tables = {"accuracy": accuracy_table, "niches": niches_table, "blobs": blobs_table}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--runs", type=int, default=10)
    args = parser.parse_args()
    tables[args.table](range(args.runs))


if __name__ == "__main__":
    main()
