"""Combining a tile with one value per row or per column."""

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.pl.arithmetic import BODIES
from pypto_mlir.lowering.pl.elementwise import Loop, View, single_loop
from pypto_mlir.lowering.pl.tiles import valid_shape

_PLAIN: dict[type[pl.ExpandOp], type[pl.ElementwiseOp]] = {
    pl.ExpandSubOp: pl.SubOp,
    pl.ExpandMulOp: pl.MulOp,
    pl.ExpandDivOp: pl.DivOp,
    pl.ExpandMaxOp: pl.MaximumOp,
    pl.ExpandMinOp: pl.MinimumOp,
}


@single_loop(*_PLAIN)
def _expand(cx: FunctionContext, op: pl.ExpandOp) -> Loop:
    repeated = View(op.scalar, repeats=1 - op.dim.data)
    return Loop.of(BODIES[_PLAIN[type(op)]], valid_shape(cx, op.out), op.out, op.src, repeated)
