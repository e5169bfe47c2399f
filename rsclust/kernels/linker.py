"""A kernel's machine code as a Python function, without importing numba.

That import would take as long as all the rest of a small run. The code needs only numba's three C
extensions, whose private tables cap its version.
"""

import builtins
import ctypes
import functools
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, NamedTuple

from llvmlite import binding as llvm


class MachineCode(NamedTuple):
    """An object file, the symbols of its Python entry and of its environment, and what that holds."""

    image: bytes
    entry: str
    environment: str
    constants: list[object]


def numba_folder() -> Path:
    spec = importlib.util.find_spec("numba")
    assert spec and spec.origin
    return Path(spec.origin).parent


def _extension(name: str) -> Any:
    if name in sys.modules:
        return sys.modules[name]
    spec = PathFinder.find_spec(name, [str(numba_folder().joinpath(*name.split(".")[1:-1]))])
    assert spec and spec.loader
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    if "numba" not in sys.modules:  # A later import of numba must find the package untouched.
        sys.modules.pop(name, None)
    return module


@functools.cache
def _runtime() -> Any:
    """Give LLVM the symbols that numba would. Returns the extension that makes functions."""
    names = "numba._helperlib", "numba._dynfunc", "numba.core.runtime._nrt_python"
    helpers, functions, memory = map(_extension, names)
    memory.memsys_use_cpython_allocator()
    errors = [e for e in vars(builtins).values() if isinstance(e, type)]
    symbols = {
        "_Py_NoneStruct": id(None),
        **{f"PyExc_{e.__name__}": id(e) for e in errors if issubclass(e, BaseException)},
        **{f"numba_{name}": at for name, at in (helpers.c_helpers | functions.c_helpers).items()},
        **{name if name[0] == "_" else f"NRT_{name}": at for name, at in memory.c_helpers.items()},
    }
    for name, address in symbols.items():
        llvm.add_symbol(name, address)
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return functions


def linked(code: MachineCode) -> Callable[..., Any]:
    """Each has an engine of its own, since names repeat in code that different runs compiled."""
    functions = _runtime()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code.image))
    engine.finalize_object()
    environment = functions.Environment({})
    environment.consts[:] = code.constants
    slot = ctypes.c_void_p.from_address(engine.get_global_value_address(code.environment))
    slot.value = id(environment)
    entry = engine.get_function_address(code.entry)
    return functions.make_function(builtins, "kernel", "", entry, environment, (engine,))
