"""Findings that name the first of a warp's lanes which is at fault."""

from pypto_mlir.lowering.abi.findings import Problem, thread_id
from pypto_mlir.lowering.checks.findings import capacity_for, number_of, record
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.lowering.simt.context import WarpContext
from pypto_mlir.lowering.simt.values import as_vector, ballot, first_lane, lane_of, unsplat


def first_of_block(cx: WarpContext) -> Val:
    """The `thread_id` of the running block's first thread."""
    return thread_id(cx.threads.index.load(), 0)


def first_of_warp(cx: WarpContext) -> Val:
    """The `thread_id` of the running warp's first thread."""
    return first_of_block(cx) + cx.thread(cx.constant(0))


def lanes_reading_outside(present: Val, active: Val, sources: Val) -> Val:
    """The mask of the active lanes whose source in a shuffle is not among those `present`."""
    return ballot((as_vector(present).lshr(sources) & 1).eq(0)) & active


def report_lanes(cx: WarpContext, problem: Problem, here: Val, faulty: Val, *values: Val) -> None:
    """Reports the first lane of a mask, if any. `{0}` is its thread, and its `values` follow."""

    def complain() -> None:
        numbers = capacity_for(problem), number_of(cx, problem)
        _report_lanes(cx, *numbers, here, first_of_warp(cx), faulty, *map(unsplat, values))

    cx.if_(cx.unlikely(faulty.ne(0)), complain)


@support(*COLD)
def _report_lanes(cx: FunctionContext, capacity: Val, problem: Val, here: Val, *rest: Val) -> None:
    first, faulty, *values = rest
    lane = first_lane(faulty)
    own = [lane_of(value, lane).resize(64, signed=True) for value in values]
    record(cx, capacity, problem, here, 0, (0, 0), [first + lane, *own])
