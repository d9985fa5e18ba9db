"""The inspector of an inspector/executor pair: it finds the footprint of a vector function's call.

`vf-outline-inspectors` makes the function. This is what its probes record, and the cache that
spares most calls from running it.
"""

import math
from collections.abc import Sequence

from xdsl.dialects import arith
from xdsl.dialects.builtin import i1
from xdsl.ir import BlockArgument, Operation, SSAValue

from pypto_mlir.dialects import hints, pl, vf
from pypto_mlir.dialects.base import ancestors
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Operand, Val, int_type
from pypto_mlir.lowering.emit.context import FunctionContext, needs_pass
from pypto_mlir.lowering.numerics.bitmasks import active_bytes
from pypto_mlir.passes.analysis.accesses import MAX_SCALARS, MAX_TILES

_BLOCK = pl.BLOCK_BYTES
_BLOCK_SHIFT = _BLOCK.bit_length() - 1
_WRITTEN, _SEEN = 1, 2
"""A block has its final value; a load or a draft has touched it."""
_NARROWEST_ROW = 64
"""Registers are split at the rows of a tile only if those hold a vector of the host's."""


class Reach(abi.Record):
    """How far the reads or the writes of a call go into one tile."""

    last = abi.Word()
    """The highest offset from the tile's address. Unsigned, so one before the tile is huge."""
    width = abi.Word()
    """How far into a row the accesses reach. It is 0 if there are none."""


class TileFootprint(abi.Record):
    """What an inspector finds out about one tile."""

    read = abi.Nested(Reach)
    write = abi.Nested(Reach)
    written = abi.Word()
    """The bytes written but by drafts, or a negative number unless nothing used them after."""
    drafted = abi.Word()
    """The bytes that drafts have written before anything read them."""
    whole_width = abi.Word()
    """`read.width` without the reads that may be of a row's tail."""
    lines = abi.Word()
    line_size = abi.Word()
    """For the result of a map, the rectangle that it has computed. With no lines, there is none."""

    def last(self) -> Val:
        return self.read.last.load().apply(arith.MaxUIOp, self.write.last.load())


class _CacheEntry(abi.Record):
    """The footprints of one call, and the scalars and alignments that they follow from."""

    keys = abi.Array(abi.Word(), MAX_SCALARS + 1)
    footprints = abi.Array(abi.Nested(TileFootprint), MAX_TILES)


assert _CacheEntry.SIZE <= abi.FOOTPRINT_ENTRY_BYTES


def tile_of(access: Operation) -> BlockArgument:
    """The parameter that an access of an executor, or a probe, goes through."""
    *_, function, _module = ancestors(access)
    parameters, (index,) = function.regions[0].block.args, hints.TILE.get(access) or (-1,)
    if not 0 <= index < len(parameters) or not isinstance(parameters[index].type, pl.TileType):
        raise needs_pass(access, "pl-drop-hints")
    return parameters[index]


def tiles_of(function: pl.VectorFunctionOp) -> list[BlockArgument]:
    """The parameters that an executor or an inspector accesses, in the order of their records."""
    used = {tile_of(op) for op in ops_in(function) if isinstance(op, vf.ContiguousOp)}
    return [parameter for parameter in function.body.block.args if parameter in used]


def written_tiles(function: pl.VectorFunctionOp, *, drafts: bool = False) -> list[BlockArgument]:
    """Those of `tiles_of` that are stored to, or only those that have `drafts`."""
    accesses = (op for op in ops_in(function) if isinstance(op, vf.ContiguousOp))
    stores = (
        op for op in accesses if (op.writes if isinstance(op, vf.ProbeOp) else not op.results)
    )
    return list(dict.fromkeys(tile_of(op) for op in stores if not drafts or hints.DRAFT.is_on(op)))


def pitch_of(tile: SSAValue) -> int:
    """The bytes from row to row. For a tile that is not made of rows, more than any offset."""
    spec = pl.tile_type_of(tile).data
    has_rows = spec.effective_layout is pl.TensorLayout.ND and spec.shape[0] > 1
    pitch = spec.strides[0] * spec.dtype.size
    return pitch if has_rows and spec.dtype.width >= 8 else abi.VEC_BYTES


def piece_of(tile: SSAValue, size: int) -> int:
    """The bytes of an access that are taken to lie in one row."""
    pitch = pitch_of(tile)
    return pitch if pitch >= _NARROWEST_ROW and size % pitch == 0 else size


def _capacity(tile: SSAValue) -> int:
    spec = pl.tile_type_of(tile).data
    return min(math.prod(spec.shape) * spec.dtype.size, abi.VEC_BYTES)


def _accumulate(word: Val, how: type[Operation], value: Operand) -> None:
    word.store(word.load().apply(how, value))


class Inspection:
    """The footprints that the inspector being lowered builds up. It is a function's extension."""

    def __init__(self, cx: FunctionContext, function: pl.VectorFunctionOp) -> None:
        self.cx, tiles = cx, tiles_of(function)
        # Local memory, which LLVM can keep in registers.
        self._size = len(tiles) * TileFootprint.SIZE
        self._table = self._cleared(self._size)
        self._footprints = {
            tile: TileFootprint.item(self._table, k) for k, tile in enumerate(tiles)
        }
        self._written_blocks = {
            tile: self._cleared((_capacity(tile) + 2 * vf.REGISTER_BYTES) // _BLOCK + 1)
            for tile in written_tiles(function)
        }
        """A byte for each block of a tile, with the bits `_WRITTEN` and `_SEEN`."""
        self._drafted_tiles = written_tiles(function, drafts=True)
        self._is_map = function.map is not None
        self._drift = self._cleared(abi.WORD_BYTES)
        """For a map, 0 while each load has been of the elements that its trip stores."""
        self._loaded_elements: list[tuple[Operation, Val]] = []

    def _cleared(self, size: int) -> Val:
        memory = self.cx.stack(size)
        self.cx.clear(memory, size)
        return memory

    def copy_to(self, table: Val) -> None:
        for tile in self._written_blocks if self._is_map else ():
            self._note_rectangle(self._footprints[tile], pitch_of(tile))
        self.cx.copy(table, self._table, self._size)

    def _note_rectangle(self, footprint: TileFootprint, pitch: int) -> None:
        last, width = footprint.write.last.load(), footprint.write.width.load()
        # Registers that run on from row to row must fill those that they touch.
        lines, size = last.apply(arith.DivUIOp, pitch) + 1, width.smin(pitch)
        is_exact = footprint.written.load().eq(lines * size) & self._drift.load().eq(0)
        footprint.assign(lines=(is_exact & (size > 0)).select(lines, 0), line_size=size)

    def note_load(self, probe: vf.ProbeOp, address: Val) -> None:
        tile, size = tile_of(probe), probe.extent.size
        footprint, offset = self._footprints[tile], address - self.cx.lowered[tile].address
        end = self._extend(footprint.read, tile, offset, size, piece_of(tile, size))
        if not hints.READS_TAIL.is_on(probe):
            _accumulate(footprint.whole_width, arith.MaxUIOp, end)
        if tile in self._written_blocks:
            self._require_fresh(tile, offset, size, None)
        self._loaded_elements.append((probe, offset >> (probe.extent.unit.bit_length() - 1)))

    def note_store(self, probe: vf.ProbeOp, address: Val, active: Val | None) -> None:
        cx, tile, size = self.cx, tile_of(probe), probe.extent.size
        offset, piece, written = (
            address - cx.lowered[tile].address,
            piece_of(tile, size),
            cx.index(size),
        )
        if probe.masked_by_data:
            self._keep_in_vec_unless(tile, cx.constant(0, i1))
        elif active is not None:
            bits = active.bitcast(int_type(active.lanes or 0))
            is_prefix = (bits & (bits + 1)).eq(0) if piece == size else bits.eq(-1)
            self._keep_in_vec_unless(tile, is_prefix)
            written = is_prefix.select(active_bytes(active, probe.extent.unit), size)

        def note() -> None:
            self._extend(self._footprints[tile].write, tile, offset, written, written.smin(piece))
            self._require_fresh(tile, offset, size, written, is_draft=hints.DRAFT.is_on(probe))

        for load, element in self._loaded_elements if self._is_map else ():
            if load.parent is probe.parent:
                _accumulate(self._drift, arith.OrIOp, element * probe.extent.unit - offset)
        cx.if_(written > 0, note)

    def keep_all_in_vec(self) -> None:
        """Forbids every result of the call to go straight to a tensor."""
        for tile in self._written_blocks:
            self._keep_in_vec_unless(tile, self.cx.constant(0, i1))

    def _keep_in_vec_unless(self, tile: BlockArgument, condition: Val) -> None:
        _accumulate(self._footprints[tile].written, arith.OrIOp, condition.select(0, -(1 << 63)))

    def _extend(
        self, reach: Reach, tile: SSAValue, offset: Val, size: Operand, piece: Operand
    ) -> Val:
        """Adds an access to a reach, and gives the column at which its piece of a row ends."""
        for end in (offset, offset + size - 1):
            _accumulate(reach.last, arith.MaxUIOp, end)
        end = offset.apply(arith.RemUIOp, pitch_of(tile)) + piece
        _accumulate(reach.width, arith.MaxUIOp, end)
        return end

    def _require_fresh(
        self,
        tile: BlockArgument,
        offset: Val,
        size: int,
        written: Val | None,
        *,
        is_draft: bool = False,
    ) -> None:
        """Keeps a tile in Vec memory unless an access is of whole blocks, all yet unwritten."""
        is_fresh = self.cx.constant(0, i1)
        if size % _BLOCK == 0:
            inside = offset.apply(arith.MinUIOp, _capacity(tile))
            flags = self._written_blocks[tile].at(inside.lshr(_BLOCK_SHIFT))
            touched = self.cx.constant(-1, int_type(size // _BLOCK * 8))
            if written is not None and written.known is None:
                spared = (size - written).lshr(_BLOCK_SHIFT) * 8
                touched = touched.lshr(spared.resize(touched.width))
            old = flags.load(touched.type)
            in_each_byte = ((1 << touched.width) - 1) // 0xFF
            is_written, is_seen = (touched & (in_each_byte * bit) for bit in (_WRITTEN, _SEEN))
            is_fresh = (old & is_written).eq(0) & (offset & (_BLOCK - 1)).eq(0) & inside.eq(offset)
            footprint = self._footprints[tile]
            if written is not None and not is_draft:
                flags.store(old | is_written)
                _accumulate(footprint.written, arith.AddiOp, written)
            elif tile in self._drafted_tiles:
                flags.store(old | is_seen)
                if written is not None:
                    first = (old & is_seen).eq(0).select(written, 0)
                    _accumulate(footprint.drafted, arith.AddiOp, first)
        self._keep_in_vec_unless(tile, is_fresh)


class _CacheSpace:
    """How many of the cache's entries the calls of a module have taken."""

    taken = 0


def footprints_of(
    cx: FunctionContext, call: pl.CallOp, inspector: pl.VectorFunctionOp, symbol: str
) -> Val:
    """A pointer to the call's footprints, from the inspector `symbol` or from an earlier call.

    Each call keeps its last two results, since whole tiles and the tail of a row often take turns.
    """
    tiles = tiles_of(inspector)
    addresses = [cx.lowered[call.arguments[tile.index]].address for tile in tiles]
    keys = _cache_keys(cx, call, inspector, addresses)
    space, filled = cx.module.extension(_CacheSpace), cx.header.own_worker.elision.cached_footprints
    number = min(space.taken, abi.CACHED_FOOTPRINTS)
    space.taken += abi.FOOTPRINT_WAYS
    # Calls beyond the limit share two more entries, which never count as filled.
    newer_bit = (1 << number) if number < abi.CACHED_FOOTPRINTS else 0
    newer, older = (
        _CacheEntry(cx.core.at(abi.FOOTPRINTS_OFFSET + (number + way) * abi.FOOTPRINT_ENTRY_BYTES))
        for way in range(abi.FOOTPRINT_WAYS)
    )

    def matches(entry: _CacheEntry, bit: int) -> Val:
        result = (filled.load() & bit).ne(0)
        for index, key in enumerate(keys):
            result &= entry.keys[index].load().eq(key)
        return result

    def inspect() -> None:
        cx.copy(older.ptr, newer.ptr, _CacheEntry.SIZE)
        cx.call(symbol, cx.core, *cx.parts(call.arguments), newer.footprints.ptr)
        for index, key in enumerate(keys):
            newer.keys[index].store(key)
        filled.store(filled.load() | ((filled.load() & newer_bit) << 1) | newer_bit)

    is_older = matches(older, newer_bit << 1)
    is_hit = matches(newer, newer_bit) | is_older
    cached = is_older.select(older.footprints.ptr, newer.footprints.ptr)
    # An inspector that ran for other slots of a group has not checked these addresses.
    for index, address in enumerate(addresses):
        last = TileFootprint.item(cached, index).last()
        is_hit &= (
            ((address | last) >= 0) & (last < abi.VEC_BYTES) & (address + last < abi.VEC_BYTES)
        )
    cx.if_(cx.unlikely(~is_hit), inspect)
    return is_hit.select(cached, newer.footprints.ptr)


def _cache_keys(
    cx: FunctionContext, call: pl.CallOp, inspector: pl.VectorFunctionOp, addresses: Sequence[Val]
) -> list[Val]:
    """The scalars that the inspector uses, and one word with each tile's place in its block."""
    keys = [
        cx.lowered[argument].bits().resize(64)
        for argument, parameter in zip(call.arguments, inspector.body.block.args, strict=True)
        if parameter.first_use and not isinstance(parameter.type, pl.TileType)
    ]
    places = ((address & (_BLOCK - 1)) << (_BLOCK_SHIFT * k) for k, address in enumerate(addresses))
    return [*keys, sum(places, cx.constant(0))]
