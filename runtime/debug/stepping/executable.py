"""The launches of a kernel that may stop at the prompt."""

import os
from bdb import BdbQuit
from collections.abc import Callable, Sequence
from typing import Any

from pypto_mlir.environment import Checking
from pypto_mlir.frontend.debug_info import DebugInfo
from pypto_mlir.frontend.kernel import Translation
from pypto_mlir.frontend.observer import Observer, Observers
from pypto_mlir.frontend.stepping import SteppingObserver
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.debug.values import value_bytes
from pypto_mlir.lowering.pipeline import HostPipelinePass
from pypto_mlir.runtime import settings
from pypto_mlir.runtime.cache import native_code
from pypto_mlir.runtime.debug.stepping import terminal
from pypto_mlir.runtime.debug.stepping.session import Session
from pypto_mlir.runtime.host.compiling import compiling
from pypto_mlir.runtime.launch.arguments import Words
from pypto_mlir.runtime.launch.executable import Executable, Verdict
from pypto_mlir.runtime.launch.first_tier import StagedExecutable
from pypto_mlir.runtime.launch.stopping import watcher, with_stops
from pypto_mlir.runtime.launch.thread_pool import BLOCK_COUNT, Plan, Team, idle_teams
from pypto_mlir.runtime.reporting.outcomes import Outcome
from pypto_mlir.runtime.reporting.sink import CONSOLE, Report

_MONITOR = abi.Launch.monitor.word

_Launch = tuple[Sequence[Any], int]
"""The arguments and the blocks of a launch, by which the first tier is chosen."""


def _heeds_breakpoints() -> bool:
    return os.environ.get("PYTHONBREAKPOINT") != "0"


def _words_of(type_: Any) -> int:
    return value_bytes(type_, in_threads=False) // abi.WORD_BYTES


class SteppedExecutable(StagedExecutable):
    """A kernel that is compiled for stepping."""

    # The passes of checked mode leave each tile in its memory. With fewer, findings would differ.
    PIPELINE = HostPipelinePass(quick=True)

    def __init__(self, info: DebugInfo, *arguments: Any) -> None:
        """The further arguments are those of a `StagedExecutable`."""
        self._info = info
        super().__init__(*arguments)

    def _enter_at(self, code: native_code.Code) -> None:
        super()._enter_at(code)
        self._entry: Any = with_stops(self._entry)

    def run(self, packed: Words, plan: Plan, report: Report = CONSOLE) -> Verdict:
        blocks = packed[BLOCK_COUNT]
        session = Session(
            self._info,
            self._sites,
            report,
            blocks=blocks,
            core_count=self._schedule.core_count(blocks),
            memory_bytes=plan.core_bytes,
            heeds_breakpoints=_heeds_breakpoints(),
            stops_at_findings=settings.debugging.stops_at_findings,
            is_strict=self._is_strict,
        )
        packed[_MONITOR] = session.pages.address
        token = watcher.set(session)
        try:
            return super().run(packed, plan, report)
        finally:
            watcher.reset(token)

    def _collect(self, team: Team, report: Report, in_brief: bool = False) -> list[Outcome]:
        session: Any = watcher.get()
        printed, outcomes = team.take_reports()
        try:
            for output in printed:
                session.show_output(output, in_brief)
            if not in_brief:
                session.post_mortem(outcomes, team.memories[0].address)
        finally:  # Not before, since a launch from the prompt would overwrite the cores.
            idle_teams.append(team)
        return outcomes


class Debuggee:
    """Stands for an `Executable`: the one for stepping, or the usual one if nothing can stop.

    Each is compiled when a launch first needs it.
    """

    def __init__(
        self,
        compile_plainly: Callable[[_Launch], Executable],
        translate: Callable[..., Translation],
        other_observer: Observer | None,
        names: Sequence[str],
        checking: Checking,
        first_launch: _Launch,
    ) -> None:
        def compile_for_stepping(launch: _Launch) -> Executable:
            observer = SteppingObserver(_words_of)
            everyone = Observers(*filter(None, (observer, other_observer)))
            module, kernel, _ = translate(observer=everyone)
            return SteppedExecutable(observer.info, module, kernel, names, checking, launch)

        self._compilers = {False: compile_plainly, True: compile_for_stepping}
        self._executables: dict[bool, Executable] = {}
        self._wrappers: list[Callable[..., Verdict]] = []
        self._unknown_launch: _Launch = [None] * len(names), 1
        self._chosen(first_launch)

    def wrap_runs(self, wrapper: Callable[..., Verdict]) -> None:
        self._wrappers.append(wrapper)
        for executable in self._executables.values():
            executable.wrap_runs(wrapper)

    @compiling
    def _compile(self, may_stop: bool, launch: _Launch) -> None:
        if may_stop not in self._executables:
            executable = self._compilers[may_stop](launch)
            for wrapper in self._wrappers:
                executable.wrap_runs(wrapper)
            self._executables[may_stop] = executable

    def _chosen(self, launch: _Launch) -> Executable:
        is_wanted = settings.debugging.stops_at_findings or _heeds_breakpoints()
        if (may_stop := is_wanted and not terminal.has_ended()) not in self._executables:
            self._compile(may_stop, launch)
        return self._executables[may_stop]

    def launch(self, arguments: Sequence[Any], blocks: int, *rest: Any) -> None:
        """Gives nothing for the fast path to repeat, since each launch chooses anew."""
        try:
            self._chosen((arguments, blocks)).launch(arguments, blocks, *rest)
        except BdbQuit as quit_:  # The debugger's own frames are noise.
            raise quit_.with_traceback(None) from None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._chosen(self._unknown_launch), name)
