"""Which results of arithmetic need the canonical NaN, because their bits can be observed.

Neither LLVM nor IEEE 754 fixes the sign or payload of a computed NaN, so they would change with
fusion, with constant folding and with the host. Arithmetic therefore gives one canonical NaN.
That costs a compare and a select, which a value that only feeds more arithmetic can do without.
"""

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import pl, upstream, vf
from pypto_mlir.passes.analysis.flow import channels

_ARITHMETIC = (
    *(vf.AddOp, vf.SubOp, vf.MulOp, vf.DivOp, vf.MaxOp, vf.MinOp, vf.PreluOp, vf.WithScalarOp),
    *(vf.AbsSubOp, vf.AxpyOp, vf.MultiplyAddOp, vf.ExpSubOp, vf.MulsCastOp, vf.MathOp),
    *(vf.ReduceSumOp, vf.PairReduceSumOp, pl.FloorDivOp, pl.ModOp),
    *(arith.AddfOp, arith.SubfOp, arith.MulfOp, arith.DivfOp, arith.MaximumfOp, arith.MinimumfOp),
)
_IGNORE_PAYLOADS = (*_ARITHMETIC, vf.CompareOp, vf.ReduceOp, upstream.CmpFOp)
_FORWARD_PAYLOADS = (
    *(vf.SelectOp, vf.MoveOp, vf.FullOp, vf.NegOp, vf.AbsOp, vf.ReluOp, vf.AsTypeOp),
    *(vf.TruncateOp, pl.ConvertOp, arith.NegfOp),
)
"""A NaN's bits matter to these only if the bits of their result do."""


def observable_results(root: Operation) -> set[SSAValue]:
    """The results of arithmetic under `root` whose bits may reach memory or an op on bits."""
    sources: dict[SSAValue, list[SSAValue]] = {}
    forwarded, pending = set[tuple[Operation, int]](), list[SSAValue]()
    for op in root.walk():  # An op comes before the terminators that send to its channels.
        for channel in channels(op):
            sources |= dict.fromkeys(channel.receivers, channel.sent)
            forwarded.update(channel.senders)
        if isinstance(op, _FORWARD_PAYLOADS):
            sources[op.results[0]] = list(op.operands)
        elif not isinstance(op, _IGNORE_PAYLOADS):
            pending += (v for index, v in enumerate(op.operands) if (op, index) not in forwarded)
    observed = set[SSAValue]()
    while pending:
        if (value := pending.pop()) not in observed:
            observed.add(value)
            pending += sources.get(value, ())
    return {value for value in observed if isinstance(value.owner, _ARITHMETIC)}
