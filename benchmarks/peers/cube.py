"""A forest on monthly medians with pystac-client, odc-stac, xarray and scikit-learn.

The cube is fetched once and its medians are held in memory, so that nothing is read twice.
Bottleneck takes the medians and fills the gaps, which is many times faster than NumPy.
"""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import bottleneck
import numpy as np
import odc.stac
import pystac_client
import xarray
from sklearn.ensemble import RandomForestClassifier

from benchmarks.peers.files import write_map

BANDS = ["blue", "green", "red", "nir"]
UNUSABLE = [0, 1, 3, 8, 9, 10]


def monthly(block: np.ndarray, flags: np.ndarray, months: np.ndarray) -> np.ndarray:
    """(months, bands, rows, columns) of (dates, bands, rows, columns), linear across gaps."""
    values = np.where(np.isin(flags, UNUSABLE), np.float32("nan"), block)
    medians = np.array(
        [bottleneck.nanmedian(values[months == m], axis=0) for m in np.unique(months)]
    )
    cube = xarray.DataArray(medians, dims=("time", "band", "y", "x"))
    steps = xarray.DataArray(np.arange(len(cube), dtype="float32"), dims="time")
    time = steps.where(cube[:, 0].notnull())
    early, late, start, end = (
        cube.ffill("time"),
        cube.bfill("time"),
        time.ffill("time"),
        time.bfill("time"),
    )
    weight = ((steps - start) / (end - start)).fillna(0)
    return (early + (late - early) * weight).fillna(early).fillna(late).values


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["odc-cube"])
    parser.add_argument("search")
    parser.add_argument("--training", type=Path, required=True, help="a CSV of x, y and class")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--chunk", type=int, default=1024)
    args = parser.parse_args()
    cores = len(os.sched_getaffinity(0))
    items = pystac_client.ItemSearch(args.search, method="GET").item_collection()
    odc.stac.configure_rio(cloud_defaults=True)
    chunks = {"time": -1, "x": args.chunk, "y": args.chunk}
    lazy = odc.stac.load(items, [*BANDS, "scl"], groupby="solar_day", resolution=10, chunks=chunks)
    bands = lazy[BANDS].to_array().transpose("time", ...).data.rechunk({1: -1})
    months = lazy.time.dt.month.values
    shape = (len(set(months)),), *bands.chunks[1:]
    cube = bands.map_blocks(monthly, lazy.scl.data[:, None], months, chunks=shape, dtype="float32")
    cube = cube.compute(scheduler="threads", num_workers=2 * cores).reshape(-1, *cube.shape[2:])

    box, (x, y, classes) = lazy.odc.geobox, np.loadtxt(args.training, delimiter=",", skiprows=1).T
    columns, rows = np.floor(~box.affine * (x, y)).astype(int)
    forest = RandomForestClassifier(100, n_jobs=-1, random_state=0)
    forest.fit(cube[:, rows, columns].T, classes.astype("uint8")).set_params(n_jobs=1)

    def label(top: int) -> np.ndarray:
        pixels = np.ascontiguousarray(cube[:, top : top + 8].reshape(len(cube), -1).T)
        return (forest.predict(pixels) * ~np.isnan(pixels[:, 0])).reshape(-1, box.width)

    with ThreadPoolExecutor(cores) as pool:
        labels = np.concatenate(list(pool.map(label, range(0, box.height, 8))))
    grid = {"width": box.width, "height": box.height, "crs": box.crs.wkt, "transform": box.affine}
    write_map(args.output, labels, grid)


if __name__ == "__main__":
    main()
