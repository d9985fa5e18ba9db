"""Reads of array elements that nothing has written."""

from dataclasses import replace

from xdsl.dialects.builtin import i8

from pypto_mlir.dialects import check, pl
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks.findings import place, report
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.pl.arrays import written_flag

_NEVER_WRITTEN = Problem(
    "undefined",
    "element {0} of the array {here.tile} is read before this core has written it",
    "write it first; an array starts undefined each time that its pl.array runs",
)


@rules.on(check.ItemWrittenOp)
def _written(cx: FunctionContext, op: check.ItemWrittenOp, _: Val, index: Val) -> None:
    written_flag(cx, op.array, index).store(cx.constant(1, i8))


@rules.on(check.ItemReadOp)
def _read(cx: FunctionContext, op: check.ItemReadOp, _: Val, index: Val) -> None:
    problem = replace(_NEVER_WRITTEN, severity="warning") if op.unused else _NEVER_WRITTEN
    here = place(cx, op.array, name=pl.GetItemOp.name)
    is_undefined = written_flag(cx, op.array, index).load(i8).eq(0)
    cx.if_(cx.unlikely(is_undefined), lambda: report(cx, problem, here=here, values=[index]))
