"""What a remote VRT may name, and masks and metadata that a server has but fails to give."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
from rasterio.vrt import WarpedVRT
from support.product_checks import BANDS, OUT, assert_covers, four
from support.products import file_of, grid_at, landsat, sentinel2
from support.rasters import assert_same, landscape, read, write
from support.server import serving
from support.stac import landsat_item, save

LAND = landscape()
REFUSAL = "is remote, but points at"


def source(name, relative=0, tag="SourceFilename"):
    return f'<SimpleSource><{tag} relativeToVRT="{relative}">{name}</{tag}></SimpleSource>'


def vrt(path, band, kind="", more=""):
    height, width = LAND.truth.shape
    Path(path).write_text(
        f'<VRTDataset rasterXSize="{width}" rasterYSize="{height}">'
        f'<VRTRasterBand dataType="Byte" band="1" {kind}>{band}</VRTRasterBand>{more}</VRTDataset>'
    )
    return path


def warped(path, local):
    with rasterio.open(local) as dataset, WarpedVRT(dataset) as view:
        Path(path).write_text(view.tags(ns="xml:VRT")["xml:VRT"])
    return path


def masked(path, name):
    band = f'<MaskBand><VRTRasterBand dataType="Byte">{source(name)}</VRTRasterBand></MaskBand>'
    return vrt(path, source("served.tif", 1), more=band)


NAMING_LOCAL_FILES = {
    "absolute": lambda mine, at: vrt("a.vrt", source(mine)),
    "absolute though relative": lambda mine, at: vrt("a.vrt", source(mine, 1)),
    "working folder": lambda mine, at: vrt("a.vrt", source(mine.name)),
    "another suffix": lambda mine, at: vrt("a.tif", source(mine)),
    "lower case": lambda mine, at: vrt("a.vrt", source(mine, tag="sourcefilename")),
    "wrapped": lambda mine, at: vrt("a.vrt", source(f"vrt://{mine}?bands=1")),
    "file URL": lambda mine, at: vrt("a.vrt", source(f"/vsicurl/file://{mine}")),
    "nested": lambda mine, at: vrt("a.vrt", source(vrt("b.vrt", source(mine)), 1)),
    "nested as a sidecar": lambda mine, at: vrt("a.vrt", source(vrt("b.ovr", source(mine)), 1)),
    "mask": lambda mine, at: masked("a.vrt", mine),
    "nested mask": lambda mine, at: masked("a.vrt", f"/vsicurl/{at}/{vrt('b.vrt', source(mine))}"),
    "warped": lambda mine, at: warped("a.vrt", mine),
    "raw": lambda mine, at: vrt(
        "a.vrt", f"<SourceFilename>{mine}</SourceFilename>", 'subClass="VRTRawRasterBand"'
    ),
}


@pytest.mark.parametrize("form", NAMING_LOCAL_FILES)
def test_a_remote_vrt_may_not_name_local_files(cli, form):
    mine = write("mine.tif", LAND.truth.astype("uint8")).absolute()
    write("served.tif", LAND.truth.astype("uint8"))
    with serving(".") as host:
        url = f"http://{host}/{NAMING_LOCAL_FILES[form](mine, f'http://{host}')}"
        cli.fails("kmeans", url, "-k", 4, *OUT, saying=REFUSAL)


def test_nor_may_an_asset(cli):
    folder = landsat(BANDS)
    with serving(".") as host:
        content = landsat_item(folder, host)
        warped("red.tif", file_of(folder, "B4.TIF").absolute())
        content["assets"]["red"]["href"] = f"http://{host}/red.tif?sig=SECRET"
        save("item.json", content)
        said = cli.fails("kmeans", f"http://{host}/item.json", *OUT, saying=REFUSAL)
    assert "SECRET" not in said.stderr


def test_a_remote_vrt_of_remote_files_is_read(cli):
    write("served.tif", LAND.truth.astype("uint8"))
    with serving(".") as host:
        url = f"http://{host}/served.tif"
        for n, band in enumerate([source("served.tif", 1), source(f"/vsicurl/{url}"), source(url)]):
            assert_covers(four(cli, f"http://{host}/{vrt(f'{n}.vrt', band)}").codes, LAND.truth)
        LAND.truth.astype("uint8").tofile("served.raw")
        name = '<SourceFilename relativeToVRT="1">served.raw</SourceFilename>'
        vrt("raw.vrt", name, 'subClass="VRTRawRasterBand"')
        assert_covers(four(cli, f"http://{host}/raw.vrt").codes, LAND.truth)


def band_urls(folder, host):
    return [f"http://{host}/{file_of(folder, f'_B{n}.TIF')}" for n in (3, 4, 5)]


@pytest.mark.parametrize("failure", [503, 429, 408, "drop"])
@pytest.mark.parametrize("file", ["QA_PIXEL", "MTL"])
def test_a_lasting_failure_does_not_pass_for_a_missing_file(cli, monkeypatch, file, failure):
    monkeypatch.setenv("GDAL_HTTP_MAX_RETRY", "0")
    folder = landsat(BANDS)
    with serving(".", fail_every=1, failure=failure, only=file) as host:
        said = cli.fails("kmeans", *band_urls(folder, host), *OUT, saying="could not be fetched")
    assert file in said.stderr


def test_a_damaged_mask_does_not_pass_for_a_missing_one(cli, monkeypatch):
    monkeypatch.setenv("GDAL_HTTP_MAX_RETRY", "0")
    mask = file_of(folder := landsat(BANDS), "QA_PIXEL.TIF")
    mask.write_bytes(mask.read_bytes()[:20])
    with serving(".") as host:
        cli.fails("kmeans", *band_urls(folder, host), *OUT, saying=mask.name)


@pytest.mark.parametrize("status", [403, 404])
def test_a_mask_that_is_not_there_is_a_warning(cli, status):
    """A bucket that may not be listed answers 403 for a file that it lacks."""
    folder = landsat(BANDS)
    with serving(".", fail_every=1, failure=status, only="QA_PIXEL") as host:
        found = four(cli, *band_urls(folder, host))
    assert_covers(found.codes)
    assert any("no cloud flags" in warning for warning in found.report["warnings"])


@pytest.mark.parametrize("query", ["", "?sig=SECRET"])
def test_the_url_of_metadata_alone_asks_for_the_bands(cli, query):
    files = file_of(landsat(BANDS), "MTL.txt"), sentinel2(BANDS) / "MTD_MSIL2A.xml"
    with serving(".") as host:
        for url in (f"http://{host}/{file}" for file in files):
            said = cli.fails("kmeans", url + query, *OUT, saying="band files too")
            assert url in said.stderr and "SECRET" not in said.stderr


@pytest.mark.parametrize("level", ["1C", "2A"])
def test_signed_urls_of_a_safe_are_one_tile(cli, level):
    """Its metadata and masks lie in other folders than its bands, and are not looked for."""
    safe = sentinel2(BANDS, level=level, declared=-500)
    if level == "1C":
        clouds = np.zeros((3, 8, 12), "uint8")
        clouds[0, 0] = 1
        granule = next(safe.glob("GRANULE/*"))
        write(granule / "QI_DATA/MSK_CLASSI_B00.tif", clouds, transform=grid_at(60))
    whole = four(cli, safe)
    with serving(".", needs="sig=1") as host:
        urls = [
            f"http://{host}/{path}?sig=1" for path in sorted(safe.rglob("*.*")) if path.is_file()
        ]
        said = cli.ok("apply", whole.model_path, *urls, "--out-dir", "maps")
    (tile,) = Path("maps").glob("*.tif")
    assert tile.stem == safe.stem
    assert_same(read(tile)[0], whole.codes)
    assert "-0.05 for" in said.stderr and "masked fill, cloud" in said.stderr


def test_an_archive_on_a_server_must_be_downloaded(cli):
    archive = Path(shutil.make_archive("scene", "tar", landsat(BANDS))).name
    with serving(".") as host:
        cli.fails("kmeans", f"http://{host}/{archive}", *OUT, saying="download it")
