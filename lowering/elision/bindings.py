"""Binding the tiles of a vector function's call to memory, by the call's footprints.

Each tile gets a `Binding`: where to read it, which may be the tensor that it is an alias of, and
where to write it, which may be its destination. A result goes straight to a tensor only if each of
its bytes is written once and not read back, so that other threads never see a value that the store
would not have written. Drafts of it stay in Vec memory.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import i64

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.elision import deferred_copies, memory, streaming
from pypto_mlir.lowering.elision.copies import Copy
from pypto_mlir.lowering.elision.inspector import (
    Reach,
    TileFootprint,
)
from pypto_mlir.lowering.elision.rects import Rect
from pypto_mlir.lowering.emit.builder import (
    Val,
    address_of,
    pointer_to,
)
from pypto_mlir.lowering.emit.context import FunctionContext, support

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
def bind(cx: FunctionContext, bindings: Val, footprints: Val, count: Val) -> None:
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
