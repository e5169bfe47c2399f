"""Repeated --training and --reference add up, whatever the kinds of file."""

import json
from pathlib import Path

import numpy as np
import pyogrio
import pytest
from support.rasters import assert_same, class_names, cut_at, landscape, read, write
from support.tiles import cut, report
from support.vectors import cells, name_classes, write_points, write_vector

import rsclust

pytestmark = [
    pytest.mark.usefixtures("land"),
    pytest.mark.filterwarnings("ignore::rsclust.RsclustWarning"),
]

TRUTH = landscape().truth
TOPS, LEFTS = (axis.ravel() for axis in np.mgrid[0:72:12, 0:96:12])
CODES = TRUTH[TOPS, LEFTS].astype(int)
COVERS = {1: "water", 2: "forest", 3: "crop", 4: "town"}
NAMES = np.array(["", *COVERS.values()])[CODES]
SQUARES = np.array([cells(t + 2, x + 1, 7, 9) for t, x in zip(TOPS, LEFTS, strict=True)])
ROWS, COLUMNS = np.indices(TRUTH.shape)
PATCHES = TRUTH * (ROWS % 12 < 5) * (COLUMNS % 12 < 5)


def polygons(path, chosen, **fields):
    fields = fields or {"code": CODES, "name": NAMES}
    return write_vector(path, SQUARES[chosen], **{k: v[chosen].tolist() for k, v in fields.items()})


def repeated(option, *paths):
    return [word for path in paths for word in (option, path)]


def mixture():
    """Two rows of fields each: polygons by code and name, points by name and a raster by code."""
    points = write_points("b.csv", TOPS[16:32], LEFTS[16:32], cover=np.char.upper(NAMES[16:32]))
    return polygons("a.gpkg", np.s_[:16]), points, write("c.tif", PATCHES * (ROWS >= 48), nodata=0)


MIXED = 16 * (63 + 1 + 25)


def test_a_file_cut_in_two_gives_the_model_of_the_whole(cli):
    whole = cli.map("forest", "scene.tif", "--training", polygons("all.gpkg", np.s_[:]))
    halves = polygons("a.gpkg", np.s_[:20]), polygons("b.shp", np.s_[20:])
    made = cli.map("forest", "scene.tif", *repeated("--training", *halves))
    assert made.report["model_id"] == whole.report["model_id"]
    assert "--training a.gpkg --training b.shp" in made.report["command"]


def test_any_mixture_adds_up_in_every_command(cli, land):
    paths = mixture()
    words = *repeated("--training", *paths), *repeated("--reference", *paths)
    made = cli.map("maxlik", "scene.tif", *words)
    assert_same(made.codes, TRUTH)
    assert class_names(made.path) == COVERS
    cli.ok("maxlik", cut(land.pixels, 30, 50), *words, "--out-dir", "maps")
    for found in (made.report, report()):
        assert sum(found["training"]["pixels"].values()) == found["accuracy"]["samples"] == MIXED
        assert found["accuracy"]["overall_accuracy"] == 1
        assert not found["training"]["dropped"] and "No label" not in str(found["warnings"])
    assert f"{MIXED:,} of the reference" in cli.ok("assess", made.path, *words).stderr
    assert "trained on this" in cli.ok("assess", made.path, "--reference", "b.csv").stderr
    cli.ok("compare", "scene.tif", "--methods", "maxlik,kmeans", *words, "-o", "c.html")
    Path("c.toml").write_text(f"[maxlik]\ntraining = {json.dumps(list(map(str, paths)))}")
    configured = cli.map("maxlik", "scene.tif", "--config", "c.toml")
    assert configured.report["model_id"] == made.report["model_id"]
    alone = cli.map("maxlik", "scene.tif", "--config", "c.toml", "--training", "a.gpkg")
    assert sum(alone.report["training"]["pixels"].values()) == 16 * 63


def test_python_takes_lists_of_paths_frames_and_arrays():
    geopandas = pytest.importorskip("geopandas")
    first, *others = mixture()
    expected = rsclust.fit("scene.tif", rsclust.MaxLik(), rsclust.Labels(training=[first, *others]))
    listed = [geopandas.read_file(first), Path(others[0]), read(others[1])[0]]
    model = rsclust.fit("scene.tif", rsclust.MaxLik(), training=listed)
    assert np.array_equal(model.signatures.means, expected.signatures.means)
    assert rsclust.assess(write("truth.tif", TRUTH, nodata=0), listed).samples == MIXED


@pytest.mark.parametrize(("step", "wrong"), [(1, 0), (-1, 63)])
def test_the_later_file_wins(step, wrong):
    first = polygons("a.gpkg", np.s_[:1], code=CODES % 4 + 1)
    truth = write("truth.tif", TRUTH, nodata=0)
    found = rsclust.assess(truth, [first, truth][::step])
    assert (found.samples, np.trace(found.matrix)) == (TRUTH.size, TRUTH.size - wrong)


@pytest.mark.parametrize(
    ("fields", "saying"),
    [
        ({"code": CODES, "name": np.char.add(NAMES, "s")}, "Code . is '.*' in .*a.gpkg and '.*s'"),
        ({"code": CODES + 10, "name": NAMES}, "has code . in .*a.gpkg and 1. in"),
    ],
)
def test_classes_that_conflict_are_refused(cli, fields, saying):
    paths = polygons("a.gpkg", np.s_[:24]), polygons("b.gpkg", np.s_[24:], **fields)
    words = "maxlik", "scene.tif", *repeated("--training", *paths)
    for output in (("-o", "m.tif"), ("--out-dir", "maps")):
        cli.fails(*words, *output, saying="one code and one name")
    with pytest.raises(rsclust.InputError, match=saying):
        rsclust.assess(write("truth.tif", TRUTH), paths)


def test_a_second_file_without_its_own_option_is_told_what_it_lacks(cli):
    paths = polygons("a.gpkg", np.s_[:24]), polygons("b.gpkg", np.s_[24:])
    words = "forest", "scene.tif", "--training", *paths, "-o", "m.tif"
    cli.fails(*words, saying=["b.gpkg", "--training or --reference before each"])


def test_bare_names_do_not_join_bare_codes(cli):
    paths = polygons("a.gpkg", np.s_[:24], name=NAMES), write("b.tif", PATCHES, nodata=0)
    words = "maxlik", "scene.tif", *repeated("--training", *paths)
    cli.fails(*words, "-o", "m.tif", saying="cannot be matched")
    name_classes("b.tif", COVERS)
    assert class_names(cli.map(*words).path) == COVERS


def test_a_file_that_lies_elsewhere_is_named(cli):
    far = write_vector("far.gpkg", [cells(0, 0, 9, 9, cut_at(0, 9999))], code=[1])
    for option in ("--training", "--reference"):
        words = repeated(option, far, polygons("a.gpkg", np.s_[:]))
        assert "Warning: No label of far.gpkg" in cli.map("kmeans", "scene.tif", *words).notes


def test_a_named_field_need_not_be_in_every_file(cli):
    first = polygons("a.gpkg", np.s_[:24], crop=NAMES, soil=NAMES[::-1])
    second = polygons("b.gpkg", np.s_[24:], **{"class": NAMES})
    words = "maxlik", "scene.tif", *repeated("--training", first, second), "--class-field"
    assert cli.map(*words, "crop").report["training"]["field"] == "crop, class"
    cli.fails(*words, "crap", "-o", "m.tif", saying="'crap'")


def test_holdout_withholds_whole_features_and_patches(cli, land):
    paths = polygons("a.gpkg", np.s_[:24]), write("b.tif", PATCHES * (ROWS >= 36), nodata=0)
    words = *repeated("--training", *paths), "--holdout", 0.25
    cli.ok("maxlik", cut(land.pixels, 36, 48), *words, "--out-dir", "maps")
    for found in (cli.map("maxlik", "scene.tif", *words).report, report()):
        withheld = found["accuracy"]["samples"]
        assert withheld in [63 * n + 25 * (12 - n) for n in range(1, 12)]
        assert withheld + sum(found["training"]["pixels"].values()) == 24 * (63 + 25)


def test_suspects_name_their_file(cli):
    codes, patches = CODES.copy(), PATCHES * (ROWS >= 48)
    codes[20] = codes[20] % 4 + 1
    patches[60:65, :5] = patches[60, 0] % 4 + 1
    paths = polygons("a.gpkg", np.s_[:16]), write("b.tif", patches, nodata=0)
    words = repeated("--training", *paths, polygons("c.gpkg", np.s_[16:32], code=codes))
    for _ in range(2):  # The second run must know the layer as its own.
        cli.ok("forest", "scene.tif", *words, "-o", "m.tif", "--overwrite")
    meta, _, _, columns = pyogrio.raw.read("m.suspects.gpkg")
    fields = dict(zip(meta["fields"], columns, strict=True))
    assert set(fields["file"]) == {"b.tif", "c.gpkg"}
    assert set(fields["feature"][fields["file"] == "c.gpkg"]) == {5}
    assert "5 of c.gpkg" in Path("m.report.html").read_text("utf-8")


def test_resume_notices_any_of_the_files(cli, land):
    paths = mixture()
    references = repeated("--reference", write_points("r.csv", [0], [0], code=CODES[:1]), "c.tif")
    words = "maxlik", cut(land.pixels, 36, 48), *references, "--out-dir", "maps", "--resume"
    cli.ok(*words, *repeated("--training", *paths))
    assert cli.ok(*words, *repeated("--training", *paths), "--json").json["written"] == 0
    write_points("r.csv", TOPS[:2], LEFTS[:2], code=CODES[:2])
    cli.ok(*words, *repeated("--training", *paths))
    assert report()["accuracy"]["samples"] == 2 + 16 * 25
    cli.fails(*words, *repeated("--training", *paths[::-1]), saying="--training differs")
    write_points("b.csv", TOPS[16:20], LEFTS[16:20], cover=NAMES[16:20])
    cli.fails(*words, *repeated("--training", *paths), saying="--training differs")


@pytest.mark.parametrize("step", [1, -1])
def test_no_label_file_is_replaced_by_an_output(cli, step):
    paths = polygons("a.gpkg", np.s_[:], code=CODES), cli.map("kmeans", "scene.tif", "-k", 4).path
    words = "kmeans", "scene.tif", *repeated("--reference", *paths[::step])
    cli.fails(*words, "-o", paths[1], "--overwrite", saying="input")
