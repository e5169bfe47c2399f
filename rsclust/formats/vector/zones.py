"""Reading zones: their names, and their ground as valid polygons that do not overlap themselves."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import shapely

from rsclust.core.errors import Caution, InputError
from rsclust.core.wording import first_few, some_of
from rsclust.formats.crs import in_degrees, user_crs
from rsclust.formats.vector.layer import VectorLayer, holds_features, read_features
from rsclust.formats.vector.polygons import is_polygon, mended, single_parts
from rsclust.formats.vector.tables import field_key
from rsclust.settings.maps import Zonal

# Field names that suit a zone, the best first.
_NAMING = (
    r"name|zone|nom|nombre|nome|naam",
    r".*(name|nom).*|.*(zone|district|county|region|parcel|field|label)",
    r".*(id|code|key)\d*|.*(no|nr|number)",
)


class Zones(NamedTuple):
    """`shapes` has a valid polygon or multipolygon, which may be empty, for each of the `names`."""

    layer: VectorLayer
    field: str | None
    names: list[str]
    shapes: np.ndarray
    notes: list[str]

    def listing(self, chosen: np.ndarray) -> str:
        return some_of([self.names[zone] for zone in np.flatnonzero(chosen)], 3)


def read_zones(settings: Zonal, by_feature: bool) -> Zones:
    """Features that share a name are one zone, unless the result goes `by_feature`."""
    if not holds_features(settings.zones):
        raise InputError("--zones takes polygons; give a vector file such as a GeoPackage.")
    crs = user_crs(settings.zones_crs, "--zones-crs")
    layer = read_features(settings.zones, crs, settings.encoding, stored=by_feature)
    if not layer.takes_encoding:
        settings.refuse(f"does not apply to {layer.name}, which has its own encoding", "encoding")
    geometries, notes = _areal(layer), list(layer.notes)
    key = _named_field(layer, settings.zone_field) if settings.zone_field else _plain_field(layer)
    field = None if key is None else layer.titles[key]
    names = [str(number) for number in layer.ids] if key is None else layer.fields[key].tolist()
    if not (settings.zone_field or by_feature):
        source = f"the field {field}" if field else "their feature IDs"
        notes.append(f"Zones are named by {source}; --zone-field chooses another.")
    if blank := names.count(""):
        names = [name or f"feature {number}" for name, number in zip(names, layer.ids, strict=True)]
        notes.append(f"Features without a {field} ({blank:,}) are named by their feature IDs.")
    geometries, repaired = _valid(geometries, layer.crs)
    if repaired.any():
        listed = some_of([names[feature] for feature in np.flatnonzero(repaired)], 3)
        notes.append(f"Invalid outlines in {layer.name} were repaired for measuring: {listed}.")
    if shared := [name for name, count in Counter(names).items() if count > 1]:
        outcome = "each keep their own result" if by_feature else "are one zone"
        notes.append(f"Features that share a {field} {outcome}: {some_of(shared, 3)}.")
        if not by_feature:
            names, geometries = _dissolved(names, geometries)
    if not by_feature:
        layer = layer._replace(fields={}, geometries=None)
    zones = Zones(layer, field, names, geometries, notes)
    if (empty := shapely.get_num_coordinates(geometries) == 0).all():
        raise InputError(f"{layer.name} holds no polygon with an area; give a file of zones.")
    if empty.any():
        doubt = f"Some zones have no readable outline, and so no area: {zones.listing(empty)}."
        notes.append(Caution(doubt))
    return zones


def _areal(layer: VectorLayer) -> np.ndarray:
    """The geometries, if all that have any are or hold polygons."""
    geometries = layer.geometries
    if geometries is None:
        raise InputError(f"{layer.name} holds points, which have no area; give polygons as zones.")
    kinds = shapely.GeometryType
    plain = np.isin(shapely.get_type_id(geometries), [kinds.POLYGON, kinds.MULTIPOLYGON])
    others = np.flatnonzero(~plain & layer.located)
    parts, owners = single_parts(geometries[others])
    if len(flat := np.setdiff1d(others, others[owners[is_polygon(parts)]])):
        raise InputError(
            f"Feature {layer.ids[flat[0]]} of {layer.name} is a {geometries[flat[0]].geom_type}, "
            "which has no area; give only polygons as zones, or buffer the points and lines."
        )
    if not np.isfinite(shapely.get_coordinates(geometries)).all():
        raise InputError(f"{layer.name} has coordinates that are not numbers; export it again.")
    return geometries


def _named_field(layer: VectorLayer, name: str) -> str:
    key = next((key for key, title in layer.titles.items() if title == name), field_key(name))
    if key not in layer.fields:
        titles = first_few((layer.titles[key] for key in layer.fields), 12) or "none"
        raise InputError(f"{layer.name} has no field {name!r} for --zone-field; it has {titles}.")
    return key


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
