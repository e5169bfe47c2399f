"""Class memberships in space: smoothing that stops at edges, and the rescue of thin features."""

from collections.abc import Sequence

import numpy as np

from rsclust.core.block import trim
from rsclust.kernels.jit import kernel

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
    """
    planes, guide = np.ascontiguousarray(planes), np.ascontiguousarray(guide)
    usable, inset = valid.astype(np.float32), 0
    for step in steps:
        inset += step
        means = np.empty((len(planes), *trim(valid, inset).shape), np.float32)
        _weighted_mean(planes, guide, usable, step, inset, np.float32(1 / max(limit, 1e-30)), means)
        planes = means
    return planes


@kernel
def _weighted_mean(
    planes: np.ndarray,
    guide: np.ndarray,
    usable: np.ndarray,
    step: int,
    inset: int,
    steepness: np.float32,
    means: np.ndarray,
) -> None:
    width, zero, one = means.shape[2], np.float32(0), np.float32(1)
    weights, total = np.empty((3, 3, width), np.float32), np.empty(width, np.float32)
    for row in range(means.shape[1]):
        for column in range(width):
            total[column] = 0
        for down in range(3):
            other = row + inset + (down - 1) * step
            left, middle, right = weights[down, 0], weights[down, 1], weights[down, 2]
            for column in range(width):
                left[column] = middle[column] = right[column] = 0
            for plane in range(len(guide)):
                own, line = guide[plane, row + inset, inset:], guide[plane, other]
                west, level, east = line[inset - step :], line[inset:], line[inset + step :]
                for column in range(width):
                    value = own[column]
                    a, b, c = west[column] - value, level[column] - value, east[column] - value
                    left[column] += a * a
                    middle[column] += b * b
                    right[column] += c * c
            for across in range(3):
                weight, there = weights[down, across], usable[other, inset + (across - 1) * step :]
                for column in range(width):
                    likeness = max(one - weight[column] * steepness, zero)
                    weight[column] = likeness * likeness * there[column]
                    total[column] += weight[column]
        for column in range(width):
            total[column] = one / max(total[column], one)
        for plane in range(len(planes)):
            mean = means[plane, row]
            for down in range(3):
                line = planes[plane, row + down * step]
                level, east = line[step:], line[2 * step :]
                left, middle, right = weights[down, 0], weights[down, 1], weights[down, 2]
                for column in range(width):
                    part = left[column] * line[column] + middle[column] * level[column]
                    part += right[column] * east[column]
                    mean[column] = part + (mean[column] if down else zero)
            for column in range(width):
                mean[column] *= total[column]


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
            thin = True
            for reach in (1, THIN_REACH):
                total = count = 0.0
                for down in range(y - reach, y + reach + 1):
                    for across in range(x - reach, x + reach + 1):
                        total += own[kind, down, across] * valid[down, across]
                        count += valid[down, across]
                thin = total >= 0.4 * count if reach == 1 else total < 0.5 * count
                if not thin:
                    break
            if thin:
                labels[row, column] = kind
                for plane in range(len(shares)):
                    shares[plane, row, column] = own[plane, y, x]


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
    ridges, ways = np.empty(width, np.float32), np.empty(width, np.int32)
    least, length = np.float32(contrast), 2 * _HALF_LENGTH + 1
    for row in range(len(labels)):
        start = (row + halo) * own_labels.shape[1] + halo
        kinds, smoothed = own_labels[row + halo, halo:], labels[row]
        # Cheap tests on whole rows leave few pixels and directions, a bit each, for the strips.
        for column in range(width):
            ways[column] = 0
        for way in range(_DIRECTIONS):
            for column in range(width):
                ridges[column] = 0
            for band in range(len(features)):
                line, side = features[band, start:], across[way]
                left, right = features[band, start - side :], features[band, start + side :]
                for column in range(width):
                    ridges[column] += (line[column] - left[column]) * (line[column] - right[column])
            bit = np.int32(1 << way)
            for column in range(width):
                ways[column] |= bit if ridges[column] > least else np.int32(0)
        for column in range(width):
            if ways[column] == 0 or kinds[column] == smoothed[column]:
                continue
            here, label = start + column, smoothed[column]
            left_over = ways[column] if own[label, here] < _FOOTHOLD else 0
            for way in range(_DIRECTIONS):
                if not left_over >> way:
                    break
                if not left_over >> way & 1:
                    continue
                side, claimed, beside = across[way], np.float32(0), np.float32(0)
                for step in range(length):
                    claimed += own[label, np.uint64(here + along[way, step])]
                if claimed >= _FOOTHOLD * length:
                    continue
                for step in range(length):
                    at = here + along[way, step]
                    beside += own[label, np.uint64(at - side)] + own[label, np.uint64(at + side)]
                if beside < 2 * _FOOTHOLD * length:
                    continue
                if _ridge(features, valid.ravel(), here, along[way], side) > contrast:
                    smoothed[column] = kinds[column]
                    for plane in range(len(shares)):
                        shares[plane, row, column] = own[plane, here]
                    break


@kernel
def _ridge(
    features: np.ndarray, valid: np.ndarray, here: int, along: np.ndarray, side: int
) -> float:
    """(m - a) . (m - b) of three strips, or 0 if they touch nodata."""
    for offset in along:
        if not valid[here + offset] & valid[here + offset - side] & valid[here + offset + side]:
            return 0.0
    ridge = 0.0
    for band in range(len(features)):
        left = right = np.float32(0)
        for step in range(2 * _HALF_LENGTH + 1):
            at = here + along[step]
            value = features[band, np.uint64(at)]
            left += value - features[band, np.uint64(at - side)]
            right += value - features[band, np.uint64(at + side)]
        ridge += float(left * right)
    return ridge / len(along) ** 2
