"""The files of a folder or an archive, under the names by which GDAL opens them."""

import os
import tarfile
import zipfile
import zlib
from collections.abc import Iterable
from functools import lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple

from rsclust.core.errors import BrokenFileError, LimitError, read_failure
from rsclust.core.limits import MAX_METADATA_BYTES, MIB
from rsclust.core.urls import address, is_remote
from rsclust.formats.remote.fetch import small_text

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")
_ARCHIVE_ERRORS = (
    OSError,
    EOFError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    RuntimeError,
)


class Member(NamedTuple):
    """A file on disk or at a URL, or the file `inner` in an archive.

    `container` and `gdal_path` may hold secrets; `place` and `address` do not.
    """

    container: str
    inner: str | None = None

    @property
    def place(self) -> PurePosixPath:
        return _place(*self)

    @property
    def address(self) -> str:
        """For messages and reports. Unlike `place`, it keeps both slashes of a URL."""
        return address(str(self.place))

    @property
    def gdal_path(self) -> str:
        if self.inner is None:
            return self.container
        reader = "vsizip" if self.container.lower().endswith(".zip") else "vsitar"
        return f"/{reader}/{os.path.abspath(self.container)}/{self.inner.removeprefix('./')}"

    def text(self) -> str:
        if is_remote(self.container):
            return small_text(self.container)
        try:
            if self.inner is None:
                with open(self.container, "rb") as file:
                    content = file.read(MAX_METADATA_BYTES + 1)
            elif self.container.lower().endswith(".zip"):
                with zipfile.ZipFile(self.container) as archive, archive.open(self.inner) as packed:
                    content = packed.read(MAX_METADATA_BYTES + 1)
            else:
                with tarfile.open(self.container) as bundle:
                    entry = bundle.extractfile(next(m for m in bundle if m.name == self.inner))
                    content = entry.read(MAX_METADATA_BYTES + 1) if entry else b""
        except _ARCHIVE_ERRORS as error:
            raise BrokenFileError(
                f"{self.place} cannot be read ({error}); fetch it again."
            ) from None
        if len(content) > MAX_METADATA_BYTES:
            raise LimitError(
                f"{self.place} is over the limit of {MAX_METADATA_BYTES // MIB} MiB; fetch it again."
            )
        return content.decode(errors="replace")


@lru_cache(1 << 14)
def _place(container: str, inner: str | None) -> PurePosixPath:
    """Every reader asks for that of every file in a batch, several times."""
    return PurePosixPath(address(container).replace(os.sep, "/"), inner or "")


def is_archive(path: str) -> bool:
    return path.lower().endswith(ARCHIVE_SUFFIXES) and os.path.isfile(path)


def archive_members(path: str) -> list[Member]:
    try:
        if path.lower().endswith(".zip"):
            with zipfile.ZipFile(path) as archive:
                names = archive.namelist()
        else:
            with tarfile.open(path) as bundle:
                names = [entry.name for entry in bundle if entry.isfile()]
                # tarfile takes a cut between two files for the end.
                if path.lower().endswith(".tar") and os.path.getsize(path) == bundle.offset:
                    raise EOFError("it has no end mark")
    except _ARCHIVE_ERRORS as error:
        raise read_failure(
            path, f"{path} is truncated or damaged ({error}); fetch it again."
        ) from None
    return _visible(Member(path, name) for name in names if not name.endswith("/"))


def folder_members(folder: str, deep: bool) -> list[Member]:
    members: list[Member] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if deep and not name.startswith(".")]
        members += (Member(os.path.join(parent, name)) for name in names)
    return _visible(members)


def _visible(members: Iterable[Member]) -> list[Member]:
    return sorted(member for member in members if not member.place.name.startswith("."))
