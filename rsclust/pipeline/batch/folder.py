"""A batch's output folder: who may write to it, and what has been done there."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from rsclust.core.errors import InputError
from rsclust.io.publish import staging_folder, with_sidecars, write_failure
from rsclust.pipeline.records import Records
from rsclust.report.batch import FORMAT, Ledger, TileRecord


def fingerprint(paths: Iterable[str], salt: str = "") -> str:
    """Changes when any of the files, or any file in one of the folders, is changed or replaced."""
    states: list[object] = [salt]
    for path in paths:
        walked = (os.path.join(top, name) for top, _, names in os.walk(path) for name in names)
        for file in sorted(walked) if os.path.isdir(path) else [path]:
            with suppress(OSError):
                status = os.stat(file)
                states.append((os.path.basename(file), status.st_size, status.st_mtime_ns))
    return hashlib.sha256(repr(states).encode()).hexdigest()[:16]


def read_ledger(folder: Path) -> Ledger | None:
    with suppress(OSError, msgspec.DecodeError):
        ledger = msgspec.json.decode((folder / "report.json").read_bytes(), type=Ledger)
        if ledger.format == FORMAT:
            return ledger
    return None


def finished_rasters(folder: Path) -> list[str] | None:
    """The rasters that a batch wrote into this folder, or None if none did."""
    if ledger := read_ledger(folder):
        return [tile.output for tile in ledger.tiles if tile.output_bytes]
    return None


class BatchFolder:
    """`tiles` holds the records of this and earlier runs by output name.

    Each finished tile is also added to a journal, so that a killed run loses none.
    """

    def __init__(self, path: Path, staging: Path) -> None:
        self.path, self.staging, self.records = path, staging, Records(os.path.join(path, ""))
        self._journal = staging.with_name("journal")
        ledger = read_ledger(path) or Ledger(FORMAT, "", [])
        self.identity, self.tiles = ledger.identity, {tile.output: tile for tile in ledger.tiles}
        with suppress(OSError, msgspec.DecodeError):  # A kill can cut the last line short.
            for line in self._journal.read_bytes().splitlines():
                identity, tile = msgspec.json.decode(line, type=tuple[str, TileRecord])
                self.identity, self.tiles[tile.output] = identity, tile
        self.tiles = {name: tile for name, tile in self.tiles.items() if _stays_inside(name)}

    def add(self, tiles: Sequence[TileRecord]) -> None:
        self.tiles |= {tile.output: tile for tile in tiles}
        lines = b"".join(msgspec.json.encode((self.identity, tile)) + b"\n" for tile in tiles)
        with suppress(OSError), open(self._journal, "ab") as journal:  # It only spares work.
            journal.write(lines)

    def is_intact(self, tile: TileRecord) -> bool:
        with suppress(OSError):
            return (
                not tile.output_bytes
                or (self.path / tile.output).stat().st_size == tile.output_bytes
            )
        return False

    def mosaics(self) -> list[Path]:
        return [
            path
            for path in self.path.glob("mosaic*.vrt")
            if re.fullmatch(r"mosaic(-\d+)?", path.stem)
        ]

    def clear(self, rasters: Iterable[Path]) -> None:
        """Remove what another model made. The report goes last, so a kill leaves nothing untracked."""
        try:
            for raster in rasters:
                for path in reversed(with_sidecars(raster)):
                    path.unlink(missing_ok=True)
            for path in (*self.mosaics(), self._journal, self.records.path("report.json")):
                path.unlink(missing_ok=True)
        except OSError as error:
            raise write_failure(self.path, error) from None
        self.tiles = {}


def _stays_inside(name: str) -> bool:
    return not os.path.isabs(name) and ".." not in Path(name).parts


@contextmanager
def claim_folder(text: str) -> Iterator[BatchFolder]:
    path = Path(os.path.abspath(os.path.expanduser(text)))
    if path.exists() and not path.is_dir():
        raise InputError(f"{text} is a file; give --out-dir a folder.")
    with staging_folder(path / ".batch.partial", Path(text)) as staging:
        yield BatchFolder(path, staging)
