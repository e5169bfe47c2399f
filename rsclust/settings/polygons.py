"""The settings of `polygonize`."""

from typing import Annotated

from rsclust.settings.fields import Names, Positive, listing, names_of, option, target
from rsclust.settings.shared import Area, Overwrite


class Polygonizing(Area, frozen=True, kw_only=True):
    classes: Annotated[
        Names | None,
        listing("The classes to outline, by code or name.  [default: all]", names_of),
    ] = None
    simplify: Annotated[
        Positive | None,
        option(
            "Smooth away steps of about this size, in the map's units, leaving no gaps.",
            metavar="TOLERANCE",
        ),
    ] = None
    output: Annotated[str, target("The file to write: .gpkg, .shp, .fgb, .geojson or .kml.", "-o")]
    overwrite: Overwrite = False
