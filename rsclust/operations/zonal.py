"""`zonal`: the hectares of every class in every zone."""

import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numpy as np

from rsclust.core.errors import Caution, InputError, write_failure
from rsclust.core.limits import MAX_PRINTED_ROWS, ZONE_SIZES_MEMORY_BYTES
from rsclust.formats.crs import extent_text, grid_extent_text
from rsclust.formats.publish import Publication, publishing
from rsclust.formats.vector.digests import input_files
from rsclust.formats.vector.polygons import coordinates
from rsclust.formats.vector.writer import VECTOR_FORMATS, publishing_vector
from rsclust.formats.vector.zones import Zones, read_zones, write_zones
from rsclust.kernels.jit import load_linker_in_background
from rsclust.operations.zone_tally import ZoneTally, rounded
from rsclust.readers.source import Inputs
from rsclust.report.areas import (
    UNMAPPED,
    UNMAPPED_NAME,
    ClassArea,
    ZonalReport,
    ZoneAreas,
    zonal_csv,
)
from rsclust.run.maps import map_paths
from rsclust.scenes.blocks import engine_for
from rsclust.scenes.class_map import ClassMap, load_map
from rsclust.scenes.labels import no_crs_note
from rsclust.scenes.scene import Scene
from rsclust.settings.job import Job
from rsclust.settings.maps import Zonal
from rsclust.settings.reading import MapReading


class _Digest:
    """What is kept of the rows as they pass: sums by class, and each zone's majority."""

    def __init__(self, zones: int) -> None:
        self.by_class = np.zeros(UNMAPPED + 1)
        self.majority, self.share = np.full(zones, UNMAPPED), np.full(zones, np.nan)
        self.unmapped = np.zeros(zones)

    def add(self, table: ZoneAreas) -> ZoneAreas:
        zones, codes, sizes, shares = table
        np.add.at(self.by_class, codes, sizes)
        rest = codes == UNMAPPED
        self.unmapped[zones[rest]] = shares[rest]
        zones, codes, shares = zones[~rest], codes[~rest], shares[~rest]
        np.fmax.at(self.share, zones, shares)
        leads = shares == self.share[zones]
        np.minimum.at(self.majority, zones[leads], codes[leads])
        return table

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
        sums = ZoneAreas(codes, codes, rounded(sizes), rounded(sizes / sizes.sum()))
        return [
            ClassArea.of(None, code, names[code], size, share, in_hectares)
            for _, code, size, share in sums.rows()
        ]


def zonal(maps: Inputs, job: Job) -> ZonalReport:
    settings = job[Zonal]
    target = Path(settings.output) if settings.output else None
    to_vector = target is not None and target.suffix.lower() != ".csv"
    if target and to_vector and target.suffix.lower() not in VECTOR_FORMATS:
        raise InputError(
            f"{target} is neither a table nor a vector file; end it in one of "
            f".csv, {', '.join(VECTOR_FORMATS)}."
        )
    load_linker_in_background()
    with (
        engine_for(job) as engine,
        load_map(map_paths(maps), job[MapReading]) as scene,
        _claimed(target, to_vector, [*scene.files(), *input_files(job)], settings) as publication,
        tempfile.SpooledTemporaryFile(ZONE_SIZES_MEMORY_BYTES) as spill,
    ):
        zones = read_zones(settings, by_feature=to_vector)
        tally = ZoneTally(scene, zones, spill)
        tally.count(engine)
        if not tally.present.any():
            raise _miss(zones, scene)
        names, in_hectares = _class_names(scene, tally.present), tally.areas.known
        digest, rows = _Digest(len(zones.names)), None
        tables = map(digest.add, tally.tables())
        notes = [*scene.all_notes(), *zones.notes]
        if (unplaced := tally.outlines.unplaced).any():
            doubt = (
                "Some zones reach beyond what their CRS can hold, so their unmapped rest is missing"
            )
            notes.append(Caution(f"{doubt}: {zones.listing(unplaced)}."))
        if not (target and publication):
            rows = _rows(tables, zones, names, in_hectares)
        elif to_vector:
            for _ in tables:
                pass
            notes += write_zones(publication, target, zones.layer, digest.fields(names))
        else:
            _write_text(publication, target, zonal_csv(tables, zones.names, names, in_hectares))
    notes += publication.warnings if publication else []
    return ZonalReport(
        map=scene.name,
        zones=len(zones.names),
        zone_field=zones.field,
        output=settings.output,
        classes=digest.classes(names, in_hectares),
        rows=rows,
        notes=[*notes, *_notes(scene, zones, digest, in_hectares)],
    )


def _claimed(
    target: Path | None, to_vector: bool, inputs: list[str], settings: Zonal
) -> AbstractContextManager[Publication | None]:
    if target is None:
        return nullcontext()
    if to_vector:
        return publishing_vector(target, inputs, settings.overwrite)
    return publishing([target], inputs, settings.overwrite)


def _miss(zones: Zones, scene: Scene) -> InputError:
    extent = extent_text(*coordinates(zones.shapes), zones.layer.crs)
    return InputError(
        f"No zone of {zones.layer.name} ({extent}) lies on {scene.name} "
        f"({grid_extent_text(scene.grid)}); check the files, or correct the CRS with --zones-crs."
    )


def _class_names(scene: ClassMap, present: np.ndarray) -> dict[int, str]:
    codes = np.flatnonzero(present[:UNMAPPED]).tolist()
    scene.listed(codes)  # Refuses more values than a class map has.
    return {code: scene.names.get(code, str(code)) for code in codes} | {UNMAPPED: UNMAPPED_NAME}


def _rows(
    tables: Iterator[ZoneAreas], zones: Zones, names: dict[int, str], in_hectares: bool
) -> list[ClassArea]:
    rows: list[ClassArea] = []
    for table in tables:
        rows += (
            ClassArea.of(zones.names[zone], code, names[code], size, share, in_hectares)
            for zone, code, size, share in table.rows()
        )
        if len(rows) > MAX_PRINTED_ROWS:
            raise InputError(
                f"The table has over {MAX_PRINTED_ROWS:,} rows; write it with -o areas.csv."
            )
    return rows


def _write_text(publication: Publication, target: Path, pieces: Iterator[str]) -> None:
    try:
        with open(publication.staged(target), "wb") as file:
            file.writelines(piece.encode(errors="replace") for piece in pieces)
    except OSError as error:
        raise write_failure(target, error) from None


def _notes(scene: ClassMap, zones: Zones, digest: _Digest, in_hectares: bool) -> Iterator[str]:
    layer = zones.layer
    if not (scene.grid.crs and layer.crs):
        yield no_crs_note(layer.name, layer.crs, scene, "zones")
    if not in_hectares:
        yield f"The ground size of the pixels of {scene.name} is unknown, so areas are in pixels."
    if (bare := digest.unmapped == 1).any():
        yield f"Wholly unmapped, as they lie outside the map or on nodata: {zones.listing(bare)}."
    yield from scene.zero_notes(digest.by_class[0] > 0)
