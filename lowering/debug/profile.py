"""Writing the events of a profile; see `lowering.abi.profile`."""

from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import Any

from xdsl.dialects import arith

from pypto_mlir.chip import VECTOR_CORES
from pypto_mlir.dialects import check, debug, pl, vf
from pypto_mlir.dialects.pl.footprints import Addressed, Elements
from pypto_mlir.dialects.placement import Core, in_vector_function
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.profile import (
    BEGINS,
    CHUNK_EVENTS,
    CHUNK_WORDS,
    ENDS,
    KNOWN_FORMS,
    STAGES,
    Header,
    Log,
)
from pypto_mlir.lowering.debug.banks import conflict_degree
from pypto_mlir.lowering.emit.builder import Operand, Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext, rules, support
from pypto_mlir.lowering.emit.counters import fetch_add
from pypto_mlir.lowering.instrumentation import Access, Client, RegisterAccess
from pypto_mlir.lowering.instrumentation.footprints import Footprint, Grid, each_interval
from pypto_mlir.lowering.native import interrupts
from pypto_mlir.lowering.pl import tiles
from pypto_mlir.lowering.simt.context import WarpContext

_MIXER = 0x9E3779B97F4A7C15


def _log(cx: FunctionContext) -> Log:
    return Log(interrupts.monitor_of(cx))


@support("noinline", shared=True)
def _put(cx: FunctionContext, *words: Val) -> None:
    """Adds some words to the open form."""
    log = _log(cx)
    cx.if_(log.word_count.load() > CHUNK_WORDS - len(words), lambda: interrupts.stop(cx))
    first, digest = fetch_add(log.word_count, len(words)), log.digest.load()
    for index, word in enumerate(words):
        log.words[first + index].store(word)
        digest = (digest ^ word) * _MIXER
        digest ^= digest.lshr(29)
    log.digest.store(digest)


@support("noinline", shared=True)
def _open_form(cx: FunctionContext, *header: Val) -> None:
    log = _log(cx)
    log.assign(form_start=log.word_count.load(), digest=_MIXER)
    _put(cx, *header)


def _intern_form(cx: FunctionContext, log: Log) -> Val:
    """The number of the open form. Its words are dropped if an earlier one had the same."""
    digest, start = log.digest.load() | 1, log.form_start.load()

    def is_taken(slot: Val) -> tuple[Val, list[Val]]:
        other = log.known[slot].digest.load()
        return other.ne(0) & other.ne(digest), [slot]

    home = digest.lshr(1) & (KNOWN_FORMS - 1)
    (slot,) = cx.while_(is_taken, lambda slot: [(slot + 1) & (KNOWN_FORMS - 1)], [home])
    known = log.known[slot]

    def reuse() -> list[Val]:
        log.word_count.store(start)
        return [known.number.load()]

    def keep() -> list[Val]:
        number = fetch_add(log.form_count, 1)
        log.ends[fetch_add(log.end_count, 1)].store(log.word_count.load())
        known.assign(digest=digest, number=number)
        is_crowded = ((number + 1) & (KNOWN_FORMS // 2 - 1)).eq(0)
        cx.if_(is_crowded, lambda: cx.clear(log.known.ptr, Log.known.size))
        return [number]

    return cx.if_(known.digest.load().eq(digest) & (start >= 0), reuse, keep)[0]


@support("noinline", shared=True)
def _end_event(cx: FunctionContext, subject: Val, *, members: int, is_cube: bool) -> None:
    log, header = _log(cx), cx.header
    block = header.block_idx.load().apply(arith.DivUIOp, header.subblock_num.load())
    core = block * members + (0 if is_cube or members == 1 else header.subblock_idx.load() + 1)
    form, count = _intern_form(cx, log), fetch_add(log.event_count, 1)
    log.events[count].assign(form=form, core=core, subject=subject)
    cx.if_(count >= CHUNK_EVENTS - 1, lambda: interrupts.stop(cx))


def _begin(cx: FunctionContext, op: Any, **fields: Operand) -> None:
    operands = [cx.lowered[v] for v in op.operands if isinstance(v.type, pl.TileType)]
    ids = reduce(or_, (tiles.mutex_ids(cx, tile) for tile in operands), cx.constant(0))
    fields |= {"site": debug.site_of(op), "mutexes": ids}
    _open_form(cx, *(fields.get(name, 0) for name in Header.FIELDS))
    for tile in operands:
        _put(cx, tile.address)


def _end(cx: FunctionContext, subject: Operand = 0) -> None:
    members, is_cube = cx.schedule.cores_per_block, cx.core_kind is Core.CUBE
    _end_event(cx, subject, members=members, is_cube=is_cube)


def _event(cx: FunctionContext, op: Any, subject: Operand = 0, **fields: Operand) -> None:
    _begin(cx, op, **fields)
    _end(cx, subject)


@rules.on(debug.CountOp)
def _count(cx: FunctionContext, op: debug.CountOp, _: Val | None) -> None:
    amount = cx.active(op).intrinsic("ctpop").resize(64) if isinstance(cx, WarpContext) else 1
    _tally(cx, op.site.data, amount, is_on_path=in_vector_function(op))


@support("noinline", shared=True)
def _tally(cx: FunctionContext, site: Val, amount: Val, *, is_on_path: bool) -> None:
    log, core = _log(cx), cx.header.block_idx.load() & (VECTOR_CORES - 1)
    tally = log.tallies[site][core]
    cx.if_(site.compare("ult", log.site_count.load()), lambda: tally.store(tally.load() + amount))
    if is_on_path:
        _put(cx, site)


@support("noinline", shared=True)
def _put_runs(cx: FunctionContext, origin: Val, *fields: Val) -> None:
    """Adds the bytes of a grid, with offsets from `origin`."""
    grid = Grid.unflatten(fields)

    def as_runs(grid: Grid, otherwise: Callable[[], None]) -> None:
        is_plain, first, *rest = grid.as_runs()
        cx.if_(is_plain, lambda: _put(cx, first - origin, *rest), otherwise)

    def as_intervals() -> None:
        each_interval(cx, grid, lambda low, high: _put(cx, low - origin, high - low, 0, 1))

    turned = grid._replace(rows=grid.columns, columns=grid.rows)
    as_runs(grid, lambda: as_runs(turned, as_intervals))


def _log_global(cx: FunctionContext, op: Any, footprint: Footprint) -> None:
    grid = footprint.grid
    origin = (grid.origin + ((grid.start * grid.width) >> 3)).smin(grid.limit - 1).smax(0)
    if isinstance(op, pl.InitOutputOp) and not op.direct:
        _event(cx, op, part=STAGES)
    _begin(cx, op, bytes=footprint.byte_count())
    if not isinstance(op, pl.ElementOp):
        footprint.each_grid(cx, lambda plane: _put_runs(cx, origin, *plane.flatten()))
    _end(cx, address_of(footprint.memory.base) + origin)


def _extent(cx: FunctionContext, footprints: list[Footprint]) -> dict[str, Operand]:
    """The rows and columns of the largest operand as they lie in memory, and whether all adjoin."""
    rows = columns = cx.constant(0)
    all_adjoin = cx.constant(1)
    # How a compare packs its bits is the device's own business.
    op = cx.op
    bits = op.out if isinstance(op, pl.TileCompareOp) else getattr(op, "bits", None)
    for use, _, _, grid, *_ in (each for each in footprints if each.use.operand is not bits):
        spec, sides = pl.tile_type_of(use.operand).data.matrix, [grid.rows, grid.columns]
        axis = 0 if spec.effective_layout is pl.TensorLayout.DN else 1
        if isinstance(use.extent, Elements | Addressed):
            height, width = sides[1 - axis].length, sides[axis].length
            all_adjoin &= ((height <= 1) | width.eq(spec.shape[axis])).resize(64)
        else:
            height, width = (side.length for side in sides)
            width = width >> (spec.dtype.size.bit_length() - 1)
        is_larger = height * width > rows * columns
        rows, columns = is_larger.select(height, rows), is_larger.select(width, columns)
    return {"rows": rows, "columns": columns, "detail": all_adjoin}


def _partners(cx: FunctionContext) -> range:
    """A cube core has an event for each vector core of its block."""
    return range(len(abi.VECTOR_CORE_OFFSETS) if cx.core_kind is Core.CUBE else 1)


def _log_signal(cx: FunctionContext, op: pl.CrossCoreOp) -> None:
    id_, mode = cx.lowered[op.event_id], op.sync_mode.data
    event = id_ & (pl.EVENT_COUNT - 1)
    if mode is pl.CrossCoreSyncMode.INTER_BLOCK:
        _event(cx, op, detail=event)
    elif cx.schedule.cores_per_block > 1:
        is_unicast = mode is pl.CrossCoreSyncMode.UNICAST_BLOCK
        for partner in [(id_ >= pl.EVENT_COUNT).resize(64)] if is_unicast else _partners(cx):
            _event(cx, op, detail=event, part=partner)


class _Profiler(Client, name=debug.PROFILE_CLIENT):
    is_serial = True

    def replaces(self, op: Any) -> bool:
        return debug.is_dry(op)

    def begin_core(self, cx: FunctionContext, kernel: pl.KernelOp) -> None:
        _event(cx, kernel, part=BEGINS)

    def end_core(self, cx: FunctionContext, kernel: pl.KernelOp) -> None:
        _event(cx, kernel, part=ENDS)

    def before_access(self, cx: FunctionContext, access: Access) -> None:
        op, footprints = access.op, access.footprints
        if in_memory := [each for each in footprints if each.space is pl.MemorySpace.DDR]:
            _log_global(cx, op, in_memory[0])
        elif isinstance(op, pl.ProductOp):
            left, right = (footprint.grid for footprint in footprints[:2])
            depth = left.columns.length
            _event(cx, op, rows=left.rows.length, columns=right.columns.length, detail=depth)
        else:
            copied = [each for each in footprints if each.use.mode.writes] or footprints
            size = sum(each.byte_count() for each in copied)
            _event(cx, op, bytes=size, **_extent(cx, footprints))

    def before_register_access(self, cx: FunctionContext, access: RegisterAccess) -> None:
        is_indexed = isinstance(access.op, vf.IndexedOp)
        least = _log(cx).least_indexed_degree.load() if is_indexed else 1
        _put(cx, -conflict_degree(cx, access.op).smax(least))

    def before_sync(self, cx: FunctionContext, op: Any) -> None:
        if isinstance(op, pl.CrossCoreOp):
            _log_signal(cx, op)
        elif isinstance(op, pl.SyncAllOp):
            if op.core_type.data.includes(cx.core_kind):
                barrier = cx.worker.barriers[list(pl.SyncCoreType).index(op.core_type.data)]
                for part in (BEGINS, ENDS):
                    _event(cx, op, barrier.openings.load(), part=part)
        elif isinstance(op, pl.SyncBlockOp):
            for part in (BEGINS, ENDS) if cx.schedule.cores_per_block > 1 else ():
                _event(cx, op, part=part)
        elif isinstance(op, pl.FlagOp | pl.MutexOp):
            _event(cx, op, detail=cx.lowered[op.operands[0]])
        else:
            _event(cx, op)

    def before_op(self, cx: FunctionContext, op: Any) -> None:
        if isinstance(op, pl.CallOp):
            _begin(cx, op)
        elif not isinstance(op, check.StageEventOp):
            _event(cx, op)
        elif cx.schedule.cores_per_block > 1:
            state, lag = cx.state.pipeline, op.lag.data if type(op) is check.WaitEventOp else 0
            for partner in _partners(cx):
                _event(cx, op, state.beat.load() - state.delay.load() - lag, part=partner)

    def after_op(self, cx: FunctionContext, op: Any) -> None:
        if isinstance(op, pl.CallOp):
            _end(cx)
