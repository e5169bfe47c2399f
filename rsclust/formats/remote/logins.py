"""Telling that a server wants a login, and not asking it again and again."""

import re
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from urllib.parse import urlsplit

from rsclust.core.errors import InputError, RemoteError, remote_failure
from rsclust.core.limits import MIB
from rsclust.core.urls import address
from rsclust.formats.remote.fetch import fetch

_PAGE = re.compile(rb"(?is)\W*<(!doctype html|html|head|body)\b")
_UNAUTHORISED = 401
# A cluster's worker outlives the run, and with it the cause.
_REMEMBERED_SECONDS = 60


class _Server:
    def __init__(self) -> None:
        self.turn, self.has_answered = threading.Lock(), False
        self.refusal, self.until = "", 0.0


_servers: dict[str, _Server] = defaultdict(_Server)
forget_refusals = _servers.clear


@contextmanager
def one_login(path: str) -> Iterator[None]:
    """Around the opening of a file. Until a server has answered, it is asked for one file at a time,
    and a refused login then stands for all its files. An address with a signature stands alone."""
    server = (
        _servers[urlsplit(path).netloc] if "://" in path and path == address(path) else _Server()
    )
    with nullcontext() if server.has_answered else server.turn:
        if time.monotonic() < server.until:
            raise _refusal(server.refusal)
        if not server.has_answered:
            try:
                yield
            except RemoteError as error:
                if error.status == _UNAUTHORISED:
                    server.refusal, server.until = (
                        str(error),
                        time.monotonic() + _REMEMBERED_SECONDS,
                    )
                raise
            finally:
                server.has_answered = not server.until
            return
    yield


def require_no_login_page(path: str) -> None:
    content = b""
    with suppress(InputError):
        content = fetch(path, MIB) if address(path).lower().startswith("http") else b""
    if _PAGE.match(content):
        raise _refusal(
            f"{address(path)} gives a web page, most likely to log in; give the login to GDAL, as in "
            "~/.netrc with GDAL_HTTP_COOKIEFILE and GDAL_HTTP_COOKIEJAR."
        )


def _refusal(message: str) -> RemoteError:
    return remote_failure(message, _UNAUTHORISED)
