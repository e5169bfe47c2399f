"""An accuracy statement in words and rows, for the terminal and for pages."""

import math
import textwrap
from collections.abc import Callable, Mapping, Sequence

from rsclust.accuracy.statement import Statement
from rsclust.accuracy.stratified import AreaWeighted
from rsclust.report.terminal import field_used, hectares, percent, printable, reasons, table

Rows = list[list[str]]

_WIDTH = 100
_WIDEST_MATRIX = 120
_MOST_MATRIX_CLASSES = 20
_MOST_LISTED = 40
_LONGEST_NAME = 28
CHANGE_INTERVALS = "Quote these intervals: they allow for rare change better than ± can."
_MATCHINGS = {
    "none": "map and reference classes were paired by name or code",
    "majority": "each map value took the reference class that it overlaps most",
    "one-to-one": "map values and reference classes were paired one to one for the best agreement",
}


def decimal(value: float, style: str = ".3f") -> str:
    return "-" if math.isnan(value) else format(value, style)


def _margin(half_width: float, show: Callable[[float], str]) -> str:
    if math.isnan(half_width):
        return "± ?"
    shown = show(half_width)
    # Rounding must not turn a narrow interval into certainty.
    return "± " + (
        "<" + "1".join(shown.rsplit("0", 1)) if half_width and shown == show(0) else shown
    )


def interval(share: float, half_width: float) -> str:
    return "-" if math.isnan(share) else f"{percent(share)} {_margin(half_width, percent)}"


def count_figures(statement: Statement) -> Rows:
    return [
        ["Overall accuracy", percent(statement.overall_accuracy)],
        ["Average accuracy", percent(statement.average_accuracy)],
        ["Kappa", decimal(statement.kappa)],
        ["Variance of kappa", decimal(statement.kappa_variance, ".3g")],
        *_disagreement(statement),
    ]


def weighted_figures(weighted: AreaWeighted) -> Rows:
    overall = interval(weighted.overall_accuracy, weighted.overall_accuracy_ci95)
    return [["Overall accuracy", overall], *_disagreement(weighted)]


def _disagreement(figures: Statement | AreaWeighted) -> Rows:
    return [
        ["Quantity disagreement", percent(figures.quantity_disagreement)],
        ["Allocation disagreement", percent(figures.allocation_disagreement)],
    ]


def _by_class(statement: Statement, columns: Mapping[str, Sequence[str]]) -> Rows:
    rows = zip(statement.classes, *columns.values(), strict=True)
    return [
        ["Code", "Class", *columns],
        *([str(entry.code), entry.name, *cells] for entry, *cells in rows),
    ]


def count_rows(statement: Statement) -> Rows:
    columns = {
        "User's": [*map(percent, statement.users_accuracy)],
        "Producer's": [*map(percent, statement.producers_accuracy)],
        "F1": [*map(decimal, statement.f1)],
        "IoU": [*map(decimal, statement.iou)],
    }
    return _by_class(statement, columns)


def weighted_rows(statement: Statement) -> Rows:
    found = statement.area_weighted
    columns = {
        "User's": [*map(interval, found.users_accuracy, found.users_accuracy_ci95)],
        "Producer's": [*map(interval, found.producers_accuracy, found.producers_accuracy_ci95)],
        "Share of area": [*map(interval, found.area_share, found.area_share_ci95)],
    }
    return _by_class(statement, columns)


def area_rows(statement: Statement) -> Rows:
    """Mapped and estimated hectares, ending in their totals. No rows where areas are unknown."""
    weighted, unmapped = statement.area_weighted, statement.unmapped_ha
    if math.isnan(weighted.unassessed_ha):
        return []
    mapped = statement.mapped_ha or [math.nan] * len(statement.classes)
    columns = {
        "Mapped ha": [*map(hectares, mapped)],
        "Estimated ha": [*map(hectares, weighted.area_ha)],
        "95% interval": [_margin(width, hectares) for width in weighted.area_ha_ci95],
    }
    rows = _by_class(statement, columns)
    estimated = statement.basis != "patches"
    if weighted.unassessed_ha and estimated:
        rows.append(["", "Unassessed", "", hectares(weighted.unassessed_ha), ""])
    if unmapped is not None:
        rows.append(["", "Unmapped", hectares(unmapped), hectares(unmapped), ""])
    totals = sum(mapped), sum(weighted.area_ha) + weighted.unassessed_ha
    rows.append(["", "Total", *(hectares(total + (unmapped or 0)) for total in totals), ""])
    return rows if estimated else [row[:3] for row in rows]


def change_rows(statement: Statement) -> Rows:
    if (change := statement.change) is None:
        return []
    named = change.titled()
    if math.isnan(change.total.area_ha):
        shares = ([n, *map(percent, (e.share, e.low_share, e.high_share))] for n, e in named)
        return [["", "Estimated share", "95% from", "to"], *shares]
    areas = ([n, *map(hectares, (e.mapped_ha, e.area_ha, e.low_ha, e.high_ha))] for n, e in named)
    return [["", "Mapped ha", "Estimated ha", "95% from", "to"], *areas]


def matching_sentence(statement: Statement) -> str:
    names = {entry.code: entry.name for entry in statement.classes}
    pairs = [f"{value} = {names[code]}" for value, code in statement.matched.items()]
    if len(pairs) > _MOST_LISTED:
        pairs[_MOST_LISTED:] = [f"and {len(pairs) - _MOST_LISTED} more"]
    listed = f" ({', '.join(pairs)})" if pairs else ""
    return f"Matching: {_MATCHINGS.get(statement.match, statement.match)}{listed}."


def in_other_words(statement: Statement, word: str) -> str:
    """The figures under the name that a method's paper gives accuracy."""
    pairs = zip(statement.classes, statement.producers_accuracy, strict=True)
    individual = ", ".join(f"{entry.name} {percent(share)}" for entry, share in pairs)
    return (
        f"Overall {word} (overall accuracy) is {percent(statement.overall_accuracy)}, average "
        f"{word} (average accuracy) {percent(statement.average_accuracy)}, and individual "
        f"{word} (producer's accuracy) {individual}."
    )


def statement_text(statement: Statement) -> str:
    names = f"{statement.map or 'Map'} against {statement.reference or 'the reference'}"
    opening = [
        printable(f"{names}{field_used(statement.reference_field)}: {statement.samples:,} samples"),
        textwrap.fill(printable(matching_sentence(statement)), _WIDTH),
    ]
    if dropped := reasons(statement.dropped):
        opening.append(textwrap.fill(printable(f"Dropped labels: {dropped}"), _WIDTH))
    classes = len(statement.classes)
    parts = [
        "\n".join(opening),
        _matrix(statement),
        "Count-based figures\n" + table(count_figures(statement)),
        _class_table(count_rows(statement), classes),
    ]
    if statement.basis != "patches":
        reach = "from a census" if statement.basis == "census" else "with 95% intervals"
        parts += [
            f"Area-weighted figures, {reach}\n" + table(weighted_figures(statement.area_weighted)),
            _class_table(weighted_rows(statement), classes),
        ]
    if areas := area_rows(statement):
        parts.append("Areas\n" + _class_table(areas, classes))
    if rows := change_rows(statement):
        shown = [[shortened(name, 2 * _LONGEST_NAME), *cells] for name, *cells in rows]
        parts.append(f"Area of change\n{CHANGE_INTERVALS}\n{table(shown[: 1 + _MOST_LISTED])}")
        parts[-1] += f"\n... and {more} more" if (more := len(rows) - 1 - _MOST_LISTED) > 0 else ""
    return "\n\n".join(parts)


def shortened(name: str, length: int) -> str:
    return name if len(name) <= length else name[: length - 3] + "..."


def _class_table(rows: Rows, classes: int) -> str:
    shown = [[code, shortened(name, _LONGEST_NAME), *cells] for code, name, *cells in rows]
    if classes > _MOST_LISTED:
        more = ["", f"... and {classes - _MOST_LISTED} more", *[""] * (len(rows[0]) - 2)]
        shown[1 + _MOST_LISTED : 1 + classes] = [more]
    return table(shown, left=2)


def _matrix(statement: Statement) -> str:
    classes = statement.classes
    if len(classes) <= _MOST_MATRIX_CLASSES:
        totals = [*map(sum, zip(*statement.matrix, strict=True)), statement.samples]
        heads = [*(entry.code for entry in classes), "Total"]
        counts = ([*row, sum(row)] for row in statement.matrix)
        numbers = table([heads, *counts, totals], left=0).splitlines()
        room = min(_LONGEST_NAME, max(12, _WIDTH - 2 - len(numbers[0])))
        labels = [" ".join(printable(f"{entry.code} {entry.name}").split()) for entry in classes]
        labels = [statement.rows.capitalize(), *(shortened(x, room) for x in labels), "Total"]
        indent = max(map(len, labels)) + 2
        if indent + len(numbers[0]) <= _WIDEST_MATRIX:
            lines = [label.ljust(indent) + row for label, row in zip(labels, numbers, strict=True)]
            title = f"Confusion matrix (rows: {statement.rows}, columns: {statement.columns})"
            return "\n".join([title, " " * indent + statement.columns.capitalize(), *lines])
    return f"The confusion matrix of {len(classes)} classes is too wide here; see the CSV or JSON."
