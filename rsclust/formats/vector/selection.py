"""Picking features by an SQL condition, which GDAL evaluates alike for every kind of file."""

import io
import re
import warnings

import numpy as np

from rsclust.core.errors import Note, OptionError
from rsclust.core.text_files import parse_number
from rsclust.core.wording import first_few
from rsclust.formats.vector.layer import VectorLayer

_ID = "fid"
# Codes with leading zeros, and those too long for a float, are text.
_SPELT_OUT = re.compile(r"0\d+|\d{16,}")


def fields_in(where: str, features: VectorLayer) -> dict[str, np.ndarray]:
    """By title, the fields that the condition names."""
    unquoted = re.sub(r"'[^']*'", "", where)
    fields = {features.titles[key]: cells for key, cells in features.fields.items()}
    if _ID not in features.fields:
        fields[_ID] = np.array(features.ids).astype(str)
    return {
        title: cells
        for title, cells in fields.items()
        if re.search(rf"(?i)(?<!\w){re.escape(title)}(?!\w)", unquoted)
    }


def selected(features: VectorLayer, where: str) -> VectorLayer:
    """The features that match, with the IDs that they have in the file."""
    rows = _matching(features, where)
    note = f"--where keeps {len(rows):,} of the {len(features.ids):,} features of {features.name}."
    return features._replace(
        fields={key: cells[rows] for key, cells in features.fields.items()},
        ids=np.array(features.ids)[rows].tolist(),
        geometries=None if features.geometries is None else features.geometries[rows],
        points=None if features.points is None else features.points[:, rows],
        notes=[*features.notes, Note(note, "features-selected")],
    )


def _matching(features: VectorLayer, where: str) -> np.ndarray:
    """GDAL filters a copy of the fields. In the file itself it would miss a KML's folders, a
    table's numbers and a shapefile's true encoding, and change its dialect with the format."""
    import pyogrio
    import shapely

    fields, copy = fields_in(where, features), io.BytesIO()
    places = np.array([shapely.Point(0, 0).wkb] * len(features.ids), object)
    columns = [*map(_typed, fields.values())]
    layout = {"driver": "FlatGeobuf", "geometry_type": "Point", "SPATIAL_INDEX": "NO"}
    with warnings.catch_warnings(action="ignore"):
        pyogrio.raw.write(copy, places, columns, [*fields], layer="labels", **layout)
        try:
            found = pyogrio.raw.read(copy.getvalue(), where=where, return_fids=True)
        except (ValueError, pyogrio.errors.DataLayerError):
            titles = first_few((features.titles[key] for key in features.fields), 12) or "none"
            raise OptionError(
                f"--where {where!r} is no condition on the fields of {features.name} ({titles}); "
                "write it like \"year = 2023 AND crop = 'rice'\"."
            ) from None
    return np.asarray(found[1])


def _typed(cells: np.ndarray) -> np.ndarray:
    """Numbers, if every cell that is filled holds one. Empty cells become nulls."""
    texts = cells.tolist()
    numbers = {t: None if _SPELT_OUT.fullmatch(t) else parse_number(t) for t in set(texts) - {""}}
    if not numbers or None in numbers.values():
        return np.array([text or None for text in texts], object)
    return np.array([numbers.get(text, np.nan) for text in texts], float)
