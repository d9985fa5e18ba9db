"""Vector functions that work on tensors directly.

From a call's survey, each tile gets a window: the place to read it, which may be a loan, and the
place to write it, which may be an announced store's. A result goes straight to a tensor only if
each of its bytes is written once and not read back, so that other threads never see a value that
the store would not have written.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, ClassVar

from xdsl.dialects import arith
from xdsl.dialects.builtin import i1, i8
from xdsl.ir import Attribute

from pypto_mlir.dialects import pl
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.elision import deferred_copies
from pypto_mlir.lowering.elision.deferred_copies import Area, Loan
from pypto_mlir.lowering.elision.inspector import (
    Footprint,
    TileMemory,
    active_bytes,
    may_read_tail,
    piece_of,
    pitch_of,
    word_of,
)
from pypto_mlir.lowering.emit.builder import (
    POINTER,
    Val,
    address_of,
    concatenate,
    pointer_to,
    shaped,
    size_of,
)
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.passes.analysis.accesses import Accesses


class Window(IntEnum):
    """The caller fills in the first three words."""

    ADDRESS = 0
    PITCH = 1
    OFFER = 2
    """Points at the loan that an announced store would make. Zeroed if that is not taken up."""
    READ_START = 3
    READ_GAP = 4
    """How much further apart the rows are than in the tile."""
    WRITE_START = 5
    WRITE_GAP = 6
    LENT_WIDTH = 7
    """The bytes of a row beyond these are to be read from Vec memory."""


class Windows(TileMemory):
    CHECKS_WHOLE_ACCESSES: ClassVar = False

    def __init__(self, cx: FunctionContext, accesses: Accesses, table: Val) -> None:
        super().__init__(cx, accesses, table)
        self._words = {
            (tile, word): word_of(table, index, word).load()
            for index, tile in enumerate(accesses.tiles)
            for word in Window
            if word >= Window.OFFER
        }

    def _pieces(self, address: Val, size: int, side: Window) -> list[Val]:
        tile, offset = self.locate(address)
        start, gap = pointer_to(self._words[tile, side]), self._words[tile, Window(side + 1)]
        if (pitch := pitch_of(tile)) == abi.VEC_BYTES:
            return [start.at(offset)]
        first = start.at(offset + offset.apply(arith.DivUIOp, pitch) * gap)
        return [first.at((gap + pitch) * row) for row in range(size // piece_of(tile, size))]

    def _read(self, address: Val, type_: Any, side: Window) -> Val:
        first, *others = pointers = self._pieces(address, size_of(type_), side)
        if not others:
            return first.load(type_)
        part = shaped(type_.element_type, type_.element_count() // len(pointers))
        return concatenate([pointer.load(part) for pointer in pointers])

    def load(self, address: Val, type_: Attribute, alignment: int) -> Val:
        cx, (tile, offset), size = self.cx, self.locate(address), size_of(type_)
        lent = self._read(address, type_, Window.READ_START)
        if not may_read_tail(cx, tile):
            return lent
        pitch, piece = pitch_of(tile), piece_of(tile, size)
        column = offset if pitch == abi.VEC_BYTES else offset.apply(arith.RemUIOp, pitch)
        room = self._words[tile, Window.LENT_WIDTH] - column

        def at_the_edge() -> list[Val]:
            bytes_ = shaped(i8, size)
            is_lent = cx.table([k % piece for k in range(size)], 16) < room.smax(0).resize(16)
            mixed = is_lent.select(lent.bitcast(bytes_), cx.vec(address).load(bytes_))
            return [mixed.bitcast(type_)]

        return cx.if_(cx.unlikely(room < piece), at_the_edge, lambda: [lent])[0]

    def store(self, address: Val, data: Val, active: Val | None) -> None:
        cx, (tile, _) = self.cx, self.locate(address)
        pointers = self._pieces(address, size_of(data.type), Window.WRITE_START)

        def write(values: Val) -> None:
            lanes = (values.lanes or 1) // len(pointers)
            for row, pointer in enumerate(pointers):
                part = range(row * lanes, (row + 1) * lanes)
                pointer.store(values if len(pointers) == 1 else values.shuffle(part))

        if active is None:
            write(data)
            return

        def blend() -> None:
            write(active.select(data, self._read(address, data.type, Window.WRITE_START)))

        def write_prefix() -> None:  # The bytes after it may be another thread's.
            buffer = cx.stack(size_of(data.type))
            buffer.store(data)
            cx.copy(pointers[0], buffer, active_bytes(active, data))

        if len(pointers) > 1:  # It goes to a tensor only with all lanes active.
            blend()
        elif cx.target.has_wide_vectors:
            cx.call_intrinsic("masked.store", data, pointers[0], active)
        else:
            is_partial = ~cx.intrinsic("vector.reduce.and", [active], i1)
            in_tensor = self._words[tile, Window.OFFER].ne(0)
            cx.if_(cx.unlikely(in_tensor & is_partial), write_prefix, blend)


@dataclass(frozen=True)
class _Tile:
    """One tile of a call, at run time."""

    windows: Val
    footprints: Val
    index: Val

    def __getitem__(self, word: Window | Footprint) -> Val:
        table = self.windows if isinstance(word, Window) else self.footprints
        return word_of(table, self.index, word)

    def is_unbounded(self, last_word: Footprint) -> Val:
        """Whether the accesses reach before the tile, or so far that no footprint bounds them."""
        return self[last_word].load().compare("uge", abi.VEC_BYTES)

    def area(self, last_word: Footprint) -> Area:
        """The rows read or written; one run if accesses cross rows; or else all of Vec memory."""
        address, pitch = self[Window.ADDRESS].load(), self[Window.PITCH].load()
        last, width = self[last_word].load(), self[Footprint(last_word + 1)].load()
        is_wild = self.is_unbounded(last_word)
        has_rows = (width <= pitch) & ~is_wild
        lines = has_rows.select(last.resize(32).apply(arith.DivUIOp, pitch.resize(32)), 0)
        size = has_rows.select(width, is_wild.select(abi.VEC_BYTES, last + 1))
        return Area(is_wild.select(0, address), pitch, lines.resize(64) + 1, size)

    def reaches(self, area: Area) -> Val:
        """Whether any of its accesses may overlap an area."""
        last = self[Footprint.READ_LAST].load()
        last = last.apply(arith.MaxUIOp, self[Footprint.WRITE_LAST].load())
        run = deferred_copies.run_of(self[Window.ADDRESS].load(), last + 1)
        return last.compare("uge", abi.VEC_BYTES) | run.reaches(area)

    @property
    def offer(self) -> Loan:
        return Loan(self[Window.OFFER].load(POINTER))

    def point(self, start: Window, pointer: Val, step: Val) -> None:
        self[start].store(pointer)
        self[Window(start + 1)].store(step - self[Window.PITCH].load())


_EachTile = Callable[..., Sequence[Val]]


def _place_writes(cx: FunctionContext, tile: _Tile, each_tile: _EachTile) -> None:
    area, written = tile.area(Footprint.WRITE_LAST), tile[Footprint.WRITTEN].load()

    def is_apart(other: _Tile, so_far: Val) -> list[Val]:
        return [so_far & (other.index.eq(tile.index) | ~other.reaches(area))]

    is_whole = written.eq(area.lines * area.size) & ~tile.is_unbounded(Footprint.WRITE_LAST)
    (is_covered,) = each_tile(is_apart, is_whole)

    def try_offer() -> list[Val]:
        offer = tile.offer
        fits, place = offer.place_of(area)

        def is_clear(other: _Tile, so_far: Val) -> Sequence[Val]:
            return cx.if_(
                other[Window.OFFER].load().ne(0),
                lambda: [so_far & ~other.offer.tensor.meets(offer.tensor)],
                lambda: [so_far],
            )

        def take() -> None:
            deferred_copies.make_way_for(cx, offer)
            tile.point(Window.WRITE_START, pointer_to(place.start), place.step)

        fits &= written.eq(offer.tile.lines * offer.tile.size)
        (fits,) = each_tile(is_clear, fits, below=tile.index)
        cx.if_(fits, take)
        return [fits]

    def write_in_vec() -> None:
        tile[Window.OFFER].store(0)
        is_unread = tile[Footprint.READ_WIDTH].load().eq(0)
        deferred_copies.recall(cx, area, overwritten=is_covered & is_unread)

    is_offered = is_covered & tile[Window.OFFER].load().ne(0)
    (is_taken,) = cx.if_(is_offered, try_offer, lambda: [is_offered])
    cx.if_(~is_taken, write_in_vec)


def _place_reads(cx: FunctionContext, tile: _Tile) -> None:
    whole, needed = tile.area(Footprint.READ_LAST), tile[Footprint.WHOLE_WIDTH].load()

    def narrowed() -> list[Val]:
        width = whole.size.smin(deferred_copies.lent_width(cx, whole)).smax(needed)
        beyond = deferred_copies.run_of(whole._replace(size=width).end, whole.size - width)
        cx.if_(beyond.size > 0, lambda: deferred_copies.recall(cx, beyond))
        return [width]

    has_tails = (needed < whole.size) & (whole.size <= whole.step)
    lent = whole._replace(size=cx.if_(has_tails, narrowed, lambda: [whole.size])[0])
    pointer, step, is_lent = deferred_copies.find(cx, lent, whole.size - lent.size)

    def read_loan() -> None:
        tile.point(Window.READ_START, pointer, step)
        tile[Window.LENT_WIDTH].store((lent.size < whole.size).select(lent.size, 1 << 62))

    cx.if_(is_lent, read_loan)


@support("noinline")
def _open(cx: FunctionContext, windows: Val, footprints: Val, count: Val) -> None:
    def each_tile(visit: Callable[..., Any], *initial: Val, below: Val = count) -> Sequence[Val]:
        def step(index: Val, *state: Val) -> Any:
            return visit(_Tile(windows, footprints, index), *state)

        return cx.for_(0, below, 1, step, initial, plain=True)

    def prepare(tile: _Tile) -> None:
        for side in (Window.READ_START, Window.WRITE_START):
            tile.point(side, cx.vec(tile[Window.ADDRESS].load()), tile[Window.PITCH].load())
        tile[Window.LENT_WIDTH].store(1 << 62)
        cx.if_(
            tile[Footprint.WRITE_WIDTH].load().ne(0),
            lambda: _place_writes(cx, tile, each_tile),
            lambda: tile[Window.OFFER].store(0),
        )

    def read(tile: _Tile) -> None:
        is_read = tile[Footprint.READ_WIDTH].load().ne(0)
        # A window starts at its tile's address, so only Vec memory holds what lies before that.
        cx.if_(
            tile.is_unbounded(Footprint.READ_LAST),
            lambda: deferred_copies.recall(cx, tile.area(Footprint.READ_LAST)),
            lambda: cx.if_(is_read, lambda: _place_reads(cx, tile)),
        )

    each_tile(prepare)
    each_tile(read)


def call_through_windows(
    cx: FunctionContext, op: pl.CallOp, accesses: Accesses, footprints: Val, symbol: str
) -> None:
    """The function `symbol` takes its windows after its arguments."""
    windows = cx.stack(max(len(accesses.tiles), 1) * len(Window) * abi.WORD_BYTES)
    offered: list[Val] = []
    for index, tile in enumerate(accesses.tiles):
        argument, record = op.arguments[tile.index], cx.constant(0)
        if (offer := cx.offers.pop(argument, None)) is not None:
            record = (Loan(offer).tile.lines > 0).select(address_of(offer), 0)
            offered.append(word_of(windows, index, Window.OFFER))
        given = (cx.lowered[argument].address, pitch_of(tile), record)
        for word, value in zip(Window, given, strict=False):
            word_of(windows, index, word).store(value)
    _open(cx, windows, footprints, len(accesses.tiles))
    cx.call(symbol, cx.core, *cx.parts(op.arguments), windows)
    for word in offered:
        cx.if_(
            word.load().ne(0), lambda word=word: deferred_copies.lend(cx, Loan(word.load(POINTER)))
        )
    cx.offers.clear()
