"""Following a value inwards from a scene's edges, to tell a collar from water, snow or cloud."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from rsclust.core.block import Block
from rsclust.core.grid import Window
from rsclust.scenes.fill.findings import Margin, in_every_band

# The share of the outline that a collar takes if it surrounds the scene.
_AROUND = 0.9
_LEAST_LINES = 8
_STEP = 256
# Left, right, top and bottom: whether the runs go down columns, and whether from the far end.
SIDES = (False, False), (False, True), (True, False), (True, True)
Side = tuple[bool, bool]
Read = Callable[[Window], Block]


class Runs(NamedTuple):
    """The rows or columns that start at one side: how `deep` each goes before it meets ground,
    whether it `holds` the value on the way, whether it `ends` in ground at all, and whether it ends
    `abruptly`, in a step that is larger than the ground's own next one."""

    deep: np.ndarray
    holds: np.ndarray
    ends: np.ndarray
    abruptly: np.ndarray

    def part(self, span: slice) -> "Runs":
        return Runs(*(array[span] for array in self))

    def at_corners(self) -> list[slice]:
        """The stretches of neighbouring runs that hold the value and reach an end of the side."""
        lines = np.flatnonzero(self.holds | self.ends)
        return [s for s in _stretches(self.holds) if s.start <= lines[0] or s.stop > lines[-1]]

    @property
    def abruptness(self) -> float:
        return float(self.abruptly.sum() / self.ends.sum()) if self.ends.any() else 1.0

    def excess(self) -> np.ndarray:
        """By how many pixels each run passes the edge of a footprint that has no bays."""
        hull = lines = np.flatnonzero(self.ends)
        while (inner := np.diff(np.diff(self.deep[hull]) / np.diff(hull)) <= 0).any():
            hull = np.delete(hull, np.flatnonzero(inner) + 1)
        excess = np.zeros_like(self.deep)
        if lines.size:
            excess[lines] = self.deep[lines] - np.interp(lines, hull, self.deep[hull]) + 1e-6
        return excess

    @property
    def straightness(self) -> float:
        return float(np.mean(self.excess()[self.ends] == 0)) if self.ends.any() else 1.0

    @property
    def is_cut(self) -> bool:
        """Whether it ends along a line, and not as a ramp does. No shore or cloud does both."""
        return self.straightness > 0.6 and self.abruptness > 0.2

    @property
    def is_wedge(self) -> bool:
        """Whether it tapers evenly to nothing, as at the edge of a swath."""
        deep = np.sort(self.deep - self.excess())
        tapers = 4 * deep[0] < deep[-1] < 4 * deep[len(deep) // 2]
        return bool(tapers and len(deep) >= 2 * _LEAST_LINES)


class Rim(NamedTuple):
    """How the long runs at a scene's corners mostly end. They are broad if they take a side or half
    the outline, or form a wedge."""

    is_cut: bool
    is_abrupt: bool
    is_broad: bool


def follow(read: Read, whole: Window, value: float, bands: Sequence[int], side: Side) -> Runs:
    """The runs from one of the `SIDES`. Only the tiles that they cross are read."""
    turned, backwards = side
    count, length = whole.shape[:: -1 if turned else 1]
    step = _STEP if len(bands) <= 16 else _STEP // 4
    runs = Runs(np.full(count, length, np.int32), *np.zeros((3, count), bool))
    for first, start in product(range(0, count, step), range(0, length, step)):
        deep, holds, ends, abruptly = runs.part(slice(first, first + step))
        if ends.all():
            continue
        size = min(step + 2, length - start)
        near = length - start - size if backwards else start
        box = (near, first, size, len(deep)) if turned else (first, near, len(deep), size)
        pixels, status = (_facing(array, side) for array in read(Window(*box)))
        held = in_every_band([pixels[band] for band in bands], value) & (status == 0)
        ground = ((status == 0) & ~held)[:, :step]
        depth = np.where(met := ground.any(axis=1), ground.argmax(axis=1), step)
        holds |= ~ends & held.any(axis=1) & (held.argmax(axis=1) < depth)
        lines = np.flatnonzero(met & ~ends)
        deep[lines], ends[lines] = start + depth[lines], True
        columns = np.minimum(depth[lines] + [[0], [2]], size - 1)
        rim, inner = pixels[:, lines, columns][list(bands)].astype(float).swapaxes(0, 1)
        with np.errstate(all="ignore"):  # The inner pixel may be missing.
            abruptly[lines] = abs(rim - value).sum(axis=0) > 1.5 * abs(inner - rim).sum(axis=0)
    return runs


def share_held(sides: Sequence[Runs]) -> float:
    """How much of the scene's outline the value takes."""
    shares = [runs.holds.sum() / max(1, (runs.holds | runs.ends).sum()) for runs in sides]
    return float(np.mean(shares))


def long_corners(sides: Sequence[Runs]) -> list[Runs]:
    found = (runs.part(span) for runs in sides for span in runs.at_corners())
    return [runs for runs in found if len(runs.deep) >= _LEAST_LINES]


def rim_of(sides: Sequence[Runs]) -> Rim:
    rims = [runs for runs in long_corners(sides) if 2 * runs.ends.sum() > len(runs.ends)]
    if not rims:
        return Rim(False, False, False)
    marks = [(runs.is_cut, runs.abruptness) for runs in rims]
    is_cut, is_abrupt = np.average(marks, 0, [len(runs.ends) for runs in rims]) > 0.5
    takes_side = any(side.holds[side.ends].all() for side in sides)
    return Rim(is_cut, is_abrupt, share_held(sides) >= 0.5 or takes_side or rims[0].is_wedge)


def margin_of(sides: Sequence[Runs], expected: bool) -> Margin:
    """The runs that are collar. Unless it surrounds or is `expected`, it must reach a corner."""
    depths, surrounds = [np.zeros_like(runs.deep) for runs in sides], share_held(sides) >= _AROUND
    for runs, deep in zip(sides, depths, strict=True):
        corners = runs.at_corners()
        for span in _stretches(runs.holds):
            own = runs.part(span)
            is_long, is_abrupt = len(own.deep) >= _LEAST_LINES, own.abruptness > 0.5
            if span in corners:
                # The tip of a collar tapers, and a hole on a tile's seam need not.
                is_tip = np.ptp(own.deep) > 0 or own.deep.sum() == 1
                is_collar = (is_abrupt or own.is_cut) and (is_long or is_tip or expected)
            else:
                is_collar = is_abrupt and is_long and expected
            if surrounds or is_collar:
                deep[span] = _without_ground(own)
    return Margin(*depths)


def _without_ground(runs: Runs) -> np.ndarray:
    """Where water or cloud of the same value touches a straight collar, its edge is carried across."""
    if runs.straightness <= 0.7:
        return runs.deep
    excess = runs.excess()
    # A slanting edge may be rounded either way.
    rounding = any(
        excess[bay].max() == 1
        and runs.deep[bay].max() <= runs.deep[[bay.start - 1, bay.stop]].max()
        for bay in _stretches(excess > 0)
    )
    return runs.deep - (excess - int(rounding)).clip(0)


def _stretches(marks: np.ndarray) -> list[slice]:
    steps = np.flatnonzero(np.diff(marks, prepend=False, append=False))
    return [slice(start, stop) for start, stop in steps.reshape(-1, 2).tolist()]


def outline(pixels: np.ndarray, valid: np.ndarray) -> list[np.ndarray]:
    """For each side, the first valid pixels (bands, pixels) that are seen from it."""
    sides = []
    for side in SIDES:
        own, seen = _facing(pixels, side), _facing(valid, side)
        depth = np.zeros(len(seen), int)
        depth[~seen[:, 0]] = seen[~seen[:, 0]].argmax(axis=1)
        lines = np.flatnonzero(seen[np.arange(len(seen)), depth])
        sides.append(own[:, lines, depth[lines]])
    return sides


def _facing(array: np.ndarray, side: Side) -> np.ndarray:
    """A view in which the side is on the left."""
    return (array.swapaxes(-1, -2) if side[0] else array)[..., :: -1 if side[1] else 1]
