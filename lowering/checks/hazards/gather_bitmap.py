"""A bitmap of the elements of a tile that a gather has read, with a byte for each.

Scattered elements are much quicker to set than to sort into intervals, so that waits for the end.
"""

from collections.abc import Callable

from xdsl.dialects.builtin import i8, i32

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks import arena
from pypto_mlir.lowering.emit.builder import POINTER, Val, address_of, int_type, size_of
from pypto_mlir.lowering.emit.context import FunctionContext, support


class GatherBitmap(abi.Record):
    """The bitmap of one gather, which covers the first tile that it reads in a call."""

    count = abi.Word()
    """The number of elements, or 0 if no tile has been chosen."""
    first = abi.Word()
    """The address of the first element, shifted down."""
    shift = abi.Word()
    """The logarithm of an element's size."""
    elements = abi.Pointer()
    capacity = abi.Word()

    def try_to_set(
        self, tile: tuple[Val, Val], address: Val, indices: Val, scale: int, unit: int
    ) -> Val:
        """Sets elements that lie in `tile`. It fails if the bitmap is that of another tile."""
        cx = self.ptr.builder
        spilled, shift = cx.stack(size_of(indices.type)), unit.bit_length() - 1
        spilled.store(indices)
        first = tile[0] >> shift
        count = ((tile[1] - 1) >> shift) - first + 1
        layout = {"lanes": indices.lanes, "width": indices.width, "scale": scale, "shift": shift}
        return _set_elements(cx, self.ptr, count, first, address, spilled, **layout)

    def each_interval(self, visit: Callable[[Val, Val], None]) -> None:
        """Visits the first address of each range of set elements, and the one after its last."""
        cx, first, shift = self.ptr.builder, self.first.load(), self.shift.load()

        def scale(start: Val, end: Val) -> None:
            visit((first + start) << shift, (first + end) << shift)

        each_set_interval(cx, self.elements.load(), cx.constant(0), self.count.load(), scale)


def each_set_interval(
    cx: FunctionContext, bitmap: Val, low: Val, high: Val, visit: Callable[[Val, Val], None]
) -> None:
    """Visits the ranges of set bytes from `low` up to `high`, among bytes that are 0 or 0xFF."""

    def find(byte: int, start: Val) -> Val:
        arguments = bitmap.at(start), cx.constant(byte, i32), high - start
        found = address_of(cx.call_libc("memchr", *arguments, result=POINTER))
        return found.eq(0).select(high, found - address_of(bitmap))

    def visit_next(searched: Val) -> list[Val]:
        start = find(0xFF, searched)
        end = find(0, start)
        cx.if_(start < end, lambda: visit(start, end))
        return [end]

    cx.while_(lambda searched: (searched < high, [searched]), visit_next, [low])


@support("noinline", shared=True)
def _set_elements(
    cx: FunctionContext, pointer: Val, *rest: Val, lanes: int, width: int, scale: int, shift: int
) -> Val:
    bitmap, (count, first, address, indices) = GatherBitmap(pointer), rest

    def grow() -> None:
        capacity = count.smax(2 * bitmap.capacity.load())
        bitmap.assign(capacity=capacity, elements=arena.allocate(cx, capacity))

    def choose_tile() -> None:
        cx.if_(count > bitmap.capacity.load(), grow)
        cx.clear(bitmap.elements.load(), count)
        bitmap.assign(count=count, first=first, shift=shift)

    def set_lane(lane: Val) -> None:
        index = indices.at(lane * (width // 8)).load(int_type(width)).resize(64)
        elements.at(((address + index * scale) >> shift) - first).store(cx.constant(0xFF, i8))

    cx.if_(bitmap.count.load().eq(0), choose_tile)
    is_same = bitmap.count.load().eq(count) & bitmap.first.load().eq(first)
    is_same &= bitmap.shift.load().eq(shift)
    elements = bitmap.elements.load()
    cx.for_(0, is_same.select(lanes, 0), 1, set_lane, plain=True)
    return is_same
