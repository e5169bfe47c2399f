"""Which files go together, and whether they are still as rsclust wrote them.

Checksums tell that, and are blind to what a GIS adds to a file by opening it.
"""

import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

import deflate

from rsclust.core.errors import InputError, OptionError, ProtectedError
from rsclust.core.limits import MIB
from rsclust.formats.raster.file import RASTER_SIDECARS, RasterFile
from rsclust.formats.raster.tile_file import without_later_images

LIST_NAME = ".rsclust-checksums"
_SQLITE_HEADER_BYTES = 100
# Elements and attributes that GDAL adds by itself.
_ADDED_BY_VIEWING = {
    "Histograms", "SourceProperties", "OverviewList", "dataAxisToSRSAxisMapping", "blockXSize",
    "blockYSize", "typeAsString", "usageAsString",
}  # fmt: skip
_MOST_KEPT = 3  # For one name. Killed runs list files that never appeared.
_SPARE_LINES = 1000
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


def checksum_text(size: int, header_bytes: int, crc: int) -> str:
    """A TIFF's header is written last, so its bytes count last."""
    return f"{size}-{header_bytes}-{crc:08x}"


NOTHING = checksum_text(0, 0, 0)


def checksum_of(path: Path) -> str:
    if path.name.endswith((".aux.xml", ".vrt")) and (stated := _xml_checksum(path)):
        return stated
    # Opening a GeoPackage changes the counters and the journal mode in its header.
    start = _SQLITE_HEADER_BYTES if path.suffix.lower() == ".gpkg" else 0
    return checksum_text(size := path.stat().st_size, 0, _crc_of(path, start, size))


def _crc_of(path: Path, start: int, end: int) -> int:
    crc = 0
    with open(path, "rb") as file:
        file.seek(start)
        for offset in range(start, end, MIB):
            crc = deflate.crc32(file.read(min(MIB, end - offset)), crc)
    return crc


def _xml_checksum(path: Path) -> str | None:
    """GDAL rewrites a sidecar or VRT in its own order and layout when it adds statistics."""
    if b"<!--" in (content := path.read_bytes()):
        return None
    with suppress(ElementTree.ParseError, ValueError):
        root = ElementTree.fromstring(content)
        if path.suffix == ".xml" and b"<Description>" in content:
            _drop_copied_descriptions(root, path.with_name(path.name.removesuffix(".aux.xml")))
        stated = _statement(root).encode()
        return checksum_text(len(stated), 0, deflate.crc32(stated))
    return None


def _drop_copied_descriptions(root: ElementTree.Element, raster: Path) -> None:
    """GDAL repeats the raster's own band names in its sidecar."""
    header = b""
    with suppress(OSError), open(raster, "rb") as file:
        header = file.read(MIB)
    for name in root.iterfind("PAMRasterBand/Description"):
        if not header or f">{name.text}<".encode() in header:
            name.text = None


def _statement(element: ElementTree.Element) -> str:
    tag, text, attributes = element.tag, (element.text or "").strip(), element.attrib
    if tag == "F" and not (attributes or len(element)):  # Most elements are cells of a table.
        return f"<F >{text}"
    if tag in _ADDED_BY_VIEWING or attributes.get("key", "").startswith("STATISTICS_"):
        return ""
    if tag == "GeoTransform":
        text = repr([float(number) for number in text.split(",")])
    # The order matters only among elements of one kind.
    if len(element):
        text += "".join(map(_statement, sorted(element, key=lambda e: (e.tag, e.get("key", "")))))
    stated = attributes and sorted(p for p in attributes.items() if p[0] not in _ADDED_BY_VIEWING)
    if text or tag in ("Category", "F") or (stated and tag not in ("Metadata", "PAMRasterBand")):
        return f"<{tag} {stated or ''}>{text}"
    return ""


class ChecksumList:
    """A hidden file with a line for each output in or below `folder`.

    A line is appended before its file appears, so no kill leaves a file unlisted. A lost line costs
    nothing but tidiness: its file is moved aside instead of replaced.
    """

    def __init__(self, folder: Path) -> None:
        self._path, self._prefix = folder / LIST_NAME, len(os.path.join(folder, ""))
        self._known = known = self._read()
        self._is_long = sum(map(len, known.values())) > 2 * _MOST_KEPT * len(known) + _SPARE_LINES

    def _name(self, path: Path) -> str:
        name = os.path.abspath(path)[self._prefix :].replace(os.sep, "/")
        return quote(name, errors=sys.getfilesystemencodeerrors())

    def _read(self) -> dict[str, list[str]]:
        known: dict[str, list[str]] = {}
        with suppress(OSError):
            for line in self._path.read_text("ascii", "replace").splitlines():
                if len(words := line.split()) == 2:
                    known.setdefault(words[1], []).append(words[0])
        return known

    def of(self, path: Path) -> list[str]:
        """What has been written under this name, the latest first."""
        return self._known.get(self._name(path), [])[::-1]

    def add(self, checksums: Mapping[Path, str]) -> None:
        lines = []
        for path, checksum in checksums.items():
            if checksum not in (own := self._known.setdefault(name := self._name(path), []))[-1:]:
                own.append(checksum)
                lines.append(f"\n{checksum} {name}")  # A kill can cut the line before short.
        with suppress(OSError):
            with open(self._path, "ab") as file:
                file.write("".join(lines).encode())
            if self._is_long:
                self._is_long = False
                self._shorten()

    def _shorten(self) -> None:
        known = self._read()  # Another run may have added some.
        lines = (f"\n{checksum} {name}" for name in known for checksum in known[name][-_MOST_KEPT:])
        (shorter := self._path.with_suffix(".new")).write_text("".join(lines))
        os.replace(shorter, self._path)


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
    crc = deflate.crc32(header, _crc_of(path, header_bytes, size))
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
        return OptionError(f"{path} is not a regular file; give a file name to write to.")
    return ProtectedError(
        f"{path} already exists, and in this form was not written here by rsclust, so even "
        "--overwrite leaves it; move it away or write elsewhere."
    )
