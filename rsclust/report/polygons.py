"""What `polygonize` wrote."""

from msgspec import Struct

from rsclust.report.terminal import counted, hectares, table


class ClassPolygons(Struct):
    code: int
    name: str
    polygons: int
    area_ha: float | None


class PolygonReport(Struct, kw_only=True):
    output: str
    polygons: int
    classes: list[ClassPolygons]
    notes: list[str]


def polygons_summary(report: PolygonReport) -> str:
    rows = [(c.code, c.name, f"{c.polygons:,}", hectares(c.area_ha)) for c in report.classes]
    classes = table([("Code", "Class", "Polygons", "Hectares"), *rows], left=2)
    return f"{report.output}: {counted(report.polygons, 'polygon')}\n\n{classes}"
