"""The page of a finished map: who writes it, what it shows, and its controls in a browser."""

import base64
import io
import os
import re
from pathlib import Path

import numpy as np
import pytest
import rasterio
from affine import Affine
from PIL import Image
from support.browser import opened, seen
from support.change import named_map
from support.rasters import TRANSFORM, cut_at, read, write
from support.vectors import write_csv, write_points

import rsclust
from rsclust.run import folder_picture

CODES = np.random.default_rng(0).integers(1, 5, (16, 24)).astype("uint8")
CODES[:2, :3] = 0
PALETTE = {0: (255, 255, 255), 1: (200, 0, 0), 2: (0, 120, 0), 3: (0, 0, 200), 4: (250, 240, 170)}
COLOURS = np.array(list(PALETTE.values()))
UNCHANGED = "--sieve", 1


def class_map(path="map.tif", codes=CODES, palette=PALETTE, **profile):
    return write(path, codes, nodata=0, palette=palette, **profile)


def page_of(cli, path, *options):
    cli.ok("smooth", path, *UNCHANGED, "-o", "final.tif", *options)
    return "final.report.html"


def picture(page, kind="png"):
    found = re.search(rf'data:image/{kind};base64,([^"]+)', Path(page).read_text("utf-8"))
    return np.array(Image.open(io.BytesIO(base64.b64decode(found[1]))).convert("RGB"))


def bar_metres(label):
    number, unit = label.replace(",", "").split()
    return float(number) * {"m": 1, "km": 1000}[unit]


def frame_metres(page):
    """The ground across the frame, as a reader would measure it with the bar."""
    bar, frame = page.locator(".bar:visible"), page.locator(".map .frame").bounding_box()
    return bar_metres(bar.inner_text()) * frame["width"] / bar.bounding_box()["width"]


def test_smooth_recode_and_assess_draw_the_final_map_with_its_areas(cli):
    cli.ok("smooth", class_map(), "--majority", 3, "-o", "s.tif", "--block-size", 16)
    smoothed = read("s.tif")[0]
    assert (smoothed != CODES).any() and (picture("s.report.html") == COLOURS[smoothed]).all()
    table = write_csv("t.csv", code=[1], new_colour=["#123456"])
    cli.ok("recode", "s.tif", "--table", table, "-o", "r.tif")
    assert (picture("r.report.html")[smoothed == 1] == [0x12, 0x34, 0x56]).all()
    cli.ok("assess", "s.tif", "--reference", "map.tif", "--html", "a.html")
    assert (picture("a.html") == COLOURS[smoothed]).all()
    for name in ("s.report.html", "r.report.html", "a.html"):
        text = Path(name).read_text("utf-8")
        assert re.findall("<h2>(.*)</h2>", text)[0] == "Map"
        assert f"<td>{(smoothed == 2).sum() * 0.09:,.2f}</td>" in text


def test_a_users_own_page_is_kept(cli):
    Path("final.report.html").write_text("mine")
    cli.fails("smooth", class_map(), *UNCHANGED, "-o", "final.tif", "--overwrite", saying="report")
    assert Path("final.report.html").read_text("utf-8") == "mine" and not Path("final.tif").exists()


def test_a_batch_draws_its_mosaic_also_when_resumed(cli):
    words = "smooth", "tiles", *UNCHANGED, "--out-dir", "maps", "--resume"
    class_map("tiles/a.tif", CODES[:, 10:], transform=cut_at(0, 10))
    cli.ok(*words)
    assert (picture("maps/report.html") == COLOURS[CODES[:, 10:]]).all()
    class_map("tiles/b.tif", CODES[:, :12])
    cli.ok(*words, "--imagery", write("scene.tif", np.stack([CODES] * 3)))
    assert (picture("maps/report.html") == COLOURS[CODES]).all()
    assert picture("maps/report.html", "jpeg").shape == (16, 24, 3)


@pytest.fixture
def read_back(monkeypatch):
    """The names of the maps that were opened to draw them."""
    names, load = [], folder_picture.load_map
    monkeypatch.setattr(folder_picture, "load_map", lambda p: names.append(Path(p).name) or load(p))
    return names


def test_a_mosaic_reads_back_only_older_maps_that_lie_on_new_ones(cli, read_back):
    table = write_csv("t.csv", code=[1], new_name=["one"])
    words = "recode", "tiles", "--table", table, "--out-dir", "maps", "--resume"
    expected = np.zeros_like(CODES)

    def arrives(name, left, right, codes=CODES):
        class_map(f"tiles/{name}", codes[:, left:right], transform=cut_at(0, left))
        np.copyto(expected[:, left:right], codes[:, left:right], where=expected[:, left:right] == 0)
        cli.ok(*words)
        assert (picture("maps/report.html") == COLOURS[expected[:, expected.any(axis=0)]]).all()

    arrives("a.tif", 8, 16)
    arrives("b.tif", 0, 8)
    cli.ok(*words)
    assert not read_back
    arrives("c.tif", 12, 24, CODES[::-1])
    assert read_back == ["a.tif"]
    Path("maps/report.html").unlink()
    cli.ok(*words)
    assert (picture("maps/report.html") == COLOURS[expected]).all()


def test_a_mosaic_follows_a_map_that_was_painted_over(cli):
    words = "smooth", "tiles", *UNCHANGED, "--out-dir", "maps", "--resume"
    class_map("tiles/a.tif")
    cli.ok(*words)
    with rasterio.open("maps/a.tif", "r+") as raster:
        raster.write(CODES[::-1], 1)
    cli.ok(*words)
    assert (picture("maps/report.html") == COLOURS[CODES[::-1]]).all()


def test_a_map_that_cannot_be_read_back_does_not_fail_a_batch(cli):
    words = "smooth", "tiles", *UNCHANGED, "--out-dir", "maps", "--resume"
    class_map("tiles/a.tif")
    cli.ok(*words)
    status, path = os.stat("maps/a.tif"), Path("maps/a.tif")
    path.write_bytes(bytes(status.st_size))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    Path("maps/report.html").unlink()
    cli.ok(*words)
    assert "leaves out 1 map that could not be read" in Path("maps/report.html").read_text("utf-8")


def test_a_large_mosaic_is_drawn_from_thumbnails_in_their_places(cli, read_back):
    codes = CODES.repeat(160, 0).repeat(160, 1)
    for left in 0, 1281, 2563:
        class_map(f"tiles/{left}.tif", codes[:, left : left + 1282], transform=cut_at(0, left))
    cli.ok("smooth", "tiles", *UNCHANGED, "--out-dir", "maps")
    drawn = picture("maps/report.html")
    assert drawn.shape == (1280, 1920, 3) and not read_back
    assert (drawn[40::80, 40::80] == COLOURS[CODES]).all()


@pytest.mark.parametrize("output", ["-o out/m.tif", "--out-dir out"])
def test_a_page_marks_a_bounded_number_of_labels_and_no_reference_point(cli, land, output):
    write("tiles/east.tif", land.pixels[..., 48:], transform=cut_at(0, 48))
    write("tiles/west.tif", land.pixels[..., :48])
    rows, columns = (axis.ravel() for axis in np.mgrid[0:72:2, 0:96:2])
    names = np.array(["", "a", "b", "c", "d"])[land.truth]
    points = write_points("p.csv", rows, columns, cover=names[rows, columns])
    checks = write_points("r.csv", rows + 1, columns, cover=names[rows, columns])
    scene = "tiles" if "dir" in output else "scene.tif"
    cli.ok("maxlik", scene, "--training", points, "--reference", checks, *output.split())
    text = next(Path("out").glob("*.html")).read_text("utf-8")
    marks = re.findall(r'left:([\d.]+)%;top:([\d.]+)%[^>]*"Labelled as (\w)', text)
    assert len(marks) == 400 and f"(400 of {len(rows):,})" in text
    for x, y, name in marks:
        row, column = int(float(y) * 0.72), int(float(x) * 0.96)
        assert (row % 2, column % 2, names[row, column]) == (0, 0, name)


@pytest.mark.parametrize("scale", [1, 120])
def test_imagery_is_aligned_by_its_coordinates(cli, scale):
    """The imagery has other pixels and starts elsewhere. Its bright part is the map's north-east."""
    codes = CODES.repeat(scale, 0).repeat(scale, 1)
    path = class_map(codes=codes, transform=TRANSFORM * Affine.scale(1 / scale))
    bright = np.full((3, 20, 20), 10, "uint16")
    bright[:, :6, 9:] = 900
    scene = write("secret.tif", bright, transform=cut_at(-4, -6) * Affine.scale(2))
    page = page_of(cli, path, "--imagery", scene)
    shown = picture(page, "jpeg")[..., 0] > 128
    rows, columns = np.indices(shown.shape) / np.reshape(shown.shape, (2, 1, 1))
    assert (shown == ((rows < 0.5) & (columns >= 0.5))).all()
    assert ("one pixel in 2 each way" in Path(page).read_text("utf-8")) == (scale > 1)
    assert b"secret" not in Path("final.tif").read_bytes() + Path("final.tif.aux.xml").read_bytes()


def test_imagery_may_be_a_pattern_of_band_files(cli):
    bands = np.stack([CODES, CODES[::-1], CODES[:, ::-1]]).astype("uint16")
    for number, band in enumerate(bands):
        write(f"band{number}.tif", band + 10)
    pages = []
    for scene in "band?.tif", write("scene.tif", bands + 10):
        words = "smooth", write("map.tif", CODES), *UNCHANGED, "-o", "final.tif", "--overwrite"
        cli.ok(*words, "--imagery", scene)
        pages.append(
            re.findall(r"data:image/jpeg[^\"]+", Path("final.report.html").read_text("utf-8"))
        )
    assert pages[0] == pages[1] != []


def test_imagery_that_cannot_be_shown_is_refused(cli):
    path, far = class_map(), write("far.tif", np.stack([CODES] * 3), transform=cut_at(900, 0))
    words = "smooth", path, *UNCHANGED, "-o", "final.tif", "--imagery"
    cli.fails(*words, far, saying="covers the map")
    cli.fails(*words, "absent.tif", saying="absent.tif")
    cli.fails(*words, write("bare.tif", CODES[1:], crs=None, transform=None), saying="same size")
    assert not list(Path().glob("final*"))
    cli.fails("assess", path, "--reference", path, "--imagery", far, saying="--html")
    with pytest.raises(rsclust.InputError, match="imagery"):
        rsclust.edit(path, rsclust.Smoothing(sieve=1), rsclust.Backdrop(imagery=str(far)))


@pytest.mark.parametrize("kind", ["plain", "shared colours", "many"])
def test_a_legend_row_highlights_exactly_its_class(cli, browser, kind):
    codes, palette = CODES, PALETTE
    if kind == "shared colours":
        palette = PALETTE | {2: PALETTE[1], 3: PALETTE[0]}
    elif kind == "many":
        codes = np.arange(CODES.size, dtype="uint16").reshape(CODES.shape)
        palette = {code: (code // 256, code % 256, 90) for code in range(CODES.size)}
    with opened(browser, page_of(cli, class_map(codes=codes, palette=palette))) as page:
        plain, rows = seen(page, codes.shape), page.locator(".legend tbody tr")
        assert (plain[codes > 0] == [palette[code] for code in codes[codes > 0]]).all()
        for code in (2, 3, int(codes.max())):
            rows.nth(code - 1).click()
            kept = (seen(page, codes.shape) == plain).all(axis=-1)
            assert (kept == (codes == code))[codes > 0].all()
        rows.nth(code - 1).locator("button").press("Enter")
        assert (seen(page, codes.shape) == plain).all()


def test_zoom_and_pan_by_button_key_wheel_and_drag(cli, browser):
    with opened(browser, page_of(cli, class_map())) as page:

        def shows(top, left, zoom=2):
            part = COLOURS[CODES[top : top + 16 // zoom, left : left + 24 // zoom]]
            assert frame_metres(page) == pytest.approx(24 * 30 / zoom, rel=0.01)
            # Four looks at each pixel show that it is crisp.
            assert (seen(page, (32 // zoom, 48 // zoom)) == part.repeat(2, 0).repeat(2, 1)).all()

        shows(0, 0, 1)
        page.get_by_label("Zoom in").click()
        shows(4, 6)
        for key in ["Shift+ArrowRight", "Shift+ArrowDown"] * 3:
            page.locator(".panes").press(key)
        shows(8, 12)
        box = page.locator(".panes").bounding_box()
        x, y = box["x"] + box["width"] / 4, box["y"] + 50
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x + box["width"] / 2, y)
        page.mouse.up()
        shows(8, 6)
        page.keyboard.press("0")
        shows(0, 0, 1)
        page.keyboard.down("Control")
        page.mouse.wheel(0, -100)
        page.wait_for_selector(".zoomed")
        assert frame_metres(page) == pytest.approx(720 / 1.4, rel=0.01)


def test_swipe_uncovers_the_imagery(cli, browser):
    scene = write("scene.tif", np.full((3, *CODES.shape), 7, "uint8"))
    with opened(browser, page_of(cli, class_map(), "--imagery", scene)) as page:

        def uncovers(columns):
            shown = seen(page, CODES.shape)
            assert (shown[:, :columns] < 9).all()
            assert (shown[:, columns:] == COLOURS[CODES[:, columns:]]).all()

        uncovers(0)
        page.locator("input").fill("50")
        uncovers(12)
        box = page.locator(".panes").bounding_box()
        page.locator(".handle").hover()
        page.mouse.down()
        page.mouse.move(box["x"] + 0.75 * box["width"], box["y"] + 50)
        page.mouse.up()
        uncovers(18)


def test_a_runs_coarser_imagery_lies_on_its_map(cli, browser):
    bands = np.full((3, 31, 30_001), 10, "uint8")
    bands[:, 21:] = 200
    cli.ok("kmeans", write("scene.tif", bands), "-k", 2, "-o", "m.tif")
    assert picture("m.report.html", "jpeg").shape[:2] == (16, 15_001)
    with opened(browser, "m.report.html") as page:
        for _ in range(10):
            page.locator(".panes").press("+")
        drawn, imagery = (
            page.locator(f".{name} img").bounding_box() for name in ("map", "imagery")
        )
        assert imagery["y"] == pytest.approx(drawn["y"], abs=0.1)
        assert imagery["height"] / 32 == pytest.approx(drawn["height"] / 31, rel=0.002)


# At 60 degrees a degree of longitude is 55,800 m, and one of latitude 111,412 m.
@pytest.mark.parametrize(
    ("crs", "transform", "across", "down"),
    [
        ("EPSG:4326", Affine(0.001, 0, 10, 0, -0.001, 60.008), 55.8, 111.412),
        ("EPSG:2264", Affine(100, 0, 2e6, 0, -100, 7e5), 30.48, 30.48),
        ("EPSG:3857", Affine(100, 0, 0, 0, -100, 8_400_538), 50.13, 50.04),
    ],
)
def test_the_scale_bar_is_true(cli, browser, crs, transform, across, down):
    path = page_of(cli, class_map(crs=crs, transform=transform))
    for scripts in (True, False):
        with opened(browser, path, java_script_enabled=scripts) as page:
            assert frame_metres(page) == pytest.approx(24 * across, rel=0.01)
            box = page.locator(".map img").bounding_box()
            assert box["width"] / box["height"] == pytest.approx(1.5 * across / down, rel=0.01)


def test_the_scale_bar_follows_the_latitude(cli, browser):
    path = class_map(crs="EPSG:4326", transform=Affine(5, 0, 0, 0, -5, 80))
    with opened(browser, page_of(cli, path)) as page:
        for key in ["+", *["Shift+ArrowUp"] * 3]:
            page.locator(".panes").press(key)
        assert frame_metres(page) == pytest.approx(60 * 55_800, rel=0.01)


def test_no_scale_bar_without_a_crs(cli):
    assert 'class="bar' not in Path(page_of(cli, class_map(crs=None))).read_text("utf-8")


def test_names_stay_text_and_print_shows_the_whole_map(cli, browser):
    names = {1: "</script><b>x", 2: '" onclick="alert(1)', 3: "{{ 7 }} <!--", 4: "水 & 'é'"}
    with opened(browser, page_of(cli, named_map("map.tif", CODES, names)), width=360) as page:
        assert page.locator("tr[style] td:nth-child(2)").all_inner_texts() == [*names.values()]
        policy = page.locator("meta[http-equiv]").get_attribute("content")
        assert re.fullmatch(r"default-src 'none';.* script-src 'sha256-[^' ]+'", policy)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        whole = seen(page, CODES.shape)
        page.get_by_label("Zoom in").click()
        page.get_by_label(f"Highlight {names[2]}").click()
        page.emulate_media(media="print")
        assert (seen(page, CODES.shape) == whole).all()
        assert frame_metres(page) == pytest.approx(720, rel=0.02)
        assert not page.locator(".controls").is_visible()
