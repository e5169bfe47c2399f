"""rsclust replaces or deletes only what it wrote, never an input, and all of it or none."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio.shutil
from support.mishaps import after, hold_open, meanwhile, name_first_class, users_file
from support.rasters import assert_same, cut_at, read, write
from support.runners import folder_state
from support.surveys import QUARTERS, points
from support.tiles import agreement, cut, hidden, model_ids, mosaic, records, report, stamps
from support.vectors import fill_in, read_csv

FOUR = ("kmeans", "tiles", "-k", 4, "--out-dir", "maps")
THREE = ("kmeans", "tiles", "-k", 3, "--out-dir", "maps")
SINGLE = ("kmeans", "scene.tif", "-o", "map.tif")
EVERYTHING = ("--confidence", "c.tif", "--reference", "points.csv")


@pytest.fixture(autouse=True)
def tiles(land):
    cut(land.pixels, 36, 48)
    points(land.truth)


@pytest.mark.parametrize(
    "name", ["mosaic.vrt", "mosaic-2023.vrt", "confusion.csv", "suspects.gpkg", "r0c1.c.tif"]
)
def test_a_reserved_name_refuses_a_plain_batch(cli, name):
    users_file(f"maps/{name}")
    cli.fails(*FOUR, "--confidence", "c.tif", saying=name)


@pytest.mark.parametrize(
    ("flag", "name"),
    [
        ("--resume", "report.html"),
        ("--resume", "mosaic.vrt"),
        ("--resume", "r0c1.c.tif"),
        ("--overwrite", "report.json"),
        ("--overwrite", "model.json"),
        ("--overwrite", "confusion.csv"),
        ("--overwrite", "r0c1.tif"),
    ],
)
def test_a_users_file_that_the_batch_needs_refuses_it(cli, flag, name):
    users_file(f"maps/{name}")
    cli.fails(*FOUR, *EVERYTHING, flag, saying=name)


@pytest.mark.parametrize(
    "words", [(*FOUR, "--resume"), (*THREE, "--overwrite")], ids=lambda w: w[-1]
)
@pytest.mark.parametrize("earlier", [False, True], ids=["new folder", "finished batch"])
def test_users_files_that_the_batch_does_not_need_are_left_alone(cli, words, earlier):
    if earlier:
        cli.ok(*FOUR)
    names = ["mosaic-2023.vrt", "confusion.csv", "suspects.gpkg", "r0c1.c.tif", "notes.txt"]
    mine = {name: users_file(f"maps/{name}") for name in names}
    cli.ok(*words)
    assert {name: folder_state("maps").get(Path("maps", name)) for name in names} == mine
    assert report()["mosaics"] == ["mosaic.vrt"] and mosaic().max() == words[3]


@pytest.mark.parametrize("name", ["r0c1.tif", "mosaic.vrt", "report.html"])
def test_a_users_file_in_the_place_of_a_recorded_one_is_not_replaced(cli, name):
    cli.ok(*FOUR)
    Path("maps", name).unlink()
    users_file(f"maps/{name}")
    cli.fails(*THREE, "--overwrite", saying=name)


def test_a_map_that_the_folders_report_does_not_record_is_not_replaced(cli):
    cli.ok(*FOUR)
    shutil.copy(cli.map("kmeans", "scene.tif", "-k", 2).path, "maps/new.tif")
    write("tiles/new.tif", read("tiles/r0c0.tif"), transform=cut_at(72, 0))
    cli.fails(*THREE, "--overwrite", saying="new.tif")


@pytest.mark.parametrize("name", ["map.tif", "map.report.html", "map.model.json", "c.tif"])
def test_overwrite_of_one_map_replaces_no_users_file(cli, name):
    users_file(name)
    cli.fails(*SINGLE, "-k", 4, *EVERYTHING, "--overwrite", saying=name)


def test_overwrite_of_one_map_removes_its_own_leftovers_only(cli):
    cli.ok(*SINGLE, "-k", 4, *EVERYTHING)
    mine = users_file("map.suspects.gpkg")
    cli.ok(*SINGLE, "-k", 3, "--overwrite")
    assert folder_state().get(Path("map.suspects.gpkg")) == mine
    assert not Path("map.confusion.csv").exists()


def test_an_empty_file_may_be_replaced(cli, land):
    for name in ("map.tif", "matrix.csv"):
        Path(name).touch()
    cli.ok(*SINGLE, "-k", 4, "--overwrite")
    assert agreement(read("map.tif")[0], land.truth) == 1
    cli.ok("assess", "map.tif", "--reference", "points.csv", "--csv", "matrix.csv", "--overwrite")
    assert "cover 1" in Path("matrix.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize("classes", [4, 3], ids=["same model", "other model"])
@pytest.mark.parametrize(
    ("words", "table"),
    [(SINGLE, "map.classes.csv"), (("kmeans", "tiles", "--out-dir", "maps"), "maps/classes.csv")],
    ids=["map", "batch"],
)
def test_a_table_filled_in_while_the_run_lasts_is_kept(cli, monkeypatch, words, table, classes):
    cli.ok(*words, "-k", 4)
    filled = meanwhile(monkeypatch, lambda: name_first_class(table))
    cli.ok(*words, "-k", classes, "--overwrite")
    assert [folder_state().get(Path(table))] == filled


def test_a_model_in_other_units_costs_no_map(cli, land):
    cli.ok(*FOUR, *EVERYTHING)
    other = cli.map("kmeans", write("unit.tif", land.pixels / np.float32(10_000)), "-k", 3)
    before = folder_state()
    result = cli("apply", other.model_path, "tiles", "--out-dir", "maps", "--overwrite")
    assert result.status != 0 and "units" in result.stderr
    assert folder_state() == before


def test_an_overwrite_in_which_most_tiles_fail_changes_nothing(cli):
    cli.ok(*FOUR)
    for name in QUARTERS[1:]:
        Path("tiles", name).write_text("damaged")
    before = folder_state()
    assert cli(*THREE, "--overwrite").status != 0
    assert folder_state() == before


def test_the_old_batch_is_whole_while_the_new_one_is_made(cli, monkeypatch):
    def shown():
        files = folder_state("maps").items()
        return {path: data for path, data in files if not path.parts[1].startswith(".")}

    cli.ok(*FOUR)
    before, seen = shown(), meanwhile(monkeypatch, shown)
    cli.ok(*THREE, "--overwrite")
    assert seen == [before]
    assert mosaic().max() == 3 and model_ids() == {report()["identity"]} and not hidden()


@pytest.mark.parametrize(
    ("option", "path", "named"),
    [
        ("--training", "maps/r0c0.tif", "r0c0.tif"),
        ("--mask", "maps/mosaic.vrt", "mosaic.vrt"),
        ("--mask", "over.vrt", "r0c0.tif"),
        ("--reference", "over.vrt", "r0c0.tif"),
    ],
)
def test_an_input_among_the_old_maps_is_not_deleted(cli, option, path, named):
    cli.ok(*FOUR)
    rasterio.shutil.copy("maps/r0c0.tif", "over.vrt", driver="VRT")
    words = ("kmeans", "scene.tif", "-k", 5, "--out-dir", "maps", "--overwrite")
    cli.fails(*words, option, path, saying=named)


def test_a_map_beneath_an_input_mosaic_is_not_deleted(cli):
    cli.ok(*FOUR)
    rasterio.shutil.copy("maps/r0c0.tif", "over.vrt", driver="VRT")
    words = ("smooth", "over.vrt", "--majority", 3, "--out-dir", "maps", "--overwrite")
    cli.fails(*words, saying="r0c0.tif")


def test_maps_without_an_input_are_moved_aside_with_a_warning(cli):
    cli.ok(*FOUR, "--confidence", "c.tif")
    before = folder_state("maps")
    Path("tiles/r1c1.tif").unlink()
    result = cli.ok(*THREE, "--overwrite", "--quiet")
    assert result.stderr.startswith("Warning: ") and "r1c1.old.tif" in result.stderr
    assert sorted(stamps()) == [*QUARTERS[:3], "r1c1.c.old.tif", "r1c1.old.tif"]
    assert Path("maps/r1c1.old.tif").read_bytes() == before[Path("maps/r1c1.tif")]
    assert any("r1c1.old.tif" in warning for warning in report()["warnings"])


def test_the_old_map_of_a_failed_tile_is_moved_aside_with_a_warning(cli):
    cli.ok(*FOUR)
    Path("tiles/r0c0.tif").write_text("damaged")
    result = cli(*THREE, "--overwrite", "--quiet")
    assert result.status == 1 and sorted(stamps()) == ["r0c0.old.tif", *QUARTERS[1:]]
    assert result.stderr.startswith("Warning: ") and "r0c0.old.tif" in result.stderr


@pytest.mark.parametrize("option", ["--csv", "--html"])
def test_assess_does_not_replace_a_filled_in_sample(cli, land, option):
    cli.ok(*SINGLE, "-k", 4)
    cli.ok("sample", "map.tif", "-n", 40, "-o", "visited.csv")
    fill_in("visited.csv", land.truth)
    words = ("assess", "map.tif", "--reference", "points.csv", "--overwrite")
    filled = Path("visited.csv").read_bytes()
    assert "visited.edited.csv" in cli.ok(*words, option, "visited.csv", "--quiet").stderr
    assert Path("visited.edited.csv").read_bytes() == filled


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("assess map.tif --reference points.csv --html", "mine.html"),
        ("sample map.tif -n 40 -o", "mine.csv"),
        ("smooth map.tif --majority 3 -o", "mine.tif"),
        ("compare scene.tif --methods kmeans -k 4 -o", "mine.html"),
    ],
)
def test_a_named_output_replaces_its_own_kind_but_no_users_file(cli, line, name):
    cli.ok(*SINGLE, "-k", 4)
    for _ in range(2):
        cli.ok(*line.split(), name, "--overwrite")
    Path(name).unlink()
    users_file(name)
    cli.fails(*line.split(), name, "--overwrite", saying=name)


def test_assess_replaces_its_own_matrix(cli):
    cli.ok(*SINGLE, "-k", 4)
    words = ("assess", "map.tif", "--csv", "matrix.csv", "--overwrite", "--reference")
    cli.ok(*words, "points.csv")
    before = read_csv("matrix.csv")
    cli.ok(*words, "map.tif")
    assert read_csv("matrix.csv") != before


@pytest.mark.parametrize("name", ["map.tif", "c.tif", "map.report.html"])
def test_a_file_held_open_leaves_the_old_map_with_all_its_files(cli, monkeypatch, name):
    cli.ok(*SINGLE, "-k", 4, *EVERYTHING)
    hold_open(monkeypatch, name)
    cli.fails(*SINGLE, "-k", 3, "--confidence", "c.tif", "--overwrite", saying=name, status=1)


@pytest.mark.parametrize("name", ["r0c0.tif", "r1c1.tif", "mosaic.vrt"])
def test_a_file_held_open_leaves_the_whole_old_batch(cli, monkeypatch, name):
    cli.ok(*FOUR, *EVERYTHING)
    before = folder_state()
    with monkeypatch.context() as patch:
        hold_open(patch, f"maps/{name}")
        result = cli(*THREE, "--overwrite")
    assert result.status == 1 and folder_state() == before
    assert name in result.stderr
    cli.ok(*THREE, "--overwrite")
    assert mosaic().max() == 3


def add_sidecars(raster):
    """What a GIS leaves beside a raster: overviews and statistics."""
    made = [Path(f"{raster}{ending}") for ending in (".ovr", ".aux.xml")]
    write(made[0], read(raster)[:, ::2, ::2])
    if made[1].exists():
        return made[:1]
    made[1].write_text("<PAMDataset/>")
    return made


@pytest.mark.parametrize(
    "words", [(*THREE, "--overwrite"), (*FOUR, "--resume")], ids=lambda w: w[-1]
)
def test_sidecars_go_with_a_mosaic_or_raster_that_changes(cli, land, words):
    cli.ok(*FOUR)
    stale = [*add_sidecars("maps/mosaic.vrt"), *add_sidecars("maps/r0c0.tif")]
    write("tiles/r0c0.tif", land.pixels[:, 36:, :48])
    cli.ok(*words)
    assert [path for path in stale if path.exists()] == []


def test_sidecars_stay_when_nothing_changed(cli):
    cli.ok(*FOUR)
    sidecars = [*add_sidecars("maps/mosaic.vrt"), *add_sidecars("maps/r0c0.tif")]
    before = [path.read_bytes() for path in sidecars]
    cli.ok(*FOUR, "--resume")
    assert [path.read_bytes() for path in sidecars] == before


@pytest.mark.parametrize("option", ["--confidence", "--membership"])
def test_a_changed_tiles_layer_is_removed_or_redone(cli, land, option):
    cli.ok(*FOUR, option, "c.tif")
    write("tiles/r0c0.tif", land.pixels[:, 36:, :48])
    cli.ok(*FOUR, "--resume")
    cli.map("apply", "maps/model.json", "tiles/r0c0.tif", option, "fresh.tif")
    there = Path("maps/r0c0.c.tif").exists()
    assert records()["r0c0.tif"].get("layers", []) == ["r0c0.c.tif"] * there
    if there:
        assert_same(read("maps/r0c0.c.tif"), read("fresh.tif"))


@pytest.mark.parametrize(
    "rival", ["-o b.tif --confidence c.tif", "-o b.tif --membership c.tif", "-o c.tif"]
)
def test_two_runs_at_once_cannot_share_a_layer(cli, process, monkeypatch, rival):
    words = ("kmeans", "scene.tif", "-k", 3, *rival.split())
    results = meanwhile(monkeypatch, lambda: process(*words))
    cli.ok(*SINGLE, "-k", 4, "--confidence", "c.tif")
    (second,) = results
    assert second.status == 1 and "c.tif" in second.stderr
    assert not list(Path().glob("b.*")) and not hidden(".")
    cli.map("apply", "map.model.json", "scene.tif", "--confidence", "alone.tif")
    assert_same(read("c.tif"), read("alone.tif"))


NO_FLOCK = """
import errno, fcntl, os
def flock(*arguments):
    raise OSError(errno.{0}, os.strerror(errno.{0}))
fcntl.flock = flock
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs fcntl")
@pytest.mark.parametrize("error", ["ENOSYS", "ENOLCK"])
@pytest.mark.parametrize(
    ("words", "made"),
    [((*SINGLE, "-k", 4), "map.tif"), (FOUR, "maps/mosaic.vrt")],
    ids=["map", "batch"],
)
def test_a_file_system_without_locks_works(land, error, words, made):
    assert after(NO_FLOCK.format(error)).ok(*words, "--quiet").stderr == ""
    assert agreement(read(made)[0], land.truth) == 1 and not hidden(".")
