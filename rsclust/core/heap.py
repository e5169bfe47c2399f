"""Two requests to glibc's allocator, which otherwise keeps freed memory. Elsewhere they do nothing."""

import ctypes
import os
import platform

_M_ARENA_MAX = -8


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def share_heaps(most: int) -> None:
    """Each thread would get a heap of its own, and keep what it has freed there."""
    if "MALLOC_ARENA_MAX" not in os.environ and (library := _glibc()):
        library.mallopt(_M_ARENA_MAX, most)


def release_freed_memory() -> None:
    if library := _glibc():
        library.malloc_trim(0)
