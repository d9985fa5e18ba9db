"""Origin tracking: what each origin id stands for, and the findings that are made of them.

A raw id names the op that met never-written bytes, and the finding depends on what uses them. Any
other id is poison: it holds the finding that is due if the data is ever used. That may be a result
which such bytes went into, say a row's sum, since kernels compute on garbage rows and drop them.
Where ids meet, the higher one wins.
"""

import operator
from enum import Enum, IntEnum
from functools import reduce
from typing import Any, NamedTuple

from xdsl.dialects.builtin import i8
from xdsl.ir import Operation, SSAValue

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.checks import Dependence
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks import findings
from pypto_mlir.lowering.checks.undefined.shadow_memory import (
    MIXED,
    NEVER_WRITTEN,
    Origin,
    any_set,
    set_bytes,
    shared_shadow,
)
from pypto_mlir.lowering.emit.builder import Operand, Val, address_of
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.passes.analysis.names import name_of


class Grade(Enum):
    """The ranges of ids, from the least alarming to the most."""

    REPORTED = range(1, 16)
    """Poison that is harmless in global memory, or whose cause has had its warning already."""
    OVERWRITTEN = range(16, 24)
    """Poison that stands where other data was, and is the same on the device."""
    SKIPPED = range(24, 56)
    """Raw: a masked store has passed over the bytes."""
    READ = range(56, 136)
    """Raw: an op has read the bytes."""
    HOLE = range(136, 144)
    """Poison that is an error once it is reduced, as raw data is."""
    MILD = range(144, 176)
    SEVERE = range(176, MIXED)
    """Poison that is an error even in global memory."""


class Sink(IntEnum):
    """The ways in which data is used. A finding has this as its first value."""

    MEMORY = 0
    HISTOGRAM = 1
    INDEX = 2
    BRANCH = 3


class Cause(NamedTuple):
    """A kind of poison, and the finding that it leads to."""

    grade: Grade
    stored: Problem | None
    """The one for data that reaches global memory or a histogram."""
    steering: Problem | None
    """The one for data that reaches an index, an address or a branch."""
    unused: Problem | None = None
    """The one for suspect data that reaches none of them."""


class UndefinedUse(NamedTuple):
    """Undefined data at a place: its origin id, or 0 for none, and the bytes or lanes with it."""

    here: Val
    origin: Val
    start: Operand = 0
    stop: Operand = 0


def reader(cx: FunctionContext, op: Any, tile: SSAValue | str) -> Val:
    """The place at which `op` reads `tile`."""
    name = tile if isinstance(tile, str) else name_of(tile)
    whose = f" of {name if ' ' in name else repr(name)}" if name else ""
    note = f"{op.source_name} read never-written bytes{whose} here"
    return findings.place(cx, name, op=op, name=op.source_name, note=note)


def user(
    cx: FunctionContext, op: Operation | None, tile: SSAValue | str = "", name: str | None = None
) -> Val:
    """The place at which `op` takes data to a `Sink`."""
    return findings.place(cx, tile, op=op, name=name, note="the data is used here")


def record_of(cx: FunctionContext, origin: Val) -> Origin:
    return shared_shadow(cx).origins[origin.resize(64)]


def uniform_ids(cx: FunctionContext, origin: Val) -> Val:
    """The address of a register's worth of an id, or 0 for 0. A higher id has a higher one."""
    return origin.ne(0).select(address_of(record_of(cx, origin).ids), 0)


def is_among(origin: Val, first: Grade, last: Grade | None = None) -> Val:
    start, stop = first.value.start, (last or first).value.stop
    return (origin - start).compare("ult", stop - start)


def is_raw(origin: Val) -> Val:
    return is_among(origin, Grade.SKIPPED, Grade.READ)


def is_garbage(cx: FunctionContext, origin: Val) -> Val:
    """Whether an id stands for data that must not steer, and not just for another known value."""
    is_reported = is_among(origin, Grade.REPORTED)
    record = record_of(cx, is_reported.select(origin, 0))
    is_worse = origin.compare("uge", Grade.SKIPPED.value.start)
    return is_reported.select(record.steering.load().ne(0), is_worse)


# Making ids


def begin_launch(cx: FunctionContext) -> None:
    """Forgets all ids.

    `origin_counts` has a byte for each grade, which counts its ids, and then the `spill_count`.
    `pending_origins` is the first of the list of origins whose `unused` finding is pending.
    """
    cx.header.own_worker.checks.assign(origin_counts=0, pending_origins=0)


def spill_count(cx: FunctionContext) -> Val:
    """The byte that counts the `Shadow.spills`."""
    return cx.worker.checks.origin_counts.at(len(Grade))


def _range_of(grade: Grade) -> tuple[int, int, int]:
    return list(Grade).index(grade), grade.value.start, grade.value[-1]


def problem_numbers(cx: FunctionContext, *problems: Problem | None) -> list[Operand]:
    return [findings.number_of(cx, problem) if problem else 0 for problem in problems]


@support(*COLD)
def _intern(cx: FunctionContext, grade: Val, first: Val, last: Val, *fields: Val) -> Val:
    """Finds or makes the id with a key. A grade's last id serves all that there is no room for."""
    key = dict(zip(("other", "here", "stored", "steering"), fields, strict=True))
    counter = cx.worker.checks.origin_counts.at(grade)
    end = counter.load(i8).resize(64) + first

    def differs(origin: Val) -> tuple[Val, list[Val]]:
        record = record_of(cx, origin)
        differences = (getattr(record, name).load().ne(value) for name, value in key.items())
        return (origin < end) & reduce(operator.or_, differences), [origin]

    origin = cx.while_(differs, lambda origin: [origin + 1], [first])[0].smin(last)
    record = record_of(cx, origin)

    def make() -> None:
        counter.store((end + 1 - first).resize(8))
        record.assign(pending=0, is_reported=0)
        set_bytes(cx, record.ids, origin.resize(8), Origin.ids.size)

    cx.if_(origin.eq(end), make)
    record.assign(**key)
    return origin.resize(8)


def raw(cx: FunctionContext, grade: Grade, place: Val) -> Val:
    """The raw id for an op's place."""
    return _intern(cx, *_range_of(grade), place, 0, 0, 0)


def as_read(cx: FunctionContext, ids: Val, place: Val) -> Val:
    """One origin id or a vector of them, once the op at `place` has read their bytes."""
    is_new = ids.eq(NEVER_WRITTEN)
    has_new, has_any = (any_set(is_new), any_set(ids)) if ids.lanes else (is_new, ids.ne(0))
    return is_new.select(ids.like(_note_read(cx, place, has_new, has_any)), ids)


@support("noinline", "optsize", shared=True)
def _note_read(cx: FunctionContext, place: Val, has_new: Val, has_any: Val) -> Val:
    cx.if_(has_any, lambda: findings.note_dependence(cx, Dependence.GARBAGE))
    return cx.if_(has_new, lambda: [raw(cx, Grade.READ, place)], lambda: [cx.constant(0, i8)])[0]


def blame(
    cx: FunctionContext,
    cause: Cause,
    here: Operand,
    other: Operand = 0,
    span: tuple[Operand, Operand] = (0, 0),
) -> Val:
    """The poison for data that the op at `here` has spoilt. The use is the default `other`."""
    problems = problem_numbers(cx, cause.stored, cause.steering)
    return _describe(cx, _intern(cx, *_range_of(cause.grade), other, here, *problems), *span)


@support(*COLD)
def _describe(cx: FunctionContext, origin: Val, start: Val, stop: Val) -> Val:
    record = record_of(cx, origin)

    def describe() -> None:
        record.assign(start=start, stop=stop, core=cx.header.block_idx.load())
        cx.copy(record.trips.ptr, cx.state.checks.trips.ptr, Origin.trips.size)

    cx.if_(record.pending.load().eq(0), describe)
    return origin


@support(*COLD)
def skipped(cx: FunctionContext, place: Val, stored: Val, steering: Val) -> Val:
    """The id for bytes that a store has passed over. It is poison if there are problems for it."""

    def hole() -> list[Val]:
        origin = _intern(cx, *_range_of(Grade.HOLE), 0, place, stored, steering)
        return [_describe(cx, origin, 0, 0)]

    return cx.if_(steering.eq(0), lambda: [raw(cx, Grade.SKIPPED, place)], hole)[0]


def cause_arguments(cx: FunctionContext, cause: Cause) -> list[Operand]:
    """A cause as the arguments of `poison`."""
    return [
        *_range_of(cause.grade),
        *problem_numbers(cx, cause.stored, cause.steering, cause.unused),
    ]


@support(*COLD)
def poison(cx: FunctionContext, is_suspect: Val, *arguments: Val) -> Val:
    """The id for what is computed from an `UndefinedUse`, which the `cause_arguments` follow.

    The first cause is the one it keeps. What `is_suspect` is reported even if it goes unused.
    """
    here, origin, start, stop, *ids, stored, steering, unused = arguments
    source, is_hole = record_of(cx, origin), is_among(origin, Grade.HOLE)

    def make() -> list[Val]:
        error = source.steering.load()
        own = [(source.here.load(), here), (error, stored), (error, steering)]
        key = [source.other.load(), *(is_hole.select(*pair) for pair in own)]
        made = _describe(cx, _intern(cx, *ids, *key), is_hole.select(stop, start), stop)
        record, head = record_of(cx, made), cx.worker.checks.pending_origins

        def enlist() -> None:
            sequence = cx.worker.checks.finding_sequence
            record.assign(next=head.load(), unused=unused, sequence=sequence.load())
            sequence.store(sequence.load() + 1)
            head.store(made.resize(64))

        def keep_pending() -> None:
            cx.if_(record.pending.load().eq(0), enlist)
            record.pending.store(record.pending.load() + 1)

        cx.if_(is_suspect & ~is_hole, keep_pending)
        return [made]

    worsens = is_hole & ids[1].eq(Grade.SEVERE.value.start)
    return cx.if_(is_raw(origin) | worsens, make, lambda: [origin])[0]


def poisoned(ids: Val, origin: Val) -> Val:
    """The ids of results, with the `poison` of the worst for each that is raw or worse."""
    return ids.compare("uge", Grade.SKIPPED.value.start).select(ids.like(origin), ids)


# Findings


def report(cx: FunctionContext, problem: Problem, sink: Sink, use: UndefinedUse) -> None:
    """Reports a use, unless its origin is 0. For poison it reports the cause of that instead."""
    report_use(cx, *use_arguments(cx, problem, sink), *use)


def use_arguments(cx: FunctionContext, problem: Problem, sink: Sink) -> list[Operand]:
    return [findings.capacity_for(problem), findings.number_of(cx, problem), sink]


@support(*COLD)
def report_use(cx: FunctionContext, capacity: Val, problem: Val, sink: Val, *use: Val) -> None:
    """Does what `report` does, given the `use_arguments`. Values for the message may follow."""
    here, origin, start, stop, *values = use
    record = record_of(cx, origin)

    def record_use() -> None:
        other = record.other.load()
        other = other.eq(here).select(0, other)
        findings.record(cx, capacity, problem, here, other, (start, stop), values)

    def record_cause() -> None:
        steers = sink >= Sink.INDEX
        due = steers.select(record.steering.load(), record.stored.load())
        is_error = steers | is_among(origin, Grade.SEVERE)
        record.is_reported.store(1)
        cx.if_(due.ne(0), lambda: _record_cause(cx, origin, due, is_error, here, sink))

    cx.if_(origin.ne(0), lambda: cx.if_(is_raw(origin), record_use, record_cause))


@support(*COLD)
def _record_cause(
    cx: FunctionContext, origin: Val, problem: Val, is_error: Val, use: Val, sink: Val
) -> None:
    record = record_of(cx, origin)
    here, other, *span = (f.load() for f in (record.here, record.other, record.start, record.stop))
    other = other.eq(0).select(use, other)
    capacity = is_error.select(abi.MAX_FINDINGS, abi.MAX_FINDINGS // 2)
    with findings.reporting_as(cx, record.core.load(), record.trips.ptr):
        other = other.eq(here).select(0, other)
        values = [sink, record.thread.load()]
        findings.record(cx, capacity, problem, here, other, (span[0], span[1]), values)


@support("noinline", "optsize", shared=True)
def report_unused(cx: FunctionContext) -> None:
    """Makes the pending findings of the poison that nothing has used."""
    head, sequence = cx.worker.checks.pending_origins, cx.worker.checks.finding_sequence
    next_number = sequence.load()

    def settle(origin: Val) -> list[Val]:
        record = record_of(cx, origin)
        arguments = origin.resize(8), record.unused.load(), origin.eq(0), 0, 0
        times = record.is_reported.load().eq(0).select(record.pending.load(), 0)
        sequence.store(record.sequence.load())
        cx.for_(0, times, 1, lambda _: _record_cause(cx, *arguments), plain=True)
        record.pending.store(0)
        return [record.next.load()]

    cx.while_(lambda origin: (origin.ne(0), [origin]), settle, [head.load()])
    head.store(0)
    sequence.store(next_number)
