"""Searches of several pages, Items of any sensor, and servers that want a login."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import products
from support.cubes import season, slovenia_cube
from support.rasters import assert_same, write
from support.server import serving
from support.stac import href, item, landsat_item, save
from support.tiles import agreement, mosaic, records, rewritten, stamps

from rsclust.core.errors import InputError
from rsclust.formats.remote.access import choose_href

MASK = "--mask-band", "CLOUD", "--mask-keep", 0


def items_of(files, host):
    """An Item for each tile and date of files that are named TILE_BAND_DATE."""
    found = {}
    for path in files:
        tile, band, day = path.stem.split("_")
        own = found.setdefault((day, tile), item(f"{tile}-{day}", {}, path, day))
        own["assets"][band] = {"href": href(path, host), "roles": ["data"]}
        own["assets"]["thumbnail"] = {"href": href("missing.tif", host), "roles": ["thumbnail"]}
    return [found[key] for key in sorted(found, reverse=True)]


def search(items, host, size=7, method="GET", always_next=False, **more):
    """Writes the pages, and gives the first's URL."""
    starts = range(0, len(items) + size * always_next, size)
    for start in starts:
        following = f"page{start + size}"
        link = {"rel": "next", "href": f"http://{host}/{following}"}
        if method == "POST":
            link |= {
                "href": f"http://{host}/search",
                "method": method,
                "body": {"token": following},
            }
        links = [link] * (start != starts[-1])
        save(
            f"page{start}" if start else "search", *items[start : start + size], links=links, **more
        )
    return f"http://{host}/search"


@pytest.mark.parametrize("manner", [{}, {"method": "POST"}, {"always_next": True}])
def test_all_pages_of_a_search_give_the_whole_scenes_map(cli, manner):
    files = (year := season()).cut(mask="CLOUD")
    whole = cli.map("kmeans", *year.whole(), "-k", 4, "--period", "month")
    with serving(".") as host:
        url = search(items_of(files, host), host, **manner)
        found = cli.map("kmeans", url, "-k", 4, "--period", "month", *MASK, "--quiet")
        cli.ok("apply", found.model_path, url, "--out-dir", "maps")
    assert not found.notes and len(records()) == 4
    assert_same(found.codes, whole.codes)
    assert_same(mosaic()[0], whole.codes)


def test_a_saved_search_that_is_complete_asks_for_no_further_page(cli):
    files = season().cut()
    with serving(".") as host:
        search(items := items_of(files, None), host, 99, always_next=True, numberMatched=len(items))
        Path("search").rename("items.json")
        assert not cli.map("kmeans", "items.json", "-k", 4, "--quiet").notes
        assert not host.requests()


def test_a_page_that_fails_stops_the_run(cli):
    files = season().cut()
    with serving(".") as host:
        url = search(items_of(files, host), host)
        Path("page14").unlink()
        for output in (["-o", "map.tif"], ["--out-dir", "maps"]):
            cli.fails("kmeans", url, *output, saying=["page14", "HTTP 404"])


def test_a_search_past_the_limit_is_refused_at_its_first_page(cli):
    files = season().cut()
    with serving(".") as host:
        url = search(items_of(files, host), host, numberMatched=10**7)
        cli.fails("kmeans", url, "--out-dir", "maps", saying="finds over 1,000,000 Items")
        assert {request.path for request in host.requests()} == {"/search"}


def test_a_new_item_redoes_only_its_tile(cli):
    files = season().cut()
    with serving(".") as host:
        items = items_of(files, host)
        words = "-k", 4, "--period", "month", "--out-dir", "maps", "--resume"
        cli.ok("kmeans", search([i for i in items if i["id"] != "r1c0-2023-06-06"], host), *words)
        before = stamps()
        cli.ok("kmeans", search(items, host), *words)
    assert rewritten(before) == {"r1c0.tif"}


def test_items_with_other_assets_are_not_paired_by_position(cli):
    items = items_of(season().cut(), None)
    items[3]["assets"]["SAVI"] = items[3]["assets"].pop("EVI")
    cli.fails("kmeans", save("items.json", *items), "-o", "map.tif", saying="the same assets")


def test_a_real_series_from_a_search(cli, real_data):
    whole = cli.map("kmeans", slovenia_cube(real_data), "-k", 4, "--period", "month")
    assert_same(cli.map("kmeans", "cube", "-k", 4, "--period", "month").codes, whole.codes)
    with serving(".") as host:
        items = []
        for path in Path("cube").iterdir():
            day, time = path.stem.split("_")[-1].split("T")
            items.append(item(path.stem, {"ndvi": {"href": href(path, host)}}, path, day))
            # Two images of one day are a mosaic unless half a day lies between them.
            items[-1]["properties"]["datetime"] = f"{day}T{23 * (int(time[2:4]) % 2):02}:00:00Z"
        url = search(items, host, 100)
        assert_same(cli.map("apply", whole.model_path, url).codes, whole.codes)
        cli.ok("apply", whole.model_path, url, "--out-dir", "maps")
    assert_same(mosaic()[0], whole.codes)


def test_sentinel1_items_are_a_series_of_backscatter(cli, real_data):
    folder = real_data / "failing-inputs/s1-rtc-items"
    found = cli.map("kmeans", folder / "items.json", "-k", 3)
    assert "A series of 5 dates from 2023-04-08 to 2023-08-30, each with vh, vv" in found.notes
    assert "Backscatter in power" in found.notes
    files = folder.glob("*/measurement/*.tiff")
    assert_same(found.codes, cli.map("kmeans", *files, "-k", 3, "--radar", "power").codes)


def test_reflectance_and_temperature_of_one_landsat_scene_are_joined(cli):
    bands, truth = products.ground()
    whole = landsat_item(folder := products.landsat(bands))
    heat = write(folder / f"{folder.name}_ST_B10.TIF", bands["red"].astype("uint16") + 40_000)
    own = {"lwir11": {"href": href(heat)}, "qa_pixel": whole["assets"]["qa_pixel"]}
    parts = whole | {"id": f"{whole['id']}_ST", "assets": own}, whole | {"id": f"{whole['id']}_SR"}
    found = cli.map("kmeans", save("items.json", *parts), "-k", 4, "--bands", "red,nir,thermal")
    assert "of 2023-06-15" in found.notes and agreement(found.codes, truth) > 0.9


def test_copernicus_is_read_from_its_free_store_and_never_by_whole_downloads(real_data):
    content = json.loads(next(real_data.glob("products-real/stac/cdse_*")).read_text("utf-8"))
    asked = content["assets"]["B04_10m"], content["properties"]
    assert choose_href(*asked, ["AWS_S3_ENDPOINT"], "Item").startswith("s3://eodata/")
    with pytest.raises(InputError, match=r"AWS_S3_ENDPOINT=eodata\.dataspace"):
        choose_href(*asked, [], "Item")


@pytest.mark.parametrize("output", [("-o", "map.tif"), ("--out-dir", "maps")])
@pytest.mark.parametrize(("failure", "saying"), [("login", "to log in"), (401, "check the login")])
def test_a_refused_login_is_tried_once_and_named(cli, output, failure, saying):
    files = season().cut()
    with serving(".", fail_every=1, failure=failure) as host:
        cli.fails("kmeans", save("items.json", *items_of(files, host)), *output, saying=saying)
        assert len({request.path for request in host.requests()} - {"/login"}) == 1
        assert len(host.requests()) < 10


@pytest.mark.parametrize("group", ["month", "season"])
def test_an_xarray_cube_that_was_grouped_in_time_is_a_series(cli, group):
    xarray, year = pytest.importorskip("xarray"), season(12)
    import rsclust

    values = np.where(year.clouds[:, None], np.nan, year.pixels).astype("float32")
    coordinates = {"time": np.array(year.days, "datetime64[ns]"), "band": ["EVI", "NDVI"]}
    cube = xarray.DataArray(values, coordinates, ("time", "band", "y", "x"))
    codes = rsclust.classify(cube.groupby(f"time.{group}").median(), rsclust.KMeans(classes=4))
    period = cli.map("kmeans", *year.whole(), "-k", 4, "--period", group).codes
    assert_same(codes.values == 0, period == 0)
    assert agreement(codes.values, period) > 0.98
