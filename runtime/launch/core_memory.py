"""The memory of the cores that one host thread plays, and what they leave in it for the host."""

import ctypes
import mmap
from contextlib import suppress
from typing import NamedTuple

from pypto_mlir.lowering import abi

Record = tuple[int, ...]
"""A fault, a warning or a wait; see `abi.Report`."""


class Outcome(NamedTuple):
    """What one host thread has to report."""

    fault: Record | None
    warnings: list[Record]
    waits: list[Record]
    """After a fault, the last wait of each core that has not finished."""
    findings: list[Record]


class Printed(NamedTuple):
    """What the cores of one host thread have printed; see `lowering.native.print_buffer`."""

    entries: bytes
    was_cut: bool


_free = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(("free", ctypes.CDLL(None)))


class Pages:
    """Zeroed memory, of which the pages that nobody touches are never allocated."""

    def __init__(self, size: int) -> None:
        self.size = size
        memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        if size > abi.CORE_BYTES and hasattr(mmap, "MADV_NOHUGEPAGE"):
            with suppress(OSError):  # Huge pages would allocate the gaps between cores as well.
                memory.madvise(mmap.MADV_NOHUGEPAGE)
        self.words = memoryview(memory).cast("q")
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(memory))


class CoreMemory(Pages):
    """Reused from launch to launch. Taking a report out of it readies it for the next."""

    def _record(self, start: int) -> Record:
        return tuple(self.words[start : start + len(abi.Report.FIELDS)])

    def take_output(self) -> Printed | None:
        fields = slice(abi.Worker.output.word, abi.Worker.output.word + 4)
        address, size, _, was_cut = self.words[fields]
        if not address and not was_cut:
            return None
        try:
            return Printed(ctypes.string_at(address, size), bool(was_cut))
        finally:
            self.words[fields] = memoryview(bytes(4 * abi.WORD_BYTES)).cast("q")
            _free(address)

    def take_outcome(self) -> Outcome | None:
        words = self.words
        fault, count = self._record(abi.Worker.fault.word), words[abi.Worker.warning_count.word]
        words[abi.Worker.fault.word] = words[abi.Worker.warning_count.word] = 0
        warnings = [self._record(abi.Worker.warnings.word + i * 4) for i in range(count)]
        findings = self._take_findings()
        if not fault[0]:
            return Outcome(None, warnings, [], findings) if warnings or findings else None
        cores = (
            i * abi.CORE_BYTES // abi.WORD_BYTES for i in range(words[abi.Worker.core_count.word])
        )
        waiting = (
            core
            for core in cores
            if words[core + abi.Core.state.word + abi.CoreState.status.word] == abi.Status.SUSPENDED
        )
        waits = [
            self._record(core + abi.Core.state.word + abi.CoreState.wait.word) for core in waiting
        ]
        return Outcome(fault, warnings, waits, findings)

    def _take_findings(self) -> list[Record]:
        count, self.words[abi.Worker.checks.word] = self.words[abi.Worker.checks.word], 0
        first, size = abi.FINDINGS_OFFSET // abi.WORD_BYTES, abi.FINDING_BYTES // abi.WORD_BYTES
        return [tuple(self.words[first + i * size :][:size]) for i in range(count)]
