"""Safe semi-supervised fuzzy clustering: trusted labels, Gaussian prototypes and spatial context."""

import numpy as np

from rsclust.algorithms import tssfc_published
from rsclust.algorithms.kmeans import quick_kmeans
from rsclust.algorithms.mixture import ridge_for, shrunk_covariances, weighted_moments
from rsclust.algorithms.problem import Doubts, Fit, Problem, Training
from rsclust.algorithms.trust import trust_labels
from rsclust.core.block import trim
from rsclust.core.diagnostics import Diagnostics
from rsclust.core.methods import Tssfc
from rsclust.model.blend import SMOOTHING_HALO, Prototypes, SpatialBlend, smoothed
from rsclust.model.context import Context
from rsclust.model.gaussian import Gaussian
from rsclust.model.prototypes import Nearest

_CONTEXT_WINDOW = 15
_SMOOTHING_CONTRAST = 8
_MOST_FITTED = 6000
_MOST_VALIDATED = 1500
_FOLDS = 5
_PIXEL_WEIGHTS = (0.5, 0.4, 0.6, 0.2, 0.8)


def fit(problem: Problem, settings: Tssfc) -> Fit:
    if settings.as_published:
        return tssfc_published.fit(problem, settings)
    everything, gap = problem.labelled, problem.neighbour_gap()
    trust = trust_labels(everything)
    chosen = everything.spread_over_classes(_MOST_FITTED)
    limit, context = _SMOOTHING_CONTRAST * gap, Context.of(_CONTEXT_WINDOW, gap)
    pixel = everything.take(chosen)
    smooth = pixel._replace(
        features=problem.around_labels(
            chosen, SMOOTHING_HALO, lambda f, valid: smoothed(f, valid, limit)
        )
    )
    ridge = ridge_for(problem.features)

    def blend(part: np.ndarray, weight: float) -> SpatialBlend:
        models = (
            _prototypes(each.take(part), ridge, settings.fuzzifier, problem.rng)
            for each in (pixel, smooth)
        )
        return SpatialBlend(next(models), next(models), weight, limit)

    folds = problem.rng.permutation(int(pixel.groups.max()) + 1)[pixel.groups] % _FOLDS
    hits = np.zeros(len(_PIXEL_WEIGHTS))
    for fold in range(_FOLDS):
        held = np.flatnonzero(folds == fold)[: _MOST_VALIDATED // _FOLDS]
        if not held.size or (folds == fold).all():
            continue
        rule = blend(np.flatnonzero(folds != fold), 0.0)

        def both(features: np.ndarray, valid: np.ndarray, rule: SpatialBlend = rule) -> np.ndarray:
            planes = np.concatenate(rule.in_place(features, valid))
            return context.average(planes, trim(features, rule.halo), trim(valid, rule.halo))

        of_smooth, of_pixel = np.split(
            problem.around_labels(chosen[held], rule.halo + context.halo, both), 2
        )
        for place, weight in enumerate(_PIXEL_WEIGHTS):
            predicted = (weight * of_pixel + (1 - weight) * of_smooth).argmax(axis=0)
            hits[place] += np.count_nonzero(predicted == pixel.classes[held])
    rule = blend(np.arange(len(chosen)), _PIXEL_WEIGHTS[hits.argmax()])
    notes = [
        f"Other polygons do not bear out class {everything.names[place]}, so its labels "
        "were taken as given."
        for place in trust.restored
    ]
    diagnostics = Diagnostics(figures={"pixel_weight": rule.pixel_weight}, notes=notes)
    doubts = Doubts(trust.weights == 0, trust.favoured)
    return Fit(rule, diagnostics, np.arange(rule.shape[0]), context=context, doubts=doubts)


def _prototypes(
    training: Training, ridge: np.ndarray, fuzzifier: float, rng: np.random.Generator
) -> Prototypes:
    """Up to three Gaussians a class, each weighted by its share of the trust."""
    trust, rows, classes = trust_labels(training).weights, [], []
    for place in np.unique(training.classes).tolist():
        members = np.flatnonzero((training.classes == place) & (trust > 0))
        features = np.ascontiguousarray(training.features[:, members])
        centres = quick_kmeans(features, int(np.clip(len(members) // 15, 1, 3)), rng).centres
        labels = Nearest(centres).label(features)
        for label in np.unique(labels):
            rows.append(np.bincount(members, trust[members] * (labels == label), len(trust)))
            classes.append(place)
    moments = weighted_moments(training.features, np.array(rows))
    mixture = Gaussian(
        moments.means, shrunk_covariances(moments, ridge), moments.mass / moments.mass.sum()
    )
    return Prototypes(mixture, tuple(classes), fuzzifier)
