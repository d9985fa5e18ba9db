"""Cooperative groups inside a warp, each as the mask of its members."""

from typing import Any

from pypto_mlir.dialects import simt
from pypto_mlir.dialects.simt import Relation, ShuffleKind
from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules, support
from pypto_mlir.lowering.simt.context import WarpContext
from pypto_mlir.lowering.simt.positions import lane_masks
from pypto_mlir.lowering.simt.scalars import floor_divide
from pypto_mlir.lowering.simt.values import as_vector, ballot, lane_numbers, unsplat
from pypto_mlir.lowering.simt.warp import from_sources, permute


def _observe(cx: WarpContext, op: simt.GroupOp | simt.SegmentOp) -> None:
    for observer in cx.observers:
        observer.at_group_op(cx, op, cx.active(op))


@rules.on(simt.SegmentOp)
def _segment(cx: WarpContext, op: simt.SegmentOp, size: Val, *_: Any) -> Val:
    _observe(cx, op)
    size = unsplat(size)
    is_valid = (size - 1).compare("ult", WARP_SIZE) & (size & (size - 1)).eq(0)
    size = is_valid.select(size, WARP_SIZE).resize(32)
    return as_vector(size.like(-1).lshr(WARP_SIZE - size)) << (lane_numbers(cx) & -size)


@support("noinline", shared=True)
def _by_rank(cx: FunctionContext, members: Val, votes: Val) -> Val:
    """For each lane, the bits of `votes` that its `members` select, packed together."""

    def take(lane: Val, packed: Val, rank: Val) -> list[Val]:
        is_member = members.lshr(lane.resize(32)) & 1
        vote = is_member & votes.lshr(lane.resize(32))
        return [packed | vote << rank, rank + is_member]

    return cx.for_(0, WARP_SIZE, 1, take, [members.like(0)] * 2, plain=True)[0]


@rules.on(simt.GroupBallotOp)
def _group_ballot(cx: WarpContext, op: simt.GroupBallotOp, members: Val, truth: Val, _: Any) -> Val:
    _observe(cx, op)
    return _by_rank(cx, as_vector(members), ballot(truth) & cx.active(op))


@rules.on(simt.PartitionOp)
def _partition(cx: WarpContext, op: simt.PartitionOp, members: Val, truth: Val, _: Any) -> Val:
    _observe(cx, op)
    votes = ballot(truth) & cx.active(op)
    return as_vector(truth).select(as_vector(votes), cx.existing & ~votes) & members


@support("noinline", shared=True)
def _lane_of_member(cx: FunctionContext, members: Val, control: Val, *, kind: str) -> Val:
    """The lane of the member that each lane's shuffle names, or its own if there is none."""
    own = (members & lane_masks(cx, Relation.LT)).intrinsic("ctpop").resize(64)
    size = members.intrinsic("ctpop").resize(64)
    if ShuffleKind[kind] is ShuffleKind.INDEX:
        rank = control - floor_divide(cx, control, size.smax(1), unsigned=False) * size
    else:  # A control that is negative or huge leads outside the group.
        step = control.intrinsic("umin", WARP_SIZE)
        rank = {"UP": own - step, "DOWN": own + step, "XOR": own ^ step}[kind]
    # A binary search for the lane with as many members below it.
    lane, below = members.like(0), rank.resize(32)
    for half in (16, 8, 4, 2, 1):
        count = (members.lshr(lane) & ((1 << half) - 1)).intrinsic("ctpop")
        is_above = below >= count
        lane, below = is_above.select(lane + half, lane), is_above.select(below - count, below)
    return rank.compare("ult", size).select(lane, lane_numbers(cx))


@rules.on(simt.GroupShuffleOp)
def _group_shuffle(
    cx: WarpContext, op: simt.GroupShuffleOp, members: Val, value: Val, control: Val, _: Any
) -> Val:
    _observe(cx, op)
    sources = _lane_of_member(cx, as_vector(members), as_vector(control), kind=op.kind.data.name)
    return from_sources(cx, op, value, sources, lambda: permute(cx, value, sources))


@rules.on(simt.GroupSyncOp)
def _group_sync(cx: WarpContext, op: simt.GroupSyncOp, *_: Any) -> None:
    _observe(cx, op)
