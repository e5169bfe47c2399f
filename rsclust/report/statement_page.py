"""An accuracy statement as a page, and as the answer and sections of a map's page."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rsclust.accuracy.change import AreaEstimate
from rsclust.accuracy.statement import Statement
from rsclust.report import html
from rsclust.report.html import Element, Section
from rsclust.report.maps import ClassRecord, map_answer, map_section
from rsclust.report.statement import (
    area_rows,
    change_rows,
    count_figures,
    count_rows,
    interval_text,
    matching_sentence,
    samples_text,
    weakest_class,
    weighted_figures,
    weighted_rows,
)
from rsclust.report.text import field_used, hectares, percent
from rsclust.report.viewer import Pictures

_MOST_CONFUSIONS = 15
_HEAT = (31, 95, 139)
_TERMS = (
    "User's accuracy is the share of a mapped class that is right, and producer's accuracy the "
    "share of a true class that the map found."
)
_TWO_AREAS = (
    "Quote the estimated hectares{}. They correct for the errors that the reference found in the "
    "map, while the mapped hectares, as in the legend, only add up its pixels."
)
_QUOTE_CHANGE = (
    "Quote the estimate{}. It corrects for the errors that the reference found in "
    "the map, while the mapped area only adds up its pixels."
)
_WHAT_TO_QUOTE = {
    "sample": _TWO_AREAS.format(" with their interval"),
    "points": _TWO_AREAS.format(" with their interval, if the reference points fell at random"),
    "census": _TWO_AREAS.format(""),
    "patches": "Quote these as mapped areas. They include the map's errors, which only a random "
    "sample of points could correct.",
}


def statement_page(
    statement: Statement,
    command: str = "",
    classes: Sequence[ClassRecord] = (),
    pictures: Pictures | None = None,
) -> str:
    """`classes` are the map's own, which the statement may have matched to others."""
    if statement.change:  # Its legend has every transition, and most never occur.
        classes = sorted((c for c in classes if c.pixels), key=lambda entry: -entry.pixels)
    drawn = map_section(classes, pictures, statement.unmapped_ha)
    sections = [change_section(statement), drawn, html.cautions(statement.notes)]
    sections += accuracy_sections(statement)
    details = [
        html.remarks(statement.notes),
        *accuracy_details(statement),
        ("Repeat this assessment", [("command", command)]),
    ]
    mapped = "" if statement.change or not classes else map_answer(classes)
    answer, title = [mapped, *accuracy_answer(statement)], Path(statement.map).name or "Map"
    return html.page(title, "Accuracy statement", [], sections, answer, details)


def accuracy_answer(statement: Statement | None) -> list[str]:
    """Any area of change, and the one accuracy that this kind of reference supports."""
    if statement is None:
        return []
    said, weighted = [], statement.area_weighted
    if statement.change and not math.isnan(statement.change.total.share):
        said.append(_change_answer(statement.change.total))
    if statement.basis == "patches" or math.isnan(weighted.overall_accuracy):
        right = percent(statement.overall_accuracy)
        return [*said, f"The map agrees with {right} of the reference ({samples_text(statement)})."]
    right, margin = percent(weighted.overall_accuracy), weighted.overall_accuracy_ci95
    if statement.basis != "census" and not math.isnan(margin):
        right = interval_text(weighted.overall_accuracy, margin).replace(" ", "\u00a0")
    ground = "the area that could be checked" if weighted.unassessed_ha > 0 else "its area"
    return [
        *said,
        f"Checked at {statement.samples:,} places, the map is right on {right} of {ground}.",
    ]


def _change_answer(total: AreaEstimate) -> str:
    if math.isnan(total.area_ha):
        size, low, high = map(percent, (total.share, total.low_share, total.high_share))
        size += " of the ground"
    else:
        size, low, high = (
            f"{hectares(x)} ha" for x in (total.area_ha, total.low_ha, total.high_ha)
        )
    bounded = not math.isnan(total.low_share) and low != high
    return f"An estimated {size} changed" + f" (95% interval: {low} to {high})" * bounded + "."


def change_section(statement: Statement | None) -> Section:
    if not (statement and (rows := change_rows(statement))):
        return "Area of change", []
    assert statement.change
    totals = rows[: len(rows) - len(statement.change.transitions)]
    advice = _QUOTE_CHANGE.format("" if statement.basis == "census" else " with its interval")
    return "Area of change", [("text", advice), html.table(totals, left=1)]


def accuracy_sections(statement: Statement | None) -> list[Section]:
    """The areas, and the accuracy that goes with the answer."""
    if statement is None:
        return []
    if statement.change:
        rows = change_rows(statement)
        each = [rows[0], *rows[len(rows) - len(statement.change.transitions) :]]
        return [("Area of each transition", [html.table(each, left=1)])]
    return _by_class(statement)


def _by_class(statement: Statement) -> list[Section]:
    areas = html.table(area_rows(statement), total=True)
    advice = "For change, quote the intervals above, which allow for rare change better than ± can."
    words = "text", areas[1] and (advice if statement.change else _WHAT_TO_QUOTE[statement.basis])
    if statement.basis == "patches":
        return [("Mapped areas", [words, areas]), _count_based(statement)]
    weighted: list[Element] = [
        (
            "text",
            f"Every sample counts by the area it stands for. {_TERMS} The 95% intervals (±) hold "
            "for a random sample; ? marks one that the labels cannot give.",
        ),
        ("facts", weighted_figures(statement.area_weighted)),
        html.table(weighted_rows(statement)),
    ]
    return [("Area estimates", [words, areas]), ("Area-weighted accuracy", weighted)]


def accuracy_details(statement: Statement | None) -> list[Section]:
    if statement is None:
        return []
    source = f" from {Path(statement.reference).name}" if statement.reference else ""
    source += field_used(statement.reference_field)
    matrix: list[Element] = [
        ("text", f"{samples_text(statement)}{source}. {matching_sentence(statement)}"),
        html.reasons_text("Dropped labels", statement.dropped),
        *_heat_map(statement),
    ]
    plain = [] if statement.basis == "patches" else [_count_based(statement)]
    return [
        *(_by_class(statement) if statement.change else []),
        *plain,
        ("Confusion matrix", matrix),
    ]


def _count_based(statement: Statement) -> Section:
    return "Count-based accuracy", [
        ("text", f"Every sample counts once. {_TERMS}"),
        ("facts", count_figures(statement)),
        html.table(count_rows(statement)),
        ("text", weakest_class(statement)),
    ]


def _heat_map(statement: Statement) -> list[Element]:
    """A table of counts or, where that would be too large to read, a picture and the top errors."""
    counts, classes = np.array(statement.matrix), statement.classes
    shading = "Darker cells hold more of their row."
    if len(classes) > html.MOST_MATRIX_CLASSES:
        palette = np.linspace((255, 255, 255), _HEAT, 256).astype(np.uint8)
        picture = html.data_uri((255 * html.heat(counts)).astype(np.uint8), "png", palette)
        caption = f"Rows: {statement.rows}. Columns: {statement.columns}. Both in order of code."
        return [("pictures", [("crisp", picture, f"{caption} {shading}")]), _confusions(statement)]
    axes = statement.rows.capitalize(), statement.columns.capitalize()
    names, codes = [entry.name for entry in classes], [entry.code for entry in classes]
    return [html.matrix(axes, names, codes, counts, "{:,}".format), ("text", shading)]


def _confusions(statement: Statement) -> Element:
    errors, names = np.array(statement.matrix), [entry.name for entry in statement.classes]
    np.fill_diagonal(errors, 0)
    rows, columns = np.nonzero(errors)
    worst = np.argsort(-errors[rows, columns], kind="stable")[:_MOST_CONFUSIONS]
    lines = [
        [names[row], names[column], f"{errors[row, column]:,}"]
        for row, column in zip(rows[worst], columns[worst], strict=True)
    ]
    return html.table([["Largest confusions: mapped as", "In the reference", "Samples"], *lines])
