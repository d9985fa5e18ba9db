"""Events and barriers between cores."""

from enum import IntEnum

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.pl import CrossCoreSyncMode as Mode
from pypto_mlir.dialects.placement import Core
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import POINTER, Val, field_of
from pypto_mlir.lowering.emit.context import FunctionContext, rules, support
from pypto_mlir.lowering.native import interrupts
from pypto_mlir.lowering.native.scheduler import (
    ALIVE,
    give_way,
    note_activity,
    suspend,
    wait_until,
)


class _Table(IntEnum):
    """A core's tables of counters, with one counter per event."""

    FROM_CUBE = 0
    TO_CUBE = 1
    SUBBLOCK_SETS = 2
    SUBBLOCK_WAITS = 3
    BLOCK_SETS = 4
    BLOCK_WAITS = 5


def _counter(core: Val, table: int, event: Val) -> Val:
    return field_of(core, abi.Core.EVENTS + table * pl.EVENT_COUNT).at(event * abi.WORD_BYTES)


def _add(counter: Val, amount: int) -> None:
    counter.store(counter.load() + amount)


@rules.on(pl.CrossCoreOp)
def _cross_core(cx: FunctionContext, op: pl.CrossCoreOp, event: Val) -> None:
    limit = f"event_id {{0}} is out of range [0, {op.event_count - 1}]"
    cx.require(event.compare("ult", op.event_count), limit, event)
    mode, is_wait = op.sync_mode.data, isinstance(op, pl.WaitCrossCoreOp)
    members, kind = cx.schedule.cores_per_block, cx.core_kind.name.lower()
    if members == 1 and mode is not Mode.INTER_BLOCK:
        cx.require(
            cx.constant(not is_wait).ne(0),
            f"wait_cross_core waits for event {{0}} in mode {mode.name}, which needs both a cube "
            "and a vector section: this core has no partner",
            event,
        )
        return
    site = cx.site(f"{kind} core {{1}} waits for event {{0}} ({mode.name})") if is_wait else 0
    if mode in (Mode.INTER_BLOCK, Mode.INTER_SUBBLOCK):
        _meet(cx, site, event, mode=mode.name, kind=kind, members=members, is_wait=is_wait)
    else:
        is_unicast = mode is Mode.UNICAST_BLOCK
        _signal(cx, site, event, kind=kind, is_unicast=is_unicast, is_wait=is_wait)


@support("noinline")
def _signal(
    cx: FunctionContext, site: Val, event: Val, *, kind: str, is_unicast: bool, is_wait: bool
) -> None:
    """Both directions of an event are counted in the vector core's header."""
    if kind == "vector":
        partners = [cx.core]
    else:
        numbers = [event >> 4] if is_unicast else [cx.constant(0), cx.constant(1)]
        partners = [cx.core.at((number + 1) * abi.CORE_BYTES) for number in numbers]
    table = _Table.TO_CUBE if is_wait == (kind == "cube") else _Table.FROM_CUBE
    counters = [_counter(core, table, event & (pl.EVENT_COUNT - 1)) for core in partners]
    if is_wait:
        wait_until(cx, lambda: counters[0].load().smin(counters[-1].load()) > 0, site, event)
    for counter in counters:
        _add(counter, -1 if is_wait else 1)
    if not is_wait:
        give_way(cx, kind=kind)


@support("noinline")
def _meet(
    cx: FunctionContext, site: Val, event: Val, *, mode: str, kind: str, members: int, is_wait: bool
) -> None:
    all_blocks = mode == Mode.INTER_BLOCK.name
    sets = _Table.BLOCK_SETS if all_blocks else _Table.SUBBLOCK_SETS
    _add(own := _counter(cx.core, sets + is_wait, event), 1)
    if not is_wait:
        return
    first = cx.field(abi.Core.WORKER if all_blocks else abi.Core.BLOCK).load(POINTER)
    count = cx.worker(abi.Worker.CORE_COUNT).load() if all_blocks else members
    peers = (1, 2) if members > 1 and kind == "vector" else (0,)

    def fewest_sets(start: Val, fewest: Val) -> list[Val]:
        for peer in peers:
            fewest = fewest.smin(
                _counter(first.at((start + peer) * abi.CORE_BYTES), sets, event).load()
            )
        return [fewest]

    def all_have_set() -> Val:
        return cx.for_(0, count, members, fewest_sets, [own.load()])[0] >= own.load()

    wait_until(cx, all_have_set, site, event)


@support("noinline")
def _barrier(cx: FunctionContext, site: Val, arrived: Val, expected: Val) -> None:
    openings = arrived.at(abi.WORD_BYTES)
    before, count = openings.load(), arrived.load() + 1
    is_last = count >= expected
    arrived.store(is_last.select(0, count))
    openings.store(before + is_last.resize(64))
    wait_until(cx, lambda: openings.load().ne(before), site, expected)


@rules.on(pl.SyncAllOp)
def _sync_all(cx: FunctionContext, op: pl.SyncAllOp, arrivals: Val | None) -> None:
    core_type = op.core_type.data
    if not core_type.includes(cx.core_kind):
        return
    kinds = (
        [Core.CUBE, Core.VECTOR, Core.VECTOR] if cx.schedule.cores_per_block > 1 else [cx.core_kind]
    )
    expected = cx.field(abi.Core.BLOCK_NUM).load() * sum(map(core_type.includes, kinds))
    if arrivals is not None:
        expected = arrivals.eq(0).select(expected, arrivals)
    site = cx.site(f"{cx.core_kind.name.lower()} core {{1}} waits in sync_all for {{0}} cores")
    _barrier(
        cx,
        site,
        cx.worker(abi.Worker.BARRIERS + 2 * list(pl.SyncCoreType).index(core_type)),
        expected,
    )


@rules.on(pl.SyncBlockOp)
def _sync_block(cx: FunctionContext, op: pl.SyncBlockOp) -> None:
    if cx.schedule.cores_per_block > 1:
        site = cx.site(f"{cx.core_kind.name.lower()} core {{1}} waits for its block to end a stage")
        state = field_of(cx.field(abi.Core.BLOCK).load(POINTER), abi.Core.BLOCK_BARRIER)
        _barrier(cx, site, state, cx.schedule.cores_per_block)


_TRIPS_PER_YIELD = 32


@rules.on(pl.PollOp)
def _poll(cx: FunctionContext, op: pl.PollOp, work: Val | None) -> None:
    def let_others_run() -> None:
        note_activity(cx, ALIVE)
        suspend(cx)

    interrupts.poll(cx, pl.TILE_OP_WORK if work is None else work)
    if op.yields and cx.schedule.stack_bytes:
        counter = cx.field(abi.Core.POLLS)
        counter.store(trips := counter.load() + 1)
        cx.if_((trips & (_TRIPS_PER_YIELD - 1)).eq(0), let_others_run)
