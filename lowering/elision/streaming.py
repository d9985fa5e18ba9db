"""Keeping memory busy: prefetching the next tile, and writing large results past the caches.

A block's tiles lie far apart, so a CPU's own prefetcher has to start anew on each. An ordinary
store first reads the line that it fills, which is a third of a stream's traffic.
"""

from xdsl.dialects import llvm
from xdsl.dialects.builtin import IntegerAttr, UnitAttr, i1, i8, i32, i64

from pypto_mlir.lowering.abi.elision import LOAD_HISTORIES
from pypto_mlir.lowering.elision.rects import Rect
from pypto_mlir.lowering.emit.builder import Val, shaped, size_of
from pypto_mlir.lowering.emit.construction import new_op
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.target import host_is_x86

LINE_BYTES = 64
STREAMED_BYTES = 8 << 20
"""The size from which a tensor, beside those it is made from, would not stay in a usual cache."""
_CACHED_BYTES = STREAMED_BYTES // 2
"""The size up to which a tensor is probably in a cache, from which prefetching gains nothing."""
_SHORTEST_RUN = 2048
"""The least that is streamed at once, since the partial line at each end is slow."""
_ALIGNMENT = 16
"""What the narrowest non-temporal vector store needs, and all that `malloc` gives an array."""
_NON_TEMPORAL = {"alignment": IntegerAttr(_ALIGNMENT, i64), "nontemporal": UnitAttr()}


class _LoadCount:
    """How many loads of a module have been given a history."""

    taken = 0


def new_history(cx: FunctionContext) -> int:
    """The number of a load's history. Loads that share one only predict worse."""
    count = cx.module.extension(_LoadCount)
    count.taken += 1
    return count.taken % LOAD_HISTORIES


def predict_next(cx: FunctionContext, number: Val, start: Val, buffer: Rect) -> Val:
    """The distance from a load's tile to its next one, or 0: a stride prefetcher for tiles."""
    history = cx.header.elision.histories[number]
    moved = start - history.start.load()
    # A new block starts further back, and goes on as the last one did.
    stride = (moved >= 0).select(moved, history.stride.load())
    history.assign(start=start, stride=stride)
    is_useful = (buffer.size > _CACHED_BYTES) & stride.compare("ult", buffer.end - start)
    return is_useful.select(stride, 0)


def prefetch(pointer: Val, size: int) -> None:
    cx = pointer.builder
    to_read_soon = [cx.constant(option, i32) for option in (0, 3, 1)]
    for start in range(0, size, LINE_BYTES):
        cx.call_intrinsic("prefetch", pointer.at(start), *to_read_soon)


def is_worth_streaming(rect: Rect, buffer_size: Val) -> Val:
    """Whether a part of a tensor can be written past the caches, and is better so."""
    if not host_is_x86():
        return rect.start.builder.constant(0, i1)
    misalignment = (rect.start | rect.lines.eq(1).select(0, rect.step)) & (_ALIGNMENT - 1)
    run = rect.is_gapless.select(rect.lines * rect.size, rect.size)
    return (buffer_size >= STREAMED_BYTES) & misalignment.eq(0) & (run >= _SHORTEST_RUN)


def stream(pointer: Val, values: Val) -> None:
    """Stores a vector past the caches, in a part of a tensor that `is_worth_streaming`."""
    if (size := size_of(values.type)) % _ALIGNMENT:
        return pointer.store(values)
    # Beside an ordinary store of the same vector, LLVM would merge the two and lose the attribute.
    data = values.bitcast(shaped(i8, size))
    for start in range(0, size, _ALIGNMENT):
        operands = [data.shuffle(range(start, start + _ALIGNMENT)).ssa, pointer.at(start).ssa]
        pointer.builder.insert(new_op(llvm.StoreOp, operands, None, _NON_TEMPORAL))


@support("noinline", "no-builtins", shared=True)
def stream_lines(
    cx: FunctionContext, to: Val, to_step: Val, source: Val, source_step: Val, lines: Val, size: Val
) -> None:
    """Copies lines of bytes to a part of a tensor that `is_worth_streaming`."""
    gapless = size.eq(to_step) & size.eq(source_step)
    lines, size = gapless.select(1, lines), gapless.select(lines * size, size)
    whole = size & -LINE_BYTES

    def copy_line(line: Val) -> None:
        target, origin = to.at(line * to_step), source.at(line * source_step)

        def move(start: Val) -> None:
            stream(target.at(start), origin.at(start).load(shaped(i8, LINE_BYTES)))

        cx.for_(0, whole, LINE_BYTES, move, plain=True)
        cx.copy(target.at(whole), origin.at(whole), size - whole)

    cx.for_(0, lines, 1, copy_line, plain=True)


def fence(cx: FunctionContext) -> None:
    """Lets other threads see what this one has streamed."""
    if host_is_x86():
        cx.call_intrinsic("x86.sse.sfence")
