"""A scene of many dates, whose gaps are filled in time."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from rsclust.core.bands import Band
from rsclust.core.block import Block, Status, flag
from rsclust.core.errors import Note
from rsclust.core.grid import Window
from rsclust.core.limits import SERIES_BLOCK_BYTES
from rsclust.formats.raster.base import Raster
from rsclust.kernels.gaps import clear_medians, fill_gaps
from rsclust.scenes.fill.findings import in_every_band
from rsclust.scenes.masks import restricted
from rsclust.scenes.scene import Scene
from rsclust.scenes.timeline import Timeline
from rsclust.settings.reading import Reading

_COUNTED_PIXELS = 1 << 22
_NARROWEST = 64


class StackFile:
    """A file of several dates. Its tiles may hold all bands, so a window of them is read once."""

    def __init__(self, file: Raster, numbers: Sequence[int]) -> None:
        self._file, self._numbers, self._held = file, sorted(set(numbers)), threading.local()
        tile = np.prod(file.block_shape) * file.count * np.dtype(file.dtypes[0]).itemsize
        # Each reader keeps a tile packed and decoded, besides what it returns.
        self._turn = threading.Lock() if 3 * tile > SERIES_BLOCK_BYTES else nullcontext()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    @contextmanager
    def holding(self) -> Iterator[None]:
        with self._turn:
            self._held.windows = {}
            try:
                yield
            finally:
                del self._held.windows

    def read(self, numbers: Sequence[int], window: Window) -> np.ndarray:
        if (held := getattr(self._held, "windows", None)) is None:
            return self._file.read(numbers, window)
        if window not in held:
            held[window] = self._file.read(self._numbers, window)
        # The type is that of these bands alone, in which their nodata is compared.
        dtype = np.result_type(*(self._file.dtypes[number - 1] for number in numbers))
        return held[window][np.searchsorted(self._numbers, numbers)].astype(dtype, copy=False)


class Schedule(NamedTuple):
    """Times in order: their `days` as numbers, the `members` among the dates that each is the median
    of, and which of them are the model's `steps`. The others only help to fill gaps."""

    days: list[float]
    members: list[list[int]]
    steps: list[int]


class Dates(Scene):
    """Scenes of the same bands on one grid. As a scene, it has each one's status as a band.

    `stacks` are the files that several of them lie in.
    """

    def __init__(self, name: str, scenes: Sequence[Scene], stacks: Sequence[StackFile]) -> None:
        heights, widths = zip(*(scene.block_shape for scene in scenes), strict=True)
        bands = [Band(str(number), number) for number in range(1, len(scenes) + 1)]
        shape = max(heights), max(widths)
        super().__init__(name, scenes[0].grid, bands, np.dtype("u1"), shape, scenes)
        self._stacks = stacks
        # An open file holds a tile twice over: large ones are closed, and others have one reader.
        held = sum(len(scene.bands) * scene.dtype.itemsize for scene in scenes) * np.prod(shape)
        self._crowded = 2 * held > SERIES_BLOCK_BYTES and not stacks
        free = self.remote or self._crowded
        self._turns = [nullcontext() if free else threading.Lock() for _ in scenes]

    def some(self, numbers: Sequence[int]) -> "Dates":
        return Dates(self.name, [self.parts[number] for number in numbers], self._stacks)

    def holding(self) -> ExitStack:
        """Within it, the dates of one window cost a stack a single read."""
        held = ExitStack()
        for stack in self._stacks:
            held.enter_context(stack.holding())
        return held

    def blocks(self, numbers: Sequence[int], window: Window) -> Iterator[Block]:
        def read(number: int) -> Block:
            with self._turns[number]:
                block = self.parts[number].read(window)
                if self._crowded:
                    self.parts[number].release_handles(keep_light=True)
                return block

        if self._stacks:
            return map(read, numbers)
        return self.parts[0].ahead(read, numbers, len(self.parts) * window.size)

    def read_inside(self, window: Window) -> Block:
        with self.holding():
            statuses = [block.status for block in self.blocks(range(len(self.parts)), window)]
        return Block(np.array(statuses), np.zeros(window.shape, np.uint8))


class Series(Scene):
    """The bands of each of a timeline's steps, then any `undated` ones. Whole numbers stay whole.

    A pixel that holds one of `fill_throughout` on every date is no data.
    """

    def __init__(
        self,
        dates: Dates,
        undated: Scene | None,
        timeline: Timeline,
        schedule: Schedule,
        reading: Reading,
        fill_throughout: Sequence[float],
    ) -> None:
        own, steps = dates.parts[0].bands, len(schedule.steps)
        order = np.arange(steps * len(own))
        positions = order.reshape(-1, steps).T if timeline.by_band else order.reshape(steps, -1)
        placed = {
            int(positions[step, position]): replace(band, date=step + 1, when=when)
            for step, when in enumerate(timeline.step_names)
            for position, band in enumerate(own)
        }
        bands = [
            *(placed[position] for position in sorted(placed)),
            *(undated.bands if undated else ()),
        ]
        parts = [dates, undated] if undated else [dates]
        dtype = np.result_type(*(part.dtype for part in (*dates.parts, *parts[1:])))
        dtype = dtype if dtype.itemsize <= 2 and dtype.kind != "f" else np.dtype("f4")
        # Times that are no steps lie past the bands, where a block can leave them off.
        self._planes = np.empty((len(schedule.days), len(own)), np.int64)
        spare = np.setdiff1d(range(len(schedule.days)), schedule.steps)
        self._planes[schedule.steps] = positions
        self._planes[spare] = len(bands) + np.arange(len(spare) * len(own)).reshape(-1, len(own))
        self._plane_count = len(bands) + len(spare) * len(own)

        at_once = len(own) * max(map(len, schedule.members)) * bool(timeline.period)
        shape = _affordable_block(dates, (self._plane_count + at_once) * dtype.itemsize)
        numbered = [replace(band, number=number, fill=()) for number, band in enumerate(bands, 1)]
        super().__init__(dates.name, dates.grid, numbered, dtype, shape, parts)
        self.fill_throughout = fill_throughout
        self._dates, self._undated, self._schedule = dates, undated, schedule
        self._gaps, self._reading = _GapCounts(dates), reading
        self.witnesses = [self._gaps]
        self._steps, self._fewest = steps, timeline.fewest_clear
        self._noun = "periods" if timeline.period else "dates"

    def read_inside(self, window: Window) -> Block:
        block, gaps = self._filled(window, slice(None), window.shape)
        self._gaps.add(window, gaps.reshape(window.shape), block.valid)
        return block

    def read_rows(self, window: Window, rows: np.ndarray) -> Block:
        return self._filled(window, rows, (len(rows), window.width))[0]

    def _filled(
        self, window: Window, rows: np.ndarray | slice, shape: tuple[int, int]
    ) -> tuple[Block, np.ndarray]:
        """Rows of a window, which have this shape, and each pixel's number of gaps."""
        size = shape[0] * shape[1]
        pixels = np.empty((self._plane_count, size), self.dtype)
        with self._dates.holding():
            numbers = [number for own in self._schedule.members for number in own]
            blocks = self._dates.blocks(numbers, window)
            statuses = self._gather((Block(*(a[..., rows, :] for a in b)) for b in blocks), pixels)
            beside = self._undated.read(window) if self._undated else None
        gaps = np.zeros(size, np.uint16)
        for step in self._schedule.steps:
            gaps += statuses[step] > 0
        status = np.zeros(size, np.uint8)
        if gaps.any():
            days = np.array(self._schedule.days, np.float64)
            fill_gaps(pixels, self._planes, statuses, days, self.dtype.kind != "f")
            if (seldom := gaps > self._steps - self._fewest).any():
                status = _mildest(statuses) * seldom
        block = Block(pixels[: len(self.bands)].reshape(-1, *shape), status.reshape(shape))
        for value in self.fill_throughout:
            flag(block.status, in_every_band(block.pixels[: self._steps], value), Status.FILL)
        if beside:
            block.pixels[-len(beside.pixels) :] = beside.pixels[:, rows]
            np.maximum(block.status, beside.status[rows], out=block.status)
        return block, gaps

    def _gather(self, blocks: Iterator[Block], pixels: np.ndarray) -> np.ndarray:
        """Put each time's bands in their planes, and give the statuses (times, pixels)."""
        members, size = self._schedule.members, pixels.shape[1]
        statuses = np.full((len(members), size), Status.NODATA, np.uint8)
        with np.errstate(over="ignore", invalid="ignore"):  # Only gaps can overflow.
            for own, planes, status in zip(members, self._planes, statuses, strict=True):
                if len(own) == 1:
                    block = next(blocks)
                    status[:] = block.status.ravel()
                    for plane, values in zip(planes, block.pixels, strict=True):
                        pixels[plane].reshape(values.shape)[:] = values
                elif own:
                    dates = np.empty((len(own), len(planes), size), self.dtype)
                    flags = np.empty((len(own), size), np.uint8)
                    for position in range(len(own)):
                        block = next(blocks)
                        dates[position].reshape(block.pixels.shape)[:] = block.pixels
                        flags[position] = block.status.ravel()
                    clear_medians(dates, flags, pixels, planes, self.dtype.kind != "f")
                    flags.min(axis=0, out=status)
        return statuses

    def closing_notes(self) -> list[Note]:
        filled = seen = seldom = 0
        with restricted(self._gaps, self._reading) as counts:
            for window in counts.grid.window.tiles(1024, 1024):
                block = counts.read(window.overlap(counts.grid.window))
                (gaps, mapped), inside = block.pixels, block.valid
                mapped = (mapped > 0) & inside
                filled += int(gaps.sum(where=mapped, dtype=np.int64))
                seen += int(mapped.sum())
                seldom += int(
                    np.count_nonzero(
                        (gaps > self._steps - self._fewest) & (gaps < self._steps) & inside
                    )
                )
        about = "" if self._gaps.is_exact else "an estimated "
        notes = []
        if filled:
            share = filled / (seen * self._steps)
            said = (
                f"Gaps were filled in time from each pixel's clear {self._noun}: {about}"
                f"{f'{share:.1%}' if share >= 0.001 else 'under 0.1%'} of the mapped values."
            )
            notes.append(Note(said, "gaps-filled"))
        if seldom:
            said = (
                f"Nodata for being clear on fewer than {self._fewest} of the {self._steps} "
                f"{self._noun}: {about}{seldom:,} pixels."
            )
            notes.append(Note(said, "seldom-clear"))
        return notes


def _affordable_block(dates: Dates, pixel_bytes: int) -> tuple[int, int]:
    height, width = dates.block_shape
    while height * width * pixel_bytes > SERIES_BLOCK_BYTES:
        if width >= dates.grid.width and height > 1:
            height = (height + 1) // 2
        elif _NARROWEST < width < dates.grid.width:
            width //= 2
        else:
            break
    return height, width


def _mildest(statuses: np.ndarray) -> np.ndarray:
    """Each pixel's lowest reason for a gap. Less one, the 0 of a clear date is the highest uint8."""
    return (statuses - np.uint8(1)).min(axis=0) + np.uint8(1)


class _GapCounts(Scene):
    """Each pixel's number of gaps, and whether it is valid, as far as the series has been read.

    Of a large scene every n-th pixel is kept. Reading a pixel twice changes nothing.
    """

    def __init__(self, like: Scene) -> None:
        bands, grid = [Band("gaps"), Band("valid", 2)], like.grid
        super().__init__(like.name, grid, bands, np.dtype("u2"), like.block_shape)
        self._step = int(np.ceil(np.sqrt(grid.window.size / _COUNTED_PIXELS)))
        self.is_exact = self._step == 1
        shape = -(-grid.height // self._step), -(-grid.width // self._step)
        self._kept = np.zeros((2, *shape), np.uint16)
        self._fresh: list[tuple[slice, slice]] = []

    def add(self, window: Window, gaps: np.ndarray, valid: np.ndarray) -> None:
        step = self._step
        taken = np.s_[-window.top % step :: step, -window.left % step :: step]
        rows = slice(-(-window.top // step), -(-window.bottom // step))
        columns = slice(-(-window.left // step), -(-window.right // step))
        self._kept[0, rows, columns], self._kept[1, rows, columns] = gaps[taken], valid[taken]
        self._fresh.append((rows, columns))

    def hand_over(self) -> list[tuple[slice, slice, np.ndarray]]:
        fresh, self._fresh = self._fresh, []
        return [(rows, columns, self._kept[:, rows, columns].copy()) for rows, columns in fresh]

    def take_over(self, shown: list[tuple[slice, slice, np.ndarray]]) -> None:
        for rows, columns, counts in shown:
            self._kept[:, rows, columns] = counts

    def read_inside(self, window: Window) -> Block:
        rows = np.arange(window.top, window.bottom) // self._step
        columns = np.arange(window.left, window.right) // self._step
        return Block(self._kept[:, rows].take(columns, axis=2), np.zeros(window.shape, np.uint8))
