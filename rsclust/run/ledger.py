"""A batch's output folder: what has been done there, and which of its files are rsclust's."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from rsclust.core.errors import Message, OptionError, as_note
from rsclust.formats.ownership import Ownership, is_our_raster
from rsclust.formats.publish import Publication, staging_folder
from rsclust.formats.raster.geotiff import reads_whole
from rsclust.readers.source import Source
from rsclust.report.batch import FORMAT, LabelUse, TileRecord
from rsclust.report.results import encode
from rsclust.run.records import REPORT, TABLE, Records
from rsclust.upgrade.folders import released_files, released_fit

Stored = TypeVar("Stored")


class SurveyFit(Struct):
    """What `change` found on two dates of imagery, and the kinds of band that it holds for."""

    detector: dict[str, Any]
    bands: list[str]
    figures: dict[str, Any]


class FitState(Struct):
    """The settings that a model was fitted with, its labels, and the warnings of its fit."""

    settings: dict[str, Any] = {}
    labels: LabelUse | None = None
    warnings: Sequence[Message | str] = ()
    survey: SurveyFit | None = None


class FolderState(Struct):
    """The folder's own `files` besides its tiles, `fits` by model id (two amid a swap), and which
    tile shows where they `overlap`."""

    files: list[str] = []
    fits: dict[str, FitState] = {}
    overlap: str | None = None


class Ledger(Struct, omit_defaults=True):
    """The part of a report that a later run reads. The oldest have no `memo`."""

    format: str
    identity: str
    tiles: list[TileRecord]
    memo: FolderState | None = None
    settings: dict[str, Any] = {}
    mosaics: list[str] = []


def _decoded(text: bytes, kind: type[Stored]) -> Stored:
    return msgspec.json.decode(text, type=kind, dec_hook=lambda _, note: as_note(str(note)))


def read_ledger(folder: Path) -> Ledger | None:
    with suppress(OSError, msgspec.DecodeError):
        ledger = _decoded((folder / REPORT).read_bytes(), Ledger)
        if ledger.format == FORMAT:
            return ledger
    return None


def as_shown(tiles: Iterable[TileRecord], memo: FolderState | None) -> list[TileRecord]:
    """The tiles that have a raster, from the one on top. A later name breaks a tie of dates, since
    products put the time and the version after the date."""
    written = (tile for tile in tiles if tile.output_bytes)
    if memo and memo.overlap == "newest":
        return sorted(written, key=lambda tile: (tile.date or date.min, tile.output), reverse=True)
    return sorted(written, key=lambda tile: tile.output)


def finished_rasters(folder: Path) -> list[str] | None:
    """The rasters that a batch wrote into this folder, from the one on top, or None if none did."""
    if ledger := read_ledger(folder):
        return [tile.output for tile in as_shown(ledger.tiles, ledger.memo)]
    return None


class BatchFolder:
    """`tiles` holds the records of this and earlier runs by output name.

    The report lists a file before it appears, so no kill leaves one unaccounted for. Each finished
    tile then goes into a journal, which the run after a kill takes over.
    """

    def __init__(self, path: Path, staging: Path) -> None:
        self.path, self.staging, self.records = path, staging, Records(os.path.join(path, ""))
        self._journal = staging.with_name("journal")
        self.ownership = Ownership(self._claims, path)
        self.load()
        if self.tiles and self._journal.exists():
            with suppress(msgspec.DecodeError):  # A kill can cut the last line short.
                for line in self._journal.read_bytes().splitlines():
                    self._list([_decoded(line, TileRecord)])
            self.save()

    def load(self) -> None:
        ledger = read_ledger(self.path) or Ledger(FORMAT, "", [], FolderState())
        self.identity, self.memo = (
            ledger.identity,
            ledger.memo
            or FolderState(
                released_files(self.path, ledger.mosaics),
                {ledger.identity: FitState(released_fit(ledger.settings))},
            ),
        )
        self.memo.files = [name for name in self.memo.files if _stays_inside(name)]
        tiles = (tile for tile in ledger.tiles if _stays_inside(tile.output, *tile.layers))
        self.tiles = {tile.output: tile for tile in tiles}
        self._rasters: dict[str, int] = {}
        self._list(self.tiles.values())

    def _list(self, tiles: Iterable[TileRecord]) -> None:
        for tile in list(tiles):
            self.tiles[tile.output] = tile
            self._rasters |= dict.fromkeys(tile.layers, 0)
            self._rasters[tile.output] = (tile.earlier or tile).output_bytes

    @property
    def recorded(self) -> list[str]:
        return [*self._rasters, *self.memo.files]

    def names_by_input(self, sources: Sequence[Source]) -> dict[str, str]:
        """The output names in use. A tile that was moved takes its name along, and no other does."""
        tiles, given = {t.input: t for t in self.tiles.values()}, {s.place for s in sources}
        gone = [tile for path, tile in tiles.items() if not (path in given or os.path.exists(path))]
        by_stamp = {tile.stamp: tile.input for tile in gone}
        for source in (source for source in sources if tiles and source.place not in tiles):
            for old in (*source.paths, by_stamp.get(source.fingerprint(), "")):
                if old in tiles:
                    tiles[source.place] = tiles.pop(old)
        for tile in gone:
            if not (tile.stamp and (self.path / tile.output).exists()):
                tiles.pop(tile.input, None)
        return {path: tile.output for path, tile in tiles.items()}

    def name_of(self, path: Path) -> str:
        return str(path)[len(self.records.prefix) :].replace(os.sep, "/")

    def _claims(self, path: Path) -> bool:
        if (name := self.name_of(path)) == TABLE and self.records.table_is_filled_in(
            self.ownership
        ):
            return False
        return name in self._rasters or name in self.memo.files

    def owns(self, path: Path) -> bool:
        """Whether a file is listed as written here, and no other has been put in its place."""
        same_size = path.is_file() and path.stat().st_size == self._rasters.get(self.name_of(path))
        return self._claims(path) and (same_size or self.ownership.is_ours(path))

    def edits(self, tile: TileRecord) -> tuple[int, ...] | None:
        """Nothing for a raster as it was written, the state of one that a GIS has since edited, and
        None for one that is missing, cut short or no longer ours."""
        if not tile.output_bytes:
            return ()
        with suppress(OSError):
            size, time = size_and_time(path := self.path / tile.output)
            if size == tile.output_bytes and tile.output_time in (0, time):
                return ()
            if is_our_raster(str(path)) and (size >= tile.output_bytes or reads_whole(path)):
                return size, time
        return None

    def publication(self, targets: Sequence[Path], staging: Path | None = None) -> Publication:
        return Publication(self.ownership, targets, staging or self.staging)

    def save(self, ledger: bytes | None = None) -> None:
        self.memo.files = sorted({*self.memo.files, REPORT})
        publication = self.publication([target := self.records.path(REPORT)])
        own = Ledger(FORMAT, self.identity, list(self.tiles.values()), self.memo)
        publication.write(target, ledger or encode(own))
        publication.commit()
        self._journal.unlink(missing_ok=True)

    def expect(self, tiles: Sequence[TileRecord]) -> None:
        """List the tiles that this run is about to do."""
        for tile in tiles:
            if old := self.tiles.get(tile.output):
                tile.earlier = old if old.status != "waiting" else None
                tile.layers = sorted({*tile.layers, *old.layers})
        self._list(tiles)

    def add(self, tile: TileRecord) -> None:
        """A tile that was not written keeps its rasters of an earlier run, and the record of them."""
        if tile.status in ("failed", "skipped"):
            expected = self.tiles[tile.output]
            tile.layers, tile.earlier = expected.layers, expected.earlier
        self._list([tile])
        with suppress(OSError), open(self._journal, "ab") as journal:  # It only spares work.
            journal.write(encode(tile) + b"\n")

    def forget_unfinished(self) -> None:
        """Drop failures and intentions, so that an input that is no longer given is no fault."""
        for name, tile in list(self.tiles.items()):
            if tile.status == "failed" and tile.earlier:
                self.tiles[name] = tile.earlier
            elif tile.status in ("failed", "waiting") or self.edits(tile) is None:
                # A killed run may have replaced the raster, so an earlier record proves nothing.
                tile.status, tile.fingerprint, tile.error = "waiting", "", None
                tile.output_bytes, tile.error_code = 0, None
                if not any((self.path / own).exists() for own in (name, *tile.layers)):
                    del self.tiles[name]


def size_and_time(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _stays_inside(*names: str) -> bool:
    """An edited report must not lead --overwrite to files elsewhere."""
    return not any(
        os.path.isabs(name) or ".." in name.replace("\\", "/").split("/") for name in names
    )


@contextmanager
def claim_folder(text: str) -> Iterator[BatchFolder]:
    path = Path(os.path.abspath(text))
    if path.exists() and not path.is_dir():
        raise OptionError(f"{text} is a file; give --out-dir a folder.")
    with staging_folder(path / ".batch.partial", Path(text)) as staging:
        yield BatchFolder(path, staging)
