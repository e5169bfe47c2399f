"""numba's flags and its on-disk cache."""

import contextlib
import functools
import hashlib
import logging
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from platformdirs import user_cache_path

compiler_lock = global_compiler_lock
compiled_signatures: list[object] = []


def make_dispatcher(function: Callable[..., Any]) -> Any:
    # Full fastmath would make isnan(nan) false, so only harmless flags are given.
    flags = {"contract", "nsz"}
    dispatcher = numba.njit(nogil=True, fastmath=flags, error_model="numpy")(function)
    if not numba.config.DISABLE_JIT and (folder := _cache_folder()):
        # The setting is global, and other users of numba in this process keep theirs.
        theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            dispatcher._cache = _Cache(function)
        finally:
            numba.config.CACHE_DIR = theirs
    return dispatcher


def start_runtime() -> None:
    with compiler_lock:
        rtsys.initialize(cpu_target.target_context)


class _Cache(FunctionCache):  # type: ignore[misc]
    """A cache that loads quickly and whose damage or full disk only costs a compilation."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import its whole compiler, which takes longer than a small run.
        # Cached code needs only the runtime.
        start_runtime()
        try:
            compiled = self._load_overload(signature, context)
        except Exception:  # Unpickling a damaged file can raise anything.
            with contextlib.suppress(OSError):
                self.flush()
            compiled = None
        if compiled is None:
            compiled_signatures.append(signature)
            _announce_compilation()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, compiled)


@functools.cache
def _announce_compilation() -> None:
    logging.getLogger("rsclust").info(
        "Compiling kernels for this machine takes a few seconds, but only once."
    )


@functools.cache
def _cache_folder() -> Path | None:
    """A folder named after all kernel sources, as numba misses changes to a called kernel."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    try:
        root = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("rsclust"))
        folder = root / f"kernels-{hashlib.sha256(sources).hexdigest()[:16]}"
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):
        return None
    return folder
