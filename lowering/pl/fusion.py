"""`pl.fused`: the loops of several tile ops as one, versioned on whether their tiles allow it."""

from typing import Any

from xdsl.dialects.builtin import i1

from pypto_mlir.dialects import hints, pl, vf
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.library.elementwise_loop import LoopBody
from pypto_mlir.lowering.numerics.lanes import Lanes
from pypto_mlir.lowering.pl.elementwise import Loop, Operand, View, call_loop, single_loops
from pypto_mlir.lowering.pl.reduce import row_fold


@rules.on(pl.FusedOp)
def _fused(cx: FunctionContext, op: pl.FusedOp) -> None:
    *members, last = op.members
    reduction = last if pl.can_end_fusion(last) else None
    members += [] if reduction else [last]
    loops = [single_loops[type(inner)](cx, inner) for inner in members]
    unread = {loop.out for loop, m in zip(loops, members, strict=True) if hints.UNREAD.is_on(m)}
    unread -= set() if reduction else {loops[-1].out}
    # The last result comes first, since only it may go straight to a tensor.
    outs = list(dict.fromkeys(loop.out for loop in reversed(loops) if loop.out not in unread))
    sources = _live_ins(loops)
    if reduction:
        body = _composed(loops, [*outs, View(reduction.src)], sources)
        strip = vf.REGISTER_BYTES // View(reduction.src).spec.dtype.size
        body = LoopBody(f"{body.name}_{reduction.name}", body.function, strip, row_fold(reduction))
        outs.append(View(reduction.out, repeats=1))
    else:
        body = _composed(loops, outs, sources)
    shape, agree = loops[0].shape, cx.constant(1, i1)
    for loop in loops[1:]:
        agree &= loop.shape[0].eq(shape[0]) & loop.shape[1].eq(shape[1])
    for extent, declared in zip(shape, loops[0].out.spec.shape, strict=True) if unread else ():
        agree &= extent <= declared
    destination = None if reduction else pl.destination_of(op, outs[0].tile)
    (has_run,) = cx.if_(
        agree,
        lambda: [call_loop(cx, body, shape, outs, sources, destination, fused=True)],
        lambda: [agree],
    )
    cx.if_(~has_run, lambda: cx.lower_ops(op.members))


def _live_ins(loops: list[Loop]) -> list[Operand]:
    """The operands that are read before any of the loops writes them."""
    sources, written = dict[Operand, None](), set[Operand]()
    for loop in loops:
        sources.update((source, None) for source in loop.sources if source not in written)
        written.add(loop.out)
    return list(sources)


def _composed(loops: list[Loop], results: list[View], sources: list[Operand]) -> LoopBody:
    """The body that passes each result on in registers. Its name spells out the data flow."""

    def compute(of: Lanes, *lanes: Val) -> list[Val]:
        values: dict[Any, Val] = dict(zip(sources, lanes, strict=True))
        for body, _, out, inputs in loops:
            values[out] = body.function(Lanes(of.cx, out.spec.dtype), *map(values.get, inputs))
        return [values[result] for result in results]

    operands = dict.fromkeys([*sources, *(loop.out for loop in loops)])
    numbers = {operand: k for k, operand in enumerate(operands)}
    steps = (
        (loop.body.name, loop.out.spec.dtype, *map(numbers.get, (loop.out, *loop.sources)))
        for loop in loops
    )
    parts = [*(part for step in steps for part in step), *map(numbers.get, results)]
    return LoopBody("_".join(map(str, parts)), compute)
