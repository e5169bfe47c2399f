"""What `polygonize` wrote."""

from msgspec import Struct

from rsclust.core.display import Displayed
from rsclust.report.terminal import counted, hectares, table


class ClassPolygons(Struct):
    code: int
    name: str
    polygons: int
    area_ha: float | None


class PolygonReport(Displayed, Struct, kw_only=True):
    output: str
    polygons: int
    classes: list[ClassPolygons]
    notes: list[str]


def polygon_rows(report: PolygonReport) -> list[tuple[object, ...]]:
    rows = [(c.code, c.name, f"{c.polygons:,}", hectares(c.area_ha)) for c in report.classes]
    return [("Code", "Class", "Polygons", "Hectares"), *rows]


def polygons_summary(report: PolygonReport) -> str:
    classes = table(polygon_rows(report), left=2)
    return f"{report.output}: {counted(report.polygons, 'polygon')}\n\n{classes}"
