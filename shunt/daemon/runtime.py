"""Settings of the interpreter and of glibc's allocator, for a process that only serves."""

import ctypes
import gc
import platform
import sys

import trio

# Enough for an 8 MB turn. With more, a huge one may not fit a limit on the address space.
_REUSED_BLOCK_BYTES, _KEPT_FREE_BYTES = 16 * 1024 * 1024, 28 * 1024 * 1024
_TRIM_SECONDS = 5
# From malloc.h
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


async def configure_and_trim() -> None:
    """Start it once everything long-lived is loaded. It goes on returning freed memory."""
    # A large turn sets off full collections, and every other turn waits while they scan.
    gc.freeze()
    # After each system call, the event loop waits this long for a thread that is computing.
    sys.setswitchinterval(0.0002)
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    # Freed blocks are kept for the next turn, which would otherwise fault them in a page at a time.
    libc.mallopt(_M_MMAP_THRESHOLD, _REUSED_BLOCK_BYTES)
    libc.mallopt(_M_TRIM_THRESHOLD, _KEPT_FREE_BYTES)
    # Each thread would reserve 64 MB of addresses for a heap of its own.
    libc.mallopt(_M_ARENA_MAX, 1)
    while True:
        await trio.sleep(_TRIM_SECONDS)
        libc.malloc_trim(0)
