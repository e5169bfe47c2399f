"""What every self-contained page is made of.

A page is a list of sections, each a list of blocks that the macro of the same name draws. Jinja
and Pillow load on first use, and the templates are few and short, because every run compiles them.
"""

import base64
import hashlib
import io
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rsclust.core.system import WINDOWS
from rsclust.core.version import __version__
from rsclust.report.notes import for_clients
from rsclust.report.text import reasons

if TYPE_CHECKING:
    from jinja2 import Template

Element = tuple[str, Any]
Section = tuple[str, list[Element]]

MOST_MATRIX_CLASSES = 24
_MOST_TABLE_ROWS = 60
_CAUTIONS = "Cautions"
# What fits across a phone, and across A4 beside a matrix's names, in digits.
_PHONE_LETTERS, _MATRIX_LETTERS = 40, 74
_LONGEST_WORD = 16
_TEMPLATES = Path(__file__).parent / "templates"


@cache
def _layout() -> "Template":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        auto_reload=False,
        optimized=False,
    )
    style, map_style, script = (
        (_TEMPLATES / name).read_text(encoding="utf-8")
        for name in ("page.css", "map.css", "map.js")
    )
    # The page's policy admits the script by its hash, so nothing of a run is ever written into it.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals.update(style=style, map_style=map_style, script=script, script_hash=digest)
    return environment.get_template("page.html")


def page(
    title: str,
    subtitle: str,
    headline: Sequence[Sequence[str]],
    sections: Iterable[Section],
    answer: Iterable[str] = (),
    details: Iterable[Section] = (),
) -> str:
    """The sentences of the `answer` come first, and the `details` for analysts last."""
    sections, details = _filled(sections), _filled(details)
    if any(name == _CAUTIONS for name, _ in sections):
        answer = [*answer, "Read the cautions below before you use these figures."]
    text = _layout().render(
        title=title,
        subtitle=subtitle,
        answer=" ".join(filter(None, answer)),
        headline=headline,
        sections=sections,
        details=details,
        has_map=any(kind == "map" for _, blocks in sections for kind, _ in blocks),
        version=__version__,
    )
    # Pages are mailed, and these folders tell of their maker's name and other work.
    escape = _layout().environment.filters["escape"]
    for folder, short in ((os.getcwd(), ""), (os.path.expanduser("~"), f"~{os.sep}")):
        if os.path.dirname(folder) != folder:
            start = re.escape(escape(os.path.join(folder, "")))
            if WINDOWS:  # QGIS gives paths with forward slashes.
                start = "(?i:" + start.replace("\\\\", r"[/\\]") + ")"
            text = short.join(re.split(rf"{start}(?<![\w+/.~-]{start})", text))
    return text


def _filled(sections: Iterable[Section]) -> list[Section]:
    """Blocks without data are left out, and so are sections without blocks."""
    kept = [(name, [block for block in blocks if block[1]]) for name, blocks in sections]
    return [section for section in kept if section[1]]


def cautions(notes: Iterable[str]) -> Section:
    """The warnings, which follow the result."""
    return _CAUTIONS, [("notes", for_clients(notes, doubts=True))]


def remarks(notes: Iterable[str]) -> Section:
    """The other notes, which stand among the details."""
    return "Notes", [("notes", for_clients(notes, doubts=False))]


def table(
    rows: Sequence[Sequence[str]], left: int = 2, colours: Sequence[str] = (), total: bool = False
) -> Element:
    """Rows under their head. The first `left` columns hold text; `colours` mark the first rows.

    A table that a phone has no room for `stacks` its cells there, unless it is a legend.
    """
    if len(rows) < 2:
        return "table", None
    swatches = [*colours, *[""] * (len(rows) - 1 - len(colours))]
    columns = list(zip(*rows, strict=True))
    words = [min(_longest_word(column), _LONGEST_WORD) for column in columns[:left]]
    figures = [max(_longest_word([head]), *map(len, cells)) for head, *cells in columns[left:]]
    marks = {
        "total": total,
        "long": len(rows) > 16,
        "coded": rows[0][0] in ("Code", "Rank"),
        "stacks": not colours and _letters([*[max(words)] * left, *figures]) > _PHONE_LETTERS,
    }
    style = " ".join([f"left{left}", *(mark for mark, applies in marks.items() if applies)])
    return "table", (style, max(words), rows[0], list(zip(swatches, rows[1:], strict=True)))


def _longest_word(texts: Iterable[str]) -> int:
    return max((len(word) for text in texts for word in text.split()), default=0)


def _letters(columns: Sequence[int]) -> float:
    """The width of a table, with its gutters."""
    return sum(columns) + 1.4 * len(columns)


def matrix(
    axes: tuple[str, str],
    names: Sequence[str],
    codes: Sequence[int],
    sizes: np.ndarray,
    show: Callable[[Any], str],
) -> Element:
    """A square table with its totals, in which darker cells hold more of their row.

    Columns are headed by code where names have no room, and come in as many parts as A4 needs.
    """
    levels = np.ceil(8 * heat(sizes)).astype(int)
    styles = np.pad(
        np.char.add("h", levels.astype(str)).astype(object), (0, 1), constant_values="sum"
    )
    sizes = np.column_stack([sizes, sizes.sum(axis=1)])
    texts = [[*map(show, row)] for row in np.vstack([sizes, sizes.sum(axis=0)]).tolist()]
    count, widest = len(texts), max(3, len(texts[-1][-1]), *(len(str(code)) for code in codes))
    heads = labels = [*names, "Total"]
    if _letters([max(widest, _longest_word([head])) for head in heads]) > _MATRIX_LETTERS:
        heads = [*map(str, codes), "Total"]
        labels = [*(f"{code} {name}" for code, name in zip(codes, names, strict=True)), "Total"]
    parts = math.ceil(count / max(1, _MATRIX_LETTERS // (widest + 1.3)))
    filled = [np.flatnonzero(row[:-1]).tolist() for row in sizes]
    listed = [
        (name, [(names[n], styles[row, n], texts[row][n]) for n in filled[row]])
        for row, name in enumerate(names)
    ]
    cells = ([*zip(*pair, strict=True)] for pair in zip(styles, texts, strict=True))
    return "matrix", {
        "axes": axes,
        "heads": heads,
        "is_numbered": heads is not labels,
        "rows": list(zip(labels, cells, strict=True)),
        "parts": [part.tolist() for part in np.array_split(range(count), parts)],
        "listed": [row for row in listed if row[1]],
    }


def heat(sizes: np.ndarray) -> np.ndarray:
    """From 0 to 1. The root keeps small cells visible beside the diagonal."""
    totals = sizes.sum(axis=1, keepdims=True)
    return np.sqrt(sizes / np.where(totals > 0, totals, 1))


def reasons_text(title: str, counts: Mapping[str, int]) -> Element:
    listed = reasons(counts)
    return "text", listed and f"{title}: {listed}."


def data_uri(pixels: np.ndarray, kind: str, palette: np.ndarray | None = None) -> str:
    from PIL import Image

    image, file = Image.fromarray(pixels), io.BytesIO()
    if palette is not None:
        image.putpalette(palette.tobytes())
    # Given a name in place of a format, Pillow imports that one plugin.
    file.name = f"picture.{kind}"
    image.save(file, quality=85, compress_level=1)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def table_page(title: str, rows: Sequence[Sequence[object]], notes: Sequence[str]) -> str:
    """The page of a report that is one table."""
    hidden = len(rows) - 1 - _MOST_TABLE_ROWS
    shown = table([list(map(str, row)) for row in rows[: _MOST_TABLE_ROWS + 1]])
    more = f"... and {hidden:,} more rows." * (hidden > 0)
    return page(title, "", [], [("Table", [shown, ("text", more)]), ("Notes", [("notes", notes)])])
