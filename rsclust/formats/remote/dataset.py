"""A raster on a server, as a dataset that is opened once more if a read fails."""

import logging
import re
import threading
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import rasterio
from rasterio.errors import RasterioIOError

from rsclust.core.urls import address, is_remote
from rsclust.core.wording import without_secrets
from rsclust.formats.raster.checks import envi_header
from rsclust.formats.raster.gdal import GDAL_ERRORS, cause_of, user_option
from rsclust.formats.remote import library
from rsclust.formats.remote.access import signed
from rsclust.formats.remote.fetch import failure, fetch_part, status_in, with_second_try
from rsclust.formats.remote.logins import one_login, require_no_login_page

# These keep their header or their place on the map in a second file.
_WITH_SIDECARS = (
    ".img", ".dat", ".bil", ".bsq", ".bip", ".bin", ".envi", ".png", ".jpg", ".jpeg",
)  # fmt: skip
_LISTING = "GDAL_DISABLE_READDIR_ON_OPEN"
_heard = threading.local()
# GDAL lets threads share a request, and tells only one of them its status.
_asking: dict[str, threading.Lock] = defaultdict(threading.Lock)


def _without_query(text: str, path: str) -> str:
    """GDAL also calls a file by what follows the last slash, which may be the end of its query."""
    if "?" in path and is_remote(path):
        whole, shown = library.vsi_name(path), address(path)
        text = text.replace(whole, shown)
        if end := re.escape(whole.rpartition("/")[2]):
            text = re.sub(rf"(?<![\w/.]){end}(?!\w)", lambda _: shown.rpartition("/")[2], text)
    return without_secrets(text)


def _listen(record: logging.LogRecord) -> bool:
    """GDAL's warnings quote whole URLs, and may alone tell the status behind a failed read."""
    record.msg, record.args = _without_query(record.getMessage(), getattr(_heard, "path", "")), ()
    if status_in(record.msg):
        _heard.complaint = record.msg
    return True


for _name in ("rasterio._env", "rasterio._err"):
    logging.getLogger(_name).addFilter(_listen)


class RemoteDataset:
    """Stands for rasterio's dataset, which is `plain`. `path` may be a local VRT of remote files."""

    def __init__(self, path: str, **options: Any) -> None:
        self._unsigned, self._path, self._options = path, path, options
        self.plain: Any = None
        self._stopped_at: tuple[int, int] | None = None
        with one_login(path):
            self._header, self._offset = self._attempt(lambda: envi_header(self.plain))
        unusual = (
            self._header.get("file_compression", "0") != "0"
            or "major_frame_offsets" in self._header
        )
        self._is_plain_envi = self.driver == "ENVI" and not unusual

    def __getattr__(self, name: str) -> Any:
        if name in ("read", "read_masks"):
            return partial(self._read, name)
        return getattr(self.plain, name)

    def _read(self, method: str, *arguments: Any, **options: Any) -> Any:
        if window := options.get("window"):
            if method == "read" and self._is_plain_envi and "out_shape" not in options:
                return self._read_envi(arguments[0], window)
            # GDAL answers a read that follows on from the last by fetching twice as much.
            if (window.row_off, window.col_off) == self._stopped_at:
                self.plain.close()
            self._stopped_at = window.row_off, window.col_off + window.width
        return self._attempt(lambda: getattr(self.plain, method)(*arguments, **options))

    def _read_envi(self, numbers: list[int], window: Any) -> np.ndarray:
        """GDAL takes an ENVI file to be sparse, and gives zeros for whatever fails to arrive."""
        count, (height, width) = self.plain.count, self.plain.shape
        (top, bottom), columns = window.toranges()[0], window.toslices()[1]
        stored = np.dtype(self.plain.dtypes[0]).newbyteorder(
            "<>"[self._header.get("byte_order") == "1"]
        )

        def lines(first: int, many: int) -> np.ndarray:
            size = width * stored.itemsize
            part = fetch_part(signed(self._unsigned), self._offset + first * size, many * size)
            if len(part) < many * size:
                raise RasterioIOError("it is shorter than its header says")
            return np.frombuffer(part, stored).reshape(bottom - top, -1)

        if (interleave := self._header.get("interleave", "bsq").lower()) == "bsq":
            planes = [lines((n - 1) * height + top, bottom - top) for n in numbers]
        else:
            rows, bip = lines(top * count, (bottom - top) * count), interleave == "bip"
            planes = [
                rows[:, n - 1 :: count] if bip else rows[:, (n - 1) * width :] for n in numbers
            ]
        return np.array([plane[:, columns] for plane in planes], stored.name)

    def _attempt(self, action: Callable[[], Any]) -> Any:
        # A run may outlast the token with which the file was opened.
        if (path := signed(self._unsigned)) != self._path and self.plain is not None:
            self.plain.close()
        self._path = _heard.path = path
        try:
            return with_second_try(path, partial(self._while_open, action), GDAL_ERRORS)
        except GDAL_ERRORS as error:
            cause = cause_of(error, partial(_without_query, path=path))
        library.forget(path)
        if complaint := cause if status_in(cause) else _heard.complaint:
            raise failure(path, complaint)
        if library.vsi_name(path).startswith("/vsi"):
            # A refused tile looks like damage, until the server is asked for another part.
            with _asking[path]:
                fetch_part(path, -1, 1)
        raise RasterioIOError(cause)

    def _while_open(self, action: Callable[[], Any]) -> Any:
        path, _heard.complaint = self._path, ""
        if self.plain is None or self.plain.closed:
            alone = is_remote(path) and not address(path).lower().endswith(_WITH_SIDECARS)
            options = {_LISTING: "EMPTY_DIR"} if alone and user_option(_LISTING) is None else {}
            try:
                with library.on_this_thread(**options):
                    self.plain = rasterio.open(library.vsi_name(path), **self._options)
            except GDAL_ERRORS as error:
                if is_remote(path) and not (status_in(cause_of(error)) or _heard.complaint):
                    library.forget(path)
                    require_no_login_page(path)
                raise
        try:
            return action()
        except GDAL_ERRORS:
            self.plain.close()  # It remembers a tile that failed.
            raise
