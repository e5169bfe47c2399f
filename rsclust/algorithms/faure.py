"""Faure's low-discrepancy sequence."""

import itertools
import math

import numpy as np


def faure(count: int, dimensions: int) -> np.ndarray:
    """Points 1 to `count` in the unit cube, (count, dimensions)."""
    numbers = itertools.count(max(dimensions, 2))
    base = next(n for n in numbers if all(n % factor for factor in range(2, math.isqrt(n) + 1)))
    places = range(next(length for length in itertools.count(1) if base**length > count))
    digits = np.arange(1, count + 1)[:, None] // base ** np.array(places) % base
    pascal = np.array([[math.comb(j, i) % base for i in places] for j in places])
    coordinates = []
    for _ in range(dimensions):
        coordinates.append(digits @ float(base) ** -(np.array(places) + 1))
        digits = digits @ pascal % base
    return np.column_stack(coordinates)
