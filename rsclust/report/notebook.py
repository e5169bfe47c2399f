"""Results as fragments of HTML for a notebook, made of the same blocks as the pages."""

import re
from functools import cache
from typing import Any

import numpy as np

from rsclust.accuracy.statement import Statement
from rsclust.core.legend import Legend
from rsclust.model.model import Model
from rsclust.report.charts import Line, line_chart
from rsclust.report.html import Element, Section, page, table
from rsclust.report.maps import map_section
from rsclust.report.results import Report
from rsclust.report.statement_page import accuracy_details, accuracy_sections, statement_page
from rsclust.report.viewer import map_picture

_SCOPE = "rsclust-result"
_MOST_SPECTRA, _LONGEST_SIDE = 40, 800


def fragment(result: Any) -> str:
    """A page's body, with styles that reach nothing outside it."""
    if isinstance(result, Report):
        whole = result.html()
    elif isinstance(result, Statement):
        whole = statement_page(result)
    else:
        whole = _model_page(result) if isinstance(result, Model) else _array_page(result)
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
        entries = (model.legend.classes[n] for n in model.cluster_classes)
        lines = [Line(c.name, c.colour, m.tolist()) for c, m in zip(entries, means, strict=False)]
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
        *accuracy_sections(accuracy),
        *accuracy_details(accuracy),
    ]
    return page("Class map", f"{array.shape[1]:,} by {array.shape[0]:,} pixels", [], sections)
