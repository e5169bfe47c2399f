"""Codes, names and colours stay as they are from one round of labels to the next."""

import json
from pathlib import Path

import numpy as np
import pytest
import rasterio
from support.rasters import class_names, read
from support.vectors import cells, write_csv, write_points, write_vector

NAMES = ["road", "tree", "building", "allotment"]
LISTED = [(10, "Tree", "#006400"), (20, "Road", "#808080"), (30, "Building", "#ff0000")]


def labels(land, count=4, path="labels.csv", names=NAMES, **by_class):
    """Points of the first `count` covers, class by class."""
    spots = np.hstack([np.flatnonzero(land.truth == n + 1)[::20] for n in range(count)])
    own = land.truth.ravel()[spots] - 1
    fields = ({"class": names} if names else {}) | by_class
    columns = {key: np.array(values)[own] for key, values in fields.items()}
    return write_points(path, *np.divmod(spots, land.truth.shape[1]), **columns)


def legend(made):
    return [tuple(entry.values()) for entry in made.model["legend"]["classes"]]


def colours(made):
    return {name: colour for _, name, colour in legend(made)}


def fit(cli, training, *more, **named):
    return cli.map("maxlik", "scene.tif", "--training", training, *more, **named)


def table(rows=LISTED):
    code, name, colour = zip(*rows, strict=True)
    return write_csv("legend.csv", code=code, name=name, colour=colour)


def test_a_table_gives_codes_names_and_colours_and_a_new_class_comes_last(cli, land):
    made = fit(cli, labels(land), "--legend", table(), "--holdout", 0.3)
    assert np.array_equal(made.codes, np.array([0, 20, 10, 30, 31])[land.truth])
    assert legend(made)[:3] == LISTED
    assert "Added to the legend of legend.csv: 31 allotment." in made.notes
    assert made.report["accuracy"]["overall_accuracy"] == 1
    assert class_names(made.path)[20] == "Road"
    with rasterio.open(made.path) as written:
        assert written.colormap(1)[10] == (0, 100, 0, 255)


@pytest.mark.parametrize("source", ["map.tif", "map.model.json", "map.classes.csv"])
def test_the_map_that_is_replaced_can_be_the_legend(cli, land, source):
    before = legend(fit(cli, labels(land, 3), output="map.tif"))
    made = fit(cli, labels(land), "--legend", source, "--overwrite", output="map.tif")
    assert legend(made)[:3] == before
    assert np.array_equal(made.codes, np.array([0, 2, 3, 1, 4])[land.truth])


def test_a_legend_is_otherwise_an_input_that_nothing_replaces(cli, land):
    old = fit(cli, labels(land), output="old.tif").path
    words = "maxlik", "scene.tif", "--training", "labels.csv", "--legend", old, "-o", "new.tif"
    cli.fails(*words, "--confidence", old, "--overwrite", saying="is an input")


@pytest.mark.parametrize("method", ["forest", "tssfc", "kmeans"])
def test_a_class_without_labels_keeps_its_code(cli, land, method):
    options = "--training", labels(land, 2), "--legend", table(), "--membership", "shares.tif"
    made = cli.map(method, "scene.tif", *options)
    assert legend(made) == LISTED
    assert {*made.codes.ravel()} == {10, 20}
    assert not read("shares.tif")[2].any()


@pytest.mark.parametrize("source", ["maps", "maps/model.json", "maps/scene.tif"])
def test_a_batch_takes_its_own_legend_and_resume_notices_another(cli, land, source):
    words = "maxlik", "scene.tif", "--training", "labels.csv", "--out-dir", "maps"
    labels(land, 3)
    cli.ok(*words)
    labels(land)
    cli.ok(*words, "--legend", source, "--overwrite")
    assert np.array_equal(read("maps/scene.tif")[0], np.array([0, 2, 3, 1, 4])[land.truth])
    assert (
        json.loads(cli.ok(*words, "--legend", source, "--resume", "--json").stdout)["written"] == 0
    )
    cli.fails(*words, "--legend", table(), "--resume", saying="--legend differs")


def test_labels_of_bare_codes_get_the_legends_names(cli, land):
    made = fit(cli, labels(land, names=[20, 10, 30, 5]), "--legend", table())
    assert legend(made)[1:] == LISTED
    assert np.array_equal(made.codes, np.array([0, 20, 10, 30, 5])[land.truth])


@pytest.mark.parametrize(
    "text",
    [
        "class;color\nTree;darkgreen\nRoad;128,128,128\nBuilding;FF0000\n",
        "Legend\n\nValue,Class_Name,Red,Green,Blue\n1,Tree,0,100,0\n2,Road,128,128,128\n3,Building,255,0,0",
        "id,class,colour\n3,Building,red\n1,Tree,#006400\n2,Road,grey\n0,No data,\n",
    ],
)
def test_tables_as_people_write_them(cli, land, text):
    Path("own.csv").write_text(text)
    made = fit(cli, labels(land, 3), "--legend", "own.csv")
    assert legend(made) == [(code // 10, *rest) for code, *rest in LISTED]


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        ("code,name\n1,tree\n1,road\n", "Line 3 of own.csv gives code 1 a second name"),
        ("code,name\n1,tree\n2,Tree\n", "Line 3 of own.csv gives 'Tree' a second code"),
        ("code,name,colour\n1,tree,leafy\n", "Line 2 of own.csv has 'leafy'"),
        ("code,name\n", "lists no class"),
        ("code,name\n1,1\n", "cannot be matched"),
        ("code,name\n65534,tree\n", "no code free"),
        ("a,b\n1,2\n", "no header row with name"),
    ],
)
def test_a_bad_table_is_refused(cli, land, text, saying):
    Path("own.csv").write_text(text)
    options = "--training", labels(land), "--legend", "own.csv", "-o", "map.tif"
    cli.fails("maxlik", "scene.tif", *options, saying=saying)


def test_legends_that_cannot_serve_are_refused(cli, land):
    clusters = cli.map("kmeans", "scene.tif", "-k", 4).path
    words = "kmeans", "scene.tif", "-o", "map.tif", "--legend"
    cli.fails(*words, table(), saying="--legend is for --training")
    cli.fails(*words, clusters, "--training", labels(land), saying="nobody has named")
    cli.fails(*words, "scene.tif", "--training", "labels.csv", saying="has 4 bands")
    coded = labels(land, code=[1, 2, 3, 10])
    cli.fails(*words, "legend.csv", "--training", coded, saying="Code 10 is 'Tree' in legend.csv")


def test_a_colour_field_colours_the_classes_and_the_legend_overrules_it(cli, land):
    given = labels(land, colour=["#111111", "", "0,0,255,255", "gold"])
    found = colours(fit(cli, given))
    assert [found[name] for name in NAMES] == ["#111111", "#1f6b35", "#0000ff", "#ffd700"]
    found = colours(fit(cli, given, "--legend", table()))
    assert (found["Road"], found["allotment"]) == ("#808080", "#ffd700")


def test_colours_name_no_class_and_may_come_in_a_later_file(cli, land):
    first = labels(land, path="first.csv", names=[1, 2, 3, 4])
    later = labels(land, names=[1, 2, 3, 4], Color=["red", "lime", "blue", "black"])
    found = colours(fit(cli, first, "--training", later))
    assert found == {"1": "#ff0000", "2": "#00ff00", "3": "#0000ff", "4": "#000000"}


def test_a_colour_field_that_is_no_legend_gives_a_warning(cli, land):
    made = fit(cli, labels(land, colour=["10YR 4/3", "", "", ""]))
    assert "does not colour the map, since '10YR 4/3' is no colour" in made.notes
    all_red = Path(labels(land, colour=["red"] * 4)).read_text("utf-8")
    Path("two.csv").write_text(all_red.replace("red", "tan", 1))
    assert "class road has several colours" in fit(cli, "two.csv").notes


@pytest.mark.parametrize(
    "names", [NAMES, ["pine forest", "yard", "oak forest", "alder wood"], ["x", "b", "c", "a"]]
)
def test_without_a_legend_a_new_class_changes_no_colour(cli, land, names):
    rounds = [colours(fit(cli, labels(land, count, names=names))) for count in (2, 3, 4)]
    assert rounds[0].items() < rounds[1].items() < rounds[2].items()
    assert len({*rounds[2].values()}) == 4


def test_buildings_are_red_and_roads_grey_whatever_was_labelled_first(cli, land):
    found = colours(fit(cli, labels(land, names=["car", "yard", "building", "road"])))
    assert (found["building"], found["road"]) == ("#c8453b", "#70737a")


def test_plain_land_is_brown_and_other_land_keeps_its_own_colour(cli, land):
    found = colours(fit(cli, labels(land, names=["land", "residential land", "water", "road"])))
    assert (found["land"], found["residential land"]) == ("#b08d62", "#c8453b")


def test_a_class_that_is_painted_in_has_the_colour_that_labels_would_give_it(cli, land):
    names = ["tree", "road", "building", "quarry"]
    fixes = write_vector("fixes.gpkg", [cells(0, 0, 9, 9)], **{"class": names[3:]})
    painted = cli.map("correct", fit(cli, labels(land, 3, names=names)).path, "--with", fixes)
    with rasterio.open(painted.path) as written:
        colour = "#" + bytes(written.colormap(1)[4][:3]).hex()
    assert colour == colours(fit(cli, labels(land, names=names)))["quarry"]
