"""CSV tables and workbooks as people save them: any usual separator, titles and empty rows."""

import csv
import itertools
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from rsclust.core.errors import BrokenFileError, OptionError, TableError, UnclearError, read_failure
from rsclust.core.limits import MAX_TABLE_BYTES
from rsclust.core.paths import with_home
from rsclust.core.text_files import open_text
from rsclust.core.urls import address
from rsclust.formats.remote.fetch import also_remote

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_CSV_SUFFIXES = (".csv", ".tsv", ".txt")
TABLE_SUFFIXES = _CSV_SUFFIXES + WORKBOOK_SUFFIXES
_SEPARATORS = ",;\t|"
_MOST_TITLE_ROWS = 50
_ROWS_AT_ONCE = 20_000
_BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "<null>")
_TOTALS = ("total", "totals", "grandtotal", "sum")

_Row = tuple[int, list[str]]
_HeaderTest = Callable[[Collection[str]], bool]


class Table(NamedTuple):
    """Cells and headings by their `field_key`, and the line of the file that each row is on."""

    columns: dict[str, list[str]]
    lines: list[int]
    titles: dict[str, str]


def split_layer(text: str) -> tuple[str, str | None]:
    """`labels.gpkg::fields` names a layer, unless the colons belong to the name of a file or folder."""
    text = with_home(text)
    splits = [(text[: mark.start()], text[mark.end() :]) for mark in re.finditer("::|$", text)]
    path, layer = next((split for split in splits[::-1] if os.path.exists(split[0])), splits[0])
    return path, layer or None


def suffix_of(text: str) -> str:
    return Path(address(split_layer(text)[0])).suffix.lower()


def is_csv(text: str) -> bool:
    return suffix_of(text) in _CSV_SUFFIXES


def field_key(heading: str) -> str:
    """`Class Name`, `class_name` and `ClassName (text)` are one heading, but a year counts."""
    bare = re.sub(r"[(\[](?!\d{4}[)\]]).*[)\]]\s*$", "", heading)
    return re.sub(r"[\W_]+", "", bare.casefold())


def as_text(value: object) -> str:
    """A typed value as it would stand in a CSV."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list):
        return ", ".join(map(as_text, value))
    if value is None or value != value:
        return ""
    if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()):
        return str(int(value))
    return " ".join(str(value).split())


@also_remote
def read_table(text: str, encoding: str, is_header: _HeaderTest, wanted: str) -> Table:
    """The table below the first row whose headings satisfy `is_header`; `wanted` describes them."""
    table, *others = table_parts(text, encoding, is_header, wanted)
    for part in others:
        table.lines.extend(part.lines)
        for key, cells in part.columns.items():
            table.columns[key] += cells
    return table


def table_parts(text: str, encoding: str, is_header: _HeaderTest, wanted: str) -> Iterator[Table]:
    """Like `read_table`, some rows at a time, since cells as strings take 20 times their size."""
    path, sheet = split_layer(text)
    if Path(path).suffix.lower() in WORKBOOK_SUFFIXES:
        if found := _find_sheet(path, sheet, is_header):
            yield from _parts(text, *found)
            return
    elif sheet:
        raise OptionError(f"{path} has no sheets or layers; leave out ::{sheet}.")
    else:
        with open_text(path, MAX_TABLE_BYTES, encoding) as file:
            for separator in _SEPARATORS:
                file.seek(0)
                if found := _find_header(_csv_rows(path, file, separator), is_header):
                    yield from _parts(path, *found)
                    return
    raise TableError(f"{text} has no header row with {wanted}; add or rename those columns.")


def _csv_rows(path: str, lines: Iterable[str], separator: str) -> Iterator[_Row]:
    unmarked = (line.removeprefix("\N{BYTE ORDER MARK}") for line in lines)
    rows = csv.reader(unmarked, delimiter=separator, skipinitialspace=True)
    try:
        yield from ((rows.line_num, row) for row in rows)
    except csv.Error as error:
        raise BrokenFileError(
            f"{path} is not a readable CSV table ({error}); save it again."
        ) from None


def _find_sheet(
    path: str, sheet: str | None, is_header: _HeaderTest
) -> tuple[list[str], Iterator[_Row]] | None:
    from python_calamine import CalamineError, CalamineWorkbook

    found = {}
    try:
        with open(path, "rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = [n for n in book.sheet_names if not sheet or n.casefold() == sheet.casefold()]
            if not names:
                listed = ", ".join(book.sheet_names)
                raise UnclearError(f"{path} has the sheets {listed}; choose one as {path}::SHEET.")
            for name in names:
                page = book.get_sheet_by_name(name, load_merged_cells=False)
                cells = page.to_python(skip_empty_area=False)
                rows = enumerate((list(map(as_text, row)) for row in cells), 1)
                if table := _find_header(rows, is_header):
                    found[name] = table
    except (OSError, CalamineError) as error:
        cause = getattr(error, "strerror", error)
        raise read_failure(
            path,
            f"{path} cannot be read as a workbook ({cause}); check the path, or save it again.",
        ) from None
    if len(found) > 1:
        raise UnclearError(
            f"{path} has such a table on the sheets {', '.join(found)}; choose one as {path}::SHEET."
        )
    return next(iter(found.values()), None)


def _find_header(
    rows: Iterable[_Row], is_header: _HeaderTest
) -> tuple[list[str], Iterator[_Row]] | None:
    """The headings, and the rows below them that are not empty."""
    filled = (row for row in rows if "".join(row[1]).strip())
    for _, cells in itertools.islice(filled, _MOST_TITLE_ROWS):
        if is_header([field_key(cell) for cell in cells]):
            return cells, filled
    return None


def _parts(name: str, headings: list[str], rows: Iterator[_Row]) -> Iterator[Table]:
    keys = [field_key(heading) for heading in headings]
    if repeated := [key for key in keys if key and keys.count(key) > 1]:
        raise TableError(f"{name} has two columns called {repeated[0]!r}; rename one.")
    titles = {key: as_text(heading) for key, heading in zip(keys, headings, strict=True) if key}
    part = list(itertools.islice(rows, _ROWS_AT_ONCE))
    while True:
        following = list(itertools.islice(rows, _ROWS_AT_ONCE))
        if part and not following and field_key(part[-1][1][0]) in _TOTALS:
            part.pop()
        part = [row for row in part if not _repeats_header(row[1], keys)]
        for line, row in part:
            if len(row) != len(keys):
                if "".join(row[len(keys) :]).strip():
                    raise TableError(
                        f"Line {line} of {name} has {len(row)} cells under {len(keys)} headings; "
                        "put quotes round values that hold the separator, such as decimal commas."
                    )
                row += [""] * (len(keys) - len(row))
        columns = {key: [_plain(row[at]) for _, row in part] for at, key in enumerate(keys) if key}
        yield Table(columns, [line for line, _ in part], titles)
        if not (part := following):
            return


def _repeats_header(cells: list[str], keys: list[str]) -> bool:
    """Tables that were pasted together do."""
    return not cells[0][-1:].isdigit() and all(
        field_key(cell) == key for cell, key in zip(cells, keys, strict=False)
    )


def _plain(cell: str) -> str:
    """A cell without padding, or the apostrophe that keeps a spreadsheet from running it."""
    text = " ".join(cell.split())
    if text.startswith(("'-", "'=", "'+", "'@")):
        return text[1:]
    return "" if text.casefold() in _BLANKS else text
