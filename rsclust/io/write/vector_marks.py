"""The mark of a vector file that rsclust wrote. It no longer holds once the file is edited."""

import re
import sqlite3
import zlib
from contextlib import closing, suppress
from pathlib import Path

BLANK_MARK = "rsclust-00000000"
"""For a file's head. `seal` puts the checksum of what follows in place of the zeros."""

_HEAD_BYTES = 1 << 16
_SHAPEFILE_NOTE = "<metadata><dataIdInfo><idCredit>rsclust-{}</idCredit></dataIdInfo></metadata>\n"
# GIS programs change a GeoPackage's bytes by opening it, but last_change only by editing it.
_STAMP = "'Made with rsclust, ' || last_change"


def _checksum(path: Path, start: int = 0) -> str:
    total = 0
    with open(path, "rb") as file:
        file.seek(start)
        while chunk := file.read(1 << 20):
            total = zlib.crc32(chunk, total)
    return f"{total:08x}"


def _head_mark(path: Path) -> re.Match[bytes] | None:
    with open(path, "rb") as file:
        return re.search(rb"rsclust-([0-9a-f]{8})", file.read(_HEAD_BYTES))


def _shapefile_note(path: Path) -> str:
    return _SHAPEFILE_NOTE.format(_checksum(path) + _checksum(path.with_suffix(".dbf")))


def seal(path: Path) -> None:
    """Mark a finished file. A shapefile has no room for it, so its metadata file does."""
    if path.suffix == ".gpkg":
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(f"UPDATE gpkg_contents SET description = {_STAMP}")
    elif path.suffix == ".shp":
        path.with_suffix(".shp.xml").write_text(_shapefile_note(path))
    elif mark := _head_mark(path):
        with open(path, "r+b") as file:
            file.seek(mark.start(1))
            file.write(_checksum(path, mark.end()).encode())


def is_sealed(path: Path) -> bool:
    with suppress(OSError, ValueError, sqlite3.Error):
        if path.suffix.lower() == ".gpkg":
            # Edits may wait in the log while a GIS has the file open.
            if (log := Path(f"{path}-wal")).exists() and log.stat().st_size:
                return False
            address = f"{path.resolve().as_uri()}?immutable=1"
            with closing(sqlite3.connect(address, uri=True)) as database:
                query = f"SELECT min(description IS {_STAMP}) FROM gpkg_contents"
                return bool(database.execute(query).fetchone()[0])
        if path.suffix.lower() == ".shp":
            return path.with_suffix(".shp.xml").read_text() == _shapefile_note(path)
        mark = _head_mark(path)
        return mark is not None and mark[1].decode() == _checksum(path, mark.end())
    return False
