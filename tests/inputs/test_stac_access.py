"""Which address of an asset is read, its signature, and what a remote Item may point at."""

import re
import sys
from pathlib import Path

import planetary_computer
import pytest
from support.product_checks import BANDS, OUT, assert_covers, four
from support.products import file_of, landsat
from support.rasters import read
from support.server import serving
from support.stac import landsat_item, save

from rsclust.core.errors import InputError
from rsclust.formats.raster.file import open_raster
from rsclust.formats.remote import access as stac_access
from rsclust.formats.remote.access import choose_href, resolve, signed

# These addresses are only compared, and never opened.
OPEN, LOGIN = "https://open.invalid/B4.tif", "https://landsatlook.usgs.gov/B4.tif"
PAID, EODATA = "s3://usgs-landsat/B4.tif", "s3://eodata/B04.jp2"
PAYER, ENDPOINT = ["AWS_REQUEST_PAYER"], ["AWS_S3_ENDPOINT"]


def either(first, second, **fields):
    return {"href": first, "alternate": {"other": {"href": second, **fields}}}


@pytest.mark.parametrize(
    ("asset", "settings", "chosen"),
    [
        (either(PAID, OPEN), [], OPEN),
        (either(PAID, OPEN), PAYER, OPEN),
        (either(LOGIN, PAID), [], LOGIN),
        (either(LOGIN, PAID), PAYER, PAID),
        (either(EODATA, OPEN, **{"auth:refs": ["oidc"]}), [], OPEN),
        (either(EODATA, OPEN, **{"auth:refs": ["oidc"]}), ENDPOINT, EODATA),
        (either(LOGIN, "/eodata/B04.jp2"), [], LOGIN),
        (either(LOGIN, "s3://other/B4.tif"), PAYER, LOGIN),
        ({"href": "s3://mine/B4.tif"}, [], "s3://mine/B4.tif"),
    ],
)
def test_the_choice_of_address(asset, settings, chosen):
    assert choose_href(asset, {}, settings, "It") == chosen


@pytest.mark.parametrize(
    ("asset", "properties"),
    [
        ({"href": PAID}, {}),
        ({"href": "s3://b/a", "storage:requester_pays": True}, {}),
        ({"href": "s3://b/a"}, {"storage:requester_pays": True}),
        (
            {"href": "s3://b/a", "storage:refs": ["aws"]},
            {"storage:schemes": {"aws": {"requester_pays": True}}},
        ),
    ],
)
def test_requester_pays_must_be_asked_for(asset, properties):
    with pytest.raises(InputError, match="AWS_REQUEST_PAYER=requester"):
        choose_href(asset, properties, [], "It")
    assert choose_href(asset, properties, PAYER, "It") == asset["href"]


def test_only_planetary_computer_loses_a_saved_signature():
    theirs, mine = (
        f"https://{a}.blob.core.windows.net/c/a.tif" for a in ("sentinel2l2a01", "mine")
    )
    assert resolve(f"{theirs}?sig=1", "item.json") == theirs
    assert resolve(f"{mine}?sig=1", "item.json") == f"{mine}?sig=1"
    assert resolve("./a.tif", "s3://b/c/item.json") == "s3://b/c/a.tif"


def test_the_package_is_asked_for_the_containers_token(monkeypatch):
    def token(account, container):
        fields = {"token": f"sig={account}-{container}", "msft:expiry": "2100-01-01T00:00:00Z"}
        return planetary_computer.sas.SASToken(**fields)

    monkeypatch.setattr(planetary_computer.sas, "get_token", token)
    url = "https://landsateuwest.blob.core.windows.net/landsat-c2/a.TIF"
    assert signed(url) == f"{url}?sig=landsateuwest-landsat-c2"
    assert signed(mine := url.replace("landsateuwest", "mine")) == mine


def test_relative_hrefs_count_from_the_item_and_secrets_stay_out(cli):
    content = landsat_item(landsat(BANDS))
    for asset in content["assets"].values():
        asset["href"] = f".{asset['href']}?sig=SECRET"
    save("items/one", content)
    with serving(".", needs="sig=SECRET") as host:
        url = f"http://me:SECRET@{host}/items/one?sig=SECRET"
        result = four(cli, url)
        save("search.json", content | {"links": [{"rel": "self", "href": url}]}, links=[])
        assert_covers(four(cli, "search.json").codes)
        said = result.notes + str(cli.ok("kmeans", url, "-k", 4, "--out-dir", "maps"))
        said += str(cli.ok("info", url))
        said += str(cli.fails("kmeans", url.replace("/one", "/gone"), *OUT, saying="404"))
    assert_covers(result.codes)
    assert_covers(read(f"maps/{content['id']}.tif")[0])
    assert "SECRET" not in said
    assert not [
        p for p in (*Path().glob("map?.*"), *Path("maps").iterdir()) if b"SECRET" in p.read_bytes()
    ]


@pytest.mark.parametrize(
    "form", ["{}", "file://{}", " file://{}", "/vsisubfile/0,{}", "vrt://{}", "GTIFF_DIR:1:{}"]
)
def test_a_remote_item_may_not_point_at_local_files(cli, form):
    content = landsat_item(folder := landsat(BANDS))
    content["assets"]["red"]["href"] = form.format(file_of(folder, "B4.TIF").absolute())
    save("item.json", content)
    with serving(".") as host:
        cli.fails("kmeans", f"http://{host}/item.json", *OUT, saying="is remote, but points at")


@pytest.fixture
def signing(monkeypatch):
    """The loopback server stands for Planetary Computer's storage, and the last token is current."""
    tokens = ["sig=SECRET1"]
    monkeypatch.setattr(stac_access, "PLANETARY_COMPUTER", re.compile(r"http://127\.0\.0\.1:"))
    monkeypatch.setattr(planetary_computer, "sign_url", lambda url: f"{url}?{tokens[-1]}")
    return tokens


def test_planetary_computer_is_signed_afresh(cli, signing, monkeypatch):
    with serving(".", needs="sig=SECRET1") as host:
        content = landsat_item(landsat(BANDS, level=1), host)
        content["assets"]["red"]["href"] += "?sig=EXPIRED"
        result = four(cli, save("item.json", content))
        monkeypatch.setitem(sys.modules, "planetary_computer", None)
        cli.fails("kmeans", "item.json", *OUT, saying="rsclust[stac]")
    assert_covers(result.codes)
    assert not [path for path in Path().glob("map1.*") if b"SECRET" in path.read_bytes()]


def test_an_open_file_takes_the_renewed_token(signing):
    path = file_of(landsat(BANDS), "B4.TIF")
    with serving(".") as host:
        file = open_raster(f"http://{host}/{path}")
        signing.append("sig=SECRET2")
        host.clear_log()
        assert (file.read([1], file.grid.window) == read(path)).all()
        file.close()
        assert {request.path.partition("?")[2] for request in host.requests()} == {"sig=SECRET2"}


def test_a_failure_to_sign_is_one_sentence(cli, signing, monkeypatch):
    def fail(url):
        raise ConnectionError("key=SECRET")

    monkeypatch.setattr(planetary_computer, "sign_url", fail)
    with serving(".") as host:
        save("item.json", landsat_item(landsat(BANDS), host))
        assert "SECRET" not in cli.fails("kmeans", "item.json", *OUT, saying="no token").stderr
