"""Host threads, and the memory of the core that each of them plays."""

import ctypes
import mmap
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache

from pypto_mlir.errors import InvalidVal
from pypto_mlir.lowering import abi

Record = tuple[int, ...]
"""A fault or warning; see `abi.RECORD_WORDS`."""
Outcome = tuple[Record | None, list[Record]]
Entry = Callable[[int], None]

_MAX_THREADS = 64


class _Core:
    """Reused from launch to launch: pages that no kernel touches are never allocated."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, abi.CORE_BYTES, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        self._words = (ctypes.c_int64 * abi.Core.STATE).from_buffer(self._memory)
        # The ExecutionEngine's wrappers take an array of pointers to the arguments.
        self._call = (ctypes.c_void_p * 4)()
        self._call_address = ctypes.addressof(self._call)
        self._call[:3] = [
            self._call_address + 16,
            self._call_address + 24,
            ctypes.addressof(self._words),
        ]

    def _record(self, start: int) -> Record:
        return tuple(self._words[start : start + abi.RECORD_WORDS])

    def run(self, entry: Entry, launch: int) -> Outcome | None:
        """Runs blocks until none is left. None means that there is nothing to report."""
        words = self._words
        words[abi.Core.FAULT] = words[abi.Core.WARNING_COUNT] = 0
        self._call[3] = launch
        entry(self._call_address)
        faulted, count = words[abi.Core.FAULT], words[abi.Core.WARNING_COUNT]
        if not faulted and not count:
            return None
        warnings = [self._record(abi.Core.WARNINGS + i * abi.RECORD_WORDS) for i in range(count)]
        return self._record(abi.Core.FAULT) if faulted else None, warnings


_local = threading.local()


def _run_here(entry: Entry, launch: int) -> Outcome | None:
    try:
        core = _local.core
    except AttributeError:
        core = _local.core = _Core()
    return core.run(entry, launch)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="pypto")


os.register_at_fork(after_in_child=_pool.cache_clear)  # A child has none of the threads.


def thread_count() -> int:
    """`PYPTO_NUM_THREADS`, or else the CPUs that this process may use."""
    setting = os.environ.get("PYPTO_NUM_THREADS", "").strip()
    if not setting:
        return (
            len(os.sched_getaffinity(0))
            if hasattr(os, "sched_getaffinity")
            else os.cpu_count() or 1
        )
    if not (setting.isascii() and setting.isdigit() and int(setting) > 0):
        raise InvalidVal(f"PYPTO_NUM_THREADS must be a positive integer, not {setting!r}")
    return int(setting)


def run_blocks(entry: Entry, launch: int, blocks: int) -> list[Outcome]:
    """Spreads a launch over the calling thread and as many others as it can use."""
    helpers = min(blocks, thread_count()) - 1 if blocks > 1 else 0
    if not helpers:
        outcome = _run_here(entry, launch)
        return [outcome] if outcome else []
    futures: list[Future[Outcome | None]] = []
    try:
        try:
            for _ in range(helpers):
                futures.append(_pool().submit(_run_here, entry, launch))
        except RuntimeError as error:
            # Once Python has begun to exit the pool takes no work; this thread runs every block.
            if "shutdown" not in str(error):
                raise
        own = _run_here(entry, launch)
    finally:
        # The arguments may be freed once this returns, so not even Ctrl-C may cut the wait short.
        started = [future for future in futures if not future.cancel()]
        _wait_for(started)
    return [outcome for outcome in (own, *(future.result() for future in started)) if outcome]


def _wait_for(futures: list[Future[Outcome | None]]) -> None:
    try:
        wait(futures)
    except KeyboardInterrupt:
        _wait_for(futures)
        raise
