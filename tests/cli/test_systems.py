"""Patterns, streams, quoting and drives behave alike on Windows and elsewhere."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.mishaps import KILLED, after, killed_at, meanwhile
from support.rasters import assert_same, read, write
from support.runners import command_line
from support.systems import WINDOWS, words_of
from support.tiles import cut, hidden, mosaic
from support.vectors import write_csv

import rsclust
from rsclust.core.system import shell_line

KMEANS = ("kmeans", "scene.tif", "-k", 4)
only_on_windows = pytest.mark.skipif(not WINDOWS, reason="only Windows has this limit")


def band_files(land, folder="bands"):
    """In the order of their names, which is neither that of their making nor Windows' own."""
    Path(folder).mkdir()
    names = [f"{folder}/{name}.tif" for name in ("B1", "B2", "Z", "a")]
    for number in (2, 0, 3, 1):
        write(names[number], land.pixels[number])
    return names


def test_a_file_whose_name_is_a_pattern_is_itself_read(process, land):
    os.rename("scene.tif", "scene[12].tif")
    write("scene1.tif", land.pixels[:, ::-1])
    assert_same(process.map("kmeans", "scene[12].tif", "-k", 4).codes, land.truth)


@pytest.mark.parametrize("missing", ["scene[1].tif", "other*.tif"])
def test_a_missing_file_is_not_taken_for_another(cli, land, missing):
    os.rename("scene.tif", "scene1.tif")
    cli.fails("kmeans", missing, "-o", "map.tif", saying=missing)


@pytest.mark.parametrize(
    ("folder", "pattern", "count"),
    [
        ("bands", "bands/*.tif", 4),
        ("bands", "**/B?.tif", 2),
        ("bands", "bands/B[12].tif", 2),
        ("[draft] bands", "[draft] bands/*.tif", 4),
    ],
)
def test_a_pattern_stands_for_its_files_in_order(cli, land, folder, pattern, count):
    listed = cli.map("kmeans", *band_files(land, folder)[:count], "-k", 4)
    assert_same(cli.map("kmeans", pattern, "-k", 4).centres, listed.centres)
    assert_same(rsclust.predict(listed.model_path, pattern), listed.codes)


def test_patterns_give_tiles_labels_and_a_backdrop(cli, land):
    cut(land.pixels, 72, 48)
    for name, half in (("west", 0), ("east", 1)):
        write(f"labels_{name}.tif", land.truth * ((land.truth > 2) == half), nodata=0)
    cli.ok("maxlik", "tiles/*.tif", "--training", "labels_*.tif", "--out-dir", "maps")
    assert_same(mosaic()[0], land.truth)
    band_files(land)
    cli.map("smooth", "maps/r0c?.tif", "--sieve", 2, "--imagery", "bands/*.tif")


def test_only_a_tilde_before_a_separator_is_the_home_folder(process, land, tmp_path):
    (home := tmp_path / "users" / "me").mkdir(parents=True)
    (home / "job.toml").write_text("[kmeans]\nclasses = 4")
    os.rename("scene.tif", home / "scene.tif")
    env = {"HOME": home, "USERPROFILE": home, "USERNAME": "me"}
    process.ok("kmeans", "~/scene.tif", "--config", "~/job.toml", "-o", "~%USERNAME%.tif", env=env)
    assert_same(read("~%USERNAME%.tif")[0], land.truth)


def streams(*words, encoding=""):
    env = os.environ | {"PYTHONIOENCODING": encoding, "PYTHONUTF8": "0"}
    done = subprocess.run(command_line(words), capture_output=True, env=env, timeout=150)
    return done.stdout, done.stderr


@pytest.fixture
def meadows(cli, land):
    names = ["łąka", "forêt", "水", "🌾"]
    table = write_csv("names.csv", code=[1, 2, 3, 4], new_code=[1, 2, 3, 4], new_name=names)
    cli.ok("recode", write("codes.tif", land.truth), "--table", table, "-o", "map.tif")
    return names


@pytest.mark.parametrize("encoding", ["", "cp1252"])
def test_json_is_utf_8_whatever_the_code_page(meadows, encoding):
    printed = streams("info", "map.tif", "--json", encoding=encoding)[0].decode("utf-8")
    whole = json.dumps(json.loads(printed), ensure_ascii=False)
    assert all(name in whole for name in meadows)


def test_a_log_keeps_every_letter(meadows):
    assert all(name.encode() in streams("info", "map.tif")[0] for name in meadows)
    assert "łąka.tif".encode() in streams("info", "łąka.tif")[1]
    assert "łąka.tif".encode("cp1250") in streams("info", "łąka.tif", encoding="cp1250")[1]


def test_the_reported_command_repeats_the_run_in_this_systems_shell(cli, land):
    Path("R&D (it's new)").mkdir()
    scene = shutil.move("scene.tif", "R&D (it's new)")
    made = cli.map("kmeans", scene, "--bands", "1,2,3", "-k", 4, output="a^b c.tif")
    codes, arguments = made.codes, made.report["command"].removeprefix("rsclust")
    made.path.unlink()
    line = f'"{sys.executable}" -m rsclust {arguments} --overwrite'
    subprocess.run(line, shell=True, check=True, capture_output=True)
    assert_same(made.codes, codes)


@settings(max_examples=3, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("ał \\\"'&|<>^(),;=*", max_size=6), min_size=40, max_size=40))
def test_the_shell_gives_back_the_words_that_were_quoted(words):
    assert words_of(shell_line(words)) == words


def test_a_page_hides_the_current_folder_however_it_was_spelt(cli, land, tmp_path):
    made = cli.map("kmeans", (tmp_path / "scene.tif").as_posix(), "-k", 4)
    assert tmp_path.name not in made.path.with_suffix(".report.html").read_text("utf-8")


@pytest.fixture
def without_inodes(monkeypatch):
    """As on some network and cloud drives."""

    def stat(*arguments, real=os.stat, **options):
        mode, _, *others = status = real(*arguments, **options)
        named = {name: getattr(status, name) for name in dir(status) if name.endswith("_ns")}
        return os.stat_result((mode, 0, *others), named)

    monkeypatch.setattr(os, "stat", stat)


def test_a_drive_that_numbers_no_file_still_tells_inputs_from_outputs(cli, land, without_inodes):
    for again in ([], ["--overwrite"]):
        made = cli.map(*KMEANS, *again, output="map.tif")
    cli.fails(*KMEANS, "-o", "./scene.tif", "--overwrite", saying="is an input")
    other = cli.map("kmeans", "scene.tif", "-k", 2).model_path
    cli.ok("apply", other, "scene.tif", "-o", "map.tif", "--overwrite")
    assert len(made.centres) == 2, "it was taken for the model in use"


# Windows' limit, for systems and settings that lift it.
SHORT_PATHS_ONLY = r"""
import os, sys
def limit(event, arguments):
    if event in ("open", "os.mkdir", "os.rename"):
        for path in arguments[: 1 + (event == "os.rename")]:
            if isinstance(path, (str, os.PathLike)) and not str(path).startswith("\\\\?\\"):
                if len(os.path.abspath(path)) > 259:
                    raise FileNotFoundError(2, "The system cannot find the path specified")
sys.addaudithook(limit)
"""


@only_on_windows
def test_outputs_that_only_just_fit_the_limit_on_paths_are_written(land):
    limited, deep = after(SHORT_PATHS_ONLY), Path("d" * (232 - len(os.getcwd())))
    made = limited.map(*KMEANS, "--cog", output=deep / "map.tif")
    assert_same(made.codes, land.truth)
    limited.ok("polygonize", made.path, "-o", deep / "map.gpkg")
    limited.ok("kmeans", cut(land.pixels, 72, 48), "-k", 4, "--out-dir", deep / "b")
    assert_same(mosaic(deep / "b")[0], land.truth)
    assert not hidden(deep)
    limited.fails(*KMEANS, "-o", deep / f"{'m' * 30}.tif", saying="too long a path", status=1)


@only_on_windows
def test_a_map_that_a_gis_holds_open_is_refused_before_the_work(cli, land, monkeypatch):
    made = cli.map(*KMEANS)
    begun = meanwhile(monkeypatch, lambda: True)
    with open(made.path, "rb"):
        cli.fails(*KMEANS, "-o", made.path, "--overwrite", saying="holds the file open", status=1)
    assert not begun


@only_on_windows
def test_a_scanner_that_holds_each_new_file_for_a_moment_does_no_harm(cli, land, monkeypatch):
    scanned = set()

    def replace(origin, target, real=os.replace):
        if target in scanned:
            return real(origin, target)
        scanned.add(target)
        with open(origin, "rb"):
            return real(origin, target)

    monkeypatch.setattr(os, "replace", replace)
    assert_same(cli.map(*KMEANS).codes, land.truth)


def test_the_next_run_in_a_folder_clears_what_any_killed_run_left(cli, land):
    assert killed_at(1)(*KMEANS, "-o", "maps/killed.tif").status == KILLED
    (left,) = hidden()
    shutil.copytree(left, elsewhere := left.with_name(".0123456789ab.partial"))
    (elsewhere / "host").write_text("a machine whose locks may not show here")
    cli.ok(*KMEANS, "-o", "maps/next.tif")
    assert hidden() == [elsewhere]


def test_a_run_spares_the_staged_files_of_one_that_is_at_work(cli, process, land, monkeypatch):
    others = meanwhile(monkeypatch, lambda: process.map(*KMEANS, output="other.tif"))
    assert np.array_equal(cli.map(*KMEANS).codes, others[0].codes)
    assert not hidden(".")
