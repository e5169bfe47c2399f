"""numba's flags, the machine code that it makes of a kernel, and its own way of caching that."""

import functools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding as llvm
from numba.extending import typeof_impl

from rsclust.core.errors import Note
from rsclust.kernels import lanes, masks  # noqa: F401  numba must know them before it starts.
from rsclust.kernels.linker import MachineCode

# A change to numba's private tables might crash and not raise, so later releases use its own cache.
_LAST_TESTED = (0, 68)
# Full fastmath would make isnan(nan) false, so only harmless flags are given.
_jit = functools.partial(numba.njit, nogil=True, fastmath={"contract", "nsz"}, error_model="numpy")


@functools.cache
def _dispatcher_of(function: Callable[..., Any]) -> Any:
    return _jit(function)


def allow_calls_to(wrapper: type) -> None:
    """Let kernels call instances of this class, which stand for the functions that they wrap."""
    typeof_impl.register(wrapper)(lambda own, _: numba.typeof(_dispatcher_of(own.__wrapped__)))


@functools.cache
def _announce() -> None:
    said = "Compiling kernels for this machine takes a few seconds, but only once."
    logging.getLogger("rsclust").info(Note(said, "compiling"))


def compiled(function: Callable[..., Any], arguments: tuple[Any, ...]) -> MachineCode:
    if numba.version_info.short > _LAST_TESTED:
        raise NotImplementedError(f"numba {numba.__version__}")
    _announce()
    dispatcher, signature = _dispatcher_of(function), tuple(map(numba.typeof, arguments))
    dispatcher.compile(signature)
    result = dispatcher.overloads[signature]
    assert not result.library.has_dynamic_globals, "such addresses hold only in this process"
    module = llvm.parse_assembly(dispatcher.inspect_llvm(signature))
    declared = [
        own.name for own in (*module.functions, *module.global_variables) if own.is_declaration
    ]
    return MachineCode(
        image=result.library.serialize_using_object_code()[2][0],
        entry=result.fndesc.llvm_cpython_wrapper_name,
        environment=result.fndesc.env_name,
        constants=list(result.environment.consts),
        needs=[name for name in declared if not name.startswith("llvm.")],
    )


def cached_by_numba(function: Callable[..., Any], arguments: tuple[Any, ...], folder: Path) -> Any:
    """The kernel through public calls alone. They start more slowly, and run as fast."""
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        (dispatcher := _jit(function, cache=True)).compile(tuple(map(numba.typeof, arguments)))
    except Exception:  # Its cache is unwritable or damaged.
        dispatcher = _dispatcher_of(function)
    finally:
        numba.config.CACHE_DIR = usual
    return dispatcher
