"""Which classes are hardest to tell apart."""

import numpy as np
from msgspec import Struct

_MOST_COMPONENTS = 12
_MOST_PAIRS = 1000
_MOST_PIXELS = 32_768


class PairSeparability(Struct, frozen=True):
    """Both measures run from 0 (alike) to 2 (fully separable). `first` and `second` are codes."""

    first: int
    second: int
    jeffries_matusita: float
    transformed_divergence: float


def least_separable(
    spectra: np.ndarray, classes: np.ndarray, codes: list[int], count: int = 10
) -> list[PairSeparability]:
    """The worst pairs among pixels (bands, pixels) whose `classes` are positions in `codes`.

    Many bands are reduced to their principal components, and many classes to the closest pairs.
    """
    values, classes = spectra[:, :_MOST_PIXELS].astype(np.float64), classes[:_MOST_PIXELS]
    sizes = np.bincount(classes, minlength=len(codes))
    present = np.flatnonzero(sizes >= 2)
    if len(present) < 2:
        return []
    values -= values.mean(axis=1, keepdims=True)
    values /= values.std(axis=1, keepdims=True) + 1e-30
    if len(values) > _MOST_COMPONENTS:
        values = np.linalg.eigh(values @ values.T)[1][:, -_MOST_COMPONENTS:].T @ values
    members = np.split(values.take(classes.argsort(kind="stable"), axis=1), sizes.cumsum(), axis=1)
    means = np.array([members[position].mean(axis=1) for position in present])
    ridge = 1e-6 * np.eye(len(values))
    spreads = np.array([np.cov(members[position]) + ridge for position in present])

    first, second = np.triu_indices(len(present), 1)
    lengths = np.square(means).sum(axis=1)
    gaps = lengths[first] + lengths[second] - 2 * (means @ means.T)[first, second]
    closest = gaps.argsort(kind="stable")[:_MOST_PAIRS]
    first, second = first[closest], second[closest]

    steps, pooled = means[first] - means[second], (spreads[first] + spreads[second]) / 2
    volumes, inverses = np.linalg.slogdet(spreads)[1], np.linalg.inv(spreads)
    bhattacharyya = np.einsum("pi,pij,pj->p", steps, np.linalg.inv(pooled), steps) / 8
    bhattacharyya += (np.linalg.slogdet(pooled)[1] - (volumes[first] + volumes[second]) / 2) / 2
    divergence = np.einsum("pi,pij,pj->p", steps, inverses[first] + inverses[second], steps) / 2
    unlike = (spreads[first] - spreads[second]) * (inverses[second] - inverses[first])
    divergence += unlike.sum(axis=(1, 2)) / 2
    return [
        PairSeparability(
            codes[present[first[pair]]],
            codes[present[second[pair]]],
            round(float(2 - 2 * np.exp(-bhattacharyya[pair])), 4),
            round(float(2 - 2 * np.exp(-divergence[pair] / 8)), 4),
        )
        for pair in bhattacharyya.argsort(kind="stable")[:count]
    ]
