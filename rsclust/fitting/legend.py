"""Giving a rule's clusters their codes, names and colours."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rsclust.accuracy.matching import vote
from rsclust.algorithms.problem import FitResult, Training
from rsclust.core.bands import Band
from rsclust.core.errors import Caution
from rsclust.core.legend import LabelClass, Legend, MapClass, coded_classes
from rsclust.kernels.centres import cluster_means
from rsclust.model.colours import class_colours


class Naming(NamedTuple):
    cluster_codes: tuple[int, ...]
    legend: Legend


def by_brightness(
    bands: Sequence[Band], spectra: np.ndarray, means: np.ndarray, sizes: np.ndarray
) -> Naming:
    """Clusters from 1, dark to bright. `means` is (clusters, bands), of the sample `spectra`."""
    order = np.argsort(means.sum(axis=1), kind="stable")
    colours = class_colours(bands, spectra, means[order], sizes=sizes[order])
    classes = [MapClass(code, f"cluster {code}", colour) for code, colour in enumerate(colours, 1)]
    return Naming(tuple((1 + order.argsort()).tolist()), Legend.of(classes, clusters=True))


def training_legend(
    classes: Sequence[LabelClass], bands: Sequence[Band], spectra: np.ndarray, means: np.ndarray
) -> list[MapClass]:
    """The user's classes, in the given order, in their own colours or those of their `means`."""
    coded = [(code, name or str(code)) for code, name in coded_classes(classes)]
    colours = class_colours(bands, spectra, means, [name for _, name in coded])
    given = [entry.colour for entry in classes]
    if None not in given and len(set(given)) == len(given):
        colours = list(map(str, given))
    return [
        MapClass(code, name, colour) for (code, name), colour in zip(coded, colours, strict=True)
    ]


def by_votes(
    fit: FitResult, training: Training, features: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Each cluster's training class, given a sample's features and their clusters."""
    clusters, classes = fit.rule.shape[0], len(training.names)
    cells = fit.rule.label(training.features).astype(np.int64) * classes + training.classes
    votes = np.bincount(cells, training.weights, clusters * classes).reshape(clusters, classes)
    winners, inherited = vote(votes, cluster_means(features, labels, clusters)[0])
    fit.diagnostics.figures |= {"clusters": clusters, "clusters_without_votes": inherited}
    if inherited:
        fit.diagnostics.notes.append(
            f"{inherited} of {clusters} clusters held no training pixel and took the class of the "
            "nearest one that did."
        )
    if losers := [name for place, name in enumerate(training.names) if place not in winners]:
        doubt = (
            f"No cluster voted for {', '.join(losers)}, so the map has none; raise -k or "
            "use a supervised method."
        )
        fit.diagnostics.notes.append(Caution(doubt))
    return winners
