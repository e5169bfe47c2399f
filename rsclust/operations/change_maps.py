"""`change` on two class maps: which class each pixel went from, and to."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from rsclust.accuracy.statement import StatementClass
from rsclust.core.block import Block, Status
from rsclust.core.change import unchanged_tag
from rsclust.core.errors import Caution, EmptySceneError, InputError
from rsclust.core.grid import Window
from rsclust.fitting.opening import reading_state
from rsclust.formats.raster.geotiff import Layout
from rsclust.formats.vector.digests import digest
from rsclust.model.transitions import MAX_PAIRED_CLASSES, MapSeen, Pairing, too_many_classes
from rsclust.operations.pairing import TwoDates
from rsclust.readers.source import Source
from rsclust.report.batch import Summary, TileRecord
from rsclust.report.change import Transitions, balance
from rsclust.report.records import Pictures
from rsclust.run.operation import Outcome, Work
from rsclust.run.records import TRANSITIONS
from rsclust.run.tally import mark_seen
from rsclust.run.thumbnail import Thumbnail
from rsclust.scenes.blocks import Engine
from rsclust.scenes.cell_area import CellAreas
from rsclust.scenes.class_map import MODEL_TAG, ClassRaster
from rsclust.scenes.clip import restricted
from rsclust.scenes.map_fill import COLLAR
from rsclust.scenes.pairs import Pair
from rsclust.scenes.pool import ScenePool
from rsclust.scenes.scene import Scene
from rsclust.settings.job import Job
from rsclust.settings.reading import Reading

_FOR_MAPS = {"aoi", "aoi_crs", "mask", "mask_keep", "nodata", "no_fill_search"}
_ONE_DATE = "with a class only before", "with a class only after"


class _MapPair(Pair):
    """Each plane holds its map's `missing` value where that map has no class."""

    def __init__(self, before: ClassRaster, after: ClassRaster) -> None:
        super().__init__(before, after)
        self.maps = before, after

    def read_inside(self, window: Window) -> Block:
        blocks = [part.read(window) for part in self.parts]
        planes = [raster.codes(block) for raster, block in zip(self.maps, blocks, strict=True)]
        missing = (blocks[0].status | blocks[1].status) > 0
        return Block(np.stack(planes), missing * np.uint8(Status.NODATA))


def _maps_of(scene: Scene) -> tuple[ClassRaster, ClassRaster]:
    return scene.maps if isinstance(scene, _MapPair) else _maps_of(scene.parts[0])


def _names(raster: ClassRaster) -> dict[int, str]:
    return {
        code: name for code, name in raster.names.items() if name.strip() not in ("", str(code))
    }


def _seen(raster: ClassRaster, present: Sequence[int]) -> MapSeen:
    names = _names(raster)
    # A recoded map may have clusters left that nobody named.
    raw = any(re.fullmatch(r"cluster \d+", names.get(code, "")) for code in present)
    colours = {code: raster.colour(code) for code in (*present, *names)}
    model, clusters = raster.tags.get(MODEL_TAG), raster.holds_clusters or raw
    return MapSeen(raster.name, present, names, colours, model, clusters)


class LegendMisledError(Exception):
    """The maps do not hold what their legends list, so they must be read to learn their classes."""


def _by_legends(scene: Scene) -> Pairing | None:
    """The pairing, if the legends leave nothing to doubt."""
    before, after = (_seen(raster, sorted(_names(raster))) for raster in _maps_of(scene))
    with suppress(InputError):
        if before.names and after.names and not (pairing := Pairing([before], [after])).notes:
            return pairing
    return None


class _Survey(NamedTuple):
    dates: list[MapSeen]
    has_collar: bool


def _survey(scene: Scene, item: None, engine: Engine) -> _Survey:
    maps, seen = _maps_of(scene), np.zeros((2, np.iinfo(scene.dtype).max + 1), bool)

    def look(window: Window, block: Block) -> None:
        inside = None if block.status.max() < Status.MASKED else block.status < Status.MASKED
        for raster, flags, codes in zip(maps, seen, block.pixels, strict=True):
            if (shown := codes if inside is None else codes[inside]).size:
                mark_seen(flags, shown)
            if np.count_nonzero(flags) > MAX_PAIRED_CLASSES + 1:
                raise too_many_classes(raster.name)

    list(engine.map_blocks("Reading", scene, look))
    dates = []
    for raster, flags in zip(maps, seen, strict=True):
        present = [code for code in np.flatnonzero(flags).tolist() if code != raster.missing]
        if not present:
            raise EmptySceneError(f"{raster.name} has no class here; check the maps and --aoi.")
        dates.append(_seen(raster, present))
    return _Survey(dates, any(COLLAR in raster.fills for raster in maps))


class MapChange(TwoDates):
    """All tiles share one legend, which holds every transition, whether it occurs or not."""

    name = "maps"
    reads_imagery = False
    records = (*TwoDates.records, TRANSITIONS)

    def __init__(self, job: Job, trust_legends: bool) -> None:
        super().__init__(job)
        self._trusting = trust_legends
        unused = set(Reading.__struct_fields__) - _FOR_MAPS
        self.reading.refuse("is for imagery, not class maps", *unused)
        self._nodata = self.reading.nodata
        self._faults: dict[str, Exception] = {}

    def open(self, sources: Sequence[Source]) -> Scene:
        # The legend lacks the classes of a tile that could not be surveyed.
        if fault := self._faults.get(sources[0].place):
            raise fault
        return super().open(sources)

    def open_date(self, sources: Sequence[Source]) -> Scene:
        if len(sources) > 1:
            raise InputError("Each date is one map; give two folders of tiles to --out-dir.")
        return ClassRaster(sources[0].paths[0], self._nodata, not self.reading.no_fill_search)

    def pair(self, before: Scene, after: Scene) -> Scene:
        assert isinstance(before, ClassRaster) and isinstance(after, ClassRaster)
        return restricted(_MapPair(before, after), self.reading)

    def prepare(self, scenes: ScenePool) -> None:
        listed = None
        if self._trusting:
            with scenes[0].open(self.open) as scene:
                listed = _by_legends(scene)
        self._trusting, self._pairing = bool(listed), listed or self._surveyed(scenes)
        legend = self._pairing.legend()
        self.layout = Layout.of_map(legend, unchanged_tag(self._pairing.unchanged))
        self.identity = digest([self.name, *(entry.name for entry in legend.classes)])
        self.options = reading_state(self.reading, legend, self._nodata, self._pairing.lent)

    def _surveyed(self, scenes: ScenePool) -> Pairing:
        surveys, faults = [], {}
        every = dict.fromkeys(range(len(scenes)))
        for number, answer in scenes.visit("Reading", self.open, _survey, every):
            if isinstance(answer, Exception):
                faults[scenes[number].sources[0].place] = answer
            else:
                surveys.append(answer)
        if not surveys:
            raise next(iter(faults.values()))
        maps = [seen for survey in surveys for seen in survey.dates]
        strays = any(COLLAR in seen.present and COLLAR not in seen.names for seen in maps)
        if strays and len(scenes) > 1 and any(survey.has_collar for survey in surveys):
            # A tile may hold too little of the collar to show that it is one.
            self._nodata = (*(self._nodata or ()), COLLAR)
            maps = [m._replace(present=[c for c in m.present if c != COLLAR]) for m in maps]
        self._faults, pairing = faults, Pairing(maps[::2], maps[1::2])
        self.notes += pairing.notes
        zeros = (seen.name for seen in maps if 0 in seen.present and 0 not in seen.names)
        if self._nodata is None and (name := next(zeros, None)):
            doubt = f"In {name}, 0 has no name and counts as a class; --nodata 0 leaves it out."
            self.notes.append(Caution(doubt))
        return pairing

    def begin(self, scene: Scene, own: Scene, detailed: bool) -> Work:
        work = _CheckedTransitions if self._trusting else _Transitions
        return work(own, self._pairing, self.layout, detailed)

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
    places: Mapping[int, int], step: int, first: int, size: int, dtype: np.dtype
) -> Callable[[np.ndarray], np.ndarray]:
    """Turns each code below `size` into `first` plus `step` times its place."""
    if len(shifts := {place - code for code, place in places.items()}) == 1:
        # Sums are ten times as fast as a table. They wrap around, and so end up in range.
        start = np.array(first + step * shifts.pop()).astype(dtype)
        return lambda codes: codes.astype(dtype, copy=False) * step + start
    table = np.zeros(size, dtype)
    for code in (code for code in places if code < size):
        table[code] = first + step * places[code]
    return table.take


class _Transitions(Work):
    def __init__(self, scene: Scene, pairing: Pairing, layout: Layout, detailed: bool) -> None:
        assert layout.legend
        self.layouts, self.pixel_bytes = [layout], np.dtype(layout.dtype).itemsize
        self._maps, self._pairing, self._areas = _maps_of(scene), pairing, CellAreas(scene.grid)
        self._picture = Thumbnail.of_map(scene.grid, layout.legend.nodata) if detailed else None
        # A transition's code is the sum of a part from each date.
        self._size, self._parts = np.iinfo(scene.dtype).max + 1, []
        for raster, step, first in zip(self._maps, (len(pairing.classes), 1), (0, 1), strict=True):
            places = pairing.places(_names(raster))
            self._parts.append(_lookup(places, step, first, self._size, np.dtype(layout.dtype)))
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
        notes = [*record.notes, *(note for raster in self._maps for note in raster.notes)]
        if record.status == "empty":
            notes.append(Caution("No pixel has a class on both dates, so nothing was compared."))
        record.notes = list(dict.fromkeys(notes))
        record.warnings = [str(note) for note in record.notes if isinstance(note, Caution)]

    def pictures(self) -> Pictures:
        assert self._picture
        classes, codes = self._pairing.classes, self._picture.codes
        colours = [(255, 255, 255), *(entry.rgb for entry in classes for _ in classes)]
        before = np.array(colours, np.uint8).take(codes, axis=0)
        return self._picture.pictures("Classes before")._replace(imagery=before)


class _CheckedTransitions(_Transitions):
    """For a pairing from legends alone: even one of our maps may have been edited in a GIS."""

    def compute(self, window: Window, block: Block) -> list[np.ndarray]:
        for raster, codes in zip(self._maps, block.pixels, strict=True):
            seen = np.zeros(self._size, bool)
            seen[[code for code in (*_names(raster), raster.missing) if code < len(seen)]] = True
            listed = np.count_nonzero(seen)
            mark_seen(seen, codes)
            if np.count_nonzero(seen) > listed:
                raise LegendMisledError
        return super().compute(window, block)

    def finish(self, record: TileRecord) -> None:
        if record.status == "empty":
            raise LegendMisledError
        super().finish(record)
