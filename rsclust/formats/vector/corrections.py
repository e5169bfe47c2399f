"""Polygons that say which class a map should have."""

from typing import NamedTuple

import numpy as np
import shapely

from rsclust.core.errors import LabelError, Note, warning
from rsclust.core.legend import LabelClass
from rsclust.core.wording import first_few
from rsclust.formats.crs import user_crs
from rsclust.formats.vector.class_fields import read_classes, without_marks
from rsclust.formats.vector.digests import content_digest, digest
from rsclust.formats.vector.layer import read_features
from rsclust.formats.vector.zones import Zones, painting_order, valid_polygons
from rsclust.settings.maps import Correcting

_FROM, _TO = "from", "to"


class Corrections(NamedTuple):
    """In the order of painting, each with its position in `classes` and its `from`, or none."""

    name: str
    state: str
    zones: Zones
    classes: list[LabelClass]
    keys: np.ndarray
    sources: list[str]


def read_corrections(settings: Correcting, notes: list[Note]) -> Corrections:
    crs = user_crs(settings.with_crs, "--with-crs")
    layer = read_features(settings.with_, crs, settings.encoding)
    if not layer.takes_encoding:
        settings.refuse(f"does not apply to {layer.name}, which has its own encoding", "encoding")
    shapes, fields = valid_polygons(layer, "corrections")[0], dict(layer.fields)
    if not (outlined := shapely.area(shapes) > 0).any():
        raise LabelError(f"{layer.name} holds no polygon with an area; draw the corrections in it.")
    sources = fields.pop(_FROM, np.full(len(shapes), ""))
    field = settings.class_field or (_TO if _TO in fields and "class" not in fields else None)
    rest = without_marks(layer._replace(fields=fields), None, field, "training")
    _, classes, keys = read_classes(rest, field, "--class-field")
    notes += layer.notes
    if not (usable := outlined & (keys >= 0)).all():
        ids = first_few(layer.ids[feature] for feature in np.flatnonzero(~usable).tolist())
        doubt = f"Feature {ids} of {layer.name} has no class or no outline"
        if not usable.any():
            raise LabelError(f"{doubt}; give each both.")
        notes.append(warning(f"{doubt}, and was left out.", "features-left-out"))
    order = np.flatnonzero(usable)[painting_order(shapes[usable])]
    shapes, keys, words = shapes[order], keys[order], [w.strip() for w in sources[order].tolist()]
    state = digest((content_digest(settings.with_), classes, keys.tolist(), words, layer.crs))
    zones = Zones(layer._replace(fields={}, geometries=None), None, [""] * len(order), shapes, [])
    return Corrections(layer.name, state, zones, classes, keys, words)
