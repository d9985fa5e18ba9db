"""Interval sets: sorted, disjoint ranges of bytes, each with the time when it was last touched.

Neighbours of the same time are merged, so there are usually few, and never more than bytes.
"""

from collections.abc import Callable
from typing import NamedTuple

from xdsl.dialects.builtin import i1, i32

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks import arena
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import FunctionContext, support

_FIRST_CAPACITY = 4


class Interval(NamedTuple):
    start: Val
    end: Val
    time: Val


class _Entry(abi.Record):
    """An `Interval` in memory."""

    start = abi.Bytes(4, alignment=4)
    end = abi.Bytes(4, alignment=4)
    time = abi.Word()


class IntervalSet(abi.Record):
    """A growing array of intervals. All zeros is an empty set."""

    entries = abi.Pointer()
    length = abi.Word()
    capacity = abi.Word()

    @property
    def cx(self) -> FunctionContext:
        return self.ptr.builder

    def entry(self, index: Operand) -> _Entry:
        return _Entry.item(self.entries.load(), index)

    def get(self, index: Operand) -> Interval:
        entry = self.entry(index)
        start, end = (field.load(i32).resize(64) for field in (entry.start, entry.end))
        return Interval(start, end, entry.time.load())

    def put(self, index: Val, interval: Interval) -> None:
        start, end, time = interval
        self.entry(index).assign(start=start.resize(32), end=end.resize(32), time=time)

    def seek(self, start: Val) -> Val:
        """The index of the first interval that ends at `start` or later."""
        return _seek(self.cx, self.ptr, start)

    def scan(self, index: Val, end: Val, visit: Callable[[Interval], None] | None = None) -> Val:
        """Visits the intervals from `index` that start before `end`, and gives the next index."""

        def goes_on(index: Val) -> tuple[Val, list[Val]]:
            is_left = index < self.length.load()
            arms = (lambda: [self.get(index).start < end]), (lambda: [is_left])
            return self.cx.if_(is_left, *arms)[0], [index]

        def step(index: Val) -> list[Val]:
            if visit:
                visit(self.get(index))
            return [index + 1]

        return self.cx.while_(goes_on, step, [index])[0]

    def has_any(self, sought: Val, start: Val, end: Val) -> Val:
        """Whether it holds any of some bytes. `sought` is the result of `seek` for their start."""

        def overlaps(index: Val) -> Val:
            def compare() -> list[Val]:
                old = self.get(index)
                return [(old.start < end) & (start < old.end)]

            is_left = index < self.length.load()
            return self.cx.if_(is_left, compare, lambda: [is_left])[0]

        return overlaps(sought) | overlaps(sought + 1)  # The first may only border on them.

    def insert(self, interval: Interval, sought: Val | None = None) -> Val:
        """Gives some bytes a time. The result is the index of their interval.

        `sought` is the result of `seek` for their start, if the caller has it.
        """
        first = self.seek(interval.start) if sought is None else sought
        return _insert(self.cx, self.ptr, first, *interval)

    def append(self, interval: Interval) -> None:
        """Adds an interval at the end, whatever the order."""
        count = self.length.load()
        self.reserve(count + 1)
        self.put(count, interval)
        self.length.store(count + 1)

    def reserve(self, count: Val) -> None:
        def grow() -> None:
            # Two more than a power of two: that many are common, and `insert` may add two.
            self.capacity.store((2 * self.capacity.load() - 2).smax(_FIRST_CAPACITY))
            entries = arena.allocate(self.cx, self.capacity.load() * _Entry.SIZE)
            self.cx.copy(entries, self.entries.load(), self.length.load() * _Entry.SIZE)
            self.entries.store(entries)

        self.cx.if_(self.cx.unlikely(count > self.capacity.load()), grow)


@support("noinline", shared=True)
def _seek(cx: FunctionContext, pointer: Val, start: Val) -> Val:
    intervals = IntervalSet(pointer)

    def halve(low: Val, count: Val) -> list[Val]:
        # With a mask and not a choice, which LLVM would make a branch that no CPU can predict.
        half = count >> 1
        return [low + (((intervals.get(low + half).end - start) >> 63) & (count - half)), half]

    whole = [cx.constant(0), intervals.length.load()]
    return cx.while_(lambda *state: (state[1] > 0, state), halve, whole)[0]


@support("noinline", shared=True)
def _insert(cx: FunctionContext, pointer: Val, first: Val, start: Val, end: Val, time: Val) -> Val:
    """Replaces the intervals that a new one overlaps or touches. The outer two may leave a rest."""
    intervals = IntervalSet(pointer)
    count = intervals.length.load()
    intervals.reserve(count + 2)
    stop = intervals.scan(first, end + 1)
    left, right = intervals.get(first), intervals.get((stop - 1).smax(0))
    reaches_left = (first < stop) & (left.start < start)
    reaches_right = (first < stop) & (right.end > end)
    keeps_left, keeps_right = reaches_left & left.time.ne(time), reaches_right & right.time.ne(time)
    new = first + keeps_left.resize(64)
    tail = new + 1 + keeps_right.resize(64)

    def move_tail() -> None:
        target, source = intervals.entry(tail).ptr, intervals.entry(stop).ptr
        size = (count - stop) * _Entry.SIZE
        cx.call_intrinsic("memmove", target, source, size, cx.constant(0, i1))

    cx.if_(tail.ne(stop) & (stop < count), move_tail)
    intervals.length.store(count + tail - stop)
    cx.if_(keeps_left, lambda: intervals.put(first, left._replace(end=start)))
    cx.if_(keeps_right, lambda: intervals.put(new + 1, right._replace(start=end)))
    joined_start = (reaches_left & ~keeps_left).select(left.start, start)
    joined_end = (reaches_right & ~keeps_right).select(right.end, end)
    intervals.put(new, Interval(joined_start, joined_end, time))
    return new
