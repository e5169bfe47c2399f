"""What every self-contained page is made of.

A page is a list of sections, each a list of blocks that the macro of the same name draws. Jinja
and Pillow load on first use, and the templates are few and short, because every run compiles them.
"""

import base64
import hashlib
import io
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rsclust.core.system import WINDOWS
from rsclust.core.version import __version__
from rsclust.report.text import reasons

if TYPE_CHECKING:
    from jinja2 import Template

Element = tuple[str, Any]
Section = tuple[str, list[Element]]

_MOST_TABLE_ROWS = 60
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
    title: str, subtitle: str, headline: Sequence[Sequence[str]], sections: Iterable[Section]
) -> str:
    """Blocks without data are left out, and so are sections without blocks."""
    kept = [(name, [block for block in blocks if block[1]]) for name, blocks in sections]
    text = _layout().render(
        title=title,
        subtitle=subtitle,
        headline=headline,
        sections=[section for section in kept if section[1]],
        has_map=any(kind == "map" for _, blocks in kept for kind, _ in blocks),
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


def table(
    rows: Sequence[Sequence[str]], left: int = 2, colours: Sequence[str] = (), total: bool = False
) -> Element:
    """Rows under their head. The first `left` columns hold text; `colours` mark the first rows."""
    if len(rows) < 2:
        return "table", None
    swatches = [*colours, *[""] * (len(rows) - 1 - len(colours))]
    marks = {"total": total, "long": len(rows) > 16, "coded": rows[0][0] == "Code"}
    style = " ".join([f"left{left}", *(mark for mark, applies in marks.items() if applies)])
    return "table", (style, rows[0], list(zip(swatches, rows[1:], strict=True)))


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
