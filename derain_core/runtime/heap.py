"""Tunes glibc's allocator for large tensors. With another C library, these do nothing."""

import ctypes
import platform

GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
TRIM_THRESHOLD, MMAP_MAX, ARENA_MAX = -1, -4, -8  # options of mallopt


def keep_freed_memory() -> None:
    """Stops glibc from handing each large tensor back to the kernel: the page faults double the time on a CPU."""
    if GLIBC:
        GLIBC.mallopt(MMAP_MAX, 0)
        GLIBC.mallopt(TRIM_THRESHOLD, 2**30)


def share_with_threads() -> None:
    """Gives threads that start later the main heap. Their own would hand memory back all the same."""
    if GLIBC:
        GLIBC.mallopt(ARENA_MAX, 1)


def release_freed_memory() -> None:
    """Hands back what `keep_freed_memory` has piled up. An encoder's threads could not reuse it."""
    if GLIBC:
        GLIBC.malloc_trim(0)
