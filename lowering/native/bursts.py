"""The scheduler's side of `lowering.native.run_ahead`: bursts, and the visits between them.

A burst is a parallel loop over the blocks, and the coroutines move to whichever thread claims their
block. No thread ever waits for a certain other one, and the helpers are idle outside a burst, so
deadlocks, faults and interrupts are the business of the launching thread alone.
"""

from collections.abc import Callable

from xdsl.dialects.builtin import i64

from pypto_mlir.dialects import pl
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.thread_pool import Member
from pypto_mlir.lowering.emit.builder import Operand, Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext, ModuleContext
from pypto_mlir.lowering.native import interrupts, stand_ins
from pypto_mlir.lowering.native.hooks import hooks_of
from pypto_mlir.lowering.native.run_ahead import holds_bursts
from pypto_mlir.lowering.native.scheduler import ALIVE, PROGRESS, note_activity

_LONGEST_BURST = interrupts.TIME_SLICE // 2
"""After this time blocks pause at their next poll, since a fault or Ctrl-C may be waiting."""


class Bursts:
    """Writes the functions of one kernel. In all of them `cx.core` is the launch's first core."""

    def __init__(self, module: ModuleContext, symbol: str) -> None:
        self._module, self._schedule = module, module.schedules[symbol]
        self._resume = f"{symbol}.resume"
        self._turn, self._ahead, self._burst = (
            f"{symbol}.{name}" for name in ("turn", "ahead", "burst")
        )

    def begin_launch(self, cx: FunctionContext) -> None:
        """Defines the functions, and makes the launch start with a burst."""
        self._define_turn()
        self._define_ahead()
        self._define_burst()

        def begin() -> None:
            stand_ins.prepare(cx, cx.header.own_worker)
            for hooks in hooks_of(self._module):
                hooks.begin_launch(cx)

        self._for_stand_ins(cx, begin)
        is_due = holds_bursts(cx, self._schedule.cores_per_block)
        cx.if_(is_due, lambda: cx.state.hold.store(abi.Hold.UNTIL_BURST))

    def end_launch(self, cx: FunctionContext) -> None:
        def end() -> None:
            for hooks in hooks_of(self._module):
                hooks.end_launch(cx)

        self._for_stand_ins(cx, end)

    def visit(self, cx: FunctionContext, block: Val) -> Val:
        """Gives each core of a block a turn in order, and tells whether any is left."""
        hold = self._core(cx, block).state.hold

        def go_on() -> tuple[Val, list[Val]]:
            cx.while_(
                lambda: (hold.load().eq(abi.Hold.UNTIL_BURST), []),
                lambda: cx.call(self._burst, cx.core),
            )
            stand_ins.adopt_reports(cx, self._stand_in(cx, block))
            cx.call(self._turn, cx.core, block)
            return hold.load().ne(abi.Hold.NONE), []

        cx.while_(go_on, lambda: None)
        is_left = cx.constant(0)
        for member in range(self._schedule.cores_per_block):
            is_left |= _is_running(self._core(cx, block, member)).resize(64)
        return is_left

    def _core(self, cx: FunctionContext, block: Val, member: Operand = 0) -> abi.Core:
        index = block * self._schedule.cores_per_block + member
        return abi.Core(cx.core.at(index * abi.CORE_BYTES))

    def _stand_in(self, cx: FunctionContext, block: Val) -> abi.Worker:
        """The `Worker` of a block's first core, but for block 0, where that is the thread's."""
        schedule, cores = self._schedule, cx.header.own_worker.core_count.load()
        spare = cx.core.at(cores * schedule.bytes_per_core + schedule.entry_stack_bytes)
        return abi.Worker(block.eq(0).select(spare, self._core(cx, block).ptr))

    def _for_stand_ins(self, cx: FunctionContext, emit: Callable[[], None]) -> None:
        """Emits code for each stand-in, in which `cx.core` is as if it were a thread's first."""
        first = cx.core

        def visit(block: Val) -> None:
            cx.core = self._stand_in(cx, block).ptr
            cx.header.worker.store(cx.core)
            emit()
            cx.header.worker.store(first)
            cx.core = first

        cx.for_(0, cx.header.block_num.load(), 1, visit, plain=True)

    def _define_turn(self) -> None:
        """Resumes a block's cores one by one, from the one that has held it until one does."""
        cx, (block,) = self._module.define(self._turn, [i64])
        schedule, state = self._schedule, self._core(cx, block).state
        stacks = cx.core.at(cx.header.own_worker.core_count.load() * abi.CORE_BYTES)

        def is_free() -> Val:
            return state.hold.load().eq(abi.Hold.NONE)

        def resume(member: Val) -> list[Val]:
            core = self._core(cx, block, member)
            top = stacks.at((block * schedule.cores_per_block + member + 1) * schedule.stack_bytes)
            state.current_member.store(member)
            cx.if_(_is_running(core), lambda: cx.call(self._resume, core.ptr, top))
            return [member + 1]

        state.hold.store(abi.Hold.NONE)
        cx.while_(
            lambda member: (is_free() & (member < schedule.cores_per_block), [member]),
            resume,
            [state.current_member.load()],
        )
        cx.if_(is_free(), lambda: state.current_member.store(0))
        cx.finish()

    def _define_ahead(self) -> None:
        """Runs a block as far as it can go before its next visit. Any thread may call it."""
        cx, (block,) = self._module.define(self._ahead, [i64], attributes=["noinline"])
        members = self._schedule.cores_per_block
        state, stand_in = self._core(cx, block).state, self._stand_in(cx, block)

        def report_to(worker: Val) -> None:
            for member in range(members):
                self._core(cx, block, member).worker.store(worker)

        def take_turn() -> tuple[Val, list[Val]]:
            cx.call(self._turn, cx.core, block)
            is_free, activity = state.hold.load().eq(abi.Hold.NONE), stand_in.activity.load()
            stand_in.activity.store(is_free.select(0, activity))
            return is_free & (activity & PROGRESS).ne(0), []

        def take_turns() -> None:
            if members == 1:
                cx.call(self._turn, cx.core, block)
            else:
                cx.while_(take_turn, lambda: None)

        def suspend_paused_core() -> None:
            core = self._core(cx, block, state.current_member.load())
            cx.copy(core.resume_jump, stand_in.pause_jump, abi.Core.resume_jump.size)
            core.state.status.store(abi.Status.SUSPENDED)
            state.hold.store(abi.Hold.UNTIL_BURST)

        def after_exit() -> None:
            has_faulted = stand_in.fault.site.load().ne(0)
            cx.if_(has_faulted, lambda: state.hold.store(abi.Hold.UNTIL_VISIT), suspend_paused_core)

        def run() -> None:
            report_to(stand_in.ptr)
            stand_in.deadline.store(cx.header.own_worker.end_of_burst.load())
            cx.if_(cx.set_jump(stand_in.exit_jump), after_exit, take_turns)
            report_to(cx.core)

        cx.if_(state.hold.load().ne(abi.Hold.UNTIL_VISIT), run)
        cx.finish()

    def _define_burst(self) -> None:
        cx, _ = self._module.define(self._burst, [], attributes=["noinline"])
        worker, start = cx.header.own_worker, interrupts.now(cx)
        team, deadline = Member(worker.team.load()), worker.deadline.load()

        def with_team() -> None:
            team.job.assign(task=cx.function_pointer(self._ahead), task_argument=cx.core)
            cx.call_pointer(team.job.fork.load(), team.pool_call)

        def alone() -> None:
            blocks = cx.header.block_num.load()
            cx.for_(0, blocks, 1, lambda block: cx.call(self._ahead, cx.core, block), plain=True)

        # The polls of a burst count for the stand-ins, so the thread may have none of its own.
        is_due = deadline.ne(0) & (start > deadline)
        interrupts.poll(cx, is_due.select(cx.constant(pl.WORK_PER_CHECK + 1), 0))
        worker.end_of_burst.store(start + _LONGEST_BURST)
        cx.if_(address_of(team.ptr).ne(0), with_team, alone)
        note_activity(cx, ALIVE)
        cx.finish()


def _is_running(core: abi.Core) -> Val:
    return core.state.status.load().ne(abi.Status.FINISHED)
