"""The executor of an inspector/executor pair: a vector function that works on tensors directly."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import i1, i8
from xdsl.ir import Attribute

from pypto_mlir.dialects import hints, pl
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.elision import deferred_copies, streaming
from pypto_mlir.lowering.elision.bindings import Binding, bind
from pypto_mlir.lowering.elision.copies import Copy
from pypto_mlir.lowering.elision.inspector import (
    piece_of,
    pitch_of,
    tile_of,
    tiles_of,
    written_tiles,
)
from pypto_mlir.lowering.emit.builder import (
    Val,
    address_of,
    concatenate,
    shaped,
    size_of,
)
from pypto_mlir.lowering.emit.context import FunctionContext, RegisterMemory
from pypto_mlir.lowering.numerics.bitmasks import active_bytes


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
    bind(cx, bindings, footprints, len(tiles))
    cx.call(symbol, cx.core, *cx.parts(call.arguments), bindings)
    for binding in offered:
        cx.if_(binding.has_destination(), partial(_alias_result, cx, binding))


def _alias_result(cx: FunctionContext, binding: Binding) -> None:
    deferred_copies.defer(cx, Copy(binding.destination.load()))
