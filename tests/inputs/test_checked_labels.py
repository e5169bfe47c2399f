"""The user's marks on training labels reach the method, pixel by pixel, or are refused."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.rasters import cut_at, write
from support.vectors import cells, write_points, write_vector

import rsclust
from rsclust.algorithms import tssfc
from rsclust.fitting import training

# Only class b is checked, except for its last polygon, which lies on its first.
BOXES = [cells(2 + 8 * (n % 4), 2 + 30 * (n // 4), 4, 4) for n in range(8)] + [cells(2, 32, 4, 4)]
CLASSES = [*"aaaabbbbb"]
MARKS = [False] * 4 + [True] * 4 + [False]
FIT = ("tssfc", "scene.tif", "--training")
OUT = ("-o", "out.tif")
pytestmark = pytest.mark.usefixtures("land")


@pytest.fixture
def seen(monkeypatch):
    """The training pixels that each fit was given."""
    given, fit = [], tssfc.fit
    monkeypatch.setattr(tssfc, "fit", lambda p, s: given.append(p.training) or fit(p, s))
    return given


def polygons(path="labels.gpkg", **fields):
    return write_vector(path, BOXES, kind=CLASSES, **fields)


def assert_only_b_is_checked(found):
    assert found.checked.tolist() == [found.names[place] == "b" for place in found.classes]


@pytest.mark.parametrize(
    ("path", "marks"),
    [
        ("a.gpkg", MARKS),
        ("a.shp", MARKS),
        ("a.geojson", [1.0 if mark else np.nan for mark in MARKS]),
        ("a.gpkg", ["No", None, "", "FALSE", "Yes", "y", " X", "true", "0"]),
    ],
)
def test_a_field_named_checked_is_used_and_is_not_the_class(cli, seen, path, marks):
    notes = cli.map(*FIT, polygons(path, CHECKED=marks)).notes
    assert f"CHECKED of {path} marks 4 of 9 features" in notes
    assert_only_b_is_checked(seen[0])


def test_marks_survive_thinning_holdout_batches_and_python(cli, seen, land, monkeypatch):
    monkeypatch.setattr(training, "_MOST_MEASURED", 40)
    labels = polygons(verified=MARKS)  # By its name, this field would be taken for the truth.
    write("tiles/west.tif", land.pixels[:, :, :34])
    write("tiles/east.tif", land.pixels[:, :, 34:], transform=cut_at(0, 34))
    named = ("--training", labels, "--checked-field", "Verified")
    cli.ok("tssfc", "tiles", *named, "--holdout", 0.25, "--out-dir", "maps")
    cli.ok("compare", "scene.tif", *named, "--methods", "maxlik,tssfc", "--class-field", "kind")
    settings = rsclust.Labels(training=labels, checked_field="verified")
    rsclust.fit("scene.tif", rsclust.Tssfc(), settings)
    assert len(seen) == 3
    for found in seen:
        assert len(found.classes) <= 40
        assert_only_b_is_checked(found)


def test_points_of_a_table_are_checked_singly(cli, seen):
    marks = ["x" if mark else "" for mark in MARKS[:8]]
    rows = [-50, *range(7)]  # The first lies outside.
    cli.ok(*FIT, write_points("a.csv", rows, range(8), kind=CLASSES[:8], checked=marks), *OUT)
    assert_only_b_is_checked(seen[0])


def test_what_cannot_be_used_is_refused(cli, land):
    labels, option = polygons(checked=["maybe"] * 9, sure=MARKS), ("--checked-field", "sure")
    cli.fails(*FIT, labels, *OUT, saying="checked of labels.gpkg holds 'maybe'")
    cli.fails(*FIT, labels, *OUT, "--checked-field", "absent", saying="no field 'absent'")
    cli.fails(*FIT, labels, *OUT, *option, "--class-field", "sure", saying="names the class field")
    cli.fails(*FIT, labels, *OUT, *option, "--as-published", saying="sets no label aside")
    cli.fails("maxlik", *FIT[1:], labels, *OUT, *option, saying="sets no label aside")
    cli.fails("kmeans", "scene.tif", *OUT, *option, saying="is for --training")
    raster = write("labels.tif", land.truth.astype("uint8"))
    cli.fails(*FIT, raster, *OUT, *option, saying="not raster labels")


def test_other_methods_pass_the_field_over_unless_it_is_named_as_the_class(cli):
    labels = polygons(checked=MARKS)
    assert "checked" not in cli.map("maxlik", *FIT[1:], labels, "--reference", labels).notes
    assert "marks" not in cli.map(*FIT, labels, "--class-field", "checked").notes


def test_resume_checks_the_field_also_where_the_folder_is_older_than_the_option(cli):
    batch = (*FIT, polygons(sure=MARKS), "--class-field", "kind", "--out-dir", "maps", "--resume")
    cli.ok(*batch)
    report = json.loads((path := Path("maps/report.json")).read_text("utf-8"))
    for fit in report["memo"]["fits"].values():
        del fit["settings"]["checked_field"]
    path.write_text(json.dumps(report))
    cli.fails(*batch, "--checked-field", "sure", saying="--checked-field was not given")
    assert cli.ok(*batch, "--json").json["written"] == 0
