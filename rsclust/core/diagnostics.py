"""What a fit has to say about itself, in a form that any report can show."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from rsclust.core.errors import Note


class Curve(Struct, frozen=True):
    """A score against passes or class counts. `chosen` marks one x."""

    title: str
    x_label: str
    y_label: str
    x: list[float]
    y: list[float]
    chosen: float | None = None

    @classmethod
    def by_pass(
        cls, y_label: str, values: list[float], x_label: str = "pass", title: str = "Convergence"
    ) -> "Curve":
        passes: list[float] = list(range(1, len(values) + 1))
        return cls(title, x_label, y_label, passes, [float(value) for value in values])


class CrossValidation(Struct, frozen=True):
    """The share of held-out labels that were matched, overall and by class name. A class that is
    labelled in one place has None, and no part in `accuracy`. `taken_for` has the class that a
    class's other labels most often got, and its share of them all."""

    folds: int
    accuracy: float
    by_class: dict[str, float | None]
    taken_for: dict[str, tuple[str, float]] = {}


class Importance(Struct, frozen=True):
    """The leading bands and features, with their shares of what the trees learned."""

    bands: dict[str, float]
    features: dict[str, float]


class Diagnostics(Struct, kw_only=True):
    """`converged` is None for a method that has no such test."""

    iterations: int = 0
    converged: bool | None = None
    figures: dict[str, object] = {}
    curves: list[Curve] = []
    cross_validation: CrossValidation | None = None
    importance: Importance | None = None
    notes: list[Note] = []


class Scatter(NamedTuple):
    """Sample pixels (2, pixels) in a plane, with their clusters and any straight lines
    (x0, y0, x1, y1) and circles (x, y, radius) to draw among them."""

    title: str
    x_label: str
    y_label: str
    points: np.ndarray
    clusters: np.ndarray
    lines: Sequence[tuple[float, float, float, float]] = ()
    circles: Sequence[tuple[float, float, float]] = ()
