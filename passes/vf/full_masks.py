"""`vf-specialize-full-masks`: a loop free of masking for the trips that fill their registers."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import ModuleOp, i32, i64
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.walking import ops_in, ops_of_type
from pypto_mlir.passes.analysis.flow import reachable, terminator
from pypto_mlir.passes.vf.canonicalize import canonicalize

_LARGEST_BODY = 100
"""The register ops that may be copied from one loop."""
_BUDGET = 400
"""The register ops that may be copied from all the loops of a module."""
_COUNTER_END = 1 << 16
"""A bound on the peeled loop's counter, with which LLVM drops the clamps of offsets."""

_Copies = dict[SSAValue, SSAValue]


@dataclass(frozen=True)
class SpecializeFullMasksPass(ModulePass):
    """Loop peeling: run an innermost loop's first trips without masks, while every lane is active.

    An `scf.while` takes the trips on which `vf.update_mask` gives a full mask, and the loop itself
    goes on from the first partial one. Long bodies are left alone, and so are histograms and counts
    that are read from memory.
    """

    name = "vf-specialize-full-masks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        budget = _BUDGET
        for loop in ops_of_type(op, scf.ForOp):
            ops = ops_in(loop.body)
            size = sum(isinstance(inner, vf.RegisterOp) for inner in ops)
            if size > min(budget, _LARGEST_BODY) or any(map(_prevents_copying, ops)):
                continue
            if loop.lb.type == i64 and (masks := _masks_to_test(loop, ops)):
                _peel_full_trips(loop, masks)
                budget -= size


def _prevents_copying(op: Operation) -> bool:
    return isinstance(op, scf.ForOp | scf.WhileOp | vf.HistogramsOp | vf.TallyCountOp)


def mask_source(mask: SSAValue) -> Operation | Block:
    """What defines a mask, apart from any casts."""
    while isinstance(mask.owner, vf.MaskCastOp):
        mask = mask.owner.src
    return mask.owner


def _masks_to_test(loop: scf.ForOp, ops: list[Operation]) -> list[vf.UpdateMaskOp]:
    """The loop's own run-time masks, or else those that it takes from outside.

    One from outside may be partial on every trip, and must not hold the others back.
    """
    sources = dict.fromkeys(mask_source(operand) for op in ops for operand in op.operands)
    masks = [
        op
        for op in sources
        if isinstance(op, vf.UpdateMaskOp)
        and constant_int(op.count) is None
        and all(map(is_speculatable, _count_slice(loop, [op])))
    ]
    return [op for op in masks if loop.is_ancestor(op)] or masks


def _count_slice(loop: scf.ForOp, masks: list[vf.UpdateMaskOp]) -> set[Operation]:
    """The backward slice of the masks' counts, within the loop."""

    def definitions(op: Operation) -> list[Operation]:
        owners = (operand.owner for operand in op.operands)
        return [
            owner for owner in owners if isinstance(owner, Operation) and loop.is_ancestor(owner)
        ]

    return reachable([owner for mask in masks for owner in definitions(mask)], definitions)


def is_speculatable(op: Operation) -> bool:
    """Whether `op` may run early, and for a trip that never comes."""
    return op.dialect_name() == "arith" or isinstance(op, pl.ConvertOp)


def _peel_full_trips(loop: scf.ForOp, masks: list[vf.UpdateMaskOp]) -> None:
    """Puts a copy of the loop, for the trips with full masks, in front of it.

    With one loop and an `scf.if`, LLVM would merge the arms and select between their masks.
    """
    builder, body = Builder.before(loop), loop.body.block
    zero = builder.constant(0)
    end = builder.arith(arith.MinSIOp, loop.ub, builder.constant(_COUNTER_END))
    end = builder.arith(arith.MaxSIOp, end, zero)
    if (constant_int(loop.step) or 0) <= 0:  # A bad step is left for the loop itself to report.
        end = builder.select(builder.compare("sgt", loop.step, zero), end, zero)

    test, trip = Block(arg_types=body.arg_types), Block(arg_types=body.arg_types)
    with builder.at(test):
        copies: _Copies = dict(zip(body.args, test.args, strict=True))
        count_ops = _count_slice(loop, masks)
        test.add_ops(op.clone(copies) for op in ops_in(body) if op in count_ops)
        goes_on = builder.compare("ult", test.args[0], end)
        for mask in masks:
            lanes = builder.constant(vf.REGISTER_BYTES // mask.mask_spacing, i32)
            is_full = builder.compare("uge", copies.get(mask.count, mask.count), lanes)
            goes_on = builder.arith(arith.AndIOp, goes_on, is_full)
        builder.insert(scf.ConditionOp(goes_on, *test.args))
    with builder.at(trip):
        carried = _copy_with_full_masks(body, trip, masks)
        builder.insert(scf.YieldOp(builder.arith(arith.AddiOp, trip.args[0], loop.step), *carried))

    initial = [loop.lb, *loop.iter_args]
    full_trips = builder.insert(scf.WhileOp(initial, body.arg_types, Region(test), Region(trip)))
    counter, *carried = full_trips.results
    loop.operands = [counter, loop.ub, loop.step, *carried]
    canonicalize(full_trips)


def _copy_with_full_masks(body: Block, trip: Block, masks: list[vf.UpdateMaskOp]) -> list[SSAValue]:
    """Copies `body` to `trip`, and gives what it yields."""
    copies: _Copies = dict(zip(body.args, trip.args, strict=True))
    trip.add_ops(op.clone(copies) for op in body.ops if op is not terminator(body))
    yielded = [copies.get(value, value) for value in terminator(body).operands]
    tested = {copies.get(mask.result, mask.result).owner: mask.result.type for mask in masks}
    for op in ops_in(trip):
        for index, operand in enumerate(op.operands):
            if type_ := tested.get(mask_source(operand)):
                before = Builder.before(op)
                full = before.value(vf.CreateMaskOp, pattern=vf.MaskPattern.ALL, to=type_)
                op.operands[index] = before.value(vf.MaskCastOp, full, to=operand.type)
    return yielded
