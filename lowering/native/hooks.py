"""Hooks: how a feature adds code to a kernel's entry point, which knows no feature by name."""

from typing import NamedTuple

from pypto_mlir.dialects.placement import Core
from pypto_mlir.errors import NotSupported
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import FunctionContext, ModuleContext


class BlockCore(NamedTuple):
    """One core of a block that is about to start or has just ended."""

    header: abi.Core
    kind: Core
    memory: Val
    """The `Hooks.bytes_per_core` that belong to this core."""


class Hooks:
    """Callbacks that emit code into the entry point, where `cx.core` is the thread's first core.

    A rule enables a subclass for its module with `cx.module.extension(Subclass)`.
    """

    is_serial = False
    """Whether one thread must run all blocks, in order."""
    keeps_blocks_alive = False
    """Whether all blocks must be alive at once, as if they waited for each other."""
    has_own_reports = False
    """Whether it leaves records that only the Python host decodes."""
    bytes_per_core = 0
    """The memory that it needs for each core. Blocks and launches reuse that, uncleared."""

    def begin_launch(self, cx: FunctionContext) -> None:
        """Runs before a thread takes its first block from a share, so perhaps several times.

        With run-ahead it also runs for each of `lowering.native.stand_ins`, as `cx.core`.
        """

    def begin_block(self, cx: FunctionContext, core: BlockCore) -> None:
        """Runs for each core of a block, before any of them starts."""

    def end_block(self, cx: FunctionContext, core: BlockCore) -> None:
        """Runs for each core of a block, once all of them have finished."""

    def stop_block(self, cx: FunctionContext) -> None:
        """Runs in place of `end_block`, once, when a fault or a cancellation cuts a block short."""

    def end_launch(self, cx: FunctionContext) -> Operand:
        """Runs once after each `begin_launch`. Gives 0 unless the host has something to report."""
        return 0

    def memory(self, cx: FunctionContext) -> Val:
        """The running core's `bytes_per_core`, for code in a kernel or a vector function."""
        return memory_slot(cx.module, self, cx.core).load()


def hooks_of(module: ModuleContext) -> list[Hooks]:
    return [extension for extension in module.extensions.values() if isinstance(extension, Hooks)]


def memory_slot(module: ModuleContext, hooks: Hooks, core: Val) -> Val:
    """Where a core keeps the pointer to the memory that `hooks` has for it."""
    index = [other for other in hooks_of(module) if other.bytes_per_core].index(hooks)
    if index >= abi.MAX_HOOKS:
        raise NotSupported(f"at most {abi.MAX_HOOKS} kinds of instrumentation may ask for memory")
    return core.at(abi.HOOK_TABLE_OFFSET + index * abi.WORD_BYTES).to_pointer_slot()
