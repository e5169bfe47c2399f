"""Simplifying polygons that share their borders."""

from collections.abc import Iterable

import numpy as np
import shapely


def simplified(batches: Iterable[list[bytes]], tolerance: float) -> np.ndarray:
    """All the polygons as WKB. A border is simplified once for both sides, and crosses no other.

    The method is Visvalingam and Whyatt's: corners go whose triangles are under `tolerance` squared.
    """
    polygons = np.concatenate([shapely.from_wkb(batch) for batch in batches])
    return shapely.to_wkb(shapely.coverage_simplify(polygons, tolerance))
