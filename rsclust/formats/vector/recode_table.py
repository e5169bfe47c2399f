"""The table that merges, names and colours a map's classes."""

import re
from collections.abc import Collection

from rsclust.core.errors import InputError
from rsclust.core.legend import MAX_CODE
from rsclust.core.numbers import parse_whole
from rsclust.formats.vector.tables import Table, is_csv, read_table
from rsclust.model.recoding import Entry

# Headings in order of preference. A cell of a later one serves where the earlier ones are empty.
_OLD_OR_NEW = ("code", "value", "class")
_CODE = ("oldcode", "old", "from", "cluster", "oldvalue", "oldclass", *_OLD_OR_NEW, "id")
_NEW_CODE = ("newcode", "new", "to", "newvalue", "newclass", *_OLD_OR_NEW)
_NAME = ("newname", "name", "classname", "label")
_COLOUR = ("newcolour", "newcolor", "colour", "color")
_NODATA_WORDS = ("nodata", "no data")


def read_recode_table(path: str, encoding: str) -> tuple[list[Entry], set[str], dict[int, str]]:
    """The rows, the ids of the models that the table says it was made for, and their colours."""

    def is_header(keys: Collection[str]) -> bool:
        known = set(keys) & {*_CODE, *_NEW_CODE, *_NAME, *_COLOUR}
        return len(known) > 1 and not known.isdisjoint(_CODE)

    wanted = "code and any of new_code, new_name and new_colour"
    table = read_table(path, encoding, is_header, wanted)
    if encoding != "utf-8" and not is_csv(path):
        raise InputError("--encoding is for CSV tables, not workbooks; leave it out.")
    code_key = next(key for key in _CODE if key in table.columns)
    entries = [_entry(path, table, row, code_key) for row in range(len(table.lines))]
    if not entries:
        raise InputError(f"{path} has no rows below its header; list the classes to change.")
    models = {cell.casefold().removeprefix("model-") for cell in table.columns.get("model", [])}
    colours = zip((entry.code for entry in entries), table.columns.get("colour", []), strict=False)
    return entries, models - {""}, dict(colours)


def _entry(path: str, table: Table, row: int, code_key: str) -> Entry:
    def cells(keys: Collection[str]) -> list[str]:
        found = (
            table.columns[key][row] for key in keys if key in table.columns and key != code_key
        )
        return [cell for cell in found if cell]

    def fault(cell: str, expected: str) -> InputError:
        return InputError(f"Line {table.lines[row]} of {path} has {cell!r}; give {expected} there.")

    def as_code(cell: str) -> int:
        code = parse_whole(cell)
        if code is None or not 0 <= code <= MAX_CODE:
            raise fault(cell, f"a class code from 0 to {MAX_CODE}")
        return code

    code, targets = as_code(table.columns[code_key][row]), cells(_NEW_CODE)
    # A column such as "class" may hold either a code or a name.
    worded = [
        cell for cell in cells(("new", "to", "newclass", "class")) if parse_whole(cell) is None
    ]
    names = [*cells(_NAME[:1]), *worded, *cells(_NAME[1:])]
    targets = [cell for cell in targets if cell not in worded]
    drops = any(cell.casefold() in _NODATA_WORDS for cell in (*targets[:1], *names[:1]))
    new_code = as_code(targets[0]) if targets and not drops else None
    colour = next(iter(cells(_COLOUR)), None)
    if colour and not (parsed := _as_colour(colour)):
        raise fault(colour, "a colour such as #228b22 or forestgreen")
    name = names[0] if names else None
    return Entry(table.lines[row], code, new_code, name, parsed if colour else None, drops)


def _as_colour(text: str) -> str | None:
    from PIL import ImageColor

    text = re.sub(r"^(\d+)[ ,;]+(\d+)[ ,;]+(\d+)$", r"rgb(\1,\2,\3)", text)
    text = re.sub(r"^([0-9a-fA-F]{6})$", r"#\1", text).replace(" ", "")
    try:
        return "#" + bytes(ImageColor.getrgb(text)[:3]).hex()
    except ValueError:
        return None
