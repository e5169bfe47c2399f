"""Scenes, labels and batches at URLs, on a loopback server that is slow or fails."""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from support.rasters import assert_same, landscape, read, tiled, write
from support.server import serving
from support.tiles import cut, mosaic, statuses

import rsclust
from rsclust.core.errors import InputError
from rsclust.core.grid import Window
from rsclust.formats.listing import Member
from rsclust.formats.raster.file import open_raster
from rsclust.formats.raster.gdal import gdal_environment
from rsclust.formats.remote.fetch import small_text


@pytest.fixture(scope="module")
def cogs(tmp_path_factory):
    """A scene too large to be surveyed whole, as one COG a band, with a declared collar."""
    folder, made = tmp_path_factory.mktemp("cogs"), landscape((1536, 1536), bands=3, field=48)
    made.pixels[:, :40] = 0
    for number, plane in enumerate(made.pixels, 1):
        write(folder / "plain.tif", plane, nodata=0)
        rasterio.shutil.copy(folder / "plain.tif", folder / f"B{number}.tif", "COG", blocksize=64)
    return sorted(folder.glob("B*.tif"))


def urls(host, files, query=""):
    return [f"http://{host}/{Path(file).name}{query}" for file in files]


def box(path, first, last):
    with rasterio.open(path) as file:
        (left, top), (right, bottom) = (file.transform * (at, at) for at in (first, last))
    return f"{left},{bottom},{right},{top}"


@pytest.mark.parametrize("options", [[], ["--context", 5], ["--threads", 1]])
def test_requests_overlap_and_change_no_pixel(cli, cogs, options):
    with serving(cogs[0].parent, delay=0.02) as host:
        remote = cli.map("kmeans", *urls(host, cogs), "-k", 4, *options)
        requests = host.requests()
    assert_same(remote.codes, cli.map("kmeans", *cogs, "-k", 4, *options).codes)
    assert max(request.busy for request in requests) > 3
    assert {request.status for request in requests} <= {200, 206}
    assert sum(request.size for request in requests) < 1.5 * sum(f.stat().st_size for f in cogs)


def test_a_small_area_fetches_little(cli, cogs):
    options = "-k", 4, "--aoi", box(cogs[0], 690, 844)
    with serving(cogs[0].parent) as host:
        remote = cli.map("kmeans", *urls(host, cogs), *options)
        assert host.bytes_sent() < 0.05 * sum(file.stat().st_size for file in cogs)
    assert_same(remote.codes, cli.map("kmeans", *cogs, *options).codes)


@pytest.mark.parametrize("fill", [0, -9999])
def test_undeclared_fill_is_found_for_an_area_too(cli, fill):
    pixels = landscape((1536, 1536), bands=3, field=48).pixels.astype("int16")
    pixels[:, :200] = fill
    write("plain.tif", pixels)
    rasterio.shutil.copy("plain.tif", "scene.tif", "COG", blocksize=128)
    options = "-k", 4, "--aoi", box("scene.tif", 100, 300)
    with serving(".") as host:
        remote = cli.map("kmeans", f"http://{host}/scene.tif", *options)
    assert not remote.codes[:100].any()
    assert_same(remote.codes, cli.map("kmeans", "scene.tif", *options).codes)


@pytest.mark.parametrize("failure", [503, 429, 500, "drop"])
def test_passing_failures_are_retried(cli, cogs, failure):
    options = "-k", 4, "--aoi", box(cogs[0], 0, 700)
    with serving(cogs[0].parent, fail_every=5, failure=failure) as host:
        remote = cli.map("kmeans", *urls(host, cogs), *options)
    assert_same(remote.codes, cli.map("kmeans", *cogs, *options).codes)


def test_a_read_that_breaks_off_is_made_again(cogs):
    windows = [Window(at, at, 64, 64) for at in (256, 640, 1024)]
    with serving(cogs[0].parent, fail_every=2, failure="cut", only="bytes=[1-9]") as host:
        with gdal_environment(), closing(open_raster(urls(host, cogs)[0])) as remote:
            found = [remote.read([1], window) for window in windows]
        assert sum(request.method == "HEAD" for request in host.requests()) > 1
    assert_same(
        np.array(found), np.array([read(cogs[0])[w.within(remote.grid.window)] for w in windows])
    )


@pytest.mark.parametrize("failure", ["cut", "drop", 403])
@pytest.mark.parametrize("every", [1, 3])
@pytest.mark.parametrize(
    ("driver", "name"), [("COG", "a.tif"), ("ENVI", "a.img"), ("EHdr", "a.bil")]
)
def test_broken_transfers_never_give_wrong_pixels(cogs, driver, name, every, failure):
    rasterio.shutil.copy(cogs[0], name, driver)
    with (
        serving(".", fail_every=every, failure=failure, only="bytes=[1-9]") as host,
        gdal_environment(),
        suppress(InputError),
        closing(open_raster(f"http://{host}/{name}")) as remote,
    ):
        assert_same(remote.read([1], remote.grid.window), read(name))


@pytest.mark.parametrize("only", ["", r"bytes=[1-9]"], ids=["header", "tiles"])
@pytest.mark.parametrize("status", [403, 404, 503])
def test_a_lasting_failure_names_its_status(cli, cogs, monkeypatch, status, only):
    monkeypatch.setenv("GDAL_HTTP_MAX_RETRY", "1")
    with serving(cogs[0].parent, fail_every=1, failure=status, only=only) as host:
        cli.fails("kmeans", *urls(host, cogs), "-o", "map.tif", saying=f"HTTP {status}")


def test_a_remote_file_that_is_cut_short_is_called_damaged(cli, cogs):
    Path("cut.tif").write_bytes(cogs[0].read_bytes()[:-50_000])
    with serving(".") as host:
        cli.fails("kmeans", f"http://{host}/cut.tif", "-o", "map.tif", saying="truncated")


def test_the_users_settings_are_obeyed(cli, land, monkeypatch):
    monkeypatch.setenv("GDAL_DISABLE_READDIR_ON_OPEN", "TRUE")
    with serving(".") as host:
        cli.map("kmeans", f"http://{host}/scene.tif")
        assert any(request.path.endswith(".aux.xml") for request in host.requests())
    monkeypatch.setenv("GDAL_HTTP_MAX_RETRY", "0")
    with serving(".", fail_every=1) as host:
        with pytest.raises(InputError, match="HTTP 503"):
            small_text(f"http://{host}/list.txt")
        assert len(host.requests()) == 1


def test_a_python_threads_settings_reach_every_request(cogs):
    def fit(host):
        with rasterio.Env(GDAL_HTTP_HEADERS="X-Key: open"):
            return rsclust.classify(urls(host, cogs), rsclust.KMeans(classes=4))

    with serving(cogs[0].parent, needs="X-Key: open") as host, ThreadPoolExecutor(1) as pool:
        assert len(np.unique(pool.submit(fit, host).result())) == 5
        assert 403 not in {request.status for request in host.requests()}


def test_gdals_warnings_reach_the_log_without_secrets(cli, cogs, caplog):
    with serving(cogs[0].parent, fail_every=3) as host, caplog.at_level(logging.WARNING):
        cli.ok("info", *urls(host, cogs, "?sig=s3cr3t"))
    assert "503" in caplog.text
    assert "s3cr3t" not in caplog.text


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
def test_a_format_with_a_header_file_still_finds_it(cli, land, interleave):
    rasterio.shutil.copy("scene.tif", "scene.img", "ENVI", interleave=interleave)
    with serving(".") as host:
        remote = cli.map("kmeans", f"http://{host}/scene.img")
        with closing(open_raster(f"http://{host}/scene.img")) as file:
            assert_same(file.read([3, 1], Window(5, 7, 9, 11)), land.pixels[[2, 0], 5:14, 7:18])
    assert_same(remote.codes, cli.map("kmeans", "scene.tif").codes)


@pytest.mark.parametrize("form", ["{}", "/vsicurl/{}", "/vsicurl?url={}"])
def test_small_files(form):
    Path("MTL.txt").write_text("é" * 600, encoding="utf-8")
    with serving(".", fail_every=3, needs="sig=1") as host:
        url = f"http://{host}/MTL.txt?sig=1"
        member = Member(form.format(quote(url, safe="") if "url=" in form else url))
        assert (member.place.name, member.address) == ("MTL.txt", f"http://{host}/MTL.txt")
        assert [member.text() for _ in range(3)] == ["é" * 600] * 3
        with pytest.raises(InputError, match="over the limit"):
            small_text(member.container, 1000)


def test_a_batch_resumes_without_fetching_a_finished_tile(cli, land):
    cut(land.pixels, 36, 48, **tiled(16))
    *early, late = sorted(Path("tiles").iterdir())
    with serving("tiles", fail_every=5) as host:
        Path("list.txt").write_text("\n".join(urls(host, early, "?sig=old")))
        cli.ok("kmeans", "list.txt", "-k", 4, "--out-dir", "maps")
        host.clear_log()
        signed = urls(host, [*early, late], "?sig=new")
        cli.ok("kmeans", *signed, "-k", 4, "--out-dir", "maps", "--resume")
        fetched = {request.path for request in host.requests() if request.method != "HEAD"}
        assert fetched == {f"/{late.name}?sig=new"}
    assert sorted(statuses()) == [file.name for file in (*early, late)]
    assert_same(mosaic()[0], cli.map("apply", "maps/model.json", "scene.tif").codes)


def test_a_batch_groups_band_files_and_does_not_reopen_them(cli, land):
    names = [f"a_B{number}.tif" for number in range(1, 5)]
    for name, plane in zip(names, land.pixels, strict=True):
        write(name, plane)
    with serving(".") as host:
        cli.ok("kmeans", *urls(host, names, "?sig=1"), "-k", 4, "--out-dir", "maps")
        host.clear_log()
        cli.ok("kmeans", *urls(host, names, "?sig=2"), "-k", 4, "--out-dir", "maps", "--resume")
        assert all(request.size < 17_000 for request in host.requests())
    assert list(statuses()) == ["a.tif"]


def test_urls_that_differ_only_in_their_queries_are_refused_in_a_batch(cli, land):
    with serving(".") as host:
        both = [f"http://{host}/scene.tif?id={number}" for number in (1, 2)]
        cli.fails("kmeans", *both, "--out-dir", "maps", saying="two queries")
