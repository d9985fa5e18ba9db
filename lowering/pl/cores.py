"""Events and barriers between cores."""

from xdsl.dialects import arith
from xdsl.ir import Operation

from pypto_mlir.dialects import debug, pl
from pypto_mlir.dialects.pl import CrossCoreSyncMode as Mode
from pypto_mlir.dialects.placement import Core
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.elision import memory, streaming
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules, support
from pypto_mlir.lowering.native import interrupts
from pypto_mlir.lowering.native.lockstep import give_way
from pypto_mlir.lowering.native.run_ahead import await_visit, await_visit_alone, run_ahead
from pypto_mlir.lowering.native.scheduler import ALIVE, note_activity, suspend, wait_until
from pypto_mlir.passes.analysis.block_order import is_launch_barrier


def _counters(core: Val, event: Val) -> abi.EventCounters:
    return abi.Core(core).state.events[event]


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
        if mode is Mode.INTER_BLOCK:
            _release_tensors(cx)
            (await_visit_alone if is_wait or _is_arrival(op) else await_visit)(cx)
        _group_event(cx, site, event, mode=mode.name, kind=kind, members=members, is_wait=is_wait)
        if is_launch_barrier(op):
            run_ahead(cx)
    else:
        is_unicast = mode is Mode.UNICAST_BLOCK
        _signal(cx, site, event, kind=kind, is_unicast=is_unicast, is_wait=is_wait)


def _release_tensors(cx: FunctionContext) -> None:
    """Makes the deferred copies, since other blocks may now read or overwrite what they alias."""
    if memory.is_enabled(cx):
        memory.materialize_all(cx)
        streaming.fence(cx)


def _is_arrival(op: Operation) -> bool:
    """Whether a set is followed by a wait, with only constants and instruments in between."""
    following = op.next_op
    while isinstance(following, arith.ConstantOp | debug.DebugOp):
        following = following.next_op
    return following is not None and is_launch_barrier(following)


@support("noinline", shared=True)
def _signal(
    cx: FunctionContext, site: Val, event: Val, *, kind: str, is_unicast: bool, is_wait: bool
) -> None:
    """Sets or awaits an event between cube and vector. The vector core counts both directions."""
    if kind == "vector":
        partners = [cx.core]
    else:
        partners = [cx.core.at(offset) for offset in abi.VECTOR_CORE_OFFSETS]
        if is_unicast:  # The ids from 16 on are those of the second vector core.
            partners = [partners[0].at((event >> 4) * abi.CORE_BYTES)]
    goes_to_cube = is_wait == (kind == "cube")
    events = (_counters(core, event & (pl.EVENT_COUNT - 1)) for core in partners)
    counters = [counts.to_cube if goes_to_cube else counts.from_cube for counts in events]
    if is_wait:
        wait_until(cx, lambda: counters[0].load().smin(counters[-1].load()) > 0, site, event)
    for counter in counters:
        _add(counter, -1 if is_wait else 1)
    if not is_wait:
        give_way(cx, kind=kind)


@support("noinline", shared=True)
def _group_event(
    cx: FunctionContext, site: Val, event: Val, *, mode: str, kind: str, members: int, is_wait: bool
) -> None:
    """Sets or awaits an event that all cores of one kind set, in a block or in the launch."""
    all_blocks = mode == Mode.INTER_BLOCK.name

    def sets_of(core: Val) -> Val:
        counters = _counters(core, event)
        return counters.block_sets if all_blocks else counters.subblock_sets

    if not is_wait:
        _add(sets_of(cx.core), 1)
        return
    counters = _counters(cx.core, event)
    _add(own := counters.block_waits if all_blocks else counters.subblock_waits, 1)
    first = (cx.header.worker if all_blocks else cx.header.block).load()
    count = cx.worker.core_count.load() if all_blocks else members
    peers = (1, 2) if members > 1 and kind == "vector" else (0,)

    def fewest_sets(start: Val, fewest: Val) -> list[Val]:
        for peer in peers:
            fewest = fewest.smin(sets_of(first.at((start + peer) * abi.CORE_BYTES)).load())
        return [fewest]

    def all_have_set() -> Val:
        return cx.for_(0, count, members, fewest_sets, [own.load()])[0] >= own.load()

    wait_until(cx, all_have_set, site, event)


@support("noinline", shared=True)
def wait_at_barrier(cx: FunctionContext, site: Val, barrier: Val, expected: Val) -> None:
    arrived, openings = abi.Barrier(barrier).arrivals, abi.Barrier(barrier).openings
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
    expected = cx.header.block_num.load() * sum(map(core_type.includes, kinds))
    if arrivals is not None:
        expected = arrivals.eq(0).select(expected, arrivals)
    site = cx.site(f"{cx.core_kind.name.lower()} core {{1}} waits in sync_all for {{0}} cores")
    _release_tensors(cx)
    await_visit_alone(cx)
    barrier = cx.worker.barriers[list(pl.SyncCoreType).index(core_type)]
    wait_at_barrier(cx, site, barrier.ptr, expected)
    run_ahead(cx)


@rules.on(pl.SyncBlockOp)
def _sync_block(cx: FunctionContext, op: pl.SyncBlockOp) -> None:
    if cx.schedule.cores_per_block > 1:
        site = cx.site(f"{cx.core_kind.name.lower()} core {{1}} waits for its block to end a stage")
        state = abi.Core(cx.header.block.load()).state.block_barrier.ptr
        wait_at_barrier(cx, site, state, cx.schedule.cores_per_block)


_TRIPS_PER_YIELD = 32


@rules.on(pl.PollOp)
def _poll(cx: FunctionContext, op: pl.PollOp, work: Val | None) -> None:
    def let_others_run() -> None:
        if op.across_blocks:
            _release_tensors(cx)
        await_visit(cx)
        note_activity(cx, ALIVE)
        suspend(cx)
        run_ahead(cx)

    interrupts.poll(cx, pl.TILE_OP_WORK if work is None else work)
    if not (op.yields and cx.schedule.stack_bytes):
        return
    if op.at_once:
        let_others_run()
    else:
        counter = cx.state.polls
        counter.store(trips := counter.load() + 1)
        cx.if_((trips & (_TRIPS_PER_YIELD - 1)).eq(0), let_others_run)
