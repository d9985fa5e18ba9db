"""The memory of the cores that one host thread simulates, and the reports that they leave."""

import ctypes
import mmap
from contextlib import suppress

from pypto_mlir.lowering import abi
from pypto_mlir.runtime.reporting.outcomes import FindingWords, Occurrence, Outcome, Printed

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
        self.start = abi.HostPointer(self.words)
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(memory))

    def address_of(self, pointer: abi.HostPointer) -> int:
        """The address by which native code knows a place in these pages."""
        return self.address + pointer.offset


def _occurrence(report: abi.Report) -> Occurrence:
    return Occurrence(
        report.site.load(), report.core.load(), report.first.load(), report.second.load()
    )


class CoreMemory(Pages):
    """The cores of one host thread. Taking the reports out readies them for the next launch."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.worker = self.core(0).own_worker

    def core(self, index: int) -> abi.Core:
        return abi.Core(self.start.at(index * abi.CORE_BYTES))

    def take_output(self) -> Printed | None:
        output = self.worker.output
        address, was_cut = output.address.load(), bool(output.was_cut.load())
        if not address and not was_cut:
            return None
        try:
            return Printed(ctypes.string_at(address, output.size.load()), was_cut)
        finally:
            output.ptr.clear(output.SIZE)
            _free(address)

    def take_outcome(self) -> Outcome | None:
        fault, warnings, findings = self._take_fault(), self._take_warnings(), self._take_findings()
        dependence = abi.checks.Dependence(self.worker.checks.dependence.exchange(0))
        if not (fault or warnings or findings or dependence):
            return None
        return Outcome(fault, warnings, self._waits() if fault else [], findings, dependence)

    def _take_fault(self) -> Occurrence | None:
        report = self.worker.fault
        fault = _occurrence(report) if report.site.load() else None
        report.site.store(0)
        return fault

    def _take_warnings(self) -> list[Occurrence]:
        count = self.worker.warning_count.exchange(0)
        return [_occurrence(report) for report in self.worker.warnings.first(count)]

    def _take_findings(self) -> list[FindingWords]:
        count, first = self.worker.checks.finding_count.exchange(0), abi.FINDINGS_OFFSET
        starts = (self.start.at(first + index * abi.FINDING_BYTES) for index in range(count))
        return [tuple(start.bytes(abi.FINDING_BYTES).cast("q")) for start in starts]

    def _waits(self) -> list[Occurrence]:
        states = (self.core(index).state for index in range(self.worker.core_count.load()))
        return [
            _occurrence(state.wait)
            for state in states
            if state.status.load() == abi.Status.SUSPENDED
        ]
