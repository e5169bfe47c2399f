"""Which files go together, and whether they are still as rsclust wrote them."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path

import deflate

from rsclust.core.errors import InputError
from rsclust.core.limits import MIB
from rsclust.formats.checksums import NOTHING, ChecksumList, checksum_of, checksum_text, crc_of
from rsclust.formats.raster.file import RASTER_SIDECARS, RasterFile
from rsclust.formats.raster.tile_file import without_later_images

SOFTWARE, MADE_WITH = "rsclust", "Made with rsclust"
_RASTERS = (".tif", ".tiff")
_SHAPEFILE_PARTS = (".shp.xml", ".shx", ".dbf", ".prj", ".cpg", ".qix", ".sbn", ".sbx")
_SQLITE_LOGS = ("-wal", "-shm", "-journal")
# Overviews and indexes, which a GIS can build again.
_DERIVED = (".ovr", ".qix", ".sbn", ".sbx", "-shm")
# Our name, or the headings of our tables. The oldest mosaics have neither.
_MARK = re.compile(
    rb'Made with rsclust|[">]rsclust[-<]|</(SRS|GeoTransform)><VRT|\(rows\) / |stratum_px'
    rb'|rsclust-[0-9a-f]{8}|"suggested" TEXT|zone\W+code\W+name\W|colour\W+new_code\W'
)


def beside(path: Path, suffix: str) -> Path:
    """`map.tif.aux.xml` for `map.tif` and `.aux.xml`."""
    return path.with_name(path.name + suffix)


def sidecars_of(path: Path) -> list[Path]:
    """GDAL trusts these, so a new file must not inherit the old one's."""
    if (suffix := path.suffix.lower()) == ".shp":
        return [path.with_suffix(part) for part in _SHAPEFILE_PARTS]
    endings = RASTER_SIDECARS if suffix in (*_RASTERS, ".vrt") else ()
    return [beside(path, ending) for ending in (_SQLITE_LOGS if suffix == ".gpkg" else endings)]


def is_derived(sidecar: Path) -> bool:
    """Whether it holds only what comes of viewing: overviews, an index or statistics."""
    return sidecar.name.endswith(_DERIVED) or has_checksum(sidecar, [NOTHING])


def has_checksum(path: Path, checksums: Iterable[str]) -> bool:
    with suppress(OSError, ValueError):
        if path.suffix.lower() in _RASTERS and path.is_file():
            return any(_raster_has(path, checksum) for checksum in checksums)
        return path.is_file() and checksum_of(path) in checksums
    return False


def _raster_has(path: Path, checksum: str) -> bool:
    size, header_bytes = map(int, checksum.split("-")[:2])
    if (added := path.stat().st_size - size) < 0 or (
        added and not (header_bytes and _gained_overviews(path))
    ):
        return False
    with open(path, "rb") as file:
        header = file.read(header_bytes)
    header = without_later_images(header) if added else header
    crc = deflate.crc32(header, crc_of(path, header_bytes, size))
    return checksum == checksum_text(size, header_bytes, crc)


def _gained_overviews(path: Path) -> bool:
    """GDAL appends them to a GeoTIFF, as it does a mask."""
    with suppress(InputError), closing(RasterFile(str(path))) as file, file.handle() as dataset:
        flags = [flag.name for flag in dataset.mask_flag_enums[0]]
        return bool(dataset.overviews(1)) and "per_dataset" not in flags
    return False


def is_our_raster(path: str) -> bool:
    with suppress(InputError), closing(RasterFile(path)) as file, file.handle() as dataset:
        return dataset.tags().get("TIFFTAG_SOFTWARE") == SOFTWARE
    return False


def bears_mark(path: Path) -> bool:
    """Whether a file seems to stem from rsclust. That lets it be moved aside, never replaced."""
    if path.suffix.lower() in _RASTERS:
        return is_our_raster(str(path))
    marked = path.with_suffix(".shp.xml") if path.suffix == ".shp" else path
    with suppress(OSError), open(marked, "rb") as file:
        head = file.read(MIB // 4)
        file.seek(max(len(head), marked.stat().st_size - MIB // 4))
        return bool(_MARK.search(head + file.read()))
    return False


class Ownership:
    """A run's right to files. It may touch those that it `claims`, if they stem from rsclust.

    Checksums are listed in `folder`, or else beside each file. `moved` tells where the run has put
    files aside, and why.
    """

    def __init__(self, claims: Callable[[Path], bool], folder: Path | None = None) -> None:
        self.claims, self._folder = claims, folder
        self._lists: dict[Path, ChecksumList] = {}
        self.moved: dict[str, list[Path]] = {}

    def list_for(self, path: Path) -> ChecksumList:
        if (folder := self._folder or Path(os.path.abspath(path.parent))) not in self._lists:
            self._lists[folder] = ChecksumList(folder)
        return self._lists[folder]

    def is_recorded(self, path: Path) -> bool:
        return bool(self.list_for(path).of(path))

    def is_as_written(self, path: Path) -> bool:
        """An empty file holds nobody's work either."""
        return has_checksum(path, [*self.list_for(path).of(path), NOTHING])

    def is_ours(self, path: Path) -> bool:
        return path.is_file() and (bears_mark(path) or self.is_as_written(path))


def not_ours(path: Path) -> InputError:
    if not os.path.isfile(path):
        return InputError(f"{path} is not a regular file; give a file name to write to.")
    return InputError(
        f"{path} already exists, and in this form was not written here by rsclust, so even "
        "--overwrite leaves it; move it away or write elsewhere."
    )
