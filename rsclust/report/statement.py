"""An accuracy statement as rows of figures, for a terminal, and as CSV."""

import math
import textwrap
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from rsclust.accuracy.statement import Statement
from rsclust.accuracy.stratified import AreaWeighted
from rsclust.core.errors import Note
from rsclust.report.text import (
    MOST_ROWS,
    WIDEST_MATRIX,
    Rows,
    counted,
    csv_text,
    decimal,
    field_used,
    hectares,
    percent,
    printable,
    reasons,
    shortened,
    table,
)

_WIDTH = 100
_MOST_MATRIX_CLASSES = 20
_LONGEST_NAME = 28
CHANGE_INTERVALS = "Report these intervals. For rare change, they are more reliable than ± figures."
_MATCHINGS = {
    "none": "map and reference classes were paired by name or code",
    "majority": "each map value took the reference class that it overlaps most",
    "one-to-one": "map values and reference classes were paired one to one for the best agreement",
}

_CHANGE_COLUMNS = {
    "mapped_ha": "mapped hectares",
    "area_ha": "estimated hectares",
    "low_ha": "hectares 95% from",
    "high_ha": "hectares 95% to",
    "share": "estimated share",
    "low_share": "share 95% from",
    "high_share": "share 95% to",
}


def _margin(half_width: float, show: Callable[[float], str]) -> str:
    if math.isnan(half_width):
        return "± ?"
    shown = show(half_width)
    # Rounding must not turn a narrow interval into certainty.
    return "± " + (
        "<" + "1".join(shown.rsplit("0", 1)) if half_width and shown == show(0) else shown
    )


def interval_text(share: float, half_width: float) -> str:
    return "-" if math.isnan(share) else f"{percent(share)} {_margin(half_width, percent)}"


def polygon_interval(statement: Statement) -> Rows:
    if (found := statement.polygons) is None:
        return []
    return [["95% interval, by polygon", f"{percent(found.low)} to {percent(found.high)}"]]


def samples_text(statement: Statement) -> str:
    if statement.polygons:
        polygons = counted(statement.polygons.count, "polygon")
        return f"{counted(statement.samples, 'pixel')} in {polygons}"
    return f"{statement.samples:,} samples"


def weakest_class(statement: Statement) -> str:
    """A sentence on the labelled class of the lowest F1 and its largest confusion, if it has any."""
    counts, names = np.array(statement.matrix), [printable(c.name) for c in statement.classes]
    mapped, actual = counts.sum(axis=1), counts.sum(axis=0)
    worst = int(np.where(actual > 0, statement.f1, np.inf).argmin())
    np.fill_diagonal(counts, 0)
    missed, false, name = counts[:, worst], counts[worst], names[worst]
    if missed.max() >= max(1, false.max()):
        how = f"{percent(missed.max() / actual[worst])} of it is mapped as {names[missed.argmax()]}"
    elif false.any():
        share = percent(false.max() / mapped[worst])
        how = f"{share} of what is mapped as {name} is {names[false.argmax()]}"
    else:
        return ""
    return f"Weakest class: {name}; {how}."


def count_figures(statement: Statement) -> Rows:
    return [
        ["Overall accuracy", percent(statement.overall_accuracy)],
        *polygon_interval(statement),
        ["Average accuracy", percent(statement.average_accuracy)],
        ["Kappa", decimal(statement.kappa)],
        ["Variance of kappa", decimal(statement.kappa_variance, ".3g")],
        *_disagreement(statement),
    ]


def weighted_figures(weighted: AreaWeighted) -> Rows:
    overall = interval_text(weighted.overall_accuracy, weighted.overall_accuracy_ci95)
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
    if statement.polygons:
        columns["Polygons"] = [f"{count:,}" for count in statement.polygons.by_class]
    return _by_class(statement, columns)


def weighted_rows(statement: Statement) -> Rows:
    found = statement.area_weighted
    columns = {
        "User's": [*map(interval_text, found.users_accuracy, found.users_accuracy_ci95)],
        "Producer's": [
            *map(interval_text, found.producers_accuracy, found.producers_accuracy_ci95)
        ],
        "Share of area": [*map(interval_text, found.area_share, found.area_share_ci95)],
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
    if len(pairs) > MOST_ROWS:
        pairs[MOST_ROWS:] = [f"and {len(pairs) - MOST_ROWS} more"]
    listed = f" ({', '.join(pairs)})" if pairs else ""
    return f"Matching: {_MATCHINGS.get(statement.match, statement.match)}{listed}."


def in_other_words(statement: Statement, word: str) -> Note:
    """The figures under the name that a method's paper gives accuracy."""
    pairs = zip(statement.classes, statement.producers_accuracy, strict=True)
    individual = ", ".join(f"{entry.name} {percent(share)}" for entry, share in pairs)
    return Note(
        f"Overall {word} (overall accuracy) is {percent(statement.overall_accuracy)}, average "
        f"{word} (average accuracy) {percent(statement.average_accuracy)}, and individual "
        f"{word} (producer's accuracy) {individual}.",
        "accuracy-terms",
    )


def statement_text(statement: Statement) -> str:
    names = f"{statement.map or 'Map'} against {statement.reference or 'the reference'}"
    opening = [
        printable(f"{names}{field_used(statement.reference_field)}: {samples_text(statement)}"),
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
        *filter(None, [weakest_class(statement)]),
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
        advice = "" if statement.basis == "census" else f"{CHANGE_INTERVALS}\n"
        parts.append(f"Area of change\n{advice}{table(shown[: 1 + MOST_ROWS])}")
        parts[-1] += f"\n... and {more} more" if (more := len(rows) - 1 - MOST_ROWS) > 0 else ""
    return "\n\n".join(parts)


def _class_table(rows: Rows, classes: int) -> str:
    shown = [[code, shortened(name, _LONGEST_NAME), *cells] for code, name, *cells in rows]
    if classes > MOST_ROWS:
        more = ["", f"... and {classes - MOST_ROWS} more", *[""] * (len(rows[0]) - 2)]
        shown[1 + MOST_ROWS : 1 + classes] = [more]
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
        if indent + len(numbers[0]) <= WIDEST_MATRIX:
            lines = [label.ljust(indent) + row for label, row in zip(labels, numbers, strict=True)]
            title = f"Confusion matrix (rows: {statement.rows}, columns: {statement.columns})"
            return "\n".join([title, " " * indent + statement.columns.capitalize(), *lines])
    return f"The confusion matrix of {len(classes)} classes is too wide here; see the CSV or JSON."


def confusion_csv(statement: Statement) -> str:
    """The matrix, with the map classes' figures to its right and the reference classes' below.

    A figure for the whole map stands in the column of totals. Any area of change comes last.
    """
    weighted, names = statement.area_weighted, [entry.name for entry in statement.classes]
    right: dict[str, list[int] | list[float]] = {
        "code": [entry.code for entry in statement.classes],
        "user's accuracy (count-based)": statement.users_accuracy,
        "F1 (count-based)": statement.f1,
        "IoU (count-based)": statement.iou,
        "user's accuracy (area-weighted)": weighted.users_accuracy,
        "user's accuracy (area-weighted) 95% half-width": weighted.users_accuracy_ci95,
        "mapped pixels": statement.mapped_pixels,
        "mapped hectares": statement.mapped_ha,
    }
    below = {
        "producer's accuracy (count-based)": statement.producers_accuracy,
        "producer's accuracy (area-weighted)": weighted.producers_accuracy,
        "producer's accuracy (area-weighted) 95% half-width": weighted.producers_accuracy_ci95,
        "estimated share": weighted.area_share,
        "estimated share 95% half-width": weighted.area_share_ci95,
        "estimated hectares": weighted.area_ha,
        "estimated hectares 95% half-width": weighted.area_ha_ci95,
    }
    overall = {
        "overall accuracy (count-based)": statement.overall_accuracy,
        "kappa (count-based)": statement.kappa,
        "overall accuracy (area-weighted)": weighted.overall_accuracy,
        "overall accuracy (area-weighted) 95% half-width": weighted.overall_accuracy_ci95,
        "unassessed hectares": weighted.unassessed_ha,
        "unmapped hectares": statement.unmapped_ha,
    }
    if found := statement.polygons:
        overall["polygons"] = found.count
        overall["overall accuracy (count-based) 95% from"] = found.low
        overall["overall accuracy (count-based) 95% to"] = found.high
    right = {title: values for title, values in right.items() if values}
    corner = f"{statement.rows} (rows) / {statement.columns} (columns)"
    rows: list[list[object]] = [[corner, *names, "total", *right]]
    for name, counts, *figures in zip(names, statement.matrix, *right.values(), strict=True):
        rows.append([name, *counts, sum(counts), *figures])
    rows.append(["total", *map(sum, zip(*statement.matrix, strict=True)), statement.samples])
    rows += [[title, *values] for title, values in below.items()]
    if statement.reference_field:
        rows.append(["reference field", statement.reference_field])
    rows += [[title, *[None] * len(names), value] for title, value in overall.items()]
    if change := statement.change:
        rows.append(["area of change", *_CHANGE_COLUMNS.values()])
        rows += [[name, *(getattr(e, f) for f in _CHANGE_COLUMNS)] for name, e in change.titled()]
    width = max(map(len, rows))
    return csv_text(row + [None] * (width - len(row)) for row in rows)
