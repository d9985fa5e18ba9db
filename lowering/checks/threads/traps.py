"""Range checks of the values with which threads shuffle, make segments and assert."""

from dataclasses import replace

from pypto_mlir.dialects import check, pl, simt
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks.findings import place, report
from pypto_mlir.lowering.checks.threads.lanes import (
    first_of_warp,
    lanes_reading_outside,
    report_lanes,
)
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules, support
from pypto_mlir.lowering.instrumentation import Client
from pypto_mlir.lowering.simt.context import WarpContext
from pypto_mlir.lowering.simt.observer import ThreadObserver
from pypto_mlir.lowering.simt.values import as_vector, ballot, first_lane, lane_of, unsplat

_SIZES = "use 1, 2, 4, 8, 16 or 32"
_WIDTH = Problem("integer-trap", "{0:thread} gives {here.op} the width {1}", _SIZES)
_CONTROL = Problem(
    "integer-trap",
    "{0:thread} gives {here.op} the control {1}, which is outside 0 to {2}",
    "keep the control in that range in every active lane",
)
_SOURCE_LANE = replace(_CONTROL, fix="take it modulo the width, as the op does", severity="warning")
_NO_PARTNER = replace(_CONTROL, fix="keep the mask below the group's size", severity="warning")
_SIZE = Problem("integer-trap", "{0:thread} gives {here.op} the size {1}", _SIZES)
_UNEVEN_SIZE = Problem(
    "integer-trap",
    "{0:thread} gives {here.op} the size {1}, which does not divide the {2} threads of the parent",
    "choose a size that does, or launch a multiple of it",
)
_ABSENT_SOURCE = Problem(
    "undefined",
    "{0:thread} gets an undefined value from {here.op}, since lane {1} of its warp "
    "{2:has no thread|is not active}",
    "shuffle outside the branch, launch whole warps, or give such threads their own lane as source",
    "warning",
)
"""The undefined-data check sees to where the value goes."""
_FAILED_ASSERTION = Problem(
    "assert",
    "this assertion has failed in {0:thread}, which carries on",
    "correct the kernel or its arguments; the output names each thread in which it failed",
    "warning",
)


class _ThreadTraps(Client, ThreadObserver, name=check.ClientName.THREAD_TRAPS):
    def at_shuffle(
        self, cx: WarpContext, op: simt.ShuffleOp | simt.GroupShuffleOp, active: Val, sources: Val
    ) -> None:
        here = place(cx, op=op, pipe=pl.PipeType.V)
        if isinstance(op, simt.ShuffleOp):
            _check_controls(cx, op, here, active)
        elif op.kind.data is simt.ShuffleKind.XOR:
            mask, members = (unsplat(cx.lowered[value]) for value in (op.control, op.members))
            highest = members.intrinsic("ctpop").resize(64) - 1
            outside = ballot(as_vector(mask).compare("ugt", highest)) & active
            report_lanes(cx, _NO_PARTNER, here, outside, mask, highest)
        # A group's member that exists and is not active has a finding of its own.
        present = active if isinstance(op, simt.ShuffleOp) else cx.existing
        masks = active, present, cx.existing
        cx.if_(present.ne(-1), lambda: _check_sources(cx, here, first_of_warp(cx), *masks, sources))

    def at_group_op(self, cx: WarpContext, op: simt.GroupOp | simt.SegmentOp, active: Val) -> None:
        if isinstance(op, simt.SegmentOp) and constant_int(op.size) is None:
            here = place(cx, op=op, pipe=pl.PipeType.V)
            size, parent = (unsplat(cx.lowered[value]) for value in (op.size, op.parent_size))
            illegal = ballot(_is_no_size(size)) & active
            report_lanes(cx, _SIZE, here, illegal, size)
            uneven = ballot(((size.resize(32) - 1) & parent).ne(0)) & active & ~illegal
            report_lanes(cx, _UNEVEN_SIZE, here, uneven, size, parent)


@rules.on(check.ThreadAssertOp)
def _assert(cx: WarpContext, op: check.ThreadAssertOp, condition: Val, _: Val | None) -> None:
    here = place(cx, name=pl.PtoAssertOp.name, pipe=pl.PipeType.V)
    report_lanes(cx, _FAILED_ASSERTION, here, cx.active(op) & ~ballot(condition))


def _is_no_size(size: Val) -> Val:
    return (size - 1).compare("uge", WARP_SIZE) | (size & (size - 1)).ne(0)


def _check_controls(cx: WarpContext, op: simt.ShuffleOp, here: Val, active: Val) -> None:
    (control, width), kind = (unsplat(cx.lowered[v]) for v in (op.control, op.width)), op.kind.data
    illegal = ballot(_is_no_size(width)) & active
    report_lanes(cx, _WIDTH, here, illegal, width)
    highest = (
        width - 1 if kind is simt.ShuffleKind.XOR else cx.constant(WARP_SIZE - 1, width.element)
    )
    outside = ballot(control.compare("ugt", highest)) & active & ~illegal
    problem = _SOURCE_LANE if kind is simt.ShuffleKind.INDEX else _CONTROL
    report_lanes(cx, problem, here, outside, control, highest)


@support("noinline", "optsize", shared=True)
def _check_sources(cx: FunctionContext, here: Val, first: Val, *lanes: Val) -> None:
    active, present, existing, sources = lanes
    faulty = lanes_reading_outside(present, active, sources)

    def complain() -> None:
        source = lane_of(sources, lane := first_lane(faulty)).resize(64)
        values = [first + lane, source, existing.resize(64).lshr(source) & 1]
        report(cx, _ABSENT_SOURCE, here=here, values=values)

    cx.if_(faulty.ne(0), complain)
