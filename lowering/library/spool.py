"""Deferred atomic adds: a result waits in a spool, and later products add it a run at a time.

A compare-and-swap of 16 bytes takes as long as 40 vector multiply-adds, but can run beside them.
The spool holds one store, so a thread's adds to an element keep their order.
"""

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.pl import BLOCK_BYTES, MemorySpace
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.emit.types import MAX_STEP, Memory
from pypto_mlir.lowering.library.layout_copy import add_atomically, copy_matrix
from pypto_mlir.lowering.library.layouts import Axis, Matrix
from pypto_mlir.lowering.library.side_jobs import cube_state

_SIZE = DataType.FP32.size


def clear(cx: FunctionContext) -> None:
    cube_state(cx.core).spool.assign(next=0, end=0, turns=0)


def _has_runs(cx: FunctionContext) -> Val:
    spool = cube_state(cx.core).spool
    return spool.next.load() < spool.end.load()


def _add_run(cx: FunctionContext) -> None:
    spool = cube_state(cx.core).spool
    offset, target, row_end = spool.next.load(), spool.target.load(), spool.row_end.load()
    ends_row = (offset + BLOCK_BYTES).eq(row_end)
    spool.assign(
        next=offset + BLOCK_BYTES,
        target=target.at(ends_row.select(spool.gap.load(), 0) + BLOCK_BYTES),
        row_end=row_end + ends_row.select(spool.row_bytes.load(), 0),
    )
    for start in range(0, BLOCK_BYTES, cx.target.atomic_bytes):
        terms = cx.core.at(offset + (abi.SPOOL_OFFSET + start))
        add_atomically(cx, target.at(start), terms, DataType.FP32)


def offer_turns(cx: FunctionContext, count: Val) -> None:
    turns = cube_state(cx.core).spool.turns
    turns.store(turns.load() + count)


def take_turn(cx: FunctionContext) -> None:
    """Adds one run or two. A loop here would slow the micro-kernel around it."""

    def add_runs() -> None:
        _add_run(cx)
        is_hurried = cube_state(cx.core).spool.is_hurried.load().ne(0)
        cx.if_(is_hurried & _has_runs(cx), lambda: _add_run(cx))

    cx.if_(_has_runs(cx), add_runs)


@support("noinline", shared=True)
def flush(cx: FunctionContext) -> None:
    cx.while_(lambda: (_has_runs(cx), []), lambda: _add_run(cx))


def can_take(cx: FunctionContext, tensor: Matrix, rows: Val, columns: Val) -> Val:
    """Whether a positive extent of an ND tensor is whole, aligned runs inside its buffer."""
    base, count, origin = tensor.memory.elements(tensor.width)
    first, step, capacity = origin + tensor.start, tensor.rows.step, abi.SPOOL_BYTES // _SIZE
    fits = ((rows | columns) < capacity) & (rows * columns <= capacity)
    misfit = (address_of(base) | ((first | step) * _SIZE)) & (cx.target.atomic_bytes - 1)
    is_aligned = (misfit | ((columns * _SIZE) & (BLOCK_BYTES - 1))).eq(0)
    is_inside = (first >= 0) & (first + (rows - 1) * step + columns <= count)
    return fits & is_aligned & (columns <= step) & (step < MAX_STEP) & is_inside


def fill(
    cx: FunctionContext, tensor: Matrix, result: Matrix, rows: Val, columns: Val, fault: Val
) -> None:
    """Takes an atomic store that it `can_take`. It must be empty."""
    zero, row_bytes = cx.constant(0), columns * _SIZE
    memory = Memory(cx.core.at(abi.SPOOL_OFFSET), cx.constant(abi.SPOOL_BYTES), zero)
    terms = Matrix(MemorySpace.Acc, tensor.width, memory, zero, Axis(columns), Axis(zero.like(1)))
    copy_matrix(cx, terms, result, rows, columns, fault=fault)
    spool = cube_state(cx.core).spool
    # One run hides behind a turn, and a second partly. As many turns as last time are likely.
    has_time = spool.turns.load() * BLOCK_BYTES >= rows * row_bytes
    spool.assign(
        turns=0,
        is_hurried=has_time.select(0, 1),
        next=0,
        end=rows * row_bytes,
        target=tensor.memory.base.at(tensor.memory.origin + tensor.start * _SIZE),
        row_end=row_bytes,
        row_bytes=row_bytes,
        gap=tensor.rows.step * _SIZE - row_bytes,
    )
