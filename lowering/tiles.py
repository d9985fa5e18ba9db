"""Tiles, tile groups, and the bounds of a tile's valid region."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from xdsl.dialects.builtin import i64
from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.context import FunctionContext, rules
from pypto_mlir.lowering.emitter import Val
from pypto_mlir.lowering.state import fresh_state
from pypto_mlir.lowering.values import Tensor, Tile, TileGroup

_FAR = 1 << 40
"""An offset so far outside on-chip memory that it stands for all larger ones, and cannot wrap."""
_WORD = abi.WORD_BYTES
_TILE_BYTES = 3 * _WORD
"""A tile's state is its valid rows, its valid columns and, in checked mode, its mutex ids."""
_SLOT_BYTES = _WORD + _TILE_BYTES
"""A group's state is its cursor, then an address and a tile's state per slot."""


def displace(address: Val, offset: Val, element_size: int) -> Val:
    return address + offset.clamp(-_FAR, _FAR) * element_size


def _store_shape(pointer: Val, shape: Any) -> None:
    for axis, extent in enumerate(shape):
        pointer.at(axis * _WORD).store(extent)


def mutex_ids(cx: FunctionContext, tile: Tile) -> Val:
    """A bit for each id that the tile carries. Only checked mode keeps them."""
    return tile.valid_shape.at(2 * _WORD).load() if cx.module.is_checked else cx.constant(0)


def _keep_ids(cx: FunctionContext, state: Val, ids: Val | int) -> None:
    if cx.module.is_checked:
        state.at(2 * _WORD).store(ids)


def _start_tile(cx: FunctionContext, type_: pl.TileType, state: Val, ids: Val | int) -> None:
    if type_ in cx.module.reshaped_tiles:
        _store_shape(state, type_.data.initial_valid_shape)
    _keep_ids(cx, state, ids)


def _new_tile(
    cx: FunctionContext,
    type_: pl.TileType,
    address: Val | int,
    made: SSAValue | None = None,
    ids: Val | int = 0,
) -> Tile:
    has_state = type_ in cx.module.reshaped_tiles or cx.module.is_checked
    tile = Tile(cx.index(address), fresh_state(cx, _TILE_BYTES, made if has_state else None))
    _start_tile(cx, type_, tile.valid_shape, ids)
    return tile


def _start_slot(
    cx: FunctionContext,
    type_: pl.TileType,
    state: Val,
    index: Val | int,
    address: Val | int,
    ids: Val | int,
) -> None:
    slot = state.at(index * _SLOT_BYTES + _WORD)
    slot.store(address)
    _start_tile(cx, type_, slot.at(_WORD), ids)


def _new_group(
    cx: FunctionContext,
    type_: pl.TileGroupType,
    addresses: list[int],
    made: SSAValue | None = None,
    ids: Sequence[int] = (),
) -> TileGroup:
    state = fresh_state(cx, _WORD + len(addresses) * _SLOT_BYTES, made)
    state.store(len(addresses) - 1)
    for index, address in enumerate(addresses):
        _start_slot(cx, type_.tile, state, index, address, ids[index] if ids else 0)
    return TileGroup(state, state)


def empty(cx: FunctionContext, type_: pl.TileType | pl.TileGroupType) -> Tile | TileGroup:
    """What a variable holds before its first assignment: tiles at address 0."""
    if isinstance(type_, pl.TileType):
        return _new_tile(cx, type_, 0)
    return _new_group(cx, type_, [0] * type_.depth.data)


@rules.on(pl.MakeTileOp)
def _make_tile(cx: FunctionContext, op: pl.MakeTileOp) -> Tile:
    return _new_tile(cx, op.result.type, op.addr.data, op.result)


@rules.on(pl.MakeTileGroupOp)
def _make_tile_group(cx: FunctionContext, op: pl.MakeTileGroupOp) -> TileGroup:
    ids = [sum(1 << id_.data for id_ in slot) for slot in op.mutex_ids or ()]
    return _new_group(cx, op.result.type, [address.data for address in op.addrs], op.result, ids)


@rules.on(pl.ReinterpretOp)
def _reinterpret(
    cx: FunctionContext, op: pl.ReinterpretOp, source: Tile | TileGroup
) -> Tile | TileGroup:
    tile = pl.tile_type_of(op.result)
    if isinstance(source, Tile):
        return _new_tile(cx, tile, source.address, op.result, mutex_ids(cx, source))
    type_: Any = op.result.type
    state = fresh_state(cx, _WORD + type_.depth.data * _SLOT_BYTES, op.result)

    def start(index: Val) -> None:
        slot = _slot(cx, op.source, index)
        _start_slot(cx, tile, state, index, slot.address, mutex_ids(cx, slot))

    cx.loop(0, type_.depth.data, 1, start)
    return source._replace(state=state)


@rules.on(pl.SliceOp)
def _slice(
    cx: FunctionContext, op: pl.SliceOp, source: Tile, starts: list[Val], stops: list[Val]
) -> Tile:
    spec = op.result.type.data
    starts = [start.clamp(-_FAR, _FAR) for start in starts]
    offset = starts[0] * spec.strides[0] + starts[1] * spec.strides[1]
    if spec.dtype.width < 8:
        message = "a slice of 4-bit elements starts at element {0}, in the middle of a byte"
        cx.require((offset & 1).eq(0), message, offset)
        offset >>= 1
    address = displace(source.address, offset, spec.dtype.size).clamp(-_FAR, _FAR)
    bounds = zip(starts, stops, valid_shape(cx, op.source), strict=True)
    shape = [stop.smin(valid).clamp(-_FAR, _FAR) - start for start, stop, valid in bounds]
    tile = Tile(address, fresh_state(cx, _TILE_BYTES, op.result))
    _keep_ids(cx, tile.valid_shape, mutex_ids(cx, source))
    _store_shape(tile.valid_shape, [extent.smax(0) for extent in shape])
    return tile


def _slot(cx: FunctionContext, original: SSAValue, index: Val) -> Tile:
    slot = cx.lowered[original].state.at(index * _SLOT_BYTES + _WORD)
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
    return _slot(cx, op.group, cursor)


@rules.on(pl.SlotOp)
def _index_group(cx: FunctionContext, op: pl.SlotOp, group: TileGroup, index: Val) -> Tile:
    type_: Any = op.group.type
    depth = type_.depth.data
    message = f"tile group index {{0}} is out of range; the slots are 0 to {depth - 1}"
    cx.require(index.compare("ult", depth), message, index)
    return _slot(cx, op.group, index)


@rules.on(pl.SetValidShapeOp)
def _set_valid_shape(
    cx: FunctionContext, op: pl.SetValidShapeOp, target: Tile | TileGroup, shape: list[Val]
) -> None:
    if isinstance(target, Tile):
        _store_shape(target.valid_shape, shape)
    else:
        type_: Any = op.target.type
        cx.loop(
            0,
            type_.depth.data,
            1,
            lambda k: _store_shape(_slot(cx, op.target, k).valid_shape, shape),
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


class Window(NamedTuple):
    """A non-empty part of a tile as lines of consecutive elements: ND rows or DN columns."""

    address: Val
    lines: Val
    length: Val
    pitch: int
    element_size: int

    @property
    def size(self) -> Val:
        """The bytes from the first element to the last."""
        return ((self.lines - 1) * self.pitch + self.length) * self.element_size


def is_column_major(tile: SSAValue) -> bool:
    return pl.tile_type_of(tile).data.effective_layout is pl.TensorLayout.DN


def checked_window(cx: FunctionContext, tile: SSAValue, rows: Val, columns: Val) -> Window:
    """The first `rows` by `columns` elements of `tile`. Faults if they leave Vec memory."""
    assert cx.op is not None
    spec = pl.tile_type_of(tile).data
    lines, length = (columns, rows) if is_column_major(tile) else (rows, columns)
    window = Window(
        cx.lowered[tile].address,
        lines.smin(_FAR),
        length.smin(_FAR),
        spec.shape[not is_column_major(tile)],
        spec.dtype.size,
    )
    cx.require(
        (window.address >= 0) & (window.address + window.size <= abi.VEC_BYTES),
        f"{cx.op.name} on valid shape [{{0}}, {{1}}] runs outside on-chip memory; the tile is "
        f"declared {list(spec.shape)}",
        rows,
        columns,
    )
    return window
