"""The settings of `zonal`."""

from typing import Annotated

from rsclust.settings.fields import Holds, option, source, target
from rsclust.settings.shared import Overwrite, TextEncoding


class Zonal(TextEncoding, frozen=True, kw_only=True):
    zones: Annotated[
        str,
        source("Polygons of the zones, in any vector format and CRS.", "FILE", holds=Holds.VECTOR),
    ]
    zone_field: Annotated[
        str | None,
        option(
            "Field that names the zones; in a table, features of one name are one zone.  "
            "[default: a name or ID that differs for all]",
            metavar="NAME",
            basic=True,
            field_of=("zones",),
        ),
    ] = None
    zones_crs: Annotated[
        str | None,
        option("CRS of the zones.  [default: the file's, or else the map's]", metavar="CRS"),
    ] = None
    output: Annotated[
        str | None,
        target(
            "A .csv for the table, or a vector file such as .gpkg for the zones with their "
            "majority class.  [default: print the table]",
            "-o",
            basic=True,
            holds=Holds.VECTOR,
        ),
    ] = None
    overwrite: Overwrite = False

    def check(self) -> None:
        if not self.output:
            self.refuse("is for -o", "overwrite")
