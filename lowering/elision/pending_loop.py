"""The pending loop: an elementwise loop from tensors to a tensor that has been deferred.

`lowering.library.coalescing` starts it, and adds a piece for each tile. It outlives a block, so
that the tiles which blocks take in turn join up, and the thread walks its tensors in order. It runs
before anything could tell that it has not: before another op uses the buffer of one of its
operands, and when the thread has run its blocks.
"""

from xdsl.dialects.builtin import i64

from pypto_mlir.lowering.abi.elision import MAX_PENDING_PIECES, PendingLoop, Piece
from pypto_mlir.lowering.abi.loops import LoopArguments
from pypto_mlir.lowering.elision import streaming
from pypto_mlir.lowering.elision.rects import Rect
from pypto_mlir.lowering.emit.builder import Operand, Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.numerics.bitmasks import lowest_lane

POOL_BYTES = MAX_PENDING_PIECES * Piece.SIZE
_MOST_ELEMENTS = 1 << 26
"""The size at which the loop runs, since it has no poll."""
_STEPS_PER_PIECE, _FIRST_STEPS = 8, 256
"""How far the list may be searched. Tiles that come in no order are not worth sorting."""
_ALIGNED_RUN = 8192
"""The bytes from which it pays to run up to a cache line's start first."""
_PREFETCHED_RUN = 32768
"""The most bytes of a piece during which the next one is prefetched."""
_function = support("noinline", "no-builtins", shared=True)


def state_of(cx: FunctionContext) -> PendingLoop:
    return cx.header.elision.pending


def _is_pending(cx: FunctionContext) -> Val:
    return cx.state.elision.has_pending_loop.load().ne(0)


def start(cx: FunctionContext, function: Val) -> None:
    """Makes a loop pending, with no piece yet. The caller describes its operands."""
    state = state_of(cx)
    state.before_first.assign(offset=-(1 << 63), lines=0, next=0)
    state.assign(function=function, latest=state.before_first.ptr)
    state.assign(piece_count=0, elements=0, search_credit=_FIRST_STEPS)
    cx.state.elision.has_pending_loop.store(1)


def _is_level(piece: Piece, row: Val, lines: Val) -> Val:
    return piece.lines.load().eq(lines) & piece.row.load().eq(row)


def add_piece(cx: FunctionContext, offset: Val, row: Val, lines: Val, length: Val) -> None:
    """Widens the piece that ends where this one starts, or else inserts it in the list.

    The search goes on from the latest piece, so each block walks the list once.
    """
    state = state_of(cx)
    latest = Piece(state.latest.load())
    first = (offset < latest.offset.load()).select(state.before_first.ptr, latest.ptr)

    def goes_on(pointer: Val, credit: Val) -> tuple[Val, list[Val]]:
        following = Piece(pointer).next.load()
        has_more = address_of(following).ne(0)
        is_before = Piece(has_more.select(following, pointer)).offset.load() <= offset
        return has_more & is_before, [pointer, credit]

    pointer, credit = cx.while_(
        goes_on,
        lambda pointer, credit: [Piece(pointer).next.load(), credit - 1],
        [first, state.search_credit.load() + _STEPS_PER_PIECE],
    )
    before = Piece(pointer)

    def widen() -> list[Val]:
        before.length.store(before.length.load() + length)
        return [pointer]

    def insert() -> list[Val]:
        piece = Piece.item(state.pool.load(), count := state.piece_count.load())
        piece.assign(offset=offset, row=row, lines=lines, length=length, next=before.next.load())
        before.next.store(piece.ptr)
        state.piece_count.store(count + 1)
        return [piece.ptr]

    adjoins = (before.offset.load() + before.length.load()).eq(offset)
    (latest_pointer,) = cx.if_(adjoins & _is_level(before, row, lines), widen, insert)
    elements = state.elements.load() + lines * length
    state.assign(latest=latest_pointer, search_credit=credit, elements=elements)
    is_full = state.piece_count.load().eq(MAX_PENDING_PIECES) | (elements >= _MOST_ELEMENTS)
    cx.if_(cx.unlikely(is_full | (credit < 0)), lambda: run(cx))


@_function
def _run_piece(
    cx: FunctionContext, offset: Val, row: Val, lines: Val, length: Val, ahead: Val
) -> None:
    state = state_of(cx)
    arguments = LoopArguments(state.arguments)

    def place(index: Val) -> None:
        operand = state.operands[index]
        size = operand.element_size.load()
        base = operand.origin.load() + offset * size + row * operand.skew.load()
        arguments.operands[index].assign(base=base, ahead=ahead * size)

    cx.for_(0, state.operand_count.load(), 1, place, plain=True)
    out, described = state.operands[0], arguments.operands[0]
    size = length * out.element_size.load()
    rect = Rect(described.base.load(i64), described.pitch.load(), lines, size)
    streams = streaming.is_worth_streaming(rect, out.buffer_end.load() - out.buffer_start.load())
    streams &= state.is_in_place.load().eq(0)
    arguments.assign(lines=lines, length=length, in_tensor=1, streams=streams.resize(64))
    cx.call_pointer(state.function.load(), cx.core, arguments.ptr)


@_function
def run(cx: FunctionContext) -> None:
    """Runs the pending loop, which there must be."""
    state = state_of(cx)
    out, pitch = state.operands[0], LoopArguments(state.arguments).operands[0].pitch.load()
    size, is_flat = out.element_size.load(), state.is_skewed.load().eq(0)

    def run_next(pointer: Val) -> list[Val]:
        piece = Piece(pointer)
        offset, row, lines = piece.offset.load(), piece.row.load(), piece.lines.load()

        def is_joined(following: Val, length: Val) -> tuple[Val, list[Val]]:
            has_more = address_of(following).ne(0)
            other = Piece(has_more.select(following, pointer))
            adjoins = has_more & other.offset.load().eq(offset + length)
            return adjoins & _is_level(other, row, lines), [following, length]

        following, length = cx.while_(
            is_joined,
            lambda other, length: [Piece(other).next.load(), length + Piece(other).length.load()],
            [piece.next.load(), piece.length.load()],
        )
        is_gapless = is_flat & (length * size).eq(pitch)
        lines, length = is_gapless.select(1, lines), is_gapless.select(lines * length, length)

        is_short = address_of(following).ne(0) & (lines * length * size <= _PREFETCHED_RUN)
        ahead = Piece((is_flat & is_short).select(following, pointer)).offset.load() - offset
        to_line = -(out.origin.load() + offset * size) & (streaming.LINE_BYTES - 1)
        is_long = lines.eq(1) & (length * size >= _ALIGNED_RUN)
        head = is_long.select(to_line >> lowest_lane(size), 0)
        cx.if_(head > 0, lambda: _run_piece(cx, offset, row, 1, head, 0))
        _run_piece(cx, offset + head, row, lines, length - head, ahead)
        return [following]

    cx.while_(
        lambda pointer: (address_of(pointer).ne(0), [pointer]),
        run_next,
        [state.before_first.next.load()],
    )
    state.function.store(0)
    cx.state.elision.has_pending_loop.store(0)


def flush(cx: FunctionContext) -> None:
    """Runs the pending loop, if there is one."""
    cx.if_(_is_pending(cx), lambda: run(cx))


@_function
def _flush_if_within(cx: FunctionContext, start: Val, end: Val, operands: Val) -> None:
    def overlaps(index: Val, so_far: Val) -> list[Val]:
        operand = state_of(cx).operands[index]
        return [
            so_far | ((start < operand.buffer_end.load()) & (operand.buffer_start.load() < end))
        ]

    (is_due,) = cx.for_(0, operands, 1, overlaps, [start.ne(start)], plain=True)
    cx.if_(is_due, lambda: run(cx))


def flush_before(cx: FunctionContext, rect: Rect, *, only_result: bool = False) -> None:
    """Runs the pending loop if it uses the buffer of a part of a tensor, or only writes that."""

    def test() -> None:
        count: Operand = 1 if only_result else state_of(cx).operand_count.load()
        _flush_if_within(cx, rect.start, rect.end, count)

    cx.if_(_is_pending(cx), test)
