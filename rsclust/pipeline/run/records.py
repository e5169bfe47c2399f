"""The files that go beside a map: its model, its reports and its starter table."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from rsclust.core.errors import InputError
from rsclust.io.vector.recode_table import starter_rows
from rsclust.io.write.model import load_model
from rsclust.io.write.publish import Publication
from rsclust.model.file import encode_model, model_id
from rsclust.model.model import Model
from rsclust.report.batch import BatchReport
from rsclust.report.run import RunReport, as_json
from rsclust.report.spreadsheet import confusion_csv, csv_text

if TYPE_CHECKING:
    from rsclust.pipeline.run.operation import Operation

MODEL, TABLE, SUSPECTS = "model.json", "classes.csv", "suspects.gpkg"
MATRIX, PAGE, REPORT = "confusion.csv", "report.html", "report.json"
TRANSITIONS = "transitions.csv"


class Records(NamedTuple):
    """The records of one run, whose names start with `prefix`: `maps/june.` or `maps/`."""

    prefix: str

    def path(self, name: str) -> Path:
        return Path(self.prefix + name)

    def targets(self, operation: "Operation") -> tuple[list[Path], list[Path]]:
        """The files that a run is sure to write, and others that an earlier one may have left.

        The model that is being applied stays as it is.
        """
        model, applied = self.path(MODEL), operation.model_path
        in_use = applied and model.exists() and model.samefile(applied)
        needed = [REPORT, PAGE, *([MODEL] if operation.has_model and not in_use else [])]
        needed += (name for name in operation.records if name not in (REPORT, PAGE))
        spare = [SUSPECTS]
        (needed if operation.assessment.wanted else spare).append(MATRIX)
        return [*map(self.path, needed)], [*map(self.path, spare)]

    def table_is_filled_in(self) -> bool:
        """Anything but the very table that the model beside it would write is the user's work."""
        table, model = self.path(TABLE), str(self.path(MODEL))
        try:
            return table.exists() and table.read_bytes() != _starter_table(load_model(model))
        except (InputError, OSError):
            return True

    def write_model(self, publication: Publication, model: Model) -> list[str]:
        """Stage the model and its starter table. Returns a note if the user's table stays."""
        publication.write(self.path(MODEL), encode_model(model))
        table = self.path(TABLE)
        if not self.table_is_filled_in():
            publication.add(table, _starter_table(model))
            return []
        if table.is_file() and model_id(model).encode() in table.read_bytes():
            return [f"{table} has been filled in and was kept; it still fits this map."]
        fresh = self.path(f"classes-{model_id(model)[:8]}.csv")
        if not fresh.exists():
            publication.add(fresh, _starter_table(model))
        return [f"{table} has been filled in and was kept; this model's table is {fresh}."]

    def write_report(
        self, publication: Publication, report: RunReport | BatchReport, page: str
    ) -> None:
        publication.write(self.path(REPORT), as_json(report))
        publication.write(self.path(PAGE), page)
        if report.accuracy:
            publication.write(self.path(MATRIX), confusion_csv(report.accuracy))


def _starter_table(model: Model) -> bytes:
    return csv_text(starter_rows(model.legend, model_id(model))).encode()
