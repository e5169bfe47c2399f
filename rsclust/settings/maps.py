"""Settings of the commands that work on finished maps."""

import re
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import force_setattr

from rsclust.core.errors import OptionError
from rsclust.settings.fields import (
    REQUIRED,
    SEED,
    Count,
    Holds,
    Names,
    OddWindow,
    Positive,
    Seed,
    Settings,
    indices_of,
    listing,
    names_of,
    option,
    source,
    switch,
    target,
    window_side,
)
from rsclust.settings.output import OVERWRITE
from rsclust.settings.reading import Area, TextEncoding


class Backdrop(Settings):
    """The imagery that a report shows beneath the map."""

    imagery: str | None = source(
        "Imagery, or a quoted pattern of band files, to swipe against.", "SCENE"
    )


class Recoding(TextEncoding):
    """The table by which classes are merged, named and coloured."""

    table: str = source(
        "CSV with code, and any of new_code, new_name and new_colour.", default=REQUIRED
    )


class Correcting(TextEncoding):
    """The polygons or the map to paint into a class map."""

    with_: str = source(
        "Polygons with the right class, and any `from` class to replace; or a map to lay on top.",
        "FILE",
        default=REQUIRED,
        holds=Holds.VECTOR | Holds.RASTER,
    )
    class_field: str | None = option(
        "Field that holds the right class.  [default: the one plain candidate]",
        metavar="NAME",
        field_of=("with_",),
    )
    with_crs: str | None = option(
        "CRS of the polygons.  [default: the file's, or else the map's]", metavar="CRS"
    )


class Smoothing(Settings):
    """The majority filter and the sieve that clean a class map."""

    majority: OddWindow | None = window_side("Take the most frequent class in N x N.", basic=True)
    sieve: int | str | None = option(
        "Then merge smaller regions into a neighbour: pixels, or an area such as 0.1ha or 50m2.",
        metavar="SIZE",
        basic=True,
    )
    connectivity: Literal[4, 8] = option(
        "Whether pixels that share only a corner form one region (8).", default=4
    )

    def check(self) -> None:
        if self.sieve is not None:
            force_setattr(self, "sieve", _sieve_size(str(self.sieve)))
        if not (self.majority or self.sieve):
            raise OptionError("There is nothing to do; add --majority N, --sieve SIZE or both.")
        if not self.sieve:
            self.refuse("is for --sieve", "connectivity")

    @property
    def sieve_hectares(self) -> float | None:
        if not isinstance(self.sieve, str):
            return None
        return float(self.sieve[:-2]) / (10_000 if self.sieve.endswith("m2") else 1)


def _sieve_size(text: str) -> int | str:
    """A number of pixels, or an area that ends in ha or m2."""
    size = re.fullmatch(r"(\d{1,15})|(\d{0,15}\.?\d{1,15}) *(ha|m2|m²)", text.strip().lower())
    if not (size and float(size[1] or size[2])):
        raise OptionError(
            f"--sieve cannot be {text!r}; give a whole number of pixels, such as 25, or an area, "
            "such as 0.1ha or 50m2."
        )
    return int(size[1]) if size[1] else size[2] + size[3].replace("²", "2")


class SampleDesign(Area):
    """How many points `sample` draws, where, and into which file."""

    points: Count | None = option("Number of points.", "-n", basic=True)
    target_se: Annotated[float, Meta(ge=0.001, lt=0.5)] | None = option(
        "Instead of -n: the standard error of overall accuracy to aim at, such as 0.01."
    )
    expected_accuracy: Annotated[float, Meta(gt=0, lt=1)] = option(
        "The user's accuracy that --target-se assumes.", default=0.8
    )
    allocation: Literal["proportional", "equal"] = option(
        "How points are shared among the classes.", default="proportional"
    )
    floor: Count | None = option(
        "Fewest points a class.  [default: 50, or what half the sample allows]"
    )
    seed: Seed = SEED
    output: str | None = target(
        "The GeoPackage (.gpkg) or CSV file to write.", "-o", needed=True, holds=Holds.VECTOR
    )
    overwrite: bool = switch(
        "Replace an existing sample; one that is filled in is moved aside.", basic=True
    )

    def check(self) -> None:
        super().check()
        if self.output is None:
            self.refuse("is for -o", "overwrite")
        if (self.points is None) == (self.target_se is None):
            raise OptionError("Size the sample with either -n POINTS or --target-se ERROR.")
        if self.points:
            self.refuse("is for --target-se", "expected_accuracy")
        if self.points and self.allocation == "equal":
            self.refuse("changes nothing when -n is shared equally", "floor")


class Change(Settings):
    """How `change` compares the two dates."""

    method: Literal["maps", "irmad", "index", "log-ratio", "flood"] | None = option(
        "For two class maps, optical images, radar images or floods.  [default: by the inputs]",
        basic=True,
    )
    index: Names | None = listing(
        "Map where this index fell and rose: nbr for burns, another name, or NAME=FORMULA.",
        indices_of,
        basic=True,
    )
    threshold: Positive | None = option(
        "Images: the magnitude above which a pixel has changed.  [default: found]"
    )
    window: OddWindow | None = window_side(
        "Images: average the magnitude over N x N.  [default: 3; 5 for radar]"
    )
    water_below: Annotated[float, Meta(ge=-60, lt=0)] | None = option(
        "Floods: the backscatter below which ground is water.  [default: found]", metavar="DB"
    )
    uncalibrated: bool = switch("Radar: take a difference over the whole scene for calibration.")
    fit_by: Literal["survey", "pair"] | None = option(
        "A batch of images: one fit and threshold for all pairs, or one for each.  "
        "[default: survey; pair for tiles without coordinates]"
    )
    magnitude: str | None = target(
        "Images: also write the magnitude of change.", holds=Holds.RASTER
    )

    def check(self) -> None:
        super().check()
        if self.index and not self.method:
            force_setattr(self, "method", "index")
        if self.method != "index":
            self.refuse(f"does not apply to --method {self.method}", "index")
        elif len(self.index or ()) != 1:
            raise OptionError("Give --index one index, such as nbr or height=dsm-dtm.")
        if self.method != "flood":
            self.refuse("is for --method flood", "water_below")
        if self.method not in (None, "log-ratio", "flood"):
            self.refuse("is for --method log-ratio or flood", "uncalibrated")


class Polygonizing(Area):
    """Which classes `polygonize` outlines, where, and into which file."""

    classes: Names | None = listing(
        "The classes to outline, by code or name.  [default: all]", names_of, basic=True
    )
    simplify: Positive | None = option(
        "Smooth away steps of about this size, in the map's units, leaving no gaps.",
        metavar="TOLERANCE",
        basic=True,
    )
    output: str | None = target(
        "The file to write: .gpkg, .shp, .fgb, .geojson or .kml.",
        "-o",
        needed=True,
        holds=Holds.VECTOR,
    )
    overwrite: bool = OVERWRITE

    def check(self) -> None:
        super().check()
        if self.output is None:
            self.refuse("is for -o", "overwrite")


class Zonal(TextEncoding):
    """The zones that `zonal` measures, and the file that it writes."""

    zones: str = source(
        "Polygons of the zones, in any vector format and CRS.",
        "FILE",
        default=REQUIRED,
        holds=Holds.VECTOR,
    )
    zone_field: str | None = option(
        "Field that names the zones; in a table, features of one name are one zone.  "
        "[default: a name or ID that differs for all]",
        metavar="NAME",
        basic=True,
        field_of=("zones",),
    )
    zones_crs: str | None = option(
        "CRS of the zones.  [default: the file's, or else the map's]", metavar="CRS"
    )
    confidence: str | None = source(
        "The map's confidence layer, to average over each zone.", holds=Holds.RASTER
    )
    output: str | None = target(
        "A .csv for the table, a vector file such as .gpkg for the zones with their majority "
        "class, or a .tif for a map of that class.  [default: print the table]",
        "-o",
        basic=True,
        holds=Holds.VECTOR | Holds.RASTER,
    )
    overwrite: bool = OVERWRITE

    def check(self) -> None:
        if not self.output:
            self.refuse("is for -o", "overwrite")
