"""Combining a tile with one value per row or per column."""

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.library.elementwise_loop import LoopBody
from pypto_mlir.lowering.numerics import lanes, transcendental
from pypto_mlir.lowering.pl.arithmetic import BODIES
from pypto_mlir.lowering.pl.elementwise import Loop, View, single_loop
from pypto_mlir.lowering.pl.tiles import valid_shape


@lanes.canonical
def _exp_of_difference(of: lanes.Lanes, lhs: Val, rhs: Val) -> Val:
    return transcendental.exp(of, lanes.subtract(of, lhs, rhs))


_BODIES: dict[type[pl.ExpandOp], LoopBody] = {
    pl.ExpandAddOp: BODIES[pl.AddOp],
    pl.ExpandSubOp: BODIES[pl.SubOp],
    pl.ExpandMulOp: BODIES[pl.MulOp],
    pl.ExpandDivOp: BODIES[pl.DivOp],
    pl.ExpandMaxOp: BODIES[pl.MaximumOp],
    pl.ExpandMinOp: BODIES[pl.MinimumOp],
    pl.ExpandExpDifOp: LoopBody(pl.ExpandExpDifOp.name, _exp_of_difference),
}


@single_loop(*_BODIES)
def _expand(cx: FunctionContext, op: pl.ExpandOp) -> Loop:
    repeated = View(op.scalar, repeats=1 - op.dim.data)
    return Loop.of(_BODIES[type(op)], valid_shape(cx, op.out), op.out, op.src, repeated)
