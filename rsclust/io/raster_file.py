"""One raster file: its header, and handles to read it from several threads."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.io import MemoryFile
from rasterio.windows import Window as RasterioWindow

from rsclust.core.errors import InputError
from rsclust.core.grid import Grid, Window
from rsclust.core.limits import MAX_BANDS, MAX_SCENE_SIDE
from rsclust.io.gdal import GDAL_ERRORS, cause_of, without_secrets
from rsclust.io.georeference import grid_of

_HEADERLESS_DRIVERS = ("ENVI", "EHdr")


def gdal_window(window: Window) -> Any:
    return RasterioWindow(window.left, window.top, window.width, window.height)


class RasterFile:
    """A handle serves one thread at a time, so spare ones wait in a list."""

    def __init__(self, path: str, ancestors: tuple[str, ...] = ()) -> None:
        self.path = path
        self._ancestors = (*ancestors, os.path.realpath(path))
        self.name = without_secrets(path)
        self._idle: list[Any] = []
        with self.handle() as dataset:
            self._check(dataset)
            self.grid: Grid = grid_of(dataset)
            self.driver: str = dataset.driver
            self.count: int = dataset.count
            self.dtypes: tuple[str, ...] = dataset.dtypes
            self.nodata: tuple[float | None, ...] = dataset.nodatavals
            self.block_shape: tuple[int, int] = dataset.block_shapes[0]
            self.compressed = dataset.compression is not None or self.driver == "JP2OpenJPEG"

    @contextmanager
    def handle(self) -> Iterator[Any]:
        try:
            dataset = self._idle.pop()
        except IndexError:
            dataset = self._open()
        try:
            yield dataset
        except GDAL_ERRORS as error:
            raise InputError(
                f"{self.name} is truncated or damaged ({cause_of(error)}); fetch or export it again."
            ) from None
        finally:
            self._idle.append(dataset)

    def _open(self) -> Any:
        try:
            return rasterio.open(self.path)
        except (*GDAL_ERRORS, UnicodeError) as error:
            if not os.path.lexists(self.path) and "No such file" in str(error):
                raise InputError(f"{self.name} does not exist; check the path.") from None
            raise InputError(
                f"{self.name} cannot be read as a raster ({cause_of(error)}); "
                "check that it is a whole image file."
            ) from None

    def _check(self, dataset: Any) -> None:
        if dataset.count == 0:
            choices = ", ".join(dataset.subdatasets[:6]) or "none"
            raise InputError(
                f"{self.name} has no bands of its own; give one of its subdatasets as the input "
                f"({without_secrets(choices)})."
            )
        if dataset.count > MAX_BANDS or max(dataset.shape) > MAX_SCENE_SIDE:
            raise InputError(
                f"{self.name} claims {dataset.count:,} bands of {dataset.height:,} x "
                f"{dataset.width:,} pixels, past the limit of {MAX_BANDS:,} bands and "
                f"{MAX_SCENE_SIDE:,} pixels a side; check its header."
            )
        if dataset.driver in _HEADERLESS_DRIVERS and os.path.isfile(self.path):
            header = {key.lower(): value for key, value in dataset.tags(ns="ENVI").items()}
            if header.get("file_compression", "0") == "0":
                pixel = sum(np.dtype(dtype).itemsize for dtype in dataset.dtypes)
                offset = header.get("header_offset", "")
                size = dataset.height * dataset.width * pixel
                require_length(self.path, size + (int(offset) if offset.isdecimal() else 0))

    def read(self, numbers: Sequence[int], window: Window) -> np.ndarray:
        """Bands (bands, rows, columns) by their numbers from 1, in a type that holds them all."""
        with self.handle() as dataset:
            if len({self.dtypes[number - 1] for number in numbers}) == 1:
                return dataset.read(list(numbers), window=gdal_window(window))
            return np.stack([dataset.read(n, window=gdal_window(window)) for n in numbers])

    @cached_property
    def files(self) -> list[str]:
        """The file, its sidecars and, for a VRT, everything beneath it."""
        with self.handle() as dataset:
            files = [self.path, *dataset.files]
        return list(
            dict.fromkeys([*files, *(name for part in self.sources for name in part.files)])
        )

    @cached_property
    def sources(self) -> list["RasterFile"]:
        """The rasters that a VRT reads. Opening them shows a missing or truncated one early."""
        if self.driver != "VRT":
            return []
        with self.handle() as dataset:
            if 'subClass="VRTRawRasterBand"' in dataset.tags(ns="xml:VRT").get("xml:VRT", ""):
                return []
            paths = dataset.files[1:]
        sources = []
        for path in paths:
            if os.path.realpath(path) in self._ancestors:
                raise InputError(f"{self.name} refers to itself; rebuild the VRT.")
            if not path.endswith((".aux.xml", ".ovr", ".msk")):
                source = RasterFile(path, self._ancestors)
                _ = source.files
                source.close()
                sources.append(source)
        return sources

    @cached_property
    def description(self) -> ElementTree.Element:
        """The header as GDAL's XML, which holds class names that rasterio has no call for."""
        with self.handle() as dataset, MemoryFile(ext=".vrt") as memory:
            rasterio.shutil.copy(dataset, memory.name, driver="VRT")
            return ElementTree.fromstring(memory.read().decode(errors="replace"))

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


def require_length(path: str | Path, length: int) -> None:
    """Refuse a short binary file, whose missing part GDAL would read as zeros."""
    actual = os.path.getsize(path)
    if actual < length:
        raise InputError(
            f"{path} is truncated ({actual:,} of {length:,} bytes); fetch or export it again."
        )
