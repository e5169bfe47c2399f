"""Print how far `forest` follows squares laid on its first map's deepest errors, as Markdown."""

import argparse
import warnings

import numpy as np
from support.corrections import forest_map, second_round
from support.scene_trials import AERIAL, LABEL_SETS, SPLITS, scene_trials

from benchmarks.accuracy.label_noise import print_table

COLUMNS = ("Followed", "Least in a square", "Squares under 90%", "Gain elsewhere", "Least gain")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", nargs="+", type=int, choices=SPLITS, default=SPLITS[2:])
    parser.add_argument("--labels", nargs="+", choices=LABEL_SETS, default=("polygons", "many"))
    parser.add_argument("--unchecked", action="store_true", help="Leave the squares unchecked.")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    trials = scene_trials(AERIAL, args.splits)
    for labels in args.labels:
        rows = {}
        for name, title in AERIAL.items():
            own = (trials[name, split, labels] for split in args.splits)
            rounds = [second_round(trial, forest_map(trial), not args.unchecked) for trial in own]
            followed, gains = map(np.array, zip(*rounds, strict=True))
            rows[title] = followed.mean(), followed.min(), (followed < 90).sum()
            rows[title] += gains.mean(), gains.min()
        print_table(f"First labels: {labels}", COLUMNS, rows)


if __name__ == "__main__":
    main()
