"""Print how well a `forest` map is carried to another date of its ground, as Markdown.

The old model is applied as it is and with --normalize-to, or a new one is fitted with the old map as
its labels. Since that fit has seen the answers, another learns from alternate squares of the old map
and is scored on the rest.
"""

import tempfile
import warnings
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from support.datasets import DATASETS
from support.rasters import read, write

import rsclust
from benchmarks.accuracy.label_noise import print_table
from rsclust.model.model import Model

WAYS = ("As it is", "`--normalize-to`", "Fitted again", "The same, on unseen ground")
LABELS, SQUARE = 1000, 20


class Pair(NamedTuple):
    """`change` is 1 on unchanged ground and 2 on changed. Without `truth`, clusters stand for it."""

    before: np.ndarray
    after: np.ndarray
    change: np.ndarray | None = None
    truth: np.ndarray | None = None


def labelled_pair(folder: Path) -> Pair:
    before, after, change = (read(folder / f"{name}.tif") for name in ("before", "after", "labels"))
    return Pair(before, after, change[0])


def slovenian_pairs() -> Iterator[Pair]:
    """Every third clear date of NDVI, with the next of them."""
    folder = DATASETS["scenes/slovenia"].folder
    clear = [day[None] for day in read(folder / "image_gaps.tif") if np.isfinite(day).all()][::3]
    for before, after in pairwise(clear):
        yield Pair(before, after, truth=read(folder / "labels.tif")[0])


def scores(pair: Pair, work: Path) -> np.ndarray:
    """For each way, the percentage that is right, and that of changed ground in another class."""
    before, after = write(work / "before.tif", pair.before), write(work / "after.tif", pair.after)

    def fitted(imagery: Path, labels: np.ndarray) -> Model:
        training = write(work / "labels.tif", np.asarray(labels, "uint8"), nodata=0)
        return rsclust.fit(imagery, rsclust.Forest(), rsclust.Labels(training=str(training)))

    def mapped(model: Model, imagery: Path, *settings: rsclust.Normalizing) -> np.ndarray:
        allowed = rsclust.Suitability(allow_poor_fit=True)
        return np.asarray(rsclust.predict(model, imagery, allowed, *settings))

    truth = pair.truth
    if truth is None:
        truth = mapped(rsclust.fit(before, rsclust.KMeans(classes=4)), before)
    trained = np.random.default_rng(0).random(truth.shape) < LABELS / truth.size
    old = mapped(model := fitted(before, truth * trained), before)
    seen = (np.indices(old.shape) // SQUARE).sum(axis=0) % 2 == 0
    maps = [
        (mapped(model, after), True),
        (mapped(model, after, rsclust.Normalizing(normalize_to=str(before))), True),
        (mapped(fitted(after, old), after), True),
        (mapped(fitted(after, old * seen), after), ~seen),
    ]
    if pair.change is None:
        tested = (truth > 0) & ~trained
        return 100 * np.array([[(new == truth)[tested & on].mean(), np.nan] for new, on in maps]).T
    same, changed = pair.change == 1, pair.change == 2
    found = [
        [(new == old)[same & on].mean(), (new != old)[changed & on].mean()] for new, on in maps
    ]
    return 100 * np.array(found).T


def main() -> None:
    warnings.simplefilter("ignore", rsclust.RsclustWarning)
    taizhou = DATASETS["change/taizhou"].folder
    sets = {
        "Taizhou": [labelled_pair(taizhou)],
        "Fires": [*map(labelled_pair, sorted((taizhou.parents[1] / "fires").glob("*/")))],
        "Slovenia": [*slovenian_pairs()],
    }
    rows = {}
    with tempfile.TemporaryDirectory() as work:
        for name, pairs in sets.items():
            right, moved = np.stack([scores(pair, Path(work)) for pair in pairs], axis=1)
            wins = [(right[:, n] > right[:, 1]).sum() for n in (2, 3)]
            rows[f"{name}: right"] = right.mean(axis=0)
            rows[f"{name}: of {len(pairs)}, ahead of `--normalize-to`"] = [np.nan, np.nan, *wins]
            if not np.isnan(moved).all():
                rows[f"{name}: changed ground in another class"] = moved.mean(axis=0)
    print_table("Pairs", WAYS, rows, digits=0)


if __name__ == "__main__":
    main()
