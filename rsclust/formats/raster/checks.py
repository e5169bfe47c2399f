"""Why a file cannot be read as a raster, in one sentence."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from rsclust.core.errors import (
    BrokenFileError,
    InputError,
    LimitError,
    MissingInputError,
    UnclearError,
    UnsuitableError,
    read_failure,
)
from rsclust.core.limits import MAX_BANDS, MAX_SCENE_SIDE, MAX_TILE_BYTES, MIB
from rsclust.core.urls import address, is_remote
from rsclust.core.wording import first_few, without_secrets
from rsclust.formats.listing import ARCHIVE_SUFFIXES, is_archive
from rsclust.formats.raster.gdal import cause_of

_HEADERLESS_DRIVERS = ("ENVI", "EHdr")
# Formats that rasterio's wheels are built without, by how their files begin.
_FOREIGN_STARTS = {b"\x0e\x03\x13\x01": "HDF4", b"msid": "MrSID", b"e\x02": "ECW", b"e\x03": "ECW"}
_OF_LABELS = (".gpkg", ".shp", ".geojson", ".fgb", ".kml", ".csv", ".xlsx")


class ContainerError(UnclearError):
    """A file of several datasets. `variables` are GDAL's names for those of a NetCDF file."""

    def __init__(self, message: str, variables: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.variables = variables


def check_header(dataset: Any, path: str, name: str) -> None:
    if dataset.count == 0:
        choices = first_few(dataset.subdatasets) or "none"
        local = dataset.driver == "netCDF" and not is_remote(path)
        listed = dataset.tags(ns="SUBDATASETS").items() if local else ()
        raise ContainerError(
            f"{name} has no bands of its own; give one of its subdatasets as the input "
            f"({without_secrets(choices)}).",
            [variable for key, variable in listed if key.endswith("_NAME")],
        )
    if dataset.count > MAX_BANDS or max(dataset.shape) > MAX_SCENE_SIDE:
        raise LimitError(
            f"{name} claims {dataset.count:,} bands of {dataset.height:,} x "
            f"{dataset.width:,} pixels, past the limit of {MAX_BANDS:,} bands and "
            f"{MAX_SCENE_SIDE:,} pixels a side; check its header."
        )
    height, width = dataset.block_shapes[0]
    itemsize = np.dtype(dataset.dtypes[0].replace("complex_int16", "c8")).itemsize
    if height * width * itemsize > MAX_TILE_BYTES:
        raise LimitError(
            f"{name} is stored in pieces of {height:,} x {width:,} pixels, past the limit "
            f"of {MAX_TILE_BYTES // MIB} MiB each; rewrite it with smaller tiles."
        )
    if dataset.driver == "PCIDSK" and os.path.isfile(path):
        with open(path, "rb") as file:
            blocks = file.read(32)[16:].strip()
        require_length(path, 512 * int(blocks) if blocks.isdigit() else 0)
    if dataset.driver in _HEADERLESS_DRIVERS and os.path.isfile(path):
        header, offset = envi_header(dataset)
        if header.get("file_compression", "0") == "0":
            pixel = sum(np.dtype(dtype).itemsize for dtype in dataset.dtypes)
            require_length(path, offset + dataset.height * dataset.width * pixel)


def why_unreadable(path: str, name: str, error: Exception) -> InputError:
    if not os.path.lexists(path) and "No such file" in str(error):
        remedy = "join band numbers with commas" if path.isdigit() else "check the path"
        return MissingInputError(f"{name} does not exist; {remedy}.")
    if os.path.isdir(path):
        inside = sorted(name for name in os.listdir(path) if name[0] != ".")
        if "mosaic.vrt" in inside:
            return UnsuitableError(f"{name} is a batch; give its mosaic.vrt.")
        return (UnclearError if inside else MissingInputError)(
            f"{name} is neither a product nor a cube of dated files (it holds "
            f"{first_few(inside) or 'nothing'}); list the files of its bands (FOLDER/*.tif), "
            "join its tiles with --composite, or map each scene with --out-dir."
        )
    if is_remote(path) and address(path).lower().endswith(ARCHIVE_SUFFIXES):
        return UnsuitableError(
            f"{name} is an archive on a server; download it, or give the URLs of its bands."
        )
    if is_archive(path):
        return UnsuitableError(
            f"{name} holds no Landsat or Sentinel-2 product; unpack it and give its rasters."
        )
    if path.lower().endswith(".hdr"):
        return UnsuitableError(f"{name} is a header; give the image file beside it.")
    with suppress(OSError), open(path, "rb") as file:
        start = file.read(4)
        for mark, kind in _FOREIGN_STARTS.items():
            if start.startswith(mark):
                return UnsuitableError(
                    f"{name} is in {kind} format, which this build of rasterio cannot read; "
                    "export it as GeoTIFF from your GIS."
                )
    remedy = "check that it is a whole image file"
    if path.lower().endswith(_OF_LABELS):
        remedy = "if it holds labels, put --training or --reference before each such file"
    said = f"{name} cannot be read as a raster ({cause_of(error)}); {remedy}."
    return read_failure(path, said) if os.path.lexists(path) else BrokenFileError(said)


def envi_header(dataset: Any) -> tuple[dict[str, str], int]:
    """The header's values by key, and the bytes before the first pixel."""
    header = {key.lower(): value.strip() for key, value in dataset.tags(ns="ENVI").items()}
    return header, int(text) if (text := header.get("header_offset", "")).isdecimal() else 0


def require_length(path: str | Path, length: int) -> None:
    """Refuse a short binary file, whose missing part GDAL would read as zeros."""
    actual = os.path.getsize(path)
    if actual < length:
        raise BrokenFileError(
            f"{path} is truncated ({actual:,} of {length:,} bytes); fetch or export it again."
        )
