"""Ground that holds the values of fill, and fill that has no one value."""

import numpy as np
import pytest
from support.collars import (
    BYTES,
    FRAME,
    HOLES,
    LAND,
    SHAPES,
    SIDE,
    cut_up,
    filled,
    left_out,
    shapes,
    stretched,
    unmapped,
)
from support.rasters import assert_same, class_names, landscape, read, tiled, write

DOWN, ACROSS = np.indices(SIDE.shape)
NONE = np.zeros_like(SIDE)


def with_lake_and_cloud(height=72, width=96):
    """8 bits, in which the ground shades into 0 in the middle and into 255 beside it."""
    down, across = np.indices((height, width))
    shade = [
        (np.hypot(down / height - 0.5, across / width - middle) * 12 - 0.8).clip(0, 1)
        for middle in (0.5, 0.75)
    ]
    ground = landscape((height, width)).pixels // 20
    return (255 - (255 - ground * shade[0]) * shade[1]).astype("uint8")


CLIPPED = with_lake_and_cloud()


@pytest.mark.parametrize("bands", [1, 4])
@pytest.mark.parametrize("shape", ["frame", "thin", "side", "turned", "wedge"])
@pytest.mark.parametrize("value", [0, 255])
def test_water_and_cloud_of_a_collars_own_value_stay(value, shape, bands):
    assert (value == CLIPPED).all(axis=0).sum() > 50
    assert_same(left_out(filled(CLIPPED[:bands], SHAPES[shape], value)), SHAPES[shape])


def test_a_pond_too_small_to_be_sampled_stays_beside_a_black_collar():
    collar = shapes(600, 600)["side"]
    pixels = filled(landscape(collar.shape).pixels, collar, 0)[:1]
    pixels[:, 300:302, 300:303] = [0, 0, 3]
    assert_same(left_out(pixels), collar)


def test_a_ragged_shore_stays_where_lakes_inland_hold_its_value():
    water = (ACROSS < 20 + DOWN * 7 % 4) | (np.hypot(DOWN - 36, ACROSS - 60) < 9)
    assert not left_out(filled(BYTES, water, 255)).any()


def test_a_lake_that_touches_a_straight_collar_stays():
    collar = ACROSS < 47
    assert_same(left_out(filled(CLIPPED, collar, 0)), collar)


@pytest.mark.parametrize("value", [0, 255])
def test_tiles_keep_the_lake_on_their_seams_and_lose_the_collar(cli, value):
    collar = ACROSS < 14
    tiles = cut_up(filled(CLIPPED, collar, value), (0, 36, 72), (0, 10, 30, 72, 96))
    run = cli.ok("kmeans", tiles, "-k", 4, "--out-dir", "maps")
    assert_same(read("maps/mosaic.vrt")[0] == 0, collar)
    assert "holes" not in run.stderr


def test_a_large_scene_keeps_its_lake_whatever_the_layout_blocks_and_threads(cli):
    collar = shapes(1500, 1500)["turned"]
    pixels = filled(with_lake_and_cloud(1500, 1500), collar, 0)
    first = cli.map("kmeans", write("strips.tif", pixels), "-k", 4, "--threads", 1)
    scene = write("tiled.tif", pixels, **tiled(256))
    assert_same(first.codes == 0, collar)
    assert_same(cli.map("kmeans", scene, "-k", 4, "--block-size", 200).codes, first.codes)


HEIGHTS = LAND.pixels[0] // 20
TERRAIN = {
    "cliff": [HEIGHTS * ~SIDE],
    "shore and slope": [(ACROSS - 20).clip(0) * 3, np.where(SIDE, 0, HEIGHTS % 9)],
    "tree cover": [np.where(LAND.truth > 2, HEIGHTS // 3, 0)],
}


@pytest.mark.parametrize("profile", [{}, {"nodata": -9999}], ids=["undeclared", "declared"])
@pytest.mark.parametrize("collar", [NONE, FRAME], ids=["bare", "collar"])
@pytest.mark.parametrize("name", TERRAIN)
def test_the_zeros_of_terrain_stay(name, collar, profile):
    pixels = filled(np.concatenate([LAND.pixels, TERRAIN[name]]), collar, 0, "int16")
    assert_same(unmapped(write("stack.tif", pixels, **profile)), collar)


def test_the_sea_of_an_elevation_file_beside_imagery_stays():
    files = [write("image.tif", LAND.pixels), write("dem.tif", np.int16(TERRAIN["cliff"]))]
    assert not unmapped(files).any()


@pytest.mark.parametrize("inland", [ACROSS - 20, 30 - np.hypot(DOWN - 36, ACROSS - 48)])
def test_the_sea_of_a_lone_elevation_model_stays(inland):
    assert not left_out((inland * HEIGHTS / 50).clip(0).astype("float32")[None]).any()


@pytest.mark.parametrize("bands", [slice(None), 1])
@pytest.mark.parametrize("value", [-1, -99, 9999])
@pytest.mark.parametrize("lowest", [-200, 0, 300])
def test_a_few_pixels_that_look_like_markers_stay(lowest, value, bands):
    pixels = (LAND.pixels - LAND.pixels.min()).astype("int16") + lowest
    assert not left_out(
        filled(pixels, (DOWN % 30 == 9) & (ACROSS % 40 == 9), value, bands=bands)
    ).any()


def test_stripes_with_ragged_edges_are_left_out_with_a_warning(cli):
    stripes = np.array([(DOWN + ACROSS // 8 + shift) % 24 < 5 for shift in (0, 1, 2, 2)])
    made = cli.map("kmeans", write("in.tif", LAND.pixels * ~stripes), "-k", 4, "--quiet")
    lost = stripes.any(axis=0)
    assert_same(made.codes == 0, lost)
    assert f"Warning: {0.09 * lost.sum():,.2f} ha" in made.notes


@pytest.mark.parametrize("value", [0, -9999])
def test_holes_are_a_warning_and_a_collar_is_a_note(cli, value):
    def notes(where, **profile):
        scene = write("in.tif", filled(LAND.pixels, where, value, "int16"), **profile)
        return cli.map("kmeans", scene, "-k", 4).notes

    assert "Warning" not in notes(FRAME)
    for where in (HOLES, HOLES | FRAME):
        assert f"Warning: {0.09 * HOLES.sum():.2f} ha" in notes(where)
    assert f"Warning: {HOLES.sum()} pixels" in notes(HOLES, crs=None)


@pytest.mark.parametrize("collar", [NONE, FRAME], ids=["bare", "collar"])
def test_the_fill_that_a_model_holds_deletes_no_ground(cli, collar):
    made = cli.map("kmeans", write("fit.tif", filled(BYTES, FRAME, 0)), "-k", 4)
    assert all(band["fill"] == [0] for band in made.model["recipe"]["bands"])
    for pixels in (CLIPPED, stretched(BYTES), filled(BYTES, SIDE, 0, bands=3)):
        scene = write("in.tif", filled(pixels, collar, 0))
        assert_same(cli.map("apply", made.model_path, scene, "--allow-poor-fit").codes == 0, collar)


@pytest.mark.parametrize("value", [0, 255])
def test_a_collar_that_jpeg_has_blurred_is_named(cli, value):
    def notes(pixels, **profile):
        return cli.map("kmeans", write("in.tif", pixels[:3], **profile), "-k", 4, "--quiet").notes

    pixels = filled(BYTES, FRAME, value)
    assert "JPEG" in notes(pixels, compress="jpeg")
    assert "JPEG" not in notes(pixels) + notes(CLIPPED, compress="jpeg")
    assert "JPEG" not in notes(filled(BYTES, SIDE, abs(value - 5)))


@pytest.mark.parametrize(
    ("where", "decibels", "warned"),
    [(ACROSS < 6, -42, True), (SIDE, -27, False), (HOLES, -42, False)],
)
def test_radar_border_noise_is_named_and_calm_water_is_not(cli, where, decibels, warned):
    pixels = np.where(where, decibels, -10) + (LAND.pixels[:2] % 7 - 3.0)
    scene = write("in.tif", pixels.astype("float32"), names=["VV", "VH"])
    assert ("border noise" in cli.map("kmeans", scene, "-k", 2, "--quiet").notes) == warned


@pytest.mark.parametrize(
    ("band", "is_empty"),
    [
        *((NONE + value, True) for value in (0, 255, -9999, np.nan)),
        *((NONE + value, False) for value in (1, 7)),
        ((DOWN + ACROSS == 0) * 1, False),
        (HOLES * 40, False),
    ],
)
def test_only_a_band_of_nothing_but_fill_is_empty(cli, band, is_empty):
    scene = write("in.tif", np.concatenate([LAND.pixels, [band]]).astype("float32"))
    made = cli.map("kmeans", scene, "-k", 4)
    assert made.codes.all() and len(made.model["recipe"]["bands"]) == 5 - is_empty


@pytest.mark.parametrize(
    ("codes", "shape", "is_collar"),
    [
        *((LAND.truth, shape, True) for shape in ("frame", "thin", "side", "turned")),
        *((LAND.truth, shape, False) for shape in ("holes", "corner", "edge")),
        (0 * LAND.truth, "frame", False),
    ],
)
def test_255_in_a_class_map_is_fill_only_in_a_collar(cli, codes, shape, is_collar):
    scene = write("m.tif", np.where(SHAPES[shape], 255, codes))
    assert (255 not in class_names(cli.map("smooth", scene, "--majority", 3).path)) == is_collar


@pytest.mark.parametrize("size", [(72, 96), (1500, 1500)])
def test_a_black_hole_is_left_out_of_a_scene_with_deep_shadows(size):
    pixels = (landscape(size).pixels // 20).astype("uint8")
    pixels[:, ::7, ::5] = 2
    down, across = np.indices(size) / np.array(size)[:, None, None]
    hole = (abs(down - 0.4) < 0.2) & (abs(across - 0.3) < 0.2)
    assert_same(left_out(filled(pixels, hole, 0)), hole)


@pytest.mark.parametrize("shape", ["frame", "side", "wedge"])
def test_stretched_imagery_may_have_a_collar_that_the_terrain_beside_it_lacks(shape):
    pixels = np.concatenate([filled(CLIPPED, SHAPES[shape], 0), TERRAIN["tree cover"]])
    assert_same(left_out(pixels), SHAPES[shape])


@pytest.mark.parametrize(("shape", "value"), [("side", 0), ("wedge", 0), ("frame", 255)])
def test_a_photo_may_have_a_collar_that_elevation_and_slope_lack(shape, value):
    photo = filled(CLIPPED[:3], SHAPES[shape], value)
    assert_same(left_out(np.concatenate([photo, TERRAIN["shore and slope"]])), SHAPES[shape])


def test_a_layer_that_is_zero_around_a_straight_sided_area_stays():
    assert not left_out(np.concatenate([LAND.pixels, [(HEIGHTS % 9) * ~FRAME]])).any()


def test_ragged_stripes_are_left_out_of_a_scene_with_deep_shadows():
    stripes = np.array([(DOWN + ACROSS // 8 + shift) % 24 < 6 for shift in range(3)])
    lost = left_out(filled(BYTES[:3], (DOWN % 7 == 0) & (ACROSS % 5 == 0), 2) * ~stripes)
    assert lost[stripes.all(axis=0)].all() and not lost[~stripes.any(axis=0)].any()
