"""Replaying the log in the serial order, to find the reads that see another write there."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from xdsl.dialects import arith

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks.arena import exists
from pypto_mlir.lowering.checks.findings import report, reporting_as
from pypto_mlir.lowering.checks.intervals import Interval
from pypto_mlir.lowering.checks.pages import PAGE_BITS
from pypto_mlir.lowering.checks.pipelines.log import (
    Action,
    Entry,
    Link,
    Log,
    Page,
    Piece,
    Stamp,
    block_entry,
    each_page,
    each_run,
)
from pypto_mlir.lowering.checks.races.conflicts import MEMORIES
from pypto_mlir.lowering.checks.races.state_table import Kind
from pypto_mlir.lowering.emit.builder import Val, address_of, pointer_to
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.lowering.emit.counters import fetch_add
from pypto_mlir.lowering.pl.descriptors import GroupDescriptor, Slot

_MEMORY = f"{{0:{'|'.join(['global', *MEMORIES[1:], 'scalar'])}}} memory"
_READS = f"{{here.op}} reads {{span}} of {_MEMORY} in {{here.tile}}, but in the pipeline's schedule"
_OVERWRITTEN = Problem(
    "pipeline",
    f"{_READS} {{other.op}} has by then overwritten them for another task",
    "give this data at least {1} slots, and an index that puts any {1} successive tasks in "
    "different slots, such as task % {1}; or lower preload; or, if the write is to another tile, "
    "move that one off these bytes",
)
_NOT_YET_WRITTEN = Problem(
    "pipeline",
    f"{_READS} {{other.op}} has yet to write them, since its stage has a longer delay",
    "read them in the stage that writes them or in a later one, or set preload=0",
)
_OTHER_SLOT = Problem(
    "pipeline",
    f"{_READS} that is another slot than in source order, since several stages share the group's "
    "cursor",
    "give the group at least {1} slots, and take them by an index such as group[task % {1}]",
)
_OTHER_SHAPE = Problem(
    "pipeline",
    "in the pipeline's schedule {here.op} finds the {0:valid shape|strides} of {here.tile} at "
    "[{1}, {2}], and not as {other.op} has left {0:it|them} in source order",
    "call {0:pl.set_validshape|pl.set_stride} in each stage that depends on it",
)
_WRITTEN_LAST = Problem(
    "pipeline",
    "in the pipeline's schedule {here.op} is the last to write {span} of {here.tile}, but in "
    "source order {other.op} is, for a later task",
    "let one stage write these bytes, or give each task its own",
)

_PRECEDENCE = 1 << 40
VARIABLES, _DESCRIPTORS = len(MEMORIES), -1
"""The `memory` in which arrays lie, and that of descriptors."""


class _Descriptor(abi.Record):
    """A valid shape, a tensor's strides or a cursor, as it is in the serial order."""

    values = abi.Array(abi.Word(), 2)
    place = abi.Word()


def _descriptor(cx: FunctionContext, address: Val) -> _Descriptor:
    return _Descriptor(block_entry(cx, Kind.DESCRIPTOR, address.lshr(3), _Descriptor.SIZE))


class SlotTaken(abi.Record):
    """The `values` of an entry whose `base` is the descriptor of a group.

    That may be gone by the time of the replay, so a piece for each slot has its address and number.
    """

    cursor = abi.Word()
    depth = abi.Word()
    step = abi.Word()
    slot = abi.Word()
    size = abi.Word()


class _Shift(abi.Record):
    """What replaces a `SlotTaken` once it has been replayed: where the slot is in both orders."""

    address = abi.Word()
    distance = abi.Word()
    descriptor = abi.Word()
    descriptor_distance = abi.Word()
    size = abi.Word()


@support("noinline", shared=True)
def catch_up(cx: FunctionContext, pointer: Val) -> None:
    """Replays the entries before which no core has anything left to do."""
    log = Log(pointer)
    first, second, third = (horizon.load() for horizon in log.horizons)
    horizon = first.smin(second).smin(third)

    def is_due() -> tuple[Val, list[Val]]:
        head = Entry(log.pending.next.load())
        arms = (
            (lambda: [Stamp(head.stamp.load()).position <= horizon]),
            (lambda: [exists(head.ptr)]),
        )
        return cx.if_(exists(head.ptr), *arms)[0], []

    cx.while_(is_due, lambda: _replay_first(cx, log))


def _replay_first(cx: FunctionContext, log: Log) -> None:
    entry, taken = Entry(log.pending.pop()), Entry(log.slots_taken.next.load())
    action, position = entry.action.load(), Stamp(entry.stamp.load()).position
    log.latest.store(pointer_to(cx.constant(0)))

    def forget_slots() -> None:
        is_over = Stamp(taken.stamp.load()).position.ne(position)
        cx.if_(is_over, lambda: log.slots_taken.move_all(log.free_entries))

    def take_slot() -> None:
        _take_slot(cx, entry)
        log.slots_taken.push(entry.ptr)

    def access() -> None:
        cx.if_(
            action <= Action.WRITE,
            lambda: _access_memory(cx, log.ptr, entry.ptr),
            lambda: _access_descriptor(cx, log, entry),
        )
        log.free_entries.push(entry.ptr)

    cx.if_(exists(taken.ptr), forget_slots)
    cx.if_(action.eq(Action.TAKE_SLOT), take_slot, access)
    entry.pieces.move_all(log.free_pieces)


def _take_slot(cx: FunctionContext, entry: Entry) -> None:
    """Steps the serial order's cursor, which is kept as the number of its steps."""
    cursor, depth, step, slot, size = (value.load() for value in entry.values)
    steps = fetch_add(_descriptor(cx, cursor).values[0], step.smax(0))
    serial = (steps + step + 2 * depth - 1).apply(arith.RemUIOp, depth)
    shift, group = _Shift(entry.values.ptr), GroupDescriptor(pointer_to(entry.base.load()))
    shift.assign(address=0, distance=0, descriptor_distance=(serial - slot) * Slot.SIZE, size=size)
    shift.descriptor.store(address_of(group.slot(slot).tile.ptr))

    def locate(node: Val) -> None:
        number, address = Piece(node).seen.load(), Piece(node).start.load()
        taken = number.eq(slot).select(address, 0)
        fetch_add(shift.address, taken)
        fetch_add(shift.distance, number.eq(serial).select(address, 0) - taken)

    entry.pieces.each(locate)


@support("noinline", shared=True)
def _shift_of(cx: FunctionContext, log: Val, core: Val, memory: Val, address: Val) -> Val:
    """How much further on some bytes are in the serial order, where a cursor gives another slot."""

    def consider(node: Val, is_found: Val, distance: Val) -> list[Val]:
        taken, is_descriptor = Entry(node), memory.eq(_DESCRIPTORS)
        shift = _Shift(taken.values.ptr)
        is_inside = (address - shift.address.load()).compare("ult", shift.size.load())
        matches = taken.core.load().eq(core) & is_descriptor.select(
            shift.descriptor.load().eq(address), taken.memory.load().eq(memory) & is_inside
        )
        its = is_descriptor.select(shift.descriptor_distance.load(), shift.distance.load())
        return [taken.link.next.load(), matches, matches.select(its, distance)]

    start = [Log(log).slots_taken.next.load(), core.ne(core), cx.constant(0)]
    return cx.while_(lambda *state: (exists(state[0]) & ~state[1], state), consider, start)[2]


class _Mismatch(abi.Record):
    """The first bytes of a read that sees another write, and all further ones like them."""

    start = abi.Word()
    end = abi.Word()
    seen = abi.Word()
    serial = abi.Word()
    shift = abi.Word()

    def note(self, start: Val, end: Val, seen: Stamp, serial: Stamp, shift: Val) -> None:
        cx = self.ptr.builder

        def begin() -> None:
            self.assign(start=start, end=end, seen=seen.word, serial=serial.word, shift=shift)

        def widen() -> None:
            self.assign(start=self.start.load().smin(start), end=self.end.load().smax(end))

        cx.if_(self.end.load().eq(0), begin, lambda: cx.if_(self.seen.load().eq(seen.word), widen))


def _agree(one: Stamp, other: Stamp) -> Val:
    """Whether two writes leave the same bytes, as far as their order goes."""
    return one.position.eq(other.position) | (one.commutes & other.commutes)


@support("noinline", shared=True)
def _access_memory(cx: FunctionContext, log: Val, pointer: Val) -> None:
    entry, mismatch = Entry(pointer), _Mismatch(cx.stack(_Mismatch.SIZE))
    own, base, writes = Stamp(entry.stamp.load()), entry.base.load(), entry.action.load().ne(0)
    mismatch.end.store(0)

    def visit_piece(node: Val) -> None:
        start, end, seen = Piece(node).start.load(), Piece(node).end.load(), Piece(node).seen.load()
        shift = _shift_of(cx, log, entry.core.load(), entry.memory.load(), start)
        each_page(cx, base + shift + start, base + shift + end, partial(visit, Stamp(seen), shift))

    def visit(seen: Stamp, shift: Val, page: Page, origin: Val, low: Val, high: Val) -> None:
        def compare(first: Val, last: Val, serial: Stamp) -> None:
            is_future = seen.position > own.position
            is_same = _agree(seen, serial) & ~is_future
            is_same |= own.commutes & (seen.commutes | serial.commutes)
            # A scratch tile that is filled only in part holds what earlier tasks have left there.
            is_leftover = entry.sees_own_write.load().ne(0) & (
                (serial.task < own.task) | serial.word.eq(0)
            )
            span = origin - base - shift + first, origin - base - shift + last
            cx.if_(~is_same & ~is_leftover, lambda: mismatch.note(*span, seen, serial, shift))

        def write() -> None:
            page.serial.insert(Interval(low, high, own.word))

        cx.if_(writes, write, lambda: each_run(page.serial, low, high, compare))

    entry.pieces.each(visit_piece)
    cx.if_(mismatch.end.load().ne(0), lambda: _report_read(cx, pointer, mismatch.ptr))


@contextmanager
def _as_made_by(cx: FunctionContext, core: Val, trips: Val) -> Iterator[None]:
    """The findings made inside it go before all others, which may only be their symptoms."""
    sequence = cx.worker.checks.finding_sequence
    fetch_add(sequence, -_PRECEDENCE)
    with reporting_as(cx, abi.Core(pointer_to(core)).block_idx.load(), trips):
        yield
    fetch_add(sequence, _PRECEDENCE)


@support(*COLD)
def _report_read(cx: FunctionContext, pointer: Val, found: Val) -> None:
    entry, mismatch = Entry(pointer), _Mismatch(found)
    own, seen, serial = (Stamp(w.load()) for w in (entry.stamp, mismatch.seen, mismatch.serial))

    def complain(problem: Problem, other: Stamp) -> Callable[[], None]:
        lead = own.delay - other.delay
        values = [entry.memory.load(), lead.smax(-lead).smax(1) + 1]
        span = mismatch.start.load(), mismatch.end.load()
        places = {"here": own.place, "other": other.place}
        return lambda: report(cx, problem, **places, span=span, values=values)

    is_early = (serial.turn > own.turn) | (seen.turn < serial.turn)
    by_order = complain(_NOT_YET_WRITTEN, serial), complain(_OVERWRITTEN, seen)
    by_cursor = complain(_OTHER_SLOT, Stamp(serial.word.ne(0).select(serial.word, seen.word)))
    with _as_made_by(cx, entry.core.load(), entry.trips.ptr):
        cx.if_(mismatch.shift.load().ne(0), by_cursor, lambda: cx.if_(is_early, *by_order))


def _access_descriptor(cx: FunctionContext, log: Log, entry: Entry) -> None:
    address, place = entry.base.load(), Stamp(entry.stamp.load()).place
    shift = _shift_of(cx, log.ptr, entry.core.load(), _DESCRIPTORS, address)
    serial = _descriptor(cx, address + shift)
    first, second = (value.load() for value in entry.values.first(2))

    def write() -> None:
        cx.copy(serial.values.ptr, entry.values.ptr, _Descriptor.values.size)
        serial.place.store(place)

    def complain() -> None:
        values = [entry.memory.load().eq(0).resize(64), first, second]
        with _as_made_by(cx, entry.core.load(), entry.trips.ptr):
            report(cx, _OTHER_SHAPE, here=place, other=serial.place.load(), values=values)

    def compare() -> None:
        differs = serial.values[0].load().ne(first) | serial.values[1].load().ne(second)
        cx.if_(differs & serial.place.load().ne(0), complain)

    cx.if_(entry.action.load().eq(Action.WRITE_DESCRIPTOR), write, compare)


@support(*COLD)
def compare_outputs(cx: FunctionContext, log: Val) -> None:
    """Reports the bytes of tensors that the two orders leave to different writes."""

    def compare_page(node: Val) -> None:
        page = Page(node)

        def compare_run(low: Val, high: Val, last: Stamp) -> None:
            def compare(start: Val, end: Val, serial: Stamp) -> None:
                span = page.offset.load() + start, page.offset.load() + end

                def complain() -> None:
                    with _as_made_by(cx, page.core.load(), cx.state.checks.trips.ptr):
                        report(cx, _WRITTEN_LAST, here=last.place, other=serial.place, span=span)

                cx.if_(~_agree(last, serial), complain)

            each_run(page.serial, low, high, compare)

        each_run(page.scheduled, cx.constant(0), cx.constant(1 << PAGE_BITS), compare_run)

    # The earliest first, so that a finding's bytes do not depend on where pages cut the tensor.
    pages = Link(cx.stack(Link.SIZE))
    pages.next.store(pointer_to(cx.constant(0)))
    Log(log).reordered.move_all(pages)
    pages.each(compare_page)
