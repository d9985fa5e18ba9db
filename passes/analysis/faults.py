"""Sufficient conditions under which an op cannot fault, for passes that move a write above it."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import MemoryEffectKind, is_speculatable

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.effects import (
    SPECIAL_REGISTERS,
    SYNCHRONIZATION,
    TENSOR_DESCRIPTORS,
    TILE_DESCRIPTORS,
    VARIABLES,
    effects_of,
)
from pypto_mlir.passes.rewriting import rebuild

_VEC_BYTES = pl.SPACES[pl.MemorySpace.Vec].capacity
_FARTHEST_SET = 64
"""The ops searched for the set that a wait takes."""


class Guard(NamedTuple):
    """A run-time condition: a comparison, or that a tile's valid shape fits its declared one."""

    value: SSAValue
    predicate: str = ""
    limit: int = 0

    def emit(self, builder: Builder) -> SSAValue:
        if not isinstance(self.value.type, pl.TileType):
            limit = builder.constant(self.limit, self.value.type)
            return builder.compare(self.predicate, self.value, limit)
        rows, columns = (
            builder.compare(
                "sle",
                builder.value(pl.ValidShapeOp, self.value, axis=axis, to=limit.type),
                limit,
            )
            for axis, limit in enumerate(map(builder.constant, self.value.type.shape))
        )
        return builder.arith(arith.AndIOp, rows, columns)


_CORE_STATE = (TILE_DESCRIPTORS, VARIABLES, SPECIAL_REGISTERS, SYNCHRONIZATION)


def only_changes_core_state(op: Operation) -> bool:
    """Whether `op` cannot fault, touches no data, and leaves the strides of tensors alone."""
    return not op.regions and all(
        effect.resource in _CORE_STATE
        or (effect.resource == TENSOR_DESCRIPTORS and effect.kind is not MemoryEffectKind.WRITE)
        for effect in effects_of(op)
    )


def guards_of(op: Operation) -> list[Guard] | None:
    """What must hold for `op` not to fault, or None if no simple condition ensures that."""
    if only_changes_core_state(op):
        return []
    if isinstance(op, pl.CheckedBinaryOp):
        return [_guard_of_scalar(op)]
    if isinstance(op, pl.SyncDstOp):
        return [] if _follows_its_set(op) else None
    if isinstance(op, pl.SyncSrcOp | pl.MutexOp):
        count = pl.MUTEX_COUNT if isinstance(op, pl.MutexOp) else pl.FLAG_COUNT
        is_valid = constant_int(op.operands[0]) in range(count)
        return [] if is_valid else [Guard(op.operands[0], "ult", count)]
    if isinstance(op, pl.ElementwiseOp | pl.ReductionOp | pl.StoreOp | pl.StoreTileOp):
        tiles = [value for value in op.operands if isinstance(value.type, pl.TileType)]
        # An op applies one tile's valid shape to all of them.
        rows, columns = (max(pl.tile_type_of(t).shape[axis] for t in tiles) for axis in (0, 1))
        fits = all(_has_room(tile, rows, columns) for tile in tiles)
        return [Guard(tile) for tile in tiles] if fits else None
    return None


def _guard_of_scalar(op: pl.CheckedBinaryOp) -> Guard:
    if isinstance(op, pl.FloorDivOp | pl.ModOp):
        return Guard(op.rhs, "ne", 0)
    if isinstance(op, pl.PowOp):
        return Guard(op.rhs, "sge", 0)
    return Guard(op.rhs, "ult", op.dtype_of(op.result).width)


def can_hoist(op: Operation) -> bool:
    """Whether `op` only computes scalars or references, so that `hoist` can move it."""
    return isinstance(op, pl.ScalarOp) or (is_speculatable(op) and not op.regions)


def hoist(op: Operation, before: Operation) -> Sequence[SSAValue]:
    """Moves an op up. A scalar op that may fault is copied, and still faults where it is."""
    if not isinstance(op, pl.CheckedBinaryOp) or is_speculatable(op):
        op.detach()
        Rewriter.insert_op(op, InsertPoint.before(before))
        return op.results
    builder = Builder(InsertPoint.before(before), op.location)
    is_valid = _guard_of_scalar(op).emit(builder)
    safe = builder.select(is_valid, op.rhs, builder.constant(1, op.rhs.type))
    results = rebuild(op, builder, rhs=safe)
    op.result.replace_all_uses_with(results[0])
    return results


def _highest_address(tile: SSAValue) -> int | None:
    maker = tile.owner
    if isinstance(maker, pl.GroupAccessOp | pl.SlotOp):
        maker = maker.group.owner
    if isinstance(maker, pl.MakeTileGroupOp):
        return max(address.data for address in maker.addrs)
    return maker.addr.data if isinstance(maker, pl.MakeTileOp) else None


def _has_room(tile: SSAValue, rows: int, columns: int) -> bool:
    spec, address = pl.tile_type_of(tile).data, _highest_address(tile)
    if address is None or spec.effective_layout not in (pl.TensorLayout.ND, pl.TensorLayout.DN):
        return False
    last = (rows - 1) * spec.strides[0] + (columns - 1) * spec.strides[1]
    return address + (last + 1) * spec.dtype.size <= _VEC_BYTES


def _follows_its_set(wait: pl.SyncDstOp) -> bool:
    """Whether the latest flag op between the same two pipes sets the flag that `wait` takes."""
    op = wait.prev_op
    for _ in range(_FARTHEST_SET):
        if op is None or op.regions:
            break
        if isinstance(op, pl.FlagOp) and op.properties == wait.properties:
            if _is_same_value(op.event_id, wait.event_id):
                return isinstance(op, pl.SyncSrcOp)
            if isinstance(op, pl.SyncDstOp):
                break
        op = op.prev_op
    return False


def _is_same_value(first: SSAValue, second: SSAValue, depth: int = 4) -> bool:
    """Whether they are one value, or the same short expression written twice."""
    if first is second:
        return True
    one, other = first.owner, second.owner
    return (
        depth > 0
        and isinstance(one, Operation)
        and isinstance(other, Operation)
        and can_hoist(one)
        and len(one.results) == 1
        and (one.name, one.properties, first.type) == (other.name, other.properties, second.type)
        and all(
            _is_same_value(*pair, depth - 1)
            for pair in zip(one.operands, other.operands, strict=True)
        )
    )
