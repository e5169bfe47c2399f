"""GDAL's configuration, and its errors as plain words."""

import functools
import os
import re
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.crs import CRS
from rasterio.env import get_gdal_config, getenv, hasenv, setenv
from rasterio.errors import CRSError, NotGeoreferencedWarning, RasterioError
from rasterio.session import DummySession

from rsclust.core.errors import SetupError
from rsclust.core.limits import GDAL_CACHE_BYTES
from rsclust.core.system import WINDOWS
from rsclust.core.wording import without_secrets

GDAL_ERRORS = (RasterioError, CPLE_BaseError, CRSError)

_DEFAULTS = {
    "GDAL_CACHEMAX": GDAL_CACHE_BYTES,
    # Sidecars are still looked for by name; listing a folder of 10,000 tiles for each is slow.
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",
    # A truncated JPEG or PNG is otherwise read without complaint.
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",
    # GDAL would leave an index file beside a .tar.gz.
    "CPL_VSIL_GZIP_WRITE_PROPERTIES": "NO",
    "VRT_SHARED_SOURCE": "0",
    # The run's own pool does the threading.
    "GDAL_NUM_THREADS": "1",
    # The delay more than doubles each time, so a request is tried for about ten seconds.
    "GDAL_HTTP_MAX_RETRY": "6",
    "GDAL_HTTP_RETRY_DELAY": "0.1",
    # A silent server would otherwise stall a run for ever.
    "GDAL_HTTP_CONNECTTIMEOUT": "30",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
    "GDAL_HTTP_LOW_SPEED_TIME": "60",
}
# An option that lists those which hold our defaults.
_OURS = "RSCLUST_DEFAULTS"
_adopted = threading.local()


def user_option(name: str) -> str | None:
    """What the user has set in the environment, GDAL's config file or a `rasterio.Env`."""
    if name in (get_gdal_config(_OURS, normalize=False) or "").split():
        return None
    if name == "GDAL_CACHEMAX":  # rasterio would answer with the size in use, whoever chose it.
        return current_options().get(name, os.environ.get(name))
    return get_gdal_config(name, normalize=False)


def current_options() -> dict[str, Any]:
    """This thread's options, for the threads that work for it."""
    return getenv() if hasenv() else {}


def _defaults() -> dict[str, Any]:
    ours = {name: value for name, value in _DEFAULTS.items() if user_option(name) is None}
    return ours | {_OURS: " ".join(ours)}


@contextmanager
def gdal_environment() -> Iterator[None]:
    # GDAL reads its config file when the first environment starts.
    with rasterio.Env(), rasterio.Env(**_defaults()), warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        _check_proj()
        yield


def adopt_options(options: Mapping[str, Any]) -> None:
    """Give a lasting thread another's `current_options`, in place of those of its last task."""
    if getattr(_adopted, "options", None) == options:
        return
    if hasattr(_adopted, "environment"):
        _adopted.environment.__exit__()
    _adopted.environment = rasterio.Env(session=DummySession()).__enter__()
    setenv(**options)
    _adopted.options = options


def configure_thread(options: Mapping[str, Any] | None = None) -> None:
    """Give a pool's thread GDAL's options and error handler for as long as it lives."""
    if not hasenv():
        warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)
        rasterio.Env().__enter__()
        setenv(**options or _defaults())


@functools.cache
def _check_proj() -> None:
    variable = next((name for name in ("PROJ_DATA", "PROJ_LIB") if name in os.environ), None)
    if variable:
        try:
            CRS.from_epsg(4326)
        except CRSError:
            raise SetupError(
                f"{variable} points at a PROJ database that rasterio cannot use; unset it."
            ) from None


def gdal_name(path: str) -> str:
    """A name for a file on disk that cannot pass for GDAL's syntax, as `zip:a` and `{a}.zip` do."""
    if WINDOWS and re.match(
        r"file:///[A-Za-z]:/", path
    ):  # rasterio leaves a slash before the drive.
        return unquote(path.removeprefix("file:///"))
    ambiguous = ":" in path or path.startswith("{")
    return os.path.join(os.curdir, path) if ambiguous and os.path.exists(path) else path


def cause_of(error: BaseException, hide: Callable[[str], str] = without_secrets) -> str:
    """GDAL's own first complaint, on one line and without a closing stop."""
    while error.__cause__ is not None:
        error = error.__cause__
    return " ".join(hide(str(error)).split()).rstrip(".")
