"""Undeclared fill, empty bands and masks of codes."""

import json
from pathlib import Path

import numpy as np
import pytest
import rasterio
from rasterio.enums import ColorInterp
from support.collars import (
    BYTES,
    FRAME,
    HOLES,
    LAND,
    REFLECTANCE,
    SHAPES,
    SIDE,
    cut_up,
    filled,
    left_out,
    shapes,
    unmapped,
)
from support.datasets import DATASETS, OPTICAL_SCENES
from support.rasters import assert_same, landscape, read, tiled, write

import rsclust
from rsclust import KMeans, Reading


def everywhere(cli, pixels, lost, **profile):
    """Require the same lost pixels of one scene, a batch and an array. Gives the runs' notes."""
    one = cli.map("kmeans", write("whole.tif", pixels, **profile), "-k", 4)
    batch = cli.ok("kmeans", cut_up(pixels, **profile), "-k", 4, "--out-dir", "maps")
    python = rsclust.classify("whole.tif" if profile else pixels, KMeans(classes=4))
    for codes in (one.codes, read("maps/mosaic.vrt")[0], np.asarray(python)):
        assert_same(codes, np.where(lost, 0, LAND.truth))
    return one.notes, batch.stderr, " ".join(python.notes)


def test_undeclared_fill_is_masked_and_counted(cli):
    notes = everywhere(cli, filled(REFLECTANCE, SIDE, -9999), SIDE)
    for text in (*notes, "".join(cli.ok("info", "whole.tif")[1:])):
        assert "fill of -9999" in text and f"{SIDE.sum():,} pixels" in text


def test_two_collars_are_both_masked(cli):
    pixels = filled(filled(BYTES, FRAME, 255), np.indices(FRAME.shape)[1] < 3, 0)
    assert "fill of 0 and 255" in everywhere(cli, pixels, FRAME)[0]
    assert_same(unmapped(pixels, Reading(nodata=255)), FRAME)
    assert not unmapped(pixels, Reading(nodata="none")).any()


def test_the_lowest_int64_is_fill(cli):
    everywhere(cli, filled(LAND.pixels, HOLES, np.iinfo("int64").min, "int64"), HOLES)


@pytest.mark.parametrize("opaque", [255, 32767])
def test_an_int16_alpha_band_is_a_mask(cli, opaque):
    pixels = np.concatenate([LAND.pixels[:3], [~HOLES * opaque]]).astype("int16")
    cut_up(pixels)
    for path in (write("whole.tif", pixels), *Path("tiles").iterdir()):
        with rasterio.open(path, "r+") as dataset:
            dataset.colorinterp = [*[ColorInterp.undefined] * 3, ColorInterp.alpha]
    made = cli.map("kmeans", "whole.tif", "-k", 4)
    cli.ok("kmeans", "tiles", "-k", 4, "--out-dir", "maps")
    assert len(made.report["scene"]["bands"]) == 3
    for lost in (made.codes == 0, read("maps/mosaic.vrt")[0] == 0, unmapped("whole.tif")):
        assert_same(lost, HOLES)


@pytest.mark.parametrize(
    ("value", "profile"), [(7, {"nodata": 7}), (-9999, {}), (np.nan, {}), (0, {})]
)
def test_empty_bands_are_left_out_and_named(cli, value, profile):
    pixels = np.insert(LAND.pixels.astype("float32"), [1, 3], value, axis=0)
    for notes in everywhere(cli, pixels, np.zeros_like(SIDE), **profile):
        assert "bands 2, 5" in notes
    again = cli.map("apply", "map1.model.json", write("full.tif", np.nan_to_num(pixels) + 1))
    assert_same(again.codes, LAND.truth)
    assert "bands 2, 5" in again.notes
    cli.ok("kmeans", "tiles", "-k", 4, "--bands", "1-5", "--out-dir", "fewer")
    assert read("fewer/mosaic.vrt").all()


def test_a_band_that_is_empty_in_most_tiles_is_kept_as_in_the_uncut_scene(cli):
    gap = np.ones_like(SIDE)
    gap[:36, :48] = False
    pixels = filled(LAND.pixels, gap, 9, bands=1)
    batch = cli.ok("kmeans", cut_up(pixels, nodata=9), "-k", 4, "--out-dir", "maps")
    assert "holds nothing in band 2" in batch.stderr
    assert (
        len(json.loads(Path("maps/model.json").read_text("utf-8"))["model"]["recipe"]["bands"]) == 4
    )
    cli.fails("apply", "maps/model.json", "tiles/36_48.tif", "-o", "m.tif", saying="in band 2")


@pytest.mark.parametrize("shape", ["frame", "thin", "side", "turned", "wedge"])
@pytest.mark.parametrize(
    ("pixels", "value"),
    [
        *((BYTES, value) for value in (0, 1, 255)),
        *((LAND.pixels, value) for value in (0, 1, 9999, 65535)),
        *((LAND.pixels.astype("int16"), value) for value in (-32768, -3000, -1, 32767)),
        *((REFLECTANCE, value) for value in (-3.4e38, -1, 9999)),
        (BYTES[:1], 0),
        (LAND.pixels[:1], 65535),
    ],
    ids=lambda given: f"{given.dtype}x{len(given)}" if isinstance(given, np.ndarray) else None,
)
def test_a_collar_of_any_shape_and_value_is_found(pixels, value, shape):
    assert_same(unmapped(filled(pixels, SHAPES[shape], value)), SHAPES[shape])


@pytest.mark.parametrize("bands", [slice(None), 2])
@pytest.mark.parametrize("value", [-9999, -32768, -999, -1])
@pytest.mark.parametrize("pixels", [LAND.pixels.astype("int16"), REFLECTANCE], ids=["int", "float"])
def test_holes_are_found_even_in_one_band(pixels, value, bands):
    assert_same(unmapped(filled(pixels, HOLES, value, bands=bands)), HOLES)


SIGNED = (LAND.pixels - LAND.pixels.min(axis=(1, 2), keepdims=True)).astype("int16") - 200
SPECKS = (np.indices(SIDE.shape) % 30 == 9).all(axis=0)


@pytest.mark.parametrize(
    ("pixels", "where", "value", "bands"),
    [
        (REFLECTANCE, SPECKS, -999, 1),
        (REFLECTANCE, HOLES, 65535, 1),
        (SIGNED, HOLES, 9999, 1),
        (SIGNED + 500, HOLES, -99, 1),
        (SIGNED, HOLES, -999, slice(None)),
    ],
    ids=["lone specks", "integer ceiling", "far above", "below zero", "beside negative values"],
)
def test_markers_of_other_shapes_and_distances_are_found(pixels, where, value, bands):
    assert_same(left_out(filled(pixels, where, value, bands=bands)), where)


def test_a_marker_between_the_patches_of_a_large_scene_is_found():
    pixels = (landscape((1100, 1300)).pixels / 1e4).astype("float32")
    pixels[1, 100:110, 100:110] = -999
    assert left_out(pixels).sum() == 100


def test_a_black_hole_between_the_patches_of_a_large_scene_is_found():
    pixels = landscape((1100, 1300)).pixels
    pixels[:, 100:110, 100:110] = 0
    assert left_out(pixels).sum() == 100


def test_one_band_may_have_a_collar_of_the_highest_value():
    assert_same(left_out(filled(LAND.pixels, FRAME, 65535, bands=1)), FRAME)


def test_bands_whose_collars_end_far_apart_lose_each_its_own():
    down, across = np.indices(SIDE.shape)
    collars = np.array([across < 4 + down // 8 % 2 * (3 + 5 * band) for band in range(4)])
    assert_same(left_out(LAND.pixels * ~collars), collars.any(axis=0))


@pytest.mark.parametrize("value", [0, 255])
def test_a_collar_with_a_ragged_edge_is_found(value):
    down, across = np.indices(SIDE.shape)
    collar = across < 20 + down * 7 % 4
    assert_same(left_out(filled(BYTES, collar, value)), collar)


def test_a_collar_is_found_inside_declared_nodata_in_band_files_and_under_a_scale(cli):
    pixels = filled(filled(LAND.pixels, FRAME, 65535), SHAPES["thin"], 9)
    files = [write(f"B{n}.tif", b, nodata=9, scale=1e-4, offset=-0.1) for n, b in enumerate(pixels)]
    assert_same(cli.map("kmeans", *files, "-k", 4).codes == 0, FRAME)


def test_one_date_may_have_a_collar_of_its_own():
    assert_same(unmapped(filled(LAND.pixels, SIDE, 0, bands=slice(2, 4))), SIDE)


def test_a_collar_of_an_odd_value_must_surround_the_scene():
    assert_same(unmapped(filled(BYTES, FRAME, 200)), FRAME)
    assert_same(unmapped(filled(BYTES, SHAPES["turned"], 200)), SHAPES["turned"])
    assert not unmapped(filled(BYTES, SIDE, 200)).any()


@pytest.mark.parametrize("shape", ["holes", "corner", "edge"])
@pytest.mark.parametrize(
    ("pixels", "value"), [(BYTES, 255), (LAND.pixels, 65535), (REFLECTANCE, 1), (LAND.pixels, 1)]
)
def test_saturated_or_flat_ground_stays(pixels, value, shape):
    assert not unmapped(filled(pixels, SHAPES[shape], value)).any()


@pytest.mark.parametrize("slope", [12, -12])
def test_snow_or_dark_water_along_a_whole_side_stays(slope):
    pixels = (BYTES + slope * (30 - np.arange(96)).clip(0)).clip(0, 255).astype("uint8")
    assert np.isin(pixels[:, :, :5], (0, 255)).all()
    assert not unmapped(pixels).any()


def test_minus_9999_among_like_values_stays():
    pixels = LAND.pixels.astype("int16") - 12_500
    assert (pixels == -9999).any()
    assert not unmapped(pixels).any()


def test_an_index_at_its_floor_stays():
    assert not unmapped(filled(LAND.pixels, HOLES, -10_000, "int16", bands=0)).any()


def test_a_band_that_measures_zero_survives_a_black_collar():
    level = np.where(LAND.truth > 2, LAND.pixels[:1], 0)
    assert_same(unmapped(filled(np.concatenate([LAND.pixels, level]), FRAME, 0)), FRAME)


def test_tiles_with_little_or_nothing_but_fill_agree_with_the_uncut_scene(cli):
    lost = SHAPES["turned"] | HOLES
    pixels = filled(BYTES, lost, 255)
    cut_up(pixels, (0, 8, 30, 72), (0, 8, 30, 96))
    cli.ok("kmeans", "tiles", "-k", 4, "--out-dir", "maps")
    assert_same(read("maps/mosaic.vrt")[0], np.where(lost, 0, LAND.truth))
    holed = write("holed.tif", filled(BYTES, HOLES, 255))
    assert_same(cli.map("apply", "maps/model.json", holed).codes == 0, HOLES)


@pytest.mark.parametrize("shape", ["thin", "turned", "wedge"])
def test_a_large_scene_is_searched_in_patches_whatever_its_layout(shape):
    lost = shapes(1100, 1300)[shape]
    pixels = filled(landscape(lost.shape).pixels, lost, 65535)
    pixels = np.concatenate([pixels, np.zeros_like(pixels[:1])])
    for imagery in (write("strips.tif", pixels), write("tiled.tif", pixels, **tiled(256))):
        assert_same(unmapped(imagery), lost)


def test_a_band_with_data_between_the_patches_is_not_empty():
    pixels = landscape((1100, 1300)).pixels.astype("float32")
    pixels[1, :100] = pixels[1, 130:] = np.nan
    assert (~unmapped(pixels)).sum() == 30 * 1300


def test_nodata_takes_several_values_which_the_model_remembers(cli):
    lost = HOLES | SHAPES["corner"]
    scene = write("in.tif", filled(filled(LAND.pixels, HOLES, 77), SHAPES["corner"], 88))
    made = cli.map("kmeans", scene, "-k", 4, "--nodata", "77,88")
    assert_same(made.codes == 0, lost)
    assert_same(cli.map("apply", made.model_path, scene).codes == 0, lost)
    assert cli.map("kmeans", scene, "-k", 4, "--nodata", 77).model["recipe"]["nodata"] == 77


def test_mask_keep_picks_codes_even_the_declared_nodata(cli, land):
    mask = write("fmask.tif", land.truth - 1, nodata=0)
    made = cli.map("kmeans", "scene.tif", "-k", 2, "--mask", mask, "--mask-keep", "0,2")
    assert_same(made.codes > 0, np.isin(land.truth, (1, 3)))
    cli.fails("kmeans", "scene.tif", "--mask-keep", 1, "-o", "m.tif", saying="needs --mask")


@pytest.mark.parametrize("value", [-9999, -32768, 0, "largest"])
@pytest.mark.parametrize("name", OPTICAL_SCENES)
def test_real_scenes_give_the_map_of_the_masked_collar(cli, real_data, name, value):
    pixels = np.concatenate([read(path) for path in DATASETS[name].inputs])
    if value == "largest":
        value = (np.finfo if pixels.dtype.kind == "f" else np.iinfo)(pixels.dtype).max
    elif value < 0 and pixels.dtype.kind == "u":
        pixels = pixels.astype("int16")
    pixels = np.pad(pixels, ((0, 0), (9, 9), (9, 9)), constant_values=value)
    found = cli.map("kmeans", write("bare.tif", pixels), "-k", 4)
    inside = write("inside.tif", np.uint8((pixels != value).any(0) & (pixels > -9999).all(0)))
    declared = cli.map("kmeans", "bare.tif", "-k", 4, "--mask", inside, "--no-fill-search")
    assert_same(found.codes, declared.codes)
    assert found.codes.any() and not found.codes[:9].any()


@pytest.mark.parametrize(
    "pattern",
    [
        "scenes/*/image.tif",
        "change/*/[ab]*.tif",
        "landslide*/images/*.tif",
        "*/sen2.tif",
        "*/leipzig_raster.tif",
        "*/indian_pines_corrected.tif",
        "*/olinda.img",
    ],
)
def test_real_scenes_without_a_collar_lose_nothing(real_data, pattern):
    paths = list(real_data.glob(pattern))
    assert paths
    for path in paths:
        assert not unmapped(path).any(), path


def test_the_reported_inputs(cli, real_data):
    def trained(method, folder, name):
        folder = real_data / "failing-inputs" / folder
        return cli.map(method, folder / name, "--training", folder / "t.geojson")

    assert "1,296 pixels" in trained("tssfc", "undeclared-9999", "ee.tif").notes
    classes = trained("maxlik", "white-collar", "ortho.tif").report["classes"]
    areas = {entry["name"]: entry["area_ha"] for entry in classes}
    assert (areas["crop"], areas["forest"]) == pytest.approx((6.12, 10.20), abs=0.01)
    made = cli.map("kmeans", real_data / "failing-inputs/empty-bands/enmap.tif", "-k", 3)
    assert made.codes.all() and "bands 11, 12, 13" in made.notes
