"""Machine code on disk: a file for each kernel and set of argument types.

Each opens with a checksum, since damaged code would crash the run.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import binding as llvm
from platformdirs import user_cache_path

from rsclust.kernels.linker import MachineCode, numba_folder


def _path(function: Callable[..., Any], types: object) -> Path:
    key = _digest(repr(types).encode() + _toolchain()).hex()[:16]
    return _folder() / f"{function.__module__}.{function.__qualname__}-{key}"


def read(function: Callable[..., Any], types: object) -> MachineCode | None:
    with contextlib.suppress(OSError, RuntimeError):
        content = (path := _path(function, types)).read_bytes()
        if content[:32] == _digest(path.name.encode() + content[32:]):
            return pickle.loads(content[32:])
    return None


def write(function: Callable[..., Any], types: object, code: MachineCode) -> None:
    content = pickle.dumps(code)
    with contextlib.suppress(OSError, RuntimeError):  # No room, no permission or no home.
        (path := _path(function, types)).parent.mkdir(parents=True, exist_ok=True)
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
    return described + (numba_folder() / "_version.py").read_bytes()


@functools.cache
def _folder() -> Path:
    """A folder named after all kernel sources, as a kernel holds the code of those it calls."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("rsclust"))
    return root.absolute() / f"kernels-{_digest(sources).hex()[:16]}"
