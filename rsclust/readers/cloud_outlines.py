"""The GML cloud mask that Sentinel-2 products had before baseline 04.00."""

import re
from collections.abc import Sequence
from xml.etree import ElementTree

import numpy as np
import shapely

from rsclust.core.errors import BrokenFileError
from rsclust.core.grid import Grid, Window
from rsclust.formats.listing import Member
from rsclust.formats.raster.base import Raster
from rsclust.formats.vector.polygons import PixelPolygons


class CloudOutlines(Raster):
    """A one-band raster on `grid`, which is 1 under opaque cloud and cirrus."""

    count, dtypes, block_shape = 1, ("uint8",), (1, 1)

    def __init__(self, member: Member, grid: Grid) -> None:
        self.name, self.grid = member.place.name, grid
        text = member.text().lstrip("\ufeff \r\n")
        try:
            elements = ElementTree.fromstring(text).iterfind(".//{*}Polygon")
            polygons = np.array([_polygon(element) for element in elements], object)
        except (ElementTree.ParseError, ValueError) as error:
            raise BrokenFileError(
                f"{member.address} is damaged ({error}); fetch it again."
            ) from None
        epsg = re.search(r'srsName="[^"]*EPSG[^"]*:(32[67][0-6]\d)"', text)
        self._polygons = PixelPolygons(polygons, f"EPSG:{epsg[1]}" if epsg else None, grid)

    def read(self, numbers: Sequence[int], window: Window) -> np.ndarray:
        return self._polygons.covers(window).view(np.uint8)[None]


def _polygon(element: ElementTree.Element) -> shapely.Polygon:
    outer, *holes = (
        np.array((ring.text or "").split(), float).reshape(-1, int(ring.get("srsDimension", 2)))
        for ring in element.iterfind(".//{*}posList")
    )
    if not all(np.isfinite(ring).all() for ring in (outer, *holes)):
        raise ValueError("a coordinate is no number")
    return shapely.force_2d(shapely.Polygon(outer, holes))
