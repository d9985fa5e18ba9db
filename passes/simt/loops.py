"""`simt-rotate-loops` and `simt-normalize-loops`: every loop of a thread as an `scf.while`."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import ModuleOp, i64
from xdsl.ir import Block, Operation, Region
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint
from xdsl.traits import IsTerminator
from xdsl.transforms.dead_code_elimination import result_only_effects

from pypto_mlir.dialects import debug, pl, simt
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.dialects.walking import ops_in, ops_of_type
from pypto_mlir.errors import NotSupported
from pypto_mlir.passes.analysis.flow import terminator
from pypto_mlir.passes.rewriting import erase, replace
from pypto_mlir.passes.simt.common import structured_functions
from pypto_mlir.passes.slicing import keep_slice


@dataclass(frozen=True)
class RotateLoopsPass(ModulePass):
    """Turn a thread's `pl.loop` whose only exit is one test into an `scf.while` on that test.

    `pl-structure-control` would put the rest of the body under a flag. Where threads leave at
    different times, every variable of the loop would then seem to differ between them. Run it
    before that pass.
    """

    name = "simt-rotate-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in simt.thread_functions(op):
            for loop in ops_of_type(function, pl.LoopOp):
                if test := _only_test(loop):
                    _rotate(loop, test)


def _only_test(loop: pl.LoopOp) -> scf.IfOp | None:
    """The branch of the body whose else arm is nothing but the loop's only exit, if any."""
    exits = [op for op in ops_of_type(loop, pl.ExitOp) if loop in op.path]
    if len(exits) != 1 or loop.next_op is not None:
        return None
    test, *others = exits[0].path
    if not (isinstance(test, scf.IfOp) and others == [loop, loop.parent_op()]):
        return None
    leaving = [op for op in ops_in(test.false_region) if not isinstance(op, debug.CoverOp)]
    return test if len(ops_in(test.true_region)) == 1 and len(leaving) == 2 else None


def _rotate(loop: pl.LoopOp, test: scf.IfOp) -> None:
    ops = list(loop.body.block.ops)
    head, rest = ops[: ops.index(test)], ops[ops.index(test) + 1 :]
    defined = {result for op in head for result in op.results}
    if any(not defined.isdisjoint(inner.operands) for op in rest for inner in ops_in(op)):
        return
    for op in (*head, *rest):
        op.detach()
    before, after = Block([*head, scf.ConditionOp(test.cond)]), Block([*rest, scf.YieldOp()])
    builder = Builder.before(loop)
    builder.insert(scf.WhileOp([], [], Region(before), Region(after)))
    for marker in ops_of_type(test, debug.CoverOp):
        marker.detach()
        builder.insert(marker)
    erase(loop)


@dataclass(frozen=True)
class NormalizeLoopsPass(ModulePass):
    """Turn each `scf.for` of a thread into an `scf.while`, and drop what nothing uses.

    Later passes then know one form of loop. Run it after `simt-insert-polls`.
    """

    name = "simt-normalize-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in structured_functions(op):
            for loop in ops_of_type(function, scf.ForOp):
                _to_while(loop)
            keep_slice(function, list(filter(_has_effects, ops_in(function.body))))


def _has_effects(op: Operation) -> bool:
    return not (op.regions or op.has_trait(IsTerminator) or result_only_effects(op))


def _to_while(loop: scf.ForOp) -> None:
    builder, body, bounds = Builder.before(loop), loop.body.block, loop.operands[:3]
    if loop.lb.type != i64:
        message = f"a thread's 'scf.for' counts in i64, not {loop.lb.type}"
        raise NotSupported(message, position_of(loop))
    start, stop, step = map(constant_int, bounds)
    is_safe = step == 1 or (
        None not in (start, stop, step) and 0 < (step or 0) < (1 << 63) - (stop or 0)
    )
    if not (is_safe or isinstance(loop.prev_op, pl.CheckRangeOp)):
        builder.op(pl.CheckRangeOp, *bounds)
    test = Block(arg_types=body.arg_types)
    with builder.at(test):
        builder.insert(scf.ConditionOp(builder.compare("slt", test.args[0], loop.ub), *test.args))
    end = terminator(body)
    with builder.at(InsertPoint.before(end)):
        end.operands = [builder.arith(arith.AddiOp, body.args[0], loop.step), *end.operands]
    initial = [loop.lb, *loop.iter_args]
    new = builder.insert(scf.WhileOp(initial, body.arg_types, Region(test), loop.detach_region(0)))
    replace(loop, new.results[1:])
