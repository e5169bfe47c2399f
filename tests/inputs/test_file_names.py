"""Any legal name works, for a file or a folder above it, though GDAL gives many signs a meaning.

Inputs are made under plain names and then moved, so that only rsclust meets the awkward ones.
"""

import re
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pyogrio
import pytest
from support import products, radar, tiles
from support.rasters import assert_same, read, write
from support.server import serving
from support.systems import WINDOWS
from support.vectors import cells, write_csv, write_points, write_vector

NAMES = [
    "new!points",
    "a;b",
    "[draft] map",
    "{a} #1?b=%20&c",
    "zip:a",
    "NETCDF:a",
    "a::b",
    "'its' \"x\"",
    ".hidden",
    " space",
    "~карта é",
]
if WINDOWS:  # It allows these signs in no name.
    NAMES = [re.sub(r'[?"]', "", name) for name in NAMES if ":" not in name]
PLACES = [*NAMES, *(f"{name}/plain" for name in NAMES), "ABSOLUTE"]


@pytest.fixture(params=PLACES)
def stem(request, tmp_path):
    """A path that lacks only its ending."""
    every_sign = "".join(NAMES)
    text = request.param.replace("ABSOLUTE", f"{tmp_path}/{every_sign}/{every_sign}")
    Path(text).parent.mkdir(exist_ok=True)
    return text


def moved(path, stem):
    """Move a file and its sidecars, and give its new name."""
    path = Path(path)
    for part in list(path.parent.glob(f"{path.stem}.*")):
        part.rename(stem + part.name.removeprefix(path.stem))
    return stem + path.suffix


def plain_copy(path):
    return shutil.copy(path, f"copy{Path(path).suffix}")


def write_fields(path, truth, **options):
    """A polygon in each of the landscape's fields."""
    corners = [(top, left) for top in range(0, 72, 12) for left in range(0, 96, 12)]
    shapes = [cells(top, left, 4, 4) for top, left in corners]
    return write_vector(path, shapes, **options, **{"class": [int(truth[c]) for c in corners]})


def zipped(shapefile):
    name = f"packed_{Path(shapefile).stem}.zip"
    with zipfile.ZipFile(name, "w") as archive:
        for part in Path().glob(f"{Path(shapefile).stem}.*"):
            archive.write(part)
    return name


def test_imagery_maps_and_models(cli, land, stem):
    scene = moved("scene.tif", f"{stem} in")
    outputs = "-o", f"{stem}.tif", "--confidence", f"{stem} sure.tif", "--cog"
    cli.ok("kmeans", scene, "-k", 4, *outputs)
    assert_same(read(plain_copy(f"{stem}.tif"))[0], land.truth)
    assert read(plain_copy(f"{stem} sure.tif"))[0].shape == land.truth.shape
    assert_same(cli.map("apply", f"{stem}.model.json", scene).codes, land.truth)
    table = moved(write_csv("table.csv", code=[1, 2, 3, 4], new_code=[1, 1, 2, 2]), stem)
    assert_same(cli.map("recode", f"{stem}.tif", "--table", table).codes, (land.truth + 1) // 2)


def test_labels_in_each_format(cli, land, stem):
    rows, columns = np.mgrid[:72:4, :96:4].reshape(2, -1)
    files = [
        *(
            write_fields(f"as_{kind}.{kind}", land.truth)
            for kind in ("gpkg", "shp", "geojson", "fgb")
        ),
        zipped("as_shp.shp"),
        write_points("csv.csv", rows, columns, **{"class": land.truth[rows, columns]}),
        write("raster.tif", land.truth),
    ]
    for file in files:
        assert_same(
            cli.map("maxlik", "scene.tif", "--training", moved(file, stem)).codes, land.truth
        )


def test_a_chosen_layer_an_area_and_a_mask(cli, land, stem):
    write_fields("labels.gpkg", land.truth, layer="fields")
    write_fields("labels.gpkg", 5 - land.truth, layer="other")
    area = write_vector("area.shp", [cells(0, 0, 48, 96)], id=[1])
    mask = write("mask.tif", (np.indices((72, 96))[1] < 6).astype("uint8"))

    def mapped(labels, area, mask):
        options = "--training", f"{labels}::fields", "--aoi", area, "--mask", mask
        return cli.map("maxlik", "scene.tif", *options).codes

    expected = mapped("labels.gpkg", area, mask)
    assert_same(mapped(*(moved(file, stem) for file in ("labels.gpkg", area, mask))), expected)


def test_samples_and_suspects(cli, land, stem):
    write("map.tif", land.truth)
    before = set(Path().rglob("*"))
    for again in ([], ["--overwrite"]):
        cli.ok("sample", "map.tif", "-n", 200, "-o", f"{stem}.gpkg", *again)
    assert [
        path.name for path in set(Path().rglob("*")) - before if "checksums" not in path.name
    ] == [Path(f"{stem}.gpkg").name]
    assert pyogrio.read_info(plain_copy(f"{stem}.gpkg"))["features"] == 200

    labels = land.truth * (np.indices((72, 96)) % 6 == 3).all(axis=0)
    labels[3, 3] = labels[3, 3] % 4 + 1
    cli.ok("tssfc", "scene.tif", "--training", write("labels.tif", labels), "-o", f"{stem}.tif")
    assert pyogrio.read_info(plain_copy(f"{stem}.suspects.gpkg"))["features"] >= 1


def test_products_and_their_archives(cli, stem):
    folder = products.landsat(products.ground()[0])
    expected = cli.map("kmeans", folder, "-k", 4).codes
    archives = [moved(products.packed(folder, kind), stem) for kind in ("zip", "tar")]
    for product in (*archives, folder.rename(stem)):
        assert_same(cli.map("kmeans", product, "-k", 4).codes, expected)


def test_a_polsar_folder(cli, stem):
    folder = radar.write_polsarpro("T3", radar.simulate())
    expected = read(cli.map("decompose", folder).path)
    assert_same(read(cli.map("decompose", folder.rename(stem)).path), expected)


def test_batch_tiles_and_folders(cli, land, stem):
    folder = tiles.cut(land.pixels, 72, 48)
    inputs = moved(folder / "r0c0.tif", stem), moved(folder / "r0c1.tif", f"{stem} 2")
    for again in ([], ["--resume"]):
        cli.ok("kmeans", *inputs, "-k", 4, "--out-dir", f"{stem} maps", *again)
    assert_same(cli.map("smooth", f"{stem} maps/mosaic.vrt", "--sieve", 2).codes, land.truth)
    assert_same(tiles.mosaic(Path(f"{stem} maps").rename("maps"))[0], land.truth)


@pytest.mark.parametrize("name", ["gpkg points", "sqlite_points", "(1)"])
def test_a_sample_whose_name_no_layer_may_have(cli, land, name):
    cli.ok("sample", write("map.tif", land.truth), "-n", 200, "-o", f"{name}.gpkg")
    assert pyogrio.read_info(f"{name}.gpkg")["features"] == 200


def test_a_missing_file_is_not_taken_for_one_with_a_part_of_its_name(cli, land):
    write_fields("labels.gpkg", land.truth)
    options = "--training", "new!labels.gpkg", "-o", "map.tif"
    cli.fails("maxlik", "scene.tif", *options, saying="(new!labels.gpkg: No such file")


def test_edits_that_an_open_gis_has_not_merged_yet_are_read(cli, land):
    labels = moved(write_fields("labels.gpkg", land.truth, layer="fields"), "a!b")
    with closing(sqlite3.connect(labels, isolation_level=None)) as gis:
        gis.execute("PRAGMA journal_mode=WAL")
        gis.execute("DELETE FROM fields WHERE class = 4")
        assert cli.map("maxlik", "scene.tif", "--training", labels).codes.max() == 3


def test_urls_and_gdal_names_keep_their_meaning(cli, land):
    labels = write_fields("labels.shp", land.truth)
    write_fields("fields.geojson", land.truth)
    zipped(labels)
    with zipfile.ZipFile("imagery.zip", "w") as archive:
        archive.write("scene.tif")
    with serving(".") as host:
        for scene, training in (
            (f"http://{host}/scene.tif", f"http://{host}/fields.geojson"),
            ("/vsizip/imagery.zip/scene.tif", "/vsizip/packed_labels.zip/labels.shp"),
            (f"zip://{Path.cwd()}/imagery.zip!scene.tif", "packed_labels.zip!labels.shp"),
            ("GTIFF_DIR:1:scene.tif", "labels.shp::labels"),
            (Path("scene.tif").absolute().as_uri(), Path(labels).absolute().as_uri()),
        ):
            assert_same(cli.map("maxlik", scene, "--training", training).codes, land.truth)
