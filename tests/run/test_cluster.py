"""Batches and single scenes on a real Dask cluster, which these tests start on loopback."""

import os
import signal
import socket
from pathlib import Path

import numpy as np
import pytest
from support.cubes import season, slovenia_cube
from support.rasters import TRANSFORM, assert_same, landscape, read, write
from support.server import serving
from support.systems import sends_signals
from support.tiles import count_maps, cut, hidden, mosaic, report, start, statuses, wait_until

from rsclust.formats.raster.file import RasterFile

pytest.importorskip("distributed")


@pytest.fixture
def noisy():
    made = landscape((120, 160), noise=350)
    write("scene.tif", made.pixels)
    write("truth.tif", made.truth, nodata=0)
    return made


@pytest.mark.parametrize(
    "line",
    [
        "kmeans -k 4",
        "kmeans -k 4 --context 5",
        "maxlik --training truth.tif --holdout 0.3 --window 3",
    ],
)
def test_a_cluster_gives_the_local_model_and_the_whole_scenes_pixels(cli, cluster, noisy, line):
    cut(noisy.pixels, 50, 60)
    Path("tiles/bad.tif").touch()
    here = cli(*line.split(), "tiles", "--out-dir", "local")
    there = cli(
        *line.split(), "tiles", "--out-dir", "maps", "--scheduler", cluster.scheduler_address
    )
    assert (there.status, there.stderr) == (1, here.stderr)
    assert report()["classes"] == report("local")["classes"]
    for name in ("model.json", *["confusion.csv"] * ("holdout" in line)):
        assert Path("maps", name).read_bytes() == Path("local", name).read_bytes()
    assert_same(mosaic()[0], cli.map("apply", "maps/model.json", "scene.tif").codes)
    assert not hidden()


def test_smoothing_on_a_cluster(cli, cluster, noisy):
    whole = cli.map("kmeans", "scene.tif", "-k", 4)
    cut(whole.codes, 50, 60, nodata=0)
    smooth = ("smooth", "--majority", 5)
    cli.ok(*smooth, "tiles", "--out-dir", "maps", "--scheduler", cluster.scheduler_address)
    assert_same(mosaic()[0], cli.map(*smooth, whole.path).codes)


def test_a_killed_worker_changes_no_pixel(cli, cluster, noisy):
    cut(noisy.pixels, 12, 16)
    whole = cli.map("kmeans", "scene.tif", "-k", 4, "--context", 3)
    words = ("apply", whole.model_path, "tiles", "--out-dir", "maps", "--quiet")
    with start(*words, "--scheduler", cluster.scheduler_address) as run:
        wait_until(count_maps, run)
        os.kill(cluster.workers[0].pid, 9)
        assert count_maps() < 100
        assert run.stderr.read() == ""
    assert run.returncode == 0 and set(statuses().values()) == {"done"}
    assert_same(mosaic()[0], whole.codes)
    assert not hidden()


@sends_signals
def test_a_run_stopped_on_a_cluster_resumes_here(cli, cluster, noisy):
    cut(noisy.pixels, 12, 16)
    words = ("kmeans", "tiles", "-k", 4, "--out-dir", "maps", "--resume")
    with start(*words, "--scheduler", cluster.scheduler_address) as run:
        wait_until(count_maps, run)
        run.terminate()
        assert run.stderr.read() == ""
    assert run.returncode == 128 + signal.SIGTERM and not hidden()
    cli.ok(*words)
    assert_same(mosaic()[0], cli.map("apply", "maps/model.json", "scene.tif").codes)


def test_an_unreachable_scheduler_is_one_sentence(process, land):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        words = ("kmeans", "scene.tif", "--out-dir", "maps", "--scheduler", address)
        process.fails(*words, saying=f"No Dask scheduler answers at {address}", status=1)


def test_workers_fetch_their_tiles_and_retry(cli, cluster, noisy):
    cut(noisy.pixels, 50, 60)
    with serving("tiles", fail_every=5, needs="sig=1") as host:
        urls = [f"http://{host}/{tile.name}?sig=1" for tile in Path("tiles").iterdir()]
        there = "--scheduler", cluster.scheduler_address
        cli.ok("kmeans", *urls, "-k", 4, "--context", 3, "--out-dir", "maps", *there)
        assert 404 not in {request.status for request in host.requests()}
    assert_same(mosaic()[0], cli.map("apply", "maps/model.json", "scene.tif").codes)


@pytest.mark.parametrize(
    "line",
    [
        "kmeans scene.tif -k 4 --context 5 --confidence {out}.sure.tif",
        "forest scene.tif --training truth.tif --holdout 0.3 --trees 10",
        "kmeans cube -k 4 --period month --mask-band CLOUD --mask-keep 0 --aoi {box}",
        "smooth map.tif --majority 5 --sieve 6",
        "smooth map.tif --sieve 50ha",
        "change map.tif other.tif",
    ],
)
def test_one_scene_on_a_cluster_equals_the_local_run(cli, cluster, noisy, line):
    season().cut(mask="CLOUD")
    write("map.tif", np.where(noisy.pixels[0] % 9, noisy.truth, -9999).astype("int16"))
    write("other.tif", np.roll(noisy.truth, 5), nodata=0)
    box = ",".join(map(str, [*TRANSFORM * (5, 40), *TRANSFORM * (70, 3)]))

    def outcome(out, *more):
        words = line.format(out=out, box=box).split()
        maps = ["--method", "maps"] * (words[0] == "change")
        said = cli.ok(*words, *maps, "-o", f"{out}.tif", "--block-size", 16, *more).stderr
        tables = [path.read_bytes() for path in sorted(Path().glob(f"{out}.*.csv"))]
        return said.replace(f"{Path.cwd()}{os.sep}", ""), tables

    assert outcome("there", "--scheduler", cluster.scheduler_address) == outcome("here")
    for path in Path().glob("here*.tif"):
        assert_same(read(path.name.replace("here", "there")), read(path))


def test_the_workers_read_the_sample_and_the_scene(cli, cluster, noisy, monkeypatch):
    read_here, decode = [], RasterFile._decode
    monkeypatch.setattr(RasterFile, "_decode", lambda *a: read_here.append(a) or decode(*a))
    words = "kmeans", "scene.tif", "-k", 4, "--no-fill-search"
    # The survey of a small scene would hold all of it in memory.
    monkeypatch.setattr("rsclust.scenes.fill.planned._surveyed", lambda plan: [])
    monkeypatch.setattr("rsclust.scenes.fill.planned._empty_bands", lambda *_: [])
    cli.map(*words, "--scheduler", cluster.scheduler_address)
    assert not read_here
    cli.map(*words)
    assert read_here


@pytest.mark.parametrize("output", [("-o", "map.tif"), ("--out-dir", "maps")])
def test_a_real_cube_on_a_cluster_that_loses_a_worker(cli, cluster, real_data, output):
    from distributed import Client

    whole = cli.map(
        "kmeans", slovenia_cube(real_data), "-k", 4, "--period", "month", "--context", 3
    )
    words = "apply", whole.model_path, "cube", *output, "--block-size", 16, "--quiet"
    with Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2)
        with start(*words, "--scheduler", cluster.scheduler_address) as run:
            wait_until(lambda: any(client.processing().values()), run)
            busy = next(at for at, tasks in client.processing().items() if tasks)
            os.kill(client.run(os.getpid, workers=[busy])[busy], 9)
            assert run.stderr.read() == ""
    assert run.returncode == 0
    assert_same(read("map.tif" if "-o" in output else "maps/mosaic.vrt")[0], whole.codes)
