"""Freeman-Wishart (Lee and others, 2004): classes that stay within one scattering category."""

import numpy as np

from rsclust.algorithms.problem import FitInput
from rsclust.algorithms.wishart_gmm import equal_bins
from rsclust.algorithms.wishart_passes import WishartClasses, positive_definite, refine
from rsclust.core.errors import InputError
from rsclust.features.scattering import freeman, span_of
from rsclust.model.wishart import FreemanGate, wishart_terms
from rsclust.settings.methods import WishartMethod

_BINS = 30
_DEFAULT_CLASSES = 15
_FEWEST_IN_A_CATEGORY = 3


def cluster(problem: FitInput, settings: WishartMethod) -> WishartClasses:
    planes, wanted = problem.features, settings.classes or _DEFAULT_CLASSES
    powers = freeman(planes)
    categories = powers.argmax(axis=0)
    mechanisms = np.unique(categories).tolist()
    if not len(mechanisms) <= wanted <= 3 * _BINS:
        raise InputError(
            f"--method freeman gives {len(mechanisms)} to {3 * _BINS} classes; change -k."
        )
    bins = [
        equal_bins(planes[:, categories == kind], powers[kind, categories == kind], _BINS)
        for kind in mechanisms
    ]
    centres, sizes = (np.concatenate(parts) for parts in zip(*bins, strict=True))
    groups = np.repeat(np.arange(len(bins)), [len(counts) for _, counts in bins])
    while len(centres) > wanted:
        pair = _closest_pair(centres, sizes, groups, 2 * planes.shape[1] / wanted)
        centres[pair[0]] = np.average(centres[pair], axis=0, weights=sizes[pair])
        sizes[pair[0]] = sizes[pair].sum()
        centres, sizes, groups = (
            np.delete(array, pair[1], 0) for array in (centres, sizes, groups)
        )
    order = np.lexsort((span_of(centres.T), groups))
    numbers = np.arange(1, len(order) + 1)
    start = WishartClasses(centres[order], numbers, groups[order], FreemanGate(tuple(mechanisms)))
    return refine(problem, start, settings)


def _closest_pair(
    centres: np.ndarray, sizes: np.ndarray, groups: np.ndarray, largest: float
) -> list[int]:
    """The pair to merge. The limits on class size and category count give way only if they must."""
    weights, constants = wishart_terms(positive_definite(centres)[0])
    distances = constants[:, None] + weights @ centres.T
    allowed = np.triu(groups[:, None] == groups, 1)
    roomy = (np.bincount(groups)[groups] > _FEWEST_IN_A_CATEGORY)[:, None]
    for preferred in (roomy, sizes[:, None] + sizes <= largest):
        allowed = allowed & preferred if (allowed & preferred).any() else allowed
    return list(
        divmod(int(np.where(allowed, distances + distances.T, np.inf).argmin()), len(centres))
    )
