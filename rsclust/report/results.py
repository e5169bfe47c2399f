"""Any command's result as a terminal shows it."""

from typing import Any

from rsclust.accuracy.statement import Statement
from rsclust.core.errors import Caution, Reminder
from rsclust.core.objects import is_xarray
from rsclust.report.accuracy_text import statement_text
from rsclust.report.batch import BatchReport, batch_summary
from rsclust.report.change import ChangeReport, change_summary
from rsclust.report.comparison import Comparison, comparison_text
from rsclust.report.polygons import PolygonReport, polygons_summary
from rsclust.report.run import EditReport, RunReport
from rsclust.report.terminal import description_text, edit_summary, run_summary
from rsclust.report.zonal import ZonalReport, zonal_summary

_TEXTS: dict[type, Any] = {
    dict: lambda description: description_text(description | {"notes": []}),
    Statement: statement_text,
    EditReport: edit_summary,
    ChangeReport: change_summary,
    Comparison: comparison_text,
    PolygonReport: polygons_summary,
    RunReport: run_summary,
    BatchReport: batch_summary,
    ZonalReport: zonal_summary,
}


def text_of(result: Any) -> str:
    accuracy = getattr(result, "accuracy", None)
    return _TEXTS[type(result)](result) + (f"\n\n{statement_text(accuracy)}" if accuracy else "")


def notes_of(result: Any) -> list[str]:
    if isinstance(result, dict):
        return result.get("notes", [])
    if is_xarray(result):
        return result.encoding["notes"]
    accuracy = getattr(result, "accuracy", None)
    return [*result.notes, *(accuracy.notes if accuracy else [])]


def warnings_of(result: object) -> list[str]:
    return [str(note) for note in notes_of(result) if isinstance(note, Caution | Reminder)]


def failures_of(result: object) -> list[str]:
    """The parts of a batch that failed while the rest was done."""
    if not isinstance(result, BatchReport):
        return []
    failures = [f"{tile.output} failed: {tile.error}" for tile in result.failed]
    return failures + ([result.error] if result.error else [])
