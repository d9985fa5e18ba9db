"""`check-drop-settled`: the checks that a repeat of a clean launch still needs."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from pypto_mlir.dialects import check
from pypto_mlir.dialects.effects import REPORTS, touched_state
from pypto_mlir.dialects.instrumentation import clients_of, unsubscribe
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.analysis.steering import Steering, is_value_trap
from pypto_mlir.passes.rewriting import erase


@dataclass(frozen=True)
class DropSettledPass(ModulePass):
    """Drop each check whose verdict cannot differ when a clean launch is repeated on other data.

    A repeat has the same shapes and scalars, and the same elements in the tensors that steer a
    branch or an address. What remains are the traps on values that come from any tensor. Run it
    after `check-traps`, in place of the checks that keep state.
    """

    name = "check-drop-settled"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        steering = Steering(op)
        for inner in reversed(ops_in(op)):
            for client in set(clients_of(inner)).intersection(check.ClientName):
                unsubscribe(inner, client)
            is_kept = is_value_trap(inner) and not steering.is_settled(inner)
            if isinstance(inner, check.CheckOp) and inner.parent and not is_kept:
                _erase_with_operands(inner)


def _erase_with_operands(op: Operation) -> None:
    """Erases an op and all that only it needs, even what may fault: the clean launch did not."""
    pending = [op]
    while pending:
        op = pending.pop()
        if op.parent and not any(result.first_use for result in op.results):
            makers = [value.owner for value in op.operands]
            erase(op)
            pending += (
                maker
                for maker in makers
                if isinstance(maker, Operation)
                and not maker.regions
                and touched_state(maker) <= {REPORTS}
            )
