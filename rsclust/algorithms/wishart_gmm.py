"""Three scattering groups by a Gaussian mixture, then Wishart classes from each."""

import itertools

import numpy as np

from rsclust.algorithms.mixture import class_moments, maximise, mixture_from
from rsclust.algorithms.problem import FitInput, prefix
from rsclust.algorithms.wishart_passes import WishartClasses, from_classes, refine
from rsclust.core.polarimetry import MECHANISMS
from rsclust.features.scattering import deoriented, freeman, power_fractions, span_of
from rsclust.kernels.centres import cluster_means
from rsclust.model.wishart import Gate, MixtureGate, Wishart
from rsclust.settings.methods import WishartMethod

_MIXTURE_PIXELS = 50_000
_RIDGE = np.full(2, 1e-6)
_PUBLISHED_SUBCLASSES = (2, 3, 1)


def mechanism_fractions(planes: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Freeman powers of each class's mean deoriented matrix, as shares (classes, 3)."""
    size = min(len(labels), 2 * _MIXTURE_PIXELS + 2000 * count)
    if len(np.unique(labels[:size])) < count:
        size = len(labels)
    powers = freeman(cluster_means(deoriented(prefix(planes, size)), labels[:size], count)[0].T)
    return (powers / np.maximum(powers.sum(axis=0), 1e-300)).T


def cluster(problem: FitInput, settings: WishartMethod) -> tuple[WishartClasses, dict[str, object]]:
    planes = problem.features
    gate: Gate = _fit_gate(problem)
    groups = gate.label(planes)
    fractions = mechanism_fractions(planes, groups, gate.shape[0])
    namings = itertools.permutations(range(3), len(fractions))
    mechanisms = np.array(
        max(namings, key=lambda naming: fractions[range(len(naming)), naming].sum())
    )
    notes = [
        f"The {MECHANISMS[mechanism]} group's largest power is {MECHANISMS[shares.argmax()]}."
        for mechanism, shares in zip(mechanisms, fractions, strict=True)
        if shares.any() and shares.argmax() != mechanism
    ]
    figures: dict[str, object] = {
        f"{MECHANISMS[mechanism]}_group_powers": dict(
            zip(MECHANISMS, shares.round(3).tolist(), strict=True)
        )
        for mechanism, shares in zip(mechanisms, fractions, strict=True)
    }
    if settings.variant >= 3:
        refined = refine(problem, from_classes(planes, groups + 1, len(mechanisms)), settings)
        gate, mechanisms = Wishart(refined.centres, problem.looks), mechanisms[refined.numbers - 1]
        groups = gate.label(planes)

    centres, owners = [], []
    numbers: list[int] = []
    counts, span = settings.subclasses, span_of(planes)
    for group in np.argsort(mechanisms):
        mechanism, members = mechanisms[group], np.flatnonzero(groups == group)
        if members.size:
            split = _split_at_mean if counts == _PUBLISHED_SUBCLASSES else _split_at_quantiles
            own = split(planes.take(members, axis=1), span[members], counts[mechanism])
        else:
            own = [planes.mean(axis=1, dtype=np.float64)] if settings.variant % 2 == 0 else []
        centres += own
        numbers += range(1 + sum(counts[:mechanism]), 1 + sum(counts[:mechanism]) + len(own))
        owners += [group] * len(own)
    if absent := [name for place, name in enumerate(MECHANISMS) if place not in mechanisms]:
        notes.append(f"No pixel is {' or '.join(absent)} scattering, so there are fewer classes.")
    within = gate if settings.variant % 2 == 0 else None
    start = WishartClasses(
        np.array(centres), np.array(numbers), np.array(owners), within, notes=tuple(notes)
    )
    result = refine(problem, start, settings)
    assert result.groups is not None
    figures["starting_groups"] = {
        str(number): MECHANISMS[mechanisms[group]]
        for number, group in zip(result.numbers, result.groups, strict=True)
    }
    return result, figures


def _fit_gate(problem: FitInput) -> MixtureGate:
    planes = prefix(problem.features, _MIXTURE_PIXELS)
    fractions = power_fractions(planes)
    moments = class_moments(fractions, freeman(deoriented(planes)).argmax(axis=0), 3)
    start = mixture_from(moments, "tied", _RIDGE)
    estimate = maximise(fractions, start, "tied", _RIDGE, 200, 1e-4, problem.workers)
    return MixtureGate(estimate.mixture)


def _split_at_mean(planes: np.ndarray, span: np.ndarray, count: int) -> list[np.ndarray]:
    """The published starts: the dark and the bright half, with the whole between them for three."""
    whole = planes.mean(axis=1, dtype=np.float64)
    (dark, bright), sizes = cluster_means(planes, span > span_of(whole), 2)
    if count == 1 or not sizes.all():
        return [whole]
    return [dark, bright] if count == 2 else [dark, whole, bright]


def _split_at_quantiles(planes: np.ndarray, power: np.ndarray, count: int) -> list[np.ndarray]:
    return list(equal_bins(planes, power, count)[0])


def equal_bins(planes: np.ndarray, power: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The means and sizes of bins with equally many pixels, from weak to strong."""
    edges = np.sort(power)[np.arange(1, count) * len(power) // count]
    means, sizes = cluster_means(planes, np.searchsorted(edges, power, "right"), count)
    return means[sizes > 0], sizes[sizes > 0]
