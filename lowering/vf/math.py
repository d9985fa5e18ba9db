"""Division, square roots, exponentials and logarithms of registers."""

from functools import partial
from typing import Any

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.base import ancestors
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.numerics import saturation
from pypto_mlir.lowering.numerics.lanes import LaneFunction, Lanes
from pypto_mlir.lowering.numerics.rounding import NEAREST_MODES
from pypto_mlir.lowering.numerics.transcendental import (
    divide,
    divide_by_invariant,
    divide_clamped,
    divide_for_cast,
    exp,
    log,
    sqrt,
)
from pypto_mlir.lowering.vf.base import unmasked_sources


def _has_invariant_divisor(op: vf.DivOp) -> bool:
    loops = (outer for outer in ancestors(op) if isinstance(outer, scf.ForOp | scf.WhileOp))
    loop = next(loops, None)
    return loop is not None and not loop.is_ancestor(op.rhs.owner)


def _is_only_narrowed(value: SSAValue) -> bool:
    """Whether every use is a cast that turns anything below `2**-60` into a zero of its sign."""

    def narrows(user: Operation) -> bool:
        return (
            isinstance(user, vf.AsTypeOp)
            and user.rounding in NEAREST_MODES
            and user.target not in (DataType.FP32, DataType.BF16, DataType.FP8E8M0)
        )

    if (use := value.get_unique_use()) and isinstance(use.operation, vf.SelectOp):
        value = use.operation.result  # The zeroing of inactive lanes.
    return all(narrows(use.operation) for use in value.uses)


_FUNCTIONS: dict[type[vf.LanewiseOp], LaneFunction] = {
    vf.DivOp: divide,
    vf.SqrtOp: sqrt,
    vf.ExpOp: exp,
    vf.LnOp: log,
    vf.Log2Op: partial(log, base=2),
    vf.Log10Op: partial(log, base=10),
}


@rules.on(*_FUNCTIONS)
def _lower(cx: FunctionContext, op: vf.DivOp | vf.MathOp, *_: Any) -> Val:
    function = partial(_FUNCTIONS[type(op)], precise=op.precision is not None)
    flushes = op.dtype is DataType.FP32 and op.precision is None
    if isinstance(op, vf.DivOp) and flushes:
        if _is_only_narrowed(op.result):
            function = divide_for_cast
        elif _has_invariant_divisor(op) and not cx.target.has_wide_vectors:
            function = divide_by_invariant
    clamped = divide_clamped if isinstance(op, vf.DivOp) else None
    return saturation.under_ctrl(function, clamped)(Lanes(cx, op.dtype), *unmasked_sources(cx, op))
