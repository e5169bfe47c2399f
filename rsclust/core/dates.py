"""Dates in names, and the periods that a series is summed up in."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from pathlib import PurePath

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_YEAR = r"(?:19[7-9]\d|20\d\d)"
_DATE = re.compile(
    rf"(?<!\d)(?P<year>{_YEAR})(?P<mark>[-_./]?)(?P<month>[01]\d|(?<=-)\d)(?P=mark)"
    r"(?P<day>[0-3]\d|(?<=-)\d)"
    r"(?:T?\d{4}(?:\d\d)?Z?|T\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|\+00:00)?)?(?!\d)"
    rf"|(?:(?<!\d)|(?<=L[CTEOM]\d{{7}}))(?P<its_year>{_YEAR})(?:_?doy|_)?(?P<count>[0-3]\d\d)"
    r"(?:T?\d{6})?(?!\d)"
    rf"|(?<!\d)(?P<first>[0-3]\d|(?<![a-z])\d)(?P<gap>[- ]?)(?P<word>{'|'.join(_MONTHS)})"
    rf"(?P=gap)(?P<last>{_YEAR})(?!\d)",
    re.IGNORECASE,
)
# These name the acquisition first, and then the processing, which may be decades later.
_PRODUCT_ID = re.compile(r"L[CTEOM]0\d_|S[12][A-D]_|M[OYC]D\d\d|VNP\d\d|OPERA_")
# Words that change from date to date in the names of one layer.
_WHEN = (
    rf"{'|'.join(_MONTHS)}|(jan|febr)uary|march|april|june|july|august|(sept|nov|dec)ember|october"
    r"|spring|summer|autumn|fall|winter|dry|wet|before|after|pre|post|early|late"
    r"|(mst|slv|date|day|doy|week|month|scene|image|img|[tvx])\d*"
)
_SATELLITE = (
    r"s[12][a-d]?|l[cteom]?0?\d|[ls]30|(landsat|sentinel)\d?[a-d]?|terra|aqua|m[oy]d\d\w+"
    r"|sen2[a-d]|lnd0\d"  # As FORCE names them.
)
_ORBIT_OR_TIER = r"(a|de)sc(ending)?|rt|l1(tp|gt|gs)|l2s[pr]|t?\d\d[a-z]{3}|lgn\d\d"
_SERIAL = r"\d+|[a-z]{0,2}\d{3}\w*|(?=.*\d)[\da-f]{4,}"
_INCIDENTAL = re.compile(f"{_WHEN}|{_SATELLITE}|{_ORBIT_OR_TIER}|{_SERIAL}")
_MONTHS_IN = {"month": 1, "season": 3}


def _dates_in(text: str) -> Iterator[date]:
    matches = list(_DATE.finditer(text))
    if not _PRODUCT_ID.search(text) and "doy" not in text.lower():
        # Beside a calendar date, seven digits are more likely a tile's number.
        matches = [match for match in matches if not match["count"]] or matches
    for match in matches:
        with suppress(ValueError):
            if match["year"]:
                yield date(int(match["year"]), int(match["month"]), int(match["day"]))
            elif match["word"]:
                month = 1 + _MONTHS.index(match["word"].lower())
                yield date(int(match["last"]), month, int(match["first"]))
            else:
                day = date(int(match["its_year"]), 1, 1) + timedelta(int(match["count"]) - 1)
                yield from [day] * (day.year == int(match["its_year"]))


def date_in(name: str) -> date | None:
    """The date that a name states. Of several it is the first, if they are a product's or a span."""
    found = list(_dates_in(name))
    if found and (_PRODUCT_ID.search(name) or all(0 <= (d - found[0]).days < 100 for d in found)):
        return found[0]
    return None


def date_in_folders(path: str) -> date | None:
    """The date of the nearest folders around a file, such as 2020-06-01/ or 2020/06/01/."""
    folders = PurePath(path).parts[:-1]
    return next(filter(None, (date_in("/".join(folders[-n:])) for n in (1, 2, 3, 4))), None)


def without_dates(name: str) -> str:
    return _DATE.sub(" ", name)


def name_words(text: str, numbers: bool = True) -> list[str]:
    words = re.findall(r"[^\W_]+", without_dates(text))
    return [word for word in words if numbers or not word.isdigit()]


def layer_words(name: str) -> list[str]:
    """What a name says of its layer, without the date, satellite and serial numbers."""
    text = re.sub(
        r"(?<![a-z\d])b(?:and)?[_ ]?0?(?=\d\d?(?!\d))", "band", without_dates(name).casefold()
    )
    return [word for word in re.findall(r"[^\W_]+", text) if not _INCIDENTAL.fullmatch(word)]


def parse_date(word: str) -> date | None:
    """A word that is one date and nothing else."""
    return date_in(word) if _DATE.fullmatch(word) else None


def years_later(day: date, years: int) -> date:
    """29 February becomes the 28th."""
    leap_day = (day.month, day.day) == (2, 29)
    return day.replace(year=day.year + years, day=28 if leap_day and years else day.day)


def period_bounds(first: date, last: date, period: str) -> list[date]:
    """The first day of each period that the span touches, and the day after the last period."""
    if period == "all":
        return [first, last + timedelta(1)]
    if period.isdigit():
        count = (last - first).days // int(period) + 1
        return [first + timedelta(n * int(period)) for n in range(count + 1)]
    length = _MONTHS_IN[period]
    # Months are counted from a December, which starts a season.
    start, end = ((12 * day.year + day.month) // length for day in (first, last))
    months = (step * length - 1 for step in range(start, end + 2))
    return [date(month // 12, month % 12 + 1, 1) for month in months]


def period_name(start: date, end: date, period: str) -> str:
    """`end` is the day after the period."""
    if period == "month":
        return f"{start:%Y-%m}"
    if period == "season":
        return f"{start:%Y-%m} to {end - timedelta(1):%m}"
    return "median" if period == "all" else str(start)
