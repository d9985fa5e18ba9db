"""Demanded lanes: those of a register that matter. Kernels compute garbage in the others."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from xdsl.dialects import arith
from xdsl.dialects.builtin import i32
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import check, pl, vf
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.effects import ON_CHIP_MEMORY, SYNCHRONIZATION, values_written

_READ_ONLY_ACTIVE_LANES = (
    *(vf.LanewiseOp, vf.CompareOp, vf.ConvertingOp, vf.ExpSubOp, vf.MullOp, vf.CrossLaneOp),
    *(vf.SqueezeOp, vf.HistogramsOp, vf.IndexedOp, vf.StoreBlocksOp, vf.StoreAlignOp),
)
_MOST_USES = 64
"""The most uses, direct or not, that are followed. Beyond it, all lanes are taken to matter."""

_Need: TypeAlias = SSAValue | vf.MaskPattern
"""Some lanes: a mask, a count or a pattern."""


def _uncast(mask: SSAValue) -> SSAValue:
    return _uncast(mask.owner.src) if isinstance(mask.owner, vf.MaskCastOp) else mask


def is_all_true(mask: SSAValue | None, spacing: int) -> bool:
    bits = None if mask is None else vf.known_bits(mask)
    lanes = range(0, vf.REGISTER_BYTES, spacing)
    return mask is None or (bits is not None and bits.issuperset(lanes))


def _needs(registers: Sequence[SSAValue], spacing: int) -> list[_Need]:
    """Sets of lanes outside which none has any effect. Empty if the uses do not show that."""
    needs: dict[_Need, None] = {}
    uses = [(value, use.operation) for value in registers for use in value.uses]
    for value, user in uses:  # The list grows.
        if isinstance(user, check.CheckOp):
            continue
        if (need := _need_of(user, value, spacing)) is not None:
            needs[need] = None
        elif _keeps_lanes(user, value, spacing) and len(uses) < _MOST_USES:
            onward = [(result, use.operation) for result in user.results for use in result.uses]
            uses += [pair for pair in onward if pair not in uses]
        else:
            return []
    return list(needs)


def _need_of(user: Any, value: SSAValue, spacing: int) -> _Need | None:
    """The only lanes of `value` that `user` reads, if they are not all."""
    size = vf.dtype_of(value).size
    if isinstance(user, vf.StoreUnalignOp):
        return user.count if size == spacing else None
    if not isinstance(user, vf.RegisterOp) or not size <= user.mask_spacing <= spacing:
        return None
    if getattr(user, "merge", None) is value:
        return None
    if isinstance(user, vf.FullOp):
        return vf.MaskPattern.VL1 if user.pos.data is vf.DuplicatePos.LOWEST else None
    if isinstance(user, vf.StoreAlignOp) and user.dist.data.family == "FIRST_ELEMENT":
        return vf.MaskPattern.VL1
    if isinstance(user, vf.SelectOp):
        mask = None if user.rhs is value else user.condition
    elif isinstance(user, vf.HistogramsOp) and user.acc is value:
        mask = None
    else:
        mask = user.predicate if isinstance(user, _READ_ONLY_ACTIVE_LANES) else None
    if mask is None or is_all_true(mask, spacing) or not isinstance(mask.type, vf.MaskType):
        return None
    return _uncast(mask) if isinstance(_uncast(mask).type, vf.MaskType) else mask


def _keeps_lanes(user: Operation, value: SSAValue, spacing: int) -> bool:
    """Whether what starts each `spacing` bytes of `value` reaches only that place of the result."""
    if isinstance(user, vf.BitCastOp):
        return vf.dtype_of(value).size <= vf.dtype_of(user.result).size <= spacing
    if isinstance(user, vf.ConvertingOp | vf.ExpSubOp):
        is_in_place = user.layout.data is vf.CastLayout.ZERO and user.dtype.width >= 8
        result = vf.dtype_of(user.result)
        return is_in_place and result.width >= 8 and result.size <= spacing
    return isinstance(user, vf.LanewiseOp | vf.SelectOp) and not isinstance(user, vf.FullOp)


def after_demand(op: Operation, spacing: int) -> tuple[Builder, SSAValue | None]:
    """A builder after `op`, and the mask of the lanes of its results that matter, if one is known.

    Each lane is `spacing` bytes wide, and only its first element holds data. The builder is further
    on if the mask is made later, but never past a store or a barrier.
    """
    needs, last = _needs(op.results, spacing), op
    later: set[Any] = {
        need.owner
        for need in needs
        if isinstance(need, SSAValue) and not _is_defined_before(need, op)
    }
    while later and last.next_op and not _orders_memory(last.next_op):
        last = last.next_op
        later.discard(last)
    if later or not needs:
        return Builder(InsertPoint.after(op), op.location), None
    builder, type_ = Builder(InsertPoint.after(last), op.location), vf.mask_type(spacing)
    mask, *others = [_as_mask(builder, need, type_) for need in needs]
    for other in others:
        everything = _as_mask(builder, vf.MaskPattern.ALL, type_)
        mask = builder.value(vf.MaskOrOp, mask, other, everything, to=type_)
    return builder, mask


def _as_mask(builder: Builder, need: _Need, type_: vf.MaskType) -> SSAValue:
    if isinstance(need, vf.MaskPattern):
        return builder.value(vf.CreateMaskOp, pattern=need, to=type_)
    if isinstance(need.type, vf.MaskType):
        return need if need.type == type_ else builder.value(vf.MaskCastOp, need, to=type_)
    count = builder.arith(arith.MinSIOp, need, builder.constant(vf.REGISTER_BYTES))
    count = builder.arith(arith.MaxSIOp, count, builder.constant(0))
    return builder.value(vf.UpdateMaskOp, builder.value(pl.ConvertOp, count, to=i32), to=type_)


def _is_defined_before(value: SSAValue, op: Operation) -> bool:
    maker = value.owner
    if isinstance(maker, Block):
        return maker.find_ancestor_op_in_block(op) is not None
    holder = maker.parent and maker.parent.find_ancestor_op_in_block(op)
    return holder is not None and maker.is_before_in_block(holder)


def _orders_memory(op: Operation) -> bool:
    """Whether a load that is logged after `op` may have a different verdict from one before it."""
    if op.regions:
        return True
    return bool(values_written(op, ON_CHIP_MEMORY) or values_written(op, SYNCHRONIZATION))
