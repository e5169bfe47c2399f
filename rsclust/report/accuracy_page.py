"""An accuracy statement as sections of a page, and the page of `assess`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rsclust.accuracy.statement import Statement
from rsclust.report import accuracy_text as words
from rsclust.report.html import Element, Section, data_uri, page, reasons_text, table
from rsclust.report.map_page import map_headline, map_section
from rsclust.report.run import ClassRecord, Pictures
from rsclust.report.terminal import field_used, percent

_MOST_NAMED_COLUMNS = 8
_MOST_MATRIX_LETTERS = 230
_MOST_CONFUSIONS = 15
_HEAT = (31, 95, 139)


def statement_page(
    statement: Statement,
    command: str,
    classes: Sequence[ClassRecord] = (),
    pictures: Pictures | None = None,
) -> str:
    """`classes` are the map's own, which the statement may have matched to others."""
    headline = [*map_headline(classes), ["Samples", f"{statement.samples:,}"]]
    sections: list[Section] = [
        map_section(classes, pictures, statement.unmapped_ha),
        ("Notes", [("notes", statement.notes)]),
        *accuracy_sections(statement),
        ("Repeat this assessment", [("command", command)]),
    ]
    title = Path(statement.map).name or "Map"
    return page(title, "Accuracy statement", headline + accuracy_headline(statement), sections)


def accuracy_headline(statement: Statement) -> words.Rows:
    weighted = statement.area_weighted
    overall = words.interval(weighted.overall_accuracy, weighted.overall_accuracy_ci95)
    counted = [["Accuracy, count-based", percent(statement.overall_accuracy)]]
    return counted + [["Accuracy, area-weighted", overall]] * (statement.basis != "patches")


def accuracy_sections(statement: Statement) -> list[Section]:
    source = f" from {Path(statement.reference).name}" if statement.reference else ""
    source += field_used(statement.reference_field)
    matrix: list[Element] = [
        ("text", f"{statement.samples:,} samples{source}. {words.matching_sentence(statement)}"),
        reasons_text("Dropped labels", statement.dropped),
        *_heat_map(statement),
    ]
    counted: list[Element] = [
        (
            "text",
            "Every sample counts once. User's accuracy is the share of a mapped class that is "
            "right; producer's accuracy is the share of a reference class that the map found.",
        ),
        ("facts", words.count_figures(statement)),
        table(words.count_rows(statement)),
    ]
    weighted: list[Element] = [
        (
            "text",
            "Every sample counts by the area it stands for. The 95% intervals (±) hold for a "
            "probability sample; ? marks one that the labels cannot give.",
        ),
        ("facts", words.weighted_figures(statement.area_weighted)),
        table(words.weighted_rows(statement)),
    ]
    estimated = statement.basis != "patches"
    areas = table(words.area_rows(statement), total=True)
    change = [("text", words.CHANGE_INTERVALS), table(words.change_rows(statement), left=1)]
    return [
        ("Area of change", change if statement.change else []),
        ("Area estimates" if estimated else "Mapped areas", [areas]),
        ("Area-weighted accuracy", weighted if estimated else []),
        ("Count-based accuracy", counted),
        ("Confusion matrix", matrix),
    ]


def _heat_map(statement: Statement) -> list[Element]:
    """A table of counts or, where that would be too small to read, a picture and the top errors."""
    counts, classes = np.array(statement.matrix), statement.classes
    totals, named = counts.sum(axis=0).tolist(), len(classes) <= _MOST_NAMED_COLUMNS
    # The root keeps small confusions visible beside the diagonal.
    heat = np.sqrt(counts / np.maximum(1, counts.sum(axis=1, keepdims=True)))
    shading = "Darker cells hold more of their row."
    # Letters across the table, from which the style sheet finds a type size that fits the page.
    widest = np.maximum(totals, [entry.code for entry in classes])
    letters = round(30 + sum(12 if named else 1.2 + len(str(number)) for number in widest))
    if letters > _MOST_MATRIX_LETTERS:
        palette = np.linspace((255, 255, 255), _HEAT, 256).astype(np.uint8)
        picture = data_uri((255 * heat).astype(np.uint8), "png", palette)
        axes = f"Rows: {statement.rows}. Columns: {statement.columns}. Both in order of code."
        return [("pictures", [("crisp", picture, f"{axes} {shading}")]), _confusions(statement)]
    levels = np.ceil(heat * 8).astype(int).tolist()
    labels = [entry.name if named else f"{entry.code} {entry.name}" for entry in classes]
    matrix = {
        "axes": (statement.rows.capitalize(), statement.columns.capitalize()),
        "heads": labels if named else [entry.code for entry in classes],
        "rows": [
            (label, list(zip(shades, cells, strict=True)), sum(cells))
            for label, shades, cells in zip(labels, levels, statement.matrix, strict=True)
        ],
        "totals": [*totals, statement.samples],
        "number": "{:,}".format if named else str,
        "letters": letters,
        "style": "named" if named else "dense",
    }
    return [("matrix", matrix), ("text", shading)]


def _confusions(statement: Statement) -> Element:
    errors, names = np.array(statement.matrix), [entry.name for entry in statement.classes]
    np.fill_diagonal(errors, 0)
    rows, columns = np.nonzero(errors)
    worst = np.argsort(-errors[rows, columns], kind="stable")[:_MOST_CONFUSIONS]
    lines = [
        [names[row], names[column], f"{errors[row, column]:,}"]
        for row, column in zip(rows[worst], columns[worst], strict=True)
    ]
    return table([["Largest confusions: mapped as", "In the reference", "Samples"], *lines])
