"""STAC Items give the maps of the products that they describe."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.product_checks import BANDS, OUT, TRUTH, assert_covers, four, in_rows
from support.products import (
    CLEAR,
    CLOUD,
    LOSSLESS,
    METRES,
    OLI,
    SENTINEL2,
    TM,
    grid_at,
    landsat,
    sentinel2,
)
from support.rasters import assert_same, read, write
from support.server import serving
from support.stac import hls_item, href, item, landsat_item, save, sentinel2_item

import rsclust
from rsclust.readers.find import find_sources

CLOUDY = in_rows([9, 9], 4, (24, 36))
WEST = "500000,5599520,500720,5600000"


def assert_one_model_agrees(cli, product, *inputs):
    fitted = cli.map("kmeans", product, "-k", 12)
    applied = cli.map("apply", fitted.model_path, *inputs)
    assert_same(applied.codes, fitted.codes)
    return applied


def red_scale(cli, path, *options):
    notes = cli.map("kmeans", path, "--bands", "red", "-k", 2, *options).notes
    return notes.partition("(stored x ")[2].partition(" for red")[0], notes


@pytest.mark.parametrize("manner", ["earth-search", "planetary-computer", "cdse"])
@pytest.mark.parametrize("declared", [-1000, 0])
def test_a_sentinel2_item_gives_the_pixels_of_the_download(cli, manner, declared):
    safe = sentinel2(BANDS, declared=declared, scl=CLOUDY)
    save("item.json", sentinel2_item(safe, manner, offset=declared / 1e4))
    applied = assert_one_model_agrees(cli, safe, "item.json")
    assert not applied.codes[:4].any() and applied.codes[4:].all()
    assert "Warning" not in applied.notes


def test_stac_1_1_bands_come_before_the_asset_and_name_unknown_keys(cli):
    safe = sentinel2(BANDS)
    content = sentinel2_item(safe, "cdse", offset=-0.3)
    for key in [key for key in content["assets"] if key.startswith("B")]:
        asset = content["assets"][f"layer-{key[::-1]}"] = content["assets"].pop(key)
        asset["bands"][0]["raster:offset"], asset["gsd"] = -0.1, int(key[-3:-1])
    content["properties"] |= {"datetime": None, "start_datetime": "2023-06-14T00:00:00Z"}
    assert "of 2023-06-14" in assert_one_model_agrees(cli, safe, save("i.json", content)).notes


def test_an_offset_that_earth_search_removed_is_not_applied(cli):
    # Too bright for the test of dark pixels.
    safe = sentinel2({meaning: plane + 2000 for meaning, plane in BANDS.items()}, added=0)
    content = sentinel2_item(safe, **{"earthsearch:boa_offset_applied": True})
    assert red_scale(cli, save("jp2.json", content))[0] == "0.0001 -0.1"  # Those are ESA's own.
    twin = content["assets"]["red-jp2"] = content["assets"].pop("red")
    cog = write("B04.tif", read(twin["href"]), transform=grid_at(10))
    content["assets"]["red"] = twin | {"href": href(cog)}
    assert red_scale(cli, save("cog.json", content))[0] == "0.0001 +0"
    assert red_scale(cli, "cog.json", "--offset", -500)[0] == "0.0001 -0.05"


def test_dark_pixels_overrule_a_declared_offset(cli):
    safe = sentinel2({meaning: plane // 4 for meaning, plane in BANDS.items()}, added=0)
    content = sentinel2_item(safe, **{"earthsearch:boa_offset_applied": False})
    scale, notes = red_scale(cli, save("item.json", content))
    assert scale == "0.0001 +0" and "already removed" in notes


@pytest.mark.parametrize(
    ("collection", "removed", "options", "warned"),
    [
        ("sentinel-2-l2a", False, [], True),
        ("sentinel-2-l2a", False, ["--offset", -1000], False),
        ("sentinel-2-l2a", True, [], False),
        ("sentinel-2-c1-l2a", None, [], False),
    ],
)
def test_an_offset_that_earth_search_may_have_removed_is_warned_of(
    cli, collection, removed, options, warned
):
    safe = sentinel2({meaning: plane + 2000 for meaning, plane in BANDS.items()}, added=0)
    flag = {} if removed is None else {"earthsearch:boa_offset_applied": removed}
    content = sentinel2_item(safe, **flag) | {"collection": collection}
    red = content["assets"]["red"]
    red["href"] = href(write("B04.tif", read(red["href"]), transform=grid_at(10)))
    notes = red_scale(cli, save("item.json", content), "--quiet", *options)[1]
    assert ("sentinel-2-c1-l2a" in notes) == warned


def test_the_baseline_decides_and_never_the_date(cli):
    content = sentinel2_item(sentinel2(BANDS, date="20170615"), "planetary-computer")
    assert red_scale(cli, save("item.json", content))[0] == "0.0001 -0.1"
    del content["properties"]["s2:processing_baseline"]
    scale, notes = red_scale(cli, save("item.json", content))
    assert scale == "0.0001 +0" and "Warning" in notes and "--offset" in notes


@pytest.mark.parametrize(("mission", "level"), [("LC09", 2), ("LE07", 2), ("LC08", 1)])
def test_a_landsat_item_gives_the_pixels_of_the_download(cli, mission, level):
    folder = landsat(BANDS, mission, level=level, qa=in_rows([CLOUD], CLEAR))
    radiance = {"raster:bands": [{"scale": 0.01, "offset": -60}]} if level == 1 else {}
    content = landsat_item(folder, numbers=TM if mission == "LE07" else OLI, **radiance)
    applied = assert_one_model_agrees(cli, folder, save("item.json", content))
    assert not applied.codes[0].any() and applied.codes[1:].all()


def test_mss_has_two_near_infrared_bands(cli):
    folder = landsat(BANDS, "LM05", level=1)
    content = landsat_item(folder, numbers={1: "green", 2: "red", 3: "nir", 4: "vapour"})
    assert {"nir08", "nir09"} <= content["assets"].keys()
    assert_one_model_agrees(cli, folder, save("item.json", content))


def test_hls_is_numbered_by_its_sensor(cli):
    l30 = {f"B0{number}": meaning for number, meaning in OLI.items()} | {"B11": "coastal"}
    s30 = SENTINEL2 | {"B08": "coastal", "B8A": "nir"}
    fmask = in_rows([2, 8], 64)
    save("l30.json", hls_item("L30", BANDS, l30, fmask))
    save("s30.json", hls_item("S30", BANDS, s30, fmask))
    applied = assert_one_model_agrees(cli, "l30.json", "s30.json")
    assert not applied.codes[:2].any() and applied.codes[2:].all()
    assert red_scale(cli, "s30.json")[0] == "0.0001 +0"
    cli.fails("kmeans", "s30.json", "--offset", -1000, *OUT, saying="--offset")


@pytest.mark.parametrize("options", [(), ("--composite",)])
def test_tiles_and_dates_combine_as_downloads_do(cli, options):
    safes = [
        sentinel2(BANDS, date, tile, left=left, scl=CLOUDY if date < "202307" else 4)
        for date in ("20230715", "20230615")
        for tile, left in (("33UVS", 0), ("33UWS", 72))
    ]
    save("items.json", *map(sentinel2_item, safes))
    codes = four(cli, "items.json", *options).codes
    assert_same(codes, four(cli, *safes, *options).codes)
    assert codes.shape == (48, 144) and codes[:4].all() == bool(options)


@pytest.mark.parametrize("area", [WEST, "15,50.5,15.05,50.6"])
def test_items_that_miss_the_area_cost_no_request(cli, area):
    near, far = sentinel2(BANDS), sentinel2(BANDS, "20230715", "33UWS", left=6000)
    with serving(".") as host:
        save("items.json", *(sentinel2_item(safe, host=host) for safe in (near, far)))
        result = four(cli, "items.json", "--aoi", area)
        cli.ok("kmeans", "items.json", "--aoi", area, "-k", 4, "--out-dir", "maps")
        assert not [request for request in host.requests() if "33UWS" in request.path]
        host.clear_log()
        cli.fails("kmeans", "items.json", "--aoi", "1,1,2,2", *OUT, saying="misses the footprint")
        assert not host.requests()
    assert_same(result.codes, four(cli, near, "--aoi", area).codes)
    assert "S2B_T33UWS_20230715_L2A" in result.notes
    assert [path.name for path in Path("maps").glob("S2B*.tif")] == ["S2B_T33UVS_20230615_L2A.tif"]


def test_info_and_python_tell_items_from_models(cli):
    save("item.json", landsat_item(landsat(BANDS)))
    assert "Landsat 9 Level-2" in cli.ok("info", "item.json").stdout
    assert cli.ok("info", four(cli, "item.json").model_path, "--json").json["kind"] == "model"
    model = rsclust.load_model("map1.model.json")
    assert_covers(np.asarray(rsclust.predict(model, Path("item.json"))))


def test_no_link_but_the_next_is_followed(cli):
    content = landsat_item(landsat(BANDS))
    with serving(".") as host:
        links = [{"rel": rel, "href": f"http://{host}/{rel}"} for rel in ("next", "root", "parent")]
        content |= {"links": links[1:], "stac_extensions": [f"http://{host}/schema.json"]}
        save("page.json", content, links=links)
        assert "Warning: page.json may be only the start" in four(cli, "page.json", "--quiet").notes
        assert [request.path for request in host.requests()] == ["/next"]


def test_a_nightly_search_redoes_only_new_and_changed_items(cli):
    safes = [sentinel2(BANDS, date) for date in ("20230615", "20230620", "20230625")]
    command = ("kmeans", "searches", "-k", 4, "--out-dir", "maps", "--resume")
    with serving(".") as host:
        save(
            "searches/monday.json",
            *(sentinel2_item(s, host=host, query="?sig=OLD") for s in safes[:2]),
        )
        cli.ok(*command)
        Path("searches/monday.json").unlink()
        items = [sentinel2_item(safe, host=host, query="?sig=NEW") for safe in safes]
        items[0]["links"] = [{"rel": "root", "href": f"http://{host}/"}]
        items[1]["properties"]["updated"] = "2023-07-01T00:00:00Z"
        save("searches/tuesday.json", *items[::-1])
        save("searches/none.json")
        first = Path("maps/S2B_T33UVS_20230615_L2A.tif")
        written = {path: path.stat().st_mtime_ns for path in Path("maps").glob("*.tif")}
        host.clear_log()
        cli.ok(*command)
        assert not [
            request
            for request in host.requests()
            if "20230615" in request.path and request.method != "HEAD"
        ]
    assert [path for path in written if path.stat().st_mtime_ns == written[path]] == [first]
    tiles = json.loads(Path("maps/report.json").read_text("utf-8"))["tiles"]
    assert [tile["output"] for tile in tiles] == [f"{content['id']}.tif" for content in items]
    assert not [path for path in Path("maps").iterdir() if b"sig=" in path.read_bytes()]


def test_items_travel_to_a_cluster_whole():
    path = save(
        "items.json", *(sentinel2_item(sentinel2(BANDS, d)) for d in ("20230615", "20230620"))
    )
    sources = find_sources(path)
    assert len(sources) == 2 and pickle.loads(pickle.dumps(sources)) == sources


def test_an_empty_search_is_no_error_at_night(cli):
    cli.fails("kmeans", save("items.json"), *OUT, saying="holds no STAC Item")
    cli.ok("kmeans", "items.json", "--out-dir", "maps", "--resume")


def test_a_bad_item_costs_its_own_tile_and_ids_stay_in_the_folder(cli):
    good = landsat_item(landsat(BANDS))
    save("items.json", good | {"id": "../a/b"}, good | {"id": "bad", "assets": {"red": {}}})
    result = cli("kmeans", "items.json", "-k", 4, "--out-dir", "maps")
    assert result.status and "not a valid STAC Item" in result.stderr
    assert_covers(read("maps/_._a_b.tif")[0])


@pytest.mark.parametrize("remote", [False, True])
def test_a_download_with_its_item_is_one_tile(cli, remote):
    folder = landsat(BANDS)
    with serving(".") as host:
        content = landsat_item(folder, host)
        for asset in () if remote else content["assets"].values():
            asset["href"] = asset["href"].rpartition("/")[2]
        save(folder / "stac.json", content)
        shutil.move(folder, Path("downloads", folder))
        cli.ok("kmeans", "downloads", "-k", 4, "--out-dir", "maps")
        assert not host.requests()
    (output,) = Path("maps").rglob("*.tif")
    assert_covers(read(output)[0])


def test_what_is_no_usable_item_gets_one_sentence(cli):
    like = write("photo.tif", TRUTH)
    aerial = save("aerial.json", item("naip", {"points": {"href": "./cloud.laz"}}, like))
    cli.fails("kmeans", aerial, *OUT, saying=["naip", "plain rasters"])
    Path("cut.json").write_text(aerial.read_text("utf-8")[:-9])
    cli.fails("kmeans", "cut.json", *OUT, saying="truncated")
    save("catalog.json", {"type": "Catalog", "stac_version": "1.0.0"})
    cli.fails("info", "catalog.json", saying="stac-client")


def test_pystac_is_needed_only_for_items(cli, land, monkeypatch):
    save("item.json", landsat_item(landsat(BANDS)))
    program = "import sys, rsclust; rsclust.info('scene.tif'); assert 'pystac' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
    monkeypatch.setitem(sys.modules, "pystac", None)
    cli.fails("kmeans", "item.json", *OUT, saying="pip install pystac")
    cli.fails("kmeans", "item.json", "--out-dir", "maps", saying="pip install pystac")


def landsat_files(content, folder, _):
    """A made-up product, under the names and in the layout that a real Item gives."""
    made = landsat(BANDS, qa=in_rows([CLOUD], CLEAR))
    stem = next(a["href"] for a in content["assets"].values() if "QA_PIXEL" in a["href"])
    stem = Path(stem).name.removesuffix("_QA_PIXEL.TIF")
    folder.mkdir()
    for path in made.glob("*.TIF"):
        path.rename(folder / path.name.replace(made.name, stem))
    return lambda old: Path(old).name.replace("_small", "")


def sentinel2_files(content, folder, real):
    def name_of(old):
        return old.removeprefix("./") if old.startswith("./") else Path(old).name

    added = 0
    if "product_metadata" in content["assets"]:
        shutil.copytree(real / "sentinel2/aws_l2a_metadata", folder, copy_function=shutil.copyfile)
        folder.chmod(0o755)
        added = 7000  # As its metadata has it.
    planes = {code: BANDS[meaning] + added for code, meaning in SENTINEL2.items()}
    planes["SCL"] = in_rows([9, 9], 4).astype("uint8")
    for name in (name_of(asset["href"]) for asset in content["assets"].values()):
        for code in (code for code in planes if code in Path(name).stem.split("_")):
            metres = int(name[1:3]) if name.startswith("R") else METRES.get(code, 20)
            plane = planes[code][:: metres // 10, :: metres // 10]
            profile = LOSSLESS if name.endswith(".jp2") else {}
            write(folder / name, plane, transform=grid_at(metres), **profile)
    return name_of


@pytest.mark.parametrize("fail_every", [0, 5])
@pytest.mark.parametrize(
    "name", ["LC08_L2SR", "LC09_L2SP_010", "LC09_L2SP_092", "S2A_28QCH", "S2B_MSIL2A", "stactools"]
)
def test_a_real_item_gives_the_map_of_its_files_in_a_folder(cli, real_data, name, fail_every):
    real = real_data / "products-real"
    (source,) = real.glob(f"stac/{name}*")
    content = json.loads(source.read_text("utf-8"))
    folder = Path(content["id"])
    name_of = (landsat_files if name[0] == "L" else sentinel2_files)(content, folder, real)
    with serving(".", fail_every=fail_every) as host:
        for asset in content["assets"].values():
            asset["href"] = href(folder / name_of(asset["href"]), host)
            for alternate in asset.get("alternate", {}).values():
                alternate["href"] = asset["href"]
        for link in content["links"]:
            link["href"] = f"http://{host}/link"
        result = cli.map("kmeans", href(save("item.json", content), host), "-k", 12)
        requests = host.requests()
    assert_same(result.codes, (expected := cli.map("kmeans", folder, "-k", 12)).codes)
    np.testing.assert_allclose(result.centres, expected.centres, atol=1e-6)
    assert not result.codes[0].any() and result.codes[2:].all() and "Warning" not in result.notes
    assert (503 in {request.status for request in requests}) == bool(fail_every)
    assert "/link" not in {request.path for request in requests}


@pytest.mark.parametrize("name", ["LC09_L1*.tar", "LC08_L2*", "LE07_L2*", "LT05_L2*"])
def test_an_item_of_a_real_landsat_product_gives_its_pixels(cli, real_data, name):
    (source,) = real_data.glob(f"products-real/landsat/{name}")
    (shutil.copytree if source.is_dir() else shutil.unpack_archive)(
        source, folder := Path(source.stem)
    )
    content = landsat_item(folder, numbers=OLI if name[1] == "C" else TM)
    fitted = cli.map("kmeans", folder, "-k", 6, "--keep", "cloud")
    applied = cli.map("apply", fitted.model_path, save("item.json", content), "--keep", "cloud")
    assert_same(applied.codes, fitted.codes)
