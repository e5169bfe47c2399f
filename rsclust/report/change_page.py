"""The report of `change` as a page."""

from pathlib import Path

from rsclust.report import html
from rsclust.report.change import (
    ChangeReport,
    balance_rows,
    changed_words,
    figure_rows,
    listed_classes,
    shown,
    sizes_of,
)
from rsclust.report.map_page import map_section
from rsclust.report.run import Pictures
from rsclust.report.transitions import Transitions


def change_page(report: ChangeReport, pictures: Pictures | None) -> str:
    classes = listed_classes(report.classes, bool(report.transitions))
    sections: list[html.Section] = [
        map_section(classes, pictures, report.unmapped_ha, report.left_out),
        *transition_sections(report.transitions),
        ("Notes", [("notes", list(dict.fromkeys(report.notes)))]),
        ("Method", [("facts", figure_rows(report))]),
        ("Repeat this run", [("command", report.command)]),
    ]
    headline = [["Mapped as changed", changed_words(report.change)]]
    subtitle = f"Change from {report.dates} by {report.method}"
    return html.page(Path(report.map).name, subtitle, headline, sections)


def transition_sections(transitions: Transitions | None) -> list[html.Section]:
    if transitions is None:
        return []
    sizes, unit = sizes_of(transitions)
    names = [entry.name for entry in transitions.classes]
    rows = [[name, *map(shown, row)] for name, row in zip(names, sizes.tolist(), strict=True)]
    matrix = html.table([["Before (rows), after (columns)", *names], *rows], left=1)
    return [
        (f"Transitions in {unit}", [matrix]),
        (f"Gains and losses in {unit}", [html.table(balance_rows(transitions), left=1)]),
    ]
