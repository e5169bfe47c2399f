"""A batch says all that a single run says, once, and counts its ground once."""

import html
import json
import shutil
from pathlib import Path

import pytest
import rasterio.warp
import shapely
from support import products
from support.mishaps import name_first_class
from support.rasters import CRS, assert_same, class_names, cut_at, landscape, write
from support.surveys import assert_same_figures, counted, pixels_by_code, points, squares
from support.tiles import cut, mosaic, report
from support.vectors import cells, moved

INTO = ("tiles", "--out-dir", "maps")
FOUR = ("kmeans", "-k", 4)
TRAINED = ("maxlik", "--training", "training.gpkg", "--class-field", "cover")


@pytest.fixture
def tiles(land):
    cut(land.pixels, 36, 48)
    squares(land.truth)
    points(land.truth)
    return land


def all_notes(document):
    return document["notes"] + (document["accuracy"] or {"notes": []})["notes"]


def said_once(result, words):
    """The one note with these words, which stderr and both reports must each give once."""
    page = html.unescape(Path("maps/report.html").read_text(encoding="utf-8"))
    notes = [note for note in all_notes(report()) if words in note]
    assert (result.stderr.count(words), len(notes)) == (1, 1)
    assert page.count(notes[0].rsplit("; ", 1)[0]) == 1  # A page may leave out the remedy.
    assert notes[0] in result.stderr
    return notes[0]


def assert_warns(result, document, words):
    """A --quiet run printed its warnings and nothing else, and one has these words."""
    assert words in result.stderr
    assert result.stderr.splitlines() == [f"Warning: {text}" for text in document["warnings"]]
    assert set(document["warnings"]) <= set(all_notes(document)) and result.stdout == ""


def test_a_mosaic_of_clusters_is_assessed_as_its_batch_was(cli, tiles):
    cli.ok("kmeans", "-k", 8, *INTO, "--reference", "points.csv")
    statement = cli.ok("assess", "maps/mosaic.vrt", "--reference", "points.csv", "--json").json
    assert (statement["match"], statement["overall_accuracy"]) == ("majority", 1)
    assert statement["matrix"] == report()["accuracy"]["matrix"]


def test_a_mosaic_is_recoded_by_its_own_table(cli, tiles):
    cli.ok(*FOUR, *INTO)
    name_first_class("maps/classes.csv")
    made = cli.map("recode", "maps/mosaic.vrt", "--table", "maps/classes.csv")
    assert class_names(made.path)[1] == "water"
    assert_same(made.codes, mosaic()[0])
    other = cli.map("kmeans", "scene.tif", "-k", 5).path.with_suffix(".classes.csv")
    name_first_class(other)
    cli.fails("recode", "maps/mosaic.vrt", "--table", other, "-o", "x.tif", saying=other.name)


@pytest.mark.parametrize("name", ["mosaic.vrt", "r0c0.tif"])
def test_a_batchs_maps_know_their_training_labels(cli, tiles, name):
    cli.ok(*TRAINED, *INTO)
    words = ("assess", f"maps/{name}", "--reference", "training.gpkg", "--class-field", "cover")
    assert any("trained on" in note for note in cli.ok(*words, "--json").json["notes"])


def landsat_tiles(without_flags):
    bands, _ = products.ground()
    names = []
    for day in range(4):
        folder = products.landsat(bands, date=f"2023061{day}", transform=cut_at(48 * day, 0))
        if day < without_flags:
            products.file_of(folder, "QA_PIXEL.TIF").unlink()
        shutil.move(folder, f"tiles/{folder}")
        names.append(f"{folder}.tif")
    return names


def test_missing_cloud_flags_are_said_once_with_their_tiles(cli):
    names = landsat_tiles(without_flags=3)
    note = said_once(cli.ok(*FOUR, *INTO), "no cloud flags")
    assert f"(3 of 4 tiles: {', '.join(names[:3])})" in note
    assert note in report()["warnings"]


def test_a_guessed_offset_is_said_once(cli):
    bands, _ = products.ground()
    for row, place in enumerate(("north", "south")):
        for code, meaning in {"B04": "red", "B08": "nir"}.items():
            write(f"tiles/{place}/{code}.tif", bands[meaning] + 1000, transform=cut_at(48 * row, 0))
    note = said_once(cli.ok(*FOUR, *INTO), "--offset -1000")
    assert "2 tiles" in note and note in report()["warnings"]


def test_a_note_has_the_single_runs_words_and_outlasts_a_resume(cli):
    bands, _ = products.ground()
    for day, added in enumerate((0, 1000)):
        folder = products.sentinel2(bands, date=f"2023061{day}", added=added, left=72 * day)
        shutil.move(folder, f"tiles/{folder}")
    first = min(Path("tiles").iterdir())
    (single,) = (
        note for note in cli.map(*FOUR, first).report["notes"] if "already removed" in note
    )
    note = said_once(cli.ok(*FOUR, *INTO), "already removed")
    assert note.startswith(single.rstrip(".")) and "(1 of 2 tiles: " in note
    cli.ok(*FOUR, *INTO, "--resume")
    assert report()["notes"].count(note) == 1


def test_a_reference_used_in_training_is_said_once(cli, tiles):
    result = cli.ok(*TRAINED, *INTO, "--reference", "training.gpkg")
    assert said_once(result, "also used for training") in report()["warnings"]


def test_unmapped_hectares_are_those_of_the_whole_scene(cli, tiles):
    beyond = ("--aoi", "499400,5598500,502100,5600000")
    whole = cli.map(*FOUR, "scene.tif", *beyond).report
    assert whole["unmapped_ha"] == pytest.approx(600 * 1500 / 1e4, rel=0.01)
    cli.ok(*FOUR, *INTO, *beyond)
    assert report()["unmapped_ha"] == pytest.approx(whole["unmapped_ha"], rel=1e-3)


def test_cron_hears_of_a_poor_fit_once(cli, tiles):
    model = cli.map(*FOUR, "scene.tif").model_path
    cron = ("apply", model, *INTO, "--resume", "--quiet")
    assert cli(*cron) == (0, "", "")
    write("tiles/hazy.tif", tiles.pixels + 700, transform=cut_at(72, 0))
    assert_warns(cli.ok(*cron), report(), "hazy.tif")
    assert cli(*cron) == (0, "", "")
    assert any("Poor fit" in warning for warning in report()["warnings"])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("apply map1.model.json hazy.tif", "Poor fit"),
        ("kmeans scene.tif -k 2 --training training.gpkg --class-field cover", "No cluster voted"),
        (f"{' '.join(TRAINED)} scene.tif --reference training.gpkg", "also used for training"),
    ],
)
def test_a_quiet_single_run_prints_its_warnings(cli, tiles, line, words):
    cli.map(*FOUR, "scene.tif")
    write("hazy.tif", tiles.pixels + 700)
    result = cli.ok(*line.split(), "-o", "out.tif", "--quiet")
    assert words in result.stderr
    assert_warns(result, json.loads(Path("out.report.json").read_bytes()), words)


def test_a_mere_note_is_no_warning(cli, land):
    land.pixels[:, :4] = 0
    made = cli.map(*FOUR, write("collar.tif", land.pixels), "--quiet")
    assert any("nodata" in note for note in made.report["notes"])
    assert (made.notes, made.report["warnings"]) == ("", [])


@pytest.fixture
def overlapping(land):
    """`a` has a hole through which `b` shows, and they disagree wherever they overlap."""
    first, second = land.pixels[:, :, :60].copy(), land.pixels[:, :, 36:].copy()
    first[:, 10:30, 40:50] = 0
    second[:, :, :24] = second[:, ::-1, :24]
    write("tiles/a.tif", first, nodata=0)
    write("tiles/b.tif", second, nodata=0, transform=cut_at(0, 36))
    shown = land.pixels.copy()
    shown[:, 10:30, 40:50] = second[:, 10:30, 4:14]
    points(land.truth)
    return write("shown.tif", shown)


@pytest.mark.parametrize("late", [None, "a.tif", "b.tif"])
def test_overlapping_ground_counts_once_as_the_mosaic_shows_it(cli, overlapping, late):
    words = (*FOUR, *INTO, "--reference", "points.csv", "--resume")
    if late:
        shutil.move(f"tiles/{late}", ".")
        cli.ok(*words)
        shutil.move(late, "tiles")
    for _ in range(2):
        cli.ok(*words)
        assert pixels_by_code(report()) == counted(mosaic())
        whole = cli.map("apply", "maps/model.json", overlapping, "--reference", "points.csv")
        assert_same(mosaic()[0], whole.codes)
        assert_same_figures("maps", whole.report)


def test_overlapping_edited_maps_count_once(cli, overlapping):
    cli.ok(*FOUR, *INTO)
    cli.ok("smooth", "maps", "--majority", 3, "--out-dir", "smooth")
    assert pixels_by_code(report("smooth")) == counted(mosaic("smooth"))


def test_ground_counts_once_across_two_crss(cli, land):
    (x,), (y,) = rasterio.warp.transform(CRS, "EPSG:32632", [501_440], [5_600_000])
    transform = rasterio.Affine(30, 0, x, 0, -30, y)
    write("tiles/a.tif", land.pixels)
    write("tiles/b.tif", landscape().pixels[:, ::-1], crs="EPSG:32632", transform=transform)
    ground = shapely.union(moved(cells(0, 0, 72, 96), "EPSG:32632"), cells(0, 0, 72, 96, transform))
    rows, _ = points(land.truth)
    for _ in range(2):
        cli.ok(*FOUR, *INTO, "--reference", "points.csv", "--resume")
        classes, accuracy = report()["classes"], report()["accuracy"]
        assert sum(entry["area_ha"] for entry in classes) == pytest.approx(ground.area / 1e4, 0.01)
        assert sum(entry["pixels"] for entry in classes) == pytest.approx(ground.area / 900, 0.01)
        assert (accuracy["samples"], accuracy["overall_accuracy"]) == (len(rows), 1)
