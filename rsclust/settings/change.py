"""The settings of `change`."""

from typing import Annotated, Literal

from rsclust.settings.fields import (
    Holds,
    OddWindow,
    Positive,
    Settings,
    option,
    require_odd,
    target,
)


class Change(Settings, frozen=True, kw_only=True):
    method: Annotated[
        Literal["maps", "irmad", "log-ratio"] | None,
        option(
            "For two class maps, optical images or radar images.  [default: by the inputs]",
            basic=True,
        ),
    ] = None
    threshold: Annotated[
        Positive | None,
        option("Images: the magnitude above which a pixel has changed.  [default: found]"),
    ] = None
    window: Annotated[
        OddWindow | None,
        option("Images: average the magnitude over N x N.  [default: 3; 5 for radar]", metavar="N"),
    ] = None
    magnitude: Annotated[
        str | None, target("Images: also write the magnitude of change.", holds=Holds.RASTER)
    ] = None

    def check(self) -> None:
        require_odd("--window", self.window)
