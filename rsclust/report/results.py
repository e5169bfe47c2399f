"""Any command's result as a terminal shows it."""

from typing import Any, NamedTuple

from rsclust.accuracy.statement import Statement
from rsclust.report.accuracy_text import statement_text
from rsclust.report.batch import BatchReport, batch_summary
from rsclust.report.comparison import Comparison, comparison_text
from rsclust.report.run import EditReport, RunReport
from rsclust.report.terminal import description_text, edit_summary, run_summary

Result = RunReport | BatchReport | EditReport | Statement | Comparison | dict[str, Any]


class Shown(NamedTuple):
    """`failures` are the parts of a batch that failed while the rest was done."""

    text: str
    notes: list[str]
    failures: list[str]


def shown(result: Result) -> Shown:
    if isinstance(result, dict):
        return Shown(description_text(result | {"notes": []}), result.get("notes", []), [])
    if isinstance(result, Statement):
        return Shown(statement_text(result), result.notes, [])
    if isinstance(result, EditReport):
        return Shown(edit_summary(result), result.notes, [])
    if isinstance(result, Comparison):
        return Shown(comparison_text(result), result.notes, [])
    notes = result.notes + (result.accuracy.notes if result.accuracy else [])
    if isinstance(result, RunReport):
        accuracy = f"\n\n{statement_text(result.accuracy)}" if result.accuracy else ""
        return Shown(run_summary(result) + accuracy, notes, [])
    failures = [f"{tile.output} failed: {tile.error}" for tile in result.failed]
    return Shown(batch_summary(result), notes, failures + ([result.error] if result.error else []))
