"""The polygons of an area of interest."""

import numpy as np

from rsclust.core.errors import InputError
from rsclust.formats.crs import WGS84, parse_crs, user_crs
from rsclust.formats.vector import polygons
from rsclust.formats.vector.layer import read_features
from rsclust.settings.reading import Area


def area_outline(
    area: Area, imagery_crs: str | None
) -> tuple[np.ndarray, str | None, list[str], list[str]]:
    """The area's polygons, their CRS unless it is the imagery's, notes, and the files read."""
    crs, notes, files = user_crs(area.aoi_crs, "--aoi-crs"), [], []
    if isinstance(corners := area.aoi, tuple):
        shapes = polygons.box(*corners)
        in_degrees = max(map(abs, corners[::2])) <= 360 and max(map(abs, corners[1::2])) <= 90
        projected = imagery_crs and parse_crs(imagery_crs).is_projected
        if in_degrees and projected and not crs:
            crs, notes = WGS84, ["The --aoi box was read as longitude and latitude."]
    else:
        # Fields are not used, and any bytes are valid Latin-1.
        features = read_features(str(corners), crs, "latin-1")
        crs, files = features.crs, features.files
        shapes = np.empty(0, object) if features.geometries is None else features.geometries
        shapes = polygons.single_parts(shapes)[0]
        shapes = shapes[polygons.is_polygon(shapes)]
        if not len(shapes):
            raise InputError(f"{features.name} holds no polygon; give --aoi polygons or a box.")
    return shapes, crs, notes, files
