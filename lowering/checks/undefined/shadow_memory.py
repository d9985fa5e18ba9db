"""Shadow memory: an origin id for each on-chip byte, which is 0 if the byte is defined.

It has two levels. The summary has one id for each block of 32 bytes, and only a block whose bytes
differ has an id per byte too. Offsets count from the start of a core, and those outside its
spaces are defined.
"""

from collections.abc import Callable

from xdsl.dialects.builtin import i8

from pypto_mlir.dialects import check, pl, vf
from pypto_mlir.dialects.pl import BLOCK_BYTES
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Operand, Val, int_type, shaped
from pypto_mlir.lowering.emit.context import FunctionContext, support

NEVER_WRITTEN = 255
"""The id of a byte that nobody has written. Reading it gives an id that names the reader."""
MIXED = 254
"""The summary of a block whose bytes differ."""
BLOCK_SHIFT = BLOCK_BYTES.bit_length() - 1
_BLOCK = shaped(i8, BLOCK_BYTES)

BUFFER_CELLS = 4 * abi.AREA_BYTES - abi.PADDING_BYTES
MAX_RECORDS = 2 * abi.VEC_BYTES // pl.RECORD_BYTES
MAX_LAYOUTS, MAX_SPILLS = 32, 255
IDLE_OFFSET = abi.VEC_OFFSET + abi.VEC_BYTES + abi.PADDING_BYTES // 2
"""From here on, the padding of Vec memory counts as defined."""


class Origin(abi.Record):
    """What an origin id stands for. The first four fields are its key."""

    other = abi.Word()
    """The place that met never-written bytes, or 0."""
    here = abi.Word()
    """For poison, the place of the finding that is due. The fields up to `trips` describe that."""
    stored = abi.Word()
    steering = abi.Word()
    unused = abi.Word()
    """The problems of an `origins.Cause`."""
    start = abi.Word()
    stop = abi.Word()
    core = abi.Word()
    thread = abi.Word()
    """The `thread_id`, if a SIMT thread is at fault. It is the finding's second value."""
    trips = abi.Array(abi.Word(), check.LEVEL_COUNT)
    pending = abi.Word()
    """How often the `unused` finding is due at the end of the block, unless `is_reported`."""
    is_reported = abi.Word()
    sequence = abi.Word()
    """The place that is kept for it in the order of findings."""
    next = abi.Word()
    """The next id with a pending finding, or 0."""
    ids = abi.Bytes(vf.REGISTER_BYTES)
    """The id throughout, as the shadow of a scalar."""


class BufferState(abi.Record):
    """The state of the `ShadowBuffer` of the tile op that is running."""

    rows = abi.Word()
    columns = abi.Word()
    is_in_use = abi.Word()
    """Until something undefined is read, the cells and the fields below are not set up."""
    worst = abi.Word()
    """The highest origin id that has been read, in the low byte."""
    here = abi.Word()
    start = abi.Word()
    stop = abi.Word()
    """The place that read it, and the interval of undefined bytes in which it was found."""
    is_suspect = abi.Word()
    """Whether the sources are more than leftovers: garbage that other ops have passed on."""
    cells = abi.Bytes(BUFFER_CELLS + BLOCK_BYTES)


class SortState(abi.Record):
    """The records of the sort that is running: an order key, and the id of the index, of each."""

    count = abi.Word()
    keys = abi.Array(abi.Word(), MAX_RECORDS)
    ids = abi.Bytes(MAX_RECORDS)


class Layout(abi.Record):
    """A fractal tile as it was last written, which takes the offsets from `start` to `end`."""

    start = abi.Word()
    end = abi.Word()
    form = abi.Word()
    """Equal for tiles whose declared pitch and strips are."""
    pitch = abi.Word()
    writer = abi.Word()


class Spill(abi.Record):
    """The addresses of bytes in a tensor that the op at `writer` has given undefined data."""

    start = abi.Word()
    end = abi.Word()
    writer = abi.Word()


class Shadow(abi.Record):
    """The shadow of one core. Only undefined data touches the pages of the large fields."""

    summary = abi.Bytes(abi.ON_CHIP_BYTES // BLOCK_BYTES + abi.PADDING_BYTES)
    layout_count = abi.Word()
    layouts = abi.Array(abi.Nested(Layout), MAX_LAYOUTS)
    ssbuf = abi.Bytes(pl.SSBUF_BYTES)
    """In a block's first core, an id for each byte of SSBUF."""
    details = abi.Bytes(abi.ON_CHIP_BYTES, alignment=abi.PADDING_BYTES)
    origins = abi.Array(abi.Nested(Origin), MIXED)
    spills = abi.Array(abi.Nested(Spill), MAX_SPILLS)
    sort = abi.Nested(SortState)
    buffer = abi.Nested(BufferState)


def shadow_of(cx: FunctionContext, distance: Operand = 0) -> Val:
    """The `Shadow` of the core so many further on in the block, and so its summary."""
    return Shadow.item(cx.state.checks.shadow.load(), cx.index(distance)).ptr


def shared_shadow(cx: FunctionContext) -> Shadow:
    """The shadow of the thread's first core, whose last four fields serve all its cores."""
    return Shadow(abi.Core(cx.worker.ptr).state.checks.shadow.load())


def set_bytes(cx: FunctionContext, start: Val, origin: Val, count: Operand) -> None:
    cx.call_intrinsic("memset", start, origin, cx.index(count), cx.constant(0, int_type(1)))


def begin_block(cx: FunctionContext, shadow: Val, *, is_cube: bool) -> None:
    """Makes all of a core's bytes undefined: nothing that an earlier block wrote counts."""
    size = (abi.ON_CHIP_BYTES if is_cube else IDLE_OFFSET) // BLOCK_BYTES
    set_bytes(cx, Shadow(shadow).summary, cx.constant(NEVER_WRITTEN, i8), size)
    cx.clear(Shadow(shadow).summary.at(size), abi.PADDING_BYTES // BLOCK_BYTES)
    Shadow(shadow).layout_count.store(0)


def any_set(ids: Val) -> Val:
    return highest(ids, "or").ne(0)


def highest(ids: Val, kind: str = "umax") -> Val:
    return ids.builder.intrinsic(f"vector.reduce.{kind}", [ids], ids.element)


def _details(shadow: Val, offset: Val) -> Val:
    return Shadow(shadow).details.at(offset)


@support()
def block_at(cx: FunctionContext, shadow: Val, block: Val) -> Val:
    origin = shadow.at(block).load(i8)
    return cx.if_(
        origin.eq(MIXED),
        lambda: [_details(shadow, block * BLOCK_BYTES).load(_BLOCK)],
        lambda: [origin.splat(BLOCK_BYTES)],
    )[0]


@support()
def set_block(cx: FunctionContext, shadow: Val, block: Val, ids: Val) -> None:
    is_mixed = any_set(ids.ne(ids.lane(0)))
    shadow.at(block).store(is_mixed.select(MIXED, ids.lane(0)))
    cx.if_(is_mixed, lambda: _details(shadow, block * BLOCK_BYTES).store(ids))


def set_element(cx: FunctionContext, shadow: Val, offset: Val, size: int, origin: Val) -> None:
    """Sets the ids of an element that lies within a block, which then needs `settle`."""
    summary = shadow.at(offset >> BLOCK_SHIFT)
    old = summary.load(i8)

    def split() -> None:
        _details(shadow, offset & -BLOCK_BYTES).store(old.splat(BLOCK_BYTES))
        summary.store(cx.constant(MIXED, i8))

    def change() -> None:
        cx.if_(old.ne(MIXED), split)
        _details(shadow, offset).store(origin.splat(size))

    cx.if_(old.ne(origin), change)


def settle(cx: FunctionContext, shadow: Val, offset: Val) -> None:
    """Gives the block around an offset a single id again, if its bytes have come to agree."""
    summary = shadow.at(offset >> BLOCK_SHIFT)

    def compare() -> None:
        ids = _details(shadow, offset & -BLOCK_BYTES).load(_BLOCK)
        summary.store(any_set(ids.ne(ids.lane(0))).select(MIXED, ids.lane(0)))

    cx.if_(summary.load(i8).eq(MIXED), compare)


@support()
def origin_at(cx: FunctionContext, shadow: Val, offset: Val) -> Val:
    def inside() -> list[Val]:
        origin = shadow.at(offset >> BLOCK_SHIFT).load(i8)
        return [
            *cx.if_(origin.eq(MIXED), lambda: [_details(shadow, offset).load(i8)], lambda: [origin])
        ]

    is_inside = offset.compare("ult", abi.ON_CHIP_BYTES)
    return cx.if_(is_inside, inside, lambda: [cx.constant(0, i8)])[0]


def is_uniform(shadow: Val, offset: Val, size: Val) -> Val:
    """Whether an element is aligned, and all bytes of its block have one id."""
    summary = shadow.at(offset.intrinsic("umin", abi.ON_CHIP_BYTES) >> BLOCK_SHIFT).load(i8)
    return summary.ne(MIXED) & (offset & (size - 1)).eq(0)


def element_origin(
    cx: FunctionContext, shadow: Val, offset: Val, size: Operand, wholly: Val
) -> Val:
    """The origin id of an element that is undefined at either end, or with `wholly` at both."""
    first, last = origin_at(cx, shadow, offset), origin_at(cx, shadow, offset + size - 1)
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


@support("noinline", shared=True)
def any_block(cx: FunctionContext, shadow: Val, first: Val, stop: Val) -> Val:
    """Whether one of a range of blocks has an undefined byte."""
    count = (stop - first).smax(0)
    rest = first + (count & -BLOCK_BYTES)
    tail = _within(cx, rest, first, stop).select(shadow.at(rest).load(_BLOCK), 0)
    (seen,) = cx.for_(
        first, rest, BLOCK_BYTES, lambda at, seen: [seen | shadow.at(at).load(_BLOCK)], [tail]
    )
    return any_set(seen)


@support("noinline", shared=True)
def any_undefined(cx: FunctionContext, shadow: Val, start: Val, end: Val) -> Val:
    """Whether a range of bytes, which must lie in on-chip memory, has an undefined one."""
    found = cx.stack(1)
    found.store(any_block(cx, shadow, *_whole_blocks(start, end)).resize(8))

    def inspect(block: Val) -> None:
        ids = _within(cx, block * BLOCK_BYTES, start, end).select(block_at(cx, shadow, block), 0)
        found.store(found.load(i8) | any_set(ids).resize(8))

    _each_edge(cx, start, end, inspect)
    return found.load(i8).ne(0)


@support("noinline", shared=True)
def fill(cx: FunctionContext, shadow: Val, start: Val, end: Val, origin: Val) -> None:
    def blend(block: Val) -> None:
        def change() -> None:
            chosen = _within(cx, block * BLOCK_BYTES, start, end)
            old = block_at(cx, shadow, block)
            set_block(cx, shadow, block, chosen.select(old.like(origin), old))

        cx.if_(shadow.at(block).load(i8).ne(origin), change)

    def run() -> None:
        first, stop = _whole_blocks(start, end)
        cx.if_(first < stop, lambda: set_bytes(cx, shadow.at(first), origin, stop - first))
        _each_edge(cx, start, end, blend)

    cx.if_((start >= 0) & (start < end) & (end <= abi.ON_CHIP_BYTES), run)


@support("noinline", shared=True)
def transfer(cx: FunctionContext, buffer: Val, offset: Val, size: Val, *, stores: bool) -> None:
    """Copies the ids of the blocks around some bytes of this core to a buffer, or back."""
    shadow, first = shadow_of(cx), offset >> BLOCK_SHIFT

    def move(block: Val) -> None:
        place = buffer.at((block - first) * BLOCK_BYTES)
        if stores:
            set_block(cx, shadow, block, place.load(_BLOCK))
        else:
            place.store(block_at(cx, shadow, block))

    cx.for_(first, (offset + size + (BLOCK_BYTES - 1)) >> BLOCK_SHIFT, 1, move, plain=True)
