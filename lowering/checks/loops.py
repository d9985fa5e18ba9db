"""The trip counters, from which a finding takes the iteration that it arose in."""

from pypto_mlir.dialects import check
from pypto_mlir.lowering.emit.context import FunctionContext, rules


@rules.on(check.LoopCounterOp)
def _count(cx: FunctionContext, op: check.LoopCounterOp) -> None:
    counter = cx.state.checks.trips[op.level.data]
    counter.store(counter.load() + 1 if isinstance(op, check.TripOp) else 0)
