"""Sorted, disjoint runs of bytes, each with the time at which it was last touched.

Neighbours of the same time are one run, so there are never more runs than bytes, and usually few.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

from xdsl.dialects.builtin import i1, i32

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks import arena
from pypto_mlir.lowering.emit.builder import POINTER, Operand, Val
from pypto_mlir.lowering.emit.context import FunctionContext, support

_RUN_BYTES = 16
_FIRST_CAPACITY = 4


class Header(IntEnum):
    """All zeros is an empty set."""

    ARRAY = 0
    LENGTH = 1
    CAPACITY = 2
    END = 3


class Run(NamedTuple):
    start: Val
    end: Val
    time: Val


class Runs(NamedTuple):
    cx: FunctionContext
    header: Val

    def field(self, word: Header) -> Val:
        return self.header.at(word * abi.WORD_BYTES)

    @property
    def length(self) -> Val:
        return self.field(Header.LENGTH).load()

    def entry(self, index: Operand) -> Val:
        return self.field(Header.ARRAY).load(POINTER).at(self.cx.index(index) * _RUN_BYTES)

    def get(self, index: Operand) -> Run:
        entry = self.entry(index)
        start, end = (entry.at(at).load(i32).resize(64) for at in (0, 4))
        return Run(start, end, entry.at(8).load())

    def put(self, index: Val, run: Run) -> None:
        entry = self.entry(index)
        entry.store(run.start.resize(32))
        entry.at(4).store(run.end.resize(32))
        entry.at(8).store(run.time)

    def seek(self, start: Val) -> Val:
        """The index of the first run that ends at `start` or later."""
        return _seek_run(self.cx, self.header, start)

    def skip(self, index: Val, visit: Callable[[Run], None] | None, end: Val) -> Val:
        """Goes through the runs from `index` that start before `end`, and gives the next index."""

        def goes_on(index: Val) -> tuple[Val, list[Val]]:
            is_left = index < self.length
            arms = (lambda: [self.get(index).start < end]), (lambda: [is_left])
            return self.cx.if_(is_left, *arms)[0], [index]

        def step(index: Val) -> list[Val]:
            if visit:
                visit(self.get(index))
            return [index + 1]

        return self.cx.while_(goes_on, step, [index])[0]

    def assign(self, run: Run, sought: Val | None = None) -> Val:
        """Gives some bytes a time. The result is the index of their run.

        `sought` is the result of `seek` for their start, if the caller has it.
        """
        first = self.seek(run.start) if sought is None else sought
        return _assign_run(self.cx, self.header, first, *run)

    def reserve(self, count: Val) -> None:
        capacity = self.field(Header.CAPACITY)

        def grow() -> None:
            # Two more than a power of two: that many runs are common, and `assign` may add two.
            capacity.store((2 * capacity.load() - 2).smax(_FIRST_CAPACITY))
            array = arena.allocate(self.cx, capacity.load() * _RUN_BYTES)
            self.cx.copy(array, self.entry(0), self.length * _RUN_BYTES)
            self.field(Header.ARRAY).store(array)

        self.cx.if_(self.cx.unlikely(count > capacity.load()), grow)


@support("noinline")
def _seek_run(cx: FunctionContext, header: Val, start: Val) -> Val:
    runs = Runs(cx, header)

    def halve(low: Val, count: Val) -> list[Val]:
        # With a mask and not a choice, which LLVM would make a branch that no CPU can predict.
        half = count >> 1
        return [low + (((runs.get(low + half).end - start) >> 63) & (count - half)), half]

    return cx.while_(lambda *state: (state[1] > 0, state), halve, [cx.constant(0), runs.length])[0]


@support("noinline")
def _assign_run(
    cx: FunctionContext, header: Val, first: Val, start: Val, end: Val, time: Val
) -> Val:
    """Replaces the runs that it overlaps or touches. The outer two may leave a remnant."""
    runs = Runs(cx, header)
    count = runs.length
    runs.reserve(count + 2)
    stop = runs.skip(first, None, end + 1)
    left, right = runs.get(first), runs.get((stop - 1).smax(0))
    reaches_left = (first < stop) & (left.start < start)
    reaches_right = (first < stop) & (right.end > end)
    keeps_left, keeps_right = reaches_left & left.time.ne(time), reaches_right & right.time.ne(time)
    new = first + keeps_left.resize(64)
    tail = new + 1 + keeps_right.resize(64)

    def move_tail() -> None:
        size = (count - stop) * _RUN_BYTES
        cx.call_intrinsic("memmove", runs.entry(tail), runs.entry(stop), size, cx.constant(0, i1))

    cx.if_(tail.ne(stop) & (stop < count), move_tail)
    runs.field(Header.LENGTH).store(count + tail - stop)
    cx.if_(keeps_left, lambda: runs.put(first, left._replace(end=start)))
    cx.if_(keeps_right, lambda: runs.put(new + 1, right._replace(start=end)))
    joined_start = (reaches_left & ~keeps_left).select(left.start, start)
    joined_end = (reaches_right & ~keeps_right).select(right.end, end)
    runs.put(new, Run(joined_start, joined_end, time))
    return new
