"""The ops that a pass must remove before the conversion, so that the error can name that pass."""

from typing import Any

from xdsl.ir import Operation

from pypto_mlir.dialects import pl, vf
from pypto_mlir.lowering.emit.context import FunctionContext, needs_pass, rules

_LEGALIZED_BY: dict[str, tuple[type[Operation], ...]] = {
    "pl-structure-control": (pl.ForOp, pl.LoopOp, pl.ScopeOp, pl.ExitOp, pl.StageOp),
    "pl-promote-cells": (pl.CellOp, pl.GetOp, pl.SetOp),
    "vf-legalize-histograms": (vf.HistogramsOp,),
    "vf-legalize-masks": (vf.MaskLogicOp, vf.MaskCastOp),
}


@rules.on(*(cls for classes in _LEGALIZED_BY.values() for cls in classes))
def _illegal(cx: FunctionContext, op: Operation, *_: Any) -> None:
    raise needs_pass(op, next(name for name, ops in _LEGALIZED_BY.items() if isinstance(op, ops)))
