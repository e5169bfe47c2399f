"""Labels, areas and tables at URLs are read from a temporary copy, as any local file is."""

import functools
import os
import re
import tempfile
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar
from urllib.parse import unquote

from rsclust.core.errors import InputError, RemoteError
from rsclust.core.limits import MAX_TABLE_BYTES
from rsclust.core.urls import address, is_remote
from rsclust.formats.remote.fetch import fetch

Options = ParamSpec("Options")
Result = TypeVar("Result")

_COMPANIONS = {".shp": (".shx", ".dbf", ".prj", ".cpg"), ".tab": (".dat", ".map", ".id")}
# A bucket that may not be listed answers 403 for a file that it lacks.
_ABSENT = (403, 404)


def also_remote(
    read: Callable[Concatenate[str, Options], Result],
) -> Callable[Concatenate[str, Options], Result]:
    """Lets a reader of `FILE` or `FILE::LAYER` take a URL, which then names the result and errors."""

    @functools.wraps(read)
    def read_anywhere(text: str, /, *more: Options.args, **named: Options.kwargs) -> Result:
        url, mark, layer = text.partition("::")
        if not is_remote(url):
            return read(text, *more, **named)
        name = address(url)
        with tempfile.TemporaryDirectory() as folder:
            copy = _copy(url, folder)
            try:
                result: Any = read(copy + mark + layer, *more, **named)
            except InputError as error:
                raise type(error)(str(error).replace(copy, name)) from None
        own = {"name": name, "files": [name]}
        if hasattr(result, "notes"):
            own["notes"] = [type(note)(note.replace(copy, name)) for note in result.notes]
        return result._replace(**{key: own[key] for key in own if key in result._fields})

    return read_anywhere


def _copy(url: str, folder: str) -> str:
    stem, suffix = os.path.splitext(os.path.basename(address(url)))
    local = os.path.join(folder, re.sub(r"[^\w.-]", "_", unquote(stem)))
    others = _COMPANIONS.get(suffix.lower(), ())
    for ending in (suffix, *(map(str.upper, others) if suffix.isupper() else others)):
        own = re.sub(rf"{re.escape(suffix)}(?=$|[?&]|%3[Ff])", ending, url, count=1)
        try:
            content = fetch(own, MAX_TABLE_BYTES)
        except RemoteError as error:
            if ending == suffix or error.status not in _ABSENT:
                raise
        else:
            with open(local + ending, "wb") as file:
                file.write(content)
    return local + suffix
