"""Conflicts that are harmless if the later write leaves the bytes as they are.

Cores that do the same work store the same values, in whatever order. So such a conflict waits,
with a copy of its bytes, until the op has run.
"""

from typing import NamedTuple

from xdsl.dialects.builtin import i1, i32

from pypto_mlir.dialects.pl.footprints import Mode
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.checks import Dependence
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.abi.launch import Repetition
from pypto_mlir.lowering.checks import arena
from pypto_mlir.lowering.checks.findings import note_dependence, report
from pypto_mlir.lowering.checks.races.conflicts import note_conflict, repetition, report_conflicts
from pypto_mlir.lowering.checks.races.epochs import MTE2, core_of, pipe_of, place_of
from pypto_mlir.lowering.checks.races.state_table import state_table
from pypto_mlir.lowering.checks.races.twins import are_twins
from pypto_mlir.lowering.checks.races.vector_clocks import CoreClocks, clocks_of
from pypto_mlir.lowering.emit.builder import Operand, Val, pointer_to
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support

LOADED_AGAIN = Problem(
    "race",
    "{here.op} writes {span} of on-chip memory in {here.tile}, and nothing makes it wait for "
    "{other.op}, which writes them too; that is harmless only while both bring the same values",
    "remove one of the two, or add pl.system.bar_mte2() here",
    "warning",
)


class Write(NamedTuple):
    """One operand of an op, as the arguments of a function."""

    epoch: Val
    memory: Val
    base: Val
    """The address of the operand's byte 0 in the shadow memory."""
    data: Val
    """Where the host keeps that byte, or 0 if the values cannot be compared."""


class _Deferred(abi.Record):
    epoch = abi.Word()
    memory = abi.Word()
    base = abi.Word()
    data = abi.Word()
    """The `Write`."""
    earlier = abi.Word()
    earlier_mode = abi.Word()
    start = abi.Word()
    end = abi.Word()
    old_bytes = abi.Bytes(0)

    @property
    def size(self) -> Val:
        return self.end.load() - self.start.load()

    @property
    def place(self) -> Val:
        return pointer_to(self.data.load() + self.start.load() - self.base.load())


class _Queue(abi.Record):
    """The deferred conflicts of the running op, end to end."""

    used = abi.Word()
    capacity = abi.Word()
    latest = abi.Array(abi.Nested(_Deferred), 2)
    """The ranges that were deferred last, against a read and against a write."""
    entries = abi.Bytes(0)


def _stride(size: Val) -> Val:
    return (size + (_Deferred.SIZE + abi.WORD_BYTES - 1)) & -abi.WORD_BYTES


def _cores(cx: FunctionContext, *epochs: Val) -> list[CoreClocks]:
    return [clocks_of(cx, core_of(epoch)) for epoch in epochs]


def may_be_harmless(write: Write, earlier: Val) -> Val:
    """Whether equal values would excuse a conflict with an earlier write.

    On chip that goes for two cores and for two loads. Other pairs agree only by chance.
    """
    are_loads = pipe_of(write.epoch).eq(MTE2) & pipe_of(earlier).eq(MTE2)
    are_apart = core_of(write.epoch).ne(core_of(earlier))
    return write.data.ne(0) & (write.memory.eq(0) | are_apart | are_loads)


def defer(cx: FunctionContext, write: Write, earlier: Val, mode: Val, start: Val, end: Val) -> None:
    """Keeps a conflict with an earlier read or write, and the bytes as they are now."""
    root, needed = state_table(cx).overwritten, _stride(end - start)

    def allocate(capacity: Val) -> _Queue:
        return _Queue(arena.allocate(cx, capacity + _Queue.SIZE))

    def grow() -> None:
        old, capacity = _Queue(root.load()), 2 * (_Queue(root.load()).used.load() + needed)
        new = allocate(capacity)
        cx.copy(new.ptr, old.ptr, old.used.load() + _Queue.SIZE)
        new.capacity.store(capacity)
        root.store(new.ptr)

    def append() -> None:
        used = _Queue(root.load()).used.load()
        cx.if_(used + needed > _Queue(root.load()).capacity.load(), grow)
        queue = _Queue(root.load())
        entry = _Deferred(queue.entries.at(used))
        entry.assign(**write._asdict(), earlier=earlier, earlier_mode=mode, start=start, end=end)
        cx.copy(entry.old_bytes, entry.place, end - start)
        is_twin = are_twins(cx, *_cores(cx, write.epoch, earlier))
        # What a twin may change, a third core may not.
        queue.latest[mode].assign(start=start, end=is_twin.select(start, end))
        queue.used.store(used + needed)

    cx.if_(~arena.exists(root.load()), lambda: root.store(allocate(cx.constant(0)).ptr))
    latest = _Queue(root.load()).latest[mode]  # Many cores may have touched just these bytes.
    cx.if_(latest.start.load().ne(start) | latest.end.load().ne(end), append)


def settle(cx: FunctionContext, new_bytes: Operand = 0) -> None:
    """Reports the deferred conflicts whose bytes the op has changed.

    If it has yet to run, `new_bytes` is the distance from the bytes to their coming values.
    """
    _settle_if_any(cx, new_bytes)


@support("noinline", shared=True)
def _settle_if_any(cx: FunctionContext, distance: Val) -> None:
    queue = _Queue(state_table(cx).overwritten.load())

    def settle_used() -> None:
        cx.if_(queue.used.load().ne(0), lambda: _settle(cx, queue.ptr, distance))

    cx.if_(arena.exists(queue.ptr), settle_used)


@support(*COLD)
def _settle(cx: FunctionContext, pointer: Val, distance: Val) -> None:
    queue = _Queue(pointer)

    def settle_entry(offset: Val, has_warned: Val) -> list[Val]:
        entry = _Deferred(queue.entries.at(offset))
        epoch, earlier, base = entry.epoch.load(), entry.earlier.load(), entry.base.load()
        start, end = entry.start.load(), entry.end.load()
        compared = entry.old_bytes, entry.place.at(distance), entry.size
        has_changed = cx.call_libc("memcmp", *compared, result=i32).ne(0)
        is_reload = entry.memory.load().ne(0) & core_of(epoch).eq(core_of(earlier))
        own, other = _cores(cx, epoch, earlier)
        is_copy = repetition(cx).load().eq(Repetition.EXACT) & own.block.load().ne(
            other.block.load()
        )
        is_twin = are_twins(cx, own, other) & entry.earlier_mode.load().eq(Mode.WRITE)

        def warn() -> None:
            span = start - base, end - base
            report(cx, LOADED_AGAIN, here=place_of(epoch), other=place_of(earlier), span=span)

        def excuse() -> None:
            cx.if_(~(is_copy | is_twin), lambda: note_dependence(cx, Dependence.VALUES))
            cx.if_(is_reload & ~has_warned, warn)

        def complain() -> None:
            cx.if_(
                is_twin,
                lambda: state_table(cx).twins_differed.store(1),
                lambda: note_conflict(cx, earlier, entry.earlier_mode.load(), start, end),
            )

        def finish_operand() -> None:
            report_conflicts(cx, epoch, cx.constant(Mode.WRITE), entry.memory.load(), base)

        cx.if_(has_changed, complain, excuse)
        after = offset + _stride(entry.size)
        goes_on = after < queue.used.load()
        following = _Deferred(queue.entries.at(goes_on.select(after, offset)))
        cx.if_(~goes_on | following.base.load().ne(base), finish_operand)
        return [after, has_warned | (is_reload & ~has_changed)]

    start = [cx.constant(0), cx.constant(0, i1)]
    cx.while_(lambda *state: (state[0] < queue.used.load(), state), settle_entry, start)
    queue.used.store(0)
    cx.clear(queue.latest.ptr, _Queue.latest.size)
