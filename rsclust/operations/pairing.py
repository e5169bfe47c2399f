"""What operations that map the change between two dates share."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from datetime import date
from pathlib import PurePath
from typing import Any

from rsclust.core.errors import BrokenFileError, EmptySceneError, InputError, Note, warning
from rsclust.core.grid import Grid
from rsclust.core.wording import joint_name
from rsclust.readers.rasters import RasterSource
from rsclust.readers.source import Inputs, Source
from rsclust.readers.tiles import Search, Tile
from rsclust.report.change import ChangeReport, changed_area
from rsclust.report.viewer import Pictures
from rsclust.run.ledger import finished_rasters
from rsclust.run.operation import Files, Operation, Written
from rsclust.run.records import PAGE, REPORT, report_files
from rsclust.scenes.cubes import days_of
from rsclust.scenes.grids import covering_grid
from rsclust.scenes.load import open_scene
from rsclust.scenes.pair_tiles import band_files, paired_tiles
from rsclust.scenes.pairs import Pair, PairSource, with_paired_bands
from rsclust.scenes.request import Request, refuse_unused
from rsclust.scenes.resample import Mosaic
from rsclust.scenes.scene import Scene
from rsclust.settings.reading import Reading

OpenDate = Callable[[Reading, Sequence[Source]], Scene]


class TwoDates(Operation):
    """Its inputs are `[before, after]` and its scenes are `Pair`s.

    The map's layout carries `unchanged_tag(codes)`, by which `sample` and `assess` know it.
    """

    records: Sequence[str] = (REPORT, PAGE)

    def find(self, inputs: Any) -> list[Source]:
        before, after = map(self._side, inputs)
        parts = [part for source in (*before, *after) for part in source.parts]
        refuse_unused(self.job[Reading], parts, batch=len(parts) == 2)
        return [PairSource.of(before, after)]

    def _side(self, date: Inputs) -> Sequence[Source]:
        """A date is one argument, so a folder stands for its band files."""
        first, *others = sources = super().find(date)
        if others or type(first) is not RasterSource or not os.path.isdir(first.paths[0]):
            return sources
        return band_files(Search(True, (), finished_rasters).tiles(first.paths)) or sources

    def find_tiles(self, search: Search, paths: list[str]) -> list[Tile]:
        reading = self.job[Reading]
        find = search.everything if reading.mask_band else search.tiles
        before, after = (find([path]) for path in paths)
        if sources := [tile.source for tile in (*before, *after)]:
            refuse_unused(reading, sources, batch=True)
        gathers = self.reads_imagery and not reading.dates
        return paired_tiles(before, after, paths, gathers, bool(reading.period))

    def gather(
        self, tiles: list[Tile], named: Collection[str], earlier: Mapping[str, Grid]
    ) -> list[Tile]:
        """Each date was gathered before it was paired."""
        return tiles

    def reported(self, written: Written, pictures: Pictures) -> Files:
        report = ChangeReport(
            command=self.job.command,
            method=self.name,
            map=written.record.output,
            dates=written.scene.name,
            change=changed_area(written.summary.classes, written.summary.unchanged),
        )
        pair = written.scene
        while not isinstance(pair, Pair):  # An area of interest or a mask wraps it.
            pair = pair.parts[0]
        dates = zip(
            pictures.layers, _short_names([pair.before.name, pair.after.name]), strict=False
        )
        named = [layer._replace(source=name) for layer, name in dates]
        pictures = pictures._replace(layers=[*named, *pictures.layers[2:]])
        return report_files(report.take(written.summary), pictures)


def _short_names(paths: Sequence[str]) -> list[str]:
    """Without their folders, unless only those tell the two dates apart."""
    names = [PurePath(path).name for path in paths]
    return names if len({*names}) > 1 else ["/".join(PurePath(p).parts[-2:]) for p in paths]


def pair_in(sources: Sequence[Source]) -> PairSource:
    if not isinstance(pair := sources[0], PairSource):
        open_scene(sources, Request()).close()  # A tile without a partner says why.
        raise BrokenFileError(f"{pair.place} could not be read when tiles were paired; run again.")
    return pair


def dates_of(sources: Sequence[Source]) -> list[date]:
    return sorted({day for day in days_of([p for source in sources for p in source.parts]) if day})


def open_images(open_date: OpenDate, reading: Reading, sources: Sequence[Source]) -> Scene:
    """The `Pair` of two dates of imagery."""
    pair, notes = pair_in(sources), list[Note]()
    later = dates_of(pair.after)
    with ExitStack() as stack:
        after, tiles = stack.enter_context(_open_side(open_date, reading, pair.after)), []
        for own in ([source] for source in pair.before) if pair.is_cut else [pair.before]:
            days, asked = dates_of(own), reading.period or reading.dates or reading.composite
            # Several dates on both sides may be meant as stacks.
            is_series = days[1:] and not (asked or later[1:])
            options = reading.changed(period="all") if is_series else reading
            if options.period and days[1:] and later and days[-1] >= later[0]:
                doubt = f"The baseline reaches to {days[-1]}, and {after.name} is of {later[0]}"
                notes.append(
                    warning(
                        f"{doubt}, which hides change; give only earlier dates.",
                        "baseline-too-late",
                    )
                )
            # A tile may lie outside the area, though part of the later scene does not.
            with suppress(*[EmptySceneError] * pair.is_cut):
                tiles.append(stack.enter_context(_open_side(open_date, options, own)))
        if not tiles:
            raise EmptySceneError(f"No earlier tile has anything in the area of {after.name}.")
        name = joint_name([tile.name for tile in tiles])
        before = Mosaic(name, tiles, covering_grid(tiles)) if tiles[1:] else tiles[0]
        scene = Pair(*with_paired_bands(before, after, bool(reading.bands)), pair.is_cut)
        scene.notes += notes
        stack.pop_all()
    return scene


def _open_side(open_date: OpenDate, reading: Reading, sources: Sequence[Source]) -> Scene:
    """`--period` is for whichever side has several dates. One file may hold them."""
    try:
        return open_date(reading, sources)
    except InputError:
        if not reading.period or dates_of(sources)[1:]:
            raise
        scene = open_date(reading.changed(period=None, dates=None), sources)
        if len({band.date for band in scene.bands}) > 1:
            scene.close()
            raise
        return scene
