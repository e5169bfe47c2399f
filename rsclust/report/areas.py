"""Class areas by zone and in polygons: the reports of `zonal` and `polygonize`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from rsclust.core.legend import MAX_CODE
from rsclust.report import html
from rsclust.report.results import Report
from rsclust.report.text import MOST_ROWS, counted, csv_text, hectares, percent, printable, table

UNMAPPED = MAX_CODE + 1
UNMAPPED_NAME = "unmapped"


class ZoneAreas(NamedTuple):
    """Rows in order of zone and code, as columns. `zones` are positions among all zones."""

    zones: np.ndarray
    codes: np.ndarray
    sizes: np.ndarray
    shares: np.ndarray

    def rows(self) -> Iterator[tuple[int, int, float, float]]:
        return zip(*(column.tolist() for column in self), strict=True)


class ClassArea(Struct, kw_only=True, omit_defaults=True):
    """`code` is None for the unmapped rest. `pixels` stands in where hectares are unknown."""

    zone: str | None = None
    code: int | None
    name: str
    area_ha: float | None
    share: float | None
    pixels: float | None = None

    @classmethod
    def of(
        cls, zone: str | None, code: int, name: str, size: float, share: float, in_hectares: bool
    ) -> "ClassArea":
        return cls(
            zone=zone,
            code=None if code == UNMAPPED else code,
            name=name,
            area_ha=size if in_hectares else None,
            share=share if share == share else None,
            pixels=None if in_hectares else size,
        )


class ZonalReport(Report, kw_only=True):
    """`classes` are sums over the zones. `rows` is the table, unless that went to `output`."""

    map: str
    zones: int
    zone_field: str | None
    output: str | None
    classes: list[ClassArea]
    rows: list[ClassArea] | None
    notes: list[str]

    def text(self) -> str:
        if self.rows is not None:
            return table(self._table(), 3)
        hidden = len(self.classes) - MOST_ROWS
        return (
            f"Wrote {printable(self.output or '')}. Summed over {counted(self.zones, 'zone')}:\n\n"
            + table(self._table()[: MOST_ROWS + 1], 2)
            + f"\n... and {hidden:,} more" * (hidden > 0)
        )

    def html(self) -> str:
        return html.table_page("Class areas by zone", self._table(), self.notes)

    def _table(self) -> list[list[object]]:
        unit = "Pixels" if self.classes[0].area_ha is None else "Hectares"

        def cells(entry: ClassArea) -> list[object]:
            size = entry.pixels if entry.area_ha is None else entry.area_ha
            code = "" if entry.code is None else entry.code
            return [code, entry.name, percent(entry.share), hectares(size)]

        heading: list[object] = ["Code", "Class", "Share", unit]
        if self.rows is not None:
            return [["Zone", *heading], *([row.zone, *cells(row)] for row in self.rows)]
        return [heading, *map(cells, self.classes)]


def zonal_csv(
    tables: Iterable[ZoneAreas], zones: Sequence[str], names: Mapping[int, str], in_hectares: bool
) -> Iterator[str]:
    """The table in pieces. There may be millions of rows, so each name is made safe only once."""

    def cells(*row: object) -> str:
        return csv_text([row]).removeprefix("\ufeff")[:-1]

    classes = {
        code: cells(None if code == UNMAPPED else code, name) for code, name in names.items()
    }
    zones = list(map(cells, zones))
    mark = "" if all(map(str.isascii, [*zones, *classes.values()])) else "\ufeff"
    yield f"{mark}zone,code,name,area_ha,share{'' if in_hectares else ',pixels'}\n"
    line = "{0},{1},{2},{3}\n" if in_hectares else "{0},{1},,{3},{2}\n"
    for part in tables:
        yield "".join(
            line.format(zones[zone], classes[code], size, share if size else "")
            for zone, code, size, share in part.rows()
        )


class ClassPolygons(Struct):
    code: int
    name: str
    polygons: int
    area_ha: float | None


class PolygonReport(Report, kw_only=True):
    output: str
    polygons: int
    classes: list[ClassPolygons]
    notes: list[str]

    def text(self) -> str:
        classes = table(self._table(), left=2)
        return f"{self.output}: {counted(self.polygons, 'polygon')}\n\n{classes}"

    def html(self) -> str:
        return html.table_page(self.output, self._table(), self.notes)

    def _table(self) -> list[tuple[object, ...]]:
        rows = [(c.code, c.name, f"{c.polygons:,}", hectares(c.area_ha)) for c in self.classes]
        return [("Code", "Class", "Polygons", "Hectares"), *rows]
