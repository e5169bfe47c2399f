"""The record of `change`, which is also the layout of its report.json, as text and as CSV."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from rsclust.core.display import Displayed
from rsclust.report.accuracy_text import Rows, shortened
from rsclust.report.run import ClassRecord
from rsclust.report.spreadsheet import csv_text
from rsclust.report.terminal import class_table, hectares, percent, printable, reasons, table
from rsclust.report.transitions import ChangedArea, Transitions

_WIDEST_MATRIX = 120
_LONGEST_NAME = 20


class ChangeReport(Displayed, Struct, kw_only=True):
    """`figures` are the method's own. `left_out` counts the pixels not compared, by reason."""

    format: str = "rsclust-change-report"
    format_version: int = 1
    version: str
    command: str
    method: str
    map: str
    dates: str
    figures: dict[str, Any] = {}
    change: ChangedArea
    transitions: Transitions | None = None
    classes: list[ClassRecord]
    unmapped_ha: float | None = None
    left_out: dict[str, int] = {}
    left_out_ha: dict[str, float] = {}
    notes: list[str]
    warnings: list[str] = []


def changed_words(change: ChangedArea) -> str:
    size = (
        f"{change.pixels:,} pixels" if change.area_ha is None else f"{hectares(change.area_ha)} ha"
    )
    return f"{size} ({percent(change.share)})"


def figure_rows(report: ChangeReport) -> Rows:
    return [[name.replace("_", " ").capitalize(), _figure(x)] for name, x in report.figures.items()]


def _figure(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_figure, value))
    if isinstance(value, float):
        return format(value, ",.4g" if abs(value) < 1000 else ",.0f")
    return str(value)


def listed_classes(classes: Sequence[ClassRecord], of_transitions: bool) -> list[ClassRecord]:
    """Of all possible transitions, those that occur, largest first."""
    found = sorted((entry for entry in classes if entry.pixels), key=lambda entry: -entry.pixels)
    return found if of_transitions else list(classes)


def change_summary(report: ChangeReport) -> str:
    lines = [
        printable(f"{report.map}: change from {report.dates} by {report.method}"),
        f"Changed: {changed_words(report.change)}",
        *(f"{name}: {value}" for name, value in figure_rows(report)),
        *([f"Left out: {reasons(report.left_out)}"] if report.left_out else []),
        "",
        class_table(listed_classes(report.classes, bool(report.transitions)), report.unmapped_ha),
    ]
    return "\n".join(lines + transition_lines(report.transitions))


def sizes_of(transitions: Transitions) -> tuple[np.ndarray, str]:
    """The matrix and its unit."""
    if transitions.hectares is None:
        return np.array(transitions.pixels), "pixels"
    return np.array(transitions.hectares), "hectares"


def balance(sizes: np.ndarray) -> dict[str, np.ndarray]:
    """Each class's totals, from the matrix."""
    moved = sizes - np.diag(np.diag(sizes))
    loss, gain = moved.sum(axis=1), moved.sum(axis=0)
    totals = {"before": sizes.sum(axis=1), "loss": loss, "gain": gain, "net": gain - loss}
    return {name: sums.round(6) for name, sums in (totals | {"after": sizes.sum(axis=0)}).items()}


def shown(size: float, sign: str = "") -> str:
    return format(size, f"{sign * bool(size)},{'.2f' if isinstance(size, float) else ''}")


def balance_rows(transitions: Transitions) -> Rows:
    totals = balance(sizes_of(transitions)[0])
    columns = [
        [shown(x, "+" * (name == "net")) for x in sums.tolist()] for name, sums in totals.items()
    ]
    names = [entry.name for entry in transitions.classes]
    return [["Class", *map(str.capitalize, totals)], *map(list, zip(names, *columns, strict=True))]


def transition_lines(transitions: Transitions | None) -> list[str]:
    if transitions is None:
        return []
    sizes, unit = sizes_of(transitions)
    names = [shortened(entry.name, _LONGEST_NAME) for entry in transitions.classes]
    rows = [[name, *map(shown, row)] for name, row in zip(names, sizes.tolist(), strict=True)]
    matrix = table([["", *names], *rows])
    if len(matrix.partition("\n")[0]) > _WIDEST_MATRIX:
        matrix = "The matrix is too wide here; see transitions.csv or the report."
    return [
        *("", f"Transitions in {unit} (rows: before, columns: after)", matrix),
        *("", f"Gains and losses in {unit}", table(balance_rows(transitions))),
    ]


def transitions_csv(transitions: Transitions) -> str:
    """The matrix, with each class's totals to its right."""
    sizes, unit = sizes_of(transitions)
    names, totals = [entry.name for entry in transitions.classes], balance(sizes)
    rows = zip(names, np.column_stack([sizes, *totals.values()]).tolist(), strict=True)
    head = [f"{unit} before (rows) / after (columns)", *names, *totals]
    return csv_text([head, *([name, *cells] for name, cells in rows)])
