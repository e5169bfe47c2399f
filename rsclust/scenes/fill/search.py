"""Which undeclared values are fill. docs/inputs.md gives the rules in users' words.

A value that the ground comes nowhere near is fill wherever it lies. One that the ground can hold is
fill only in a collar.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from rsclust.core.block import Block, can_hold, dilated, equals_nodata
from rsclust.core.grid import Window
from rsclust.core.limits import MAX_PIXEL_MAGNITUDE
from rsclust.core.workers import on_own_threads
from rsclust.scenes.fill import edges
from rsclust.scenes.fill.edges import Runs
from rsclust.scenes.fill.findings import Collar, Findings, Margin, Values, in_every_band
from rsclust.scenes.fill.survey import Survey

# Fill in any band, unless the band's other values crowd around them.
_SENTINELS: tuple[float, ...] = (
    -9999, -32767, -32768, -99999, -999999, -9999999, 1 - 2**31, -(2**31), 2**31 - 1, 2**32 - 1,
)  # fmt: skip
_MARKERS = (-99, -999, 9999, 99999)
# A sensor saturates at these, however abruptly, so their place must tell.
_CEILINGS = (1, 255, 32767, 65535)
_USUAL = frozenset((0, -1, -128, *_SENTINELS, *_MARKERS, *_CEILINGS))
# An index of -1, as integers store it.
_INDEX_FLOOR = -10000
_LEAST_PATCH = 16
_LEAST_VARIETY = 16
# By so many pixels the bands of one sensor may differ on where a gap ends.
_FRINGE = 5
# The share of the outline that a collar takes if it surrounds the scene.
_AROUND = 0.9
Bands = tuple[int, ...]


class FillSearch:
    """The `findings` of a survey. What a model has learnt is `known`: it needs less evidence, but
    never none.

    A scene that `declares` what is missing may mean its zeros, and so may a band that is `beside`
    others of another kind, as elevation does at sea. Only a survey that `is_last` leads to further reads.
    """

    def __init__(
        self, survey: Survey, known: Values, declares: bool, beside: bool, is_last: bool
    ) -> None:
        self._survey, self._pixels, self.valid = survey, survey.block.pixels, survey.block.valid
        self._known, self._declares, self._is_last = known, declares, is_last
        # 8 bits clip easily, in water or cloud that patches may miss.
        self._may_clip = self._pixels.itemsize == 1 and not survey.is_whole
        self._every = tuple(range(len(self._pixels)))
        self._in_band: list[set[float]] = [set() for _ in self._pixels]
        self._in_all: set[float] = set()
        self._collars: list[Collar] = []
        self._by_value = np.zeros_like(self.valid)
        self._learnt = [set(values) for values in known]
        self._seen: set[float] = set()
        self.wants_closer_look = False
        for band in self._every if self._pixels.dtype != np.uint8 else ():
            self._find_sentinels(band)
            self._find_markers(band)
        may_hold_zero = len(self._every) > 1 and not (survey.is_whole and self._pixels.all())
        self._never_zero = self._apart(0, self._every) if may_hold_zero else []
        tried: set[tuple[float, Bands]] = {(0, (0,))} if beside and len(self._every) == 1 else set()
        while fresh := next((pair for pair in self._candidates() if pair not in tried), None):
            tried.add(fresh)
            self._judge(*fresh)
        self.findings = self._so_far(self._border())

    def _so_far(self, border: Margin | None = None) -> Findings:
        in_band, learnt = ([*map(sorted, each)] for each in (self._in_band, self._learnt))
        in_all, collars = sorted(self._in_all), [*self._collars]
        return Findings(in_band, in_all, collars, border, self._seen, learnt, self._never_zero)

    def _drop(self, where: np.ndarray, value: float) -> None:
        if where.any():
            self._seen.add(value)
            self.valid &= ~where

    def _take(self, band: int, value: float) -> None:
        self._in_band[band].add(value)
        where = equals_nodata(self._pixels[band], value) & self.valid
        self._drop(where, value)
        self._by_value |= where

    def _find_sentinels(self, band: int) -> None:
        plane = self._pixels[band]
        low, high = float(np.fmin.reduce(plane, None)), float(np.fmax.reduce(plane, None))
        for value in _SENTINELS:
            lower, upper = sorted((0.98 * value, 1.02 * value))
            if upper < low or lower > high:
                self._in_band[band].update([value] * can_hold(plane.dtype, value))
                continue
            near = plane[(plane > lower) & (plane < upper)]
            if 2 * np.isin(near, _SENTINELS).sum() >= len(near):
                self._take(band, value)

    def _find_markers(self, band: int) -> None:
        plane = self._pixels[band]
        if not (values := plane if self.valid.all() else plane[self.valid]).size:
            return
        ends = float(values.min()), float(values.max())
        for value in dict.fromkeys([*ends, *self._known[band]]):
            if value not in (0, 1) and _may_be_chosen(value) and self._is_impossible(band, value):
                self._learnt[band].add(value)
                self._take(band, value)
        if values.dtype.kind == "f":  # These may lie between a survey's patches.
            size = 50 * max(map(abs, ends))
            self._in_band[band] |= {v for v in (*_MARKERS, *_CEILINGS[2:]) if 0 < size < abs(v)}

    def _is_impossible(self, band: int, value: float) -> bool:
        where, known = equals_nodata(self._pixels[band], value), value in self._known[band]
        rest = self._pixels[band][self.valid & ~where]
        if not _is_varied(rest):
            return known and value not in _CEILINGS
        low, high = float(rest.min()), float(rest.max())
        spans = max(low - value, value - high) / (high - low)
        if value in _CEILINGS:
            return rest.dtype.kind == "f" and spans > 50
        if spans > 10 or value == _INDEX_FLOOR:
            return spans > 10
        # Noise that reaches below 0 passes through small numbers on its way, and forms no patches.
        is_far = spans > 1 or (value < 0 <= low and _stands_apart(rest, value))
        return is_far and (known or _forms_patches(where))

    def _candidates(self) -> Iterator[tuple[float, Bands]]:
        """Values on the outline of what is left, with the bands that hold them there."""
        if not self.valid.any():
            return
        edge = np.hstack(edges.outline(self._pixels, self.valid))
        values, counts = np.unique(edge[0, (edge == edge[0]).all(axis=0)], return_counts=True)
        known = set().union(*self._known)
        for value in values[np.argsort(-counts, kind="stable")[:4]].tolist():
            if _may_be_chosen(value) or 2 * counts.max() > edge.shape[1]:
                yield value, self._every
        for value in sorted({0, -1, *_MARKERS[:2], *known}):
            if can_hold(edge.dtype, value):
                yield value, self._every
        for value in () if self._declares else (0, *_CEILINGS[1:]):
            held = equals_nodata(edge, value)
            for part in (held[:, 2 * held.sum(axis=0) > len(held)], held):
                if (counts := part.sum(axis=1)).max() >= _LEAST_PATCH:
                    yield value, tuple(np.flatnonzero(counts >= 0.9 * counts.max()).tolist())

    def _judge(self, value: float, bands: Bands) -> None:
        where = in_every_band([self._pixels[band] for band in bands], value) & self.valid
        known = all(value in self._known[band] for band in bands)
        in_all = bands == self._every
        if not where.any():
            if value == 0 and in_all and len(self._never_zero) > 1 and not self._may_clip:
                self._in_all.add(value)  # It may lie between the patches.
        elif not np.array_equal(where, self.valid):
            self._seek_gap(value, bands, where, known)
        elif (known or is_usual_fill(value)) if in_all else (known and len(bands) > 1):
            self._take_together(value, bands, where, [])

    def _seek_gap(self, value: float, bands: Bands, where: np.ndarray, known: bool) -> None:
        """Holes and stripes, or else a collar."""
        may_be_gap = value <= 0 and len(bands) == len(self._every) > 1
        ends = np.hstack([side[:, [0, -1]] for side in edges.outline(self._pixels, self.valid)])
        may_be_collar = known or in_every_band(ends[list(bands)], value).any()
        if not (may_be_gap or may_be_collar):
            return
        free = self._free_of(value, bands, where)
        is_gap = len(free) > 1 and not self._may_clip if value == 0 else _forms_patches(where)
        if may_be_collar and not (may_be_gap and is_gap):
            self._seek_collar(value, bands, where, free, known)
            where = where & self.valid
        if may_be_gap and (is_gap or (value == 0 and self._is_punched_out(where))):
            self.wants_closer_look = True
            self._learn(value, bands)
            self._take_together(value, bands, where, free)

    def _is_punched_out(self, black: np.ndarray) -> bool:
        """Whether black areas end abruptly, and with their fringe hold nearly all the zeros."""
        if self._declares or not _forms_patches(black):
            return False
        rest, rim = self.valid & ~black, np.zeros_like(black)
        # Neighbours in a survey may lie in different patches.
        rim[:, 1:] = black[:, :-1] & rest[:, 1:] & (np.diff(self._survey.columns) == 1)
        rim[1:] |= black[:-1] & rest[1:] & (np.diff(self._survey.rows) == 1)[:, None]
        zeros = np.count_nonzero(rest & ~self._pixels.all(axis=0) & ~dilated(black, _FRINGE))
        if 10 * zeros >= np.count_nonzero(black):
            return False
        near, usual = (abs(_sample(self._pixels, p).astype(float)).max(axis=0) for p in (rim, rest))
        return bool(near.size and np.median(near) > 0.5 * np.median(usual))

    def _seek_collar(
        self, value: float, bands: Bands, where: np.ndarray, free: list[int], known: bool
    ) -> None:
        unreached = len(free) == len(bands) and self._is_unreached(value, bands, where)
        sides = _follow_in(Block(self._pixels, ~self.valid), value, bands)
        expected = known and bands == self._every
        if not (expected or edges.long_corners(sides)):
            return
        self.wants_closer_look = True
        is_alone = 50 * _beyond(Margin(*(side.deep for side in sides)), where) < where.sum()
        is_plain = unreached and (expected or edges.share_held(sides) > 0.5)
        if not (self._survey.is_whole or is_plain):
            if not self._is_last:
                return
            sides = self._follow_in_scene(value, bands)
        # In a drawing or a simulation without noise, every field is flat.
        is_real = _is_varied(_sample(self._pixels, self.valid & ~where))
        if not (
            expected or (is_real and self._is_collar(sides, value, bands, unreached, is_alone))
        ):
            return
        self._learn(value, bands)
        if unreached:
            self._take_together(value, bands, where, free)
        else:
            margin = edges.margin_of(sides, known)
            self._collars.append(Collar(value, bands, margin))
            self._drop(where & margin.covers_lines(self._survey.rows, self._survey.columns), value)

    def _is_collar(
        self, sides: list[Runs], value: float, bands: Bands, unreached: bool, is_alone: bool
    ) -> bool:
        rim, share, count = edges.rim_of(sides), edges.share_held(sides), len(bands)
        if bands != self._every and not (unreached and (count > 1 or value)):
            # Terrain is 0 at sea, so a few bands need the best of evidence.
            enough = count > 1 if share >= _AROUND else value == 0 and count > 2
            return all((rim.is_cut, enough, 2 * count >= len(self._every)))
        if not _may_be_chosen(value) or (value == 0 and self._declares):
            return rim.is_cut and share >= 0.75
        if value in _CEILINGS and not rim.is_broad:
            return False
        return rim.is_cut or (rim.is_abrupt and is_alone)

    def _learn(self, value: float, bands: Bands) -> None:
        for band in bands:
            self._learnt[band].add(value)

    def _take_together(
        self, value: float, bands: Bands, where: np.ndarray, free: list[int]
    ) -> None:
        """Where all bands share the fill, those `free` of it may also have ragged ends of their own."""
        alone: Sequence[int] = bands
        if bands == self._every:
            self._in_all.add(value)
            self._drop(where, value)
            self._by_value |= where
            counts = {n: equals_nodata(self._pixels[n], value)[self.valid].sum() for n in free}
            alone = [] if self._declares else [n for n in free if counts[n] >= _LEAST_PATCH]
        for band in alone:
            self._take(band, value)

    def _is_unreached(self, value: float, bands: Bands, where: np.ndarray) -> bool:
        """Whether not one other pixel comes near."""
        if value == 1 or self._may_clip or (self._pixels.itemsize == len(bands) == 1):
            return False
        rest = self.valid & ~where
        others = (self._pixels[n][rest & ~equals_nodata(self._pixels[n], value)] for n in bands)
        return all(_stands_apart(own, value) for own in others)

    def _apart(self, value: float, bands: Sequence[int]) -> list[int]:
        """The bands whose other values come nowhere near this one."""
        some = _sample(self._pixels, self.valid)
        return [n for n in bands if _stands_apart(some[n][~equals_nodata(some[n], value)], value)]

    def _free_of(self, value: float, bands: Sequence[int], where: np.ndarray) -> list[int]:
        """The bands that do not measure the value: it stands apart, and lies only by `where`."""
        apart = self._apart(value, bands)
        rest, far = self.valid & ~where, ~dilated(where, _FRINGE) if apart else where
        free, ragged, anywhere = [], 0, np.zeros_like(where)
        for band in apart:
            own = equals_nodata(self._pixels[band], value) & rest
            ragged, anywhere = ragged + bool(own.any()), anywhere | own
            if 5 * np.count_nonzero(own & far) <= np.count_nonzero(own):
                free.append(band)
        # A whiskbroom's bands are staggered by more than a fringe.
        is_staggered = len(apart) == len(bands) and ragged > 2 and 4 * anywhere.sum() < rest.sum()
        return apart if is_staggered else free

    def _follow_in_scene(self, value: float, bands: Sequence[int]) -> list[Runs]:
        scene, found = self._survey.scene, self._so_far()
        scene.keep_decoded(True)

        def read(window: Window) -> Block:
            return found.flag(scene.read(window), window)

        follow = partial(edges.follow, read, scene.grid.window, value, bands)
        sides = on_own_threads(follow, edges.SIDES)
        scene.keep_decoded(False)
        return sides

    def _border(self) -> Margin | None:
        """Where the fill that goes by its value alone is a collar."""
        found, nowhere = self._by_value, Margin.nowhere(*self._survey.scene.grid.window.shape)
        if not found.any():
            return nowhere
        sides = _follow_in(Block(found[None].view(np.uint8), ~self.valid & ~found), 1, (0,))
        if not (holes := _beyond(margin := edges.margin_of(sides, False), found)):
            return None
        return margin if self._survey.is_whole and 2 * holes < found.sum() else nowhere


def _beyond(margin: Margin, where: np.ndarray) -> int:
    """How many of the marked pixels lie outside the margin."""
    return int(np.count_nonzero(where & ~margin.covers(Window(0, 0, *where.shape))))


def _follow_in(block: Block, value: float, bands: Bands) -> list[Runs]:
    whole = Window(0, 0, *block.status.shape)
    read = partial(block.cut, whole=whole)
    return [edges.follow(read, whole, value, bands, side) for side in edges.SIDES]


def is_usual_fill(value: float) -> bool:
    return value in _USUAL - {1} or not abs(value) < MAX_PIXEL_MAGNITUDE


def _may_be_chosen(value: float) -> bool:
    """Whether a producer might pick the value to stand for no data."""
    return value in _USUAL or (value <= -100 and value % 1 == 0)


def _sample(pixels: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Some thousands of the marked pixels (bands, pixels)."""
    step = np.count_nonzero(where) // 4096 | 1
    return pixels[:, *np.divmod(step * np.flatnonzero(where.ravel()[::step]), where.shape[1])]


def _is_varied(values: np.ndarray) -> bool:
    return len(np.unique(values.ravel()[:: values.size // 4096 | 1])) >= _LEAST_VARIETY


def _stands_apart(others: np.ndarray, value: float) -> bool:
    """Whether the gap to the nearest of the others is wide, for the steps between them."""
    away = np.sort(abs(others[:: len(others) // 4096 | 1].astype(float) - value))
    if not away.size:
        return False
    gap = abs(others.astype(np.float32) - value).min()
    steps = len(np.unique(away[away <= 2 * gap]))
    return bool(20 * gap > away[len(away) // 2] and (steps > 8 or away[-1] <= 2 * gap))


def _forms_patches(where: np.ndarray) -> bool:
    pairs = where[1:] & where[:-1]
    return bool(np.count_nonzero(pairs[:, 1:] & pairs[:, :-1]) >= _LEAST_PATCH)
