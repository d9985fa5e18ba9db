"""The client that logs, as the schedule runs, which write each read of a pipelined kernel sees."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pypto_mlir.dialects import check, pl
from pypto_mlir.dialects.check import ClientName
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.pl.footprints import Indexed, Mode
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks.findings import place
from pypto_mlir.lowering.checks.hazards.records import Log as CallLog
from pypto_mlir.lowering.checks.intervals import Interval
from pypto_mlir.lowering.checks.pipelines.log import (
    COMMUTES,
    Action,
    Entry,
    Log,
    Page,
    Stamp,
    add_entry,
    add_piece,
    each_page,
    each_run,
    own_log,
)
from pypto_mlir.lowering.checks.pipelines.replay import (
    VARIABLES,
    SlotTaken,
    catch_up,
    compare_outputs,
)
from pypto_mlir.lowering.checks.pipelines.turns import STEP_BITS
from pypto_mlir.lowering.checks.races.clients import DETECTOR
from pypto_mlir.lowering.checks.races.conflicts import MEMORIES
from pypto_mlir.lowering.checks.races.shadow_memory import chip_address
from pypto_mlir.lowering.checks.races.vector_clocks import to_first_core
from pypto_mlir.lowering.emit.builder import Operand, Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.emit.types import Tensor, Tile
from pypto_mlir.lowering.instrumentation import Access, Client
from pypto_mlir.lowering.instrumentation.footprints import (
    Footprint,
    Grid,
    each_index,
    each_interval,
)
from pypto_mlir.lowering.pl.descriptors import GroupDescriptor, Slot, TensorDescriptor
from pypto_mlir.lowering.simt.values import LaneArray, each_lane

_GLOBAL, _VEC, _SSBUF = map(MEMORIES.index, ("DDR", "Vec", "SSBUF"))
_NOTE = "the other access"
_NEVER = 1 << 62
"""The horizon of a core that has ended."""


class _SerialOrder(Client, name=ClientName.SERIAL_ORDER):
    REQUIRES = DETECTOR

    def before_access(self, cx: FunctionContext, access: Access) -> None:
        for footprint in access.footprints:
            _log_footprint(cx, footprint)

    def before_op(self, cx: FunctionContext, op: Any) -> None:
        if isinstance(op, check.CloseLogOp):
            _log_call(cx, cx.lowered[op.log].log.ptr, op.opener.sites.data)
        elif isinstance(op, pl.SsbufOp):
            here, start = place(cx, op.struct, note=_NOTE), cx.lowered[op.offset]
            ends = (edge.clamp(0, pl.SSBUF_BYTES) for edge in (start, start + op.size))
            writes = int(isinstance(op, pl.SsbufStoreOp))
            _log_interval(cx, writes, here, _SSBUF, to_first_core(cx), *ends)
        elif isinstance(op, check.VariableAccessOp):
            here = place(cx, op.variable, name=op.label.data, note=_NOTE)
            start = (
                cx.index(cx.lowered[op.index] if op.index else 0) * op.size.data + op.offset.data
            )
            base = address_of(cx.lowered[op.variable])
            _log_variable(cx, int(bool(op.writes)), here, base, start, op.size.data)
        elif isinstance(op, check.DescriptorOp):
            _log_descriptors(cx, op)
        elif isinstance(op, check.SlotTakenOp):
            group, type_ = cx.lowered[op.group], op.group.type
            assert isinstance(type_, pl.TileGroupType)
            facts = type_.depth.data, op.step.data, type_.tile.data.footprint
            _log_slot(cx, MEMORIES.index(type_.tile.space.name), *group, *facts)
        elif isinstance(op, check.EndBeatOp):
            _advance(cx, -cx.index(to_first_core(cx)), 1 - op.delay.data)

    def end_core(self, cx: FunctionContext, kernel: pl.KernelOp) -> None:
        _end_core(cx, -cx.index(to_first_core(cx)))


@support("noinline", shared=True)
def _advance(cx: FunctionContext, member: Val, tasks: Val) -> None:
    """Notes that a core has done all its work on the tasks before its beat plus `tasks`."""
    log = own_log(cx)
    log.horizons[member].store((cx.state.pipeline.beat.load() + tasks) << STEP_BITS)
    catch_up(cx, log.ptr)


@support("noinline", shared=True)
def _end_core(cx: FunctionContext, member: Val) -> None:
    log = own_log(cx)
    log.horizons[member].store(_NEVER)
    catch_up(cx, log.ptr)
    first, second, third = (horizon.load() for horizon in log.horizons)
    cx.if_((first & second & third).eq(_NEVER), lambda: compare_outputs(cx, log.ptr))


# Memory


@contextmanager
def _logging(
    cx: FunctionContext, action: Operand, here: Val, memory: Operand, base: Val
) -> Iterator[Callable[[Val, Val], None]]:
    """Logs one access. It gives the function to call with each interval of its bytes."""
    log = own_log(cx)
    entry = add_entry(cx, log.ptr, action, here, memory, base)
    yield lambda start, end: _touch(cx, log.ptr, entry, start, end)
    catch_up(cx, log.ptr)


@support("noinline", shared=True)
def _touch(cx: FunctionContext, pointer: Val, access: Val, start: Val, end: Val) -> None:
    log, entry = Log(pointer), Entry(access)
    own, base = Stamp(entry.stamp.load()), entry.base.load()

    def read(page: Page, origin: Val, low: Val, high: Val) -> None:
        def see(first: Val, last: Val, seen: Stamp) -> None:
            # The ops of one position have the same order either way.
            cx.if_(
                seen.position.eq(own.position),
                lambda: entry.sees_own_write.store(1),
                lambda: add_piece(
                    log, entry, origin - base + first, origin - base + last, seen.word
                ),
            )

        each_run(page.scheduled, low, high, see)

    def write(page: Page, origin: Val, low: Val, high: Val) -> None:
        def note_reordering() -> None:
            page.assign(offset=origin - base, core=entry.core.load())
            log.reordered.push(page.ptr)

        def replace(first: Val, last: Val, old: Stamp) -> None:
            cx.if_((old.position > own.position) & page.core.load().eq(0), note_reordering)

        cx.if_(
            entry.memory.load().eq(_GLOBAL), lambda: each_run(page.scheduled, low, high, replace)
        )
        page.scheduled.insert(Interval(low, high, own.word))

    def write_all() -> None:
        each_page(cx, base + start, base + end, write)
        add_piece(log, entry, start, end)

    is_write = entry.action.load().eq(Action.WRITE)
    cx.if_(is_write, write_all, lambda: each_page(cx, base + start, base + end, read))


def _actions(here: Val, mode: Mode) -> tuple[Val, list[Action]]:
    """The place to log for an access, and its actions."""
    if mode.writes and mode is not Mode.WRITE:
        return here | COMMUTES, [Action.READ, Action.WRITE]
    return here, [Action.WRITE if mode.writes else Action.READ]


def log_elements(
    cx: FunctionContext, here: Val, mode: Mode, in_vec: bool, data: Val, size: int, *warp: Val
) -> None:
    """Logs a warp's access to the elements from `data`. `warp` is their numbers, and its mask."""
    here, actions = _actions(here, mode)
    base = chip_address(cx, cx.constant(_VEC)) if in_vec else address_of(data)
    for action in actions:
        _log_lanes(cx, action, here, _VEC if in_vec else _GLOBAL, base, size, *warp)


@support("noinline", shared=True)
def _log_lanes(
    cx: FunctionContext, action: Val, here: Val, memory: Val, base: Val, size: Val, *warp: Val
) -> None:
    starts = LaneArray(warp[0] * size)
    with _logging(cx, action, here, memory, base) as touch:
        each_lane(cx, warp[1], lambda lane: touch(starts[lane], starts[lane] + size))


def _log_footprint(cx: FunctionContext, footprint: Footprint) -> None:
    operand, mode, extent = footprint.use
    here, memory = place(cx, operand, note=_NOTE), MEMORIES.index(footprint.space.name)
    if isinstance(extent, Indexed):
        if mode is Mode.READ:  # A scatter writes all of its tile anyway.
            origin, dtype = footprint.memory.origin, pl.tile_type_of(extent.indices).dtype
            steps = origin + extent.offset, extent.step, extent.size
            _log_gather(cx, here, *steps, *footprint.grid.flatten(), dtype=dtype)
        return
    here, actions = _actions(here, mode)
    for action in actions:
        if memory == _GLOBAL:
            operands = action, here, memory, address_of(footprint.memory.base)
            footprint.each_grid(cx, lambda grid, o=operands: _log_grid(cx, *o, *grid.flatten()))
        elif interval := footprint.grid.as_interval():
            _log_interval(cx, action, here, memory, footprint.distance, *interval)
        else:
            _log_grid(cx, action, here, memory, footprint.distance, *footprint.grid.flatten())


@support("noinline", shared=True)
def _log_interval(
    cx: FunctionContext, action: Val, here: Val, memory: Val, distance: Val, *ends: Val
) -> None:
    start, end = ends[0].smax(0), ends[1].smin(pl.SPACES[pl.MemorySpace.Mat].capacity)
    with _logging(cx, action, here, memory, chip_address(cx, memory, distance)) as touch:
        cx.if_(start < end, lambda: touch(start, end))


@support("noinline", shared=True)
def _log_variable(
    cx: FunctionContext, action: Val, here: Val, base: Val, start: Val, size: Val
) -> None:
    with _logging(cx, action, here, VARIABLES, base) as touch:
        start = start.clamp(0, 1 << 32)
        touch(start, start + size)


@support("noinline", shared=True)
def _log_grid(
    cx: FunctionContext, action: Val, here: Val, memory: Val, owner: Val, *rest: Val
) -> None:
    """`owner` is a global buffer's address, or on chip the distance to a core."""
    grid, on_chip = Grid.unflatten(rest), memory.ne(_GLOBAL)
    base = on_chip.select(chip_address(cx, memory, owner), owner)
    with _logging(cx, action, here, memory, base) as touch:
        each_interval(cx, grid, touch)


@support("noinline", shared=True)
def _log_gather(
    cx: FunctionContext, here: Val, origin: Val, step: Val, size: Val, *grid: Val, dtype: DataType
) -> None:
    with _logging(cx, Action.READ, here, _VEC, chip_address(cx, cx.constant(_VEC))) as touch:

        def read(index: Val) -> None:
            start = (origin + index * step).clamp(0, abi.VEC_BYTES - size)
            touch(start, start + size)

        each_index(cx, Grid.unflatten(grid), dtype, read)


@support("noinline", shared=True)
def _log_call(cx: FunctionContext, call_log: Val, sites: Val) -> None:
    """Logs the loads and stores of a vector function, in the order of its text."""
    base = chip_address(cx, cx.constant(_VEC))

    def log_site(number: Val) -> None:
        site = CallLog(call_log).sites[number]

        def log() -> None:
            with _logging(cx, site.is_store.load(), site.place.load(), _VEC, base) as touch:
                site.each_interval(touch)

        cx.if_(site.has_run, log)

    cx.for_(0, sites, 1, log_site, plain=True)


# Descriptors and cursors


def _log_descriptors(cx: FunctionContext, op: check.DescriptorOp) -> None:
    target, type_ = cx.lowered[op.target], op.target.type
    is_read = isinstance(op, check.DescriptorReadOp)
    action = Action.READ_DESCRIPTOR if is_read else Action.WRITE_DESCRIPTOR
    here = place(cx, op.target, name=op.label.data, note="set here")
    if isinstance(target, Tensor):
        _log_pairs(cx, action, here, _GLOBAL, TensorDescriptor(target.descriptor).row_step, 1)
    elif isinstance(target, Tile):
        _log_pairs(cx, action, here, _VEC, target.descriptor, 1)
    else:
        assert isinstance(type_, pl.TileGroupType)
        first = GroupDescriptor(target.descriptor).slot(0).tile.ptr
        _log_pairs(cx, action, here, _VEC, first, type_.depth.data)


@support("noinline", shared=True)
def _log_pairs(
    cx: FunctionContext, action: Val, here: Val, memory: Val, first: Val, slots: Val
) -> None:
    """Logs the two words of a descriptor, or of each slot of a group."""
    log = own_log(cx)

    def log_slot(index: Val) -> None:
        words = Slot.item(first, index).ptr
        entry = Entry(add_entry(cx, log.ptr, action, here, memory, address_of(words)))
        cx.copy(entry.values.ptr, words, 2 * abi.WORD_BYTES)

    cx.for_(0, slots, 1, log_slot, plain=True)
    catch_up(cx, log.ptr)


@support("noinline", shared=True)
def _log_slot(cx: FunctionContext, memory: Val, group: Val, cursor: Val, *facts: Val) -> None:
    (depth, step, size), log, current = facts, own_log(cx), cursor.load()
    slot = (step < 0).select(current.eq(0).select(depth, current) - 1, current)
    entry = Entry(add_entry(cx, log.ptr, Action.TAKE_SLOT, 0, memory, address_of(group)))
    SlotTaken(entry.values.ptr).assign(
        cursor=address_of(cursor), depth=depth, step=step, slot=slot, size=size
    )

    def add_slot(number: Val) -> None:
        address = GroupDescriptor(group).slot(number).address.load()
        add_piece(log, entry, address, address + size, number)

    cx.for_(0, depth, 1, add_slot, plain=True)
    catch_up(cx, log.ptr)
