"""An input, recognised once. Each kind is a subclass of `Source` in `io/readers/`."""

import os
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np
from msgspec import Struct

from rsclust.core.errors import InputError
from rsclust.core.urls import address, is_remote
from rsclust.formats.listing import Member, archive_members, folder_members, is_archive
from rsclust.formats.vector.digests import fingerprint
from rsclust.readers.item import Item, ReaderOptions

FilePath = str | os.PathLike[str]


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


class Unreadable(Source, frozen=True):
    """It fails when it is opened, so in a batch it costs only its own tile."""

    error: str

    options = None

    def describe(self, options: ReaderOptions) -> list[Item]:
        raise InputError(self.error)
