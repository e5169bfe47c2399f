"""The cheapest cluster under a symmetry cost, by an exact search among boxed reference points."""

import math
from typing import NamedTuple

import numpy as np

from rsclust.kernels.jit import LANES, kernel, lanes

_LEAF = 2 * LANES
_FAR = np.float32(1e17)


class Leaves(NamedTuple):
    """Points split at medians into leaves (leaves, features, 32), with a box round each.

    `boxes` is (groups of 16 leaves, features, low and high, 16). Padding lies far away.
    """

    points: np.ndarray
    boxes: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray) -> "Leaves":
        """From points (points, features)."""
        pending, leaves = [points.astype(np.float32)], []
        while pending:
            if len(part := pending.pop()) <= _LEAF:
                leaves.append(part)
                continue
            order = part[:, part.var(axis=0).argmax()].argsort(kind="stable")
            pending += np.split(part[order], [-(-len(part) // (2 * _LEAF)) * _LEAF])
        groups, features = -(-len(leaves) // LANES), points.shape[1]
        packed = np.full((groups * LANES, features, _LEAF), _FAR)
        boxes = np.full((groups * LANES, features, 2), _FAR)
        for position, leaf in enumerate(leaves):
            packed[position, :, : len(leaf)] = leaf.T
            boxes[position] = np.column_stack([leaf.min(axis=0), leaf.max(axis=0)])
        return cls(packed, boxes.reshape(groups, LANES, features, 2).transpose(0, 2, 3, 1).copy())


@kernel
def cheapest(
    features: np.ndarray,
    reaches: np.ndarray,
    centres: np.ndarray,
    axes: np.ndarray,
    slack: float,
    points: np.ndarray,
    boxes: np.ndarray,
    labels: np.ndarray,
    asymmetries: np.ndarray,
) -> None:
    """Minimise (asymmetry + slack) * (reach + slack) over clusters; ties go to the first.

    `reaches` is (clusters, pixels). The asymmetry is the mean distance from a pixel's mirror image
    to its two nearest points. A zero axis mirrors through the centre.
    """
    size, clusters, groups = len(features), len(centres), len(boxes)
    mirror, remaining = np.empty(size, np.float32), np.empty(clusters, np.float32)
    gaps = np.empty(groups * LANES, np.float32)
    zero, infinite = lanes.spread(np.float32(0)), lanes.spread(np.float32(np.inf))
    for pixel in range(features.shape[1]):
        for cluster in range(clusters):
            remaining[cluster] = reaches[cluster, pixel]
        best = np.inf
        labels[pixel], asymmetries[pixel] = 0, np.inf
        for _ in range(clusters):
            cluster = 0
            for other in range(1, clusters):
                cluster = other if remaining[other] < remaining[cluster] else cluster
            factor = np.float64(remaining[cluster]) + slack
            remaining[cluster] = np.inf
            if slack * factor > best:
                break
            # Only an asymmetry below this can win. The margin covers float32 rounding.
            cap = (best / factor - slack) * 1.0001 + 1e-6 * slack if factor > 0 else np.inf
            along = np.float32(0)
            for f in range(size):
                along += (features[f, pixel] - centres[cluster, f]) * axes[cluster, f]
            for f in range(size):
                foot = centres[cluster, f] + along * axes[cluster, f]
                mirror[f] = foot + foot - features[f, pixel]

            closest = infinite
            for group in range(groups):
                total = zero
                for f in range(size):
                    value, start = lanes.spread(mirror[f]), (group * size + f) * 2 * LANES
                    below = lanes.minus(lanes.load(boxes, start), value)
                    above = lanes.minus(value, lanes.load(boxes, start + LANES))
                    outside = lanes.greatest(lanes.greatest(below, above), zero)
                    total = lanes.plus_square(total, outside)
                lanes.store(gaps, group * LANES, total)
                closest = lanes.least(closest, total)
            nearest_box = lanes.two_lowest(closest, infinite)[0]
            if nearest_box > cap * cap:
                continue
            farthest = np.float32((2 * cap - math.sqrt(nearest_box)) ** 2)

            # The nearest boxes go first, and their points then rule out most of the others.
            low = high = infinite
            limit, first, second = nearest_box, np.float32(np.inf), np.float32(np.inf)
            for _ in range(2):
                for group in range(groups):
                    wanted = lanes.at_most(lanes.load(gaps, group * LANES), lanes.spread(limit))
                    while wanted:
                        leaf = group * LANES + lanes.lowest_bit(wanted)
                        wanted &= wanted - 1
                        gaps[leaf] = np.nan
                        left = right = zero
                        for f in range(size):
                            value, start = lanes.spread(mirror[f]), (leaf * size + f) * _LEAF
                            step = lanes.minus(lanes.load(points, start), value)
                            left = lanes.plus_square(left, step)
                            step = lanes.minus(lanes.load(points, start + LANES), value)
                            right = lanes.plus_square(right, step)
                        nearer = lanes.least(left, right)
                        high = lanes.least(high, lanes.greatest(left, right))
                        high = lanes.least(high, lanes.greatest(low, nearer))
                        low = lanes.least(low, nearer)
                first, second = lanes.two_lowest(low, high)
                limit = min(second, farthest)
            asymmetry = np.float32(0.5) * (np.sqrt(first) + np.sqrt(second))
            cost = (asymmetry + slack) * factor
            if cost < best or (cost == best and cluster < labels[pixel]):
                best, labels[pixel], asymmetries[pixel] = cost, cluster, asymmetry
