"""The sieve for large sizes and areas, in two passes over the same cells.

The first gathers the regions that no cell can settle alone into one graph, and settles them there.
The second paints. Tiles that touch are sieved as one map, as a region may cross any number of them.
"""

import math
import threading
import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rsclust.core.block import Block
from rsclust.core.errors import BrokenFileError, Note, OptionError, warning
from rsclust.core.grid import Grid, Window, WindowIndex
from rsclust.formats.vector.digests import digest
from rsclust.kernels.regions import Graph, SievedCell, sieve_cell, sieve_graph
from rsclust.operations.sieve_small import MOST_PIXELS, SPECK, Cells, sieved
from rsclust.readers.source import Source
from rsclust.scenes.blocks import Engine
from rsclust.scenes.cell_area import CellAreas
from rsclust.scenes.class_map import ClassMap
from rsclust.scenes.grids import lattices
from rsclust.scenes.neighbours import neighbours_of
from rsclust.scenes.pool import Opener, ScenePool
from rsclust.scenes.scene import Scene
from rsclust.settings.maps import Smoothing

ReadMap = Callable[[ClassMap, Scene, Window], np.ndarray]
Key = tuple[str, ...]


class _Group(NamedTuple):
    """Maps that are sieved as one. The small sieve first takes the regions under `first` pixels.

    `smallest` is in pixels or, `by_area`, in hectares.
    """

    sources: list[Source]
    first: int
    smallest: float
    by_area: bool
    node_classes: dict[Window, np.ndarray]


class LargeSieve:
    """It pickles without its open map, which a worker opens again."""

    def __init__(
        self, settings: Smoothing, pool: ScenePool, opener: Opener, unreadable: set[int]
    ) -> None:
        self._opener = opener
        self._connectivity, self._lock = settings.connectivity, threading.Lock()
        self._groups: list[_Group] = []
        self._places: dict[Key, tuple[int, Window]] = {}
        self._last: tuple[int, _OpenGroup] | None = None
        self.warnings: list[Note] = []
        readable = dict.fromkeys(n for n in range(len(pool)) if n not in unreadable)
        found = pool.visit("Surveying", opener, _described, readable)
        tiles = {number: tile for number, tile in found if isinstance(tile, tuple)}
        grids = [tiles[n][1] if n in tiles else None for n in range(len(pool))]
        overlap = False
        for members in _touching(grids, settings.majority or 1):
            sources = [source for member in members for source in pool[member].sources]
            with opener(sources) as whole:
                self._groups.append(_Group(sources, *_sizes(settings, whole), {}))
                placed = lattices([whole.grid, *(grids[member] for member in members)])
                windows = placed[0].windows[1:] if len(members) > 1 else [whole.grid.window]
            for member, window in zip(members, windows, strict=True):
                self._places[tiles[member][0]] = len(self._groups) - 1, window
            index = WindowIndex(windows)
            overlap |= any(len(index.touching(window)) > 1 for window in windows)
        if overlap:
            doubt = "Some maps overlap. There, all take their sieved classes from the first"
            self.warnings.append(
                warning(f"{doubt}; if they should differ, smooth them apart.", "tiles-overlap")
            )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last": None, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def small_size(self) -> int | None:
        """The pixels of a small sieve that does the same on every map, if there is one."""
        sizes = {g.first if g.smallest == g.first and not g.by_area else None for g in self._groups}
        return sizes.pop() if len(sizes) == 1 else None

    def solve(self, read: ReadMap, engine: Engine) -> str:
        """The first pass. Returns a digest that changes when any tile's result may."""
        self._read, states = read, list[object]()
        for number, group in enumerate(self._groups):
            group.node_classes.update(self._opened(number).solve(engine))
            states += (source.fingerprint() for source in group.sources)
            states += (zlib.crc32(classes.data) for classes in group.node_classes.values())
        return digest(states)

    def codes(self, raster: ClassMap, window: Window, block: Block) -> np.ndarray:
        if not block.valid.any():
            return raster.codes(block)
        if (key := _key(raster)) not in self._places:
            raise BrokenFileError(f"{raster.name} could not be read through; check the file.")
        number, place = self._places[key]
        codes = self._opened(number).painted.read(window.moved(place.top, place.left))
        return np.where(block.valid, codes, raster.dtype.type(raster.missing)).astype(raster.dtype)

    def _opened(self, number: int) -> "_OpenGroup":
        with self._lock:
            if not self._last or self._last[0] != number:
                group = self._groups[number]
                whole = self._opener(group.sources)
                assert isinstance(whole, ClassMap)
                self._last = number, _OpenGroup(group, whole, self._read, self._connectivity)
            return self._last[1]


class _OpenGroup:
    def __init__(self, group: _Group, whole: ClassMap, read: ReadMap, connectivity: int) -> None:
        weakref.finalize(self, whole.close)
        window, areas = whole.grid.window, CellAreas(whole.grid)
        source = partial(read, whole, whole)
        codes = sieved(source, window, whole.dtype, whole.missing, group.first, connectivity)

        def sieved_cell(cell: Window) -> SievedCell:
            sizes = areas.varying(cell) if group.by_area else None
            return sieve_cell(codes(cell), sizes, whole.missing, group.smallest, connectivity)

        self.painted = Cells(
            window, whole.dtype, lambda cell: sieved_cell(cell).painted(group.node_classes[cell])
        )
        self._whole, self._dtype, self._sieved_cell = window, whole.dtype, sieved_cell
        self._smallest, self._slack = group.smallest, connectivity // 8

    def _unsettled(self, cell: Window) -> tuple[Graph, list[np.ndarray]]:
        """A cell's graph, and the nodes along its top, bottom, left and right."""
        found, across = self._sieved_cell(cell), np.arange(cell.width)
        down = np.arange(cell.height) * cell.width
        sides = across, across + down[-1], down, down + across[-1]
        return found.graph, [found.nodes_at(side) for side in sides]

    def solve(self, engine: Engine) -> dict[Window, np.ndarray]:
        """The final classes of each cell's nodes."""
        cells, graphs, firsts = self.painted.touching(self._whole), [], [0]
        above, tops, bottoms = np.zeros((3, self._whole.width), np.uint32)
        before, seams = above[:0], list[tuple[np.ndarray, np.ndarray]]()
        found = engine.track("Sieving", engine.map(self._unsettled, cells), len(cells))
        for cell, (graph, sides) in zip(cells, found, strict=True):
            top, bottom, left, right = (np.where(side, side + firsts[-1], 0) for side in sides)
            graphs.append(graph._replace(pairs=graph.pairs + firsts[-1]))
            firsts.append(firsts[-1] + len(graph.classes))
            seams += [_seam(before, left, self._slack)] if cell.left else []
            before, columns = right, slice(cell.left, cell.right)
            tops[columns], bottoms[columns] = top, bottom
            if cell.right == self._whole.width:
                seams.append(_seam(above, tops, self._slack))
                above[:] = bottoms
        graphs += (Graph(graph.classes[:0], graph.sizes[:0], *seam) for seam in seams)
        graph = Graph(*map(np.concatenate, zip(*graphs, strict=True)))
        classes = sieve_graph(graph, self._smallest).astype(self._dtype)
        return dict(zip(cells, np.split(classes, firsts[1:-1]), strict=True))


def _seam(ones: np.ndarray, others: np.ndarray, slack: int) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of nodes that touch across two adjacent lines of pixels, and how often."""
    padded, ones = np.pad(others, slack), ones.astype(np.uint64) << 32
    keys = np.concatenate([ones | padded[n : n + len(ones)] for n in range(2 * slack + 1)])
    keys, lengths = np.unique(keys, return_counts=True)
    pairs = keys.view(np.uint32).reshape(-1, 2)
    return pairs[pairs.all(axis=1)], lengths[pairs.all(axis=1)]


def _sizes(settings: Smoothing, whole: Scene) -> tuple[int, float, bool]:
    """A group's `first`, `smallest` and `by_area`."""
    if (hectares := settings.sieve_hectares) is None:
        return SPECK, float(settings.sieve or 0), False
    if not (areas := CellAreas(whole.grid)).known:
        raise OptionError(
            f"{whole.name} has no CRS or lies partly off the Earth, so the area of its pixels is "
            "unknown; give --sieve in pixels."
        )
    # Rounding must not sieve a region of exactly the given area.
    most, fewest = (math.ceil(hectares / area * (1 - 1e-9)) for area in areas.extremes)
    first = fewest if most <= MOST_PIXELS else min(fewest, SPECK)
    return first, float(most) if most == fewest else hectares, most != fewest


def _key(raster: Scene) -> Key:
    return raster.name, *raster.files()


def _described(raster: Scene, _: None, engine: Engine) -> tuple[Key, Grid]:
    return _key(raster), raster.grid


def _touching(grids: Sequence[Grid | None], reach: int) -> Iterator[list[int]]:
    """The groups of tiles that are linked by lying within `reach` of each other.

    A tile within another's extent, such as a second date, stands alone.
    """
    near, left = neighbours_of(grids, reach), {n for n, grid in enumerate(grids) if grid}
    for members, windows in lattices(grids):
        index = WindowIndex(windows)
        for member, own in zip(members, windows, strict=True):
            if sum(windows[n].overlap(own) == own for n in index.touching(own)) > 1:
                left.remove(member)
                yield [member]
    for start in sorted(left):
        if start in left:
            left.remove(start)
            group = [start]
            for member in group:
                group += (linked := left.intersection(n for n, _ in near.get(member, ())))
                left -= linked
            yield sorted(group)
