"""Pointers and tensor views. Each remembers the buffer of the argument that it comes from."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import llvm
from xdsl.dialects.builtin import i64
from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.emit.types import (
    FAR_OFF_CHIP,
    MAX_STEP,
    Memory,
    Tensor,
    Tile,
    TileGroup,
    displace,
)
from pypto_mlir.lowering.library.layouts import flat_index
from pypto_mlir.lowering.pl.descriptors import fresh_state
from pypto_mlir.lowering.pl.tiles import (
    SLOT_BYTES,
    TILE_BYTES,
    keep_ids,
    mutex_ids,
    new_tile,
    slot_of,
    start_slot,
    store_shape,
    valid_shape,
)

_WORD = abi.WORD_BYTES


def new_tensor(
    cx: FunctionContext,
    value: SSAValue,
    memory: Memory,
    dynamic_extents: Sequence[Val],
    strides: Sequence[Val] = (),
) -> Tensor:
    """With no strides it is dense."""
    type_, remaining = value.type, iter(dynamic_extents)
    assert isinstance(type_, pl.TensorType)
    extents = tuple(next(remaining) if e is None else cx.constant(e) for e in type_.shape)
    is_view = isinstance(value.owner, pl.MakeTensorOp)
    if strides:
        strides = [stride.clamp(-MAX_STEP, MAX_STEP) for stride in strides]
    elif extents:
        strides = [cx.constant(1)]
        for extent in reversed(extents[1:]):
            if is_view:  # Unlike an argument's, its extents may be anything.
                stride = flat_index([extent], strides[:1], cx.constant(0))
                strides.insert(0, stride.clamp(-MAX_STEP, MAX_STEP))
            else:
                strides.insert(0, strides[0] * extent)
    steps = cx.core  # Never read.
    if type_ in cx.module.restrided_tensors:
        steps = fresh_state(cx, 3 * _WORD, value if is_view else None)
        cx.clear(steps, 3 * _WORD)
    return Tensor(*memory, steps, extents, tuple(strides))


def transfer_steps(cx: FunctionContext, tensor: SSAValue, natural: Sequence[Val]) -> list[Val]:
    """The steps of a tile's rows and columns: those of `pl.set_stride`, once it has run."""
    if tensor.type not in cx.module.restrided_tensors:
        return list(natural)
    is_set, *steps = (cx.lowered[tensor].steps.at(word * _WORD).load() for word in range(3))
    return [is_set.ne(0).select(*pair) for pair in zip(steps, natural, strict=True)]


@rules.on(pl.SetStrideOp)
def _set_stride(cx: FunctionContext, op: pl.SetStrideOp, tensor: Tensor, steps: list[Val]) -> None:
    for word, value in enumerate([1, *steps]):
        tensor.steps.at(word * _WORD).store(value)


@rules.on(pl.MakePtrOp)
def _make_ptr(cx: FunctionContext, op: pl.MakePtrOp, source: Memory | Tensor) -> Memory:
    return source.memory if isinstance(source, Tensor) else source


@rules.on(pl.AddPtrOp)
def _addptr(cx: FunctionContext, op: pl.AddPtrOp, source: Memory, offset: Val) -> Memory:
    return source._replace(origin=flat_index([offset], [op.result.type.dtype.size], source.origin))


@rules.on(pl.IsNullOp)
def _is_null(cx: FunctionContext, op: pl.IsNullOp, pointer: Memory) -> Val:
    return cx.value(llvm.PtrToIntOp, [pointer.base], i64).eq(0)


@rules.on(pl.MakeTensorOp)
def _make_tensor(
    cx: FunctionContext,
    op: pl.MakeTensorOp,
    source: Memory | Tensor,
    extents: list[Val],
    strides: list[Val],
) -> Tensor:
    memory = source.memory if isinstance(source, Tensor) else source
    return new_tensor(cx, op.result, memory, extents, strides)


@rules.on(pl.ReinterpretOp)
def _reinterpret(
    cx: FunctionContext, op: pl.ReinterpretOp, source: Tile | TileGroup
) -> Tile | TileGroup:
    tile = pl.tile_type_of(op.result)
    if isinstance(source, Tile):
        return new_tile(cx, tile, source.address, op.result, mutex_ids(cx, source))
    type_: Any = op.result.type
    state = fresh_state(cx, _WORD + type_.depth.data * SLOT_BYTES, op.result)

    def start(index: Val) -> None:
        slot = slot_of(cx, op.source, index)
        start_slot(cx, tile, state, index, slot.address, mutex_ids(cx, slot))

    cx.for_(0, type_.depth.data, 1, start)
    return source._replace(state=state)


@rules.on(pl.SliceOp)
def _slice(
    cx: FunctionContext, op: pl.SliceOp, source: Tile, starts: list[Val], stops: list[Val]
) -> Tile:
    spec = op.result.type.data
    starts = [start.clamp(-FAR_OFF_CHIP, FAR_OFF_CHIP) for start in starts]
    offset = starts[0] * spec.strides[0] + starts[1] * spec.strides[1]
    if spec.dtype.width < 8:
        message = "a slice of 4-bit elements starts at element {0}, in the middle of a byte"
        cx.require((offset & 1).eq(0), message, offset)
        offset >>= 1
    address = displace(source.address, offset, spec.dtype.size).clamp(-FAR_OFF_CHIP, FAR_OFF_CHIP)
    bounds = zip(starts, stops, valid_shape(cx, op.source), strict=True)
    shape = [
        stop.smin(valid).clamp(-FAR_OFF_CHIP, FAR_OFF_CHIP) - start for start, stop, valid in bounds
    ]
    tile = Tile(address, fresh_state(cx, TILE_BYTES, op.result))
    keep_ids(cx, tile.valid_shape, mutex_ids(cx, source))
    store_shape(tile.valid_shape, [extent.smax(0) for extent in shape])
    return tile
