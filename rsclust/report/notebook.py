"""Results as fragments of HTML for a notebook, made of the same blocks as the pages."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from rsclust.accuracy.statement import Statement
from rsclust.core.legend import Legend
from rsclust.model.model import Model
from rsclust.report.accuracy_page import accuracy_sections, statement_page
from rsclust.report.batch import BatchReport
from rsclust.report.batch_page import batch_page
from rsclust.report.change import ChangeReport
from rsclust.report.change_page import change_page
from rsclust.report.charts import Series, line_chart
from rsclust.report.comparison import Comparison, ranking_rows
from rsclust.report.html import Element, Section, page, table
from rsclust.report.map_page import edit_page, map_picture, map_section
from rsclust.report.polygons import PolygonReport, polygon_rows
from rsclust.report.run import EditReport, RunReport
from rsclust.report.run_page import run_page
from rsclust.report.zonal import ZonalReport, zonal_rows

_SCOPE = "rsclust-result"
_MOST_ROWS, _MOST_SPECTRA, _LONGEST_SIDE = 60, 40, 800


def fragment(result: Any) -> str:
    """A page's body, with styles that reach nothing outside it."""
    whole = _PAGES.get(type(result), _array_page)(result)
    # Users' text is escaped, so these tags are the template's own.
    style = whole.partition("<style>")[2].partition("</style>")[0]
    body = whole.partition("<body>")[2].partition("<footer>")[0]
    return f'<style>{_scoped(style)}</style><div class="{_SCOPE}">{body}</div>'


@cache
def _scoped(style: str) -> str:
    def scoped(selector: str) -> str:
        own = selector in (":root", "html", "body")
        return f".{_SCOPE}" if own else f".{_SCOPE} {selector}"

    rules = re.findall(r"([^{}]+)(\{[^{}]*\})", style.partition("@page")[0])
    lines = [
        ",".join(scoped(each.strip()) for each in selectors.split(",")) + declarations
        for selectors, declarations in rules
    ]
    return "\n".join([*lines, f".{_SCOPE}{{margin:0;padding:1rem}}"])


def _legend_table(legend: Legend) -> Element:
    rows = [[str(entry.code), entry.name] for entry in legend.classes]
    return table([["Code", "Class"], *rows], colours=[entry.colour for entry in legend.classes])


def _model_page(model: Model) -> str:
    made, names = model.provenance, [band.label for band in model.recipe.spectrum]
    means, lines = model.signatures.means[:_MOST_SPECTRA], []
    if len(model.signatures.means) == len(model.cluster_codes):
        entries = (model.legend.classes[place] for place in model.cluster_classes)
        lines = [Series(c.name, c.colour, m.tolist()) for c, m in zip(entries, means, strict=False)]
    labels = "band", "mean value"
    chart = lines and line_chart("", range(len(names)), lines, labels, names=names, size=(880, 330))
    settings = [[key, str(value)] for key, value in made.settings.items() if value is not None]
    sections: list[Section] = [
        ("Classes", [_legend_table(model.legend)]),
        ("Notes", [("notes", model.notes)]),
        ("Mean spectra", [("charts", chart and [chart])]),
        ("Settings", [("facts", settings)]),
    ]
    counts = {"Classes": len(model.legend.classes), "Bands": len(names)}
    headline = [
        [key, f"{n:,}"] for key, n in (counts | {"Pixels fitted": made.sample_size}).items()
    ]
    return page(made.method, "Model", headline, sections)


def _array_page(array: Any) -> str:
    step = -(-max(array.shape) // _LONGEST_SIDE)
    classes = array.legend.classes
    codes = np.asarray(array)[::step, ::step]
    picture = map_picture(codes, classes, [entry.colour for entry in classes])
    counted, accuracy = getattr(array, "classes", None), getattr(array, "accuracy", None)
    sections: list[Section] = [
        ("Map", [("pictures", [("crisp", picture, "")])]),
        map_section(counted, None) if counted else ("Classes", [_legend_table(array.legend)]),
        ("Notes", [("notes", array.notes)]),
        *(accuracy_sections(accuracy) if accuracy else []),
    ]
    return page("Class map", f"{array.shape[1]:,} by {array.shape[0]:,} pixels", [], sections)


def _table_page(title: str, rows: Sequence[Sequence[object]], notes: list[str]) -> str:
    hidden = len(rows) - 1 - _MOST_ROWS
    shown = table([list(map(str, row)) for row in rows[: _MOST_ROWS + 1]])
    more = f"... and {hidden:,} more rows." * (hidden > 0)
    return page(title, "", [], [("Table", [shown, ("text", more)]), ("Notes", [("notes", notes)])])


_PAGES: dict[type, Callable[[Any], str]] = {
    Model: _model_page,
    Statement: lambda statement: statement_page(statement, ""),
    RunReport: lambda report: run_page(report, None),
    BatchReport: batch_page,
    ChangeReport: lambda report: change_page(report, None),
    EditReport: lambda report: edit_page(report, None, "editing", ""),
    Comparison: lambda r: _table_page(f"Methods by {r.ranked_by}", ranking_rows(r), r.notes),
    PolygonReport: lambda r: _table_page(r.output, polygon_rows(r), r.notes),
    ZonalReport: lambda r: _table_page("Class areas by zone", zonal_rows(r), r.notes),
}
