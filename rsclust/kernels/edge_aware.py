"""Class memberships in space: smoothing that stops at edges, and the rescue of thin features."""

from collections.abc import Sequence

import numpy as np

from rsclust.kernels.jit import kernel

THIN_REACH = 4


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
        means = np.empty(
            (len(planes), len(valid) - 2 * inset, valid.shape[1] - 2 * inset), np.float32
        )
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
