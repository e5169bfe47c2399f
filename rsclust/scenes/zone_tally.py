"""The size of every class in every zone, measured block by block."""

from collections import defaultdict
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from rsclust.core.block import Block, Status
from rsclust.core.grid import Window
from rsclust.core.legend import MAX_CODE
from rsclust.formats.vector.zones import Zones
from rsclust.kernels.coverage import GRAIN, covered_classes
from rsclust.scenes.blocks import Engine
from rsclust.scenes.cell_area import CellAreas
from rsclust.scenes.scene import Scene
from rsclust.scenes.zone_outlines import ZoneOutlines

UNMAPPED = MAX_CODE + 1
_VALUES = UNMAPPED + 1
_ZONES_AT_ONCE = 128
_MOST_UNSUMMED = 1 << 20
_RESULT_BYTES = 8
_RECORD = np.dtype([("key", np.int64), ("size", np.float64)])


class ZoneAreas(NamedTuple):
    """Rows in order of zone and code, as columns. `zones` are positions among all zones."""

    zones: np.ndarray
    codes: np.ndarray
    sizes: np.ndarray
    shares: np.ndarray

    def rows(self) -> Iterator[tuple[int, int, float, float]]:
        return zip(*(column.tolist() for column in self), strict=True)


class _UnderZones(Scene):
    """A scene whose blocks are not decoded where no zone lies."""

    def __init__(self, scene: Scene, outlines: ZoneOutlines) -> None:
        super().__init__(
            scene.name, scene.grid, scene.bands, scene.dtype, scene.block_shape, [scene]
        )
        self._outlines = outlines

    def read_inside(self, window: Window) -> Block:
        if len(self._outlines.near(window)[0]):
            return self.parts[0].read(window)
        return self.blank(window, Status.OUTSIDE)


class ZoneTally:
    """Sizes by zone and class, in hectares or, where those are unknown, in pixels.

    Zones times classes can outgrow memory, so each block's sizes wait in the file `spill`.
    `present` flags the codes that were met.
    """

    def __init__(self, scene: Scene, zones: Zones, spill: IO[bytes]) -> None:
        self._scene, self._spill = scene, spill
        self._pieces: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self.areas = CellAreas(scene.grid)
        self.outlines = ZoneOutlines(zones, scene.grid, self.areas)
        self.present = np.zeros(_VALUES, bool)

    def count(self, engine: Engine, confidence: Scene | None = None) -> np.ndarray | None:
        """Returns each zone's mean of any `confidence`, over its mapped ground."""
        scene = _UnderZones(self._scene, self.outlines)
        sums = np.zeros((2, len(self.outlines.unplaced)))

        def measure(window: Window, block: Block) -> tuple[np.ndarray, list[Any]]:
            return self._measure(window, block), self._weigh(window, block, confidence)

        for _, (records, weighed) in engine.map_blocks(
            "Measuring", scene, measure, result_bytes=_RESULT_BYTES
        ):
            for total, (zones, sizes) in zip(sums, weighed, strict=False):
                total[zones] += sizes
            groups, codes = np.divmod(records["key"], _VALUES)
            groups //= _ZONES_AT_ONCE
            self.present[codes] = True
            breaks = np.flatnonzero(np.diff(groups, prepend=-1, append=-1))
            offsets = (self._spill.tell() + breaks * _RECORD.itemsize).tolist()
            for group, start, end in zip(
                groups[breaks[:-1]].tolist(), offsets, offsets[1:], strict=False
            ):
                self._pieces[group].append((start, end - start))
            self._spill.write(records.tobytes())
        means = sums[1] / np.where(sums[0] > 0, sums[0], np.nan)
        return means.round(6) if confidence else None

    def _weigh(self, window: Window, block: Block, layer: Scene | None) -> list[Any]:
        """Zones with their ground that has a class and a value, and then with its summed values."""
        if not (layer and len((near := self.outlines.near(window))[0])):
            return []
        (zones, chains, breaks), (values, status) = near, layer.read(window)
        gaps, cells = ((status | block.status) > 0).astype(np.uint16), self.areas.varying(window)
        running, found = np.zeros((window.height, window.width + 1)), []
        for weights in (cells, values[0] if cells is None else values[0] * cells):
            if weights is not None:
                np.cumsum(weights, axis=1, dtype=float, out=running[:, 1:])
            areas = np.empty((0, 0)) if weights is None else running
            counts, codes, sizes = covered_classes(
                gaps, 2, areas, window.top, window.left, self.outlines.points, chains, breaks
            )
            found.append((np.repeat(zones, counts)[codes == 0], sizes[codes == 0]))
        return found

    def _measure(self, window: Window, block: Block) -> np.ndarray:
        zones, chains, breaks = self.outlines.near(window)
        if not len(zones):
            return np.empty(0, _RECORD)
        codes = block.pixels[0].astype(np.uint16)
        np.copyto(codes, UNMAPPED, where=block.status > 0)
        running, smallest = np.empty((0, 0)), 1.0
        if (cells := self.areas.varying(window)) is not None:
            running, smallest = np.zeros((window.height, window.width + 1)), cells.min()
            np.cumsum(cells, axis=1, out=running[:, 1:])
        counts, found, sizes = covered_classes(
            codes, _VALUES, running, window.top, window.left, self.outlines.points, chains, breaks
        )
        records = np.empty(len(found), _RECORD)
        records["key"], records["size"] = np.repeat(zones, counts) * _VALUES + found, sizes
        # A class that an outline only touches is left with no more than rounding errors.
        return records[sizes > 4 * GRAIN * smallest]

    def tables(self) -> Iterator[ZoneAreas]:
        """The rows of all zones in order, some zones at a time. Every zone has a row."""
        wholes = self.outlines.overhanging
        for first in range(0, len(wholes), _ZONES_AT_ONCE):
            whole = wholes[first : first + _ZONES_AT_ONCE]
            rests = np.zeros(len(whole), _RECORD)
            rests["key"] = (first + np.arange(len(whole))) * _VALUES + UNMAPPED
            records = self._gathered(first // _ZONES_AT_ONCE, rests)
            zones, codes = np.divmod(records["key"], _VALUES)
            sizes, rest = records["size"] * (self.areas.nominal or 1), codes == UNMAPPED
            outside = whole - np.bincount(zones - first, sizes)
            sizes[rest] += np.where(outside > 1e-7 * whole, outside, 0)
            totals = np.bincount(zones - first, sizes)[zones - first]
            kept = (sizes > 0) | (totals == 0)
            with np.errstate(invalid="ignore"):
                shares = sizes[kept] / totals[kept]
            yield ZoneAreas(zones[kept], codes[kept], rounded(sizes[kept]), rounded(shares))

    def _gathered(self, group: int, start: np.ndarray) -> np.ndarray:
        waiting, count = [start], 0
        for offset, length in self._pieces[group]:
            self._spill.seek(offset)
            waiting.append(np.frombuffer(self._spill.read(length), _RECORD))
            if (count := count + len(waiting[-1])) > _MOST_UNSUMMED:
                waiting, count = [_summed(waiting)], 0
        return _summed(waiting)


def _summed(parts: list[np.ndarray]) -> np.ndarray:
    records = np.concatenate(parts)
    keys, positions = np.unique(records["key"], return_inverse=True)
    summed = np.empty(len(keys), _RECORD)
    summed["key"], summed["size"] = keys, np.bincount(positions, records["size"])
    return summed


def rounded(values: np.ndarray) -> np.ndarray:
    """To ten significant digits, which hides the order in which blocks were added."""
    digits = np.floor(np.log10(np.where(values > 0, values, 1)))
    scale = 10 ** np.clip(9 - digits, 0, 22)
    return np.rint(values * scale) / scale
