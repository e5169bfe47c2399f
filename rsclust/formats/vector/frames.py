"""Features as a GeoDataFrame, for Python callers who name no file."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from rsclust.core.errors import InstallError, Note
from rsclust.formats.vector.writer import FeatureBatch


def geo_frame(batches: Iterable[FeatureBatch], crs: str | None) -> Any:
    """There must be a batch, if only an empty one."""
    try:
        from geopandas import GeoDataFrame, GeoSeries
    except ImportError:
        raise InstallError(
            "Without an output the result is a GeoDataFrame; name an output, or add GeoPandas "
            "with: pip install geopandas."
        ) from None
    shapes, tables = zip(*batches, strict=True)
    fields = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    geometry = GeoSeries.from_wkb([wkb for part in shapes for wkb in part], crs=crs)
    return GeoDataFrame(fields, geometry=geometry)


def noted(frame: Any, notes: list[Note]) -> Any:
    frame.attrs["notes"] = notes
    return frame
