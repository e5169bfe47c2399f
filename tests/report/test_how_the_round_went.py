"""A run says which class is weak, how many polygons its accuracy rests on, and what changed."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.rasters import cut_at, read, write
from support.vectors import cells, name_classes, write_vector

NAMES = np.array(["", "road", "tree", "water", "building"])
CORNERS = [(top, left) for top in range(0, 72, 12) for left in range(0, 96, 12)]


def fields(land, path="fields.gpkg", without=0):
    """A polygon of 100 pixels in each of the landscape's 48 fields."""
    corners = [corner for corner in CORNERS if land.truth[corner] != without]
    shapes = [cells(top + 1, left + 1, 10, 10) for top, left in corners]
    write_vector(path, shapes, **{"class": [str(NAMES[land.truth[c]]) for c in corners]})
    return path


@pytest.mark.parametrize("block", [16, 512])
def test_polygons_are_counted_and_each_is_one_observation(cli, land, block):
    codes = land.truth.astype("uint8")
    roads = [corner for corner in CORNERS if codes[corner] == 1]
    for (top, left), code in zip(roads, (4, 4, 4, 0), strict=False):
        codes[top : top + 12, left : left + 12] = code
    name_classes(write("map.tif", codes, nodata=0), dict(enumerate(NAMES)))
    words = "assess", "map.tif", "--reference", fields(land), "--block-size", block
    found = cli.ok(*words, "--json").json["polygons"]
    by_class = np.bincount([land.truth[corner] for corner in CORNERS])[1:] - [1, 0, 0, 0]
    assert (found["count"], found["by_class"]) == (47, by_class.tolist())
    # Agresti and Coull's interval for 44 of 47.
    centre = (44 + 1.96**2 / 2) / (47 + 1.96**2)
    by_hand = centre + np.array([-1.96, 1.96]) * np.sqrt(centre * (1 - centre) / (47 + 1.96**2))
    assert (found["low"], found["high"]) == pytest.approx(by_hand, abs=1e-4)
    text = cli.ok(*words, "--csv", "matrix.csv", "--html", "page.html").stdout
    weakest = f"Weakest class: road; {3 / by_class[0]:.1%} of it is mapped as building."
    for shown in text, Path("page.html").read_text("utf-8"):
        assert "4,700 pixels in 47 polygons" in shown
        assert "82.2% to 98.4%" in shown
        assert weakest in shown
    assert "polygons,,,,,47" in Path("matrix.csv").read_text("utf-8")


def test_a_class_may_be_weak_by_what_it_takes_from_others(cli, land):
    truth = np.repeat([1, 2], [6, 66])[:, None] * np.ones(96, "uint8")
    write("truth.tif", truth.astype("uint8"), nodata=0)
    write("map.tif", np.roll(truth, 6, axis=0).clip(max=truth).astype("uint8"), nodata=0)
    result = cli.ok("assess", "map.tif", "--reference", "truth.tif")
    assert "Weakest class: 1; 50.0% of what is mapped as 1 is 2." in result.stdout
    assert "polygon" not in result.stdout
    assert "Weakest" not in cli.ok("assess", "truth.tif", "--reference", "truth.tif").stdout


@pytest.mark.parametrize("option", [("--holdout", 0.25), ("--reference", "fields.gpkg")])
def test_a_polygon_across_two_tiles_counts_once(cli, land, option):
    words = "--training", fields(land), *option, "--json"
    whole = cli.ok("maxlik", "scene.tif", *words, "-o", "map.tif").json["accuracy"]
    assert whole["polygons"]["count"] == whole["samples"] / 100
    write("west.tif", land.pixels[:, :, :42])
    write("east.tif", land.pixels[:, :, 42:], transform=cut_at(0, 42))
    for again in [], ["--resume"]:
        batch = cli.ok("maxlik", "west.tif", "east.tif", *words, "--out-dir", "maps", *again)
        assert batch.json["accuracy"]["polygons"] == whole["polygons"]


def test_a_forest_names_its_weakest_class_without_a_reference(cli, land):
    pixels, buildings = land.pixels.copy(), [c for c in CORNERS if land.truth[c] == 4]
    road_top, road_left = next(c for c in CORNERS if land.truth[c] == 1)
    for top, left in buildings[::2]:
        road = pixels[:, road_top : road_top + 12, road_left : road_left + 12]
        pixels[:, top : top + 12, left : left + 12] = road
    options = "--training", fields(land), "-o", "map.tif"
    text = cli.ok("forest", write("alike.tif", pixels), *options).stdout
    scores = json.loads(Path("map.report.json").read_text("utf-8"))["fit"]["cross_validation"]
    weakest = min(scores["by_class"], key=scores["by_class"].get)
    rival, share = scores["taken_for"][weakest]
    assert {weakest, rival} == {"road", "building"}
    assert share == pytest.approx(1 - scores["by_class"][weakest])
    assert f"Weakest class: {weakest}; {share:.1%} of its labels were taken for {rival}." in text
    assert "Held-out labels matched" in text


def test_what_changed_goes_by_name_and_not_by_code(cli, land):
    words = "maxlik", "scene.tif", "-o", "map.tif", "--overwrite", "--block-size", 32, "--training"
    assert "replaced" not in cli.ok(*words, fields(land, "three.gpkg", without=4)).stdout
    before = np.array(["", "road", "tree", "water"])[read("map.tif")[0]]
    result = cli.ok(*words, fields(land))
    after = np.array(["", "building", "road", "tree", "water"])[read("map.tif")[0]]
    found, changed = (
        json.loads(Path("map.report.json").read_text("utf-8"))["replaced"],
        before != after,
    )
    assert (found["pixels"], found["changed"]) == (before.size, changed.sum())
    for move in found["moves"]:
        assert move["pixels"] == ((before == move["before"]) & (after == move["after"])).sum()
    for shown in result.stdout, Path("map.report.html").read_text("utf-8"):
        assert f"Since the map that was replaced, {changed.mean():.1%} changed class" in shown
    assert "--legend keeps the codes" in result.stderr
    again = cli.ok(*words, "fields.gpkg")
    assert "no pixel changed class" in again.stdout
    assert "--legend" not in again.stderr


def test_maps_that_cannot_be_compared_are_replaced_in_silence(cli, land):
    last = "-o", "map.tif", "--overwrite"
    cli.ok("kmeans", "scene.tif", "-k", 4, *last)
    for scene in "scene.tif", write("part.tif", land.pixels[:, :60]):
        assert "replaced" not in cli.ok("maxlik", scene, "--training", fields(land), *last).stdout
