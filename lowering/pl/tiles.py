"""Tiles, tile groups, and the bounds of a tile's valid region."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import i64
from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.pl import MemorySpace, TensorLayout
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.emit.types import Memory, Tensor, Tile, TileGroup
from pypto_mlir.lowering.library.layouts import (
    MAX_EXTENT,
    MIRRORED,
    SPACE_OFFSETS,
    Matrix,
    axes_of,
    round_up,
)
from pypto_mlir.lowering.pl import tiles
from pypto_mlir.lowering.pl.descriptors import fresh_state

_WORD = abi.WORD_BYTES
TILE_BYTES = 3 * _WORD
"""A tile's state is its valid rows, its valid columns and, in checked mode, its mutex ids."""
SLOT_BYTES = _WORD + TILE_BYTES
"""A group's state is its cursor, then an address and a tile's state per slot."""


def store_shape(pointer: Val, shape: Any) -> None:
    for axis, extent in enumerate(shape):
        pointer.at(axis * _WORD).store(extent)


def mutex_ids(cx: FunctionContext, tile: Tile) -> Val:
    """A bit for each id that the tile carries. Only checked mode keeps them."""
    return tile.valid_shape.at(2 * _WORD).load() if cx.module.is_checked else cx.constant(0)


def keep_ids(cx: FunctionContext, state: Val, ids: Val | int) -> None:
    if cx.module.is_checked:
        state.at(2 * _WORD).store(ids)


def _start_tile(cx: FunctionContext, type_: pl.TileType, state: Val, ids: Val | int) -> None:
    if type_ in cx.module.reshaped_tiles:
        store_shape(state, type_.data.initial_valid_shape)
    keep_ids(cx, state, ids)


def new_tile(
    cx: FunctionContext,
    type_: pl.TileType,
    address: Val | int,
    made: SSAValue | None = None,
    ids: Val | int = 0,
) -> Tile:
    has_state = type_ in cx.module.reshaped_tiles or cx.module.is_checked
    tile = Tile(cx.index(address), fresh_state(cx, TILE_BYTES, made if has_state else None))
    _start_tile(cx, type_, tile.valid_shape, ids)
    return tile


def start_slot(
    cx: FunctionContext,
    type_: pl.TileType,
    state: Val,
    index: Val | int,
    address: Val | int,
    ids: Val | int,
) -> None:
    slot = state.at(index * SLOT_BYTES + _WORD)
    slot.store(address)
    _start_tile(cx, type_, slot.at(_WORD), ids)


def _new_group(
    cx: FunctionContext,
    type_: pl.TileGroupType,
    addresses: list[int],
    made: SSAValue | None = None,
    ids: Sequence[int] = (),
) -> TileGroup:
    state = fresh_state(cx, _WORD + len(addresses) * SLOT_BYTES, made)
    state.store(len(addresses) - 1)
    for index, address in enumerate(addresses):
        start_slot(cx, type_.tile, state, index, address, ids[index] if ids else 0)
    return TileGroup(state, state)


def empty(cx: FunctionContext, type_: pl.TileType | pl.TileGroupType) -> Tile | TileGroup:
    """What a variable holds before its first assignment: tiles at address 0."""
    if isinstance(type_, pl.TileType):
        return new_tile(cx, type_, 0)
    return _new_group(cx, type_, [0] * type_.depth.data)


@rules.on(pl.MakeTileOp)
def _make_tile(cx: FunctionContext, op: pl.MakeTileOp) -> Tile:
    return new_tile(cx, op.result.type, op.addr.data, op.result)


@rules.on(pl.MakeTileGroupOp)
def _make_tile_group(cx: FunctionContext, op: pl.MakeTileGroupOp) -> TileGroup:
    ids = [sum(1 << id_.data for id_ in slot) for slot in op.mutex_ids or ()]
    return _new_group(cx, op.result.type, [address.data for address in op.addrs], op.result, ids)


def slot_of(cx: FunctionContext, original: SSAValue, index: Val) -> Tile:
    slot = cx.lowered[original].state.at(index * SLOT_BYTES + _WORD)
    maker = original.owner
    while isinstance(maker, pl.ReinterpretOp):
        maker = maker.source.owner
    if not isinstance(maker, pl.MakeTileGroupOp):
        return Tile(slot.load(), slot.at(_WORD))
    # As arithmetic on the index, the address has a range and alignment that LLVM can see.
    addresses = [address.data for address in maker.addrs]
    step = addresses[1] - addresses[0] if len(addresses) > 1 else 0
    if addresses == [addresses[0] + step * k for k in range(len(addresses))]:
        return Tile(
            index * step + addresses[0] if step else index.like(addresses[0]), slot.at(_WORD)
        )
    return Tile(slot.load(), slot.at(_WORD))


@rules.on(pl.NextOp, pl.CurrentOp, pl.PreviousOp)
def _step_group(cx: FunctionContext, op: pl.GroupAccessOp, group: TileGroup) -> Tile:
    last = op.depth - 1
    cursor = group.cursor.load() if last else cx.constant(0)
    if isinstance(op, pl.NextOp):
        cursor = cursor.compare("uge", last).select(0, cursor + 1)
        group.cursor.store(cursor)
    elif isinstance(op, pl.PreviousOp):
        cursor = cursor.eq(0).select(last, cursor - 1)
    return slot_of(cx, op.group, cursor)


@rules.on(pl.SlotOp)
def _index_group(cx: FunctionContext, op: pl.SlotOp, group: TileGroup, index: Val) -> Tile:
    type_: Any = op.group.type
    depth = type_.depth.data
    message = f"tile group index {{0}} is out of range; the slots are 0 to {depth - 1}"
    cx.require(index.compare("ult", depth), message, index)
    return slot_of(cx, op.group, index)


@rules.on(pl.SetValidShapeOp)
def _set_valid_shape(
    cx: FunctionContext, op: pl.SetValidShapeOp, target: Tile | TileGroup, shape: list[Val]
) -> None:
    if isinstance(target, Tile):
        store_shape(target.valid_shape, shape)
    else:
        type_: Any = op.target.type
        cx.for_(
            0,
            type_.depth.data,
            1,
            lambda k: store_shape(slot_of(cx, op.target, k).valid_shape, shape),
        )


def valid_shape(cx: FunctionContext, tile: SSAValue) -> list[Val]:
    type_ = pl.tile_type_of(tile)
    if type_ not in cx.module.reshaped_tiles:
        return [cx.constant(extent) for extent in type_.data.initial_valid_shape]
    return [cx.lowered[tile].valid_shape.at(axis * _WORD).load(i64) for axis in range(2)]


@rules.on(pl.ValidShapeOp)
def _valid_extent(cx: FunctionContext, op: pl.ValidShapeOp, tile: Tile) -> Val:
    return valid_shape(cx, op.tile)[op.axis.data]


@rules.on(pl.DimOp)
def _dim(cx: FunctionContext, op: pl.DimOp, tensor: Tensor) -> Val:
    return tensor.extents[op.axis.data]


def is_column_major(tile: SSAValue) -> bool:
    return pl.tile_type_of(tile).data.effective_layout is pl.TensorLayout.DN


def _pitch(cx: FunctionContext, tile: SSAValue) -> Val:
    spec = pl.tile_type_of(tile).data
    layout = spec.effective_layout
    is_strips = layout in (TensorLayout.NZ, TensorLayout.ZN)
    axis = int(is_strips == (layout in MIRRORED))
    linear = layout in (TensorLayout.ND, TensorLayout.DN)
    if linear or not spec.compact or spec.target_memory is MemorySpace.Mat:
        return cx.constant(spec.shape[axis])
    valid = tiles.valid_shape(cx, tile)[axis].clamp(1, MAX_EXTENT)
    return round_up(valid, pl.FRACTAL_ROWS) + (spec.compact - 1) if is_strips else valid


def tile_matrix(cx: FunctionContext, tile: SSAValue, pitch: Val | None = None) -> Matrix:
    """A tile at its current pitch, or at a positive one that the op dictates."""
    spec = pl.tile_type_of(tile).data
    space = spec.target_memory
    base, size = cx.core.at(SPACE_OFFSETS[space]), cx.constant(pl.SPACES[space].capacity)
    memory = Memory(base, size, cx.lowered[tile].address)
    axes = axes_of(spec.effective_layout, _pitch(cx, tile) if pitch is None else pitch, spec.strip)
    return Matrix(space, spec.dtype.width, memory, cx.constant(0), *axes)
