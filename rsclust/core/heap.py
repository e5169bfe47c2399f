"""Requests to glibc's allocator about freed memory. Elsewhere they do nothing."""

import ctypes
import os
import platform

from rsclust.core.limits import MIB

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def share_heaps(most: int) -> None:
    """Each thread would get a heap of its own, and keep what it has freed there."""
    if "MALLOC_ARENA_MAX" not in os.environ and (library := _glibc()):
        library.mallopt(_M_ARENA_MAX, most)


def reuse_freed_blocks() -> None:
    """Or each block's arrays would go back to the system, and return a page fault at a time."""
    if library := _glibc():
        library.mallopt(_M_MMAP_THRESHOLD, 16 * MIB)
        library.mallopt(_M_TRIM_THRESHOLD, 32 * MIB)


def release_freed_memory() -> None:
    if library := _glibc():
        library.malloc_trim(0)
