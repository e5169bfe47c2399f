"""`change` on two class maps: which class each pixel went from, and to."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from rsclust.accuracy.statement import StatementClass
from rsclust.core.block import Block, Status
from rsclust.core.change import unchanged_tag
from rsclust.core.errors import Caution
from rsclust.core.grid import Window
from rsclust.fitting.opening import reading_state
from rsclust.formats.raster.geotiff import Layout
from rsclust.formats.vector.digests import digest
from rsclust.model.transitions import MapSeen, Pairing
from rsclust.operations.pairing import TwoDates
from rsclust.readers.source import Source
from rsclust.report.batch import Summary, TileRecord
from rsclust.report.change import Transitions, balance
from rsclust.report.records import Pictures
from rsclust.run.maps import map_sources, maps_in, survey_maps
from rsclust.run.operation import Outcome, Work
from rsclust.run.records import TRANSITIONS
from rsclust.run.thumbnail import Thumbnail
from rsclust.scenes.cell_area import CellAreas
from rsclust.scenes.class_map import COLLAR, ClassMap, load_map, share_collar
from rsclust.scenes.clip import restricted
from rsclust.scenes.pairs import Pair, PairSource
from rsclust.scenes.pool import ScenePool
from rsclust.scenes.scene import Scene
from rsclust.settings.job import Job
from rsclust.settings.reading import Reading

_FOR_MAPS = {"aoi", "aoi_crs", "mask", "mask_keep", "nodata", "no_fill_search"}
_ONE_DATE = "with a class only before", "with a class only after"


class _MapPair(Pair):
    """Each plane holds its map's `missing` value where that map has no class."""

    def __init__(self, before: ClassMap, after: ClassMap) -> None:
        super().__init__(before, after)
        self.maps = before, after

    def read_inside(self, window: Window) -> Block:
        blocks = [part.read(window) for part in self.parts]
        planes = [raster.codes(block) for raster, block in zip(self.maps, blocks, strict=True)]
        missing = (blocks[0].status | blocks[1].status) > 0
        return Block(np.stack(planes), missing * np.uint8(Status.NODATA))


def _has_raw_clusters(seen: MapSeen) -> bool:
    """A recoded map may have clusters left that nobody named."""
    return any(re.fullmatch(r"cluster \d+", seen.names.get(code, "")) for code in seen.present)


class MapChange(TwoDates):
    """All tiles share one legend, which holds every transition, whether it occurs or not."""

    name = "maps"
    reads_imagery = False
    records = (*TwoDates.records, TRANSITIONS)

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        unused = set(Reading.__struct_fields__) - _FOR_MAPS
        self.reading.refuse("is for imagery, not class maps", *unused)
        self._collar = False
        self._faults: dict[str, Exception] = {}

    def open(self, sources: Sequence[Source]) -> Scene:
        # The legend lacks the classes of a tile that could not be surveyed.
        if fault := self._faults.get(sources[0].place):
            raise fault
        return super().open(sources)

    def open_date(self, sources: Sequence[Source]) -> Scene:
        return load_map([source.paths[0] for source in sources], self.reading, self._collar)

    def find(self, inputs: Any) -> list[Source]:
        return [PairSource.of(*map(map_sources, inputs, ("before", "after")))]

    def pair(self, before: Scene, after: Scene) -> Scene:
        assert isinstance(before, ClassMap) and isinstance(after, ClassMap)
        return restricted(_MapPair(before, after), self.reading)

    def prepare(self, scenes: ScenePool) -> None:
        maps, faults = survey_maps(scenes, self.open)
        self._faults = {scenes[number].sources[0].place: fault for number, fault in faults.items()}
        nodata = self.reading.nodata
        if len(scenes) > 1 and share_collar(maps) and any(COLLAR in m.present for m in maps):
            self._collar, nodata = True, (*(nodata or ()), COLLAR)
            maps = [m._replace(present=[c for c in m.present if c != COLLAR]) for m in maps]
        maps = [seen._replace(clusters=True) if _has_raw_clusters(seen) else seen for seen in maps]
        self._pairing = pairing = Pairing(maps[::2], maps[1::2])
        self.notes += pairing.notes
        zeros = (seen.name for seen in maps if 0 in seen.present and 0 not in seen.names)
        if nodata is None and (name := next(zeros, None)):
            doubt = f"In {name}, 0 has no name and counts as a class; --nodata 0 leaves it out."
            self.notes.append(Caution(doubt))
        legend = pairing.legend()
        self.layout = Layout.of_map(legend, unchanged_tag(pairing.unchanged))
        self.identity = digest([self.name, *(entry.name for entry in legend.classes)])
        self.options = reading_state(self.reading, legend, nodata, pairing.lent)

    def begin(self, scene: Scene, own: Scene, detailed: bool) -> Work:
        return _Transitions(own, self._pairing, self.layout, detailed)

    def describe(self, summary: Summary) -> None:
        count = len(classes := self._pairing.classes)

        def matrix(field: str) -> np.ndarray:
            return np.reshape([getattr(entry, field) for entry in summary.classes], (count, count))

        summary.transitions = found = Transitions(
            classes=[StatementClass(entry.code, entry.name) for entry in classes],
            hectares=None,
            pixels=matrix("pixels").tolist(),
            codes=matrix("code").tolist(),
        )
        if summary.classes[0].area_ha is not None:
            totals = balance(hectares := matrix("area_ha"))
            found.hectares, found.net_ha = hectares.tolist(), totals["net"].tolist()
            found.gain_ha, found.loss_ha = totals["gain"].tolist(), totals["loss"].tolist()
        if summary.left_out:
            sizes = [
                f"{summary.left_out_ha.get(reason, 0):,.2f} ha"
                if found.hectares
                else f"{summary.left_out.get(reason, 0):,} pixels"
                for reason in _ONE_DATE
            ]
            summary.notes.append(
                f"{sizes[0]} have a class only before and {sizes[1]} only after; they are nodata, "
                "not change."
            )
        summary.notes.append(
            "These are mapped areas, in which each map's errors look like change; "
            "`rsclust sample` and `rsclust assess` estimate the true ones."
        )

    def pictures(self, outcome: Outcome) -> Pictures:
        assert isinstance(outcome.work, _Transitions)
        return outcome.work.pictures()


def _lookup(
    positions: Mapping[int, int], step: int, first: int, size: int, dtype: np.dtype
) -> Callable[[np.ndarray], np.ndarray]:
    """Turns each code below `size` into `first` plus `step` times its position."""
    if len(shifts := {position - code for code, position in positions.items()}) == 1:
        # Sums are ten times as fast as a table. They wrap around, and so end up in range.
        start = np.array(first + step * shifts.pop()).astype(dtype)
        return lambda codes: codes.astype(dtype, copy=False) * step + start
    table = np.zeros(size, dtype)
    for code in (code for code in positions if code < size):
        table[code] = first + step * positions[code]
    return table.take


class _Transitions(Work):
    def __init__(self, scene: Scene, pairing: Pairing, layout: Layout, detailed: bool) -> None:
        assert layout.legend
        self.layouts, self.pixel_bytes = [layout], np.dtype(layout.dtype).itemsize
        self._maps, self._pairing, self._areas = maps_in(scene), pairing, CellAreas(scene.grid)
        self._picture = Thumbnail.of_map(scene.grid, layout.legend.nodata) if detailed else None
        # A transition's code is the sum of a part from each date.
        size, self._parts = np.iinfo(scene.dtype).max + 1, []
        for raster, step, first in zip(self._maps, (len(pairing.classes), 1), (0, 1), strict=True):
            positions = pairing.places(raster.titles)
            self._parts.append(_lookup(positions, step, first, size, np.dtype(layout.dtype)))
        self._alone: dict[Window, np.ndarray] = {}

    def compute(self, window: Window, block: Block) -> list[np.ndarray]:
        before, after = block.pixels
        codes = self._parts[0](before)
        codes += self._parts[1](after)
        if block.status.any():
            codes *= block.valid.view(np.uint8)
            self._count_alone(window, block)
        if self._picture:
            self._picture.add_codes(window, codes)
        return [codes]

    def _count_alone(self, window: Window, block: Block) -> None:
        """The pixels and hectares that have a class on one date only."""
        lacking, areas = block.status == Status.NODATA, self._areas.varying(window)
        self._alone[window] = sizes = np.zeros((2, 2))
        for side, (raster, codes) in enumerate(zip(self._maps, block.pixels, strict=True)):
            count = np.count_nonzero(alone := lacking & (codes != raster.missing))
            nominal = count * (self._areas.nominal or 0)
            sizes[side] = count, nominal if areas is None else areas[alone].sum()

    def finish(self, record: TileRecord) -> None:
        sizes = sum((self._alone[window] for window in sorted(self._alone)), np.zeros((2, 2)))
        record.left_out = dict(+Counter(dict(zip(_ONE_DATE, map(int, sizes[:, 0]), strict=True))))
        record.left_out_ha = dict(+Counter(dict(zip(_ONE_DATE, sizes[:, 1].tolist(), strict=True))))
        if record.status == "empty":
            doubt = "No pixel has a class on both dates, so nothing was compared."
            record.notes.append(Caution(doubt))
            record.warnings.append(doubt)
        record.notes = list(dict.fromkeys(record.notes))

    def pictures(self) -> Pictures:
        assert self._picture
        classes, codes = self._pairing.classes, self._picture.codes
        colours = [(255, 255, 255), *(entry.rgb for entry in classes for _ in classes)]
        before = np.array(colours, np.uint8).take(codes, axis=0)
        return self._picture.pictures("Classes before")._replace(imagery=before)
