"""How the warps of a block take turns.

A function with no barrier and no poll runs once for each warp. Any other is a state machine by
now, and each warp has a frame. The warps then run in rounds, each until it ends or suspends.
When none is left but those at a barrier, they are released, so a missed barrier cannot hang.
"""

from xdsl.dialects.builtin import i32
from xdsl.ir import Attribute

from pypto_mlir.dialects import simt
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val, size_of
from pypto_mlir.lowering.emit.context import needs_pass
from pypto_mlir.lowering.emit.types import part_types
from pypto_mlir.lowering.native.scheduler import ALIVE, note_activity, suspend
from pypto_mlir.lowering.pl.cores import wait_at_barrier
from pypto_mlir.lowering.simt.context import WarpContext
from pypto_mlir.lowering.simt.values import ALL_LANES, lanes_below

AT_BARRIER, AT_GRID_BARRIER, POLLING, ADVANCING = 1, 2, 4, 8
"""The bits of `Frame.stop`. A warp that has ended has none."""

_TRIPS_PER_TURN = 61
"""The polls that a warp may pass while it advances. Being prime, it ends turns at each in turn."""
_ROUNDS_PER_TURN = 16
"""The rounds with progress after which other cores run."""
_CACHE_LINE = 64


class Frame(abi.Record):
    """The start of what a suspended warp keeps. Its slots follow."""

    resume_point = abi.Word()
    stop = abi.Word()
    """Why the warp has last left its function."""
    is_due = abi.Word()
    idle_at = abi.Word()
    """The lanes and the `resume_at` of its last poll, or 0 if it had advanced by then."""


def _storage(type_: Attribute) -> int:
    """The bytes of a slot. Booleans are kept as a mask, or as a word."""
    (part,) = part_types(type_)
    return abi.round_up(max(size_of(part), 1), abi.WORD_BYTES)


class Turns:
    """The frames of a block's warps, and the loop that gives them their turns."""

    frame: Frame
    """That of the running warp."""

    def __init__(self, cx: WarpContext) -> None:
        self._cx, ops = cx, ops_in(cx.function)
        self._polls = any(isinstance(op, simt.PollOp) for op in ops)
        barriers = [op for op in ops if isinstance(op, simt.BarrierOp)]
        self._has_grid_barrier = cx.function.has_grid_barrier
        self._most_idle_rounds = 2 * (1 + sum(op.polled is not None for op in barriers))
        """At least two trips of any loop that polls, after which it is sure to do nothing new."""
        segments = 1 + sum(isinstance(op, simt.SuspendingOp) for op in ops)
        self._work_per_turn = -(-cx.work_per_warp // segments)
        self._offsets, end = dict[tuple[int, Attribute], int](), Frame.SIZE
        slots = dict.fromkeys(_slot_of(op) for op in ops if isinstance(op, simt.FrameOp))
        for slot in slots:
            size = _storage(slot[1])
            self._offsets[slot] = start = abi.round_up(end, min(size, _CACHE_LINE))
            end = start + size
        self._frame_bytes = abi.round_up(end, _CACHE_LINE)
        self._frames = cx.stack(self._frame_bytes * -(-cx.function.max_threads.data // WARP_SIZE))
        self.progress = cx.stack(abi.WORD_BYTES)
        """Not 0 if the round has done anything that another might not do just the same."""
        self.grid_site = cx.stack(abi.WORD_BYTES)
        """The site of the grid's barrier that a warp has last come to."""

    def slot(self, op: simt.FrameOp) -> Val:
        return self.frame.ptr.at(self._offsets[_slot_of(op)])

    def note_progress(self, condition: Val) -> None:
        if self._polls:
            self.progress.store(self.progress.load() | condition.resize(64))

    def _each_frame(self, warp: Val) -> Frame:
        return Frame(self._frames.at(warp * self._frame_bytes))

    def run(self) -> None:
        cx, zero = self._cx, self._cx.constant(0)
        count = cx.warp_count

        def start(warp: Val) -> None:
            self._each_frame(warp).assign(resume_point=0, stop=0, is_due=1, idle_at=0)

        def release(warp: Val) -> None:
            frame = self._each_frame(warp)
            frame.is_due.store(frame.stop.load())

        def run_round(idle: Val, busy: Val) -> tuple[Val, list[Val]]:
            cx.poll(count * self._work_per_turn)  # A loop around a barrier has no other safepoint.
            self.progress.store(0)
            (stops,) = cx.for_(0, count, 1, self._visit, [zero], plain=True)

            def open_barrier() -> None:
                self._before_release(stops)
                cx.for_(0, count, 1, release, plain=True)

            cx.if_(stops.ne(0) & (stops & POLLING).eq(0), open_barrier)
            counts = self._after_round(stops, idle, busy) if self._polls else [idle, busy]
            return stops.ne(0), counts

        cx.for_(0, count, 1, start, plain=True)
        cx.while_(run_round, lambda *counts: counts, [zero, zero])

    def _visit(self, warp: Val, stops: Val) -> list[Val]:
        cx = self._cx
        self.frame = frame = self._each_frame(warp)

        def resume(trips: Val) -> tuple[Val, list[Val]]:
            frame.stop.store(0)
            _run_warp(cx, warp)
            return (frame.stop.load() & ADVANCING).ne(0) & (trips < _TRIPS_PER_TURN), [trips + 1]

        def take_turn() -> None:
            if self._polls:
                cx.while_(resume, lambda trips: [trips], [cx.constant(1)])
            else:
                resume(cx.constant(1))
            self.note_progress(frame.stop.load().eq(0))
            frame.is_due.store(frame.stop.load() & POLLING)

        cx.if_(frame.is_due.load().ne(0), take_turn)
        return [stops | frame.stop.load()]

    def _before_release(self, stops: Val) -> None:
        cx = self._cx
        for observer in cx.observers:
            observer.before_release(cx)

        def meet_other_blocks() -> None:
            barrier, count = cx.worker.barriers[abi.GRID_BARRIER], cx.threads.block_count.load()
            if self._polls:
                self._stop_if_grid_is_idle(barrier)
            wait_at_barrier(cx, self.grid_site.load(), barrier.ptr, count)
            for observer in cx.observers:
                observer.after_grid_barrier(cx)

        if self._has_grid_barrier:
            cx.if_((stops & AT_GRID_BARRIER).ne(0), meet_other_blocks)

    def _note_grid_progress(self, barrier: abi.Barrier) -> None:
        has_progress, last = self.progress.load().ne(0), barrier.last_progress
        last.store(has_progress.select(barrier.openings.load(), last.load()))

    def _stop_if_grid_is_idle(self, barrier: abi.Barrier) -> None:
        """Leaves a loop that only repeats its grid barriers for the scheduler to report.

        To wait at a barrier counts as activity there, so such a loop would pass for alive.
        """
        cx = self._cx
        self._note_grid_progress(barrier)

        def is_idle() -> tuple[Val, list[Val]]:
            idle_openings = barrier.openings.load() - barrier.last_progress.load()
            return idle_openings > self._most_idle_rounds, []

        cx.while_(is_idle, lambda: suspend(cx))

    def _after_round(self, stops: Val, idle: Val, busy: Val) -> list[Val]:
        """Lets other cores run, if this one is stuck or has had its turn.

        If all are stuck, none notes any activity, and their scheduler reports the deadlock. A round
        in which no warp polls does not count, since one trip may pass any number of barriers.
        """
        cx, has_progress = self._cx, self.progress.load().ne(0)
        cx.if_(has_progress, lambda: note_activity(cx, ALIVE))
        if self._has_grid_barrier:
            self._note_grid_progress(cx.worker.barriers[abi.GRID_BARRIER])
        idle = has_progress.select(0, idle + (stops & POLLING).ne(0).resize(64))
        busy += has_progress.resize(64)
        gives_way = (idle >= self._most_idle_rounds) | (busy >= _ROUNDS_PER_TURN)
        cx.if_(gives_way, lambda: suspend(cx))
        return [gives_way.select(0, idle), gives_way.select(0, busy)]


def _slot_of(op: simt.FrameOp) -> tuple[int, Attribute]:
    return op.slot.data, (*op.operand_types, *op.result_types)[0]


def _run_warp(cx: WarpContext, warp: Val) -> None:
    cx.warp = warp
    if cx.has_whole_warps:
        cx.existing = cx.constant(ALL_LANES, i32)
    else:
        cx.existing = lanes_below(cx.thread_count - warp * WARP_SIZE)
    cx.lower_ops(cx.function.body.block.ops)


def run_warps(cx: WarpContext) -> None:
    """Emits the code that runs all threads of the current block to their end."""
    ops = ops_in(cx.function)
    for op in ops:
        if isinstance(op, simt.SuspendingOp) and op.resume_at is None:
            raise needs_pass(op, "simt-split-at-barriers")
    if any(isinstance(op, simt.SuspendingOp | simt.FrameOp | simt.ResumePointOp) for op in ops):
        cx.extensions[Turns] = turns = Turns(cx)
        turns.run()
    else:
        cx.for_(0, cx.warp_count, 1, lambda warp: _run_warp(cx, warp), plain=True)
