"""Barriers and methods of groups that some of their threads miss.

A block has one such finding for its barriers, since its warps are out of step from then on.
"""

from dataclasses import replace

from pypto_mlir.dialects import check, pl, simt
from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks.findings import place, report
from pypto_mlir.lowering.checks.threads.lanes import first_of_block, first_of_warp
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.lowering.instrumentation import Client
from pypto_mlir.lowering.native.hooks import BlockCore, memory_slot
from pypto_mlir.lowering.simt.context import WarpContext
from pypto_mlir.lowering.simt.observer import ThreadObserver
from pypto_mlir.lowering.simt.values import ballot, first_lane, lane_of, unsplat

_WAITS = "{0:thread} waits at this barrier, but {1:thread}"
_ENDED = Problem(
    "sync",
    f"{_WAITS} has ended without coming to it",
    "let every thread make the same barrier calls: put the work under the test, and not the "
    "barrier or a return before it, and give the loops around it the same trips in all threads",
    is_cause=True,
)
_BRANCHED = replace(_ENDED, message=f"{_WAITS} has branched round it or returned")
_ELSEWHERE = replace(_ENDED, message=f"{_WAITS} waits at another")
_MEMBER_MISSING = Problem(
    "sync",
    "{0:thread} runs {here.op}, but {1:thread}, a member of its group, has branched round it or "
    "returned",
    "call the method where all members are, or make the group inside the branch with "
    "simt.coalesced_threads()",
)
_LAUNCH_SHIFT = 32


class _Arrival(abi.Record):
    """Where a warp waits."""

    place = abi.Word()
    """0 if it does not."""
    active = abi.Word()
    absent = abi.Word()


class _Grid(abi.Record):
    """The latest barrier of the grid that any block has come to, and the first block to end."""

    phase = abi.Word()
    place = abi.Word()
    waiter = abi.Word()
    last_phase = abi.Word()
    leaver = abi.Word()


class _Block(abi.Record):
    """The state of a core."""

    is_reported = abi.Word()
    phase = abi.Word()
    """The core's launches so far, and in the low half the block's barriers of the grid."""
    grid_place = abi.Word()
    """The barrier of the grid at which some warp waits, or 0."""
    grid = abi.Nested(_Grid)
    """Only that of the host thread's first core is used. All cores of such a grid are on it."""
    warps = abi.Array(abi.Nested(_Arrival), simt.MAX_THREADS // WARP_SIZE)


class _ThreadBarriers(Client, ThreadObserver, name=check.ClientName.THREAD_BARRIERS):
    bytes_per_core = _Block.SIZE

    def begin_block(self, cx: FunctionContext, core: BlockCore) -> None:
        cx.clear(core.memory, _Block.SIZE)

    def before_threads(self, cx: FunctionContext, launch: simt.LaunchOp) -> None:
        phase = _Block(self.memory(cx)).phase
        phase.store(phase.load() + (1 << _LAUNCH_SHIFT))

    def begin_threads(self, cx: WarpContext) -> None:
        block = _Block(self.memory(cx))
        block.assign(is_reported=0, phase=block.phase.load() & (-1 << _LAUNCH_SHIFT))

    def end_threads(self, cx: WarpContext) -> None:
        _leave_grid(cx, *self._state(cx))

    def at_barrier(self, cx: WarpContext, op: simt.BarrierOp, active: Val) -> None:
        block = _Block(self.memory(cx))
        here = place(cx, op=op, pipe=pl.PipeType.V, note="the other barrier")
        block.warps[cx.warp].assign(
            place=here, active=active.resize(64), absent=(cx.existing & ~active).resize(64)
        )
        if op.scope.data is simt.Scope.GRID:
            block.grid_place.store(here)

    def before_release(self, cx: WarpContext) -> None:
        _compare_warps(cx, *self._state(cx), cx.threads.warp_count.load())

    def at_group_op(self, cx: WarpContext, op: simt.GroupOp | simt.SegmentOp, active: Val) -> None:
        if isinstance(op, simt.GroupOp):
            here, absent = place(cx, op=op, pipe=pl.PipeType.V), cx.existing & ~active
            masks = active, absent, unsplat(cx.lowered[op.members])
            cx.if_(absent.ne(0), lambda: _compare_members(cx, here, first_of_warp(cx), *masks))

    def _state(self, cx: WarpContext) -> tuple[Val, Val, Val]:
        shared = _Block(memory_slot(cx.module, self, cx.worker.ptr).load())
        return self.memory(cx), shared.grid.ptr, first_of_block(cx)


@support("noinline", "optsize", shared=True)
def _compare_members(
    cx: FunctionContext, here: Val, first: Val, active: Val, absent: Val, members: Val
) -> None:
    faulty = ballot((members & absent).ne(0)) & active

    def complain() -> None:
        lane = first_lane(faulty)
        missing = first_lane(lane_of(members, lane) & absent)
        report(cx, _MEMBER_MISSING, here=here, values=[first + lane, first + missing])

    cx.if_(faulty.ne(0), complain)


@support("noinline", "optsize", shared=True)
def _compare_warps(cx: FunctionContext, memory: Val, grid: Val, first: Val, count: Val) -> None:
    """Compares each warp with the first that waits, and then the block with the grid."""
    block = _Block(memory)
    (leader,) = cx.while_(
        lambda warp: ((warp < count - 1) & block.warps[warp].place.load().eq(0), [warp]),
        lambda warp: [warp + 1],
        [cx.constant(0)],
    )
    here = block.warps[leader].place.load()
    waiter = first + leader * WARP_SIZE + first_lane(block.warps[leader].active.load())

    def compare(warp: Val) -> None:
        arrival, start = block.warps[warp], first + warp * WARP_SIZE
        own, absent = arrival.place.load(), arrival.absent.load()
        lanes = own.eq(0).select(1, own.eq(here).select(absent, arrival.active.load()))
        cx.if_(
            lanes.ne(0), lambda: _report(cx, memory, here, waiter, own, start + first_lane(lanes))
        )
        arrival.place.store(0)

    cx.for_(0, here.ne(0).select(count, 0), 1, compare, plain=True)
    cx.if_(block.grid_place.load().ne(0), lambda: _meet_grid(cx, block, _Grid(grid), waiter))


def _meet_grid(cx: FunctionContext, block: _Block, grid: _Grid, waiter: Val) -> None:
    phase, here = block.phase.load() + 1, block.grid_place.load()
    block.assign(phase=phase, grid_place=0)
    cx.if_(phase > grid.phase.load(), lambda: grid.assign(phase=phase, place=here, waiter=waiter))
    earlier = grid.place.load(), grid.waiter.load()
    cx.if_(earlier[0].ne(here), lambda: _report(cx, block.ptr, *earlier, here, waiter))
    cx.if_(
        _falls_short(grid.last_phase.load(), phase),
        lambda: _report(cx, block.ptr, here, waiter, 0, grid.leaver.load()),
    )


@support("noinline", "optsize", shared=True)
def _leave_grid(cx: FunctionContext, memory: Val, pointer: Val, first: Val) -> None:
    grid, phase = _Grid(pointer), _Block(memory).phase.load()
    cx.if_(
        _falls_short(phase, grid.phase.load()),
        lambda: _report(cx, memory, grid.place.load(), grid.waiter.load(), 0, first),
    )
    is_first = (phase >> _LAUNCH_SHIFT) > (grid.last_phase.load() >> _LAUNCH_SHIFT)
    cx.if_(is_first, lambda: grid.assign(last_phase=phase, leaver=first))


def _falls_short(phase: Val, other: Val) -> Val:
    """Whether a phase comes before another of the same launch."""
    return (phase < other) & (phase >> _LAUNCH_SHIFT).eq(other >> _LAUNCH_SHIFT)


@support(*COLD)
def _report(
    cx: FunctionContext, memory: Val, here: Val, waiter: Val, other: Val, missing: Val
) -> None:
    """`other` is where the warp of the `missing` thread waits, or 0 if it has ended."""
    is_reported = _Block(memory).is_reported

    def complain(problem: Problem, other: Operand = 0) -> None:
        report(cx, problem, here=here, other=other, values=[waiter, missing])

    def explain() -> None:
        cx.if_(other.eq(0), lambda: complain(_ENDED))
        cx.if_(other.eq(here), lambda: complain(_BRANCHED))
        cx.if_(other.ne(0) & other.ne(here), lambda: complain(_ELSEWHERE, other))

    cx.if_(is_reported.load().eq(0), explain)
    is_reported.store(1)
