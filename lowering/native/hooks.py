"""Hooks: how a feature adds code to a kernel's entry point, which knows no feature by name."""

from typing import NamedTuple

from pypto_mlir.dialects.placement import Core
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import FunctionContext, ModuleContext


class StartingCore(NamedTuple):
    """A core whose block is about to start."""

    header: abi.Core
    kind: Core
    memory: Val
    """The `Hooks.bytes_per_core` that belong to this core."""
    is_first_use: Val
    """Whether no earlier block of the launch has used this core's memory."""


class Hooks:
    """Callbacks that emit code into the entry point, where `cx.core` is the thread's first core.

    A rule enables a subclass for its module with `cx.module.extension(Subclass)`.
    """

    is_serial = False
    """Whether one thread must run all blocks, in order."""
    bytes_per_core = 0

    def begin_launch(self, cx: FunctionContext) -> None:
        """Runs before a thread takes its first block from a share."""

    def begin_block(self, cx: FunctionContext, core: StartingCore) -> None:
        """Runs for each core of a block, before any of them starts."""

    def stop_block(self, cx: FunctionContext) -> None:
        """Runs when a fault or a cancellation has cut a block short."""

    def end_launch(self, cx: FunctionContext) -> Operand:
        """Runs when a thread leaves the launch. Gives 0 unless the host has something to report."""
        return 0


def hooks_of(module: ModuleContext) -> list[Hooks]:
    return [extension for extension in module.extensions.values() if isinstance(extension, Hooks)]
