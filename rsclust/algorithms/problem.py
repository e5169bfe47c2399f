"""What a fit function is given and what it returns: `fit(problem, settings) -> FitResult`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

import numpy as np

from rsclust.core.counting import ranks_in_class
from rsclust.core.diagnostics import Curve, Diagnostics, Scatter
from rsclust.core.errors import Note, OptionError, UnsuitableError, warning
from rsclust.core.legend import MapClass
from rsclust.core.limits import MAX_CLASSES
from rsclust.core.workers import Workers
from rsclust.features.recipe import Projection
from rsclust.features.step import Step
from rsclust.kernels.centres import squared_distances
from rsclust.model.model import AnyRule
from rsclust.model.rule import Context, Rule
from rsclust.settings.methods import DEFAULT_CLASSES, Clustering

# Covers are rarely one blob in feature space, so voting needs several clusters a class.
_CLUSTERS_A_CLASS = 6
_PLOTTED = 2000


class Training(NamedTuple):
    """Labelled pixels: features (features, pixels), each one's position in `names`, how many labels
    it stands for, its polygon, patch or point, and whether the user has checked it. Every named
    class has a pixel."""

    features: np.ndarray
    classes: np.ndarray
    weights: np.ndarray
    groups: np.ndarray
    checked: np.ndarray
    names: list[str]

    def take(self, chosen: np.ndarray) -> "Training":
        features = np.ascontiguousarray(self.features[:, chosen])
        classes, weights, groups, checked = (column[chosen] for column in self[1:5])
        return Training(features, classes, weights, groups, checked, self.names)

    def spread_over_classes(self, most: int) -> np.ndarray:
        """About `most` of the pixels, in proportion, except that small classes keep all of theirs."""
        sizes = np.bincount(self.classes)
        quotas = np.maximum(sizes * min(1, most / sizes.sum()), most / len(sizes) / 4 + 1)
        return np.flatnonzero(ranks_in_class(self.classes) < quotas[self.classes])


Filter = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Takes a block of features and its valid pixels, and gives planes without a halo."""


def without_imagery(*arguments: object) -> NoReturn:
    raise UnsuitableError(
        "This method looks at neighbouring pixels, so it needs an image, not a table."
    )


@dataclass(frozen=True)
class FitInput:
    """A sample and the means to fit it.

    `features` is float32 (features, pixels) in random order, so every prefix is a fair sample.
    `projection` leads back to data units, and `start` holds saved centres (clusters, features).
    `looks` is about how many independent looks a filtered PolSAR pixel has on each of its `dates`,
    which count its matrices, and so are 0 for backscatter.
    `around_labels(chosen, halo, filter)` gives a filter's values (planes, pixels) at chosen training
    pixels, `label_squares(side)` a number for the square of the image that each lies in, and
    `neighbour_steps()` the differences (features, pairs) between some neighbouring pixels.
    `band_names` name the measured planes, and the first `optical_bands` features are scaled bands.
    `population` is about how many valid pixels the sample was drawn from.
    """

    features: np.ndarray
    rng: np.random.Generator
    workers: Workers = field(default_factory=Workers)
    projection: Projection | None = None
    start: np.ndarray | None = None
    training: Training | None = None
    looks: float = 1.0
    dates: int = 1
    around_labels: Callable[[np.ndarray, int, Filter], np.ndarray] = without_imagery
    label_squares: Callable[[int], np.ndarray] = without_imagery
    neighbour_steps: Callable[[], np.ndarray] = without_imagery
    band_names: Sequence[str] = ()
    optical_bands: int = 0
    population: float = 0

    def neighbour_gap(self) -> float:
        return usual_gap(self.neighbour_steps())

    @property
    def feature_names(self) -> Sequence[str]:
        return (self.projection or Step()).names(list(self.band_names))

    @property
    def labelled(self) -> Training:
        if self.training is None:
            raise OptionError("This method learns from labels; add --training LABELS.")
        return self.training

    def cluster_count(self, settings: Clustering) -> int:
        """The clusters asked for or, with `auto`, the most to try."""
        if settings.classes == "auto":
            return settings.most_when_auto
        if isinstance(settings.classes, int):
            return settings.classes
        if self.start is not None:
            return len(self.start)
        classes = len(self.training.names) if self.training else 0
        return min(MAX_CLASSES, max(DEFAULT_CLASSES, _CLUSTERS_A_CLASS * classes))

    def in_data_units(self, points: np.ndarray) -> np.ndarray:
        return self.projection.undo(points) if self.projection else points


class Suspects(NamedTuple):
    """For each training pixel: whether its label is distrusted, and the class that it seems to be."""

    distrusted: np.ndarray
    favoured: np.ndarray


class HeldOut(NamedTuple):
    """The `votes` (classes, labels) that the `chosen` training pixels got from trees of other folds,
    their folds in each of the `splits` (splits, labels), and how far each label is trusted."""

    chosen: np.ndarray
    classes: np.ndarray
    weights: np.ndarray
    trust: np.ndarray
    votes: np.ndarray
    splits: np.ndarray

    def take(self, positions: np.ndarray) -> "HeldOut":
        return HeldOut(*(column[..., positions] for column in self))


class FitResult(NamedTuple):
    """A supervised method gives each cluster's training class in `classes`. A method that names
    its own clusters gives one entry for each in `named`. `context` is the method's own default.
    A method that learns from other pixels than the sample counts them in `pixels`."""

    rule: AnyRule
    diagnostics: Diagnostics
    classes: np.ndarray | None = None
    named: list[MapClass] | None = None
    scatter: Scatter | None = None
    context: Context | None = None
    suspects: Suspects | None = None
    pixels: int | None = None
    held_out: HeldOut | None = None

    @classmethod
    def of_labels(cls, rule: AnyRule, diagnostics: Diagnostics, training: Training) -> "FitResult":
        """For a rule that has one cluster a class, and learned from the labels alone."""
        return cls(rule, diagnostics, np.arange(len(training.names)), pixels=len(training.classes))


def after_passes(
    y_label: str, values: list[float], converged: bool | None, /, **figures: object
) -> Diagnostics:
    """The diagnostics of a fit in which each pass gave one of `values`."""
    curves = [Curve.by_pass(y_label, values)]
    return Diagnostics(iterations=len(values), converged=converged, figures=figures, curves=curves)


def usual_gap(steps: np.ndarray) -> float:
    """The median squared length of steps (features, pairs) between neighbours."""
    gaps = np.square(steps).sum(axis=0)
    # Where most neighbours are identical, as in flat 8-bit imagery, the mean still has a size.
    return float(np.median(gaps) or gaps.mean() / 4) if gaps.size else 0.0


def principal_axes(covariance: np.ndarray) -> np.ndarray:
    """Eigenvectors as rows, the largest first, each with its largest weight positive."""
    axes = np.linalg.eigh(covariance)[1].T[::-1]
    return axes * np.sign(axes[range(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]


def prefix(features: np.ndarray, count: int) -> np.ndarray:
    """The first `count` pixels, laid out as the kernels need."""
    return np.ascontiguousarray(features[:, :count])


def distinct_pixels(features: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.unique(features, axis=1))


def neighbour_distances(features: np.ndarray, rank: int) -> np.ndarray:
    """Each pixel's distance to its `rank`-th nearest other pixel, or its farthest if there are fewer."""
    rank = min(rank, features.shape[1] - 1)
    chunks = in_chunks(features, features.shape[1])
    squares = [
        np.partition(squared_distances(features, chunk.T), rank)[:, rank] for chunk in chunks
    ]
    return np.sqrt(np.concatenate(squares), dtype=np.float64)


def in_chunks(features: np.ndarray, floats_per_pixel: int, fewest: int = 256) -> list[np.ndarray]:
    """Views of a sample in cache-sized pieces. Threads do not change them, nor so the sums."""
    step = max(fewest, 256, 200_000 // (floats_per_pixel + len(features)))
    return [features[:, start : start + step] for start in range(0, features.shape[1], step)]


class Count(NamedTuple):
    """How many clusters to fit, and the curve of any score that chose so."""

    wanted: int
    curve: Curve | None = None

    def report(self, diagnostics: Diagnostics, found: int, limit: int | None = None) -> None:
        """Add the curve, and notes if the method's own `limit` won or distinct values ran out."""
        if self.curve:
            diagnostics.curves.insert(0, self.curve)
        if self.curve and self.wanted == limit:
            note = f"The largest count tried, {limit}, scored best; more clusters may suit better."
            diagnostics.notes.append(Note(note, "more-classes"))
        if found < self.wanted:
            note = f"The pixels have too few distinct values for {self.wanted} classes"
            diagnostics.notes.append(warning(f"{note}; the map has {found}.", "fewer-classes"))


def choose_count(
    criterion: str, counts: Sequence[int], score: Callable[[int], float], lowest: bool = False
) -> Count:
    """The count with the highest (or `lowest`) score, and the curve of those that have one."""
    scores = {count: value for count in counts if np.isfinite(value := score(count))}
    best = min if lowest else max
    chosen = best(scores, key=scores.__getitem__, default=counts[0] if counts else 1)
    x, y = list(map(float, scores)), list(map(float, scores.values()))
    return Count(chosen, Curve("Number of clusters", "clusters", criterion, x, y, chosen))


def scatter_of(
    features: np.ndarray,
    rule: Rule,
    lines: tuple[np.ndarray, np.ndarray] | None = None,
    circles: tuple[np.ndarray, float] | None = None,
) -> Scatter:
    """Two features as they are, or the first two principal components of more.

    `lines` are their two ends, and `circles` their centres and radius, as rows of features.
    """
    shown = prefix(features, _PLOTTED)
    name, axes = "feature", np.eye(2, len(features))
    if len(features) > 2:
        name = "principal component"
        axes = np.linalg.eigh(np.cov(shown, bias=True))[1][:, :-3:-1].T
    plain = Scatter("Clusters", f"{name} 1", f"{name} 2", axes @ shown, rule.label(shown))
    if lines:
        drawn = np.hstack([ends @ axes.T for ends in lines]).tolist()
        return plain._replace(title="Clusters and symmetry axes", lines=drawn)
    if circles:
        rings = [(x, y, circles[1]) for x, y in (circles[0] @ axes.T).tolist()]
        return plain._replace(title="Clusters and niches", circles=rings)
    return plain
