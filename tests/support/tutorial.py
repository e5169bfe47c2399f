"""What the tutorial's reader brings, and a comparison with the output that the page quotes."""

import re

import geopandas
import numpy as np
import pytest
import shapely

from support.products import MEANINGS, packed, sentinel2
from support.rasters import read

NUMBER = re.compile(r"(?<![\w.])\d[\d,]*(?:\.\d+)?%?")


def bring_a_download():
    """The sample scene as a zipped Sentinel-2 product with a cloud, and the layers of a GIS."""
    blue, green, red, nir, swir1, swir2 = read("sample_data/scene.tif")[:, :396, :396]
    shares = np.linspace(0.3, 1, len(MEANINGS))
    # The bands that the sample lacks lie between red and near infrared, as the red edge does.
    between = [(share * nir + (1 - share) * red).astype("uint16") for share in shares]
    bands = dict(zip(MEANINGS, between, strict=True))
    bands |= {"blue": blue, "green": green, "red": red, "swir1": swir1, "swir2": swir2}
    flags = np.where(red[::2, ::2] == 0, 0, 4)
    flags[120:135, 60:80] = 9
    download = packed(sentinel2(bands, scl=flags), "zip")
    download.rename(download.name)

    geopandas.read_file("sample_data/training.geojson").to_file("labels.gpkg")
    districts = geopandas.read_file("sample_data/districts.geojson")
    districts.to_file("districts.gpkg")
    area = geopandas.GeoSeries([shapely.union_all(districts.geometry)], crs=districts.crs)
    area.to_file("area.gpkg")


def agree(quoted, printed):
    """Rounding differs between processors, and may move a few pixels or reference points."""
    if NUMBER.sub("0", quoted).split() != NUMBER.sub("0", printed).split():
        return False
    for ours, theirs in zip(NUMBER.findall(quoted), NUMBER.findall(printed), strict=True):
        slack = {"abs": 0.5} if ours.endswith("%") else {"abs": 2, "rel": 0.01}
        expected, found = (float(text.replace(",", "").rstrip("%")) for text in (ours, theirs))
        if found != pytest.approx(expected, **slack):
            return False
    return True


def misquoted(quotation, output):
    """The first quoted line that the output lacks, in order. Only `...` skips lines."""
    printed = iter(line for line in output.splitlines() if line.strip())
    may_skip = False
    for line in filter(str.strip, quotation.splitlines()):
        if line != "...":
            candidates = printed if may_skip else [next(printed, "")]
            if not any(agree(line, candidate) for candidate in candidates):
                return line
        may_skip = line == "..."
    return None
