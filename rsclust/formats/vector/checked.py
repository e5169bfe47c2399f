"""The field in which a user marks training labels as checked, so that none is set aside."""

from typing import NamedTuple

import numpy as np

from rsclust.core.errors import InputError
from rsclust.core.numbers import parse_number
from rsclust.core.wording import first_few
from rsclust.formats.vector.layer import VectorLayer
from rsclust.formats.vector.tables import field_key

_USUAL = "checked"
# A dBASE table stores T and F, and QGIS and ArcGIS copy a null as a word.
_YES = ("yes", "y", "x", "true", "t")
_NO = ("no", "n", "false", "f", "", "null", "<null>")


class Checked(NamedTuple):
    """Whether each feature is checked, and a note that says so."""

    features: np.ndarray
    note: str


def read_checked(
    features: VectorLayer, name: str | None, class_field: str | None
) -> Checked | None:
    """The marks in the field `name`, or else in one called `checked`, if there is one."""
    key = _key_of(features, name or _USUAL)
    is_class = bool(class_field and _key_of(features, class_field) == key)
    if not name and (is_class or key not in features.fields):
        return None
    if is_class:
        raise InputError(f"--checked-field names the class field, {name}; name another.")
    if key not in features.fields:
        raise InputError(
            f"{features.name} has no field {name!r} (it has "
            f"{first_few(features.titles.values(), 12)}); correct --checked-field."
        )
    cells, title = features.fields[key].tolist(), features.titles[key]
    meanings = {cell: _meaning(cell) for cell in dict.fromkeys(cells)}
    if others := [repr(cell) for cell, meaning in meanings.items() if meaning is None]:
        remedy = "" if name else ", or rename the field if it does not mark checked labels"
        raise InputError(
            f"The field {title} of {features.name} holds {first_few(others, 3)}; write yes, "
            f"true, 1 or x for a checked label and no, false, 0 or nothing for the rest{remedy}."
        )
    marks = np.fromiter(map(meanings.__getitem__, cells), bool, len(cells))
    note = (
        f"The field {title} of {features.name} marks {marks.sum():,} of {len(marks):,} features "
        "as checked, and those are never set aside"
    )
    return Checked(marks, note + ("." if name else "; --checked-field names another."))


def without_marks(
    features: VectorLayer, name: str | None, class_field: str | None, role: str
) -> VectorLayer:
    """The layer without the fields that mark checked labels, unless one is the `class_field`.

    In a reference, a field of such a name may instead hold the classes that a check found.
    """
    keys = {_key_of(features, name or _USUAL), _USUAL} & features.fields.keys()
    if class_field:
        keys.discard(_key_of(features, class_field))
    if role == "reference":
        keys = {key for key in keys if None not in map(_meaning, set(features.fields[key]))}
    return features._replace(fields={k: v for k, v in features.fields.items() if k not in keys})


def _key_of(features: VectorLayer, name: str) -> str:
    """Two spellings may be two fields, so an exact one wins."""
    return next((key for key, title in features.titles.items() if title == name), field_key(name))


def _meaning(cell: str) -> bool | None:
    word = cell.strip().casefold()
    number = parse_number(word) if word else None
    if word in _YES or number == 1:
        return True
    return False if word in _NO or number == 0 else None
