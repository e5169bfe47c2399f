"""What operations that map the change between two dates share."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from rsclust.readers.find import find_sources
from rsclust.readers.source import Inputs, Source
from rsclust.readers.tiles import Search, Tile
from rsclust.report.change import ChangeReport, changed_area
from rsclust.report.records import Pictures, as_json
from rsclust.run.operation import Operation, Outcome
from rsclust.run.records import PAGE, REPORT, TRANSITIONS
from rsclust.scenes.load import open_scene
from rsclust.scenes.pairs import Pair, PairSource, paired_tiles
from rsclust.scenes.request import Request, refuse_unused
from rsclust.scenes.scene import Scene
from rsclust.settings.job import Job
from rsclust.settings.reading import Reading


class TwoDates(Operation):
    """Its inputs are `[before, after]` and its scenes are `Pair`s.

    The map's layout carries `unchanged_tag(codes)`, by which `sample` and `assess` know it.
    """

    records: Sequence[str] = (REPORT, PAGE)

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.reading, self._command = job[Reading], job.command

    def open_date(self, sources: Sequence[Source]) -> Scene:
        raise NotImplementedError

    def figures(self, outcome: Outcome) -> dict[str, Any]:
        """What the method found on one pair, such as its threshold."""
        return {}

    def pictures(self, outcome: Outcome) -> Pictures | None:
        return None

    def find(self, inputs: Inputs) -> list[Source]:
        before, after = (find_sources(date, self.reads_imagery) for date in inputs)  # type: ignore[union-attr]
        refuse_unused(self.reading, [*before, *after], batch=len(before) == len(after) == 1)
        return [PairSource.of(before, after)]

    def find_tiles(self, search: Search, paths: list[str]) -> list[Tile]:
        before, after = (search.tiles([path]) for path in paths)
        if sources := [tile.source for tile in (*before, *after)]:
            refuse_unused(self.reading, sources, batch=True)
        return paired_tiles(before, after, paths)

    def open(self, sources: Sequence[Source]) -> Scene:
        if not isinstance(pair := sources[0], PairSource):
            return open_scene(sources, Request())  # A tile without a partner says so.
        with ExitStack() as stack:
            dates = [stack.enter_context(self.open_date(s)) for s in (pair.before, pair.after)]
            scene = self.pair(*dates)
            stack.pop_all()
        return scene

    def pair(self, before: Scene, after: Scene) -> Scene:
        return Pair(before, after)

    def report(self, outcome: Outcome) -> ChangeReport:
        summary, records, publication = outcome.summary, outcome.records, outcome.publication
        report = ChangeReport(
            command=self._command,
            method=self.name,
            map=outcome.name,
            dates=outcome.scene.name,
            figures=self.figures(outcome),
            change=changed_area(summary.classes, self.layout.tags),
        ).take(summary)
        publication.write(records.path(REPORT), as_json(report))
        publication.write(records.path(PAGE), report.html(self.pictures(outcome)))
        if report.transitions:
            publication.write(records.path(TRANSITIONS), report.transitions.csv())
        return report
