"""Batches overnight: bad tiles, reruns, kills, rival runs and cron's bare environment."""

import os
import random
import shutil
import signal
import sys
import time
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio.warp
from support.rasters import CRS, assert_same, cut_at, landscape, placement, read, tiled, write
from support.systems import WINDOWS, link, not_on_windows, sends_signals
from support.tiles import (
    agreement,
    count_maps,
    cut,
    hidden,
    model_ids,
    mosaic,
    records,
    report,
    rewritten,
    stamps,
    start,
    statuses,
    wait_until,
)

KMEANS = ("kmeans", "tiles", "-k", 4, "--out-dir", "maps")


@pytest.fixture
def tiles(land):
    """Twelve tiles of 24 x 24, in three rows."""
    cut(land.pixels, 24, 24)
    return land


def truncate(path):
    Path(path).write_bytes(Path(path).read_bytes()[: Path(path).stat().st_size * 2 // 3])


@pytest.mark.parametrize("options", ["", "--context 3", "--training truth.tif"])
def test_bad_tiles_are_named_and_the_rest_are_right(cli, tiles, options):
    write("truth.tif", np.hstack([tiles.truth, tiles.truth[:, ::-1]]), nodata=0)
    beside = {"transform": cut_at(0, 100)}
    truncate(write("tiles/cut short.tif", tiles.pixels, **beside, **tiled(16)))
    write("tiles/a three bands.tif", tiles.pixels[:3], **beside)
    write("tiles/reflectance.tif", tiles.pixels / np.float32(10_000), **beside)
    write("tiles/cloud.tif", 0 * tiles.pixels, nodata=0, **beside)
    Path("tiles/nothing.tif").touch()
    Path("tiles/page.tif").write_text("<html>Not found</html>")
    if WINDOWS:  # Few of its users may make links.
        Path("tiles/link.tif").touch()
    else:
        link("tiles/link.tif", "gone.tif")
    result = cli(*KMEANS, "--quiet", *options.split())
    bad = ["a three bands", "cut short", "link", "nothing", "page", "reflectance"]
    assert result.status == 1
    assert [line.split(".tif")[0] for line in result.stderr.splitlines()] == [
        f"Error: {name}" for name in bad
    ]
    assert "3 bands" in result.stderr and "other units" in result.stderr
    assert statuses()["cloud.tif"] == "empty"
    assert not any(Path(f"maps/{name}.tif").exists() for name in bad) and not hidden()
    assert agreement(mosaic()[0, :, :96], tiles.truth) > 0.98
    assert sum(entry["pixels"] for entry in report()["classes"]) == tiles.truth.size
    if "training" in options:  # The tile in other units lies under labels too.
        assert sum(report()["training"]["pixels"].values()) == tiles.truth.size

    for name in bad:
        Path(f"tiles/{name}.tif").unlink()
    assert cli.ok(*KMEANS, "--resume", "--json", *options.split()).json["written"] == 0
    assert set(statuses().values()) == {"done", "empty"}


def test_every_map_lies_on_its_tile(cli):
    tiles = cut(landscape((60, 80)).pixels, 10, 10)
    cli.ok("kmeans", tiles, "-k", 4, "--out-dir", "maps", "--threads", 1)
    for path in tiles.iterdir():
        with rasterio.open(path) as tile, rasterio.open(Path("maps", path.name)) as made:
            assert (made.crs, made.transform, made.shape) == (tile.crs, tile.transform, tile.shape)


def test_a_tile_in_another_crs_keeps_it(cli, tiles):
    corner = rasterio.warp.transform(CRS, "EPSG:32632", [500_000], [5_600_000])
    transform = rasterio.Affine(30, 0, corner[0][0], 0, -30, corner[1][0])
    write("tiles/west.tif", tiles.pixels, crs="EPSG:32632", transform=transform)
    assert "overlap" in cli.ok(*KMEANS).stderr
    assert placement("maps/west.tif") == placement("tiles/west.tif")
    assert_same(read("maps/west.tif"), mosaic())


def test_tiles_outside_the_area_are_empty(cli, tiles):
    cli.ok(*KMEANS, "--aoi", "500000,5599280,501440,5600000")
    assert [name for name, state in statuses().items() if state == "done"] == [
        "r0c0.tif",
        "r0c1.tif",
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8_costs_only_its_tile(process, tiles):
    shutil.copy("scene.tif", os.fsdecode(b"tiles/for\xeat.tif"))
    result = process(*KMEANS)
    assert result.status == 1 and "for?t.tif failed" in result.stderr
    assert list(statuses().values()).count("done") == 12


def test_runs_that_cannot_start_leave_nothing(cli, tiles):
    write("clouds/a.tif", 0 * tiles.pixels, nodata=0)
    Path("bare").mkdir()
    cli.fails("kmeans", "clouds", "--out-dir", "maps", saying="valid pixel")
    cli.fails("kmeans", "bare", "--out-dir", "maps", saying="holds no scene")
    cli.fails("kmeans", "tails", "--out-dir", "maps", saying="tails does not exist")
    cli.fails("maxlik", "tiles", "--out-dir", "maps", saying="--training")
    cli.fails(*KMEANS, "--training", "lost.gpkg", saying="lost.gpkg")
    cli.fails(*KMEANS, "--reference", "lost.gpkg", saying="lost.gpkg")
    cli.fails(*KMEANS, "--mask", "lost.tif", saying="lost.tif")
    layers = ("--membership", "x.tif", "--confidence", "x.tif")
    cli.fails(*KMEANS, *layers, saying="two outputs")


@pytest.mark.parametrize(
    ("options", "neighbours"),
    [
        ("", set()),
        ("--context 3", {"r0c1.tif", "r1c0.tif", "r1c1.tif", "r1c2.tif", "r1c3.tif", "r2c2.tif"}),
    ],
)
def test_resume_does_only_what_is_new_or_changed(cli, tiles, options, neighbours):
    run = partial(cli.ok, *KMEANS, *options.split())
    shutil.move("tiles/r2c3.tif", ".")
    run()
    before, model = stamps(), Path("maps/model.json").read_bytes()
    cli.fails(*KMEANS, saying="--resume")
    run("--resume")
    assert not rewritten(before)

    shutil.move("r2c3.tif", "tiles")
    tiles.pixels[:, :24, :24] = tiles.pixels[:, 24:48, :24]
    write("tiles/r0c0.tif", tiles.pixels[:, :24, :24])
    Path("maps/r2c0.tif").unlink()
    run("--resume")
    assert rewritten(before) == {"r0c0.tif", "r2c0.tif", "r2c3.tif"} | neighbours
    assert Path("maps/model.json").read_bytes() == model
    whole = cli.map("apply", "maps/model.json", write("now.tif", tiles.pixels))
    assert_same(mosaic()[0], whole.codes)


def test_a_tile_in_other_units_does_not_spoil_its_neighbours_edges(cli, tiles):
    Path("tiles/r1c1.tif").unlink()
    cli.ok(*KMEANS, "--window", 5)
    reflectance = tiles.pixels[:, 24:48, 24:48].astype("float32") / 10_000
    write("tiles/r1c1.tif", reflectance, transform=cut_at(24, 24))
    assert cli("apply", "maps/model.json", "tiles", "--out-dir", "again").status == 1
    assert not Path("again/r1c1.tif").exists()
    assert_same(mosaic("again"), mosaic())


def test_resume_keeps_earlier_tiles_and_renames_nothing(cli, land):
    write("june/x.tif", land.pixels)
    write("june/y.tif", land.pixels, transform=cut_at(72, 0))
    cli.ok("kmeans", "june/x.tif", "june/y.tif", "-k", 4, "--out-dir", "maps")
    before = stamps()
    Path("june/y.tif").unlink()
    write("july/x.tif", land.pixels, transform=cut_at(144, 0))
    cli.ok("apply", "maps/model.json", "july/x.tif", "--out-dir", "maps", "--resume")
    assert rewritten(before) == {"july/x.tif"}
    assert list(statuses()) == ["july/x.tif", "x.tif", "y.tif"]
    assert mosaic().all() and mosaic().shape == (1, 216, 96)


def test_a_tile_that_goes_bad_keeps_its_map(cli, tiles):
    cli.ok(*KMEANS)
    before = stamps()
    shutil.move("tiles/r0c0.tif", ".")
    Path("tiles/r0c0.tif").touch()
    for _ in range(2):
        assert cli(*KMEANS, "--resume").status == 1
    Path("tiles/r0c0.tif").unlink()
    cli.ok(*KMEANS, "--resume")
    assert not rewritten(before) and statuses()["r0c0.tif"] == "done"


def test_two_models_never_share_a_folder(cli, tiles):
    cli.ok(*KMEANS, "--confidence", "sure.tif")
    other = cli.map("kmeans", "scene.tif", "-k", 3).model_path
    cli.fails("apply", other, "tiles", "--out-dir", "maps", "--resume", saying="another model")
    Path("tiles/r0c0.tif").write_text("damaged")
    Path("tiles/r0c1.tif").unlink()
    cli.fails("kmeans", "tiles", "-k", 2, "--out-dir", "maps", "--resume", saying="--classes")
    result = cli("kmeans", "tiles", "-k", 2, "--out-dir", "maps", "--overwrite")
    assert "r0c0.old.tif" in result.stderr and "r0c1.old.tif" in result.stderr
    for path in Path("maps").glob("*.old.*"):
        path.unlink()
    assert model_ids() == {report()["identity"]} and count_maps() == 10


def test_a_mistake_with_overwrite_costs_no_map(cli, tiles):
    cli.ok(*KMEANS)
    other = cli.map("kmeans", "scene.tif", "-k", 3).model_path
    for option in ("--mask", "--reference"):
        words = ("apply", other, "tiles", "--out-dir", "maps", "--overwrite", option, "lost.tif")
        cli.fails(*words, saying="lost.tif")


def test_resume_spares_a_file_that_it_did_not_write(cli, tiles):
    cli.ok(*KMEANS)
    cli.map("kmeans", "scene.tif", "-k", 3, output="maps/new.tif")
    shutil.copy("scene.tif", "tiles/new.tif")
    cli.fails(*KMEANS, "--resume", saying="new.tif already exists")


@pytest.fixture
def many():
    """Enough tiles for a run to be caught in the middle."""
    cut(landscape((160, 240), noise=300).pixels, 16, 16)


def test_twenty_kills_end_as_an_unbroken_run_does(cli, many):
    cli.ok("kmeans", "tiles", "-k", 4, "--out-dir", "unbroken")
    rng, unfinished = random.Random(0), 0
    for kill in range(20):
        before = stamps()
        done = count_maps()
        with start(*KMEANS, "--resume") as run:
            if kill < 3:  # While sampling and fitting.
                wait_until(Path("maps/.batch.partial").exists, run)
                time.sleep(rng.uniform(0, 0.3))
            else:
                wait_until(lambda done=done: count_maps() > min(done, 149), run)
                time.sleep(rng.uniform(0, 0.008))
            run.kill()
        unfinished += count_maps() < 150
        for path in Path("maps").glob("[!.]*"):
            if path.suffix == ".json":
                assert path.read_bytes().strip().endswith(b"}")
            elif path.suffix == ".vrt":
                ElementTree.parse(path)
            elif path.suffix != ".html":
                assert path.read_bytes() == Path("unbroken", path.name).read_bytes()
        # At most the tile that was being published at the last kill is done twice.
        assert len({name for name in rewritten(before) & before.keys() if name[0] != "."}) <= 1
    assert unfinished >= 10
    cli.ok(*KMEANS, "--resume")
    assert sorted(os.listdir("maps")) == sorted(os.listdir("unbroken"))
    assert_same(mosaic(), mosaic("unbroken"))
    ours = records()
    for name, tile in records("unbroken").items():
        times = {"seconds": 0, "output_time": 0}
        assert ours[name] | times == tile | times


def test_overwrite_after_a_kill_leaves_one_model(cli, many):
    with start(*KMEANS) as run:
        wait_until(lambda: count_maps() > 3, run)
        run.kill()
    assert cli(*KMEANS).status == 2
    cli.ok("kmeans", "tiles/r9c9.tif", "-k", 2, "--out-dir", "maps", "--overwrite")
    assert [name for name in stamps() if ".old." not in name] == ["r9c9.tif"]


@sends_signals
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_rival_is_told_and_a_signal_leaves_no_temporary_file(cli, many, name):
    number = getattr(signal, name)
    # A test run in the background passes on a SIGINT that is ignored.
    with start(*KMEANS, preexec_fn=partial(signal.signal, number, signal.SIG_DFL)) as run:
        wait_until(lambda: count_maps() > 1, run)
        run.send_signal(signal.SIGSTOP)
        try:
            rival = cli(*KMEANS, "--overwrite")
        finally:
            run.send_signal(number)
            run.send_signal(signal.SIGCONT)
        assert "Traceback" not in run.stderr.read()
    assert rival.status == 1 and "Another run is writing maps" in rival.stderr
    assert run.returncode == 128 + number and not hidden()
    assert set(statuses().values()) == {"done", "waiting"}
    waiting = list(statuses().values()).count("waiting")
    assert cli.ok(*KMEANS, "--resume", "--json").json["written"] == waiting


@not_on_windows("has neither cron nor this limit")
def test_cron_gives_no_environment_and_few_open_files(many):
    import resource

    shutil.move("tiles/r0c0.tif", "tiles/forêt 1.tif")
    limit = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (48, 48))
    options = ("--context", 3, "--threads", 2, "--resume", "--quiet")
    # Only to spare compiling; another test has no place for a cache.
    env = {name: os.environ[name] for name in os.environ.keys() & {"NUMBA_CACHE_DIR"}}
    with open("log", "w") as log:
        assert (
            start(*KMEANS, *options, env=env, preexec_fn=limit, stdout=log, stderr=log).wait() == 0
        )
    assert Path("log").read_text("utf-8") == ""
    assert count_maps() == 150 and statuses()["forêt 1.tif"] == "done"
