"""What every report can say for itself, and the same for results that are no `Report`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import msgspec
from msgspec import Struct

from rsclust.accuracy.statement import Statement
from rsclust.core.errors import Level, Message, Note, as_note
from rsclust.core.limits import MIB
from rsclust.core.objects import Displayed, is_frame, is_xarray
from rsclust.core.version import __version__
from rsclust.report import html
from rsclust.report.maps import ClassRecord, class_table, map_answer, map_section
from rsclust.report.statement import statement_text
from rsclust.report.text import counted, table
from rsclust.report.viewer import Pictures

_MOST_INDENTED = 8 * MIB


class Report(Displayed, Struct, kw_only=True):
    """What a command returns. Its fields, which include `notes`, and `messages` make its JSON.

    Attributes:
        notes: The notes and warnings as text. Each also has a `code`.
        messages: Every note, warning and failure as a `Message`.
    """

    def __init_subclass__(cls) -> None:
        """`help` shows only a class's own docstring, so that gets the inherited attributes too."""
        if cls.__doc__:
            inherited = (cls.__mro__[1].__doc__ or "").partition("Attributes:")[2]
            cls.__doc__ = cls.__doc__.rstrip() + inherited

    def text(self) -> str:
        """As a terminal shows it, without the notes."""
        raise NotImplementedError

    def html(self) -> str:
        """As a whole page, whose body a notebook shows."""
        raise NotImplementedError

    @property
    def messages(self) -> list[Message]:
        return messages_of(self)

    def failures(self) -> list[Note]:
        """The parts of the work that failed while the rest was done."""
        return []


class MapReport(Report, kw_only=True):
    """The report.json beside a map.

    `format` stays the first key, since the start of a file shows that rsclust wrote it.

    Attributes:
        classes: A `ClassRecord` for each class of the map.
        unmapped_ha: The hectares of the `aoi` polygons that have no class.
        warnings: The text of those notes that cast doubt on the result.
        method, command, version: The method, the command that repeats the run, and rsclust's
            version.
        format, format_version: The kind and version of the JSON file.
    """

    format: str = ""
    format_version: int = 1
    version: str = __version__
    command: str = ""
    method: str = ""
    classes: list[ClassRecord] = []
    unmapped_ha: float | None = None
    notes: list[Note] = []
    warnings: list[str] = []

    def take(self, summary: "MapReport") -> Self:
        """Fill in the figures and notes that this kind of report shares with the summary."""
        for name in {*self.__struct_fields__} & {*summary.__struct_fields__}:
            if name not in ("format", "command", "method"):
                setattr(self, name, getattr(summary, name))
        self.warnings = warnings_of(self)
        return self


class EditReport(Report, kw_only=True):
    """What `edit` or `correct` wrote, or the map that `zonal` painted.

    Attributes:
        map: The path of the new map.
        classes: A `ClassRecord` for each of its classes.
    """

    map: str
    classes: list[ClassRecord]
    notes: list[Note]

    def text(self) -> str:
        return f"{self.map}: {counted(len(self.classes), 'class')}\n\n{class_table(self.classes)}"

    def html(self, pictures: Pictures | None = None, command: str = "") -> str:
        sections = [map_section(self.classes, pictures), html.cautions(self.notes)]
        details = [html.remarks(self.notes), ("Repeat this run", [("command", command)])]
        answer = [map_answer(self.classes)]
        return html.page(Path(self.map).name, "Class map", [], sections, answer, details)


def _plain(value: Any) -> Any:
    return value[:] if isinstance(value, str) else value.tolist()


encode = msgspec.json.Encoder(enc_hook=_plain).encode


def as_json(result: Any, notices: Sequence[Note] = ()) -> str:
    """Any result and its `messages` as indented JSON, in which an undefined number is null."""
    fields = result if isinstance(result, dict) else msgspec.structs.asdict(result)
    messages = [*messages_of(result), *(notice.message for notice in notices)]
    text = encode(fields | {"messages": messages})
    # A line for each cell would make the matrices of a thousand classes several times as large.
    return (text if len(text) > _MOST_INDENTED else msgspec.json.format(text)).decode() + "\n"


def text_of(result: Any) -> str:
    if isinstance(result, dict):
        return _description_text(result | {"notes": []})
    return statement_text(result) if isinstance(result, Statement) else result.text()


def notes_of(result: Any) -> list[Note]:
    if isinstance(result, dict):
        return result.get("notes", [])
    if is_xarray(result):
        return result.encoding["notes"]
    if is_frame(result):
        return result.attrs["notes"]
    accuracy = getattr(result, "accuracy", None)
    return [*result.notes, *(accuracy.notes if accuracy else [])]


def warnings_of(result: object) -> list[str]:
    return [str(note) for note in notes_of(result) if as_note(note).level > Level.NOTE]


def failures_of(result: object) -> list[Note]:
    return result.failures() if isinstance(result, Report) else []


def messages_of(result: object) -> list[Message]:
    said = dict.fromkeys([*notes_of(result), *failures_of(result)])
    return [as_note(note).message for note in said]


def _description_text(description: Mapping[str, Any]) -> str:
    """Plain values as labelled lines, then each list of records as a table."""
    lines, tables = [], []
    for key, value in description.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            rows = [[_cell(cell) for cell in row.values()] for row in value]
            tables.append(table([[name.capitalize() for name in value[0]], *rows]))
        elif isinstance(value, list):
            lines += [[f"{key.capitalize().removesuffix('s')}:", item] for item in value]
        else:
            label = "CRS" if key == "crs" else key.replace("_", " ").capitalize()
            lines.append([f"{label}:", _cell(value)])
    return "\n\n".join([table(lines, left=2), *tables])


def _cell(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}={item}" for key, item in value.items() if item is not None)
    if value is None:
        return "-"
    return f"{value:g}" if isinstance(value, float) else str(value)
