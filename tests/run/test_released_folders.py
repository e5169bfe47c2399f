"""Folders and maps that rsclust 0.1.0 wrote are resumed, replaced and read as this version's own."""

import os
from pathlib import Path

import pytest
from support import released, tiles
from support.mishaps import name_first_class
from support.rasters import assert_same, class_names, read
from support.released import LATE, SINGLE, batch
from support.runners import ClassMap
from support.surveys import assert_same_figures
from support.tiles import hidden, model_ids, mosaic, report, statuses

FINISHED = ["kmeans", "maxlik", "smooth", "recode", "decompose"]
TILES = {"r0c0.tif", "r0c1.tif", "r0c2.tif", "r1c0.tif", "r1c1.tif"}
AROUND = {LATE, "r0c1.tif", "r0c2.tif", "r1c1.tif"}


@pytest.fixture(autouse=True)
def _restored(_in_own_folder):
    released.restore()


def stamps(folder):
    """Without the rasters that went aside for want of a checksum."""
    return {name: stamp for name, stamp in tiles.stamps(folder).items() if ".old." not in name}


def rewritten(before, folder):
    return {name for name, stamp in stamps(folder).items() if before.get(name) != stamp}


def assert_same_rasters(folder, fresh):
    assert stamps(folder).keys() == stamps(fresh).keys()
    for name in (*stamps(fresh), "mosaic.vrt"):
        assert_same(read(Path(folder, name)), read(Path(fresh, name)))


@pytest.mark.parametrize("name", FINISHED)
def test_resume_writes_no_tile_and_keeps_the_figures(cli, name):
    old, before, pixels = report(name), stamps(name), mosaic(name)
    for _ in range(2):
        assert cli.ok(*batch(name), "--resume", "--json").json["written"] == 0
        assert stamps(name) == before and report(name)["identity"] == old["identity"]
        assert_same_figures(name, old)
        assert_same(mosaic(name), pixels)


def test_an_added_tile_is_done_with_the_neighbours_that_borrow_from_it(cli):
    before = stamps("kmeans")
    os.rename(f"late/tiles/{LATE}", f"tiles/{LATE}")
    cli.ok(*batch("kmeans"), "--resume")
    layers = {name.replace(".tif", ".sure.tif") for name in AROUND}
    assert rewritten(before, "kmeans") == AROUND | layers
    options = ("--confidence", "sure.tif", "--reference", "points.csv")
    cli.ok("apply", "kmeans/model.json", "tiles", "--out-dir", "fresh", *options)
    assert_same_rasters("kmeans", "fresh")
    assert_same_figures("kmeans", "fresh")


def test_an_added_tile_is_the_only_one_done_without_context(cli):
    before = stamps("maxlik")
    os.rename(f"late/tiles/{LATE}", f"tiles/{LATE}")
    cli.ok(*batch("maxlik"), "--resume")
    assert rewritten(before, "maxlik") == {LATE}
    cli.ok("apply", "maxlik/model.json", "tiles", "--out-dir", "fresh")
    assert_same_rasters("maxlik", "fresh")
    assert_same_figures(report("maxlik") | {"accuracy": None}, "fresh")


def test_a_folder_that_kept_no_withheld_labels_says_so_every_time(cli):
    withheld = report("maxlik")["accuracy"]["samples"]
    os.rename(f"late/tiles/{LATE}", f"tiles/{LATE}")
    for _ in range(2):
        assert "only the tiles of its first run" in cli.ok(*batch("maxlik"), "--resume").stderr
        assert report("maxlik")["accuracy"]["samples"] == withheld


@pytest.mark.parametrize(
    ("name", "done"), [("smooth", AROUND), ("recode", {LATE}), ("decompose", AROUND)]
)
def test_an_added_tile_is_edited_or_decomposed(cli, name, done):
    before = stamps(name)
    for folder in ("tiles", "radar"):
        os.rename(f"late/{folder}/{LATE}", f"{folder}/{LATE}")
    cli.ok(*batch("maxlik"), "--resume")
    cli.ok(*batch(name), "--resume")
    assert rewritten(before, name) == done
    cli.ok(*batch(name)[:-1], "fresh")
    assert_same_rasters(name, "fresh")
    assert_same_figures(name, "fresh")


def test_a_killed_batch_is_finished_from_its_journal(cli):
    assert set(statuses("killed").values()) == {"waiting"}
    before, model = stamps("killed"), Path("killed/model.json").read_bytes()
    cli.ok(*batch("killed"), "--resume")
    assert rewritten(before, "killed") == {"r1c0.tif", "r1c1.tif"}
    assert Path("killed/model.json").read_bytes() == model and not hidden("killed")
    cli.ok("apply", "killed/model.json", "tiles", "--out-dir", "fresh", "--reference", "points.csv")
    assert_same_rasters("killed", "fresh")
    assert_same_figures("killed", "fresh")


@pytest.mark.parametrize("option", ["--seed", "--window"])
def test_resume_with_other_settings_is_refused(cli, option):
    cli.fails(*batch("kmeans"), "--resume", option, 3, saying=option)


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("kmeans", "kmeans tiles -k 3"),
        ("maxlik", "kmeans tiles -k 3"),
        ("killed", "kmeans tiles -k 3"),
        ("smooth", "smooth maxlik --majority 5"),
        ("recode", "smooth maxlik --majority 5"),
        ("decompose", "decompose radar --method pauli"),
    ],
)
def test_overwrite_leaves_what_a_fresh_run_does(cli, name, line):
    cli.ok(*line.split(), "--out-dir", name, "--overwrite")
    cli.ok(*line.split(), "--out-dir", "fresh")
    for path in Path(name).glob("*.old.*"):
        path.unlink()
    assert sorted(os.listdir(name)) == sorted(os.listdir("fresh"))
    assert stamps(name).keys() == TILES and model_ids(name) == model_ids("fresh")
    assert_same_rasters(name, "fresh")
    assert_same_figures(name, "fresh")


def test_overwrite_replaces_a_map_and_all_its_files(cli):
    before, codes = stamps("single"), read("single/map.tif")
    assert_same(cli.map("apply", "single/map.model.json", "scene.tif").codes, codes[0])
    cli.ok(*SINGLE.split(), "--overwrite")
    assert rewritten(before, "single") == {"map.tif", "sure.tif", "shares.tif"}
    refitted = cli.map("apply", "single/map.model.json", "scene.tif").codes
    assert_same(read("single/map.tif")[0], refitted)


def test_overwrite_removes_a_maps_stale_files(cli):
    stale = [Path("single/map.confusion.csv"), Path("single/map.suspects.gpkg")]
    assert all(path.exists() for path in stale)
    made = cli.map("kmeans", "scene.tif", "-k", 3, "--overwrite", output="single/map.tif")
    assert made.codes.max() == 3 and not any(path.exists() for path in stale)
    assert made.report["model_id"] in Path("single/map.classes.csv").read_text(encoding="utf-8")


def test_a_saved_model_gives_the_saved_map(cli):
    old = ClassMap(Path("single/map.tif"))
    new = cli.map("apply", old.model_path, "scene.tif", "--reference", "points.csv")
    assert_same(new.codes, old.codes)
    assert_same_figures(new.report, old.report)


def test_an_old_mosaic_is_assessed_as_its_batch_was(cli):
    found = cli.ok("assess", "kmeans/mosaic.vrt", "--reference", "points.csv", "--json").json
    assert found["match"] == "majority"
    assert found["matrix"] == report("kmeans")["accuracy"]["matrix"]


def test_an_old_mosaic_is_recoded_by_its_own_table(cli):
    name_first_class("kmeans/classes.csv")
    made = cli.map("recode", "kmeans/mosaic.vrt", "--table", "kmeans/classes.csv")
    assert class_names(made.path)[1] == "water"
    assert_same(made.codes, mosaic("kmeans")[0])
