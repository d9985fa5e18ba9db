"""The race detector's shadow memory: who has touched which bytes, and when.

Global and on-chip memory share one range of addresses, which is cut into pages. A page has an
interval set for the latest write to each byte, and one for each other mode and logical thread that
has touched it. As in FastTrack, an interval holds an epoch, not a clock: the time and the thread of
its access, and here its place too.
"""

from collections.abc import Callable
from typing import NamedTuple

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.pl.footprints import Mode
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.abi.launch import Repetition
from pypto_mlir.lowering.checks import arena
from pypto_mlir.lowering.checks.findings import report
from pypto_mlir.lowering.checks.intervals import Interval, IntervalSet
from pypto_mlir.lowering.checks.races.state_table import (
    CORE_BITS,
    Kind,
    StateTable,
    entry,
    state_table,
)
from pypto_mlir.lowering.checks.races.vector_clocks import (
    PIPE_BITS,
    PIPES,
    SCALAR,
    CoreClocks,
    clocks_of,
    own_clocks,
)
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support

MEMORIES = [*(space.name for space in pl.MemorySpace), "SSBUF"]
"""The memories, global first."""

_PAGE_BITS, _MODE_BITS = 14, 3
_ON_CHIP, _MEMORY_BITS, _ADDRESS_BITS = 1 << 60, 4, 20
_THREAD_BITS, _PLACE_BITS = CORE_BITS + PIPE_BITS, 18
_MTE2, _MTE3, _FIX = (PIPES.index(pl.PipeType[name]) for name in ("MTE2", "MTE3", "FIX"))

_VERBS = "reads|writes|adds to|atomically reads|atomically writes|atomically writes"
_MESSAGE = (
    f"{{here.op}} {{0:{_VERBS}}} {{span}} of {{2:{'|'.join(['global', *MEMORIES[1:]])}}} memory in "
    "{here.tile}, and nothing makes it wait for {other.op} on pipe {other.pipe}"
)
_RACE = Problem(
    "race",
    f"{_MESSAGE}, which {{1:{_VERBS}}} them",
    "add {3:a flag from {other.pipe} to {here.pipe}|pl.system.bar_mte2()|pl.system.bar_mte3()"
    "|pl.system.bar_all()} here",
)
_CORE_MESSAGE = f"{_MESSAGE} of {{other.core_kind}} core {{3}}, which {{1:{_VERBS}}} them"
_RACE_IN_BLOCK = Problem(
    "core-race",
    _CORE_MESSAGE,
    "give each core its own bytes, or add pl.system.set_cross_core on pipe {other.pipe} after "
    "the access that is to come first, and pl.system.wait_cross_core on pipe {here.pipe} before "
    "the other",
)
_RACE_OF_BLOCKS = Problem(
    "core-race",
    _CORE_MESSAGE,
    "give each block its own bytes, add to them with atomic=pl.AtomicType.AtomicAdd, or put "
    "pl.system.sync_all between the two",
)
_RACE_BESIDE_ATOMICS = Problem(
    "core-race",
    _CORE_MESSAGE,
    "if an atomic is to order the two, put it after the first access and after a flag from "
    "{other.pipe} to S, since it waits for no transfer; or else give each core its own bytes",
)


class _Layer(abi.Record):
    """One interval set of a page. The page's own entry is its layer of writes."""

    next = abi.Pointer()
    owner = abi.Word()
    """A thread and a mode, or 0 for the writes."""
    latest = abi.Word()
    """The epoch of the latest access."""
    intervals = abi.Nested(IntervalSet)


def _thread(epoch: Val) -> Val:
    return epoch & ((1 << _THREAD_BITS) - 1)


def _pipe(epoch: Val) -> Val:
    return epoch & ((1 << PIPE_BITS) - 1)


def _place(epoch: Val) -> Val:
    return (epoch >> _THREAD_BITS) & ((1 << _PLACE_BITS) - 1)


def _only_reads(mode: Val) -> Val:
    return mode.eq(Mode.READ) | mode.eq(Mode.ATOMIC_READ)


def _conflict(first: Val, second: Val, are_scalar: Val) -> Val:
    """`Mode.conflicts_with` at run time, from a word with a bit for each pair of modes."""

    def table(are_scalar: bool) -> int:
        pairs = ((a, b) for a in Mode for b in Mode if a.conflicts_with(b, are_scalar=are_scalar))
        return sum(1 << ((a << _MODE_BITS) | b) for a, b in pairs)

    bits = are_scalar.select(table(True), table(False))
    return ((bits >> ((first << _MODE_BITS) | second)) & 1).ne(0)


def _overtakes(pipe: Val) -> Val:
    """Whether the ops of a pipe may run out of order."""
    return pipe.eq(_MTE2) | pipe.eq(_MTE3)


def repetition(cx: FunctionContext) -> Val:
    """The address of the launch's `Repetition`."""
    return abi.Launch(cx.header.launch.load()).repetition


def chip_address(cx: FunctionContext, memory: Val, distance: Operand = 0) -> Val:
    """The address of byte 0 of one of `MEMORIES`, in this core or one further on in the block."""
    number = own_clocks(cx).number.load() + distance
    return (((number << _MEMORY_BITS) + memory) << _ADDRESS_BITS) + _ON_CHIP


class ShadowAccess(NamedTuple):
    """One operand of one run of an op. `touch` each interval of its bytes, and then `finish`."""

    cx: FunctionContext
    epoch: Val
    mode: Val
    memory: Val
    base: Val

    @staticmethod
    def start(
        cx: FunctionContext, place: Val, pipe: Val, mode: Val, memory: Val, base: Val
    ) -> "ShadowAccess":
        return ShadowAccess(cx, _new_epoch(cx, place, pipe, mode), mode, memory, base)

    def touch(self, start: Val, end: Val) -> None:
        _touch(self.cx, self.epoch, self.mode, self.base + start, self.base + end)

    def finish(self) -> None:
        has_conflicts = state_table(self.cx).conflict_count.load() > 0
        self.cx.if_(has_conflicts, lambda: _report_conflicts(*self))


@support("noinline", shared=True)
def _new_epoch(cx: FunctionContext, place: Val, pipe: Val, mode: Val) -> Val:
    own = own_clocks(cx)
    is_read, is_scalar = _only_reads(mode), pipe.eq(SCALAR)
    is_known = own.component(own.clock(SCALAR), pipe).load() >= own.time(pipe)
    # Accesses share a time where they can, so that neighbours become one interval.
    own.tick(pipe, (_overtakes(pipe) | (is_scalar & is_known & ~is_read)).resize(64))
    cx.if_(is_scalar & is_read, own.finish_scalar_work)
    return (((own.time(pipe) << _PLACE_BITS) + place) << _THREAD_BITS) + own.thread(pipe)


def _happens_before(own: CoreClocks, earlier: Val, epoch: Val) -> Val:
    thread, pipe = _thread(earlier), _pipe(epoch)
    is_queued = thread.eq(_thread(epoch)) & (~_overtakes(pipe) | earlier.eq(epoch))
    return is_queued | own.knows(pipe, thread, earlier.lshr(_THREAD_BITS + _PLACE_BITS))


@support("noinline", shared=True)
def _touch(cx: FunctionContext, epoch: Val, mode: Val, start: Val, end: Val) -> None:
    own, writes = own_clocks(cx), mode.eq(Mode.WRITE)
    owner = writes.select(0, ((_thread(epoch) + 1) << _MODE_BITS) | mode)

    def touch_page(number: Val) -> None:
        page, origin = _Layer(entry(cx, Kind.PAGE, number, _Layer.SIZE)), number << _PAGE_BITS
        low, high = (start - origin).smax(0), (end - origin).smin(1 << _PAGE_BITS)

        def visit(pointer: Val, mine: Val, sought: Val) -> list[Val]:
            layer = _Layer(pointer)
            its_owner = layer.owner.load()
            is_page, is_mine = its_owner.eq(0), its_owner.eq(owner)
            its_mode = is_page.select(Mode.WRITE, its_owner & ((1 << _MODE_BITS) - 1))
            is_ordered = _happens_before(own, layer.latest.load(), epoch)
            are_scalar = _pipe(epoch).eq(SCALAR) & _pipe(layer.latest.load()).eq(SCALAR)
            may_race = is_page | (_conflict(mode, its_mode, are_scalar) & ~is_ordered)

            def compare(old: Interval) -> None:
                first, last = origin + old.start.smax(low), origin + old.end.smin(high)
                cx.if_(
                    (first < last) & ~_happens_before(own, old.time, epoch),
                    lambda: _note_conflict(cx, old.time, its_mode, first, last),
                )

            def search() -> list[Val]:
                index = layer.intervals.seek(low)
                layer.intervals.scan(index, may_race.select(high, 0), compare)
                return [is_mine.select(index, sought)]

            (sought,) = cx.if_(may_race | is_mine, search, lambda: [sought])
            return [layer.next.load(), is_mine.select(pointer, mine), sought]

        def add_layer() -> list[Val]:
            layer = _Layer(arena.allocate(cx, _Layer.SIZE))
            layer.assign(owner=owner, next=page.next.load())
            page.next.store(layer.ptr)
            return [layer.ptr]

        initial = [page.ptr, page.ptr, cx.constant(0)]
        _, mine, sought = cx.while_(lambda *state: (arena.exists(state[0]), state), visit, initial)
        (mine,) = cx.if_(_Layer(mine).owner.load().eq(owner), lambda: [mine], add_layer)
        _Layer(mine).latest.store(epoch)
        _Layer(mine).intervals.insert(Interval(low, high, epoch), sought)

    cx.for_(start >> _PAGE_BITS, ((end - 1) >> _PAGE_BITS) + 1, 1, touch_page, plain=True)


def each_read(cx: FunctionContext, start: Val, end: Val, visit: Callable[[], None]) -> None:
    """Calls `visit` for each recorded read of any bytes from `start` to `end`, ordered or not."""

    def search_page(number: Val) -> None:
        origin = number << _PAGE_BITS
        low, high = (start - origin).smax(0), (end - origin).smin(1 << _PAGE_BITS)

        def search(pointer: Val) -> list[Val]:
            layer = _Layer(pointer)
            intervals, mode = layer.intervals, layer.owner.load() & ((1 << _MODE_BITS) - 1)
            stop = _only_reads(mode).select(high, 0)
            intervals.scan(intervals.seek(low + 1), stop, lambda _: visit())
            return [layer.next.load()]

        page = _Layer(entry(cx, Kind.PAGE, number, _Layer.SIZE))
        cx.while_(lambda layer: (arena.exists(layer), [layer]), search, [page.next.load()])

    cx.for_(start >> _PAGE_BITS, ((end - 1) >> _PAGE_BITS) + 1, 1, search_page, plain=True)


@support(*COLD)
def _note_conflict(cx: FunctionContext, epoch: Val, mode: Val, start: Val, end: Val) -> None:
    """Keeps one conflict for each place, so that a finding counts accesses and not their rows."""
    table = state_table(cx)
    count = table.conflict_count.load()

    def extend(index: Val, is_new: Val) -> list[Val]:
        conflict = table.conflicts[index]
        is_same, old_end = _place(conflict.epoch.load()).eq(_place(epoch)), conflict.end.load()
        conflict.end.store((is_same & old_end.eq(start)).select(end, old_end))
        return [is_new & ~is_same]

    def append() -> None:
        table.conflicts[count].assign(epoch=epoch, mode=mode, start=start, end=end)
        table.conflict_count.store(count + 1)

    has_room = count < StateTable.conflicts.length
    cx.if_(cx.for_(0, count, 1, extend, [has_room], plain=True)[0], append)


@support(*COLD)
def _report_conflicts(cx: FunctionContext, epoch: Val, mode: Val, memory: Val, base: Val) -> None:
    own, table = own_clocks(cx), state_table(cx)
    pipe = _pipe(epoch)

    def report_conflict(index: Val) -> None:
        conflict = table.conflicts[index]
        earlier = conflict.epoch.load()
        other = clocks_of(cx, _thread(earlier) >> PIPE_BITS)

        def complain(problem: Problem, last_value: Val) -> None:
            span = conflict.start.load() - base, conflict.end.load() - base
            values = [mode, conflict.mode.load(), memory, last_value]
            report(cx, problem, here=_place(epoch), other=_place(earlier), span=span, values=values)

        def within_core() -> None:
            has_no_flag = _pipe(earlier).eq(SCALAR) & pipe.eq(_FIX)
            barrier = pipe.eq(_MTE2).select(1, 2)
            fix = _pipe(earlier).eq(pipe).select(barrier, has_no_flag.select(3, 0))
            complain(_RACE, fix)

        def between_cores() -> None:
            index = other.block_idx.load()
            is_unpublished = table.published_elements.load().ne(0) & _pipe(earlier).ne(SCALAR)

            def across_blocks() -> None:
                cx.if_(
                    is_unpublished,
                    lambda: complain(_RACE_BESIDE_ATOMICS, index),
                    lambda: complain(_RACE_OF_BLOCKS, index),
                )

            in_block = other.block.load().eq(own.block.load())
            are_stores = mode.eq(Mode.WRITE) & conflict.mode.load().eq(Mode.WRITE)
            is_repeat = are_stores & repetition(cx).load().eq(Repetition.EXACT)
            cx.if_(
                in_block,
                lambda: complain(_RACE_IN_BLOCK, index),
                lambda: cx.if_(~is_repeat, across_blocks),
            )

        cx.if_(other.number.load().eq(own.number.load()), within_core, between_cores)

    cx.for_(0, table.conflict_count.load(), 1, report_conflict, plain=True)
    table.conflict_count.store(0)
