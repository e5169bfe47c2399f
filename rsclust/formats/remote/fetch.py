"""Fetching remote files, many at once, noticing that they have changed, and saying why that failed."""

import functools
import os
import re
import tempfile
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import nullcontext, suppress
from http import HTTPStatus
from typing import Any, Concatenate, ParamSpec, TypeVar
from urllib.parse import unquote

from rasterio.env import hasenv

from rsclust.core.errors import InputError, LimitError, RemoteError, remote_failure
from rsclust.core.heap import share_heaps
from rsclust.core.limits import MAX_METADATA_BYTES, MAX_REQUESTS, MAX_TABLE_BYTES, MIB
from rsclust.core.text_files import read_text
from rsclust.core.urls import address, is_remote
from rsclust.core.wording import without_secrets
from rsclust.core.workers import available_cores
from rsclust.formats.raster.gdal import (
    adopt_options,
    cause_of,
    current_options,
    gdal_environment,
    user_option,
)
from rsclust.formats.remote import library
from rsclust.formats.remote.access import signed

# GDAL has no type or field for the status.
_STATUS = re.compile(
    r"(?i)(?:HTTP (?:error|response) code(?: on \S+| for \S+ range \S+)?|response_code)"
    r"\D{0,3}([45]\d\d)\b"
)
Options = ParamSpec("Options")
Item = TypeVar("Item")
Result = TypeVar("Result")

_COMPANIONS = {".shp": (".shx", ".dbf", ".prj", ".cpg"), ".tab": (".dat", ".map", ".id")}
# A bucket that may not be listed answers 403 for a file that it lacks.
_ABSENT = (403, 404)
_MOST_SILENT_FAILURES = 5


def small_text(path: str, limit: int = MAX_METADATA_BYTES) -> str:
    """The text of a local or remote UTF-8 file of at most `limit` bytes."""
    if not is_remote(path):
        return read_text(path, limit)
    return fetch(path, limit).decode("utf-8-sig", errors="replace")


def fetch(path: str, limit: int) -> bytes:
    try:
        return _fetched(path, lambda: library.download(path, limit))
    except OverflowError:
        raise LimitError(
            f"{address(path)} is over the limit of {limit // MIB} MiB; check the address."
        ) from None


def fetch_part(path: str, start: int, length: int) -> bytes:
    return _fetched(path, lambda: library.part_of(library.vsi_name(path), start, length))


def _fetched(path: str, request: Callable[[], bytes]) -> bytes:
    for _ in range(_MOST_SILENT_FAILURES):
        try:
            with nullcontext() if hasenv() else gdal_environment():
                return with_second_try(path, request, OSError)
        except OSError as error:
            if complaint := str(error):
                break
        # GDAL shares a failure between threads, but tells only one of them its cause.
        library.forget(path)
    raise failure(path, complaint)


def with_second_try(path: str, request: Callable[[], Result], errors: Any) -> Result:
    """GDAL itself asks a busy server again, but not after a broken transfer, which it remembers."""
    try:
        return request()
    except errors as error:
        library.forget(path)
        if (
            status_in(cause_of(error)) in (401, *_ABSENT)
            or user_option("GDAL_HTTP_MAX_RETRY") == "0"
        ):
            raise
    return request()


def status_in(complaint: str) -> int | None:
    return int(found[1]) if (found := _STATUS.search(complaint)) else None


def failure(path: str, complaint: str) -> RemoteError:
    if (status := status_in(complaint)) is None:
        cause = without_secrets(" ".join(complaint.replace(path, address(path)).split()))
        cause, remedy = cause.rstrip(".") or "no answer", "check the address and the connection"
    else:
        phrases = {known.value: known.phrase for known in HTTPStatus}
        cause = f"HTTP {status} {phrases.get(status, '')}".strip()
        remedy = "try again later" if status == 429 or status >= 500 else "check the address"
        if status in (401, 403):
            remedy = "check the login, or sign the address again"
    return remote_failure(f"{address(path)} could not be fetched ({cause}); {remedy}.", status)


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


def also_remote(
    read: Callable[Concatenate[str, Options], Result],
) -> Callable[Concatenate[str, Options], Result]:
    """Lets a reader of `FILE` or `FILE::LAYER` take a URL, which then names the result and errors.

    It reads a temporary copy.
    """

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
                raise error.of(error.note.reworded(str(error).replace(copy, name))) from None
        own = {"name": name, "files": [name]}
        if hasattr(result, "notes"):
            own["notes"] = [n.reworded(n.replace(copy, name)) for n in result.notes]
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


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Threads that mostly wait for servers, so there are more of them than cores.

    It outlives a run, as each thread keeps its connections. A forked process needs its own.
    """
    share_heaps(max(1, available_cores() // 2))
    return ThreadPoolExecutor(MAX_REQUESTS, "remote")


def overlapped(
    function: Callable[[Item], Result], items: Iterable[Item], ahead: int = MAX_REQUESTS
) -> Generator[Result, None, None]:
    """Like `map`, with up to `ahead` calls under way. None outlives the generator's closing.

    Calls may nest, because a caller does the work that no thread has taken up.
    """
    options = current_options()
    waiting: deque[tuple[Item, Future[Result]]] = deque()

    def work(item: Item) -> Result:
        adopt_options(options)
        return function(item)

    def next_result() -> Result:
        item, future = waiting[0]
        result = function(item) if future.cancel() else future.result()
        waiting.popleft()
        return result

    try:
        for item in items:
            waiting.append((item, _pool(os.getpid()).submit(work, item)))
            if len(waiting) >= ahead:
                yield next_result()
        while waiting:
            yield next_result()
    finally:
        wait([future for _, future in waiting if not future.cancel()])
