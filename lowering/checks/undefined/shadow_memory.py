"""The shadow of on-chip memory: a tag for each byte, which is 0 if the byte is defined.

The summary has one tag for each block of 32 bytes. Only a block whose bytes differ has a tag per
byte as well. Offsets count from the start of a core, and those outside its spaces are defined.
"""

from collections.abc import Callable

from xdsl.dialects.builtin import i8

from pypto_mlir.dialects.pl import BLOCK_BYTES
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Operand, Val, int_type, shaped
from pypto_mlir.lowering.emit.context import FunctionContext, support

NEVER_WRITTEN = 255
"""Reading such a byte gives it a tag that names the reader; see `tags`."""
_MIXED = 254
BLOCK_SHIFT = BLOCK_BYTES.bit_length() - 1
_BLOCK = shaped(i8, BLOCK_BYTES)


def shadow_of(cx: FunctionContext, distance: Operand = 0) -> Val:
    """That of the core so many further on in the block."""
    return cx.state.checks.shadow.load().at(cx.index(distance) * abi.SHADOW_BYTES)


def _set_bytes(cx: FunctionContext, start: Val, tag: Val, count: Operand) -> None:
    cx.call_intrinsic("memset", start, tag, cx.index(count), cx.constant(0, int_type(1)))


def begin_block(cx: FunctionContext, shadow: Val, *, is_cube: bool, is_first: Val) -> None:
    """Nothing that an earlier block wrote counts. Later blocks reuse the first one's summary."""
    size = (abi.ON_CHIP_BYTES if is_cube else abi.VEC_OFFSET + abi.AREA_BYTES) // BLOCK_BYTES
    _set_bytes(cx, shadow, cx.constant(NEVER_WRITTEN, i8), size)
    total = cx.header.own_worker.checks.launch.heap_bytes
    total.store(total.load() + is_first.select(size, 0))


def any_set(tags: Val) -> Val:
    return highest(tags, "or").ne(0)


def highest(tags: Val, kind: str = "umax") -> Val:
    return tags.builder.intrinsic(f"vector.reduce.{kind}", [tags], tags.element)


def _details(shadow: Val, offset: Val) -> Val:
    return shadow.at(offset + abi.SHADOW_DETAILS)


@support()
def block_at(cx: FunctionContext, shadow: Val, block: Val) -> Val:
    tag = shadow.at(block).load(i8)
    return cx.if_(
        tag.eq(_MIXED),
        lambda: [_details(shadow, block * BLOCK_BYTES).load(_BLOCK)],
        lambda: [tag.splat(BLOCK_BYTES)],
    )[0]


@support()
def set_block(cx: FunctionContext, shadow: Val, block: Val, tags: Val) -> None:
    is_mixed = any_set(tags ^ tags.lane(0))
    shadow.at(block).store(is_mixed.select(_MIXED, tags.lane(0)))
    cx.if_(is_mixed, lambda: _details(shadow, block * BLOCK_BYTES).store(tags))


@support()
def tag_at(cx: FunctionContext, shadow: Val, offset: Val) -> Val:
    def inside() -> list[Val]:
        tag = shadow.at(offset >> BLOCK_SHIFT).load(i8)
        return [*cx.if_(tag.eq(_MIXED), lambda: [_details(shadow, offset).load(i8)], lambda: [tag])]

    is_inside = offset.compare("ult", abi.ON_CHIP_BYTES)
    return cx.if_(is_inside, inside, lambda: [cx.constant(0, i8)])[0]


def element_tag(cx: FunctionContext, shadow: Val, offset: Val, size: Operand, wholly: Val) -> Val:
    """The tag of an element that is undefined at either end, or with `wholly` at both."""
    first, last = tag_at(cx, shadow, offset), tag_at(cx, shadow, offset + size - 1)
    return wholly.select(first.intrinsic("umin", last), first.intrinsic("umax", last))


def _within(cx: FunctionContext, first: Val, start: Val, end: Val) -> Val:
    """Which of the 32 numbers from `first` on lie in a range."""
    low, high = ((edge - first).clamp(0, BLOCK_BYTES).resize(8) for edge in (start, end))
    numbers = cx.table(range(BLOCK_BYTES), 8)
    return (numbers >= low) & (numbers < high)


def _each_edge(cx: FunctionContext, start: Val, end: Val, visit: Callable[[Val], None]) -> None:
    """Visits the blocks, two at most, that a range covers in part."""
    head, tail = start >> BLOCK_SHIFT, end >> BLOCK_SHIFT
    has_head = (start & (BLOCK_BYTES - 1)).ne(0)
    cx.if_(has_head, lambda: visit(head))
    cx.if_((end & (BLOCK_BYTES - 1)).ne(0) & (tail.ne(head) | ~has_head), lambda: visit(tail))


def _whole_blocks(start: Val, end: Val) -> tuple[Val, Val]:
    return (start + (BLOCK_BYTES - 1)) >> BLOCK_SHIFT, end >> BLOCK_SHIFT


@support("noinline")
def any_block(cx: FunctionContext, shadow: Val, first: Val, stop: Val) -> Val:
    """Whether one of a range of blocks has an undefined byte."""
    count = (stop - first).smax(0)
    rest = first + (count & -BLOCK_BYTES)
    tail = _within(cx, rest, first, stop).select(shadow.at(rest).load(_BLOCK), 0)
    (seen,) = cx.for_(
        first, rest, BLOCK_BYTES, lambda at, seen: [seen | shadow.at(at).load(_BLOCK)], [tail]
    )
    return any_set(seen)


@support("noinline")
def any_undefined(cx: FunctionContext, shadow: Val, start: Val, end: Val) -> Val:
    """The range must lie in on-chip memory."""
    found = cx.stack(1)
    found.store(any_block(cx, shadow, *_whole_blocks(start, end)).resize(8))

    def inspect(block: Val) -> None:
        tags = _within(cx, block * BLOCK_BYTES, start, end).select(block_at(cx, shadow, block), 0)
        found.store(found.load(i8) | any_set(tags).resize(8))

    _each_edge(cx, start, end, inspect)
    return found.load(i8).ne(0)


@support("noinline")
def fill_tags(cx: FunctionContext, shadow: Val, start: Val, end: Val, tag: Val) -> None:
    def blend(block: Val) -> None:
        def change() -> None:
            chosen = _within(cx, block * BLOCK_BYTES, start, end)
            old = block_at(cx, shadow, block)
            set_block(cx, shadow, block, chosen.select(old.like(tag), old))

        cx.if_(shadow.at(block).load(i8).ne(tag), change)

    def run() -> None:
        first, stop = _whole_blocks(start, end)
        cx.if_(first < stop, lambda: _set_bytes(cx, shadow.at(first), tag, stop - first))
        _each_edge(cx, start, end, blend)

    cx.if_((start >= 0) & (start < end) & (end <= abi.ON_CHIP_BYTES), run)


@support("noinline")
def transfer_tags(
    cx: FunctionContext, buffer: Val, offset: Val, size: Val, *, stores: bool
) -> None:
    """Copies the tags of the blocks around some bytes of this core to a buffer, or back."""
    shadow, first = shadow_of(cx), offset >> BLOCK_SHIFT

    def move(block: Val) -> None:
        place = buffer.at((block - first) * BLOCK_BYTES)
        if stores:
            set_block(cx, shadow, block, place.load(_BLOCK))
        else:
            place.store(block_at(cx, shadow, block))

    cx.for_(first, (offset + size + (BLOCK_BYTES - 1)) >> BLOCK_SHIFT, 1, move, plain=True)
