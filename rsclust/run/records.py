"""The files that go beside a map: its model, its reports and its starter table."""

import itertools
import os
from collections.abc import Generator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from rsclust.core.errors import InputError, Note
from rsclust.formats.ownership import Ownership, is_derived, sidecars_of
from rsclust.formats.publish import Publication
from rsclust.formats.raster.class_names import MODEL_TAG
from rsclust.formats.raster.file import RasterFile
from rsclust.model.file import load_model, model_id
from rsclust.report.results import as_json
from rsclust.report.statement import confusion_csv
from rsclust.report.viewer import Pictures

MODEL, TABLE, SUSPECTS = "model.json", "classes.csv", "suspects.gpkg"
MATRIX, PAGE, REPORT = "confusion.csv", "report.html", "report.json"
TRANSITIONS, SUGGESTED = "transitions.csv", "suggested.gpkg"


class Records(NamedTuple):
    """The records of one run, whose names start with `prefix`: `maps/june.` or `maps/`."""

    prefix: str

    def path(self, name: str) -> Path:
        return Path(self.prefix + name)

    def of_replaced_map(
        self, raster: Path, model: str | None, has_model: bool, ownership: Ownership
    ) -> list[Path]:
        """The records that would go on describing the earlier map at `raster`. The new one is by
        the `model` of this id, and is written with a table if it `has_model`."""
        if any(twin != raster and twin.exists() for twin in map(self.path, ("tif", "tiff"))):
            return []
        names = [SUSPECTS, MATRIX, REPORT, TRANSITIONS]
        if not (has_model or self.table_is_filled_in(ownership)):
            names.append(TABLE)
        if not has_model and self._model_is_stale(raster, model):
            names.append(MODEL)
        return [*map(self.path, names)]

    def _model_is_stale(self, raster: Path, model: str | None) -> bool:
        """A model may fit the new map too, or have been saved under this name by itself."""
        with suppress(InputError):
            if (identity := model_id(load_model(str(self.path(MODEL))))) == model:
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

    def write(self, publication: Publication, files: Any) -> Any:
        """Stage an operation's `Files` and give the report that they end with, or pass a report on."""
        if not isinstance(files, Generator):
            return files
        with closing(files):
            while True:
                try:
                    name, content = next(files)
                except StopIteration as end:
                    return end.value
                if name == SUGGESTED:
                    publication.add(self.place_for_suggestions(), content)
                else:
                    publication.write(self.path(name) if isinstance(name, str) else name, content)

    def place_for_suggestions(self) -> Path:
        """A file that has been filled in holds labels, so it keeps its name and is passed over."""
        ownership = Ownership(lambda path: False)
        for number in itertools.count(1):
            path = self.path(SUGGESTED.replace(".", f"-{number}.") if number > 1 else SUGGESTED)
            # A GIS that has the file open keeps its edits in a log, beside an index of that.
            files = (file for file in (path, *sidecars_of(path)) if not is_derived(file))
            if all(map(ownership.is_as_written, filter(os.path.lexists, files))):
                break
        return path

    def write_table(
        self, publication: Publication, content: bytes | None, identity: str
    ) -> list[Note]:
        """Stage any starter table. Returns a note if the user's table stays."""
        if content is None:
            return []
        table = self.path(TABLE)
        if not self.table_is_filled_in(publication.ownership):
            same = publication.ownership.is_recorded(table) and table.exists()
            if not (same and table.read_bytes() == content):  # A spreadsheet may hold it open.
                publication.add(table, content)
            return []
        if table.is_file() and identity.encode() in table.read_bytes():
            said = f"{table} has been filled in and was kept; it still fits this map."
            return [Note(said, "table-kept")]
        fresh = self.path(f"classes-{identity[:8]}.csv")
        if not fresh.exists() or publication.ownership.is_as_written(fresh):
            publication.add(fresh, content)
        said = f"{table} has been filled in and was kept; this model's table is {fresh}."
        return [Note(said, "table-kept")]


def report_files(report: Any, pictures: Pictures | None) -> Generator[tuple[str, Any], None, Any]:
    """The files of a map's or a batch's report, which is then returned."""
    yield REPORT, as_json(report)
    yield PAGE, report.html(pictures)
    if accuracy := getattr(report, "accuracy", None):
        yield MATRIX, confusion_csv(accuracy)
    if transitions := getattr(report, "transitions", None):
        yield TRANSITIONS, transitions.csv()
    return report
