"""Supervised classifiers of scikit-learn, as whole jobs from a scene and labels to a written map."""

import argparse
from pathlib import Path

import numpy as np
import rasterio

from benchmarks.peers.files import Image, read_image, write_map


def quadratic(image: Image, rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Equal priors, as `maxlik` has."""
    from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

    count = len(np.unique(classes))
    model = QuadraticDiscriminantAnalysis(priors=np.full(count, 1 / count))
    return image.label(model.fit(rows, classes).predict)


def plain_forest(image: Image, rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    from sklearn.ensemble import RandomForestClassifier

    model = RandomForestClassifier(100, n_jobs=-1, random_state=0)
    return image.label(model.fit(rows, classes).predict)


def intel_forest(image: Image, rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    from sklearnex.ensemble import RandomForestClassifier

    model = RandomForestClassifier(100, n_jobs=-1, random_state=0)
    return image.label(model.fit(rows, classes).predict)


def filtered_forest(image: Image, rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    from benchmarks.peers.maps import majority

    return majority(plain_forest(image, rows, classes), 5)


CLASSIFIERS = {
    "quadratic": quadratic,
    "forest": filtered_forest,
    "plain-forest": plain_forest,
    "intelex": intel_forest,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=CLASSIFIERS)
    parser.add_argument("inputs", nargs="+", type=Path, help="a multiband file or band files")
    parser.add_argument("--training", type=Path, required=True, help="classes from 1 on its grid")
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args()
    image = read_image(args.inputs)
    with rasterio.open(args.training, num_threads="all_cpus") as file:
        codes = file.read(1).ravel()
    labelled = image.valid[codes[image.valid] > 0]
    labels = CLASSIFIERS[args.peer](image, image.rows(labelled), codes[labelled] - 1)
    write_map(args.output, labels, image.grid)


if __name__ == "__main__":
    main()
