"""The record of a batch, which is the layout of its report.json and what `--resume` goes by."""

import datetime
from collections import Counter
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from rsclust.core.errors import UNCODED, Level, Message, Note, as_note, is_warning
from rsclust.core.grid import Grid, Transform
from rsclust.core.legend import LabelClass
from rsclust.core.tallies import Compared
from rsclust.report import html
from rsclust.report.change import (
    Grades,
    Transitions,
    change_answer,
    figure_rows,
    listed_classes,
    method_section,
)
from rsclust.report.html import Element, Section
from rsclust.report.maps import class_table, map_answer, map_section
from rsclust.report.notes import without_remedy
from rsclust.report.results import notes_of
from rsclust.report.run import ModelFit, ModelReport
from rsclust.report.statement_page import accuracy_sections, change_section
from rsclust.report.text import counted, hectares, percent
from rsclust.report.viewer import Pictures

FORMAT = "rsclust-batch-report"
_MOST_TILES = 500


class Sizes(Struct, kw_only=True, omit_defaults=True):
    """By class code."""

    pixels: dict[int, int] = {}
    hectares: dict[int, float] | None = None


class TileRecord(Sizes, kw_only=True):
    """What came of one scene of a batch.

    Attributes:
        input, output: The scene's path, and the name of its map in the folder.
        name, date: The scene's name, and its date if that is known.
        status: "done", "empty", "failed", "skipped" (the input is an output of rsclust) or
            "waiting".
        error, error_code: Why the tile failed or was skipped, as text and as a code.
        pixels, hectares: The size of each class in the tile's own map, by code.
        shown: The same for the part that other tiles leave uncovered, or None if that is all.
        area_ha: The hectares of all the `aoi` polygons, if any were given.
        left_out, left_out_ha: The pixels and hectares that have no class, by reason.
        grades: The sizes in a further table, such as that of burn severity.
        figures: The threshold and the like, if `change` fitted this pair by itself.
        corrected: The pixels that `correct` changed, and the gaps that it left.
        model_fit: How well the scene fits the model.
        layers: The further rasters that were written.
        height, width, crs, transform: The map's size and place.
        notes, warnings, messages: As in a report.
        seconds: How long the tile took.
        earlier: The record of the map that a failed tile still has.
        stamp, files, versions, fingerprint: Internal: the state of the input, its other files, the
            versions of remote files by address, and a digest of these with the options.
        compared, counted: Internal: the tile's tally against the reference, and a digest of that
            reference and the overlapping tiles.
        output_bytes, output_time: Internal: the state of the map's file.
    """

    input: str
    output: str
    status: Literal["done", "empty", "failed", "skipped", "waiting"]
    name: str = ""
    date: datetime.date | None = None
    seconds: float = 0
    error: str | None = None
    error_code: str | None = None
    stamp: str = ""
    fingerprint: str = ""
    files: list[str] = []
    versions: dict[str, str] = {}
    output_bytes: int = 0
    output_time: int = 0
    layers: list[str] = []
    height: int = 0
    width: int = 0
    crs: str | None = None
    transform: Transform | None = None
    shown: Sizes | None = None
    counted: str = ""
    corrected: dict[str, int] = {}
    grades: Sizes | None = None
    figures: dict[str, Any] = {}
    area_ha: float | None = None
    left_out: dict[str, int] = {}
    left_out_ha: dict[str, float] = {}
    model_fit: ModelFit | None = None
    compared: Compared | None = None
    notes: list[Note] = []
    warnings: list[str] = []
    messages: list[Message] = []
    earlier: "TileRecord | None" = None

    def __post_init__(self) -> None:
        stored = {message.text: as_note(message) for message in self.messages}
        self.notes = [stored.get(note, note) for note in self.notes]

    def store_notes(self) -> None:
        """JSON holds `notes` as plain text, so their levels and codes are kept beside them."""
        self.warnings = [str(note) for note in self.notes if is_warning(note)]
        self.messages = [as_note(note).message for note in self.notes]

    @property
    def grid(self) -> Grid:
        return Grid(self.height, self.width, self.transform, self.crs)

    @property
    def failure(self) -> Note:
        return as_note(Message("error", self.error_code or UNCODED, self.error or ""))

    @property
    def fits_poorly(self) -> bool:
        return bool(self.model_fit and self.model_fit.poor)


class SceneLabels(Struct):
    """Packed flat positions in a grid: those trained on, and those withheld with their keys.

    `polygons` numbers the polygon of each withheld pixel, where the labels are polygons.
    """

    grid: Grid
    trained: bytes
    withheld: bytes
    polygons: bytes = b""


class LabelUse(Struct):
    """Which labels a fit learnt from. `digest` stands for their file."""

    digest: str
    classes: dict[int, LabelClass]
    kind: str
    features: list[int]
    scenes: list[SceneLabels]
    field: str | None = None


class Summary(ModelReport, kw_only=True):
    """What the tiles of any run add up to.

    Attributes:
        left_out, left_out_ha: The pixels and hectares that have no class, by reason.
        figures, unchanged, transitions, grades: For a batch of `change`, as in `ChangeReport`.
        error: Why the accuracy could not be stated, or None.
    """

    figures: dict[str, Any] = {}
    unchanged: list[int] = []
    transitions: Transitions | None = None
    grades: Grades | None = None
    left_out: dict[str, int] = {}
    left_out_ha: dict[str, float] = {}
    error: Note | None = None


class BatchReport(Summary, kw_only=True):
    """The report of a folder of maps, as its report.json holds it.

    Attributes:
        folder: The path of the folder.
        tiles: A `TileRecord` for each scene, including those of earlier runs.
        failed: Those of the tiles that failed.
        written: How many tiles this run wrote.
        mosaics, date_layers: The VRT files that join the maps, and those that join their dates.
        identity: The model's id, or a digest of the edit or decomposition.
        settings: The settings that decided the result, by name.
        seconds: How long the run took.
        memo: Internal: what the next run needs in order to resume.
    """

    format: str = FORMAT
    folder: str
    identity: str = ""
    settings: dict[str, Any] = {}
    written: int = 0
    mosaics: list[str] = []
    date_layers: list[str] = []
    seconds: float = 0
    tiles: list[TileRecord] = []
    memo: Any = None  # The runner's own record, for the next run.

    @property
    def failed(self) -> list[TileRecord]:
        return [tile for tile in self.tiles if tile.status == "failed"]

    def statuses(self) -> dict[str, int]:
        return dict(sorted(Counter(tile.status for tile in self.tiles).items()))

    def failures(self) -> list[Note]:
        tiles = [t.failure.reworded(f"{t.output} failed: {t.error}") for t in self.failed]
        return tiles + ([self.error] if self.error else [])

    def text(self) -> str:
        states = ", ".join(f"{count:,} {state}" for state, count in self.statuses().items())
        heading = (
            f"{self.folder}: {counted(len(self.tiles), 'tile')} by {self.method} ({states}); "
            f"{self.written:,} written in {self.seconds:.1f} s"
        )
        lines = [f"Mosaic: {name}" for name in self.mosaics]
        lines += [f"{name}: {value}" for name, value in figure_rows(self.figures)]
        lines += [f"Dates of its pixels: {name}" for name in self.date_layers]
        if classes := listed_classes(self.classes, self.transitions):
            lines += ["", class_table(classes, self.unmapped_ha)]
        lines += more.lines() if (more := self.transitions or self.grades) else []
        return self._text(heading, self.left_out, lines)

    def html(self, pictures: Pictures | None = None) -> str:
        failures = [_failure_text(tile) for tile in self.failed[:_MOST_TILES]]
        notes = [*notes_of(self), *([self.error.at(Level.ERROR)] if self.error else [])]
        classes = listed_classes(self.classes, self.transitions)
        sections: list[Section] = [
            ("Failed tiles", [("notes", failures)]),
            change_section(self.accuracy),
            map_section(classes, pictures, self.unmapped_ha, self.left_out),
            html.cautions(notes),
            *(more.sections() if (more := self.transitions or self.grades) else []),
            *accuracy_sections(self.accuracy),
        ]
        details: list[Section] = [
            html.remarks(notes),
            method_section(self.method, self.figures),
            *self._details(None, ("Tiles", _tiles(self.tiles))),
            ("Repeat this run", [("command", self.command)]),
        ]
        headline = [[f"Tiles {state}", f"{count:,}"] for state, count in self.statuses().items()]
        title = Path(self.folder).name or self.folder
        subtitle = f"Batch of {counted(len(self.tiles), 'tile')}"
        return html.page(title, subtitle, headline, sections, self._answer(), details)

    def _answer(self) -> list[str]:
        said = []
        if self.unchanged:
            said += change_answer(self.classes, self.unchanged, self.figures, self.grades)
        elif self.classes:
            said += [map_answer(self.classes), *self._accuracy_answer()]
        if missing := sum(tile.status in ("failed", "waiting") for tile in self.tiles):
            tiles = counted(len(self.tiles), "tile")
            said.append(f"The result is incomplete, as {missing:,} of {tiles} could not be made.")
        return said


def _failure_text(tile: TileRecord) -> str:
    name, reason = Path(tile.input).name, without_remedy(tile.error or "")
    kept = " Its earlier map was kept." * bool(tile.earlier)
    return (reason if name in reason else f"{name}: {reason}") + kept


def _tiles(tiles: list[TileRecord]) -> list[Element]:
    rows = [["Tile", "Status", "Seconds", "Pixels", "Hectares", "Outliers", "Median distance"]]
    odd_first = sorted(tiles, key=lambda tile: tile.status == "done" and not tile.fits_poorly)
    for tile in odd_first[:_MOST_TILES]:
        area = None if tile.hectares is None else sum(tile.hectares.values())
        sizes = f"{tile.seconds:.2f}", f"{sum(tile.pixels.values()):,}", hectares(area)
        fit = tile.model_fit
        figures = (percent(fit.unfamiliar_share), f"{fit.median_distance:.1f}") if fit else "--"
        status = f"{tile.status}, poor fit" if tile.fits_poorly else tile.status
        rows.append([tile.output, status, *sizes, *figures])
    more = len(tiles) > _MOST_TILES and f"The first {_MOST_TILES} are shown; report.json lists all."
    return [("text", more), html.table(rows)]
