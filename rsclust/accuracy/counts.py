"""Figures that follow from a confusion matrix alone. Rows are the map, columns the reference."""

import numpy as np


def ratio(above: np.ndarray | float, below: np.ndarray | float) -> np.ndarray:
    """NaN where it is undefined."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.equal(below, 0), np.nan, np.divide(above, below))


def kappa(matrix: np.ndarray) -> tuple[float, float]:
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
