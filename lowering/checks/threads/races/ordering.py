"""The happens-before edges of launches and barriers, and the test for all edges together."""

from xdsl.dialects.builtin import i1

from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.lowering.abi.launch import Repetition
from pypto_mlir.lowering.checks import arena
from pypto_mlir.lowering.checks.races.conflicts import MEMORIES, repetition
from pypto_mlir.lowering.checks.races.epochs import core_of, current_epoch, epoch_at, happens_before
from pypto_mlir.lowering.checks.races.shadow_memory import chip_address
from pypto_mlir.lowering.checks.races.state_table import CORE_BITS, state_table
from pypto_mlir.lowering.checks.races.twins import are_twins
from pypto_mlir.lowering.checks.races.vector_clocks import (
    PIPE_BITS,
    acquire,
    clocks_of,
    own_clocks,
    release,
)
from pypto_mlir.lowering.checks.threads.races import publication
from pypto_mlir.lowering.checks.threads.races.stamps import ACTOR_BITS, Stamp
from pypto_mlir.lowering.checks.threads.races.state import (
    LANE_BITS,
    MOST_CORES,
    ROW,
    VECTOR,
    Block,
    Detector,
    Row,
    lane_of,
    running_block,
    thread_state,
)
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.lowering.emit.counters import fetch_add
from pypto_mlir.lowering.simt.values import ballot, each_lane, first_lane, in_mask

VEC = MEMORIES.index("Vec")
_MOST_GRID_BLOCKS = (1 << ACTOR_BITS) - MOST_CORES


def open_block(cx: FunctionContext) -> Block:
    """The `running_block`, which is made at its first use."""
    cx.if_(~arena.exists(running_block(cx).ptr), lambda: _create_block(cx))
    return running_block(cx)


@support(*COLD)
def _create_block(cx: FunctionContext) -> None:
    number, root = own_clocks(cx).number.load(), state_table(cx).threads

    def create_detector() -> None:
        root.store(arena.allocate(cx, Detector.SIZE))
        Detector(root.load()).actors.store(arena.allocate(cx, 4 * MOST_CORES))

    cx.if_(~arena.exists(root.load()), create_detector)
    block = Block(arena.allocate(cx, Block.SIZE))
    block.assign(shared=root.load(), vec=chip_address(cx, cx.constant(VEC)))
    block.detector.cores[number].store(block.ptr)
    cx.state.checks.threads.store(block.ptr)


@support("noinline", shared=True)
def begin_launch(cx: FunctionContext, has_grid: Val) -> None:
    block, own = open_block(cx), own_clocks(cx)
    block.assign(launch_time=block.tick(own), has_grid=has_grid, exported=0)
    block.launch.store(current_epoch(own, cx.constant(0), cx.constant(VECTOR)))
    block.inherited.store(block.gathered.load())


@support("noinline", shared=True)
def begin_block(cx: FunctionContext, index: Val, warps: Val) -> None:
    block, own = running_block(cx), own_clocks(cx)
    detector, core = block.detector, own.number.load()

    def make_room() -> None:
        actors = arena.allocate(cx, 4 << ACTOR_BITS)
        cx.copy(actors, detector.actors.load(), 4 * MOST_CORES)
        detector.actors.store(actors)

    def new_actor() -> list[Val]:
        count = fetch_add(detector.grid_blocks, 1)
        cx.if_(count.eq(0), make_room)
        message = "checked mode follows at most {0} blocks of grids in one launch of a kernel"
        cx.require(count < _MOST_GRID_BLOCKS, message, _MOST_GRID_BLOCKS)
        return [count + MOST_CORES]

    (actor,) = cx.if_(block.has_grid.load().ne(0), new_actor, lambda: [core])
    detector.identity(actor).store(((index << CORE_BITS) | core).resize(32))
    block.barrier.store(block.tick(own, actor))
    block.known.store(block.inherited.load())
    block.acquired.store(block.inherited.load())
    cx.clear(block.live.ptr, warps * (Block.live.size // Block.live.length))


@support("noinline", shared=True)
def end_block(cx: FunctionContext) -> None:
    publication.gather(cx, running_block(cx).acquired.load(), VECTOR)


def _grid_clock(cx: FunctionContext) -> Val:
    """There are two, since a block may come to the next barrier before all have left this one."""
    block, size = running_block(cx), own_clocks(cx).clock_bytes.load()
    clocks = block.detector.grid_clocks
    cx.if_(~arena.exists(clocks.load()), lambda: clocks.store(arena.allocate(cx, 2 * size)))
    return clocks.load().at((block.grid_barriers.load() & 1) * size)


@support("noinline", shared=True)
def pass_barrier(cx: FunctionContext) -> None:
    block = running_block(cx)
    cx.if_(block.is_at_grid_barrier.load().ne(0), lambda: release(cx, VECTOR, _grid_clock(cx)))
    block.barrier.store(block.tick(own_clocks(cx)))
    block.known.store(block.acquired.load())


@support("noinline", shared=True)
def leave_grid_barrier(cx: FunctionContext) -> None:
    block = running_block(cx)
    acquire(cx, VECTOR, _grid_clock(cx))
    block.assign(is_at_grid_barrier=0, grid_barriers=block.grid_barriers.load() + 1, exported=0)


@support("noinline", shared=True)
def sync_groups(cx: FunctionContext, warp: Val, active: Val, members: Val) -> None:
    """Joins the knowledge of the active lanes of each group. `members` has each lane's group."""
    block, groups = running_block(cx), Row(cx.stack(Row.SIZE))
    time, nothing = block.tick(own_clocks(cx)).resize(32), cx.constant(0, ROW)
    groups.store(members)

    def collect(lane: Val, lanes: Val, channels: Val) -> list[Val]:
        knows = thread_state(cx, warp * WARP_SIZE + lane).knows
        return [lanes.smax(knows.lanes.load()), channels.smax(knows.channels.load())]

    def sync_group(left: Val) -> list[Val]:
        group = left & ballot(members.eq(groups.get(first_lane(left)).resize(32)))
        lanes, channels = each_lane(cx, group, collect, [nothing, nothing])

        def share(lane: Val) -> None:
            knows = block.live_thread(warp * WARP_SIZE + lane).knows
            knows.lanes.store(in_mask(group).select(time.splat(WARP_SIZE), lanes))
            knows.channels.store(channels)

        each_lane(cx, group, share)
        return [left ^ group]

    cx.while_(lambda left: (left.ne(0), [left]), sync_group, [active])


@support("noinline", shared=True)
def are_copies(cx: FunctionContext, core: Val) -> Val:
    """Whether another core does just the same as the running one."""
    own, other = own_clocks(cx), clocks_of(cx, core)
    is_repeat = repetition(cx).load().eq(Repetition.EXACT) & own.block.load().ne(other.block.load())
    return (is_repeat | are_twins(cx, own, other)) & running_block(cx).has_grid.load().eq(0)


def epoch_of(detector: Detector, stamp: Stamp) -> Val:
    """A thread's access as one by pipe V of its core."""
    pipe = (detector.core_of(stamp) << PIPE_BITS) + VECTOR
    return epoch_at(stamp.time, detector.places[stamp.site].load(), pipe)


@support("noinline", shared=True)
def precedes(cx: FunctionContext, word: Val, thread: Val) -> Val:
    """Whether an access that does not plainly precede a running thread does so all the same."""
    block, own, stamp = running_block(cx), own_clocks(cx), Stamp(word)
    earlier, launch = epoch_of(block.detector, stamp), block.launch.load()
    is_neighbour = ~stamp.is_foreign_to(block.now) & ((stamp.thread ^ thread) >> LANE_BITS).eq(0)

    def by_group() -> list[Val]:
        return [block.live_thread(thread).knows.lanes.get(lane_of(stamp.thread)) > stamp.time]

    (is_synced,) = cx.if_(
        is_neighbour & block.is_live(thread), by_group, lambda: [cx.constant(0, i1)]
    )
    is_same_core = core_of(earlier).eq(own.number.load())
    is_before = is_synced | is_same_core.select(
        stamp.time < block.launch_time.load(), happens_before(own, earlier, launch)
    )
    return cx.if_(
        is_before,
        lambda: [is_before],
        lambda: [publication.is_published(cx, earlier, word, launch, thread)],
    )[0]
