"""The bounds of threads: each index on its own axis, and tiles below the threads' cache."""

import operator
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from xdsl.dialects.builtin import i1
from xdsl.ir import Block, SSAValue

from pypto_mlir.dialects import check, pl, simt
from pypto_mlir.dialects.base import ancestors
from pypto_mlir.dialects.simt import TILE_LIMIT
from pypto_mlir.dialects.walking import ops_in, ops_of_type
from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks.findings import capacity_for, number_of, place, record, report
from pypto_mlir.lowering.checks.threads.lanes import first_of_warp
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.lowering.instrumentation import Client
from pypto_mlir.lowering.simt.context import WarpContext
from pypto_mlir.lowering.simt.observer import ThreadObserver, WarpAccess
from pypto_mlir.lowering.simt.values import Ramp, ballot, first_lane, lane_numbers, lane_of
from pypto_mlir.passes.analysis.names import declared_name

_MAX_STRIDE = 1 << 32
"""A bound on the strides of ramps, so that none wraps out of an axis and back."""

_PAST_AXIS = Problem(
    "bounds",
    "{0:thread} {here.op} {here.tile} at index {1} on axis {2}, whose extent is {3}",
    "correct the index, or put the access under a test of it; a negative index does not wrap",
)
_PAST_MEMORY = replace(
    _PAST_AXIS,
    message="{0:thread} {here.op} {here.tile} inside its shape, but at element {1} of a memory "
    "that has {3}",
    fix="give the view a shape, strides and a start that fit the memory behind it",
)
_UNDER_CACHE = Problem(
    "bounds",
    f"{{here.tile}} ends at byte {{0}} of Vec memory, but all from {TILE_LIMIT} "
    f"({TILE_LIMIT // 1024} KiB) on belongs to the threads in a kernel that launches any",
    "move the tile down or make it smaller, even if no thread uses it",
)


class _Range(NamedTuple):
    """Each lane's `start + stride * lane` is to lie below `limit`. `start` may be a vector."""

    start: Val
    stride: Val
    limit: Val

    @staticmethod
    def of(index: Val, limit: Val) -> "_Range":
        if isinstance(index, Ramp) and abs(index.stride.known or _MAX_STRIDE) < _MAX_STRIDE:
            return _Range(index.base, index.stride, limit)
        return _Range(index, limit.like(0), limit)

    def is_left(self, cx: FunctionContext, active: Val) -> Val:
        """Whether an active lane is outside. Of a ramp, that is the first or the last."""
        if self.start.lanes:
            return (ballot(self.start.compare("uge", self.limit)) & active).ne(0)
        if self.stride.known == 0:
            return self.start.compare("uge", self.limit)
        above = cx.intrinsic("ctlz", [active, cx.constant(0, i1)], active.type).resize(64)
        first, last = (
            self.start + self.stride * k for k in (first_lane(active), WARP_SIZE - 1 - above)
        )
        return first.intrinsic("umax", last).compare("uge", self.limit)


class _ThreadIndices(Client, ThreadObserver, name=check.ClientName.THREAD_INDICES):
    reports_overruns = True

    def __init__(self) -> None:
        self._views: set[SSAValue] | None = None

    def before_threads(self, cx: FunctionContext, launch: simt.LaunchOp) -> None:
        kernel = next(op for op in ancestors(launch) if isinstance(op, pl.KernelOp))
        for op in ops_in(kernel):
            if isinstance(op, pl.MakeTileOp | pl.MakeTileGroupOp):
                _check_declaration(cx, op)

    def before_element(self, cx: WarpContext, access: WarpAccess) -> None:
        op = access.op
        if self._views is None:
            self._views = _views_in(op)
        extents = (cx.constant(extent or 0) for extent in op.container_type.shape)
        ranges = [_Range.of(*pair) for pair in zip(access.indices, extents, strict=True)]
        rank = len(ranges)
        if op.container in self._views:
            ranges.append(_Range.of(access.offsets, access.capacity))

        def complain() -> None:
            verb = {simt.LoadOp: "reads", simt.StoreOp: "writes"}.get(type(op), "updates")
            here = place(cx, op.container, op=op, name=verb, pipe=pl.PipeType.V)
            fields = (field for each in ranges for field in each)
            _report_range(cx, here, first_of_warp(cx), access.active, rank, *fields)

        tests = [each.is_left(cx, access.active) for each in ranges]
        cx.if_(cx.unlikely(reduce(operator.or_, tests)), complain)


def _check_declaration(cx: FunctionContext, op: pl.MakeTileOp | pl.MakeTileGroupOp) -> None:
    type_ = pl.tile_type_of(op.result)
    end = max(op.addresses) + type_.data.footprint
    if type_.space is pl.MemorySpace.Vec and end > TILE_LIMIT:
        here = place(cx, declared_name(op), op=op, pipe=pl.PipeType.V)
        other = place(cx, note="threads are launched here")
        span = max(max(op.addresses), TILE_LIMIT), end
        report(cx, _UNDER_CACHE, here=here, other=other, span=span, values=[end])


def _views_in(op: simt.AccessOp) -> set[SSAValue]:
    """The parameters in the module around `op` whose shape may reach outside their memory."""
    return {
        parameter
        for launch in ops_of_type(op.get_toplevel_object(), simt.LaunchOp)
        for argument, parameter in zip(
            launch.arguments, launch.function.body.block.args, strict=True
        )
        if not _is_whole(argument)
    }


def _is_whole(container: SSAValue) -> bool:
    owner = container.owner
    if isinstance(owner, pl.GroupAccessOp | pl.SlotOp):
        return isinstance(owner.group.owner, pl.MakeTileGroupOp)
    if isinstance(owner, Block):
        return isinstance(owner.parent_op(), pl.KernelOp)
    return isinstance(owner, pl.MakeTileOp)


@support(*COLD)
def _report_range(
    cx: FunctionContext, here: Val, first: Val, active: Val, rank: Val, *fields: Val
) -> None:
    """Reports the first lane that leaves the first of some `_Range`s that any lane leaves."""
    size = len(_Range._fields)

    def judge(axis: int) -> None:
        start, stride, limit = fields[axis * size : (axis + 1) * size]
        indices = lane_numbers(cx, 64) * stride + start
        faulty = ballot(indices.compare("uge", limit)) & active

        def complain() -> None:
            lane = first_lane(faulty)
            problems = (number_of(cx, problem) for problem in (_PAST_AXIS, _PAST_MEMORY))
            values = [first + lane, lane_of(indices, lane), axis, limit]
            problem = (rank > axis).select(*problems)
            record(cx, capacity_for(_PAST_AXIS), problem, here, 0, (0, 0), values)

        is_last = (axis + 1) * size == len(fields)
        cx.if_(faulty.ne(0), complain, None if is_last else lambda: judge(axis + 1))

    judge(0)
