"""The default floating-point environment, for the arithmetic that Python does on a kernel's behalf.

Folding a constant, rounding a scalar argument and decoding a printed value all obey the calling
thread's mode, which `torch.set_flush_denormal` or any library may have changed. Native code has
`lowering.native.float_control`.
"""

import ctypes
import sys
from collections.abc import Callable
from typing import TypeVar

ResultT = TypeVar("ResultT")

_libc = ctypes.CDLL(None)
_ENVIRONMENT_BYTES = 64
# Variables, since Python would fold literals when it compiles this file.
_ONE, _SLIVER, _SMALLEST_NORMAL = 1.0, sys.float_info.epsilon / 16, sys.float_info.min


def is_default() -> bool:
    """Whether this thread rounds to nearest and keeps subnormals. Asking libc takes far longer."""
    return _ONE + _SLIVER == _ONE - _SLIVER and _SMALLEST_NORMAL * 0.5 > 0.0


def _default() -> ctypes.c_void_p:
    """The value of C's `FE_DFL_ENV`, which is a macro."""
    if sys.platform == "darwin":
        return ctypes.c_void_p(ctypes.addressof(ctypes.c_char.in_dll(_libc, "_FE_DFL_ENV")))
    return ctypes.c_void_p(-1)


def in_default_environment(work: Callable[[], ResultT]) -> ResultT:
    """Calls `work`, and then gives the thread its own environment back."""
    callers = ctypes.create_string_buffer(_ENVIRONMENT_BYTES)
    _libc.fegetenv(callers)
    try:
        _libc.fesetenv(_default())
        return work()
    finally:
        _libc.fesetenv(callers)
