"""The files that go beside a map: its model, its reports and its starter table."""

import os
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from rsclust.core.errors import InputError
from rsclust.formats.ownership import Ownership
from rsclust.formats.publish import Publication
from rsclust.formats.raster.class_names import MODEL_TAG
from rsclust.formats.raster.file import RasterFile
from rsclust.model.file import encode_model, load_model, model_id
from rsclust.model.model import Model
from rsclust.report.batch import BatchReport
from rsclust.report.records import as_json
from rsclust.report.run import RunReport
from rsclust.report.statement import confusion_csv

if TYPE_CHECKING:
    from rsclust.run.operation import Operation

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

    def of_replaced_map(
        self, raster: Path, operation: "Operation", read: list[str], ownership: Ownership
    ) -> list[Path]:
        """The records that would go on describing the earlier map at `raster`."""
        if any(twin != raster and twin.exists() for twin in map(self.path, ("tif", "tiff"))):
            return []
        names = [SUSPECTS, MATRIX, REPORT, TRANSITIONS]
        if not (operation.has_model or self.table_is_filled_in(ownership)):
            names.append(TABLE)
        if not operation.has_model and self._model_is_stale(raster, operation):
            names.append(MODEL)
        used = {os.path.realpath(path) for path in read}
        return [path for path in map(self.path, names) if os.path.realpath(path) not in used]

    def _model_is_stale(self, raster: Path, operation: "Operation") -> bool:
        """A model may fit the new map too, or have been saved under this name by itself."""
        with suppress(InputError):
            identity = model_id(load_model(str(self.path(MODEL))))
            if identity == operation.layout.tags.get(MODEL_TAG):
                return False
            if self.path(REPORT).exists():
                return True
            with closing(RasterFile(str(raster))) as earlier:
                return identity == earlier.own_tags.get(MODEL_TAG)
        return False

    def table_is_filled_in(self, ownership: Ownership) -> bool:
        """A blank table without a checksum is not, so it makes way as other old files do."""
        if not os.path.lexists(table := self.path(TABLE)) or ownership.is_as_written(table):
            return False
        if ownership.is_recorded(table) or not ownership.is_ours(table):
            return True
        content = table.read_bytes()
        return content.count(b",,,,model-") != len(content.splitlines()) - 1

    def write_model(self, publication: Publication, model: Model) -> None:
        publication.write(self.path(MODEL), encode_model(model))

    def write_table(self, publication: Publication, content: bytes, identity: str) -> list[str]:
        """Stage the starter table. Returns a note if the user's table stays."""
        table = self.path(TABLE)
        if not self.table_is_filled_in(publication.ownership):
            same = publication.ownership.is_recorded(table) and table.exists()
            if not (same and table.read_bytes() == content):  # A spreadsheet may hold it open.
                publication.add(table, content)
            return []
        if table.is_file() and identity.encode() in table.read_bytes():
            return [f"{table} has been filled in and was kept; it still fits this map."]
        fresh = self.path(f"classes-{identity[:8]}.csv")
        if not fresh.exists() or publication.ownership.is_as_written(fresh):
            publication.add(fresh, content)
        return [f"{table} has been filled in and was kept; this model's table is {fresh}."]

    def write_report(
        self, publication: Publication, report: RunReport | BatchReport, page: str
    ) -> None:
        publication.write(self.path(REPORT), as_json(report))
        publication.write(self.path(PAGE), page)
        if report.accuracy:
            publication.write(self.path(MATRIX), confusion_csv(report.accuracy))
