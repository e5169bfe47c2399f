"""Confidence-weighted safe semi-supervised fuzzy c-means (Gan and others)."""

import numpy as np

from rsclust.algorithms.problem import FitInput, FitResult, prefix
from rsclust.algorithms.semi_supervised import Pixels, descend, distances_to
from rsclust.core.errors import InputError
from rsclust.kernels.centres import nearest_others, squared_distances
from rsclust.model.rule import Fuzzy, fuzzy_memberships
from rsclust.settings.methods import Cs3fcm

# Neighbours pull on each other, so every pixel's membership in every class is held at once.
_MOST_CLASSES = 100
_NEIGHBOURS = 5
_LEAST_CONFIDENCE = 0.001


def fit(problem: FitInput, settings: Cs3fcm) -> FitResult:
    pixels = Pixels.of(problem)
    if pixels.class_count > _MOST_CLASSES:
        raise InputError(
            f"cs3fcm takes at most {_MOST_CLASSES} classes, and the labels have "
            f"{pixels.class_count:,}; merge some, or use another method."
        )
    features, labelled = pixels.features, len(pixels.classes)
    start, targets = pixels.class_means(), pixels.targets(slice(labelled))

    def plainly(distances: np.ndarray, _: slice) -> tuple[np.ndarray, float]:
        return fuzzy_memberships(distances, 2) ** 2, 0.0

    plain, _ = descend(features, start, lambda _: plainly, settings.max_iterations)
    shares = fuzzy_memberships(distances_to(features, plain), 2)
    clusters = shares.argmax(axis=0)
    confidence = _confidence(pixels, shares[:, :labelled])

    own, others = np.zeros(labelled), np.ones(problem.features.shape[1])
    count = min(_NEIGHBOURS, len(others))
    partners, gaps = nearest_others(pixels.labelled, own, problem.features, others, count)
    some = prefix(problem.features, 1000)
    width = float(np.sqrt(squared_distances(some, some.T)).mean()) or 1.0
    links = settings.graph_weight * np.exp(-gaps.astype(float) / width**2) / confidence[:, None]
    links *= clusters[labelled + partners] == clusters[:labelled, None]

    def by_partner(values: np.ndarray) -> np.ndarray:
        return np.bincount(partners.ravel(), values.ravel(), len(others))

    link_totals = by_partner(links)
    pull = settings.prior_weight * confidence

    shares = fuzzy_memberships(distances_to(features, start), 2)
    known, free = shares[:, :labelled], shares[:, labelled:]

    def weigh(distances: np.ndarray, _: slice) -> tuple[np.ndarray, float]:
        near, far = distances[:, :labelled], distances[:, labelled:]
        drawn = pull * targets * near + (links * free[:, partners]).sum(axis=2)
        known[:] = _minimum(drawn, (1 + pull) * near + links.sum(axis=1))
        drawn = np.array([by_partner(links * row[:, None]) for row in known])
        free[:] = _minimum(drawn, far + link_totals)
        weights = shares**2
        weights[:, :labelled] += pull * (known - targets) ** 2
        return weights, float((links * (known[:, :, None] - free[:, partners]) ** 2).sum())

    centres, diagnostics = descend(
        features, start, lambda _: weigh, settings.max_iterations, whole=True
    )
    return FitResult(Fuzzy(centres, 2.0), diagnostics, classes=np.arange(pixels.class_count))


def _confidence(pixels: Pixels, shares: np.ndarray) -> np.ndarray:
    """How far plain fuzzy c-means bears each label out."""
    clusters = shares.argmax(axis=0)
    predicted = pixels.matched(clusters)[clusters]
    table = pixels.table(predicted).T
    agreement = (table / table.sum(axis=1, keepdims=True))[pixels.classes, predicted]
    strength = np.where(predicted == pixels.classes, shares.max(axis=0), 1 - shares.max(axis=0))
    return np.maximum(agreement * strength, _LEAST_CONFIDENCE)


def _minimum(linear: np.ndarray, quadratic: np.ndarray) -> np.ndarray:
    """The u that minimise sum (quadratic u^2 - 2 linear u) and sum to 1."""
    shift = (1 - (linear / quadratic).sum(axis=0)) / (1 / quadratic).sum(axis=0)
    return (linear + shift) / quadratic
