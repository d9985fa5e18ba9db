"""Probes: the points in a function at which the clients of an op emit their code.

They exist only during the conversion, so no pass can come between a probe and its op.
"""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.irdl import irdl_op_definition
from xdsl.rewriter import InsertPoint
from xdsl.traits import IsTerminator

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import Op
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.construction import new_op
from pypto_mlir.dialects.instrumentation import clients_of, is_access, is_register_access, is_sync
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.errors import NameNotFound, NotSupported, suggestion
from pypto_mlir.lowering.emit.context import FunctionContext, ModuleContext, rules
from pypto_mlir.lowering.instrumentation.client import CLIENTS, Client
from pypto_mlir.lowering.instrumentation.events import Access, RegisterAccess
from pypto_mlir.lowering.instrumentation.footprints import resolve_footprints
from pypto_mlir.lowering.instrumentation.subscribing import undo_elision
from pypto_mlir.lowering.pl.memory import take_turn


@irdl_op_definition
class _ProbeOp(Op):
    name = "instrumentation.probe"


class _Probes(dict[Operation, Callable[[FunctionContext], None]]):
    """What each probe of a module emits."""


@rules.on(_ProbeOp)
def _probe(cx: FunctionContext, op: _ProbeOp) -> None:
    cx.module.extension(_Probes)[op](cx)


def insert_probes(source: ModuleOp, module: ModuleContext) -> None:
    """Enables each client that an op of `source` names, and puts probes around that op."""
    if not any(map(clients_of, ops_in(source))):
        return
    undo_elision(source)
    for op in filter(clients_of, ops_in(source)):
        clients = [_enable(module, name, op) for name in clients_of(op)]
        _Observed(op, clients).insert_probes(module.extension(_Probes))
        if any(client.replaces(op) for client in clients):
            module.skipped.add(op)


def _enable(module: ModuleContext, name: str, op: Operation) -> Client:
    if name not in CLIENTS:
        rules.import_rest()
    if name not in CLIENTS:
        raise NameNotFound(
            f"no instrumentation is called '{name}'{suggestion(name, CLIENTS)}", position_of(op)
        )
    for hooks in CLIENTS[name].REQUIRES:
        module.extension(hooks)
    return module.extension(CLIENTS[name])


class _Observed:
    """An op and its clients."""

    def __init__(self, op: Any, clients: Sequence[Client]) -> None:
        self.op, self.clients = op, clients
        self.event: Any = op
        """What the clients are given."""

    def insert_probes(self, probes: _Probes) -> None:
        for point, method in self._points():
            probe = Builder(point, self.op.location).insert(new_op(_ProbeOp, ()))
            probes[probe] = lambda cx, method=method: self._notify(cx, method)

    def _points(self) -> list[tuple[InsertPoint, str]]:
        """Where the op's events happen, and the method of `Client` for each."""
        op = self.op
        if isinstance(op, pl.KernelOp):
            bodies = [s.body.block for s in op.body.block.ops if isinstance(s, pl.SectionOp)]
            starts = [(InsertPoint.at_start(body), "begin_core") for body in bodies]
            return starts + [(InsertPoint.at_end(body), "end_core") for body in bodies]
        if isinstance(op.parent_op(), ModuleOp | pl.KernelOp | None) or op.has_trait(IsTerminator):
            raise NotSupported(
                f"'{op.name}' has no events here; instrument a kernel, or the ops that it runs",
                position_of(op),
            )
        before, after = InsertPoint.before(op), InsertPoint.after(op)
        if isinstance(op, scf.ForOp | scf.WhileOp):
            return [(InsertPoint.at_start(op.regions[-1].block), "begin_trip"), (after, "end_loop")]
        if is_access(op):
            return [(before, "before_access"), (after, "after_access")]
        if is_sync(op):
            return [(before, "before_sync"), (after, "after_sync")]
        if is_register_access(op):
            return [(before, "before_register_access")]
        return [(before, "before_op"), (after, "after_op")]

    def _notify(self, cx: FunctionContext, method: str) -> None:
        cx.op = op = self.op
        if method == "before_access":
            if isinstance(op, pl.TransferOp | pl.InitOutputOp):
                take_turn(cx, op)
            self.event = Access(op, op.runs_on, resolve_footprints(cx, op))
        elif method == "before_register_access":
            self.event = RegisterAccess(cx, op)
        for client in self.clients:
            getattr(client, method)(cx, self.event)
