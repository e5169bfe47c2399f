"""ArcGIS's raster attribute table: `MAP.tif.vat.dbf`, with its encoding in `MAP.tif.vat.cpg`."""

import io
import os
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path

import deflate
import numpy as np

from rsclust.core.errors import BrokenFileError
from rsclust.core.legend import class_key
from rsclust.formats.raster.file import VAT_SIDECARS

Row = tuple[int, int, str, int, int, int]
"""A class's code, pixels, name, red, green and blue."""

TABLE, ENCODING = VAT_SIDECARS
_NAME_FIELDS = ("class name", "classname", "class names", "class", "name", "label", "land cover")
_LONGEST_TEXT_BYTES = 254
# With today's date in its header, the same map would have another table each day.
_DATE = date(2000, 1, 1)


def table_files(rows: Sequence[Row]) -> dict[str, bytes]:
    """The content of each file, by its ending."""
    from shapefile import DbfWriter

    names = [shortened(row[2]) for row in rows]
    with DbfWriter(table := io.BytesIO(), last_updated=_DATE) as writer:
        writer.field("Value", "N", 9)
        writer.field("Count", "N", 18)
        writer.field("Class_name", "C", max([1, *(len(name.encode()) for name in names)]))
        for channel in ("Red", "Green", "Blue"):
            writer.field(channel, "N", 3)
        for (code, pixels, _, *rgb), name in zip(rows, names, strict=True):
            writer.record(code, pixels, name, *rgb)
    return {TABLE: table.getvalue(), ENCODING: b"UTF-8"}


def shortened(name: str) -> str:
    """As much of a name as a dBASE field holds."""
    encoded = name.strip().encode(errors="replace")
    if len(encoded) <= _LONGEST_TEXT_BYTES:
        return encoded.decode()
    return encoded[: _LONGEST_TEXT_BYTES - 3].decode(errors="ignore") + "..."


def table_stamp(table: bytes) -> str:
    """The `.aux.xml` keeps this, which tells later whether the table has been edited."""
    return f"rsclust-table-{deflate.crc32(table):08x}"


def _is_as_written(raster: str) -> bool:
    with suppress(OSError):
        stamp = table_stamp(Path(raster + TABLE).read_bytes())
        return stamp.encode() in Path(f"{raster}.aux.xml").read_bytes()
    return False


def read_table(raster: str) -> tuple[dict[int, str | None], dict[int, tuple[int, ...]]]:
    """Names and colours. A table that is as rsclust wrote it adds nothing to what the map says."""
    if not os.path.isfile(raster + TABLE) or _is_as_written(raster):
        return {}, {}
    columns = _columns(raster)
    codes = columns["value"].astype(int).tolist()
    texts = [key for key, column in columns.items() if column.dtype == object and any(column)]
    field = next((key for key in (*_NAME_FIELDS, *texts) if key in texts), None)
    names = dict(zip(codes, columns[field], strict=True)) if field else {}
    if not os.path.isfile(raster + ENCODING):
        with suppress(UnicodeError):  # Latin-1 was a guess, and real Latin-1 is not valid UTF-8.
            names = {code: name.encode("latin-1").decode() for code, name in names.items() if name}
    channels = [columns[key] for key in ("red", "green", "blue") if key in columns.keys() - texts]
    if len(channels) < 3:
        return names, {}
    rgb = np.nan_to_num(np.array(channels, float).T)
    # ArcGIS writes colours either from 0 to 1 or from 0 to 255.
    rgb = np.rint(rgb * (255 if rgb.max(initial=0) <= 1 else 1)).clip(0, 255).astype(int)
    return names, dict(zip(codes, map(tuple, rgb.tolist()), strict=True))


def _columns(raster: str) -> dict[str, np.ndarray]:
    import pyogrio

    # pyogrio reads a path as a URL, so the table is copied to a plain name.
    with tempfile.TemporaryDirectory() as folder, suppress(RuntimeError, OSError, ValueError):
        for suffix in VAT_SIDECARS:
            with suppress(FileNotFoundError):
                shutil.copyfile(raster + suffix, Path(folder, "table" + suffix))
        table = os.path.join(folder, "table" + TABLE)
        meta, _, _, values = pyogrio.raw.read(table, read_geometry=False)
        columns = dict(zip(map(class_key, meta["fields"]), values, strict=True))
        codes = columns.get("value", np.array([np.nan])).astype(float)
        if np.isfinite(codes).all() and len(codes) == pyogrio.read_info(table)["features"]:
            return columns
    raise BrokenFileError(
        f"{raster}{TABLE} cannot be read as an attribute table with a Value field; "
        "build it again or remove it."
    )
