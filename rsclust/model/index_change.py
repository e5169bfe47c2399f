"""The change of an index between two dates, and the regions that grow from where it is sure."""

from collections.abc import Sequence

import numpy as np

from rsclust.core.bands import Band
from rsclust.core.block import Block, physical_values, trim
from rsclust.features.indices import Index
from rsclust.features.step import Corner
from rsclust.kernels.box import tapered_mean
from rsclust.model.change import Magnitude

# A region takes in ground that changed half as much as its seed, up to so many pixels away.
_WEAK_SHARE, _REACH = 0.5, 16
_WIDEST_GAP = 4


class IndexOfDates(Magnitude, frozen=True):
    """Two planes: the index before and after."""

    index: Index

    @property
    def names(self) -> list[str]:
        return ["before", "after"]

    def planes(self, block: Block, bands: Sequence[Band]) -> tuple[np.ndarray, ...]:
        """Before, after and where both have a value. They are not averaged, and have the halo."""
        before, after = (self.index(d, np.nan) for d in np.split(physical_values(block, bands), 2))
        valid = block.valid & ~np.isnan(before + after) if self.index.formula else block.valid
        return before, after, valid

    def measure(self, block: Block, bands: Sequence[Band], corner: Corner = (0, 0)) -> Block:
        """NaN where a formula has no value."""
        *dates, valid = self.planes(block, bands)
        means = [tapered_mean(date, valid, self.window) for date in dates]
        return Block(np.where(trim(valid, self.halo), means, np.nan), trim(block.status, self.halo))


def growth_halo(window: int) -> int:
    return _seed_side(window) // 2 + _REACH + _WIDEST_GAP


def _seed_side(window: int) -> int:
    """Averaging spreads one odd pixel over the window, so a seed is wider than that."""
    return window + 2


def grown_regions(
    means: np.ndarray, own: np.ndarray, valid: np.ndarray, threshold: float, window: int
) -> np.ndarray:
    """1 in regions of decrease and 2 in those of increase, without the `growth_halo`.

    A seed is a square of the differences' `means` that is all past the `threshold`. Means spill over
    an edge, so a pixel's `own` difference must agree. Both directions grow at once, as two bits.
    """
    side = _seed_side(window)
    regions = _over_squares(np.bitwise_and, _past(means, valid, threshold), side)
    if not regions.any():
        return trim(regions, _REACH + _WIDEST_GAP)
    limit = _WEAK_SHARE * threshold
    weak = trim(_past(means, valid, limit) & _past(own, valid, limit), side // 2)
    for step in range(1, _REACH + 1):
        regions = _over_squares(np.bitwise_or, regions, 3)
        regions &= trim(weak, step)
    widened = _over_squares(np.bitwise_or, regions, _WIDEST_GAP + 1)
    closed = _over_squares(np.bitwise_and, widened, _WIDEST_GAP + 1)
    # Closing a gap never overrules a region of the other direction.
    return np.where(closed == 3, trim(regions, _WIDEST_GAP), closed)


def _past(difference: np.ndarray, valid: np.ndarray, limit: float) -> np.ndarray:
    """1 where it is below minus the limit, and 2 where it is above the limit."""
    rose, fell = (difference > limit) & valid, (difference < -limit) & valid
    return rose.view(np.uint8) * np.uint8(2) + fell.view(np.uint8)


def _over_squares(join: np.ufunc, plane: np.ndarray, side: int) -> np.ndarray:
    """Joins the values of each square. The result lacks `side // 2` pixels on each side."""
    for _ in range(side - 1):
        plane = join(plane[:-1], plane[1:])
        plane = join(plane[:, :-1], plane[:, 1:])
    return plane
