"""Finding the sensor's whole counts beneath scaled values."""

from dataclasses import replace

import numpy as np

from rsclust.algorithms.problem import FitInput
from rsclust.features.recipe import Projection

_FEW_LEVELS = 16


def in_whole_steps(problem: FitInput) -> tuple[FitInput, Projection | None]:
    """The problem in the sensor's own counts, where its values lie on such a lattice.

    Searching and splitting magnify rounding errors. Reflectance made from counts is turned back
    into them, so that both give the very same clusters.
    """
    if problem.projection:
        return problem, None
    ordered = np.sort(problem.features[:, :16_384], axis=1)
    lower, upper = ordered[:, :-1], ordered[:, 1:]
    rises = upper > lower
    gaps = upper[rises].astype(np.float64) - lower[rises]
    if gaps.size == 0:
        return problem, None
    short = gaps[gaps < 20.5 * gaps.min()]
    step = short.sum() / np.rint(short / gaps.min()).sum()
    middle = ordered[:, ordered.shape[1] // 2].astype(np.float64)
    lattice = Projection(middle, np.full(len(ordered), step))
    # A few levels can lie near a lattice by chance, and rounding would then move them.
    slack = 0.2 if rises.sum(axis=1).max() >= _FEW_LEVELS else 1e-3
    whole = lattice(problem.features)
    for band in whole:
        rounded = np.rint(band)
        band -= rounded
        if max(band.max(), -band.min()) > slack or max(rounded.max(), -rounded.min()) > 1 << 17:
            return problem, None
        band[:] = rounded
    start = None if problem.start is None else (problem.start - lattice.mean) / step
    return replace(problem, features=whole, projection=lattice, start=start), lattice
