"""Files as people have them: other grids, odd real rasters, spreadsheets' tables, and COGs."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.warp
from rio_cogeo.cogeo import cog_validate
from support.products import grid_at
from support.rasters import CRS, TRANSFORM, assert_same, class_names, cut_at, placement, read, write
from support.vectors import centres, name_classes, write_csv

AWKWARD = [
    "389225main_sw_1965_1024.jpg", "RGB.byte.gcp.vrt", "RGB.byte.rpc.vrt", "RGB.byte.tif",
    "RGB2.byte.tif", "RGBA.byte.tif", "RGBA.uint16.tif", "alpha.tif", "byte.tif", "cogeo.tif",
    "float.tif", "float32.tif", "float_nan.tif", "float_raster_with_extra_nodata.tif",
    "float_raster_with_nodata.tif", "goes.tif", "green.tif", "red.tif", "rgb-byte-tenth.tif",
    "rotated.tif", "test_esri_wkt.tif", "white-gemini-iv.vrt", "world.byte.tif", "world.rgb.tif",
    "../derived-formats/olinda.img", "../derived-formats/olinda_bil.dat",
]  # fmt: skip


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("name", AWKWARD)
def test_real_rasters_are_placed_and_masked_as_gdal_has_them(cli, real_data, name):
    path = real_data / "awkward-rasterio" / name
    found = cli.map("kmeans", path, "-k", 2, "--sample-size", 2000)
    with rasterio.open(path) as source:
        valid = source.read_masks().all(axis=0)
    assert_same(found.codes > 0, valid)
    assert placement(found.path) == placement(path)


def test_real_rasters_without_usable_pixels(cli, real_data):
    for name, saying in {"all-nodata.tif": "no valid pixel", "two-subs.h5": "subdatasets"}.items():
        cli.fails("kmeans", real_data / "awkward-rasterio" / name, "-o", "x.tif", saying=saying)


def test_an_envi_classification_keeps_its_names(cli, real_data):
    path = real_data / "awkward-envi-class" / "test_envi_class.envi"
    names, codes = class_names(path), read(path)[0]
    printed = cli.ok("assess", path, "--reference", path).stdout
    assert all(names[code] in printed for code in (1, 3, 7, 8, 9))
    Path("table.csv").write_text("code,new_code\n1,1\n3,3\n7,7\n8,8\n9,8\n")
    merged = cli.map("recode", path, "--table", "table.csv")
    assert_same(merged.codes, np.where(codes == 9, 8, codes))
    assert all(class_names(merged.path)[code] == names[code] for code in (1, 3, 7))


def test_a_cog_is_valid_and_its_overviews_hold_only_classes(cli):
    write("in.tif", np.random.default_rng(0).integers(1, 3, (1100, 1100), "uint8"), nodata=0)
    Path("table.csv").write_text(
        "code,new_code,new_name,new_colour\n1,1,Forêt & co,#102030\n2,9,Water,#0000ff\n", "utf-8"
    )
    found = cli.map("recode", "in.tif", "--table", "table.csv", "--cog")
    assert cog_validate(found.path, strict=True, quiet=True) == (True, [], [])
    for level in (0, 1):
        with rasterio.open(found.path, overview_level=level) as overview:
            assert set(np.unique(overview.read())) == {1, 9}
    assert class_names(found.path)[1] == "Forêt & co"
    if not shutil.which("gdalinfo"):
        pytest.skip("gdalinfo is not installed")
    shown = subprocess.check_output(["gdalinfo", found.path], encoding="utf-8")
    assert all(text in shown for text in ("LAYOUT=COG", "9: Water", "1: 16,32,48,255"))


def test_a_cog_has_the_pixels_and_names_of_a_plain_map(cli, land):
    plain = cli.map("kmeans", "scene.tif", "-k", 4)
    found = cli.map("kmeans", "scene.tif", "-k", 4, "--cog", "--membership", "shares.tif")
    assert_same(found.codes, plain.codes)
    assert class_names(found.path) == class_names(plain.path)
    assert all(cog_validate(path, quiet=True)[0] for path in (found.path, "shares.tif"))


def test_elevation_in_degrees_is_aligned_as_gdal_warps_it(cli, land):
    write("flat.tif", np.ones_like(land.truth))
    with rasterio.open("flat.tif") as flat:
        west, _, _, north = rasterio.warp.transform_bounds(CRS, "EPSG:4326", *flat.bounds)
    place = {"crs": "EPSG:4326", "transform": rasterio.Affine(1e-3, 0, west, 0, -1e-3, north)}
    heights = np.random.default_rng(0).choice([100, 900], (15, 30)).astype("int16")
    write("elevation.tif", heights, **place)
    found = cli.map("kmeans", "flat.tif", "elevation.tif", "-k", 2)
    assert "elevation.tif (resampled)" in found.notes
    warped = np.zeros(land.truth.shape, "int16")
    with rasterio.open("elevation.tif") as source:
        target = {"dst_crs": CRS, "dst_transform": TRANSFORM}
        rasterio.warp.reproject(rasterio.band(source, 1), warped, **target)
    assert (np.array([0, 100, 900])[found.codes] == warped).mean() > 0.99


def test_numbered_bands_take_the_finest_grid(cli, land):
    write("B1.tif", land.pixels[0, ::2, ::2], transform=grid_at(60))
    write("B2.tif", land.pixels[1])
    assert placement(cli.map("kmeans", "B1.tif", "B2.tif").path) == placement("B2.tif")


def test_plain_tiles_join_with_composite(cli, land):
    write("west.tif", land.pixels[:, :, :50])
    write("east.tif", land.pixels[:, :, 46:], transform=cut_at(0, 46))
    cli.fails("kmeans", "east.tif", "west.tif", "-o", "x.tif", saying="--composite")
    whole = cli.map("kmeans", "scene.tif", "-k", 4)
    joined = cli.map("kmeans", "east.tif", "west.tif", "--composite", "-k", 4)
    assert_same(joined.codes, whole.codes)
    assert placement(joined.path) == placement(whole.path)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffCode;New_Code;New_Name\r\n1;5;Open land\r\n2;5;Open land\r\n;;\r\n3;7;Wood\r\n",
        "My legend\n\n code \t new code \t new name\n1\t5\t Open land \n\n2\t5\tOpen land\n3\t7\tWood\n",
        "code;new_code;new_name\n1,0;5,0;Open land\n2,0;5,0;Open land\n3,0;7,0;Wood\n",
    ],
)
def test_recode_tables_as_spreadsheets_save_them(cli, text):
    write("in.tif", np.array([[1, 2, 3]], "uint8"), nodata=0)
    name_classes("in.tif", {1: "Grass", 2: "Crops", 3: "Trees"})
    Path("table.csv").write_bytes(text.encode())
    found = cli.map("recode", "in.tif", "--table", "table.csv")
    assert found.codes.tolist() == [[5, 5, 7]]
    assert class_names(found.path).items() >= {5: "Open land", 7: "Wood"}.items()


@pytest.mark.parametrize("columns", ["X;Y", " Easting ; Northing ", "Lon;Lat"])
def test_points_as_spreadsheets_save_them(cli, columns):
    write("in.tif", np.array([[1, 2, 2]], "uint8"), nodata=0)
    name_classes("in.tif", {1: "Open land", 2: "Wood"})
    x, y = centres([0, 0, 0], [0, 1, 2])
    names = ["Open land", "Wood", "Open land"]
    clean = write_csv("clean.csv", x=x, y=y, Cover=names)
    if "Lon" in columns:
        x, y = rasterio.warp.transform(CRS, "EPSG:4326", x, y)
    rows = [
        f"{a};{b}; {name.upper()} ".replace(".", ",")
        for a, b, name in zip(x, y, names, strict=True)
    ]
    lines = ["\ufeffField visit;;", ";;", f"{columns};Cover", *rows, ";;"]
    Path("saved.csv").write_bytes("\r\n".join(lines).encode())
    found, expected = (
        cli.ok("assess", "in.tif", "--reference", path).stdout.replace(path, "")
        for path in ("saved.csv", clean)
    )
    assert found == expected
