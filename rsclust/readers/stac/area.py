"""Telling from a STAC Item's footprint, without reading its files, that it misses the area."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import shapely
import shapely.geometry

from rsclust.formats.crs import WGS84
from rsclust.formats.remote.access import Json
from rsclust.formats.vector.polygons import area_outline, reprojected
from rsclust.readers.stac.product import crs_of
from rsclust.settings.reading import Area

# Catalogues simplify footprints, so an area within this many degrees of one may still have pixels.
_MARGIN = 0.02


def missing_area(items: Sequence[Json], area: Area) -> list[bool]:
    """For each Item, whether it surely misses. In any doubt its rasters decide."""
    own_crs = [crs_of(item) for item in items]
    areas = {crs: _in_degrees(area, crs) for crs in set(own_crs)}
    return [_misses(_footprint(i), areas[crs]) for i, crs in zip(items, own_crs, strict=True)]


def _misses(footprint: np.ndarray, shapes: np.ndarray) -> bool:
    comparable = _is_plain(footprint) and _is_plain(shapes)
    return comparable and not shapely.dwithin(shapes, footprint[0], _MARGIN).any()


def _is_plain(shapes: np.ndarray) -> bool:
    """Shapes that cross the antimeridian or reach a pole cannot be compared in degrees."""
    if not len(shapes):
        return False
    west, south, east, north = shapely.bounds(shapes).T
    inside = (west >= -180) & (east <= 180) & (south >= -90) & (north <= 90)
    return bool((inside & (east - west < 180)).all())


def _footprint(item: Json) -> np.ndarray:
    with suppress(AttributeError, LookupError, TypeError, ValueError, shapely.errors.ShapelyError):
        return np.array([shapely.geometry.shape(item["geometry"])])
    return np.empty(0, object)


def _in_degrees(area: Area, imagery_crs: str | None) -> np.ndarray:
    shapes, crs, *_ = area_outline(area, imagery_crs)
    crs = crs or imagery_crs
    return reprojected(shapes, crs, WGS84) if crs else np.empty(0, object)
