"""A view of the feature space for the report."""

import numpy as np

from rsclust.algorithms.problem import prefix
from rsclust.core.diagnostics import Scatter
from rsclust.model.rule import Rule

_PLOTTED = 2000


class Plane:
    """Two features as they are, or the first two principal components of more."""

    def __init__(self, features: np.ndarray) -> None:
        self._shown = prefix(features, _PLOTTED)
        self._name = "feature" if len(features) <= 2 else "principal component"
        self._axes = np.eye(2, len(features))
        if len(features) > 2:
            self._axes = np.linalg.eigh(np.cov(self._shown, bias=True))[1][:, :-3:-1].T

    def scatter(
        self,
        rule: Rule,
        lines: tuple[np.ndarray, np.ndarray] | None = None,
        circles: tuple[np.ndarray, float] | None = None,
    ) -> Scatter:
        """`lines` are their two ends, and `circles` their centres and radius, as rows of features."""
        drawn = np.hstack([ends @ self._axes.T for ends in lines]).tolist() if lines else []
        rings = (
            [(x, y, circles[1]) for x, y in (circles[0] @ self._axes.T).tolist()] if circles else []
        )
        title = "Clusters"
        if lines:
            title += " and symmetry axes"
        elif circles:
            title += " and niches"
        points, labels = self._axes @ self._shown, rule.label(self._shown)
        return Scatter(title, f"{self._name} 1", f"{self._name} 2", points, labels, drawn, rings)
