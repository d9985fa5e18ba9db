"""A kernel's entry point, which each host thread calls to run blocks.

It switches to a stack of its own, since the thread's may be small, and so that a poll can pause it.
"""

from collections.abc import Callable, Iterator

from xdsl.dialects import llvm
from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.placement import Core
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.atomics import atomic_add, atomic_max
from pypto_mlir.lowering.emit.builder import POINTER, Operand, Val, address_of
from pypto_mlir.lowering.emit.context import ModuleContext
from pypto_mlir.lowering.native import float_control, interrupts
from pypto_mlir.lowering.native.bursts import Bursts
from pypto_mlir.lowering.native.hooks import BlockCore, Hooks, hooks_of, memory_slot
from pypto_mlir.lowering.native.scheduler import PROGRESS, note_activity
from pypto_mlir.passes.analysis.block_order import atomics_commute, can_run_ahead
from pypto_mlir.passes.pl.polls import waits_for_other_blocks

_TURNS_PER_BLOCK = 1024
"""A block keeps the thread while it makes progress, which suits the cache, but not for ever."""
_WORK_OUTSIDE_POLLS = pl.WORK_PER_CHECK // 8
"""Charged for each block, since short straight-line code has no poll of its own."""

_RED_ZONE_BYTES = 256
_BASE_STACK_BYTES = 1 << 20
_STACK_BYTES_PER_OP = 256
"""The stack that is reserved for each op: enough to spill one register."""


def _variable_bytes(module: ModuleContext) -> int:
    entries = (block for function in module.functions.values() for block in function.body.blocks)
    ops = (op for block in entries for op in block.ops if isinstance(op, llvm.AllocaOp))
    return sum(constant_int(op.size) or 0 for op in ops)


def _stack_bytes(module: ModuleContext) -> int:
    """The size of a stack that holds every function of the module at once."""
    op_count = sum(len(ops_in(function)) for function in module.functions.values())
    total = _BASE_STACK_BYTES + op_count * _STACK_BYTES_PER_OP + _variable_bytes(module)
    return abi.round_up(total, abi.PADDING_BYTES)


def _hook_bytes(hooks: Hooks) -> int:
    """The memory of `hooks` for one core, in whole pages so that what follows stays aligned."""
    return abi.round_up(hooks.bytes_per_core, abi.PADDING_BYTES)


def schedule_of(module: ModuleContext, kernel: pl.KernelOp) -> abi.Schedule:
    together = any(map(waits_for_other_blocks, ops_in(kernel)))
    together |= any(hooks.keeps_blocks_alive for hooks in hooks_of(module))
    cores = len(abi.MIXED_BLOCK) if len(kernel.cores) > 1 else 1
    stack_bytes = _BASE_STACK_BYTES if together or cores > 1 else 0
    schedule = abi.Schedule(cores, together, stack_bytes)
    is_watched = any(hooks.is_serial or hooks.keeps_blocks_alive for hooks in hooks_of(module))
    if together and not is_watched and can_run_ahead(kernel):
        return schedule._replace(runs_ahead=True, orders_atomics=not atomics_commute(kernel))
    return schedule


def _define_stack_switch(module: ModuleContext, callee: str, parameters: list[Attribute]) -> str:
    """A function that takes the top of a stack, and calls `callee` on it, never to return."""
    name = f"{callee}.on_stack"
    # A function of its own, with nothing on the stack that it leaves behind.
    cx, (top, *arguments) = module.define(name, [POINTER, *parameters], attributes=["noinline"])
    cx.call_intrinsic("stackrestore", top.at(-_RED_ZONE_BYTES))
    cx.call(callee, cx.core, *arguments)
    cx.finish()
    return name


def _core_count(schedule: abi.Schedule, launch: Val) -> Val:
    blocks = abi.Launch(launch).blocks.end.load()
    return (blocks if schedule.together else blocks.like(1)) * schedule.cores_per_block


def _define_entry_point(module: ModuleContext, symbol: str, main: str) -> None:
    schedule = module.schedules[symbol]
    cx, (launch, share) = module.define(symbol, [POINTER] * 2, i64, public=True)
    exit_word, host_control = cx.header.own_worker.exit, cx.header.own_worker.host_float_control
    bursts = Bursts(module, symbol) if schedule.runs_ahead else None

    def start() -> None:
        cores = _core_count(schedule, launch)
        top = cx.core.at(cores * schedule.bytes_per_core + schedule.entry_stack_bytes)
        cx.call(_define_stack_switch(module, main, [POINTER] * 2), cx.core, top, launch, share)

    def enter() -> None:
        was_paused = exit_word.load().eq(abi.Exit.PAUSED)
        exit_word.store(abi.Exit.STOPPED)
        cx.if_(was_paused, lambda: interrupts.resume(cx), start)

    def cancel_later_blocks() -> None:
        """Lets earlier blocks go on, so that which fault is reported does not depend on timing."""
        for hooks in hooks_of(module):
            hooks.stop_block(cx)
        atomic_add(abi.Share(share).next, cx.header.block_num.load())
        atomic_max(abi.Launch(launch).cancelled, interrupts.blocks_from_here(cx))

    def finish() -> list[Val]:
        cx.if_(exit_word.load().eq(abi.Exit.STOPPED), cancel_later_blocks)
        if bursts:
            bursts.end_launch(cx)
        worker = cx.header.own_worker
        reports = worker.fault.site.load() | worker.warning_count.load()
        reports |= address_of(worker.output.address.load()) | worker.output.was_cut.load()
        for hooks in hooks_of(module):
            reports |= hooks.end_launch(cx)
        return [reports]

    host_control.store(float_control.read(cx))
    float_control.reset(cx)
    cx.if_(~cx.set_jump(cx.header.own_worker.exit_jump), enter)
    is_paused = exit_word.load().eq(abi.Exit.PAUSED)
    (result,) = cx.if_(is_paused, lambda: [cx.constant(abi.PAUSED)], finish)
    float_control.write(cx, host_control.load())
    cx.finish(result)


class _BlockLoop:
    """Writes the function that claims blocks and runs their cores."""

    def __init__(self, module: ModuleContext, symbol: str, kinds: list[Core]) -> None:
        self.module, self.symbol, self.kinds = module, symbol, kinds
        self.schedule, self.name = module.schedules[symbol], f"{symbol}.blocks"
        self.cx, (self.launch, self.share) = module.define(
            self.name, [POINTER] * 2, attributes=["noinline"]
        )
        self.block_count = abi.Launch(self.launch).blocks.end.load()
        self.blocks_alive = self.block_count if self.schedule.together else self.cx.constant(1)
        self.core_count = _core_count(self.schedule, self.launch)
        self.bursts = Bursts(module, symbol) if self.schedule.runs_ahead else None

    def emit(self) -> None:
        cx = self.cx
        cx.header.worker.store(cx.core)
        cx.header.own_worker.core_count.store(self.core_count)
        for hooks in hooks_of(self.module):
            hooks.begin_launch(cx)
        if self.schedule.stack_bytes:
            self._define_resume()

        def claim() -> tuple[Val, list[Val]]:
            first = atomic_add(abi.Share(self.share).next, self.blocks_alive)
            return first < abi.Share(self.share).end.load(), [first]

        cx.while_(claim, self._run_blocks)
        interrupts.leave(cx, abi.Exit.FINISHED)
        cx.finish()

    def _core(self, block: Val, member: Operand) -> Val:
        return self.cx.core.at((block * self.schedule.cores_per_block + member) * abi.CORE_BYTES)

    def _run_blocks(self, first: Val) -> None:
        cx = self.cx
        cx.for_(0, self.blocks_alive, 1, lambda block: self._begin_block(block, first + block))
        cx.header.own_worker.current_block.store(first)
        if self.bursts:
            self.bursts.begin_launch(cx)
        interrupts.poll(cx, _WORK_OUTSIDE_POLLS)
        if self.schedule.stack_bytes:
            cx.clear(cx.header.own_worker.barriers.ptr, abi.Worker.barriers.size)
            cx.clear(cx.header.own_worker.watches.ptr, abi.Worker.watches.size)
            cx.while_(lambda: (self._run_round(), []), lambda: None)
        else:
            cx.call(self._body(self.kinds[0]), cx.core, self.launch)
        cx.for_(0, self.blocks_alive, 1, self._end_block)

    def _begin_block(self, block: Val, number: Val) -> None:
        members = abi.MIXED_BLOCK if self.schedule.cores_per_block > 1 else [abi.LONE_CORE]
        cleared = abi.CoreState.SIZE if self.schedule.stack_bytes else abi.CoreState.events.offset
        for member, (subblock, count) in enumerate(members):
            core = abi.Core(self._core(block, member))
            self.cx.clear(core.state.ptr, cleared)
            core.assign(
                worker=self.cx.core,
                launch=self.launch,
                block=self._core(block, 0),
                block_idx=number * count + subblock,
                block_num=self.block_count,
                subblock_idx=subblock,
                subblock_num=count,
            )
            for hooks, view in self._hooks_for(block, member):
                if hooks.bytes_per_core:
                    memory_slot(self.module, hooks, core.ptr).store(view.memory)
                hooks.begin_block(self.cx, view)

    def _end_block(self, block: Val) -> None:
        for member in range(self.schedule.cores_per_block):
            for hooks, view in self._hooks_for(block, member):
                hooks.end_block(self.cx, view)

    def _hooks_for(self, block: Val, member: int) -> Iterator[tuple[Hooks, BlockCore]]:
        """Each of the module's hooks, and its view of a core. Its memory for all is one array."""
        kind = Core.CUBE if member == 0 and Core.CUBE in self.kinds else Core.VECTOR
        index = block * self.schedule.cores_per_block + member
        earlier_bytes = abi.CORE_BYTES + self.schedule.stack_bytes
        for hooks in hooks_of(self.module):
            memory = self.cx.core.at(self.core_count * earlier_bytes + index * _hook_bytes(hooks))
            yield hooks, BlockCore(abi.Core(self._core(block, member)), kind, memory)
            earlier_bytes += _hook_bytes(hooks)

    def _run_round(self) -> Val:
        """Gives every block its turn, and tells whether any core is left."""
        cx, members = self.cx, self.schedule.cores_per_block
        activity = cx.header.own_worker.activity

        def run_core(block: Val, member: Val, unfinished: Val) -> list[Val]:
            core = self._core(block, member)
            stacks = cx.core.at(self.core_count * abi.CORE_BYTES)
            top = stacks.at((block * members + member + 1) * self.schedule.stack_bytes)

            def is_running() -> Val:
                return abi.Core(core).state.status.load().ne(abi.Status.FINISHED)

            cx.if_(is_running(), lambda: cx.call(f"{self.symbol}.resume", core, top))
            return [unfinished | is_running().resize(64)]

        def visit(block: Val) -> Val:
            if self.bursts:
                return self.bursts.visit(cx, block)
            return cx.for_(0, members, 1, lambda *state: run_core(block, *state), [zero])[0]

        def run_block(block: Val, active: Val, unfinished: Val) -> list[Val]:
            def take_turn(turn: Val, active: Val) -> tuple[Val, list[Val]]:
                activity.store(0)
                left = visit(block)
                again = (activity.load() & PROGRESS).ne(0) & (turn < _TURNS_PER_BLOCK) & left.ne(0)
                return again, [turn + 1, active | activity.load(), left]

            if members == 1:  # A lone core that waits has nobody in its block to release it.
                _, (_, active, left) = take_turn(zero, active)
            else:
                _, active, left = cx.while_(take_turn, lambda *state: state[:2], [zero, active])
            return [active, unfinished | left]

        zero = cx.constant(0)
        active, unfinished = cx.for_(0, self.blocks_alive, 1, run_block, [zero, zero])
        cx.require(active.ne(0) | unfinished.eq(0), abi.DEADLOCK)
        return unfinished.ne(0)

    def _body(self, kind: Core) -> str:
        return f"{self.symbol}.{kind.name.lower()}"

    def _define_resume(self) -> None:
        cx, _ = self.module.define(f"{self.symbol}.start", [], attributes=["noinline"])

        def run(kind: Core) -> Callable[[], None]:
            return lambda: cx.call(self._body(kind), cx.core, cx.header.launch.load())

        if len(self.kinds) == 1:
            run(self.kinds[0])()
        else:
            is_cube = cx.header.subblock_num.load().eq(abi.LONE_CORE.subblock_num)
            cx.if_(is_cube, run(Core.CUBE), run(Core.VECTOR))
        cx.state.status.store(abi.Status.FINISHED)
        note_activity(cx, PROGRESS)
        cx.long_jump(cx.worker.scheduler_jump)
        cx.finish()

        start = _define_stack_switch(self.module, f"{self.symbol}.start", [])
        cx, (top,) = self.module.define(f"{self.symbol}.resume", [POINTER], attributes=["noinline"])

        def enter() -> None:
            cx.if_(
                cx.state.status.load().eq(abi.Status.NEW),
                lambda: cx.call(start, cx.core, top),
                lambda: cx.long_jump(cx.header.resume_jump),
            )

        cx.if_(~cx.set_jump(cx.worker.scheduler_jump), enter)
        cx.finish()


def emit_entry(module: ModuleContext, symbol: str, kinds: list[Core]) -> None:
    """Emits the entry point. All that the kernel calls must be lowered, to size the stacks."""
    schedule, needed = module.schedules[symbol], _stack_bytes(module)
    if schedule.stack_bytes:
        schedule = schedule._replace(stack_bytes=needed, entry_stack_bytes=_BASE_STACK_BYTES)
    else:
        schedule = schedule._replace(entry_stack_bytes=needed)
    module.schedules[symbol] = schedule._replace(
        serial=any(hooks.is_serial for hooks in hooks_of(module)),
        instrumentation_bytes=sum(map(_hook_bytes, hooks_of(module))),
        has_own_reports=any(hooks.has_own_reports for hooks in hooks_of(module)),
    )
    blocks = _BlockLoop(module, symbol, kinds)
    blocks.emit()
    _define_entry_point(module, symbol, blocks.name)
