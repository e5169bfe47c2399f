"""What rsclust 0.2.0 wrote, with its inputs, as kept in `fixtures/release-0.2.0`.

It was made once, in the way that `released.py` describes for 0.1.0.
"""

import os
import shutil
from glob import glob

import numpy as np

from support import ROOT, products, radar, released
from support.mishaps import KILLED, after, killed_at
from support.rasters import landscape, write
from support.tiles import cut
from support.vectors import cells, write_vector

FIXTURES = ROOT / "tests" / "fixtures" / "release-0.2.0"
BATCHES = {
    "kmeans": released.BATCHES["kmeans"],
    "forest": "forest tiles --training doubtful.geojson --holdout 0.3 --trees 5",
    "smooth": "smooth forest --majority 3",
    "recode": "recode forest --table table.csv",
    "decompose": released.BATCHES["decompose"],
    "change": "change tiles later",
    "killed": released.BATCHES["killed"],
}
# By the name of each map in `single`: its command, its inputs and its other options.
MODELS = {
    "forest": ("forest", "scene.tif", "--training doubtful.geojson --trees 5"),
    "tssfc": ("tssfc", "scene.tif", "--training training.geojson --reference points.csv"),
    "dates": ("kmeans", "series/*.tif", "-k 4"),
    "months": ("maxlik", "series/*.tif", "--period month --index ndvi --training training.geojson"),
    "terrain": ("kmeans", "series/*.tif elevation.tif", "-k 4 --period all"),
    "backscatter": ("kmeans", "s1_VV.tif s1_VH.tif", "-k 3"),
    "matrices": ("wishart", "T3_a T3_b", "--method cluster -k 3"),
    "collar": ("kmeans", "collar.tif", "-k 4 --window 3 --pca 3"),
    "product": ("kmeans", "LC09_*", "-k 4 --bands red,nir --resolution 60"),
}
OTHERS = {
    "recoded.tif": "recode single/forest.tif --table table.csv",
    "change.tif": "change scene.tif collar.tif",
    "transitions.tif": "change single/forest.tif single/tssfc.tif",
    "polygons.gpkg": "polygonize single/forest.tif",
    "sample.gpkg": "sample single/forest.tif -n 40",
    "points.csv": "sample single/forest.tif -n 40",
    "zones.csv": "zonal single/forest.tif --zones zones.geojson",
}


def batch(name):
    """The command line that made this folder."""
    return [*BATCHES[name].split(), "--out-dir", name]


def inputs(name):
    return [path for pattern in MODELS[name][1].split() for path in sorted(glob(pattern))]


def single(name):
    """The command line that made this map, or this other file, in `single`."""
    if name in OTHERS:
        return [*OTHERS[name].split(), "-o", f"single/{name}"]
    command, _, options = MODELS[name]
    return [command, *inputs(name), *options.split(), "-o", f"single/{name}.tif"]


def restore():
    released.restore(FIXTURES)


def _write_inputs():
    released.write_inputs()
    pixels, truth = landscape((32, 48), noise=250, field=8)
    later = pixels.copy()
    later[:, 4:12, 20:30] += np.array([900, 0, 700, 0], "uint16")[:, None, None]
    cut(later, 16, 16, "later")
    os.renames(f"later/{released.LATE}", f"late/later/{released.LATE}")
    later[:, :3], later[:, -3:], later[:, :, :3], later[:, :, -3:] = 0, 0, 0, 0
    write("collar.tif", later)
    for number, day in enumerate(["04-05", "04-25", "05-15", "06-10"]):
        bands = pixels[2:] + np.uint16(60 * number) * truth
        bands[:, 6 * number : 6 * number + 5, :20] = 0
        write(f"series/2023-{day}.tif", bands, nodata=0, names=["red", "nir"])
    write("elevation.tif", np.indices(truth.shape).sum(axis=0).astype("int16") + 200)
    for folder, part in (("T3_a", np.s_[16:32, 12:36]), ("T3_b", np.s_[40:56, 36:60])):
        radar.write_polsarpro(folder, radar.simulate(truth=radar.TRUTH[part]))
    powers = radar.simulate("C2", radar.TRUTH[16:48, 12:60])
    write("s1_VV.tif", powers["C11"])
    write("s1_VH.tif", powers["C22"] / 4)
    products.landsat(products.ground((24, 24))[0])
    write_vector("zones.geojson", [cells(0, 0, 32, 20), cells(0, 20, 32, 28)], name=["w", "e"])


def _make():
    os.mkdir(released.MADE_IN)
    os.chdir(released.MADE_IN)
    release = after("")
    assert release.ok("--version").stdout.split()[-1] == "0.2.0"
    _write_inputs()
    for name in BATCHES:
        released.set_times()
        if name == "killed":
            assert killed_at(1, "killed/r1c0.tif")(*batch(name), "--threads", 1).status == KILLED
        else:
            release.ok(*batch(name))
    for name in (*MODELS, *OTHERS):
        release.ok(*single(name))
    shutil.copytree(released.MADE_IN, FIXTURES, dirs_exist_ok=True)
    shutil.rmtree(released.MADE_IN)


if __name__ == "__main__":
    _make()
