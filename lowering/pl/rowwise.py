"""Outlining: each row-wise tile op as a function of addresses, pitches and extents.

A kernel holds dozens of tile ops. With the loops and the range checks in a function that the module
holds once, each op is one call, which keeps compilation short.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.elision import memory
from pypto_mlir.lowering.elision.rects import Rect
from pypto_mlir.lowering.emit.builder import Operand, Val, int_type, shaped
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.numerics import bitmasks
from pypto_mlir.lowering.pl.tiles import valid_shape

STRIP_BYTES = 128
_OVERRUN_BYTES = 1024
"""The most that an outlined op reads past the end of a source's row."""
_HUGE_EXTENT = 1 << 24
"""An extent too large for any tile, yet so small that products of extents cannot wrap."""


class TileAddress(NamedTuple):
    """Where a tile lies in Vec memory. The pitch is the bytes from one row to the next."""

    address: Val
    pitch: Val


class Span(NamedTuple):
    """Rows that have been checked to lie in Vec memory, or a copy of them.

    Memory is padded, so a vector may run past the last row.
    """

    base: Val
    pitch: Val
    address: Val
    size: Val

    def at(self, row: Operand, offset: Operand = 0) -> Val:
        return self.base.at(self.pitch * row + offset)

    def element(self, row: Operand, column: Operand, size: int) -> Val:
        """The bits of one element."""
        return self.at(row, column * size).load(int_type(8 * size))


class OutlinedOp(NamedTuple):
    """An outlined function being emitted, and the valid shape that it was called for."""

    cx: FunctionContext
    rows: Val
    columns: Val
    require_inside: Callable[[Val], None]

    def _checked(self, place: TileAddress, rows: Operand, length: Operand) -> Span:
        rows, length = self.cx.index(rows), self.cx.index(length)
        used = (rows > 0) & (length > 0)
        address = used.select(place.address, 0)
        size = used.select((rows - 1) * place.pitch + length, 0)
        self.require_inside((address >= 0) & (address + size <= abi.VEC_BYTES))
        return Span(self.cx.vec(address), place.pitch, address, size)

    def span(self, place: TileAddress, rows: Operand, length: Operand) -> Span:
        """The first `length` bytes of some rows. Faults if they leave Vec memory."""
        span = self._checked(place, rows, length)
        memory.vec_in_place(self.cx, Rect.run(span.address, span.size))
        return span

    def source(self, place: TileAddress, rows: Operand, length: Operand, out: Span) -> Span:
        """Checked rows that are only read: in the tensor that they alias, or apart from `out`."""
        cx, span = self.cx, self._checked(place, rows, length)
        rect = Rect(span.address, span.pitch, cx.index(rows), cx.index(length))
        pointer, step, in_tensor, _ = memory.vec_source(cx, rect, _OVERRUN_BYTES)
        (base,) = cx.if_(in_tensor, lambda: [pointer], lambda: [self.apart(span, out).base])
        return span._replace(base=base, pitch=step)

    def scratch(self, area: int = 0) -> Val:
        assert area < abi.SCRATCH_AREAS
        return self.cx.vec((area + 1) * abi.AREA_BYTES)

    def saved(self, source: Span, area: int = 0) -> Span:
        """A copy of `source`, which no write to Vec memory changes."""
        self.cx.copy(self.scratch(area), source.base, source.size)
        return source._replace(base=self.scratch(area))

    def apart(self, source: Span, out: Span, area: int = 0) -> Span:
        """`source`, or a copy if it overlaps `out`."""
        overlaps = (source.address < out.address + out.size) & (
            out.address < source.address + source.size
        )
        (base,) = self.cx.if_(
            overlaps, lambda: [self.saved(source, area).base], lambda: [source.base]
        )
        return source._replace(base=base)

    def each_row(self, body: Callable[[Val], None]) -> None:
        self.cx.for_(0, self.rows, 1, body)

    def each_element(self, body: Callable[[Val, Val], None]) -> None:
        def visit_row(row: Val) -> None:
            self.cx.for_(0, self.columns, 1, lambda column: body(row, column))

        self.each_row(visit_row)


def tile_address(cx: FunctionContext, tile: SSAValue) -> TileAddress:
    spec = pl.tile_type_of(tile).data
    return TileAddress(
        cx.lowered[tile].address, cx.constant(spec.strides[0] * spec.dtype.width // 8)
    )


def bounded(extent: Val) -> Val:
    return extent.clamp(0, _HUGE_EXTENT)


def outline(*, even_if_empty: bool = False) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Makes `body(outlined, *arguments, **options)` a support function.

    Call the result with the context, the tile whose valid shape is the op's range, and the
    arguments. Tiles among those reach `body` as a `TileAddress`.
    """

    def decorate(body: Callable[..., None]) -> Callable[..., None]:
        def call(cx: FunctionContext, ranged: SSAValue, *arguments: Any, **options: Any) -> None:
            assert cx.op is not None
            given = [tile_address(cx, a) if isinstance(a, SSAValue) else a for a in arguments]

            @wraps(body)  # Its name and its keywords make the symbol.
            def emit(
                cx: FunctionContext, site: Val, rows: Val, columns: Val, *words: Val, **_: Any
            ) -> None:
                rest = iter(words)
                parameters = [
                    TileAddress(next(rest), next(rest))
                    if isinstance(a, TileAddress)
                    else next(rest)
                    for a in given
                ]
                outlined = OutlinedOp(
                    cx,
                    bounded(rows),
                    bounded(columns),
                    lambda inside: cx.require(inside, site, rows, columns),
                )
                wanted = (rows > 0) & (columns > 0) if not even_if_empty else cx.index(0).eq(0)
                cx.if_(wanted, lambda: body(outlined, *parameters, **options))

            site = cx.site(
                f"{cx.op.name} on valid shape [{{0}}, {{1}}] runs outside on-chip memory"
            )
            words = [word for a in given for word in (a if isinstance(a, TileAddress) else [a])]
            support("noinline")(emit)(cx, site, *valid_shape(cx, ranged), *words, **options)

        return call

    return decorate


def load_bits(pointer: Val, size: int, lanes: int) -> Val:
    return pointer.load(shaped(int_type(8 * size), lanes))


def first_lanes(count: Val, model: Val) -> Val:
    """Booleans, true for the first `count` lanes of a vector like `model`."""
    return bitmasks.first_lanes(count, model.lanes or 1, model.width)


def store_first(pointer: Val, values: Val, count: Val) -> None:
    """Stores at most `count` lanes."""
    pointer.store(first_lanes(count, values).select(values, pointer.load(values.type)))
