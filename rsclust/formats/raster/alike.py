"""Sparing GDAL what a batch's tiles have in common: their CRS, and the header of their outputs.

Working those out takes a fifth of a small tile's time.
"""

import os
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import rasterio
from rasterio.env import get_gdal_config
from rasterio.io import DatasetReader

from rsclust.core.grid import Grid

# The TIFF tags that hold a CRS, each with its type and the bytes of one value.
_GEO_KEYS = {(34735, 3): 2, (34736, 12): 8, (34737, 2): 1}
_MOST_KEY_VALUES = 1 << 16
_BYTE_ORDERS = {b"II*\0": "<", b"MM\0*": ">"}


class _Memory(threading.local):
    known: dict[object, Any] | None = None


_memory = _Memory()


@contextmanager
def remembering() -> Iterator[None]:
    """Around a few tiles on one thread, whose GDAL environment stands and does not change."""
    outer, _memory.known = _memory.known, {}
    try:
        yield
    finally:
        _memory.known = outer


def is_one_of_many() -> bool:
    return _memory.known is not None


def open_local(path: str, **options: int | str) -> Any:
    """`rasterio.open`, to read a file on this machine."""
    if (known := _memory.known) is None or options or get_gdal_config("GDAL_GEOREF_SOURCES"):
        return rasterio.open(path, **options)
    # GDAL also looks for a CRS in Esri's metadata.
    keys = () if os.path.exists(f"{os.path.splitext(path)[0]}.xml") else _geo_keys(path)
    if keys in known:
        if _rests_on_its_keys(dataset := _WithCrs(path, known[keys])):
            return dataset
        dataset.close()
    dataset = rasterio.open(path)
    if keys and _rests_on_its_keys(dataset) and dataset.crs:
        known[keys] = dataset.crs
    return dataset


def _rests_on_its_keys(dataset: Any) -> bool:
    """A sidecar may overrule them, and without a transform they are those of control points."""
    return len(dataset.files) == 1 and not dataset.transform.is_identity


class _WithCrs(DatasetReader):  # type: ignore[misc]
    def __init__(self, path: str, crs: Any) -> None:
        self._known_crs = crs
        # With Esri's metadata among the sources, listing the files would work out the CRS.
        super().__init__(path, GEOREF_SOURCES="PAM,INTERNAL")

    def read_crs(self) -> Any:
        return self._known_crs


def _geo_keys(path: str) -> tuple[tuple[int, bytes], ...]:
    """The stored CRS of a GeoTIFF, or nothing where it is not plain to see, as in a BigTIFF."""
    with suppress(OSError, KeyError, struct.error), open(path, "rb") as file:
        order = _BYTE_ORDERS[file.read(4)]
        file.seek(struct.unpack(f"{order}I", file.read(4))[0])
        (count,) = struct.unpack(f"{order}H", file.read(2))
        keys = []
        for tag, kind, length, value in struct.iter_unpack(f"{order}HHI4s", file.read(12 * count)):
            if 34735 <= tag <= 34737:
                if length > _MOST_KEY_VALUES:
                    return ()
                if (size := length * _GEO_KEYS[tag, kind]) > len(value):
                    file.seek(struct.unpack(f"{order}I", value)[0])
                    value = file.read(size)
                keys.append((tag, order.encode() + value[:size]))
        return tuple(keys)
    return ()


class PixelReader(DatasetReader):  # type: ignore[misc]
    """Reads pixels, without looking for the place of the file."""

    def read_crs(self) -> None:
        return None

    def read_transform(self) -> list[float]:
        return [0, 1, 0, 0, 0, 1]


def write_header(path: Path, grid: Grid, kind: object, write: Callable[[], None]) -> None:
    """Have `write` make a GeoTIFF without pixels at `path`, or copy one that differs only in its
    corner. `kind` stands for all else that the header depends on."""
    a, b, x, d, e, y = grid.transform or (0,) * 6
    # A turned grid has no tie point, and one of zeros could not be told from other bytes.
    if (known := _memory.known) is None or b or d or not (x and y):
        write()
        return
    key, corner = (repr(kind), grid.window, grid.crs, a, e), struct.pack("=6d", 0, 0, 0, x, y, 0)
    if key in known:
        path.write_bytes(corner.join(known[key]))
        return
    write()
    # GDAL puts a CRS that GeoTIFF cannot hold into a sidecar.
    if len(parts := path.read_bytes().split(corner)) == 2 and not os.path.exists(f"{path}.aux.xml"):
        known[key] = parts
