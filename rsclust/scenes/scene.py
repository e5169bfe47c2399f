"""The scene: bands on a grid, read a window at a time from any thread."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from rsclust.core.bands import Band
from rsclust.core.block import Block, Status
from rsclust.core.errors import Note
from rsclust.core.grid import Grid, Window
from rsclust.core.limits import AHEAD_BYTES, MAX_REQUESTS
from rsclust.formats.remote.fetch import overlapped
from rsclust.scenes.plan import Plan
from rsclust.scenes.timeline import Timeline

Item = TypeVar("Item")
Result = TypeVar("Result")

Needed = Callable[[Window], bool]
"""Whether any pixel of a part of the window that is being read will be used."""


class Witness(Protocol):
    """It records what reads show, for the closing notes. A worker's copy hands that to the run's."""

    def hand_over(self) -> Any: ...

    def take_over(self, shown: Any) -> None: ...


class Scene:
    """A file, a stack, a product or a mosaic. Scenes made of others list them in `parts`.

    `block_shape` is the piece that the storage decodes at once, and one such piece starts at
    `block_origin`. It is `compressed` if reading a pixel twice is costly, and `remote` if reads wait
    for a server. `area_ha` is the size of the area polygon that it was clipped to, and `own_files`
    are read for it but by none of its parts. Imagery has the `plan` that it was loaded from. A
    scene that can `reopen` pickles, and is then opened once in each process.
    """

    def __init__(
        self,
        name: str,
        grid: Grid,
        bands: Sequence[Band],
        dtype: np.dtype,
        block_shape: tuple[int, int],
        parts: Sequence["Scene"] = (),
    ) -> None:
        self.name = name
        self.grid = grid
        self.bands = tuple(bands)
        self.area_ha: float | None = None
        self.dtype = dtype
        self.block_shape = block_shape
        self.block_origin: tuple[int, int] = parts[0].block_origin if parts else (0, 0)
        self.parts = tuple(parts)
        self.compressed: bool = any(part.compressed for part in parts)
        self.remote: bool = any(part.remote for part in parts)
        self.own_files: Sequence[str] = ()
        self.reopen: Callable[[], Scene] | None = None
        self._plan: Plan | None = parts[0]._plan if parts else None
        self.notes: list[Note] = [note for part in parts for note in part.notes]

    def __reduce__(self) -> tuple[Callable[[], "Scene"], tuple[()]]:
        assert self.reopen, f"{self.name} cannot be sent to another process"
        return self.reopen, ()

    @property
    def plan(self) -> Plan:
        assert self._plan, f"{self.name} is no imagery"
        return self._plan

    @property
    def timeline(self) -> Timeline | None:
        return self._plan.facts.timeline if self._plan else None

    def loaded(self, plan: Plan, notes: Iterable[Note]) -> Self:
        """The last step of loading, after which the scene does not change."""
        self._plan, self.notes = plan, list(dict.fromkeys(notes))
        return self

    def read(self, window: Window) -> Block:
        """The window's pixels, invalid past the edge. The caller may change only their status."""
        inside = window.overlap(self.grid.window)
        if inside == window:
            return self.read_inside(window)
        block = self.blank(window, Status.OUTSIDE)
        if inside.size:
            block.paste(self.read_inside(inside), inside, window)
        return block

    def read_inside(self, window: Window) -> Block:
        raise NotImplementedError

    def read_needed(self, window: Window, needed: Needed | None) -> Block:
        """Like `read`, but parts that are not `needed` may hold any values and status."""
        return self.read(window)

    def ahead(
        self, read: Callable[[Item], Result], items: Iterable[Item], pixels: int
    ) -> Generator[Result, None, None]:
        """Like `map`, for reads of about so many `pixels` each. Those of a remote scene overlap."""
        if not self.remote:
            return (read(item) for item in items)
        room = AHEAD_BYTES // max(1, pixels * len(self.bands) * self.dtype.itemsize)
        return overlapped(read, items, min(max(room, 2), MAX_REQUESTS // 3))

    def read_rows(self, window: Window, rows: np.ndarray) -> Block:
        """Some rows, counted from its top, of a window inside the scene."""
        pixels, status = self.read(window)
        return Block(pixels.take(rows, axis=1), status[rows])

    def blank(self, window: Window, status: Status) -> Block:
        pixels = np.zeros((len(self.bands), *window.shape), self.dtype)
        return Block(pixels, np.full(window.shape, status, np.uint8))

    def files(self) -> Iterator[str]:
        """Every file that is read, sidecars included."""
        for part in self.parts:
            yield from part.files()
        yield from self.own_files

    def keep_decoded(self, keep: bool) -> None:
        """Say whether the blocks read from now on will be read again."""
        for part in self.parts:
            part.keep_decoded(keep)

    def release_handles(self, keep_light: bool = False) -> None:
        """Give up the memory of open files. A later read opens them again.

        With `keep_light`, a file whose handle holds no tile stays open once.
        """
        for part in self.parts:
            part.release_handles(keep_light)

    def closing_notes(self) -> list[Note]:
        """What can be told only once all of the scene has been read."""
        return [note for part in self.parts for note in part.closing_notes()]

    @cached_property
    def witnesses(self) -> list[Witness]:
        return [witness for part in self.parts for witness in part.witnesses]

    def all_notes(self) -> list[Note]:
        return list(dict.fromkeys([*self.notes, *self.closing_notes()]))

    def close(self) -> None:
        for part in self.parts:
            part.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()


class View(Scene):
    """Another scene, with other `bands` or of another `dtype` if they are given."""

    def __init__(
        self,
        scene: Scene,
        bands: Sequence[Band] = (),
        dtype: str | None = None,
        masks: Sequence[Scene] = (),
    ) -> None:
        kind = np.dtype(dtype or scene.dtype)
        super().__init__(
            scene.name, scene.grid, bands or scene.bands, kind, scene.block_shape, [scene, *masks]
        )

    def read_inside(self, window: Window) -> Block:
        return self.parts[0].read(window)


class SkipsMaskedTiles(Scene):
    """A scene that can leave undecoded what a read does not need."""

    def read_needed(self, window: Window, needed: Needed | None) -> Block:
        if needed and window.overlap(self.grid.window) == window:
            return self.read_sparing(window, needed)
        return self.read(window)

    def read_inside(self, window: Window) -> Block:
        return self.read_sparing(window, None)

    def read_sparing(self, window: Window, needed: Needed | None) -> Block:
        raise NotImplementedError


class Stack(SkipsMaskedTiles):
    """The bands of scenes that share a grid, in the given `order` of all their bands.

    A pixel is missing where any part's is.
    """

    def __init__(
        self,
        name: str,
        parts: Sequence[Scene],
        order: Sequence[int] | None = None,
        grid: Grid | None = None,
    ) -> None:
        bands = [band for part in parts for band in part.bands]
        self._order = None if order is None or list(order) == list(range(len(bands))) else order
        heights, widths = zip(*(part.block_shape for part in parts), strict=True)
        super().__init__(
            name,
            grid or parts[0].grid,
            [bands[position] for position in self._order] if self._order else bands,
            np.result_type(*(part.dtype for part in parts)),
            (max(heights), max(widths)),
            parts,
        )
        origins = [(n, plane) for n, part in enumerate(parts) for plane in range(len(part.bands))]
        self._slots: list[list[tuple[int, int]]] = [[] for _ in parts]
        for slot, position in enumerate(self._order or range(len(bands))):
            number, plane = origins[position]
            self._slots[number].append((plane, slot))

    def read_sparing(self, window: Window, needed: Needed | None) -> Block:
        if len(self.parts) == 1:
            pixels, status = self.parts[0].read_needed(window, needed)
            return Block(pixels[list(self._order)] if self._order else pixels, status)
        pixels = np.empty((len(self.bands), *window.shape), self.dtype)
        status = np.zeros(window.shape, np.uint8)

        def paste(number: int) -> np.ndarray:
            block = self.parts[number].read_needed(window, needed)
            for plane, position in self._slots[number]:
                pixels[position] = block.pixels[plane]
            return block.status

        for own in self.ahead(paste, range(len(self.parts)), 0):
            np.maximum(status, own, out=status)
        return Block(pixels, status)
