"""Zones as names and valid polygons, and written out as they were read with further fields."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from rsclust.core.errors import BrokenFileError, LabelError, Note, OptionError, warning
from rsclust.core.wording import some_of
from rsclust.formats.crs import in_degrees, user_crs
from rsclust.formats.publish import Content
from rsclust.formats.vector.layer import VectorLayer, holds_features, read_features
from rsclust.formats.vector.polygons import is_polygon, mended, single_parts
from rsclust.formats.vector.writer import FeatureBatch, write_vector
from rsclust.settings.maps import Zonal

# Field names that suit a zone, the best first.
_NAMING = (
    r"name|zone|nom|nombre|nome|naam",
    r".*(name|nom).*|.*(zone|district|county|region|parcel|field|label)",
    r".*(id|code|key)\d*|.*(no|nr|number)",
)
_SHAPEFILE_LETTERS = 10


class Zones(NamedTuple):
    """`shapes` has a valid polygon or multipolygon, which may be empty, for each of the `names`."""

    layer: VectorLayer
    field: str | None
    names: list[str]
    shapes: np.ndarray
    notes: list[Note]

    def listing(self, chosen: np.ndarray) -> str:
        return some_of([self.names[zone] for zone in np.flatnonzero(chosen)], 3)


def read_zones(settings: Zonal, by_feature: bool) -> Zones:
    """Features that share a name are one zone, unless the result goes `by_feature`."""
    if not holds_features(settings.zones):
        raise OptionError("--zones takes polygons; give a vector file such as a GeoPackage.")
    crs = user_crs(settings.zones_crs, "--zones-crs")
    layer = read_features(settings.zones, crs, settings.encoding, stored=by_feature)
    if not layer.takes_encoding:
        settings.refuse(f"does not apply to {layer.name}, which has its own encoding", "encoding")
    (geometries, repaired), notes = valid_polygons(layer, "zones"), list(layer.notes)
    named = settings.zone_field
    key = layer.required_key(named, "--zone-field") if named else _plain_field(layer)
    field = None if key is None else layer.titles[key]
    names = [str(number) for number in layer.ids] if key is None else layer.fields[key].tolist()
    if not (settings.zone_field or by_feature):
        source = f"the field {field}" if field else "their feature IDs"
        said = f"Zones are named by {source}; --zone-field chooses another."
        notes.append(Note(said, "zone-names"))
    if blank := names.count(""):
        names = [name or f"feature {number}" for name, number in zip(names, layer.ids, strict=True)]
        said = f"Features without a {field} ({blank:,}) are named by their feature IDs."
        notes.append(Note(said, "zone-names"))
    if repaired.any():
        listed = some_of([names[feature] for feature in np.flatnonzero(repaired)], 3)
        said = f"Invalid outlines in {layer.name} were repaired for measuring: {listed}."
        notes.append(Note(said, "outlines-repaired"))
    if shared := [name for name, count in Counter(names).items() if count > 1]:
        outcome = "each keep their own result" if by_feature else "are one zone"
        said = f"Features that share a {field} {outcome}: {some_of(shared, 3)}."
        notes.append(Note(said, "zone-names"))
        if not by_feature:
            names, geometries = _dissolved(names, geometries)
    if not by_feature:
        layer = layer._replace(fields={}, geometries=None)
    zones = Zones(layer, field, names, geometries, notes)
    if (empty := shapely.get_num_coordinates(geometries) == 0).all():
        raise LabelError(f"{layer.name} holds no polygon with an area; give a file of zones.")
    if empty.any():
        doubt = f"Some zones have no readable outline, and so no area: {zones.listing(empty)}."
        notes.append(warning(doubt, "zones-unmeasured"))
    return zones


def valid_polygons(layer: VectorLayer, role: str) -> tuple[np.ndarray, np.ndarray]:
    """The geometries, if all that have any are or hold polygons, and which had to be repaired."""
    geometries = layer.geometries
    if geometries is None:
        raise LabelError(f"{layer.name} holds points, which have no area; give polygons as {role}.")
    kinds = shapely.GeometryType
    plain = np.isin(shapely.get_type_id(geometries), [kinds.POLYGON, kinds.MULTIPOLYGON])
    others = np.flatnonzero(~plain & layer.located)
    parts, owners = single_parts(geometries[others])
    if len(flat := np.setdiff1d(others, others[owners[is_polygon(parts)]])):
        raise LabelError(
            f"Feature {layer.ids[flat[0]]} of {layer.name} is a {geometries[flat[0]].geom_type}, "
            f"which has no area; give only polygons as {role}, or buffer the points and lines."
        )
    if not np.isfinite(shapely.get_coordinates(geometries)).all():
        raise BrokenFileError(
            f"{layer.name} has coordinates that are not numbers; export it again."
        )
    return _valid(geometries, layer.crs)


def painting_order(shapes: np.ndarray) -> np.ndarray:
    """The file's order, except that a polygon follows any larger one that holds all of it."""
    inner, outer = shapely.STRtree(shapes).query(shapes)
    boxes, areas = shapely.bounds(shapes) * [1, 1, -1, -1], shapely.area(shapes)
    possible = (boxes[inner] >= boxes[outer]).all(axis=1) & (areas[outer] > 1.001 * areas[inner])
    inner, outer = inner[possible], outer[possible]
    held = shapely.within(shapes[inner], shapes[outer])
    inner, outer, turns = inner[held], outer[held], np.arange(len(shapes))
    np.maximum.at(turns, inner, outer)
    return np.lexsort((np.bincount(inner, minlength=len(shapes)), turns))


def _plain_field(layer: VectorLayer) -> str | None:
    """A guess must not join features, so only a field that tells them all apart will do."""
    for pattern in _NAMING:
        for key, cells in layer.fields.items():
            if re.fullmatch(pattern, key) and len(set(cells.tolist()) - {""}) == len(cells):
                return key
    return None


def _valid(geometries: np.ndarray, crs: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Valid polygons and multipolygons, and which were invalid. Parts that overlap count once."""
    geometries = mended(geometries) if in_degrees(crs) else geometries.copy()
    invalid = ~shapely.is_valid(geometries) & ~shapely.is_missing(geometries)
    mixed = shapely.get_type_id(geometries) == shapely.GeometryType.GEOMETRYCOLLECTION
    for feature in np.flatnonzero(invalid | mixed):
        parts = single_parts(shapely.make_valid(single_parts(geometries[[feature]])[0]))[0]
        geometries[feature] = shapely.union_all(parts[is_polygon(parts)])
    return geometries, invalid


def _dissolved(names: list[str], geometries: np.ndarray) -> tuple[list[str], np.ndarray]:
    members: dict[str, list[shapely.Geometry]] = {}
    for name, geometry in zip(names, geometries, strict=True):
        members.setdefault(name, []).append(geometry)
    joined = [own[0] if len(own) == 1 else shapely.union_all(own) for own in members.values()]
    return list(members), np.array(joined, object)


def zones_with(
    target: Path, layer: VectorLayer, added: Mapping[str, np.ndarray]
) -> tuple[Content, list[Note]]:
    """The layer with the `added` fields, and notes on it."""
    assert layer.geometries is not None
    if target.suffix.lower() == ".fgb" and not layer.located.all():
        raise OptionError(f"{target} cannot hold the zones that have no outline; write a .gpkg.")
    notes: list[Note] = []
    if stored := layer.stored:
        wkb, fields = stored.wkb, {}
        for (title, cells), dtype in zip(stored.columns.items(), stored.dtypes or (), strict=True):
            fields[title] = _typed(cells, dtype)
            if dtype == "int64" and cells.dtype.kind == "f" and (np.abs(cells) > 2**53).any():
                doubt = (
                    f"The field {title} has gaps, so its numbers of over 15 digits were rounded."
                )
                notes.append(warning(doubt, "fields-changed"))
    else:
        wkb = shapely.to_wkb(layer.geometries)
        fields = {layer.titles[key]: cells.astype(object) for key, cells in layer.fields.items()}
    titles = _distinct(fields)
    notes += (
        Note(
            f"The field {old} is written as {new}, since another differs from it only in case.",
            "fields-changed",
        )
        for old, new in zip(fields, titles, strict=True)
        if old != new
    )
    fields = dict(zip(titles, fields.values(), strict=True))
    suffix = _free_suffix(added, fields)
    renamed = {_with_suffix(name, suffix): values for name, values in added.items()}
    if suffix:
        said = f"{layer.name} has such fields already, so the new ones are {', '.join(renamed)}."
        notes.append(Note(said, "fields-changed"))
    if target.suffix == ".shp" and (
        long := [t for t in fields if len(t.encode()) > _SHAPEFILE_LETTERS]
    ):
        said = f"A shapefile cuts long field names, such as {long[0]}; a .gpkg keeps them."
        notes.append(Note(said, "fields-changed"))
    batches, kind = [FeatureBatch(wkb, fields | renamed)], _geometry_type(layer)
    return partial(write_vector, batches=batches, crs=layer.crs, geometry_type=kind), notes


def _distinct(titles: Iterable[str]) -> list[str]:
    found: dict[str, str] = {}
    for title in titles:
        while title.casefold() in found:
            title += "_"
        found[title.casefold()] = title
    return list(found.values())


def _with_suffix(name: str, suffix: str) -> str:
    return name[: _SHAPEFILE_LETTERS - len(suffix)] + suffix


def _free_suffix(names: Iterable[str], titles: Iterable[str]) -> str:
    """One ending for all new names, so that those of one run belong together."""
    taken, suffix = {title.casefold()[:_SHAPEFILE_LETTERS] for title in titles}, ""
    while any(_with_suffix(name, suffix) in taken for name in names):
        suffix = f"_{int(suffix[1:] or 1) + 1}"
    return suffix


def _typed(cells: np.ndarray, dtype: str) -> np.ndarray:
    """pyogrio gives whole numbers and booleans with gaps as floats, and dates as text."""
    if dtype.startswith("datetime64") and cells.dtype == object:
        times = [datetime.fromisoformat(cell) if cell else None for cell in cells]
        plain = [t.astimezone(UTC).replace(tzinfo=None) if t and t.tzinfo else t for t in times]
        zoned = any(time and time.tzinfo for time in times)
        return np.array(plain, dtype).view(np.dtype(dtype, metadata={"zone": "UTC" * zoned}))
    if dtype.startswith(("int", "bool")) and cells.dtype.kind == "f":
        return np.ma.array(np.nan_to_num(cells).astype(dtype), mask=np.isnan(cells))
    return np.array(list(map(_plain, cells)), object) if cells.dtype == object else cells


def _plain(cell: object) -> object:
    """Few formats hold lists or bytes, so they become text."""
    if isinstance(cell, np.ndarray):
        return json.dumps(cell.tolist(), ensure_ascii=False)
    return cell.hex() if isinstance(cell, bytes) else cell


def _geometry_type(layer: VectorLayer) -> str:
    """A shapefile says Polygon also where it holds multipolygons."""
    assert layer.geometries is not None
    shapes = layer.geometries[layer.located]
    if np.ptp(shapely.get_type_id(shapes)):
        return "Unknown"
    raised = layer.stored and layer.stored.geometry_type.endswith(" Z")
    return f"{shapes[0].geom_type}{' Z' if raised else ''}"
