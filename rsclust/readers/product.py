"""What a satellite product offers, whoever made it, and finding its files among the inputs."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from datetime import date
from http import HTTPStatus
from itertools import chain, islice
from pathlib import Path
from typing import ClassVar

import numpy as np

from rsclust.core.dates import date_in
from rsclust.core.errors import BusyError, IncompleteError, InputError, RemoteError
from rsclust.core.urls import absolute, is_remote
from rsclust.formats.listing import Member, folder_members
from rsclust.formats.raster.base import Raster
from rsclust.formats.raster.file import RasterFile, open_raster
from rsclust.readers.source import InputPath, Item, ReaderOptions, Source, Unreadable


def coarser_copy(sizes: Collection[int], resolution: float | None) -> int:
    """Of a band's pixel sizes, the coarsest whose pixels add up to the map's; 0 for its finest."""
    fitting = [size for size in sizes if size and resolution and resolution % size == 0]
    return max(fitting) if fitting and max(fitting) > min(sizes) else 0


def by_stem(
    members: Sequence[Member], stem_of: Callable[[str], str | None], telling: re.Pattern[str]
) -> dict[str, list[Member]]:
    """Files grouped by their folder and the stem of their name, where one of them is `telling`."""
    groups: dict[str, list[Member]] = defaultdict(list)
    for member in members:
        if stem := stem_of(member.place.name):
            groups[str(member.place.with_name(stem))].append(member)
    return {k: own for k, own in groups.items() if any(_named(m, telling) for m in own)}


def _named(file: str | Member, *patterns: re.Pattern[str]) -> bool:
    name = (Member(file) if isinstance(file, str) else file).place.name
    return any(pattern.fullmatch(name) for pattern in patterns)


class ProductSource(Source, frozen=True):
    """A product's files, before any is opened. `key` names it, and the user `listed` some of them.

    Giving a `metadata_file` or a `band_file` means the product; an `other_file` goes with them.
    The `plain_files` are listed band files that may be read as plain rasters instead.
    """

    key: str
    members: tuple[Member, ...]
    listed: tuple[str, ...] = ()
    plain_files: tuple[str, ...] = ()

    options: ClassVar[Collection[str]] = (
        "bands", "resolution", "composite", "keep", "mask_snow", "cloud_buffer", "dates", "period",
        "mask_band",
    )  # fmt: skip
    metadata_file: ClassVar[re.Pattern[str]] = re.compile("(?!)")  # Some products have none.
    band_file: ClassVar[re.Pattern[str]]
    other_file: ClassVar[re.Pattern[str]]

    @classmethod
    def group(cls, members: Sequence[Member]) -> dict[str, list[Member]]:
        """The files of each product, by its key."""
        raise NotImplementedError

    @classmethod
    def owns(cls, folder: Path) -> bool:
        """Whether a batch should take a folder whole, and not search it."""
        return False

    @classmethod
    def surroundings(cls, file: Path) -> tuple[Path, bool]:
        """The folder that holds the rest of a file's product, and whether subfolders do too."""
        return file.parent, False

    @classmethod
    def may_be_plain(cls, file: str, batch: bool) -> bool:
        """Whether a band file is of use without the rest of its product."""
        return True

    def companions(self, url: str) -> list[list[str]]:
        """For each metadata or quality file of a band's product, the URLs that it may have."""
        return []

    def read(self, members: Sequence[Member], options: ReaderOptions) -> Item:
        raise NotImplementedError

    @classmethod
    def find(cls, entries: Sequence[InputPath], batch: bool) -> list[Source]:
        found: list[Source] = []
        for entry in entries:
            owned = entry.is_folder and cls.owns(Path(entry.path))
            if entry.is_archive or owned or (entry.is_folder and not batch):
                groups = cls.group(entry.members) or ({entry.path: []} if owned else {})
                found += [cls(entry.path, (entry.path,), k, tuple(m)) for k, m in groups.items()]
        files = [entry for entry in entries if not (entry.is_folder or entry.is_archive)]
        return found + cls._among_files({absolute(e.path): e for e in files}, batch)

    @classmethod
    def _among_files(cls, left: dict[str, InputPath], batch: bool) -> list[Source]:
        found: list[Source] = []
        order = {path: position for position, path in enumerate(left)}
        telling = cls.metadata_file, cls.band_file
        for key, members, searched in cls._groups_around(left, batch):
            inside = {os.path.join(key, "manifest.safe"), *(m.container for m in members)}
            own = sorted(inside & left.keys(), key=order.__getitem__)
            own = [path for path in own if batch or _named(path, *telling, cls.other_file)]
            if all(is_remote(path) and _named(path, cls.metadata_file) for path in own):
                continue
            if (batch and not searched) or any(_named(path, *telling) for path in own):
                found.append(cls._of_files(key, members, {p: left.pop(p) for p in own}, batch))
        return [*found, *_without_bands(left, cls.metadata_file)]

    @classmethod
    def _groups_around(
        cls, left: Collection[str], batch: bool
    ) -> Iterator[tuple[str, list[Member], bool]]:
        """The products that the paths still `left` may belong to, and whether a folder was searched."""
        telling = (path for path in left if _named(path, cls.metadata_file, cls.band_file))
        files = map(Path, filter(os.path.isfile, telling))
        for folder, deep in dict.fromkeys(map(cls.surroundings, files)):
            yield from ((*g, True) for g in cls.group(folder_members(str(folder), deep)).items())
        # No folder can be listed around a URL, so the names given must tell.
        unlisted = [Member(path) for path in left if batch or is_remote(path)]
        yield from ((*group, False) for group in cls.group(unlisted).items())

    @classmethod
    def _of_files(
        cls, key: str, members: list[Member], own: dict[str, InputPath], batch: bool
    ) -> Source:
        entries, place = list(own.values()), Path(key)
        # A product in a folder of its own takes the folder's place.
        place = place.parent if place.name == place.parent.name else place
        listed = tuple(own) if entries[0].named else ()
        bands = tuple(path for path in own if _named(path, cls.band_file))
        plain = bands if all(is_remote(p) or cls.may_be_plain(p, batch) for p in bands) else ()
        return cls(str(place), tuple(e.path for e in entries), key, tuple(members), listed, plain)

    @property
    def day(self) -> date | None:
        if day := date_in(os.path.basename(self.key)):
            return day
        with suppress(InputError):
            return self.describe(ReaderOptions())[0].day
        return None

    def describe(self, options: ReaderOptions) -> list[Item]:
        def band_of(path: str) -> str:
            return re.sub(r"_\d\dm\.\w+$", "", Member(path).place.name)

        # Of a band that comes at several resolutions, the listed file is meant.
        listed, named = self.listed, set(map(band_of, self.listed))
        members = [
            m for m in self.members if m.container in listed or band_of(m.container) not in named
        ]
        return [_choosing(self.read([*members, *self._found_beside()], options), listed)]

    def _found_beside(self) -> list[Member]:
        """Companions of remote bands. A signature is for its own file, so none is passed on."""
        given = {member.place.name for member in self.members}
        bands = [m.container for m in self.members if _named(m, self.band_file)]
        if not (bands and is_remote(bands[0])) or "?" in bands[0]:
            return []
        found: list[Member] = []
        for urls in self.companions(bands[0]):
            if given.isdisjoint(url.rpartition("/")[2] for url in urls):
                found += islice(filter(_exists, map(Member, dict.fromkeys(urls))), 1)
        return found


def _without_bands(left: dict[str, InputPath], metadata: re.Pattern[str]) -> Iterator[Source]:
    for entry in (left[path] for path in left if _named(path, metadata)):
        if entry.named and os.path.isfile(entry.path):
            error = f"{entry.path} has no band files beside it; put them in its folder."
            yield Unreadable(entry.path, (entry.path,), IncompleteError(error).note)
        elif entry.is_remote:
            error = (
                f"{entry.address} is only metadata, and a server's folder cannot be searched; "
                "give the URLs of the band files too."
            )
            yield Unreadable(entry.address, (entry.path,), IncompleteError(error).note)


def _choosing(item: Item, listed: Sequence[str]) -> Item:
    """A list of bands alone chooses them. Among other files, the usual ones of them are chosen."""
    by_file = [[asset for asset in item.assets if asset.file == Member(path)] for path in listed]
    if not (chosen := list(chain(*by_file))):
        return item
    if not all(by_file):
        chosen = [asset for asset in item.assets if asset in chosen and asset.default] or chosen
    assets = [*chosen, *(asset for asset in item.assets if asset not in chosen)]
    return item._replace(assets=[a._replace(default=a in chosen) for a in assets], absent=())


def _exists(member: Member) -> bool:
    try:
        if member.place.suffix.lower() in (".tif", ".tiff", ".jp2"):
            open_raster(member.gdal_path).close()
        else:
            member.text()
    except RemoteError as error:
        # A mask that merely failed to come must not pass for one that is not there.
        if isinstance(error, BusyError) or error.status in (None, HTTPStatus.REQUEST_TIMEOUT):
            raise
        return False
    return True


def holds_reflectance(file: Raster) -> bool:
    """Whether a band file was already scaled, though it kept the name of one that holds counts."""
    if not (isinstance(file, RasterFile) and file.dtypes[0].startswith("float")):
        return False
    with file.handle() as dataset:
        values = dataset.read(1, out_shape=(64, 64), masked=True).compressed()
    return bool(0 < np.nanmax(values, initial=0) < 10)
