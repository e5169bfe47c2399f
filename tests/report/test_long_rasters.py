"""Rasters that are longer than a JPEG can be."""

from pathlib import Path

import numpy as np
import pytest
from support.rasters import assert_same, read, write

import rsclust


@pytest.mark.parametrize("shape", [(4, 66_000), (66_000, 4)])
def test_a_long_strip_is_mapped_with_its_report(cli, shape):
    truth = np.random.default_rng(0).integers(1, 3, shape).astype("uint8")
    path = write("tiles/strip.tif", np.stack([truth * 50, truth * 90]))
    assert_same(cli.map("kmeans", path, "-k", 2, output="m.tif").codes, truth)
    assert Path("m.report.html").read_text("utf-8").count("data:image/") == 2
    cli.ok("kmeans", "tiles", "-k", 2, "--out-dir", "maps")
    assert_same(read("maps/strip.tif")[0], truth)
    rsclust.classify(path, rsclust.KMeans(classes=2), rsclust.Output(output="p.tif"))
    assert Path("p.report.html").exists()
