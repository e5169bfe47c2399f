"""`change`: choosing the method for two dates, and the transitions between two class maps."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import numpy as np

from rsclust.accuracy.matching import StatementClass
from rsclust.core.block import Block, Status
from rsclust.core.counting import Kind, kind_of
from rsclust.core.errors import (
    InputError,
    MismatchError,
    MissingInputError,
    Note,
    OptionError,
    UnclearError,
    UnsuitableError,
    warning,
)
from rsclust.core.grid import Window
from rsclust.core.legend import MapClass, unchanged_tag
from rsclust.core.objects import is_array, is_xarray
from rsclust.core.urls import address
from rsclust.fitting.opening import reading_state
from rsclust.formats.raster.class_names import NAMES_TAG
from rsclust.formats.raster.file import open_raster
from rsclust.formats.raster.gdal import gdal_environment
from rsclust.formats.raster.geotiff import OutputLayout
from rsclust.formats.vector.digests import digest
from rsclust.model.transitions import MAX_PAIRED_CLASSES, MapSeen, Pairing
from rsclust.operations.pairing import TwoDates, pair_in
from rsclust.readers.array_raster import raster_of
from rsclust.readers.arrays import class_tags
from rsclust.readers.find import find_sources, paths_of
from rsclust.readers.rasters import RasterSource
from rsclust.readers.source import Inputs, Source
from rsclust.readers.tiles import Search, Tile
from rsclust.report.batch import Summary, TileRecord
from rsclust.report.change import Transitions, balance
from rsclust.report.viewer import Layer, Pictures
from rsclust.run.ledger import finished_rasters
from rsclust.run.maps import map_seen, map_sources, maps_in, open_map, possible_tiles, survey_maps
from rsclust.run.operation import Counts, Files, Prepared, Work, Written
from rsclust.run.records import TRANSITIONS
from rsclust.run.runner import run
from rsclust.run.tally import count_values
from rsclust.scenes.cell_area import CellAreas
from rsclust.scenes.class_map import COLLAR, ClassMap, is_class_map, load_map, share_collar
from rsclust.scenes.masks import restricted
from rsclust.scenes.pairs import Pair, PairSource
from rsclust.scenes.pool import ScenePool
from rsclust.scenes.rasters import RasterScene
from rsclust.scenes.scene import Scene
from rsclust.settings.job import Job
from rsclust.settings.maps import Change
from rsclust.settings.output import Output
from rsclust.settings.reading import Reading

_PATCH = 128
_FOR_MAPS = {"aoi", "aoi_crs", "exclude", "mask", "mask_keep", "nodata", "no_fill_search"}
_ONE_DATE = "with a class only before", "with a class only after"


def change(before: Inputs, after: Inputs, job: Job) -> Any:
    dates, method, batch = [before, after], job[Change].method, bool(job[Output].out_dir)
    if batch:
        if any(len(paths_of(date)) > 1 for date in dates):
            raise OptionError("A batch takes one folder or list of tiles for each date.")
        dates = [paths_of(date)[0] for date in dates]
    else:
        job[Change].refuse("is for a batch, which needs --out-dir", "fit_by")
    with gdal_environment():
        maps = [_is_map(date, batch, guess=method is None) for date in dates]
        for date, is_map in zip(dates, maps, strict=True):
            if any(maps) and not is_map and (batch or method != "maps"):
                _require_readable(date, batch)
    if method is None and maps[0] != maps[1]:
        names = [_name(date) for date in (dates if maps[0] else dates[::-1])]
        raise MismatchError(
            f"{names[0]} is a class map and {names[1]} seems to be an image; give two "
            "maps or two images, or add --method maps if both are maps."
        )
    if method not in (None, "maps") and any(maps):
        flag, value = ("--index", "") if job[Change].index else ("--method", f" {method}")
        raise UnsuitableError(
            f"{flag}{value} is for images, and {_name(dates[maps.index(True)])} is a class map; "
            f"give two images, or two maps without {flag}."
        )
    if method == "maps" or all(maps):
        with suppress(_UnlistedCodeError):
            return run(MapChange(job, trusts_legends=True), dates)
        return run(MapChange(job, trusts_legends=False), dates)
    from rsclust.operations.change_images import ImageChange

    return run(ImageChange(job), dates)


def _require_readable(date: Inputs, batch: bool) -> None:
    """What is missing or damaged is no image either, and should say what it is."""
    if not batch:
        sources = find_sources(date)
    elif not (sources := [tile.source for tile in _tiles(date, imagery=True)]):
        raise MissingInputError(f"{_name(date)} holds no scene; check the path.")
    if isinstance(sources[0], RasterSource):
        open_raster(sources[0].paths[0]).close()


def _tiles(date: Inputs, imagery: bool) -> list[Tile]:
    return Search(imagery, (), finished_rasters).tiles(paths_of(date))


def _name(date: Inputs) -> str:
    return "The array" if is_array(date) else address(paths_of(date)[0])


def _is_map(date: Inputs, batch: bool, guess: bool) -> bool:
    """Whether a date has class names or colours or, if one may `guess`, looks like a map.
    Tiles go by the first few."""
    if is_array(date):
        pixels: Any = raster_of(date).pixels if is_xarray(date) else date
        pixels = pixels[0] if pixels.ndim == 3 and len(pixels) == 1 else pixels
        if pixels.ndim != 2 or not pixels.size:
            return False
        if NAMES_TAG in class_tags(date):
            return True
        whole = Window(0, 0, *pixels.shape)
        patches = (pixels[window.within(whole)] for window in _patches(whole))
        kinds = [_kind(map(np.asanyarray, patches))] if guess else []
    else:
        if batch:
            paths = [tile.source.paths[0] for tile in _tiles(date, imagery=False)[:3]]
        else:
            paths = possible_tiles(date)[:3]
        if any(map(is_class_map, paths)):
            return True
        kinds = [_kind_of_file(path) for path in paths if guess]
    if "unclear" in kinds and "image" not in kinds:
        raise UnclearError(
            f"{_name(date)} has no class names, and may be a class map or an image; add --method "
            f"maps (for up to {MAX_PAIRED_CLASSES} classes), irmad or log-ratio."
        )
    return "map" in kinds and "image" not in kinds


def _kind_of_file(path: str) -> Kind | None:
    with suppress(InputError), load_map(path) as raster:
        tile = raster.parts[0]
        assert isinstance(tile, RasterScene)
        # As stored, since the values need not be codes.
        blocks = (RasterScene.read_inside(tile, window) for window in _patches(tile.grid.window))
        return _kind(np.ma.array(block.pixels[0], mask=~block.valid) for block in blocks)
    return None


def _kind(patches: Iterable[np.ndarray]) -> Kind | None:
    return kind_of([np.ma.filled(p.astype(float), np.nan) for p in patches], MAX_PAIRED_CLASSES)


def _patches(whole: Window) -> list[Window]:
    """The middle of each ninth."""
    height, width = (-(-side // 3) for side in whole.shape)
    down, across = max(0, height - _PATCH) // 2, max(0, width - _PATCH) // 2
    return [
        Window(tile.top + down, tile.left + across, _PATCH, _PATCH).overlap(tile).overlap(whole)
        for tile in whole.tiles(height, width)
    ]


class _MapPair(Pair):
    """Each plane holds its map's `missing` value where that map has no class."""

    def __init__(self, before: ClassMap, after: ClassMap, is_cut: bool) -> None:
        super().__init__(before, after, is_cut)
        self.maps = before, after

    def read_inside(self, window: Window) -> Block:
        blocks = [part.read(window) for part in self.parts]
        planes = [raster.codes(block) for raster, block in zip(self.maps, blocks, strict=True)]
        missing = (blocks[0].status | blocks[1].status) > 0
        return Block(np.stack(planes), missing * np.uint8(Status.NODATA))


def _paired(maps: Sequence[MapSeen]) -> Pairing:
    """A recoded map may have clusters left that nobody named."""

    def is_raw(seen: MapSeen) -> bool:
        return any(re.fullmatch(r"cluster \d+", seen.names.get(c, "")) for c in seen.present)

    maps = [seen._replace(clusters=seen.clusters or is_raw(seen)) for seen in maps]
    return Pairing(maps[::2], maps[1::2])


def _by_legends(pair: Scene) -> list[MapSeen]:
    """The two maps without reading them, if rsclust wrote their legends and those leave no doubt."""
    if all(raster.has_own_legend for raster in maps_in(pair)):
        maps = [map_seen(raster, sorted(raster.names)) for raster in maps_in(pair)]
        with suppress(InputError):
            return [] if _paired(maps).notes else maps
    return []


class _UnlistedCodeError(Exception):
    """A map of ours was edited in a GIS, so its codes must be surveyed after all."""


def _require_listed(raster: ClassMap, codes: np.ndarray) -> None:
    listed = {*raster.names, raster.missing}
    if listed.issuperset(range(int(codes.min()), (highest := int(codes.max())) + 1)):
        return
    if {*np.flatnonzero(count_values(codes, highest + 1)).tolist()} - listed:
        raise _UnlistedCodeError


class MapChange(TwoDates):
    """All tiles share one legend, which holds every transition, whether it occurs or not."""

    name = "maps"
    reads_imagery = False
    records = (*TwoDates.records, TRANSITIONS)

    def __init__(self, job: Job, trusts_legends: bool) -> None:
        super().__init__(job)
        self._trusts_legends = trusts_legends and not job[Output].out_dir
        for_images = "threshold", "window", "magnitude", "uncalibrated", "fit_by"
        job[Change].refuse("is for images, not class maps", *for_images)
        job[Reading].refuse(
            "is for imagery, not class maps", *{*Reading.__struct_fields__} - _FOR_MAPS
        )
        self.open = partial(_open_maps, job[Reading], False, {})
        if job[Change].method is None:
            said = "Both dates are class maps, so --method maps was chosen."
            self.notes.append(Note(said, "method-chosen"))

    def find(self, inputs: Any) -> list[Source]:
        return [PairSource.of(map_sources(inputs[0], "before"), map_sources(inputs[1], "after"))]

    def prepare(self, pool: ScenePool) -> Prepared:
        listed = []
        if self._trusts_legends:
            with pool[0].open(self.open) as pair:
                listed = _by_legends(pair)
        maps, faults = (listed, {}) if listed else survey_maps(pool, self.open)
        reading, collar = self.job[Reading], False
        nodata = reading.nodata
        if len(pool) > 1 and share_collar(maps) and any(COLLAR in m.present for m in maps):
            collar, nodata = True, (*(nodata or ()), COLLAR)
            maps = [m._replace(present=[c for c in m.present if c != COLLAR]) for m in maps]
        self._pairing = pairing = _paired(maps)
        self.notes += pairing.notes
        zeros = (seen.name for seen in maps if 0 in seen.present and 0 not in seen.names)
        if nodata is None and (name := next(zeros, None)):
            doubt = f"In {name}, 0 has no name and counts as a class; --nodata 0 leaves it out."
            self.notes.append(warning(doubt, "zero-is-class"))
        legend = pairing.legend()
        layout = OutputLayout.of_map(legend, unchanged_tag(pairing.unchanged))
        identity = digest([self.name, *(entry.name for entry in legend.classes)])
        by_path = {pool[number].sources[0].place: fault for number, fault in faults.items()}
        self.open = partial(_open_maps, reading, collar, by_path)
        options = reading_state(reading, legend, nodata, pairing.lent)
        begin = partial(_transitions, pairing, layout, not listed)
        return self.prepared(begin, layout, identity, options)

    def describe(self, summary: Summary) -> None:
        count = len(classes := self._pairing.classes)
        summary.unchanged = sorted(self._pairing.unchanged)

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
            said = (
                f"{sizes[0]} have a class only before and {sizes[1]} only after; they are nodata, "
                "not change."
            )
            summary.notes.append(Note(said, "one-date-only"))
        said = (
            "These are mapped areas, in which each map's errors look like change; "
            "`rsclust sample` and `rsclust assess` estimate the true ones."
        )
        summary.notes.append(Note(said, "mapped-areas"))

    def report(self, written: Written) -> Files:
        return self.reported(written, self.drawn(written.counts["map"].pictures()))

    def drawn(self, pictures: Pictures) -> Pictures:
        """A transition's code tells the class on each date."""
        classes = [MapClass(n, c.name, c.colour) for n, c in enumerate(self._pairing.classes, 1)]
        dates = np.zeros((2, 1 << 16), np.uint16)
        dates[:, 1 : 1 + len(classes) ** 2] = 1 + np.indices([len(classes)] * 2).reshape(2, -1)
        layers = [
            Layer(title, codes.take(pictures.codes), "Classes before and after:", classes=classes)
            for title, codes in zip(("Before", "After"), dates, strict=True)
        ]
        return pictures._replace(layers=layers)


def _open_maps(
    reading: Reading, collar: bool, faults: Mapping[str, Exception], sources: Sequence[Source]
) -> Scene:
    # The legend lacks the classes of a tile that could not be surveyed.
    if fault := faults.get(sources[0].place):
        raise fault
    pair = pair_in(sources)
    with ExitStack() as stack:
        dates = pair.before, pair.after
        before, after = (stack.enter_context(open_map(reading, collar, date)) for date in dates)
        scene = restricted(_MapPair(before, after, pair.is_cut), reading)
        stack.pop_all()
    return scene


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


def _transitions(
    pairing: Pairing, layout: OutputLayout, surveyed: bool, scene: Scene, own: Scene, detailed: bool
) -> Work:
    maps, cells, dtype = maps_in(own), CellAreas(own.grid), np.dtype(layout.dtype)
    # A transition's code is the sum of a part from each date.
    parts = [
        _lookup(pairing.slots(raster.titles), step, first, np.iinfo(own.dtype).max + 1, dtype)
        for raster, step, first in zip(maps, (len(pairing.classes), 1), (0, 1), strict=True)
    ]

    def compute(window: Window, block: Block) -> tuple[list[np.ndarray], Counts]:
        """It counts the pixels and hectares that have a class on one date only."""
        if not surveyed:
            for raster, plane in zip(maps, block.pixels, strict=True):
                _require_listed(raster, plane)
        codes, sizes = parts[0](block.pixels[0]), np.zeros((2, 2))
        codes += parts[1](block.pixels[1])
        if block.status.any():
            codes *= block.valid.view(np.uint8)
            lacking, areas = block.status == Status.NODATA, cells.varying(window)
            for side, raster in enumerate(maps):
                count = np.count_nonzero(alone := lacking & (block.pixels[side] != raster.missing))
                nominal = count * (cells.nominal or 0)
                sizes[side] = count, nominal if areas is None else areas[alone].sum()
        return [codes], {"one date": sizes}

    def finish(counts: Counts, record: TileRecord) -> None:
        sizes = dict(zip(_ONE_DATE, counts["one date"].tolist(), strict=True))
        record.left_out = {reason: int(count) for reason, (count, _) in sizes.items() if count}
        record.left_out_ha = {reason: area for reason, (_, area) in sizes.items() if area > 0}
        if record.status == "empty":
            doubt = "No pixel has a class on both dates, so nothing was compared."
            record.notes.append(warning(doubt, "no-valid-pixels"))

    return Work([layout], compute, dtype.itemsize, finish)
