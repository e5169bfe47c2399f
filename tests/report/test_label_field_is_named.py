"""Every output names the field that labels were read from."""

from pathlib import Path

import numpy as np
import pytest
from support.rasters import write
from support.surveys import squares
from support.tiles import cut, report
from support.vectors import centres, write_csv

import rsclust


@pytest.mark.parametrize(
    ("options", "field"),
    [("--holdout 0.3", "cover"), ("--reference training.gpkg --reference-field use", "use")],
)
def test_a_scene_and_a_batch(cli, land, options, field):
    words = ["maxlik", "--training", squares(land.truth), "--class-field", "cover"]
    words += [*options.split(), "--match", "majority"]
    batch = [cut(land.pixels, 36, 48), "--out-dir", "maps"]
    for prefix, rest in (("m.", ["scene.tif", "-o", "m.tif"]), ("maps/", batch)):
        for text in (cli.ok(*words, *rest).stdout, Path(f"{prefix}report.html").read_text("utf-8")):
            assert text.count("(field ") == 2
            assert "(field cover)" in text and f"(field {field})" in text
        assert f"\nreference field,{field}," in Path(f"{prefix}confusion.csv").read_text("utf-8")
        found = cli.ok(*words, *rest, "--overwrite", "--json").json
        assert (found["training"]["field"], found["accuracy"]["reference_field"]) == (
            "cover",
            field,
        )
    Path("maps/r0c0.tif").unlink()
    cli.ok(*words, *batch, "--resume")
    assert report()["accuracy"]["reference_field"] == field


def test_compare(cli, land):
    labels = "--training", squares(land.truth), "--class-field", "cover", "--holdout", 0.3
    printed = cli.ok("compare", "scene.tif", "--methods", "maxlik,kmeans", *labels, "-o", "c.html")
    for text in (printed.stdout, Path("c.html").read_text("utf-8")):
        assert text.count("(field cover)") == 2


def test_python(land):
    path = write("map.tif", land.truth, nodata=0)
    settings = rsclust.Assessing(class_field="use", match="majority")
    assert rsclust.assess(path, squares(land.truth), settings).reference_field == "use"
    assert rsclust.assess(path, path).reference_field is None


@pytest.mark.parametrize(("wrong", "warned"), [(0, True), (1, False)])
def test_points_that_all_agree_are_doubted(cli, land, wrong, warned):
    rows, columns = np.divmod(np.arange(120) * 17, land.truth.shape[1])
    codes = land.truth[rows, columns]
    codes[:wrong] = codes[:wrong] % land.truth.max() + 1
    x, y = centres(rows, columns)
    points = write_csv("points.csv", x=x, y=y, gridcode=codes)
    said = cli.ok("assess", write("map.tif", land.truth, nodata=0), "--reference", points).stderr
    assert ("gridcode was not filled in from the map" in said) == warned
