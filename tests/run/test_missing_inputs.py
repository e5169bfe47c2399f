"""An input that is not there stops a batch before it has touched its folder."""

import os
import shutil
from pathlib import Path

import pytest
from support.rasters import landscape, write
from support.systems import link
from support.tiles import cut, statuses

INTO = ("--out-dir", "maps", "--resume")
APPLY = ("apply", "fitted.model.json")


@pytest.fixture
def mapped(cli):
    pixels = landscape((24, 48)).pixels
    cli.map("kmeans", write("scene.tif", pixels), "-k", 3, output="fitted.tif")
    return cli.ok(*APPLY, cut(pixels, 24, 24), *INTO, "--json").json


@pytest.mark.parametrize("given", ["in", "in/", "in/*.tif", "tiles in", "tiles in.tif", "in.txt"])
def test_a_missing_input_is_an_error_and_no_tile(cli, mapped, given):
    cli.fails(*APPLY, *given.split(), *INTO, saying=given.split()[-1].rstrip("/"))


@pytest.mark.parametrize(
    "line",
    [
        "apply fitted.model.json in",
        "kmeans tiles in",
        "smooth maps in --majority 3",
        "change in tiles",
        "change tiles in",
    ],
)
def test_no_command_starts_a_folder_without_it(cli, mapped, line):
    cli.fails(*line.split(), "--out-dir", "new", "--resume", saying="in does not exist")


@pytest.mark.parametrize(
    "option", ["--mask", "--aoi", "--exclude", "--normalize-to", "--reference"]
)
def test_a_missing_file_of_an_option_fails_no_tile(cli, mapped, option):
    cli.fails(*APPLY, "tiles", *INTO, option, "lost.gpkg", saying="lost.gpkg")


def test_a_link_to_a_drive_that_is_not_mounted_is_missing(cli, mapped):
    link("in", "drive/in")
    assert cli(*APPLY, "in", *INTO).status == 2
    assert set(statuses().values()) == {"done"}


def test_a_folder_that_may_not_be_read_is_an_error(cli, mapped, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path).name != "tiles")
    cli.fails(*APPLY, "tiles", *INTO, saying="permissions")


def test_a_list_may_lack_a_tile_but_not_a_folder_or_all(cli, mapped):
    for lines in ("tiles\nin\n", "drive/a.tif\ndrive/b.tif\n"):
        Path("list.txt").write_text(lines)
        cli.fails(*APPLY, "list.txt", *INTO, saying="does not exist")
    Path("list.txt").write_text("tiles\nlate.tif\n")
    assert cli(*APPLY, "list.txt", *INTO).status == 1
    assert statuses()["late.tif"] == "failed"


@pytest.mark.parametrize("start", [APPLY, ("kmeans", "-k", 3)])
def test_an_emptied_folder_leaves_the_totals_and_no_failure_behind(cli, mapped, start):
    Path("tiles/broken.tif").touch()
    assert cli(*start, "tiles", *INTO).status == 1
    shutil.rmtree("tiles")
    Path("tiles").mkdir()
    now = cli.ok(*start, "tiles", *INTO, "--json").json
    assert set(statuses().values()) == {"done"}
    assert (now["classes"], now["written"]) == (mapped["classes"], 0)
