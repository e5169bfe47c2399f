"""What is asked of the inputs: the reading options, and what a model needs."""

from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import date
from functools import partial
from itertools import chain
from pathlib import PurePath
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import replace

from rsclust.core.bands import Band
from rsclust.core.block import Status
from rsclust.core.errors import LimitError, Note, warning
from rsclust.core.limits import MAX_SCENE_INPUTS, MAX_WINDOW
from rsclust.core.parts import Part
from rsclust.formats.raster.file import fetch_headers, open_raster
from rsclust.formats.remote.fetch import overlapped
from rsclust.readers.backscatter import Backscatter
from rsclust.readers.find import READERS
from rsclust.readers.product import ProductSource
from rsclust.readers.rasters import RasterSource
from rsclust.readers.source import Gathered, InCube, Item, ReaderOptions, Source, StatedOffset
from rsclust.readers.stac.items import within_area
from rsclust.scenes.timeline import Timeline
from rsclust.settings.fields import Names, Positive
from rsclust.settings.reading import FLAGS, Reading

# Two dates are a before and an after, and copying one over the other would hide the change.
FEWEST_DATES = 3
_COMMON_OPTIONS = ("aoi", "aoi_crs", "exclude", "mask", "mask_keep", "nodata")


class KeptOptions(Part, frozen=True):
    """Reading options of a fit, which hold wherever its model is applied unless others are given.

    The `offset` holds for products that state what the fitted ones did, the `stated_offset`.
    """

    resolution: Positive | None = None
    keep: Names = ()
    mask_snow: bool = False
    cloud_buffer: Annotated[int, Meta(ge=0, le=MAX_WINDOW)] = 0
    offset: Annotated[float, Meta(ge=-65535, le=65535)] | None = None
    stated_offset: StatedOffset | None = None
    mask_band: str | None = None
    mask_keep: tuple[float, ...] = ()


class Request(Struct, frozen=True):
    """Without a model, it is just the `reading` options.

    A model asks for its `bands`, which its fit chose from `band_count`, leaving out `empty_bands`.
    A series also has its `timeline`. Bands that go `by_name` are taken where their names and
    numbers are the fitted ones, whatever they seem to mean. `needs` gives the positions of the only
    bands to read, from those on offer and the scene's name.
    """

    reading: Reading = Reading()
    bands: tuple[Band, ...] = ()
    band_count: int = 0
    empty_bands: tuple[Band, ...] = ()
    timeline: Timeline | None = None
    kept: KeptOptions = KeptOptions()
    phase_correction: float | None = None
    by_name: bool = False
    cube: InCube | None = None
    needs: Callable[[Sequence[Band], str], Sequence[int]] | None = None

    @property
    def reads_backscatter(self) -> bool:
        """A model that was fitted on VV and VH as plain rasters goes on reading them so."""
        return not self.bands or any(band.radar for band in self.bands)

    @property
    def resolution(self) -> float | None:
        return self.reading.resolution or self.kept.resolution

    @property
    def cloud_buffer(self) -> int:
        given = self.reading.cloud_buffer
        return self.kept.cloud_buffer if given is None else given

    @property
    def mask_band(self) -> str | None:
        name = self.reading.mask_band or self.kept.mask_band
        return None if name == "none" else name

    @property
    def mask_keep(self) -> tuple[float, ...]:
        """The values of the `mask_band` that are clear."""
        return (self.reading.mask_band and self.reading.mask_keep) or self.kept.mask_keep

    @property
    def cube_days(self) -> tuple[date, ...]:
        """All dates of the cube that this is a tile of."""
        return self.cube.days if self.cube else ()

    @property
    def ignored_flags(self) -> set[Status]:
        words = self.reading.keep or self.kept.keep
        names = {*words, *(FLAGS if "all" in words else ())} - {"all", "none"}
        names |= set() if self.reading.mask_snow or self.kept.mask_snow else {"snow"}
        return {Status[name.upper()] for name in names}

    def within(self, cube: InCube | None) -> "Request":
        return replace(self, cube=cube)

    def changed(self, **options: Any) -> "Request":
        return replace(self, reading=self.reading.changed(**options))

    def wants_series(self, dates: int = FEWEST_DATES) -> bool:
        """Whether so many dates are to be a series, and not a plain stack."""
        reading = self.reading
        if not self.bands:
            asked = reading.period or reading.dates or self.cube_days
            return not (reading.composite or reading.undated) and bool(
                asked or dates >= FEWEST_DATES
            )
        if self.timeline is None:
            refuse_dates(reading, "is for a model of a series, which this is not")
            return False
        reading.refuse("does not apply to a model of a series", "composite")
        if reading.undated:
            reading.refuse("none does not apply to a model of a series", "dates")
        if reading.period != self.timeline.period:
            reading.refuse("differs from the model's, which holds", "period")
        return True


def refuse_dates(reading: Reading, reason: str) -> None:
    reading.refuse(reason, "period", *["dates"] * (not reading.undated))


def refuse_unused(reading: Reading, sources: Sequence[Source], batch: bool) -> None:
    """Refuse the reading options that none of the sources would use."""
    sources = _parts(sources)
    kinds: list[type[Source]] = [*READERS, RasterSource]
    for name in _unused_options(reading, sources):
        users = dict.fromkeys(kind.title for kind in kinds if name in (kind.options or ()))
        reading.refuse(f"is for {' or '.join(users)}, not {sources[0].title}", name)
    if batch or (len(sources) == 1 and isinstance(sources[0], RasterSource)):
        reading.refuse("joins several inputs into one map, and here each stands alone", "composite")


def _parts(sources: Sequence[Source]) -> list[Source]:
    return [part for source in sources for part in source.parts]


def _unused_options(reading: Reading, sources: Sequence[Source]) -> list[str]:
    every = Reading.__struct_fields__
    used = set(_COMMON_OPTIONS).union(*{every if s.options is None else s.options for s in sources})
    if any(isinstance(source, ProductSource) and source.plain_files for source in sources):
        used |= {"band_names", "no_fill_search"} if reading.band_names else {"band_names"}
    used |= {"cloud_buffer"} if reading.mask_band else set()
    return [name for name in every if name not in used]


def describe(sources: Sequence[Source], request: Request) -> list[Item]:
    """What each source's reader says of it."""
    gathering = [note for s in sources if isinstance(s, Gathered) for note in s.notes]
    sources, notes = within_area(_parts(sources), request.reading)
    if sum(len(source.paths) for source in sources) > MAX_SCENE_INPUTS:
        raise LimitError(
            f"One map takes at most {MAX_SCENE_INPUTS:,} files or Items; make a map for each tile "
            "with --out-dir."
        )
    fetch_headers(path for s in sources if isinstance(s, RasterSource) for path in s.paths)
    # More at once would push each other's tiles out of GDAL's cache.
    each = partial(overlapped, ahead=6) if sources[0].is_remote else map
    first, *rest = chain.from_iterable(each(partial(_described, sources, request), sources))
    return [first._replace(notes=[*first.notes, *gathering, *notes]), *rest]


def _described(among: Sequence[Source], request: Request, source: Source) -> list[Item]:
    notes: list[Note] = []
    reading, kept, degrees = request.reading, request.kept, request.reading.phase_correction
    options = ReaderOptions(
        request.resolution,
        reading.offset,
        reading.matrix,
        request.phase_correction if degrees is None else degrees,
        powers_only=bool(reading.bands) or any(band.radar for band in request.bands),
        band_count=request.band_count,
        mask_band=request.mask_band,
    )
    if isinstance(source, ProductSource) and (why := _why_plain(source, among, request)):
        name = PurePath(source.key).name
        doubt = f"{name} was read without its product's scale and mask, {why}."
        notes.append(warning(doubt, "unscaled"))
        source = RasterSource(source.place, source.plain_files)
    elif isinstance(source, Backscatter) and not request.reads_backscatter:
        source = RasterSource(source.place, source.paths)
    items = source.describe(options)
    if reading.offset is None and kept.stated_offset == items[0].stated_offset is not None:
        said = f"--offset {kept.offset:g} was applied, as in the fit."
        notes.append(Note(said, "offset-assumed"))
        items = source.describe(options._replace(offset=kept.offset))
    return [items[0]._replace(notes=[*items[0].notes, *notes]), *items[1:]]


def _why_plain(source: ProductSource, sources: Sequence[Source], request: Request) -> str | None:
    """Why a product's band files are to be read as plain rasters, if they are."""
    if not source.plain_files:
        return None
    if request.reading.band_names:
        return "as --band-names is for plain rasters"
    if not request.bands or any(band.alias for band in request.bands):
        return None
    count = 0
    for each in sources:
        for path in each.plain_files if isinstance(each, ProductSource) else each.paths:
            with closing(open_raster(path)) as file:
                count += file.count
    fitted = "as the model was fitted on plain rasters; fit again to have them applied"
    return fitted if count == request.band_count else None
