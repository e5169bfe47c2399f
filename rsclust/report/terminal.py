"""Records as text for a terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from rsclust.core.diagnostics import CrossValidation
from rsclust.report.run import (
    ClassRecord,
    ClassShare,
    EditReport,
    FitRecord,
    ModelFit,
    RunReport,
    TrainingRecord,
)

_MOST_ROWS = 40
SHARES_TITLE = "Class shares at sample points on the ground that the model was fitted on:"


def table(rows: Sequence[Sequence[object]], left: int = 1) -> str:
    """Aligned columns. The first `left` hold text; the rest hold numbers."""
    cells = [[" ".join(printable(str(cell)).split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = (
        "  ".join(
            cell.ljust(width) if column < left else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in cells
    )
    return "\n".join(line.rstrip() for line in lines)


def printable(text: str) -> str:
    """Text from users' files, without the control characters that a terminal would obey."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def counted(count: int, noun: str) -> str:
    plural = f"{noun}es" if noun.endswith("s") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def reasons(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in counts.items() if count)


def field_used(field: str | None) -> str:
    """What follows the name of a label file."""
    return f" (field {printable(field)})" if field else ""


def percent(share: float | None) -> str:
    return "-" if share is None or share != share else f"{100 * share:.1f}%"


def hectares(area: float | None) -> str:
    return "-" if area is None or area != area else f"{area:,.2f}"


def class_rows(classes: Sequence[ClassRecord]) -> list[list[str]]:
    rows = [["Code", "Class", "Pixels", "Share", "Hectares"]]
    for entry in classes:
        sizes = [f"{entry.pixels:,}", percent(entry.share), hectares(entry.area_ha)]
        rows.append([str(entry.code), entry.name, *sizes])
    return rows


def class_table(classes: Sequence[ClassRecord], unmapped_ha: float | None = None) -> str:
    with_area = any(entry.area_ha is not None for entry in classes)
    rows = class_rows(classes[:_MOST_ROWS])
    if unmapped_ha is not None:
        total = unmapped_ha + sum(entry.area_ha or 0 for entry in classes)
        rows.append(["", "unmapped", "", "", hectares(unmapped_ha)])
        rows.append(["", "total", "", "", hectares(total)])
    text = table([row[: 5 if with_area else 4] for row in rows], left=2)
    hidden = len(classes) - _MOST_ROWS
    return text + (f"\n... and {hidden} more" if hidden > 0 else "")


def run_summary(report: RunReport) -> str:
    scene, fit = report.scene, report.fit
    method = report.method + (
        f" ({fit.figures['method']})" if fit and "method" in fit.figures else ""
    )
    lines = [
        f"{report.map}: {counted(len(report.classes), 'class')} by {method} from "
        f"{counted(len(scene.bands), 'band')}, {scene.valid_pixels:,} pixels in "
        f"{report.seconds:.1f} s"
    ]
    lines += fit_lines(scene.left_out, fit, report.training)
    if report.model_fit:
        lines += [f"{name}: {value}" for name, value in model_fit_rows(report.model_fit)]
    lines += ["", class_table(report.classes, report.unmapped_ha)]
    return "\n".join(lines + share_lines(report.class_shares))


def model_fit_rows(fit: ModelFit) -> list[list[str]]:
    rows = [
        ["Outliers", f"{percent(fit.unfamiliar_share)} (up to 1% in the fit)"],
        ["Median distance", f"{fit.median_distance:.1f} (1 in the fit)"],
    ]
    if fit.brightness_shift:
        rows.append(["Brightness against the fit", f"{fit.brightness_shift:+.2f} deviations"])
    return rows


def share_rows(shares: Sequence[ClassShare]) -> list[list[str]]:
    rows = [[str(s.code), s.name, percent(s.in_fit), percent(s.here)] for s in shares]
    return [["Code", "Class", "In the fit", "Here"], *rows]


def share_lines(shares: Sequence[ClassShare]) -> list[str]:
    return ["", SHARES_TITLE, table(share_rows(shares[:_MOST_ROWS]), left=2)] if shares else []


def fit_lines(
    left_out: Mapping[str, int], fit: FitRecord | None, training: TrainingRecord | None
) -> list[str]:
    lines = [f"Left out: {reasons(left_out)}"] if left_out else []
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
            lines.append(cross_validation_line(fit.cross_validation))
        if fit and fit.importance:
            bands = list(fit.importance.bands.items())[:5]
            listed = ", ".join(f"{printable(name)} {share:.0%}" for name, share in bands)
            lines += [f"Most important bands: {listed}"] if bands else []
        if training.distrusted_pixels:
            count = counted(training.distrusted_pixels, "labelled pixel")
            lines.append(f"Distrusted: {count}; the suspects.gpkg file beside the map shows where")
    return lines


def cross_validation_line(scores: CrossValidation) -> str:
    return (
        f"Cross-validated accuracy: {percent(scores.accuracy)} of the training labels, in "
        f"{scores.folds} spatial folds (not the accuracy of the map)"
    )


def edit_summary(report: EditReport) -> str:
    return f"{report.map}: {counted(len(report.classes), 'class')}\n\n{class_table(report.classes)}"


def description_text(description: Mapping[str, Any]) -> str:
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
