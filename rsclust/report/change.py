"""The report of `change`, and the sizes of change: in all, and from each class to each."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct

from rsclust.accuracy.matching import StatementClass
from rsclust.core.legend import CHANGE
from rsclust.report import html
from rsclust.report.html import Section
from rsclust.report.maps import ClassRecord, class_table, map_section, size_text
from rsclust.report.results import MapReport
from rsclust.report.text import (
    WIDEST_MATRIX,
    Rows,
    csv_text,
    left_out_lines,
    percent,
    printable,
    quoted,
    shortened,
    table,
)
from rsclust.report.viewer import Pictures

_LONGEST_NAME = 20


class ChangedArea(Struct):
    """`share` is of the ground that was compared."""

    pixels: int
    share: float | None
    area_ha: float | None


class Grades(Struct):
    """A further table of areas, such as a burn's by severity."""

    title: str
    classes: list[ClassRecord]

    def lines(self) -> list[str]:
        return ["", self.title, class_table(self.classes)]

    def sections(self) -> list[Section]:
        return [(self.title, map_section(self.classes, None)[1])]


class Transitions(Struct, kw_only=True):
    """Lists follow `classes`. Matrices have a row for each class before and a column for each
    after; `codes` are those of the change map. Hectares are None without georeferencing."""

    classes: list[StatementClass]
    hectares: list[list[float]] | None
    pixels: list[list[int]]
    codes: list[list[int]]
    gain_ha: list[float] | None = None
    loss_ha: list[float] | None = None
    net_ha: list[float] | None = None

    def _sizes(self) -> tuple[np.ndarray, str]:
        """The matrix and its unit."""
        if self.hectares is None:
            return np.array(self.pixels), "pixels"
        return np.array(self.hectares), "hectares"

    def _rows(self, corner: str, names: Sequence[str]) -> Rows:
        rows = zip(names, self._sizes()[0].tolist(), strict=True)
        return [[corner, *names], *([name, *map(_shown, row)] for name, row in rows)]

    def _balance_rows(self) -> Rows:
        totals = balance(self._sizes()[0])
        columns = [
            [_shown(x, "+" * (name == "net")) for x in sums.tolist()]
            for name, sums in totals.items()
        ]
        rows = zip((entry.name for entry in self.classes), *columns, strict=True)
        return [["Class", *map(str.capitalize, totals)], *map(list, rows)]

    def lines(self) -> list[str]:
        names = [shortened(entry.name, _LONGEST_NAME) for entry in self.classes]
        matrix, unit = table(self._rows("", names)), self._sizes()[1]
        if len(matrix.partition("\n")[0]) > WIDEST_MATRIX:
            matrix = "The matrix is too wide here; see transitions.csv or the report."
        return [
            *("", f"Transitions in {unit} (rows: before, columns: after)", matrix),
            *("", f"Gains and losses in {unit}", table(self._balance_rows())),
        ]

    def sections(self) -> list[Section]:
        sizes, unit = self._sizes()
        names, codes = [c.name for c in self.classes], [c.code for c in self.classes]
        matrix = []
        if len(names) <= html.MOST_MATRIX_CLASSES:  # The map's legend lists them in any case.
            matrix = [html.matrix(("Before", "After"), names, codes, sizes, _shown)]
        return [
            (f"Gains and losses in {unit}", [html.table(self._balance_rows(), left=1)]),
            (f"Transitions in {unit}", matrix),
        ]

    def csv(self) -> str:
        """The matrix, with each class's totals to its right."""
        sizes, unit = self._sizes()
        names, totals = [entry.name for entry in self.classes], balance(sizes)
        rows = zip(names, np.column_stack([sizes, *totals.values()]).tolist(), strict=True)
        head = [f"{unit} before (rows) / after (columns)", *names, *totals]
        return csv_text([head, *([name, *cells] for name, cells in rows)])


class ChangeReport(MapReport, kw_only=True):
    """The report of one map that `change` wrote.

    Attributes:
        map: The path of the change map.
        dates: The names of the two inputs.
        change: The ground that changed: its `pixels`, `area_ha`, and `share` of what was compared.
        unchanged: The codes that do not count as change.
        transitions: For two class maps, the `hectares` and `pixels` from each class (rows) to each
            (columns), with `gain_ha`, `loss_ha` and `net_ha`.
        grades: A further table of areas, such as that of burn severity, with its `title` and
            `classes`.
        figures: The method's own figures, such as its threshold.
        left_out, left_out_ha: The pixels and hectares that were not compared, by reason.
    """

    format: str = "rsclust-change-report"
    map: str
    dates: str
    figures: dict[str, Any] = {}
    change: ChangedArea
    unchanged: list[int] = []
    transitions: Transitions | None = None
    grades: Grades | None = None
    left_out: dict[str, int] = {}
    left_out_ha: dict[str, float] = {}

    def text(self) -> str:
        lines = [
            printable(f"{self.map}: change from {self.dates} by {self.method}"),
            f"Changed: {self._changed()}",
            *(f"{name}: {value}" for name, value in figure_rows(self.figures)),
            *left_out_lines(self.left_out),
            "",
            class_table(listed_classes(self.classes, self.transitions), self.unmapped_ha),
        ]
        more = self.transitions or self.grades
        return "\n".join(lines + (more.lines() if more else []))

    def html(self, pictures: Pictures | None = None) -> str:
        classes = listed_classes(self.classes, self.transitions)
        sections = [
            map_section(classes, pictures, self.unmapped_ha, self.left_out),
            html.cautions(self.notes),
            *(more.sections() if (more := self.transitions or self.grades) else []),
        ]
        details: list[Section] = [
            html.remarks(self.notes),
            method_section(self.method, self.figures),
            ("Repeat this run", [("command", self.command)]),
        ]
        layers = pictures.layers[:2] if pictures else ()
        dates = " to ".join(layer.source for layer in layers) or self.dates
        answer = change_answer(self.classes, self.unchanged, self.figures, self.grades)
        return html.page(Path(self.map).name, f"Change from {dates}", [], sections, answer, details)

    def _changed(self) -> str:
        return (
            f"{size_text(self.change.pixels, self.change.area_ha)} ({percent(self.change.share)})"
        )


def change_answer(
    classes: Sequence[ClassRecord],
    unchanged: Collection[int],
    figures: Mapping[str, Any],
    grades: Grades | None,
) -> list[str]:
    """How much ground was mapped as changed, and what most of it is."""
    change = changed_area(classes, unchanged)
    if not change.pixels:
        return ["No change was mapped."]
    kinds = [entry for entry in classes if entry.pixels and entry.code not in unchanged]
    what = "change"
    if index := figures.get("index", "").partition("=")[0].upper():
        what = f"a change in the {'burn ' * bool(grades)}index {index}"
    size = f"{size_text(change.pixels, change.area_ha)} ({percent(change.share)} of the ground)"
    said = [f"The map shows {what} on {size}."]
    if grades and (burnt := [entry for entry in grades.classes if entry.pixels]):
        area = changed_area(burnt, ())
        fell = f"It fell, as it does after a fire, on {size_text(area.pixels, area.area_ha)}"
        said.append(f"{fell}, where the commonest severity is {_largest(burnt)}.")
    elif kinds[1:]:
        said.append(f"The largest part is {_largest(kinds)}.")
    elif kinds[0].name != CHANGE:
        said.append(f"All of it is {quoted(kinds[0].name)}.")
    return said


def _largest(classes: Sequence[ClassRecord]) -> str:
    found = max(classes, key=lambda entry: entry.pixels)
    return f"{quoted(found.name)}, with {size_text(found.pixels, found.area_ha)}"


def method_section(method: str, figures: Mapping[str, Any]) -> Section:
    named = {key.replace("converged", "fit_settled"): value for key, value in figures.items()}
    return "Method", [("facts", figure_rows({"name": method} | named))]


def figure_rows(figures: Mapping[str, Any]) -> Rows:
    return [[key.replace("_", " ").capitalize(), _figure(x)] for key, x in figures.items()]


def changed_area(classes: Sequence[ClassRecord], unchanged: Collection[int]) -> ChangedArea:
    changed = [entry for entry in classes if entry.code not in unchanged]
    pixels, total = (sum(entry.pixels for entry in part) for part in (changed, classes))
    known = all(entry.area_ha is not None for entry in classes)
    area = round(sum(entry.area_ha or 0.0 for entry in changed), 6) if known else None
    return ChangedArea(pixels, pixels / total if total else None, area)


def listed_classes(
    classes: Sequence[ClassRecord], transitions: Transitions | None
) -> list[ClassRecord]:
    """Of all possible transitions, those that occur, largest first."""
    found = sorted((entry for entry in classes if entry.pixels), key=lambda entry: -entry.pixels)
    return found if transitions else list(classes)


def balance(sizes: np.ndarray) -> dict[str, np.ndarray]:
    """Each class's totals, from the matrix."""
    moved = sizes - np.diag(np.diag(sizes))
    loss, gain = moved.sum(axis=1), moved.sum(axis=0)
    totals = {"before": sizes.sum(axis=1), "loss": loss, "gain": gain, "net": gain - loss}
    return {name: sums.round(6) for name, sums in (totals | {"after": sizes.sum(axis=0)}).items()}


def _figure(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(_figure, value))
    if isinstance(value, float):
        return format(value, ",.4g" if abs(value) < 1000 else ",.0f")
    return str(value)


def _shown(size: float, sign: str = "") -> str:
    return format(size, f"{sign * bool(size)},{'.2f' if isinstance(size, float) else ''}")
