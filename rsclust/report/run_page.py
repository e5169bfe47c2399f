"""The page of a classifying run: the map and its accuracy, then how the method got there."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from rsclust.report import accuracy_text as words
from rsclust.report.accuracy_page import accuracy_headline, accuracy_sections
from rsclust.report.batch import BatchReport
from rsclust.report.charts import Chart, Series, curve_chart, line_chart, scatter_chart
from rsclust.report.html import Element, Section, page, reasons_text, table
from rsclust.report.map_page import map_headline, map_section
from rsclust.report.run import (
    ClassShare,
    FitRecord,
    ModelFit,
    Pictures,
    RunReport,
    SeriesRecord,
    TrainingRecord,
)
from rsclust.report.terminal import (
    SHARES_TITLE,
    cross_validation_line,
    field_used,
    model_fit_rows,
    percent,
    share_rows,
)

_MOST_SPECTRA = 40
_MOST_CURVE_CHARTS = 12


def run_page(report: RunReport, pictures: Pictures | None) -> str:
    scene, accuracy = report.scene, report.accuracy
    headline = map_headline(report.classes) + (accuracy_headline(accuracy) if accuracy else [])
    notes = report.notes + (accuracy.notes if accuracy else [])
    scatter = pictures.scatter if pictures else None
    sections: list[Section] = [
        map_section(report.classes, pictures, report.unmapped_ha, scene.left_out),
        ("Notes", [("notes", list(dict.fromkeys(notes)))]),
        *(accuracy_sections(accuracy) if accuracy else []),
        ("Model fit", model_fit_blocks(report.model_fit, report.class_shares)),
        ("Training", training_blocks(report.training)),
        _means(report),
        ("Feature space", [("charts", scatter and [scatter_chart(scatter, report.classes)])]),
        ("Least separable pairs", separability(report)),
        ("Fit", fit_blocks(report.fit) if report.fit else []),
        ("Repeat this run", [("command", report.command), ("facts", _provenance(report))]),
    ]
    subtitle = f"Class map of {Path(scene.name).name} by {report.method}"
    return page(Path(report.map).name, subtitle, headline, sections)


def model_fit_blocks(fit: ModelFit | None, shares: Sequence[ClassShare]) -> list[Element]:
    facts = fit and model_fit_rows(fit)
    return [("facts", facts), ("text", shares and SHARES_TITLE), table(share_rows(shares))]


def training_blocks(training: TrainingRecord | None) -> list[Element]:
    if training is None:
        return []
    source = f"Labels from {Path(training.name).name}{field_used(training.field)}."
    if training.withheld_pixels:
        source += f" {training.withheld_pixels:,} pixels were withheld for the assessment."
    rows = [[name, f"{count:,}"] for name, count in training.pixels.items()]
    suspects = [["Label", "Looks like", "Feature", "x", "y", "Distrusted pixels"]]
    for entry in training.suspects:
        feature = (
            f"{entry.feature} of {Path(entry.file).name}" if entry.file else str(entry.feature)
        )
        place = feature, f"{entry.x:.9g}", f"{entry.y:.9g}"
        share = f"{entry.distrusted:,} of {entry.pixels:,}"
        suspects.append([entry.label, entry.suggested, *place, share])
    return [
        ("text", source),
        table([["Class", "Training pixels"], *rows], left=1),
        reasons_text("Dropped labels", training.dropped),
        ("text", training.suspects and "The labels most worth rechecking:"),
        table(suspects),
    ]


def _means(report: RunReport) -> Section:
    known = [entry for entry in report.classes if entry.mean]
    largest = sorted(known, key=lambda entry: -entry.pixels)[:_MOST_SPECTRA]
    series = [
        Series(entry.name, entry.colour, entry.mean or [])
        for entry in sorted(largest, key=lambda entry: entry.code)
    ]
    if (record := report.scene.series) and len(record.steps) > 1:
        title, charts = "Classes through time", _curves(record, series)
    else:
        names = [words.shortened(name, 16) for name in report.scene.bands]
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


def _curves(record: SeriesRecord, classes: Sequence[Series]) -> list[Chart]:
    """A chart for each band. Indices come last among the bands, and are shown first."""
    charts = []
    for name, places in list(record.places.items())[::-1][:_MOST_CURVE_CHARTS]:
        if len(places) == len(record.days):
            lines = [Series(c.name, c.colour, [c.y[place] for place in places]) for c in classes]
            labels = "date", f"mean {words.shortened(name, 24)}"
            charts.append(
                line_chart(name, record.days, lines, labels, names=record.steps, size=(880, 280))
            )
    return [chart for chart in charts if chart]


def separability(report: RunReport | BatchReport) -> list[Element]:
    if not report.separability:
        return []
    names = {entry.code: entry.name for entry in report.classes}
    rows = [["Class", "Against", "Jeffries-Matusita", "Transformed divergence"]]
    for pair in report.separability:
        scores = pair.jeffries_matusita, pair.transformed_divergence
        rows.append([names[pair.first], names[pair.second], *map(words.decimal, scores)])
    return [("text", "Both measures run from 0 (alike) to 2 (fully separable)."), table(rows)]


def _figure(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        return words.decimal(float(value), ",.6g")
    if isinstance(value, Mapping):
        return ", ".join(f"{key}: {_figure(item)}" for key, item in value.items())
    if isinstance(value, list | tuple | np.ndarray):
        return words.shortened("; ".join(map(_figure, value)), 200)
    return f"{value:,}" if isinstance(value, int) else str(value)


def fit_blocks(fit: FitRecord) -> list[Element]:
    figures = {
        "pixels fitted": fit.sample_size,
        "passes": fit.iterations or None,
        "converged": fit.converged,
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
        rows = [[name, percent(rate)] for name, rate in scores.by_class.items()]
        heads = ["Class", "Held-out labels matched"]
        blocks += [("text", f"{cross_validation_line(scores)}."), table([heads, *rows], left=1)]
    if fit.importance:
        for kind, shares in ("Band", fit.importance.bands), ("Feature", fit.importance.features):
            rows = [[name, percent(share)] for name, share in shares.items()]
            blocks.append(table([[kind, "Importance"], *rows], left=1))
    return [*blocks, ("charts", [*filter(None, map(curve_chart, fit.curves))])]


def _provenance(report: RunReport) -> words.Rows:
    scene = report.scene
    return [
        ["Scene size", f"{scene.width:,} by {scene.height:,} pixels"],
        ["Bands", str(len(scene.bands))],
        ["CRS", words.shortened(scene.crs, 80)],
        ["Model", report.model_id],
    ]
