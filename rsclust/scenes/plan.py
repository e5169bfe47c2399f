"""The plan of a scene: which assets it is made of, date by date, and on which grid."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import astuple, replace

from rsclust.core.bands import Band, Scale
from rsclust.core.errors import Note
from rsclust.core.grid import Grid
from rsclust.readers.source import Asset, Item
from rsclust.scenes.fill.findings import Findings
from rsclust.scenes.request import KeptOptions, Request
from rsclust.scenes.timeline import Timeline

AssetKey = tuple[tuple[str, int], ...]


def key_of(assets: Sequence[Asset]) -> AssetKey:
    return tuple((asset.raster.path, asset.number) for asset in assets)


class Date(NamedTuple):
    """The items that are mosaicked, of which the first with a valid pixel shows. Outside a series,
    `grid` covers them."""

    day: date | None
    items: Sequence[Item]
    grid: Grid


class Channels(NamedTuple):
    """`pair` is such as VV/VH. The matrix is `ordered` if co-pol is first once it is `swapped`."""

    pair: str | None = None
    ordered: bool = False
    swapped: bool = False
    note: Note | None = None


class RadarScales(NamedTuple):
    """The scales of some bands by their positions. One is `assumed` if only a model has told it."""

    scales: Mapping[int, Scale]
    assumed: Scale | None
    notes: Sequence[Note]


class FillFound(NamedTuple):
    """The `findings` for each group of assets, and all `values` that they take for fill.

    In a series of one band, a value is also fill where it holds `throughout` the dates.
    """

    findings: Mapping[AssetKey, Findings] = {}
    values: Sequence[float] = ()
    throughout: Sequence[float] = ()
    empty_bands: Sequence[Band] = ()


class PixelFacts(Struct):
    """What only pixels can tell. The first load fills it in, and later ones do not look again.

    `reflectance` says of a product's files whether they were scaled already.
    """

    fill: FillFound | None = None
    radar: dict[AssetKey, RadarScales] = field(default_factory=dict)
    channels: dict[AssetKey, Channels] = field(default_factory=dict)
    reflectance: dict[str, bool] = field(default_factory=dict)
    timeline: Timeline | None = None


class Plan(Struct, frozen=True):
    """`bands` were chosen from `band_count`, and a band's number finds its asset in every item.

    Each of the `dates` has the same bands, and the `undated` item has the others. `fitted` gives a
    model's band for each number, and `backscatter` lists those that are read as power. The dates
    of a `series` fill each other's gaps, and other dates are stacked. `products` says in words
    what was read.
    """

    name: str
    request: Request
    grid: Grid
    bands: Sequence[Band]
    band_count: int
    dates: Sequence[Date] = ()
    undated: Item | None = None
    fitted: Mapping[int, Band] = {}
    backscatter: frozenset[int] = frozenset()
    series: Timeline | None = None
    notes: Sequence[Note] = ()
    products: Sequence[str] = ()
    facts: PixelFacts = field(default_factory=PixelFacts)

    @property
    def items(self) -> Iterator[Item]:
        yield from (item for each in self.dates for item in each.items)
        yield from filter(None, [self.undated])

    def with_items(self, change: Callable[[Item], Item]) -> "Plan":
        dates = [each._replace(items=[*map(change, each.items)]) for each in self.dates]
        undated = self.undated and change(self.undated)
        return replace(self, dates=dates, undated=undated if undated and undated.assets else None)

    @property
    def fill(self) -> FillFound:
        return self.facts.fill or FillFound()

    @property
    def is_blank(self) -> bool:
        return {b.number for b in self.bands} <= {b.number for b in self.fill.empty_bands}

    @property
    def lacking(self) -> Sequence[Band]:
        """The bands that a model needs, and that hold nothing."""
        return self.fill.empty_bands if self.request.bands and not self.is_blank else ()

    @property
    def assumed_scale(self) -> Scale | None:
        return next(filter(None, (found.assumed for found in self.facts.radar.values())), None)

    @property
    def kept_options(self) -> KeptOptions | None:
        """What a model that is fitted on this plan must remember."""
        reading, stated = self.request.reading, next(self.items).stated_offset
        kept = KeptOptions(
            reading.resolution, reading.keep or (), reading.mask_snow, reading.cloud_buffer or 0,
            reading.offset, None if reading.offset is None else stated,
            self.request.mask_band, self.request.mask_keep,
        )  # fmt: skip
        return kept if astuple(kept) != astuple(KeptOptions()) else None
