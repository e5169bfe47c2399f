"""Every real product's bands, reflectance and mask, against a plain reading of its files."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
from support.product_checks import four

LANDSAT = ["LC08_L2SP*", "LE07_L2SP*", "LT05_L2SP*", "LC09_L1TP*", "LE07_L1TP*", "LT05_L1TP*"]
SENTINEL2 = {
    "S2A_MSIL2A_2022*": -1000,
    "S2B_MSIL2A_2023*": -1000,
    "esa_*": 0,
    "S2A_MSIL1C*": 0,
    "S2B_MSIL1C*": 0,
}


def product(real_data, pattern):
    """The product as it comes, and its files."""
    (path,) = (real_data / "products-real").glob(f"*/{pattern}")
    if path.is_file():
        shutil.unpack_archive(path, "unpacked")
    return path, sorted((path if path.is_dir() else Path("unpacked")).rglob("*"))


def plane(files, ending, shape=None):
    with rasterio.open(next(f for f in files if re.search(ending, f.name))) as dataset:
        return dataset.read(1, out_shape=shape)


def check(cli, path, names, red, seen, clear):
    assert [
        row["name"] for row in cli.ok("info", path, "--keep", "all", "--json").json["bands"]
    ] == names
    only_red = (path, "--bands", "red")
    (row,) = cli.ok("info", *only_red, "--keep", "all", "--json").json["bands"]
    assert row["mean"] == pytest.approx(red[seen].mean(), abs=1e-3)
    if (seen & clear).sum() > 20:
        assert ((four(cli, *only_red).codes > 0) == (seen & clear)).mean() > 0.999


@pytest.mark.parametrize("pattern", LANDSAT)
def test_real_landsat(cli, real_data, pattern):
    path, files = product(real_data, pattern)
    number = 4 if pattern.startswith("LC") else 3
    stored = plane(files, rf"_B{number}\.TIF")
    text = next(file for file in files if file.name.endswith("MTL.txt")).read_text("utf-8")
    keys = (f"REFLECTANCE_MULT_BAND_{number}", f"REFLECTANCE_ADD_BAND_{number}", "SUN_ELEVATION")
    scale, offset, sun = (float(re.search(rf"{key} = (\S+)", text)[1]) for key in keys)
    red = (stored * scale + offset) / (1 if "L2" in pattern else np.sin(np.radians(sun)))
    if "_02_" in path.name:
        qa, saturated = plane(files, "QA_PIXEL.TIF"), plane(files, "QA_RADSAT.TIF")
        seen = (qa & 1 == 0) & (saturated & 0xA00 == 0)
        clear = (qa & 30 == 0) & (saturated >> (number - 1) & 1 == 0)
    else:
        qa = plane(files, "BQA.TIF")
        seen, clear = qa & 3 == 0, (qa & 28 == 0) & (qa >> 7 & 3 != 3)
    names = ["blue", "green", "red", "nir", "swir1", "swir2"]
    check(cli, path, names, red, seen & (stored > 0), clear)


@pytest.mark.parametrize("pattern", SENTINEL2)
def test_real_sentinel2(cli, real_data, pattern):
    path, files = product(real_data, pattern)
    stored = plane(files, r"B04(_\d0m)?\.(jp2|tif)")
    scl = np.full(stored.shape, 4) if "L1C" in pattern else plane(files, "SCL", stored.shape)
    names = ["blue", "green", "red", "rededge1", "rededge2", "rededge3", "nir", "nir08"]
    names = [name for name in names if name != "nir" or "2022" not in pattern] + ["swir1", "swir2"]
    red = (stored.astype(float) + SENTINEL2[pattern]) / 1e4
    check(cli, path, names, red, (stored > 0) & (scl > 0), ~np.isin(scl, (1, 3, 8, 9, 10)))
