"""A map's classes: as records, as a table, and as the sentence and section that open its page."""

import math
from collections.abc import Mapping, Sequence

from msgspec import Struct

from rsclust.core.legend import MapClass
from rsclust.report import html
from rsclust.report.html import Section
from rsclust.report.text import MOST_ROWS, Rows, counted, hectares, percent, quoted, table
from rsclust.report.viewer import Pictures, view


class ClassRecord(Struct, kw_only=True):
    """One class of a map. Its size is counted on the whole map.

    Attributes:
        code, name, colour: Its value in the map, its name, and its colour as "#rrggbb".
        pixels: How many pixels it has.
        share: Its share of the mapped ground, from 0 to 1.
        area_ha: Its hectares, or None if the map has no coordinates.
        mean, deviation: The mean and standard deviation of each band, from a sample.
    """

    code: int
    name: str
    colour: str
    pixels: int
    share: float | None
    area_ha: float | None
    mean: list[float] | None = None
    deviation: list[float] | None = None


def _class_rows(classes: Sequence[ClassRecord]) -> Rows:
    rows = [["Code", "Class", "Pixels", "Share", "Hectares"]]
    for entry in classes:
        sizes = [f"{entry.pixels:,}", percent(entry.share), hectares(entry.area_ha)]
        rows.append([str(entry.code), entry.name, *sizes])
    return rows


def class_table(classes: Sequence[ClassRecord], unmapped_ha: float | None = None) -> str:
    with_area = any(entry.area_ha is not None for entry in classes)
    rows = _class_rows(classes[:MOST_ROWS])
    if unmapped_ha is not None:
        total = unmapped_ha + sum(entry.area_ha or 0 for entry in classes)
        rows.append(["", "unmapped", "", "", hectares(unmapped_ha)])
        rows.append(["", "total", "", "", hectares(total)])
    text = table([row[: 5 if with_area else 4] for row in rows], left=2)
    hidden = len(classes) - MOST_ROWS
    return text + (f"\n... and {hidden} more" if hidden > 0 else "")


def legend_of(classes: Sequence[ClassRecord]) -> list[MapClass]:
    return [MapClass(entry.code, entry.name, entry.colour) for entry in classes]


def size_text(pixels: int, area_ha: float | None) -> str:
    return counted(pixels, "pixel") if area_ha is None else f"{hectares(area_ha)} ha"


def map_answer(classes: Sequence[ClassRecord]) -> str:
    """A sentence on how much ground was mapped, and as what."""
    found = sorted((entry for entry in classes if entry.pixels), key=lambda entry: -entry.pixels)
    if not found:
        return "No ground was mapped."
    size = size_text(total := sum(entry.pixels for entry in found), _mapped_area(found))
    name = quoted(found[0].name)
    if len(found) == 1:
        return f"The map shows {size}, all of it {name}."
    largest = f"{name} is the largest ({percent(found[0].pixels / total)})"
    return f"The map shows {size} in {counted(len(found), 'class')}, of which {largest}."


def map_section(
    classes: Sequence[ClassRecord],
    pictures: Pictures | None,
    unmapped_ha: float | None = None,
    left_out: Mapping[str, int] | None = None,
) -> Section:
    """Without `pictures`, the legend alone."""
    if not classes:
        return "Classes", []
    colours = [entry.colour for entry in classes]
    legend = html.table(_legend_rows(classes, unmapped_ha), colours=colours, total=True)
    if pictures:
        legend = "map", view(pictures, legend_of(classes)) | {"legend": legend[1]}
    lacking = html.reasons_text("Pixels without a class", left_out or {})
    return "Map" if pictures else "Classes", [legend, lacking]


def _mapped_area(classes: Sequence[ClassRecord]) -> float | None:
    areas = [entry.area_ha for entry in classes if entry.area_ha is not None]
    return sum(areas) if areas and not math.isnan(sum(areas)) else None


def _legend_rows(classes: Sequence[ClassRecord], unmapped_ha: float | None) -> list[list[str]]:
    area = _mapped_area(classes)
    rows = _class_rows(classes)
    if area is not None and unmapped_ha is not None:
        rows.append(["", "Unmapped", "", "", hectares(unmapped_ha)])
        area += unmapped_ha
    pixels = sum(entry.pixels for entry in classes)
    rows.append(["", "Total", f"{pixels:,}", percent(1 if pixels else None), hectares(area)])
    return [row[:4] if area is None else [*row[:2], *row[3:]] for row in rows]
