"""`zonal`: the hectares of every class in every zone."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from msgspec import Struct

from rsclust.core.block import Block, Status
from rsclust.core.errors import InputError, warning
from rsclust.core.grid import Window
from rsclust.core.legend import MAX_CODE
from rsclust.core.limits import MAX_PRINTED_ROWS, ZONE_SIZES_MEMORY_BYTES
from rsclust.formats.crs import extent_text, grid_extent_text
from rsclust.formats.vector.polygons import coordinates
from rsclust.formats.vector.writer import VECTOR_FORMATS
from rsclust.formats.vector.zones import Zones, read_zones, zones_with
from rsclust.kernels.coverage import GRAIN, covered_classes
from rsclust.kernels.jit import load_linker_in_background
from rsclust.readers.source import Inputs
from rsclust.report import html
from rsclust.report.results import Report
from rsclust.report.text import MOST_ROWS, counted, csv_text, hectares, percent, printable, table
from rsclust.run.operation import Files
from rsclust.run.runner import run_on_map
from rsclust.scenes.blocks import Engine
from rsclust.scenes.cell_area import CellAreas
from rsclust.scenes.class_map import ClassMap
from rsclust.scenes.labels import no_crs_note
from rsclust.scenes.scene import Scene
from rsclust.scenes.zone_outlines import ZoneOutlines
from rsclust.settings.job import Job
from rsclust.settings.maps import Zonal

UNMAPPED = MAX_CODE + 1
_VALUES = UNMAPPED + 1
_ZONES_AT_ONCE = 128
_MOST_UNSUMMED = 1 << 20
_RESULT_BYTES = 8
_RECORD = np.dtype([("key", np.int64), ("size", np.float64)])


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


def _csv(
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


class _Digest:
    """What is kept of the rows as they pass: sums by class, and each zone's majority."""

    def __init__(self, zones: int) -> None:
        self.by_class = np.zeros(UNMAPPED + 1)
        self.majority, self.share = np.full(zones, UNMAPPED), np.full(zones, np.nan)
        self.unmapped = np.zeros(zones)

    def add(self, part: ZoneAreas) -> ZoneAreas:
        zones, codes, sizes, shares = part
        np.add.at(self.by_class, codes, sizes)
        rest = codes == UNMAPPED
        self.unmapped[zones[rest]] = shares[rest]
        zones, codes, shares = zones[~rest], codes[~rest], shares[~rest]
        np.fmax.at(self.share, zones, shares)
        leads = shares == self.share[zones]
        np.minimum.at(self.majority, zones[leads], codes[leads])
        return part

    def fields(self, names: dict[int, str]) -> dict[str, np.ndarray]:
        named = [None if code == UNMAPPED else names[code] for code in self.majority.tolist()]
        return {
            "majority": np.array(named, object),
            "maj_code": np.ma.masked_equal(self.majority.astype(np.int32), UNMAPPED),
            "maj_share": self.share,
            "unmapped": self.unmapped,
        }

    def classes(self, names: dict[int, str], in_hectares: bool) -> list[ClassArea]:
        codes = np.flatnonzero(self.by_class)
        sizes = self.by_class[codes]
        columns = codes.tolist(), _rounded(sizes).tolist(), _rounded(sizes / sizes.sum()).tolist()
        return [
            ClassArea.of(None, code, names[code], size, share, in_hectares)
            for code, size, share in zip(*columns, strict=True)
        ]


def zonal(maps: Inputs, job: Job) -> ZonalReport:
    target = job[Zonal].output
    if target and Path(target).suffix.lower() not in (".csv", *VECTOR_FORMATS):
        raise InputError(
            f"{target} is neither a table nor a vector file; end it in one of "
            f".csv, {', '.join(VECTOR_FORMATS)}."
        )
    load_linker_in_background()
    return run_on_map(_zonal, maps, job)


def _zonal(scene: ClassMap, job: Job, engine: Engine) -> Files:
    settings = job[Zonal]
    target = Path(settings.output) if settings.output else None
    to_vector = target is not None and target.suffix.lower() != ".csv"
    zones = read_zones(settings, by_feature=to_vector)
    with tempfile.SpooledTemporaryFile(ZONE_SIZES_MEMORY_BYTES) as spill:
        tally = _ZoneTally(scene, zones, spill)
        tally.count(engine)
        if not tally.present.any():
            raise _miss(zones, scene)
        codes = np.flatnonzero(tally.present[:UNMAPPED]).tolist()
        scene.listed(codes)  # Refuses more values than a class map has.
        names = {code: scene.names.get(code, str(code)) for code in codes} | {UNMAPPED: "unmapped"}
        digest, in_hectares, rows = _Digest(len(zones.names)), tally.areas.known, None
        tables = map(digest.add, tally.tables())
        notes = [*scene.all_notes(), *zones.notes]
        if (unplaced := tally.outlines.unplaced).any():
            doubt = (
                "Some zones reach beyond what their CRS can hold, so their unmapped rest is missing"
            )
            notes.append(warning(f"{doubt}: {zones.listing(unplaced)}."))
        if not target:
            rows = _rows(tables, zones, names, in_hectares)
        elif to_vector:
            for _ in tables:
                pass
            layer, said = zones_with(target, zones.layer, digest.fields(names))
            notes += said
            yield target, layer
        else:
            yield target, _csv(tables, zones.names, names, in_hectares)
    return ZonalReport(
        map=scene.name,
        zones=len(zones.names),
        zone_field=zones.field,
        output=settings.output,
        classes=digest.classes(names, in_hectares),
        rows=rows,
        notes=[*notes, *_notes(scene, zones, digest, in_hectares)],
    )


def _miss(zones: Zones, scene: Scene) -> InputError:
    extent = extent_text(*coordinates(zones.shapes), zones.layer.crs)
    return InputError(
        f"No zone of {zones.layer.name} ({extent}) lies on {scene.name} "
        f"({grid_extent_text(scene.grid)}); check the files, or correct the CRS with --zones-crs."
    )


def _rows(
    tables: Iterator[ZoneAreas], zones: Zones, names: dict[int, str], in_hectares: bool
) -> list[ClassArea]:
    rows: list[ClassArea] = []
    for part in tables:
        rows += (
            ClassArea.of(zones.names[zone], code, names[code], size, share, in_hectares)
            for zone, code, size, share in part.rows()
        )
        if len(rows) > MAX_PRINTED_ROWS:
            raise InputError(
                f"The table has over {MAX_PRINTED_ROWS:,} rows; write it with -o areas.csv."
            )
    return rows


def _notes(scene: ClassMap, zones: Zones, digest: _Digest, in_hectares: bool) -> Iterator[str]:
    layer = zones.layer
    if not (scene.grid.crs and layer.crs):
        yield no_crs_note(layer.name, layer.crs, scene, "zones")
    if not in_hectares:
        yield f"The ground size of the pixels of {scene.name} is unknown, so areas are in pixels."
    if (bare := digest.unmapped == 1).any():
        yield f"Wholly unmapped, as they lie outside the map or on nodata: {zones.listing(bare)}."
    yield from scene.zero_notes(digest.by_class[0] > 0)


class _UnderZones(Scene):
    """A scene whose blocks are not decoded where no zone lies."""

    def __init__(self, scene: Scene, outlines: ZoneOutlines) -> None:
        super().__init__(
            scene.name, scene.grid, scene.bands, scene.dtype, scene.block_shape, [scene]
        )
        self._outlines = outlines

    def read_inside(self, window: Window) -> Block:
        if len(self._outlines.near(window)[0]):
            return self.parts[0].read(window)
        return self.blank(window, Status.OUTSIDE)


class _ZoneTally:
    """Sizes by zone and class, in hectares or, where those are unknown, in pixels.

    Zones times classes can outgrow memory, so each block's sizes wait in the file `spill`.
    `present` flags the codes that were met.
    """

    def __init__(self, scene: Scene, zones: Zones, spill: IO[bytes]) -> None:
        self._scene, self._spill = scene, spill
        self._pieces: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self.areas = CellAreas(scene.grid)
        self.outlines = ZoneOutlines(zones, scene.grid, self.areas)
        self.present = np.zeros(_VALUES, bool)

    def count(self, engine: Engine) -> None:
        scene = _UnderZones(self._scene, self.outlines)
        for _, records in engine.map_blocks(
            "Measuring", scene, self._measure, result_bytes=_RESULT_BYTES
        ):
            groups, codes = np.divmod(records["key"], _VALUES)
            groups //= _ZONES_AT_ONCE
            self.present[codes] = True
            breaks = np.flatnonzero(np.diff(groups, prepend=-1, append=-1))
            offsets = (self._spill.tell() + breaks * _RECORD.itemsize).tolist()
            for group, start, end in zip(
                groups[breaks[:-1]].tolist(), offsets, offsets[1:], strict=False
            ):
                self._pieces[group].append((start, end - start))
            self._spill.write(records.tobytes())

    def _measure(self, window: Window, block: Block) -> np.ndarray:
        zones, chains, breaks = self.outlines.near(window)
        if not len(zones):
            return np.empty(0, _RECORD)
        codes = block.pixels[0].astype(np.uint16)
        np.copyto(codes, UNMAPPED, where=block.status > 0)
        running, smallest = np.empty((0, 0)), 1.0
        if (cells := self.areas.varying(window)) is not None:
            running, smallest = np.zeros((window.height, window.width + 1)), cells.min()
            np.cumsum(cells, axis=1, out=running[:, 1:])
        counts, found, sizes = covered_classes(
            codes, _VALUES, running, window.top, window.left, self.outlines.points, chains, breaks
        )
        records = np.empty(len(found), _RECORD)
        records["key"], records["size"] = np.repeat(zones, counts) * _VALUES + found, sizes
        # A class that an outline only touches is left with no more than rounding errors.
        return records[sizes > 4 * GRAIN * smallest]

    def tables(self) -> Iterator[ZoneAreas]:
        """The rows of all zones in order, some zones at a time. Every zone has a row."""
        wholes = self.outlines.overhanging
        for first in range(0, len(wholes), _ZONES_AT_ONCE):
            whole = wholes[first : first + _ZONES_AT_ONCE]
            rests = np.zeros(len(whole), _RECORD)
            rests["key"] = (first + np.arange(len(whole))) * _VALUES + UNMAPPED
            records = self._gathered(first // _ZONES_AT_ONCE, rests)
            zones, codes = np.divmod(records["key"], _VALUES)
            sizes, rest = records["size"] * (self.areas.nominal or 1), codes == UNMAPPED
            outside = whole - np.bincount(zones - first, sizes)
            sizes[rest] += np.where(outside > 1e-7 * whole, outside, 0)
            totals = np.bincount(zones - first, sizes)[zones - first]
            kept = (sizes > 0) | (totals == 0)
            with np.errstate(invalid="ignore"):
                shares = sizes[kept] / totals[kept]
            yield ZoneAreas(zones[kept], codes[kept], _rounded(sizes[kept]), _rounded(shares))

    def _gathered(self, group: int, start: np.ndarray) -> np.ndarray:
        waiting, count = [start], 0
        for offset, length in self._pieces[group]:
            self._spill.seek(offset)
            waiting.append(np.frombuffer(self._spill.read(length), _RECORD))
            if (count := count + len(waiting[-1])) > _MOST_UNSUMMED:
                waiting, count = [_summed(waiting)], 0
        return _summed(waiting)


def _summed(parts: list[np.ndarray]) -> np.ndarray:
    records = np.concatenate(parts)
    keys, positions = np.unique(records["key"], return_inverse=True)
    summed = np.empty(len(keys), _RECORD)
    summed["key"], summed["size"] = keys, np.bincount(positions, records["size"])
    return summed


def _rounded(values: np.ndarray) -> np.ndarray:
    """To ten significant digits, which hides the order in which blocks were added."""
    digits = np.floor(np.log10(np.where(values > 0, values, 1)))
    scale = 10 ** np.clip(9 - digits, 0, 22)
    return np.rint(values * scale) / scale
