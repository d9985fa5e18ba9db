"""The interface that a client of the instrumentation layer implements."""

from typing import Any, ClassVar

from xdsl.dialects import scf

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.instrumentation.events import Access, RegisterAccess
from pypto_mlir.lowering.native.hooks import Hooks

CLIENTS: dict[str, type["Client"]] = {}
"""Every client that has been defined, by name."""


class Client(Hooks):
    """An observer of a running kernel. A subclass overrides the events that it wants.

        class CountSyncs(Client, name="count-syncs"):
            bytes_per_core = 8

            def begin_block(self, cx, core):
                core.memory.store(0)

            def before_sync(self, cx, op):
                self.memory(cx).store(self.memory(cx).load() + 1)

    The methods run at compile time, and emit code at the place of the event. There `cx.op` is the
    observed op, and `cx.lowered` holds its operands, and afterwards its results. The methods of
    `Hooks` give the start and the end of a launch and of a block. A module has one instance of each
    client that some op names, and a client that no op names costs nothing.
    """

    NAME: ClassVar[str]
    REQUIRES: ClassVar[tuple[type[Hooks], ...]] = ()
    """Other hooks that are enabled with this client."""

    def __init_subclass__(cls, *, name: str) -> None:
        if name in CLIENTS:
            raise ValueError(f"{CLIENTS[name].__qualname__} already has the name '{name}'")
        cls.NAME, CLIENTS[name] = name, cls

    def replaces(self, op: Any) -> bool:
        """Whether the op is to have its events, but not to run. Nothing may use its results."""
        return False

    def begin_core(self, cx: FunctionContext, kernel: pl.KernelOp) -> None:
        """A core of `cx.core_kind` is about to run its first op."""

    def end_core(self, cx: FunctionContext, kernel: pl.KernelOp) -> None:
        """A core has run its last op."""

    def begin_trip(self, cx: FunctionContext, loop: scf.ForOp | scf.WhileOp) -> None:
        """A loop is about to run its body once more."""

    def end_loop(self, cx: FunctionContext, loop: scf.ForOp | scf.WhileOp) -> None:
        """A loop has ended, perhaps after no trip."""

    def before_access(self, cx: FunctionContext, access: Access) -> None:
        """An op is about to read or write tiles or tensors. It may yet fault."""

    def after_access(self, cx: FunctionContext, access: Access) -> None:
        """An op has read or written tiles or tensors."""

    def before_register_access(self, cx: FunctionContext, access: RegisterAccess) -> None:
        """A vector function is about to load or store a register. It may yet fault."""

    def before_sync(self, cx: FunctionContext, op: Any) -> None:
        """A core has come to a sync, which has not taken effect yet."""

    def after_sync(self, cx: FunctionContext, op: Any) -> None:
        """A sync has taken effect, so any wait is over. Other cores may have run meanwhile."""

    def before_op(self, cx: FunctionContext, op: Any) -> None:
        """An op that has none of the events above is about to run."""

    def after_op(self, cx: FunctionContext, op: Any) -> None:
        """Such an op has run."""
