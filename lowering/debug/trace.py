"""Writing the events of a trace; see `lowering.abi.trace`."""

from collections.abc import Callable
from typing import Any

from xdsl.dialects import arith
from xdsl.ir import SSAValue

from pypto_mlir.dialects import debug, pl, simt, vf
from pypto_mlir.dialects.pl.footprints import Indexed, Lines, Mode
from pypto_mlir.dialects.placement import Core
from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.trace import (
    CHUNK_BYTES,
    CHUNK_EVENTS,
    GRID_WORDS,
    MAX_ELEMENTS,
    SEE_NEXT,
    Area,
    Form,
    Log,
)
from pypto_mlir.lowering.debug.values import encoded
from pypto_mlir.lowering.emit.builder import Operand, Val, address_of, size_of
from pypto_mlir.lowering.emit.context import FunctionContext, rules, support
from pypto_mlir.lowering.emit.types import Memory
from pypto_mlir.lowering.instrumentation import Access, Client, RegisterAccess
from pypto_mlir.lowering.instrumentation.footprints import Footprint, Grid
from pypto_mlir.lowering.native import interrupts
from pypto_mlir.lowering.native.hooks import BlockCore
from pypto_mlir.lowering.pl import convolution, structs
from pypto_mlir.lowering.simt.context import WarpContext
from pypto_mlir.lowering.simt.observer import ThreadObserver, WarpAccess
from pypto_mlir.lowering.simt.values import as_vector, ballot, each_lane, in_mask


def _log(cx: FunctionContext) -> Log:
    return Log(interrupts.monitor_of(cx))


@rules.on(debug.TraceOp)
def _trace(cx: FunctionContext, op: debug.TraceOp, *_: Any) -> None:
    in_threads, log = isinstance(cx, WarpContext), _log(cx)
    tail, size = log.payload.at(log.end.load()), 0
    for piece in (p for value in op.values for p in encoded(cx, value, in_threads=in_threads)):
        tail.at(size).store(piece)
        size += size_of(piece.type)
    if isinstance(cx, WarpContext):
        place = 0, cx.active(op).resize(64), cx.warp, cx.threads.index.load()
    else:
        place = int(cx.core_kind is Core.CUBE), 1, 0, 0
    _commit(cx, op.site.data, size, *place)


def _add_entry(cx: FunctionContext, site: Operand, end: Val, *place: Operand) -> None:
    (on_cube, active, warp, block), log, core = place, _log(cx), cx.header.block_idx.load()
    entry = log.entries[count := log.count.load()]
    entry.assign(site=site, core=core, end=end, low=log.low.load(), high=log.high.load())
    entry.assign(on_cube=on_cube, active=active, warp=warp, thread_block=block)
    entry.block.store(core.apply(arith.DivUIOp, cx.header.subblock_num.load()))
    log.assign(count=count + 1, low=0, high=0)


@support("noinline", shared=True)
def _commit(cx: FunctionContext, site: Val, size: Val, *place: Val) -> None:
    log = _log(cx)
    log.end.store(end := log.end.load() + size)
    _add_entry(cx, site, end, *place)

    def end_chunk() -> None:
        log.skips.store(skips := log.skips.load() - 1)
        cx.if_(skips < 0, lambda: interrupts.stop(cx), lambda: log.assign(count=0, end=0))

    cx.if_((end >= CHUNK_BYTES) | (log.count.load() >= CHUNK_EVENTS), end_chunk)


@support("noinline", shared=True)
def _note_write(cx: FunctionContext, base: Val, limit: Val, low: Val, high: Val) -> None:
    """Widens the event's hull by some bytes of a memory."""
    log = _log(cx)
    low, high = (address_of(base) + offset.clamp(0, limit) for offset in (low, high))

    def set_aside() -> None:
        count = log.count.load()
        start = count.eq(0).select(0, log.entries[(count - 1).smax(0)].end.load())
        _add_entry(cx, SEE_NEXT, start, 0, 0, 0, 0)

    def widen() -> None:
        # The host moves each memory to addresses of its own, so no hull may span two.
        cx.if_(log.high.load().ne(0) & log.base.load().ne(address_of(base)), set_aside)
        is_first = log.high.load().eq(0)
        log.assign(low=is_first.select(low, low.smin(log.low.load())))
        log.assign(high=high.smax(log.high.load()), base=address_of(base))

    cx.if_(low < high, widen)


@support("noinline", shared=True)
def _new_area(cx: FunctionContext, base: Val, *fields: Val) -> Val:
    """Appends an area, and gives the pointer to its payload."""
    form, operands, is_written, limit, start, count, size = fields
    log, size = _log(cx), (size + (abi.WORD_BYTES - 1)) & -abi.WORD_BYTES
    area = Area(log.payload.at(log.end.load()))
    area.assign(form=form, operands=operands, is_written=is_written, base=address_of(base))
    area.assign(limit=limit, start=start, count=count, payload_bytes=size)
    log.end.store(log.end.load() + size + Area.SIZE)
    return area.payload.ptr


class _Operand:
    """The memory behind an operand of the current op, as it is read or as it is written."""

    def __init__(
        self, cx: FunctionContext, value: SSAValue | None, memory: Memory, is_written: bool
    ) -> None:
        assert cx.op is not None
        self.cx, self.memory, self.is_written = cx, memory, is_written
        self.positions = sum(1 << k for k, given in enumerate(cx.op.operands) if given is value)

    def area(self, form: Form, count: Operand, size: Operand = 0) -> Val:
        base, limit, start = self.memory
        fields = (form, self.positions, int(self.is_written), limit, start, count, size)
        return _new_area(self.cx, base, *fields)

    def covers(self, low: Operand, high: Operand) -> None:
        if self.is_written:
            _note_write(self.cx, self.memory.base, self.memory.size, low, high)

    def run(self, count: Operand, *, with_bytes: bool = True) -> None:
        cx, (base, limit, start), count = self.cx, self.memory, self.cx.index(count)
        size = cx.constant(0)
        if with_bytes:
            is_whole = (start >= 0) & count.compare("ule", MAX_ELEMENTS) & (start <= limit - count)
            size = is_whole.select(count, 0)
        payload = self.area(Form.RUN, count, size)
        if with_bytes:
            cx.copy(payload, base.at(start), size)
        self.covers(start, start + count)

    def grid(self, grid: Grid) -> None:
        rows, columns, one = grid.rows.length, grid.columns.length, self.cx.constant(1)
        count = (rows * columns > MAX_ELEMENTS).select(0, rows * columns)
        size = count * (grid.width >> 3).smax(1)
        payload = self.area(Form.GRID, count, size + GRID_WORDS * abi.WORD_BYTES)
        _write_grid(self.cx, payload, self.memory.base, count, *grid.flatten())
        if self.is_written:
            ends = [(one - 1, (extent - 1).smax(0)) for extent in (rows, columns)]
            self.cx.if_(count > 0, lambda: self.covers(*grid.span(*ends)))

    def map(self, target: Grid, source: Callable[[Val, Val], tuple[Val, Val]]) -> None:
        """Logs the element that each of `target` is a copy of, if `source` says there is one."""
        cx, rows, columns = self.cx, target.rows.length, target.columns.length
        count = (rows * columns > MAX_ELEMENTS).select(0, rows * columns)
        payload = self.area(Form.MAP, count, count * abi.WORD_BYTES)

        def write(number: Val) -> None:
            row = number.apply(arith.DivUIOp, columns)
            exists, element = source(row, number - row * columns)
            payload.at(number * abi.WORD_BYTES).store(exists.select(element, -1))

        cx.for_(0, count * _log(cx).wants_elements.load(), 1, write, plain=True)


@support("noinline", shared=True)
def _write_grid(cx: FunctionContext, payload: Val, base: Val, count: Val, *fields: Val) -> None:
    grid, elements = Grid.unflatten(fields), payload.at(GRID_WORDS * abi.WORD_BYTES)
    size, columns = (grid.width >> 3).smax(1), grid.columns.length
    for index, field in enumerate(fields[-GRID_WORDS:]):
        payload.at(index * abi.WORD_BYTES).store(field)

    def copy(row: Val, column: Val, length: Val) -> None:
        element = grid.start + grid.rows.position(row) + grid.columns.position(column)
        start, to = grid.origin + ((element * grid.width) >> 3), row * columns + column
        is_inside = (start >= 0) & (start <= grid.limit - length * size)
        cx.if_(is_inside, lambda: cx.copy(elements.at(to * size), base.at(start), length * size))

    def copy_row(row: Val) -> None:
        first, last = (grid.columns.position(k) for k in (columns.like(0), columns - 1))
        low, high = grid.span((row, row), (columns.like(0), columns - 1))
        is_run = grid.columns.inner.eq(1) & (grid.columns.block >= columns + grid.columns.first)
        is_run &= (last - first).eq(columns - 1) & (grid.width >= 8)
        cx.if_(
            is_run & (low >= 0) & (high <= grid.limit),
            lambda: copy(row, columns.like(0), columns),
            lambda: cx.for_(0, columns, 1, lambda k: copy(row, k, k.like(1)), plain=True),
        )

    is_wanted = _log(cx).wants_elements.load().ne(0) & (count > 0)
    cx.for_(0, is_wanted.select(grid.rows.length, 0), 1, copy_row, plain=True)


def _log_footprint(cx: FunctionContext, footprint: Footprint, *, is_written: bool) -> None:
    (value, _, extent), grid = footprint.use, footprint.grid
    base, limit, origin = footprint.memory
    base = base.at(cx.index(footprint.distance) * abi.CORE_BYTES)

    def at(start: Operand) -> _Operand:
        return _Operand(cx, value, Memory(base, limit, origin + start), is_written)

    if isinstance(extent, Indexed):  # The host has the indices, from an area of their own.
        operand = at(extent.offset)
        operand.area(Form.RUN, 0)
        operand.covers(0, limit)
    elif isinstance(extent, Lines) or isinstance(cx.op, pl.ElementOp | pl.AtomicOp):
        at(grid.start).run(grid.columns.length)
    else:
        at(0).grid(grid)


def _variable(cx: FunctionContext, op: Any, value: SSAValue, is_written: bool) -> _Operand:
    """The struct or the array that is an operand or the result of an op."""
    type_: Any = value.type
    is_array = isinstance(type_, pl.ArrayType)
    size = pl.array_spec_of(value).size if is_array else 2 * pl.struct_bytes(type_)
    pointer, start = cx.lowered[value], cx.constant(0)
    index = cx.lowered.get(getattr(op, "index", None))  # pyright: ignore[reportArgumentType]
    if isinstance(op, pl.FieldOp):
        start = address_of(structs.field_at(cx, op, pointer, index)) - address_of(pointer)
    elif index is not None:
        start = index * pl.array_spec_of(value).dtype.size
    return _Operand(cx, value, Memory(pointer, cx.constant(size), start), is_written)


def _log_count(cx: FunctionContext, word: Val, count: Val, *, is_written: bool) -> None:
    """Logs a word of the core's state as memory that holds `count`."""
    size = cx.constant(abi.WORD_BYTES)
    operand = _Operand(cx, None, Memory(word, size, cx.constant(0)), is_written)
    operand.area(Form.RUN, size, size).store(count)
    operand.covers(0, size)


def _log_lanes(cx: WarpContext, access: WarpAccess, *, is_written: bool) -> None:
    """Logs the element of each lane, and unless the op only loads, what that holds."""
    size, offsets = access.op.container_type.dtype.size, as_vector(access.offsets)
    exists = in_mask(access.active) & offsets.compare("ult", access.capacity)
    memory = Memory(access.base, access.capacity * size, cx.constant(0))
    operand, numbers = (
        _Operand(cx, access.op.container, memory, is_written),
        exists.select(offsets, -1),
    )
    kept = size if isinstance(access.op, simt.WritingOp) else 0
    payload = operand.area(Form.MAP, WARP_SIZE, WARP_SIZE * (abi.WORD_BYTES + kept))
    payload.store(numbers)

    def keep(lane: Val) -> None:
        element = access.base.at(payload.at(lane * abi.WORD_BYTES).load() * size)
        cx.copy(payload.at(lane * size + WARP_SIZE * abi.WORD_BYTES), element, size)

    if kept:
        each_lane(cx, ballot(exists), keep)
    if is_written:
        low, high = (
            cx.intrinsic(f"vector.reduce.{kind}", [numbers], numbers.element)
            for kind in ("umin", "smax")
        )
        operand.covers(low * size, (high + 1) * size)


class _Tracer(Client, ThreadObserver, name=debug.TRACE_CLIENT):
    """Adds the areas of an op to its event."""

    is_serial = True

    def begin_block(self, cx: FunctionContext, core: BlockCore) -> None:
        """Clears the on-chip memories, so that each replay reads the same garbage."""
        end = abi.ON_CHIP_BYTES if core.kind is Core.CUBE else abi.VEC_OFFSET + abi.VEC_BYTES
        cx.clear(core.header.ptr.at(abi.VEC_OFFSET), end - abi.VEC_OFFSET)
        cx.clear(core.header.ptr.at(abi.SSBUF_OFFSET), abi.FOOTPRINTS_OFFSET - abi.SSBUF_OFFSET)

    def before_access(self, cx: FunctionContext, access: Access) -> None:
        op, footprints = access.op, access.footprints
        if isinstance(op, pl.LoadConvOp | pl.Img2ColOp):
            source = convolution.source_map(cx, op, target := footprints[-1].grid)
            read = footprints[0]
            return _Operand(cx, read.use.operand, read.memory, False).map(target, source)
        for footprint in footprints:
            if footprint.use.mode is not Mode.WRITE:
                _log_footprint(cx, footprint, is_written=False)

    def after_access(self, cx: FunctionContext, access: Access) -> None:
        for footprint in access.footprints:
            if footprint.use.mode.writes:
                _log_footprint(cx, footprint, is_written=True)
        if isinstance(op := access.op, pl.InitOutputOp) and not op.direct:
            staging = Memory(cx.vec(0), cx.constant(abi.VEC_BYTES), cx.constant(0))
            _Operand(cx, None, staging, True).run(op.STAGING_BYTES)

    def before_register_access(self, cx: FunctionContext, access: RegisterAccess) -> None:
        op, limit = access.op, cx.constant(abi.VEC_BYTES)
        memory = Memory(cx.vec(0), limit, access.address())
        operand = _Operand(cx, op.base, memory, access.mode.writes)
        if isinstance(op, vf.SqueezeStoreOp):
            operand.run(count := access.byte_count(), with_bytes=False)
            ar, pending = cx.state.squeezed_bytes, cx.state.pending_squeeze
            _log_count(cx, ar, ar.load(), is_written=False)
            _log_count(cx, pending, count, is_written=False)
            _log_count(cx, ar, ar.load() + count, is_written=True)
        elif isinstance(op, vf.ContiguousOp):
            operand.run(op.extent.size, with_bytes=False)
        else:
            operand.area(Form.RUN, 0)
            operand.covers(0, limit)

    def after_op(self, cx: FunctionContext, op: Any) -> None:
        if isinstance(op, pl.FieldOp):
            dtype = op.spec.by_name[op.field.data].dtype
            _variable(cx, op, op.operands[0], not op.results).run(dtype.size)
        elif isinstance(op, pl.ItemOp):
            dtype = pl.array_spec_of(op.operands[0]).dtype
            _variable(cx, op, op.operands[0], not op.results).run(dtype.size)
        elif isinstance(op, pl.MakeStructOp | pl.MakeArrayOp):
            made = _variable(cx, op, op.result, True)
            made.run(made.memory.size, with_bytes=False)
        elif isinstance(op, pl.CopyStructOp):
            type_: Any = op.dst.type
            for value, is_written in ((op.src, False), (op.dst, True)):
                _variable(cx, op, value, is_written).run(type_.data.size, with_bytes=False)
        elif isinstance(op, pl.SsbufOp):
            is_load, shared = isinstance(op, pl.SsbufLoadOp), cx.header.block.load()
            memory = shared.at(abi.SSBUF_OFFSET), cx.constant(pl.SSBUF_BYTES), cx.lowered[op.offset]
            _variable(cx, op, op.struct, is_load).run(op.size, with_bytes=False)
            _Operand(cx, op.offset, Memory(*memory), not is_load).run(op.size, with_bytes=False)
        elif isinstance(op, vf.SqueezeOp):
            pending = cx.state.pending_squeeze
            _log_count(cx, pending, pending.load() - 1, is_written=True)
        elif isinstance(op, vf.ClearSprOp | pl.GetSprOp):
            ar = cx.state.squeezed_bytes
            _log_count(cx, ar, ar.load(), is_written=not op.results)

    def before_element(self, cx: WarpContext, access: WarpAccess) -> None:
        if not isinstance(access.op, simt.StoreOp):
            _log_lanes(cx, access, is_written=False)

    def after_element(self, cx: WarpContext, access: WarpAccess) -> None:
        if isinstance(access.op, simt.WritingOp):
            _log_lanes(cx, access, is_written=True)

    def at_shuffle(self, cx: WarpContext, op: Any, active: Val, sources: Val) -> None:
        if isinstance(op.next_op, debug.TraceOp):
            nowhere = _Operand(cx, op.value, Memory(cx.core, *[cx.constant(0)] * 2), False)
            lanes = as_vector(sources).resize(64)
            nowhere.area(Form.MAP, WARP_SIZE, WARP_SIZE * abi.WORD_BYTES).store(lanes)
