"""The sieve for large sizes, on a graph of regions.

The smallest region takes the class with which it shares the longest border, and then the next.
One that is smaller than all its neighbours may go at once, since they cannot change before it does.
So a cell of the map settles most of its regions alone, and leaves those that depend on its rim.
"""

from typing import NamedTuple

import numpy as np

from rsclust.kernels.jit import kernel
from rsclust.kernels.sieve import touching_runs

_RECENT = 4096


class Graph(NamedTuple):
    """Regions, or parts of them, and the `pairs` that touch along borders of these `lengths`."""

    classes: np.ndarray
    sizes: np.ndarray
    pairs: np.ndarray
    lengths: np.ndarray


class SievedCell(NamedTuple):
    """Runs of pixels, each with its class so far and its node in the `graph` of unsettled regions.

    Node 0 stands for nodata and all that is settled.
    """

    starts: np.ndarray
    classes: np.ndarray
    nodes: np.ndarray
    graph: Graph

    def nodes_at(self, pixels: np.ndarray) -> np.ndarray:
        return self.nodes[np.searchsorted(self.starts, pixels, "right") - 1]

    def painted(self, node_classes: np.ndarray) -> np.ndarray:
        """The flat codes, once the nodes' classes are known."""
        classes = np.where(self.nodes, node_classes[self.nodes], self.classes)
        return np.repeat(classes.astype(node_classes.dtype), np.diff(self.starts))


def sieve_cell(
    codes: np.ndarray, areas: np.ndarray | None, missing: int, smallest: float, connectivity: int
) -> SievedCell:
    """Sizes are sums of the pixels' `areas`, or without those, counts."""
    starts, rows, classes, pairs = touching_runs(codes, missing, connectivity)
    sizes = np.diff(starts) if areas is None else np.add.reduceat(areas.ravel(), starts[:-1])
    runs = Graph(classes, sizes.astype(float), pairs, np.empty(len(pairs), np.int64))
    _measure(starts, pairs, codes.shape[1], connectivity // 8, runs.lengths)
    on_rim = np.zeros(len(classes), bool)
    on_rim[: rows[1]] = on_rim[rows[-2] :] = on_rim[rows[:-1]] = on_rim[rows[1:] - 1] = True
    on_rim &= classes != missing
    roots = np.arange(len(classes), dtype=np.uint32)
    count = _merge(*runs, on_rim, smallest, roots)
    kept = np.union1d(roots[on_rim], pairs[:count])
    nodes = np.zeros(len(classes), np.uint32)
    nodes[kept] = np.arange(1, len(kept) + 1)
    kept = np.append(0, kept)
    graph = Graph(
        classes[kept], runs.sizes[kept], nodes[pairs[:count]], runs.lengths[:count].copy()
    )
    return SievedCell(starts, classes[roots], nodes[roots], graph)


def sieve_graph(graph: Graph, smallest: float) -> np.ndarray:
    """Each node's final class. The graph is used up."""
    roots = np.arange(len(graph.classes), dtype=np.uint32)
    _merge(*graph, np.zeros(len(roots), bool), smallest, roots)
    return graph.classes[roots]


@kernel
def _measure(
    starts: np.ndarray, pairs: np.ndarray, width: int, slack: int, lengths: np.ndarray
) -> None:
    """How many pairs of pixels touch between a run and one to its left or above it."""
    for edge in range(len(pairs)):
        run, other = pairs[edge, 0], pairs[edge, 1]
        length = 0
        for shift in range(width - slack, width + slack + 1):
            end = min(starts[run + 1], starts[other + 1] + shift)
            length += max(0, end - max(starts[run], starts[other] + shift))
        lengths[edge] = 1 if other + 1 == run and starts[run] % width else length


@kernel
def _merge(
    classes: np.ndarray,
    sizes: np.ndarray,
    pairs: np.ndarray,
    lengths: np.ndarray,
    on_rim: np.ndarray,
    smallest: float,
    roots: np.ndarray,
) -> int:
    """Merge in place, and return how many pairs still matter. Ties go to the lowest code.

    A region on the rim may be larger than it seems, so it waits, and so do larger ones beside it.
    """

    def root_of(node: int) -> int:
        while roots[node] != node:
            roots[node] = roots[roots[node]]
            node = roots[node]
        return node

    borders, recent = np.zeros(65536, np.int64), np.zeros(_RECENT, np.int64)
    waited, first = np.zeros(len(classes), np.int32), np.full(len(classes), -1, np.int32)
    following, due = np.empty(len(pairs), np.int32), np.empty(len(classes), np.uint32)
    count, moving, turn = len(pairs), 1, 0
    while moving:
        kept, turn = 0, turn + 1
        for edge in range(count):
            one, other = roots[pairs[edge, 0]], roots[pairs[edge, 1]]
            if classes[one] == classes[other]:
                one, other = root_of(one), root_of(other)
                one, other = min(one, other), max(one, other)
                if one != other:
                    roots[other] = one
                    sizes[one] += sizes[other]
                    on_rim[one] |= on_rim[other]
            else:
                pairs[kept, 0], pairs[kept, 1], lengths[kept] = one, other, lengths[edge]
                kept += 1
        count = 0
        for edge in range(kept):
            one, other = root_of(pairs[edge, 0]), root_of(pairs[edge, 1])
            if (sizes[other], classes[other]) < (sizes[one], classes[one]):
                one, other = other, one
            if sizes[one] >= smallest:
                continue
            waited[other] = turn
            # Adding up most repeats of a pair keeps the graph small, and needs no sort.
            slot = (one * 40503 + other) % _RECENT
            same = recent[slot]
            if same < count and pairs[same, 0] == one and pairs[same, 1] == other:
                lengths[same] += lengths[edge]
            else:
                pairs[count, 0], pairs[count, 1], lengths[count] = one, other, lengths[edge]
                recent[slot] = count
                count += 1
        moving = 0
        for edge in range(count):
            one = pairs[edge, 0]
            if waited[one] != turn and not on_rim[one]:
                due[moving] = one
                moving += first[one] < 0
                following[edge], first[one] = first[one], edge
        for one in due[:moving]:
            best, edge = 0, first[one]
            while edge >= 0:
                code = classes[pairs[edge, 1]]
                borders[code] += lengths[edge]
                best, edge = max(best, (borders[code] << 16) + 65535 - code), following[edge]
            while first[one] >= 0:
                borders[classes[pairs[first[one], 1]]] = 0
                first[one] = following[first[one]]
            classes[one] = ~best & 65535
    for node in range(len(roots)):
        roots[node] = roots[roots[node]]
    return count
