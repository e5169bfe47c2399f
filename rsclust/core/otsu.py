"""Otsu's threshold (1979)."""

import numpy as np


def otsu_threshold(values: np.ndarray, bins: int = 256) -> float:
    """The cut that leaves the least variance within the two sides."""
    counts, edges = np.histogram(values, bins)
    below, sums = counts.cumsum()[:-1], (counts * edges[:-1].astype(float)).cumsum()
    total = counts.sum()
    between = np.square(sums[-1] * below / total - sums[:-1]) / np.maximum(
        below * (total - below), 1
    )
    return float(edges[1 + between.argmax()])
