"""The fields of a label file: its classes, its marks of checked labels, and a sample's strata."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from rsclust.core.errors import LabelError, Note, OptionError, UnclearError
from rsclust.core.legend import MAX_CODE, LabelClass, class_key
from rsclust.core.limits import MAX_CLASSES
from rsclust.core.tallies import DrawnStrata
from rsclust.core.text_files import parse_number, parse_whole
from rsclust.core.wording import first_few
from rsclust.formats.vector.layer import COORDINATE_FIELDS, VectorLayer
from rsclust.formats.vector.tables import field_key

_OF_CLASS = r"(class\w*|code|label|name|cover|lc|lulc|type|val|value|id)?\d*$"
_TRUTH = re.compile(
    rf"truth|reference|observed|actual|^(true|ref|obs|gt|ground){_OF_CLASS}"
    r"|(class|label)(true|ref|obs|gt)$|^(field|verified)(class|label|cover)"
)
# What ArcGIS, QGIS, Earth Engine and people call a value that was read from a map.
_MAP_ANSWER = re.compile(
    rf"classif|predict|^(map|mapped|pred|raster|model|result|cluster|suggested){_OF_CLASS}"
    r"|(class|label|code|cover|lc)(map|mapped|pred|raster|rf|svm)\d*$|^raster?valu"
    r"|^(rf|svm|kmeans|auto|estimated|sampled|pixel)(class|label|cover|lc|lulc)"
    r"|^(sample|rvalue)(lc|lulc|map)?\d+$|^(first|remapped)$"
)
# Whole names that mean nothing but the class. `age_class` and `cloud_cover` only contain one.
_PLAIN = re.compile(
    r"(true|ref|reference|obs|observed|actual|gt|field|verified)?"
    r"(class|classe|clase|klasse|label|landcover|landuse|lulc|lc)"
    r"(name|code|id|val|value|no|num|type|class|label|true|ref|obs|gt)?\d*|(gro?u?nd)?truth"
)
_RIVAL = re.compile(rf"class|cover|categor|^(code|crop|species|habitat)|{_TRUTH.pattern}")
_USUAL = re.compile(r"code|cover|covertype|category|type|crop|species|habitat|reference|observed")
_RECORD_KEEPING = re.compile(
    r"notes?|comments?|remarks?|year|surveyor|observer|author|source|confidence|photo"
    r"|(shape)?(area|leng|length)(ha|m2)?|.*(date|time|edby|edon)"
)
_ID_LIKE = re.compile(
    r"(point|plot|site|sample|poly|polygon|feature|parcel|field|block|stand)?(id|no|nr)"
    r"|(f|object|g|u|global)id|(system)?index"
)
_CODE_OR_NAME = re.compile(r"code|name|nom|desc|value|id$|^(cover|type|tipo)$")
# Up to this many features may each be their own class without looking like a list of IDs.
_FEW_FEATURES = 30
_CELLS_AT_ONCE = 50_000
_CHECKED = "checked"
COLOUR_FIELDS = ("colour", "color")
# A dBASE table stores T and F, and QGIS and ArcGIS copy a null as a word.
_YES = ("yes", "y", "x", "true", "t")
_NO = ("no", "n", "false", "f", "", "null", "<null>")
# Ten letters at most, so that they survive a shapefile. Whole numbers read alike in any locale.
STRATUM, PIXELS, SQUARE_METRES, REFERENCE = "stratum", "stratum_px", "stratum_m2", "reference"


class Classes(NamedTuple):
    """The field as the file spells it, its classes, and each feature's position among them or -1."""

    field: str
    classes: list[LabelClass]
    keys: np.ndarray


class _Field(NamedTuple):
    """`values` are the distinct codes or names in order of appearance, and `classes` each
    feature's position among them, or -1."""

    key: str
    title: str
    values: list[int | str]
    classes: np.ndarray
    fault: str | None

    @property
    def filled(self) -> int:
        return int((self.classes >= 0).sum())

    @property
    def all_differ(self) -> bool:
        return len(self.values) == self.filled > 1

    @property
    def holds_names(self) -> bool:
        return isinstance(self.values[0], str)

    @property
    def looks_like_ids(self) -> bool:
        if _ID_LIKE.fullmatch(self.key):
            return self.all_differ
        if len(self.values) <= _FEW_FEATURES * (3 if _PLAIN.fullmatch(self.key) else 1):
            return False
        return self.all_differ if self.holds_names else len(self.values) > 0.8 * self.filled

    @property
    def class_keys(self) -> list[int | str]:
        return [class_key(value) if isinstance(value, str) else value for value in self.values]


def names_truth(key: str) -> bool:
    return bool(_TRUTH.search(key))


def is_map_answer(key: str) -> bool:
    return bool(_MAP_ANSWER.search(key)) and not names_truth(key)


def read_classes(features: VectorLayer, chosen: str | None, flag: str) -> Classes:
    """The classes in the `chosen` field or the one plain candidate. `flag` is how to choose.

    A second field that divides the features in the same way adds names to codes, or the reverse.
    """
    # In accuracy points -1 is not yet labelled. Elsewhere it may be a class, and is refused.
    assesses = any(map(is_map_answer, features.fields))
    fields = [
        _parse(key, features.titles[key], cells, assesses or names_truth(key))
        for key, cells in features.fields.items()
        if key not in COORDINATE_FIELDS and not key.startswith("stratum")
    ]
    likely = [
        f for f in fields if f.values and not (f.fault or f.looks_like_ids or is_map_answer(f.key))
    ]
    likely = [f for f in likely if f.key not in COLOUR_FIELDS] or likely
    likely.sort(key=lambda f: [not named.fullmatch(f.key) for named in (_PLAIN, _TRUTH, _USUAL)])
    if chosen:
        field = _named(features, chosen, fields, likely)
    else:
        field = _guessed(features, fields, likely, flag)
    twins = [other for other in likely if _is_twin(other, field)]
    classes = []
    for values in zip(*(each.values for each in (field, *twins)), strict=True):
        code = next((value for value in values if isinstance(value, int)), None)
        classes.append(LabelClass(code, next((v for v in values if isinstance(v, str)), None)))
    return Classes(field.title, classes, field.classes)


def _is_twin(other: _Field, field: _Field) -> bool:
    """A year or a surveyor may divide the features like two or three classes by chance."""
    if _RECORD_KEEPING.fullmatch(other.key) or not np.array_equal(other.classes, field.classes):
        return False
    by_design = len(other.values) > 3 and not other.all_differ and _PLAIN.fullmatch(field.key)
    return bool(by_design or _PLAIN.fullmatch(other.key) or _CODE_OR_NAME.search(other.key))


def _parse(key: str, title: str, cells: np.ndarray, minus_one_is_blank: bool) -> _Field:
    positions: dict[int | str, int] = {}
    values: list[int | str] = []
    position_of, fault = {"": -1}, None
    spellings: Counter[str] = Counter()
    for start in range(0, len(cells), _CELLS_AT_ONCE):
        spellings.update(cells[start : start + _CELLS_AT_ONCE].tolist())
        if len(spellings) > 2 * MAX_CLASSES:  # Millions of IDs need not be told apart.
            cells = cells[: start + _CELLS_AT_ONCE]
            break
    for cell in filter(None, spellings):
        number = parse_number(cell)
        if number == -1 and minus_one_is_blank:
            position_of[cell] = -1
            continue
        value = cell if number is None else int(number)
        if number is not None and not (number == value and 0 <= number <= MAX_CODE):
            fault = f"holds {cell}, but class codes are whole numbers from 0 to {MAX_CODE}"
        position = positions.setdefault(
            class_key(cell) if number is None else value, len(positions)
        )
        if position == len(values):
            values.append(value)
        elif number is None and spellings[cell] > spellings[str(values[position])]:
            values[position] = cell
        position_of[cell] = position
    if len(values) > MAX_CLASSES or len(spellings) > 2 * MAX_CLASSES:
        fault = f"has more than {MAX_CLASSES:,} values, the limit for classes"
    classes = np.fromiter(map(position_of.__getitem__, cells), np.int32, len(cells))
    return _Field(key, title, values, classes, fault)


def _named(features: VectorLayer, name: str, fields: list[_Field], likely: list[_Field]) -> _Field:
    field = next((f for f in fields if f.key == features.key_of(name)), None)
    others = [other for other in likely if other is not field]
    if field is None:
        problem = "is not there or holds no classes"
    elif not field.values:
        problem = "is empty; fill it in"
        others = []
    elif field.fault:
        problem = field.fault
    elif field.looks_like_ids and (
        len(field.values) > _FEW_FEATURES or any(not other.all_differ for other in others)
    ):
        problem = "differs for nearly every feature, like an ID"
    else:
        return field
    choices = f"; likely class fields are {_titles(others)}" if others else ""
    raise LabelError(f"The field {name!r} of {features.name} {problem}{choices}.")


def _guessed(
    features: VectorLayer, fields: list[_Field], likely: list[_Field], flag: str
) -> _Field:
    """The field with a plain name, or else the only one that could hold classes."""
    answers = [field for field in fields if is_map_answer(field.key) and field.values]
    plain = [field for field in fields if _PLAIN.fullmatch(field.key)]
    if plain and not any(_PLAIN.fullmatch(field.key) for field in likely):
        return _named(features, plain[0].title, fields, likely)  # It says what is wrong.
    if answers and not plain:
        likely = [field for field in likely if any(_may_check(field, each) for each in answers)]
        if not likely:
            raise LabelError(
                f"The field {answers[0].title} of {features.name} is named like a map's own answer; "
                f"add a field of true classes, or name the one that holds them with {flag}."
            )
    spoilt = [f for f in fields if _is_spoilt(f) and (names_truth(f.key) or not plain)]
    if likely and not spoilt and not any(_is_rival(other, likely[0]) for other in likely[1:]):
        return likely[0]
    likely = [*likely, *spoilt]
    listed = (
        f"likely ones are {_titles(likely)}" if likely else f"it has {_titles(fields) or 'none'}"
    )
    raise UnclearError(
        f"It is not plain which field of {features.name} holds the class ({listed}); "
        f"name it with {flag}."
    )


def _is_spoilt(field: _Field) -> bool:
    """The true classes may be unfilled or mistyped, which makes no other field the class."""
    if _RECORD_KEEPING.fullmatch(field.key) or _ID_LIKE.fullmatch(field.key):
        return False
    named_so = _USUAL.fullmatch(field.key) or _PLAIN.fullmatch(field.key)
    return not field.values or bool(field.fault and named_so)


def _is_rival(other: _Field, field: _Field) -> bool:
    """Whether the `other` field might be the class instead, and would give other classes."""
    plain = _PLAIN.fullmatch(field.key)
    if _RECORD_KEEPING.fullmatch(other.key) and (plain or _USUAL.fullmatch(field.key)):
        return False
    if np.array_equal(other.classes, field.classes):
        if other.holds_names != field.holds_names:
            return not (plain or _is_twin(other, field) or _is_twin(field, other))
        truth = names_truth(field.key) or names_truth(other.key)
        return other.class_keys != field.class_keys and (truth or not plain)
    if not plain or field.all_differ or _PLAIN.fullmatch(other.key) or _RIVAL.search(other.key):
        return True
    return _pair_off(other, field) or (field.holds_names and _shares_classes(other, field))


def _may_check(field: _Field, answer: _Field) -> bool:
    """Whether a field shows two of the three signs of being the truth to a map's answer."""
    return names_truth(field.key) + _shares_classes(field, answer) + _pair_off(field, answer) > 1


def _shares_classes(other: _Field, field: _Field) -> bool:
    return 2 * len({*field.class_keys} & {*other.class_keys}) > len(other.values)


def _pair_off(other: _Field, field: _Field) -> bool:
    """Whether two fields mostly go together class by class, as a map and its check do."""
    both, count = (field.classes >= 0) & (other.classes >= 0), len(field.values)
    if field.fault or len(other.values) > count + 1:
        return False
    table = np.zeros((count, len(other.values)), int)
    np.add.at(table, (field.classes[both], other.classes[both]), 1)
    paired = len(set(table.argmax(axis=1))) >= 0.75 * count
    return paired and bool(table.max(axis=1).sum() > 0.6 * both.sum())


def _titles(fields: list[_Field]) -> str:
    return first_few((field.title for field in fields), 12)


def read_checked(
    features: VectorLayer, name: str | None, class_field: str | None
) -> tuple[np.ndarray | None, list[Note]]:
    """Whether each feature is marked in the field `name`, or else in any called `checked`, and a
    note that says so."""
    key = features.required_key(name, "--checked-field") if name else features.key_of(_CHECKED)
    is_class = class_field and features.key_of(class_field) == key
    if name and is_class:
        raise OptionError(f"--checked-field names the class field, {name}; name another.")
    if is_class or key not in features.fields:
        return None, []
    cells, title = features.fields[key].tolist(), features.titles[key]
    meanings = {cell: _mark_of(cell) for cell in dict.fromkeys(cells)}
    if others := [repr(cell) for cell, meaning in meanings.items() if meaning is None]:
        remedy = "" if name else ", or rename the field if it does not mark checked labels"
        raise LabelError(
            f"The field {title} of {features.name} holds {first_few(others, 3)}; write yes, "
            f"true, 1 or x for a checked label and no, false, 0 or nothing for the rest{remedy}."
        )
    marks = np.fromiter(map(meanings.__getitem__, cells), bool, len(cells))
    note = (
        f"The field {title} of {features.name} marks {marks.sum():,} of {len(marks):,} features "
        "as checked, and those are never set aside"
    )
    return marks, [
        Note(note + ("." if name else "; --checked-field names another."), "checked-field")
    ]


def without_marks(
    features: VectorLayer, name: str | None, class_field: str | None, role: str
) -> VectorLayer:
    """The layer without the fields that mark checked labels, unless one is the `class_field`.

    In a reference, a field of such a name may instead hold the classes that a check found.
    """
    keys = {features.key_of(name or _CHECKED), _CHECKED} & features.fields.keys()
    if class_field:
        keys.discard(features.key_of(class_field))
    if role == "reference":
        keys = {key for key in keys if None not in map(_mark_of, set(features.fields[key]))}
    return features._replace(fields={k: v for k, v in features.fields.items() if k not in keys})


def _mark_of(cell: str) -> bool | None:
    word = cell.strip().casefold()
    number = parse_number(word) if word else None
    if word in _YES or number == 1:
        return True
    return False if word in _NO or number == 0 else None


def is_sample(features: VectorLayer) -> bool:
    return all(field_key(name) in features.fields for name in (STRATUM, PIXELS))


def _whole_numbers(features: VectorLayer, name: str) -> list[int | None]:
    """`200,000` is grouped thousands, unless every cell of its column has those three decimals."""
    cells = features.fields[field_key(name)].tolist()
    doubtful = {cell for cell in cells if re.fullmatch(r"[1-9]\d{0,2}[.,]000", cell)}
    if name == STRATUM or not doubtful:
        return list(map(parse_whole, cells))
    if doubtful == set(cells):
        raise UnclearError(
            f"The {name} {cells[0]} in {features.name} could have thousands or decimals; "
            "save that column as plain whole numbers."
        )
    decimal = all(re.fullmatch(r"\d+[.,]000", cell) for cell in cells)
    return [
        parse_whole(cell if decimal or cell not in doubtful else cell[:-4] + "000")
        for cell in cells
    ]


def drawn_strata(features: VectorLayer, labelled: np.ndarray) -> DrawnStrata:
    names = [STRATUM, PIXELS]
    names += [SQUARE_METRES] if any(features.fields.get(field_key(SQUARE_METRES), [])) else []
    columns = [_whole_numbers(features, name) for name in names]
    for name, column in zip(names, columns, strict=True):
        if None in column:
            raise LabelError(
                f"Point {features.ids[column.index(None)]} of {features.name} has no usable {name}; "
                "restore it, and remove points that were not drawn with the sample."
            )
    values = np.array(columns, np.float64)
    codes, first, of_feature = np.unique(values[0], return_index=True, return_inverse=True)
    if (values != values[:, first[of_feature]]).any() or (
        np.bincount(of_feature) > values[1, first]
    ).any():
        raise LabelError(
            f"The stratum sizes in {features.name} contradict each other; restore them, and assess "
            "separate samples separately."
        )
    hectares = values[2, first] / 1e4 if len(values) > 2 else None
    points = np.bincount(of_feature[labelled], minlength=len(codes))
    return DrawnStrata(codes.astype(np.int64), values[1, first], hectares, points, of_feature)
