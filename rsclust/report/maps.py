"""A map's classes and picture: as records, as a table, and as the section that opens its page."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from rsclust.core.diagnostics import Scatter
from rsclust.core.legend import MapClass
from rsclust.report import html
from rsclust.report.html import Section, data_uri
from rsclust.report.text import MOST_ROWS, Rows, hectares, percent, table

_NO_DATA = "#ffffff"
# Width over height. A longer map lies inside such a frame, and fills it when zoomed.
_TALLEST_FRAME, _WIDEST_FRAME = 0.7, 3.0
_LONGEST_BAR = 0.3


class ClassRecord(Struct, kw_only=True):
    """One class of a map. Its size is counted on the whole map.

    Attributes:
        code, name, colour: Its value in the map, its name, and its colour as "#rrggbb".
        pixels: How many pixels it has.
        share: Its share of the mapped ground, from 0 to 1.
        area_ha: Its hectares, or None if the map has no coordinates.
        mean, deviation: The mean and standard deviation of each band, from a sample.
    """

    code: int
    name: str
    colour: str
    pixels: int
    share: float | None
    area_ha: float | None
    mean: list[float] | None = None
    deviation: list[float] | None = None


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


def _class_rows(classes: Sequence[ClassRecord]) -> Rows:
    rows = [["Code", "Class", "Pixels", "Share", "Hectares"]]
    for entry in classes:
        sizes = [f"{entry.pixels:,}", percent(entry.share), hectares(entry.area_ha)]
        rows.append([str(entry.code), entry.name, *sizes])
    return rows


def class_table(classes: Sequence[ClassRecord], unmapped_ha: float | None = None) -> str:
    with_area = any(entry.area_ha is not None for entry in classes)
    rows = _class_rows(classes[:MOST_ROWS])
    if unmapped_ha is not None:
        total = unmapped_ha + sum(entry.area_ha or 0 for entry in classes)
        rows.append(["", "unmapped", "", "", hectares(unmapped_ha)])
        rows.append(["", "total", "", "", hectares(total)])
    text = table([row[: 5 if with_area else 4] for row in rows], left=2)
    hidden = len(classes) - MOST_ROWS
    return text + (f"\n... and {hidden} more" if hidden > 0 else "")


def map_headline(classes: Sequence[ClassRecord]) -> list[list[str]]:
    if not classes:
        return []
    area, pixels = _mapped_area(classes), sum(entry.pixels for entry in classes)
    size = ["Pixels", f"{pixels:,}"] if area is None else ["Hectares mapped", hectares(area)]
    return [["Classes", f"{len(classes):,}"], size]


def map_section(
    classes: Sequence[ClassRecord],
    pictures: Pictures | None,
    unmapped_ha: float | None = None,
    left_out: Mapping[str, int] | None = None,
) -> Section:
    """Without `pictures`, the legend alone."""
    if not classes:
        return "Classes", []
    colours = [entry.colour for entry in classes]
    legend = html.table(_legend_rows(classes, unmapped_ha), colours=colours, total=True)
    blocks = [("map", {**_view(pictures, classes), "legend": legend[1]})] if pictures else [legend]
    lacking = html.reasons_text("Pixels without a class", left_out or {})
    return "Map" if pictures else "Classes", [*blocks, lacking]


def _mapped_area(classes: Sequence[ClassRecord]) -> float | None:
    areas = [entry.area_ha for entry in classes if entry.area_ha is not None]
    return sum(areas) if areas and not math.isnan(sum(areas)) else None


def _legend_rows(classes: Sequence[ClassRecord], unmapped_ha: float | None) -> list[list[str]]:
    area = _mapped_area(classes)
    rows = _class_rows(classes)
    if area is not None and unmapped_ha is not None:
        rows.append(["", "Unmapped", "", "", hectares(unmapped_ha)])
        area += unmapped_ha
    pixels = sum(entry.pixels for entry in classes)
    rows.append(["", "Total", f"{pixels:,}", percent(1 if pixels else None), hectares(area)])
    return [row[: 4 if area is None else 5] for row in rows]


def map_picture(
    codes: np.ndarray, classes: Sequence[ClassRecord | MapClass], colours: Sequence[str]
) -> str:
    """A PNG with a colour for each class, and white for every other value."""
    joined = "".join(colour[1:] for colour in (_NO_DATA, *colours))
    palette = np.frombuffer(bytes.fromhex(joined), np.uint8).reshape(-1, 3)
    listed = [entry.code for entry in classes]
    rows = np.zeros(1 << 16, np.min_scalar_type(len(classes)))
    rows[listed] = np.arange(1, len(classes) + 1)
    if len(palette) <= 256:
        return data_uri(rows.take(codes), "png", palette)
    return data_uri(palette[rows][codes], "png")


def _view(pictures: Pictures, classes: Sequence[ClassRecord]) -> dict[str, object]:
    """What map.html draws. The script tells classes apart by their `keys`, which are their colours
    in the map or, where those do not differ, in a hidden picture."""
    keys = [entry.colour for entry in classes]
    drawn, keyed = map_picture(pictures.codes, classes, keys), None
    if len({_NO_DATA, *keys}) <= len(keys):
        keys = [f"#{row:06x}" for row in range(len(classes))]
        keyed = map_picture(pictures.codes, classes, keys)
    height, width = pictures.codes.shape
    shape, lengths = width / height, pictures.pixel_metres
    if lengths is not None:
        across, down = lengths[:, lengths.shape[1] // 2, lengths.shape[2] // 2]
        shape *= across / down
    frame = min(max(shape, _TALLEST_FRAME), _WIDEST_FRAME)
    filled = min(1, shape / frame), min(1, frame / shape)
    remarks, bar, spans = ["White: no data."], None, None
    if pictures.step > 1:
        remarks.append(f"Drawn from one pixel in {pictures.step} each way; areas count them all.")
    if lengths is not None:
        bar = _scale_bar(across * width / filled[0])
        if (abs(lengths[0] / across - 1) < 0.01).all():
            lengths = np.full((2, 2, 2), across)
        else:
            remarks.append("The scale bar holds from left to right at the centre of the view.")
        spans = [
            [float(f"{span:.5g}") if span > 0 else None for span in row]
            for row in lengths[0] * width
        ]
    rows, columns = (pictures.codes if pictures.imagery is None else pictures.imagery).shape[:2]
    # The last pixels of two steps end at slightly different places.
    cover = columns * pictures.imagery_pixel / width, rows * pictures.imagery_pixel / height
    return {
        "map": drawn,
        "cover": f"{cover[0]:.6g} {cover[1]:.6g}",
        "keyed": keyed,
        "imagery": None if pictures.imagery is None else data_uri(pictures.imagery, "jpeg"),
        "imagery_title": pictures.imagery_title,
        "frame": f"--shape:{frame:.6g};--wide:{filled[0]:.6g};--high:{filled[1]:.6g}",
        "bar": bar,
        "remarks": " ".join([*remarks, *pictures.remarks]),
        "data": json.dumps({"keys": keys, "filled": filled, "spans": spans}),
    }


def _scale_bar(frame_metres: float) -> tuple[str, str]:
    """The label and width of the bar for print and without scripts. map.js redraws it on zooming."""
    longest = _LONGEST_BAR * frame_metres
    power = 10.0 ** math.floor(math.log10(longest))
    metres = power * next((n for n in (5, 2) if n * power <= longest), 1)
    label = f"{metres / 1000:,g} km" if metres >= 1000 else f"{metres:g} m"
    return label, f"{100 * metres / frame_metres:.3f}%"
