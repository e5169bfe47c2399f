"""k-means on a cloudy series with xarray and scikit-learn, a tile on each core at a time.

Gaps are filled with forward and backward fills, which is many times faster than `interpolate_na`,
whose loop runs pixel by pixel. The sample comes from a quarter of the tiles.
"""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import rasterio
import xarray
from rasterio.windows import Window
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from benchmarks.peers.files import write_map

SAMPLE_SIZE = 65_536


def filled(paths: list[Path], window: Window) -> np.ndarray:
    """(pixels, features): linear in time, and level at the ends."""
    dates = []
    for path in paths:
        with rasterio.open(path) as file:
            dates.append(file.read(window=window, out_dtype="float32"))
    cube = xarray.DataArray(np.array(dates), dims=("time", "band", "y", "x"))
    days = np.array([path.stem for path in paths], "datetime64[D]").astype("float32")
    clear = (cube != 0).all("band")
    cube, time = cube.where(clear), xarray.DataArray(days, dims="time").where(clear)
    early, late = cube.ffill("time"), cube.bfill("time")
    start, end = time.ffill("time"), time.bfill("time")
    weight = ((xarray.DataArray(days, dims="time") - start) / (end - start)).fillna(0)
    cube = (early + (late - early) * weight).fillna(early).fillna(late)
    return cube.values.reshape(-1, window.height * window.width).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["xarray"])
    parser.add_argument("inputs", nargs="+", type=Path, help="a file a date, named 2023-06-01.tif")
    parser.add_argument("-k", "--classes", type=int, default=16)
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args()
    with rasterio.open(args.inputs[0]) as file:
        windows = [window for _, window in file.block_windows(1)]
        grid = {key: file.profile[key] for key in ("width", "height", "crs", "transform")}
    labels, sampled = np.zeros((grid["height"], grid["width"]), "uint8"), windows[::4]

    def sample(window: Window) -> np.ndarray:
        rows = filled(args.inputs, window)
        rows = rows[np.random.default_rng(0).choice(len(rows), SAMPLE_SIZE // len(sampled))]
        return rows[~np.isnan(rows[:, 0])]

    def label(window: Window) -> None:
        rows = filled(args.inputs, window)
        valid, codes = ~np.isnan(rows[:, 0]), np.zeros(len(rows), "uint8")
        codes[valid] = kmeans.predict(rows if valid.all() else rows[valid]) + 1
        labels[window.toslices()] = codes.reshape(window.height, window.width)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        kmeans = KMeans(args.classes, n_init=1, random_state=0)
        kmeans.fit(np.concatenate(list(pool.map(sample, sampled))))
        with threadpool_limits(1):
            list(pool.map(label, windows))
    write_map(args.output, labels, grid)


if __name__ == "__main__":
    main()
