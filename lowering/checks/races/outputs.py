"""The buffers that a kernel may write. Most accesses to global memory need no interval.

A read of any other buffer cannot race. Nor can the stores of rows to an output while no two of them
share a byte, which a bitmap shows. Those wait in a list, until anything else touches the buffer.
"""

from typing import Any

from xdsl.dialects.builtin import i1

from pypto_mlir.dialects import check
from pypto_mlir.dialects.pl.footprints import Mode
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks import arena
from pypto_mlir.lowering.checks.findings import declare_tiles
from pypto_mlir.lowering.checks.races.epochs import pipe_of
from pypto_mlir.lowering.checks.races.rewrites import Write
from pypto_mlir.lowering.checks.races.shadow_memory import ShadowAccess
from pypto_mlir.lowering.checks.races.state_table import open_state_table, state_table
from pypto_mlir.lowering.checks.races.vector_clocks import SCALAR
from pypto_mlir.lowering.emit.builder import Val, address_of
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, rules, support
from pypto_mlir.lowering.instrumentation.footprints import Grid
from pypto_mlir.lowering.numerics.bitmasks import lowest_lane

_WORD_SHIFT, _WORD_BITS = 6, 64


class _Store(abi.Record):
    """A store of `rows` runs of `length` bytes, from byte `first` of its buffer."""

    older = abi.Pointer()
    epoch = abi.Word()
    first = abi.Word()
    length = abi.Word()
    pitch = abi.Word()
    rows = abi.Word()


class _Buffer(abi.Record):
    start = abi.Word()
    end = abi.Word()
    is_recorded = abi.Word()
    """Whether its accesses go to the shadow memory."""
    stores = abi.Pointer()
    """Until then, the latest `_Store`."""
    bitmap = abi.Pointer()
    shift = abi.Word()
    """A bit stands for so many bits of an offset: as many as suit the first store."""


class _Outputs(abi.Record):
    count = abi.Word()
    buffers = abi.Array(abi.Nested(_Buffer), 0)


@rules.on(check.OutputsOp)
def _outputs(cx: FunctionContext, op: check.OutputsOp, arguments: list[Any]) -> None:
    cx.module.extension(arena.ArenaHooks)
    declare_tiles(cx, op.parent_op() or op)
    size = _Outputs.SIZE + len(arguments) * _Buffer.SIZE
    outputs = _Outputs(cx.stack(size))
    cx.clear(outputs.ptr, size)
    outputs.count.store(len(arguments))
    for index, argument in enumerate(arguments):
        start = address_of(argument.base)
        outputs.buffers[index].assign(start=start, end=start + argument.size)
    _keep_outputs(cx, outputs.ptr, size)


@support(*COLD)
def _keep_outputs(cx: FunctionContext, outputs: Val, size: Val) -> None:
    def keep() -> None:
        kept.store(arena.allocate(cx, size))
        cx.copy(kept.load(), outputs, size)
        buffers, count = _Outputs(kept.load()).buffers, _Outputs(outputs).count.load()

        def compare(one: Val, other: Val) -> None:
            a, b = buffers[one], buffers[other]
            overlap = (a.start.load() < b.end.load()) & (b.start.load() < a.end.load())
            cx.if_(overlap & one.ne(other), lambda: a.is_recorded.store(1))

        cx.for_(0, count, 1, lambda one: cx.for_(0, count, 1, lambda other: compare(one, other)))

    open_state_table(cx)
    kept = state_table(cx).outputs
    cx.if_(~arena.exists(kept.load()), keep)


def needs_record(access: ShadowAccess, grid: Grid) -> Val:
    """Whether the shadow memory must be told of an access to global memory.

    It goes by addresses, as arguments may share bytes.
    """
    cx, start = access.cx, access.operand.base
    outputs, end = _Outputs(state_table(cx).outputs.load()), start + grid.limit
    is_plain, *runs = grid.as_runs()
    # `lines` looks for scalar stores in the shadow memory.
    may_wait = is_plain & access.mode.eq(Mode.WRITE) & pipe_of(access.operand.epoch).ne(SCALAR)

    def visit(index: Val, is_needed: Val) -> list[Val]:
        buffer = outputs.buffers[index]
        low, high = buffer.start.load(), buffer.end.load()

        def enlist() -> list[Val]:
            return [_enlist(cx, buffer.ptr, access.operand.epoch, *runs)]

        def meet() -> list[Val]:
            is_waiting, no = buffer.is_recorded.load().eq(0), cx.constant(0, i1)
            is_whole = low.eq(start) & high.eq(end)
            (waits,) = cx.if_(may_wait & is_waiting & is_whole, enlist, lambda: [no])
            cx.if_(is_waiting & ~waits, lambda: _record_stores(cx, buffer.ptr))
            return [is_needed | ~waits]

        return [*cx.if_((low < end) & (start < high), meet, lambda: [is_needed])]

    is_unknown = ~arena.exists(outputs.ptr)
    return cx.if_(
        is_unknown,
        lambda: [is_unknown],
        lambda: cx.for_(0, outputs.count.load(), 1, visit, [is_unknown], plain=True),
    )[0]


@support("noinline", shared=True)
def record_from_now(cx: FunctionContext, start: Val, end: Val) -> Val:
    """Sends all stores to some bytes to the shadow memory. Gives whether there can be any."""
    outputs = _Outputs(state_table(cx).outputs.load())

    def visit(index: Val, is_output: Val) -> list[Val]:
        buffer = outputs.buffers[index]
        overlaps = (buffer.start.load() < end) & (start < buffer.end.load())
        cx.if_(overlaps & buffer.is_recorded.load().eq(0), lambda: _record_stores(cx, buffer.ptr))
        return [is_output | overlaps]

    is_unknown = ~arena.exists(outputs.ptr)
    (count,) = cx.if_(is_unknown, lambda: [cx.constant(0)], lambda: [outputs.count.load()])
    return cx.for_(0, count, 1, visit, [is_unknown], plain=True)[0]


@support("noinline", shared=True)
def _enlist(cx: FunctionContext, pointer: Val, epoch: Val, *runs: Val) -> Val:
    """Puts a store in the list, unless it may share a byte with one there. Gives whether it has."""
    buffer, (first, length, pitch, rows) = _Buffer(pointer), runs
    is_first = ~arena.exists(buffer.bitmap.load())

    def add_bitmap() -> None:
        buffer.shift.store(shift := lowest_lane(first | length | pitch))
        bits = (buffer.end.load() - buffer.start.load()) >> shift
        buffer.bitmap.store(arena.allocate(cx, (bits >> 3) + abi.WORD_BYTES))

    def claim_row(row: Val, taken: Val) -> list[Val]:
        start, shift = first + row * pitch, buffer.shift.load()
        low, high = start >> shift, (start + length - 1) >> shift

        def claim_word(index: Val, taken: Val) -> list[Val]:
            word, origin = bitmap.at(index * abi.WORD_BYTES), index << _WORD_SHIFT
            below, above = (low - origin).smax(0), (origin + (_WORD_BITS - 1) - high).smax(0)
            bits, old = (cx.constant(-1) << below) & cx.constant(-1).lshr(above), word.load()
            word.store(old | bits)
            return [taken | (old & bits)]

        bitmap, last = buffer.bitmap.load(), high >> _WORD_SHIFT
        return [*cx.for_(low >> _WORD_SHIFT, last + 1, 1, claim_word, [taken], plain=True)]

    def claim() -> list[Val]:
        cx.if_(is_first, add_bitmap)
        (taken,) = cx.for_(0, rows, 1, claim_row, [cx.constant(0)], plain=True)
        cx.if_(taken.eq(0), append)
        return [taken.eq(0)]

    def append() -> None:
        store = _Store(arena.allocate(cx, cx.constant(_Store.SIZE)))
        store.assign(older=buffer.stores.load(), epoch=epoch)
        store.assign(first=first, length=length, pitch=pitch, rows=rows)
        buffer.stores.store(store.ptr)

    # Single unaligned runs are quick to record, and would need the largest bitmap.
    is_worth_it = ~is_first | (rows > 1) | ((first | length) & (_WORD_BITS - 1)).eq(0)
    return cx.if_(is_worth_it, claim, lambda: [is_worth_it])[0]


@support(*COLD)
def _record_stores(cx: FunctionContext, pointer: Val) -> None:
    buffer, zero = _Buffer(pointer), cx.constant(0)

    def record(pointer: Val) -> list[Val]:
        store = _Store(pointer)
        operand = Write(store.epoch.load(), zero, buffer.start.load(), zero)

        def record_row(row: Val) -> None:
            start = store.first.load() + row * store.pitch.load()
            ShadowAccess(cx, cx.constant(Mode.WRITE), operand).touch(
                start, start + store.length.load()
            )

        cx.for_(0, store.rows.load(), 1, record_row, plain=True)
        return [store.older.load()]

    buffer.is_recorded.store(1)
    cx.while_(lambda store: (arena.exists(store), [store]), record, [buffer.stores.load()])
