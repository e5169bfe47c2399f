"""Which undeclared values are fill. docs/inputs.md gives the rules in users' words."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from rsclust.core.limits import MAX_PIXEL_MAGNITUDE
from rsclust.io.fill.shapes import cuts_a_corner, outline, shades_in, side_shares, spread_of
from rsclust.io.fill.survey import Survey
from rsclust.io.scene import equals_nodata

# Fill in any band, unless the band's other values crowd around them.
_SENTINELS = (
    -9999, -32767, -32768, -99999, -999999, -9999999, 1 - 2**31, -(2**31), 2**31 - 1, 2**32 - 1,
)  # fmt: skip
# Fill in a pixel that holds one in every band, or in a band whose values are far smaller.
_MARKERS = (-1, -99, -999, 9999, 99999)
# A sensor saturates at these too, so only their place can tell.
_CEILINGS = (255, 32767, 65535)
_USUAL = frozenset((0, 1, -128, *_SENTINELS, *_MARKERS, *_CEILINGS))
# An index of -1, as integers store it.
_INDEX_FLOOR = -10000
_LEAST_PIXELS = 8
_LEAST_VARIETY = 16
# A band in which so much of the ground has a collar's value measures it, as a slope does 0.
_COMMON_SHARE = 0.05


class Search:
    """What a survey shows.

    `in_band` are the values that are fill in each band, and `in_all` those that are where every
    band holds them. `learnt` is the part of `in_band` that took evidence which another tile of the
    same imagery may lack; what is `known` so is taken over. `seen` are the fills that were met.

    A scene that `declares` what is missing may mean its black, and a band that is `beside` others
    of another kind may mean its zeros, as elevation does at sea.
    """

    def __init__(
        self, survey: Survey, known: Sequence[Sequence[float]], declares: bool, beside: bool
    ) -> None:
        self._survey, self._pixels, self._valid = survey, survey.block.pixels, survey.block.valid
        self._lone = beside and len(self._pixels) == 1
        self._bytes = self._pixels.itemsize == 1
        self._lows = np.fmin.reduce(self._pixels, axis=(1, 2)).tolist()
        self._highs = np.fmax.reduce(self._pixels, axis=(1, 2)).tolist()
        self.in_band: list[set[float]] = [set() for _ in self._pixels]
        self.learnt = [set(values) for values in known]
        self._known: set[float] = set().union(*known)
        self.in_all = set(self._known)
        self.seen: set[float] = set()
        self.wants_closer_look = False
        self._flat = _alike_in_all_bands(self._pixels)
        for band, values in enumerate(known):
            for value in (*values, *self._sentinels(band)):
                self._take(band, value)
        while self._valid.any() and self._find_collar():
            pass
        if len(self._pixels) > 1:
            self._presume([*_MARKERS, *[0] * (not (declares and self._bytes))])
        for band in range(len(self._pixels)):
            self._find_strays(band)

    def _may_hold(self, band: int, value: float) -> bool:
        return bool(self._lows[band] <= value <= self._highs[band])

    def _holding(self, band: int, value: float) -> np.ndarray:
        return equals_nodata(self._pixels[band], value) & self._valid

    def _take(self, band: int, value: float) -> None:
        self.in_band[band].add(value)
        if self._may_hold(band, value):
            self._drop(self._holding(band, value), value)

    def _drop(self, where: np.ndarray, value: float) -> None:
        if where.any():
            self.seen.add(value)
            self._valid &= ~where

    def _sentinels(self, band: int) -> list[float]:
        def is_crowded(value: float) -> bool:
            low, high = sorted((0.98 * value, 1.02 * value))
            if high < self._lows[band] or low > self._highs[band]:
                return False
            plane = self._pixels[band]
            near = plane[(plane > low) & (plane < high)]
            return 2 * int(np.isin(near, _SENTINELS).sum()) < len(near)

        return [v for v in _SENTINELS if _fits(v, self._pixels.dtype) and not is_crowded(v)]

    def _find_collar(self) -> bool:
        """Take off the outermost collar. Another may lie inside it."""
        flat = self._flat & self._valid
        if np.count_nonzero(flat) < _LEAST_PIXELS:
            return False
        edge = np.concatenate([self._pixels[0][side][flat[side]] for side in outline(self._valid)])
        values, counts = np.unique(edge, return_counts=True)
        for place in np.argsort(-counts, kind="stable")[:4]:
            value = float(values[place])
            if counts[place] < _LEAST_PIXELS or (self._lone and value == 0):
                continue
            self.wants_closer_look |= value in _USUAL or 4 * counts[place] > len(edge)
            where = flat & self._holding(0, value)
            rest = self._valid & ~where
            if not rest.any() and value in _USUAL - {1}:
                self.in_all.add(value)  # A tile of nothing else is no evidence for other tiles.
                self._drop(where, value)
                return True
            if self._is_collar(where, slice(0, None), value):
                self.in_all.add(value)
                self._drop(where, value)
                for band in range(len(self._pixels)) if value not in self._known else ():
                    if equals_nodata(self._pixels[band][rest], value).mean() < _COMMON_SHARE:
                        self._learn(band, value)
                return True
        return False

    def _is_collar(self, where: np.ndarray, bands: slice, value: float) -> bool:
        pixels, shares = self._pixels[bands], side_shares(where, self._valid)
        if not _is_varied(spread_of(pixels, self._valid & ~where).ravel()):
            return False  # In a drawing or a simulation without noise, every field is flat.
        if shares.mean() >= 0.9:
            return True
        lies_outside = shares.mean() >= 0.75 or (
            _may_be_chosen(value)
            and (
                shares.mean() >= 0.5
                or shares.max() >= 0.95
                or cuts_a_corner(self._survey, where, bands.start, value)
            )
        )
        return lies_outside and not shades_in(pixels, where, self._valid, value, 0.15)

    def _learn(self, band: int, value: float) -> None:
        self.learnt[band].add(value)
        self._take(band, value)

    def _presume(self, values: Sequence[float]) -> None:
        nearness = 0.1 if self._bytes else 0.02
        for value in values:
            if not _fits(value, self._pixels.dtype):
                continue
            if self._may_hold(0, value) and (where := self._flat & self._holding(0, value)).any():
                if shades_in(self._pixels, where, self._valid, value, nearness):
                    continue
                self._drop(where, value)
            self.in_all.add(value)

    def _find_strays(self, band: int) -> None:
        """Values that stand apart from all else that the band holds."""
        plane, ends = self._pixels[band], (self._lows[band], self._highs[band])
        settled = self.in_band[band]
        suspect = ends[0] < 0 or any(end in _USUAL for end in ends) or plane.dtype.kind == "f"
        if self._bytes or not suspect or not self._valid.any():
            return
        values = plane[self._valid]
        for value in (float(values.min()), float(values.max())):
            if not _may_be_chosen(value) or value in settled:
                continue
            rest = values[~equals_nodata(values, value)]
            repeated = len(values) - len(rest) > 1 or value in _MARKERS[1:]
            if repeated and _is_varied(rest) and self._is_stray(band, value, rest):
                self._learn(band, value)
        size = max(abs(float(values.min())), abs(float(values.max())))
        for value in (*_MARKERS[1:], *_CEILINGS[1:]):
            if plane.dtype.kind == "f" and 0 < 50 * size < abs(value):
                settled.add(value)

    def _is_stray(self, band: int, value: float, rest: np.ndarray) -> bool:
        low, high = float(rest.min()), float(rest.max())
        gap = max(low - value, value - high)
        if value == _INDEX_FLOOR and not (self._flat & self._holding(band, value)).any():
            return gap > 10 * (high - low)
        if value < 0 <= low and (value != -1 or low >= 10):
            return True  # Noise that reaches -1 passes through small numbers on its way.
        if value < 0 or value in _MARKERS:
            return gap > high - low
        if self._pixels.dtype.kind == "f" and value in _CEILINGS and gap > 50 * (high - low):
            return True
        # One date of a stack, or one band file, may have a collar of its own.
        if value == 1 or gap < 0.02 * (high - low) or self._lone or len(self._pixels) == 1:
            return False
        self.wants_closer_look = True
        where = self._holding(band, value)
        return self._is_collar(where, slice(band, band + 1), value)


def is_usual_fill(value: float) -> bool:
    return value in _USUAL - {1} or not abs(value) < MAX_PIXEL_MAGNITUDE


def _may_be_chosen(value: float) -> bool:
    """Whether a producer might pick the value to stand for no data."""
    return value in _USUAL or (value <= -100 and value % 1 == 0)


def _is_varied(values: np.ndarray) -> bool:
    return len(np.unique(values[:: 1 + len(values) // 4096])) >= _LEAST_VARIETY


@lru_cache(256)
def _fits(value: float, dtype: np.dtype) -> bool:
    return dtype.kind == "f" or np.iinfo(dtype).min <= value <= np.iinfo(dtype).max


def _alike_in_all_bands(pixels: np.ndarray) -> np.ndarray:
    alike = np.ones(pixels.shape[1:], bool)
    for plane in pixels[1:]:
        alike &= plane == pixels[0]
        if not alike.any():
            break
    return alike
