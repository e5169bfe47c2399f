"""What a reader is: it finds its sources among the inputs, and describes them as items, as in STAC."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date, datetime
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np
from msgspec import Struct

from rsclust.core.bands import Band
from rsclust.core.block import Status
from rsclust.core.dates import date_in, date_in_folders
from rsclust.core.errors import InputError, Note
from rsclust.core.grid import Grid
from rsclust.core.urls import address, is_remote
from rsclust.formats.listing import Member, archive_members, folder_members, is_archive
from rsclust.formats.raster.base import Raster
from rsclust.formats.raster.file import open_raster
from rsclust.formats.vector.digests import fingerprint

Flags = Callable[[np.ndarray], dict[Status, np.ndarray]]
"""Takes every value that a quality band can hold, and gives those that each reason covers."""

StatedOffset = float | Literal["none"]
FilePath = str | os.PathLike[str]


class ReaderOptions(NamedTuple):
    """What a reader may be told. `band_count` is the number of bands that is expected, if any, and
    `powers_only` asks for channels where a matrix could be read too."""

    resolution: float | None = None
    offset: float | None = None
    matrix: str | None = None
    phase_correction: float | None = None
    powers_only: bool = False
    band_count: int = 0
    mask_band: str | None = None


class Quality(NamedTuple):
    """A band of quality flags. `band_bits` are the bits that concern one band, by its meaning.

    A user's own mask has no `flags`: all values but those to `keep` count as cloud.
    """

    file: Raster | Member
    flags: Flags | None
    band: int = 1
    band_bits: Mapping[str, int] = {}
    keep: Sequence[float] = ()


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
    notes: Sequence[Note] = ()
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


class Labelled(Protocol):
    """An xarray DataArray or Dataset, or a GeoDataFrame. Neither package need be installed."""

    @property
    def attrs(self) -> Any: ...


Inputs = FilePath | Sequence[FilePath] | np.ndarray | Labelled


class InputPath:
    """A path on offer to the readers. One that the user has not `named` was found in a folder.

    `address` is the path without the secrets of a URL.
    """

    def __init__(self, path: str, named: bool = True) -> None:
        self.path, self.named = path, named
        self.address, self.is_remote = address(path), is_remote(path)
        self.is_folder, self.is_archive = os.path.isdir(path), is_archive(path)

    @cached_property
    def members(self) -> list[Member]:
        return folder_members(self.path, True) if self.is_folder else archive_members(self.path)


class InCube(NamedTuple):
    """Says that inputs were gathered from a cube. A tile of a batch has all the cube's `days`, the
    `words` by which its names differ from other tiles', and the `grid` of its first date."""

    days: tuple[date, ...] = ()
    words: frozenset[str] = frozenset()
    grid: Grid | None = None


class Source(Struct, frozen=True):
    """It holds no open file, and pickles. `place` stands for it, and `paths` are the entries it took.

    `title` says what it is. `options` are the reading options that it uses, besides the area, the
    mask and nodata; the rest are refused, unless it is None.
    """

    place: str
    paths: tuple[str, ...]

    title: ClassVar[str] = ""
    options: ClassVar[Collection[str] | None] = ()

    @classmethod
    def find(cls, entries: Sequence[InputPath], batch: bool) -> Sequence["Source"]:
        """The sources of this kind. In a `batch`, each is a scene."""
        return []

    def describe(self, options: ReaderOptions) -> list[Item]:
        raise NotImplementedError

    @property
    def day(self) -> date | None:
        """The date, as far as names tell it."""
        return date_in(os.path.basename(self.place)) or date_in_folders(self.place)

    def header(self) -> tuple[Grid, bool]:
        """Where it lies, and whether it is loose files of one band."""
        return first_header(self.describe(ReaderOptions()))

    @property
    def parts(self) -> Sequence["Source"]:
        return [self]

    @property
    def in_cube(self) -> InCube | None:
        return None

    @property
    def is_remote(self) -> bool:
        return any(map(is_remote, self.paths[:1]))

    @property
    def claimed(self) -> Sequence[str]:
        """The paths that no other reader may take."""
        return self.paths

    def files(self) -> list[str]:
        """What is known to be read before the source is opened."""
        return list(self.paths)

    def fingerprint(self, salt: str = "", more: Sequence[str] = ()) -> str:
        """Changes with the source, with `salt`, and with `more` files that it turned out to read."""
        return fingerprint([*self.paths, *more], salt)

    @property
    def size(self) -> int:
        return sum(map(os.path.getsize, filter(os.path.isfile, self.paths)))


def first_header(items: Sequence[Item]) -> tuple[Grid, bool]:
    """The items' files are closed."""
    first = items[0].assets[0]
    file = open_raster(first.file.gdal_path) if isinstance(first.file, Member) else first.file
    for each in {file, *(asset.file for item in items for asset in item.assets)}:
        if isinstance(each, Raster):
            each.close()
    return file.grid, first.is_plain and len(items[0].assets) == 1


class Gathered(Source, frozen=True):
    """The sources of a cube, or of one of its tiles, with `notes` on how they were chosen."""

    gathered: Sequence[Source]
    within: InCube
    notes: Sequence[Note]

    @classmethod
    def of(
        cls, place: str, parts: Sequence[Source], within: InCube, notes: Sequence[Note] = ()
    ) -> "Gathered":
        paths = dict.fromkeys(path for part in parts for path in part.paths)
        return cls(place, tuple(paths), parts, within, notes)

    @property
    def parts(self) -> Sequence[Source]:
        return self.gathered

    @property
    def in_cube(self) -> InCube:
        return self.within

    def files(self) -> list[str]:
        return [file for part in self.parts for file in part.files()]

    def fingerprint(self, salt: str = "", more: Sequence[str] = ()) -> str:
        return fingerprint(more, f"{salt} {[part.fingerprint() for part in self.parts]}")

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)


class Unreadable(Source, frozen=True):
    """It fails when it is opened, so in a batch it costs only its own tile."""

    error: Note

    options = None

    def describe(self, options: ReaderOptions) -> list[Item]:
        raise InputError.of(self.error)
