"""Moving staged tiles into a batch's folder, so that no raster goes before its replacement is whole."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from rsclust.core.errors import Caution, InputError, RsclustError, write_failure
from rsclust.core.wording import some_of
from rsclust.formats.ownership import is_derived, sidecars_of
from rsclust.formats.publish import Publication
from rsclust.report.batch import FORMAT, TileRecord
from rsclust.report.records import encode
from rsclust.report.text import counted
from rsclust.run.ledger import BatchFolder, FolderState, Ledger
from rsclust.run.operation import Operation, Prepared
from rsclust.run.records import MODEL, REPORT, SUSPECTS
from rsclust.run.tasks import Staged, Task, failed
from rsclust.settings.output import Output


class FolderUpdate:
    """One run's changes. It has `begun` once the folder is this operation's, and has `written`
    the named tiles."""

    def __init__(self, folder: BatchFolder, operation: Operation, prepared: Prepared) -> None:
        self.folder, self.operation, self.prepared = folder, operation, prepared
        self._resume = operation.job[Output].resume
        self.begun = self.recounted = False
        self.written: set[str] = set()
        self.notes: list[str] = []
        self._orphans: set[str] = set()
        folder.forget_unfinished()
        if self._resume and self._other_identity() and self._with_rasters():
            raise InputError(
                f"{folder.path} holds rasters made by another model or edit; choose another "
                "folder, or --overwrite them."
            )

    def _other_identity(self) -> bool:
        """After a kill amid a swap there is none, and every tile waits to be done again."""
        return self.folder.identity not in (self.prepared.identity, *[""] * self._resume)

    def _with_rasters(self) -> set[str]:
        return {name for name in self.folder.tiles if (self.folder.path / name).exists()}

    def publish(self, given: set[str], tasks: Sequence[Task], results: Iterator[Staged]) -> None:
        folder, had = self.folder, self._with_rasters()
        waiting = [task.waiting() for task in tasks]
        self._orphans = set() if self._resume else self._without_input(had, waiting)
        if had and self._other_identity():
            self._swap(list(results), had)
        else:
            self._begin(waiting)
            emptied = []
            for staged in results:
                if staged.record.status == "empty" and staged.record.output in had:
                    emptied.append(staged)
                else:
                    self._publish_tile(staged)
            # A mistyped --aoi or --mask leaves every tile empty, and must not cost the maps.
            mistaken = all(folder.tiles[name].status != "done" for name in given)
            for staged in emptied:
                error = InputError("No tile has a valid pixel now, so its earlier raster was kept.")
                record = failed(staged.record, error) if mistaken else staged.record
                self._publish_tile(staged._replace(record=record))
            renamed = {folder.tiles[name].input for name in self.written}
            for old in [
                t for n, t in folder.tiles.items() if n not in given and t.input in renamed
            ]:
                self._removal(self._rasters(old)).commit()
                del folder.tiles[old.output]
                had.discard(old.output)
        if gone := sorted(had - self._with_rasters() - self._orphans):
            said = (
                f"Having no replacement, {counted(len(gone), 'earlier raster')} had to be removed"
            )
            self.notes.append(Caution(f"{said}: {some_of(gone)}."))

    def _without_input(self, names: set[str], given: list[TileRecord]) -> set[str]:
        """The tiles whose input is not given now, here or moved, and so cannot be made again."""
        known = {key for tile in given for key in (tile.input, tile.stamp)}
        outputs, tiles = {tile.output for tile in given}, (self.folder.tiles[n] for n in names)
        return {
            tile.output
            for tile in tiles
            # A copy of a project has other paths, while the first inputs are still there.
            if not (
                {tile.input, tile.stamp} & known
                or (tile.output in outputs and os.path.exists(tile.input))
            )
        }

    def _begin(self, waiting: list[TileRecord]) -> None:
        """The model goes before any tile, so that a killed run resumes with it."""
        folder = self.folder
        if self._other_identity():
            for tile in folder.tiles.values():
                tile.status = "waiting"
            folder.forget_unfinished()
        publication = folder.publication([])
        names = self._stage_records(publication, folder.memo)
        folder.memo.files = sorted({*folder.memo.files, *names})
        folder.identity = self.prepared.identity
        folder.expect(waiting)
        if waiting or names:
            folder.save()
        publication.commit()
        self.begun = True

    def _stage_records(self, publication: Publication, memo: FolderState) -> list[str]:
        """Returns the names of those that were staged."""
        records = self.folder.records
        refitted = records.path(MODEL) in self.operation.targets(records)[0]
        targets = [*map(records.path, (SUSPECTS, MODEL))] * refitted
        publication.include(targets, self.folder.staging)
        records.write(publication, self.operation.models(records, memo, {}))
        return [target.name for target in targets if publication.staged(target).exists()]

    def _rasters(self, tile: TileRecord) -> list[Path]:
        """Layers of an earlier run that this one does not make would be stale."""
        layers = dict.fromkeys([*self.folder.tiles[tile.output].layers, *tile.layers])
        return [self.folder.path / name for name in (*layers, tile.output)]

    def _removal(self, paths: Sequence[Path]) -> Publication:
        (publication := self.folder.publication([])).include(paths, self.folder.staging / "nothing")
        return publication

    def _include(self, publication: Publication, staged: Staged) -> None:
        rasters = self._rasters(record := staged.record)
        if record.output_bytes and "/" in record.output:
            rasters[-1].parent.mkdir(parents=True, exist_ok=True)
        publication.include(rasters, staged.attempt)
        publication.checksums |= staged.checksums
        publication.irreplaceable.update(rasters if record.output in self._orphans else ())

    def _publish_tile(self, staged: Staged) -> None:
        record, folder = staged.record, self.folder
        if record.status in ("done", "empty"):
            try:
                self._include(publication := folder.publication([], staged.attempt), staged)
                if not self.written:
                    self._remove_overviews()
                publication.commit()
                self.written.add(record.output)
            except OSError as error:
                record = failed(record, write_failure(folder.path / record.output, error))
            except RsclustError as error:
                record = failed(record, error)
            with suppress(OSError):  # Anything left goes with the staging folder.
                staged.attempt.rmdir()
        folder.add(record)

    def _remove_overviews(self) -> None:
        """A mosaic's overviews and statistics would go on showing the old tiles."""
        folder = self.folder
        for mosaic in (folder.path / name for name in folder.memo.files if name.endswith(".vrt")):
            for sidecar in filter(is_derived, sidecars_of(mosaic)) if folder.owns(mosaic) else ():
                sidecar.unlink(missing_ok=True)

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
        memo, report = FolderState(), folder.records.path(REPORT)
        before, kept = report.read_bytes(), self.operation.model_path
        old = [folder.path / name for name in folder.recorded if name != REPORT]
        old = [path for path in old if not (kept and path.exists() and path.samefile(kept))]
        publication = self._removal(old)
        memo.files = [REPORT, *self._stage_records(publication, memo)]
        self._orphans |= {record.output for record in lost}
        for name in self._orphans:
            publication.irreplaceable.update(self._rasters(folder.tiles[name]))
        # Until the swap is whole, every raster is listed and none is trusted.
        listed = {tile.output: tile for tile in (*folder.tiles.values(), *records)}.values()
        folder.expect(
            [
                TileRecord(input=t.input, output=t.output, status="waiting", layers=t.layers)
                for t in listed
            ]
        )
        for staged in results:
            if staged.record.output_bytes:
                self._include(publication, staged)
        folder.memo.fits |= memo.fits
        folder.identity, folder.memo.files = "", sorted({*folder.memo.files, *memo.files})
        folder.save()
        try:
            publication.include([report], folder.staging)
            ledger = Ledger(FORMAT, self.prepared.identity, records, memo)
            publication.write(report, encode(ledger))
            publication.commit(never_absent=report)
        except RsclustError:
            folder.save(before)
            raise
        folder.load()
        self.begun = True
        self.written = {record.output for record in records if not record.error}
