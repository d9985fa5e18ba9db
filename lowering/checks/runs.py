"""Sorted, disjoint runs of bytes, each with the time at which it was last touched.

Neighbours of the same time are one run, so there are never more runs than bytes, and usually few.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

from xdsl.dialects.builtin import i1, i32

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks import heap
from pypto_mlir.lowering.context import FunctionContext, support
from pypto_mlir.lowering.emitter import POINTER, Operand, Val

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

    def first(self, is_far_enough: Callable[[Run], Val]) -> Val:
        """The index of the first run that passes a test which all later ones pass too."""

        def halve(low: Val, high: Val) -> list[Val]:
            middle = low + high >> 1
            passes = is_far_enough(self.get(middle))
            return [passes.select(low, middle + 1), passes.select(middle, high)]

        whole = [self.cx.constant(0), self.length]
        return self.cx.repeat(lambda low, high: (low < high, [low, high]), halve, whole)[0]

    def assign(self, run: Run) -> Val:
        """Gives some bytes of Vec memory a time. The result is the index of their run."""
        return _assign_run(self.cx, self.header, *run)

    def reserve(self, count: Val) -> None:
        capacity = self.field(Header.CAPACITY)

        def grow() -> None:
            capacity.store((2 * capacity.load()).smax(_FIRST_CAPACITY))
            array = heap.allocate(self.cx, capacity.load() * _RUN_BYTES)
            self.cx.copy(array, self.entry(0), self.length * _RUN_BYTES)
            self.field(Header.ARRAY).store(array)

        self.cx.branch(self.cx.rarely(count > capacity.load()), grow)


@support("noinline")
def _assign_run(cx: FunctionContext, header: Val, start: Val, end: Val, time: Val) -> Val:
    """Replaces the runs that it overlaps or touches. The outer two may leave a remnant."""
    runs = Runs(cx, header)
    count = runs.length
    runs.reserve(count + 2)
    first, stop = runs.first(lambda run: run.end >= start), runs.first(lambda run: run.start > end)
    left, right = runs.get(first), runs.get((stop - 1).smax(0))
    reaches_left = (first < stop) & (left.start < start)
    reaches_right = (first < stop) & (right.end > end)
    keeps_left, keeps_right = reaches_left & left.time.ne(time), reaches_right & right.time.ne(time)
    new = first + keeps_left.resize(64)
    tail = new + 1 + keeps_right.resize(64)

    def move_tail() -> None:
        size = (count - stop) * _RUN_BYTES
        cx.perform("memmove", runs.entry(tail), runs.entry(stop), size, cx.constant(0, i1))

    cx.branch(tail.ne(stop) & (stop < count), move_tail)
    runs.field(Header.LENGTH).store(count + tail - stop)
    cx.branch(keeps_left, lambda: runs.put(first, left._replace(end=start)))
    cx.branch(keeps_right, lambda: runs.put(new + 1, right._replace(start=end)))
    joined_start = (reaches_left & ~keeps_left).select(left.start, start)
    joined_end = (reaches_right & ~keeps_right).select(right.end, end)
    runs.put(new, Run(joined_start, joined_end, time))
    return new
