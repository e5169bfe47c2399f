"""The values of options that are more than a number or a word."""

import os
import re
from typing import Literal

from rsclust.core.dates import parse_date
from rsclust.core.errors import InputError
from rsclust.core.numbers import parse_number
from rsclust.settings.fields import Names, words_of

Box = tuple[float, float, float, float]
FLAGS = ("cloud", "shadow", "saturated")


def box_or_path(text: str) -> Box | str:
    words = re.split(r"[,;\s]+", text.strip(" []()"))
    numbers = [number for word in words if (number := parse_number(word)) is not None]
    if len(numbers) < len(words) or os.path.exists(text):
        return text
    if len(numbers) == 4 and 90 < numbers[0] <= 180 and -180 <= numbers[2] < -90:
        numbers[2] += 360  # West to east across the antimeridian.
    if len(numbers) != 4 or numbers[0] >= numbers[2] or numbers[1] >= numbers[3]:
        raise InputError(f"--aoi {text} is not a box; give xmin,ymin,xmax,ymax in that order.")
    return numbers[0], numbers[1], numbers[2], numbers[3]


def mask_values(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, words_of(text) or [""]))
    except ValueError:
        raise InputError(f"--mask-keep must be numbers, such as 4,5,6, not {text!r}.") from None


def nodata_values(text: str) -> tuple[float, ...] | Literal["none"]:
    try:
        values = () if text.casefold() == "none" else tuple(map(float, words_of(text) or [""]))
    except ValueError:
        raise InputError(f"--nodata must be numbers or 'none', not {text!r}.") from None
    return values or "none"


def kept_flags(text: str) -> Names:
    words = tuple(word.removesuffix("s") for word in words_of(text))
    if unknown := set(words) - {*FLAGS, "snow", "all", "none"}:
        raise InputError(
            f"--keep takes {', '.join(FLAGS)}, snow, all or none, not {min(unknown)!r}."
        )
    return words


def look_counts(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([1-9][0-9]?)(?:\s*[xX,]\s*([1-9][0-9]?))?", text)):
        raise InputError(f"--looks must be rows x columns below 100, like 4x1, not {text!r}.")
    return int(match[1]), int(match[2] or match[1])


def dates_or_path(text: str) -> Names | str:
    is_path = os.path.isfile(text) or text.lower().endswith((".txt", ".csv"))
    return text if is_path else date_list(text, "--dates")


def date_list(text: str, origin: str) -> Names:
    """Dates as 2020-06-01, and "none" for an input that has none."""
    words = words_of(re.sub(r"(?<=\d) (?=\d\d:\d\d)", "T", text.replace('"', " "))) or ("",)
    if wrong := [word for word in words if word != "none" and not parse_date(word)]:
        raise InputError(
            f"{origin} holds {wrong[0][:40]!r}, which is no date; write dates as 2020-06-01."
        )
    return tuple(str(parse_date(word) or word) for word in words)


def period(text: str) -> str:
    if not re.fullmatch(r"month|season|all|[1-9][0-9]{0,3}", word := text.strip().lower()):
        raise InputError(f"--period takes month, season, all or a number of days, not {text!r}.")
    return word


def subclass_counts(text: str) -> tuple[int, ...]:
    counts = words_of(text)
    if len(counts) != 3 or not all(re.fullmatch("[1-9][0-9]?", count) for count in counts):
        raise InputError(f"--subclasses needs three counts like 2,3,1, not {text!r}.")
    return tuple(map(int, counts))
