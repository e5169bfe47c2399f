"""The one JIT decorator, and the vector types that kernels may use.

numba is imported only to compile what the cache on disk lacks.
"""

import functools
import hashlib
import importlib
import logging
import os
import threading
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import numpy as np

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

LANES = 16
PIXELS = 1024
WORDS = PIXELS // 64

_loading = threading.RLock()


class _WhenCompiled(ModuleType):
    """Stands for a module whose contents only the compiler asks for."""

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module(self.__name__), name)


if TYPE_CHECKING:
    from rsclust.kernels import lanes as lanes
    from rsclust.kernels import masks as masks
else:
    lanes, masks = _WhenCompiled("rsclust.kernels.lanes"), _WhenCompiled("rsclust.kernels.masks")


class _Kernel:
    links = True

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._by_types: dict[object, Callable[..., Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        types = _type_of(arguments)
        if types not in self._by_types:
            with _loading:
                if types not in self._by_types:
                    self._by_types[types] = self._load(types, arguments)
        return self._by_types[types](*arguments)

    def _load(self, types: object, arguments: tuple[Any, ...]) -> Callable[..., Any]:
        if _Kernel.links:
            try:
                from rsclust.kernels import linker

                path = linker.path_in(_cache_folder(), self._function, types)
                if (code := linker.read(path)) is None:
                    linker.write(path, code := _compiler().compiled(self._function, arguments))
                return linker.linked(code)
            except Exception:  # The private calls do not suit this platform or this numba.
                logging.getLogger(__name__).debug("Using numba's own cache.", exc_info=True)
                _Kernel.links = False
        return _compiler().cached_by_numba(self._function, arguments, _cache_folder())


@functools.cache
def _compiler() -> Any:
    from rsclust.kernels import compiler

    compiler.allow_calls_to(_Kernel)
    return compiler


@functools.cache
def _cache_folder() -> Path:
    """It is named after all kernel sources, as a kernel holds the code of those it calls."""
    from platformdirs import user_cache_path

    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    try:
        root = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("rsclust"))
    except RuntimeError:  # There is no home, and nothing can be written beneath this.
        root = Path(os.devnull)
    return root.absolute() / f"kernels-{hashlib.sha256(sources).hexdigest()[:16]}"


def _type_of(value: object) -> object:
    """All that numba's type of a value depends on. Machine code does not check its arguments."""
    if isinstance(value, np.ndarray):
        flags = value.flags
        layout = "C" if flags.c_contiguous else "F" if flags.f_contiguous else "A"
        return value.dtype, value.ndim, layout, flags.writeable
    if isinstance(value, tuple):
        return type(value), *map(_type_of, value)
    return type(value)


def kernel(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Compile on first use, cache on disk and run without the GIL. Arguments are positional.

    Fill an array of the caller's: returning one to Python imports numba, which slows a small run.
    """
    return _Kernel(function)  # type: ignore[return-value]


def widened(planes: np.ndarray) -> np.ndarray:
    """With `LANES` more columns of zeros. Kernels end a row on lanes that overlap the ones before,
    so their results must be at least that wide."""
    return np.pad(planes, [(0, 0)] * (planes.ndim - 1) + [(0, LANES)])


@functools.cache
def load_linker_in_background() -> threading.Thread:
    """Spend LLVM's start-up while other threads decode imagery."""
    thread = threading.Thread(target=importlib.import_module, args=["rsclust.kernels.linker"])
    thread.start()
    return thread
