"""An input, recognised once. Each kind is a subclass of `Source` in `io/readers/`."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np
from msgspec import Struct

from rsclust.core.errors import InputError
from rsclust.core.urls import address, is_remote
from rsclust.features.recipe import Recipe
from rsclust.formats.listing import Member, archive_members, folder_members, is_archive
from rsclust.scenes.scene import Scene
from rsclust.settings.shared import Reading

FilePath = str | os.PathLike[str]


class Labelled(Protocol):
    """An xarray DataArray or Dataset, or a GeoDataFrame. Neither package need be installed."""

    @property
    def attrs(self) -> Any: ...


Inputs = FilePath | Sequence[FilePath] | np.ndarray | Labelled


class Entry:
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

    `title` says what it is. `options` are the fields of `Reading` that it uses, besides the area,
    the mask and nodata; the rest are refused.
    """

    place: str
    paths: tuple[str, ...]

    title: ClassVar[str] = ""
    options: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def find(cls, entries: Sequence[Entry], apart: bool) -> Sequence["Source"]:
        """The sources of this kind. With `apart` they are for a batch, in which each is a scene."""
        return []

    def open(self, reading: Reading, recipe: Recipe | None) -> Scene:
        """The scene of a source that is used alone. Products and rasters are combined instead."""
        raise NotImplementedError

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

    options = Reading.__struct_fields__

    def open(self, reading: Reading, recipe: Recipe | None) -> Scene:
        raise InputError(self.error)


def fingerprint(paths: Iterable[str], salt: str = "") -> str:
    """Changes when any of the files, or any file in one of the folders, is changed or replaced.

    A remote file counts by its address alone, so nothing is fetched and a new signature is no change.
    """
    states: list[object] = [salt]
    for path in paths:
        if is_remote(path):
            states.append(address(path))
            continue
        walked = (os.path.join(top, name) for top, _, names in os.walk(path) for name in names)
        for file in sorted(walked) if os.path.isdir(path) else [path]:
            with suppress(OSError):
                status = os.stat(file)
                states.append((os.path.basename(file), status.st_size, status.st_mtime_ns))
    return digest(states)


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
