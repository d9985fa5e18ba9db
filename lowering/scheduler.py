"""A kernel's entry point, and the coroutines that let its cores wait for each other.

A core that can wait has a stack of its own, and control passes by `_setjmp` and `_longjmp`. So it
can be suspended at any depth of loops and calls, and the code around a wait stays structured.
One host thread runs a whole block, or all blocks if they wait for each other, in a fixed order.
"""

from collections.abc import Callable
from functools import partial

from xdsl.dialects import llvm
from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.ir import Attribute

from pypto_mlir.dialects import pl, upstream
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.placement import Core
from pypto_mlir.lowering import abi, loans
from pypto_mlir.lowering.checks import heap
from pypto_mlir.lowering.checks.undefined.memory import begin_block
from pypto_mlir.lowering.context import (
    COLD,
    FunctionContext,
    ModuleContext,
    rules,
    support,
    write_record,
)
from pypto_mlir.lowering.emitter import POINTER, Operand, Val
from pypto_mlir.passes.polls import waits_for_other_blocks

_EXCHANGE, _ADD = IntegerAttr(0, i64), IntegerAttr(1, i64)
_MONOTONIC, _SEQUENTIAL = IntegerAttr(2, i64), IntegerAttr(7, i64)

_PROGRESS, _ALIVE = 1, 2
"""Bits of `Worker.ACTIVITY`: a core got further; a core is in a loop that may yet end."""
_TURNS_PER_BLOCK = 1024
"""A block keeps the thread while it makes progress, which suits the cache, but not for ever."""
_TRIPS_PER_YIELD = 32
_HOLDS_STORE, _GIVES_WAY = 1, 2
"""Values of `Core.PAUSE`."""
_LONGEST_PAUSE = 1024
"""In turns. A core may be giving way to cores that poll memory for what it does next."""

_BASE_STACK_BYTES = 1 << 20
_STACK_BYTES_PER_OP = 256
"""As if LLVM spilled a whole register for every op."""


def _variable_bytes(module: ModuleContext) -> int:
    entries = (block for function in module.functions.values() for block in function.body.blocks)
    ops = (op for block in entries for op in block.ops if isinstance(op, llvm.AllocaOp))
    return sum(constant_int(op.size) or 0 for op in ops)


def _stack_bytes(module: ModuleContext) -> int:
    """Enough for every function of the module at once. Pages that are not touched cost nothing."""
    op_count = sum(1 for function in module.functions.values() for _ in function.walk())
    total = _BASE_STACK_BYTES + op_count * _STACK_BYTES_PER_OP + _variable_bytes(module)
    return total + -total % abi.PADDING_BYTES


def schedule_of(kernel: pl.KernelOp, module: ModuleContext) -> abi.Schedule:
    together = any(map(waits_for_other_blocks, kernel.walk()))
    cores = 3 if len(kernel.cores) > 1 else 1
    stack_bytes = _BASE_STACK_BYTES if together or cores > 1 else 0
    return abi.Schedule(
        cores, together, stack_bytes, "pl.poll" in module.op_names, module.is_checked
    )


def field_of(core: Val, word: int) -> Val:
    return core.at(word * abi.WORD_BYTES)


def atomic_load(word: Val, ordering: Attribute = _SEQUENTIAL) -> Val:
    properties = {"alignment": IntegerAttr(abi.WORD_BYTES, i64), "ordering": ordering}
    return word.emitter.value(llvm.LoadOp, [word], i64, properties)


def _atomic_update(kind: Attribute, word: Val, value: Operand) -> Val:
    """Gives what the word held before."""
    cx, properties = word.emitter, {"bin_op": kind, "ordering": _SEQUENTIAL}
    return cx.value(upstream.AtomicRMWOp, [word, cx.index(value)], i64, properties)


atomic_add, atomic_exchange = partial(_atomic_update, _ADD), partial(_atomic_update, _EXCHANGE)


# What a running core does


@support("noinline")
def _suspend(cx: FunctionContext) -> None:
    cx.field(abi.Core.STATUS).store(abi.Status.SUSPENDED)
    resumed = cx.set_jump(cx.field(abi.Core.RESUME_JUMP))
    cx.branch(~resumed, lambda: cx.long_jump(cx.worker(abi.Worker.SCHEDULER_JUMP)))


def _note(cx: FunctionContext, activity: int) -> None:
    word = cx.worker(abi.Worker.ACTIVITY)
    word.store(word.load() | activity)


def wait_until(cx: FunctionContext, ready: Callable[[], Val], site: Val, subject: Val) -> None:
    """Suspends the core until `ready` holds. In the site's message, `{0}` is the subject of the
    wait and `{1}` the core's index."""

    def wait() -> None:
        write_record(cx, cx.field(abi.Core.WAIT), site, subject, cx.constant(0))
        _note(cx, _PROGRESS)
        cx.repeat(lambda: (~ready(), []), lambda: _suspend(cx))

    cx.branch(~ready(), wait)


def keep_in_step(cx: FunctionContext, *, is_store: bool) -> None:
    """Comes before each transfer of a core to or from global memory.

    The two vector cores of a block advance nearly in step on the device, and kernels count on both
    loading a place before either stores it. So a store first lets a partner that is behind run,
    which it does until it waits, ends or is ahead itself.
    """
    if cx.schedule.cores_per_block > 1 and cx.core_kind is Core.VECTOR:
        _count_transfer(cx, is_store=is_store)


@support("noinline")
def _count_transfer(cx: FunctionContext, *, is_store: bool) -> None:
    counter = cx.field(abi.Core.TRANSFERS)
    if is_store:
        partner = _partner(cx)

        def is_catching_up() -> Val:
            return _is_ahead(cx.core, partner) & _pauses(partner, _GIVES_WAY)

        cx.branch(_is_ahead(cx.core, partner), lambda: _pause(cx, _HOLDS_STORE, is_catching_up))
    counter.store(counter.load() + 1)


@support("noinline")
def give_way(cx: FunctionContext, *, kind: str) -> None:
    """Comes after a set: the other cores of the block run on to their next set or wait.

    Kernels reuse a buffer with no event to say that it is free, and count on its reader keeping up.
    """

    def is_unfinished() -> Val:
        if kind == "cube":
            first, second = (cx.core.at(number * abi.CORE_BYTES) for number in (1, 2))
            return _pauses(first, _HOLDS_STORE) | _pauses(second, _HOLDS_STORE)
        # A partner that is ahead holds its store for this very core.
        partner = _partner(cx)
        return _pauses(partner, _HOLDS_STORE) & ~_is_ahead(partner, cx.core)

    _pause(cx, _GIVES_WAY, is_unfinished)


def _partner(cx: FunctionContext) -> Val:
    return cx.core.at((1 - 2 * cx.field(abi.Core.SUBBLOCK_IDX).load()) * abi.CORE_BYTES)


def _is_ahead(core: Val, other: Val) -> Val:
    return field_of(core, abi.Core.TRANSFERS).load() > field_of(other, abi.Core.TRANSFERS).load()


def _pauses(core: Val, reason: int) -> Val:
    return field_of(core, abi.Core.PAUSE).load().eq(reason)


def _pause(cx: FunctionContext, reason: int, is_needed: Callable[[], Val]) -> None:
    """Gives the other cores turns, until `is_needed` holds neither before nor after one."""

    def take_turn(turns: Val) -> tuple[Val, list[Val]]:
        was_needed = is_needed()
        _note(cx, _PROGRESS)
        _suspend(cx)
        return (was_needed | is_needed()) & (turns < _LONGEST_PAUSE), [turns + 1]

    cx.field(abi.Core.PAUSE).store(reason)
    cx.repeat(take_turn, lambda turns: [turns], [cx.constant(0)])
    cx.field(abi.Core.PAUSE).store(0)


@rules.on(pl.PollOp)
def _poll(cx: FunctionContext, op: pl.PollOp) -> None:
    cancelled = field_of(cx.field(abi.Core.LAUNCH).load(POINTER), abi.Launch.CANCELLED)
    cx.branch(atomic_load(cancelled, _MONOTONIC).ne(0), lambda: _give_up(cx))
    if op.yields and cx.schedule.stack_bytes:
        counter = cx.field(abi.Core.POLLS)
        counter.store(trips := counter.load() + 1)
        cx.branch((trips & _TRIPS_PER_YIELD - 1).eq(0), lambda: _note(cx, _ALIVE) or _suspend(cx))


@support("noreturn", *COLD)
def _give_up(cx: FunctionContext) -> None:
    cx.long_jump(cx.worker(abi.Worker.EXIT_JUMP))


# What the host thread does

_REPORTS = (abi.Worker.FAULT, abi.Worker.WARNING_COUNT, abi.Worker.OUTPUT, abi.Worker.OUTPUT_CUT)


class _Entry:
    def __init__(self, module: ModuleContext, symbol: str, kinds: list[Core]) -> None:
        self.module, self.symbol, self.kinds = module, symbol, kinds
        self.schedule = module.schedules[symbol]
        self.cx, (self.launch, self.share) = module.define(symbol, [POINTER] * 2, i64, public=True)
        self.block_count = field_of(self.launch, abi.Launch.BLOCK_COUNT).load()
        self.blocks_alive = self.block_count if self.schedule.together else self.cx.constant(1)
        self.core_count = self.blocks_alive * self.schedule.cores_per_block

    def emit(self) -> None:
        cx = self.cx
        cx.field(abi.Worker.CORE_COUNT).store(self.core_count)
        cx.field(abi.Worker.SURVEYED).store(0)
        if self.schedule.checked:
            heap.begin(cx)
        if self.schedule.stack_bytes:
            self._define_resume()

        def claim() -> tuple[Val, list[Val]]:
            first = atomic_add(field_of(self.share, abi.Share.NEXT), self.blocks_alive)
            return first < field_of(self.share, abi.Share.END).load(), [first]

        def cancel() -> None:
            loans.run_merged_sweep(cx)
            atomic_add(field_of(self.share, abi.Share.NEXT), self.block_count)
            atomic_add(field_of(self.launch, abi.Launch.CANCELLED), 1)

        def run() -> None:
            cx.repeat(claim, self._run_blocks)

        cx.branch(cx.set_jump(cx.field(abi.Worker.EXIT_JUMP)), cancel, run)
        reports = cx.constant(0)
        if self.schedule.checked:
            heap.release(cx)
            reports = cx.field(abi.Worker.FINDING_COUNT).load()
        for word in _REPORTS:
            reports |= cx.field(word).load()
        cx.finish(reports)

    def _core(self, block: Val, member: Operand) -> Val:
        return self.cx.core.at((block * self.schedule.cores_per_block + member) * abi.CORE_BYTES)

    def _run_blocks(self, first: Val) -> None:
        cx = self.cx
        cx.loop(0, self.blocks_alive, 1, lambda block: self._reset(block, first + block))
        if not self.schedule.stack_bytes:
            cx.call(self._body(self.kinds[0]), cx.core, self.launch)
            return
        cx.clear(cx.field(abi.Worker.BARRIERS), 2 * len(pl.SyncCoreType) * abi.WORD_BYTES)
        cx.repeat(lambda: (self._run_round(), []), lambda: None)

    def _reset(self, block: Val, number: Val) -> None:
        # Each is (subblock, subblocks): a lone core, or the cube core and then the vector cores.
        for member, (subblock, count) in enumerate(
            [(0, 1), (0, 2), (1, 2)][: self.schedule.cores_per_block]
        ):
            core = self._core(block, member)
            state_bytes = (abi.Core.STATE_END - abi.Core.STATE) * abi.WORD_BYTES
            self.cx.clear(field_of(core, abi.Core.STATE), state_bytes)
            for word, value in {
                abi.Core.WORKER: self.cx.core,
                abi.Core.LAUNCH: self.launch,
                abi.Core.BLOCK: self._core(block, 0),
                abi.Core.BLOCK_IDX: number * count + subblock,
                abi.Core.BLOCK_NUM: self.block_count,
                abi.Core.SUBBLOCK_IDX: subblock,
                abi.Core.SUBBLOCK_NUM: count,
            }.items():
                field_of(core, word).store(value)
            if self.schedule.checked:
                self._reset_shadow(block, member, number)

    def _reset_shadow(self, block: Val, member: int, number: Val) -> None:
        """Not left to the core, since another may write its memory before it starts."""
        shadows = self.cx.core.at(self.core_count * (abi.CORE_BYTES + self.schedule.stack_bytes))
        shadow = shadows.at((block * self.schedule.cores_per_block + member) * abi.SHADOW_BYTES)
        field_of(self._core(block, member), abi.Core.SHADOW).store(shadow)
        is_cube = member == 0 and Core.CUBE in self.kinds
        begin_block(self.cx, shadow, is_cube=is_cube, is_first=number.eq(block))

    def _run_round(self) -> Val:
        """Gives every block its turn, and tells whether any core is left."""
        cx, members = self.cx, self.schedule.cores_per_block
        activity = cx.field(abi.Worker.ACTIVITY)

        def run_core(block: Val, member: Val, unfinished: Val) -> list[Val]:
            core = self._core(block, member)
            stacks = cx.core.at(self.core_count * abi.CORE_BYTES)
            top = stacks.at((block * members + member + 1) * self.schedule.stack_bytes - 256)

            def is_running() -> Val:
                return field_of(core, abi.Core.STATUS).load().ne(abi.Status.FINISHED)

            cx.branch(is_running(), lambda: cx.call(f"{self.symbol}.resume", core, top))
            return [unfinished | is_running().resize(64)]

        def run_block(block: Val, active: Val, unfinished: Val) -> list[Val]:
            def take_turn(turn: Val, active: Val) -> tuple[Val, list[Val]]:
                activity.store(0)
                (left,) = cx.loop(0, members, 1, lambda *state: run_core(block, *state), [zero])
                again = (activity.load() & _PROGRESS).ne(0) & (turn < _TURNS_PER_BLOCK) & left.ne(0)
                return again, [turn + 1, active | activity.load(), left]

            _, active, left = cx.repeat(take_turn, lambda *state: state[:2], [zero, active])
            return [active, unfinished | left]

        zero = cx.constant(0)
        active, unfinished = cx.loop(0, self.blocks_alive, 1, run_block, [zero, zero])
        cx.require(active.ne(0) | unfinished.eq(0), abi.DEADLOCK)
        return unfinished.ne(0)

    def _body(self, kind: Core) -> str:
        return f"{self.symbol}.{kind.name.lower()}"

    def _define_resume(self) -> None:
        cx, _ = self.module.define(f"{self.symbol}.start", [], attributes=["noinline"])

        def run(kind: Core) -> Callable[[], None]:
            return lambda: cx.call(
                self._body(kind), cx.core, cx.field(abi.Core.LAUNCH).load(POINTER)
            )

        if len(self.kinds) == 1:
            run(self.kinds[0])()
        else:
            cx.branch(
                cx.field(abi.Core.SUBBLOCK_NUM).load().eq(1), run(Core.CUBE), run(Core.VECTOR)
            )
        cx.field(abi.Core.STATUS).store(abi.Status.FINISHED)
        _note(cx, _PROGRESS)
        cx.long_jump(cx.worker(abi.Worker.SCHEDULER_JUMP))
        cx.finish()

        # A function of its own, with nothing on the stack that it leaves behind.
        cx, (top,) = self.module.define(
            f"{self.symbol}.switch_stack", [POINTER], attributes=["noinline"]
        )
        cx.perform("stackrestore", top)
        cx.call(f"{self.symbol}.start", cx.core)
        cx.finish()

        cx, (top,) = self.module.define(f"{self.symbol}.resume", [POINTER], attributes=["noinline"])

        def enter() -> None:
            cx.branch(
                cx.field(abi.Core.STATUS).load().eq(abi.Status.NEW),
                lambda: cx.call(f"{self.symbol}.switch_stack", cx.core, top),
                lambda: cx.long_jump(cx.field(abi.Core.RESUME_JUMP)),
            )

        cx.branch(~cx.set_jump(cx.worker(abi.Worker.SCHEDULER_JUMP)), enter)
        cx.finish()


def emit_entry(module: ModuleContext, symbol: str, kinds: list[Core]) -> None:
    """Call it once all that the kernel calls is lowered, since that decides the size of a stack."""
    # The host thread's stack may be too small for a kernel with many large structs.
    if module.schedules[symbol].stack_bytes or _variable_bytes(module) > _BASE_STACK_BYTES:
        module.schedules[symbol] = module.schedules[symbol]._replace(
            stack_bytes=_stack_bytes(module)
        )
    _Entry(module, symbol, kinds).emit()
