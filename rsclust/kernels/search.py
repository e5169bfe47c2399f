"""Whole k-means runs on weighted pixels, which spend no time under the GIL."""

import numpy as np

from rsclust.kernels import lanes
from rsclust.kernels.chunks import CHUNK, ROWS_AT_ONCE
from rsclust.kernels.jit import kernel
from rsclust.kernels.lanes import LANES
from rsclust.kernels.nearest import lowest_row

# Centres overshoot their means by this share of the means' last move. That halves the passes, and
# carries them through shallow minima.
MOMENTUM = 0.85
# Candidates this alike tie, or rounding, which differs with the data's units, would choose.
_TIE = 1e-5


@kernel
def add_centres(
    features: np.ndarray, weights: np.ndarray, centres: np.ndarray, given: int, draws: np.ndarray
) -> int:
    """Greedy k-means++: fill `centres` after the `given` ones, and return how many it then holds.

    `draws` (centres, trials) are uniform numbers. The pixels come in whole chunks.
    """
    size, width = features.shape
    # Rows for the centres so far, the best candidate so far and the candidate on trial.
    reach = np.empty((3, len(weights)), np.float32)
    costs = np.zeros((3, len(weights) // CHUNK))
    point, partial = np.empty(size, np.float32), np.empty(LANES, np.float32)
    now, best, tried, total = 0, 1, 2, np.inf
    for pixel in range(len(weights)):
        reach[now, pixel] = np.inf
    for centre in range(len(centres)):
        if total == 0 and centre >= given:
            return centre
        lowest = np.inf
        for trial in range(1 if centre < given else draws.shape[1]):
            if centre < given:
                for feature in range(size):
                    point[feature] = centres[centre, feature]
            else:
                drawn = _draw(reach[now], weights, costs[now], draws[centre, trial] * total)
                for feature in range(size):
                    point[feature] = features[feature, drawn]
            cost = 0.0
            for chunk in range(costs.shape[1]):
                sums = lanes.spread(np.float32(0))
                for pixel in range(chunk * CHUNK, (chunk + 1) * CHUNK, 2 * LANES):
                    a = b = lanes.spread(np.float32(0))
                    for feature in range(size):
                        at, position = feature * width + pixel, lanes.spread(point[feature])
                        a = lanes.plus_square(a, lanes.minus(lanes.load(features, at), position))
                        at += LANES
                        b = lanes.plus_square(b, lanes.minus(lanes.load(features, at), position))
                    for at, squares in ((pixel, a), (pixel + LANES, b)):
                        least = lanes.least(squares, lanes.load(reach, now * len(weights) + at))
                        lanes.store(reach, tried * len(weights) + at, least)
                        sums = lanes.plus_product(sums, least, lanes.load(weights, at))
                lanes.store(partial, 0, sums)
                subtotal = 0.0
                for lane in range(LANES):
                    subtotal += partial[lane]
                costs[tried, chunk] = subtotal
                cost += subtotal
            if trial == 0 or cost < lowest * (1 - _TIE):
                lowest, best, tried = cost, tried, best
                for feature in range(size if centre >= given else 0):
                    centres[centre, feature] = point[feature]
        now, best, total = best, now, lowest
    return len(centres)


@kernel
def _draw(reach: np.ndarray, weights: np.ndarray, costs: np.ndarray, target: float) -> int:
    """The pixel at which the running cost passes `target`; never one that costs nothing."""
    chunk, before, running = 0, 0.0, 0.0
    for each in range(len(costs)):
        if costs[each] > 0 and running <= target:
            chunk, before = each, running
        running += costs[each]
    drawn = 0
    for pixel in range(chunk * CHUNK, (chunk + 1) * CHUNK):
        cost = reach[pixel] * weights[pixel]
        if cost > 0:
            drawn, before = pixel, before + cost
            if before > target:
                break
    return drawn


@kernel
def descend(
    features: np.ndarray,
    weights: np.ndarray,
    scatter: float,
    centres: np.ndarray,
    masses: np.ndarray,
    passes: int,
    tolerance: float,
) -> float:
    """Lloyd passes with momentum, until one gains less than `tolerance` of the inertia.

    `scatter` is the pixels' about 0. Leaves each cluster's mean in `centres` and its weight
    in `masses`, and returns the inertia. An empty cluster's centre stays where it is.
    """
    count, size = centres.shape
    rows = count + -count % ROWS_AT_ONCE
    slopes, bias = np.zeros((rows, size), np.float32), np.zeros(rows, np.float32)
    for row in range(count, rows):
        bias[row] = np.inf
    # Every pixel starts in a further cluster, which is never looked at.
    sums, members = np.zeros((count + 1, size)), np.zeros(count + 1, np.int64)
    mass = np.zeros(count + 1)
    old, new = np.empty(len(weights), np.uint16), np.empty(len(weights), np.uint16)
    for pixel in range(len(old)):
        old[pixel] = count
    inertia, means, origin = scatter, np.zeros((count, size)), np.zeros(size, np.float32)
    for turn in range(passes):
        for centre in range(count):
            length = 0.0
            for feature in range(size):
                offset = centres[centre, feature]
                slopes[centre, feature], length = -2 * offset, length + offset * offset
            bias[centre] = length
        lowest_row(features, 0, origin, slopes, bias, new)
        # Few pixels move, so they are first marked in a loop without branches.
        for start in range(0, len(new), 64):
            changed = 0
            for step in range(64):
                at = np.uint64(start + step)
                changed |= np.int64(old[at] != new[at]) << step
            while changed:
                pixel = start + lanes.lowest_bit(changed)
                changed &= changed - 1
                source, target, weight = old[pixel], new[pixel], np.float64(weights[pixel])
                members[source] -= weight > 0
                members[target] += weight > 0
                mass[source] -= weight
                mass[target] += weight
                for feature in range(size):
                    moment = weight * features[feature, pixel]
                    sums[source, feature] -= moment
                    sums[target, feature] += moment
        old, new = new, old
        before, inertia, gain = inertia, scatter, 0.0
        for centre in range(count):
            masses[centre] = mass[centre] if members[centre] else 0.0
            for feature in range(size if members[centre] else 0):
                mean = sums[centre, feature] / mass[centre]
                inertia -= mass[centre] * mean * mean
                gain += mass[centre] * (mean - centres[centre, feature]) ** 2
        last = turn == passes - 1 or gain <= tolerance * inertia
        beyond = 0.0 if last or turn == 0 or inertia > before else MOMENTUM
        for centre in range(count):
            for feature in range(size if members[centre] else 0):
                mean = sums[centre, feature] / mass[centre]
                centres[centre, feature] = mean + beyond * (mean - means[centre, feature])
                means[centre, feature] = mean
        if last:
            break
    return max(inertia, 0.0)
