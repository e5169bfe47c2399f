"""Moving staged tiles into a batch's folder, so that no raster goes before its replacement is whole."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from rsclust.core.errors import Caution, InputError, RsclustError, write_failure
from rsclust.core.wording import some_of
from rsclust.io.write.ownership import with_sidecars
from rsclust.io.write.publish import Moves, replace_all
from rsclust.pipeline.run.ledger import BatchFolder
from rsclust.pipeline.run.operation import Operation
from rsclust.pipeline.run.records import MODEL, REPORT, SUSPECTS
from rsclust.pipeline.run.tiles import Staged, Task, failed
from rsclust.report.batch import FORMAT, Ledger, Memo, TileRecord
from rsclust.report.run import encode
from rsclust.report.terminal import counted


class FolderUpdate:
    """One run's changes. It has `begun` once the folder is this operation's, and has `written`
    the named tiles."""

    def __init__(self, folder: BatchFolder, operation: Operation, resume: bool) -> None:
        self.folder, self.operation, self._resume = folder, operation, resume
        self.begun = self.recounted = False
        self.written: set[str] = set()
        self.notes: list[str] = []

    def check(self) -> None:
        if self._resume and self._other_identity() and self._with_rasters():
            raise InputError(
                f"{self.folder.path} holds rasters made by another model or edit; choose another "
                "folder, or --overwrite them."
            )

    def _other_identity(self) -> bool:
        """After a kill amid a swap there is none, and every tile waits to be done again."""
        return self.folder.identity not in (self.operation.identity, *[""] * self._resume)

    def _with_rasters(self) -> set[str]:
        return {name for name in self.folder.tiles if (self.folder.path / name).exists()}

    def publish(self, given: set[str], tasks: Sequence[Task], results: Iterator[Staged]) -> None:
        folder, had = self.folder, self._with_rasters()
        if had and self._other_identity():
            self._swap(list(results), had)
        else:
            self._begin([task.waiting() for task in tasks])
            emptied = []
            for staged in results:
                if staged.record.status == "empty" and staged.record.output in had:
                    emptied.append(staged)
                else:
                    self._publish_tile(staged)
            # A mistyped --aoi or --mask leaves every tile empty, and must not cost the maps.
            mistaken = all(folder.tiles[name].status != "done" for name in given)
            for record, attempt in emptied:
                error = InputError("No tile has a valid pixel now, so its earlier raster was kept.")
                self._publish_tile(Staged(failed(record, error) if mistaken else record, attempt))
            renamed = {folder.tiles[name].input for name in self.written}
            for old in [
                t for n, t in folder.tiles.items() if n not in given and t.input in renamed
            ]:
                replace_all(
                    self._tile_moves(Staged(old, folder.staging / "nothing")), folder.staging
                )
                del folder.tiles[old.output]
                had.discard(old.output)
        if gone := sorted(had - self._with_rasters()):
            said = (
                f"Having no replacement, {counted(len(gone), 'earlier raster')} had to be removed"
            )
            self.notes.append(Caution(f"{said}: {some_of(gone)}."))

    def _begin(self, waiting: list[TileRecord]) -> None:
        """The model goes before any tile, so that a killed run resumes with it."""
        folder = self.folder
        if self._other_identity():
            for tile in folder.tiles.values():
                tile.status = "waiting"
            folder.forget_unfinished()
        moves = self._record_moves(folder.memo)
        folder.memo.files = sorted({*folder.memo.files, *self._names(moves)})
        folder.identity = self.operation.identity
        folder.expect(waiting)
        if waiting or moves:
            folder.save()
        if moves:
            replace_all(moves, folder.staging)
        self.begun = True

    def _record_moves(self, memo: Memo) -> Moves:
        records = self.folder.records
        refitted = records.path(MODEL) in records.targets(self.operation)[0]
        publication = self.folder.publication([*map(records.path, (SUSPECTS, MODEL))] * refitted)
        self.operation.stage_records(records, publication, memo)
        return publication.moves()

    def _names(self, moves: Moves) -> list[str]:
        return [name for name in (MODEL, SUSPECTS) if moves.get(self.folder.path / name)]

    def _tile_moves(self, staged: Staged) -> Moves:
        """Layers of an earlier run that this one does not make would be stale."""
        folder, (record, attempt) = self.folder, staged
        names = [
            *dict.fromkeys([*folder.tiles[record.output].layers, *record.layers]),
            record.output,
        ]
        targets = [path for name in names for path in with_sidecars(folder.path / name)]
        if record.output_bytes and "/" in record.output:
            targets[-1].parent.mkdir(parents=True, exist_ok=True)
        return folder.publication(targets, attempt).moves()

    def _publish_tile(self, staged: Staged) -> None:
        record, folder = staged.record, self.folder
        if record.status in ("done", "empty"):
            try:
                if moves := self._tile_moves(staged):
                    stale = {} if self.written else self._overviews()
                    replace_all(stale | moves, staged.attempt)
                self.written.add(record.output)
            except OSError as error:
                record = failed(record, write_failure(folder.path / record.output, error))
            except RsclustError as error:
                record = failed(record, error)
            with suppress(OSError):  # Anything left goes with the staging folder.
                staged.attempt.rmdir()
        folder.add(record)

    def _overviews(self) -> Moves:
        """A mosaic's overviews and statistics would go on showing the old tiles."""
        mosaics = [
            self.folder.path / name for name in self.folder.memo.files if name.endswith(".vrt")
        ]
        return self._removals([path for mosaic in mosaics for path in with_sidecars(mosaic)[:-1]])

    def _removals(self, paths: Sequence[Path]) -> Moves:
        return self.folder.publication(paths, self.folder.staging / "nothing").moves()

    def _swap(self, results: list[Staged], had: set[str]) -> None:
        """Replace a batch of another model as a whole, now that every new tile is staged."""
        folder, records = self.folder, [staged.record for staged in results]
        lost = [record for record in records if record.error and record.output in had]
        if max(1, len(lost)) > sum(record.status == "done" for record in records):
            cause = next((tile.error for tile in (*lost, *records) if tile.error), None)
            raise InputError(
                f"{folder.path} was left as it was, since too few tiles could be made again: "
                f"{cause or 'none has a valid pixel; check --aoi and --mask.'}"
            )
        memo, report = Memo(), folder.records.path(REPORT)
        before, kept = report.read_bytes(), self.operation.model_path
        old = [folder.path / name for name in folder.recorded if name != REPORT]
        old = [path for path in old if not (kept and path.exists() and path.samefile(kept))]
        moves = self._removals([path for file in old for path in with_sidecars(file)])
        moves |= self._record_moves(memo)
        memo.files = [REPORT, *self._names(moves)]
        # Until the swap is whole, every raster is listed and none is trusted.
        listed = {tile.output: tile for tile in (*folder.tiles.values(), *records)}.values()
        folder.expect(
            [
                TileRecord(input=t.input, output=t.output, status="waiting", layers=t.layers)
                for t in listed
            ]
        )
        for staged in results:
            moves |= self._tile_moves(staged) if staged.record.output_bytes else {}
        folder.memo.fits |= memo.fits
        folder.identity, folder.memo.files = "", sorted({*folder.memo.files, *memo.files})
        folder.save()
        try:
            moves[report] = folder.staging / REPORT
            ledger = Ledger(FORMAT, self.operation.identity, records, memo)
            folder.publication([]).write(report, encode(ledger))
            replace_all(moves, folder.staging)
        except RsclustError:
            folder.save(before)
            raise
        folder.load()
        self.begun = True
        self.written = {record.output for record in records if not record.error}
