"""A stratified sample: how many points it needs, and the accuracies and areas that it gives.

It uses Stehman's (2014) ratio estimators. Where the strata are the map's classes they reduce to
those of Olofsson and others (2014), who apply no finite-population correction.

A stratum whose points all agree has an estimated variance of 0, though errors may lie unseen in it.
It adds Wilson's bound for a count of 0 instead, in quadrature (Newcombe 1998).
"""

from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, replace

from rsclust.core.counting import spans
from rsclust.core.errors import OptionError

Z95 = 1.96
_USUAL_FLOOR = 50
# Neyman's allocation goes by deviation: 0.4 where a fifth of mapped change is false, against 0.1
# where a hundredth of the rest has changed.
CHANGE_WEIGHT = 4


class Observations(NamedTuple):
    """How often each combination of stratum, map class and reference class was seen."""

    strata: np.ndarray
    mapped: np.ndarray
    reference: np.ndarray
    counts: np.ndarray

    def table(self, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        cells = np.bincount(rows * shape[1] + columns, self.counts, shape[0] * shape[1])
        return cells.reshape(shape)


class Strata(NamedTuple):
    """Each stratum's size, and its labelled points, even those where the map has no class."""

    pixels: np.ndarray
    hectares: np.ndarray | None
    points: np.ndarray


class AreaWeighted(Struct, kw_only=True):
    """Estimates for the whole map, in which each sample stands for its share of the ground.

    Lists follow the statement's classes, shares run from 0 to 1, and NaN stands for undefined. A
    name that ends in _ci95 is half the width of the 95% confidence interval.

    Attributes:
        matrix: The confusion matrix, in shares of the area.
        overall_accuracy, overall_accuracy_ci95: The share of the area that the map has right.
        users_accuracy, users_accuracy_ci95: The share of each mapped class that is right.
        producers_accuracy, producers_accuracy_ci95: The share of each true class that was found.
        area_share, area_share_ci95: Each class's estimated true share of the area.
        area_ha, area_ha_ci95: Each class's estimated true hectares.
        unassessed_share, unassessed_ha: The ground of the classes in which no sample lies.
        quantity_disagreement, allocation_disagreement, exchange, shift: As in `Statement`, by area.
    """

    matrix: list[list[float]]
    overall_accuracy: float
    overall_accuracy_ci95: float
    users_accuracy: list[float]
    users_accuracy_ci95: list[float]
    producers_accuracy: list[float]
    producers_accuracy_ci95: list[float]
    area_share: list[float]
    area_share_ci95: list[float]
    area_ha: list[float]
    area_ha_ci95: list[float]
    unassessed_share: float
    unassessed_ha: float
    quantity_disagreement: float
    allocation_disagreement: float
    exchange: float
    shift: float

    def without(self, ending: str = "") -> "AreaWeighted":
        """With every estimate undefined whose name has this ending."""
        blanks = {
            name: _undefined(value)
            for name, value in asdict(self).items()
            if name.endswith(ending) and not name.startswith("unassessed")
        }
        return replace(self, **blanks)


def ratio(above: np.ndarray | float, below: np.ndarray | float) -> np.ndarray:
    """NaN where it is undefined."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.equal(below, 0), np.nan, np.divide(above, below))


def disagreement(matrix: np.ndarray) -> dict[str, float]:
    """Pontius's components, as shares of the matrix's total."""
    shares = matrix / matrix.sum()
    quantity = np.abs(shares.sum(axis=1) - shares.sum(axis=0)).sum() / 2
    allocation = max(0.0, 1 - np.trace(shares) - quantity)
    exchange = np.minimum(shares, shares.T).sum() - np.trace(shares)
    return {
        "quantity_disagreement": float(quantity),
        "allocation_disagreement": float(allocation),
        "exchange": float(exchange),
        "shift": max(0.0, float(allocation - exchange)),
    }


def _undefined(value: object) -> object:
    return [*map(_undefined, value)] if isinstance(value, list) else np.nan


def _shares(matrix: np.ndarray) -> list[list[float]]:
    """Most cells of a large matrix are 0, and share one object here."""
    total = matrix.sum()
    return [[cell or 0.0 for cell in (row / total).tolist()] for row in matrix]


def estimate(seen: Observations, strata: Strata, classes: int) -> AreaWeighted:
    sizes = np.asarray(strata.pixels if strata.hectares is None else strata.hectares, float)
    points = strata.points[:, None].astype(float)
    agreeing = seen.counts * (seen.mapped == seen.reference)
    on_map, right = (
        np.bincount(seen.strata, counts, len(sizes))[:, None] for counts in (seen.counts, agreeing)
    )
    weights = np.where(points > 0, ratio(sizes[:, None], points), 0)

    pairs = np.unique((seen.strata * classes + seen.mapped)[seen.counts > 0])
    own_strata = all(np.bincount(side).max() == 1 for side in divmod(pairs, classes))
    unseen = 1.0 if own_strata else 1 - ratio(points, strata.pixels[:, None])
    # A stratum with no point or one has an unknown variance, unless it was counted in full.
    factors = np.where(points > 1, np.square(sizes[:, None]) * ratio(unseen, points), np.nan)
    factors = np.where(points >= strata.pixels[:, None], 0, factors / np.maximum(points - 1, 1))

    unanimous = (right == 0) | (right == on_map)
    # The area of unseen errors that each point leaves room for.
    room = weights * Z95**2 / (points + Z95**2) * np.sqrt(np.maximum(unseen, 0))
    room = np.where((points > 0) & (points < strata.pixels[:, None]), room, 0)

    def spread(
        sums: np.ndarray, squares: np.ndarray, exposed: np.ndarray, matters: np.ndarray | bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Half-widths from the errors seen, and from those unseen beneath the `exposed` points."""
        scatter = np.maximum(0, squares - np.square(sums) / np.maximum(points, 1))
        flat = scatter <= 1e-12 * points
        hidden = np.where(flat & (unanimous | flat.all(axis=0)), room * exposed, 0)
        width = Z95 * np.sqrt(np.where(matters, factors * scatter, 0).sum(axis=0))
        return width, np.linalg.norm(hidden, axis=0)

    def share(
        part: np.ndarray,
        whole: np.ndarray,
        matters: np.ndarray | bool = True,
        mapped: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """A ratio and its half-width. Producer's accuracy also needs the `mapped` counts."""
        total = (weights * whole).sum(axis=0)
        value = ratio((weights * part).sum(axis=0), total)
        squares = part * (1 - 2 * value) + value**2 * whole
        # Unseen errors also add to a reference class, which is the whole of producer's accuracy.
        grows = mapped is not None
        exposed = whole if mapped is None else mapped * (1 - value) + (on_map - mapped) * value
        width, hidden = spread(part - value * whole, squares, exposed, matters)
        width = np.hypot(ratio(width, total), ratio(hidden, total + grows * hidden))
        return value, width

    def by_class(span: slice) -> np.ndarray:
        def counted(positions: np.ndarray, counts: np.ndarray) -> np.ndarray:
            """(strata, the span's classes)"""
            inside = (positions >= span.start) & (positions < span.stop)
            shape = len(sizes), span.stop - span.start
            chosen = seen._replace(counts=counts[inside])
            return chosen.table(seen.strata[inside], positions[inside] - span.start, shape)

        mapped, actual = counted(seen.mapped, seen.counts), counted(seen.reference, seen.counts)
        correct = counted(seen.mapped, agreeing)
        users = share(correct, mapped, mapped > 0 if own_strata else True)
        producers, shares = share(correct, actual, mapped=mapped), share(actual, on_map)
        return np.array(
            [*users, *producers, *shares, np.hypot(*spread(actual, actual, on_map, True))]
        )

    # A dozen such tables are held at once.
    columns = np.hstack([by_class(span) for span in spans(classes, 4 * len(sizes))])
    users, producers, shares = columns[:6].reshape(3, 2, classes).tolist()
    weighted = seen._replace(counts=seen.counts * weights[seen.strata, 0])
    matrix = weighted.table(seen.mapped, seen.reference, (classes, classes))
    overall, parts = share(right, on_map), disagreement(matrix)
    in_hectares = np.nan if strata.hectares is None else 1.0
    unassessed = float(sizes[strata.points == 0].sum())
    return AreaWeighted(
        matrix=_shares(matrix),
        overall_accuracy=overall[0].item(),
        overall_accuracy_ci95=overall[1].item(),
        users_accuracy=users[0],
        users_accuracy_ci95=users[1],
        producers_accuracy=producers[0],
        producers_accuracy_ci95=producers[1],
        area_share=shares[0],
        area_share_ci95=shares[1],
        area_ha=(matrix.sum(axis=0) * in_hectares).tolist(),
        area_ha_ci95=(columns[6] * in_hectares).tolist(),
        unassessed_share=unassessed / float(sizes.sum()),
        unassessed_ha=unassessed * in_hectares,
        **parts,
    )


def sample_size(weights: np.ndarray, expected: np.ndarray | float, standard_error: float) -> int:
    """Points for a target standard error of overall accuracy (Olofsson 2014, equation 13)."""
    deviations = np.sqrt(expected * (1 - np.asarray(expected))) * np.ones(len(weights))
    return int(np.ceil(((weights / weights.sum()) @ deviations / standard_error) ** 2 - 1e-9))


def allocate(
    total: int, pixels: np.ndarray, weights: np.ndarray, floor: int | None
) -> tuple[np.ndarray, int]:
    """Points for each stratum, in proportion to `weights`, and the floor that was used.

    No stratum gets fewer than the floor or more than its pixels. Without a given floor, half of
    the points at most go to floors.
    """
    if floor is None:
        floor = max(2, min(_USUAL_FLOOR, total // (2 * len(pixels))))
    fewest = np.minimum(pixels, floor)
    if fewest.sum() > total:
        raise OptionError(
            f"{len(pixels)} classes with {floor} points each need a sample of at least "
            f"{fewest.sum()}, not {total}; raise -n or lower --floor."
        )
    total = min(total, int(pixels.sum()))
    low, high = 0.0, float((pixels / weights).max())
    for _ in range(100):
        middle = (low + high) / 2
        enough = np.clip(middle * weights, fewest, pixels).sum() >= total
        low, high = (low, middle) if enough else (middle, high)
    exact = np.clip(high * weights, fewest, pixels)
    points = np.floor(exact + 1e-9).astype(np.int64)
    points[np.argsort(points - exact, kind="stable")[: total - points.sum()]] += 1
    return points, floor
