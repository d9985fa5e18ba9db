"""Shadow propagation for ops on registers, masks and scalars.

An op that cannot be followed exactly leaves too few bytes undefined, never too many.
"""

from typing import Any

from xdsl.dialects import arith
from xdsl.dialects.builtin import VectorType, i1, i8
from xdsl.ir import Operation, OpResult, SSAValue

from pypto_mlir.dialects import check, vf
from pypto_mlir.dialects.base import constant_int, program_uses
from pypto_mlir.dialects.dtypes import scalar_dtype
from pypto_mlir.dialects.rule_table import RuleTable
from pypto_mlir.lowering.abi.checks import Dependence
from pypto_mlir.lowering.checks import findings
from pypto_mlir.lowering.checks.undefined import origins, problems
from pypto_mlir.lowering.checks.undefined.origins import Cause, Grade
from pypto_mlir.lowering.checks.undefined.shadow_memory import any_set, highest
from pypto_mlir.lowering.checks.undefined.shadow_values import (
    SIZE,
    Inputs,
    Rule,
    any_of,
    apply,
    from_mask,
    governed_source,
    merged,
    merged_scalars,
    only_if,
    per_byte,
    per_lane,
    to_mask,
    use_of_lanes,
    worst,
)
from pypto_mlir.lowering.emit.builder import Val, int_type
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, rules, support
from pypto_mlir.lowering.emit.types import register_type
from pypto_mlir.lowering.numerics.bitmasks import MaskWords, any_lane
from pypto_mlir.lowering.vf import rearrange
from pypto_mlir.lowering.vf.gather import gather_lanes
from pypto_mlir.lowering.vf.mask import respace
from pypto_mlir.lowering.vf.reduce import runs_of
from pypto_mlir.lowering.vf.squeeze import squeezed
from pypto_mlir.passes.checks.undefined import is_undefined_on_device, spreads_plainly

SPREADING = RuleTable[Rule]()


class _Derived(dict[Operation, Val]):
    """The shadows of the `check.derive` ops of a function that were lowered with an earlier one."""


@rules.on(check.DeriveOp)
def _derive(cx: FunctionContext, first: check.DeriveOp, _: Any, shadows: list[Val]) -> Val:
    """Lowers a whole run of these ops behind one test of the shadows that enter it."""
    derived, op = cx.extension(_Derived), _subject(first)
    if first in derived:
        return derived[first]
    if scalar_dtype(first.value.type):
        return _derive_scalar(cx, op, shadows)
    if is_undefined_on_device(op):
        return _undefined_on_device(cx, op, shadows[0])
    run: list[Any] = [first]
    while _joins_run(later := run[-1].next_op):
        run.append(later)
    entering = [cx.lowered[s] for derive in run for s in derive.shadows if s.owner not in run]
    leaving = [d for d in run if any(use.operation not in run for use in d.result.uses)]

    def work() -> list[Val]:
        for derive in run:
            cx.lowered[derive.result] = _spread(cx, derive)
        return [cx.lowered[derive.result] for derive in leaving]

    defined = [cx.constant(0)] * len(leaving)
    results = cx.if_(cx.unlikely(any_of(cx, entering)), work, lambda: defined)
    derived.update(dict.fromkeys(run, cx.constant(0)))
    derived.update(zip(leaving, results, strict=True))
    return derived[first]


def _subject(derive: check.DeriveOp) -> Any:
    assert isinstance(derive.value, OpResult)
    return derive.value.op


def _joins_run(op: Operation | None) -> bool:
    if not isinstance(op, check.DeriveOp):
        return False
    return not scalar_dtype(op.value.type) and not is_undefined_on_device(_subject(op))


def _spread(cx: FunctionContext, derive: check.DeriveOp) -> Val:
    op, shadows = _subject(derive), [cx.lowered[shadow] for shadow in derive.shadows]
    rule = None if spreads_plainly(op) else SPREADING.find(type(op))
    if rule is None:
        return merged(cx, shadows)
    reports = isinstance(op, vf.CrossLaneOp | vf.GatherLanesOp)
    here = findings.place(cx, op=derive, name=op.name) if reports else cx.constant(0)
    facts = [int(_may_absorb_by_data(value)) for value in op.operands] if rule is _absorb else []
    return apply(cx, op, rule, shadows, here, list(op.results).index(derive.value), facts)


def _may_absorb_by_data(operand: SSAValue) -> bool:
    """Whether it is a register, but not a constant. The steering analysis follows all others."""
    maker = operand.owner
    is_constant = isinstance(maker, vf.FullOp) and constant_int(maker.src) is not None
    return isinstance(operand.type, vf.RegType) and not is_constant


def _derive_scalar(cx: FunctionContext, op: Operation, shadows: list[Val]) -> Val:
    values = [cx.lowered[operand] for operand in op.operands]
    if op.name == "arith.select":
        chosen = shadows[1] if shadows[1] is shadows[2] else values[0].select(*shadows[1:])
        return merged_scalars(cx, [shadows[0], chosen])
    result = merged_scalars(cx, shadows)
    if type(op) in _ABSORBING:
        for value, shadow in zip(values, shadows, strict=True):
            if (absorbs := value.eq(_ABSORBING[type(op)])).known != 0:
                result = (shadow.eq(0) & absorbs).select(0, result)
    return result


def _undefined_on_device(cx: FunctionContext, op: vf.MoveOp, shadow: Val) -> Val:
    """The shadow of a copy that only the host makes."""
    if op.undefined and op.undefined.data is vf.Undefined.OWN_SCALAR:
        findings.report(cx, problems.OWN_SCALAR, here=findings.place(cx, name=vf.FullOp.name))
        return shadow
    here, is_chosen = findings.place(cx, name=op.name), cx.constant(1, i1)
    # Most such moves turn out to have no inactive lane.
    users = (use.operation for use in program_uses(op.result))
    match [user for user in users if not isinstance(user, check.CheckOp)]:
        case [vf.SelectOp() as user] if user.lhs is not op.result and user.condition in cx.lowered:
            is_chosen = ~MaskWords.of(respace(cx.lowered[user.condition], op.dtype.size)).all()
    return only_if(cx, is_chosen, lambda: _inactive_lanes(cx, here))


@support(*COLD)
def _inactive_lanes(cx: FunctionContext, here: Val) -> Val:
    findings.note_dependence(cx, Dependence.GARBAGE)
    return origins.uniform_ids(cx, origins.blame(cx, problems.MOVED, here))


def _as_lanes(vector: Val, size: int) -> Val:
    return vector.view(int_type(8 * size))


_ABSORBING: dict[type[Operation], int] = {
    **dict.fromkeys((vf.AndOp, vf.MulOp, vf.MulsOp, arith.AndIOp, arith.MuliOp), 0),
    **dict.fromkeys((vf.OrOp, arith.OrIOp), -1),
}
"""The operand that makes the other one irrelevant. Floats have none: garbage may be NaN."""


@SPREADING.on(*_ABSORBING)
def _absorb(inputs: Inputs) -> Val:
    """Defines the lanes with an absorbing operand, or for a bitwise op on registers the bytes."""
    op, is_mask = inputs.op, isinstance(inputs.op.result.type, VectorType)
    size = op.dtype.size if isinstance(op, vf.MulOp | vf.MulsOp) else vf.stored_spacing(op.result)
    lhs, rhs = (_as_lanes(inputs.of(operand), size) for operand in op.operands)
    result = worst(lhs, rhs)
    cx = inputs.cx
    for operand, own, is_data in zip(op.operands, (lhs, rhs), inputs.facts, strict=True):
        value = cx.lowered[operand]
        value = _as_lanes(value, size) if value.lanes and not is_mask else value
        absorbs = own.eq(0) & value.eq(_ABSORBING[type(op)])
        # Other data could only absorb more, unless this has absorbed something.
        has_mattered = is_data.ne(0) & any_lane(absorbs & result.ne(0))
        cx.if_(has_mattered, lambda: findings.note_dependence(cx, Dependence.VALUES))
        result = absorbs.select(0, result)
    return result.view(i8)


@SPREADING.on(vf.XorOp, vf.SubOp)
def _cancel(inputs: Inputs) -> Val | None:
    op = inputs.op
    return None if op.lhs is op.rhs else inputs.of(op.lhs, op.rhs)


@SPREADING.on(vf.ShiftOp)
def _shift(inputs: Inputs) -> Val:
    """Defines a lane that is partly defined, since its undefined half may be shifted out."""
    size = inputs.op.dtype.size
    lanes = per_lane(inputs.of(inputs.op.src), size, wholly=True)
    return worst(per_byte(lanes, size), inputs.of(inputs.op.count))


@SPREADING.on(vf.SelectOp)
def _select(inputs: Inputs) -> Val:
    op, size = inputs.op, inputs.op.mask_spacing
    lhs, rhs = (_as_lanes(inputs.of(operand), size) for operand in (op.lhs, op.rhs))
    chosen = respace(inputs.cx.lowered[op.condition], size).select(lhs, rhs).view(i8)
    return worst(chosen, per_byte(from_mask(inputs.of(op.condition), size), size))


@SPREADING.on("arith.select")
def _select_whole(inputs: Inputs) -> Val:
    condition, lhs, rhs = inputs.op.operands
    choices = (
        _as_lanes(inputs.of(operand), vf.stored_spacing(condition)) for operand in (lhs, rhs)
    )
    return worst(inputs.cx.lowered[condition].select(*choices).view(i8), inputs.of(condition))


@SPREADING.on(vf.CompareOp, vf.MullOp, vf.CarryOp)
def _combine_lanes(inputs: Inputs) -> Val:
    op, size = inputs.op, inputs.op.mask_spacing
    sources = [op.lhs, op.rhs, *([op.carry_in] if isinstance(op, vf.CarryOp) else [])]
    lanes = inputs.governed(per_lane(inputs.of(*sources), size), size)
    is_register = isinstance(op.results[inputs.result].type, vf.RegType)
    return (per_byte if is_register else to_mask)(lanes, size)


def _widened(lanes: Val, size: int, ratio: int, position: int) -> Val:
    return per_byte(lanes.shuffle(range(position, SIZE // size, ratio)), size * ratio)


@SPREADING.on(vf.ExpSubOp)
def _exp_sub(inputs: Inputs) -> Val:
    op, size = inputs.op, inputs.op.dtype.size
    ratio = op.result.type.dtype.size // size
    lanes = inputs.governed(per_lane(inputs.of(op.lhs, op.rhs), size), size)
    return _widened(lanes, size, ratio, int(ratio > 1 and op.layout.data is vf.CastLayout.ONE))


@SPREADING.on(vf.ConvertingOp)
def _convert(inputs: Inputs) -> Val:
    op, size = inputs.op, inputs.op.dtype.size
    sources = [operand for operand in op.operands if operand is not op.mask]
    # Narrowing an integer may drop its undefined bytes.
    lanes = per_lane(inputs.of(*sources), size, wholly=op.dtype.is_int())
    lanes = inputs.governed(lanes, size)
    if op.dtype.width <= op.target.width:
        return _widened(lanes, size, op.ratio, op.position)
    narrow = op.target.size
    lanes = per_lane(lanes, narrow * op.ratio // size, wholly=True)  # 4-bit results share a byte.
    values = _as_lanes(per_byte(lanes, narrow), narrow).resize(8 * narrow * op.ratio)
    return (values << (8 * narrow * op.position)).view(i8)


# Moving lanes about


@SPREADING.on(vf.FullOp, vf.WeaveOp, vf.PackOp)
def _same_op(inputs: Inputs) -> Val:
    """Moves the ids as the op moves the bytes."""
    cx, op = inputs.cx, inputs.op
    for operand in op.operands:
        cx.lowered[operand] = inputs.of(operand).bitcast(register_type(vf.dtype_of(operand)))
    cx.lower_op(op)
    return cx.lowered[op.results[inputs.result]].view(i8)


@SPREADING.on(vf.UnpackOp)
def _unpack(inputs: Inputs) -> Val:
    op, size = inputs.op, inputs.op.dtype.size
    half = rearrange.half(_as_lanes(inputs.of(op.src), size), op.part)
    return half.resize(16 * size).view(i8)


@SPREADING.on(vf.GatherLanesOp)
def _gather_lanes(inputs: Inputs) -> Val:
    """Poisons the lanes with an undefined index. The op has no mask, so they may yet be dropped."""
    cx, op, size = inputs.cx, inputs.op, inputs.op.dtype.size
    indices = per_lane(inputs.of(op.index), size)
    poisoned = _poisoned(inputs, problems.LANES_PICKED, indices, indices)
    picked = gather_lanes(cx, op, _as_lanes(inputs.of(op.src), size), cx.lowered[op.index])
    return worst(picked.view(i8), per_byte(poisoned, size))


@SPREADING.on(vf.RespaceOp)
def _respace(inputs: Inputs) -> Val:
    spacing = vf.stored_spacing(inputs.op.result)
    return to_mask(from_mask(inputs.of(inputs.op.src), spacing), spacing)


@SPREADING.on(vf.MaskWeaveOp)
def _weave_masks(inputs: Inputs) -> Val:
    op = inputs.op
    lhs, rhs = (_as_lanes(inputs.of(mask), op.width.data // 8) for mask in (op.lhs, op.rhs))
    return rearrange.weave(op, lhs, rhs)[inputs.result].view(i8)


@SPREADING.on(vf.MaskPackOp)
def _pack_mask(inputs: Inputs) -> Val:
    return rearrange.as_half(from_mask(inputs.of(inputs.op.src), 2), inputs.op.part)


@SPREADING.on(vf.MaskUnpackOp)
def _unpack_mask(inputs: Inputs) -> Val:
    return to_mask(rearrange.half(inputs.of(inputs.op.src), inputs.op.part), 2)


@SPREADING.on(vf.MaskGenWithRegTensorOp)
def _mask_from_bits(inputs: Inputs) -> Val:
    op = inputs.op
    start = op.offset.data * SIZE // op.dtype.width
    return inputs.of(op.src).shuffle([start + bit // op.dtype.width for bit in range(SIZE)])


@SPREADING.on(vf.SqueezeOp)
def _squeeze(inputs: Inputs) -> Val:
    cx, op = inputs.cx, inputs.op
    vector = _as_lanes(governed_source(inputs, op.src), op.mask_spacing)
    if op.mask is not None:
        vector = squeezed(cx, vector, MaskWords.of(cx.lowered[op.mask]))
    return vector.view(i8)


@SPREADING.on(vf.UnsqueezeOp)
def _unsqueeze(inputs: Inputs) -> Val:
    size = inputs.op.mask_spacing
    seen = use_of_lanes(inputs.here, from_mask(inputs.of(inputs.op.src), size))
    is_later = inputs.cx.table(range(SIZE // size), 16) > inputs.cx.index(seen.start).resize(16)
    return per_byte(is_later.select(seen.origin.splat(SIZE // size), 0), size)


# Reductions


def _poisoned(
    inputs: Inputs, cause: Cause, lanes: Val, results: Val, is_suspect: Val | None = None
) -> Val:
    cx, use = inputs.cx, use_of_lanes(inputs.here, lanes)
    is_suspect = cx.constant(0, i1) if is_suspect is None else is_suspect
    origin = origins.poison(cx, is_suspect, *use, *origins.cause_arguments(cx, cause))
    return origins.poisoned(results, origin)


@SPREADING.on(vf.CrossLaneOp)
def _reduce(inputs: Inputs) -> Val:
    """Garbage among real data is suspect. A result of nothing else is often made and dropped."""
    cx, op = inputs.cx, inputs.op
    lanes, runs, size = inputs.active(op.src), runs_of(op), op.result.type.dtype.size
    assert lanes.lanes
    if runs > 1:
        results, is_mixed = per_lane(lanes, lanes.lanes // runs), None
    else:
        is_real = lanes.compare("ult", Grade.SKIPPED.value.start)
        if op.mask is not None:
            is_real &= respace(cx.lowered[op.mask], op.mask_spacing)
        runs = 1 if isinstance(op, vf.ReduceSumOp) else 2  # An extreme comes with its lane number.
        results, is_mixed = highest(lanes).splat(runs), any_set(is_real)
    results = _poisoned(inputs, problems.LANES_REDUCED, lanes, results, is_mixed)
    return per_byte(results.shuffle([min(lane, runs) for lane in range(SIZE // size)], 0), size)
