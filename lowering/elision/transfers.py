"""Loads and stores whose copy may be deferred or left out."""

from typing import NamedTuple

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.elision import StoredCopy
from pypto_mlir.lowering.elision import deferred_copies, memory
from pypto_mlir.lowering.elision.deferred_copies import Copy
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
    _plan(cx, copy, *transfer)
    return Copy(copy)


@support("noinline", shared=True)
def _plan(cx: FunctionContext, copy: Val, *parts: Val) -> None:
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
    start = address_of(buffer)
    tile = tile._replace(lines=possible.select(rows, 0))
    Copy(copy).write(tile, start + offset, tensor.step, start + capacity)


def store(cx: FunctionContext, planned: Copy) -> None:
    """Copies a tile to a tensor, unless it is already an alias of those very bytes."""
    _store(cx, planned.ptr)


@support("noinline", shared=True)
def _store(cx: FunctionContext, planned: Val) -> None:
    tile, tensor = Copy(planned).tile, Copy(planned).tensor
    aliased = deferred_copies.look_up(cx, tile)
    is_done = aliased.start.eq(tensor.start) & (tile.lines.eq(1) | aliased.step.eq(tensor.step))

    def copy() -> None:
        deferred_copies.unshare(cx, tensor)
        source, step, _ = memory.vec_source(cx, tile)
        copy_lines(cx, pointer_to(tensor.start), tensor.step, source, step, tile.lines, tile.size)

    cx.if_(~is_done, copy)
