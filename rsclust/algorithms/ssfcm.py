"""Semi-supervised fuzzy c-means, which takes every label at its word."""

import numpy as np

from rsclust.algorithms.problem import FitInput, FitResult
from rsclust.algorithms.semi_supervised import Pixels, descend, with_prior
from rsclust.model.rule import Fuzzy, fuzzy_memberships
from rsclust.settings.methods import Ssfcm


def fit(problem: FitInput, settings: Ssfcm) -> FitResult:
    pixels, fuzzifier = Pixels.of(problem), settings.fuzzifier
    weight = settings.prior_weight
    if weight is None:
        weight = pixels.features.shape[1] / len(pixels.classes)

    def weigh(distances: np.ndarray, span: slice) -> tuple[np.ndarray, float]:
        shares = fuzzy_memberships(distances, fuzzifier)
        weights, targets = shares**fuzzifier, pixels.targets(span)
        labelled = targets.shape[1]
        weights[:, :labelled] = with_prior(shares[:, :labelled], targets, weight, fuzzifier)[1]
        return weights, 0.0

    start = pixels.class_means()
    centres, diagnostics = descend(pixels.features, start, lambda _: weigh, settings.max_iterations)
    return FitResult(Fuzzy(centres, fuzzifier), diagnostics, classes=np.arange(pixels.class_count))
