"""What the detector keeps of a host launch, of a core's running block, and of a thread.

A thread's knowledge of others has two parts. For each lane of its warp it has a time, which syncs
of groups advance. For each channel it has the number of the last release that it has acquired.
A channel stands for the elements through which threads publish; see `publication`.
"""

from xdsl.dialects.builtin import i32

from pypto_mlir.dialects import pl, simt
from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.findings import thread_id
from pypto_mlir.lowering.checks import arena
from pypto_mlir.lowering.checks.races.state_table import CORE_BITS, state_table
from pypto_mlir.lowering.checks.races.vector_clocks import PIPES, CoreClocks
from pypto_mlir.lowering.checks.threads.races.stamps import END_OF_TIME, SITE_BITS, Stamp
from pypto_mlir.lowering.emit.builder import Val, shaped
from pypto_mlir.lowering.emit.context import FunctionContext, support

VECTOR = PIPES.index(pl.PipeType.V)
LANE_BITS = WARP_SIZE.bit_length() - 1
CHANNELS, CACHED_PAGES, CACHED_INPUTS = WARP_SIZE, 4096, 16
MOST_CORES = 1 << CORE_BITS
ROW = shaped(i32, WARP_SIZE)
_MOST_SLAB_BYTES = 1 << 22


class Row(abi.Record):
    """An `i32` for each lane, or for each channel."""

    words = abi.Bytes(4 * WARP_SIZE)

    def load(self) -> Val:
        return self.words.load(ROW)

    def store(self, row: Val) -> None:
        self.words.store(row)

    def join(self, row: Val) -> None:
        self.store(self.load().smax(row))

    def get(self, index: Val) -> Val:
        return self.words.at(index * 4).load(i32).resize(64)

    def put(self, index: Val, value: Val) -> None:
        self.words.at(index * 4).store(value.resize(32))


class Knowledge(abi.Record):
    lanes = abi.Nested(Row)
    channels = abi.Nested(Row)


class Fence(abi.Record):
    """What has preceded a thread's latest fence of some scope."""

    time = abi.Word()
    """0 if there has been no such fence."""
    barrier = abi.Word()
    released = abi.Word()
    """A bit for each channel that has it already."""
    knows = abi.Nested(Knowledge)


class Thread(abi.Record):
    knows = abi.Nested(Knowledge)
    block_fence = abi.Nested(Fence)
    """A fence of the grid is one of the block too."""
    grid_fence = abi.Nested(Fence)


class Channel(abi.Record):
    known = abi.Nested(Row)
    """What an acquire learns."""
    clock = abi.Pointer()
    """The times of all pipes of all cores that its releasers have waited for, or null."""


class _Span(abi.Record):
    start = abi.Word()
    end = abi.Word()


class Detector(abi.Record):
    """What all cores share."""

    actors = abi.Pointer()
    """For each actor an `i32`: its block's index, above its core's number."""
    grid_blocks = abi.Word()
    """The blocks of grids so far, whose actors follow those of the cores."""
    has_fences = abi.Word()
    releases = abi.Word()
    """The atomics of warps that have released something."""
    channel_count = abi.Word()
    grid_clocks = abi.Pointer()
    """Two clocks, for odd and for even barriers of the grid."""
    slab = abi.Pointer()
    slab_bytes = abi.Word()
    cores = abi.Array(abi.Pointer(), MOST_CORES)
    pages = abi.Array(abi.Pointer(), CACHED_PAGES)
    inputs = abi.Array(abi.Nested(_Span), CACHED_INPUTS)
    """For each position of a parameter, a buffer that nothing writes."""
    channels = abi.Array(abi.Nested(Channel), CHANNELS)
    places = abi.Array(abi.Word(), 1 << SITE_BITS)

    def identity(self, actor: Val) -> Val:
        """The address of an entry of `actors`."""
        return self.actors.load().at(actor * 4)

    def core_of(self, stamp: Stamp) -> Val:
        return self.identity(stamp.actor).load(i32).resize(64) & (MOST_CORES - 1)

    def thread_id_of(self, stamp: Stamp) -> Val:
        block = self.identity(stamp.actor).load(i32).resize(64) >> CORE_BITS
        return thread_id(block, stamp.thread)


class Block(abi.Record):
    """A core's running block. Its times are at most `END_OF_TIME`."""

    shared = abi.Pointer()
    launch = abi.Word()
    """The epoch of pipe V at the start of the launch."""
    launch_time = abi.Word()
    has_grid = abi.Word()
    vec = abi.Word()
    """The address of Vec memory in the shadow memory."""
    stamp = abi.Word()
    barrier = abi.Word()
    """The time of the latest barrier, or else of the block's start."""
    grid_barriers = abi.Word()
    is_at_grid_barrier = abi.Word()
    exported = abi.Word()
    """A bit for each channel whose clock has that of this launch."""
    first_acquire = abi.Word()
    """The epoch at which the core has first added to `gathered`, or 0."""
    known = abi.Nested(Row)
    """The channels as all threads of the block know them."""
    acquired = abi.Nested(Row)
    """As any of them does."""
    gathered = abi.Nested(Row)
    """As any of the core's ended blocks, or its scalar unit, has known them."""
    inherited = abi.Nested(Row)
    """What `gathered` was at the start of the launch."""
    live = abi.Array(abi.Word(), simt.MAX_THREADS // WARP_SIZE)
    """For each warp, the lanes that have a `Thread`. The others know no more than their block."""
    warps = abi.Array(abi.Pointer(), simt.MAX_THREADS // WARP_SIZE)
    offsets = abi.Array(abi.Word(), WARP_SIZE)
    values = abi.Array(abi.Word(), WARP_SIZE)
    """The elements of the running access, and the bits that it stores."""

    @property
    def detector(self) -> Detector:
        return Detector(self.shared.load())

    @property
    def now(self) -> Stamp:
        return Stamp(self.stamp.load())

    def tick(self, clocks: CoreClocks, actor: Val | None = None) -> Val:
        """Lets time pass, and gives a time that all stamps so far are before."""
        time = clocks.tick(VECTOR) + 1
        self.stamp.store(Stamp.of(self.now.actor if actor is None else actor, time).word)
        return time.smin(END_OF_TIME)

    def is_live(self, thread: Val) -> Val:
        return ((self.live[thread >> LANE_BITS].load() >> lane_of(thread)) & 1).ne(0)

    def live_thread(self, thread: Val) -> Thread:
        return Thread.item(self.warps[thread >> LANE_BITS].load(), lane_of(thread))


def lane_of(thread: Val) -> Val:
    return thread & (WARP_SIZE - 1)


def detector_of(cx: FunctionContext) -> Detector:
    """It exists once any core has come to a launch."""
    return Detector(state_table(cx).threads.load())


def running_block(cx: FunctionContext) -> Block:
    """It exists once the core has come to a launch."""
    return Block(cx.state.checks.threads.load())


def thread_state(cx: FunctionContext, thread: Val) -> Thread:
    """The record of a thread of the running block, which is made at its first use."""
    block = running_block(cx)
    cx.if_(~block.is_live(thread), lambda: _make_live(cx, thread))
    return block.live_thread(thread)


@support("noinline", shared=True)
def _make_live(cx: FunctionContext, thread: Val) -> None:
    block, warp = running_block(cx), thread >> LANE_BITS
    slot, live = block.warps[warp], block.live[warp]
    cx.if_(~arena.exists(slot.load()), lambda: slot.store(allocate(cx, WARP_SIZE * Thread.SIZE)))
    live.store(live.load() | (cx.constant(1) << lane_of(thread)))
    state = block.live_thread(thread)
    cx.clear(state.knows.ptr, Knowledge.SIZE)
    state.block_fence.time.store(0)
    state.grid_fence.time.store(0)


def allocate(cx: FunctionContext, size: Val | int) -> Val:
    """Zeroed bytes from slabs that grow, as the arena would waste a chunk on each large piece."""
    return _allocate(cx, (size + 15) & -16)


@support("noinline", shared=True)
def _allocate(cx: FunctionContext, size: Val) -> Val:
    detector = detector_of(cx)

    def add_slab() -> None:
        so_far = cx.worker.checks.arena.total_bytes.load()
        capacity = (so_far >> 5 << 4).smin(_MOST_SLAB_BYTES).smax(size)
        detector.assign(slab=arena.allocate(cx, capacity), slab_bytes=capacity)

    cx.if_(size > detector.slab_bytes.load(), add_slab)
    piece = detector.slab.load()
    detector.assign(slab=piece.at(size), slab_bytes=detector.slab_bytes.load() - size)
    return piece
