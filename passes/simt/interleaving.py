"""`simt-interleave-warps`: a block walks through memory in order, not a warp at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import ModuleOp, i1, i64
from xdsl.ir import Block, Operation, Region
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint
from xdsl.traits import IsTerminator

from pypto_mlir.dialects import pl, simt
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.effects import effects_of
from pypto_mlir.dialects.walking import ops_in, ops_of_type
from pypto_mlir.passes.analysis.flow import terminator
from pypto_mlir.passes.analysis.uniformity import carried_by, step_of
from pypto_mlir.passes.rewriting import replace
from pypto_mlir.passes.simt.common import folded

_TRIPS_PER_TURN = 8
"""Few enough for the L1 cache to keep their lines, though a stride may put all in the same set."""
_LONGEST_NEAR_STEP = 256
"""The elements between a warp's trips up to which the hardware's prefetcher follows it."""


@dataclass(frozen=True)
class InterleaveWarpsPass(ModulePass):
    """Strip-mine each grid-stride loop, with a `simt.pause` after every eight trips.

    A warp that ran such a loop to its end would take 128 bytes of each page, and its neighbour the
    next 128 long after. A loop is left alone if the order of the warps could change a value,
    through an atomic between the barriers around it. Run it after `simt-vectorize`.
    """

    name = "simt-interleave-warps"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in op.ops:
            if not (isinstance(function, simt.FuncOp) and function.vectorized):
                continue
            is_settled = simt.PollOp | simt.PauseOp | simt.ResumePointOp
            if not any(isinstance(inner, is_settled) for inner in ops_in(function)):
                for loop in ops_of_type(function, scf.WhileOp):
                    if _strides_far(loop) and _can_pause(loop, function):
                        _strip_mine(loop)


def _strides_far(loop: scf.WhileOp) -> bool:
    """Whether an innermost loop steps a ramp far, and accesses a tensor.

    Atomics take so long that the order of the accesses does not show.
    """
    if any(isinstance(value.owner, scf.WhileOp) for value in loop.operands):
        return False  # It is most likely what `simt-peel-loops` has left.
    ops = ops_in(loop.after_region)
    steps = (
        step_of(variable)
        for variable in carried_by(loop)
        if any(isinstance(use.operation, simt.RampOp) for use in variable.in_body.uses)
    )
    return (
        any(step and not 0 < (folded(step) or 0) <= _LONGEST_NEAR_STEP for step in steps)
        and any(isinstance(type_, pl.TensorType) for op in ops for type_ in op.operand_types)
        and not any(isinstance(op, scf.WhileOp | simt.SuspendingOp | simt.AtomicOp) for op in ops)
    )


def _depends_on_order(op: simt.AtomicOp) -> bool:
    commutes = op.kind.data.name in ("ADD", "SUB", "MAX", "MIN", "AND", "OR", "XOR")
    return not (commutes and op.container_type.dtype.is_int()) or op.result.first_use is not None


def _can_pause(loop: scf.WhileOp, function: simt.FuncOp) -> bool:
    """Whether the test can be run again, and nothing between its barriers shows the order."""
    for op in ops_in(loop.before_region):
        is_exempt = op.regions or op.has_trait(IsTerminator) or isinstance(op, simt.BallotOp)
        if not is_exempt and effects_of(op):
            return False
    atomics = [atomic for op in _phase(loop, function) for atomic in ops_of_type(op, simt.AtomicOp)]
    return len({op.kind for op in atomics}) <= 1 and not any(map(_depends_on_order, atomics))


def _phase(loop: scf.WhileOp, function: simt.FuncOp) -> Iterator[Operation]:
    """The function's own ops from the barrier before the loop to the one after it."""
    for direction in ("prev_op", "next_op"):
        op = function.body.block.find_ancestor_op_in_block(loop)
        while op is not None and not isinstance(op, simt.BarrierOp):
            yield op
            op = getattr(op, direction)


def _strip_mine(loop: scf.WhileOp) -> None:
    builder, test, body = Builder.before(loop), loop.before_region.block, loop.after_region.block
    state, results = test.args, len(loop.results)
    condition, *passed = terminator(test).operands
    # The inner loop also gives its state, from which the test runs again, and why it has ended.
    extra = [value for value in state if value not in passed]
    places = [[*passed, *extra].index(value) for value in state]
    trips = test.insert_arg(i64, len(state))
    with builder.at(InsertPoint.before(terminator(test))):
        is_turn = builder.compare("slt", trips, builder.constant(_TRIPS_PER_TURN))
        goes_on = builder.arith(arith.AndIOp, condition, is_turn)
    terminator(test).operands = [goes_on, *passed, *extra, condition, trips]
    *_, trips = (body.insert_arg(t, len(body.args)) for t in (*(v.type for v in extra), i1, i64))
    with builder.at(InsertPoint.before(end := terminator(body))):
        end.operands = [*end.operands, builder.arith(arith.AddiOp, trips, builder.constant(1))]

    turn = Block(arg_types=loop.operand_types)
    with builder.at(turn):
        regions = [loop.detach_region(region) for region in loop.regions]
        inner = scf.WhileOp([*turn.args, builder.constant(0)], body.arg_types, *regions)
        *values, has_more, _ = builder.insert(inner).results
        builder.insert(scf.ConditionOp(has_more, *values))
    pause = Block(arg_types=[value.type for value in values])
    with builder.at(pause):
        builder.op(simt.PauseOp)
        builder.insert(scf.YieldOp(*(pause.args[place] for place in places)))
    outer = scf.WhileOp(loop.operands, pause.arg_types, Region(turn), Region(pause))
    replace(loop, builder.insert(outer).results[:results])
