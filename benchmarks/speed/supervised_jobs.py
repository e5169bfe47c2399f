"""The jobs of gmm, maxlik, tssfc and forest."""

import os
import shutil
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import rasterio
from rasterio.transform import from_origin
from rasterio.windows import Window

from benchmarks.peers.files import write_map
from benchmarks.speed import scenes
from benchmarks.speed.bench import Bench
from benchmarks.speed.timing import Command, time_once

TRAINING_CLASSES = 7
PATCHES_A_CLASS = 64
PATCH_SIDE = 3
REAL_CORE = Window(70, 60, 350, 350)


def training_labels(bench: Bench) -> Path:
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


def real_scene(work: Path, side: int) -> tuple[Path, Path]:
    """Four bands of the North Carolina scene, mirrored to size, and its own labels in the first
    corner. They are made once."""
    if "RSCLUST_TEST_DATA" not in os.environ:
        raise SystemExit("This job needs the real data in RSCLUST_TEST_DATA.")
    paths = work / f"carolina-{side}.tif", work / f"carolina-{side}-labels.tif"
    if not paths[1].exists():
        folder, layers = Path(os.environ["RSCLUST_TEST_DATA"], "nc-landsat7"), []
        for name in [*(f"lsat7_2000_{band}0" for band in "1234"), "landsat96_labelled_pixels"]:
            with rasterio.open(folder / f"{name}.tif") as file:
                layers.append(file.read(1, window=REAL_CORE).clip(0).astype("uint8"))
        margins = (0, 0), (0, side - REAL_CORE.height), (0, side - REAL_CORE.width)
        grown = np.pad(layers[:-1], margins, "symmetric"), np.pad(layers[-1:], margins)
        placed = {"crs": "EPSG:32119", "transform": from_origin(632_000, 227_000, 28.5, 28.5)}
        for path, pixels in zip(paths, grown, strict=True):
            profile = {"count": len(pixels), "dtype": "uint8", "nodata": 0, **placed}
            layout = {"photometric": "minisblack", **scenes.DEFLATE_TILES}
            with rasterio.open(path, "w", "GTiff", side, side, **profile, **layout) as file:
                file.write(pixels)
    return paths


def real_forest_job(bench: Bench, side: int) -> dict[str, Command]:
    image, labels = real_scene(bench.work, side)
    arguments = image, "--training", labels
    return {
        "rsclust forest": bench.product("forest", *arguments),
        "forest": bench.peer("supervised", "forest", *arguments),
    }


def trained_job(bench: Bench, method: str, peer: str) -> dict[str, Command]:
    arguments = [bench.scene, "--training", training_labels(bench)]
    return {
        f"rsclust {method}": bench.product(method, *arguments),
        peer: bench.peer("supervised", peer, *arguments),
    }


def pixel_forest_job(bench: Bench) -> dict[str, Command]:
    """Plain forests of 100 trees. Intel's library and Orfeo Toolbox join where they are installed."""
    arguments = [bench.scene, "--training", training_labels(bench)]
    ours = bench.product("forest", *arguments, "--features", "pixel", "--trees", 100)
    commands = {
        "rsclust forest --features pixel": ours,
        "scikit-learn": bench.peer("supervised", "plain-forest", *arguments),
    }
    if find_spec("sklearnex"):
        commands["scikit-learn-intelex"] = bench.peer("supervised", "intelex", *arguments)
    if shutil.which("otbcli_ImageClassifier"):
        commands["Orfeo Toolbox"] = bench.peer("orfeo", "orfeo-forest", *arguments)
    return commands


def features_job(bench: Bench) -> dict[str, Command]:
    """What the spatial options and the membership raster cost. They have no peer."""
    methods = {"maxlik": ["--training", training_labels(bench)], "gmm": []}
    extras = {
        "": [],
        " --window 5 --context 9": ["--window", 5, "--context", 9],
        " --membership": ["--membership", bench.output("memberships.tif")],
    }
    return {
        f"rsclust {method}{words}": bench.product(method, bench.scene, *arguments, *options)
        for method, arguments in methods.items()
        for words, options in extras.items()
    }


JOBS: dict[str, Callable[[Bench], dict[str, Command]]] = {
    "gmm": lambda bench: bench.clustering("gmm", [bench.scene], "gmm"),
    "maxlik": lambda bench: trained_job(bench, "maxlik", "quadratic"),
    "tssfc": lambda bench: trained_job(bench, "tssfc", "forest"),
    "forest": lambda bench: trained_job(bench, "forest", "forest"),
    "forest-real": lambda bench: real_forest_job(bench, 3500),
    "forest-small": lambda bench: real_forest_job(bench, REAL_CORE.width),
    "forest-pixel": pixel_forest_job,
    "features": features_job,
}
