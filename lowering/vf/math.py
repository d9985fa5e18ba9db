"""Division, square roots, exponentials and logarithms of registers."""

from functools import partial
from typing import Any

from pypto_mlir.dialects import hints, vf
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.numerics.lanes import LaneFunction, Lanes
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
from pypto_mlir.lowering.vf.special import under_ctrl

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
    if hints.NARROWED.is_on(op):
        function = divide_for_cast
    elif hints.INVARIANT_DIVISOR.is_on(op) and not cx.target.has_wide_vectors:
        function = divide_by_invariant
    clamped = divide_clamped if isinstance(op, vf.DivOp) else None
    return under_ctrl(function, clamped)(Lanes(cx, op.dtype), *unmasked_sources(cx, op))
