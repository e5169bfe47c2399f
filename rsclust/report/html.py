"""Records as self-contained pages.

A page is a list of sections, each a list of blocks that the macro of the same name draws. Jinja
and Pillow load on first use, and the templates are few and short, because every run compiles them.
"""

import base64
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rsclust.accuracy.statement import Statement
from rsclust.core.version import __version__
from rsclust.report import accuracy_text as words
from rsclust.report.charts import Chart, Series, curve_chart, line_chart, scatter_chart
from rsclust.report.run import (
    ClassRecord,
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
    class_rows,
    cross_validation_line,
    field_used,
    hectares,
    model_fit_rows,
    percent,
    reasons,
    share_rows,
)

if TYPE_CHECKING:
    from jinja2 import Template

    from rsclust.report.batch import BatchReport

Element = tuple[str, Any]
Section = tuple[str, list[Element]]

_TEMPLATES = Path(__file__).parent / "templates"
_MOST_SPECTRA = 40
_MOST_CURVE_CHARTS = 12
_MOST_NAMED_COLUMNS = 8
_MOST_MATRIX_LETTERS = 230
_MOST_CONFUSIONS = 15
_HEAT = (31, 95, 139)


@cache
def _layout() -> "Template":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        auto_reload=False,
        optimized=False,
    )
    environment.globals["style"] = (_TEMPLATES / "page.css").read_text(encoding="utf-8")
    return environment.get_template("page.html")


def page(
    title: str, subtitle: str, headline: Sequence[Sequence[str]], sections: Iterable[Section]
) -> str:
    """Blocks without data are left out, and so are sections without blocks."""
    kept = [(name, [block for block in blocks if block[1]]) for name, blocks in sections]
    return _layout().render(
        title=title,
        subtitle=subtitle,
        headline=headline,
        sections=[section for section in kept if section[1]],
        version=__version__,
    )


def table(
    rows: Sequence[Sequence[str]], left: int = 2, colours: Sequence[str] = (), total: bool = False
) -> Element:
    """Rows under their head. The first `left` columns hold text; `colours` mark the first rows."""
    if len(rows) < 2:
        return "table", None
    swatches = [*colours, *[""] * (len(rows) - 1 - len(colours))]
    marks = {"total": total, "long": len(rows) > 16, "coded": rows[0][0] == "Code"}
    style = " ".join([f"left{left}", *(mark for mark, applies in marks.items() if applies)])
    return "table", (style, rows[0], list(zip(swatches, rows[1:], strict=True)))


def run_page(report: RunReport, pictures: Pictures | None) -> str:
    scene, accuracy = report.scene, report.accuracy
    headline = [["Classes", f"{len(report.classes):,}"], ["Pixels", f"{scene.valid_pixels:,}"]]
    if (area := _mapped_area(report.classes)) is not None:
        headline.append(["Hectares mapped", hectares(area)])
    headline += accuracy_headline(accuracy) if accuracy else [["Bands", str(len(scene.bands))]]
    notes = report.notes + (accuracy.notes if accuracy else [])
    scatter = pictures.scatter if pictures else None
    sections: list[Section] = [
        ("Map", [("pictures", pictures and picture_figures(pictures, report.classes))]),
        ("Classes", legend(report.classes, report.unmapped_ha, scene.left_out)),
        ("Notes", [("notes", list(dict.fromkeys(notes)))]),
        ("Model fit", model_fit_blocks(report.model_fit, report.class_shares)),
        *(accuracy_sections(accuracy) if accuracy else []),
        ("Training", training_blocks(report.training)),
        _means(report),
        ("Feature space", [("charts", scatter and [scatter_chart(scatter, report.classes)])]),
        ("Least separable pairs", separability(report)),
        ("Fit", fit_blocks(report.fit) if report.fit else []),
        ("Repeat this run", [("command", report.command), ("facts", _provenance(report))]),
    ]
    subtitle = f"Class map of {Path(scene.name).name} by {report.method}"
    return page(Path(report.map).name, subtitle, headline, sections)


def statement_page(statement: Statement, command: str) -> str:
    headline = [["Classes", f"{len(statement.classes):,}"], ["Samples", f"{statement.samples:,}"]]
    sections: list[Section] = [
        ("Notes", [("notes", statement.notes)]),
        *accuracy_sections(statement),
        ("Repeat this assessment", [("command", command)]),
    ]
    title = Path(statement.map).name or "Map"
    return page(title, "Accuracy statement", headline + accuracy_headline(statement), sections)


def _data_uri(pixels: np.ndarray, kind: str, palette: np.ndarray | None = None) -> str:
    from PIL import Image

    image, file = Image.fromarray(pixels), io.BytesIO()
    if palette is not None:
        image.putpalette(palette.tobytes())
    # Given a name in place of a format, Pillow imports that one plugin.
    file.name = f"picture.{kind}"
    image.save(file, quality=85, compress_level=1)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def picture_figures(
    pictures: Pictures, classes: Sequence[ClassRecord]
) -> list[tuple[str, str, str]]:
    colours = bytes.fromhex("ffffff" + "".join(entry.colour[1:] for entry in classes))
    palette = np.frombuffer(colours, np.uint8).reshape(-1, 3)
    codes = [entry.code for entry in classes]
    # Place 0 is nodata, and the last entry catches every value outside the codes.
    places = np.zeros(max(codes, default=0) + 2, np.min_scalar_type(len(classes)))
    places[codes] = np.arange(1, len(classes) + 1)
    indices = places.take(pictures.codes.astype(np.uint32), mode="clip")
    if len(palette) <= 256:
        drawn = _data_uri(indices, "png", palette)
    else:
        drawn = _data_uri(palette.take(indices, axis=0), "png")
    shape = "wide" if indices.shape[1] > 2.5 * indices.shape[0] else ""
    return [
        (shape, _data_uri(pictures.imagery, "jpeg"), pictures.imagery_title),
        (f"{shape} crisp", drawn, "Class map (white: no data)"),
    ]


def _mapped_area(classes: Sequence[ClassRecord]) -> float | None:
    areas = [entry.area_ha for entry in classes if entry.area_ha is not None]
    return sum(areas) if areas and not math.isnan(sum(areas)) else None


def legend(
    classes: Sequence[ClassRecord], unmapped_ha: float | None, left_out: Mapping[str, int]
) -> list[Element]:
    area = _mapped_area(classes)
    rows = class_rows(classes)
    if area is not None and unmapped_ha is not None:
        rows.append(["", "Unmapped", "", "", hectares(unmapped_ha)])
        area += unmapped_ha
    pixels = sum(entry.pixels for entry in classes)
    rows.append(["", "Total", f"{pixels:,}", percent(1 if pixels else None), hectares(area)])
    rows = [row[: 4 if area is None else 5] for row in rows]
    return [
        table(rows, colours=[entry.colour for entry in classes], total=True),
        _counted("Pixels without a class", left_out),
    ]


def _counted(title: str, counts: Mapping[str, int]) -> Element:
    listed = reasons(counts)
    return "text", listed and f"{title}: {listed}."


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
        place = str(entry.feature), f"{entry.x:.9g}", f"{entry.y:.9g}"
        share = f"{entry.distrusted:,} of {entry.pixels:,}"
        suspects.append([entry.label, entry.suggested, *place, share])
    return [
        ("text", source),
        table([["Class", "Training pixels"], *rows], left=1),
        _counted("Dropped labels", training.dropped),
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
            labels = f"days from {record.steps[0]}", f"mean {words.shortened(name, 24)}"
            charts.append(line_chart(name, record.days, lines, labels, size=(880, 280)))
    return [chart for chart in charts if chart]


def separability(report: "RunReport | BatchReport") -> list[Element]:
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


def accuracy_headline(statement: Statement) -> words.Rows:
    weighted = statement.area_weighted
    overall = words.interval(weighted.overall_accuracy, weighted.overall_accuracy_ci95)
    counted = [["Accuracy, count-based", percent(statement.overall_accuracy)]]
    return counted + [["Accuracy, area-weighted", overall]] * (statement.basis != "patches")


def accuracy_sections(statement: Statement) -> list[Section]:
    source = f" from {Path(statement.reference).name}" if statement.reference else ""
    source += field_used(statement.reference_field)
    matrix: list[Element] = [
        ("text", f"{statement.samples:,} samples{source}. {words.matching_sentence(statement)}"),
        _counted("Dropped labels", statement.dropped),
        *_heat_map(statement),
    ]
    counted: list[Element] = [
        (
            "text",
            "Every sample counts once. User's accuracy is the share of a mapped class that is "
            "right; producer's accuracy is the share of a reference class that the map found.",
        ),
        ("facts", words.count_figures(statement)),
        table(words.count_rows(statement)),
    ]
    weighted: list[Element] = [
        (
            "text",
            "Every sample counts by the area it stands for. The 95% intervals (±) hold for a "
            "probability sample; ? marks one that the labels cannot give.",
        ),
        ("facts", words.weighted_figures(statement.area_weighted)),
        table(words.weighted_rows(statement)),
    ]
    estimated = statement.basis != "patches"
    areas = table(words.area_rows(statement), total=True)
    change = [("text", words.CHANGE_INTERVALS), table(words.change_rows(statement), left=1)]
    return [
        ("Area of change", change if statement.change else []),
        ("Confusion matrix", matrix),
        ("Count-based accuracy", counted),
        ("Area-weighted accuracy", weighted if estimated else []),
        ("Area estimates" if estimated else "Mapped areas", [areas]),
    ]


def _heat_map(statement: Statement) -> list[Element]:
    """A table of counts or, where that would be too small to read, a picture and the top errors."""
    counts, classes = np.array(statement.matrix), statement.classes
    totals, named = counts.sum(axis=0).tolist(), len(classes) <= _MOST_NAMED_COLUMNS
    # The root keeps small confusions visible beside the diagonal.
    heat = np.sqrt(counts / np.maximum(1, counts.sum(axis=1, keepdims=True)))
    shading = "Darker cells hold more of their row."
    # Letters across the table, from which the style sheet finds a type size that fits the page.
    widest = np.maximum(totals, [entry.code for entry in classes])
    letters = round(30 + sum(12 if named else 1.2 + len(str(number)) for number in widest))
    if letters > _MOST_MATRIX_LETTERS:
        palette = np.linspace((255, 255, 255), _HEAT, 256).astype(np.uint8)
        picture = _data_uri((255 * heat).astype(np.uint8), "png", palette)
        axes = f"Rows: {statement.rows}. Columns: {statement.columns}. Both in order of code."
        return [("pictures", [("crisp", picture, f"{axes} {shading}")]), _confusions(statement)]
    levels = np.ceil(heat * 8).astype(int).tolist()
    labels = [entry.name if named else f"{entry.code} {entry.name}" for entry in classes]
    matrix = {
        "axes": (statement.rows.capitalize(), statement.columns.capitalize()),
        "heads": labels if named else [entry.code for entry in classes],
        "rows": [
            (label, list(zip(shades, cells, strict=True)), sum(cells))
            for label, shades, cells in zip(labels, levels, statement.matrix, strict=True)
        ],
        "totals": [*totals, statement.samples],
        "number": "{:,}".format if named else str,
        "letters": letters,
        "style": "named" if named else "dense",
    }
    return [("matrix", matrix), ("text", shading)]


def _confusions(statement: Statement) -> Element:
    errors, names = np.array(statement.matrix), [entry.name for entry in statement.classes]
    np.fill_diagonal(errors, 0)
    rows, columns = np.nonzero(errors)
    worst = np.argsort(-errors[rows, columns], kind="stable")[:_MOST_CONFUSIONS]
    lines = [
        [names[row], names[column], f"{errors[row, column]:,}"]
        for row, column in zip(rows[worst], columns[worst], strict=True)
    ]
    return table([["Largest confusions: mapped as", "In the reference", "Samples"], *lines])
