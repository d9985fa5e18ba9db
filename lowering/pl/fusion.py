"""`pl.fused`: the formulas of several tile ops as one, with the ops themselves to fall back on."""

from typing import Any

from xdsl.dialects.builtin import i1

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.library.elementwise_loop import Formula
from pypto_mlir.lowering.numerics.lanes import Lanes
from pypto_mlir.lowering.pl.elementwise import Operand, Step, run_sweep


@rules.on(pl.FusedOp)
def _fused(cx: FunctionContext, op: pl.FusedOp) -> None:
    steps: list[Step] = []
    cx.fused_steps = steps
    cx.lower_ops(op.body.block.ops)
    cx.fused_steps = None

    # The last result comes first, since only it may go straight to a tensor.
    outs = list(dict.fromkeys(step.out for step in reversed(steps)))
    sources: list[Operand] = []
    for index, step in enumerate(steps):
        known = {*sources, *(earlier.out for earlier in steps[:index])}
        sources += dict.fromkeys(source for source in step.sources if source not in known)
    numbers = {operand: k for k, operand in enumerate(dict.fromkeys([*outs, *sources]))}

    def compute(of: Lanes, *lanes: Val) -> list[Val]:
        values: dict[Any, Val] = dict(zip(sources, lanes, strict=True))
        for formula, _, out, inputs in steps:
            values[out] = formula.function(Lanes(of.cx, out.spec.dtype), *map(values.get, inputs))
        return [values[out] for out in outs]

    wiring = (
        part
        for step in steps
        for part in (step.formula.name, *(numbers[o] for o in (step.out, *step.sources)))
    )
    formula = Formula("_".join(map(str, wiring)), compute)
    shape, agree = steps[0].shape, cx.constant(1, i1)
    for step in steps[1:]:
        agree &= step.shape[0].eq(shape[0]) & step.shape[1].eq(shape[1])
    offer = cx.offers.get(outs[0].tile)
    (has_run,) = cx.if_(
        agree,
        lambda: [run_sweep(cx, formula, shape, outs, sources, offer, fused=True)],
        lambda: [agree],
    )
    cx.offers.clear()
    cx.if_(~has_run, lambda: cx.lower_ops(op.body.block.ops))
