"""One run's changes to a batch's folder: its tiles, and then its totals, mosaics and report.

No raster goes before its replacement is whole.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from itertools import compress
from pathlib import Path

from rsclust.core.errors import (
    EmptySceneError,
    InputError,
    Note,
    ResumeError,
    RsclustError,
    is_warning,
    reminder,
    warning,
    write_failure,
)
from rsclust.core.paths import is_same_file
from rsclust.core.wording import some_of
from rsclust.formats.ownership import is_derived, sidecars_of
from rsclust.formats.publish import Publication
from rsclust.formats.vector.digests import digest
from rsclust.report.batch import FORMAT, BatchReport, TileRecord
from rsclust.report.results import encode, warnings_of
from rsclust.report.text import counted
from rsclust.report.viewer import Pictures
from rsclust.run.folder_picture import Drawn, folder_pictures
from rsclust.run.ledger import BatchFolder, FolderState, Ledger, as_shown
from rsclust.run.operation import Operation, Prepared
from rsclust.run.overlap import DATE_LAYER, mosaics_of, overlap_notes
from rsclust.run.pictures import Thumbnail
from rsclust.run.records import (
    MATRIX,
    MODEL,
    PAGE,
    REPORT,
    SUSPECTS,
    TABLE,
    TRANSITIONS,
    report_files,
)
from rsclust.run.summary import summarise
from rsclust.run.tally import tally_map
from rsclust.run.tasks import Staged, Task, failed
from rsclust.scenes.blocks import Engine
from rsclust.scenes.class_map import load_map
from rsclust.scenes.neighbours import Uncovered, overlaps
from rsclust.scenes.pool import ScenePool
from rsclust.settings.maps import Backdrop
from rsclust.settings.output import Output

_LARGE_PIXELS = 1 << 23


class FolderUpdate:
    """One run's changes. It has `begun` once the folder is this operation's, and has `written`
    the named tiles, of whose maps it keeps `thumbnails`."""

    def __init__(self, folder: BatchFolder, operation: Operation, prepared: Prepared) -> None:
        self.folder, self.operation, self.prepared = folder, operation, prepared
        self._resume = operation.job[Output].resume
        self.begun = self.recounted = False
        self.written: set[str] = set()
        self.thumbnails: dict[str, Thumbnail] = {}
        self.notes: list[Note] = []
        self._orphans: set[str] = set()
        folder.forget_unfinished()
        if self._resume and self._other_identity() and self._with_rasters():
            raise ResumeError(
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
                error = EmptySceneError(
                    "No tile has a valid pixel now, so its earlier raster was kept."
                )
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
            self.notes.append(warning(f"{said}: {some_of(gone)}.", "rasters-removed"))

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
        records.write(publication, self.operation.models(records, memo))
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
                self._wrote(staged)
            except OSError as error:
                record = failed(record, write_failure(folder.path / record.output, error))
            except RsclustError as error:
                record = failed(record, error)
            with suppress(OSError):  # Anything left goes with the staging folder.
                staged.attempt.rmdir()
        folder.add(record)

    def _wrote(self, staged: Staged) -> None:
        self.written.add(staged.record.output)
        if staged.thumbnail:
            self.thumbnails[staged.record.output] = staged.thumbnail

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
            said = f"{folder.path} was left as it was, since too few tiles could be made again"
            if cause := next((tile for tile in (*lost, *records) if tile.error), None):
                raise InputError.of(cause.failure.reworded(f"{said}: {cause.error}"))
            raise EmptySceneError(f"{said}: none has a valid pixel; check --aoi and --mask.")
        memo, report = FolderState(overlap=folder.memo.overlap), folder.records.path(REPORT)
        before, kept = report.read_bytes(), self.operation.model_path
        old = [folder.path / name for name in folder.recorded if name != REPORT]
        old = [path for path in old if not (kept and is_same_file(path, kept))]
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
        for staged in results:
            if not staged.record.error:
                self._wrote(staged)


class _Rasters:
    """The folder's whole rasters in the order in which they show, and how each must be counted."""

    def __init__(self, folder: BatchFolder, prepared: Prepared) -> None:
        self._folder, self._assessment = folder, prepared.assessment
        written = as_shown(folder.tiles.values(), folder.memo)
        whole = [(tile, edits) for tile in written if (edits := folder.edits(tile)) is not None]
        self.tiles, self._edits = [tile for tile, _ in whole], [edits for _, edits in whole]
        self.grids = [tile.grid for tile in self.tiles]
        self.shared = overlaps(self.grids) if prepared.layout.legend else {}
        # Without labels a later tile changes nothing, so a new one spares the rest.
        wanted = self._assessment.wanted
        self._beside = {n: own if wanted else own[own < n] for n, own in self.shared.items()}

    def state(self, number: int) -> str:
        """Stands for all that a tile's counts rest on."""
        others = self._beside.get(number, ())
        if not (self._edits[number] or len(others)):
            return self._assessment.state
        rasters = [(self.tiles[n].fingerprint, self._edits[n]) for n in (number, *others)]
        if self._folder.memo.overlap == "newest":  # The same rasters may lie in another order.
            rasters.append(("above", tuple(n for n, o in enumerate(others) if o < number)))
        return digest([self._assessment.state, rasters])

    def drawn(self, thumbnails: Mapping[str, Thumbnail]) -> list[Drawn]:
        return [
            Drawn(
                str(self._folder.path / tile.output),
                grid,
                (tile.output, tile.fingerprint, tile.output_time, edits),
                thumbnails.get(tile.output),
            )
            for tile, grid, edits in zip(self.tiles, self.grids, self._edits, strict=True)
        ]

    def count(self, number: int, engine: Engine) -> None:
        tile, folder = self.tiles[number], self._folder.path
        others = [
            (str(folder / self.tiles[n].output), self.grids[n], n < number)
            for n in self._beside.get(number, ())
        ]
        with (
            load_map(str(folder / tile.output)) as raster,
            closing(Uncovered(raster, others)) as scene,
            self._assessment.crosstab(scene) as crosstab,
        ):
            tally = tally_map(raster, scene, engine, crosstab, skip_masked=bool(others))
        before, now = tile.compared, crosstab.compared() if crosstab else None
        # The oldest folders do not say which labels were trained on, but their counts did.
        if before and now and now.cells == sorted(before.cells) and not self._assessment.use:
            now.trained_on = before.trained_on
        tile.compared = before if self._assessment.blind else now
        shown = tally.sizes(raster.missing)
        tile.shown = None if shown.pixels == tile.pixels else shown
        tile.counted = self.state(number)


def recount_and_draw(update: FolderUpdate, engine: Engine) -> Pictures | None:
    """Count again, from their maps, the tiles that others overlap or whose reference has changed.
    Returns their picture for the page."""
    rasters, job = _Rasters(update.folder, update.prepared), update.operation.job
    due = [n for n, tile in enumerate(rasters.tiles) if tile.counted != rasters.state(n)]
    large = [n for n in due if rasters.grids[n].window.size > _LARGE_PIXELS]
    # Threads share a large map's blocks, and take small maps whole.
    groups = [*([n] for n in large), sorted({*due} - {*large})]
    with ScenePool([], engine) as pool:
        for numbers in groups if update.prepared.layout.legend else ():
            list(pool.map("Counting", rasters.count, numbers))
    update.recounted = bool(due)
    if not (rasters.tiles and update.prepared.layout.legend):
        return None
    maps, page = rasters.drawn(update.thumbnails), update.folder.records.path(PAGE)
    return update.operation.drawn(folder_pictures(maps, page, job[Backdrop].imagery, engine))


def publish_report(report: BatchReport, update: FolderUpdate, pictures: Pictures | None) -> None:
    folder, operation, layout = update.folder, update.operation, update.prepared.layout
    rasters = _Rasters(folder, update.prepared)
    tiles = enumerate(rasters.tiles)
    counted = [tile for n, tile in tiles if tile.counted == rasters.state(n) or not layout.legend]
    summary = summarise(operation, layout.legend, counted, report.folder, update.written)
    report.take(summary)
    report.notes += update.notes
    report.notes += overlap_notes(rasters.tiles, rasters.shared, folder.memo.overlap)
    if not (update.written or update.recounted):  # Cron has mailed the warnings before.
        for notes in (report.notes, report.accuracy.notes if report.accuracy else []):
            notes[:] = (reminder(n) if is_warning(n) else n for n in notes)
    report.method, report.identity = operation.name, folder.identity
    report.settings, report.warnings = operation.job.recorded(), warnings_of(report)
    report.tiles = [folder.tiles[name] for name in sorted(folder.tiles)]
    report.written = len(update.written)

    mosaics = mosaics_of(folder, rasters.tiles, layout)
    earlier = [name for name in folder.memo.files if name.endswith(".vrt")]
    same = [name for name in earlier if _holds(folder, name, mosaics.get(name))]
    changed = [name for name in dict.fromkeys([*earlier, *mosaics]) if name not in same]
    targets = [folder.path / name for name in changed]
    tables = [MATRIX, *[TRANSITIONS] * bool(report.transitions or TRANSITIONS in folder.memo.files)]
    publication = folder.publication([*targets, *map(folder.records.path, (*tables, PAGE, REPORT))])
    for name, xml in mosaics.items():
        publication.write(folder.path / name, xml)
    own = {*mosaics, PAGE, REPORT, *compress(tables, (report.accuracy, report.transitions))}
    table = operation.starter_table(summary, pooled=True)
    report.notes += folder.records.write_table(publication, table, folder.identity)
    if operation.has_model and not folder.records.table_is_filled_in(folder.ownership):
        own.add(TABLE)
    if fresh := own - set(folder.memo.files):
        folder.memo.files = sorted({*folder.memo.files, *fresh})
        folder.save()
    report.date_layers = [name for name in mosaics if name.endswith(DATE_LAYER)]
    report.mosaics = [name for name in mosaics if name not in report.date_layers]
    files = sorted(set(folder.memo.files) - {*earlier, *tables} | own)
    fits = {k: fit for k, fit in folder.memo.fits.items() if k == folder.identity}
    report.memo = FolderState(files, fits, folder.memo.overlap)
    notes, warnings = report.notes, report.warnings

    def tell_of_moves() -> None:
        moves = publication.warnings
        report.notes, report.warnings = [*notes, *moves], [*warnings, *moves]

    tell_of_moves()
    folder.records.write(publication, report_files(report, pictures))
    publication.commit(never_absent=folder.records.path(REPORT))
    tell_of_moves()


def _holds(folder: BatchFolder, name: str, content: bytes | None) -> bool:
    return (folder.path / name).is_file() and (folder.path / name).read_bytes() == content
