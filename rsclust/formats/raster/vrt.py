"""Where a VRT's pixels come from. A remote one may name no file on this machine.

The files of a plain one are read directly, as GDAL reads a mosaic band by band and window by window,
which decodes each tile many times.
"""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from rsclust.core.block import equals_nodata
from rsclust.core.errors import UnsuitableError
from rsclust.core.grid import Window
from rsclust.core.urls import address
from rsclust.core.wording import without_secrets

_PLACEMENT = {"SourceFilename", "SourceBand", "SourceProperties", "SrcRect", "DstRect"}
_PLAIN_SOURCES = {"SimpleSource": _PLACEMENT, "ComplexSource": _PLACEMENT | {"NODATA"}}
_CHANGING_PIXELS = ("HideNoDataValue", "Metadata[@domain='IMAGE_STRUCTURE']/MDI[@key='NBITS']")
# Stricter than `is_remote`, for which a URL anywhere in the name is enough.
_ON_A_SERVER = re.compile(
    r'((NETCDF|HDF5):")?(/vsi(zip|tar|gzip)/)?'
    r"((/vsicurl(_streaming)?/)?(https?|ftp)://|/vsi(s3|gs|az|adls|oss|swift)(_streaming)?/)"
)
_PLAIN_RELATIVE = re.compile(r"[^\s/\\:<][^:<]*")


class Piece(NamedTuple):
    """A window of a file pasted into the VRT, except where it equals `nodata`.

    `bands` maps the VRT's band numbers to the file's.
    """

    path: str
    source: Window
    target: Window
    nodata: float | None
    bands: dict[int, int]


def plain_pieces(root: Element, vrt_path: str, listed: Sequence[str]) -> list[Piece] | None:
    """The pieces in painting order, or None if the VRT resamples, scales or computes anything.

    `listed` are the files that GDAL would read.
    """
    real = functools.cache(os.path.realpath)
    known, home = {real(path): path for path in listed}, os.path.dirname(real(vrt_path))
    bands: dict[tuple[int, str, Window, Window, str | None], dict[int, int]] = defaultdict(dict)
    if root.get("subClass"):
        return None
    for number, band in enumerate(root.findall("VRTRasterBand"), 1):
        if band.get("subClass") or any(band.find(tag) is not None for tag in _CHANGING_PIXELS):
            return None
        for order, source in enumerate(child for child in band if child.tag.endswith("Source")):
            name, source_band = source.find("SourceFilename"), source.findtext("SourceBand", "1")
            taken, placed = _rectangle(source.find("SrcRect")), _rectangle(source.find("DstRect"))
            if (
                not {child.tag for child in source} <= _PLAIN_SOURCES.get(source.tag, set())
                or name is None
                or not source_band.isdecimal()
                or not (taken and placed and taken.shape == placed.shape)
            ):
                return None
            folder = home if name.get("relativeToVRT") == "1" else ""
            path = known.get(real(os.path.join(folder, name.text or "")), "")
            if not os.path.isfile(path):
                return None
            bands[order, path, taken, placed, source.findtext("NODATA")][number] = int(source_band)
    painted = sorted(bands.items(), key=lambda item: item[0][0])
    return [
        Piece(path, taken, placed, None if nodata is None else float(nodata), numbers)
        for (_, path, taken, placed, nodata), numbers in painted
    ]


def transparent(values: np.ndarray, nodata: float) -> np.ndarray:
    """Where a source shows what lies beneath. Among floats, GDAL allows for rounding."""
    found = equals_nodata(values, nodata)
    if values.dtype.kind == "f" and abs(nodata) > 0:
        with np.errstate(over="ignore", invalid="ignore"):
            found |= abs(values - nodata) < np.finfo("f4").eps * abs(values + nodata) * 2
    return found


def _rectangle(element: Element | None) -> Window | None:
    if element is None:
        return None
    values = [float(element.get(name, "nan")) for name in ("yOff", "xOff", "ySize", "xSize")]
    return Window(*map(int, values)) if all(value.is_integer() for value in values) else None


def remote_sources(root: Element, path: str) -> list[str]:
    """The rasters of its bands, masks and overviews. `root` is the XML as GDAL writes it."""
    folder, found = path.partition("?")[0].rpartition("/")[0], []
    headerless = root.findall(".//VRTRasterBand[@subClass='VRTRawRasterBand']/SourceFilename")
    for element in (*root.iter("SourceFilename"), *root.iter("SourceDataset")):
        name = element.text or ""
        beside = element.get("relativeToVRT") == "1" and _PLAIN_RELATIVE.fullmatch(name)
        if not (beside or _ON_A_SERVER.match(name)):
            shown = " ".join(without_secrets(name).partition("?")[0].split())
            raise UnsuitableError(
                f"{address(path)} is remote, but points at {shown}, which is no URL; download the "
                "VRT if you trust it."
            )
        if element not in headerless:
            found.append(f"{folder}/{name}" if beside else name)
    return list(dict.fromkeys(found))
