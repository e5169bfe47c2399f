"""What operations that map the change between two dates share."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from rsclust.readers.find import find_sources
from rsclust.readers.source import Source
from rsclust.readers.tiles import Search, Tile
from rsclust.report.change import ChangeReport, changed_area
from rsclust.report.maps import Pictures
from rsclust.run.operation import Files, Operation, Written
from rsclust.run.records import PAGE, REPORT, report_files
from rsclust.scenes.load import open_scene
from rsclust.scenes.pairs import PairSource, paired_tiles
from rsclust.scenes.pool import Opener
from rsclust.scenes.request import Request, refuse_unused
from rsclust.scenes.scene import Scene
from rsclust.settings.reading import Reading


class TwoDates(Operation):
    """Its inputs are `[before, after]` and its scenes are `Pair`s.

    The map's layout carries `unchanged_tag(codes)`, by which `sample` and `assess` know it.
    """

    records: Sequence[str] = (REPORT, PAGE)

    def find(self, inputs: Any) -> list[Source]:
        before, after = (find_sources(date, self.reads_imagery) for date in inputs)
        refuse_unused(self.job[Reading], [*before, *after], batch=len(before) == len(after) == 1)
        return [PairSource.of(before, after)]

    def find_tiles(self, search: Search, paths: list[str]) -> list[Tile]:
        before, after = (search.tiles([path]) for path in paths)
        if sources := [tile.source for tile in (*before, *after)]:
            refuse_unused(self.job[Reading], sources, batch=True)
        return paired_tiles(before, after, paths)

    def reported(self, written: Written, pictures: Pictures) -> Files:
        report = ChangeReport(
            command=self.job.command,
            method=self.name,
            map=written.record.output,
            dates=written.scene.name,
            change=changed_area(written.summary.classes, written.prepared.layout.tags),
        )
        return report_files(report.take(written.summary), pictures)


def open_pair(open_date: Opener, join: Callable[..., Scene], sources: Sequence[Source]) -> Scene:
    if not isinstance(pair := sources[0], PairSource):
        return open_scene(sources, Request())  # A tile without a partner says so.
    with ExitStack() as stack:
        scene = join(*(stack.enter_context(open_date(s)) for s in (pair.before, pair.after)))
        stack.pop_all()
    return scene
