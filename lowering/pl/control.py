"""Structured control flow, whose carried values change type, and the checks of `pl.range`."""

from collections.abc import Iterable
from typing import Any

from xdsl.dialects import arith, scf
from xdsl.ir import Block, Operation

from pypto_mlir.dialects import hints, pl, upstream
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.passes.analysis.flow import terminator


def _lower_block(cx: FunctionContext, block: Block, arguments: Iterable[Val] = ()) -> list[Val]:
    """Lowers a body, and gives the operands of its terminator."""
    cx.bind(block.args, arguments)
    end = terminator(block)
    cx.lower_ops(op for op in block.ops if op is not end)
    return cx.parts(end.operands)


def _disable_loop_optimizations(loop: Operation | None) -> None:
    """Keeps LLVM from unrolling or vectorising one of a kernel's own loops.

    They work on whole registers and tiles already, and the vectoriser takes time that grows with
    the square of their number.
    """
    if isinstance(loop, scf.ForOp | scf.WhileOp):
        loop.attributes["loop_annotation"] = upstream.LeaveLoopAttr()


@rules.on(scf.IfOp)
def _if(cx: FunctionContext, op: scf.IfOp, condition: Val) -> list[Any]:
    then, otherwise = op.true_region.block, op.false_region.first_block
    has_else = otherwise is not None and (op.results or otherwise.first_op is not otherwise.last_op)
    results = cx.if_(
        condition,
        lambda: _lower_block(cx, then),
        (lambda: _lower_block(cx, op.false_region.block)) if has_else else None,
    )
    return cx.joined(op.results, results)


@rules.on(scf.ForOp)
def _for(cx: FunctionContext, op: scf.ForOp, start: Val, stop: Val, step: Val, _: Any) -> list[Any]:
    cx.require(
        step > 0, "a loop's step must be positive, but it is {0}", step.resize(64, signed=True)
    )
    lowest, highest = hints.COUNTER_RANGE.get(op) or (None, (1 << (step.width - 1)) - 1)
    if lowest is None:  # A counter that wrapped round might never reach its bound.
        _check_last_increment(cx, start, stop, step, highest, "this loop overflows:")

    def trip(counter: Val, *carried: Val) -> list[Val]:
        if lowest == 0:  # This lets LLVM drop the clamps of the offsets made from the counter.
            cx.call_intrinsic("assume", counter.compare("ule", highest))
        return _lower_block(cx, op.body.block, (counter, *carried))

    results = cx.for_(start, stop, step, trip, cx.parts(op.iter_args))
    _disable_loop_optimizations(cx.block.last_op)
    return cx.joined(op.results, results)


@rules.on(scf.WhileOp)
def _while(cx: FunctionContext, op: scf.WhileOp, _: Any) -> list[Any]:
    def test(*arguments: Val) -> tuple[Val, list[Val]]:
        condition, *passed = _lower_block(cx, op.before_region.block, arguments)
        return condition, passed

    def body(*arguments: Val) -> list[Val]:
        return _lower_block(cx, op.after_region.block, arguments)

    results = cx.while_(test, body, cx.parts(op.arguments))
    _disable_loop_optimizations(cx.block.last_op)
    return cx.joined(op.results, results)


@rules.on("arith.select")
def _select(cx: FunctionContext, op: Operation, condition: Val, *_: Any) -> list[Any]:
    pairs = zip(cx.parts([op.operands[1]]), cx.parts([op.operands[2]]), strict=True)
    return cx.joined(op.results, [condition.select(lhs, rhs) for lhs, rhs in pairs])


@rules.on(pl.CheckRangeOp)
def _check_range(
    cx: FunctionContext, op: pl.CheckRangeOp, start: Val, stop: Val, step: Val
) -> None:
    lowest, highest = op.counter_limits
    for role, value, least in (("start", start, lowest), ("stop", stop, lowest), ("step", step, 1)):
        if least >= 0:
            cx.require(
                (value - least).compare("ule", highest - least),
                f"pl.range has {role} {{0}}, but {op.domain} it must be in [{least}, {highest}]",
                value,
            )
    _check_last_increment(cx, start, stop, step, highest, f"pl.range overflows: {op.domain}")


def _check_last_increment(
    cx: FunctionContext, start: Val, stop: Val, step: Val, highest: int, problem: str
) -> None:
    def check() -> None:
        last = stop - 1 - (stop - 1 - start).apply(arith.RemUIOp, step)
        cx.require(
            last <= highest - step,
            f"{problem} its counter cannot go above {highest}, but the last increment adds "
            "{1} to {0}",
            last.resize(64, signed=True),
            step.resize(64, signed=True),
        )

    if step.known != 1:
        cx.if_((start < stop) & (stop > highest - step), check)
