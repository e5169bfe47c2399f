"""A random forest."""

import numpy as np

from rsclust.algorithms.problem import FitInput, FitResult
from rsclust.algorithms.trees import grow
from rsclust.core.diagnostics import Diagnostics
from rsclust.model.forest import PixelForest
from rsclust.settings.methods import PIXEL_FOREST_TREES, Forest


def fit(problem: FitInput, settings: Forest) -> FitResult:
    training, count = problem.labelled, settings.trees or PIXEL_FOREST_TREES
    classes = len(training.names)
    grown = grow(
        training.features,
        training.classes,
        classes,
        count,
        problem.rng,
        problem.workers,
        weights=training.weights,
    )
    return FitResult(PixelForest(grown.trees), Diagnostics(), classes=np.arange(classes))
