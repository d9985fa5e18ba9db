"""Undefined data that a kernel stores to a tensor and then loads again.

The store has had its finding, so all that is left to report is data that goes on to steer. Such
bytes are rare, and are kept as a short list of intervals. What does not fit is taken as defined, as
is an interval that a later store comes near.
"""

from collections.abc import Callable
from typing import Any

from xdsl.dialects.builtin import i1, i8
from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.effects import GLOBAL_MEMORY, values_read, values_written
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.lowering.checks import findings
from pypto_mlir.lowering.checks.undefined import origins, problems, shadow_memory
from pypto_mlir.lowering.checks.undefined.shadow_memory import (
    BUFFER_CELLS,
    MAX_SPILLS,
    Spill,
    shared_shadow,
)
from pypto_mlir.lowering.checks.undefined.shadow_tiles import Area, ShadowBuffer, has_undefined
from pypto_mlir.lowering.checks.undefined.shadow_values import scalar_origin
from pypto_mlir.lowering.emit.builder import Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.emit.types import Memory
from pypto_mlir.lowering.instrumentation.footprints import Footprint
from pypto_mlir.lowering.numerics.bitmasks import lowest_lane
from pypto_mlir.passes.analysis.flow import ValueFlow

_SLOW = ("noinline", "optsize")


class _Workspaces:
    """The views of those tensors of a module that are both read and written."""

    found: set[SSAValue] | None = None

    def of(self, op: Operation) -> set[SSAValue]:
        if self.found is None:
            ops = ops_in(op.get_toplevel_object())
            flow = ValueFlow(ops)
            for view in ops:
                if isinstance(view, pl.GlobalViewOp):
                    flow.connect(view.operands[:1], view.results)
            accesses = [inner for inner in ops if isinstance(inner, pl.PipedOp)]
            read, written = (
                flow.sources(value for inner in accesses for value in values(inner, GLOBAL_MEMORY))
                for values in (values_read, values_written)
            )
            self.found = flow.receivers(read & written)
        return self.found


def _in_workspace(cx: FunctionContext, op: Operation, tensor: Footprint) -> Area | None:
    """The footprint with absolute addresses for its offsets, if it may be in a workspace."""
    if tensor.use.operand not in cx.module.extension(_Workspaces).of(op):
        return None
    return Area(cx.core, address_of(tensor.memory.base), tensor.grid)


def _count(cx: FunctionContext) -> Val:
    return origins.spill_count(cx).load(i8).resize(64)


def _each_spill(cx: FunctionContext, start: Val, end: Val, visit: Callable[[Spill], None]) -> None:
    """Visits the intervals that overlap a range of addresses."""

    def look(index: Val) -> None:
        spill = shared_shadow(cx).spills[index]
        cx.if_((spill.start.load() < end) & (start < spill.end.load()), lambda: visit(spill))

    cx.for_(0, _count(cx), 1, look, plain=True)


# Writing


def store(cx: FunctionContext, op: Any, tensor: Footprint, source: Area | Val) -> None:
    """Follows a write of a tile's area, or of a scalar that has this shadow."""
    if not (target := _in_workspace(cx, op, tensor)):
        return
    here = findings.place(cx, tensor.use.operand, op=op)
    if isinstance(source, Area):
        _store_area(cx, here, *target.flatten(), *source.flatten())
    else:
        start = target.space + target.grid.origin + target.grid.start
        _store_scalar(cx, here, start, target.shape[1], source)


def forget(cx: FunctionContext, tensor: Memory) -> None:
    """Takes all of a buffer as defined, for a writer whose bytes are not followed."""
    _store_scalar(cx, 0, address_of(tensor.base), tensor.size, 0)


@support("noinline", shared=True)
def _store_scalar(cx: FunctionContext, here: Val, start: Val, size: Val, shadow: Val) -> None:
    def follow() -> None:
        is_undefined = origins.is_garbage(cx, scalar_origin(cx, shadow))
        _store_bytes(cx, here, start, start + size, is_undefined)

    cx.if_(cx.unlikely((_count(cx) | shadow).ne(0)), follow)


@support(*_SLOW, shared=True)
def _store_bytes(cx: FunctionContext, here: Val, start: Val, end: Val, is_undefined: Val) -> None:
    def keep(index: Val, count: Val) -> list[Val]:
        old = shared_shadow(cx).spills[index]
        fields = {name: getattr(old, name).load() for name in Spill.FIELDS}
        shared_shadow(cx).spills[count].assign(**fields)
        return [count + ((fields["end"] <= start) | (end <= fields["start"])).resize(64)]

    (count,) = cx.for_(0, _count(cx), 1, keep, [cx.constant(0)], plain=True)
    origins.spill_count(cx).store(count.resize(8))
    cx.if_(is_undefined, lambda: _add(cx, here, start, end))


@support(*_SLOW, shared=True)
def _add(cx: FunctionContext, here: Val, start: Val, end: Val) -> None:
    count, items = _count(cx), shared_shadow(cx).spills
    last = items[(count - 1).smax(0)]

    def append() -> None:
        items[count].assign(start=start, end=end, writer=here)
        origins.spill_count(cx).store((count + 1).resize(8))

    goes_on = (count > 0) & last.end.load().eq(start) & last.writer.load().eq(here)
    cx.if_(goes_on, lambda: last.end.store(end), lambda: cx.if_(count < MAX_SPILLS, append))


@support(*_SLOW, shared=True)
def _store_area(cx: FunctionContext, here: Val, *arguments: Val) -> None:
    (target, source), true = Area.unflatten_pair(arguments), cx.constant(1, i1)
    rows, columns = source.shape

    def store_row(row: Val) -> None:
        def store_element(column: Val) -> None:
            offset, start = source.offset(row, column), target.offset(row, column)
            origin = shadow_memory.element_origin(cx, source.shadow, offset, source.size, true)
            end = start + target.size
            cx.if_(origins.is_garbage(cx, origin), lambda: _add(cx, here, start, end))

        cx.for_(0, (_count(cx) < MAX_SPILLS).select(columns, 0), 1, store_element, plain=True)

    cx.if_((_count(cx) > 0) & (rows > 0), lambda: _store_bytes(cx, here, *target.hull(), ~true))
    has_work = (rows * columns <= BUFFER_CELLS) & has_undefined(cx, source)
    cx.for_(0, has_work.select(rows, 0), 1, store_row, plain=True)


# Reading


def _origin_of(cx: FunctionContext, spill: Spill) -> Val:
    return origins.blame(cx, problems.RELOADED, spill.writer.load())


def load(cx: FunctionContext, op: pl.TransferOp, tensor: Footprint, tile: Area) -> None:
    """Poisons the elements of a tile that come from such intervals, if its rows are contiguous."""
    if source := _in_workspace(cx, op, tensor):
        fields = [*source.flatten(), *tile.flatten()]
        cx.if_(cx.unlikely(_count(cx).ne(0)), lambda: _load_area(cx, *fields))


@support(*_SLOW, shared=True)
def _load_area(cx: FunctionContext, *arguments: Val) -> None:
    source, tile = Area.unflatten_pair(arguments)
    (rows, columns), side, shift = source.shape, source.grid.columns, lowest_lane(source.size)
    buffer, cells = ShadowBuffer(cx, rows, columns), shared_shadow(cx).buffer.cells

    def load_row(row: Val) -> None:
        start = source.offset(row, cx.constant(0))

        def poison(spill: Spill) -> None:
            first, end = (
                ((edge.load() - start) >> shift).clamp(0, columns)
                for edge in (spill.start, spill.end)
            )
            buffer.set_up(cx.constant(0, i8))
            place = cells.at(row * columns + first)
            shadow_memory.set_bytes(cx, place, _origin_of(cx, spill), end - first)

        _each_spill(cx, start, start + (columns << shift), poison)

    is_plain = side.inner.eq(1) & (side.block >= columns) & (source.grid.width >= 8)
    is_plain &= rows * columns <= BUFFER_CELLS
    cx.for_(0, is_plain.select(rows, 0), 1, load_row, plain=True)
    buffer.write(tile.cut(rows, columns), defines=False)


def load_scalar(cx: FunctionContext, op: pl.GetValOp, tensor: Footprint) -> Val:
    """The shadow of an element."""
    if not (source := _in_workspace(cx, op, tensor)):
        return cx.constant(0)
    start = source.space + source.grid.origin + source.grid.start
    is_needed = cx.unlikely(_count(cx).ne(0))
    return cx.if_(is_needed, lambda: [_load_byte(cx, start)], lambda: [cx.constant(0)])[0]


@support(*_SLOW, shared=True)
def _load_byte(cx: FunctionContext, address: Val) -> Val:
    found = cx.stack(1)
    found.store(cx.constant(0, i8))
    _each_spill(cx, address, address + 1, lambda spill: found.store(_origin_of(cx, spill)))
    return origins.uniform_ids(cx, found.load(i8))
