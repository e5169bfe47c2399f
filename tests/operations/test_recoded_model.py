"""The model that `recode` writes gives the recoded map directly."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.driver import LAND, few_labels, imagery
from support.mishaps import name_first_class
from support.rasters import assert_same, class_names, read, write
from support.runners import ClassMap
from support.vectors import write_csv

from rsclust import load_model
from rsclust.model.file import model_id
from rsclust.upgrade.models import recoloured

NO_MODEL = "No model for `apply`"


def names(*new_names, **columns):
    return write_csv("t.csv", code=range(1, len(new_names) + 1), new_name=new_names, **columns)


@pytest.fixture
def clusters(cli):
    return cli.map("kmeans", imagery("scene"), "-k", 4, output="m.tif")


@pytest.mark.parametrize("fit", ["kmeans -k 6", "gmm -k 6 --context 5", "tssfc", "forest"])
def test_apply_gives_what_recoding_gives_twice_in_a_row(cli, fit):
    training = [] if "-k" in fit else ["--training", few_labels()]
    made = cli.map(*fit.split(), imagery("scene"), *training)
    noise = np.random.default_rng(1).normal(0, 60, LAND.pixels.shape)
    other = write("other.tif", (LAND.pixels + noise).astype("float32"))
    applied = cli.map("apply", made.model_path, other)
    for table in (
        {"code": [1, 2, 3, 4], "new_name": ["a", "nodata", "b", "a"], "new_code": [300, "", 0, ""]},
        {"code": [0, 300], "new_name": ["c", "c"], "new_code": [9, 9]},
    ):
        write_csv("t.csv", **table)
        made, applied = (cli.map("recode", m.path, "--table", "t.csv") for m in (made, applied))
        direct = cli.map("apply", made.model_path, other, "--block-size", 32)
        assert_same(direct.codes, applied.codes)
        assert class_names(direct.path) == class_names(applied.path)
        assert direct.model_path.read_bytes() == applied.model_path.read_bytes()
    assert cli.ok("info", made.model_path, "--json").json["recoded_from"]
    # Clusters that were left unnamed pair only within one model.
    assert len(np.unique(cli.map("change", direct.path, applied.path).codes)) <= 4


@pytest.mark.parametrize("context", [[], ["--context", 5]])
def test_memberships_follow_the_new_classes(cli, context):
    fitted = cli.map("gmm", imagery("scene"), "-k", 4, *context, "--membership", "old.tif")
    named = cli.map("recode", fitted.path, "--table", names("a", "b", "a", "nodata"))
    layers = "--membership", "new.tif", "--confidence", "sure.tif"
    codes = cli.map("apply", named.model_path, "scene.tif", *layers).codes
    assert_same(codes, named.codes)
    old = read("old.tif")
    merged = np.array([np.maximum(old[0], old[2]), old[1], old[3]])
    merged = np.where(codes, merged / merged.sum(axis=0), np.nan)
    np.testing.assert_allclose(read("new.tif"), merged[:2], atol=1e-3)
    margin = np.diff(np.sort(merged, axis=0), axis=0)[-1]
    np.testing.assert_allclose(read("sure.tif")[0], margin, atol=1e-3)


def test_the_fit_is_judged_on_dropped_ground_too(cli, clusters):
    named = cli.map("recode", "m.tif", "--table", names("nodata", "nodata", "a", "b"))
    assert "Poor fit" not in cli.map("apply", named.model_path, "scene.tif").notes
    write("hazy.tif", LAND.pixels + 500)
    old, new = (
        cli.map("apply", m.model_path, "hazy.tif", "--allow-poor-fit") for m in (clusters, named)
    )
    assert "Poor fit" in new.notes
    for key in ("unfamiliar_share", "median_distance", "brightness_shift"):
        assert new.report["model_fit"][key] == old.report["model_fit"][key]
    assert new.report["class_shares"][0]["here"] == old.report["class_shares"][2]["here"]
    write("dark.tif", LAND.pixels.astype("float32") / 10_000)
    cli.fails("apply", named.model_path, "dark.tif", "-o", "x.tif", saying="other units")


def test_a_batch_gets_one_model(cli):
    imagery("tiles/a", np.s_[0:, 0:48]), imagery("tiles/deep/b", np.s_[0:, 48:])
    cli.ok(
        "kmeans", "tiles/a.tif", "tiles/deep/b.tif", "-k", 4, "--context", 3, "--out-dir", "maps"
    )
    words = "recode", "maps", "--table", names("a", "b", "a", "nodata"), "--out-dir", "named"
    cli.ok(*words)
    assert cli.ok(*words, "--resume", "--json").json["written"] == 0
    cli.ok("apply", "named/model.json", "tiles/a.tif", "tiles/deep/b.tif", "--out-dir", "direct")
    assert_same(read("direct/mosaic.vrt"), read("named/mosaic.vrt"))
    Path("maps/model.json").unlink()
    assert NO_MODEL in cli.ok(*words, "--overwrite").stderr
    assert not Path("named/model.json").exists()


def test_a_smoothed_map_gets_a_model_and_a_note(cli, clusters):
    plain = cli.map("recode", "m.tif", "--table", table := names("a", "b", "a", "c"))
    smooth = cli.map("smooth", "m.tif", "--majority", 3)
    named = cli.map("recode", smooth.path, "--table", table)
    assert "does not smooth" in named.notes and "smooth" not in plain.notes
    assert named.model == plain.model


def test_no_model_is_made_from_another_or_left_stale(cli, clusters):
    words = "recode", "m.tif", "--table", names("a", "b", "a", "c"), "--overwrite"
    assert cli.map(*words, output="n.tif").model_path.exists()
    assert NO_MODEL in cli.map(*words, "--nodata", "none").notes
    cli.map("kmeans", "scene.tif", "-k", 5).model_path.replace(clusters.model_path)
    made = cli.map(*words, output="n.tif")
    assert NO_MODEL in made.notes and not made.model_path.exists()


def test_values_given_as_nodata_are_dropped(cli, clusters):
    named = cli.map("recode", "m.tif", "--table", names("a", "b"), "--nodata", 3)
    assert_same(cli.map("apply", named.model_path, "scene.tif").codes, named.codes)


def test_neither_a_users_file_nor_the_source_model_is_replaced(cli, clusters):
    options = "--table", names("a", "b"), "--overwrite", "-o"
    ClassMap(Path("n.tif")).model_path.write_text(json.dumps({"mine": 1}))
    cli.fails("recode", "m.tif", *options, "n.tif", saying="n.model.json")
    smooth = cli.map("smooth", "m.tif", "--majority", 3)
    cli.fails("recode", smooth.path, *options, "m.tif", saying="m.model.json is an input")


def test_a_table_serves_the_same_fit_in_other_default_colours(cli, clusters):
    """So a script that fits again and recodes with a table of 0.1.0 keeps working."""
    older = recoloured(load_model(str(clusters.model_path)), {1: "#123456", 2: "#654321"})
    rows = (
        f"{c.code},{c.name},{c.colour},,,,model-{model_id(older)}\n" for c in older.legend.classes
    )
    Path("old.csv").write_text(
        "code,name,colour,new_code,new_name,new_colour,model\n" + "".join(rows)
    )
    name_first_class("old.csv")
    assert class_names(cli.map("recode", "m.tif", "--table", "old.csv").path)[1] == "water"
    other = cli.map("kmeans", "scene.tif", "-k", 4, "--bands", "1,2")
    cli.fails("recode", other.path, "--table", "old.csv", "-o", "x.tif", saying="another model")
