"""`--resume` reports only what it did: the fit's settings, the reference and withheld labels."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio.shutil
import shapely
from support import radar
from support.mishaps import KILLED, killed_at
from support.rasters import assert_same, cut_at, landscape, read, write
from support.surveys import QUARTERS, assert_same_figures, counted, pixels_by_code, points, squares
from support.tiles import cut, mosaic, report, rewritten, stamps, statuses
from support.vectors import centres, write_vector

INTO = ("tiles", "--out-dir", "maps")
KMEANS = "kmeans -k 4"
MAXLIK = "maxlik --training training.gpkg --class-field cover"
HOLDOUT = (*MAXLIK.split(), "--holdout", 0.3)


@pytest.fixture
def noisy():
    """Covers that overlap, so that a confusion matrix tells which labels were counted."""
    made = landscape(noise=300)
    write("scene.tif", made.pixels)
    cut(made.pixels, 36, 48)
    squares(made.truth)
    return made


@pytest.mark.parametrize(
    ("first", "then", "named"),
    [
        (KMEANS, "gmm -k 4", "gmm"),
        (KMEANS, "kmeans -k 3", "--classes"),
        (KMEANS, f"{KMEANS} --restarts 2", "--restarts"),
        (KMEANS, f"{KMEANS} --window 3", "--window"),
        (KMEANS, f"{KMEANS} --context 3", "--context"),
        (f"{KMEANS} --context 3", KMEANS, "--context"),
        (KMEANS, f"{KMEANS} --seed 1", "--seed"),
        (KMEANS, f"{KMEANS} --sample-size 2000", "--sample-size"),
        (KMEANS, f"{KMEANS} --bands 1-3", "--bands"),
        (KMEANS, f"{KMEANS} --pca 2", "--pca"),
        (MAXLIK, MAXLIK.replace("training.gpkg", "other.gpkg"), "--training"),
        (MAXLIK, MAXLIK.replace("cover", "use"), "--class-field"),
        (MAXLIK, f"{MAXLIK} --holdout 0.3", "--holdout"),
    ],
)
def test_other_settings_of_the_fit_are_refused(cli, noisy, first, then, named):
    squares(noisy.truth, "other.gpkg", shift=1)
    cli.ok(*first.split(), *INTO)
    cli.fails(*then.split(), *INTO, "--resume", saying=named)


def test_other_looks_are_refused(cli):
    radar.polsar_source("tiles/a")
    words = ("wishart", "--method", "h-alpha", *INTO, "--resume", "--looks")
    cli.ok(*words, "2x2")
    cli.fails(*words, "3x1", saying="--looks")


def test_training_labels_are_compared_by_content(cli, noisy):
    words = (*MAXLIK.split(), *INTO, "--resume")
    cli.ok(*words)
    before = stamps()
    os.utime("training.gpkg", (1e9, 1e9))
    cli.ok(*words, "--threads", 1, "--seed", 0)
    assert not rewritten(before)
    Path("training.gpkg").unlink()
    squares(noisy.truth, shift=1)
    cli.fails(*words, saying="--training")


def test_other_settings_are_refused_after_a_kill_too(cli, noisy):
    assert killed_at(1, "maps/r1c0.tif")(*KMEANS.split(), *INTO).status == KILLED
    result = cli(*KMEANS.split(), *INTO, "--resume", "--seed", 1)
    assert result.status == 2 and "--seed" in result.stderr


@pytest.mark.parametrize(
    "option", ["--aoi 500300,5598200,502400,5599700", "--mask m.tif", "--nodata 7"]
)
def test_another_area_mask_or_nodata_redoes_tiles_with_the_same_model(cli, noisy, option):
    noisy.pixels[:, 30:40, 40:60] = 7
    cut(noisy.pixels, 36, 48)
    write("m.tif", (noisy.truth > 1).astype("uint8"))
    cli.ok(*KMEANS.split(), *INTO)
    model = Path("maps/model.json").read_bytes()
    cli.ok(*KMEANS.split(), *INTO, "--resume", *option.split())
    cli.ok("apply", "maps/model.json", "tiles", "--out-dir", "fresh", *option.split())
    assert Path("maps/model.json").read_bytes() == model
    assert_same(mosaic(), mosaic("fresh"))
    assert_same_figures("maps", "fresh")
    assert sum(pixels_by_code(report()).values()) < noisy.truth.size


def test_a_changed_dbf_is_assessed_again_without_rewriting_maps(cli, land):
    cut(land.pixels, 36, 48)
    squares(land.truth)
    rows, columns = np.indices(land.truth.shape)[:, 5::12, 5::12].reshape(2, -1)
    shapes, codes = shapely.points(*centres(rows, columns)), land.truth[rows, columns]
    write_vector("visits.shp", shapes, cover=[f"cover {code}" for code in codes])
    codes[18:] = codes[18:] % 4 + 1
    write_vector("edited.shp", shapes, cover=[f"cover {code}" for code in codes])
    words = (*MAXLIK.split(), *INTO, "--reference", "visits.shp", "--resume")
    cli.ok(*words)
    assert report()["accuracy"]["overall_accuracy"] == 1
    before, table = stamps(), Path("maps/confusion.csv").read_bytes()
    shutil.copy("edited.dbf", "visits.dbf")
    cli.ok(*words)
    assert report()["accuracy"]["overall_accuracy"] == 18 / 48
    assert not rewritten(before) and Path("maps/confusion.csv").read_bytes() != table


@pytest.mark.parametrize("earlier", ["", "--reference few.csv"], ids=["new", "another"])
@pytest.mark.parametrize("gone", [False, True], ids=["all inputs", "an input gone"])
def test_a_reference_is_assessed_from_the_written_maps(cli, noisy, earlier, gone):
    points(noisy.truth, "few.csv", step=11)
    rows, _ = points(noisy.truth)
    cli.ok(*MAXLIK.split(), *INTO, *earlier.split())
    cli.ok("apply", "maps/model.json", "tiles", "--out-dir", "fresh", "--reference", "points.csv")
    before = stamps()
    if gone:
        Path("tiles/r0c1.tif").unlink()
    cli.ok(*MAXLIK.split(), *INTO, "--resume", "--reference", "points.csv")
    assert report()["accuracy"]["samples"] == len(rows)
    assert_same_figures("maps", "fresh")
    assert not rewritten(before)


@pytest.mark.parametrize("event", ["a map is lost", "an input is touched"])
def test_a_redone_tile_keeps_its_withheld_labels(cli, noisy, event):
    cli.ok(*HOLDOUT, *INTO)
    first, before = report(), stamps()
    if event == "a map is lost":
        Path("maps/r0c1.tif").unlink()
    else:
        os.utime("tiles/r0c1.tif", (1e9, 1e9))
    for _ in range(2):
        cli.ok(*HOLDOUT, *INTO, "--resume")
        assert_same_figures("maps", first)
    assert rewritten(before) == {"r0c1.tif"}


def test_withheld_labels_outlast_kills(cli, noisy):
    cli.ok(*HOLDOUT, "tiles", "--out-dir", "unbroken")
    for name in ("r0c1.tif", "r1c1.tif"):
        assert killed_at(1, f"maps/{name}")(*HOLDOUT, *INTO, "--resume").status == KILLED
    cli.ok(*HOLDOUT, *INTO, "--resume")
    assert_same_figures("maps", "unbroken")
    assert report()["accuracy"]["samples"] == report("unbroken")["training"]["withheld_pixels"]


def test_a_later_tile_is_assessed_on_all_its_labels(cli, noisy):
    shutil.move("tiles/r1c1.tif", ".")
    cli.ok(*HOLDOUT, *INTO)
    expected = np.array(report()["accuracy"]["matrix"])
    shutil.move("r1c1.tif", "tiles")
    cli.ok(*HOLDOUT, *INTO, "--resume")
    within = np.indices((36, 48)) % 12
    labelled = ((within >= 2) & (within < 10)).all(axis=0)
    mapped, truth = read("maps/r1c1.tif")[0], noisy.truth[36:, 48:]
    np.add.at(expected, (mapped[labelled] - 1, truth[labelled] - 1), 1)
    assert report()["accuracy"]["matrix"] == expected.tolist()
    cli.ok(*HOLDOUT, *INTO, "--resume")
    assert report()["accuracy"]["matrix"] == expected.tolist()


def test_cron_on_an_empty_folder_is_silent(cli, land):
    model = cli.map("kmeans", "scene.tif", "-k", 4).model_path
    Path("tiles").mkdir()
    cron = ("apply", model, *INTO, "--resume", "--quiet")
    assert cli(*cron) == (0, "", "")
    cut(land.pixels, 36, 48)
    assert cli(*cron) == (0, "", "")
    before = stamps()
    for name in QUARTERS:
        Path("tiles", name).unlink()
    assert cli(*cron) == (0, "", "")
    assert stamps() == before and statuses() == dict.fromkeys(QUARTERS, "done")
    assert pixels_by_code(report()) == counted(read("map1.tif"))


@pytest.mark.parametrize(
    ("name", "driver"), [("b.gtif", "GTiff"), ("b.geotiff", "GTiff"), ("b", "ENVI")]
)
def test_tiles_with_rarer_endings_are_mapped(cli, land, name, driver):
    whole = cli.map("kmeans", "scene.tif", "-k", 4)
    write("tiles/a.tif", land.pixels)
    write(f"tiles/{name}", land.pixels, driver=driver)
    cli.ok("apply", whole.model_path, *INTO, "--resume", "--quiet")
    assert statuses() == {"a.tif": "done", "b.tif": "done"}
    assert_same(read("maps/b.tif")[0], whole.codes)


@pytest.mark.parametrize("compressed_anew", [False, True])
def test_a_map_that_the_user_has_edited_is_kept_and_counted_again(cli, land, compressed_anew):
    words = ("kmeans", cut(land.pixels, 36, 48), "-k", 4, "--out-dir", "maps", "--resume")
    cli.ok(*words)
    with rasterio.open("maps/r0c0.tif", "r+") as dataset:
        dataset.write(np.ones((1, 36, 48), "uint8"))
    if compressed_anew:
        rasterio.shutil.copy("maps/r0c0.tif", "edited.tif", compress="deflate")
        os.replace("edited.tif", "maps/r0c0.tif")
    classes = cli.ok(*words, "--json").json["classes"]
    assert (read("maps/r0c0.tif") == 1).all()
    assert [entry["pixels"] for entry in classes] == np.bincount(mosaic().ravel())[1:].tolist()


def test_a_map_that_was_cut_short_is_made_again(cli, land):
    words = ("kmeans", cut(land.pixels, 36, 48), "-k", 4, "--out-dir", "maps", "--resume")
    cli.ok(*words)
    before = mosaic()
    os.truncate("maps/r0c0.tif", os.path.getsize("maps/r0c0.tif") - 40)
    assert cli.ok(*words, "--json").json["written"] == 1
    assert_same(mosaic(), before)


def test_a_mistyped_area_costs_no_map_beside_archived_tiles(cli, land):
    words = ("kmeans", cut(land.pixels, 36, 48), "-k", 4, "--out-dir", "maps", "--resume")
    cli.ok(*words)
    before = stamps()
    Path("tiles/r0c0.tif").unlink()
    assert cli(*words, "--aoi", "10,10,11,11").status == 1
    assert stamps() == before


def test_only_a_moved_tile_takes_the_name_of_one_that_has_gone(cli, land):
    write("june/s.tif", land.pixels)
    write("july/s.tif", land.pixels[:, ::-1])
    cli.ok("kmeans", "june", "-k", 4, "--out-dir", "maps")
    before = stamps()
    os.rename("june", "archive")
    cli.ok("kmeans", "archive", "-k", 4, "--out-dir", "maps", "--resume")
    assert stamps() == before
    shutil.rmtree("archive")
    cli.ok("kmeans", "july", "-k", 4, "--out-dir", "maps", "--resume")
    assert stamps().keys() == {"s.tif", "july/s.tif"} and stamps()["s.tif"] == before["s.tif"]


def test_overwrite_under_new_names_leaves_one_map_of_each_input(cli, land):
    model = cli.map("kmeans", "scene.tif", "-k", 4).model_path
    write("x/a.tif", land.pixels)
    write("y/b.tif", land.pixels, transform=cut_at(72, 0))
    cli.ok("apply", model, "x", "--out-dir", "maps")
    cli.ok("apply", model, "x", "y", "--out-dir", "maps", "--overwrite")
    assert stamps().keys() == statuses().keys() == {"x/a.tif", "y/b.tif"}


def test_tiles_that_are_missing_are_not_passed_off_as_done(cli, land):
    words = ("kmeans", cut(land.pixels, 36, 48), "-k", 4, "--out-dir", "maps", "--resume")
    cli.ok(*words)
    for folder in ("tiles", "maps"):
        Path(folder, "r0c0.tif").unlink()
    Path("tiles/r0c1.tif").write_text("damaged")
    cli(*words)
    assert statuses() == {"r0c1.tif": "failed", "r1c0.tif": "done", "r1c1.tif": "done"}
    smoothed = cli.ok("smooth", "maps", "--majority", 3, "--out-dir", "smooth", "--quiet")
    assert "has not finished r0c1.tif" in smoothed.stderr
