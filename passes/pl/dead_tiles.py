"""`pl-find-dead-tiles`: the intermediate results of fused loops that need not be stored."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from pypto_mlir.dialects import hints, pl
from pypto_mlir.dialects.effects import TILE_DESCRIPTORS, values_written
from pypto_mlir.dialects.walking import ops_in, ops_of_type
from pypto_mlir.passes.analysis.equality import are_equal
from pypto_mlir.passes.analysis.reach import Reach, overlap

_SEARCH_DISTANCE = 64
"""The ops searched on either side of a loop."""


@dataclass(frozen=True)
class FindDeadTilesPass(ModulePass):
    """Dead store elimination: give `hint.unread` to fused ops whose tile only their loop reads.

    Either no other op can read the tile's bytes, or one of the next ops overwrites the tile first.
    The loop then keeps that result in registers. Run it after `pl-fuse-tile-ops`.
    """

    name = "pl-find-dead-tiles"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in op.ops:
            if isinstance(kernel, pl.KernelOp) and (loops := ops_of_type(kernel, pl.FusedOp)):
                _mark_unread(kernel, loops)


def _mark_unread(kernel: pl.KernelOp, loops: list[pl.FusedOp]) -> None:
    reach = Reach(kernel)
    exposed = {
        part
        for op in _leaves(kernel)
        for tile, parts in reach.reads(op).items()
        if not _is_computed_just_before(reach, op, tile)
        for part in parts
    }
    for loop in loops:
        members: list[Any] = loop.members
        used = [use for op in members for use in reach.reads(op, _ranged_tile(op)).items()]
        used += [
            (op.target, _declared_bytes(reach, op.target)) for op in members if pl.can_fuse(op)
        ]
        for op in members[:-1]:
            tile, declared = op.target, _declared_bytes(reach, op.target)
            # The loop tests only the tiles that it stores for overlap with the others.
            through_others = [part for other, parts in used if other is not tile for part in parts]
            is_result = pl.can_fuse(members[-1]) and members[-1].target is tile
            if not (is_result or overlap(declared, through_others)) and (
                not overlap(declared, exposed) or _is_overwritten(reach, loop, tile, declared)
            ):
                hints.UNREAD.set(op)


def _declared_bytes(reach: Reach, tile: SSAValue) -> list[range]:
    return reach.bytes_of(tile, pl.tile_type_of(tile).shape)


def _ranged_tile(member: Any) -> SSAValue:
    """The tile whose valid shape an op of a fused loop follows."""
    return member.src if isinstance(member, pl.ReductionOp) else member.target


def _leaves(root: Operation) -> list[Operation]:
    return [op for op in ops_in(root) if not op.regions]


def _neighbours(loop: Operation, direction: str) -> Iterator[Operation]:
    """The ops after or before a fused loop in its block, nearest first."""
    parent = loop.parent_op()
    op = parent if isinstance(parent, pl.ComputeIntoOp) else loop
    while (op := getattr(op, direction)) is not None:
        yield op


def _may_reshape(reach: Reach, op: Operation, tile: SSAValue) -> bool:
    written = [] if isinstance(op, pl.GroupAccessOp) else values_written(op, TILE_DESCRIPTORS)
    return any(other is None or reach.may_share_shape(other, tile) for other in written)


def _is_overwritten(reach: Reach, loop: pl.FusedOp, tile: SSAValue, declared: list[range]) -> bool:
    """Whether a later op fills the same valid shape before any reads it."""
    for outer in islice(_neighbours(loop, "next_op"), _SEARCH_DISTANCE):
        is_certain = not outer.regions or isinstance(outer, pl.FusedOp | pl.ComputeIntoOp)
        for op in _leaves(outer):
            read = [part for parts in reach.reads(op, tile).values() for part in parts]
            if overlap(read, declared) or _may_reshape(reach, op, tile):
                return False
            if is_certain and pl.can_fuse(op) and op.target is tile:
                return True
    return False


def _is_computed_just_before(reach: Reach, reader: Any, tile: SSAValue | None) -> bool:
    """Whether all that a fused op reads of a tile was written by an earlier op of its loop."""
    loop = reader.parent_op()
    if tile is None or not isinstance(loop, pl.FusedOp):
        return False
    earlier: list[Any] = loop.members[: loop.members.index(reader)]
    if not any(op.target is tile for op in earlier):
        return False
    if (ranged := _ranged_tile(reader)) is tile:
        return True
    if reach.has_declared_shape(tile):
        pairs = zip(reach.largest_shape(ranged), pl.tile_type_of(tile).shape, strict=True)
        return all(extent <= limit for extent, limit in pairs)
    shapes = [_latest_shape(reach, loop, value) for value in (tile, ranged)]
    return all(shapes) and all(map(are_equal, *shapes))


def _latest_shape(reach: Reach, loop: pl.FusedOp, tile: SSAValue) -> tuple[SSAValue, ...]:
    """The extents that a tile was last given, if that was just before a loop."""
    for op in islice(_neighbours(loop, "prev_op"), _SEARCH_DISTANCE):
        if isinstance(op, pl.SetValidShapeOp) and op.target is tile:
            return tuple(op.shape)
        if _may_reshape(reach, op, tile):
            break
    return ()
