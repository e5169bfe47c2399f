"""The accuracy statement, which is also the layout of `assess --json`."""

from typing import Literal

import numpy as np
from msgspec import Struct

from rsclust.accuracy.change import ChangeEstimates
from rsclust.accuracy.stratified import (
    AreaWeighted,
    Observations,
    Strata,
    disagreement,
    estimate,
    ratio,
)
from rsclust.core.objects import Displayed

Basis = Literal["sample", "points", "patches", "census"]


class StatementClass(Struct, frozen=True):
    code: int
    name: str


class Statement(Displayed, Struct, kw_only=True):
    """Lists follow `classes`, shares run from 0 to 1, and NaN stands for undefined.

    Figures outside `area_weighted` are plain counts. `dropped` counts labels that were not used,
    by reason, and `notes` says where a figure flatters or is missing. `unmapped_ha` is the part
    of an area polygon that has no class. `basis` says what the reference is: a drawn sample, other
    points, a census of the map, or patches, which support no estimate.
    """

    map: str = ""
    reference: str = ""
    reference_field: str | None = None
    basis: Basis = "points"
    rows: str = "map"
    columns: str = "reference"
    classes: list[StatementClass]
    matrix: list[list[int]]
    samples: int
    overall_accuracy: float
    average_accuracy: float
    kappa: float
    kappa_variance: float
    users_accuracy: list[float]
    producers_accuracy: list[float]
    f1: list[float]
    iou: list[float]
    quantity_disagreement: float
    allocation_disagreement: float
    exchange: float
    shift: float
    area_weighted: AreaWeighted
    change: ChangeEstimates | None = None
    mapped_pixels: list[int] = []
    mapped_ha: list[float] = []
    unmapped_ha: float | None = None
    match: str = "none"
    matched: dict[int, int] = {}
    dropped: dict[str, int] = {}
    notes: list[str] = []


def make_statement(classes: list[StatementClass], seen: Observations, strata: Strata) -> Statement:
    weighted = estimate(seen, strata, len(classes))
    matrix = seen.table(seen.mapped, seen.reference, (len(classes), len(classes))).astype(np.int64)
    hits, mapped, actual = np.diag(matrix), matrix.sum(axis=1), matrix.sum(axis=0)
    producers = ratio(hits, actual)
    agreement, variance = _kappa(matrix)
    parts = disagreement(matrix)
    if hits.sum() == matrix.sum() < strata.pixels.sum():
        variance = np.nan  # The formula's 0 would claim certainty.
    return Statement(
        classes=classes,
        matrix=matrix.tolist(),
        samples=int(matrix.sum()),
        overall_accuracy=float(hits.sum() / matrix.sum()),
        average_accuracy=float(producers[actual > 0].mean()),
        kappa=agreement,
        kappa_variance=variance,
        users_accuracy=ratio(hits, mapped).tolist(),
        producers_accuracy=producers.tolist(),
        f1=ratio(2 * hits, mapped + actual).tolist(),
        iou=ratio(hits, mapped + actual - hits).tolist(),
        area_weighted=weighted,
        **parts,  # type: ignore[arg-type]
    )


def _kappa(matrix: np.ndarray) -> tuple[float, float]:
    """Cohen's kappa and its variance under simple random sampling (Fleiss, Cohen and Everitt)."""
    total = matrix.sum()
    shares = matrix / total
    rows, columns, hits = shares.sum(axis=1), shares.sum(axis=0), np.diag(shares)
    agreed, by_chance = hits.sum(), rows @ columns
    if by_chance >= 1 - 1e-15:
        return np.nan, np.nan
    third = hits @ (rows + columns)
    fourth = sum(row @ np.square(own + rows) for row, own in zip(shares, columns, strict=True))
    missed, room = 1 - agreed, 1 - by_chance
    variance = (
        agreed * missed / room**2
        + 2 * missed * (2 * agreed * by_chance - third) / room**3
        + missed**2 * (fourth - 4 * by_chance**2) / room**4
    )
    return float((agreed - by_chance) / room), max(0.0, float(variance / total))
