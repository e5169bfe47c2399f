"""Maximum likelihood: one Gaussian for each training class."""

import numpy as np

from rsclust.algorithms.mixture import class_moments, ridge_for, shrunk_covariances
from rsclust.algorithms.problem import FitInput, FitResult
from rsclust.core.diagnostics import Diagnostics
from rsclust.model.gaussian import Gaussian
from rsclust.settings.methods import MaxLik


def fit(problem: FitInput, settings: MaxLik) -> FitResult:
    training, size = problem.labelled, len(problem.features)
    count = len(training.names)
    moments = class_moments(training.features, training.classes, count)
    priors: np.ndarray = np.ones(count)
    if settings.priors == "training":
        priors = np.bincount(training.classes, training.weights)
    covariances = shrunk_covariances(moments, ridge_for(problem.features))
    counts = zip(training.names, moments.mass.round().astype(int).tolist(), strict=True)
    thin = [f"{name} has only {pixels}" for name, pixels in counts if pixels <= size]
    note = (
        f"Class {', class '.join(thin)} training pixels for {size} features; such a class borrows "
        "most of its covariance from the others."
    )
    notes = [note] if thin else []
    rule = Gaussian(moments.means, covariances, priors / priors.sum())
    return FitResult(rule, Diagnostics(notes=notes), np.arange(count), pixels=len(training.classes))
