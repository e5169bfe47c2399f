"""`--config` and the presets."""

import tomllib
from pathlib import Path

import pytest
from support import ROOT

PRESETS = sorted((ROOT / "configs").glob("*.toml"))
TABLES = [
    pytest.param(path, command, table, id=f"{path.stem}-{command}")
    for path in PRESETS
    for command, table in tomllib.loads(path.read_text("utf-8")).items()
]


@pytest.mark.parametrize(("path", "command", "table"), TABLES)
def test_presets_run_with_their_values(cli, land, path, command, table):
    settings = cli.map(command, "scene.tif", "--config", path).report["settings"]
    assert {key: settings[key.replace("-", "_")] for key in table} == table


def test_flags_win_and_other_tables_do_not_apply(cli, land):
    Path("c.toml").write_text("[kmeans]\nclasses = 3\nbands = [1, 3]\n[isodata]\nseed = 5\n")
    assert cli.map("kmeans", "scene.tif", "--config", "c.toml").centres.shape == (3, 2)
    made = cli.map("kmeans", "scene.tif", "-k", 2, "--config", "c.toml")
    assert made.centres.shape == (2, 2)
    assert made.report["settings"]["seed"] == 0


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        ("[kmeans]\nclases = 3", "did you mean 'classes'"),
        ("[kmeans]\n[isodata]\nfuzzifier = 2", "fuzzifier"),
        ("[kmeans]\nclasses = 3.7", "whole number"),
        ("[kmeans]\nclasses = 3\nk = 4", "twice"),
        ("[kmeans]\nscaling = 'big'", "scaling"),
        ("classes = 3", "[kmeans]"),
        ("[isodata]", "[kmeans]"),
        ("[kmeans", "TOML"),
    ],
)
def test_bad_config(cli, land, text, saying):
    Path("c.toml").write_text(text)
    cli.fails("kmeans", "scene.tif", "-o", "x.tif", "--config", "c.toml", saying=["c.toml", saying])
