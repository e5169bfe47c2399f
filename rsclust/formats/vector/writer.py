"""Vector files of any size, written a batch of features at a time in the format of their extension."""

import re
import shutil
import sqlite3
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from queue import Full, Queue
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
from arro3.core import Array, DataType, Field, RecordBatch, RecordBatchReader, Schema

from rsclust.core.errors import OptionError, WriteError, write_failure
from rsclust.core.legend import Legend
from rsclust.core.system import WINDOWS
from rsclust.formats.ownership import MADE_WITH
from rsclust.formats.publish import Content

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_STYLE_TABLE = """
CREATE TABLE layer_styles (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, f_table_catalog TEXT(256),
    f_table_schema TEXT(256), f_table_name TEXT(256), f_geometry_column TEXT(256),
    styleName TEXT(30), styleQML TEXT, styleSLD TEXT, useAsDefault BOOLEAN, description TEXT,
    owner TEXT(30), ui TEXT(30), update_time DATETIME
);
INSERT INTO gpkg_contents (table_name, data_type, identifier, srs_id)
VALUES ('layer_styles', 'attributes', 'layer_styles', 0);
"""
_STYLE_ROW = """
INSERT INTO layer_styles (
    f_table_catalog, f_table_schema, f_table_name, f_geometry_column, styleName, styleQML,
    styleSLD, useAsDefault
) SELECT '', '', table_name, column_name, 'classes', ?, '', 1 FROM gpkg_geometry_columns
"""


class FeatureBatch(NamedTuple):
    """WKB, and a value for each in every field. None, NaN, NaT and masked values are null."""

    geometries: np.ndarray | list[bytes]
    fields: Mapping[str, np.ndarray]


def split_wkb(content: np.ndarray, offsets: np.ndarray) -> list[bytes]:
    """The geometries that lie end to end in `content`."""
    whole = content.tobytes()
    return [whole[start:end] for start, end in pairwise(offsets.tolist())]


class _Format(NamedTuple):
    driver: str
    file_options: Mapping[str, str]
    layer_options: Mapping[str, str]
    in_degrees: bool = False


_DESCRIBED = {"DESCRIPTION": MADE_WITH}
_SHAPEFILE_NOTE = (
    f"<metadata><dataIdInfo><idCredit>{MADE_WITH}</idCredit></dataIdInfo></metadata>\n"
)
# GDAL's types of field, where they are not int64.
_NUMBERS = {
    "b1": "b1",
    "i1": "i2",
    "u1": "i2",
    "i2": "i2",
    "u2": "i4",
    "i4": "i4",
    "f4": "f4",
    "f8": "f8",
}
_ENDINGS = {".kml": rb"</kml>\s*\Z", ".geojson": rb"\n\}\s*\Z"}
VECTOR_FORMATS = {
    ".gpkg": _Format("GPKG", {"VERSION": "1.2"}, _DESCRIBED),
    ".shp": _Format(
        "ESRI Shapefile", {}, {"ENCODING": "UTF-8", "2GB_LIMIT": "YES", "RESIZE": "YES"}
    ),
    ".fgb": _Format("FlatGeobuf", {}, _DESCRIBED),
    ".geojson": _Format(
        "GeoJSON", {}, _DESCRIBED | {"RFC7946": "YES", "COORDINATE_PRECISION": "9"}, True
    ),
    ".kml": _Format("KML", {"DOCUMENT_ID": "rsclust-layer"}, {}, True),
}


def vector_format(target: Path) -> _Format:
    # GDAL would look for the parts of `a.SHP` under other names than it gives them.
    suffix = target.suffix if target.suffix.lower() == ".shp" else target.suffix.lower()
    if suffix not in VECTOR_FORMATS:
        raise OptionError(
            f"{target} is no vector format that rsclust writes; end it in one of "
            f"{', '.join(VECTOR_FORMATS)}."
        )
    return VECTOR_FORMATS[suffix]


def layer_name(target: Path, otherwise: str) -> str:
    """A layer's name may not start with a sign, nor like a GeoPackage's own tables."""
    allowed = re.match(r"(?i)(?!gpkg|sqlite_|rtree_|layer_styles$)\w", target.stem)
    return target.stem if allowed and target.stem.isprintable() else otherwise


def write_vector(
    staged: Path,
    target: Path,
    batches: Iterable[FeatureBatch],
    crs: str | None,
    geometry_type: str,
    style: tuple[str, Legend] | None = None,
) -> None:
    """Stage one layer. There must be a batch, if only an empty one, and all have the same fields.

    A GeoPackage takes a `style`: the field that holds class codes, and their legend. GeoJSON and KML
    are reprojected to longitude and latitude.
    """
    from pyogrio.errors import DataLayerError, DataSourceError
    from pyogrio.util import vsi_path

    form = vector_format(target)
    if form.in_degrees and crs is None:
        raise OptionError(
            f"{target} must hold longitude and latitude, but the input has no CRS; write a .gpkg."
        )
    # pyogrio reads a path as a URL, and would write `a!b.gpkg` to `b.gpkg`.
    plain = vsi_path(str(staged)) == str(staged) and str(staged).isprintable()
    try:
        with tempfile.TemporaryDirectory(dir=staged.parent if plain else None) as folder:
            path, layer = Path(folder, "layer" + target.suffix.lower()), layer_name(target, "layer")
            _write_layer(
                path, form, iter(batches), layer=layer, crs=crs, geometry_type=geometry_type
            )
            if style and form.driver == "GPKG":
                _add_style(path, *style)
            _require_ending(path)
            if path.suffix == ".shp":  # It has no room for a description.
                path.with_suffix(".shp.xml").write_text(_SHAPEFILE_NOTE)
            for part in list(Path(folder).iterdir()):
                name = target.stem + part.name.removeprefix("layer")
                # On Windows a moved file would stay as private as the temporary folder is.
                bring = shutil.copyfile if WINDOWS else shutil.move
                bring(part, staged if part == path else staged.with_name(name))
    except (OSError, sqlite3.Error, DataLayerError, DataSourceError) as error:
        cause = error if isinstance(error, OSError) else OSError(str(error)[-200:])
        raise write_failure(target, cause) from None


def _require_ending(path: Path) -> None:
    """On a full disk GDAL may cut a text format short and report nothing."""
    if ending := _ENDINGS.get(path.suffix):
        with open(path, "rb") as file:
            file.seek(max(0, path.stat().st_size - 64))
            if not re.search(ending, file.read()):
                raise OSError("it was cut short")


def _unused(name: str, fields: Iterable[str]) -> str:
    taken = {field.lower() for field in fields}
    while name in taken:
        name += "_"
    return name


def _column(values: np.ndarray) -> Array:
    """Objects become text."""
    null, values = np.ma.getmaskarray(values), np.ma.getdata(values)
    if values.dtype.kind not in "biufM":
        cells = zip(values.tolist(), null.tolist(), strict=True)
        texts = [
            None if no or cell is None else str(cell).encode(errors="replace") for cell, no in cells
        ]
        return Array(texts, DataType.large_binary()).cast(DataType.large_string())
    null = null | np.isnan(values)
    if values.dtype == "M8[D]":
        numbers, kind = values.astype("i4"), DataType.date32()
    elif values.dtype.kind == "M":
        zone = values.dtype.metadata and values.dtype.metadata["zone"]
        numbers, kind = (
            values.astype("M8[ms]").astype("i8"),
            DataType.timestamp("ms", tz=zone or None),
        )
    else:
        numbers, kind = np.ascontiguousarray(values, _NUMBERS.get(values.dtype.str[1:], "i8")), None
    column = Array.from_numpy(numbers)
    if null.any():
        column = Array(np.ma.array(numbers, mask=null).tolist(), column.type)
    return column.cast(kind) if kind else column


def _write_layer(path: Path, form: _Format, batches: Iterator[FeatureBatch], **layer: Any) -> None:
    from pyogrio.raw import write_arrow

    names = list((first := next(batches)).fields)
    geometry, options = _unused("geom", names), dict(form.layer_options)
    if form.driver == "GPKG":
        options |= {"FID": _unused("fid", names), "GEOMETRY_NAME": geometry}

    def arrow(batch: FeatureBatch) -> RecordBatch:
        wkb = Array([*batch.geometries], DataType.large_binary())
        columns = [wkb, *map(_column, batch.fields.values())]
        return RecordBatch.from_arrays(
            columns,
            schema=Schema(
                [
                    Field(name, own.type)
                    for name, own in zip([geometry, *names], columns, strict=True)
                ]
            ),
        )

    # Only an Arrow stream gives pyogrio a layer piece by piece: appending rewrites some formats.
    def write(waiting: Iterator[RecordBatch]) -> None:
        write_arrow(
            RecordBatchReader.from_batches(head.schema, waiting), str(path), driver=form.driver,
            geometry_name=geometry, dataset_options=form.file_options, layer_options=options,
            **layer,
        )  # fmt: skip

    with warnings.catch_warnings(action="ignore"):
        _feed(write, chain([head := arrow(first)], map(arrow, batches)))


def _feed(write: Callable[[Iterator[RecordBatch]], None], batches: Iterable[RecordBatch]) -> None:
    """Write on another thread while this one makes the next batch."""
    waiting: Queue[RecordBatch | None] = Queue(1)

    def hand_over(batch: RecordBatch) -> None:
        while not writing.done():
            with suppress(Full):
                return waiting.put(batch, timeout=0.1)
        return writing.result()

    def taken() -> Iterator[RecordBatch]:
        while (batch := waiting.get()) is not None:
            yield batch

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write, taken())
        try:
            for batch in batches:
                if batch.num_rows:
                    hand_over(batch)
        finally:
            with waiting.mutex:  # The end must fit at once, or a Ctrl-C could strand the writer.
                waiting.maxsize = 0
            waiting.put(None)
        writing.result()
    if not waiting.empty():
        raise WriteError("GDAL stopped before the last feature; nothing was written.")


def _qml(field: str, legend: Legend) -> str:
    style = Element("qgis", version="3.22.0", styleCategories="Symbology")
    renderer = SubElement(style, "renderer-v2", type="categorizedSymbol", attr=field)
    categories, symbols = SubElement(renderer, "categories"), SubElement(renderer, "symbols")
    for entry in legend.classes:
        code, label = str(entry.code), _NOT_IN_XML.sub(" ", entry.name)
        SubElement(categories, "category", value=code, symbol=code, label=label, render="true")
        symbol = SubElement(symbols, "symbol", type="fill", name=code, alpha="1")
        fill = SubElement(symbol, "layer", {"class": "SimpleFill", "enabled": "1"})
        options = SubElement(fill, "Option", type="Map")
        # An outline in the fill's colour hides the hairlines that antialiasing leaves.
        colour = ",".join(map(str, (*entry.rgb, 255)))
        values = {"color": colour, "outline_color": colour, "outline_width": "0", "style": "solid"}
        for name, value in values.items():
            SubElement(options, "Option", type="QString", name=name, value=value)
    return tostring(style, encoding="unicode")


def _add_style(path: Path, field: str, legend: Legend) -> None:
    """Colour a new GeoPackage by the codes in `field`, in the table where QGIS seeks a style."""
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(_STYLE_TABLE)
        database.execute(_STYLE_ROW, [_qml(field, legend)])


def point_batch(x: np.ndarray, y: np.ndarray, fields: dict[str, np.ndarray]) -> FeatureBatch:
    import shapely

    return FeatureBatch(shapely.to_wkb(shapely.points(x, y)), fields)


def point_layer(
    x: np.ndarray, y: np.ndarray, crs: str | None, fields: dict[str, np.ndarray]
) -> Content:
    features = point_batch(x, y, fields)
    return partial(write_vector, batches=[features], crs=crs, geometry_type="Point")
