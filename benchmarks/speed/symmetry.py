"""Time a default `galsd` fit beside the same search on NumPy and SciPy's kd-tree, on one thread.

Both sides share the genetic loop, its memory of repeated chromosomes, and the seed. The peer prunes:
it visits clusters nearest first, stops when none can win, and caps its neighbour searches.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from support.datasets import DATASETS
from support.tree_search import TreeSearch
from threadpoolctl import threadpool_limits

from benchmarks.peers.files import read_image
from rsclust.algorithms.galsd import Breeder, evolve
from rsclust.core.workers import Workers
from rsclust.settings.methods import Galsd


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="*", type=Path, help="imagery (default: North Carolina)")
    parser.add_argument("-k", "--classes", type=int, default=7)
    args = parser.parse_args()
    image, settings = read_image(args.inputs or DATASETS["nc-landsat7"].inputs), Galsd()
    rows = np.random.default_rng(0).choice(image.sample(), settings.default_sample_size, False)
    features = np.ascontiguousarray(((rows - rows.mean(0)) / rows.std(0)).T, np.float32)

    def fit(kind: type[Breeder], size: int, generations: int) -> float:
        search, rng = kind(features, settings), np.random.default_rng(0)
        return evolve(search, args.classes, size, generations, rng, Workers())[0].fitness

    print("| Breeder | CPU seconds | Best fitness |\n|---|--:|--:|")
    for label, kind in (("rsclust", Breeder), ("NumPy and kd-tree", TreeSearch)):
        fit(kind, 2, 1)
        with threadpool_limits(1):
            start = time.process_time()
            fitness = fit(kind, settings.population, settings.generations)
            print(f"| {label} | {time.process_time() - start:.2f} | {fitness:.4f} |", flush=True)


if __name__ == "__main__":
    main()
