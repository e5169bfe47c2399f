"""What SNAP says of its products in DIMAP XML, which GDAL does not read."""

import os
import struct
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from msgspec.structs import replace

from rsclust.core.errors import BrokenFileError, IncompleteError, InputError, Note, UnsuitableError
from rsclust.core.grid import ControlPoint, Grid
from rsclust.formats.crs import WGS84, user_crs
from rsclust.formats.raster.file import RasterFile, open_raster
from rsclust.formats.remote import library
from rsclust.formats.remote.access import signed
from rsclust.formats.remote.fetch import fetch_part

RADAR_GEOMETRY = Note(
    "The product is in radar geometry: any tie points are kept as control points, but "
    "labels in map coordinates need terrain correction first.",
    "radar-geometry",
)
_DIMAP_TAG = 65000
_UNITS = {"intensity": "power", "intensity_db": "dB", "db": "dB", "amplitude": "amplitude"}


class Dimap:
    """A `.dim` file, or its copy inside a GeoTIFF."""

    def __init__(self, path: Path | str, xml: bytes | None = None) -> None:
        self.path = path
        try:
            self._root = ElementTree.fromstring(xml or Path(path).read_bytes())
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise self._damaged(error) from None
        self.bands = {
            info.findtext("BAND_NAME", ""): info
            for info in self._root.iterfind("Image_Interpretation/Spectral_Band_Info")
        }

    def _damaged(self, cause: object) -> InputError:
        return BrokenFileError(f"{self.path} is damaged ({cause}); write the product again.")

    def _numbers(self, element: ElementTree.Element, key: str, count: int = 1) -> list[float]:
        with suppress(ValueError):
            if len(numbers := [float(n) for n in element.findtext(key, "").split(",")]) == count:
                return numbers
        raise self._damaged(f"{key} is unusable")

    @property
    def polarisations(self) -> set[str]:
        """Such as VV and VH. Their order here is not that of the matrix."""
        keys = ("mds1_tx_rx_polar", "mds2_tx_rx_polar")
        found: dict[str, str] = {}
        for item in self._root.iter("MDATTR"):
            if (key := item.get("name", "").rpartition(":")[2]) in keys:
                found.setdefault(key, (item.text or "").strip().upper())
        return set(found.values())

    def nodata(self, band: str) -> float | None:
        info = self.bands.get(band)
        if info is None or info.findtext("NO_DATA_VALUE_USED") != "true":
            return None
        return self._numbers(info, "NO_DATA_VALUE")[0]

    def describe(self, file: RasterFile, names: list[str]) -> None:
        """Give a file's bands these names, with their units and nodata."""
        units = [self.bands[name].findtext("PHYSICAL_UNIT", "") for name in names]
        file.described = [(name, _unit(unit)) for name, unit in zip(names, units, strict=True)]
        file.nodata = tuple(
            self.nodata(name) if own is None else own
            for name, own in zip(names, file.nodata, strict=True)
        )

    def placed(self, grid: Grid) -> Grid:
        """The product's grid. The headers of its bands can repeat the pixel's width as its height."""
        key = "Geoposition/IMAGE_TO_MODEL_TRANSFORM"
        wkt = self._root.findtext("Coordinate_Reference_System/WKT", "").strip()
        if not wkt or self._root.find(key) is None:
            return grid if grid.is_placed else self._tied(grid)
        a, d, b, e, left, top = numbers = self._numbers(self._root, key, 6)
        if not np.isfinite(numbers).all() or a * e == b * d:
            raise self._damaged(f"{key} is unusable")
        if wkt.startswith('GEOGCS["WGS84(DD)"'):
            crs = user_crs(WGS84, "")
        else:
            crs = grid.crs or user_crs(wkt, f"The CRS of {self.path}")
        return replace(grid, crs=crs, transform=(a, b, left, d, e, top))

    def _tied(self, grid: Grid) -> Grid:
        """The grid with control points from the latitude and longitude tie points."""
        grids = {
            (info.findtext("TIE_POINT_GRID_NAME") or "").lower(): info
            for info in self._root.iter("Tie_Point_Grid_Info")
        }
        if not {"latitude", "longitude"} <= grids.keys():
            return grid
        top, left, down, across = (
            self._numbers(grids["latitude"], key)[0]
            for key in ("OFFSET_Y", "OFFSET_X", "STEP_Y", "STEP_X")
        )
        folder = data_folder(Path(self.path)) / "tie_point_grids"
        values = []
        for name in ("longitude", "latitude"):
            with closing(open_raster(str(folder / f"{name}.img"))) as file:
                values.append(file.read([1], file.grid.window)[0])
        x, y = values
        lines = (np.unique(np.linspace(0, side - 1, 21).astype(int)).tolist() for side in x.shape)
        points = tuple(
            ControlPoint(top + r * down, left + c * across, float(x[r, c]), float(y[r, c]), 0.0)
            for r, c in product(*lines)
        )
        return replace(grid, crs=user_crs(WGS84, ""), control_points=points)


def _unit(text: str | None) -> str | None:
    return _UNITS.get((text or "").lower(), text or None)


def data_folder(dim: Path) -> Path:
    if not (folder := dim.with_suffix(".data")).is_dir():
        raise IncompleteError(f"{dim} needs its folder {folder} beside it; copy both.")
    return folder


def dim_of(path: Path) -> Path | None:
    """The `.dim` of a product that is given by that file or by its `.data` folder."""
    suffix = path.suffix.lower()
    dim = path.with_suffix(".dim") if suffix == ".data" else path
    return dim if suffix in (".dim", ".data") and os.path.isfile(dim) else None


def open_product_bands(dim: Path) -> tuple[list[RasterFile], list[Note]]:
    """A file for each stored band, and notes."""
    dimap, folder = Dimap(dim), data_folder(dim)
    names = [name for name, info in dimap.bands.items() if info.findtext("VIRTUAL_BAND") != "true"]
    if not names:
        raise BrokenFileError(f"{dim} lists no stored band; write the product again.")
    files = [open_raster(str(folder / f"{Path(name).name}.img")) for name in names]
    grid = dimap.placed(files[0].grid)
    for name, file in zip(names, files, strict=True):
        if file.grid.window != grid.window:
            raise UnsuitableError(
                f"The bands of {dim} differ in size; resample the product in SNAP."
            )
        dimap.describe(file, [name])
        file.grid, file.variable, file.name = grid, name, str(dim)
        file.files = [*file.files, str(dim)]
    notes = [] if grid.transform else [RADAR_GEOMETRY]
    if virtual := [name for name in dimap.bands if name not in names]:
        said = f"Virtual bands of {dim} hold no pixels, and were left out: {', '.join(virtual)}."
        notes.append(Note(said, "bands-left-out"))
    return files, notes


def describe_geotiff(file: RasterFile) -> None:
    """SNAP's GeoTIFF has no band descriptions, so take them from its DIMAP."""
    if dimap := embedded_dimap(file):
        names = list(dimap.bands)
        if len(names) != file.count:
            names = [n for n in names if dimap.bands[n].findtext("VIRTUAL_BAND") != "true"]
        if len(names) == file.count:
            dimap.describe(file, names)


def describe_netcdf(files: list[RasterFile]) -> list[Note]:
    """Give the variables of SNAP's NetCDF their units, and the CRS that it leaves out."""
    notes = []
    for file in files:
        with file.handle() as dataset:
            tags, units = dataset.tags(), dataset.units
        if "NC_GLOBAL#TileSize" not in tags:
            continue
        file.described = [(file.variable, _unit(unit)) for unit in units]
        if file.grid.transform and not file.grid.crs and tags.get("lat#units") == "degrees_north":
            file.grid = replace(file.grid, crs=user_crs(WGS84, ""))
            said = f"{file.name} gives latitude and longitude without a CRS; WGS 84 is assumed."
            notes = [Note(said, "crs-assumed")]
    return notes


def embedded_dimap(file: RasterFile) -> Dimap | None:
    if file.driver != "GTiff":
        return None
    xml = _tiff_tag(partial(_bytes_of, file), _DIMAP_TAG).rstrip(b"\0")
    return Dimap(file.name, xml) if b"<Dimap_Document" in xml[:1000] else None


def _bytes_of(file: RasterFile, start: int, length: int) -> bytes:
    """Part of a file on a server, on disk or in an archive, and less where it ends."""
    if file.remote:
        return fetch_part(signed(file.path), start, length)
    if os.path.isfile(file.path):
        size = os.path.getsize(file.path)
        with open(file.path, "rb") as stream:
            stream.seek(start := min(start, size))
            return stream.read(min(length, size - start))
    name = library.vsi_name(file.path)
    return library.part_of(name, start, length) if name.startswith("/vsi") else b""


def _tiff_tag(read: Callable[[int, int], bytes], wanted: int) -> bytes:
    """The text of a private tag of the first image. GDAL shows no such tags."""
    with suppress(struct.error):
        start = read(0, 16)
        order, big = "<" if start[:2] == b"II" else ">", b"+" in start[2:4]
        counter = struct.Struct(order + ("Q" if big else "H"))
        entry = struct.Struct(order + ("HHQQ" if big else "HHII"))
        (directory,) = struct.unpack_from(order + ("8xQ" if big else "4xI"), start)
        (count,) = counter.unpack(read(directory, counter.size))
        entries = read(directory + counter.size, count * entry.size)
        for tag, _, length, offset in entry.iter_unpack(entries):
            if tag == wanted and len(text := read(offset, length)) == length:
                return text
    return b""
