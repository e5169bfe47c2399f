"""Text that people write: files of limited size, such as configs and tables, and their numbers."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from rsclust.core.errors import BrokenFileError, LimitError, OptionError, read_failure
from rsclust.core.limits import MIB

_PLAIN = re.compile(r"-?\d+\.?\d*")
_PART = r"\d+(?:[.,]\d+)?"
_ANGLE = re.compile(
    rf"""(?P<before>[NSEW]?)\s*(?P<sign>[-+\u2212]?)\s*(?P<degrees>{_PART})
    (?:(?:\s*(?:[°º˚*:d-]|deg)\s*|\s+)(?P<minutes>{_PART})
        (?:(?:\s*(?:['\u2019\u2032\u00b4:-]|(?P<lettered>m|min))\s*|\s+)(?P<seconds>{_PART})
            \s*(?:["\u201d\u2033]|['\u2019\u2032\u00b4]{{2}}|(?(lettered)(?-i:sec|s)))?
        |\s*['\u2019\u2032\u00b4m]?)
    |\s*(?:[°º˚d]|deg)?)
    \s*(?P<after>[NSEW]?)""",
    re.VERBOSE | re.IGNORECASE,
)


def _degree_sign(error: UnicodeError) -> tuple[str, int]:
    """Excel saves `15°` with one byte, the same in every Windows code page of an alphabet."""
    if isinstance(error, UnicodeDecodeError) and error.object[error.start] == 0xB0:
        before = error.object[max(error.start - 1, 0) : error.start]
        if not before or before.isdigit():
            return "°", error.start + 1
    raise error


codecs.register_error("rsclust-degree-sign", _degree_sign)


@contextmanager
def decoding_failures(name: str | Path, encoding: str | None) -> Iterator[None]:
    """`encoding` is None for files to which `--encoding` does not apply."""
    try:
        yield
    except UnicodeError:
        remedy = "give its --encoding, such as cp1252 or utf-16" if encoding else "check the path"
        raise BrokenFileError(
            f"{name} is not {(encoding or 'utf-8').upper()} text; save it as UTF-8, or {remedy}."
        ) from None
    except LookupError:
        raise OptionError(f"--encoding {encoding} is not known; try utf-8 or cp1252.") from None


@contextmanager
def open_text(path: str | Path, limit: int, encoding: str | None = None) -> Iterator[TextIO]:
    """A file of at most `limit` bytes, in UTF-8 unless the user's `--encoding` is given."""
    try:
        if Path(path).stat().st_size > limit:
            raise LimitError(f"{path} is over the limit of {limit // MIB} MiB; check the path.")
        errors = "rsclust-degree-sign" if encoding else "strict"
        with (
            decoding_failures(path, encoding),
            open(path, encoding=encoding or "utf-8", errors=errors) as file,
        ):
            yield file
    except OSError as error:
        raise read_failure(
            path, f"{path} cannot be read ({error.strerror}); check the path."
        ) from None


def read_text(path: str | Path, limit: int) -> str:
    with open_text(path, limit) as file:
        return file.read(limit).removeprefix("\N{BYTE ORDER MARK}")


def parse_number(text: str) -> float | None:
    """A number with a decimal point or comma and any grouping of thousands, else None.

    A lone point or comma is taken as decimal.
    """
    if _PLAIN.fullmatch(text):
        return float(text)
    digits = re.sub(r"(?<=\d)[\s'\u2019](?=\d{3})", "", text.strip()).replace("\N{MINUS SIGN}", "-")
    marks = re.findall(r"[.,]", digits)
    if len(marks) > 1:
        if not re.fullmatch(rf"[-+]?\d{{1,3}}(\{marks[0]}\d{{2,3}})+([.,]\d*)?", digits):
            return None
        digits = digits.replace(marks[0], "")
    if not re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?", digits):
        return None
    return float(digits.replace(",", "."))


def parse_degrees(text: str, hemispheres: str) -> float | None:
    """An angle such as `15°00'14.9"E`, `S 33 51.5` or `-15:00:14.9`, in one of the `hemispheres`."""
    if not (angle := _ANGLE.fullmatch(text.strip())):
        return None
    side = (angle["before"] + angle["after"]).upper()
    written = [part for part in angle.group("degrees", "minutes", "seconds") if part]
    parts = [float(part.replace(",", ".")) for part in written]
    negative = angle["sign"] not in ("", "+")
    if len(side) > 1 or side not in hemispheres or (negative and side in ("N", "E")):
        return None
    if parts[0] > 360 or max(parts[1:], default=0) > 60 or not all(map(str.isdigit, written[:-1])):
        return None
    size = sum(part / 60.0**power for power, part in enumerate(parts))
    return -size if negative or side in ("S", "W") else size


def parse_whole(text: str) -> int | None:
    """A whole number, in which `1,234` and `1.234` can only be grouped thousands."""
    if re.fullmatch(r"[1-9]\d{0,2}([.,]\d{3})+", text) and not re.fullmatch(r"\d+[.,]000", text):
        return int(re.sub(r"\D", "", text))
    number = parse_number(text)
    return int(number) if number is not None and number.is_integer() else None
