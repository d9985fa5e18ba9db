"""Reading a bitmap with a byte for each byte of memory, such as those that a gather has read."""

from collections.abc import Callable

from xdsl.dialects.builtin import i32

from pypto_mlir.lowering.emit.builder import POINTER, Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext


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
