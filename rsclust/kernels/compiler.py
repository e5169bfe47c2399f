"""numba's flags, and the machine code that it makes of a kernel."""

import functools
from collections.abc import Callable
from typing import Any

import numba

from rsclust.kernels import lanes, masks  # noqa: F401  numba must know them before it starts.
from rsclust.kernels.linker import MachineCode


@functools.cache
def dispatcher_of(function: Callable[..., Any]) -> Any:
    # Full fastmath would make isnan(nan) false, so only harmless flags are given.
    return numba.njit(nogil=True, fastmath={"contract", "nsz"}, error_model="numpy")(function)


def compiled(function: Callable[..., Any], arguments: tuple[Any, ...]) -> MachineCode:
    dispatcher, signature = dispatcher_of(function), tuple(map(numba.typeof, arguments))
    dispatcher.compile(signature)
    result = dispatcher.overloads[signature]
    assert not result.library.has_dynamic_globals, "such addresses hold only in this process"
    return MachineCode(
        image=result.library.serialize_using_object_code()[2][0],
        entry=result.fndesc.llvm_cpython_wrapper_name,
        environment=result.fndesc.env_name,
        constants=list(result.environment.consts),
    )
