"""The jobs of speed.py for gmm, maxlik and tssfc.

Run as a script, it prints the mean log-likelihood of rsclust's mixture beside scikit-learn's, both
scored by SciPy on the same fresh sample of the scene.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import rasterio
import scenes
from peer_io import SAMPLE_SIZE, read_image, write_map
from timing import Command, time_once

if TYPE_CHECKING:
    from speed import Bench

TRAINING_CLASSES = 7
PATCHES_A_CLASS = 64
PATCH_SIDE = 3


def training_labels(bench: "Bench") -> Path:
    """Simulated labels, made once: small squares all over the scene, each with the class that
    k-means gives its middle pixel. Squares that straddle a boundary hold some wrong labels."""
    folder = scenes.derived_folder(bench.work, bench.scene)
    path = folder / "training.tif"
    if path.exists():
        return path
    time_once(bench.product("kmeans", bench.scene, "-k", TRAINING_CLASSES))
    with rasterio.open(bench.map_path("kmeans")) as file:
        codes = file.read(1)
        grid = {key: file.profile[key] for key in ("width", "height", "crs", "transform")}
    rng, labels, reach = np.random.default_rng(0), np.zeros_like(codes), PATCH_SIDE // 2
    for code in range(1, TRAINING_CLASSES + 1):
        middles = rng.choice(np.flatnonzero(codes == code), PATCHES_A_CLASS)
        for row, column in zip(*np.unravel_index(middles, codes.shape), strict=True):
            labels[row - reach : row + reach + 1, column - reach : column + reach + 1] = code
    unfinished = path.with_suffix(".part")
    write_map(unfinished, labels * (codes > 0), grid)
    return unfinished.rename(path)


def trained_job(bench: "Bench", method: str, peer: str) -> dict[str, Command]:
    arguments = [bench.scene, "--training", training_labels(bench)]
    return {
        f"rsclust {method}": bench.product(method, *arguments),
        peer: bench.peer("supervised_peers.py", peer, *arguments),
    }


def features_job(bench: "Bench") -> dict[str, Command]:
    """What the spatial options and the membership raster cost. They have no peer."""
    methods = {"maxlik": ["--training", training_labels(bench)], "gmm": []}
    extras = {
        "": [],
        " --window 5 --context 9": ["--window", 5, "--context", 9],
        " --membership": ["--membership", bench.work / "memberships.tif"],
    }
    return {
        f"rsclust {method}{words}": bench.product(method, bench.scene, *arguments, *options)
        for method, arguments in methods.items()
        for words, options in extras.items()
    }


JOBS: dict[str, Callable[["Bench"], dict[str, Command]]] = {
    "gmm": lambda bench: bench.clustering("gmm", [bench.scene], "gmm"),
    "maxlik": lambda bench: trained_job(bench, "maxlik", "quadratic"),
    "tssfc": lambda bench: trained_job(bench, "tssfc", "forest"),
    "features": features_job,
}


def mean_log_likelihood(rows: np.ndarray, *mixture: np.ndarray) -> float:
    """`mixture` is the weights, the means and the covariances."""
    from scipy.special import logsumexp
    from scipy.stats import multivariate_normal

    densities = [
        np.log(weight) + multivariate_normal(mean, covariance).logpdf(rows)
        for weight, mean, covariance in zip(*mixture, strict=True)
    ]
    return float(logsumexp(densities, axis=0).mean())


def main() -> None:
    from sklearn.mixture import GaussianMixture
    from speed import CLASSES, Bench

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=scenes.DEFAULT_WORK, help="scenes and maps")
    parser.add_argument("--scene", type=Path, help="a multiband file without scales or offsets")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    bench = Bench(args.work, args.scene)
    time_once(bench.product("gmm", bench.scene, "-k", CLASSES, "--scaling", "none"))
    ours = json.loads(bench.map_path("gmm").with_suffix(".model.json").read_bytes())["model"][
        "rule"
    ]
    image = read_image([bench.scene])
    peer = GaussianMixture(CLASSES, random_state=0).fit(image.sample())
    rows = image.rows(np.random.default_rng(1).choice(image.valid, SAMPLE_SIZE))
    mixtures = {
        "rsclust gmm": [ours[key] for key in ("weights", "means", "covariances")],
        "scikit-learn": [peer.weights_, peer.means_, peer.covariances_],
    }
    print("| Mixture | Mean log-likelihood |\n|---|--:|")
    for name, mixture in mixtures.items():
        print(f"| {name} | {mean_log_likelihood(rows, *mixture):.4f} |")


if __name__ == "__main__":
    main()
