"""The values that reports are made of, which are also the layout of their JSON."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from rsclust.core.diagnostics import Diagnostics, Scatter
from rsclust.core.limits import MIB
from rsclust.report.text import MOST_ROWS, Rows, hectares, percent, table

_MOST_INDENTED = 8 * MIB


class SeriesRecord(Struct):
    """The names of a series' dates or periods, and their days from the first. `places` has each
    band's or index's positions among the scene's bands, one a step."""

    steps: list[str]
    days: list[int]
    places: dict[str, list[int]]


class SceneRecord(Struct, kw_only=True, omit_defaults=True):
    """`left_out` counts the pixels that have no class, by reason."""

    name: str
    height: int
    width: int
    crs: str
    bands: list[str]
    valid_pixels: int
    left_out: dict[str, int]
    series: SeriesRecord | None = None


class ClassRecord(Struct, kw_only=True):
    """Sizes are counted on the whole map; `mean` and `deviation` rest on a sample."""

    code: int
    name: str
    colour: str
    pixels: int
    share: float | None
    area_ha: float | None
    mean: list[float] | None = None
    deviation: list[float] | None = None


class FitRecord(Diagnostics, kw_only=True):
    sample_size: int
    scaling: str


class ModelFit(Struct):
    """How well imagery fits a model. In the fitted data, up to 1% of pixels were unfamiliar, and the
    median distance was 1. Where the imagery is another view of the fitted ground, `check_points`
    counts those of each class code in the fit and now."""

    unfamiliar_share: float
    median_distance: float
    poor: bool
    gross: bool = False
    brightness_shift: float | None = None
    check_points: dict[int, tuple[int, int]] = {}


class ClassShare(Struct):
    """A class's share of the same check points in the fit and in this imagery."""

    code: int
    name: str
    in_fit: float
    here: float


class Suspect(Struct, omit_defaults=True):
    """A polygon, point or patch whose label is distrusted. `x` and `y` lie on such a pixel.

    `file` is given where the labels came from several.
    """

    feature: int
    label: str
    suggested: str
    x: float
    y: float
    pixels: int
    distrusted: int
    file: str | None = None


class TrainingRecord(Struct, kw_only=True):
    """`pixels` counts the labelled pixels used, by class name, and `dropped` the rest by reason."""

    name: str
    field: str | None = None
    pixels: dict[str, int]
    dropped: dict[str, int]
    withheld_pixels: int = 0
    distrusted_pixels: int | None = None
    suspects: list[Suspect] = []


class Pictures(NamedTuple):
    """Small copies for a page: the imagery as uint8 (rows, columns, 3), white at nodata, and the
    values of every `step`-th pixel of the map. The clusters of `scatter` are map values too.
    `pixel_metres` is such a pixel's width and height on the ground, at an even lattice of places
    (2, rows, columns). A pixel of the imagery is `imagery_pixel` times as wide."""

    imagery: np.ndarray | None
    codes: np.ndarray
    scatter: Scatter | None = None
    imagery_title: str = "Imagery"
    step: int = 1
    pixel_metres: np.ndarray | None = None
    imagery_pixel: float = 1.0
    remarks: tuple[str, ...] = ()


def _plain(value: Any) -> Any:
    return value[:] if isinstance(value, str) else value.tolist()


encode = msgspec.json.Encoder(enc_hook=_plain).encode


def as_json(record: object) -> str:
    """Any record as indented JSON, in which an undefined number is null."""
    text = encode(record)
    # A line for each cell would make the matrices of a thousand classes several times as large.
    return (text if len(text) > _MOST_INDENTED else msgspec.json.format(text)).decode() + "\n"


def class_rows(classes: Sequence[ClassRecord]) -> Rows:
    rows = [["Code", "Class", "Pixels", "Share", "Hectares"]]
    for entry in classes:
        sizes = [f"{entry.pixels:,}", percent(entry.share), hectares(entry.area_ha)]
        rows.append([str(entry.code), entry.name, *sizes])
    return rows


def class_table(classes: Sequence[ClassRecord], unmapped_ha: float | None = None) -> str:
    with_area = any(entry.area_ha is not None for entry in classes)
    rows = class_rows(classes[:MOST_ROWS])
    if unmapped_ha is not None:
        total = unmapped_ha + sum(entry.area_ha or 0 for entry in classes)
        rows.append(["", "unmapped", "", "", hectares(unmapped_ha)])
        rows.append(["", "total", "", "", hectares(total)])
    text = table([row[: 5 if with_area else 4] for row in rows], left=2)
    hidden = len(classes) - MOST_ROWS
    return text + (f"\n... and {hidden} more" if hidden > 0 else "")
