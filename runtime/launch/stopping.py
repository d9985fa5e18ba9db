"""Launches that return to the host in the middle, so that a tool can look at their cores."""

import ctypes
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.monitor import Monitor
from pypto_mlir.runtime.launch.core_memory import Pages


def record_at(address: int, size: int) -> abi.HostPointer:
    memory = (ctypes.c_char * size).from_address(address)
    return abi.HostPointer(memoryview(memory).cast("B").cast("q"))


class Watcher:
    """The host's side of one launch that may stop. A subclass's record starts with a `Monitor`."""

    def __init__(self, size: int) -> None:
        self.pages = Pages(size)
        self._monitor = Monitor(self.pages.start)

    def look(self, core: abi.Core, address: int) -> None:
        """Runs while the core at `address` has stopped. An exception cancels the launch."""
        raise NotImplementedError

    def serve(self) -> None:
        """Handles the stop, if one is why the entry point has returned."""
        if address := self._monitor.stopped_core.exchange(0):
            self.look(abi.Core(record_at(address, abi.CORE_BYTES)), address)


watcher = ContextVar[Watcher]("watcher")
"""That of the launch which this thread is making."""


def with_stops(entry: Callable[[Any], None]) -> Callable[[Any], None]:
    """An entry point whose stops go to the `watcher`. Its kernel must run on one thread."""

    def enter(call: Any) -> None:
        entry(call)
        watcher.get().serve()

    return enter
