"""Paths as users type them, read alike on every system."""

import glob
import os
import re

from rsclust.core.system import WINDOWS
from rsclust.core.urls import is_remote


def with_home(path: str | os.PathLike[str]) -> str:
    """`~/a.tif` in full. Windows would also take `~a.tif` for the home of a user `a.tif`."""
    text = os.fspath(path)
    is_name = WINDOWS and not re.match(r"~($|[/\\])", text)
    return text if is_name else os.path.expanduser(text)


def matches(path: str) -> list[str]:
    """The sorted files that a pattern stands for. A path that exists or matches none stays as it is.

    Brackets are common in names, so they are first taken as they stand. `[1]` is never a pattern:
    a missing `scene[1].tif` must not become `scene1.tif`.
    """
    if not re.search(r"[*?[]", path) or os.path.lexists(path) or is_remote(path):
        return [path]
    for plain_bracket in (r"\[", r"\[(?=[^]]\])"):
        if found := glob.glob(re.sub(plain_bracket, "[[]", path), recursive=True):
            return sorted(found, key=lambda name: name.replace(os.sep, "/"))
    return [path]


def file_identity(path: str | os.PathLike[str]) -> tuple[int, int] | str:
    """Equal for two names of one file. Some network and cloud drives number every file 0."""
    status = os.stat(path)
    if not status.st_ino:
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino


def is_same_file(one: str | os.PathLike[str], other: str | os.PathLike[str]) -> bool:
    both_exist = os.path.exists(one) and os.path.exists(other)
    return both_exist and file_identity(one) == file_identity(other)
