"""The pictures of a page's map, and what map.html and map.js need to draw them."""

import base64
import io
import json
import math
from collections.abc import Sequence
from contextlib import suppress
from html import unescape
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rsclust.core.diagnostics import Scatter
from rsclust.core.grid import Grid
from rsclust.core.legend import MapClass
from rsclust.report.html import data_uri

_NO_DATA = "#ffffff"
# Width over height. A longer map lies inside such a frame, and fills it when zoomed.
_TALLEST_FRAME, _WIDEST_FRAME = 0.7, 3.0
_LONGEST_BAR = 0.3
_MOST_MARKS_AT_FIRST = 150


class Layer(NamedTuple):
    """A picture to compare the map with: uint8 (rows, columns, 3), or the codes of its `classes`.

    `colours` says what its colours mean. A pixel is `pixel` times as wide as one of the map.
    """

    title: str
    pixels: np.ndarray
    colours: str = ""
    source: str = ""
    classes: Sequence[MapClass] = ()
    pixel: float = 1.0

    @property
    def caption(self) -> str:
        return f"{self.title}: {self.source}" if self.source else self.title

    def picture(self) -> str:
        if not self.classes:
            return data_uri(self.pixels, "jpeg")
        return map_picture(self.pixels, self.classes, [entry.colour for entry in self.classes])


class Marks(NamedTuple):
    """Points of one kind: percentages across and down the map, each with a colour and a text."""

    kind: str
    caption: str
    places: list[tuple[float, float, str, str]]

    @property
    def is_sparse(self) -> bool:
        """More would hide the map, so they wait for the reader to ask."""
        return len(self.places) <= _MOST_MARKS_AT_FIRST


class Pictures(NamedTuple):
    """Small copies for a page. `codes` are the values of every `step`-th pixel of the map's `grid`,
    and the clusters of `scatter` are map values too. `pixel_metres` is such a pixel's width and
    height on the ground, at an even lattice of places (2, rows, columns). Of several `layers`, the
    first two are the dates of a change, and a third grades it. `drawn_from` stands for a batch's
    maps."""

    codes: np.ndarray
    layers: Sequence[Layer] = ()
    scatter: Scatter | None = None
    grid: Grid | None = None
    step: int = 1
    pixel_metres: np.ndarray | None = None
    marks: Sequence[Marks] = ()
    remarks: tuple[str, ...] = ()
    drawn_from: str = ""


def map_picture(codes: np.ndarray, classes: Sequence[MapClass], colours: Sequence[str]) -> str:
    """A PNG with a colour for each class, and white for every other value."""
    joined = "".join(colour[1:] for colour in (_NO_DATA, *colours))
    palette = np.frombuffer(bytes.fromhex(joined), np.uint8).reshape(-1, 3)
    listed = [entry.code for entry in classes]
    rows = np.zeros(1 << 16, np.min_scalar_type(len(classes)))
    rows[listed] = np.arange(1, len(classes) + 1)
    if len(palette) <= 256:
        return data_uri(rows.take(codes), "png", palette)
    return data_uri(palette[rows][codes], "png")


def view(pictures: Pictures, classes: Sequence[MapClass]) -> dict[str, object]:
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
    remarks, bar, spans = ["On the map, white ground has no data."], None, None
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
    layers, title = pictures.layers, "Change" if pictures.layers[1:] else "Map"
    data: dict[str, object] = {"keys": keys, "filled": filled, "spans": spans, "grades": None}
    for layer in layers[2:]:
        data["grades"] = {entry.colour: f"{layer.title}: {entry.name}" for entry in layer.classes}
    if pictures.drawn_from:
        data |= {"drawn_from": pictures.drawn_from, "codes": [entry.code for entry in classes]}
    pairs = [(n, 0, f"{layer.title} | {title}") for n, layer in enumerate(layers, 1)]
    if layers[1:]:
        pairs[:0] = (-1, 0, title), (1, 2, f"{layers[0].title} | {layers[1].title}")
    return {
        "map": drawn,
        "title": title,
        "keyed": keyed,
        "layers": [(layer, layer.picture(), _cover(layer, width, height)) for layer in layers],
        "pairs": pairs,
        "explained": {x.colours: x.classes for x in layers if x.colours}.items(),
        "marks": [marks for marks in pictures.marks if marks.places],
        "frame": f"--shape:{frame:.6g};--wide:{filled[0]:.6g};--high:{filled[1]:.6g}",
        "bar": bar,
        "remarks": " ".join([*remarks, *pictures.remarks]),
        "data": json.dumps(data),
    }


def codes_on_page(page: Path, drawn_from: str, nodata: int) -> np.ndarray | None:
    """The `codes` of an earlier page's map, if that was `drawn_from` the same."""
    from PIL import Image

    with suppress(OSError, ValueError, KeyError, IndexError):
        text = page.read_text(encoding="utf-8")
        data = json.loads(unescape(text.split('data-view="', 1)[1].partition('"')[0]))
        if data["drawn_from"] == drawn_from:
            encoded = text.split("data:image/png;base64,", 1)[1].partition('"')[0]
            if (picture := Image.open(io.BytesIO(base64.b64decode(encoded)))).mode == "P":
                return np.array([nodata, *data["codes"]], np.uint16).take(np.asarray(picture))
    return None


def _cover(layer: Layer, width: int, height: int) -> str:
    """The last pixels of two steps end at slightly different places."""
    rows, columns = layer.pixels.shape[:2]
    return f"{columns * layer.pixel / width:.6g} {rows * layer.pixel / height:.6g}"


def _scale_bar(frame_metres: float) -> tuple[str, str]:
    """The label and width of the bar for print and without scripts. map.js redraws it on zooming."""
    longest = _LONGEST_BAR * frame_metres
    power = 10.0 ** math.floor(math.log10(longest))
    metres = power * next((n for n in (5, 2) if n * power <= longest), 1)
    label = f"{metres / 1000:,g} km" if metres >= 1000 else f"{metres:g} m"
    return label, f"{100 * metres / frame_metres:.3f}%"
