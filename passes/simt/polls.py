"""`simt-insert-polls`: a loop that waits for other threads lets them run."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial, reduce
from itertools import takewhile

from xdsl.context import Context
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IntegerType, ModuleOp, UnitAttr, f32, i1
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import pl, simt
from pypto_mlir.dialects.base import ancestors, program_uses
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.walking import ops_in, ops_of_type
from pypto_mlir.passes.analysis.flow import ValueFlow, terminator
from pypto_mlir.passes.analysis.uniformity import carried_by, conditions
from pypto_mlir.passes.simt.common import structured_functions


@dataclass(frozen=True)
class InsertThreadPollsPass(ModulePass):
    """End the body of each `scf.while` that may be a spin-wait with a `simt.poll`.

    Such a loop holds a fence, a `simt.nop` or an atomic whose result is used, or else nothing that
    steers it is computed from its own last value. The poll is told whether a trip has changed any
    variable that steers the loop, so that a mere count of the trips hides no deadlock. The loop's
    writes and barriers become `polled`, and one more poll after it says that it has ended.

    A spin-wait within another would make each trip of that look like progress. So there a loop that
    only counts gets no poll, none gets the one after it, and a thread that leaves skips its own.
    """

    name = "simt-insert-polls"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in structured_functions(op):
            for loop in ops_of_type(function, scf.WhileOp):  # Outer loops come first.
                if not _polls(loop) and _may_wait(loop, steering := _steering(loop)):
                    _insert_poll(loop, steering)


def _loop_around(op: Operation) -> Operation | None:
    return next((o for o in ancestors(op) if isinstance(o, scf.ForOp | scf.WhileOp)), None)


def _polls(loop: Operation | None) -> bool:
    if not isinstance(loop, scf.WhileOp):
        return False
    last = terminator(loop.after_region.block).prev_op
    if isinstance(last, scf.IfOp):
        last = last.true_region.block.first_op
    return isinstance(last, simt.PollOp)


def _may_wait(loop: scf.WhileOp, steering: set[SSAValue]) -> bool:
    if not _makes_progress(loop, steering):
        return True
    reads = (result for op in ops_of_type(loop, simt.AccessOp) for result in op.results)
    is_back_off = any(map(_polls, ancestors(loop))) and steering.isdisjoint(reads)
    return any(map(_signals, ops_in(loop))) and not is_back_off


def _signals(op: Operation) -> bool:
    is_observed = isinstance(op, simt.AtomicOp) and bool(program_uses(op.result))
    return is_observed or isinstance(op, simt.FenceOp | simt.NopOp)


def _data_flow(loop: scf.WhileOp) -> ValueFlow:
    ops = ops_in(loop)
    flow = ValueFlow(ops)
    for op in ops:
        if not op.regions:
            flow.connect(op.operands, op.results)
    return flow


def _control(op: Operation, loop: scf.WhileOp) -> Iterable[SSAValue]:
    """The conditions inside the loop under which `op` runs."""
    for outer in takewhile(lambda outer: outer is not loop, ancestors(op)):
        yield from conditions(outer)


def _steering(loop: scf.WhileOp) -> set[SSAValue]:
    """The backward slice of the loop's test and of its writes, with control dependence."""
    flow, roots = _data_flow(loop), [*conditions(loop)]
    for op in ops_in(loop)[1:]:
        if isinstance(op, simt.WritingOp | simt.BarrierOp):
            roots += (*op.operands, *_control(op, loop))
        if op.regions:
            flow.connect(
                op.operands[:3] if isinstance(op, scf.ForOp) else (), op.regions[0].block.args[:1]
            )
            flow.connect(conditions(op), op.results)
    return flow.sources(roots)


def _makes_progress(loop: scf.WhileOp, steering: set[SSAValue]) -> bool:
    """Whether a steering variable is computed from an earlier value, as a counter is."""
    state = [value for value in loop.before_region.block.args if value in steering]
    inside, copied = set(ops_in(loop)), ValueFlow(ops_in(loop)).sources(state)
    makers = (value.owner for value in copied)
    computed = [
        operand
        for op in makers
        if isinstance(op, Operation) and op in inside and not op.regions
        for operand in op.operands
    ]
    return not _data_flow(loop).sources(computed).isdisjoint(state)


def _differs(builder: Builder, old: SSAValue, new: SSAValue) -> SSAValue:
    if isinstance(old.type, IntegerType):
        return builder.compare("ne", old, new)
    old, new = (builder.value(pl.ConvertOp, value, to=f32) for value in (old, new))
    has_number = builder.arith(arith.OrIOp, *(builder.compare("ord", x, x) for x in (old, new)))
    return builder.arith(arith.AndIOp, builder.compare("une", old, new), has_number)


def _next_test(builder: Builder, loop: scf.WhileOp) -> SSAValue | None:
    """What the loop's test will give after this trip, if its variables alone decide that."""
    test = loop.before_region.block
    *ops, end = test.ops
    if not test.args or any(op.dialect_name() != "arith" for op in ops):
        return None
    copies: dict[SSAValue, SSAValue] = dict(
        zip(test.args, terminator(loop.after_region.block).operands, strict=True)
    )
    for op in ops:
        builder.insert(op.clone(copies))
    return copies.get(end.operands[0])


def _insert_poll(loop: scf.WhileOp, steering: set[SSAValue]) -> None:
    builder = Builder(InsertPoint.before(terminator(loop.after_region.block)), loop.location)
    carried = {variable.in_test: variable for variable in carried_by(loop)}
    changes = [
        _differs(builder, carried[value].in_body, carried[value].next)
        if value in carried
        else builder.constant(1, i1)
        for value in loop.before_region.block.args
        if value in steering
    ]
    either = partial(builder.arith, arith.OrIOp)
    advanced = reduce(either, changes) if changes else builder.constant(0, i1)
    is_nested = _polls(_loop_around(loop))
    if is_nested and (goes_on := _next_test(builder, loop)):
        builder.point, _ = builder.branch(goes_on)
    builder.op(simt.PollOp, advanced)
    if not is_nested:
        with builder.at(InsertPoint.after(loop)):
            builder.op(simt.PollOp, builder.constant(1, i1))
    for op in ops_in(loop):
        if isinstance(op, simt.WritingOp) or (
            # The grid's openings are counted, so a trip must have a known number of them.
            isinstance(op, simt.BarrierOp)
            and (op.scope.data is simt.Scope.BLOCK or _loop_around(op) is loop)
        ):
            op.polled = UnitAttr()
