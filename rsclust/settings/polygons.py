"""The settings of `polygonize`."""

from typing import Annotated

from rsclust.settings.fields import Holds, Names, Positive, listing, names_of, option, target
from rsclust.settings.shared import Area, Overwrite


class Polygonizing(Area, frozen=True, kw_only=True):
    classes: Annotated[
        Names | None,
        listing("The classes to outline, by code or name.  [default: all]", names_of, basic=True),
    ] = None
    simplify: Annotated[
        Positive | None,
        option(
            "Smooth away steps of about this size, in the map's units, leaving no gaps.",
            metavar="TOLERANCE",
            basic=True,
        ),
    ] = None
    output: Annotated[
        str,
        target("The file to write: .gpkg, .shp, .fgb, .geojson or .kml.", "-o", holds=Holds.VECTOR),
    ]
    overwrite: Overwrite = False
