"""Every operation gives the same outputs, whoever computes its windows and in whatever order."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import xarray
from support.change import named_map
from support.driver import COVERS, LAND, Driver, imagery
from support.rasters import assert_same, write
from support.tiles import records, report

import rsclust
from rsclust.formats.raster.file import RasterFile
from rsclust.operations import COMMANDS
from rsclust.run import runner
from rsclust.settings.methods import METHODS

# All methods share one operation.
NAMES = ["kmeans", "maxlik", "wishart", *(name for name in COMMANDS if name not in METHODS)]
WRITERS = [name for name in NAMES if rsclust.Output in COMMANDS[name].groups]
MORE = {
    "kmeans": "--context 3 --membership shares.tif",
    "maxlik": "--holdout 0.3 --window 3",
    "change images": "--magnitude size.tif",
}


def words_for(cli, name, source):
    """`source` writes an input under a name with the function that it is given."""
    if name == "change images":
        later = LAND.pixels + np.random.default_rng(0).integers(0, 30, LAND.pixels.shape, "uint16")
        later[:, :20, :20] = later[:, 30:50, 30:50]
        after = source("after", lambda stem: write(f"{stem}.tif", later))
        return ["change", source("before", imagery), after, *MORE[name].split()]
    driver = Driver(cli, name)
    if name == "change":
        earlier = np.roll(LAND.truth, 5)
        driver.extras["earlier"] = source(
            "before", lambda s: named_map(f"{s}.tif", earlier, COVERS)
        )
    return [*driver.words(source=source("in", driver.use.source))[:-2], *MORE.get(name, "").split()]


def tiles(folder, make):
    Path(folder).mkdir()
    for name in "abc":
        make(f"{folder}/{name}")
    return folder


def outputs(folder):
    files = [path for path in Path(folder).iterdir() if not path.name.startswith(("report.", "."))]
    listed = [tile | {"seconds": 0, "output_time": 0} for tile in records(folder).values()]
    assert [tile["status"] for tile in listed] == ["done"] * 3
    totals = [report(folder)[key] for key in ("identity", "classes", "left_out", "transitions")]
    return (
        {path.name: path.read_bytes() for path in files if path.suffix != ".gpkg"},
        listed,
        totals,
    )


@pytest.mark.parametrize("name", [*WRITERS, "change images"])
def test_threads_processes_and_a_cluster_write_the_same_batch(cli, request, cluster, name):
    words = words_for(cli, name, tiles)
    cli.ok(*words, "--out-dir", "one", "--threads", 1)
    cli.ok(*words, "--out-dir", "threads", "--threads", 3)
    cli.ok(*words, "--out-dir", "cluster", "--scheduler", cluster.scheduler_address)
    worker = request.getfixturevalue("worker")
    request.getfixturevalue("monkeypatch").setattr("rsclust.run.folder.processes_for", lambda *_: 1)
    cli.ok(*words, "--out-dir", "processes", "--threads", 2)
    assert worker.jobs
    for folder in "threads", "cluster", "processes":
        assert outputs(folder) == outputs("one")


@pytest.mark.parametrize("name", [name for name in NAMES if name not in WRITERS])
def test_commands_that_make_no_raster_are_the_same_on_threads(cli, name):
    driver = Driver(cli, name)
    alone = driver.outcome("out", "--threads", 1)
    again = ["--overwrite"] * bool(driver.use.writes)
    assert driver.outcome("out", "--threads", 3, "--block-size", 16, *again) == alone


@pytest.mark.parametrize("name", [*WRITERS, "change images"])
def test_a_window_may_be_computed_twice_and_out_of_order(cli, monkeypatch, name):
    """The work is begun from a copy of what was prepared, as on another machine."""
    words = [*words_for(cli, name, lambda stem, make: make(stem)), "--block-size", 32, "--json"]

    def outcome():
        printed = cli.ok(*words, "-o", "out.tif", "--overwrite").json
        written = Path("out.tif").read_bytes()
        Path("out.tif").unlink()  # Or the second report would say what changed since the first.
        return written, printed | {"seconds": 0}

    def restless(prepared, *others, **more):
        def begin(scene, own, detailed):
            work = pickle.loads(pickle.dumps(prepared)).begin(scene, own, detailed)
            for window in [*scene.grid.window.tiles(40, 50)][::-1]:
                window = window.overlap(scene.grid.window)
                work.compute(window, scene.read(window.grown(prepared.halo)))
            return work

        return process(prepared._replace(begin=begin), *others, **more)

    expected, process = outcome(), runner.process
    monkeypatch.setattr(runner, "process", restless)
    assert outcome() == expected


@pytest.mark.parametrize("resolution", [None, 60])
def test_a_lazy_map_is_the_same_on_a_cluster(cluster, resolution):
    from distributed import Client

    path, reading = write("scene.tif", LAND.pixels), rsclust.Reading(resolution=resolution)
    model = rsclust.fit(path, rsclust.KMeans(classes=4), rsclust.Features(context=3), reading)
    pytest.importorskip("rioxarray")
    lazy = rsclust.predict(model, xarray.open_dataarray(path, engine="rasterio").load().chunk(40))
    with Client(cluster, set_as_default=False) as client:
        assert_same(client.compute(lazy.data).result(), rsclust.predict(model, path))
    assert_same(lazy.values, rsclust.predict(model, path))


def test_the_run_itself_opens_no_tile_that_a_cluster_maps(cli, cluster, monkeypatch):
    model = cli.map("kmeans", imagery("fitted"), "-k", 4, "--context", 3).model_path
    words, opened, begin = (
        ("apply", model, tiles("in", imagery), "--out-dir"),
        [],
        RasterFile.__init__,
    )

    def watched(self, path, *others, **more):
        opened.append(Path(path).parent.name)
        begin(self, path, *others, **more)

    monkeypatch.setattr(RasterFile, "__init__", watched)
    cli.ok(*words, "there", "--scheduler", cluster.scheduler_address)
    assert "in" not in opened
    cli.ok(*words, "here")
    assert "in" in opened
