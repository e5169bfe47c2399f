"""Whole k-means runs on weighted pixels, which spend no time under the GIL.

The pixels come in whole chunks.
"""

import numpy as np

from rsclust.kernels.jit import LANES, kernel, lanes
from rsclust.kernels.linear import CHUNK, ROWS_AT_ONCE, lowest_in_chunk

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

    `draws` (centres, trials) are uniform numbers.
    """
    # Rows for the centres so far, the best candidate so far and the candidate on trial.
    reach = np.full((3, len(weights)), np.inf, np.float32)
    costs = np.zeros((3, len(weights) // CHUNK))
    point, partial = np.empty(len(features), np.float32), np.empty(LANES, np.float32)
    size, width = features.shape
    now, best, tried, total = 0, 1, 2, np.inf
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
    passes: int,
    tolerance: float,
    means: np.ndarray,
    kept: np.ndarray,
) -> float:
    """Lloyd passes with momentum, until one gains less than `tolerance` of the inertia.

    `scatter` is the pixels' about 0. Moves the `centres`, fills the zeroed `means`, and returns the
    inertia. `kept` gets each cluster's weight, which is 0 if it has no pixels.
    """
    count, size = centres.shape
    rows = count + -count % ROWS_AT_ONCE
    slopes, bias = np.zeros((rows, size), np.float32), np.full(rows, np.inf, np.float32)
    # Every pixel starts in a further cluster, which is never looked at.
    labels, winners = np.full(len(weights), count, np.float32), np.empty(CHUNK, np.float32)
    sums, masses = np.zeros((count + 1, size)), np.zeros(count + 1)
    members, inertia = np.zeros(count + 1, np.int64), scatter
    for turn in range(passes):
        for centre in range(count):
            length = 0.0
            for feature in range(size):
                offset = centres[centre, feature]
                slopes[centre, feature], length = -2 * offset, length + offset * offset
            bias[centre] = length
        for first in range(0, len(labels), CHUNK):
            lowest_in_chunk(features, first, slopes, bias, winners)
            # Few pixels move, so they are first marked, 64 at a time, without branches.
            for start in range(0, CHUNK, 4 * LANES):
                same = 0
                for bit in range(0, 4 * LANES, LANES):
                    old = lanes.load(labels, first + start + bit)
                    new = lanes.load(winners, start + bit)
                    same |= (lanes.at_most(old, new) & lanes.at_most(new, old)) << bit
                moved = ~same
                while moved:
                    slot = start + lanes.lowest_bit(moved)
                    moved &= moved - 1
                    pixel = first + slot
                    source, target = np.uint32(labels[pixel]), np.uint32(winners[slot])
                    labels[pixel], weight = winners[slot], np.float64(weights[pixel])
                    members[source] -= weight > 0
                    members[target] += weight > 0
                    masses[source] -= weight
                    masses[target] += weight
                    for feature in range(size):
                        moment = weight * features[feature, pixel]
                        sums[source, feature] -= moment
                        sums[target, feature] += moment
        before, inertia, gain = inertia, scatter, 0.0
        for centre in range(count):
            for feature in range(size if members[centre] else 0):
                mean = sums[centre, feature] / masses[centre]
                inertia -= masses[centre] * mean * mean
                gain += masses[centre] * (mean - centres[centre, feature]) ** 2
        beyond = 0.0 if turn == 0 or inertia > before else MOMENTUM
        for centre in range(count):
            for feature in range(size if members[centre] else 0):
                mean = sums[centre, feature] / masses[centre]
                centres[centre, feature] = mean + beyond * (mean - means[centre, feature])
                means[centre, feature] = mean
        if gain <= tolerance * inertia:
            break
    for centre in range(count):
        kept[centre] = masses[centre] if members[centre] else 0
    return max(inertia, 0.0)
