"""The record of a batch, which is the layout of its report.json and what `--resume` goes by."""

from collections import Counter
from typing import Any, Literal

from msgspec import Struct

from rsclust.accuracy.statement import Statement
from rsclust.core.grid import Transform
from rsclust.core.legend import LabelClass
from rsclust.report.accuracy_text import statement_text
from rsclust.report.run import ClassRecord, FitRecord, ModelFit, TrainingRecord
from rsclust.report.terminal import class_table, counted

FORMAT = "rsclust-batch-report"


class Compared(Struct, kw_only=True):
    """A tile's share of the pooled confusion matrix: (stratum, map code, label key, count) cells."""

    name: str
    kind: str
    digest: str
    classes: dict[int, LabelClass]
    cells: list[tuple[int, int, int, int]]
    dropped: dict[str, int]
    inside: list[int]
    trained_on: int


class TileRecord(Struct, kw_only=True, omit_defaults=True):
    """`pixels` and `hectares` go by class code. `fingerprint` covers the state of `input` and its
    other `files`, and the options. `earlier` describes the raster that a failed tile still has."""

    input: str
    output: str
    status: Literal["done", "empty", "failed", "skipped", "waiting"]
    seconds: float = 0
    error: str | None = None
    fingerprint: str = ""
    files: list[str] = []
    output_bytes: int = 0
    layers: list[str] = []
    height: int = 0
    width: int = 0
    crs: str | None = None
    transform: Transform | None = None
    pixels: dict[int, int] = {}
    hectares: dict[int, float] | None = None
    left_out: dict[str, int] = {}
    model_fit: ModelFit | None = None
    compared: Compared | None = None
    notes: list[str] = []
    earlier: "TileRecord | None" = None

    @property
    def fits_poorly(self) -> bool:
        return bool(self.model_fit and self.model_fit.poor)


class Ledger(Struct):
    """The part of a report that a later run reads."""

    format: str
    identity: str
    tiles: list[TileRecord]


class BatchReport(Struct, kw_only=True):
    """`identity` is the model's id, or stands for the edit or decomposition. `written` counts the
    tiles of this run; the rest are from earlier ones."""

    format: str = FORMAT
    format_version: int = 1
    version: str
    command: str
    method: str
    folder: str
    identity: str = ""
    settings: dict[str, Any] = {}
    written: int = 0
    fit: FitRecord | None = None
    training: TrainingRecord | None = None
    classes: list[ClassRecord] = []
    accuracy: Statement | None = None
    error: str | None = None
    mosaics: list[str] = []
    notes: list[str] = []
    seconds: float = 0
    tiles: list[TileRecord] = []

    @property
    def failed(self) -> list[TileRecord]:
        return [tile for tile in self.tiles if tile.status == "failed"]

    def statuses(self) -> dict[str, int]:
        return dict(sorted(Counter(tile.status for tile in self.tiles).items()))


def batch_summary(report: BatchReport) -> str:
    states = ", ".join(f"{count:,} {state}" for state, count in report.statuses().items())
    lines = [
        f"{report.folder}: {counted(len(report.tiles), 'tile')} by {report.method} ({states}); "
        f"{report.written:,} written in {report.seconds:.1f} s"
    ]
    if report.fit:
        lines.append(f"Fitted on {report.fit.sample_size:,} pixels; scaling: {report.fit.scaling}")
    lines += [f"Mosaic: {name}" for name in report.mosaics]
    lines += ["", class_table(report.classes)] if report.classes else []
    return "\n".join(lines + (["", statement_text(report.accuracy)] if report.accuracy else []))
