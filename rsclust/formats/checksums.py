"""Checksums of outputs, blind to what a GIS adds by opening them, and the list that keeps them."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

import deflate

from rsclust.core.limits import MIB

LIST_NAME = ".rsclust-checksums"
_SQLITE_HEADER_BYTES = 100
# Elements and attributes that GDAL adds by itself.
_ADDED_BY_VIEWING = {
    "Histograms", "SourceProperties", "OverviewList", "dataAxisToSRSAxisMapping", "blockXSize",
    "blockYSize", "typeAsString", "usageAsString",
}  # fmt: skip
_MOST_KEPT = 3  # For one name. Killed runs list files that never appeared.
_SPARE_LINES = 1000


def checksum_text(size: int, header_bytes: int, crc: int) -> str:
    """A TIFF's header is written last, so its bytes count last."""
    return f"{size}-{header_bytes}-{crc:08x}"


NOTHING = checksum_text(0, 0, 0)


def checksum_of(path: Path) -> str:
    if path.name.endswith((".aux.xml", ".vrt")) and (stated := _xml_checksum(path)):
        return stated
    # Opening a GeoPackage changes the counters and the journal mode in its header.
    start = _SQLITE_HEADER_BYTES if path.suffix.lower() == ".gpkg" else 0
    return checksum_text(size := path.stat().st_size, 0, crc_of(path, start, size))


def crc_of(path: Path, start: int, end: int) -> int:
    crc = 0
    with open(path, "rb") as file:
        file.seek(start)
        for place in range(start, end, MIB):
            crc = deflate.crc32(file.read(min(MIB, end - place)), crc)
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
