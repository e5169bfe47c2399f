"""The one JIT decorator. numba is imported only to compile what the cache on disk lacks."""

import functools
import importlib
import logging
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_loading = threading.RLock()


class _Kernel:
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
        from rsclust.kernels import cache, linker

        if (code := cache.read(self._function, types)) is None:
            _announce_compilation()
            from rsclust.kernels.compiler import compiled

            cache.write(self._function, types, code := compiled(self._function, arguments))
        return linker.linked(code)

    @property
    def _numba_type_(self) -> Any:
        """Lets one kernel call another."""
        from rsclust.kernels.compiler import dispatcher_of

        return dispatcher_of(self._function)._numba_type_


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
    """Compile on first use, cache on disk and run without the GIL. Arguments are positional."""
    return _Kernel(function)  # type: ignore[return-value]


@functools.cache
def _announce_compilation() -> None:
    logging.getLogger("rsclust").info(
        "Compiling kernels for this machine takes a few seconds, but only once."
    )


@functools.cache
def load_linker_in_background() -> threading.Thread:
    """Spend LLVM's start-up while other threads decode imagery."""
    thread = threading.Thread(target=importlib.import_module, args=["rsclust.kernels.cache"])
    thread.start()
    return thread
