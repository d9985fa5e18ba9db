"""A kernel as native code, and its launch: packing the arguments, running, and reporting."""

from array import array
from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import or_
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.locations import position_in, position_of
from pypto_mlir.environment import Checking
from pypto_mlir.errors import CompileError, InvalidType, InvalidVal
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.arguments import layout_of
from pypto_mlir.lowering.abi.checks import Dependence
from pypto_mlir.lowering.abi.launch import Repetition
from pypto_mlir.lowering.abi.tensor_lists import BufferTable
from pypto_mlir.passes.analysis.flow import written_parameters
from pypto_mlir.runtime.cache import native_code
from pypto_mlir.runtime.host.float_environment import in_default_environment
from pypto_mlir.runtime.launch.arguments import (
    Words,
    about_argument,
    address_word,
    packer_for,
)
from pypto_mlir.runtime.launch.tensor_lists import ListUse
from pypto_mlir.runtime.launch.tensors import foreign_device, is_tensor, version_bumper
from pypto_mlir.runtime.launch.thread_pool import (
    BLOCK_COUNT,
    NativeFunction,
    Plan,
    Team,
    idle_teams,
)
from pypto_mlir.runtime.reporting.faults import report_outcomes
from pypto_mlir.runtime.reporting.outcomes import Outcome
from pypto_mlir.runtime.reporting.printing import text_of
from pypto_mlir.runtime.reporting.sink import CONSOLE, Report
from pypto_mlir.runtime.settings import cpu_count, thread_count

_CORES_PER_THREAD = 8
_REPETITION = abi.Launch.repetition.word

Verdict = Dependence | None
"""What a launch's being clean has depended on, or None if it has had a warning."""
_CLEAN = Dependence(0)
Run = Callable[[Words, Plan, Report], Verdict]

launch_recorders: list[Callable[..., None]] = []
"""The wrappers that recordings have put around each launch of a `@pl.jit` kernel.

While there is one, a launch takes one thread, so that its atomics come in the order of a replay.
"""
launch_profilers: list[Callable[..., None]] = []
"""Likewise, those of profiles, which are also put around the launches of compiled IR."""


class Executable:
    """A compiled kernel, which takes its arguments by position."""

    ALLOWS_BASELINE = False
    """Whether it may be linked to a checker that is not optimised."""

    def __init__(
        self,
        module: ModuleOp,
        kernel: pl.KernelOp,
        pipeline: ModulePass | None = None,
        names: Sequence[str] = (),
        checking: Checking = Checking.OFF,
    ) -> None:
        """Compiles a kernel of a verified module. The module may be lowered in place."""
        parameters, written = kernel.body.block.args, written_parameters(kernel)
        layout = layout_of(kernel.body.block.arg_types)
        self.position = position_of(kernel)
        self._blank_launch: Words = array("Q", bytes(layout.size))
        self._launch_bytes = abi.round_up(layout.size + BufferTable.SIZE, abi.PADDING_BYTES)
        self._packers = [
            packer_for(parameter.type, slot, parameter.index in written)
            for parameter, slot in zip(parameters, layout.slots, strict=True)
        ]
        self._address_words = [address_word(slot) for slot in layout.slots]
        self.names = names or [p.name_hint or f"#{p.index + 1}" for p in parameters]
        self._positions = [position_in(p.location) or self.position for p in parameters]
        self._is_strict = checking is Checking.STRICT
        self._written = sorted(written)
        self._lists = ListUse.of(kernel)
        self._max_blocks = abi.max_blocks(kernel)
        self._name = kernel.sym_name.data
        symbol = abi.entry_symbol(self._name)
        self._code, self._schedule, self._sites = native_code.kernel_code(
            module, symbol, pipeline, checking > Checking.OFF, self.ALLOWS_BASELINE
        )
        self._enter_at(self._code)
        self._plans: dict[tuple[int, int], Plan] = {}

    @property
    def kernel_name(self) -> str:
        return self._name

    def wrap_runs(self, wrapper: Callable[..., Verdict]) -> None:
        """Has `wrapper` called in place of `run`, with that before the same arguments."""
        self.run = partial(wrapper, self.run)

    def _enter_at(self, code: native_code.Code) -> None:
        (self._entry_address,) = code.addresses.values()
        self._entry = NativeFunction(self._entry_address)

    def launch(
        self,
        arguments: Sequence[Any],
        blocks: int = 1,
        report: Report = CONSOLE,
        repetition: Repetition = Repetition.NONE,
    ) -> "PreparedLaunch | None":
        """Runs the kernel to its end. `blocks` is cut to the number of cores.

        `repetition` is the field of `abi.Launch`. A launch that follows raw addresses cannot
        be repeated from its words, since what they lead to may be freed meanwhile.
        """
        blocks = min(blocks, self._max_blocks)
        packed, _owners = self.pack(arguments)
        packed[BLOCK_COUNT], packed[_REPETITION] = blocks, repetition
        plan = self.plan_for(blocks, thread_count() if blocks > 1 and not launch_recorders else 1)
        # Before the run, since one that ends in an error may have written too.
        written = [index for index in self._written if is_tensor(arguments[index])]
        for index in written:
            version_bumper()(arguments[index])
        if self._lists:
            with self._lists.table(arguments) as table:
                self.run(packed + table, plan, report)
            return None
        self.run(packed, plan, report)
        return self, packed, plan, written

    def cores_for_grid(self, most: int) -> int:
        """The cores that share a SIMT grid. Unless its blocks wait, a few for each thread do."""
        return most if self._schedule.together else min(most, _CORES_PER_THREAD * thread_count())

    def pack(self, arguments: Sequence[Any]) -> tuple[Words, list[Any]]:
        """Checks the arguments. Gives their launch, and the objects that must outlive it."""
        packers = self._packers
        if len(arguments) != len(packers):
            raise InvalidType(f"Expected {len(packers)} args, got {len(arguments)}", self.position)
        packed, owners, index = self._blank_launch[:], [], 0
        try:
            for pack in packers:
                pack(arguments[index], packed, owners)
                index += 1
        except CompileError as error:
            raise about_argument(error, self.names[index], self._positions[index]) from None
        if foreign := foreign_device(arguments):
            index, problem = foreign
            raise about_argument(InvalidVal(problem), self.names[index], self._positions[index])
        return packed, owners

    def repack(self, packed: Words, index: int, argument: Any, address: Any) -> None:
        """Puts a scalar, or an array's address, in place of a checked argument of the same form."""
        if (word := self._address_words[index]) is None:
            self._packers[index](argument, packed, [])
        else:
            packed[word] = address

    def run(self, packed: Words, plan: Plan, report: Report = CONSOLE) -> Verdict:
        """Runs a packed `abi.Launch`. The caller keeps the arrays that it points at alive."""
        try:
            team = idle_teams.pop()
        except IndexError:
            team = Team()
        if team.plan is not plan and team.plan != plan:
            team.prepare(plan)
        try:
            team.launch_words[: len(packed)] = packed
            has_reports = team.run(self._entry, self._entry_address)
        except BaseException:  # After Ctrl-C, the output tells where the kernel was stuck.
            self._collect(team, report, in_brief=True)
            raise
        if not has_reports:
            idle_teams.append(team)
            return _CLEAN
        outcomes = self._collect(team, report)
        if all(outcome.is_clean for outcome in outcomes):
            return reduce(or_, (outcome.dependence for outcome in outcomes), _CLEAN)
        report_outcomes(outcomes, self._sites, packed[BLOCK_COUNT], report, self._is_strict)
        return None

    def plan_for(self, blocks: int, threads: int) -> Plan:
        if (plan := self._plans.get((blocks, threads))) is None:
            schedule = self._schedule
            used = min(blocks, threads) if schedule.uses_threads else 1
            if schedule.runs_ahead:  # Every barrier would wait for a thread that has no CPU.
                used = min(used, cpu_count())
            core_bytes = schedule.memory_bytes(blocks)
            plan = Plan(used, core_bytes, self._launch_bytes, threads, bool(schedule.runs_ahead))
            self._plans[blocks, threads] = plan
        return plan

    def _collect(self, team: Team, report: Report, in_brief: bool = False) -> list[Outcome]:
        """Releases the team, and reports what the kernel has printed."""
        printed, outcomes = team.take_reports()
        idle_teams.append(team)
        if printed:
            report.write(in_default_environment(lambda: text_of(printed, self._sites, in_brief)))
        return outcomes


PreparedLaunch = tuple[Executable, Words, Plan, list[int]]
"""What it takes to run a launch again. Last come the positions of the torch tensors it writes."""
