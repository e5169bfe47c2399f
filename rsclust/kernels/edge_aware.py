"""Class memberships in space: smoothing that stops at edges, and the rescue of thin features."""

from collections.abc import Sequence

import numpy as np

from rsclust.core.block import trim
from rsclust.kernels.jit import LANES, kernel, lanes, widened

THIN_REACH = 4
_DIRECTIONS, _HALF_LENGTH, _TO_SIDE = 8, 5, 3
_FOOTHOLD = 0.3
_ANGLES = np.arange(_DIRECTIONS) * np.pi / _DIRECTIONS
_HEADINGS = np.column_stack([np.sin(_ANGLES), np.cos(_ANGLES)])
_STEPS = np.arange(-_HALF_LENGTH, _HALF_LENGTH + 1)
# Offsets in rows and columns: (directions, steps, 2) along a line and (directions, 2) to its side.
_ALONG = np.rint(_HEADINGS[:, None] * _STEPS[:, None]).astype(np.int64)
_ACROSS = np.rint(_TO_SIDE * _HEADINGS[:, ::-1] * [1, -1]).astype(np.int64)
LINE_REACH = int((np.abs(_ALONG) + np.abs(_ACROSS)[:, None]).max())


def dilations(side: int) -> list[int]:
    """Steps 1, 2, 4, ... of 3 x 3 means that together span a window of this side."""
    steps: list[int] = []
    left = side // 2
    while left:
        steps.append(min(left, 1 << len(steps)))
        left -= steps[-1]
    return steps


def edge_aware_mean(
    planes: np.ndarray, guide: np.ndarray, valid: np.ndarray, steps: Sequence[int], limit: float
) -> np.ndarray:
    """Weighted 3 x 3 means at each step in turn; the result lacks `sum(steps)` pixels each side.

    A valid neighbour at squared distance d in the unsmoothed `guide` weighs (1 - d / limit)^2.
    The guide and `valid` may reach further than the planes, by as much on every side.
    """
    inset = (valid.shape[1] - planes.shape[2]) // 2
    if planes.shape[2] - 2 * sum(steps) < LANES:
        wider = edge_aware_mean(widened(planes), widened(guide), widened(valid), steps, limit)
        return wider[..., :-LANES].copy()
    planes, guide = np.ascontiguousarray(planes), np.ascontiguousarray(guide)
    usable, steepness = valid.astype(np.float32, "C"), np.float32(1 / max(limit, 1e-30))
    for step in steps:
        inset += step
        means = np.empty((len(planes), *trim(valid, inset).shape), np.float32)
        _weighted_mean(planes, guide, usable, step, steepness, means)
        planes = means
    return planes


@kernel
def _weighted_mean(
    planes: np.ndarray,
    guide: np.ndarray,
    usable: np.ndarray,
    step: int,
    steepness: np.float32,
    means: np.ndarray,
) -> None:
    """The `means` lie in the middle of the other arrays, which may each have any margin."""
    count, rows, width = means.shape
    zero, one = lanes.spread(np.float32(0)), lanes.spread(np.float32(1))
    slope, weights = lanes.spread(-steepness), np.empty(9 * LANES, np.float32)
    for row in range(rows):
        guide_row, planes_row = _middle(guide, width, row), _middle(planes, width, row)
        for start in range(0, width, LANES):
            column, total = min(start, width - LANES), zero
            for down in range(3):
                own = guide_row + column
                other = own + (down - 1) * step * guide.shape[2]
                left = middle = right = zero
                for plane in range(len(guide)):
                    value, at = (
                        lanes.load(guide, own + plane * usable.size),
                        other + plane * usable.size,
                    )
                    left = lanes.plus_square(left, lanes.minus(lanes.load(guide, at - step), value))
                    middle = lanes.plus_square(middle, lanes.minus(lanes.load(guide, at), value))
                    right = lanes.plus_square(
                        right, lanes.minus(lanes.load(guide, at + step), value)
                    )
                left = _weight(left, slope, lanes.load(usable, other - step))
                middle = _weight(middle, slope, lanes.load(usable, other))
                right = _weight(right, slope, lanes.load(usable, other + step))
                total = lanes.plus(lanes.plus(lanes.plus(total, left), middle), right)
                lanes.store(weights, 3 * down * LANES, left)
                lanes.store(weights, (3 * down + 1) * LANES, middle)
                lanes.store(weights, (3 * down + 2) * LANES, right)
            share = lanes.over(one, lanes.greatest(total, one))
            for plane in range(count):
                mean, own = zero, plane * planes.shape[1] * planes.shape[2] + planes_row + column
                for down in range(3):
                    at, first = own + (down - 1) * step * planes.shape[2], 3 * down * LANES
                    part = lanes.times(lanes.load(weights, first + LANES), lanes.load(planes, at))
                    for across in (-1, 1):
                        weight = lanes.load(weights, first + (1 + across) * LANES)
                        part = lanes.plus_product(
                            part, weight, lanes.load(planes, at + across * step)
                        )
                    mean = lanes.plus(mean, part)
                lanes.store(means, (plane * rows + row) * width + column, lanes.times(mean, share))


@kernel
def _middle(planes: np.ndarray, width: int, row: int) -> int:
    """The flat position at which a row of the planes' middle, which is `width` wide, starts."""
    margin = (planes.shape[2] - width) // 2
    return (row + margin) * planes.shape[2] + margin


@kernel
def _weight(distance: object, slope: object, usable: object) -> object:
    likeness = lanes.plus_product(lanes.spread(np.float32(1)), distance, slope)
    likeness = lanes.greatest(likeness, lanes.spread(np.float32(0)))
    return lanes.times(lanes.times(likeness, likeness), usable)


@kernel
def restore_thin(
    own: np.ndarray,
    own_labels: np.ndarray,
    valid: np.ndarray,
    decisive: float,
    labels: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Give pixels back their `own` memberships where smoothing erased a thin feature.

    That is where the pixel rules the smoothed label out, by the ratio `decisive`, and its own class
    fills much of its 3 x 3 but under half of its 9 x 9. `own` has a halo of at least 4.
    """
    halo = (len(valid) - len(labels)) // 2
    for row in range(len(labels)):
        for column in range(labels.shape[1]):
            y, x = row + halo, column + halo
            kind, label = own_labels[y, x], labels[row, column]
            if kind == label or own[label, y, x] >= decisive * own[kind, y, x]:
                continue
            total, count = _around(own, valid, kind, y, x, 1)
            if total < 0.4 * count:
                continue
            total, count = _around(own, valid, kind, y, x, THIN_REACH)
            if total < 0.5 * count:
                labels[row, column] = kind
                for plane in range(len(shares)):
                    shares[plane, row, column] = own[plane, y, x]


@kernel
def _around(
    own: np.ndarray, valid: np.ndarray, kind: int, y: int, x: int, reach: int
) -> tuple[float, int]:
    """The sum of a class's memberships among the valid pixels of a window, and their number."""
    total, count = 0.0, 0
    for down in range(2 * reach + 1):
        part, row = 0.0, np.uint64(y - reach + down)
        for across in range(2 * reach + 1):
            column = np.uint64(x - reach + across)
            part += own[kind, row, column] * np.float32(valid[row, column])
            count += valid[row, column]
        total += part
    return total, count


@kernel
def restore_lines(
    own: np.ndarray,
    own_labels: np.ndarray,
    features: np.ndarray,
    valid: np.ndarray,
    contrast: float,
    labels: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Give pixels back their `own` memberships where smoothing erased a line through them.

    That is a straight strip of 11 pixels whose mean features m stand out from those of the strips
    3 pixels to either side, a and b: (m - a) . (m - b) > `contrast`. At the edge of a field, one
    factor is near 0. The smoothed label must also have under 30% of the strip's `own` memberships,
    and more than that beside it. The pixel must pass the contrast and the 30% on its own too.
    `labels` and `shares` are changed; the other arrays are contiguous, with a halo of `LINE_REACH`
    or more.
    """
    along = _ALONG[:, :, 0] * valid.shape[1] + _ALONG[:, :, 1]
    across = _ACROSS[:, 0] * valid.shape[1] + _ACROSS[:, 1]
    own, features = own.reshape(len(own), -1), features.reshape(len(features), -1)
    halo, width = (len(own_labels) - len(labels)) // 2, labels.shape[1]
    ridges, flat, usable = np.empty(width, np.float32), own.ravel(), valid.ravel()
    contested, left_over = np.empty(width, np.uint32), np.empty(width, np.uint32)
    least, length = np.float32(contrast), 2 * _HALF_LENGTH + 1
    for row in range(len(labels)):
        start = (row + halo) * own_labels.shape[1] + halo
        kinds, smoothed, doubts = own_labels[row + halo, halo:], labels[row], 0
        # Each test shortens a list of columns, without jumps that the processor would have to guess.
        for column in range(width):
            contested[np.uint64(doubts)], label = column, smoothed[column]
            doubts += (kinds[column] != label) & (own[label, np.uint64(start + column)] < _FOOTHOLD)
        for way in range(_DIRECTIONS if doubts else 0):
            side, steps = across[way], along[way]
            _ridges(features, start, side, ridges)
            kept = 0
            for x in contested[:doubts]:
                left_over[np.uint64(kept)] = x
                kept += (ridges[x] > least) & (kinds[x] != smoothed[x])
            tried, kept = kept, 0
            for x in left_over[:tried]:
                here, claimed = smoothed[x] * own.shape[1] + start + x, np.float32(0)
                for step in range(length):
                    claimed += flat[np.uint64(here + steps[step])]
                left_over[np.uint64(kept)] = x
                kept += 1 if claimed < _FOOTHOLD * length else 0
            tried, kept = kept, 0
            for x in left_over[:tried]:
                here, beside = smoothed[x] * own.shape[1] + start + x, np.float32(0)
                for step in range(length):
                    at = here + steps[step]
                    beside += flat[np.uint64(at - side)] + flat[np.uint64(at + side)]
                left_over[np.uint64(kept)] = x
                kept += 1 if beside >= 2 * _FOOTHOLD * length else 0
            for x in left_over[:kept]:
                if _ridge(features, usable, start + x, steps, side) > contrast:
                    smoothed[x] = kinds[x]
                    for plane in range(len(shares)):
                        shares[plane, row, x] = own[plane, start + x]


@kernel
def _ridges(features: np.ndarray, start: int, side: int, ridges: np.ndarray) -> None:
    """(m - a) . (m - b) of single pixels from a flat position."""
    for pixel in range(len(ridges)):
        ridges[pixel] = 0
    for band in range(len(features)):
        for pixel in range(len(ridges)):
            value = features[band, np.uint64(start + pixel)]
            left = value - features[band, np.uint64(start - side + pixel)]
            ridges[pixel] += left * (value - features[band, np.uint64(start + side + pixel)])


@kernel
def _ridge(
    features: np.ndarray, valid: np.ndarray, here: int, along: np.ndarray, side: int
) -> float:
    """(m - a) . (m - b) of three strips, or 0 if they touch nodata."""
    ridge = 0.0
    for band in range(len(features)):
        left = right = np.float32(0)
        for step in range(2 * _HALF_LENGTH + 1):
            at = here + along[step]
            value = features[band, np.uint64(at)]
            left += value - features[band, np.uint64(at - side)]
            right += value - features[band, np.uint64(at + side)]
        ridge += float(left * right)
    for step in range(2 * _HALF_LENGTH + 1):
        at = here + along[step]
        ridge *= valid[np.uint64(at)] & valid[np.uint64(at - side)] & valid[np.uint64(at + side)]
    return ridge / len(along) ** 2
