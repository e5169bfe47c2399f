"""Figures as text, and rows as a table for a terminal or as CSV."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence

Rows = list[list[str]]

MOST_ROWS, WIDEST_MATRIX = 40, 120
_FORMULA_STARTS = ("=", "+", "-", "@")


def printable(text: str) -> str:
    """Text from users' files, without the control characters that a terminal would obey."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def counted(count: int, noun: str) -> str:
    plural = f"{noun}es" if noun.endswith("s") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def quoted(name: str) -> str:
    return f"\u201c{name}\u201d"


def reasons(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in counts.items() if count)


def field_used(field: str | None) -> str:
    """What follows the name of a label file."""
    return f" (field {printable(field)})" if field else ""


def percent(share: float | None) -> str:
    return "-" if share is None or share != share else f"{100 * share:.1f}%"


def hectares(area: float | None) -> str:
    return "-" if area is None or area != area else f"{area:,.2f}"


def decimal(value: float, style: str = ".3f") -> str:
    return "-" if value != value else format(value, style)


def shortened(name: str, length: int) -> str:
    return name if len(name) <= length else name[: length - 3] + "..."


def table(rows: Sequence[Sequence[object]], left: int = 1) -> str:
    """Aligned columns. The first `left` hold text; the rest hold numbers."""
    cells = [[" ".join(printable(str(cell)).split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = (
        "  ".join(
            cell.ljust(width) if column < left else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in cells
    )
    return "\n".join(line.rstrip() for line in lines)


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """Text stays text, numbers stay numbers, and what is undefined is empty. Lines end in LF."""
    lines = []
    for row in rows:
        line = io.StringIO()
        # The default line ending makes the writer quote cells with either kind of line break.
        csv.writer(line).writerow(map(_cell, row))
        lines.append(line.getvalue().removesuffix("\r\n") + "\n")
    text = "".join(lines)
    # Excel reads UTF-8 only after a byte order mark, which plainer readers stumble over.
    return text if text.isascii() else "\ufeff" + text


def _cell(value: object) -> object:
    if isinstance(value, str):
        runs = value.startswith(("\t", "\r")) or value.lstrip().startswith(_FORMULA_STARTS)
        return "'" + value if runs else value
    return None if value != value else value


def left_out_lines(left_out: Mapping[str, int]) -> list[str]:
    return [f"Left out: {reasons(left_out)}"] if left_out else []
