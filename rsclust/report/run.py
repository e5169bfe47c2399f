"""The report of a classifying run, which is also the layout of MAP.report.json."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct

from rsclust.accuracy.separability import PairSeparability
from rsclust.accuracy.statement import Statement
from rsclust.core.diagnostics import CrossValidation, Diagnostics
from rsclust.report import html
from rsclust.report.charts import Chart, Line, curve_chart, line_chart, scatter_chart
from rsclust.report.html import Element, Section
from rsclust.report.maps import class_table, map_answer, map_section
from rsclust.report.progress import Replaced, held_out_lines, held_out_rows
from rsclust.report.results import MapReport, notes_of
from rsclust.report.statement import statement_text
from rsclust.report.statement_page import accuracy_answer, accuracy_details, accuracy_sections
from rsclust.report.text import (
    MOST_ROWS,
    Rows,
    counted,
    decimal,
    field_used,
    left_out_lines,
    percent,
    printable,
    reasons,
    shortened,
    table,
)
from rsclust.report.viewer import Pictures

_MOST_SPECTRA = 40
_MOST_CURVE_CHARTS = 12
_SHARES_TITLE = "Class shares at sample points on the ground that the model was fitted on:"


class SeriesRecord(Struct):
    """The names of a series' dates or periods, and their days from the first. `places` has each
    band's or index's positions among the scene's bands, one a step."""

    steps: list[str]
    days: list[int]
    places: dict[str, list[int]]


class SceneRecord(Struct, kw_only=True, omit_defaults=True):
    """`left_out` counts the pixels that have no class, by reason."""

    name: str
    height: int
    width: int
    crs: str
    bands: list[str]
    valid_pixels: int
    left_out: dict[str, int]
    series: SeriesRecord | None = None


class FitRecord(Diagnostics, kw_only=True):
    sample_size: int
    scaling: str


class ModelFit(Struct):
    """How well imagery fits a model. In the fitted data, up to 1% of pixels were unfamiliar, and the
    median distance was 1. Where the imagery is another view of the fitted ground, `check_points`
    counts those of each class code in the fit and now."""

    unfamiliar_share: float
    median_distance: float
    poor: bool
    gross: bool = False
    brightness_shift: float | None = None
    check_points: dict[int, tuple[int, int]] = {}


class ClassShare(Struct):
    """A class's share of the same check points in the fit and in this imagery."""

    code: int
    name: str
    in_fit: float
    here: float


class Suspect(Struct, omit_defaults=True):
    """A polygon, point or patch whose label is distrusted. `x` and `y` lie on such a pixel.

    `file` is given where the labels came from several.
    """

    feature: int
    label: str
    suggested: str
    x: float
    y: float
    pixels: int
    distrusted: int
    file: str | None = None


class TrainingRecord(Struct, kw_only=True):
    """`pixels` counts the labelled pixels used, by class name, and `dropped` the rest by reason."""

    name: str
    field: str | None = None
    pixels: dict[str, int]
    dropped: dict[str, int]
    withheld_pixels: int = 0
    distrusted_pixels: int | None = None
    suspects: list[Suspect] = []


class ModelReport(MapReport, kw_only=True):
    """A map that a model may have made: how that was fitted, and how accurate the map is.

    Attributes:
        accuracy: The `Statement` against the reference or the withheld labels, or None without
            them.
        fit: The sample size, passes, scaling and the method's own figures. None after `apply`.
        training: The counts of labelled pixels that were used, dropped, withheld or suspect.
        separability: The pairs of classes that are hardest to tell apart.
        class_shares: Each class's share of the same points in the fitted scene and in this one.
        replaced: How the map differs from the one that it replaced.
    """

    fit: FitRecord | None = None
    training: TrainingRecord | None = None
    class_shares: list[ClassShare] = []
    separability: list[PairSeparability] = []
    accuracy: Statement | None = None
    replaced: Replaced | None = None

    def _text(self, heading: str, left_out: Mapping[str, int], own: list[str]) -> str:
        """The `own` lines of a kind of report follow those of the fit."""
        lines = [heading, *left_out_lines(left_out), *_fit_lines(self.fit, self.training), *own]
        if shares := self.class_shares[:MOST_ROWS]:
            lines += ["", _SHARES_TITLE, table(_share_rows(shares), left=2)]
        if self.accuracy:
            lines += ["", statement_text(self.accuracy)]
        elif self.fit and self.fit.cross_validation:
            lines += held_out_lines(self.fit.cross_validation)
        return "\n".join(lines + (["", self.replaced.sentence()] if self.replaced else []))

    def _details(self, model_fit: ModelFit | None, *own: Section) -> list[Section]:
        shares: list[Element] = [
            ("text", self.class_shares and _SHARES_TITLE),
            html.table(_share_rows(self.class_shares)),
        ]
        return [
            ("What changed", [("text", self.replaced.sentence())] if self.replaced else []),
            *accuracy_details(self.accuracy),
            ("Model fit", [("facts", _model_fit_rows(model_fit)), *shares]),
            ("Training", _training_blocks(self.training) if self.training else []),
            *own,
            ("Least separable pairs", self._separability() if self.separability else []),
            ("Fit", _fit_blocks(self.fit) if self.fit else []),
        ]

    def _accuracy_answer(self) -> list[str]:
        return accuracy_answer(self.accuracy) or ["Its accuracy is not stated here."]

    def _separability(self) -> list[Element]:
        names = {entry.code: entry.name for entry in self.classes}
        rows = [["Class", "Against", "Jeffries-Matusita", "Transformed divergence"]]
        for pair in self.separability:
            scores = pair.jeffries_matusita, pair.transformed_divergence
            rows.append([names[pair.first], names[pair.second], *map(decimal, scores)])
        return [
            ("text", "Both measures run from 0 (alike) to 2 (fully separable)."),
            html.table(rows),
        ]


class RunReport(ModelReport, kw_only=True):
    """The report of one map that `classify` or `apply` wrote, as MAP.report.json holds it.

    Attributes:
        map: The path of the map.
        model_id: The id of the model that made it.
        settings: The settings that decided the result, by name.
        scene: The imagery's size, CRS and bands, and its counts of valid and left-out pixels.
        model_fit: How well the imagery fits the model. `model_fit.poor` is the verdict.
        seconds: How long the run took.
    """

    format: str = "rsclust-report"
    model_id: str
    map: str
    settings: dict[str, Any]
    scene: SceneRecord
    model_fit: ModelFit | None = None
    seconds: float

    def text(self) -> str:
        scene, figures = self.scene, self.fit.figures if self.fit else {}
        method = self.method + (f" ({figures['method']})" if "method" in figures else "")
        heading = (
            f"{self.map}: {counted(len(self.classes), 'class')} by {method} from "
            f"{counted(len(scene.bands), 'band')}, {scene.valid_pixels:,} pixels in "
            f"{self.seconds:.1f} s"
        )
        lines = [f"{name}: {value}" for name, value in _model_fit_rows(self.model_fit)]
        lines += ["", class_table(self.classes, self.unmapped_ha)]
        return self._text(heading, scene.left_out, lines)

    def html(self, pictures: Pictures | None = None) -> str:
        scene, scatter = self.scene, pictures.scatter if pictures else None
        space = ("charts", scatter and [scatter_chart(scatter, self.classes)])
        provenance = [
            ["Method", self.method],
            ["Scene size", f"{scene.width:,} by {scene.height:,} pixels"],
            ["Bands", str(len(scene.bands))],
            ["CRS", shortened(scene.crs, 80)],
            ["Model", self.model_id],
        ]
        sections = [
            map_section(self.classes, pictures, self.unmapped_ha, scene.left_out),
            html.cautions(notes_of(self)),
            *accuracy_sections(self.accuracy),
        ]
        details: list[Section] = [
            html.remarks(notes_of(self)),
            *self._details(self.model_fit, self._means(), ("Feature space", [space])),
            ("Repeat this run", [("command", self.command), ("facts", provenance)]),
        ]
        answer = [map_answer(self.classes), *self._accuracy_answer()]
        subtitle = f"Class map of {Path(scene.name).name}"
        return html.page(Path(self.map).name, subtitle, [], sections, answer, details)

    def _means(self) -> Section:
        known = [entry for entry in self.classes if entry.mean]
        largest = sorted(known, key=lambda entry: -entry.pixels)[:_MOST_SPECTRA]
        series = [
            Line(entry.name, entry.colour, entry.mean or [])
            for entry in sorted(largest, key=lambda entry: entry.code)
        ]
        if (record := self.scene.series) and len(record.steps) > 1:
            title, charts = "Classes through time", _curves(record, series)
        else:
            names = [shortened(name, 16) for name in self.scene.bands]
            labels = "band", "mean value"
            chart = line_chart("", range(len(names)), series, labels, names=names, size=(880, 330))
            title, charts = "Mean spectra", [chart] if chart else []
        if not charts:
            return title, []
        return title, [
            ("text", f"The {len(series)} largest classes." if len(series) < len(known) else ""),
            ("charts", charts),
            ("key", series),
        ]


def _curves(record: SeriesRecord, classes: Sequence[Line]) -> list[Chart]:
    """A chart for each band. Indices come last among the bands, and are shown first."""
    charts = []
    for name, places in list(record.places.items())[::-1][:_MOST_CURVE_CHARTS]:
        if len(places) == len(record.days):
            lines = [Line(c.name, c.colour, [c.y[n] for n in places]) for c in classes]
            labels = "date", f"mean {shortened(name, 24)}"
            charts.append(
                line_chart(name, record.days, lines, labels, names=record.steps, size=(880, 280))
            )
    return [chart for chart in charts if chart]


def _model_fit_rows(fit: ModelFit | None) -> Rows:
    if fit is None:
        return []
    rows = [
        ["Outliers", f"{percent(fit.unfamiliar_share)} (up to 1% in the fit)"],
        ["Median distance", f"{fit.median_distance:.1f} (1 in the fit)"],
    ]
    if fit.brightness_shift:
        rows.append(["Brightness against the fit", f"{fit.brightness_shift:+.2f} deviations"])
    return rows


def _share_rows(shares: Sequence[ClassShare]) -> Rows:
    rows = [[str(s.code), s.name, percent(s.in_fit), percent(s.here)] for s in shares]
    return [["Code", "Class", "In the fit", "Here"], *rows]


def _fit_lines(fit: FitRecord | None, training: TrainingRecord | None) -> list[str]:
    lines = []
    if fit:
        ending = {True: ", converged", False: ", not converged", None: ""}[fit.converged]
        passes = f" in {counted(fit.iterations, 'pass')}" if fit.iterations else ""
        lines += [
            f"Fitted on {fit.sample_size:,} pixels{passes}{ending}",
            f"Scaling: {fit.scaling}",
        ]
        for curve in (curve for curve in fit.curves if curve.chosen is not None):
            scores = ", ".join(f"{x:g}: {y:.4g}" for x, y in zip(curve.x, curve.y, strict=True))
            lines.append(f"Chose {curve.chosen:g} clusters by {curve.y_label} ({scores})")
    if training:
        used, dropped = sum(training.pixels.values()), training.dropped
        line = f"Training: {counted(used, 'pixel')}{field_used(training.field)}"
        lines.append(f"{line}; dropped {reasons(dropped)}" if dropped else line)
        if fit and fit.cross_validation:
            lines.append(_cross_validation_line(fit.cross_validation))
        if fit and fit.importance:
            bands = list(fit.importance.bands.items())[:5]
            listed = ", ".join(f"{printable(name)} {share:.0%}" for name, share in bands)
            lines += [f"Most important bands: {listed}"] if bands else []
        if training.distrusted_pixels:
            count = counted(training.distrusted_pixels, "labelled pixel")
            lines.append(f"Distrusted: {count}; the suspects.gpkg file beside the map shows where")
    return lines


def _cross_validation_line(scores: CrossValidation) -> str:
    return (
        f"Cross-validated accuracy: {percent(scores.accuracy)} of the training labels, in "
        f"{scores.folds} spatial folds (not the accuracy of the map)"
    )


def _training_blocks(training: TrainingRecord) -> list[Element]:
    source = f"Labels from {Path(training.name).name}{field_used(training.field)}."
    if training.withheld_pixels:
        source += f" {training.withheld_pixels:,} pixels were withheld for the assessment."
    rows = [[name, f"{count:,}"] for name, count in training.pixels.items()]
    suspects = [["Label", "Looks like", "Feature", "x", "y", "Distrusted pixels"]]
    for entry in training.suspects:
        feature = (
            f"{entry.feature} of {Path(entry.file).name}" if entry.file else str(entry.feature)
        )
        location = feature, f"{entry.x:.9g}", f"{entry.y:.9g}"
        share = f"{entry.distrusted:,} of {entry.pixels:,}"
        suspects.append([entry.label, entry.suggested, *location, share])
    return [
        ("text", source),
        html.table([["Class", "Training pixels"], *rows], left=1),
        html.reasons_text("Dropped labels", training.dropped),
        ("text", training.suspects and "The labels most worth rechecking:"),
        html.table(suspects),
    ]


def _figure(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        return decimal(float(value), ",.6g")
    if isinstance(value, Mapping):
        return ", ".join(f"{key}: {_figure(item)}" for key, item in value.items())
    if isinstance(value, list | tuple | np.ndarray):
        return shortened("; ".join(map(_figure, value)), 200)
    return f"{value:,}" if isinstance(value, int) else str(value)


def _fit_blocks(fit: FitRecord) -> list[Element]:
    figures = {
        "pixels fitted": fit.sample_size,
        "passes": fit.iterations or None,
        "fit settled": fit.converged,
        "scaling": fit.scaling,
        **fit.figures,
    }
    facts = [
        [name.replace("_", " ").capitalize(), _figure(value)]
        for name, value in figures.items()
        if value is not None
    ]
    blocks: list[Element] = [("facts", facts)]
    if scores := fit.cross_validation:
        blocks += [
            ("text", f"{_cross_validation_line(scores)}."),
            html.table(held_out_rows(scores), left=2),
        ]
    if fit.importance:
        for kind, shares in ("Band", fit.importance.bands), ("Feature", fit.importance.features):
            rows = [[name, percent(share)] for name, share in shares.items()]
            blocks.append(html.table([[kind, "Importance"], *rows], left=1))
    return [*blocks, ("charts", [*filter(None, map(curve_chart, fit.curves))])]
