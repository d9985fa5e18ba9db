"""Transfers that are marked `borrows`."""

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.elision import deferred_copies
from pypto_mlir.lowering.elision.deferred_copies import Area, Loan
from pypto_mlir.lowering.emit.builder import Val, address_of, pointer_to
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.emit.types import MAX_STEP
from pypto_mlir.lowering.library.layouts import Matrix
from pypto_mlir.lowering.native.memcpy_2d import copy_lines


def plan_loan(cx: FunctionContext, tile: Matrix, tensor: Matrix, rows: Val, columns: Val) -> Loan:
    """It has lines only if the rows are dense, apart, and inside both memories."""
    record, size = cx.stack(deferred_copies.LOAN_BYTES), tile.width // 8
    base, capacity, origin = tensor.memory
    _plan(
        cx,
        record,
        *(tile.memory.origin, tile.rows.step, rows, columns),
        *(base, capacity, origin + tensor.start * size, tensor.rows.step, tensor.columns.step),
        size,
    )
    return Loan(record)


@support("noinline")
def _plan(cx: FunctionContext, record: Val, *arguments: Val) -> None:
    address, pitch, rows, columns, base, capacity, offset, step, column_step, size = arguments
    possible = column_step.eq(1)
    for extent in (rows, columns):
        possible &= (extent - 1).compare("ult", abi.VEC_BYTES)
    # One row has no step, and may be longer than declared.
    pitch, step = (rows.eq(1).select(columns, between) for between in (pitch, step))
    possible &= (columns <= pitch) & (columns <= step) & (step <= MAX_STEP)
    tile = Area(address, pitch * size, rows, columns * size)
    tensor = tile._replace(start=offset, step=step * size)
    for area, limit in ((tile, abi.VEC_BYTES), (tensor, capacity)):
        possible &= area.start.compare("ult", limit) & (area.end <= limit)
    start = address_of(base)
    tile = tile._replace(lines=possible.select(rows, 0))
    Loan(record).write(tile, start + offset, tensor.step, start + capacity)


def store_lent(cx: FunctionContext, planned: Loan) -> None:
    _store(cx, planned.record)


@support("noinline")
def _store(cx: FunctionContext, record: Val) -> None:
    tile, tensor = Loan(record).tile, Loan(record).tensor
    address, step = deferred_copies.lent_place(cx, tile)
    is_done = address.eq(tensor.start) & (tile.lines.eq(1) | step.eq(tensor.step))

    def copy() -> None:
        deferred_copies.recall_tensor(cx, tensor)
        source, source_step, _ = deferred_copies.find(cx, tile)
        target = pointer_to(tensor.start)
        copy_lines(cx, target, tensor.step, source, source_step, tile.lines, tile.size)

    cx.if_(~is_done, copy)
