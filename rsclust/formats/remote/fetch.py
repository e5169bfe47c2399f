"""Reading a remote file or a part of it, and trying again whatever may pass."""

import re
import time
from collections.abc import Callable
from http import HTTPStatus
from itertools import count

from rsclust.core.errors import InputError, RemoteError
from rsclust.core.limits import MAX_METADATA_BYTES, MIB
from rsclust.core.text_files import read_text
from rsclust.core.urls import address, is_remote
from rsclust.core.wording import without_secrets
from rsclust.formats.raster.gdal import user_option
from rsclust.formats.remote import library

_RETRIES, _FIRST_DELAY, _LONGEST_DELAY = 8, 0.1, 4.0
# GDAL has no type or field for the status.
_STATUS = re.compile(
    r"(?i)(?:HTTP (?:error|response) code(?: on \S+| for \S+ range \S+)?|response_code)"
    r"\D{0,3}([45]\d\d)\b"
)


def small_text(path: str, limit: int = MAX_METADATA_BYTES) -> str:
    """The text of a local or remote UTF-8 file of at most `limit` bytes."""
    if not is_remote(path):
        return read_text(path, limit)
    return fetch(path, limit).decode("utf-8-sig", errors="replace")


def fetch(path: str, limit: int) -> bytes:
    try:
        return _with_retries(path, lambda: library.download(path, limit))
    except OverflowError:
        raise InputError(
            f"{address(path)} is over the limit of {limit // MIB} MiB; check the address."
        ) from None


def fetch_part(path: str, start: int, length: int) -> bytes:
    return _with_retries(path, lambda: library.part_of(library.vsi_name(path), start, length))


def _with_retries(path: str, request: Callable[[], bytes]) -> bytes:
    for attempt in count():
        try:
            return request()
        except OSError as error:
            wait_or_raise(path, str(error), attempt)
            library.forget(path)
    raise AssertionError


def wait_or_raise(path: str, complaint: str, attempt: int) -> None:
    """After a failed attempt, counted from 0: pause for the next, unless the failure will last."""
    status = status_in(complaint)
    passing = status is None or status in (408, 429) or status >= 500
    if not passing or attempt >= retries():
        raise _failure(path, status, complaint) from None
    first = _setting("GDAL_HTTP_RETRY_DELAY", _FIRST_DELAY)
    time.sleep(max(first, min(first * 2**attempt, _LONGEST_DELAY)))


def status_in(complaint: str) -> int | None:
    return int(found[1]) if (found := _STATUS.search(complaint)) else None


def retries() -> float:
    return _setting("GDAL_HTTP_MAX_RETRY", _RETRIES)


def _setting(name: str, default: float) -> float:
    try:
        return float(user_option(name) or default)
    except ValueError:
        raise InputError(f"{name} is not a number; correct it or unset it.") from None


def _failure(path: str, status: int | None, complaint: str) -> RemoteError:
    if status is None:
        cause = without_secrets(" ".join(complaint.replace(path, address(path)).split()))
        cause, remedy = cause.rstrip(".") or "no answer", "check the address and the connection"
    else:
        phrases = {known.value: known.phrase for known in HTTPStatus}
        cause = f"HTTP {status} {phrases.get(status, '')}".strip()
        remedy = "try again later" if status == 429 or status >= 500 else "check the address"
        if status in (401, 403):
            remedy = "check the login, or sign the address again"
    error = RemoteError(f"{address(path)} could not be fetched ({cause}); {remedy}.")
    error.status = status
    return error
