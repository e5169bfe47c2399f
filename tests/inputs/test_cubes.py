"""Tiles on many dates give the map of the whole scene, as one map or as a map a tile."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
from rasterio.vrt import WarpedVRT
from support import products
from support.cubes import season
from support.rasters import assert_same, cut_at, read, write
from support.tiles import agreement, mosaic, records, report, rewritten, stamps, statuses

import rsclust
from rsclust.core.dates import date_in
from rsclust.core.grid import Grid
from rsclust.scenes.grids import by_ground

TILES = ["r0c0.tif", "r0c1.tif", "r1c0.tif", "r1c1.tif"]
NAMES = [
    "{tile}_{band}_{day}.tif",
    "{band}_{day:%Y%m%d}_{tile}.tif",
    "{tile}/{day}/{band}.tif",
    "{day:%Y/%m/%d}/{tile}_{band}.tif",
    "{band}/{tile}_{band}_{day:%Y_%j}.tif",
]


@pytest.fixture
def year():
    return season()


@pytest.mark.parametrize("period", [[], ["--period", "month"]], ids=["dates", "months"])
@pytest.mark.parametrize("name", NAMES)
def test_band_files_of_tiles_give_the_whole_scenes_map(cli, year, name, period):
    whole = cli.map("kmeans", *year.whole(), "-k", 4, "--context", 3, *period)
    files = year.cut(name=name)
    Path("files.txt").write_text("\n".join(map(str, files)))
    for given in (["cube"], files[::-1], ["files.txt"]):
        assert_same(cli.map("kmeans", *given, "-k", 4, "--context", 3, *period).codes, whole.codes)
    cli.ok("apply", whole.model_path, "cube", "--out-dir", "maps")
    assert list(records()) == TILES
    assert_same(mosaic()[0], whole.codes)


@pytest.mark.parametrize("period", [[], ["--period", "month"]], ids=["dates", "months"])
def test_a_batch_fits_one_model_with_one_timeline(cli, year, period):
    year.cut(only=lambda tile, n: (tile, n) not in {("r0c0", 0), ("r0c0", 1), ("r1c1", 7)})
    said = cli.ok("kmeans", "cube", "-k", 4, "--out-dir", "maps", *period).stderr
    assert "A cube of 4 tiles on 8 dates" in said and statuses() == dict.fromkeys(TILES, "done")
    series = rsclust.load_model("maps/model.json").recipe.series
    assert list(series.dates) == year.days and [b.name for b in series.bands] == ["EVI", "NDVI"]
    assert_same(mosaic()[0], cli.map("apply", "maps/model.json", "cube").codes)
    assert agreement(mosaic()[0], year.truth) > 0.9


def test_a_date_that_a_tile_lacks_is_a_gap_there(cli, year):
    year.cut(only=lambda tile, n: (tile, n) != ("r0c1", 3))
    year.clouds[3, :24, 36:] = True
    assert_same(*(cli.map("kmeans", *given, "-k", 4).codes for given in (["cube"], year.whole())))


def test_tiles_of_one_band_are_a_series_only_when_asked(cli, year):
    year.cut()
    files = sorted(Path("cube").glob("*NDVI*"))
    cli.ok("kmeans", *files, "-k", 4, "--out-dir", "alone")
    assert len(records("alone")) == len(files)
    said = cli.ok("kmeans", *files, "-k", 4, "--period", "month", "--out-dir", "maps").stderr
    assert list(records()) == [name.replace(".", "_NDVI.") for name in TILES]
    assert "by position" not in said
    assert_same(mosaic()[0], cli.map("apply", "maps/model.json", *files).codes)


def test_dates_none_maps_each_band_file_alone(cli, year):
    files = year.cut(only=lambda tile, n: tile == "r0c0")
    cli.ok("kmeans", "cube", "-k", 4, "--dates", "none", "--out-dir", "maps")
    assert len(records()) == len(files)


def test_band_files_of_one_date_are_a_mosaic_or_a_map_a_tile(cli, year):
    year.cut(only=lambda tile, n: n == 0)
    whole = cli.map("kmeans", year.whole()[0], "-k", 4)
    assert_same(cli.map("kmeans", "cube", "-k", 4).codes, whole.codes)
    year.cut(only=lambda tile, n: n == 1)
    cli.ok("apply", whole.model_path, "cube", "--out-dir", "maps")
    assert len(records()) == 8
    assert_same(read("maps/r0c1_2023-04-03.tif")[0], whole.codes[:24, 36:])


def test_a_composite_of_band_files_keeps_the_bands_apart_and_names_its_dates(cli, year):
    year.cut()
    found, whole = (cli.map("kmeans", *g, "-k", 4, "--composite") for g in (["cube"], year.whole()))
    assert_same(found.codes, whole.codes)
    assert "--composite joined 8 dates" in found.notes


def test_a_tile_in_another_crs_joins_the_map(cli, year):
    for path in year.cut():
        if "r1c1" in path.name:
            with rasterio.open(path) as file, WarpedVRT(file, crs="EPSG:32634") as warped:
                pixels, transform = warped.read(), warped.transform
            write(path, pixels, crs="EPSG:32634", transform=transform, nodata=0)
    whole = cli.map("kmeans", *year.whole(), "-k", 4)
    joined = cli.map("apply", whole.model_path, "cube")
    with rasterio.open(joined.path) as file:
        top, left = file.index(*cut_at(0.5, 0.5) * (0, 0))
    codes = joined.codes[top : top + 48, left : left + 72]
    assert_same(codes[:24, :36], whole.codes[:24, :36])
    assert np.mean(codes[24:, 36:] == whole.codes[24:, 36:]) > 0.85
    cli.ok("apply", whole.model_path, "cube", "--out-dir", "maps")
    assert statuses() == dict.fromkeys(TILES, "done")


def test_an_undated_file_joins_only_if_it_is_named(cli, year):
    year.cut()
    dem = write("cube/dem.tif", np.indices(year.truth.shape)[0].astype("uint16") + 100)
    found = cli.map("kmeans", "cube", "-k", 4)
    assert "Left out as no date of the cube: dem.tif" in found.notes
    assert_same(found.codes, cli.map("kmeans", *year.whole(), "-k", 4).codes)
    whole = cli.map("kmeans", *year.whole(), dem, "-k", 4)
    assert_same(cli.map("kmeans", "cube", dem, "-k", 4).codes, whole.codes)
    cli.ok("apply", whole.model_path, "cube", dem, "--out-dir", "maps")
    assert_same(mosaic()[0], whole.codes)


def test_a_missing_band_file_is_named(cli, year):
    year.cut()
    Path("cube/r1c0_EVI_2023-05-05.tif").unlink()
    cli.fails("kmeans", "cube", "-o", "map.tif", saying=["2023-05-05", "the same bands"])
    assert cli("kmeans", "cube", "-k", 4, "--out-dir", "maps").status == 1
    assert statuses() == dict.fromkeys(TILES, "done") | {"r1c0.tif": "failed"}
    rows = cli.ok("info", "cube", "--json").json["tiles"]
    assert {row["tile"]: row["incomplete"] for row in rows if row["incomplete"]} == {
        "r1c0": "2023-05-05"
    }


def test_a_new_date_redoes_only_the_tiles_that_it_touches(cli, year):
    year.cut(only=lambda tile, n: n != 4)
    words = ("kmeans", "cube", "-k", 4, "--period", "month", "--out-dir", "maps", "--resume")
    cli.ok(*words)
    before = stamps()
    cli.ok(*words)
    assert not rewritten(before)
    year.cut(only=lambda tile, n: (tile, n) == ("r1c0", 4))
    cli.ok(*words)
    assert rewritten(before) == {"r1c0.tif"}
    assert_same(mosaic()[0], cli.map("apply", "maps/model.json", "cube").codes)


@pytest.mark.parametrize("period", [[], ["--period", "month"]], ids=["dates", "months"])
def test_a_new_date_that_the_model_has_no_step_for_is_a_warning(cli, year, period):
    year.cut(only=lambda tile, n: n < 6)
    words = ("kmeans", "cube", "-k", 4, *period, "--out-dir", "maps", "--resume", "--quiet")
    assert not cli.ok(*words).stderr
    year.cut(only=lambda tile, n: n == 7)
    assert "2023-07-24" in (said := cli.ok(*words).stderr) and "--overwrite" in said


def test_a_tile_keeps_its_map_when_new_dates_are_named_otherwise(cli, year):
    year.cut(name="S2A_{tile}_{band}_{day}.tif", only=lambda tile, n: n != 4)
    words = ("kmeans", "cube", "-k", 4, "--period", "month", "--out-dir", "maps", "--resume")
    cli.ok(*words)
    year.cut(name="S2B_{tile}_{band}_{day}.tif", only=lambda tile, n: n == 4)
    cli.ok(*words)
    assert list(records()) == [f"S2A_{name}" for name in TILES] and report()["written"] == 4


def test_info_lists_tiles_dates_bands_and_gaps(cli, year, monkeypatch):
    year.cut(only=lambda tile, n: (tile, n) != ("r0c1", 3))
    small = cli.ok("info", "cube", "--json").json
    monkeypatch.setattr("rsclust.operations.info._MOST_OPENED", 10)
    large = cli.ok("info", "cube", "--json").json
    assert (large["kind"], large["date_bands"]) == ("cube", "EVI, NDVI")
    for found in (small, large):
        assert found["dates"] == ", ".join(map(str, year.days)) and found["gaps"] == 1
        missing = {row["tile"]: row["missing"] for row in found["tiles"]}
        assert missing == dict.fromkeys(["r0c0", "r1c0", "r1c1"]) | {"r0c1": "2023-05-21"}


def test_a_cube_past_the_limit_is_refused_before_a_file_is_opened(cli, monkeypatch):
    Path("cube").mkdir()
    for day in season().days:
        Path(f"cube/a_{day}.tif").touch()
    monkeypatch.setattr("rsclust.scenes.request.MAX_SCENE_INPUTS", 7)
    cli.fails("kmeans", "cube", "-o", "map.tif", saying="at most 7 files")
    monkeypatch.setattr("rsclust.readers.tiles.MAX_BATCH_INPUTS", 7)
    cli.fails("kmeans", "cube", "--out-dir", "maps", saying="over 7 inputs")


def test_product_folders_of_two_tiles_and_four_dates(cli):
    bands, truth = products.ground()
    for day in ("20230405", "20230506", "20230607", "20230708"):
        for tile, left in (("33UVS", 0), ("33UWS", 36)):
            if (tile, day) != ("33UWS", "20230405"):
                part = {name: plane[:, left : left + 36] for name, plane in bands.items()}
                shutil.move(
                    products.sentinel2(part, day, tile, left=left), Path("cube", day + tile)
                )
    words = ("kmeans", "cube", "-k", 4, "--period", "month")
    one = cli.map(*words)
    assert agreement(one.codes, truth) > 0.99
    cli.ok("apply", one.model_path, "cube", "--out-dir", "maps")
    assert len(records()) == 2
    assert_same(mosaic()[0], one.codes)


@pytest.mark.parametrize("dates", [1, 2, 4])
def test_overlapping_bursts_are_a_mosaic_a_date(cli, dates):
    rng = np.random.default_rng(0)
    power = rng.gamma(4, 0.02, (dates, 2, 40, 30)).astype("float32")
    for n, channel in np.ndindex(dates, 2):
        name = f"2023060{n + 1}T015919Z_20250222T234611Z_S1A_30_v1.0_{('VH', 'VV')[channel]}.tif"
        write(f"whole/OPERA_L2_RTC-S1_T137-292320-IW1_{name}", power[n, channel])
        for burst, top in (("292325", 0), ("292326", 16)):
            path = f"bursts/OPERA_L2_RTC-S1_T137-{burst}-IW1_{name}"
            write(path, power[n, channel, top : top + 24], transform=cut_at(top, 0))
    whole = cli.map("kmeans", "whole", "-k", 3)
    assert_same(cli.map("kmeans", "bursts", "-k", 3).codes, whole.codes)
    assert_same(cli.map("apply", whole.model_path, "bursts").codes, whole.codes)
    if dates > 2:
        cli.ok("apply", whole.model_path, "bursts", "--out-dir", "maps")
        assert len(records()) == 2


def test_layers_of_one_date_that_partly_overlap_stay_a_stack(cli, year):
    files = [
        write(f"{name}_2023-06-01.tif", plane, transform=cut_at(0, left))
        for name, plane, left in zip(("ndvi", "height"), year.pixels[0], (0, 30), strict=True)
    ]
    assert len(cli.map("kmeans", *files, "-k", 3).model["recipe"]["bands"]) == 2


def test_a_folder_of_undated_files_is_not_guessed_at(cli, year):
    for name, plane in zip(("image", "truth"), year.pixels[0], strict=True):
        write(f"folder/{name}.tif", plane)
    cli.fails("kmeans", "folder", "-o", "map.tif", saying=["FOLDER/*.tif", "--composite"])


@pytest.mark.parametrize(
    ("name", "day"),
    [("NDVI_2021_097.tif", "2021-04-07"), ("x_2021_400.tif", "None"), ("x_2021_0971.tif", "None")],
)
def test_a_year_and_its_day_may_be_joined_by_an_underscore(name, day):
    assert str(date_in(name)) == day


def test_files_that_are_merely_numbered_within_a_year_are_no_dates(cli, year):
    files = [write(f"band_2021_00{n + 1}.tif", year.pixels[n, 0]) for n in range(4)]
    assert "series" not in cli.map("kmeans", *files, "-k", 3).model["recipe"]


@pytest.mark.parametrize("seed", range(5))
def test_jittered_footprints_fall_into_their_tiles(seed):
    rng = np.random.default_rng(seed)
    tiles = rng.integers(0, 12, 60)
    corners = 60 * np.array(divmod(tiles, 4)).T + rng.uniform(-3, 3, (60, 2))
    grids = [Grid(100, 100, tuple(cut_at(*corner))[:6], "EPSG:32633") for corner in corners]
    found = by_ground(grids, 0.8)
    assert len({*zip(found, tiles, strict=True)}) == len(set(found)) == len(set(tiles))


def test_three_landsat_paths_and_rows_make_one_map(cli, real_data):
    words = ("kmeans", real_data / "cubes/landsat-new-york", "-k", 6, "--period", "season")
    one = cli.map(*words)
    cli.ok(*words, "--out-dir", "maps")
    assert [name.split("_")[2] for name in records()] == ["013032", "014031", "014032"]
    pixels = [sum(tile["pixels"].values()) for tile in records().values()]
    assert 2 * max(pixels) < np.count_nonzero(one.codes) < sum(pixels)
    assert one.notes.count("has no MTL file") == 1


def test_a_tile_with_another_band_is_not_joined(cli, year):
    for path in year.cut():
        path.rename(str(path).replace("r1c1_EVI", "r1c1_SAVI"))
    cli.fails("kmeans", "cube", "-o", "map.tif", saying=["evi", "savi", "the same bands"])


@pytest.mark.parametrize(
    ("folder", "name"), [("cube", "map_2023-09-01.tif"), ("run_2024-01-05", "map.tif")]
)
def test_a_map_in_the_cubes_folder_is_no_date(cli, year, folder, name):
    year.cut(folder)
    words = "kmeans", folder, "-k", 4
    cli.ok(*words, "-o", (path := Path(folder, name)))
    first = read(path)
    assert f"no date of the cube: {name}" in cli.ok(*words, "-o", path, "--overwrite").stderr
    assert_same(read(path), first)
    cli.ok(*words, "--out-dir", "maps")
    assert list(records()) == TILES


def test_labels_do_not_take_the_date_of_the_cubes_folder(cli, year):
    year.cut("run_2024-01-05")
    write("run_2024-01-05/labels.tif", year.truth.astype("uint8"))
    assert len(cli.map("kmeans", "run_2024-01-05", "-k", 4).model["recipe"]["bands"]) == 16


def test_a_model_of_two_stacked_dates_maps_each_tile(cli, year):
    year.cut(only=lambda tile, n: n < 2)
    one = cli.map("kmeans", "cube", "-k", 4)
    cli.ok("apply", one.model_path, "cube", "--out-dir", "maps")
    assert list(records()) == TILES
    assert_same(mosaic()[0], one.codes)


def test_coarser_bands_are_noted_once(cli, year):
    for path in year.cut():
        if "NDVI" in path.name:
            with rasterio.open(path) as file:
                pixels, coarse = file.read(1)[::2, ::2], file.transform * rasterio.Affine.scale(2)
            write(path, pixels, transform=coarse, nodata=0)
    assert cli.map("kmeans", "cube", "-k", 4).notes.count("had another grid") == 1
