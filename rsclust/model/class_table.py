"""Tables of classes as people fill them in, for `recode` and as a legend."""

from collections.abc import Collection

from rsclust.core.colours import parse_colour
from rsclust.core.errors import InputError, OptionError, TableError
from rsclust.core.legend import MAX_CODE
from rsclust.core.text_files import parse_whole
from rsclust.formats.vector.tables import Table, is_csv, read_table
from rsclust.model.recoding import Entry

# Headings in order of preference. A cell of a later one serves where the earlier ones are empty.
_OLD_OR_NEW = ("code", "value", "class")
_CODE = ("oldcode", "old", "from", "cluster", "oldvalue", "oldclass", *_OLD_OR_NEW, "id")
_NEW_CODE = ("newcode", "new", "to", "newvalue", "newclass", *_OLD_OR_NEW)
_NAME = ("newname", "name", "classname", "label")
_COLOUR = ("newcolour", "newcolor", "colour", "color")
NODATA_WORDS = ("nodata", "no data")
_CHANNELS = (("red", "green", "blue"), ("r", "g", "b"))


def read_recoding(path: str, encoding: str) -> tuple[list[Entry], set[str], dict[int, str]]:
    """The rows, the ids of the models that the table says it was made for, and their colours."""

    def is_header(keys: Collection[str]) -> bool:
        known = set(keys) & {*_CODE, *_NEW_CODE, *_NAME, *_COLOUR}
        return len(known) > 1 and not known.isdisjoint(_CODE)

    wanted = "code and any of new_code, new_name and new_colour"
    table = read_table(path, encoding, is_header, wanted)
    if encoding != "utf-8" and not is_csv(path):
        raise OptionError("--encoding is for CSV tables, not workbooks; leave it out.")
    code_key = next(key for key in _CODE if key in table.columns)
    entries = [_entry(path, table, row, code_key) for row in range(len(table.lines))]
    if not entries:
        raise TableError(f"{path} has no rows below its header; list the classes to change.")
    models = {cell.casefold().removeprefix("model-") for cell in table.columns.get("model", [])}
    colours = zip((entry.code for entry in entries), table.columns.get("colour", []), strict=False)
    return entries, models - {""}, dict(colours)


def read_legend_rows(path: str, encoding: str) -> list[Entry]:
    """A legend is such a table too, but may leave its codes to the order of its rows."""

    def is_header(keys: Collection[str]) -> bool:
        known = set(keys) & {*_CODE, *_NAME, *_COLOUR}
        return len(known) > 1 and not known.isdisjoint((*_NAME, "class"))

    table = read_table(path, encoding, is_header, "name and code, colour or both")
    columns, rows = table.columns, range(len(table.lines))
    worded = all(parse_whole(cell) is None for cell in columns.get("class", ()))
    code_key = next((k for k in _CODE if k in columns and not (k == "class" and worded)), None)
    if code_key is None:
        columns[code_key := "code"] = [str(row + 1) for row in rows]
    if columns.keys().isdisjoint(_COLOUR):
        for keys in (keys for keys in _CHANNELS if columns.keys() >= {*keys}):
            columns["colour"] = [" ".join(columns[k][row] for k in keys).strip() for row in rows]
    return [_entry(path, table, row, code_key) for row in rows]


def _entry(path: str, table: Table, row: int, code_key: str) -> Entry:
    def cells(keys: Collection[str]) -> list[str]:
        found = (
            table.columns[key][row] for key in keys if key in table.columns and key != code_key
        )
        return [cell for cell in found if cell]

    def fault(cell: str, expected: str) -> InputError:
        return TableError(f"Line {table.lines[row]} of {path} has {cell!r}; give {expected} there.")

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
    drops = any(cell.casefold() in NODATA_WORDS for cell in (*targets[:1], *names[:1]))
    new_code = as_code(targets[0]) if targets and not drops else None
    colour = next(iter(cells(_COLOUR)), None)
    if colour and not (parsed := parse_colour(colour)):
        raise fault(colour, "a colour such as #228b22 or forestgreen")
    name = names[0] if names else None
    return Entry(table.lines[row], code, new_code, name, parsed if colour else None, drops)
