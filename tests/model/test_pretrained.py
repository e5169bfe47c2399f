"""`forest --pretrained`, with the real network."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pyogrio
import pytest
from rasterio import Affine
from support import ROOT
from support.rasters import assert_same, read, write
from support.scene_trials import scene_trials, weighted_scores
from support.tiles import mosaic
from support.trials import motorway_as_forest, motorway_map, rsclust_map
from support.vectors import cells, write_vector

import rsclust
from rsclust.core.errors import InputError
from rsclust.features.network import FILE, NAME, Network, bicubic, network_in

FINE = Affine(1, 0, 500_011, 0, -1, 5_600_023)
FOREST = "forest", "photo.tif", "--training", "labels.tif", "--trees", 6


@pytest.fixture(scope="module")
def weights():
    """The downloaded file."""
    try:
        network_in(None)
    except InputError as error:
        if os.environ.get("RSCLUST_TEST_NETWORK"):
            raise
        pytest.skip(str(error))
    return Path(pytest.importorskip("huggingface_hub").try_to_load_from_cache(NAME, FILE))


@pytest.fixture
def photo():
    """Stripes that run down and stripes that run across, in the same colours."""
    rng, (rows, columns) = np.random.default_rng(0), np.indices((150, 190))
    truth = ((rows // 50 + columns // 48) % 2 + 1).astype("uint8")
    stripes = np.sin(np.where(truth == 1, rows, columns) * 1.1)
    pixels = (
        (128 + 60 * stripes + rng.normal(0, 12, (3, *truth.shape))).clip(1, 255).astype("uint8")
    )
    pixels[:, :30, :45] = pixels[:, 70:74, 100:103] = 0
    write("photo.tif", pixels, transform=FINE, nodata=0)
    write("labels.tif", truth * (rng.random(truth.shape) < 0.004), transform=FINE, nodata=0)
    return pixels, truth


@pytest.mark.parametrize(("quantised", "cosine"), [(False, 0.999), (True, 0.97)])
def test_tokens_match_those_of_transformers(weights, quantised, cosine):
    """The stored values come from `python -m benchmarks.peers.pretrained torch --reference`."""
    expected = np.array(json.loads((ROOT / "tests/fixtures/dinov2-tokens.json").read_text("utf-8")))
    waves = np.sin(np.indices((3, 112, 112)).T @ [2.0, 0.11, 0.07]).T * np.linspace(0, 2, 112)
    picture = (bicubic(112, 224) @ waves @ bicubic(112, 224).T).astype("float32")
    found = Network(str(weights), quantised).tokens(picture, np.ones((16, 16), bool))[[0, 77, 255]]
    lengths = np.linalg.norm(found, axis=1) * np.linalg.norm(expected, axis=1)
    assert ((found * expected).sum(axis=1) / lengths).min() > cosine


def test_it_sees_what_the_forest_cannot_and_no_way_of_running_changes_the_map(cli, weights, photo):
    pixels, truth = photo
    plain, found = cli.map(*FOREST), cli.map(*FOREST, "--pretrained", "--membership", "shares.tif")
    assert (
        "--pretrained often gains" in plain.notes and "weight of 4 and a stride of 7" in found.notes
    )
    assert_same(found.codes == 0, pixels[0] == 0)
    right = [np.mean((each.codes == truth)[pixels[0] > 0]) for each in (plain, found)]
    assert right[1] > right[0] + 0.2
    assert_same((read("shares.tif").argmax(axis=0) + 1) * (pixels[0] > 0), found.codes)
    assert found.model_path.stat().st_size < 200_000
    small = "--block-size", 48, "--threads", 3
    assert_same(cli.map("apply", found.model_path, "photo.tif", *small).codes, found.codes)
    assert_same(np.asarray(rsclust.predict(found.model_path, "photo.tif")), found.codes)
    for top, left in ((0, 0), (0, 100), (70, 0), (70, 100)):
        part = pixels[:, top : 70 if not top else None, left : 100 if not left else None]
        write(
            f"tiles/{top}_{left}.tif",
            part,
            transform=FINE * Affine.translation(left, top),
            nodata=0,
        )
    cli.ok("apply", found.model_path, "tiles", "--out-dir", "maps")
    assert_same(mosaic()[0], found.codes)


def test_a_checked_polygon_holds_and_suggestions_lie_where_this_map_is_torn(cli, weights, photo):
    """The polygon has the stripes of class 1, and is labelled 2, which the network denies."""
    square = cells(118, 112, 14, 14, FINE)
    fix = write_vector("fix.gpkg", [square], code=[2], checked=["yes"])
    words = "--pretrained", "--training", fix, "--suggest", 10, "--confidence", "sure.tif"
    found = cli.map(*FOREST, *words, output="map.tif")
    assert "head" in found.model and (photo[1][118:132, 112:126] == 1).all()
    assert np.mean(found.codes[118:132, 112:126] == 2) > 0.9
    # Without the network, about half is right.
    assert np.mean(found.codes[30:100] == photo[1][30:100]) > 0.75
    columns, rows = np.array(~FINE * pyogrio.read_bounds("map.suggested.gpkg")[1][:2]).astype(int)
    assert len(rows) == 10 and found.codes[rows, columns].all()
    sure = read("sure.tif")[0]
    assert np.median(sure[rows, columns]) < np.quantile(sure[found.codes > 0], 0.25)


def test_a_cluster_gives_the_local_map(cli, weights, photo):
    distributed, found = pytest.importorskip("distributed"), cli.map(*FOREST, "--pretrained")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": "dask"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster:
        there = "--scheduler", cluster.scheduler_address, "--block-size", 64
        assert_same(cli.map(*FOREST, "--pretrained", *there).codes, found.codes)


@pytest.mark.parametrize("bands", [1, 2, 9])
def test_any_bands_and_a_scene_smaller_than_a_patch_row(cli, weights, bands):
    truth = np.tile(np.uint8([1] * 20 + [2] * 20), (6, 1))
    write("photo.tif", np.random.default_rng(0).normal(truth * 100, 9, (bands, 6, 40)).astype("f4"))
    write("labels.tif", truth * (np.arange(40) % 3 == 0), nodata=0)
    assert_same(cli.map(*FOREST, "--pretrained").codes, truth)


def test_a_head_that_does_harm_is_dropped(cli, weights, monkeypatch):
    """Each pixel has a class of its own, which a patch cannot show."""
    rng = np.random.default_rng(0)
    truth = rng.integers(1, 4, (60, 60), "uint8")
    write("photo.tif", rng.normal(truth * 50, 5, (3, 60, 60)).astype("uint8"), transform=FINE)
    write("labels.tif", truth * (rng.random(truth.shape) < 0.2), transform=FINE, nodata=0)
    monkeypatch.setattr("rsclust.fitting.head._WEIGHTS", (20.0,))
    monkeypatch.setattr("rsclust.fitting.head._USUAL_WEIGHT_OF_AERIAL", 20.0)
    found = cli.map(*FOREST, "--pretrained")
    assert "its weight is 0" in found.notes and "head" not in found.model
    assert_same(found.codes, cli.map(*FOREST).codes)


def test_only_the_ground_near_labels_is_encoded_for_the_fit(weights, monkeypatch):
    pixels = np.random.default_rng(0).integers(1, 255, (3, 1500, 1500), "uint8")
    labels = np.zeros((1500, 1500), "uint8")
    labels[700:704, 700:704], labels[706:710, 700:704] = 1, 2
    calls, tokens = [], Network.tokens
    monkeypatch.setattr(Network, "tokens", lambda *given: calls.append(1) or tokens(*given))
    rsclust.fit(pixels, rsclust.Forest(pretrained=True, trees=3), training=labels)
    assert 2 <= len(calls) <= 8


def test_weights_from_a_folder_need_no_network_and_must_match(process, weights, photo):
    offline = {
        "env": {"HF_HUB_OFFLINE": 1, "HF_HOME": Path("empty").absolute(), "HF_HUB_CACHE": None}
    }
    Path("own").mkdir()
    words = *FOREST, "--pretrained", "-o", "map.tif"
    process.fails(*words, saying=["could not be downloaded", "--weights"], **offline)
    process.fails(*words, "--weights", "own", saying=f"has no {FILE}", **offline)
    shutil.copyfile(weights, own := Path("own", FILE))
    process.ok(*words, "--weights", "own", **offline)
    with own.open("r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(bytes(4))
    again = "apply", "map.model.json", "photo.tif", "--weights", "own", "-o", "again.tif"
    assert "the model was fitted with" in process(*again, **offline).stderr
    own.write_text("<html>")
    assert "does not hold the weights" in process(*again, **offline).stderr


def test_without_the_extra_it_says_how_to_install_it(cli, photo, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    cli.fails(*FOREST, "--pretrained", "-o", "map.tif", saying="rsclust[pretrained]")
    assert cli.map(*FOREST).codes.any()


def test_the_options_are_refused_where_they_would_do_nothing(cli, photo):
    Path("own").mkdir()
    cli.fails(*FOREST, "--weights", "own", "-o", "map.tif", saying="needs --pretrained")
    cli.fails(*FOREST, "--pretrained", "--features", "pixel", "-o", "map.tif", saying="--features")
    again = "apply", cli.map(*FOREST).model_path, "photo.tif", "-o", "map.tif"
    cli.fails(*again, "--weights", "own", saying="fitted with --pretrained")
    cli.ok(*FOREST, "--out-dir", "maps")
    cli.fails(*FOREST, "--pretrained", "--out-dir", "maps", "--resume", saying="--pretrained was")


def test_coarse_imagery_gets_no_advice_on_it(cli, land):
    write("labels.tif", land.truth, nodata=0)
    assert "--pretrained" not in cli.map("forest", "scene.tif", *FOREST[2:]).notes


def test_it_gains_on_a_real_aerial_scene_and_spares_the_motorway(weights, real_data):
    trial = scene_trials(["loveda-2"], [3])["loveda-2", 3, "few"]
    plain, found = (rsclust_map(trial, m).codes for m in ("forest", "forest --pretrained"))
    assert (weighted_scores(trial, found) - weighted_scores(trial, plain)).min() > 3
    assert motorway_as_forest(motorway_map("forest --pretrained")) < 25
