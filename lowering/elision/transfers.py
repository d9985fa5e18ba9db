"""Loads and stores whose copy may be deferred or left out."""

from typing import NamedTuple

from pypto_mlir.dialects import pl
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.elision import StoredCopy
from pypto_mlir.lowering.elision import deferred_copies, memory, streaming
from pypto_mlir.lowering.elision.copies import Copy
from pypto_mlir.lowering.elision.rects import Rect
from pypto_mlir.lowering.emit.builder import Val, address_of, pointer_to
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.emit.types import MAX_STEP
from pypto_mlir.lowering.native.memcpy_2d import copy_lines


class Transfer(NamedTuple):
    """The operands of a transfer. Addresses and sizes count bytes, and all else elements."""

    address: Val
    pitch: Val
    rows: Val
    columns: Val
    buffer: Val
    buffer_size: Val
    offset: Val
    row_step: Val
    column_step: Val
    element_size: Val


def plan_copy(cx: FunctionContext, transfer: Transfer) -> Copy:
    """A transfer as a copy, which has lines only if its rows are dense, apart and in bounds."""
    copy = cx.stack(StoredCopy.SIZE)
    is_load = isinstance(cx.op, pl.TransferOp) and not cx.op.WRITES_TENSOR
    _plan(cx, copy, streaming.new_history(cx) if is_load else 0, *transfer, is_load=is_load)
    return Copy(copy)


@support("alwaysinline")
def _plan(cx: FunctionContext, copy: Val, history: Val, *parts: Val, is_load: bool) -> None:
    address, pitch, rows, columns, buffer, capacity, offset, step, column_step, size = Transfer(
        *parts
    )
    possible = column_step.eq(1)
    for extent in (rows, columns):
        possible &= (extent - 1).compare("ult", abi.VEC_BYTES)
    # One row has no step, and may be longer than declared.
    pitch, step = (rows.eq(1).select(columns, between) for between in (pitch, step))
    possible &= (columns <= pitch) & (columns <= step) & (step <= MAX_STEP)
    tile = Rect(address, pitch * size, rows, columns * size)
    tensor = tile._replace(start=offset, step=step * size)
    for rect, limit in ((tile, abi.VEC_BYTES), (tensor, capacity)):
        possible &= rect.start.compare("ult", limit) & (rect.end <= limit)
    whole = Rect.run(address_of(buffer), capacity)
    tensor = tensor._replace(start=whole.start + offset)
    ahead = streaming.predict_next(cx, history, tensor.start, whole) if is_load else 0
    Copy(copy).write(tile._replace(lines=possible.select(rows, 0)), tensor, whole, ahead)


def store(cx: FunctionContext, planned: Copy) -> None:
    """Copies a tile to a tensor, unless it is already an alias of those very bytes."""
    _store(cx, planned.ptr)


@support("alwaysinline")
def _store(cx: FunctionContext, planned: Val) -> None:
    tile, tensor = Copy(planned).tile, Copy(planned).tensor
    exists, place, _ = deferred_copies.look_up(cx, tile)
    is_done = (
        exists & place.start.eq(tensor.start) & (tile.lines.eq(1) | place.step.eq(tensor.step))
    )
    cx.if_(~is_done, lambda: _copy_out(cx, Copy(planned).spilled().ptr))


@support("noinline", shared=True)
def _copy_out(cx: FunctionContext, planned: Val) -> None:
    tile, tensor = Copy(planned).tile, Copy(planned).tensor
    deferred_copies.unshare(cx, tensor)
    source = memory.vec_source(cx, tile)
    to = pointer_to(tensor.start), tensor.step
    arguments = (*to, source.pointer, source.step, tile.lines, tile.size)
    cx.if_(
        streaming.is_worth_streaming(tensor, Copy(planned).buffer.size),
        lambda: streaming.stream_lines(cx, *arguments),
        lambda: copy_lines(cx, *arguments),
    )
