"""Running the compiler on a large stack, since LLVM and the walks over IR recurse deeply."""

import contextvars
import ctypes
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

ResultT = TypeVar("ResultT")

_ENOUGH_BYTES = 7 << 20
"""The least stack to compile on: a little under the usual 8 MiB, as the system may keep some."""
_LARGE_BYTES = 64 << 20

_libc = ctypes.CDLL(None)
_libc.pthread_self.restype = ctypes.c_void_p
_this_thread = threading.local()
_size_lock = threading.Lock()


def _stack_bytes() -> int:
    """The size of the calling thread's stack, or 0 if the system does not tell."""
    thread, size = ctypes.c_void_p(_libc.pthread_self()), ctypes.c_size_t()
    if sys.platform == "darwin":
        _libc.pthread_get_stacksize_np.restype = ctypes.c_size_t
        return _libc.pthread_get_stacksize_np(thread)
    attributes = (ctypes.c_uint64 * 16)()
    if _libc.pthread_getattr_np(thread, attributes) == 0:
        _libc.pthread_attr_getstacksize(attributes, ctypes.byref(size))
        _libc.pthread_attr_destroy(attributes)
    return size.value


def start_thread(run: Callable[[], None]) -> threading.Thread:
    """Starts a thread with a large stack. Raises `RuntimeError` if the system has none to spare."""
    context = contextvars.copy_context()  # Python 3.14 can keep the warning filters there.
    thread = threading.Thread(target=context.run, args=(run,), name="pypto-compiler", daemon=True)
    with _size_lock:  # The size is a setting of the whole process.
        usual = threading.stack_size(_LARGE_BYTES)
        try:
            thread.start()
        finally:
            threading.stack_size(usual)
    return thread


def on_large_stack(work: Callable[[], ResultT]) -> ResultT:
    """Calls `work` on this thread if its stack is large enough, and otherwise on a new one."""
    if not hasattr(_this_thread, "has_room"):
        _this_thread.has_room = _stack_bytes() >= _ENOUGH_BYTES
    if _this_thread.has_room:
        return work()
    results, errors = list[ResultT](), list[BaseException]()

    def run() -> None:
        _this_thread.has_room = True
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)

    start_thread(run).join()
    if errors:
        raise errors.pop()
    return results[0]
