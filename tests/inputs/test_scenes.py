"""Awkward but ordinary scenes: nodata, bands, placement, and models applied to other imagery."""

import re
from pathlib import Path

import numpy as np
import pytest
import rasterio
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.warp import transform_bounds
from support.rasters import TRANSFORM, assert_same, class_names, cut_at, landscape, placement, write

NAMES = ["blue", "green", "red", "nir"]
GAP = np.s_[10:20, 5:45]


def four_classes(cli, *words):
    return cli.map("kmeans", *words, "-k", 4)


def with_gap(truth):
    expected = truth.copy()
    expected[GAP] = 0
    return expected


@pytest.mark.parametrize(
    ("dtype", "fill", "nodata"),
    [
        ("float32", np.nan, None),
        ("float32", np.nan, np.nan),
        ("float32", np.nan, -9999),
        ("float32", np.inf, None),
        ("float64", -np.inf, -9999),
        ("float32", -3.4028235e38, float(np.finfo("float32").min)),
        ("float64", -3.4028235e38, None),
        ("float32", -9.223372036854776e18, -9.223372036854776e18),
        ("int16", -9999, -9999),
    ],
)
def test_a_gap_in_one_band_is_masked_and_counted(cli, land, dtype, fill, nodata):
    pixels = land.pixels.astype(dtype)
    pixels[2][GAP] = fill
    made = four_classes(cli, write("gap.tif", pixels, nodata=nodata))
    assert_same(made.codes, with_gap(land.truth))
    assert sum(made.report["scene"]["left_out"].values()) == 400
    assert_same(four_classes(cli, "gap.tif", "--bands", "1-2,4").codes, land.truth)


def test_band_files_of_different_types_and_nodata(cli, land):
    first, second = land.pixels[0].astype("int16"), land.pixels[1:].astype("float32")
    first[10:15, 5:45], second[1, 15:20, 5:45] = -1, 1e6
    files = write("a.tif", first, nodata=-1), write("b.tif", second, nodata=1e6)
    assert_same(four_classes(cli, *files).codes, with_gap(land.truth))


def test_undeclared_zero_collar(cli, land):
    land.pixels[:, *GAP] = 0
    made = four_classes(cli, write("collar.tif", land.pixels))
    assert_same(made.codes, with_gap(land.truth))
    assert "400" in made.notes and "--no-fill-search" in made.notes
    kept = four_classes(cli, "collar.tif", "--nodata", "none")
    assert kept.codes.all() and cli.map("apply", kept.model_path, "collar.tif").codes.all()
    assert four_classes(cli, write("lone.tif", land.pixels[0])).codes.all()


def test_background_option(cli, land):
    land.pixels[:, *GAP] = 77
    made = four_classes(cli, write("gap.tif", land.pixels), "--background", 77)
    assert_same(made.codes, with_gap(land.truth))


def test_near_infrared_tagged_alpha_is_data_and_true_alpha_is_a_mask(cli, land):
    pixels = (land.pixels // 20).astype("uint8")
    pixels[3][GAP] = 0
    made = four_classes(cli, write("nir.tif", pixels, photometric="RGB", alpha="YES"))
    assert made.codes.all() and made.centres.shape == (4, 4)
    pixels[3][pixels[3] > 0] = 255
    made = four_classes(cli, write("alpha.tif", pixels, photometric="RGB", alpha="YES"))
    assert_same(made.codes, with_gap(land.truth))
    assert made.centres.shape == (4, 3)


@pytest.mark.parametrize("scaling", ["auto", "standard"])
def test_constant_and_repeated_bands_are_named(cli, land, scaling):
    pixels = np.concatenate([land.pixels, np.full_like(land.pixels[:1], 5), land.pixels[:1]])
    scene = write("odd.tif", pixels, names=[*NAMES, "flat", "twin"])
    made = four_classes(cli, scene, "--scaling", scaling)
    assert_same(made.codes, land.truth)
    assert "flat" in made.notes and "twin" in made.notes


@pytest.mark.parametrize("method", ["kmeans", "fuzzy-kmeans", "isodata"])
@pytest.mark.parametrize(("values", "classes"), [(1, 5), (2, 5), (2, 4), (3, 5)])
def test_fewer_distinct_values_than_classes(cli, land, method, values, classes):
    codes = land.truth.clip(1, values)
    made = cli.map(method, write("few.tif", codes * 10), "-k", classes)
    assert_same(made.codes, codes)
    assert "distinct" in made.notes


def test_a_sample_smaller_than_k_is_not_blamed_on_the_pixels(cli, land):
    result = cli("kmeans", "scene.tif", "-k", 8, "--sample-size", 3, "-o", "map.tif")
    assert "--sample-size" in result.stderr


def test_band_files_give_the_map_of_one_file(cli):
    pixels = landscape(noise=250).pixels
    files = [write(f"B{number}.tif", band) for number, band in enumerate(pixels, 1)]
    assert_same(four_classes(cli, *files).codes, four_classes(cli, write("all.tif", pixels)).codes)


def test_bands_by_number_range_and_name(cli, land):
    write("named.tif", land.pixels, names=["B02", "B03", "B04", "nir"])
    made = four_classes(cli, "named.tif", "--bands", "NIR,b2,2-3")
    assert made.report["scene"]["bands"] == ["nir", "B02", "B03", "B04"]
    assert made.centres[0] == pytest.approx(land.pixels[[3, 0, 1, 2]][:, land.truth == 1].mean(1))


def test_a_band_in_other_units_is_standardised(cli, land):
    index = np.stack([land.truth / 10, land.truth / 7]).astype("float32")
    noise = np.random.default_rng(0).normal(900, 50, land.truth.shape).astype("float32")
    files = write("index.tif", index), write("noise.tif", noise)
    assert four_classes(cli, *files).report["fit"]["scaling"].startswith("standard")
    assert four_classes(cli, *files, "--scaling=none").report["fit"]["scaling"].startswith("none")
    assert four_classes(cli, "scene.tif").report["fit"]["scaling"].startswith("none")


def test_a_band_of_categories_is_refused(cli, land):
    write("cover.tif", land.truth, palette={1: (255, 0, 0), 2: (0, 255, 0)})
    cli.fails("kmeans", "scene.tif", "cover.tif", "-o", "x.tif", saying="cover.tif")


def test_bands_are_never_stacked_by_row_and_column(cli, land):
    write("far.tif", land.pixels, transform=cut_at(5000, 5000))
    cli.fails("kmeans", "scene.tif", "far.tif", "-o", "x.tif", saying="far.tif")


def test_an_offset_in_the_metadata_is_removed(cli):
    pixels = landscape(noise=250).pixels
    plain = four_classes(cli, write("plain.tif", pixels, scale=1e-4))
    write("shifted.tif", pixels + 1000, scale=1e-4, offset=-0.1)
    assert_same(four_classes(cli, "shifted.tif").codes, plain.codes)
    assert_same(cli.map("apply", plain.model_path, "shifted.tif").codes, plain.codes)


def test_envi_in_capitals_and_big_endian(cli, land):
    land.pixels[:, *GAP] = 9
    write("scene.dat", land.pixels.byteswap(), driver="ENVI", nodata=9)
    Path("scene.dat.aux.xml").unlink(missing_ok=True)
    header = Path("scene.hdr").read_text("utf-8").replace("byte order = 0", "byte order = 1")
    Path("scene.hdr").write_text(re.sub(r"(?m)^[a-z ]+=", lambda key: key[0].upper(), header))
    assert_same(four_classes(cli, "scene.dat").codes, with_gap(land.truth))


def test_a_model_finds_named_bands_in_any_order(cli, land):
    model = four_classes(cli, write("named.tif", land.pixels, names=NAMES)).model_path
    write("turned.tif", land.pixels[::-1], names=NAMES[::-1])
    assert_same(cli.map("apply", model, "turned.tif").codes, land.truth)
    write("lacking.tif", land.pixels, names=[*NAMES[:3], "swir1"])
    cli.fails("apply", model, "lacking.tif", "-o", "x.tif", saying=["lacking.tif", "nir"])
    write("three.tif", land.pixels[:3])
    cli.fails("apply", model, "three.tif", "-o", "x.tif", saying="three.tif")


def test_a_model_remembers_its_choice_of_bands(cli, land):
    made = four_classes(cli, "scene.tif", "--bands", "4,2")
    assert_same(cli.map("apply", made.model_path, "scene.tif").codes, made.codes)


def test_a_model_refuses_other_units(cli, land):
    model = four_classes(cli, "scene.tif").model_path
    write("reflectance.tif", land.pixels / 10_000)
    cli.fails("apply", model, "reflectance.tif", "-o", "x.tif", saying=["reflectance.tif", "units"])
    cli.fails("kmeans", "reflectance.tif", "--start", model, "-o", "x.tif", saying="units")


def test_a_tile_that_lacks_classes_keeps_the_labels_of_the_whole(cli, land):
    model = four_classes(cli, "scene.tif", "--scaling", "standard").model_path
    made = cli.map("apply", model, write("tile.tif", land.pixels[:, :12, :24]))
    assert_same(made.codes, land.truth[:12, :24])
    assert len(made.report["classes"]) == 4


def test_300_classes_take_a_wider_type(cli, land):
    made = cli.map("kmeans", "scene.tif", "-k", 300, "--restarts", 1)
    assert made.codes.dtype == "uint16"
    assert set(made.codes.flat) == set(class_names(made.path)) == set(range(1, 301))


def test_no_stale_overview_survives_an_overwrite(cli, land):
    path = four_classes(cli, "scene.tif").path
    with rasterio.Env(TIFF_USE_OVR=True), rasterio.open(path, "r+") as dataset:
        dataset.build_overviews([2])
    assert Path(f"{path}.ovr").exists()
    cli.map("kmeans", "scene.tif", "-k", 2, "--overwrite", output=path)
    with rasterio.open(path) as dataset:
        assert set(dataset.read(1, out_shape=(36, 48)).flat) == set(class_names(path)) == {1, 2}


CORNERS = [GroundControlPoint(r, c, *(TRANSFORM * (c, r))) for r in (0, 72) for c in (0, 96)]


@pytest.mark.parametrize(
    ("profile", "hectares"),
    [
        ({"transform": TRANSFORM * Affine.rotation(25)}, 622.08),
        ({"transform": TRANSFORM * Affine.scale(1, -1)}, 622.08),
        ({"crs": "EPSG:2264", "transform": Affine(100, 0, 2e6, 0, -100, 7e5)}, 642.15),
        ({"transform": None, "gcps": CORNERS}, 622.08),
        ({"crs": None}, None),
        ({"crs": None, "transform": None}, None),
    ],
    ids=["rotated", "south up", "feet", "control points", "no crs", "unplaced"],
)
def test_the_map_is_placed_like_the_scene(cli, land, profile, hectares):
    made = four_classes(cli, write("placed.tif", land.pixels, **profile))
    assert placement(made.path) == placement("placed.tif")
    areas = [entry["area_ha"] for entry in made.report["classes"]]
    if hectares:
        assert sum(areas) == pytest.approx(hectares, rel=1e-3)
    else:
        assert areas == [None] * 4


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857"])
def test_areas_are_ground_hectares(cli, land, crs):
    with rasterio.open("scene.tif") as dataset:
        bounds = transform_bounds(dataset.crs, crs, *dataset.bounds)
    transform = rasterio.transform.from_bounds(*bounds, 96, 72)
    made = four_classes(cli, write("twin.tif", land.pixels, crs=crs, transform=transform))
    assert sum(entry["area_ha"] for entry in made.report["classes"]) == pytest.approx(622, rel=0.01)


@pytest.mark.parametrize(
    "name", ["RGB.byte.rpc.vrt", "RGB.byte.gcp.vrt", "rotated.tif", "goes.tif"]
)
def test_real_files_keep_their_placement(cli, real_data, name):
    scene = real_data / "awkward-rasterio" / name
    assert placement(four_classes(cli, scene).path) == placement(scene)


def test_info_describes_a_scene(cli, land):
    found = cli.ok("info", write("named.tif", land.pixels, names=NAMES), "--json").json
    assert (found["height"], found["width"], found["valid_share"]) == (72, 96, 1)
    assert "32633" in found["crs"]
    assert [(band["name"], band["low"], band["high"]) for band in found["bands"]] == [
        (name, plane.min(), plane.max()) for name, plane in zip(NAMES, land.pixels, strict=True)
    ]


def test_info_describes_a_map(cli, land):
    assert "cluster 4" in cli.ok("info", four_classes(cli, "scene.tif").path).stdout
