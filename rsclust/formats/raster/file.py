"""One raster file: its header, what that says of its bands, and handles for several threads."""

import os
import threading
import weakref
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property, partial
from pathlib import PurePath
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.env import hasenv
from rasterio.io import DatasetReader, MemoryFile
from rasterio.windows import Window as RasterioWindow

from rsclust.core.bands import Band, meaning_of
from rsclust.core.block import can_hold
from rsclust.core.dates import date_in
from rsclust.core.errors import BrokenFileError, InputError
from rsclust.core.grid import Grid, Window, WindowIndex
from rsclust.core.limits import DECODED_DISK_BYTES, SLOW_DECODED_DISK_BYTES
from rsclust.core.urls import address, is_remote
from rsclust.formats.crs import grid_of
from rsclust.formats.raster.base import Raster
from rsclust.formats.raster.checks import check_header, why_unreadable
from rsclust.formats.raster.direct_tiles import DirectTiles
from rsclust.formats.raster.gdal import GDAL_ERRORS, cause_of, gdal_name
from rsclust.formats.raster.tile_cache import TileReader
from rsclust.formats.raster.vrt import Piece, plain_pieces, remote_sources, transparent
from rsclust.formats.remote.dataset import RemoteDataset
from rsclust.formats.remote.fetch import overlapped

VAT_SIDECARS = (".vat.dbf", ".vat.cpg")
RASTER_SIDECARS = (".aux.xml", ".ovr", ".msk", *VAT_SIDECARS)
# An open handle holds a tile twice over, packed and decoded, so few are kept.
_MOST_IN_USE = 3
_LEAST_OVERVIEW_SIDE = 64
_SET_BY_READERS = ("name", "grid", "nodata", "variable", "described", "files")
_COLOURS = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)


def gdal_window(window: Window) -> Any:
    return RasterioWindow(window.left, window.top, window.width, window.height)


def open_raster(path: str, ancestors: tuple[str, ...] = ()) -> "RasterFile":
    """`ancestors` are the VRTs that led here."""
    if os.path.realpath(path) in ancestors:
        raise BrokenFileError(f"{address(path)} refers to itself; rebuild the VRT.")
    file = RasterFile(path)
    if file.driver != "VRT":
        return file
    file.close()
    return VirtualFile(path, (*ancestors, os.path.realpath(path)))


def fetch_headers(paths: Iterable[str]) -> None:
    """Ask for all remote files' headers at once. GDAL keeps them, so opening each is then quick."""
    for file in overlapped(RasterFile, filter(is_remote, paths)):
        file.close()


def raster_files(path: str) -> list[str]:
    """A raster with its sidecars and the files beneath it, as far as it can be read."""
    with suppress(InputError), closing(open_raster(path)) as file:
        return file.files
    return [path]


class RasterFile(Raster):
    """A handle serves one thread at a time, so spare ones wait in a list."""

    compressed = True
    described: Sequence[tuple[str, str | None]] = ()  # Names and units that GDAL does not see.

    def __init__(self, path: str, **options: int | str) -> None:
        self.path, self.remote, self._options = path, is_remote(path), options
        self.name = address(path)
        self.stem = PurePath(self.name).stem
        self._idle: list[Any] = []
        self._gdal_decoded = False
        with self.handle() as dataset:
            try:
                check_header(dataset, path, self.name)
            except InputError:
                dataset.close()  # While a NetCDF file is open, GDAL serves its name from that handle.
                raise
            self.grid: Grid = grid_of(dataset)
            self.driver: str = dataset.driver
            self.count: int = dataset.count
            self.dtypes: tuple[str, ...] = dataset.dtypes
            self.nodata: tuple[float | None, ...] = dataset.nodatavals
            self.block_shape: tuple[int, int] = dataset.block_shapes[0]
            slow = self.driver == "JP2OpenJPEG"
            costly = self.remote or dataset.compression is not None
            tiled = costly and self.block_shape[1] < self.grid.width
            # GDAL's own options, such as an overview's level, change what is read.
            whole_tiles = (tiled or self.block_shape == dataset.shape) and not options
            self._direct = DirectTiles.of(path, dataset) if whole_tiles else None
        if self.remote:
            self._forget_georeferencing()
        disk_limit = SLOW_DECODED_DISK_BYTES if slow else DECODED_DISK_BYTES
        # Without a cycle, a file that no scene uses is closed as soon as it is dropped.
        decode = partial(RasterFile._decode, weakref.proxy(self))
        tiles = TileReader(decode, self.grid.window, self.block_shape, disk_limit, self.remote)
        self._tiles = tiles if tiled or slow else None

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process opens it anew, and takes over what a reader has added to its header."""
        added = {key: value for key, value in vars(self).items() if key in _SET_BY_READERS}
        return open_raster, (self.path,), added

    def _forget_georeferencing(self) -> None:
        """The grid is known, and each handle that read it again would open PROJ's database."""
        if self.driver == "GTiff":
            self._options = self._options | {"georef_sources": "PAM"}

    @contextmanager
    def handle(self) -> Iterator[Any]:
        try:
            dataset = self._idle.pop()
        except IndexError:
            dataset = self._open()
        try:
            yield dataset
        except (*GDAL_ERRORS, zlib.error) as error:
            remedy = (
                "try again, in case the transfer broke"
                if self.remote
                else "fetch or export it again"
            )
            raise BrokenFileError(
                f"{self.name} is truncated or damaged ({cause_of(error)}); {remedy}."
            ) from None
        finally:
            self._idle.append(dataset)

    def _open(self) -> Any:
        # `rasterio.open` would set up an environment for each of a batch's many tiles.
        opener = RemoteDataset if self.remote else DatasetReader if hasenv() else rasterio.open
        try:
            return opener(gdal_name(self.path), **self._options)
        except (*GDAL_ERRORS, UnicodeError) as error:
            raise why_unreadable(self.path, self.name, error) from None

    def read(self, numbers: Sequence[int], window: Window) -> np.ndarray:
        if self._direct and self._tiles and self._tiles.again:
            # Keeping a whole tile for later would cost more than decoding a few rows twice.
            with self.handle() as dataset:
                if (pixels := self._direct.peek(dataset, numbers, window)) is not None:
                    return pixels
        return self._tiles.read(numbers, window) if self._tiles else self._decode(numbers, window)

    def masked_bands(self, numbers: Sequence[int]) -> list[int]:
        with self.handle() as dataset:
            flags = dataset.mask_flag_enums
        first = flags[numbers[0] - 1]
        if MaskFlags.per_dataset in first and MaskFlags.alpha not in first:
            return [numbers[0]]
        return [number for number in numbers if not flags[number - 1]]

    def read_mask(self, number: int, window: Window) -> np.ndarray:
        with self.handle() as dataset:
            return dataset.read_masks(number, window=gdal_window(window)) == 0

    def pass_over(self, numbers: Sequence[int], window: Window) -> None:
        if self._tiles:
            self._tiles.pass_over(numbers, window)

    def overview(self) -> "RasterFile | None":
        with self.handle() as dataset:
            factors = dataset.overviews(1)
        side = max(self.grid.window.shape)
        levels = [n for n, factor in enumerate(factors) if side >= factor * _LEAST_OVERVIEW_SIDE]
        return RasterFile(self.path, overview_level=levels[-1]) if levels else None

    def keep_decoded(self, keep: bool) -> None:
        if self._tiles:
            self._tiles.again = keep

    def _decode(self, numbers: Sequence[int], window: Window) -> np.ndarray:
        with self.handle() as dataset:
            quick = self._direct.read(dataset, numbers, window) if self._direct else None
            if quick is not None:
                return quick
            self._gdal_decoded = True  # And so the handle holds a tile.
            if len({self.dtypes[number - 1] for number in numbers}) == 1:
                return dataset.read(list(numbers), window=gdal_window(window))
            return np.stack([dataset.read(n, window=gdal_window(window)) for n in numbers])

    @cached_property
    def files(self) -> list[str]:
        tables = [self.path + suffix for suffix in VAT_SIDECARS if self.count == 1]
        with self.handle() as dataset:
            found = [self.path, *dataset.files, *filter(os.path.isfile, tables)]
        self._forget_georeferencing()  # Not before: world files would go unlisted.
        return found

    @cached_property
    def palettes(self) -> dict[int, dict[int, tuple[int, ...]]]:
        """By band number. A stack can mark a band as paletted and yet lose its colours."""
        with self.handle() as dataset:
            kinds = enumerate(dataset.colorinterp, 1)
            found: dict[int, Any] = {number: {} for number, kind in kinds if kind.name == "palette"}
            for number in found:
                with suppress(ValueError):
                    found[number] = dataset.colormap(number)
        return found

    @cached_property
    def own_tags(self) -> dict[str, str]:
        with self.handle() as dataset:
            return {key: text for key, text in dataset.tags().items() if "RSCLUST" in key}

    @cached_property
    def description(self) -> ElementTree.Element:
        """The header as GDAL's XML, which holds class names that rasterio has no call for."""
        with self.handle() as dataset, MemoryFile(ext=".vrt") as memory:
            rasterio.shutil.copy(getattr(dataset, "plain", dataset), memory.name, driver="VRT")
            return ElementTree.fromstring(memory.read().decode(errors="replace"))

    def release_handles(self, keep_light: bool = False) -> None:
        with suppress(IndexError):
            while len(self._idle) > (keep_light and not self._gdal_decoded):
                self._idle.pop().close()

    def close(self) -> None:
        self.release_handles()
        if self._tiles:
            self._tiles.clear()


class VirtualFile(RasterFile):
    """A VRT. Opening the files beneath it shows a missing or truncated one at once."""

    def __init__(self, path: str, ancestors: tuple[str, ...]) -> None:
        super().__init__(path)
        with self.handle() as dataset:
            root = ElementTree.fromstring(dataset.tags(ns="xml:VRT")["xml:VRT"])
            self.files = [path, *dataset.files]
        named = remote_sources(root, path) if self.remote else []
        self._pieces = plain_pieces(root, path, self.files) or []
        raw = root.find("VRTRasterBand[@subClass='VRTRawRasterBand']") is not None
        beneath = [piece.path for piece in self._pieces] or ([] if raw else self.files[2:])
        self._sources: dict[str, RasterFile] = {}
        self._open_sources(beneath, ancestors)
        # GDAL does not list a mask's source, which may be a VRT in its turn.
        opened = set(map(address, self._sources))
        for name in named:
            if address(name) not in opened:
                open_raster(name, ancestors).close()
        fills = [float(fill.text or 0) for fill in root.iterfind("VRTRasterBand/NoDataValue")]
        if not (all(map(self._is_plain, self._pieces)) and all(map(self._holds, fills))):
            self._pieces = []
        self._in_use: dict[str, RasterFile] = {}
        self._lock = threading.Lock()
        self._targets = WindowIndex([piece.target for piece in self._pieces])
        # A VRT's own blocks mean nothing, so it takes after the first file beneath it.
        if first := next(iter(self._sources.values()), None):
            height, width = first.block_shape
            self.block_shape = height, width if width < first.grid.width else self.grid.width
        if self._pieces and self.block_shape[1] < self.grid.width:
            taken, placed = self._pieces[0].source, self._pieces[0].target
            self.block_origin = placed.top - taken.top, placed.left - taken.left

    def _open_sources(self, paths: list[str], ancestors: tuple[str, ...]) -> None:
        rasters = [path for path in dict.fromkeys(paths) if not path.endswith(RASTER_SIDECARS)]
        tags: list[set[tuple[str, str]]] = []
        fetch_headers(rasters)
        for path in rasters:
            self._sources[path] = source = open_raster(path, ancestors)
            self.files += source.files
            tags += [set(source.own_tags.items())] if self.count == 1 else []
            source.release_handles()
        if any(source.remote for source in self._sources.values()):
            self.remote = True
            self.release_handles()
        if tags and not self.own_tags:  # A mosaic of one model's maps is a map of that model.
            self.own_tags = dict(set.intersection(*tags))

    def _is_plain(self, piece: Piece) -> bool:
        file = self._sources[piece.path]
        return (
            piece.source.overlap(file.grid.window) == piece.source
            and max(piece.bands.values()) <= file.count
            and len({*file.dtypes, *self.dtypes}) == 1
            and self._holds(piece.nodata or 0)
        )

    def _holds(self, value: float) -> bool:
        """GDAL has rules of its own for a value that the type cannot hold."""
        return "complex" not in self.dtypes[0] and can_hold(np.dtype(self.dtypes[0]), value)

    def _use(self, path: str) -> RasterFile:
        """A file beneath. Its handles are released once enough others have been used after it."""
        with self._lock:
            self._in_use.pop(path, None)
            self._in_use[path] = self._sources[path]
            if len(self._in_use) > _MOST_IN_USE:
                self._in_use.pop(next(iter(self._in_use))).release_handles()
        return self._sources[path]

    def read(self, numbers: Sequence[int], window: Window) -> np.ndarray:
        if not self._pieces:
            return super().read(numbers, window)
        pixels = np.zeros((len(numbers), *window.shape), self.dtypes[0])
        for plane, number in enumerate(numbers):
            if fill := self.nodata[number - 1]:
                pixels[plane] = fill
        for position in self._targets.touching(window):
            path, source, target, nodata, bands = self._pieces[position]
            planes = [plane for plane, number in enumerate(numbers) if number in bands]
            if not planes:
                continue
            part, file = target.overlap(window), self._use(path)
            taken = part.moved(source.top - target.top, source.left - target.left)
            values = file.read([bands[numbers[plane]] for plane in planes], taken)
            for plane, band in zip(planes, values, strict=True):
                missing = None if nodata is None else transparent(band, nodata)
                shown = True if missing is None or not missing.any() else ~missing
                np.copyto(pixels[plane][part.within(window)], band, where=shown)
        return pixels

    def keep_decoded(self, keep: bool) -> None:
        for source in self._sources.values():
            source.keep_decoded(keep)

    def close(self) -> None:
        for source in self._sources.values():
            source.close()
        super().close()


def true_alpha(file: RasterFile, presumed: bool = True) -> int | None:
    """The number of the band that is a mask, if there is one.

    GDAL tags the fourth of four 8-bit bands as alpha unasked, so the values must agree:
    nearly all that are not transparent are fully opaque. A collar, which is alike in the bands,
    tells nothing, and in a file of nothing else the tag holds if it is `presumed` to.
    """
    with file.handle() as dataset:
        if file.count == 1 or dataset.colorinterp[-1] != ColorInterp.alpha:
            return None
    tiles = list(file.grid.window.tiles(256, 256))
    shown = opaque = probes = 0
    for position in np.random.default_rng(0).permutation(len(tiles)):
        pixels = file.read([1, file.count], tiles[position].overlap(file.grid.window))
        values = pixels[1][pixels[1] != pixels[0]]
        shown += int(np.count_nonzero(values))
        opaque += int(np.count_nonzero(np.isin(values, (255, 32767, 65535))))
        probes += bool(values.any())
        if probes == 6:
            break
    return file.count if (opaque >= 0.8 * shown if shown else presumed) else None


def describe_bands(file: RasterFile, alpha: int | None) -> list[Band]:
    """The file's data bands. One without a description has an empty name."""
    with file.handle() as dataset:
        # Three 8-bit bands are tagged red, green and blue unasked, so the tags give no meaning.
        in_colour = tuple(dataset.colorinterp[:3]) == _COLOURS and file.count - bool(alpha) == 3
        rows = zip(
            dataset.descriptions, dataset.scales, dataset.offsets, dataset.units, strict=True
        )
        bands = []
        for number, (description, scale, offset, unit) in enumerate(rows, 1):
            if file.described:
                own, unit = file.described[number - 1]
                description = description or own
            name = " ".join((description or "").split())
            if not (np.isfinite([scale, offset]).all() and scale):
                raise BrokenFileError(
                    f"{file.name} has an unusable scale of {scale}; fix its metadata."
                )
            shown = ColorInterp(2 + number).name if in_colour and number <= 3 else None
            named = bool(name) and not is_positional(name)
            bands.append(
                Band(
                    name, number, named, meaning_of(name), unit or None, scale, offset, shown=shown
                )
            )
    return [band for band in bands if band.number != alpha]


def is_positional(name: str) -> bool:
    """Whether a name such as "Band 3" or "Layer_3" only counts the bands."""
    stem = name.casefold().rstrip("0123456789 _-")
    return stem in ("", "band", "layer", "channel") and not date_in(name)
