"""Without a file, Python gets as a frame what the file would hold."""

import sys

import geopandas
import pandas as pd
import pytest
from geopandas.testing import assert_geodataframe_equal
from support.change import NAMES, named_map, two_dates
from support.driver import imagery
from support.vectors import cells, write_vector

import rsclust

CODES = two_dates((60, 90), changed=0.3)[1]


@pytest.mark.parametrize("options", [{}, {"simplify": 45}, {"classes": "water"}])
def test_polygons_are_those_of_the_file(cli, options):
    path = named_map("in.tif", CODES)
    report = rsclust.polygonize(path, rsclust.Polygonizing(output="out.gpkg", **options))
    frame = rsclust.polygonize(path, *[rsclust.Polygonizing(**options)] * bool(options))
    written = geopandas.read_file("out.gpkg", layer="out")
    assert_geodataframe_equal(frame, written, check_dtype=False)
    assert frame.attrs["notes"] == report.notes


def test_a_sample_is_that_of_the_file_and_is_assessed_once_filled_in(cli):
    cli.ok("sample", path := named_map("in.tif", CODES), "-n", 60, "-o", "out.gpkg")
    frame = rsclust.sample(path, rsclust.SampleDesign(points=60))
    written = geopandas.read_file("out.gpkg")
    assert frame.reference.isna().all()
    for points in frame, written:
        points["reference"] = points.stratum.map(NAMES).where(points.id > 10, "forest")
    assert_geodataframe_equal(frame, written, check_dtype=False)
    written.to_file("filled.gpkg")
    ours, theirs = (rsclust.assess(path, points) for points in (frame, "filled.gpkg"))
    assert ours.overall_accuracy == theirs.overall_accuracy


def test_the_table_of_zones_is_that_of_the_file(cli):
    zones = write_vector("zones.gpkg", [cells(0, 0, 9, 9), cells(5, 80, 20, 20)], name=["a", "b"])
    report = rsclust.zonal(path := named_map("in.tif", CODES), rsclust.Zonal(zones=zones))
    written = rsclust.zonal(path, rsclust.Zonal(zones=zones, output="out.csv"))
    pd.testing.assert_frame_equal(pd.DataFrame(report), pd.read_csv("out.csv"))
    with pytest.raises(TypeError, match=r"is in out\.csv"):
        pd.DataFrame(written)


def test_an_empty_frame_warns(cli):
    clusters = cli.map("kmeans", imagery("scene"), "-k", 3)
    corner = rsclust.Polygonizing(
        aoi=cells(20, 20, 1, 1).bounds, classes=[clusters.codes[20, 20] % 3 + 1]
    )
    with pytest.warns(rsclust.RsclustWarning, match="the frame is empty"):
        frame = rsclust.polygonize(clusters.path, corner)
    assert (len(frame), list(frame)) == (0, ["code", "name", "area_ha", "geometry"])


def test_a_file_is_needed_on_the_command_line_and_without_geopandas(cli, monkeypatch):
    cli.fails("polygonize", path := named_map("in.tif", CODES), saying="--output")
    cli.fails("sample", path, "-n", 60, saying="--output")
    with pytest.raises(rsclust.InputError, match="--overwrite is for -o"):
        rsclust.Polygonizing(overwrite=True)
    monkeypatch.setitem(sys.modules, "geopandas", None)
    with pytest.raises(rsclust.InputError, match="pip install geopandas"):
        rsclust.polygonize(path)
