"""GeoDataFrames, read as the files that they would be saved as."""

import hashlib
import io
import warnings
from typing import Any

from rsclust.core.errors import InputError
from rsclust.formats.vector.datasets import Dataset, read_layer

_LAYER = "frame"
# GeoPackage's usual names, fid and geom, may be those of a user's columns.
_OWN_COLUMNS = {"FID": "rsclust_fid", "GEOMETRY_NAME": "rsclust_geometry", "SPATIAL_INDEX": "NO"}


def read_frame(frame: Any, name: str) -> Dataset:
    """Features go by the frame's index where that is whole numbers, and otherwise by position."""
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    frame = frame.to_frame("geometry") if frame.ndim == 1 else frame
    if not hasattr(frame, "geometry") or frame.empty:
        raise InputError(f"There are no geometries in {name}; give it polygons or points.")
    if any(frame.index.names):  # `dissolve` leaves the class there.
        frame = frame.reset_index(drop=not frame.columns.intersection(frame.index.names).empty)
    spare = [c for c in frame.select_dtypes("geometry") if c != frame.geometry.name]
    try:
        with warnings.catch_warnings(action="ignore"):
            pyogrio.write_dataframe(
                frame.drop(columns=spare),
                saved := io.BytesIO(),
                _LAYER,
                "GPKG",
                layer_options=_OWN_COLUMNS,
            )
            found = read_layer(saved.getvalue(), _LAYER)
    except (DataLayerError, DataSourceError, ValueError, NotImplementedError) as error:
        raise InputError(
            f"The columns of {name} cannot be read ({error}); keep only those that are needed."
        ) from None
    numbered = frame.index.dtype.kind in "iu" and frame.index.is_unique
    return found._replace(ids=frame.index.tolist() if numbered else list(range(len(frame))))


def frame_digest(frame: Any, name: str) -> str:
    import shapely

    found = read_frame(frame, name)
    content = found.columns, found.crs, shapely.to_wkb(found.geometries).tolist()
    return hashlib.sha256(repr(content).encode()).hexdigest()[:16]
