"""Demanded lanes: those of a register that matter. Kernels compute garbage in the others."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import i32
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.traits import IsTerminator, Pure

from pypto_mlir.dialects import check, pl, vf
from pypto_mlir.dialects.base import ancestors, program_uses
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.effects import ON_CHIP_MEMORY, SYNCHRONIZATION, values_read, values_written
from pypto_mlir.passes.analysis.flow import Channel, channels

_READ_ONLY_ACTIVE_LANES = (
    *(vf.LanewiseOp, vf.CompareOp, vf.ConvertingOp, vf.ExpSubOp, vf.MullOp, vf.CrossLaneOp),
    *(vf.SqueezeOp, vf.HistogramsOp, vf.IndexedOp, vf.StoreBlocksOp, vf.StoreAlignOp),
)
_INVERSES: dict[type[Operation], type[vf.MaskShuffleOp]] = {
    vf.InterleaveOp: vf.MaskDeInterleaveOp,
    vf.DeInterleaveOp: vf.MaskInterleaveOp,
    vf.PackOp: vf.MaskUnpackOp,
    vf.UnpackOp: vf.MaskPackOp,
}
"""For each shuffle of registers, that of masks which leads from its results to its sources."""
_CONSECUTIVE_LOADS = (vf.LoadAlignOp, vf.LoadPairOp, vf.LoadUnalignOp)
_MOST_USES = 64
"""The most uses, direct or not, that are followed. Beyond it, all lanes are taken to matter."""
_MOST_COMBINED = 18
"""The most operands along a chain of ops that is followed to a reduction."""
_MOST_COPIES = 6
"""The longest chain of ops that is copied to have a later mask at the load."""


class _Shuffled(NamedTuple):
    """The lanes that a shuffle takes from one operand, given those of its results."""

    op: Operation
    operand: int
    results: tuple[tuple["_Need", ...], ...]


class _Inactive(NamedTuple):
    """The lanes that a mask leaves out, which a select takes from its second source."""

    mask: SSAValue


_Need: TypeAlias = SSAValue | vf.MaskPattern | _Shuffled | _Inactive
"""Some lanes: a mask or its complement, a count, a pattern, or a shuffle of such."""
_ALL: tuple[_Need, ...] = (vf.MaskPattern.ALL,)


def _uncast(mask: SSAValue) -> SSAValue:
    return _uncast(mask.owner.src) if isinstance(mask.owner, vf.MaskCastOp) else mask


def is_all_true(mask: SSAValue | None, spacing: int) -> bool:
    bits = None if mask is None else vf.known_bits(mask)
    lanes = range(0, vf.REGISTER_BYTES, spacing)
    return mask is None or (bits is not None and bits.issuperset(lanes))


def _channel_from(user: Operation, index: int) -> Channel | None:
    """The channel to which an operand hands its value, if that is what it does."""
    holder: Any = user.parent_op() if user.has_trait(IsTerminator) else user
    return next((found for found in channels(holder) if (user, index) in found.senders), None)


class _Demand:
    """The search through the uses of one op's results, and then the ops that make its mask.

    A `loop` is the outermost one around the op whose later trips the search has gone into. A mask
    that is made inside it is another one by then.
    """

    def __init__(self, op: Operation, active: SSAValue | None) -> None:
        self.op, self.budget = op, _MOST_USES
        self.active = active and _uncast(active)
        """The op's own mask. A user under the same one rules out no further lanes."""
        self.loops = [
            outer for outer in ancestors(op) if isinstance(outer, scf.ForOp | scf.WhileOp)
        ]
        self.last = op
        """The op after which the mask can be made."""
        self.copies: dict[SSAValue, SSAValue] = {}

    def needs(
        self, registers: Sequence[SSAValue], spacing: int, loop: Operation | None = None
    ) -> tuple[_Need, ...]:
        """Sets of lanes outside which none has any effect."""
        needs: dict[_Need, None] = {}
        reached = [(value, loop) for value in registers]
        for value, loop in reached:  # The list grows.
            for use in program_uses(value):
                if isinstance(user := use.operation, check.CheckOp | vf.DumpOp):
                    continue
                self.budget -= 1
                need = _need_of(user, value, spacing)
                if isinstance(self.op, _CONSECUTIVE_LOADS):
                    need = _for_any_data(need)
                if self.budget < 0:
                    return _ALL
                onward = self._onward(user, use.index, spacing, loop)
                is_news = need is not None and not (onward and need is self.active)
                if need is not None and is_news and self._can_make(need, loop):
                    needs[need] = None
                elif onward:
                    reached += [pair for pair in onward if pair not in reached]
                elif shuffled := self._shuffled(user, use.index, spacing, loop):
                    needs[shuffled] = None
                else:
                    return _ALL
        return tuple(needs)

    def _can_make(self, need: _Need, loop: Operation | None) -> bool:
        value = need.mask if isinstance(need, _Inactive) else need
        return not isinstance(value, SSAValue) or self._has(value, loop)

    def _onward(
        self, user: Operation, index: int, spacing: int, loop: Operation | None
    ) -> list[tuple[SSAValue, Operation | None]]:
        """The registers that get an operand's lanes, each in its place."""
        if channel := _channel_from(user, index):
            left = user.parent_op() if user.has_trait(IsTerminator) else None
            loop = next((outer for outer in self.loops[::-1] if outer in (left, loop)), None)
            return [(value, loop) for value in channel.receivers]
        keeps = _keeps_lanes(user, user.operands[index], spacing)
        return [(value, loop) for value in user.results] if keeps else []

    def _shuffled(
        self, user: Operation, index: int, spacing: int, loop: Operation | None
    ) -> _Shuffled | None:
        if not isinstance(user, vf.WeaveOp | vf.ResizeOp) or user.dtype.size != spacing:
            return None
        if isinstance(user, vf.WeaveOp) and spacing > 4:
            return None
        results = tuple(self.needs([r], vf.dtype_of(r).size, loop) for r in user.results)
        is_whole = not isinstance(user, vf.UnpackOp) and all(found == _ALL for found in results)
        return None if is_whole else _Shuffled(user, index, results)

    def _has(self, value: SSAValue, loop: Operation | None, depth: int = _MOST_COPIES) -> bool:
        """Whether a value can be had at the op, or soon after it, or computed again there."""
        maker: Any = value.owner
        if _is_defined_before(value, self.op):
            if loop is None or not loop.is_ancestor(maker):
                return True
        elif loop is None and maker in (following := list(self._following())):
            if self.last is self.op or following.index(maker) > following.index(self.last):
                self.last = maker
            return True
        is_pure = isinstance(maker, Operation) and maker.has_trait(Pure) and not maker.regions
        if not (is_pure and depth) or any(isinstance(t, vf.RegType) for t in maker.operand_types):
            return False
        return all(self._has(operand, loop, depth - 1) for operand in maker.operands)

    def _following(self) -> Iterator[Operation]:
        """The ops after the op, up to a store or a barrier."""
        op = self.op.next_op
        while op and not _orders_memory(op):
            yield op
            op = op.next_op

    def mask(self, builder: Builder, needs: Sequence[_Need], spacing: int) -> SSAValue:
        type_ = vf.mask_type(spacing)
        mask, *others = [
            self._mask(builder, need, spacing) for need in needs or [vf.MaskPattern.ALLF]
        ]
        for other in others:
            everything = self._mask(builder, vf.MaskPattern.ALL, spacing)
            mask = builder.value(vf.MaskOrOp, mask, other, everything, to=type_)
        return mask

    def _mask(self, builder: Builder, need: _Need, spacing: int) -> SSAValue:
        type_ = vf.mask_type(spacing)
        if isinstance(need, vf.MaskPattern):
            return builder.value(vf.CreateMaskOp, pattern=need, to=type_)
        if isinstance(need, _Inactive):
            operands = (self._mask(builder, n, spacing) for n in (need.mask, vf.MaskPattern.ALL))
            return builder.value(vf.MaskNotOp, *operands, to=type_)
        if isinstance(need, _Shuffled):
            pairs = zip(need.results, need.op.results, strict=True)
            masks = [self.mask(builder, needs, vf.dtype_of(result).size) for needs, result in pairs]
            inverse = _INVERSES[type(need.op)]
            if isinstance(need.op, vf.ResizeOp):
                return builder.value(inverse, *masks, part=need.op.part, to=type_)
            return builder.op(inverse, *masks, width=8 * spacing, to=[type_] * 2).results[
                need.operand
            ]
        need = self._at_hand(builder, need)
        if isinstance(need.type, vf.MaskType):
            return need if need.type == type_ else builder.value(vf.MaskCastOp, need, to=type_)
        count = builder.arith(arith.MinSIOp, need, builder.constant(vf.REGISTER_BYTES))
        count = builder.arith(arith.MaxSIOp, count, builder.constant(0))
        return builder.value(vf.UpdateMaskOp, builder.value(pl.ConvertOp, count, to=i32), to=type_)

    def _at_hand(self, builder: Builder, value: Any) -> SSAValue:
        """The value itself, or a copy if it is not defined yet."""
        if value.owner is self.last or _is_defined_before(value, self.last):
            return value
        if value not in self.copies:
            operands = {
                operand: self._at_hand(builder, operand) for operand in value.owner.operands
            }
            self.copies[value] = builder.insert(value.owner.clone(operands)).results[value.index]
        return self.copies[value]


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
        mask = None if user.lhs is user.rhs else user.condition
    elif isinstance(user, vf.HistogramsOp) and user.acc is value:
        mask = None
    else:
        mask = user.predicate if isinstance(user, _READ_ONLY_ACTIVE_LANES) else None
    if mask is None or is_all_true(mask, spacing) or not isinstance(mask.type, vf.MaskType):
        return None
    mask = _uncast(mask) if isinstance(_uncast(mask).type, vf.MaskType) else mask
    return _Inactive(mask) if isinstance(user, vf.SelectOp) and user.rhs is value else mask


def _for_any_data(need: _Need | None) -> _Need | None:
    """Lanes that hold those of `need` whatever a compare finds in memory.

    If the log of a load followed such a compare, no repeat on other data could skip the checks.
    """
    mask = need.mask if isinstance(need, _Inactive) else need
    if not isinstance(mask, SSAValue) or not _compares_memory(mask):
        return need
    bound = mask.owner.predicate if mask is need and isinstance(mask.owner, vf.CompareOp) else None
    return _for_any_data(bound and _uncast(bound))


def _compares_memory(mask: SSAValue) -> bool:
    pending, seen = [(mask, False)], set[SSAValue]()
    while pending:
        value, is_compared = pending.pop()
        if value not in seen and isinstance(maker := value.owner, vf.RegisterOp):
            seen.add(value)
            if is_compared and values_read(maker, ON_CHIP_MEMORY):
                return True
            is_compared = is_compared or isinstance(maker, vf.CompareOp)
            pending += ((operand, is_compared) for operand in maker.operands)
    return False


def _keeps_lanes(user: Operation, value: SSAValue, spacing: int) -> bool:
    """Whether what starts each `spacing` bytes of `value` reaches only that place of the result."""
    if isinstance(user, vf.BitCastOp):
        return vf.dtype_of(value).size <= vf.dtype_of(user.result).size <= spacing
    if isinstance(user, vf.ConvertingOp | vf.ExpSubOp):
        is_in_place = user.layout.data is vf.CastLayout.ZERO and user.dtype.width >= 8
        result = vf.dtype_of(user.result)
        return is_in_place and result.width >= 8 and result.size <= spacing
    return isinstance(user, vf.LanewiseOp | vf.SelectOp) and not isinstance(user, vf.FullOp)


def after_demand(
    op: Operation, spacing: int, active: SSAValue | None = None
) -> tuple[Builder, SSAValue | None]:
    """A builder after `op`, and the mask of the lanes of its results that matter, if one is known.

    Each lane is `spacing` bytes wide, and only its first element holds data. The builder is further
    on if the mask is made later, but never past a store or a barrier. Only `active` lanes count.
    """
    active = None if is_all_true(active, spacing) else active
    demand = _Demand(op, active)
    needs = demand.needs(op.results, spacing)
    if needs in ((), _ALL):
        return Builder(InsertPoint.after(op), op.location), active
    builder = Builder(InsertPoint.after(demand.last), op.location)
    used = demand.mask(builder, needs, spacing)
    if active is None or used is active:
        return builder, used
    return builder, builder.value(vf.MaskAndOp, used, active, used, to=used.type)


def is_reduced(load: Operation, mask: SSAValue | None, spacing: int) -> bool:
    """Whether every lane of a load that `mask` has is sure to reach a reduction of a register."""
    if mask is not None and not isinstance(mask.owner, vf.UpdateMaskOp):
        return False

    def reads_all(user: Any) -> bool:
        own = user.predicate
        return user.mask_spacing == spacing and (own is mask or is_all_true(own, spacing))

    def reaches(value: SSAValue, block: Block | None, taken: tuple[SSAValue, ...]) -> bool:
        """`taken` are the registers that the chain has combined with the lanes."""
        for use in value.uses:
            user: Any = use.operation
            if user.parent is not block or len(taken) > _MOST_COMBINED:
                continue
            if isinstance(user, vf.ReduceOp) and not user.datablock and reads_all(user):
                return True
            loop = user.parent_op()
            if isinstance(user, scf.YieldOp) and isinstance(loop, scf.ForOp):
                accumulates = loop.body.block.args[use.index + 1] in taken
                if accumulates and reaches(loop.results[use.index], loop.parent, taken):
                    return True
            elif _passes_values(user) and reads_all(user):
                combined = (*taken, *user.operands)
                if reaches(user.results[0], block, combined):
                    return True
        return False

    return any(reaches(value, load.parent, ()) for value in load.results)


def _passes_values(op: Operation) -> bool:
    """Whether an op lets each active lane of its sources through. AND or times 0 would not."""
    if isinstance(op, vf.MulOp | vf.BitwiseOp | vf.FullOp) or getattr(op, "merge", None):
        return isinstance(op, vf.MulOp) and op.dtype.is_float()
    return isinstance(op, vf.LanewiseOp | vf.ExpSubOp)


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
