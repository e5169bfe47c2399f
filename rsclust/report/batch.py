"""The record of a batch, which is the layout of its report.json and what `--resume` goes by."""

from collections import Counter
from typing import Any, Literal

from msgspec import Struct

from rsclust.accuracy.separability import PairSeparability
from rsclust.accuracy.statement import Statement
from rsclust.accuracy.tallies import Compared
from rsclust.core.display import Displayed
from rsclust.core.grid import Grid, Transform
from rsclust.core.legend import LabelClass
from rsclust.report.change import listed_classes, transition_lines
from rsclust.report.run import ClassRecord, ClassShare, FitRecord, ModelFit, TrainingRecord
from rsclust.report.terminal import class_table, counted, fit_lines, share_lines
from rsclust.report.transitions import Transitions

FORMAT = "rsclust-batch-report"


class Sizes(Struct, kw_only=True, omit_defaults=True):
    """By class code."""

    pixels: dict[int, int] = {}
    hectares: dict[int, float] | None = None


class TileRecord(Sizes, kw_only=True):
    """What came of one scene.

    `stamp` is the state of `input`, and `fingerprint` adds its other `files` and the options.
    `versions` are those of the remote files that it rests on, by address. `shown` holds
    the sizes of what other tiles leave uncovered, and `counted` stands for those tiles and the
    reference. `earlier` describes the raster that a failed tile still has.
    """

    input: str
    output: str
    status: Literal["done", "empty", "failed", "skipped", "waiting"]
    name: str = ""
    seconds: float = 0
    error: str | None = None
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
    area_ha: float | None = None
    left_out: dict[str, int] = {}
    left_out_ha: dict[str, float] = {}
    model_fit: ModelFit | None = None
    compared: Compared | None = None
    notes: list[str] = []
    warnings: list[str] = []
    earlier: "TileRecord | None" = None

    @property
    def grid(self) -> Grid:
        return Grid(self.height, self.width, self.transform, self.crs)

    @property
    def fits_poorly(self) -> bool:
        return bool(self.model_fit and self.model_fit.poor)


class SceneLabels(Struct):
    """Packed flat positions in a grid: those trained on, and those withheld with their keys."""

    grid: Grid
    trained: bytes
    withheld: bytes


class LabelUse(Struct):
    """Which labels a fit learnt from. `digest` stands for their file."""

    digest: str
    classes: dict[int, LabelClass]
    kind: str
    features: list[int]
    scenes: list[SceneLabels]
    field: str | None = None


class BatchReport(Displayed, Struct, kw_only=True):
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
    class_shares: list[ClassShare] = []
    transitions: Transitions | None = None
    unmapped_ha: float | None = None
    left_out: dict[str, int] = {}
    left_out_ha: dict[str, float] = {}
    separability: list[PairSeparability] = []
    accuracy: Statement | None = None
    error: str | None = None
    mosaics: list[str] = []
    notes: list[str] = []
    warnings: list[str] = []
    seconds: float = 0
    tiles: list[TileRecord] = []
    memo: Any = None  # The runner's own record, for the next run.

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
    lines += fit_lines(report.left_out, report.fit, report.training)
    lines += [f"Mosaic: {name}" for name in report.mosaics]
    classes = listed_classes(report.classes, bool(report.transitions))
    lines += ["", class_table(classes, report.unmapped_ha)] if classes else []
    return "\n".join(
        lines + share_lines(report.class_shares) + transition_lines(report.transitions)
    )
