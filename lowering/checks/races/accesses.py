"""The accesses of ops, as the intervals that they touch in the race detector's shadow memory."""

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.pl.footprints import Indexed, Mode
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks.findings import place
from pypto_mlir.lowering.checks.hazards.records import Log
from pypto_mlir.lowering.checks.races import lines, outputs, rewrites, updates
from pypto_mlir.lowering.checks.races.byte_maps import each_set_interval
from pypto_mlir.lowering.checks.races.conflicts import MEMORIES
from pypto_mlir.lowering.checks.races.happens_before import holding_mutex
from pypto_mlir.lowering.checks.races.shadow_memory import ShadowAccess, chip_address
from pypto_mlir.lowering.checks.races.vector_clocks import (
    PIPES,
    SCALAR,
    own_clocks,
    to_first_core,
)
from pypto_mlir.lowering.emit.builder import Operand, Val, address_of, int_type
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.instrumentation import Access
from pypto_mlir.lowering.instrumentation.footprints import (
    Footprint,
    Grid,
    each_index,
    each_interval,
)
from pypto_mlir.lowering.library.layouts import SPACE_OFFSETS

_VECTOR = PIPES.index(pl.PipeType.V)
_VEC, _SSBUF = map(MEMORIES.index, ("Vec", "SSBUF"))
_NOTE = "the other access"


def record_access(cx: FunctionContext, access: Access) -> None:
    """Records the bytes that an op reads and writes, and reports those that it races for."""
    for footprint in access.footprints:
        here = place(cx, footprint.use.operand, note=_NOTE)
        if footprint.space is not pl.MemorySpace.DDR:
            _record_footprint(cx, here, access.pipe, footprint)
            continue
        base, grid, mode = address_of(footprint.memory.base), footprint.grid, footprint.use.mode
        if isinstance(access.op, pl.GetValOp | pl.SetValOp):
            if mode.writes:
                cx.module.extension(lines.LineHooks)
            run = grid.limit, grid.origin + grid.start, grid.columns.length
            _record_element(cx, here, base, *run, writes=mode.writes)
            continue
        if mode.writes:
            is_atomic = mode is not Mode.WRITE and not isinstance(access.op, pl.AtomicStoreOp)
            updates.watch_store(cx, here, int(is_atomic), base, *grid.flatten())
        _record_footprint(cx, here, access.pipe, footprint)


@support("noinline", shared=True)
def _record_element(cx: FunctionContext, here: Val, base: Val, *run: Val, writes: bool) -> None:
    """Records a scalar access to a tensor. Kernels have many, so each is one short call."""
    grid, mode = Grid.of_run(*run).flatten(), Mode.WRITE if writes else Mode.READ
    if writes:
        updates.watch_store(cx, here, 0, base, *grid)
    _record_grid(cx, here, SCALAR, mode, 0, base if writes else 0, base, *grid)
    if writes:
        lines.watch_store(cx, here, base, *run)


def finish_access(cx: FunctionContext, access: Access) -> None:
    """Settles what depends on the values that an op has written."""
    if any(_is_compared(access.pipe, footprint) for footprint in access.footprints):
        rewrites.settle(cx)


def _is_compared(pipe: pl.PipeType, footprint: Footprint) -> bool:
    """Whether it is a write that may repeat another: one to global memory, or by a transfer."""
    is_transfer = pipe in (pl.PipeType.MTE2, pl.PipeType.MTE3, pl.PipeType.FIX)
    is_global = footprint.space is pl.MemorySpace.DDR
    return footprint.use.mode is Mode.WRITE and (is_transfer or is_global)


def _data_address(cx: FunctionContext, pipe: pl.PipeType, footprint: Footprint) -> Operand:
    """The `data` of a footprint's `ShadowAccess`."""
    if not _is_compared(pipe, footprint):
        return 0
    if footprint.space is pl.MemorySpace.DDR:
        return address_of(footprint.memory.base)
    distance = cx.index(footprint.distance) * abi.CORE_BYTES
    return address_of(cx.core) + distance + SPACE_OFFSETS[footprint.space]


def _vector_access(cx: FunctionContext, here: Val, mode: Val) -> ShadowAccess:
    """An access to this core's Vec memory on pipe V. `mode` is a `Mode`."""
    pipe, memory = cx.constant(_VECTOR), cx.constant(_VEC)
    return ShadowAccess.start(cx, here, pipe, mode, memory, chip_address(cx, memory))


def _record_footprint(
    cx: FunctionContext, here: Val, pipe: pl.PipeType, footprint: Footprint
) -> None:
    (_, mode, extent), grid = footprint.use, footprint.grid.flatten()
    memory, data = MEMORIES.index(footprint.space.name), _data_address(cx, pipe, footprint)
    operand = here, PIPES.index(pipe), mode, memory, data
    if isinstance(extent, Indexed):
        if mode is Mode.READ:  # A scatter writes all of its tile anyway.
            origin, dtype = (
                footprint.memory.origin + extent.offset,
                pl.tile_type_of(extent.indices).dtype,
            )
            _record_gather(cx, here, origin, extent.step, *grid, size=extent.size, dtype=dtype)
    elif footprint.space is pl.MemorySpace.DDR:
        base = address_of(footprint.memory.base)
        footprint.each_grid(cx, lambda plane: _record_grid(cx, *operand, base, *plane.flatten()))
    elif interval := footprint.grid.as_interval():
        _record_interval(cx, *operand, footprint.distance, *interval)
    else:
        _record_grid(cx, *operand, footprint.distance, *grid)


@support("noinline", shared=True)
def _record_interval(
    cx: FunctionContext, here: Val, pipe: Val, mode: Val, memory: Val, data: Val, *rest: Val
) -> None:
    """Records one interval of on-chip memory. `rest` is the distance to its core, and its ends."""
    base, ends = chip_address(cx, memory, rest[0]), rest[1:]
    access = ShadowAccess.start(cx, here, pipe, mode, memory, base, data)
    start, end = ends[0].smax(0), ends[1].smin(pl.SPACES[pl.MemorySpace.Mat].capacity)
    cx.if_(start < end, lambda: access.touch(start, end))
    access.finish()


@support("noinline", shared=True)
def _record_grid(
    cx: FunctionContext, here: Val, pipe: Val, mode: Val, memory: Val, data: Val, *rest: Val
) -> None:
    """Records a grid, after a global buffer's address or on chip the distance to a core."""
    owner, grid, on_chip = rest[0], Grid.unflatten(rest[1:]), memory.ne(0)
    base = on_chip.select(chip_address(cx, memory, owner), owner)
    access = ShadowAccess.start(cx, here, pipe, mode, memory, base, data)
    (matters,) = cx.if_(on_chip, lambda: [on_chip], lambda: [outputs.needs_record(access, grid)])
    cx.if_(matters, lambda: each_interval(cx, grid, access.touch))
    access.finish()


@support("noinline", shared=True)
def _record_gather(
    cx: FunctionContext, here: Val, origin: Val, step: Val, *rest: Val, size: int, dtype: DataType
) -> None:
    """Records a gather by way of a bitmap in scratch space, to touch each interval only once."""
    grid, bitmap, last = Grid.unflatten(rest), cx.vec(abi.AREA_BYTES), abi.VEC_BYTES - size

    def address(index: Val) -> Val:
        return (origin + index * step).clamp(0, last)

    def widen(index: Val, low: Val, high: Val) -> list[Val]:
        return [low.smin(address(index)), high.smax(address(index) + size)]

    def set_bytes(index: Val) -> None:
        bitmap.at(address(index)).store(cx.constant(-1, int_type(8 * size)))

    low, high = each_index(cx, grid, dtype, widen, [cx.constant(last), cx.constant(0)])
    cx.clear(bitmap.at(low), (high - low).smax(0))
    each_index(cx, grid, dtype, set_bytes)
    access = _vector_access(cx, here, cx.constant(Mode.READ))
    each_set_interval(cx, bitmap, low, high, access.touch)
    access.finish()


@support("noinline", shared=True)
def record_log(cx: FunctionContext, log: Val, sites: Val) -> None:
    """Records all that a call of a vector function has touched, from its `Log`."""

    def record_site(number: Val) -> None:
        site = Log(log).sites[number]

        def touch_all() -> None:
            mode = site.writes.select(Mode.WRITE, Mode.READ)
            access = _vector_access(cx, site.place.load(), mode)
            site.each_interval(access.touch)
            access.finish()

        cx.if_(site.has_run, touch_all)

    cx.for_(0, sites, 1, record_site, plain=True)


def record_ssbuf(cx: FunctionContext, op: pl.SsbufOp) -> None:
    """Records a copy that the scalar unit makes itself, so that it is done before the next op."""
    here, start = place(cx, op.struct, note=_NOTE), cx.lowered[op.offset]
    mode = Mode.READ if isinstance(op, pl.SsbufLoadOp) else Mode.WRITE
    data = address_of(cx.header.block.load()) + abi.SSBUF_OFFSET
    ends = (edge.clamp(0, pl.SSBUF_BYTES) for edge in (start, start + op.size))
    _record_interval(cx, here, SCALAR, mode, _SSBUF, data, to_first_core(cx), *ends)
    if mode is Mode.WRITE:
        is_inside = start.compare("ule", pl.SSBUF_BYTES - op.size)  # Or else it is about to fault.
        distance = address_of(cx.lowered[op.struct]) - data - start
        cx.if_(is_inside, lambda: rewrites.settle(cx, distance))
    own_clocks(cx).finish_scalar_work()


def record_staged_fill(cx: FunctionContext, access: Access) -> None:
    """Records the two steps of `pl.init_output`: it fills Vec bytes, and stores from them."""
    op: pl.InitOutputOp = access.op
    advice = (
        f"pl.init_output overwrites Vec bytes 0 to {op.STAGING_BYTES - 1}, so move the tile to "
        f"{op.STAGING_BYTES:#x} or above; or, if it keeps no data across that call, "
    )
    details = {"note": _NOTE, "last_pipe": access.pipe.name, "advice": advice}
    here = place(cx, "its staging area", op=op, name=op.name, pipe=pl.PipeType.V, **details)
    for pipe, mode in ((pl.PipeType.V, Mode.WRITE), (access.pipe, Mode.READ)):
        with holding_mutex(cx, op.STAGING_MUTEX, pipe):
            _record_interval(cx, here, PIPES.index(pipe), mode, _VEC, 0, 0, 0, op.STAGING_BYTES)
            if pipe is access.pipe:
                record_access(cx, access)
