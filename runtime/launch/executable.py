"""A kernel as native code, and what launching it takes."""

import operator
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from itertools import accumulate
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.locations import position_in, position_of
from pypto_mlir.dialects.placement import Core
from pypto_mlir.errors import (
    CompileError,
    Diagnostic,
    InvalidType,
    InvalidVal,
    KernelError,
    KernelWarning,
    NameNotFound,
    Position,
    suggestion,
)
from pypto_mlir.lowering import abi
from pypto_mlir.passes.analysis.flow import written_parameters
from pypto_mlir.runtime.cache import native_code
from pypto_mlir.runtime.host.float_environment import in_default_environment
from pypto_mlir.runtime.launch import core_memory
from pypto_mlir.runtime.launch.arguments import packer_for, word_count
from pypto_mlir.runtime.launch.tensors import foreign_device, is_tensor, version_bumper
from pypto_mlir.runtime.launch.thread_pool import NativeFunction, Plan, Team, idle_teams
from pypto_mlir.runtime.reporting import findings
from pypto_mlir.runtime.reporting.sink import CONSOLE, Report
from pypto_mlir.runtime.settings import thread_count
from pypto_mlir.runtime.vendor.platform import CUBE_CORES, VECTOR_CORES

_WORD = struct.Struct("Q")

launch_observers: list[Callable[[str, int], None]] = []
"""Each is told the kernel's name and the block count of every launch."""


class InvalidBlockCount(InvalidVal, InvalidType):
    """The language raises either base for this."""


def checked_block_count(blocks: Any, position: Position | None) -> int:
    with suppress(TypeError):
        if not isinstance(blocks, bool) and (count := operator.index(blocks)) > 0:
            return count
    raise InvalidBlockCount(f"block_dim must be a positive integer, not {blocks!r}", position)


def max_blocks(kernel: pl.KernelOp) -> int:
    return CUBE_CORES if Core.CUBE in kernel.cores else VECTOR_CORES


def pick_kernel(names: Sequence[str], wanted: str | None, file: str | None) -> str:
    """The kernel that a user means, in a tool's file or else a module: by name, or the only one."""
    if wanted in names or (wanted is None and len(names) == 1):
        return names[0] if wanted is None else wanted
    place, how = ("file", "with --kernel") if file else ("module", "by name")
    position = Position(file, 1) if file else None
    if not names:
        raise NameNotFound(f"this {place} defines no kernel", position)
    problem = (
        f"there is no kernel '{wanted}'{suggestion(str(wanted), names)}"
        if wanted
        else f"choose a kernel {how}"
    )
    raise NameNotFound(f"{problem} (this {place} has {', '.join(names)})", position)


def kernels_of(module: ModuleOp) -> dict[str, pl.KernelOp]:
    return {op.sym_name.data: op for op in module.ops if isinstance(op, pl.KernelOp)}


@cache
@native_code.compiling
def _formatter() -> Callable[..., str]:
    from pypto_mlir.runtime.reporting.printing import text_of  # It imports a part of the compiler.

    return text_of


class Executable:
    def __init__(
        self,
        module: ModuleOp,
        kernel: pl.KernelOp,
        pipeline: ModulePass | None = None,
        names: Sequence[str] = (),
        check: bool = False,
    ) -> None:
        """Compiles a kernel of a verified module. The module may be lowered in place."""
        parameters, written = kernel.body.block.args, written_parameters(kernel)
        self.position = position_of(kernel)
        self._packers = [
            packer_for(parameter, parameter.index in written) for parameter in parameters
        ]
        self._names = names or [p.name_hint or f"#{p.index + 1}" for p in parameters]
        self._positions = [position_in(p.location) or self.position for p in parameters]
        self._written = sorted(written)
        self._max_blocks = max_blocks(kernel)
        self._name = kernel.sym_name.data
        symbol = abi.entry_symbol(self._name)
        *starts, words = accumulate(
            (word_count(parameter.type) for parameter in parameters),
            initial=abi.Launch.SIZE // abi.WORD_BYTES,
        )
        self._offsets = [start * abi.WORD_BYTES for start in starts]
        self._is_array = [isinstance(p.type, pl.TensorType | pl.PtrType) for p in parameters]
        self._layout = struct.Struct(f"{words}Q")
        self._code, self._schedule, self._sites = native_code.kernel_code(
            module, symbol, pipeline, check
        )
        self._entry_address = self._code.addresses[symbol]
        self._entry = NativeFunction(self._entry_address)
        self._plans: dict[tuple[int, int], Plan] = {}

    def launch(
        self, arguments: Sequence[Any], blocks: int = 1, report: Report = CONSOLE
    ) -> "Launch":
        """Runs the kernel to its end. As on the device, `blocks` is cut to the number of cores."""
        packers = self._packers
        if len(arguments) != len(packers):
            raise InvalidType(f"Expected {len(packers)} args, got {len(arguments)}", self.position)
        if blocks > self._max_blocks:
            blocks = self._max_blocks
        words, owners, index = [0, blocks, 0], [], 0
        try:
            for pack in packers:
                pack(arguments[index], words, owners)
                index += 1
        except CompileError as error:
            raise about_argument(error, self._names[index], self._positions[index]) from None
        if foreign := foreign_device(arguments):
            index, problem = foreign
            raise about_argument(InvalidVal(problem), self._names[index], self._positions[index])
        size = (blocks, thread_count() if blocks > 1 else 1)
        plan = self._plans.get(size) or self._plan(*size)
        # Before the run, since one that ends in an error may have written too.
        written = [index for index in self._written if is_tensor(arguments[index])]
        for index in written:
            version_bumper()(arguments[index])
        packed = self._layout.pack(*words)
        self.run(packed, plan, report)
        return self, packed, plan, written

    def repack(self, packed: bytearray, index: int, argument: Any, address: Any) -> None:
        """Puts a scalar, or an array's address, in place of a checked argument of the same form."""
        word = address
        if not self._is_array[index]:
            self._packers[index](argument, words := [], words)
            (word,) = words
        _WORD.pack_into(packed, self._offsets[index], word)

    def run(self, packed: bytes | bytearray, plan: Plan, report: Report = CONSOLE) -> None:
        """Runs an `abi.Launch`. The caller keeps the arrays that it points at alive."""
        if launch_observers:
            for observe in launch_observers:
                observe(self._name, self._layout.unpack(packed)[abi.Share.end.word])
        try:
            team = idle_teams.pop()
        except IndexError:
            team = Team()
        if team.plan is not plan and team.plan != plan:
            team.prepare(plan)
        try:
            team.launch_bytes[: len(packed)] = packed
            has_reports = team.run(self._entry, self._entry_address)
        except BaseException:  # After Ctrl-C, the output tells where the kernel was stuck.
            self._collect(team, report, in_brief=True)
            raise
        if not has_reports:
            idle_teams.append(team)
        elif outcomes := self._collect(team, report):
            self._report(outcomes, self._layout.unpack(packed)[abi.Share.end.word], report)

    def _plan(self, blocks: int, threads: int) -> Plan:
        schedule = self._schedule
        plan = self._plans[blocks, threads] = Plan(
            1 if schedule.together or schedule.serial else min(blocks, threads),
            schedule.memory_bytes(blocks),
            self._layout.size + -self._layout.size % abi.PADDING_BYTES,
        )
        return plan

    def _collect(
        self, team: Team, report: Report, in_brief: bool = False
    ) -> list[core_memory.Outcome]:
        """Releases the team, and reports what the kernel has printed."""
        printed, outcomes = team.take_reports()
        idle_teams.append(team)
        if printed:
            text = in_default_environment(lambda: _formatter()(printed, self._sites, in_brief))
            report.write(text)
        return outcomes

    def _report(self, outcomes: list[core_memory.Outcome], blocks: int, report: Report) -> None:
        """Of each site's records, the lowest block's is shown."""

        def explain(cls: type[Diagnostic], record: core_memory.Record) -> Any:
            site, block, *values = record
            message, position = self._sites[site]
            return cls(
                message.format.format(*values) + (f" (block {block})" if blocks > 1 else ""),
                position,
            )

        records = sorted(
            (record for outcome in outcomes for record in outcome.warnings), reverse=True
        )
        faults = [(outcome.fault, outcome.waits) for outcome in outcomes if outcome.fault]
        found = findings.findings_of(
            (record for outcome in outcomes for record in outcome.findings), self._sites
        )
        try:
            for record in reversed({record[0]: record for record in records}.values()):
                report.warn(explain(KernelWarning, record))
            for warning in findings.warnings_for(found):
                report.warn(warning)
        finally:  # A filter may turn a warning into an exception; an error still comes first.
            error = None
            if faults:
                fault, waits = min(faults, key=lambda pair: pair[0][1])
                is_deadlock = self._sites[fault[0]].description == abi.DEADLOCK
                error = self._deadlock(waits) if is_deadlock else explain(KernelError, fault)
            if error := findings.error_for(found, error):
                raise error

    def _deadlock(self, waits: list[core_memory.Record]) -> KernelError:
        """Lists each place where cores wait once, with the first of them."""
        places: dict[tuple[int, int], list[int]] = {}
        for site, core, subject, _ in waits:
            places.setdefault((site, subject), []).append(core)
        notes: list[str] = []
        for (site, subject), (first, *others) in places.items():
            message, position = self._sites[site]
            text = message.format.format(subject, first) + (
                f", and so do {len(others)} more" if others else ""
            )
            notes.append(position.describe("note", text) if position else text)
        return KernelError(abi.DEADLOCK.format, self._sites[waits[0][0]].position, notes)


Launch = tuple[Executable, bytes, Plan, list[int]]
"""What it takes to run a launch again. Last come the positions of the torch tensors it writes."""


def about_argument(error: CompileError, name: str, position: Position | None) -> CompileError:
    return type(error)(f"argument '{name}' {error.message}", position)
