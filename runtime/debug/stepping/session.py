"""The debugger's side of one launch: which stops lead to the prompt, and where the next may be."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pypto_mlir.dialects.placement import FunctionKind
from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.errors import Finding, KernelError, Position
from pypto_mlir.frontend.debug_info import DebugInfo, Statement
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.stepping import (
    EVERYWHERE,
    MAX_WARPS,
    CoreVariables,
    Stepping,
    WarpVariables,
    warp_token,
)
from pypto_mlir.runtime.debug.stepping import breakpoints, causes, prompt, terminal
from pypto_mlir.runtime.debug.stepping.breakpoints import Breakpoint
from pypto_mlir.runtime.debug.stepping.frames import Core, Stack
from pypto_mlir.runtime.debug.stepping.prompt import EndOfInput, Prompt, Step, describe
from pypto_mlir.runtime.host.float_environment import in_default_environment
from pypto_mlir.runtime.launch.stopping import Watcher, record_at
from pypto_mlir.runtime.reporting.faults import report_outcomes
from pypto_mlir.runtime.reporting.findings import findings_of
from pypto_mlir.runtime.reporting.outcomes import Outcome, Printed
from pypto_mlir.runtime.reporting.printing import text_of
from pypto_mlir.runtime.reporting.sink import Report

_FOUND_LATE = "(this was found after its line had run; the variables are as they are now)"

_shown_warnings: set[tuple[str, Position | None]] = set()
"""The warnings that have had their stop. As in Python, a later launch does not repeat one."""


@dataclass
class _Followed:
    """The core or the thread that is being stepped."""

    step: Step
    core: int
    thread: int | None
    passed: int = 0
    """How often another has run past a breakpoint meanwhile."""

    @staticmethod
    def of(step: Step) -> "_Followed":
        in_thread = step.frames[-1].scope.kind is FunctionKind.SIMT
        return _Followed(step, step.stack.core.address, step.stack.thread if in_thread else None)

    def includes(self, core: Core, thread: int | None) -> bool:
        return core.address == self.core and self.thread in (None, thread)

    def token_for(self, statement: Statement) -> int:
        """What a statement is armed with."""
        if not self.step.ends_at(statement):
            return 0
        if self.thread is None or statement.scope.kind is not FunctionKind.SIMT:
            return self.core
        return warp_token(self.core, self.thread // WARP_SIZE)


def _origin_of_hit(stack: Stack) -> list[str]:
    """Names the `breakpoint()` if the stop is not just below it, as after the end of a branch."""
    lines, before = stack.statement.lines, stack.previous.lines if stack.previous else None
    if not (lines and before) or before.stop == lines.start:
        return []
    return [f"(after the breakpoint() on line {before.start})"]


class Session(Watcher):
    """A launch under the debugger."""

    def __init__(
        self,
        info: DebugInfo,
        sites: abi.Sites,
        report: Report,
        *,
        blocks: int,
        core_count: int,
        memory_bytes: int,
        heeds_breakpoints: bool,
        stops_at_findings: bool,
        is_strict: bool,
    ) -> None:
        self._info, self._sites, self._report, self._blocks = info, sites, report, blocks
        self._core_count, self._memory_bytes, self._is_strict = core_count, memory_bytes, is_strict
        self._start = Stepping.armed.end(len(info.statements) + 1)
        self._warps_offset = CoreVariables.words.end(info.core_words)
        self._warp_bytes = WarpVariables.rows.end(info.thread_words)
        self._core_bytes = self._warps_offset + MAX_WARPS * self._warp_bytes
        super().__init__(self._start + core_count * self._core_bytes)
        self._words = np.frombuffer(self.pages.words, np.int64)
        self._shared = Stepping(self.pages.start)
        self._shared.assign(
            heeds_breakpoints=heeds_breakpoints,
            stops_at_findings=stops_at_findings,
            cores=self.pages.address + self._start,
            core_bytes=self._core_bytes,
            warps_offset=self._warps_offset,
            warp_bytes=self._warp_bytes,
        )
        self._first_core = self._shown_bytes = 0
        self._followed: _Followed | None = None
        self._breakpoints: dict[int, list[Breakpoint]] = {}
        self._has_stopped_at_warning = False
        self._arm()

    def _core(self, address: int) -> Core:
        start = self._start + (address - self._first_core) // abi.CORE_BYTES * self._core_bytes
        return Core(
            self._info,
            address,
            range(self._first_core, self._first_core + self._memory_bytes),
            CoreVariables(self.pages.start.at(start)),
            self._words[start // abi.WORD_BYTES :],
            self._warps_offset // abi.WORD_BYTES,
            self._warp_bytes // abi.WORD_BYTES,
        )

    def _arm(self) -> None:
        armed, self._breakpoints = self._words[Stepping.armed.word :], {}
        enabled = [point for point in breakpoints.table.values() if point.is_enabled]
        for number, statement in self._info.statements.items():
            if points := [point for point in enabled if point.is_at(statement)]:
                armed[number], self._breakpoints[number] = EVERYWHERE, points
            else:
                armed[number] = self._followed.token_for(statement) if self._followed else 0

    # Stops

    def look(self, core: abi.Core, address: int) -> None:
        self._first_core = core.worker.load()
        if self._shared.is_at_statement.exchange(0):
            self._at_statement(self._core(address))
        elif self._shared.stops_at_findings.load():
            self._at_finding(address)

    def _at_statement(self, core: Core) -> None:
        """Gives each active thread its turn, unless the user has since chosen to step one."""
        earlier, hits = self._followed, self._shared.hits.load()
        in_threads = core.statement.scope.kind is FunctionKind.SIMT
        for thread in core.active_threads if in_threads else [None]:
            followed = self._followed
            is_followed = followed is not None and followed.includes(core, thread)
            has_left = followed and followed is not earlier and followed.step.stack.thread == thread
            if not (has_left or self._shared.is_detached.load()):
                is_step = is_followed and followed is earlier
                self._visit(core, thread, is_step, bool(hits >> (thread or 0) % WARP_SIZE & 1))

    def _visit(self, core: Core, thread: int | None, is_step: bool, is_hit: bool) -> None:
        """`is_step` says that it is being stepped, and `is_hit` that it has run `breakpoint()`."""
        number, statement = core.variables.statement.load(), core.statement
        followed = self._followed
        step = followed.step if followed and is_step and followed.step.ends_at(statement) else None
        if not (step or is_hit or number in self._breakpoints):
            return
        stack = core.stack(statement.scope.kind, thread)
        assert stack is not None
        may_stop = followed is None or followed.includes(core, thread)
        notes = self._reach_breakpoints(number, stack, may_stop)
        if not (step or is_hit or notes is not None):
            return
        if followed and not may_stop:
            followed.passed += 1
            return
        notes = notes or []
        if followed and followed.passed:
            notes.append(f"({followed.passed} breakpoint hits elsewhere were skipped by this step)")
        if is_hit and not step:
            notes += _origin_of_hit(stack)
        if statement.returns:
            notes.append("--Return--")
        elif step and step.enters_calls and len(stack.frames) > len(step.frames):
            notes.append("--Call--")
        self._interact(stack, notes)

    def _reach_breakpoints(self, number: int, stack: Stack, may_stop: bool) -> list[str] | None:
        """What to say at a stop, or None if no breakpoint asks for one."""
        frame, notes = stack.frames[-1], None
        for point in self._breakpoints.get(number, ()):
            point.hits += 1
            # A condition may be tested a million times. Only a call could keep a view.
            frame.reader.copies_tensors = "(" in (point.condition or "")
            try:
                if not point.condition or frame.evaluate(point.condition, prompt.variables):
                    notes = notes or []
                    if point.is_temporary and may_stop:
                        notes.append(f"Deleted {breakpoints.table.pop(point.number)}")
            except Exception as error:
                complaint = f"*** the condition of breakpoint {point.number}: {describe(error)}"
                notes = [*(notes or []), complaint]
            finally:
                frame.reader.copies_tensors = True
        return notes

    def _at_finding(self, address: int) -> None:
        count = self._worker.checks.finding_count.load()
        start = self._first_core + abi.FINDINGS_OFFSET + (count - 1) * abi.FINDING_BYTES
        (finding,) = findings_of([tuple(record_at(start, abi.FINDING_BYTES).words)], self._sites)
        if self._is_strict:
            finding = replace(finding, severity="error")
        if finding.severity == "warning":
            key = finding.kind, finding.position
            if self._has_stopped_at_warning or key in _shown_warnings:
                return
            self._has_stopped_at_warning = True
            _shown_warnings.add(key)
        else:
            self._shared.stops_at_findings.store(0)
        self._stop_for(finding, address, causes.number_after("core", finding.core))

    def post_mortem(self, outcomes: Sequence[Outcome], first_core: int) -> None:
        """Gives the prompt for an error that has had no stop, such as a fault."""
        if not self._shared.stops_at_findings.load():
            return
        self._first_core, self._followed = first_core, None
        try:
            report_outcomes(outcomes, self._sites, self._blocks, Report(), self._is_strict)
        except KernelError as error:
            latest = self._shared.latest_core.load()
            for outcome in outcomes:
                if fault := outcome.fault:
                    is_deadlock = self._sites[fault.site].description == abi.DEADLOCK
                    culprit = outcome.waits[0] if is_deadlock else fault
                    return self._stop_for(error, latest, culprit.core)
            cause = error.findings[0] if error.findings else error
            self._stop_for(cause, latest, causes.number_after("core", getattr(cause, "core", "")))

    def _stop_for(self, cause: Finding | KernelError, running: int, index: int | None) -> None:
        addresses = (self._first_core + k * abi.CORE_BYTES for k in range(self._core_count))
        cores = sorted(map(self._core, addresses), key=lambda core: core.address != running)
        thread = causes.number_after("thread", cause.message)
        if found := causes.stack_at(cause.position, cores, index, thread):
            stack, is_current = found
            notes = [str(cause)] if is_current else [str(cause), _FOUND_LATE]
            self._interact(stack, notes, is_midway=True)

    # The prompt

    @property
    def _worker(self) -> abi.Worker:
        return abi.Core(record_at(self._first_core, abi.Core.SIZE)).own_worker

    def show_output(self, printed: Printed, in_brief: bool = False) -> str:
        """Writes what the kernel has printed since the last time, and gives that text."""
        rest = printed._replace(entries=printed.entries[self._shown_bytes :])
        self._shown_bytes = len(printed.entries)
        if text := in_default_environment(lambda: text_of([rest], self._sites, in_brief)):
            self._report.write(text)
        return text

    def _interact(self, stack: Stack, notes: list[str], is_midway: bool = False) -> None:
        self._followed, output, text = None, self._worker.output, ""
        if address := output.address.load():
            text = self.show_output(Printed(ctypes.string_at(address, output.size.load()), False))
        with terminal.attached(text):
            if text and not text.endswith("\n"):
                print()
            try:
                for note in notes:
                    print(note)
                step = Prompt(self._info, stack, is_midway).run()
            except EndOfInput:
                self._shared.assign(is_detached=1, stops_at_findings=0)
                return
        self._followed = _Followed.of(step) if step.frames else None
        self._arm()
