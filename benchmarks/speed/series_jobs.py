"""k-means on a cloudy series: 24 dates of 4,000 x 4,000 x 6, a third of it under cloud."""

import datetime
from collections.abc import Callable
from pathlib import Path

import numpy as np
import rasterio
from rasterio.transform import from_origin
from scipy import ndimage

from benchmarks.speed import scenes
from benchmarks.speed.bench import CLASSES, Bench
from benchmarks.speed.timing import Command

SIDE, DATES, CLOUDED = 4000, 24, 1 / 3
BANDS = ("blue", "green", "red", "nir", "swir1", "swir2")
_CLOUD_CELL = 8


def cloudy_series(work: Path) -> list[Path]:
    """A file a date, made once. Each cover greens at its own time, and clouds are nodata."""
    days = [datetime.date(2023, 1, 5) + datetime.timedelta(15 * n) for n in range(DATES)]
    paths = [work / "series" / f"{day}.tif" for day in days]
    if paths[-1].exists():
        return paths
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    shares, wrapped = scenes.cover_shares(rng), np.arange(SIDE) % scenes.PERIOD
    profile = {"count": len(BANDS), "dtype": "uint16", "nodata": 0, "crs": "EPSG:32633"}
    profile |= {"transform": from_origin(500_000, 5_600_000, 10, 10), **scenes.DEFLATE_TILES}
    for number, path in enumerate(paths):
        green = np.cos(2 * np.pi * (number / DATES - np.linspace(0.4, 0.7, len(shares))))
        spectra = scenes.COVERS[:, :-1] * (1 + np.outer(green, [0, 0.1, -0.2, 0.4, -0.1, -0.2]))
        ground = np.tensordot(10_000 * spectra.T.astype("float32"), shares, 1)
        ground += 10_000 * scenes.SENSOR_NOISE * rng.standard_normal(ground.shape, "float32")
        pixels = ground.clip(1).astype("uint16")[:, wrapped].take(wrapped, axis=2)
        sky = ndimage.gaussian_filter(rng.standard_normal((SIDE // _CLOUD_CELL,) * 2), 8)
        cloud = ndimage.zoom(sky, _CLOUD_CELL, order=1) < np.quantile(
            sky, rng.uniform(0, 2 * CLOUDED)
        )
        pixels *= ~cloud
        unfinished = path.with_suffix(".part")
        with rasterio.open(unfinished, "w", "GTiff", SIDE, SIDE, zlevel=1, **profile) as file:
            file.write(pixels)
            file.descriptions = BANDS
        unfinished.rename(path)
    return paths


def series_job(bench: Bench) -> dict[str, Command]:
    paths = cloudy_series(bench.work)
    peer = bench.peer("series", "xarray", *paths, "-k", CLASSES)
    return {**bench.clustering("kmeans", paths, "decode"), "xarray + scikit-learn": peer}


JOBS: dict[str, Callable[[Bench], dict[str, Command]]] = {"series": series_job}
