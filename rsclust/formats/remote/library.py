"""The few calls into GDAL for which rasterio has none.

Fetching with GDAL makes one set of the user's logins, proxies and certificates serve every request.
"""

import ctypes
import functools
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path

import rasterio
from rasterio import _base
from rasterio._path import _parse_path
from rasterio.env import GDALVersion

# curl's codes for a write that GDAL refused, and for a file that is too large.
_CURL_TOO_LONG = (23, 63)
_Handler = ctypes.CFUNCTYPE(None, c_int, c_int, c_char_p)


class _Response(ctypes.Structure):
    """The start of GDAL's CPLHTTPResult."""

    _fields_ = (
        ("status", c_int),
        ("content_type", c_char_p),
        ("error", c_char_p),
        ("length", c_int),
        ("allocated", c_int),
        ("content", c_void_p),
    )


@functools.cache
def _gdal() -> ctypes.CDLL:
    name = _base.__file__
    if os.name == "nt":  # Elsewhere a module offers the functions of the libraries that it links.
        from ctypes.util import find_library

        bundled = Path(rasterio.__file__).parents[1].glob("rasterio.libs/gdal*.dll")
        name = str(next(bundled, find_library("gdal")))
    gdal = ctypes.CDLL(name)
    gdal.CPLHTTPFetch.restype = POINTER(_Response)
    gdal.CPLGetThreadLocalConfigOption.restype = gdal.CSLFetchNameValue.restype = c_char_p
    gdal.CPLGetLastErrorMsg.restype = gdal.VSIGetLastErrorMsg.restype = c_char_p
    gdal.VSIFOpenExL.restype = gdal.VSIGetFileMetadata.restype = c_void_p
    gdal.VSIFTellL.restype = c_uint64
    return gdal


def vsi_name(path: str) -> str:
    if path.startswith("/vsicurl?") and not GDALVersion.runtime().at_least("3.11"):
        # It ignores these, with a warning that makes other calls fail.
        return re.sub(r"(?<=\?)(header\.[^&]*&)+|&header\.[^&]*", "", path)
    return str(_parse_path(path).as_vsi())


@contextmanager
def on_this_thread(**options: str) -> Iterator[None]:
    """Settings that no other thread sees, as they would those of `rasterio.Env` on the main one."""
    gdal = _gdal()
    before = {name: gdal.CPLGetThreadLocalConfigOption(name.encode(), None) for name in options}
    for name, value in options.items():
        gdal.CPLSetThreadLocalConfigOption(name.encode(), value.encode())
    try:
        yield
    finally:
        for name, old in before.items():
            gdal.CPLSetThreadLocalConfigOption(name.encode(), old)


def forget(path: str) -> None:
    """Drop what GDAL remembers of a file, which includes that it could not be had."""
    _gdal().VSICurlPartialClearCache(vsi_name(path).encode())


def version_of(path: str) -> str:
    """A file's size, and its ETag or time, as its server gives them now."""
    forget(path)
    gdal, name = _gdal(), vsi_name(path)
    with _quietly():
        headers = c_void_p(gdal.VSIGetFileMetadata(name.encode(), b"HEADERS", None))
        marks = [gdal.CSLFetchNameValue(headers, key) for key in (b"ETag", b"Last-Modified")]
        gdal.CSLDestroy(headers)
        with _opened(name) as (_, size):
            return f"{size} {(marks[0] or marks[1] or b'').decode('latin-1').strip()}"


def download(path: str, limit: int) -> bytes:
    """A whole file, or OverflowError past `limit` bytes. A failure is an OSError in GDAL's words."""
    url = path.removeprefix("/vsicurl/")
    with _quietly():
        # One plain request also suits a server that makes its answer up, and knows no ranges.
        if url.lower().startswith("http"):
            return _get(url, limit)
        with _opened(vsi_name(path)) as (file, size):
            if size > limit:
                raise OverflowError
            return _read(file, 0, size)


def part_of(name: str, start: int, length: int) -> bytes:
    """Bytes of a file that GDAL knows by this `vsi_name`, and fewer where it ends.

    A negative `start` gives that many of the last.
    """
    with _quietly(), _opened(name) as (file, size):
        return _read(file, *slice(start, start + length if start >= 0 else None).indices(size)[:2])


@contextmanager
def _quietly() -> Iterator[None]:
    """GDAL prints nothing. An OSError gets the last status, which only its debug messages tell."""
    gdal, said = _gdal(), list[bytes]()
    handler = _Handler(lambda kind, number, text: said.append(text))
    gdal.CPLPushErrorHandler(handler)
    gdal.CPLErrorReset()
    gdal.VSIErrorReset()
    try:
        with on_this_thread(CPL_DEBUG="ON"):
            yield
    except OSError as error:
        statuses = re.findall(rb"response_code=([45]\d\d)", b" ".join(said))
        raise OSError(f"HTTP error code {int(statuses[-1])}") if statuses else error from None
    finally:
        gdal.CPLPopErrorHandler()


def _get(url: str, limit: int) -> bytes:
    gdal, options = _gdal(), (c_char_p * 2)(b"MAX_FILE_SIZE=%d" % limit, None)
    if not (pointer := gdal.CPLHTTPFetch(url.replace(" ", "%20").encode(), options)):
        raise OSError(os.fsdecode(gdal.CPLGetLastErrorMsg()))
    try:
        response = pointer.contents
        if response.status in _CURL_TOO_LONG:
            raise OverflowError
        if response.status or response.error:
            raise OSError(os.fsdecode(response.error or b""))
        return ctypes.string_at(response.content, response.length) if response.length else b""
    finally:
        gdal.CPLHTTPDestroyResult(pointer)


@contextmanager
def _opened(name: str) -> Iterator[tuple[c_void_p, int]]:
    """The file and its size."""
    gdal = _gdal()
    with on_this_thread(GDAL_DISABLE_READDIR_ON_OPEN="TRUE"):
        file = c_void_p(gdal.VSIFOpenExL(name.encode(), b"rb", 1))
    if not file:
        cause = gdal.VSIGetLastErrorMsg() or gdal.CPLGetLastErrorMsg() or b""
        raise OSError(os.fsdecode(cause))
    try:
        gdal.VSIFSeekL(file, c_uint64(0), os.SEEK_END)
        yield file, gdal.VSIFTellL(file)
    finally:
        gdal.VSIFCloseL(file)


def _read(file: c_void_p, start: int, end: int) -> bytes:
    gdal, content = _gdal(), ctypes.create_string_buffer(end - start)
    gdal.VSIFSeekL(file, c_uint64(start), os.SEEK_SET)
    if end > start and not gdal.VSIFReadL(content, c_size_t(end - start), c_size_t(1), file):
        raise OSError(os.fsdecode(gdal.CPLGetLastErrorMsg()))
    return content.raw


def limit_netcdf_cache(size: int) -> None:
    """Cap the decoded bytes that netCDF keeps of each variable, in files opened from now on."""
    # On Windows, GDAL's library does not offer netCDF's functions.
    if limit := getattr(_gdal(), "nc_set_chunk_cache", None):
        limit(c_size_t(size), c_size_t(1000), ctypes.c_float(0.75))  # The last two are defaults.
