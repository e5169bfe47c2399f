"""What a satellite product offers, whoever made it, and finding its files among the inputs."""

import os
import re
from collections.abc import Collection, Sequence
from http import HTTPStatus
from itertools import islice
from pathlib import Path
from typing import ClassVar

import numpy as np

from rsclust.core.errors import RemoteError
from rsclust.core.urls import absolute, is_remote
from rsclust.formats.listing import Member, folder_members
from rsclust.formats.raster.base import Raster
from rsclust.formats.raster.file import RasterFile, open_raster
from rsclust.readers.source import InputPath, Item, ReaderOptions, Source, Unreadable


def coarser_copy(sizes: Collection[int], resolution: float | None) -> int:
    """Of a band's pixel sizes, the coarsest whose pixels add up to the map's; 0 for its finest."""
    fitting = [size for size in sizes if size and resolution and resolution % size == 0]
    return max(fitting) if fitting and max(fitting) > min(sizes) else 0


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
    )  # fmt: skip
    metadata_file: ClassVar[re.Pattern[str]]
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
        def named(path: str, *patterns: re.Pattern[str]) -> bool:
            return any(pattern.fullmatch(Member(path).place.name) for pattern in patterns)

        def take(key: str, members: list[Member], own: list[str]) -> None:
            entries, place = [left.pop(path) for path in own], Path(key)
            # A product in a folder of its own takes the folder's place.
            place = place.parent if place.name == place.parent.name else place
            listed = tuple(own) if entries[0].named else ()
            bands = [path for path in own if named(path, cls.band_file)]
            plain = bands if all(is_remote(p) or cls.may_be_plain(p, batch) for p in bands) else []
            paths = tuple(entry.path for entry in entries)
            found.append(cls(str(place), paths, key, (*members,), listed, (*plain,)))

        found: list[Source] = []
        order = {path: position for position, path in enumerate(left)}
        telling = cls.metadata_file, cls.band_file
        files = [Path(path) for path in left if named(path, *telling) and os.path.isfile(path)]
        for folder, deep in dict.fromkeys(map(cls.surroundings, files)):
            for key, members in cls.group(folder_members(str(folder), deep)).items():
                inside = {os.path.join(key, "manifest.safe"), *(m.container for m in members)}
                own = sorted(inside & left.keys(), key=order.__getitem__)
                own = [path for path in own if batch or named(path, *telling, cls.other_file)]
                if any(named(path, *telling) for path in own):
                    take(key, members, own)
        # No folder can be listed around a URL, so the names given must tell.
        unlisted = [Member(path) for path in left if batch or is_remote(path)]
        for key, members in cls.group(unlisted).items():
            own = sorted({m.container for m in members} & left.keys(), key=order.__getitem__)
            own = [path for path in own if batch or named(path, *telling, cls.other_file)]
            if all(is_remote(path) and named(path, cls.metadata_file) for path in own):
                continue
            if any(batch or named(path, *telling) for path in own):
                take(key, members, own)
        for entry in (left[path] for path in left if named(path, cls.metadata_file)):
            if entry.named and os.path.isfile(entry.path):
                error = f"{entry.path} has no band files beside it; put them in its folder."
                found.append(Unreadable(entry.path, (entry.path,), error))
            elif entry.is_remote:
                error = (
                    f"{entry.address} is only metadata, and a server's folder cannot be searched; "
                    "give the URLs of the band files too."
                )
                found.append(Unreadable(entry.address, (entry.path,), error))
        return found

    def describe(self, options: ReaderOptions) -> list[Item]:
        """A list of bands alone chooses them. Among other files, the usual ones of them are chosen."""

        def band_of(path: str) -> str:
            return re.sub(r"_\d\dm\.\w+$", "", Member(path).place.name)

        # Of a band that comes at several resolutions, the listed file is meant.
        listed, named = self.listed, set(map(band_of, self.listed))
        members = [
            m for m in self.members if m.container in listed or band_of(m.container) not in named
        ]
        item = self.read([*members, *self._found_beside()], options)
        homes = [asset.file.container for asset in item.assets if isinstance(asset.file, Member)]
        by_file = [
            [a for a, home in zip(item.assets, homes, strict=True) if home == p] for p in listed
        ]
        if not (chosen := [asset for assets in by_file for asset in assets]):
            return [item]
        if not all(by_file):
            chosen = [asset for asset in item.assets if asset in chosen and asset.default] or chosen
        assets = [*chosen, *(asset for asset in item.assets if asset not in chosen)]
        return [item._replace(assets=[a._replace(default=a in chosen) for a in assets], absent=())]

    def _found_beside(self) -> list[Member]:
        """Companions of remote bands. A signature is for its own file, so none is passed on."""
        given = {member.place.name for member in self.members}
        bands = [m.container for m in self.members if self.band_file.fullmatch(m.place.name)]
        if not (bands and is_remote(bands[0])) or "?" in bands[0]:
            return []
        found: list[Member] = []
        for urls in self.companions(bands[0]):
            if given.isdisjoint(url.rpartition("/")[2] for url in urls):
                found += islice(filter(_exists, map(Member, dict.fromkeys(urls))), 1)
        return found


def _exists(member: Member) -> bool:
    try:
        if member.place.suffix.lower() in (".tif", ".tiff", ".jp2"):
            open_raster(member.gdal_path).close()
        else:
            member.text()
    except RemoteError as error:
        # A mask that merely failed to come must not pass for one that is not there.
        if error.busy or error.status in (None, HTTPStatus.REQUEST_TIMEOUT):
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
