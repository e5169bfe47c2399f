"""What a fit saw, kept to judge other imagery by. It affects no map, so it is no part of the id."""

from typing import Annotated

from msgspec import Meta, Struct

from rsclust.core.grid import Transform
from rsclust.core.parts import require

_Count = Annotated[int, Meta(ge=0, le=2**62)]
_Number = Annotated[float, Meta(gt=-1e30, lt=1e30)]


class Site(Struct, frozen=True):
    """A fitted scene's grid and its check points: their flat `positions`, the `codes` of their
    classes and their `brightness`, which is the mean of the bands in units of their spreads."""

    height: _Count
    width: _Count
    transform: Transform | None
    crs: str | None
    positions: tuple[_Count, ...]
    codes: tuple[_Count, ...]
    brightness: tuple[_Number, ...]

    def __post_init__(self) -> None:
        alike = len(self.positions) == len(self.codes) == len(self.brightness)
        require(alike, "every check point needs a position, a code and a brightness")
        inside = self.positions and max(self.positions) < self.height * self.width
        require(inside, "a site needs check points inside its grid")


class Survey(Struct, frozen=True, omit_defaults=True):
    """`examples` are spectra that span the sample, rare covers included, and the pixels nearest
    to each lay within its entry of `radii`. Both are in units of the bands' spreads.

    The sites' codes are each pixel's own unless `with_neighbours`, which 0.2.0 never set.
    """

    examples: tuple[tuple[_Number, ...], ...]
    radii: tuple[Annotated[float, Meta(gt=0)], ...]
    sites: tuple[Site, ...]
    with_neighbours: bool = False

    def __post_init__(self) -> None:
        require(0 < len(self.radii) == len(self.examples), "every example needs a radius")
