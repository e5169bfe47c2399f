"""Tiles that touch or overlap: finding them, borrowing halos, and sharing out their ground."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from rsclust.core.block import Block, Status, flag
from rsclust.core.errors import InputError
from rsclust.core.grid import Grid, Window, WindowIndex
from rsclust.formats.crs import reproject, to_ground
from rsclust.scenes.class_map import ClassMap, load_map
from rsclust.scenes.grids import footprint, lattices
from rsclust.scenes.resample import Physical, on_grid
from rsclust.scenes.scene import Scene

_MOST_OPEN = 4


def neighbours_of(grids: Sequence[Grid | None], reach: int) -> dict[int, list[tuple[int, Window]]]:
    """For each grid, those that add pixels within `reach` of it, with their windows in it."""
    found = {}
    for members, windows in lattices(grids):
        index = WindowIndex(windows)
        for member, own in zip(members, windows, strict=True):
            near = [
                n for n in index.touching(own.grown(reach)) if windows[n].overlap(own) != windows[n]
            ]
            found[member] = [(members[n], windows[n].moved(-own.top, -own.left)) for n in near]
    return found


class WithNeighbours(Scene):
    """A tile that, past its edge, shows the tiles there.

    One is left blank if it cannot be read, or if `accepts` refuses it with the part that was read.
    """

    def __init__(
        self,
        scene: Scene,
        others: Sequence[tuple[Callable[[], Scene], Window]],
        accepts: Callable[[Scene, Block], bool] | None,
    ) -> None:
        self._accepts = accepts
        self._own, self._others, self._lock = scene, others, threading.Lock()
        self._opened: dict[int, Scene | None] = {}
        super().__init__(
            scene.name, scene.grid, scene.bands, scene.dtype, scene.block_shape, [scene]
        )
        self.area_ha = scene.area_ha
        # Tiles that are stored in different ways can meet only in physical units.
        rim = scene.grid.window.grown(1)
        touching = [self._neighbour(n) for n, (_, at) in enumerate(others) if at.overlap(rim).size]
        unlike = any(other and not self._stored_alike(other) for other in touching)
        self._physical = unlike and not isinstance(scene, ClassMap)
        if self._physical:
            self._own = Physical(scene)
            self.bands, self.dtype = self._own.bands, self._own.dtype

    def _stored_alike(self, other: Scene) -> bool:
        scales = [
            [(band.scale, band.offset) for band in scene.bands] for scene in (self.parts[0], other)
        ]
        return scales[0] == scales[1] and np.can_cast(other.dtype, self.parts[0].dtype)

    def _neighbour(self, number: int) -> Scene | None:
        with self._lock:
            if number not in self._opened:
                try:
                    self._opened[number] = self._others[number][0]()
                except InputError:
                    self._opened[number] = None
            return self._opened[number]

    def read(self, window: Window) -> Block:
        block = self._own.read(window)
        if window.overlap(self.grid.window) == window:
            return block
        beyond = np.ones(window.shape, bool)
        if (inside := window.overlap(self.grid.window)).size:
            beyond[inside.within(window)] = False
        block.status[beyond] = Status.OUTSIDE
        for number, (_, extent) in enumerate(self._others):
            part = extent.overlap(window)
            if (
                part.size
                and beyond[part.within(window)].any()
                and (other := self._neighbour(number))
            ):
                other = Physical(other) if self._physical else other
                try:
                    seen = other.read(part.moved(-extent.top, -extent.left))
                    if self._accepts and not self._accepts(other, seen):
                        continue
                except InputError:
                    continue
                own = block.cut(part, window)
                own.fill(seen, beyond[part.within(window)] & (own.status > 0))
        return block

    def close(self) -> None:
        for other in filter(None, self._opened.values()):
            other.close()


def overlaps(grids: Sequence[Grid]) -> dict[int, np.ndarray]:
    """For each grid whose bounding box shares ground with others', the positions of those."""
    by_crs: dict[str | None, list[int]] = defaultdict(list)
    corners, down, across = np.zeros((2, len(grids), 4)), np.arange(4) // 2, np.arange(4) % 2
    for position, grid in enumerate(grids):
        if grid.transform:
            by_crs[grid.crs].append(position)
            corners[:, position] = to_ground(grid, down * grid.height, across * grid.width)
    found = {}
    for crs, members in by_crs.items():
        x, y = moved = np.full(corners.shape, np.nan)
        for other, theirs in by_crs.items():
            if other == crs or (other and crs):
                flat = corners[:, theirs].reshape(2, -1)
                moved[:, theirs] = np.reshape(reproject(flat[0], flat[1], other, crs), (2, -1, 4))
        left, right, low, high = x.min(axis=1), x.max(axis=1), y.min(axis=1), y.max(axis=1)
        for own in members:
            margin = (right[own] - left[own]) / grids[own].width / 2
            shared = (left < right[own] - margin) & (right > left[own] + margin)
            shared &= (low < high[own] - margin) & (high > low[own] + margin)
            shared[own] = False
            if shared.any():
                found[own] = np.flatnonzero(shared).astype(np.min_scalar_type(len(grids)))
    return found


class Uncovered(Scene):
    """A map in which the ground that other maps answer for is `MASKED`.

    Ground goes to the first map with a class there or, if none has one, to the first that covers it.
    `others` are each a path, its grid and whether it comes before this map.
    """

    def __init__(self, own: ClassMap, others: Sequence[tuple[str, Grid, bool]]) -> None:
        super().__init__(own.name, own.grid, own.bands, own.dtype, own.block_shape, [own])
        self._others = [(path, footprint(grid, own.grid), before) for path, grid, before in others]
        self._opened: dict[str, tuple[Scene, ClassMap]] = {}

    def read_inside(self, window: Window) -> Block:
        block = None
        for path, covered, before in self._others:
            if not covered.overlap(window).size:
                continue
            status = self._status(path, window)
            if before and not status.any():
                return self.blank(window, Status.MASKED)
            block = block or self.parts[0].read(window)
            theirs, gaps = status == 0, ~block.valid
            taken = theirs | (gaps & (status != Status.OUTSIDE)) if before else theirs & gaps
            flag(block.status, taken, Status.MASKED)
            if (block.status == Status.MASKED).all():
                break
        return block or self.parts[0].read(window)

    def _status(self, path: str, window: Window) -> np.ndarray:
        if path not in self._opened:
            raster = load_map(path)
            self._opened.setdefault(path, (on_grid(raster, self.grid), raster))
        placed, raster = self._opened[path]
        status = placed.read(window).status
        if len(self._opened) > _MOST_OPEN:
            raster.release_handles()
        return status

    def close(self) -> None:
        for _, raster in self._opened.values():
            raster.close()
