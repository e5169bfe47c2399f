"""Which references support area estimates and intervals, in every output."""

import re
from pathlib import Path

import numpy as np
import pytest
from support.rasters import write
from support.surveys import points, squares
from support.tiles import cut, report
from support.vectors import cells, fill_in, write_vector

import rsclust


def estimates(statement):
    weighted = statement["area_weighted"]
    return {v for key in weighted if "unassessed" not in key for v in np.ravel(weighted[key])}


def assert_counts_only(statement, printed, page, matrix):
    assert statement["basis"] == "patches" and statement["overall_accuracy"] == 1
    assert estimates(statement) == {None} and statement["kappa_variance"] is None
    assert statement["area_weighted"]["area_ha"] == [None] * 4
    assert sum(statement["mapped_ha"]) == pytest.approx(72 * 96 * 0.09)
    for text in (printed.stdout + printed.stderr, Path(page).read_text("utf-8")):
        assert not re.search("±|Estimated|rea-weighted", text)
        assert "no probability sample" in text and "Mapped ha" in text
    assert "rsclust sample" in printed.stderr
    rows = [row for row in Path(matrix).read_text("utf-8").splitlines() if "estimated" in row]
    assert len(rows) == 4 and all(not row.partition(",")[2].strip(",") for row in rows)


def patches(truth):
    rows, columns = np.indices(truth.shape) % 12
    return write("patches.tif", truth * ((rows < 6) & (columns < 6)), nodata=0)


@pytest.mark.parametrize("make", [squares, patches])
@pytest.mark.parametrize("withheld", [True, False])
def test_patches_give_counts_only(cli, land, make, withheld):
    labels = make(land.truth)
    words = ["maxlik", "--training", labels, *["--class-field", "cover"] * (make is squares)]
    words += ["--holdout", 0.3] if withheld else ["--reference", labels]
    printed = cli.ok(*words, "scene.tif", "-o", "m.tif")
    statement = cli.ok(*words, "scene.tif", "-o", "n.tif", "--json").json["accuracy"]
    assert_counts_only(statement, printed, "m.report.html", "m.confusion.csv")
    printed = cli.ok(*words, cut(land.pixels, 36, 48), "--out-dir", "maps")
    assert_counts_only(report()["accuracy"], printed, "maps/report.html", "maps/confusion.csv")


def test_patches_give_no_estimate_in_python(land):
    found = rsclust.assess(write("map.tif", land.truth, nodata=0), patches(land.truth))
    assert found.basis == "patches" and np.isnan(found.area_weighted.area_ha).all()


def test_a_census_keeps_its_areas(cli, land):
    write("map.tif", np.ones_like(land.truth), nodata=0)
    halves = write_vector("all.gpkg", [cells(0, 0, 18, 96), cells(18, 0, 54, 96)], code=[1, 2])
    found = cli.ok("assess", "map.tif", "--reference", halves, "--json").json
    assert found["basis"] == "census" and found["area_weighted"]["area_ha_ci95"] == [0, 0]
    assert found["area_weighted"]["area_ha"] == pytest.approx([155.52, 466.56])
    truth = land.truth.copy()
    truth[0, :9] = 0
    found = cli.ok("assess", "map.tif", "--reference", write("t.tif", truth), "--json").json
    assert found["area_weighted"]["area_ha"] == pytest.approx([155.52] * 4, rel=0.01)
    assert found["area_weighted"]["area_ha_ci95"] == [None] * 4
    assert "all but 9 " in found["notes"][-1]


@pytest.mark.parametrize("basis", ["points", "sample"])
def test_a_flawless_sample_is_not_certain(cli, land, basis):
    points(land.truth, "training.csv")
    made = cli.map("maxlik", "scene.tif", "--training", "training.csv")
    reference = "training.csv"
    if basis == "sample":
        cli.ok("sample", made.path, "-n", 200, "-o", "s.csv")
        reference = fill_in("s.csv", made.codes)
    words = "assess", made.path, "--reference", reference
    found = cli.ok(*words, "--json").json
    assert (found["basis"], found["overall_accuracy"]) == (basis, 1)
    widths = [value for key, value in found["area_weighted"].items() if key.endswith("ci95")]
    assert np.hstack(widths).min() > 0.01 and found["kappa_variance"] is None
    assert not re.search(r"± 0\.0+\b", cli.ok(*words).stdout)


def test_a_narrow_interval_is_not_rounded_to_none(cli):
    codes = np.ones((300, 300), "uint8")
    points(codes, step=2)
    printed = cli.ok(
        "assess", write("m.tif", codes), "--reference", "points.csv", "--match=majority"
    )
    assert "100.0% ± <0.1%" in printed.stdout


def test_real_polygons_give_no_estimate(cli, real_data):
    folder = real_data / "rstoolbox-landsat5"
    words = "--training", folder / "training_polygons.gpkg", "--holdout", 0.3
    made = cli.map("tssfc", *sorted(folder.glob("*_B?.TIF")), *words)
    assert estimates(made.report["accuracy"]) == {None}
