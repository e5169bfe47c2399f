"""Noticing that a file has changed on its server."""

from collections.abc import Iterable
from contextlib import suppress

from rsclust.core.errors import InputError
from rsclust.core.urls import address, is_remote
from rsclust.formats.remote import library
from rsclust.formats.remote.access import signed
from rsclust.formats.remote.overlap import overlapped


def versions_of(paths: Iterable[str]) -> dict[str, str]:
    """The present version of each remote file by its address, or "" if the server will not say.

    Of two paths to one address the last is used.
    """
    remote = {address(path): path for path in filter(is_remote, paths)}
    return dict(zip(remote, overlapped(_version_of, remote.values()), strict=True))


def _version_of(path: str) -> str:
    with suppress(InputError, OSError):
        return library.version_of(signed(path))
    return ""
