"""Settings of how imagery and class maps are read."""

import os
import re
from typing import Annotated, Literal

from msgspec import Meta

from rsclust.core.dates import parse_date
from rsclust.core.errors import OptionError
from rsclust.core.limits import MAX_WINDOW
from rsclust.core.text_files import parse_number
from rsclust.settings.fields import (
    Holds,
    Names,
    Positive,
    Role,
    Settings,
    listing,
    names_of,
    option,
    source,
    switch,
    words_of,
)

Box = tuple[float, float, float, float]
FLAGS = ("cloud", "shadow", "saturated")

_NO_FILL_SEARCH = switch("Look for no undeclared fill. Declared nodata and --nodata still hold.")
_NONE_SEARCHED = "does nothing beside --nodata none"


def box_or_path(text: str) -> Box | str:
    words = re.split(r"[,;\s]+", text.strip(" []()"))
    numbers = [number for word in words if (number := parse_number(word)) is not None]
    if len(numbers) < len(words) or os.path.exists(text):
        return text
    if len(numbers) == 4 and 90 < numbers[0] <= 180 and -180 <= numbers[2] < -90:
        numbers[2] += 360  # West to east across the antimeridian.
    if len(numbers) != 4 or numbers[0] >= numbers[2] or numbers[1] >= numbers[3]:
        raise OptionError(f"--aoi {text} is not a box; give xmin,ymin,xmax,ymax in that order.")
    return numbers[0], numbers[1], numbers[2], numbers[3]


def mask_values(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, words_of(text) or [""]))
    except ValueError:
        raise OptionError(f"--mask-keep must be numbers, such as 4,5,6, not {text!r}.") from None


def nodata_values(text: str) -> tuple[float, ...] | Literal["none"]:
    try:
        values = () if text.casefold() == "none" else tuple(map(float, words_of(text) or [""]))
    except ValueError:
        raise OptionError(f"--nodata must be numbers or 'none', not {text!r}.") from None
    return values or "none"


def kept_flags(text: str) -> Names:
    words = tuple(word.removesuffix("s") for word in words_of(text))
    if unknown := set(words) - {*FLAGS, "snow", "all", "none"}:
        raise OptionError(
            f"--keep takes {', '.join(FLAGS)}, snow, all or none, not {min(unknown)!r}."
        )
    return words


def look_counts(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([1-9][0-9]?)(?:\s*[xX,]\s*([1-9][0-9]?))?", text)):
        raise OptionError(f"--looks must be rows x columns below 100, like 4x1, not {text!r}.")
    return int(match[1]), int(match[2] or match[1])


def dates_or_path(text: str) -> Names | str:
    is_path = os.path.isfile(text) or text.lower().endswith((".txt", ".csv"))
    return text if is_path else date_list(text, "--dates")


def date_list(text: str, origin: str) -> Names:
    """Dates as 2020-06-01, and "none" for an input that has none."""
    words = words_of(re.sub(r"(?<=\d) (?=\d\d:\d\d)", "T", text.replace('"', " "))) or ("",)
    if wrong := [word for word in words if word != "none" and not parse_date(word)]:
        raise OptionError(
            f"{origin} holds {wrong[0][:40]!r}, which is no date; write dates as 2020-06-01."
        )
    return tuple(str(parse_date(word) or word) for word in words)


def period_length(text: str) -> str:
    if not re.fullmatch(r"month|season|all|[1-9][0-9]{0,3}", word := text.strip().lower()):
        raise OptionError(f"--period takes month, season, all or a number of days, not {text!r}.")
    return word


class Area(Settings):
    """The ground to work on."""

    aoi: Box | str | None = option(
        "Area to work in: a file of polygons, or a box xmin,ymin,xmax,ymax.",
        metavar="PATH",
        role=Role.INPUT,
        parse=box_or_path,
        holds=Holds.VECTOR | Holds.EXTENT,
    )
    aoi_crs: str | None = option(
        "CRS of --aoi.  [default: the file's, or the raster's]", metavar="CRS"
    )
    exclude: str | None = source("Polygons to leave out.", "FILE", holds=Holds.VECTOR)

    def check(self) -> None:
        if self.aoi is None:
            self.refuse("needs --aoi", "aoi_crs")


class Reading(Area):
    """How imagery is read: which ground, bands, dates and pixels."""

    mask: str | None = source("Raster that is non-zero where to classify.", holds=Holds.RASTER)
    mask_band: str | None = option(
        "The band or file of each date that is its mask, or 'none'.  [default: the model's]",
        metavar="NAME",
    )
    mask_keep: tuple[float, ...] | None = option(
        "The values of --mask-band, or else of --mask, to classify at.  [default: all but 0 of --mask]",
        metavar="LIST",
        parse=mask_values,
    )
    bands: Names | None = listing(
        "Bands to use, as numbers from 1, ranges or names: 1-3,nir.", names_of, Role.FIT
    )
    nodata: tuple[float, ...] | Literal["none"] | None = option(
        "Stored values to leave out besides the declared nodata and any fill that is found, "
        "or 'none' to keep them all.",
        "--background",
        metavar="LIST",
        parse=nodata_values,
    )
    no_fill_search: bool = _NO_FILL_SEARCH
    band_names: Names | None = listing(
        "Names for the files' bands, such as blue,green,red,nir.", names_of
    )
    resolution: Positive | None = option(
        "Pixel size of the map.  [default: the model's, the first file's, or a product's finest]"
    )
    composite: bool = switch(
        "Take each pixel from its first clear date, instead of stacking dates."
    )
    dates: Names | str | None = option(
        "The dates of a series' files or bands: a list, a text file, or 'none' for a plain "
        "stack.  [default: from their names]",
        metavar="LIST",
        role=Role.INPUT | Role.FIT,
        parse=dates_or_path,
    )
    period: str | None = option(
        "Take the median of the clear dates in each month, season, N days, or in all.",
        metavar="month|season|N|all",
        role=Role.FIT,
        parse=period_length,
    )
    keep: Names | None = listing(
        "A product's flags to ignore: cloud, shadow, saturated, snow, all or none.", kept_flags
    )
    mask_snow: bool = switch("Also leave out what a product flags as snow.")
    cloud_buffer: Annotated[int, Meta(ge=0, le=MAX_WINDOW)] | None = option(
        "Pixels by which to grow cloud and shadow.  [default: the model's, or 0]"
    )
    offset: Annotated[float, Meta(ge=-65535, le=65535)] | None = option(
        "Added to Sentinel-2's stored values, such as -1000.  [default: from its metadata]"
    )
    matrix: Literal["T3", "C3", "C2", "S2"] | None = option(
        "Read a multiband raster as this PolSAR matrix, in the order T11, T12_real, ..."
    )
    radar: Literal["power", "amplitude", "db"] | None = option(
        "The bands are radar backscatter on this scale.  [default: by names and values]"
    )
    looks: tuple[int, int] | None = option(
        "Multilook PolSAR data by rows x columns, such as 4x1.  [default: the model's, or 1]",
        metavar="RxC",
        role=Role.FIT,
        parse=look_counts,
        separator="x",
    )
    phase_correction: Annotated[float, Meta(ge=-180, le=180)] | None = option(
        "Turn a quad-pol NISAR product's HV and VV by this angle: 59 for provisional products.  "
        "[default: the model's, or 0]",
        metavar="DEGREES",
        role=Role.FIT,
    )

    def check(self) -> None:
        super().check()
        if self.mask_band in (None, "none"):
            self.refuse("needs --mask or --mask-band", *["mask_keep"] * (self.mask is None))
        elif self.mask_keep is None:
            self.refuse("needs --mask-keep, such as 0 if that value means clear", "mask_band")
        if self.keeps_nodata:
            self.refuse(_NONE_SEARCHED, "no_fill_search")
        if self.composite:
            self.refuse("is for a series, which --composite does not make", "dates", "period")
        if self.undated:
            self.refuse("needs dates", "period")
        kept = set(self.keep or ())
        if "snow" in kept:
            self.refuse("leaves out snow, which --keep ignores", "mask_snow")
        if self.cloud_buffer and ("all" in kept or {"cloud", "shadow"} <= kept):
            self.refuse("grows cloud and shadow, which --keep ignores", "cloud_buffer")

    @property
    def undated(self) -> bool:
        return self.dates == ("none",)

    @property
    def keeps_nodata(self) -> bool:
        return self.nodata == "none"

    @property
    def searches_fill(self) -> bool:
        return not (self.keeps_nodata or self.no_fill_search)

    @property
    def stored_nodata(self) -> float | tuple[float, ...] | str | None:
        """As models and fingerprints hold it: one value stands alone."""
        single = isinstance(self.nodata, tuple) and len(self.nodata) == 1
        return self.nodata[0] if self.nodata and single else self.nodata

    def missing_values(self, *declared: float | None) -> list[float]:
        """The stored values to leave out of a band that declares these."""
        if self.nodata == "none":
            return []
        return [v for v in dict.fromkeys([*declared, *(self.nodata or ())]) if v is not None]


class MapReading(Settings):
    """Which values of a class map are missing."""

    nodata: tuple[float, ...] | Literal["none"] | None = option(
        "Map values to leave out besides the declared nodata, or 'none' to make that a class.",
        metavar="LIST",
        parse=nodata_values,
    )
    no_fill_search: bool = _NO_FILL_SEARCH

    def check(self) -> None:
        if self.nodata == "none":
            self.refuse(_NONE_SEARCHED, "no_fill_search")


class Normalizing(Settings):
    """Whether imagery is first matched to another scene."""

    normalize_to: str | None = source(
        "First match each band's mean and deviation to this scene of the same ground.",
        "SCENE",
        holds=Holds.RASTER,
    )


class Suitability(Settings):
    """Whether a model may map imagery that does not suit it."""

    allow_poor_fit: bool = switch(
        "Map imagery that is plainly unlike what the model was fitted on."
    )


class TextEncoding(Settings):
    encoding: str = option(
        "Encoding of CSV tables and shapefiles, such as cp1252 or utf-16.",
        default="utf-8",
        metavar="NAME",
    )
