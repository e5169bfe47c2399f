"""Folders of tiles for tests: cutting a scene, joining its maps, and watching a running batch."""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import rasterio

from support.rasters import cut_at, read, write
from support.runners import CHECKSUMS

RSCLUST = [sys.executable, "-m", "rsclust"]


def cut(pixels, height, width, folder="tiles", **profile):
    """Write the pixels as tiles named by row and column, such as `r0c2.tif`."""
    for row, top in enumerate(range(0, pixels.shape[-2], height)):
        for column, left in enumerate(range(0, pixels.shape[-1], width)):
            part = pixels[..., top : top + height, left : left + width]
            write(f"{folder}/r{row}c{column}.tif", part, transform=cut_at(top, left), **profile)
    return Path(folder)


def mosaic(folder="maps"):
    """The batch's rasters as GDAL joins them."""
    return read(Path(folder, "mosaic.vrt"))


def report(folder="maps"):
    return json.loads(Path(folder, "report.json").read_bytes())


def records(folder="maps"):
    return {tile["output"]: tile for tile in report(folder)["tiles"]}


def statuses(folder="maps"):
    return {name: tile["status"] for name, tile in records(folder).items()}


def stamps(folder="maps"):
    """What tells a raster that was written again from one that was kept."""
    found = {
        path.relative_to(folder).as_posix(): path.stat() for path in Path(folder).rglob("*.tif")
    }
    return {name: (status.st_ino, status.st_mtime_ns) for name, status in found.items()}


def rewritten(before, folder="maps"):
    return {name for name, stamp in stamps(folder).items() if before.get(name) != stamp}


def model_ids(folder="maps"):
    found = set()
    for path in Path(folder).rglob("*.tif"):
        with rasterio.open(path) as dataset:
            found |= {text for tag, text in dataset.tags().items() if "MODEL" in tag.upper()}
    return found


def hidden(folder="maps"):
    return [path for path in Path(folder).rglob(".*") if path.name != CHECKSUMS]


def start(*words, **options):
    command = [*RSCLUST, *map(str, words)]
    options = {
        "stdout": subprocess.DEVNULL,
        "stderr": subprocess.PIPE,
        "encoding": "utf-8",
    } | options
    return subprocess.Popen(command, **options)


def wait_until(condition, run):
    """Returns as soon as the condition holds, which must be before the process ends."""
    deadline = time.monotonic() + 120
    while not condition():
        assert run.poll() is None or condition(), run.stderr and run.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def count_maps(folder="maps"):
    return len(list(Path(folder).glob("*.tif")))


def agreement(codes, truth):
    """The share of pixels that are right when each code stands for its commonest true class."""
    table = np.zeros((codes.max() + 1, truth.max() + 1))
    np.add.at(table, (codes, truth), 1)
    return table.max(axis=1).sum() / truth.size
