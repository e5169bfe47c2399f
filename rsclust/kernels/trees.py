"""The votes of decision trees, for 1,024 pixels at a time.

The pixels go down a tree together, as a bit mask that each split divides. Only nodes that some pixel
reaches are visited, so the pixels are first sorted by their path through one tree, which puts like
ones in the same mask. A pixel's votes are summed in the same order whatever its companions are.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rsclust.core.limits import MIB
from rsclust.kernels.gaussian import highest
from rsclust.kernels.jit import PIXELS, WORDS, kernel, lanes, masks
from rsclust.kernels.thresholds import at_most, fill_ranks, fill_table, index_splits

# No pixel is in two nodes of a level, and each node has two children.
_LEVEL = 2 * PIXELS
_COUNTER_BITS = 7
# More pixels sort into purer masks, until their rows no longer fit the second-level cache.
_BATCH_PIXELS, _BATCH_BYTES = 2**17, 12 * MIB
# With fewer splits a feature, moving the pixels costs more than it saves.
_SPLITS_WORTH_SORTING = 300


class Nodes(NamedTuple):
    """Trees as `model.forest.Trees` describes them. A row of `splits` holds the two table rows of a
    threshold and the two children. Mixed leaf i has the entries from `starts[i]` to the next."""

    roots: np.ndarray
    weights: np.ndarray
    splits: np.ndarray
    starts: np.ndarray
    classes: np.ndarray
    shares: np.ndarray


class Voter:
    """Takes the records of `model.forest.Tables`, which must have been checked."""

    def __init__(
        self,
        classes: int,
        trees: np.ndarray,
        splits: np.ndarray,
        sizes: np.ndarray,
        shares: np.ndarray,
    ) -> None:
        self._classes = classes
        self._columns, rows, self._table_rows = index_splits(splits["feature"], splits["threshold"])
        self._nodes = Nodes(
            trees["root"].astype(np.int32),
            # Equal trees weigh exactly 1, so that equal counts of votes are a tie.
            trees["weight"] / trees["weight"].max(),
            np.hstack([rows, splits["children"]]),
            np.append(0, sizes.cumsum()).astype(np.uint32),
            shares["class"].astype(np.uint16),
            shares["share"].astype(np.float32),
        )
        columns = len(self._columns.layout)
        self._batch = max(PIXELS, min(_BATCH_PIXELS, _BATCH_BYTES // (2 * columns + 4 * classes)))
        self._sorts = len(splits) > _SPLITS_WORTH_SORTING * columns
        # For sorting, every leaf is one last split that leads to itself.
        children = np.append(splits["children"], [-1, -1])
        self._guide = (
            np.append(splits["feature"], 0).astype(np.uint16),
            np.append(splits["threshold"], np.inf).astype(np.float32),
            np.where(children < 0, len(splits), children).astype(np.uint32),
        )

    def memberships(self, features: np.ndarray) -> np.ndarray:
        shares = np.empty((self._classes, features.shape[1]), np.float32)
        for span, order, votes in self._batches(features):
            votes /= self._nodes.weights.sum()
            for target, source in zip(shares[:, span], votes, strict=True):
                target[order] = source
        return shares

    def label(self, features: np.ndarray) -> np.ndarray:
        labels = np.empty(features.shape[1], np.uint16)
        for span, order, votes in self._batches(features):
            labels[span][order] = highest(votes)
        return labels

    def _batches(
        self, features: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray | slice, np.ndarray]]:
        """Runs of pixels, their order, and in that order their votes (classes, pixels)."""
        features, total = np.ascontiguousarray(features, np.float32), features.shape[1]
        table, queue = _blank_masks(self._table_rows + 1), _blank_masks(2 * _LEVEL)
        counters = _blank_masks(self._classes * (_COUNTER_BITS + 1))
        batches = -(-total // self._batch)
        for batch in range(batches):
            first, end = batch * total // batches, (batch + 1) * total // batches
            paths = np.zeros((end - first) * self._sorts, np.uint16)
            _trace(features, first, self._guide, paths)
            order = np.argsort(paths, kind="stable")
            padded = end - first + (first - end) % PIXELS
            ranks = np.empty((len(self._columns.layout), padded), np.uint16)
            fill_ranks(features, first, end - first, self._columns, order.astype(np.uint32), ranks)
            votes = np.empty((self._classes, end - first), np.float32)
            _vote(ranks, self._nodes, self._columns.layout, table, queue, counters, votes)
            yield slice(first, end), order if self._sorts else slice(None), votes


def _blank_masks(count: int) -> np.ndarray:
    """Each mask lies in one cache line."""
    words = np.zeros((count + 1) * WORDS, np.uint64)
    return words[-words.ctypes.data % 64 // 8 :][: count * WORDS].reshape(count, WORDS)


@kernel
def _trace(
    features: np.ndarray, first: int, guide: tuple[np.ndarray, ...], paths: np.ndarray
) -> None:
    """Each pixel's first 12 turns from split 0, a bit each."""
    (tested, thresholds, children), nodes = guide, np.empty(PIXELS, np.uint32)
    for start in range(0, len(paths), len(nodes)):
        turns = paths[start : start + len(nodes)]
        for pixel in range(len(turns)):
            nodes[pixel] = 0
        for _ in range(12):
            for pixel in range(len(turns)):
                node = nodes[pixel]
                turn = features[tested[node], np.uint64(first + start + pixel)] > thresholds[node]
                nodes[pixel] = children[np.uint64(2 * node + turn)]
                turns[pixel] = 2 * turns[pixel] + turn


@kernel
def _descend(
    nodes: Nodes,
    tree: int,
    table: np.ndarray,
    queue: np.ndarray,
    reached: np.ndarray,
    live: np.ndarray,
    counters: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Take all pixels to a tree's leaves: a pure one's go to `counters`, a mixed one's to `sums`.

    `queue` holds the masks of two levels, `reached` their nodes, and `live` the places of the splits
    that have pixels. Children go to fixed places and are sorted out afterwards, 64 at a time. Were the
    places to depend on the masks, a processor that does not guess addresses would wait at each node.
    """
    splits, classes = nodes.splits, len(sums)
    masks.store(queue, 0, masks.full())
    reached[0] = nodes.roots[tree]
    occupied, leaves = 1, 1 if reached[0] < 0 else 0
    first = end = level = base = tail = 0
    while True:
        bits = occupied & ~leaves
        while bits:
            live[np.uint64(tail)] = base + lanes.lowest_bit(bits)
            bits &= bits - 1
            tail += 1
        bits = occupied & leaves
        while bits:
            slot = base + lanes.lowest_bit(bits)
            bits &= bits - 1
            leaf = ~reached[np.uint64(slot)]
            if leaf < classes:
                pixels = masks.either(masks.load(counters, leaf), masks.load(queue, slot))
                masks.store(counters, leaf, pixels)
            else:
                _add_mixed(nodes, leaf - classes, nodes.weights[tree], queue, slot, sums)
        base += 64
        if first == end:
            if tail == level:
                return
            first, end = level, tail
            level = base = tail = _LEVEL - level
        count, occupied, leaves = min(32, end - first), 0, 0
        for offset in range(count - 1, -1, -1):
            parent, slot = live[np.uint64(first + offset)], base + 2 * offset
            node, pixels = np.uint32(reached[parent]), masks.load(queue, parent)
            left = masks.both(pixels, at_most(table, splits[node, 0], splits[node, 1]))
            right = masks.just_one(pixels, left)
            low, high = splits[node, 2], splits[node, 3]
            masks.store(queue, slot, left)
            masks.store(queue, slot + 1, right)
            reached[np.uint64(slot)], reached[np.uint64(slot + 1)] = low, high
            occupied = 4 * occupied + 2 * masks.occupied(right) + masks.occupied(left)
            leaves = 4 * leaves + 2 * (high < 0) + (low < 0)
        first += count


@kernel
def _add_mixed(
    nodes: Nodes, leaf: int, weight: float, queue: np.ndarray, slot: int, sums: np.ndarray
) -> None:
    filled = 0
    for half in range(2 * WORDS):
        filled |= int(_half_word(queue, slot, half) != 0) << half
    for entry in range(nodes.starts[leaf], nodes.starts[leaf + 1]):
        first, amount = 2 * WORDS * np.int64(nodes.classes[entry]), weight * nodes.shares[entry]
        halves = filled
        while halves:
            half = lanes.lowest_bit(halves)
            halves &= halves - 1
            masks.add_where(sums, first + half, _half_word(queue, slot, half), amount)


@kernel
def _half_word(array: np.ndarray, row: int, half: int) -> np.uint32:
    return np.uint32(array[np.uint64(row), np.uint64(half >> 1)] >> np.uint64(32 * (half & 1)))


@kernel
def _count(counters: np.ndarray, classes: int) -> None:
    """Add each class's mask of one tree to its binary counter, which has a mask a bit."""
    for slot in range(classes):
        carry = masks.load(counters, slot)
        if masks.occupied(carry):
            masks.store(counters, slot, masks.empty())
            for bit in range(_COUNTER_BITS):
                row = classes + slot * _COUNTER_BITS + bit
                held = masks.load(counters, row)
                masks.store(counters, row, masks.just_one(held, carry))
                carry = masks.both(held, carry)


@kernel
def _empty_counters(counters: np.ndarray, weight: float, sums: np.ndarray) -> None:
    for slot in range(len(sums)):
        for bit in range(_COUNTER_BITS):
            row = len(sums) + slot * _COUNTER_BITS + bit
            if masks.occupied(masks.load(counters, row)):
                amount = weight * np.float32(1 << bit)
                for word in range(WORDS):
                    bits, at = counters[row, word], 2 * (slot * WORDS + word)
                    masks.add_where(sums, at, np.uint32(bits), amount)
                    masks.add_where(sums, at + 1, np.uint32(bits >> np.uint64(32)), amount)
                masks.store(counters, row, masks.empty())


@kernel
def _vote(
    ranks: np.ndarray,
    nodes: Nodes,
    layout: np.ndarray,
    table: np.ndarray,
    queue: np.ndarray,
    counters: np.ndarray,
    votes: np.ndarray,
) -> None:
    """Pure leaves of trees with one weight are counted in masks, and turned into sums together."""
    classes, trees = len(votes), len(nodes.roots)
    reached, live = np.zeros(2 * _LEVEL, np.int32), np.zeros(2 * _LEVEL, np.uint32)
    sums = np.zeros((classes, PIXELS), np.float32)
    for start in range(0, votes.shape[1], PIXELS):
        fill_table(ranks, start, layout, table)
        counted = 0
        for tree in range(trees):
            weight = nodes.weights[tree]
            _descend(nodes, tree, table, queue, reached, live, counters, sums)
            _count(counters, classes)
            counted += 1
            last = tree + 1 == trees or nodes.weights[tree + 1] != weight
            if last or counted == 2**_COUNTER_BITS - 1:
                _empty_counters(counters, weight, sums)
                counted = 0
        for slot in range(classes):
            source, target = sums[slot], votes[slot, start : start + PIXELS]
            for pixel in range(len(target)):
                target[pixel] = source[pixel]
            for pixel in range(PIXELS):
                source[pixel] = 0
