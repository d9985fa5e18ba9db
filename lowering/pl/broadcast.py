"""Combining a tile with one value per row or per column."""

from typing import Any

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.pl.arithmetic import FORMULAS
from pypto_mlir.lowering.pl.elementwise import View, map_elements
from pypto_mlir.lowering.pl.tiles import valid_shape

_PLAIN: dict[type[pl.ExpandOp], type[pl.ElementwiseOp]] = {
    pl.ExpandSubOp: pl.SubOp,
    pl.ExpandMulOp: pl.MulOp,
    pl.ExpandDivOp: pl.DivOp,
    pl.ExpandMaxOp: pl.MaximumOp,
    pl.ExpandMinOp: pl.MinimumOp,
}


@rules.on(*_PLAIN)
def _expand(cx: FunctionContext, op: pl.ExpandOp, *_: Any) -> None:
    repeated = View(op.scalar, repeats=1 - op.dim.data)
    map_elements(cx, FORMULAS[_PLAIN[type(op)]], valid_shape(cx, op.out), op.out, op.src, repeated)
