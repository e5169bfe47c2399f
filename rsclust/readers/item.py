"""What readers make of inputs: items and their assets, as in STAC."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from typing import Literal, NamedTuple

import numpy as np

from rsclust.core.bands import Band
from rsclust.core.block import Status
from rsclust.core.grid import Grid
from rsclust.formats.listing import Member
from rsclust.formats.raster.base import Raster

Flags = Callable[[np.ndarray], dict[Status, np.ndarray]]
"""Takes every value that a quality band can hold, and gives those that each reason covers."""

StatedOffset = float | Literal["none"]


class ReaderOptions(NamedTuple):
    """What a reader may be told. `band_count` is the number of bands that is expected, if any, and
    `powers_only` asks for channels where a matrix could be read too."""

    resolution: float | None = None
    offset: float | None = None
    matrix: str | None = None
    phase_correction: float | None = None
    powers_only: bool = False
    band_count: int = 0


class Quality(NamedTuple):
    """A band of quality flags. `band_bits` are the bits that concern one band, by its meaning."""

    file: Raster | Member
    flags: Flags
    band: int = 1
    band_bits: Mapping[str, int] = {}


class Asset(NamedTuple):
    """One band, and its `number` in a file or array. A `Member` is opened only if a plan picks it.

    It is read unasked if it is a `default`. `nodata` holds besides what its file declares, `alpha`
    is the number of the file's alpha band, and `day` comes from a time axis. `copy_metres` is the
    pixel size of a file that was chosen over a finer one. `refusal` says why it cannot stand among
    other bands. One that `is_plain` follows no product's rules, and may hold undeclared fill.
    """

    band: Band
    file: Raster | Member
    default: bool = True
    number: int = 1
    nodata: tuple[float, ...] = ()
    alpha: int | None = None
    day: date | None = None
    copy_metres: int = 0
    refusal: str = ""
    is_plain: bool = False

    @property
    def raster(self) -> Raster:
        assert not isinstance(self.file, Member)
        return self.file


class Matrix(NamedTuple):
    """Says that an item's assets are the elements of a PolSAR matrix of this `kind`, in order.

    `channels`, such as VV/VH, are `certain` unless they come from a config.txt, which names a pair
    by default. `convert` makes the elements of assets that are stored otherwise.
    """

    kind: str
    channels: str | None = None
    certain: bool = False
    convert: Callable[[np.ndarray], np.ndarray] | None = None


class Item(NamedTuple):
    """A file, a product or one date of an array. In a plan, it has the chosen assets and a grid.

    An optical product has a `title`, and `absent` names its usual bands that have no file. Its
    `saturated` stored value means so in every band, and `cloud_outlines` is a GML mask.
    `stated_offset` is what a Sentinel-2 product says of its own. `time` is in UTC, and items of one
    `acquisition` differ only in when they were processed. `files` are read besides the assets',
    and `kind` names a product that is not optical.
    """

    name: str
    assets: Sequence[Asset]
    masks: Sequence[Quality] = ()
    files: Sequence[str] = ()
    notes: Sequence[str] = ()
    grid: Grid = Grid(0, 0)
    day: date | None = None
    time: datetime | None = None
    acquisition: str = ""
    matrix: Matrix | None = None
    kind: str = ""
    title: str = ""
    absent: Sequence[str] = ()
    saturated: int | None = None
    cloud_outlines: Member | None = None
    stated_offset: StatedOffset | None = None

    @property
    def bands(self) -> list[Band]:
        return [asset.band for asset in self.assets]

    @property
    def description(self) -> str:
        return f"{self.title} {self.day or ''}".strip() if self.title else self.kind
