"""Print what rounds of `forest --suggest` gain over random labels, as Markdown.

Each trial starts from five labels a class. A simulated person fills in every round's file from the
truth, and leaves a point empty where that has no class. `--mask` keeps the suggestions as far from
the test pixels as the split's own labels are, and the random labels come from the same ground.
Every set of labels is then scored by a fit on the whole scene.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from scipy import ndimage
from support.scene_trials import AERIAL, SCENES, SPLITS, scene_trials, weighted_scores
from support.trials import Trial, read_classes, rsclust_map

import rsclust
from benchmarks.accuracy.label_noise import print_table

TITLES = SCENES | AERIAL
FOUR_AERIAL = [*AERIAL, "potsdam"]
FIRST, ROUNDS, A_ROUND = 5, 5, 20
RANDOM = (100, 400)
COLUMNS = ["At first", "100 random", "400 random", "Suggested", "Lead", "Places", "Near an edge"]


def first_labels(few: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    labels = np.zeros_like(few)
    for code in np.unique(few[few > 0]):
        labels.flat[rng.permutation(np.flatnonzero(few == code))[:FIRST]] = code
    return labels


def suggested(trial: Trial, first: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """The flat positions of all rounds' suggestions."""
    truth, positions = read_classes(trial.scene.labels), []
    with rasterio.open(trial.scene.inputs[0]) as file:
        grid = {key: file.profile[key] for key in ("crs", "transform", "height", "width")}
    with tempfile.TemporaryDirectory() as work:
        files = [Path(work, "first.tif")]
        for path, values in (files[0], first), (mask := Path(work, "mask.tif"), ground):
            with rasterio.open(path, "w", count=1, dtype="uint8", **grid) as file:
                file.write(values.astype("uint8"), 1)
        for number in range(ROUNDS):
            rsclust.classify(
                list(trial.scene.inputs),
                rsclust.Forest(),
                rsclust.Labels(training=files),
                rsclust.Reading(mask=mask, mask_keep="1"),
                rsclust.Suggesting(suggest=A_ROUND),
                rsclust.Output(output=Path(work, f"{number}.tif")),
                rsclust.Execution(threads=1),
            )
            if not (path := Path(work, f"{number}.suggested.gpkg")).exists():
                break  # A small scene has run out of unlabelled ground.
            about, _, points, _ = pyogrio.raw.read(path)
            x, y = shapely.get_coordinates(shapely.from_wkb(points)).T
            columns, rows = np.array(~grid["transform"] * (x, y)).astype(int)
            answers = np.array([str(code) if code else None for code in truth[rows, columns]], "O")
            path.unlink()
            pyogrio.raw.write(
                path, points, [answers], ["class"], crs=about["crs"], geometry_type="Point"
            )
            files.append(path)
            positions += list(rows * truth.shape[1] + columns)
    return np.array(positions, int)


def scores(few: Trial, many: Trial, split: int, draws: int, sparse: bool) -> list[float]:
    """A row of `COLUMNS`. Where the truth is `sparse`, only ground that has it is offered."""
    truth, rng = read_classes(few.scene.labels), np.random.default_rng(split)
    distances = ndimage.distance_transform_cdt(few.test == 0)
    ground = (distances >= distances[many.train > 0].min()) & ((truth > 0) | (not sparse))
    first = first_labels(few.train, rng)

    def accuracy(positions: np.ndarray) -> float:
        assert not few.test.flat[positions].any()
        labels = first.copy()
        labels.flat[positions] = truth.flat[positions]
        return weighted_scores(few, rsclust_map(few._replace(train=labels), "forest").codes)[0]

    known = np.flatnonzero(ground & (truth > 0) & (first == 0))
    random = [
        np.mean([accuracy(rng.choice(known, count, replace=False)) for _ in range(times)])
        for count, times in zip(RANDOM, (draws, 1), strict=True)
    ]
    reached = accuracy(places := suggested(few, first, ground))
    edges = ndimage.maximum_filter(truth, 5) != ndimage.minimum_filter(truth, 5)
    near = 100 * edges.flat[places].mean()
    return [accuracy(places[:0]), *random, reached, reached - random[0], len(places), near]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", nargs="+", choices=TITLES, default=FOUR_AERIAL)
    parser.add_argument("--splits", nargs="+", type=int, choices=SPLITS, default=list(SPLITS))
    parser.add_argument("--draws", type=int, default=3, help="of 100 random labels, in each trial")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    trials = scene_trials(args.scenes, args.splits)
    table = np.array(
        [
            [
                scores(
                    trials[name, split, "few"],
                    trials[name, split, "many"],
                    split,
                    args.draws,
                    sparse=name not in FOUR_AERIAL,
                )
                for split in args.splits
            ]
            for name in args.scenes
        ]
    )
    rows = {TITLES[name]: own.mean(axis=0) for name, own in zip(args.scenes, table, strict=True)}
    print_table("Overall accuracy", COLUMNS, rows | {"Mean": table.mean(axis=(0, 1))})
    leads = table[..., COLUMNS.index("Lead")]
    print(f"The lead by split is {leads.mean(axis=0).round(1).tolist()}.")
    print(f"Its standard error is {leads.std(ddof=1) / np.sqrt(leads.size):.1f}.")


if __name__ == "__main__":
    main()
