"""The votes of decision trees, for 1,024 pixels at a time.

The pixels go down a tree together, as a bit mask that each split divides. Branches that no pixel
reaches are passed over, so for large trees the pixels are first sorted by their path through one, which
puts like ones in the same mask. A pixel's votes are summed in the same order whatever its companions are.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rsclust.core.limits import MIB
from rsclust.kernels.gaussian import highest
from rsclust.kernels.jit import PIXELS, WORDS, kernel, lanes, masks
from rsclust.kernels.thresholds import SPARE_ROWS, at_most, fill_ranks, fill_table, index_splits

# Rows of the working masks. Those of splits that wait come first, and the smaller branch is taken
# first, so few wait. Then come an empty row, two for mixed leaves, and one for each class.
_EMPTY, _MIXED, _PURE = 32, 33, 35
# A wrong guess of the processor's costs more than so many idle splits.
_SPLITS_NEVER_PASSED = 3
# What a step holds: the table rows of its threshold, how far on its branch ends, whether it may be
# passed over, its own working mask and those of its children, and whether either is a mixed leaf.
_FIELDS = np.uint64(8)
_HIGH, _LOW, _LENGTH, _PASSABLE, _OWN, _LEFT, _RIGHT, _MIXES = np.arange(_FIELDS, dtype=np.uint64)
_COUNTER_BITS = 7
# More pixels sort into purer masks, until their rows no longer fit the second-level cache.
_BATCH_PIXELS, _BATCH_BYTES = 2**17, 12 * MIB
# With fewer splits a feature, moving the pixels costs more than it saves.
_SPLITS_WORTH_SORTING = 300


class Nodes(NamedTuple):
    """Splits as `steps` in the order of their visits. Each tree's stop at its entry in `ends`.

    `leaves` numbers each step's children that are mixed leaves. Leaf i has the `classes` and `shares`
    from `starts[i]` to the next.
    """

    ends: np.ndarray
    weights: np.ndarray
    steps: np.ndarray
    leaves: np.ndarray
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
        roots = trees["root"].astype(np.int32)
        steps = len(splits) + int((roots < 0).sum())
        self._nodes = Nodes(
            np.zeros(len(trees), np.uint64),
            # Equal trees weigh exactly 1, so that equal counts of votes are a tie.
            trees["weight"] / trees["weight"].max(),
            np.zeros((steps, _FIELDS), np.uint32),
            np.full((steps, 2), -1, np.int32),
            np.append(0, sizes.cumsum()).astype(np.uint32),
            shares["class"].astype(np.uint16),
            shares["share"].astype(np.float32),
        )
        _lay_out(roots, np.hstack([rows, splits["children"]]), classes, self._nodes)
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
        for first, ranks, order in self._batches(features):
            self._vote(ranks, order, self._nodes.weights.sum(), first, shares)
        return shares

    def label(self, features: np.ndarray) -> np.ndarray:
        labels = np.empty(features.shape[1], np.uint16)
        for first, ranks, order in self._batches(features):
            votes = np.empty((self._classes, min(ranks.shape[1], len(labels) - first)), np.float32)
            self._vote(ranks, order, np.float32(1), 0, votes)
            labels[first : first + ranks.shape[1]] = highest(votes)
        return labels

    def _batches(self, features: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Where each run of pixels starts, their ranks, and their order in those if it is another."""
        features, total = np.ascontiguousarray(features, np.float32), features.shape[1]
        batches = max(-(-total // self._batch), 1)
        size = max(-(-total // (batches * PIXELS)), 1) * PIXELS
        for first in range(0, total, size):
            count, order = min(size, total - first), np.empty(0, np.uint32)
            if self._sorts:
                paths = np.zeros(count, np.uint16)
                _trace(features, first, self._guide, paths)
                order = np.argsort(paths, kind="stable").astype(np.uint32)
            ranks = np.empty((len(self._columns.layout), count + -count % PIXELS), np.uint16)
            fill_ranks(features, first, count, self._columns, order, ranks)
            yield first, ranks, order

    def _vote(
        self, ranks: np.ndarray, order: np.ndarray, whole: np.float32, first: int, votes: np.ndarray
    ) -> None:
        table = _masks(self._table_rows + SPARE_ROWS)
        working = _masks(_PURE + self._classes * (_COUNTER_BITS + 1))
        working[:] = 0
        _vote(ranks, order, self._nodes, self._columns.layout, table, working, whole, first, votes)


def _masks(count: int) -> np.ndarray:
    """Each mask lies in one cache line."""
    words = np.empty((count + 1) * WORDS, np.uint64)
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
def _lay_out(roots: np.ndarray, splits: np.ndarray, classes: int, nodes: Nodes) -> None:
    """Fill in `nodes` from `splits`, whose rows hold two table rows and two children."""
    sizes, places = np.ones(len(splits), np.int64), np.zeros(len(splits), np.int64)
    for split in range(len(splits) - 1, -1, -1):
        for child in splits[split, 2:]:
            sizes[split] += sizes[child] if child >= 0 else 0
    end = 0
    for tree, root in enumerate(roots):
        if root >= 0:
            places[root] = end
        else:  # A lone leaf becomes both children of any split.
            _set_leaf(nodes, end, 0, ~root - classes, classes)
            _set_leaf(nodes, end, 1, ~root - classes, classes)
        end += sizes[root] if root >= 0 else 1
        nodes.ends[tree] = end * _FIELDS
    for split in range(len(splits)):
        place = places[split]
        step, size = nodes.steps[place], sizes[split]
        step[_HIGH], step[_LOW] = splits[split, 0], splits[split, 1]
        step[_LENGTH], step[_PASSABLE] = size * _FIELDS, size > _SPLITS_NEVER_PASSED
        for side in range(2):
            child, other = splits[split, 2 + side], splits[split, 3 - side]
            if child < 0:
                _set_leaf(nodes, place, side, ~child - classes, classes)
                continue
            beside = sizes[other] if other >= 0 else 0
            is_first = sizes[child] + side <= beside
            places[child] = place + 1 + (0 if is_first else beside)
            slot = step[_OWN] + is_first
            step[_RIGHT if side else _LEFT] = nodes.steps[places[child], _OWN] = slot


@kernel
def _set_leaf(nodes: Nodes, place: int, side: int, mixed: int, classes: int) -> None:
    """Pure leaves come before the first `mixed` one, and so are negative."""
    step = nodes.steps[place]
    step[_RIGHT if side else _LEFT] = _MIXED + side if mixed >= 0 else _PURE + classes + mixed
    step[_MIXES] |= mixed >= 0
    nodes.leaves[place, side] = mixed


@kernel
def _descend(
    steps: np.ndarray, at: np.uint64, end: np.uint64, table: np.ndarray, working: np.ndarray
) -> np.uint64:
    """Take the flat `steps` until the `end`, or one that reaches a mixed leaf, and say which.

    The pixels of a pure leaf join those of its class.
    """
    while at < end:
        pixels = masks.load(working, steps[at + _OWN])
        if masks.occupied(pixels) < steps[at + _PASSABLE]:
            at += steps[at + _LENGTH]
            continue
        passing = masks.both(pixels, at_most(table, steps[at + _HIGH], steps[at + _LOW]))
        left, right, mixes = steps[at + _LEFT], steps[at + _RIGHT], steps[at + _MIXES]
        held = masks.load(working, left if left >= _PURE else _EMPTY)
        masks.store(working, left, masks.either(held, passing))
        held = masks.load(working, right if right >= _PURE else _EMPTY)
        masks.store(working, right, masks.either(held, masks.just_one(pixels, passing)))
        if mixes:
            break
        at += _FIELDS
    return at


@kernel
def _add_mixed(
    nodes: Nodes, leaf: int, weight: float, working: np.ndarray, slot: int, sums: np.ndarray
) -> None:
    filled = 0
    for half in range(2 * WORDS):
        filled |= int(_half_word(working, slot, half) != 0) << half
    for entry in range(nodes.starts[leaf], nodes.starts[leaf + 1]):
        first, amount = 2 * WORDS * np.int64(nodes.classes[entry]), weight * nodes.shares[entry]
        halves = filled
        while halves:
            half = lanes.lowest_bit(halves)
            halves &= halves - 1
            masks.add_where(sums, first + half, _half_word(working, slot, half), amount)


@kernel
def _half_word(array: np.ndarray, row: int, half: int) -> np.uint32:
    return np.uint32(array[np.uint64(row), np.uint64(half >> 1)] >> np.uint64(32 * (half & 1)))


@kernel
def _count(counters: np.ndarray, classes: int, bits: int) -> None:
    """Add each class's mask of one tree to its binary counter, which has a mask a bit."""
    for slot in range(classes):
        carry = masks.load(counters, slot)
        if masks.occupied(carry):
            masks.store(counters, slot, masks.empty())
            for bit in range(bits):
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
    order: np.ndarray,
    nodes: Nodes,
    layout: np.ndarray,
    table: np.ndarray,
    working: np.ndarray,
    whole: np.float32,
    first: int,
    votes: np.ndarray,
) -> None:
    """Fill `votes` from the `first` pixel, as shares of the `whole`.

    Pure leaves of trees with one weight are counted in masks, and turned into sums together.
    """
    classes, trees, counters = len(votes), len(nodes.ends), working[_PURE:]
    steps, sums = nodes.steps.ravel(), np.zeros((classes, PIXELS), np.float32)
    for start in range(0, ranks.shape[1], PIXELS):
        fill_table(ranks, start, layout, table)
        counted, bits, at = 0, 0, np.uint64(0)
        for tree in range(trees):
            weight, end = nodes.weights[tree], nodes.ends[tree]
            masks.store(working, 0, masks.full())
            at = _descend(steps, at, end, table, working)
            while at < end:
                for side, leaf in enumerate(nodes.leaves[at // _FIELDS]):
                    if leaf >= 0:
                        _add_mixed(nodes, leaf, weight, working, _MIXED + side, sums)
                at = _descend(steps, at + _FIELDS, end, table, working)
            counted += 1
            bits += counted >> bits
            _count(counters, classes, bits)
            last = tree + 1 == trees or nodes.weights[tree + 1] != weight
            if last or counted == 2**_COUNTER_BITS - 1:
                _empty_counters(counters, weight, sums)
                counted = bits = 0
        for slot in range(classes):
            source, target = sums[slot], votes[slot, first:]
            if len(order):
                for pixel, place in enumerate(order[start : start + PIXELS]):
                    target[place] = source[pixel] / whole
            else:
                target = target[start : start + PIXELS]
                for pixel in range(len(target)):
                    target[pixel] = source[pixel] / whole
            for pixel in range(PIXELS):
                source[pixel] = 0
