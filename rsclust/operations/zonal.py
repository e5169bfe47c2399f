"""`zonal`: the hectares of every class in every zone."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from rsclust.core.errors import InputError, Note, OptionError, OverlapError, warning
from rsclust.core.limits import MAX_PRINTED_ROWS, ZONE_SIZES_MEMORY_BYTES
from rsclust.formats.crs import extent_text, grid_extent_text
from rsclust.formats.raster.geotiff import OutputLayout
from rsclust.formats.vector.polygons import coordinates
from rsclust.formats.vector.writer import VECTOR_FORMATS
from rsclust.formats.vector.zones import Zones, painting_order, read_zones, zones_with
from rsclust.kernels.jit import load_linker_in_background
from rsclust.operations.editing import Edit, legend_like
from rsclust.readers.source import Inputs
from rsclust.report import html
from rsclust.report.results import EditReport, Report
from rsclust.report.text import MOST_ROWS, counted, csv_text, hectares, percent, printable, table
from rsclust.run.maps import map_paths
from rsclust.run.operation import Files, Prepared, Work
from rsclust.run.runner import run, run_on_scene
from rsclust.scenes.blocks import Engine
from rsclust.scenes.class_map import ClassMap, load_map
from rsclust.scenes.confidence import confidence_files, open_confidence
from rsclust.scenes.labels import no_crs_note
from rsclust.scenes.pool import ScenePool
from rsclust.scenes.scene import Scene
from rsclust.scenes.zone_tally import UNMAPPED, ZoneAreas, ZoneTally, rounded
from rsclust.settings.job import Job
from rsclust.settings.maps import Zonal
from rsclust.settings.output import Output
from rsclust.settings.reading import MapReading


class ClassArea(Struct, kw_only=True, omit_defaults=True):
    """The size of one class in one zone, or in all.

    Attributes:
        zone: The zone's name, or None in a sum over the zones.
        code, name: The class. The code is None for the part that has no class.
        area_ha: Its hectares, or None if the map has no coordinates.
        pixels: Its pixels, which are given only where hectares are unknown.
        share: Its share of the zone, from 0 to 1.
        mean_conf: The mean confidence of the whole zone, if that layer was given.
    """

    zone: str | None = None
    code: int | None
    name: str
    area_ha: float | None
    share: float | None
    pixels: float | None = None
    mean_conf: float | None = None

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
    """The areas that `zonal` found. `pandas.DataFrame(report)` makes a frame of its rows.

    Attributes:
        rows: A `ClassArea` for each class in each zone, or None if the table went to a file.
        classes: A `ClassArea` for each class, summed over the zones.
        zones: How many zones there are.
        zone_field: The field that names them.
        map, output: The map's name, and the file that was written, if any.
    """

    map: str
    zones: int
    zone_field: str | None
    output: str | None
    classes: list[ClassArea]
    rows: list[ClassArea] | None
    notes: list[Note]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """The rows, from which pandas makes a frame."""
        if self.rows is None:
            raise TypeError(f"the table is in {self.output}; leave out the output to get its rows")
        spare = ("pixels", "mean_conf")
        idle = {name for name in spare if all(getattr(row, name) is None for row in self.rows)}
        return ({k: v for k, v in asdict(row).items() if k not in idle} for row in self.rows)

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
        if self.rows is None:
            return [heading, *map(cells, self.classes)]
        lines = [["Zone", *heading], *([row.zone, *cells(row)] for row in self.rows)]
        if any(row.mean_conf is not None for row in self.rows):
            means = ("" if row.mean_conf is None else f"{row.mean_conf:.2f}" for row in self.rows)
            for line, mean in zip(lines, ["Zone's confidence", *means], strict=True):
                line.append(mean)
        return lines


def _csv(
    tables: Iterable[ZoneAreas],
    zones: Sequence[str],
    names: Mapping[int, str],
    in_hectares: bool,
    means: np.ndarray | None,
) -> Iterator[str]:
    """The table in pieces. There may be millions of rows, so each name is made safe only once."""

    def cells(*row: object) -> str:
        return csv_text([row]).removeprefix("\ufeff")[:-1]

    classes = {
        code: cells(None if code == UNMAPPED else code, name) for code, name in names.items()
    }
    zones = list(map(cells, zones))
    mark = "" if all(map(str.isascii, [*zones, *classes.values()])) else "\ufeff"
    more = ",pixels" * (not in_hectares) + ",mean_conf" * (means is not None)
    yield f"{mark}zone,code,name,area_ha,share{more}\n"
    line = "{0},{1},{2},{3}{4}\n" if in_hectares else "{0},{1},,{3},{2}{4}\n"
    ends = [""] * len(zones) if means is None else [f",{m}" if m == m else "," for m in means]
    for part in tables:
        yield "".join(
            line.format(zones[zone], classes[code], size, share if size else "", ends[zone])
            for zone, code, size, share in part.rows()
        )


class _Digest:
    """What is kept of the rows as they pass: sums by class, and each zone's two largest classes."""

    def __init__(self, zones: int) -> None:
        self.by_class = np.zeros(UNMAPPED + 1)
        self.majority, self.share = np.full(zones, UNMAPPED), np.full(zones, np.nan)
        self.second, self.second_share = self.majority.copy(), self.share.copy()
        self.unmapped = np.zeros(zones)

    def add(self, part: ZoneAreas) -> ZoneAreas:
        zones, codes, sizes, shares = part
        np.add.at(self.by_class, codes, sizes)
        rest = codes == UNMAPPED
        self.unmapped[zones[rest]] = shares[rest]
        for winners, largest in (self.majority, self.share), (self.second, self.second_share):
            zones, codes, shares = zones[~rest], codes[~rest], shares[~rest]
            np.fmax.at(largest, zones, shares)
            leads = shares == largest[zones]
            np.minimum.at(winners, zones[leads], codes[leads])
            rest = codes == winners[zones]
        return part

    def fields(self, names: dict[int, str]) -> dict[str, np.ndarray]:
        def named(codes: np.ndarray) -> np.ndarray:
            return np.array([None if c == UNMAPPED else names[c] for c in codes.tolist()], object)

        return {
            "majority": named(self.majority),
            "maj_code": np.ma.masked_equal(self.majority.astype(np.int32), UNMAPPED),
            "maj_share": self.share,
            "unmapped": self.unmapped,
            "runner_up": named(self.second),
            "run_code": np.ma.masked_equal(self.second.astype(np.int32), UNMAPPED),
            "run_share": self.second_share,
        }

    def classes(self, names: dict[int, str], in_hectares: bool) -> list[ClassArea]:
        codes = np.flatnonzero(self.by_class)
        sizes = self.by_class[codes]
        columns = codes.tolist(), rounded(sizes).tolist(), rounded(sizes / sizes.sum()).tolist()
        return [
            ClassArea.of(None, code, names[code], size, share, in_hectares)
            for code, size, share in zip(*columns, strict=True)
        ]


def zonal(maps: Inputs, job: Job) -> ZonalReport | EditReport:
    settings = job[Zonal]
    suffix = Path(target := settings.output or "").suffix.lower()
    if target and suffix not in (".csv", ".tif", ".tiff", *VECTOR_FORMATS):
        raise OptionError(
            f"{target} is no table, map or vector file; end it in one of "
            f".csv, .tif, {', '.join(VECTOR_FORMATS)}."
        )
    load_linker_in_background()
    if suffix in (".tif", ".tiff"):
        settings.refuse("has no place in a map of parcels, only in a table or layer", "confidence")
        return run(Parcels(job.adding(Output(output=target, overwrite=settings.overwrite))), maps)
    paths = map_paths(maps)
    layers = confidence_files(settings.confidence, paths) if settings.confidence else []

    def opened() -> ClassMap:
        scene = load_map(paths, job[MapReading])
        scene.own_files = layers  # No output may replace them.
        return scene

    return run_on_scene(partial(_zonal, layers), opened, job)


class Parcels(Edit):
    """A map in which each zone has its majority class. All tiles of a batch are read as one."""

    name = "zonal"

    def prepare(self, pool: ScenePool) -> Prepared:
        zones = read_zones(self.job[Zonal], by_feature=True)
        order = painting_order(zones.shapes)
        zones = zones._replace(names=[zones.names[n] for n in order], shapes=zones.shapes[order])
        with (
            pool[0].open(self.open) as scene,
            tempfile.SpooledTemporaryFile(ZONE_SIZES_MEMORY_BYTES) as spill,
        ):
            assert isinstance(scene, ClassMap)
            tally, digest = ZoneTally(scene, zones, spill), _Digest(len(order))
            tally.count(pool.engine)
            if not tally.present[:UNMAPPED].any():
                raise _miss(zones, scene)
            for part in tally.tables():
                digest.add(part)
            present = np.flatnonzero(tally.present[:UNMAPPED]).tolist()
            legend = legend_like(scene, scene.legend(present).classes)
            self.notes += [*zones.notes, *_notes(scene, zones, digest, in_hectares=True)]
        codes = np.append(UNMAPPED, digest.majority)
        values = np.where(codes == UNMAPPED, legend.nodata or 0, codes).astype(legend.dtype)
        layout, mapped = OutputLayout.of_map(legend, scene.tags), digest.majority != UNMAPPED
        work = Work([layout], lambda w, _: ([tally.outlines.painted(w, values, mapped)], {}))
        # `zonal` has no --out-dir or --scheduler, so this never has to pickle.
        return self.prepared(lambda *_: work, layout, self.name)


def _zonal(layers: list[str], scene: ClassMap, job: Job, engine: Engine) -> Files:
    settings = job[Zonal]
    target = Path(settings.output) if settings.output else None
    to_vector = target is not None and target.suffix.lower() != ".csv"
    zones = read_zones(settings, by_feature=to_vector)
    with tempfile.SpooledTemporaryFile(ZONE_SIZES_MEMORY_BYTES) as spill:
        tally = ZoneTally(scene, zones, spill)
        with open_confidence(layers, scene) if layers else nullcontext() as confidence:
            means = tally.count(engine, confidence)
        if not tally.present.any():
            raise _miss(zones, scene)
        if means is not None and tally.present[:UNMAPPED].any() and np.isnan(means).all():
            raise OverlapError(
                f"{layers[0]} has no value in any zone; give this map's --confidence."
            )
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
            notes.append(warning(f"{doubt}: {zones.listing(unplaced)}.", "zones-unmeasured"))
        if not target:
            rows = _rows(tables, zones, names, in_hectares, means)
        elif to_vector:
            for _ in tables:
                pass
            fields = digest.fields(names) | ({} if means is None else {"mean_conf": means})
            layer, said = zones_with(target, zones.layer, fields)
            notes += said
            yield target, layer
        else:
            yield target, _csv(tables, zones.names, names, in_hectares, means)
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
    return OverlapError(
        f"No zone of {zones.layer.name} ({extent}) lies on {scene.name} "
        f"({grid_extent_text(scene.grid)}); check the files, or correct the CRS with --zones-crs."
    )


def _rows(
    tables: Iterator[ZoneAreas],
    zones: Zones,
    names: dict[int, str],
    in_hectares: bool,
    means: np.ndarray | None,
) -> list[ClassArea]:
    rows: list[ClassArea] = []
    for part in tables:
        for zone, code, size, share in part.rows():
            rows.append(
                ClassArea.of(zones.names[zone], code, names[code], size, share, in_hectares)
            )
            if means is not None and not np.isnan(means[zone]):
                rows[-1].mean_conf = float(means[zone])
        if len(rows) > MAX_PRINTED_ROWS:
            raise OptionError(
                f"The table has over {MAX_PRINTED_ROWS:,} rows; write it with -o areas.csv."
            )
    return rows


def _notes(scene: ClassMap, zones: Zones, digest: _Digest, in_hectares: bool) -> Iterator[Note]:
    layer = zones.layer
    if not (scene.grid.crs and layer.crs):
        yield no_crs_note(layer.name, layer.crs, scene, "zones")
    if not in_hectares:
        yield Note(
            f"The ground size of the pixels of {scene.name} is unknown, so areas are in pixels.",
            "area-unknown",
        )
    if (bare := digest.unmapped == 1).any():
        yield Note(
            f"Wholly unmapped, as they lie outside the map or on nodata: {zones.listing(bare)}.",
            "zones-unmeasured",
        )
    yield from scene.zero_notes(digest.by_class[0] > 0)
