"""`--suggest`: where its points lie, and that labels filled into its file are never lost."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import shapely
from support.rasters import TRANSFORM, cut_at, write
from support.vectors import features_of, write_points

import rsclust

# Water, grass, an unlabelled mixture of the two, and a small unlabelled roof.
TRUTH = np.zeros((96, 160), int)
TRUTH[:, 60:], TRUTH[20:80, 100:150], TRUTH[30:54, 10:34] = 1, 2, 3
NAMES = np.array(["water", "grass", "marsh", "roof"], object)
SPECTRA = np.array([[500, 600, 300], [900, 1600, 3300], [700, 1100, 1800], [6000, 500, 200]])
PIXELS = SPECTRA[TRUTH].transpose(2, 0, 1) + np.random.default_rng(0).normal(0, 30, (3, 96, 160))
ROWS, COLUMNS = np.tile(np.arange(5, 95, 10), 2), np.repeat([48, 75], 9)
FIT = ["forest", "scene.tif", "--training", "first.csv"]


@pytest.fixture(autouse=True)
def _files(_in_own_folder):
    write("scene.tif", PIXELS.astype("uint16"))
    write_points("first.csv", ROWS, COLUMNS, **{"class": NAMES[TRUTH[ROWS, COLUMNS]]})


def places(path):
    x, y = shapely.get_coordinates(shapely.from_wkb(features_of(path)[0])).T
    columns, rows = np.array(~TRANSFORM * (x, y)).astype(int)
    return rows, columns


def fill_in(database, path, count):
    """As a GIS does, in place."""
    for function in ("IsEmpty", "MinX", "MaxX", "MinY", "MaxY"):
        database.create_function(f"ST_{function}", 1, lambda geometry: 0)
    answers = zip(NAMES[TRUTH[places(path)]], range(1, count + 1), strict=False)
    with database:
        database.executemany(f'UPDATE "{Path(path).stem}" SET class = ? WHERE fid = ?', answers)


def filled(path, count):
    with closing(sqlite3.connect(path)) as database:
        fill_in(database, path, count)
    return Path(path).read_bytes()


def test_places_are_doubtful_or_unfamiliar_and_inside_patches(cli):
    made = cli.map(*FIT, "--suggest", 10, output="map.tif")
    assert "map.suggested.gpkg has 10 places" in made.notes
    assert list(pyogrio.raw.read("map.suggested.gpkg")[0]["fields"]) == ["class", "note"]
    assert features_of("map.suggested.gpkg")[1] == [None] * 10
    rows, columns = places("map.suggested.gpkg")
    assert len({*zip(rows, columns, strict=True)}) == 10
    covers = TRUTH[rows, columns]
    assert {2, 3} <= {*covers} and (covers >= 2).sum() >= 7
    for row, column in zip(rows, columns, strict=True):
        assert np.ptp(TRUTH[row - 2 : row + 3, column - 2 : column + 3]) == 0

    again = cli.map(*FIT, "--suggest", 10, "--threads", 3, "--block-size", 32, output="again.tif")
    assert features_of("again.suggested.gpkg") == features_of("map.suggested.gpkg")
    assert np.array_equal(again.codes, cli.map(*FIT).codes)


@pytest.mark.parametrize("batch", [False, True])
def test_a_filled_file_trains_the_next_round_and_stays(cli, batch):
    where, prefix = (["--out-dir", "maps"], "maps/") if batch else (["-o", "map.tif"], "map.")
    if batch:
        Path("tiles").mkdir()
        write("tiles/west.tif", PIXELS[..., :90].astype("uint16"))
        write("tiles/east.tif", PIXELS[..., 90:].astype("uint16"), transform=cut_at(0, 90))
    words = ["forest", "tiles" if batch else "scene.tif", *FIT[2:], *where, "--overwrite", "--json"]
    first, second = Path(f"{prefix}suggested.gpkg"), Path(f"{prefix}suggested-2.gpkg")
    cli.ok(*words, "--suggest", 3)
    cli.ok(*words, "--suggest", 10)
    assert len(places(first)[0]) == 10 and not second.exists()
    assert {2, 3} <= {*TRUTH[places(first)]}

    content = filled(first, 8)
    report = cli.ok(*words, "--training", first, "--suggest", 4).json
    assert sum(report["training"]["pixels"].values()) == len(ROWS) + 8
    assert any(f"{second} has 4 places" in note for note in report["notes"])
    assert not report["warnings"]
    cli.ok(*words, "--suggest", 5)
    cli.ok(*words, "--seed", 1)
    assert first.read_bytes() == content and len(places(second)[0]) == 5


def test_edits_that_wait_in_a_log_are_kept(cli):
    cli.map(*FIT, "--suggest", 4, output="map.tif")
    with closing(sqlite3.connect("map.suggested.gpkg")) as database:
        database.execute("PRAGMA journal_mode = WAL")
        fill_in(database, "map.suggested.gpkg", 2)
        cli.map(*FIT, "--suggest", 4, "--overwrite", output="map.tif")
    assert features_of("map.suggested.gpkg")[1].count(None) == 2
    assert Path("map.suggested-2.gpkg").exists()


def test_labelled_and_missing_ground_is_never_offered(cli):
    labels = np.where(TRUTH == 0, 1, 2).astype("uint8")
    write("all.tif", labels, nodata=0)
    words = ["maxlik", "scene.tif", "--suggest", 1000, "--training"]
    assert "Only 0 of the 1,000" in cli.map(*words, "all.tif", output="none.tif").notes
    assert not Path("none.suggested.gpkg").exists()
    labels[40:80, 40:80] = 0
    write("most.tif", labels, nodata=0)
    write("mask.tif", (np.indices(TRUTH.shape)[0] < 60).astype("uint8"))
    made = cli.map(*words, "most.tif", "--mask", "mask.tif", "--mask-keep", 1, output="map.tif")
    rows, columns = places("map.suggested.gpkg")
    assert f"Only {len(rows)} of" in made.notes
    assert rows.min() >= 42 and rows.max() < 58 and columns.min() >= 42 and columns.max() < 78


def test_it_needs_labels_a_file_and_a_fit(cli):
    cli.fails("kmeans", "scene.tif", "--suggest", 5, "-o", "map.tif", saying="--training")
    settings = rsclust.Labels(training="first.csv"), rsclust.Suggesting(suggest=5)
    with pytest.raises(rsclust.InputError, match="needs Output"):
        rsclust.classify("scene.tif", rsclust.Forest(), *settings)
    cli.ok(*FIT, "--out-dir", "maps")
    said = cli.ok(*FIT, "--out-dir", "maps", "--resume", "--suggest", 5).stderr
    assert "--resume keeps the model, so no new places" in said
