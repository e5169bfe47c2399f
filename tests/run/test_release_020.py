"""Models, maps and folders that rsclust 0.2.0 wrote serve as this version's own."""

import os
from pathlib import Path

import pytest
from support import released_020
from support.rasters import assert_same, cut_at, read, write
from support.released import LATE
from support.released_020 import BATCHES, MODELS, OTHERS, batch, inputs, single
from support.tiles import mosaic, report, rewritten, stamps, statuses

FINISHED = [name for name in BATCHES if name != "killed"]


@pytest.fixture(autouse=True)
def _restored(_in_own_folder):
    released_020.restore()


@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_the_map_that_it_gave(cli, name):
    options = ["--resolution", 60] if name == "product" else []
    applied = cli.map("apply", f"single/{name}.model.json", *inputs(name), *options)
    assert_same(applied.codes, read(f"single/{name}.tif")[0])


def test_a_recoded_model_gives_the_recoded_map(cli):
    applied = cli.map("apply", "single/recoded.model.json", "scene.tif")
    assert_same(applied.codes, read("single/recoded.tif")[0])


@pytest.mark.parametrize("name", ["change.tif", "transitions.tif"])
def test_a_change_map_is_made_again(cli, name):
    assert_same(cli.map(*OTHERS[name].split()).codes, read(f"single/{name}")[0])


@pytest.mark.parametrize("name", ["forest", *OTHERS])
def test_an_output_can_be_overwritten(cli, name):
    cli.ok(*single(name), "--overwrite")


@pytest.mark.parametrize("name", FINISHED)
def test_resume_writes_no_tile(cli, name):
    old, before, pixels = report(name), stamps(name), mosaic(name)
    assert cli.ok(*batch(name), "--resume", "--json").json["written"] == 0
    assert stamps(name) == before and report(name)["identity"] == old["identity"]
    assert_same(mosaic(name), pixels)


def test_an_added_tile_is_mapped_with_the_kept_model(cli):
    before = stamps("forest")
    os.rename(f"late/tiles/{LATE}", f"tiles/{LATE}")
    cli.ok(*batch("forest"), "--resume")
    assert LATE in rewritten(before, "forest")
    cli.ok("apply", "forest/model.json", "tiles", "--out-dir", "fresh")
    assert_same(mosaic("forest"), mosaic("fresh"))


def test_a_killed_batch_is_finished(cli):
    cli.ok(*batch("killed"), "--resume")
    assert list(statuses("killed").values()) == ["done"] * 5


def test_a_pair_added_to_a_batch_of_change_leaves_the_others_and_warns_once(cli):
    before = stamps("change")
    for date in ("tiles", "later"):
        pixels = read(min(Path(date).glob("*.tif")))
        write(f"{date}/far.tif", pixels, transform=cut_at(5000, 0))
    said = [cli.ok(*batch("change"), "--resume", "--quiet").stderr for _ in range(2)]
    assert rewritten(before, "change") == {"far.tif"}
    assert "each fitted by itself" in said[0] and not said[1]
