"""The votes of decision trees, for 512 pixels at a time.

The pixels go down a tree together, as a bit mask that each split divides. Only nodes that some pixel
reaches are visited, a level at a time and without a branch that depends on the data. A pixel's votes
are summed in the same order whatever its neighbours are.
"""

from typing import NamedTuple

import numpy as np

from rsclust.kernels import lanes, masks
from rsclust.kernels.jit import kernel
from rsclust.kernels.masks import PIXELS, WORDS
from rsclust.kernels.thresholds import Columns, at_most, fill_table

# No pixel is in two nodes of a level, or in two leaves. One more place takes the empty masks.
_QUEUE = PIXELS + 1
_LEAVES = 2 * _QUEUE
_COUNTER_BITS = 7


class Nodes(NamedTuple):
    """Trees as `model.trees.Trees` describes them. A row of `splits` holds the two table rows of a
    threshold and the two children. Mixed leaf i has the entries from `starts[i]` to the next."""

    roots: np.ndarray
    weights: np.ndarray
    splits: np.ndarray
    starts: np.ndarray
    classes: np.ndarray
    shares: np.ndarray


class Voter(NamedTuple):
    nodes: Nodes
    columns: Columns
    table_rows: int
    classes: int

    def votes(self, features: np.ndarray, trees: slice = slice(None)) -> np.ndarray:
        """The weighted sum of some trees' class shares, float32 (classes, pixels)."""
        nodes = self.nodes._replace(
            roots=self.nodes.roots[trees], weights=self.nodes.weights[trees]
        )
        votes = np.empty((self.classes, features.shape[1]), np.float32)
        _vote(
            np.ascontiguousarray(features, np.float32),
            nodes,
            self.columns,
            _blank_masks(self.table_rows + 1),
            _blank_masks(3 * _QUEUE),
            _blank_masks(self.classes * (_COUNTER_BITS + 1)),
            np.zeros(3 * _QUEUE, np.int32),
            np.zeros(PIXELS, np.uint32),
            np.zeros(PIXELS, np.uint16),
            np.zeros((self.classes, PIXELS), np.float32),
            votes,
        )
        return votes


def _blank_masks(count: int) -> np.ndarray:
    """Each mask lies in one cache line."""
    words = np.zeros((count + 1) * WORDS, np.uint64)
    return words[-words.ctypes.data % 64 // 8 :][: count * WORDS].reshape(count, WORDS)


@kernel
def _descend(splits: np.ndarray, table: np.ndarray, queue: np.ndarray, reached: np.ndarray) -> int:
    """Take the pixels in the queue's first place to their leaves, which are listed from `_LEAVES`
    to the place returned. `reached` holds the node of each place."""
    first, end, leaves = 0, 1, _LEAVES
    while end > first:
        following = tail = _QUEUE - first
        for place in range(first, end):
            node, pixels = np.uint32(reached[np.uint64(place)]), masks.load(queue, place)
            left = masks.both(pixels, at_most(table, splits[node, 0], splits[node, 1]))
            for child, part in (
                (splits[node, 2], left),
                (splits[node, 3], masks.just_one(pixels, left)),
            ):
                # Arithmetic, since a compiler may turn a choice into a branch.
                is_leaf, occupied = np.int64(child) >> 63, masks.occupied(part)
                target = tail + ((leaves - tail) & is_leaf)
                masks.store(queue, target, part)
                reached[np.uint64(target)] = child
                leaves += occupied & is_leaf
                tail += occupied & ~is_leaf
        first, end = following, tail
    return leaves


@kernel
def _add_mixed(nodes: Nodes, leaf: int, weight: float, mask: np.ndarray, sums: np.ndarray) -> None:
    for word in range(WORDS):
        bits = np.int64(mask[word])
        while bits:
            pixel = np.uint64(64 * word + lanes.lowest_bit(bits))
            bits &= bits - 1
            for entry in range(nodes.starts[leaf], nodes.starts[leaf + 1]):
                sums[nodes.classes[entry], pixel] += weight * nodes.shares[entry]


@kernel
def _count(counters: np.ndarray, classes: int) -> None:
    """Add each class's mask of one tree to its binary counter, which has a mask a bit."""
    for place in range(classes):
        carry = masks.load(counters, place)
        if masks.occupied(carry):
            masks.store(counters, place, masks.empty())
            for bit in range(_COUNTER_BITS):
                row = classes + place * _COUNTER_BITS + bit
                held = masks.load(counters, row)
                masks.store(counters, row, masks.just_one(held, carry))
                carry = masks.both(held, carry)


@kernel
def _empty_counters(counters: np.ndarray, weight: float, sums: np.ndarray) -> None:
    for place in range(len(sums)):
        for bit in range(_COUNTER_BITS):
            row = len(sums) + place * _COUNTER_BITS + bit
            if masks.occupied(masks.load(counters, row)):
                amount = weight * np.float32(1 << bit)
                for word in range(WORDS):
                    bits, at = counters[row, word], 2 * (place * WORDS + word)
                    masks.add_where(sums, at, np.uint32(bits), amount)
                    masks.add_where(sums, at + 1, np.uint32(bits >> np.uint64(32)), amount)
                masks.store(counters, row, masks.empty())


@kernel
def _vote(
    features: np.ndarray,
    nodes: Nodes,
    columns: Columns,
    table: np.ndarray,
    queue: np.ndarray,
    counters: np.ndarray,
    reached: np.ndarray,
    cells: np.ndarray,
    ranks: np.ndarray,
    sums: np.ndarray,
    votes: np.ndarray,
) -> None:
    """Pure leaves of trees with one weight are counted in masks, and turned into sums together."""
    classes, trees = len(votes), len(nodes.roots)
    for start in range(0, votes.shape[1], PIXELS):
        fill_table(features, start, columns, cells, ranks, table)
        counted = 0
        for tree in range(trees):
            root, weight = nodes.roots[tree], nodes.weights[tree]
            first = _LEAVES if root < 0 else 0
            reached[first] = root
            masks.store(queue, first, masks.full())
            end = _LEAVES + 1 if root < 0 else _descend(nodes.splits, table, queue, reached)
            for place in range(_LEAVES, end):
                leaf = ~reached[np.uint64(place)]
                if leaf < classes:
                    pixels = masks.either(masks.load(counters, leaf), masks.load(queue, place))
                    masks.store(counters, leaf, pixels)
                else:
                    _add_mixed(nodes, leaf - classes, weight, queue[place], sums)
            _count(counters, classes)
            counted += 1
            last = tree + 1 == trees or nodes.weights[tree + 1] != weight
            if last or counted == 2**_COUNTER_BITS - 1:
                _empty_counters(counters, weight, sums)
                counted = 0
        for place in range(classes):
            source, target = sums[place], votes[place, start : start + PIXELS]
            for pixel in range(len(target)):
                target[pixel] = source[pixel]
            for pixel in range(PIXELS):
                source[pixel] = 0
