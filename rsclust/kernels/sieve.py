"""The sieve: small regions join the neighbouring class with which they share the longest border.

Regions beside a large one go first, then those beside these, and so on for some rounds;
`clump` takes those that lie further away. A window cannot see how regions at its rim go on, so
the kernel also says which results depend on them.
"""

import numpy as np

from rsclust.kernels.jit import kernel

_MOST_ROUNDS = 32
# A pixel's word holds its code, two flags and, on top, the round in which its region settled.
UNREACHED, _DOUBT, _ROUND = 1 << 16, 1 << 17, 1 << 18
_WAITING, _MISSING = (_MOST_ROUNDS + 1) * _ROUND + UNREACHED, (_MOST_ROUNDS + 2) * _ROUND

Steps = tuple[int, ...]
# What the window's rim hides. An open region may be larger than it seems.
_OPEN, _DOUBTFUL = 1, 2


def rounds_for(smallest: int) -> int:
    """With more, one large region paints ground hundreds of pixels away, and every block must see it."""
    return min(max(4096 // smallest, 16), _MOST_ROUNDS)


def sieve(
    codes: np.ndarray, missing: int, smallest: int, connectivity: int
) -> tuple[np.ndarray, np.ndarray]:
    """The codes, plus `UNREACHED` in regions that are still small, and where they are in doubt."""
    words = np.full((len(codes) + 2, width := codes.shape[1] + 2), missing, np.int32)
    words[1:-1, 1:-1] = codes
    steps = (-1, 1, -width, width, -width - 1, 1 - width, width - 1, width + 1)[:connectivity]
    regions = ~words
    members, starts = (np.empty(words.size + 1, np.uint32) for _ in range(2))
    count = _find_regions(regions.ravel(), missing, steps, members, starts)
    states = np.zeros(count + 1, np.int32)
    states[1:] = (np.diff(starts[1 : count + 2]) < smallest) * np.int32(_WAITING)
    # A small region on the rim may be large, so it counts as settled and passes its doubt on.
    rim = np.concatenate([regions[[1, -2]].ravel(), regions[:, [1, -2]].ravel()])
    states[rim[states[rim] > 0]], states[0] = _DOUBT, _MISSING
    numbers = regions.ravel().view(np.uint32)
    _merge(words.ravel(), numbers, members, starts, steps, states, rounds_for(smallest))
    words &= _ROUND - 1
    return words[1:-1, 1:-1], words[1:-1, 1:-1] >= _DOUBT


# Speckle defeats branch prediction, so inner loops add up conditions instead of branching on
# them. Unsigned positions spare the test for negative ones.
@kernel
def _find_regions(
    regions: np.ndarray, missing: int, steps: Steps, members: np.ndarray, starts: np.ndarray
) -> int:
    """Flood fill of a flat map of inverted codes, whose outermost pixels are missing.

    Each pixel gets its region, from 1. Those of region r are `members[starts[r] : starts[r + 1]]`.
    """
    count = filled = starts[1] = 0
    for seed in range(len(regions)):
        key = regions[seed]
        if key >= 0 or key == ~missing:
            regions[seed] = max(key, 0)
            continue
        count += 1
        regions[seed], members[filled], visited = count, seed, filled
        filled += 1
        while visited < filled:
            pixel = members[np.uint32(visited)]
            for step in steps:
                neighbour = np.uint32(pixel + step)
                joins = regions[neighbour] == key
                regions[neighbour] += joins * (count - key)
                members[np.uint32(filled)] = neighbour
                filled += joins
            visited += 1
        starts[count + 1] = filled
    return count


@kernel
def _merge(
    words: np.ndarray,
    regions: np.ndarray,
    members: np.ndarray,
    starts: np.ndarray,
    steps: Steps,
    states: np.ndarray,
    rounds: int,
) -> None:
    for pixel in range(len(words)):
        words[pixel] += states[regions[pixel]]
    borders, met = np.zeros(65536, np.int32), np.zeros(65537, np.uint16)
    queue, unqueued = np.empty(len(states) + 1, np.uint32), states == _WAITING
    first = count = 0
    beside, margin = np.zeros(len(words), np.bool_), steps[3] + 1
    for step in steps:
        inner, others = beside[margin:-margin], words[margin + step :]
        for pixel in range(len(inner)):
            inner[pixel] |= others[pixel] < _ROUND
    for pixel in range(len(words)):
        beside[pixel] &= (words[pixel] & UNREACHED) > 0
    for pixel in range(len(words)):
        if beside[pixel]:
            queue[count] = region = regions[pixel]
            count += unqueued[region]
            unqueued[region] = False
    for number in range(1, rounds + 1):
        due, first = queue[first:count], count
        for region in due:
            kinds = flags = 0
            for member in range(starts[region], starts[region + 1]):
                for step in steps:
                    neighbour = np.uint32(members[member] + step)
                    word = words[neighbour]
                    if word < number * _ROUND:
                        flags |= word
                        met[np.uint32(kinds)] = code = np.uint16(word)
                        kinds += borders[code] == 0
                        borders[code] += 1
                    elif unqueued[regions[neighbour]]:
                        queue[count], unqueued[regions[neighbour]] = regions[neighbour], False
                        count += 1
            best = 0
            for kind in range(kinds):
                best = max(best, (np.int64(borders[met[kind]]) << 16) + 65535 - met[kind])
                borders[met[kind]] = 0
            for member in range(starts[region], starts[region + 1]):
                words[members[member]] = number * _ROUND + (flags & _DOUBT) + (~best & 65535)


def clump(
    codes: np.ndarray, missing: int, smallest: int, connectivity: int
) -> tuple[np.ndarray, np.ndarray]:
    """The codes once no small region has a neighbour, and where they depend on what lies outside.

    Small regions join their largest neighbour in passes, on a graph of runs that shrinks with each.
    """
    starts, rows, classes, edges = touching_runs(codes, missing, connectivity)
    lengths = np.diff(starts)
    states = np.zeros(len(classes), np.uint8)
    states[: rows[1]] = states[rows[-2] :] = states[rows[:-1]] = states[rows[1:] - 1] = _OPEN
    _join(edges, classes, lengths * (classes != missing), states, smallest)
    return (
        np.repeat(classes.astype(codes.dtype), lengths).reshape(codes.shape),
        np.repeat((states == _DOUBTFUL) & (classes != missing), lengths).reshape(codes.shape),
    )


def touching_runs(codes: np.ndarray, missing: int, connectivity: int) -> tuple[np.ndarray, ...]:
    """Each run's first pixel, each row's first run, the runs' classes, and the pairs that touch."""
    codes, slack = np.ascontiguousarray(codes), connectivity // 8
    begins = np.ones(codes.shape, bool)
    begins[:, 1:] = codes[:, 1:] != codes[:, :-1]
    starts = np.append(np.flatnonzero(begins), codes.size).astype(np.int32)
    classes = codes.ravel()[starts[:-1]].astype(np.uint16)
    rows = np.searchsorted(starts, np.arange(len(codes) + 1) * codes.shape[1])
    edges = np.empty(((3 + 2 * slack) * len(classes), 2), np.uint32)
    count = _touching(starts, rows, classes, missing, codes.shape[1], slack, edges)
    return starts, rows, classes, edges[:count]


@kernel
def _touching(
    starts: np.ndarray,
    rows: np.ndarray,
    classes: np.ndarray,
    missing: int,
    width: int,
    slack: int,
    edges: np.ndarray,
) -> int:
    """Fill `edges` and count them. With a `slack` of 1, a corner is enough."""
    count = 0
    for row in range(len(rows) - 1):
        above = rows[max(row - 1, 0)]
        for run in range(rows[row], rows[row + 1]):
            if classes[run] == missing:
                continue
            edges[count, 0], edges[count, 1] = run, run - 1
            count += run > rows[row] and classes[run - 1] != missing
            while above < rows[row] and starts[above + 1] + width + slack <= starts[run]:
                above += 1
            other = above
            while other < rows[row] and starts[other] + width - slack < starts[run + 1]:
                edges[count, 0], edges[count, 1] = run, other
                count += classes[other] != missing
                other += 1
    return count


@kernel
def _join(
    edges: np.ndarray, classes: np.ndarray, sizes: np.ndarray, states: np.ndarray, smallest: int
) -> None:
    """Give every run its final class and state. A region is known by its first run."""

    def root_of(links: np.ndarray, node: int) -> int:
        while links[node] != node:
            links[node] = links[links[node]]
            node = links[node]
        return node

    # Unsigned positions spare the test for negative ones.
    parents = np.arange(len(classes)).astype(np.uint32)
    leaders, live = parents.copy(), parents.copy()
    ranks, best = np.empty(len(classes), np.int64), np.empty(len(classes), np.int64)
    count, moving = len(edges), True
    while moving:
        kept = 0
        for edge in range(count):
            one, other = edges[edge, 0], edges[edge, 1]
            if (states[one] | states[other]) & _DOUBTFUL:
                states[one], states[other] = max(states[one], _OPEN), max(states[other], _OPEN)
            elif classes[one] == classes[other]:
                one, other = root_of(parents, parents[one]), root_of(parents, parents[other])
                parents[max(one, other)] = min(one, other)
            else:
                edges[np.uint32(kept), 0], edges[np.uint32(kept), 1] = one, other
                kept += 1
        roots = 0
        for node in live:
            parents[node] = root = parents[parents[node]]
            sizes[root] += sizes[node] * (root != node)
            states[root] = max(states[root], states[node])
            live[np.uint32(roots)] = node
            roots += (root == node) & (states[node] != _DOUBTFUL)
        live = live[:roots]
        for node in live:
            size = np.int64(sizes[node])
            # The largest leads, then the lowest code, then the first. One that may be large counts as
            # the largest, so that it passes its doubt on.
            size = smallest + (size < smallest) if states[node] or size >= smallest else size
            ranks[node] = best[node] = (size << 48) - (np.int64(classes[node]) << 32) - node
        count, last_one, last_other = 0, -1, -1
        for edge in range(kept):
            one, other = parents[edges[edge, 0]], parents[edges[edge, 1]]
            one, other = min(one, other), max(one, other)
            edges[np.uint32(count), 0], edges[np.uint32(count), 1] = one, other
            count += ((one != last_one) | (other != last_other)) & (
                min(sizes[one], sizes[other]) < smallest
            )
            last_one, last_other = one, other
            best[one], best[other] = max(best[one], ranks[other]), max(best[other], ranks[one])
        for node in live:
            leaders[node] = -best[node] & 0xFFFFFFFF
            if states[node] or sizes[node] >= smallest:
                leaders[node] = node
                states[node] = _DOUBTFUL if sizes[node] < smallest else states[node]
        for node in live:
            leader = root_of(leaders, leaders[leaders[node]])
            classes[node] = classes[leader]
            states[node] = _DOUBTFUL if states[leader] == _DOUBTFUL else states[node]
        moving = count > 0
    for run in range(len(classes)):
        classes[run], states[run] = classes[parents[run]], states[parents[run]]
