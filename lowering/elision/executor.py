"""The executor of an inspector/executor pair: a vector function that works on tensors directly.

From the call's footprints, each tile gets a `Binding`: where to read it, which may be the tensor
that it is an alias of, and where to write it, which may be its destination. A result goes straight
to a tensor only if each of its bytes is written once and not read back, so that other threads never
see a value that the store would not have written. Drafts of it stay in Vec memory.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import i1, i8, i64
from xdsl.ir import Attribute

from pypto_mlir.dialects import hints, pl
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.elision import deferred_copies, memory, streaming
from pypto_mlir.lowering.elision.deferred_copies import Copy
from pypto_mlir.lowering.elision.inspector import (
    Reach,
    TileFootprint,
    piece_of,
    pitch_of,
    tile_of,
    tiles_of,
    written_tiles,
)
from pypto_mlir.lowering.elision.rects import Rect
from pypto_mlir.lowering.emit.builder import (
    Val,
    address_of,
    concatenate,
    pointer_to,
    shaped,
    size_of,
)
from pypto_mlir.lowering.emit.context import FunctionContext, RegisterMemory, support
from pypto_mlir.lowering.numerics.bitmasks import active_bytes

_WHOLE_ROWS = 1 << 62
"""A `Binding.aliased_width` that no row reaches."""


class Rows(abi.Record):
    """Where the rows of a tile are to be found."""

    start = abi.Pointer()
    gap = abi.Word()
    """How much further apart the rows are than in the tile."""


class Binding(abi.Record):
    """One tile of a call, resolved to memory. The caller fills in the first four fields."""

    address = abi.Word()
    pitch = abi.Word()
    has_drafts = abi.Word()
    destination = abi.Pointer()
    """The `Copy` that a later store would make. It is set to null if it is not taken up."""
    read = abi.Nested(Rows)
    write = abi.Nested(Rows)
    aliased_width = abi.Word()
    """The bytes of a row beyond these are to be read from Vec memory."""
    ahead = abi.Word()
    """The distance from `read` to the bytes to prefetch, or 0."""
    streams = abi.Word()
    """Whether `write` goes past the caches."""

    def has_destination(self) -> Val:
        return self.destination.load(i64).ne(0)

    def point(self, rows: Rows, pointer: Val, step: Val) -> None:
        rows.assign(start=pointer, gap=step - self.pitch.load())


class _Loaded(NamedTuple):
    """The fields of a `Binding`, read once where the executor starts."""

    read: tuple[Val, Val]
    write: tuple[Val, Val]
    aliased_width: Val
    has_destination: Val
    ahead: Val
    streams: Val


class BoundMemory(RegisterMemory):
    """The memory of an executor: each tile where its binding says."""

    CHECKS_WHOLE_ACCESSES: ClassVar = False

    def __init__(self, cx: FunctionContext, function: pl.VectorFunctionOp, table: Val) -> None:
        super().__init__(cx)
        self._bindings: dict[Any, _Loaded] = {}
        for index, tile in enumerate(tiles_of(function)):
            binding = Binding.item(table, index)
            read, write = (
                (rows.start.load(), rows.gap.load()) for rows in (binding.read, binding.write)
            )
            self._bindings[tile] = _Loaded(
                read,
                write,
                binding.aliased_width.load(),
                binding.has_destination(),
                binding.ahead.load(),
                binding.streams.load().ne(0),
            )

    def _locate(self, address: Val) -> tuple[Any, Val]:
        """The current op's tile, and the offset of an address from it."""
        assert self.cx.op is not None
        tile = tile_of(self.cx.op)
        return tile, address - self.cx.lowered[tile].address

    def _pieces(self, address: Val, size: int, rows: tuple[Val, Val]) -> list[Val]:
        """A pointer into each row that an access covers."""
        (tile, offset), (start, gap) = self._locate(address), rows
        if (pitch := pitch_of(tile)) == abi.VEC_BYTES:
            return [start.at(offset)]
        first = start.at(offset + offset.apply(arith.DivUIOp, pitch) * gap)
        return [first.at((gap + pitch) * row) for row in range(size // piece_of(tile, size))]

    def _read(self, address: Val, type_: Any, rows: tuple[Val, Val]) -> Val:
        first, *others = pointers = self._pieces(address, size_of(type_), rows)
        if not others:
            return first.load(type_)
        part = shaped(type_.element_type, type_.element_count() // len(pointers))
        return concatenate([pointer.load(part) for pointer in pointers])

    def _prefetch(self, address: Val, size: int, binding: _Loaded) -> None:
        def ask() -> None:
            for pointer in (pointers := self._pieces(address, size, binding.read)):
                streaming.prefetch(pointer.at(binding.ahead), size // len(pointers))

        self.cx.if_(self.cx.unlikely(binding.ahead.ne(0)), ask)

    def load(self, address: Val, type_: Attribute, alignment: int) -> Val:
        cx, (tile, offset), size = self.cx, self._locate(address), size_of(type_)
        if cx.op and hints.PREFETCHES.is_on(cx.op):
            self._prefetch(address, size, self._bindings[tile])
        loaded = self._read(address, type_, self._bindings[tile].read)
        if not (cx.op and hints.READS_TAIL.is_on(cx.op)):
            return loaded
        pitch, piece = pitch_of(tile), piece_of(tile, size)
        column = offset if pitch == abi.VEC_BYTES else offset.apply(arith.RemUIOp, pitch)
        room = self._bindings[tile].aliased_width - column

        def with_tail_from_vec() -> list[Val]:
            bytes_ = shaped(i8, size)
            is_aliased = cx.table([k % piece for k in range(size)], 16) < room.smax(0).resize(16)
            mixed = is_aliased.select(loaded.bitcast(bytes_), cx.vec(address).load(bytes_))
            return [mixed.bitcast(type_)]

        return cx.if_(cx.unlikely(room < piece), with_tail_from_vec, lambda: [loaded])[0]

    def store(self, address: Val, data: Val, active: Val | None) -> None:
        cx, binding = self.cx, self._bindings[self._locate(address)[0]]
        if cx.op and hints.DRAFT.is_on(cx.op):
            return super().store(address, data, active)
        pointers = self._pieces(address, size_of(data.type), binding.write)

        def write(values: Val, put: Callable[[Val, Val], None] = Val.store) -> None:
            lanes = (values.lanes or 1) // len(pointers)
            for row, pointer in enumerate(pointers):
                part = range(row * lanes, (row + 1) * lanes)
                put(pointer, values if len(pointers) == 1 else values.shuffle(part))

        if active is None:
            streams = cx.unlikely(binding.streams)  # A loop that waits for memory has time to jump.
            cx.if_(streams, lambda: write(data, streaming.stream), lambda: write(data))
            return

        def blend() -> None:
            write(active.select(data, self._read(address, data.type, binding.write)))

        def write_prefix() -> None:  # The bytes after it may be another thread's.
            buffer = cx.stack(size_of(data.type))
            buffer.store(data)
            cx.copy(pointers[0], buffer, active_bytes(active, data.width // 8))

        if len(pointers) > 1:  # It goes to a tensor only with all lanes active.
            blend()
        elif cx.target.has_wide_vectors:
            pointers[0].masked_store(data, active)
        else:
            is_partial = ~cx.intrinsic("vector.reduce.and", [active], i1)
            cx.if_(cx.unlikely(binding.has_destination & is_partial), write_prefix, blend)


class _Tile(NamedTuple):
    """One tile of a call, at run time."""

    number: Val
    binding: Binding
    footprint: TileFootprint

    def rect(self, reach: Reach) -> Rect:
        """The rows read or written; one run if accesses cross rows; or else all of Vec memory."""
        address, pitch = self.binding.address.load(), self.binding.pitch.load()
        last, width, is_unbounded = reach.last.load(), reach.width.load(), _is_unbounded(reach)
        has_rows = (width <= pitch) & ~is_unbounded
        lines = has_rows.select(last.resize(32).apply(arith.DivUIOp, pitch.resize(32)), 0)
        size = has_rows.select(width, is_unbounded.select(abi.VEC_BYTES, last + 1))
        return Rect(is_unbounded.select(0, address), pitch, lines.resize(64) + 1, size)

    def may_access(self, rect: Rect) -> Val:
        last = self.footprint.last()
        run = Rect.run(self.binding.address.load(), last + 1)
        return last.compare("uge", abi.VEC_BYTES) | run.hull_overlaps(rect)

    @property
    def destination(self) -> Copy:
        return Copy(self.binding.destination.load())


def _is_unbounded(reach: Reach) -> Val:
    """Whether accesses reach before their tile, or so far that no footprint bounds them."""
    return reach.last.load().compare("uge", abi.VEC_BYTES)


_EachTile = Callable[..., Sequence[Val]]


def _bind_writes(cx: FunctionContext, tile: _Tile, each_tile: _EachTile) -> None:
    binding, footprint = tile.binding, tile.footprint
    rect, written = tile.rect(footprint.write), footprint.written.load()

    def is_apart(other: _Tile, so_far: Val) -> list[Val]:
        return [so_far & (other.number.eq(tile.number) | ~other.may_access(rect))]

    (is_alone,) = each_tile(is_apart, ~_is_unbounded(footprint.write))
    is_covered = is_alone & written.eq(rect.lines * rect.size)
    is_drafted = is_alone & (written >= 0) & footprint.drafted.load().eq(rect.lines * rect.size)
    cx.if_(
        binding.has_drafts.load().ne(0),
        lambda: deferred_copies.materialize(cx, rect, overwritten=is_drafted),
    )

    def try_destination() -> list[Val]:
        destination = tile.destination
        fits, place = destination.translate(rect)

        def is_clear(other: _Tile, so_far: Val) -> Sequence[Val]:
            return cx.if_(
                other.binding.has_destination(),
                lambda: [so_far & ~other.destination.tensor.may_overlap(destination.tensor)],
                lambda: [so_far],
            )

        def take() -> None:
            deferred_copies.unshare_destination(cx, destination)
            binding.point(binding.write, pointer_to(place.start), place.step)
            streams = streaming.is_worth_streaming(place, destination.buffer.size)
            binding.streams.store(streams.resize(64))

        fits &= written.eq(destination.tile.lines * destination.tile.size)
        (fits,) = each_tile(is_clear, fits, below=tile.number)
        cx.if_(fits, take)
        return [fits]

    def write_in_vec() -> None:
        binding.destination.store(0)
        is_unread = footprint.read.width.load().eq(0)
        deferred_copies.materialize(cx, rect, overwritten=is_covered & is_unread)

    is_candidate = is_covered & binding.has_destination()
    (is_taken,) = cx.if_(is_candidate, try_destination, lambda: [is_candidate])
    cx.if_(~is_taken, write_in_vec)


def _bind_reads(cx: FunctionContext, tile: _Tile) -> None:
    whole, needed = tile.rect(tile.footprint.read), tile.footprint.whole_width.load()

    def narrowed() -> list[Val]:
        width = whole.size.smin(deferred_copies.aliased_width(cx, whole)).smax(needed)
        cx.if_(
            width < whole.size,
            lambda: deferred_copies.materialize_beside(cx, whole.start, whole.end),
        )
        return [width]

    has_tails = (needed < whole.size) & (whole.size <= whole.step)
    part = whole._replace(size=cx.if_(has_tails, narrowed, lambda: [whole.size])[0])
    source = memory.vec_source(cx, part, whole.size - part.size)

    def read_tensor() -> None:
        tile.binding.point(tile.binding.read, source.pointer, source.step)
        tile.binding.ahead.store(source.ahead)
        # The lines of a tile that is computed in place are in the cache anyway.
        is_in_place = address_of(source.pointer).eq(tile.binding.write.start.load(i64))
        tile.binding.streams.store(is_in_place.select(0, tile.binding.streams.load()))
        tile.binding.aliased_width.store((part.size < whole.size).select(part.size, _WHOLE_ROWS))

    cx.if_(source.in_tensor, read_tensor)


@support("noinline", shared=True)
def _bind(cx: FunctionContext, bindings: Val, footprints: Val, count: Val) -> None:
    def each_tile(visit: Callable[..., Any], *initial: Val, below: Val = count) -> Sequence[Val]:
        def step(index: Val, *state: Val) -> Any:
            tile = _Tile(
                index, Binding.item(bindings, index), TileFootprint.item(footprints, index)
            )
            return visit(tile, *state)

        return cx.for_(0, below, 1, step, initial, plain=True)

    def prepare(tile: _Tile) -> None:
        binding = tile.binding
        for rows in (binding.read, binding.write):
            rows.assign(start=cx.vec(binding.address.load()), gap=0)
        binding.assign(aliased_width=_WHOLE_ROWS, ahead=0, streams=0)
        cx.if_(
            tile.footprint.write.width.load().ne(0),
            lambda: _bind_writes(cx, tile, each_tile),
            lambda: binding.destination.store(0),
        )

    def read(tile: _Tile) -> None:
        reach = tile.footprint.read
        # A binding starts at its tile's address, so only Vec memory holds what lies before that.
        cx.if_(
            _is_unbounded(reach),
            lambda: deferred_copies.materialize(cx, tile.rect(reach)),
            lambda: cx.if_(reach.width.load().ne(0), lambda: _bind_reads(cx, tile)),
        )

    each_tile(prepare)
    each_tile(read)


def execute(
    cx: FunctionContext,
    call: pl.CallOp,
    executor: pl.VectorFunctionOp,
    footprints: Val,
    symbol: str,
) -> None:
    """Binds the tiles of a call, and runs the executor `symbol`, which takes the bindings last."""
    tiles, drafted = tiles_of(executor), written_tiles(executor, drafts=True)
    bindings, offered = cx.stack(max(len(tiles), 1) * Binding.SIZE), list[Binding]()
    for index, tile in enumerate(tiles):
        argument, binding = call.arguments[tile.index], Binding.item(bindings, index)
        binding.assign(address=cx.lowered[argument].address, pitch=pitch_of(tile), destination=0)
        binding.has_drafts.store(int(tile in drafted))
        if destination := pl.destination_of(call, argument):
            copy = cx.lowered[destination].spilled()
            binding.destination.store((copy.tile.lines > 0).select(address_of(copy.ptr), 0))
            offered.append(binding)
    _bind(cx, bindings, footprints, len(tiles))
    cx.call(symbol, cx.core, *cx.parts(call.arguments), bindings)
    for binding in offered:
        cx.if_(binding.has_destination(), partial(_alias_result, cx, binding))


def _alias_result(cx: FunctionContext, binding: Binding) -> None:
    deferred_copies.defer(cx, Copy(binding.destination.load()))
