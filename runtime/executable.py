"""A kernel as native code, and what launching it takes."""

import array
import operator
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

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
from pypto_mlir.lowering.bridge import NativeModule
from pypto_mlir.lowering.conversion import schedule_in, sites_of
from pypto_mlir.lowering.pipeline import HostPipelinePass
from pypto_mlir.passes.flow import written_parameters
from pypto_mlir.runtime import cores, debug
from pypto_mlir.runtime.arguments import packer_for

CUBE_CORES = 32
VECTOR_CORES = 64


class InvalidBlockCount(InvalidVal, InvalidType):
    """The language raises either base for this."""


def checked_block_count(blocks: Any, position: Position | None) -> int:
    with suppress(TypeError):
        if not isinstance(blocks, bool) and (count := operator.index(blocks)) > 0:
            return count
    raise InvalidBlockCount(f"block_dim must be a positive integer, not {blocks!r}", position)


def pick_kernel(names: Sequence[str], wanted: str | None, file: str) -> str:
    """The kernel that a user means: the one named, or the only one."""
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    if not names:
        raise NameNotFound("this file defines no kernel", Position(file, 1))
    problem = (
        f"there is no kernel '{wanted}'{suggestion(wanted, names)}"
        if wanted
        else "choose a kernel with --kernel"
    )
    raise NameNotFound(f"{problem} (this file has {', '.join(names)})", Position(file, 1))


def kernels_of(module: ModuleOp) -> dict[str, pl.KernelOp]:
    return {op.sym_name.data: op for op in module.ops if isinstance(op, pl.KernelOp)}


class Executable:
    def __init__(
        self,
        module: ModuleOp,
        kernel: pl.KernelOp,
        pipeline: HostPipelinePass | None = None,
        names: Sequence[str] = (),
    ) -> None:
        """Compiles a kernel of a verified module. The module is lowered in place."""
        parameters, written = kernel.body.block.args, written_parameters(kernel)
        self.position = position_of(kernel)
        self._packers = [
            packer_for(parameter, parameter.index in written) for parameter in parameters
        ]
        self._names = names or [p.name_hint or f"#{p.index + 1}" for p in parameters]
        self._positions = [position_in(p.location) or self.position for p in parameters]
        self._max_blocks = CUBE_CORES if Core.CUBE in kernel.cores else VECTOR_CORES
        symbol = abi.entry_symbol(kernel.sym_name.data)
        (pipeline or HostPipelinePass()).apply(Context(), module)
        self._sites = sites_of(module)
        self._schedule = schedule_in(module, symbol)
        self._code = NativeModule(module)
        self._entry = self._code.function(symbol)

    def launch(self, arguments: Sequence[Any], blocks: int = 1) -> None:
        """Runs the kernel to its end. As on the device, `blocks` is cut to the number of cores."""
        if len(arguments) != len(self._packers):
            raise InvalidType(
                f"Expected {len(self._packers)} args, got {len(arguments)}", self.position
            )
        blocks = min(blocks, self._max_blocks)
        words, owners = [0, blocks, 0], list[Any]()
        for index, pack in enumerate(self._packers):
            try:
                pack(arguments[index], words, owners)
            except CompileError as error:
                raise about_argument(error, self._names[index], self._positions[index]) from None
        printed: list[cores.Printed] = []
        try:
            outcomes = cores.run_blocks(
                self._entry, self._schedule, array.array("Q", words), printed
            )
        finally:  # After Ctrl-C, the output tells where the kernel was stuck.
            if printed:
                debug.show(printed, self._sites)
        if outcomes:
            self._report(outcomes, blocks)

    def _report(self, outcomes: list[cores.Outcome], blocks: int) -> None:
        """Of each site's records, the lowest block's is shown."""

        def explain(cls: type[Diagnostic], record: cores.Record) -> Any:
            site, block, *values = record
            message, position = self._sites[site - 1]
            return cls(
                message.format(*values) + (f" (block {block})" if blocks > 1 else ""), position
            )

        records = sorted(
            (record for outcome in outcomes for record in outcome.warnings), reverse=True
        )
        faults = [(outcome.fault, outcome.waits) for outcome in outcomes if outcome.fault]
        try:
            for record in reversed({record[0]: record for record in records}.values()):
                explain(KernelWarning, record).issue()
        finally:  # A filter may turn a warning into an exception; a fault still comes first.
            if faults:
                fault, waits = min(faults, key=lambda pair: pair[0][1])
                is_deadlock = self._sites[fault[0] - 1].message == abi.DEADLOCK
                raise self._deadlock(waits) if is_deadlock else explain(KernelError, fault)

    def _deadlock(self, waits: list[cores.Record]) -> KernelError:
        """Lists each place where cores wait once, with the first of them."""
        places: dict[tuple[int, int], list[int]] = {}
        for site, core, subject, _ in waits:
            places.setdefault((site, subject), []).append(core)
        notes: list[str] = []
        for (site, subject), (first, *others) in places.items():
            message, position = self._sites[site - 1]
            text = message.format(subject, first) + (
                f", and so do {len(others)} more" if others else ""
            )
            notes.append(position.describe("note", text) if position else text)
        return KernelError(abi.DEADLOCK, self._sites[waits[0][0] - 1].position, notes)


def about_argument(error: CompileError, name: str, position: Position | None) -> CompileError:
    return type(error)(f"argument '{name}' {error.message}", position)
