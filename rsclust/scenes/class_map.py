"""Any raster of class codes, ours or not."""

import threading
from bisect import insort
from collections.abc import Collection, Iterable
from contextlib import closing
from typing import Any, Literal, Protocol

import numpy as np

from rsclust.core.bands import Band
from rsclust.core.block import Block, Status, can_hold, flag
from rsclust.core.errors import Caution, InputError
from rsclust.core.grid import Window
from rsclust.core.legend import MAX_CODE, Legend, MapClass
from rsclust.core.limits import MAX_CLASSES
from rsclust.core.wording import first_few
from rsclust.formats.raster.bands import true_alpha
from rsclust.formats.raster.class_names import (
    COLOURS_TAG,
    NAMES_TAG,
    holds_categories,
    map_names,
)
from rsclust.formats.raster.file import open_raster
from rsclust.model.colours import coloured
from rsclust.scenes.map_fill import COLLAR, FILLS, collar_note, has_collar
from rsclust.scenes.rasters import RasterScene

MODEL_TAG = "RSCLUST_MODEL"
CLUSTERS_TAG = "RSCLUST_CLUSTERS"
SMOOTHED_TAG = "RSCLUST_SMOOTHED"
TRAINING_TAG = "RSCLUST_TRAINING"

Nodata = tuple[float, ...] | Literal["none"] | None


def _is_code(value: float | None) -> bool:
    return value is not None and 0 <= value <= MAX_CODE and value % 1 == 0


class ClassRaster(RasterScene):
    """Reads codes as uint8 or uint16, whatever the file's type. `missing` stands for nodata.

    The argument `nodata` is that of `MapReading`. `left_out` lists all values known to be nodata,
    and `fills` the undeclared ones that have been found so far, each with a note.
    """

    def __init__(self, path: str, nodata: Nodata = None, search: bool = True) -> None:
        file = open_raster(path)
        alpha = true_alpha(file)
        if file.count - bool(alpha) != 1:
            raise InputError(f"{file.name} has {file.count} bands; give a one-band class raster.")
        self.names, colours = map_names(file)
        declared = None if nodata == "none" and _is_code(file.nodata[0]) else file.nodata[0]
        given = nodata if isinstance(nodata, tuple) else ()
        self.left_out = [value for value in (declared, *given) if value is not None]
        super().__init__(file, [1], [Band("class")], [self.left_out], alpha)
        self.fills: set[float] = set()
        self._fills_lock = threading.Lock()
        self._fills_allowed = FILLS if search else ()
        searched = search and nodata != "none" and declared is None and not self.has_mask
        if searched and COLLAR not in (*self.names, *given) and has_collar(file):
            self.left_out.append(COLLAR)
            self._found(COLLAR, collar_note(self.name))
        self.stored_dtype = self.dtype
        self.nodata = next((v for v in self.left_out if can_hold(self.dtype, v)), declared)
        self.missing = int(self.nodata or 0) if _is_code(self.nodata) else MAX_CODE + 1
        self.dtype = np.dtype(
            np.uint8 if self.dtype == np.uint8 and self.missing < 256 else np.uint16
        )
        self.names = {code: name for code, name in self.names.items() if code not in self.left_out}
        self.tags = {k: v for k, v in file.own_tags.items() if k not in (NAMES_TAG, COLOURS_TAG)}
        self.holds_clusters = CLUSTERS_TAG in self.tags
        self.colours = file.palettes.get(1, {}) | colours

    def _found(self, fill: float, note: str) -> None:
        with self._fills_lock:
            if fill not in self.fills:
                self.fills.add(fill)
                insort(self.notes, note)

    def read_inside(self, window: Window) -> Block:
        values, status = super().read_inside(window)
        if values.dtype == np.uint8:
            return Block(values.astype(self.dtype, copy=False), status)
        values = np.where(status, 0, values)
        with np.errstate(invalid="ignore"):
            codes = values.astype(np.uint16)
        if (wrong := (codes != values) | (codes > MAX_CODE)).any():
            for value in np.unique(values[wrong]).tolist():
                if value not in self._fills_allowed:
                    remedy = "declare it as nodata if it is that"
                    raise InputError(
                        f"{self.name} holds the value {value:g}, but class codes are whole numbers "
                        f"from 0 to {MAX_CODE}; {'it is not a class map' if value % 1 else remedy}."
                    )
                note = f"In {self.name}, {value:.0f} can be no class code and was taken as nodata."
                self._found(value, note)
            flag(status, wrong[0], Status.NODATA)
            codes[wrong] = 0
        return Block(codes, status)

    def codes(self, block: Block) -> np.ndarray:
        """A block's codes (rows, columns), with `missing` at every invalid pixel."""
        if not block.status.any():
            return block.pixels[0]
        valid = block.valid.view(np.uint8)
        codes = block.pixels[0] * valid
        return codes + (valid ^ 1) * self.dtype.type(self.missing) if self.missing else codes

    def keep_decoded(self, keep: bool) -> None:
        """A map on disk is decoded again as quickly as it could be set aside."""
        super().keep_decoded(keep and self.remote)

    def colour(self, code: int) -> str | None:
        return "#" + bytes(self.colours[code][:3]).hex() if code in self.colours else None

    def listed(self, present: Iterable[int]) -> list[int]:
        """The codes that are present or, in one of our maps, named."""
        codes = sorted({*present, *(self.names if self.tags else ())} - {self.missing})
        if len(codes) > MAX_CLASSES:
            raise InputError(
                f"{self.name} has more than {MAX_CLASSES:,} distinct values, the limit for classes; "
                "check that it is a class map."
            )
        return codes

    def legend(self, codes: Collection[int]) -> Legend:
        classes = [MapClass(c, self.names.get(c, str(c)), self.colour(c) or "") for c in codes]
        return Legend(tuple(coloured(classes)), self.missing, self.holds_clusters)


def is_class_map(path: str) -> bool:
    """Whether a path is a one-band raster with a palette or class names."""
    try:
        with closing(open_raster(path)) as file:
            return file.count == 1 and holds_categories(file, 1)
    except InputError:
        return False


class Described(Protocol):
    @property
    def names(self) -> dict[int, str]: ...

    @property
    def colours(self) -> dict[int, Any]: ...


def pool_classes(first: ClassRaster, tiles: Iterable[Described]) -> list[str]:
    """Give `first` the names and colours of all tiles, as an attribute table lists only its own
    tile's classes. Returns any warning."""
    disputed = set()
    for tile in tiles:
        first.names, first.colours = tile.names | first.names, tile.colours | first.colours
        disputed |= {code for code, _ in tile.names.items() - first.names.items()}
    doubt = f"The maps name code {first_few(sorted(disputed))} differently"
    return [Caution(f"{doubt}; all were given the first map's names.")] if disputed else []
