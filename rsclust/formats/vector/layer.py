"""Points and polygons with their fields, from a vector file or a table."""

import array
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rsclust.core.errors import LabelError, Note, OptionError
from rsclust.core.objects import held_frame
from rsclust.core.text_files import parse_degrees, parse_number
from rsclust.core.wording import first_few, without_secrets
from rsclust.formats.crs import WGS84, user_crs
from rsclust.formats.remote.fetch import also_remote
from rsclust.formats.vector.datasets import (
    VECTOR_SUFFIXES,
    Dataset,
    parts_of,
    read_dataset,
    read_frame,
)
from rsclust.formats.vector.tables import (
    TABLE_SUFFIXES,
    Table,
    field_key,
    is_csv,
    split_layer,
    suffix_of,
    table_parts,
)

_PROJECTED = [("x", "y"), ("easting", "northing"), ("east", "north"), ("pointx", "pointy")]
_PROJECTED += [("xcoord", "ycoord")]
_GEOGRAPHIC = [
    (lon, lat) for lon in ("lon", "long", "lng", "longitude") for lat in ("lat", "latitude")
]
_GEOGRAPHIC += [("decimallongitude", "decimallatitude")]
# Read only where a table has none of the plainer pairs.
_RARER_PROJECTED = [("utmx", "utmy"), ("xutm", "yutm"), ("utme", "utmn"), ("coordx", "coordy")]
_RARER_PROJECTED += [("xcoordinate", "ycoordinate"), ("utmeasting", "utmnorthing")]
_RARER_GEOGRAPHIC = [("longitud", "latitud")] + [
    (form.format(lon), form.format(lat))
    for lon, lat in _GEOGRAPHIC
    for form in ("{}dd", "{}deg", "{}dms", "{}wgs84", "gps{}")
]
_PLAIN, _RARER = _PROJECTED + _GEOGRAPHIC, _RARER_PROJECTED + _RARER_GEOGRAPHIC
COORDINATE_FIELDS = {name for pair in _PLAIN + _RARER for name in pair}
# Earth Engine exports GeoJSON under `.geo`; QGIS and GeoPandas export WKT.
_GEOMETRY_FIELDS = ("geo", "wkt", "wktgeom", "geometry")
_TEXT = np.dtypes.StringDType()


class VectorLayer(NamedTuple):
    """Fields as text by `field_key`, and shapely `geometries` or, from a table, `points` (2, rows).

    `titles` spell the fields as the file does. `crs` is None where coordinates are the raster's.
    `ids` tells users which feature is meant.
    """

    name: str
    files: list[str]
    fields: dict[str, np.ndarray]
    titles: dict[str, str]
    ids: Sequence[int]
    crs: str | None
    geometries: np.ndarray | None = None
    points: np.ndarray | None = None
    notes: Sequence[Note] = ()
    takes_encoding: bool = False
    stored: Dataset | None = None

    def key_of(self, name: str) -> str:
        """Two spellings may be two fields, so an exact one wins."""
        return next((key for key, title in self.titles.items() if title == name), field_key(name))

    def required_key(self, name: str, flag: str) -> str:
        if (key := self.key_of(name)) not in self.fields:
            titles = first_few((self.titles[key] for key in self.fields), 12) or "none"
            raise OptionError(f"{self.name} has no field {name!r} for {flag}; it has {titles}.")
        return key

    @property
    def located(self) -> np.ndarray:
        if self.points is not None:
            return np.isfinite(self.points).all(axis=0)
        import shapely

        return shapely.get_num_coordinates(self.geometries) > 0


def holds_features(text: str) -> bool:
    return held_frame(text) is not None or suffix_of(text) in TABLE_SUFFIXES + VECTOR_SUFFIXES


@also_remote
def read_features(
    text: str, crs: str | None, encoding: str = "utf-8", shared: bool = False, stored: bool = False
) -> VectorLayer:
    """`crs` overrides the file's, and so does `encoding` unless it is `shared` with a CSV.

    The layer as it is `stored` is kept only if asked for.
    """
    path, layer = split_layer(text)
    if Path(path).suffix.lower() in TABLE_SUFFIXES:
        return _read_points(text, crs, encoding)._replace(takes_encoding=is_csv(text))
    name = without_secrets(path)
    if (frame := held_frame(text)) is not None:
        found, files = read_frame(frame, name), []
    else:
        found, files = read_dataset(path, name, layer, encoding, shared), parts_of(path)
    undefined = "undefined" in (found.crs or "undefined").casefold()
    crs = crs or (None if undefined else user_crs(found.crs, f"The CRS of {name},"))
    fields, titles = _merged(found.texts())
    features = VectorLayer(name, files, fields, titles, found.ids, crs, found.geometries())
    kept = found if stored and found.dtypes is not None else None
    return features._replace(notes=found.notes, takes_encoding=found.takes_encoding, stored=kept)


def _merged(columns: dict[str, list[str]]) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """GeoJSON features may each spell a key their way. Spellings that disagree stay two fields."""
    fields: dict[str, np.ndarray] = {}
    titles: dict[str, str] = {}
    for title, texts in columns.items():
        key, cells = field_key(title), np.array(texts, _TEXT)
        while (
            key in fields and ((fields[key] != cells) & (fields[key] != "") & (cells != "")).any()
        ):
            key += "_"
        fields[key] = np.where(cells == "", fields.get(key, cells), cells)
        titles.setdefault(key, title)
    return fields, titles


def _coordinate_pairs(keys: Collection[str]) -> list[tuple[str, str]]:
    plain, rarer = (
        [(x, y) for x, y in pairs if x in keys and y in keys] for pairs in (_PLAIN, _RARER)
    )
    return plain or rarer


def _read_points(text: str, crs: str | None, encoding: str) -> VectorLayer:
    def is_header(keys: Collection[str]) -> bool:
        # A workbook's sheet of notes may well speak of a geometry.
        shaped = is_csv(text) and sum(map(bool, keys)) > 1 and set(keys) & set(_GEOMETRY_FIELDS)
        return bool(shaped or _coordinate_pairs(keys))

    path, sheet = split_layer(text)
    name = f"{path}::{sheet}" if sheet else path
    wanted = "the columns x,y or easting,northing or lon,lat"
    lines, coordinates, in_degrees = array.array("i"), array.array("d"), False
    pieces, shapes = defaultdict(list), []
    for part in table_parts(text, encoding, is_header, wanted):
        if pairs := _coordinate_pairs(part.columns):
            # Degrees need no guess about their CRS, so they win unless one was named.
            pair = pairs[0] if crs else pairs[-1]
            (x, angles), (y, _) = (
                _axis(name, part, *axis) for axis in zip(pair, ("EW", "NS"), strict=True)
            )
            in_degrees |= angles or pair in _GEOGRAPHIC + _RARER_GEOGRAPHIC
            coordinates.frombytes(np.column_stack([x, y]).tobytes())
        else:
            column = next(key for key in _GEOMETRY_FIELDS if key in part.columns)
            cells = part.columns.pop(column)
            in_degrees |= any(cell.startswith("{") for cell in cells)
            shapes.append(_geometries(name, part.lines, cells))
        lines.extend(part.lines)
        for key in (key for key in part.columns if key not in COORDINATE_FIELDS):
            pieces[key].append(np.array(part.columns[key], _TEXT))
    fields = {key: np.concatenate(pieces.pop(key)) for key in list(pieces)}
    crs = crs or (user_crs(WGS84, "") if in_degrees else None)
    if shapes:
        return VectorLayer(name, [path], fields, part.titles, lines, crs, np.concatenate(shapes))
    points = np.frombuffer(coordinates).reshape(-1, 2).T
    return VectorLayer(name, [path], fields, part.titles, lines, crs, points=points)


def _geometries(name: str, lines: list[int], cells: list[str]) -> np.ndarray:
    import shapely

    shapes = np.full(len(cells), None, object)
    for row, cell in enumerate(cells):
        parse = shapely.from_geojson if cell.startswith("{") else shapely.from_wkt
        if cell and (shape := parse(cell, on_invalid="ignore")) is None:
            raise LabelError(
                f"Line {lines[row]} of {name} has a geometry that is neither WKT nor GeoJSON; "
                "correct it or remove the line."
            )
        shapes[row] = shapely.force_2d(shape) if cell else None
    return shapes


def _axis(name: str, table: Table, key: str, hemispheres: str) -> tuple[np.ndarray, bool]:
    """A column's coordinates, and whether any was written as an angle."""
    values, angles = [], False
    for line, cell in zip(table.lines, table.columns[key], strict=True):
        value = parse_number(cell) if cell else np.nan
        if value is None:
            value, angles = parse_degrees(cell, hemispheres), True
        if value is None:
            swapped = parse_degrees(cell, "NSEW") is not None
            problem = (
                "so longitude and latitude look swapped; exchange the two headings"
                if swapped
                else "which is not a number or an angle; correct it or remove the line"
            )
            raise LabelError(f"Line {line} of {name} has {key} {cell!r}, {problem}.")
        values.append(value)
    return np.array(values, float), angles
