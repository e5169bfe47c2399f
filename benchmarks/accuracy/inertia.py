"""Compare the inertia of `rsclust kmeans` with scikit-learn's on real scenes.

Inertia is the summed squared distance of each valid pixel from the mean of its class. Both sides
are scored from pixels and labels alone. Each cell is rsclust's worst seed over the median single
scikit-learn run, so below 1 even that seed's classes are tighter.
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from support.datasets import DATASETS, OPTICAL_SCENES
from support.scores import inertia

import rsclust
from benchmarks.peers.files import read_image

CLASS_COUNTS = (5, 8, 12, 20, 40)
SEEDS, PEER_RUNS = 5, 7
# Each file of these sets is a scene of its own.
FURTHER_SETS = (
    "derived-formats",
    "landslide-coseismic-rgb",
    "scenes/potsdam",
    "scenes/salinas-a",
    "scenes/slovenia",
    "scenes/uzbekistan",
    "change/taizhou",
)


def scenes_of(name: str) -> dict[str, list[Path]]:
    inputs = DATASETS[name].inputs
    if name in OPTICAL_SCENES:
        return {name: inputs}
    return {f"{name}/{path.stem}": [path] for path in inputs}


def rsclust_labels(inputs: list[Path], classes: int, seed: int, valid: np.ndarray) -> np.ndarray:
    settings = rsclust.Features(scaling="none"), rsclust.Sampling(seed=seed)
    model = rsclust.fit(inputs, rsclust.KMeans(classes=classes), *settings)
    codes = np.asarray(rsclust.predict(model, inputs)).ravel()
    if not np.array_equal(np.flatnonzero(codes), valid):
        raise SystemExit(f"The map of {inputs[0]} does not label exactly its valid pixels.")
    return codes[valid]


def sklearn_inertia(pixels: np.ndarray, classes: int) -> float:
    models = (KMeans(classes, n_init=1, random_state=seed) for seed in range(PEER_RUNS))
    return float(np.median([inertia(pixels, model.fit_predict(pixels)) for model in models]))


def main() -> None:
    parser, sets = argparse.ArgumentParser(description=__doc__), OPTICAL_SCENES + FURTHER_SETS
    parser.add_argument("--scenes", nargs="+", choices=sets, default=sets)
    parser.add_argument("-k", "--classes", nargs="+", type=int, default=CLASS_COUNTS)
    parser.add_argument("--keep", type=Path, help="a JSON file that keeps scikit-learn's results")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    peers = json.loads(args.keep.read_text()) if args.keep and args.keep.exists() else {}
    scenes = {name: inputs for each in args.scenes for name, inputs in scenes_of(each).items()}
    print("| Scene |", *(f"{classes} classes |" for classes in args.classes), "Worst |")
    print("|---|" + "--:|" * (len(args.classes) + 1))
    for name, inputs in scenes.items():
        image, ratios = read_image(inputs), []
        pixels = image.rows(image.valid).astype("float64")
        for classes in args.classes:
            if (key := f"{name} {classes}") not in peers:
                peers[key] = sklearn_inertia(pixels, classes)
            maps = (rsclust_labels(inputs, classes, seed, image.valid) for seed in range(SEEDS))
            ratios.append(max(inertia(pixels, labels) for labels in maps) / peers[key])
        if args.keep:
            args.keep.write_text(json.dumps(peers, indent=1))
        print(f"| {name} |", *(f"{ratio:.4f} |" for ratio in (*ratios, max(ratios))), flush=True)


if __name__ == "__main__":
    main()
