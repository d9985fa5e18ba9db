"""Surveys: a vector function's scalar logic, run alone to see which bytes it will touch."""

import math
from collections.abc import Callable, Sequence
from enum import IntEnum

from xdsl.dialects import arith
from xdsl.dialects.builtin import i1
from xdsl.ir import Attribute, Operation, SSAValue

from pypto_mlir.dialects import pl, vf
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Operand, Val, int_type, size_of
from pypto_mlir.lowering.emit.context import FunctionContext, RegisterMemory
from pypto_mlir.lowering.emit.types import part_types
from pypto_mlir.passes.analysis.accesses import MAX_TILES, Accesses

_WORD, _BLOCK = abi.WORD_BYTES, pl.BLOCK_BYTES
_WIDEST_LANE = 8
_NARROWEST_ROW = 64
"""Registers are split at the rows of a tile only if those hold a vector of the host's."""


class Footprint(IntEnum):
    """What a survey finds out about one tile. Offsets are from the tile's address."""

    READ_LAST = 0
    """The highest offset read. It is unsigned, so that one before the tile is huge."""
    READ_WIDTH = 1
    """How far into a row the reads reach."""
    WRITE_LAST = 2
    WRITE_WIDTH = 3
    WRITTEN = 4
    """The bytes written, or a negative number unless each was written once and not read after."""
    WHOLE_WIDTH = 5
    """As `READ_WIDTH`, for the reads that are not taken for tails."""


_MAX_TABLE_BYTES = MAX_TILES * len(Footprint) * _WORD


def word_of(table: Val, index: Val | int, word: IntEnum) -> Val:
    """In a table that has a record of such words for each tile."""
    return table.at((index * len(type(word)) + word) * _WORD)


def pitch_of(tile: SSAValue) -> int:
    """For a tile that is not made of rows, more than any offset."""
    spec = pl.tile_type_of(tile).data
    has_rows = spec.effective_layout is pl.TensorLayout.ND and spec.shape[0] > 1
    pitch = spec.strides[0] * spec.dtype.size
    return pitch if has_rows and spec.dtype.width >= 8 else abi.VEC_BYTES


def piece_of(tile: SSAValue, size: int) -> int:
    """The bytes of an access that are taken to lie in one row."""
    pitch = pitch_of(tile)
    return pitch if pitch >= _NARROWEST_ROW and size % pitch == 0 else size


def _may_be_partial(value: SSAValue) -> bool:
    if not isinstance(value.type, vf.AnyMask):
        return False
    while isinstance(value.owner, vf.RespaceOp):
        value = value.owner.src
    return max(vf.known_bits(value) or [0]) < vf.REGISTER_BYTES - _WIDEST_LANE


def may_read_tail(cx: FunctionContext, tile: SSAValue) -> bool:
    """Whether the current load is to cope with a row of the valid region ending under it."""
    assert cx.op is not None
    assert cx.op.parent is not None
    type_, operands = pl.tile_type_of(tile), (v for op in cx.op.parent.ops for v in op.operands)
    is_ragged = type_ in cx.module.reshaped_tiles or type_.data.initial_valid_shape != type_.shape
    return is_ragged and any(map(_may_be_partial, operands))


def active_bytes(active: Val, data: Val) -> Val:
    bits = active.bitcast(int_type(active.lanes or 0))
    return bits.intrinsic("ctpop").resize(64) * (data.width // 8)


class TileMemory(RegisterMemory):
    """Knows which tile each access goes through. `table` has a record for each of them."""

    def __init__(self, cx: FunctionContext, accesses: Accesses, table: Val) -> None:
        super().__init__(cx)
        self.accesses, self.table = accesses, table

    def locate(self, address: Val) -> tuple[SSAValue, Val]:
        """The current op's tile, and the offset of an address from it."""
        assert self.cx.op is not None
        tile = self.accesses.tile_of[self.cx.op]
        return tile, address - self.cx.lowered[tile].address

    def finish(self) -> None:
        """Comes after the function's body."""


class Survey(TileMemory):
    """Notes accesses instead of making them. It checks their addresses for the function itself."""

    def __init__(self, cx: FunctionContext, accesses: Accesses, table: Val) -> None:
        super().__init__(cx, accesses, table)
        self._notes_bytes = len(accesses.tiles) * len(Footprint) * _WORD
        self._notes = self._cleared(self._notes_bytes)
        self._marks = {
            tile: self._cleared((_capacity(tile) + 2 * vf.REGISTER_BYTES) // _BLOCK + 1)
            for tile in accesses.tiles
            if tile in accesses.written
        }
        """A byte for each block of a tile, set once the block is written."""

    def _cleared(self, size: int) -> Val:
        memory = self.cx.stack(size)
        self.cx.clear(memory, size)
        return memory

    def finish(self) -> None:
        self.cx.copy(self.table, self._notes, self._notes_bytes)

    def _change(self, tile: SSAValue, word: Footprint, how: type[Operation], by: Operand) -> None:
        field = word_of(self._notes, self.accesses.tiles.index(tile), word)
        field.store(field.load().apply(how, by))

    def _reach(self, tile: SSAValue, last: Footprint, offset: Val, size: Val, piece: Val) -> None:
        for end in (offset, offset + size - 1):
            self._change(tile, last, arith.MaxUIOp, end)
        column = offset.apply(arith.RemUIOp, pitch_of(tile))
        self._change(tile, Footprint(last + 1), arith.MaxUIOp, column + piece)

    def _check_fresh(self, tile: SSAValue, offset: Val, size: int, written: Val | None) -> None:
        """Spoils the count of written bytes unless these are whole blocks, all yet unwritten."""
        is_fresh = self.cx.constant(0, i1)
        if size % _BLOCK == 0:
            inside = offset.apply(arith.MinUIOp, _capacity(tile))
            marks = self._marks[tile].at(inside.lshr(_BLOCK.bit_length() - 1))
            touched = self.cx.constant(-1, int_type(size // _BLOCK * 8))
            if written is not None and written.known is None:
                spared = (size - written).lshr(_BLOCK.bit_length() - 1) * 8
                touched = touched.lshr(spared.resize(touched.width))
            old = marks.load(touched.type)
            is_fresh = (old & touched).eq(0) & (offset & (_BLOCK - 1)).eq(0) & inside.eq(offset)
            if written is not None:
                marks.store(old | touched)
                self._change(tile, Footprint.WRITTEN, arith.AddiOp, written)
        self._spoil_unless(tile, is_fresh)

    def _spoil_unless(self, tile: SSAValue, condition: Val) -> None:
        self._change(tile, Footprint.WRITTEN, arith.OrIOp, condition.select(0, -1 << 63))

    def load(self, address: Val, type_: Attribute, alignment: int) -> Val:
        (tile, offset), size, index = self.locate(address), size_of(type_), self.cx.index
        self._reach(tile, Footprint.READ_LAST, offset, index(size), index(piece_of(tile, size)))
        if not may_read_tail(self.cx, tile):
            end = offset.apply(arith.RemUIOp, pitch_of(tile)) + piece_of(tile, size)
            self._change(tile, Footprint.WHOLE_WIDTH, arith.MaxUIOp, end)
        if tile in self._marks:
            self._check_fresh(tile, offset, size, None)
        return self.cx.constant(0, type_)

    def _knows_mask(self) -> bool:
        mask = getattr(self.cx.op, "mask", None)
        return mask is None or _is_made_from_scalars(mask)

    def at_the_edge(self, address: Val, active: Val, check: Callable[[Val], Val]) -> Val:
        if self._knows_mask():
            check(active)
            return address
        check(active.like(0))
        # The data decides whether the function faults, so nothing may reach a tensor early.
        for tile in self._marks:
            self._spoil_unless(tile, self.cx.constant(0, i1))
        return address

    def store(self, address: Val, data: Val, active: Val | None) -> None:
        cx, (tile, offset), size = self.cx, self.locate(address), size_of(data.type)
        piece, written = piece_of(tile, size), cx.index(size)
        if active is not None and not self._knows_mask():
            self._spoil_unless(tile, cx.constant(0, i1))
        elif active is not None:
            bits = active.bitcast(int_type(active.lanes or 0))
            is_prefix = (bits & (bits + 1)).eq(0) if piece == size else bits.eq(-1)
            self._spoil_unless(tile, is_prefix)
            written = is_prefix.select(active_bytes(active, data), size)

        def note() -> None:
            self._reach(tile, Footprint.WRITE_LAST, offset, written, written.smin(piece))
            self._check_fresh(tile, offset, size, written)

        cx.if_(written > 0, note)


def _capacity(tile: SSAValue) -> int:
    spec = pl.tile_type_of(tile).data
    return min(math.prod(spec.shape) * spec.dtype.size, abi.VEC_BYTES)


def _is_made_from_scalars(mask: SSAValue) -> bool:
    maker = mask.owner
    if isinstance(maker, vf.RespaceOp):
        return _is_made_from_scalars(maker.src)
    return isinstance(maker, vf.MaskSourceOp)


def _is_surveyed(op: Operation) -> bool:
    kept = vf.AddressingOp | vf.MaskSourceOp | vf.RespaceOp
    return isinstance(op, kept) or not isinstance(op, vf.RegisterOp)


class SurveyContext(FunctionContext):
    """Lowers a vector function without its arithmetic on registers."""

    def lower_op(self, op: Operation) -> None:
        if _is_surveyed(op):
            super().lower_op(op)
            return
        for result in op.results:
            is_plain = isinstance(result.type, vf.RegType | vf.AnyMask)
            self.lowered[result] = self.constant(0, *part_types(result.type)) if is_plain else None


def footprints_of(
    cx: FunctionContext,
    op: pl.CallOp,
    parameters: Sequence[SSAValue],
    accesses: Accesses,
    symbol: str,
) -> Val:
    """Calls the survey `symbol`, unless this thread has just done so with the same scalars.

    Two surveys are kept, since whole tiles and the tail of a row often take turns.
    """
    keys = [
        cx.lowered[argument].bits().resize(64)
        for argument, parameter in zip(op.arguments, parameters, strict=True)
        if not isinstance(parameter.type, pl.TileType)
        and any(_is_surveyed(use.operation) for use in parameter.uses)
    ]
    addresses = [cx.lowered[op.arguments[tile.index]].address for tile in accesses.tiles]
    keys.append(
        sum(((a & (_BLOCK - 1)) << (5 * k) for k, a in enumerate(addresses)), cx.constant(0))
    )
    number, surveyed = (
        min(cx.module.survey_count, abi.MAX_SURVEYS),
        cx.header.own_worker.elision.surveyed,
    )
    cx.module.survey_count += 2
    bits = [1 << (number + way) if number < abi.MAX_SURVEYS else 0 for way in (0, 1)]
    slots = [cx.core.at(abi.SURVEYS_OFFSET + (number + way) * abi.SURVEY_BYTES) for way in (0, 1)]
    matches = [(surveyed.load() & bit).ne(0) for bit in bits]
    for way, slot in enumerate(slots):
        for index, key in enumerate(keys):
            matches[way] &= slot.at(index * _WORD).load().eq(key)

    def survey() -> None:
        """The newer one moves to the second slot."""
        cx.copy(slots[1], slots[0], len(keys) * _WORD + _MAX_TABLE_BYTES)
        cx.call(symbol, cx.core, *cx.parts(op.arguments), slots[0].at(len(keys) * _WORD))
        for index, key in enumerate(keys):
            slots[0].at(index * _WORD).store(key)
        surveyed.store(surveyed.load() | ((surveyed.load() & bits[0]) << 1) | bits[0])

    # A survey that was made for other slots of a group has not checked these addresses.
    kept = matches[1].select(slots[1], slots[0]).at(len(keys) * _WORD)
    is_current = matches[0] | matches[1]
    for index, address in enumerate(addresses):
        last = word_of(kept, index, Footprint.READ_LAST).load()
        last = last.apply(arith.MaxUIOp, word_of(kept, index, Footprint.WRITE_LAST).load())
        is_current &= (
            ((address | last) >= 0) & (last < abi.VEC_BYTES) & (address + last < abi.VEC_BYTES)
        )
    cx.if_(cx.unlikely(~is_current), survey)
    return is_current.select(kept, slots[0].at(len(keys) * _WORD))
