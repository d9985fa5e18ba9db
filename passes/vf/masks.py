"""`vf-legalize-masks`: raw masks to lane booleans, and masking to plain selects."""

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp, VectorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.analysis.flow import Channel, channels
from pypto_mlir.passes.rewriting import Replacement, Rewrites, erase_dead_ops, rebuild

_WIDEST = 8
"""The spacing of the coarsest mask, in bytes."""

_rules = Rewrites()


@dataclass(frozen=True)
class LegalizeMasksPass(ModulePass):
    """Legalise predication: make masks vectors of booleans, and masked ops plain ops and selects.

    A mask whose bits can be set only at multiples of `g` becomes a `vector<(256/g)xi1>`. Lane-wise
    ops lose their mask and gain a `vf.select`, mask logic becomes `arith`, and a cast either
    vanishes or becomes a `vf.respace` where a reader needs other lanes.
    """

    name = "vf-legalize-masks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ops = ops_in(op)
        carried = [
            channel
            for inner in ops
            if not isinstance(inner, pl.CellOp)
            for channel in channels(inner)
            if _is_raw(channel.receivers[0])
        ]
        spacings = _find_spacings(ops, carried)
        _narrow(ops, carried, spacings)
        _rules.apply(op)
        erase_dead_ops(op)


def _is_raw(value: SSAValue) -> bool:
    return isinstance(value.type, vf.MaskType)


_LOGIC_SPACING: dict[type[Operation], Callable[..., int]] = {
    vf.MaskCastOp: lambda src: src,
    vf.MaskAndOp: max,
    vf.MaskOrOp: lambda lhs, rhs, guard: max(min(lhs, rhs), guard),
    vf.MaskXorOp: lambda lhs, rhs, guard: max(min(lhs, rhs), guard),
    vf.MaskSelectOp: lambda lhs, rhs, guard: min(max(lhs, guard), rhs),
    vf.MaskNotOp: lambda src, guard: guard,
}


def _finest(*spacings: int) -> int:
    return min(spacings, default=_WIDEST)


def _find_spacings(ops: list[Operation], carried: list[Channel]) -> dict[SSAValue, int]:
    """For each mask that can be narrowed, the largest distance that divides its bit positions."""
    spacings: dict[SSAValue, int] = {}
    derived = list[tuple[list[SSAValue], list[SSAValue], Callable[..., int]]]()
    for op in ops:
        masks: list[SSAValue] = [result for result in op.results if _is_raw(result)]
        if rule := _LOGIC_SPACING.get(type(op)):
            derived.append((masks, list(op.operands), rule))
        elif isinstance(op, vf.MaskShuffleOp):
            if masks:
                derived.append((masks, list(op.operands), op.spacing_from))
        elif isinstance(op, pl.ZeroOp):
            spacings.update(dict.fromkeys(masks, _WIDEST))
        elif masks and isinstance(op, vf.RegisterOp) and not isinstance(op, vf.RespaceOp):
            spacings.update(dict.fromkeys(masks, op.result_spacing))
    derived += [(channel.receivers, channel.sent, _finest) for channel in carried]
    # Loops make this circular, so assume the best and narrow until nothing changes.
    spacings.update((mask, _WIDEST) for masks, _, _ in derived for mask in masks)
    changed = True
    while changed:
        changed = False
        for masks, sources, rule in derived:
            spacing = rule(*(spacings.get(source, 1) for source in sources))
            changed |= spacing != spacings[masks[0]]
            spacings.update(dict.fromkeys(masks, spacing))
    return spacings


def _narrow(ops: list[Operation], carried: list[Channel], spacings: dict[SSAValue, int]) -> None:
    """Retypes the masks, and gives each reader the lanes that it needs."""
    needed: dict[tuple[Operation, int], Attribute] = {}
    for op in ops:
        for index, operand in enumerate(op.operands):
            if not _is_raw(operand) or isinstance(op, vf.AnyFormOp):
                continue
            if type(op) in _LOGIC_SPACING:
                needed[op, index] = vf.lane_booleans(spacings[op.results[0]])
            elif isinstance(op, vf.RegisterOp):
                needed[op, index] = vf.lane_booleans(op.mask_spacing or 1)
            else:
                needed[op, index] = operand.type
    for channel in carried:
        needed.update(
            dict.fromkeys(channel.senders, vf.lane_booleans(spacings[channel.receivers[0]]))
        )
    for mask, spacing in spacings.items():
        Rewriter.replace_value_with_new_type(mask, vf.lane_booleans(spacing))
    for (op, index), type_ in needed.items():
        if op.operands[index].type != type_:
            op.operands[index] = Builder.before(op).value(
                vf.RespaceOp, op.operands[index], to=type_
            )


@_rules.on(vf.LanewiseOp)
def _make_zeroing_explicit(op: vf.LanewiseOp, builder: Builder) -> Replacement:
    """Rewrites `op(x, mask)` to `select(op(x), zero or the merged register, mask)`."""
    if op.predicate is None and op.old is None:
        return None
    (computed,) = rebuild(op, builder, mask=None, merge=None)
    if op.predicate is None:
        return computed
    inactive = builder.zero(computed.type) if op.old is None else op.old
    return builder.value(vf.SelectOp, computed, inactive, op.predicate, to=computed.type)


@_rules.on(vf.CompareOp)
def _unmask_compare(op: vf.CompareOp, builder: Builder) -> Replacement:
    if op.mask is None:
        return None
    return builder.arith(arith.AndIOp, *rebuild(op, builder, mask=None), op.mask)


@_rules.on(vf.MaskCastOp)
def _drop_cast(op: vf.MaskCastOp, builder: Builder) -> Replacement:
    return op.src


@_rules.on(vf.MaskAndOp, vf.MaskOrOp, vf.MaskXorOp)
def _binary_to_arith(op: vf.MaskBinaryOp, builder: Builder) -> Replacement:
    boolean = {vf.MaskAndOp: arith.AndIOp, vf.MaskOrOp: arith.OrIOp, vf.MaskXorOp: arith.XOrIOp}
    return builder.arith(arith.AndIOp, builder.arith(boolean[type(op)], op.lhs, op.rhs), op.guard)


@_rules.on(vf.MaskNotOp)
def _not_to_arith(op: vf.MaskNotOp, builder: Builder) -> Replacement:
    """Rewrites `~src & guard` to `(src & guard) ^ guard`, which needs no constant."""
    return builder.arith(arith.XOrIOp, builder.arith(arith.AndIOp, op.src, op.guard), op.guard)


@_rules.on(vf.MaskSelectOp)
def _select_to_arith(op: vf.MaskSelectOp, builder: Builder) -> Replacement:
    return builder.select(op.guard, op.lhs, op.rhs)


@_rules.on(vf.RespaceOp)
def _respace_zero(op: vf.RespaceOp, builder: Builder) -> Replacement:
    if isinstance(op.src.owner, pl.ZeroOp) and isinstance(op.result.type, VectorType):
        return builder.zero(op.result.type)
    return None
