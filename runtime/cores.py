"""Host threads, and the memory of the cores that each of them plays."""

import ctypes
import mmap
import os
import threading
from array import array
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from pypto_mlir.errors import InvalidVal
from pypto_mlir.lowering import abi

Record = tuple[int, ...]
"""A fault, a warning or a wait; see `abi.RECORD_WORDS`."""
Entry = Callable[[int], None]

_MAX_THREADS = 64


class Outcome(NamedTuple):
    """What one host thread has to report."""

    fault: Record | None
    warnings: list[Record]
    waits: list[Record]
    """After a fault, the last wait of each core that has not finished."""


class Printed(NamedTuple):
    """What the cores of one host thread have printed; see `lowering.output`."""

    entries: bytes
    was_cut: bool


_free = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(("free", ctypes.CDLL(None)))


class _Memory:
    """Reused from launch to launch: pages that no kernel touches are never allocated."""

    def __init__(self, size: int) -> None:
        self.size = size
        memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        if size > abi.CORE_BYTES and hasattr(mmap, "MADV_NOHUGEPAGE"):
            with suppress(OSError):  # Huge pages would allocate the gaps between cores as well.
                memory.madvise(mmap.MADV_NOHUGEPAGE)
        self._words = memoryview(memory).cast("q")
        # The ExecutionEngine's wrappers take an array of pointers to the arguments.
        self._call = (ctypes.c_void_p * 4)()
        self._call_address = ctypes.addressof(self._call)
        start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        self._call[:3] = [self._call_address + 16, self._call_address + 24, start]

    def _record(self, start: int) -> Record:
        return tuple(self._words[start : start + abi.RECORD_WORDS])

    def _take_output(self, printed: list[Printed]) -> None:
        address, size, _, was_cut = self._words[_OUTPUT : _OUTPUT_CUT + 1]
        try:
            printed.append(Printed(ctypes.string_at(address, size), bool(was_cut)))
        finally:
            self._words[_OUTPUT : _OUTPUT_CUT + 1] = _NO_OUTPUT
            _free(address)

    def run(self, entry: Entry, launch: int, printed: list[Printed]) -> Outcome | None:
        """Runs blocks until none is left. None means that there is nothing to report."""
        words = self._words
        words[_FAULT] = words[_WARNING_COUNT] = 0
        self._call[3] = launch
        try:
            entry(self._call_address)
        finally:  # A Ctrl-C that came during the call is raised as it returns.
            if words[_OUTPUT] or words[_OUTPUT_CUT]:
                self._take_output(printed)
        faulted, count = words[_FAULT], words[_WARNING_COUNT]
        if not faulted and not count:
            return None
        warnings = [self._record(abi.Worker.WARNINGS + i * abi.RECORD_WORDS) for i in range(count)]
        if not faulted:
            return Outcome(None, warnings, [])
        cores = (i * abi.CORE_BYTES // abi.WORD_BYTES for i in range(words[abi.Worker.CORE_COUNT]))
        waiting = (core for core in cores if words[core + abi.Core.STATUS] == abi.Status.SUSPENDED)
        return Outcome(
            self._record(_FAULT), warnings, [self._record(core + abi.Core.WAIT) for core in waiting]
        )


_FAULT, _WARNING_COUNT = abi.Worker.FAULT.value, abi.Worker.WARNING_COUNT.value
_OUTPUT, _OUTPUT_CUT = abi.Worker.OUTPUT.value, abi.Worker.OUTPUT_CUT.value
_NO_OUTPUT = memoryview(array("q", [0, 0, 0, 0]))
_local = threading.local()


def _run_here(entry: Entry, launch: int, size: int, printed: list[Printed]) -> Outcome | None:
    memory = getattr(_local, "memory", None)
    if memory is None or memory.size < size:
        memory = _local.memory = _Memory(size)
    return memory.run(entry, launch, printed)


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


def run_blocks(
    entry: Entry, schedule: abi.Schedule, launch: "array[int]", printed: list[Printed]
) -> list[Outcome]:
    """Spreads a launch over as many threads as it can use. `printed` is filled however it ends.

    Python sees Ctrl-C only between calls into native code. So the calling thread takes its share
    only of kernels that are sure to end, and otherwise waits, ready to cancel the launch.
    """
    blocks = launch[abi.Launch.BLOCK_COUNT]
    work = (entry, launch.buffer_info()[0], schedule.memory_bytes(blocks), printed)
    threads = min(blocks, thread_count()) if blocks > 1 and not schedule.together else 1
    if threads == 1 and not schedule.polls:
        outcome = _run_here(*work)
        return [outcome] if outcome else []
    futures: list[Future[Outcome | None]] = []
    try:
        try:
            for _ in range(threads - (not schedule.polls)):
                futures.append(_pool().submit(_run_here, *work))
        except RuntimeError as error:
            # Once Python has begun to exit the pool takes no work; this thread runs every block.
            if "shutdown" not in str(error):
                raise
        own = None if schedule.polls and futures else _run_here(*work)
        wait(futures if schedule.polls else [future for future in futures if not future.cancel()])
    except BaseException:
        # The arguments may be freed once this returns, so every thread must have stopped.
        launch[abi.Launch.CANCELLED], launch[abi.Launch.NEXT_BLOCK] = 1, blocks
        _wait_through_interrupts([future for future in futures if not future.cancel()])
        raise
    results = (future.result() for future in futures if not future.cancelled())
    return [outcome for outcome in (own, *results) if outcome]


def _wait_through_interrupts(futures: list[Future[Outcome | None]]) -> None:
    while not all(future.done() for future in futures):
        with suppress(KeyboardInterrupt):
            wait(futures)
