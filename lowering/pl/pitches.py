"""The pitches at which bytes were last written, for `compact = as_written` and slices of Acc.

Each core has a table with an entry for every address at which a tile can start. An entry of 0,
as at the start of a block, records nothing.

- A cube core has a byte for each address of Acc: the last product's rows, in blocks of 16.
- A vector core has two halves of a word for each address of Vec: the declared pitch of the tile
  that a move from ND has filled, and the pitch that it used. So another view of that tile finds
  the pitch too, while a tile of another height on the same bytes does not.
"""

import sys

from xdsl.dialects.builtin import i1, i8, i32

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.pl import MemorySpace, TensorLayout
from pypto_mlir.dialects.placement import Core
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import FunctionContext
from pypto_mlir.lowering.native.hooks import BlockCore, Hooks

_ENTRY_BYTES = {MemorySpace.Acc: 1, MemorySpace.Vec: 4}
_HALF = 0xFFFF


def _table_bytes(space: MemorySpace) -> int:
    capacity, alignment, _ = pl.SPACES[space]
    return capacity // alignment * _ENTRY_BYTES[space]


assert max(map(_table_bytes, _ENTRY_BYTES)) <= abi.PITCHES_BYTES


class _PitchHooks(Hooks):
    """Clears the tables that some op of the module reads."""

    def __init__(self) -> None:
        self.spaces = set[MemorySpace]()

    def begin_block(self, cx: FunctionContext, core: BlockCore) -> None:
        space = MemorySpace.Acc if core.kind is Core.CUBE else MemorySpace.Vec
        if space in self.spaces:
            cx.clear(core.header.ptr.at(abi.PITCHES_OFFSET), _table_bytes(space))


def _entry(cx: FunctionContext, space: MemorySpace, address: Val) -> Val:
    """The entry of an address. For one outside the space, where the op faults, any will do."""
    capacity, alignment, _ = pl.SPACES[space]
    index = (address & (capacity - 1)) >> (alignment.bit_length() - 1)
    return cx.core.at(index * _ENTRY_BYTES[space] + abi.PITCHES_OFFSET)


def last_written(cx: FunctionContext, spec: pl.TileSpec, address: Val, default: Val) -> Val:
    """The pitch on record for an Acc tile, or an NZ or ZN tile in Vec, or else `default`."""
    space, declared = spec.target_memory, spec.shape[spec.pitch_axis]
    cx.module.extension(_PitchHooks).spaces.add(space)
    if space is MemorySpace.Acc:
        blocks = _entry(cx, space, address).load(i8).resize(64)
        return blocks.eq(0).select(default, blocks * pl.FRACTAL_ROWS)
    entry = _entry(cx, space, address).load(i32).resize(64)
    return (entry >> 16).eq(declared).select(entry & _HALF, default)


def keep_for_host(cx: FunctionContext, spec: pl.TileSpec) -> None:
    """Has the table kept right for a tile that the host may read, although no op may."""
    if spec.target_memory in _ENTRY_BYTES and spec.can_be_packed:
        cx.module.extension(_PitchHooks).spaces.add(spec.target_memory)


def on_record(table: memoryview, spec: pl.TileSpec, address: int) -> int:
    """What `last_written` finds in the bytes of a core's table, or 0. It is for the host."""
    space = spec.target_memory
    capacity, alignment, _ = pl.SPACES[space]
    start = address % capacity // alignment * _ENTRY_BYTES[space]
    entry = int.from_bytes(table[start : start + _ENTRY_BYTES[space]], sys.byteorder)
    if space is MemorySpace.Acc:
        return entry * pl.FRACTAL_ROWS
    return entry & _HALF if entry >> 16 == spec.shape[spec.pitch_axis] else 0


def note_product(cx: FunctionContext, address: Val, size: Val, blocks: Val) -> None:
    """Records that `size` bytes, which lie inside Acc, now hold strips of so many blocks."""
    count = size >> (pl.SPACES[MemorySpace.Acc].alignment.bit_length() - 1)
    first = _entry(cx, MemorySpace.Acc, address)
    cx.call_intrinsic("memset", first, blocks.resize(8), count, cx.constant(0, i1))


def note_fill(
    cx: FunctionContext, spec: pl.TileSpec, address: Val, pitch: Val, distance: Operand = 0
) -> None:
    """Records the pitch at which a Vec tile has been filled, `distance` cores further on."""
    assert spec.effective_layout in (TensorLayout.NZ, TensorLayout.ZN)
    entry = pitch.smin(_HALF) | (spec.shape[spec.pitch_axis] << 16)
    _entry(cx, MemorySpace.Vec, address).at(distance * abi.CORE_BYTES).store(entry.resize(32))
