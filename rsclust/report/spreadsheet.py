"""Tables as CSV that a spreadsheet opens safely."""

import csv
import io
from collections.abc import Iterable

from rsclust.accuracy.statement import Statement

_FORMULA_STARTS = ("=", "+", "-", "@")
_CHANGE_COLUMNS = {
    "mapped_ha": "mapped hectares",
    "area_ha": "estimated hectares",
    "low_ha": "hectares 95% from",
    "high_ha": "hectares 95% to",
    "share": "estimated share",
    "low_share": "share 95% from",
    "high_share": "share 95% to",
}


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """Text stays text, numbers stay numbers, and what is undefined is empty. Lines end in LF."""
    lines = []
    for row in rows:
        line = io.StringIO()
        # The default line ending makes the writer quote cells with either kind of line break.
        csv.writer(line).writerow(map(_cell, row))
        lines.append(line.getvalue().removesuffix("\r\n") + "\n")
    text = "".join(lines)
    # Excel reads UTF-8 only after a byte order mark, which plainer readers stumble over.
    return text if text.isascii() else "\ufeff" + text


def _cell(value: object) -> object:
    if isinstance(value, str):
        runs = value.startswith(("\t", "\r")) or value.lstrip().startswith(_FORMULA_STARTS)
        return "'" + value if runs else value
    return None if value != value else value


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
