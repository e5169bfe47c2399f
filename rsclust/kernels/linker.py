"""A kernel's machine code, kept on disk and made a Python function without importing numba.

That import would take as long as all the rest of a small run. The code needs only numba's three C
extensions, whose tables are private, so `jit.py` expects that anything here may fail.
"""

import builtins
import contextlib
import ctypes
import functools
import hashlib
import importlib.util
import os
import pickle
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding as llvm


class MachineCode(NamedTuple):
    """An object file, the symbols of its Python entry and of its environment, what that holds,
    and the symbols that it `needs`."""

    image: bytes
    entry: str
    environment: str
    constants: list[object]
    needs: list[str]


def _numba_folder() -> Path:
    spec = importlib.util.find_spec("numba")
    assert spec and spec.origin
    return Path(spec.origin).parent


def _extension(name: str) -> Any:
    if name in sys.modules:
        return sys.modules[name]
    spec = PathFinder.find_spec(name, [str(_numba_folder().joinpath(*name.split(".")[1:-1]))])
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
    if missing := [name for name in code.needs if not llvm.address_of_symbol(name)]:
        raise LookupError(missing)  # Calling the code would crash the process.
    engine.add_object_file(llvm.ObjectFileRef.from_data(code.image))
    engine.finalize_object()
    environment = functions.Environment({})
    environment.consts[:] = code.constants
    slot = ctypes.c_void_p.from_address(engine.get_global_value_address(code.environment))
    slot.value = id(environment)
    entry = engine.get_function_address(code.entry)
    return functions.make_function(builtins, "kernel", "", entry, environment, (engine,))


def path_in(folder: Path, function: Callable[..., Any], types: object) -> Path:
    key = _digest(repr(types).encode() + _toolchain()).hex()[:16]
    return folder / f"{function.__module__}.{function.__qualname__}-{key}"


def read(path: Path) -> MachineCode | None:
    """Each file opens with a checksum, since damaged code would crash the run."""
    with contextlib.suppress(OSError):
        content = path.read_bytes()
        if content[:32] == _digest(path.name.encode() + content[32:]):
            return pickle.loads(content[32:])
    return None


def write(path: Path, code: MachineCode) -> None:
    content = pickle.dumps(code)
    with contextlib.suppress(OSError):  # No room or no permission.
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_digest(path.name.encode() + content) + content)


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


@functools.cache
def _toolchain() -> bytes:
    """What else decides the code. Machines with other processors may share a home folder."""
    options = sorted(
        pair for pair in os.environ.items() if "NUMBA_" in pair[0] and pair[0] != "NUMBA_CACHE_DIR"
    )
    processor = (
        llvm.get_process_triple(),
        llvm.get_host_cpu_name(),
        llvm.get_host_cpu_features().flatten(),
    )
    described = repr((processor, options, sys.version, np.__version__)).encode()
    return described + (_numba_folder() / "_version.py").read_bytes()
