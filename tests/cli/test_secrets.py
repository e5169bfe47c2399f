"""A URL's password and signature reach nothing that rsclust prints or writes."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
import shapely
from support.rasters import assert_same, read, write
from support.runners import folder_state
from support.server import serving
from support.vectors import cells, centres, write_points, write_vector

SECRET = "s3cr3t"
FORMS = {
    "signed": f"http://{{}}/{{}}?sig={SECRET}",
    "bare": f"http://{{}}/{{}}?{SECRET}",
    "slashed": f"http://{{}}/{{}}?sig=a/{SECRET}",
    "password": f"http://me:{SECRET}@{{}}/{{}}",
    "encoded": f"/vsicurl?url=http%3A%2F%2F{{}}%2F{{}}%3Fsig%3D{SECRET}",
    "header first": f"/vsicurl?header.Authorization=Bearer {SECRET}&url=http://{{}}/{{}}",
    "header last": f"/vsicurl?url=http://{{}}/{{}}&header.Authorization=Bearer {SECRET}",
}


@pytest.fixture(params=FORMS.values(), ids=FORMS)
def url(request, land):
    """Gives the URL, with a secret in it, of a file in the test's folder."""
    with serving(".") as host:
        yield lambda name: request.param.format(host, name)


def assert_no_secret(result):
    assert SECRET not in result.stdout + result.stderr
    for path, content in folder_state().items():
        assert SECRET not in str(path)
        assert SECRET.encode() not in (content or b""), path
        if path.match("out/*.tif"):
            with rasterio.open(path) as dataset:
                assert SECRET not in str(dataset.tags())


@pytest.mark.parametrize("printing", [[], ["--json"]])
def test_a_map_its_model_and_its_reports(cli, land, url, printing):
    write("truth.tif", land.truth)
    labels = "--training", url("truth.tif"), "--reference", url("truth.tif")
    result = cli.ok("maxlik", url("scene.tif"), *labels, "-o", "out/map.tif", *printing)
    assert_no_secret(result)
    for report in ("out/map.report.json", "out/map.report.html"):
        assert "/scene.tif" in Path(report).read_text(encoding="utf-8")
    assert_same(cli.map("apply", "out/map.model.json", url("scene.tif")).codes, land.truth)


def test_withheld_labels(cli, land, url):
    write("truth.tif", land.truth)
    options = "--training", url("truth.tif"), "--holdout", 0.3
    assert_no_secret(cli.ok("maxlik", "scene.tif", *options, "-o", "out/map.tif"))


@pytest.mark.parametrize("name", ["cut.tif", "cut", "header.tif"])
def test_a_damaged_tile(cli, url, name):
    Path(name).write_bytes(Path("scene.tif").read_bytes()[: 20_000 if "cut" in name else 100])
    result = cli("kmeans", url("scene.tif"), url(name), "-k", 4, "--out-dir", "out")
    assert result.status == 1 and name in result.stderr
    assert_no_secret(result)


def test_a_batch(cli, land, url):
    write("truth.tif", land.truth)
    labels = "--training", url("truth.tif"), "--reference", url("truth.tif")
    inputs = url("scene.tif"), url("missing.tif"), "--mask", url("truth.tif")
    result = cli("maxlik", *inputs, *labels, "--out-dir", "out")
    assert result.status == 1
    assert "HTTP 404" in result.stderr
    assert Path("out/scene.tif").exists()
    assert_no_secret(result)


@pytest.mark.parametrize("name", ["labels.geojson", "labels.gpkg", "labels.shp", "labels.csv"])
def test_labels_and_areas(cli, land, url, name):
    rows, columns = (axis.ravel() for axis in np.mgrid[1:72:4, 1:96:4])
    classes = {"class": land.truth[rows, columns]}
    if name.endswith(".csv"):
        write_points(name, rows, columns, **classes)
    else:
        write_vector(name, shapely.points(*centres(rows, columns)), **classes)
    write_vector("area.geojson", [cells(0, 0, 36, 48)])
    options = "--training", url(name), "--reference", url(name), "--aoi", url("area.geojson")
    assert_no_secret(cli.ok("maxlik", "scene.tif", *options, "-o", "out/map.tif"))
    assert_same(read("out/map.tif")[0], land.truth[:36, :48])


def test_models_and_tables(cli, land, url):
    Path("table.csv").write_text("code,new_code\n1,2\n")
    cli.ok("kmeans", "scene.tif", "-k", 4, "-o", "map.tif")
    assert_no_secret(cli.ok("apply", url("map.model.json"), "scene.tif", "-o", "out/same.tif"))
    assert_no_secret(cli.ok("info", url("map.model.json")))
    table = "--table", url("table.csv")
    assert_no_secret(cli.ok("recode", url("map.tif"), *table, "-o", "out/new.tif"))
    assert_no_secret(cli.ok("sample", url("map.tif"), "-n", 40, "-o", "out/points.gpkg"))
    assert_same(read("out/new.tif"), np.maximum(read("map.tif"), 2))


def test_commands_that_read_a_map(cli, land, url):
    write("truth.tif", land.truth)
    assert_no_secret(cli.ok("info", url("scene.tif")))
    assert_no_secret(cli.ok("assess", url("truth.tif"), "--reference", url("truth.tif"), "--json"))
    assert_no_secret(cli.ok("smooth", url("truth.tif"), "--majority", 3, "-o", "out/map.tif"))


@pytest.mark.parametrize("name", ["missing.tif", "text.tif", "cut.tif", "missing.gpkg"])
def test_errors(cli, url, name):
    Path("text.tif").write_text("not an image")
    Path("cut.tif").write_bytes(Path("scene.tif").read_bytes()[:20_000])
    inputs = ["scene.tif", "--training", url(name)] if name.endswith(".gpkg") else [url(name)]
    assert_no_secret(cli.fails("kmeans", *inputs, "-o", "map.tif", saying=name))


@pytest.mark.parametrize("output", ["-o out/map.tif", "--out-dir out"])
def test_a_page_names_neither_the_home_nor_the_working_folder(cli, land, monkeypatch, output):
    home = Path("ann & bo").absolute()
    scene = write(home / "data" / "scene.tif", land.pixels)
    (home / "acme").mkdir()
    monkeypatch.chdir(home / "acme")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    flag, target = output.split()
    cli.ok("kmeans", scene, "-k", 4, flag, Path(target).absolute())
    (page,) = (path.read_text(encoding="utf-8") for path in Path("out").glob("*.html"))
    assert "ann &" not in page and "acme" not in page and str(Path("~/data/scene.tif")) in page
