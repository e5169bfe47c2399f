"""Real scenes with labels to train and to test on, and rsclust's accuracy on them."""

import contextlib
import io
import json
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio
from scipy import ndimage

from rsclust.cli.main import run
from support.datasets import DATASETS

_FOREST = 5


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
        start = time.process_time()
        _run_quietly(method, trial.scene, "--training", labels, "-o", output)
        seconds, distrusted = time.process_time() - start, np.zeros(trial.train.shape, bool)
        if (suspects := output.with_suffix(".suspects.gpkg")).exists():
            columns, rows = ~grid["transform"] * pyogrio.read_bounds(suspects)[1][:2]
            distrusted[rows.astype(int), columns.astype(int)] = True
        return Outcome(read_classes(output), seconds, distrusted)


def motorway_trial() -> Trial:
    """North Carolina's polygons, and as the test a model-labelled motorway 2 or 3 pixels wide."""
    scene = optical_scenes()["North Carolina"]
    folder = scene.labels.parent
    return Trial(scene, read_classes(scene.labels), read_classes(folder / "motorway.tif"))


def motorway_as_forest(codes: np.ndarray) -> float:
    """The percentage of the motorway that a map of North Carolina gives to forest."""
    return 100 * float(np.mean(codes[motorway_trial().test > 0] == _FOREST))


def motorway_map(method: str) -> np.ndarray:
    """A command's map of North Carolina from the polygon file."""
    scene = motorway_trial().scene
    polygons = scene.labels.with_name("landsat96_polygons.shp")
    with tempfile.TemporaryDirectory() as work:
        output = Path(work, "map.tif")
        _run_quietly(method, scene, "--training", polygons, "--class-field", "id", "-o", output)
        return read_classes(output)


def _run_quietly(method: str, scene: Scene, *options: object) -> None:
    words = [*method.split(), *scene.inputs, *options, "--threads", "1", "--json", "--quiet"]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if run([*map(str, words)]):
            raise SystemExit(json.loads(printed.getvalue() or "1"))


def accuracy(trial: Trial, codes: np.ndarray) -> float:
    tested = (trial.test > 0) & read_image(trial.scene.inputs)[1]
    return 100 * float(np.mean(codes[tested] == trial.test[tested]))
