"""A raster on a server, as a dataset whose reads outlast passing failures."""

import logging
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count, cycle, pairwise
from typing import Any

import numpy as np
import rasterio
from rasterio.errors import RasterioIOError
from rasterio.windows import Window

from rsclust.core.urls import address, is_remote
from rsclust.core.wording import without_secrets
from rsclust.formats.raster.gdal import GDAL_ERRORS, cause_of, user_option
from rsclust.formats.remote import library
from rsclust.formats.remote.access import signed
from rsclust.formats.remote.fetch import retries, status_in, wait_or_raise

# These keep their header or their place on the map in a second file.
_WITH_SIDECARS = (
    ".img", ".dat", ".bil", ".bsq", ".bip", ".bin", ".envi", ".png", ".jpg", ".jpeg",
)  # fmt: skip
_LISTING = "GDAL_DISABLE_READDIR_ON_OPEN"
# GDAL repeats a refused request itself. A cut one spoils an attempt of several, so more are needed.
_TRIES_AFTER_A_CUT = 4
_heard = threading.local()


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
        self._attempt(lambda: None)

    def __getattr__(self, name: str) -> Any:
        if name in ("read", "read_masks"):
            return partial(self._read, name)
        return getattr(self.plain, name)

    def _read(self, method: str, *arguments: Any, **options: Any) -> Any:
        def read(**changed: Any) -> Any:
            return getattr(self.plain, method)(*arguments, **options | changed)

        if not options.get("window") or "out_shape" in options:
            return self._attempt(read)
        left, top, width, height = map(int, options["window"].flatten())
        # GDAL answers a read that follows on from the last by fetching twice as much.
        if (top, left) == self._stopped_at:
            self.plain.close()
        self._stopped_at = top, left + width
        step, striped = self._attempt(self._rows_a_request)
        edges = [top, *range(top - top % step + step, top + height, step), top + height]
        if striped or len(edges) == 2:
            return self._attempt(read)
        with suppress(*GDAL_ERRORS):
            return read()
        # Of many requests one may fail every time, so each row of tiles gets its own attempts.
        self.plain.close()
        rows = (Window(left, first, width, last - first) for first, last in pairwise(edges))
        return np.concatenate([self._attempt(partial(read, window=row)) for row in rows], axis=-2)

    def _rows_a_request(self) -> tuple[int, bool]:
        """The height of a tile or strip, and whether it is a strip."""
        height, width = self.plain.block_shapes[0]
        return height, width >= self.plain.width

    def _open(self) -> None:
        alone = is_remote(self._path) and not address(self._path).lower().endswith(_WITH_SIDECARS)
        options = {_LISTING: "EMPTY_DIR"} if alone and user_option(_LISTING) is None else {}
        with library.on_this_thread(**options):
            self.plain = rasterio.open(library.vsi_name(self._path), **self._options)

    def _renew(self) -> None:
        """A run may outlast the token with which the file was opened."""
        if (path := signed(self._unsigned)) != self._path and self.plain is not None:
            self.plain.close()
        self._path = path

    def _attempt(self, action: Callable[[], Any]) -> Any:
        refused, cut_short = count(), count()
        # Were all attempts alike, a server that fails every nth request could fail each of them.
        for ask in cycle((True, False)):
            _heard.complaint = ""
            self._renew()
            _heard.path = self._path
            try:
                if self.plain is None or self.plain.closed:
                    self._open()
                return action()
            except GDAL_ERRORS as error:
                if self.plain is not None:
                    self.plain.close()  # It remembers a tile that failed.
                if complaint := self._servers_fault(error, ask):
                    wait_or_raise(self._path, complaint, next(refused))
                elif next(cut_short) >= _TRIES_AFTER_A_CUT * retries():
                    # An answer that was cut short looks like damage, but does not last.
                    first: BaseException = error
                    while first.__cause__:
                        first = first.__cause__
                    raise RasterioIOError(_without_query(str(first), self._path)) from None
                library.forget(self._path)
        raise AssertionError

    def _servers_fault(self, error: Exception, ask: bool) -> str:
        if status_in(cause := cause_of(error)):
            return cause
        return _heard.complaint or (library.refusal(self._path) if ask else "")
