"""Every kind of page as a client meets it: on a desk, on a phone, by keyboard and on paper."""

import re
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from support.browser import layout_faults, opened, seen
from support.pages import COMMANDS, NAMES, PLACED, make_pages
from support.rasters import class_names, read
from support.vectors import read_csv

PHONE = {"width": 390, "height": 750}
# A4 within its margins.
PAPER = {"width": 680, "height": 1009}
SHAPE = 72, 96


class Made(NamedTuple):
    folder: Path
    before: np.ndarray
    after: np.ndarray

    def name_at(self, raster, row, column):
        path = self.folder / raster
        return class_names(path)[int(read(path)[0, row, column])]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("pages")):
        return Made(folder, *make_pages())


def on_screen(page, row, column):
    box = page.locator(".map img").first.bounding_box()
    x, y = (column + 0.5) / SHAPE[1], (row + 0.5) / SHAPE[0]
    return box["x"] + x * box["width"], box["y"] + y * box["height"]


def readout(page):
    return page.locator(".readout").text_content().splitlines()


def key_colours(page):
    swatches = page.locator(".legend .key li").evaluate_all(
        "items => items.map(item => [item.textContent, item.style.getPropertyValue('--swatch')])"
    )
    return {name: list(bytes.fromhex(colour[1:])) for name, colour in swatches}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_page_is_whole_and_legible_at_any_width_and_reached_by_keyboard(made, browser, name):
    with opened(browser, made.folder / name) as page:
        assert not re.search(r"`|\bTrue\b|\bnan\b|\.\.\.", page.inner_text("body"))
        page.eval_on_selector_all("pre", "commands => commands.forEach(each => each.remove())")
        assert "--" not in page.inner_text("body")
        for width in 1280, 700, 390:
            page.set_viewport_size(PHONE | {"width": width})
            assert layout_faults(page) == []
        stops = page.locator("button, input, .panes").count()
        for _ in range(min(stops, 12)):
            page.keyboard.press("Tab")
            assert page.evaluate(FOCUS_SHOWS)
        page.emulate_media(media="print")
        page.set_viewport_size(PAPER)
        assert layout_faults(page) == []


FOCUS_SHOWS = """async () => {
    await new Promise(requestAnimationFrame);
    const focused = document.activeElement, box = focused.getBoundingClientRect();
    const found = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
    return focused !== document.body && focused.contains(found);
}"""


@pytest.mark.parametrize("name", COMMANDS)
def test_an_a4_pdf_holds_every_figure_at_full_size(made, browser, name):
    if not shutil.which("pdftotext"):
        pytest.skip("Poppler is not on PATH")
    with opened(browser, made.folder / name, **PAPER) as page:
        page.emulate_media(media="print")
        shown = page.inner_text("body").split()
        title = page.locator("h1").evaluate(
            "title => { const all = new Range(); all.selectNodeContents(title);"
            " return all.getBoundingClientRect().width }"
        )
        page.pdf(path="page.pdf", prefer_css_page_size=True)
    subprocess.run(["pdftotext", "-bbox", "page.pdf"], check=True)
    layout = Path("page.html").read_text("utf-8")
    assert re.search(r'<page width="59[45]\.\d+" height="84[12]', layout)
    words = re.findall(r'xMin="(.*?)".*xMax="(.*?)".*>(.*)</word>', layout)
    # A browser shrinks a page that is too wide. A point is 4/3 of a pixel.
    assert (float(words[0][1]) - float(words[0][0])) * 4 / 3 == pytest.approx(title, rel=0.02)
    printed = [word for *_, word in words]
    for figure in {word for word in shown if re.fullmatch(r"[\d,]+\.\d+%?", word)}:
        assert printed.count(figure) >= shown.count(figure), figure


def test_the_check_of_layout_sees_each_fault(made, browser):
    with opened(browser, made.folder / "map.report.html", **PHONE) as page:
        spoilt = "text { font-size: 10px } text.many { display: block } .listed { width: 500px }"
        page.add_style_tag(content=spoilt + " .answer { width: 30px }")
        found = {fault.partition(":")[0] for fault in layout_faults(page)}
        assert found >= {"small", "overprinted", "too wide", "off the page", "broken"}


def test_the_answer_comes_first_and_says_which_area_to_quote(made):
    def parts(name):
        text = (made.folder / name).read_text("utf-8")
        return re.search(r'"answer">(.*?)<', text)[1], re.findall("<h2>(.*)</h2>", text), text

    answer, headings, text = parts("map.report.html")
    assert answer.startswith(f"The map shows {made.before.size * 36:,.2f} ha in 12 classes")
    assert headings[:3] == ["Map", "Cautions", "Area estimates"]
    assert "Quote the estimated hectares" in text and "natural colour" in text
    changed = f"{(made.before != made.after).sum() * 36:,.2f} ha"
    assert parts("maps.report.html")[0].startswith(f"The map shows change on {changed}")
    assert f"after a fire, on {24 * 32 * 36:,.2f} ha" in parts("burn.report.html")[0]
    assert "“flooded”" in parts("flood.report.html")[0]
    answer, headings, text = parts("batch/report.html")
    assert "incomplete, as 1 of 3 tiles" in answer and headings[:2] == ["Failed tiles", "Map"]
    assert "tile_1.tif cannot be read" in text

    answer, headings, text = parts("assess.html")
    assert re.match(r"An estimated [\d,.]+ ha changed \(95% interval", answer)
    assert headings[:2] == ["Area of change", "Map"]
    labelled = {*read_csv(made.folder / "changes.csv")["class"]}
    names, codes = class_names(made.folder / "maps.tif"), read(made.folder / "maps.tif")
    occurring = labelled | {names[code] for code in np.unique(codes)}
    assert {name for name in names.values() if f">{name}<" in text} == occurring


def test_pointing_names_the_class_and_the_marks_there(made, browser):
    with opened(browser, made.folder / "map.report.html") as page:
        labels = read_csv(made.folder / "labels.csv")
        x, y = (np.array(labels[axis][:3], float) for axis in "xy")
        columns, rows = np.int64(~PLACED["transform"] * (x, y))
        for label, row, column in zip(labels["class"], rows, columns, strict=False):
            page.mouse.move(*on_screen(page, row, column))
            mapped = made.name_at("map.tif", row, column)
            assert readout(page)[:2] == [mapped, f"Labelled as {label}"]
        for kind, words in ("suspects", "Doubted"), ("suggestions", "Worth labelling"):
            box = page.locator(f".marks.{kind} i").first.bounding_box()
            page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
            assert readout(page)[-1].startswith(words)
        assert page.locator(".marks.labels i:visible").count() == len(labels["x"])
        for box in page.get_by_role("checkbox").all():
            box.uncheck()
        assert page.locator(".marks i:visible").count() == 0

        page.locator("[type=range]").press("Tab")
        assert readout(page) == [made.name_at("map.tif", 36, 48)]
        for key in ["ArrowLeft"] * 5 + ["ArrowUp"] * 4:
            page.keyboard.press(key)
        assert readout(page) == [made.name_at("map.tif", 28, 36)]


def test_a_class_is_highlighted_over_the_imagery_too(made, browser):
    with opened(browser, made.folder / "edit.report.html") as page:
        page.locator("[type=range]").fill("100")
        plain = seen(page, SHAPE)
        page.get_by_label(f"Highlight {NAMES[2]}").press("Enter")
        kept, own = (
            (seen(page, SHAPE) == plain).all(axis=-1),
            read(made.folder / "edit.tif")[0] == 3,
        )
        assert kept[own].all() and kept[~own].mean() < 0.01


def test_two_maps_show_both_dates_with_names_and_a_key(made, browser):
    with opened(browser, made.folder / "maps.report.html") as page:
        change = seen(page, SHAPE)
        page.locator("[type=range]").fill("50")
        sides = page.locator(".sides strong").all_inner_texts()
        assert sides == ["Before: before.tif", "After: after.tif"]
        colours = np.array([[0, 0, 0], *map(key_colours(page).get, NAMES)])
        expected = np.hstack([made.before[:, :48], made.after[:, 48:]])
        assert (seen(page, SHAPE) == colours[expected]).all()
        page.get_by_role("button", name="Change", exact=True).press("Enter")
        assert (seen(page, SHAPE) == change).all()


def test_a_burn_shows_both_dates_alike_where_nothing_changed_and_its_severity(made, browser):
    with opened(browser, made.folder / "burn.report.html") as page:
        page.get_by_role("button", name="Before | After").click()
        dates = []
        for key in "End", "Home":
            page.locator("[type=range]").press(key)
            dates.append(seen(page, SHAPE))
        difference, burnt = np.abs(dates[0] - dates[1]).max(axis=-1), np.s_[8:32, 8:40]
        assert difference[burnt].mean() > 50 and difference[40:].mean() < 6
        assert "near infrared as blue" in page.inner_text(".viewer")
        page.get_by_role("button", name="Severity | Change").click()
        page.mouse.move(*on_screen(page, 20, 20))
        mapped, grade = readout(page)
        assert mapped == "decrease"
        assert [*seen(page, SHAPE)[20, 20]] == key_colours(page)[grade.removeprefix("Severity: ")]


def test_on_a_phone_a_tap_names_a_class_a_pinch_zooms_the_map_and_the_page_scrolls(made, browser):
    with opened(browser, made.folder / "edit.report.html", **PHONE, has_touch=True) as page:
        page.locator(".panes").scroll_into_view_if_needed()
        page.touchscreen.tap(*on_screen(page, 20, 60))
        assert readout(page) == [made.name_at("edit.tif", 20, 60)] and layout_faults(page) == []
        x, y = on_screen(page, 36, 48)
        session = page.context.new_cdp_session(page)
        for kind, gap in ("touchStart", 30), ("touchMove", 60), ("touchMove", 90), ("touchEnd", 0):
            fingers = [{"x": x + side * gap, "y": y, "id": side + 1} for side in (-1, 1) if gap]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        drawn, frame = (page.locator(f".map {part}").bounding_box() for part in ("img", ".frame"))
        assert drawn["width"] == pytest.approx(3 * frame["width"], rel=0.02)
        assert page.evaluate("visualViewport.scale") == 1

        page.locator(".legend button").last.focus()
        for _ in NAMES[1:]:
            page.keyboard.press("Shift+Tab")
            assert page.evaluate(FOCUS_SHOWS)
        page.locator(".panes").hover()
        page.mouse.wheel(0, -3000)
        page.wait_for_function("() => scrollY === 0")
        assert page.locator(".map img").bounding_box()["width"] == drawn["width"]
