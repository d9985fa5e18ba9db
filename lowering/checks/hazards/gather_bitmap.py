"""A byte for each element of a tile, set once a gather has read it.

Scattered elements are much quicker to mark than to sort into runs, so that is done only at the end.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

from xdsl.dialects.builtin import i8, i32

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks import arena
from pypto_mlir.lowering.emit.builder import POINTER, Val, address_of, int_type
from pypto_mlir.lowering.emit.context import FunctionContext, support


class Header(IntEnum):
    COUNT = 0
    """Of the elements, or 0 if no tile has been chosen."""
    FIRST = 1
    """The address of the first one, shifted down."""
    SHIFT = 2
    ARRAY = 3
    CAPACITY = 4
    END = 5


class Marks(NamedTuple):
    cx: FunctionContext
    header: Val

    def field(self, word: Header) -> Val:
        return self.header.at(word * abi.WORD_BYTES)

    def try_to_mark(
        self, tile: tuple[Val, Val], address: Val, indices: Val, scale: int, unit: int
    ) -> Val:
        """Marks elements that lie in `tile`. It fails if the marks are those of another tile."""
        spilled, shift = self.cx.stack(indices.width // 8 * (indices.lanes or 1)), _log2(unit)
        spilled.store(indices)
        first, count = tile[0] >> shift, ((tile[1] - 1) >> shift) - (tile[0] >> shift) + 1
        layout = {"lanes": indices.lanes, "width": indices.width, "scale": scale, "shift": shift}
        return _mark(self.cx, self.header, count, first, address, spilled, **layout)

    def each_run(self, body: Callable[[Val, Val], None]) -> None:
        """`body` takes the first address and the one after the last."""
        array = self.field(Header.ARRAY).load(POINTER)
        count, first, shift = (self.field(word).load() for word in _LAYOUT)

        def scale(start: Val, end: Val) -> None:
            body((first + start) << shift, (first + end) << shift)

        each_marked_run(self.cx, array, self.cx.constant(0), count, scale)


def each_marked_run(
    cx: FunctionContext, array: Val, low: Val, high: Val, body: Callable[[Val, Val], None]
) -> None:
    """The runs of set bytes from `low` up to `high`, in an array that holds only 0 and 0xFF."""

    def find(byte: int, start: Val) -> Val:
        arguments = array.at(start), cx.constant(byte, i32), high - start
        found = address_of(cx.call_libc("memchr", *arguments, result=POINTER))
        return found.eq(0).select(high, found - address_of(array))

    def next_run(searched: Val) -> list[Val]:
        end = find(0, start := find(0xFF, searched))
        cx.if_(start < end, lambda: body(start, end))
        return [end]

    cx.while_(lambda searched: (searched < high, [searched]), next_run, [low])


_LAYOUT = (Header.COUNT, Header.FIRST, Header.SHIFT)


def _log2(size: int) -> int:
    return size.bit_length() - 1


@support("noinline")
def _mark(
    cx: FunctionContext, header: Val, *words: Val, lanes: int, width: int, scale: int, shift: int
) -> Val:
    marks, (count, first, address, indices) = Marks(cx, header), words
    array, capacity = marks.field(Header.ARRAY), marks.field(Header.CAPACITY)
    layout = list(zip(map(marks.field, _LAYOUT), (count, first, shift), strict=True))

    def grow() -> None:
        capacity.store(count.smax(2 * capacity.load()))
        array.store(arena.allocate(cx, capacity.load()))

    def choose_tile() -> None:
        cx.if_(count > capacity.load(), grow)
        cx.clear(array.load(POINTER), count)
        for field, value in layout:
            field.store(value)

    def mark_lane(lane: Val) -> None:
        index = indices.at(lane * (width // 8)).load(int_type(width)).resize(64)
        elements.at(((address + index * scale) >> shift) - first).store(cx.constant(0xFF, i8))

    cx.if_(marks.field(Header.COUNT).load().eq(0), choose_tile)
    same_count, same_first, same_shift = (field.load().eq(value) for field, value in layout)
    is_same, elements = same_count & same_first & same_shift, array.load(POINTER)
    cx.for_(0, is_same.select(lanes, 0), 1, mark_lane, plain=True)
    return is_same
