"""Memory between pages that nothing may touch, so that a stray access kills the process."""

import ctypes
import mmap

import numpy as np

GUARD_BYTES = 1 << 20
"""More than a tile's worth, since a stray access need not be next to its tensor."""


def protect(pages, access):
    start, size = ctypes.c_void_p(pages.ctypes.data), ctypes.c_size_t(pages.size)
    assert ctypes.CDLL(None).mprotect(start, size, access) == 0


def guarded_pages(size):
    """Zeroed bytes, `size` rounded up to whole pages, with a guard on each side."""
    size += -size % mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * GUARD_BYTES), np.uint8)
    protect(memory[:GUARD_BYTES], 0)
    protect(memory[-GUARD_BYTES:], 0)
    return memory[GUARD_BYTES:-GUARD_BYTES]


def guarded_copy(array):
    """It starts at a guard, and ends at one too if it fills whole pages."""
    copy = guarded_pages(array.nbytes)[: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
