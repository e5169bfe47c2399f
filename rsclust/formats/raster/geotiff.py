"""The one raster writer: windows into the whole tiles of a GeoTIFF, which is then read back.

A batch's rasters also get a VRT that shows them as one.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import deflate
import numpy as np
import rasterio
import rasterio.shutil
from rasterio.dtypes import dtype_rev, typename_fwd
from rasterio.env import hasenv
from rasterio.io import DatasetReader

from rsclust.core.errors import RsclustError, write_failure
from rsclust.core.grid import Grid, Window, part_of
from rsclust.core.legend import Legend
from rsclust.core.limits import GDAL_CACHE_BYTES, MIB, WRITER_BYTES
from rsclust.core.workers import Workers
from rsclust.formats.crs import parse_crs, placement
from rsclust.formats.ownership import SOFTWARE, beside, checksum_of, checksum_text
from rsclust.formats.raster.class_names import CLUSTERS_TAG, add_categories, names_tag, sidecars
from rsclust.formats.raster.file import gdal_window
from rsclust.formats.raster.gdal import GDAL_ERRORS
from rsclust.formats.raster.tile_file import Packed, TileFile

_COG_TILE_SIDE = 512


class OutputLayout(NamedTuple):
    """What a raster holds: a band a name, its tags, and for a class map its legend."""

    names: Sequence[str]
    dtype: str
    nodata: float | None
    tags: Mapping[str, str]
    legend: Legend | None = None
    compress: bool = True

    @classmethod
    def of_map(cls, legend: Legend, tags: Mapping[str, str]) -> "OutputLayout":
        tags = {**tags, CLUSTERS_TAG: "yes"} if legend.clusters else tags
        return cls(["class"], legend.dtype, legend.nodata, tags, legend)

    @classmethod
    def of_floats(
        cls, names: Sequence[str], tags: Mapping[str, str], compress: bool = True
    ) -> "OutputLayout":
        return cls(names, "float32", np.nan, tags, compress=compress)

    @property
    def written_tags(self) -> dict[str, str]:
        return {"TIFFTAG_SOFTWARE": SOFTWARE, **self.tags, **names_tag(self.legend)}


class RasterWriter:
    """Writes `target` at `path`. It takes windows of any shape, each pixel once, from one thread.

    `checksums` receives those of the finished files.
    """

    def __init__(
        self,
        path: Path,
        target: Path,
        grid: Grid,
        layout: OutputLayout,
        cog: bool,
        workers: Workers,
        checksums: dict[Path, str] | None = None,
    ) -> None:
        self._staged, self._file_checksums = path, {} if checksums is None else checksums
        self._target, self._grid, self._layout, self._cog = target, grid, layout, cog
        # rasterio would take a relative path such as `zip:a/map.tif` for a URL.
        self._path = path = path.absolute()
        self._workers, self._stack = workers, ExitStack()
        self._tile_shape = _tile_shape(grid, layout)
        self._unfinished: dict[Window, tuple[np.ndarray, int]] = {}
        # The pixels that GDAL must find: those of the last tile or, since it rewrites a COG, of all.
        self._checksums: dict[Window, int] = {}
        self._overview: RasterWriter | None = None
        # On floats DEFLATE takes over three times as long as ZSTD, for files of the same size.
        codec = "deflate" if layout.legend else "zstd"
        codec = codec if layout.compress and not (cog and layout.legend) else "none"
        self._plain = path.with_name(f"plain.{path.name}") if cog else path
        with self._failing():
            self._write_header(codec)
            shape = len(layout.names), *grid.window.shape
            self._file = TileFile(self._plain, shape, self._tile_shape, codec)
        self._stack.callback(self._file.close)
        # One thread keeps up with two that compute. In the run's pool, tiles would wait behind blocks.
        alone = codec == "none" or workers.threads <= 2
        self._packers = self._stack.enter_context(Workers(1 if alone else workers.threads))
        if cog and layout.legend and "int" in layout.dtype:
            with self._stack:  # A failure here must close the file too.
                self._add_overviews()
                self._stack = self._stack.pop_all()

    def _write_header(self, codec: str) -> None:
        layout = self._layout
        profile = {
            "driver": "GTiff",
            "count": len(layout.names),
            "dtype": layout.dtype,
            "nodata": layout.nodata,
            "tiled": True,
            "blockysize": self._tile_shape[0],
            "blockxsize": self._tile_shape[1],
            "interleave": "band",
            "compress": codec,
            "bigtiff": "if_safer",
            "sparse_ok": True,
            "endianness": "native",
            **placement(self._grid),
        }
        if layout.legend is None:
            profile["photometric"] = "minisblack"
        with rasterio.open(self._plain, "w", **profile) as dataset:
            dataset.update_tags(**layout.written_tags)
            dataset.descriptions = tuple(layout.names)
            if layout.legend and layout.dtype in ("uint8", "uint16"):
                dataset.write_colormap(1, layout.legend.palette)

    def _add_overviews(self) -> None:
        """A chain of `.ovr` files for the COG to copy, as GDAL's own mode is slow."""
        if max(self._grid.window.shape) > _COG_TILE_SIDE:
            grid = Grid(-(-self._grid.height // 2), -(-self._grid.width // 2))
            layout = OutputLayout(
                ["class"], self._layout.dtype, self._layout.nodata, {}, compress=False
            )
            path = beside(self._plain, ".ovr")
            self._overview = RasterWriter(path, self._target, grid, layout, False, self._workers)
            self._stack.enter_context(self._overview)._add_overviews()

    def write(self, window: Window, values: np.ndarray) -> None:
        """Add `values`, (bands, rows, columns) or (rows, columns)."""
        values, layout = values.reshape(-1, *window.shape), self._layout
        # An edited map keeps its own nodata. In floats NaN is missing even where none is declared.
        fill = np.nan if layout.nodata is None and "float" in layout.dtype else layout.nodata
        if layout.legend and fill not in (None, layout.legend.nodata):
            values = np.where(values == layout.legend.nodata, np.array(fill, layout.dtype), values)
        tiles = list(self._whole_tiles(window, values))
        with self._failing():
            for packed, pixels in self._packers.map(self._pack, tiles):
                self._file.append(packed)
                if self._overview:
                    half, tile = halved(pixels[0], layout.nodata), packed.tile
                    self._overview.write(Window(tile.top // 2, tile.left // 2, *half.shape), half)

    def _whole_tiles(
        self, window: Window, values: np.ndarray
    ) -> Iterator[tuple[Window, np.ndarray]]:
        """The tiles that these values complete."""
        for whole_tile in window.tiles(*self._tile_shape):
            tile = whole_tile.overlap(self._grid.window)
            part = tile.overlap(window)
            if part == tile:
                yield tile, values[tile.within(window)]
                continue
            buffer, missing = self._unfinished.pop(tile, None) or (
                np.empty((len(values), *tile.shape), values.dtype),
                tile.size,
            )
            buffer[part.within(tile)] = values[part.within(window)]
            if missing == part.size:
                yield tile, buffer
            else:
                self._unfinished[tile] = buffer, missing - part.size

    def _pack(self, item: tuple[Window, np.ndarray]) -> tuple[Packed, np.ndarray]:
        tile, pixels = item[0], np.ascontiguousarray(item[1], self._layout.dtype)
        if self._cog or (tile.bottom, tile.right) == self._grid.window.shape:
            self._checksums[tile] = deflate.crc32(pixels)
        return self._file.pack(tile, pixels), pixels

    def finish(self, counts: Mapping[int, int]) -> None:
        """Close the file and prove it whole.

        `counts` are a class map's pixels by code, for its attribute table.
        """
        if self._overview:
            self._overview.finish({})
        with self._failing():
            if not self._file.seal():
                raise self._failure()
            if self._cog:
                self._optimise()
            if not self._decodes():
                raise self._failure()
            checksum = checksum_of(self._path) if self._cog else checksum_text(*self._file.summary)
            self._file_checksums[self._staged] = checksum
            if legend := self._layout.legend:
                files = sidecars(self._staged, legend, counts, "int" in self._layout.dtype)
                for ending, content in files.items():
                    (sidecar := beside(self._staged, ending)).write_bytes(content)
                    self._file_checksums[sidecar] = checksum_of(sidecar)

    def _optimise(self) -> None:
        """GDAL can make a COG only as a copy; writing one directly would hold it all in memory."""
        codec = {"compress": "deflate", "level": 1}
        options = {
            **(codec if self._layout.compress else {"compress": "none"}),
            "blocksize": _COG_TILE_SIDE,
            "bigtiff": "if_safer",
            # Any averaging would invent classes.
            "overview_resampling": "mode" if self._layout.legend else "average",
            "num_threads": self._workers.threads,
        }
        with rasterio.Env(GDAL_CACHEMAX=8 * GDAL_CACHE_BYTES):
            rasterio.shutil.copy(self._plain, self._path, driver="COG", **options)
        level: RasterWriter | None = self
        while level:
            level._plain.unlink()
            level = level._overview

    def _decodes(self) -> bool:
        tiles = sorted(self._checksums)
        shares = min(self._workers.threads, 1 + len(tiles) // 8)

        def matches(share: int) -> bool:
            opener = DatasetReader if hasenv() else rasterio.open  # That sets up an environment.
            with opener(str(self._path), georef_sources="NONE") as dataset:
                return all(
                    deflate.crc32(dataset.read(window=gdal_window(tile))) == self._checksums[tile]
                    for tile in tiles[share::shares]
                )

        return all(list(self._workers.map(matches, range(shares))))

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except GDAL_ERRORS:
            raise self._failure() from None
        except OSError as error:
            raise write_failure(self._target, error) from None

    def _failure(self) -> RsclustError:
        # GDAL does not pass the system's reason on, so meet it again with a write of our own.
        try:
            with open(self._path, "ab") as file:
                file.write(bytes(MIB))
        except OSError as error:
            return write_failure(self._target, error)
        return write_failure(self._target, OSError("it did not read back as it was written"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._stack.close()


def _tile_shape(grid: Grid, layout: OutputLayout) -> tuple[int, int]:
    """Square tiles, made lower where a row of unfinished ones would outgrow the budget."""
    side = 512 if max(grid.window.shape) > 1024 else 256
    row_bytes = grid.width * len(layout.names) * np.dtype(layout.dtype).itemsize
    height = side
    # Very low tiles are slow, so more memory is spent on avoiding them.
    while height > 16 and height * row_bytes > WRITER_BYTES * (1 if height > 64 else 3):
        height //= 2
    # One tile of thousands of bands may outgrow it too.
    while side > 16 and height * side * row_bytes > WRITER_BYTES * grid.width:
        side //= 2
    return height, side


def reads_whole(path: Path) -> bool:
    with suppress(*GDAL_ERRORS), rasterio.open(path) as dataset:
        return all(dataset.read(window=window).size for _, window in dataset.block_windows(1))
    return False


def halved(codes: np.ndarray, nodata: float | None) -> np.ndarray:
    """The commonest class in each 2 x 2 pixels of whole numbers; nodata only where there is none.

    It makes a map's overviews, where any averaging would invent classes.
    """
    height, width = codes.shape
    if height % 2 or width % 2:
        codes = np.pad(codes, ((0, height % 2), (0, width % 2)), "edge")
    a, b, c, d = (codes[row::2, column::2].copy() for row in (0, 1) for column in (0, 1))
    missing = nodata if nodata is None or nodata % 1 else int(nodata)
    has_a, has_b, has_c = (np.True_ if missing is None else x != missing for x in (a, b, c))
    pairs = (c, has_c & (c == d)), (b, has_b & ((b == c) | (b == d)))
    for candidate, wins in (c, has_c), (b, has_b), (a, has_a), *pairs:
        # On speckled maps this is several times as fast as `np.where`.
        d ^= (d ^ candidate) * wins
    return d


def mosaic_xml(
    grid: Grid,
    windows: Sequence[Window],
    names: Sequence[str],
    layout: OutputLayout,
    painted: tuple[Sequence[int], float | None] | None = None,
) -> bytes:
    """A VRT of the named rasters, whose windows count from `grid`. Where they overlap, the first
    shows. `painted` gives a number for each to show in place of its values, and their nodata."""
    constants, nodata = painted or ([], layout.nodata)
    whole = windows[0]
    for window in windows:
        whole = whole.union(window)
    a, b, x, d, e, y = part_of(grid, whole).transform or (1, 0, 0, 0, 1, 0)
    root = Element("VRTDataset", rasterXSize=str(whole.width), rasterYSize=str(whole.height))
    if grid.crs:
        SubElement(root, "SRS").text = parse_crs(grid.crs).to_wkt()
    SubElement(root, "GeoTransform").text = ", ".join(map(repr, (x, a, b, y, d, e)))
    metadata = SubElement(root, "Metadata")
    for key, text in layout.written_tags.items():
        SubElement(metadata, "MDI", key=key).text = text
    for number, title in enumerate(layout.names, 1):
        kind = typename_fwd[dtype_rev[layout.dtype]]
        band = SubElement(root, "VRTRasterBand", dataType=kind, band=str(number))
        SubElement(band, "Description").text = title
        if layout.nodata is not None:
            SubElement(band, "NoDataValue").text = str(layout.nodata)
        if layout.legend:
            add_categories(band, layout.legend)
            SubElement(band, "ColorInterp").text = "Palette"
            table = SubElement(band, "ColorTable")
            colours = layout.legend.palette
            for code in range(max(colours) + 1):
                rgba = colours.get(code, (0, 0, 0, 0))
                SubElement(table, "Entry", {f"c{n}": str(value) for n, value in enumerate(rgba, 1)})
        for position, (name, window) in reversed([*enumerate(zip(names, windows, strict=True))]):
            source = SubElement(band, "ComplexSource")
            # GDAL would strip a leading space.
            path = f"./{name}" if name[0].isspace() else name
            SubElement(source, "SourceFilename", relativeToVRT="1").text = path
            SubElement(source, "SourceBand").text = str(number)
            size = {"xSize": str(window.width), "ySize": str(window.height)}
            SubElement(source, "SrcRect", {"xOff": "0", "yOff": "0", **size})
            corner = {"xOff": str(window.left - whole.left), "yOff": str(window.top - whole.top)}
            SubElement(source, "DstRect", corner | size)
            if constants:
                SubElement(source, "ScaleOffset").text = str(constants[position])
                SubElement(source, "ScaleRatio").text = "0"
            if nodata is not None:
                SubElement(source, "NODATA").text = str(nodata)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=False)
