"""Which results of arithmetic need the canonical NaN, because their bits can be observed.

Neither LLVM nor IEEE 754 fixes the sign or payload of a computed NaN, so they would change with
fusion, with constant folding and with the host. Arithmetic therefore gives one canonical NaN.
That costs a compare and a select, which a value that only feeds more arithmetic can do without.
"""

from collections import defaultdict
from functools import cache

from xdsl.dialects import arith, vector
from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import pl, simt, upstream, vf
from pypto_mlir.dialects.dtypes import DataType, scalar_dtype
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.dialects.warps import element_of
from pypto_mlir.passes.analysis.flow import ValueFlow

_ARITHMETIC = (
    *(vf.AddOp, vf.SubOp, vf.MulOp, vf.DivOp, vf.MaxOp, vf.MinOp, vf.PreluOp, vf.WithScalarOp),
    *(vf.AbsSubOp, vf.AxpyOp, vf.MultiplyAddOp, vf.ExpSubOp, vf.MulsCastOp, vf.MathOp),
    *(vf.ReduceSumOp, vf.PairReduceSumOp, pl.FloorDivOp, pl.ModOp, pl.PowOp, pl.RoundingOp),
    *(arith.AddfOp, arith.SubfOp, arith.MulfOp, arith.DivfOp, arith.MaximumfOp, arith.MinimumfOp),
    simt.MathOp,
)
_IGNORE_PAYLOADS = (*_ARITHMETIC, vf.CompareOp, vf.ReduceOp, upstream.CmpFOp)
_FORWARD_PAYLOADS = (
    *(vf.SelectOp, vf.MoveOp, vf.FullOp, vf.NegOp, vf.AbsOp, vf.ReluOp, vf.AsTypeOp),
    *(vf.TruncateOp, pl.ConvertOp, simt.CastOp, arith.NegfOp),
    *(vector.BroadcastOp, simt.ShuffleOp),
)
"""A NaN's bits matter to these only if the bits of their result do."""


@cache
def is_arithmetic(cls: type[Operation]) -> bool:
    """Whether ops of a class compute new NaNs, if their dtype has any."""
    return issubclass(cls, _ARITHMETIC)


def lane_dtype(value: SSAValue) -> DataType | None:
    """The dtype of a register, a scalar or a warp's values."""
    type_ = value.type
    return type_.dtype if isinstance(type_, vf.RegType) else scalar_dtype(element_of(type_))


def computes_nans(op: Operation) -> bool:
    """Whether `op` is arithmetic on floats."""
    dtype = lane_dtype(op.results[0]) if is_arithmetic(type(op)) else None
    return dtype is not None and dtype.is_float()


def observed_values(root: Operation) -> set[SSAValue]:
    """The values under `root` whose bits may reach memory or an op on bits."""
    ops = ops_in(root)
    flow, observed = ValueFlow(ops), list[SSAValue]()
    slots = defaultdict[object, list[simt.FrameOp]](list)
    for op in ops:
        if isinstance(op, simt.FrameOp):  # Slots of one number in two functions only blur it.
            slots[op.slot].append(op)
        elif isinstance(op, _FORWARD_PAYLOADS):
            flow.connect(op.operands, op.results)
        elif not isinstance(op, _IGNORE_PAYLOADS):
            observed += (
                v for index, v in enumerate(op.operands) if (op, index) not in flow.senders
            )
        elif isinstance(op, vf.LanewiseOp) and op.old is not None:
            flow.connect([op.old], op.results)  # Merged lanes are copied, not computed.
    for accesses in slots.values():
        spilled = (value for op in accesses for value in op.operands)
        flow.connect(spilled, (value for op in accesses for value in op.results))
    return flow.sources(observed)
