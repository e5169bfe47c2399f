"""A batch's totals, mosaics and report, from the rasters that its folder holds."""

import os
from contextlib import closing
from itertools import compress, count

from rsclust.core.dates import date_in
from rsclust.core.errors import Caution, Reminder
from rsclust.core.wording import some_of
from rsclust.formats.raster.geotiff import Layout, mosaic_xml
from rsclust.formats.vector.digests import digest
from rsclust.report.batch import BatchReport
from rsclust.report.records import Pictures
from rsclust.report.results import warnings_of
from rsclust.run.folder_update import FolderUpdate
from rsclust.run.ledger import BatchFolder, FolderState
from rsclust.run.operation import Prepared
from rsclust.run.pictures import folder_pictures
from rsclust.run.records import MATRIX, PAGE, REPORT, TABLE, TRANSITIONS, report_files
from rsclust.run.summary import summarise
from rsclust.run.tally import tally_map
from rsclust.scenes.blocks import Engine
from rsclust.scenes.class_map import load_map
from rsclust.scenes.grids import lattices
from rsclust.scenes.neighbours import Uncovered, overlaps
from rsclust.scenes.pool import ScenePool
from rsclust.settings.maps import Backdrop

_LARGE_PIXELS = 1 << 23


class _Rasters:
    """The folder's whole rasters in the order in which they show, and how each must be counted."""

    def __init__(self, folder: BatchFolder, prepared: Prepared) -> None:
        self._folder, self._assessment = folder, prepared.assessment
        written = (tile for _, tile in sorted(folder.tiles.items()) if tile.output_bytes)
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
        return digest([self._assessment.state, rasters])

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
    The page of a command that takes `--imagery` shows the maps."""
    rasters, job = _Rasters(update.folder, update.prepared), update.operation.job
    due = [n for n, tile in enumerate(rasters.tiles) if tile.counted != rasters.state(n)]
    large = [n for n in due if rasters.grids[n].window.size > _LARGE_PIXELS]
    # Threads share a large map's blocks, and take small maps whole.
    groups = [*([n] for n in large), sorted({*due} - {*large})]
    with ScenePool([], engine) as pool:
        for numbers in groups if update.prepared.layout.legend else ():
            list(pool.map("Counting", rasters.count, numbers))
    update.recounted = bool(due)
    if not (rasters.tiles and Backdrop in map(type, job.groups)):
        return None
    maps = [(str(update.folder.path / tile.output), tile.grid) for tile in rasters.tiles]
    return folder_pictures(maps, job[Backdrop].imagery, engine)


def publish_report(report: BatchReport, update: FolderUpdate, pictures: Pictures | None) -> None:
    folder, operation, layout = update.folder, update.operation, update.prepared.layout
    rasters = _Rasters(folder, update.prepared)
    tiles = enumerate(rasters.tiles)
    counted = [tile for n, tile in tiles if tile.counted == rasters.state(n) or not layout.legend]
    summary = summarise(operation, layout.legend, counted, report.folder, update.written)
    report.take(summary)
    report.notes += update.notes
    if shared := [rasters.tiles[number].output for number in sorted(rasters.shared)]:
        report.notes.append(
            f"{len(shared):,} tiles overlap others ({some_of(shared)}); the totals count that "
            "ground once, from the first tile by name that has a class there."
        )
        if len(days := {date_in(name) for name in shared} - {None}) > 1:
            report.notes[-1] += (
                f" They are of {len(days):,} dates, each mapped alone; a series takes its files with -o."
            )
    if not (update.written or update.recounted):  # Cron has mailed the warnings before.
        for notes in (report.notes, report.accuracy.notes if report.accuracy else []):
            notes[:] = (Reminder(n) if isinstance(n, Caution) else n for n in notes)
    report.method, report.identity = operation.name, folder.identity
    report.settings, report.warnings = operation.job.recorded(), warnings_of(report)
    report.tiles = [folder.tiles[name] for name in sorted(folder.tiles)]
    report.written = len(update.written)

    mosaics = _mosaics(folder, rasters, layout)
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
    report.mosaics = list(mosaics)
    files = sorted(set(folder.memo.files) - {*earlier, *tables} | own)
    report.memo = FolderState(
        files, {k: fit for k, fit in folder.memo.fits.items() if k == folder.identity}
    )
    notes, warnings = report.notes, report.warnings

    def tell_of_moves() -> None:
        moves = publication.warnings
        report.notes, report.warnings = [*notes, *moves], [*warnings, *moves]

    tell_of_moves()
    folder.records.write(publication, report_files(report, pictures))
    publication.commit(never_absent=folder.records.path(REPORT))
    tell_of_moves()


def _mosaics(folder: BatchFolder, rasters: _Rasters, layout: Layout) -> dict[str, bytes]:
    """A VRT for each group of tiles on one grid, under names that no file of the user's has."""
    paths = (folder.path / f"mosaic{f'-{n}' * (n > 1)}.vrt" for n in count(1))
    free = (path.name for path in paths if not os.path.lexists(path) or folder.owns(path))
    names, grids = [tile.output for tile in rasters.tiles], rasters.grids
    return {
        next(free): mosaic_xml(grids[members[0]], windows, [names[n] for n in members], layout)
        for members, windows in lattices(grids)
    }


def _holds(folder: BatchFolder, name: str, content: bytes | None) -> bool:
    return (folder.path / name).is_file() and (folder.path / name).read_bytes() == content
