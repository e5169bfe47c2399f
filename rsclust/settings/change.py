"""The settings of `change`."""

from typing import Annotated, Literal

from rsclust.settings.fields import Settings, option


class Change(Settings, frozen=True, kw_only=True):
    method: Annotated[
        Literal["maps", "irmad", "log-ratio"] | None,
        option("For two class maps, optical images or radar images.  [default: by the inputs]"),
    ] = None
