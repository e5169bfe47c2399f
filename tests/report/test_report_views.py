"""Pages, CSV and terminal text, from records built by hand."""

import base64
import csv
import io
import re
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image
from support import rasters
from support.vectors import write_points

from rsclust.accuracy.matching import StatementClass
from rsclust.accuracy.separability import PairSeparability
from rsclust.accuracy.statement import make_statement
from rsclust.accuracy.stratified import Observations, Strata
from rsclust.core.diagnostics import Curve
from rsclust.core.errors import Note, warning
from rsclust.report.charts import curve_chart, nice_ticks
from rsclust.report.maps import ClassRecord
from rsclust.report.run import FitRecord, RunReport, SceneRecord, TrainingRecord
from rsclust.report.statement import confusion_csv, statement_text
from rsclust.report.statement_page import statement_page
from rsclust.report.text import csv_text
from rsclust.report.viewer import Layer, Pictures

NAMES = ["Forêt & prés", "<script>alert(1)</script>", "=1+1", 'Water, "deep"']
MATRIX = [[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]]


def class_names(count):
    return [*NAMES, *(f"class {code}" for code in range(5, count + 1))][:count]


def statement_of(matrix, areas=True):
    matrix = np.array(matrix)
    rows, columns = np.nonzero(matrix)
    pixels = 10_000 * np.arange(1, len(matrix) + 1)
    statement = make_statement(
        [StatementClass(code, name) for code, name in enumerate(class_names(len(matrix)), 1)],
        Observations(rows, rows, columns, matrix[rows, columns]),
        Strata(pixels, pixels / 100 if areas else None, matrix.sum(axis=1)),
    )
    return replace(
        statement,
        map="map.tif",
        reference="points.gpkg",
        mapped_pixels=pixels.tolist(),
        mapped_ha=(pixels / 100).tolist() if areas else [],
        unmapped_ha=12.5 if areas else None,
        dropped={"outside the map": 3},
        notes=["Polygons are no probability sample."],
    )


def random_matrix(count):
    random = np.random.default_rng(count)
    errors = random.integers(1, 9, (count, count)) * (random.random((count, count)) < 0.1)
    return errors + np.diag(random.integers(20, 200, count))


def report_of(count=4, bands=6):
    random = np.random.default_rng(0)
    classes = [
        ClassRecord(
            code=code,
            name=name,
            colour=f"#{code * 2654435 % 0xFFFFFF:06x}",
            pixels=10_000 * code,
            share=2 * code / (count * (count + 1)),
            area_ha=100.0 * code,
            mean=random.uniform(0, 4000, bands).tolist(),
        )
        for code, name in enumerate(class_names(count), 1)
    ]
    scene = SceneRecord(
        name="scene.tif",
        height=400,
        width=400,
        crs="EPSG:32633",
        bands=[f"<b>{band}" for band in range(bands)],
        valid_pixels=sum(entry.pixels for entry in classes),
        left_out={"nodata": 1250},
    )
    curves = [
        Curve.by_pass("inertia", [9.0, 5.0, 4.5]),
        Curve("Class count", "classes", "score", [2, 3, 4, 5], [0.3, 0.4, 0.6, 0.5], chosen=4),
    ]
    return RunReport(
        version="1",
        command="rsclust kmeans 'a&b <c>.tif' -o map.tif",
        method="kmeans",
        model_id="0123abcd",
        map="map.tif",
        settings={},
        scene=scene,
        fit=FitRecord(sample_size=900, scaling="none", figures={"inertia": 4.5}, curves=curves),
        training=TrainingRecord(name="fields.shp", pixels=dict.fromkeys(NAMES, 70), dropped={}),
        classes=classes,
        unmapped_ha=12.5,
        separability=[PairSeparability(1, 2, 1.25, 1.5)],
        accuracy=statement_of(MATRIX if count == 4 else random_matrix(min(count, 300))),
        notes=["A note on <i>."],
        seconds=1.0,
    )


def pictures_of(count, shape=(60, 80)):
    codes = np.arange(shape[0] * shape[1]).reshape(shape) % (count + 3)
    return Pictures(
        codes.astype(np.uint16), [Layer("Imagery", np.full((*shape, 3), 120, np.uint8))]
    )


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts, self.links, self.rows, self.headings = [], [], [], [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]
        if tag == "tr":
            self.rows.append([])

    def handle_data(self, text):
        if text.strip() and self.tags[-1] not in ("style", "script"):
            self.texts.append(text)
            if self.tags[-1] in ("td", "th"):
                self.rows[-1].append(text)
            if self.tags[-1] == "h2":
                self.headings.append(text)

    def picture(self, place):
        return Image.open(io.BytesIO(base64.b64decode(self.links[place].split(",")[1])))


def test_page_keeps_text_as_text_and_needs_nothing_else():
    report = report_of()
    source = report.html(pictures_of(4))
    page = Page(source)
    assert {*NAMES, report.command, "<b>0", *report.notes, *report.accuracy.notes} <= {*page.texts}
    assert not {"link", "b", "i"} & {*page.tags} and page.tags.count("script") == 1
    assert [link[:15] for link in page.links] == ["data:image/png;", "data:image/jpeg"]
    assert not re.search(r"https?:|url\(|@import", source)


def test_a_page_keeps_doubts_and_leaves_out_what_only_its_maker_needs():
    notes = [
        Note("--method maps was chosen.", "method-chosen"),
        warning("a.tif was edited, and is now a.edited.tif.", "moved-aside"),
        Note("The map overrules a label; enter yes.", "labels-overruled"),
        warning("The map overrules a checked label; use `rsclust correct`.", "labels-overruled"),
        Note("Bands were matched by order; they are a, b; --bands overrides.", "bands-by-position"),
        Note("A fill value was found; it is 0.", "fill-found"),
    ]
    texts = Page(replace(report_of(), notes=notes, accuracy=None).html()).texts
    assert texts[texts.index("Cautions") + 1] == "The map overrules a checked label."
    remarks = texts[texts.index("Notes") + 1 : texts.index("Training")]
    assert remarks == ["Bands were matched by order; they are a, b.", notes[-1]]
    assert not {*notes[:3]} & {*texts}


def test_page_holds_the_figures():
    page = Page(report_of().html())
    assert ["1", NAMES[0], "10.0%", "100.00"] in page.rows
    assert ["Unmapped", "12.50"] in page.rows
    assert ["Total", "100.0%", "1,012.50"] in page.rows
    assert [NAMES[1], "0", "55", "8", "12", "75"] in page.rows
    assert {"Map (rows)", "Reference (columns)", "chosen: 4", "91.7%"} <= {*page.texts}
    assert {"Count-based accuracy", "Area-weighted accuracy"} <= {*page.headings}
    assert "Dropped labels: 3 outside the map." in page.texts


@pytest.mark.parametrize(
    ("count", "shape"),
    [(4, (1, 1)), (4, (2, 3000)), (255, (30, 30)), (256, (30, 30)), (2000, (50, 50))],
)
def test_map_picture_has_the_legends_colours(count, shape):
    report, pictures = report_of(count), pictures_of(count, shape)
    source = report.html(pictures)
    colours = {entry.code: entry.colour for entry in report.classes}
    expected = "".join(colours.get(code, "#ffffff")[1:] for code in pictures.codes.flat)
    assert Page(source).picture(0).convert("RGB").tobytes().hex() == expected
    assert len(source) < 700_000


def test_matrix_too_large_to_read_lists_its_largest_confusions():
    matrix = random_matrix(100)
    matrix[0, 69] = 5000
    page = Page(statement_page(statement_of(matrix), "rsclust assess map.tif"))
    assert page.picture(0).size == (100, 100)
    assert page.rows[-15] == [NAMES[0], "class 70", "5,000"]


def test_sections_without_data_vanish():
    report = report_of()
    classes = [replace(entry, area_ha=None, mean=None, share=None) for entry in report.classes]
    empty = {"fit": None, "training": None, "accuracy": None, "separability": [], "notes": []}
    page = Page(replace(report, classes=classes, **empty).html())
    assert page.headings == ["Classes", "Repeat this run"]
    assert "Hectares" not in page.texts


@pytest.mark.parametrize("bands", [1, 200])
def test_spectra_of_any_length(bands):
    report = report_of(bands=bands)
    report.classes[0].mean = [np.nan] * bands
    source = report.html()
    assert "Mean spectra" in Page(source).headings
    assert not re.search(r"\bnan\b", source)
    assert Page(source).tags.count("text") < 70


def test_undefined_figures_are_never_shown_as_numbers():
    statement = statement_of([[5, 1, 0], [0, 1, 0], [0, 0, 0]], areas=False)
    page = statement_page(statement, "rsclust assess map.tif")
    for text in (page, statement_text(statement), confusion_csv(statement)):
        assert not re.search(r"\b(nan|None)\b", text)
    assert ["3", "=1+1", "-", "-", "-", "-"] in Page(page).rows
    assert "Area estimates" not in page
    assert "100.0% ± ?" in page


@pytest.mark.parametrize(
    ("low", "high"),
    [(0, 0), (5, 5), (-3, 7), (145525.7, 145547.6), (1e-9, 3e-9), (0, 4e15), (0.1, 0.1 + 1e-16)],
)
def test_ticks_span_the_data_and_read_true(low, high):
    values, labels = zip(*nice_ticks(low, high), strict=True)
    assert values[0] <= low + 1e-9 * abs(low) and values[-1] >= high * (1 - 1e-9)
    assert 2 <= len(set(labels)) == len(labels) <= 9
    assert [float(label.replace(",", "")) for label in labels] == pytest.approx(
        values, rel=1e-12, abs=0
    )


def test_curve_without_values_has_no_chart():
    assert curve_chart(Curve.by_pass("score", [])) is None
    assert curve_chart(Curve.by_pass("score", [np.nan, np.inf])) is None


def read_csv(text):
    return list(csv.reader(io.StringIO(text.removeprefix("\ufeff"), newline="")))


def test_csv_defuses_formulas_and_keeps_numbers():
    formulas = ["=1+1", "+a", "-a", "@a", "\ta", " =a"]
    others = [-1.5, np.float64(0.25), np.int64(3), None, np.nan, 'a,"b"\nc', "a\r=b"]
    text = csv_text([formulas, others])
    assert read_csv(text) == [
        ["'" + cell for cell in formulas],
        ["-1.5", "0.25", "3", "", "", 'a,"b"\nc', "a\r=b"],
    ]
    assert text.isascii()
    assert csv_text([["é"]]) == "\ufeffé\n"


def test_confusion_csv_is_one_rectangle():
    rows = read_csv(confusion_csv(statement_of(MATRIX)))
    assert len({len(row) for row in rows}) == 1
    assert rows[0][:4] == ["map (rows) / reference (columns)", *NAMES[:2], "'=1+1"]
    assert [[int(cell) for cell in row[1:5]] for row in rows[1:5]] == MATRIX
    assert rows[5][:6] == ["total", "69", "56", "175", "340", "640"]
    assert float(rows[1][rows[0].index("user's accuracy (count-based)")]) == 66 / 75
    assert float({row[0]: row[1] for row in rows}["producer's accuracy (count-based)"]) == 66 / 69


def test_terminal_statement():
    statement = replace(statement_of(MATRIX), match="majority", matched={7: 1})
    statement.classes[3] = StatementClass(4, "red\x1b[31m\nline")
    text = statement_text(statement)
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert "Confusion matrix (rows: map, columns: reference)" in lines
    assert f"1 {NAMES[0]} 66 0 5 4 75" in lines
    assert {"Unmapped 12.50 12.50", "Total 1,012.50 1,012.50"} <= {*lines}
    assert f"7 = {NAMES[0]}" in " ".join(lines) and "3 outside the map" in text
    assert "\x1b" not in text and statement.notes[0] not in text


def test_unassessed_area_keeps_the_total():
    text = statement_text(statement_of([[5, 1, 0], [1, 4, 1], [0, 0, 0]]))
    assert re.search(r"Unassessed +300.00\n.*\n +Total +612.50 +612.50", text)


@pytest.mark.parametrize("count", [12, 40, 300])
def test_terminal_statement_stays_narrow(count):
    text = statement_text(statement_of(random_matrix(count)))
    assert max(map(len, text.splitlines())) <= 100
    assert ("see the CSV or JSON" in text) == (count > 20)


def test_importing_the_views_loads_no_page_libraries():
    script = "import sys, rsclust.report.batch\nassert not {'jinja2', 'PIL'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_runs_awkward_class_names_stay_text(cli, land, tmp_path):
    names = np.array(["", "forêt & pré", '"><script>alert(1)</script>', "=1+1", "水"])
    rows, columns = (axis.ravel() for axis in np.mgrid[3:72:6, 3:96:6])
    points = write_points("p.csv", rows, columns, cover=names[land.truth[rows, columns]])
    cli.map("kmeans", "scene.tif", "--training", points, "--holdout", 0.3, output="m.tif")
    assert {*rasters.class_names("m.tif").values()} == {*names[1:]}
    for table in ("m.confusion.csv", "m.classes.csv"):
        text = (tmp_path / table).read_text("utf-8")
        assert "forêt & pré" in text and text.count("=1+1") == text.count("'=1+1") > 0
    page = Page((tmp_path / "m.report.html").read_text("utf-8"))
    assert {*names[1:]} <= {*page.texts} and page.tags.count("script") == 1
