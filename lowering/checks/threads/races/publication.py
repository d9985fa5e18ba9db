"""Publication: a fence and then an atomic, against a later atomic on the same element.

A vector clock with a time for each thread would not fit. So an element has a channel, whose
releases are numbered, and an acquire keeps only the latest number. The publisher's side keeps the
facts: which of its accesses have gone out under which number. An element has one channel for the
grid and one for each block. Elements share channels once all are taken, which can only hide a race.
"""

from collections.abc import Callable
from enum import IntEnum

from xdsl.dialects.builtin import i1

from pypto_mlir.dialects.warps import WARP_SIZE
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks.arena import exists
from pypto_mlir.lowering.checks.races import atomics
from pypto_mlir.lowering.checks.races.epochs import (
    current_epoch,
    happens_before,
    thread_of,
    time_of,
)
from pypto_mlir.lowering.checks.races.state_table import (
    CORE_BITS,
    Kind,
    entry,
    find,
    state_table,
)
from pypto_mlir.lowering.checks.races.vector_clocks import PIPE_BITS, SCALAR, join, own_clocks
from pypto_mlir.lowering.checks.threads.races.stamps import Stamp
from pypto_mlir.lowering.checks.threads.races.state import (
    CHANNELS,
    LANE_BITS,
    MOST_CORES,
    ROW,
    VECTOR,
    Block,
    Fence,
    Row,
    allocate,
    detector_of,
    lane_of,
    running_block,
    thread_state,
)
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.emit.counters import fetch_add
from pypto_mlir.lowering.numerics.bitmasks import each_set_bit
from pypto_mlir.lowering.simt.values import ALL_LANES, ballot, each_lane, first_lane

NO_THREAD = -1
_WHOLE_GRID = MOST_CORES - 1
"""What stands for a core in the name of an element's channel for the grid."""
_MOST_RELEASES = (1 << (31 - LANE_BITS)) - 1
_WARP_BITS, _ADDRESS_BITS = 6, 48


class _Element(abi.Record):
    channel = abi.Word()
    owner = abi.Word()
    """One more than the actor whose channel it is, or 1 if it is the grid's."""


class _Subject(IntEnum):
    """Whose accesses the facts of a list are about."""

    BLOCK = 0
    """All of the block's, through a barrier."""
    SELF = 1
    """The publishers' own. Each lane has the number of its own release."""
    GROUP = 2
    """Those of other lanes, through the sync of a group."""


class _Fact(abi.Record):
    """What some lanes did before `time` is known to whoever has `channel` up to `number`."""

    older = abi.Pointer()
    channel = abi.Word()
    number = abi.Word()
    time = abi.Word()
    lanes = abi.Word()
    horizon = abi.Word()
    """The greatest `time` from here to the end of the list."""


def _list_name(stamp: Stamp, subject: Operand, thread: Val | int) -> Val:
    return (((stamp.actor << _WARP_BITS) | (thread >> LANE_BITS)) << 2) | subject


def _element_name(address: Val, core: Operand) -> Val:
    return ((address & ((1 << _ADDRESS_BITS) - 1)) << CORE_BITS) | core


@support("noinline", shared=True)
def pass_fence(cx: FunctionContext, warp: Val, active: Val, is_for_grid: Val) -> None:
    block = running_block(cx)
    time = block.tick(own_clocks(cx))
    block.detector.has_fences.store(1)

    def remember(lane: Val) -> None:
        state = thread_state(cx, warp * WARP_SIZE + lane)
        fence = state.block_fence
        fence.assign(time=time, barrier=block.barrier.load(), released=0)
        fence.knows.lanes.store(state.knows.lanes.load())
        fence.knows.channels.store(state.knows.channels.load().smax(block.known.load()))
        cx.if_(is_for_grid.ne(0), lambda: cx.copy(state.grid_fence.ptr, fence.ptr, Fence.SIZE))

    each_lane(cx, active, remember)


def _with_channel(
    cx: FunctionContext, name: Val, owner: Operand, use: Callable[[Row], None]
) -> None:
    """Gives `use` what an element's channel knows, if it has one."""
    element = _Element(find(cx, Kind.THREAD_CHANNEL, name))

    def visit() -> None:
        channels = detector_of(cx).channels
        cx.if_(element.owner.load().eq(owner), lambda: use(channels[element.channel.load()].known))

    cx.if_(exists(element.ptr), visit)


@support("noinline", shared=True)
def pass_atomic(
    cx: FunctionContext, warp: Val, active: Val, origin: Val, shift: Val, is_global: Val
) -> None:
    """Lets each lane acquire its element of `Block.offsets`, and then release to it."""
    block, own = running_block(cx), own_clocks(cx)
    detector, core, owner = block.detector, own.number.load(), block.now.actor + 1
    first_number = (detector.releases.load() + 1).smin(_MOST_RELEASES) << LANE_BITS

    def address_of_lane(lane: Val) -> Val:
        return origin + (block.offsets[lane].load() << shift)

    def take_turn(lane: Val) -> None:
        thread, address = warp * WARP_SIZE + lane, address_of_lane(lane)
        in_grid, in_block = _element_name(address, _WHOLE_GRID), _element_name(address, core)

        def acquire(known: Row) -> None:
            thread_state(cx, thread).knows.channels.join(known.load())
            block.acquired.join(known.load())

        def release() -> None:
            state, number = block.live_thread(thread), first_number + lane
            wide, narrow = state.grid_fence, state.block_fence
            sent = is_global.ne(0).select(wide.time.load(), 0)
            cx.if_(sent.ne(0), lambda: _release(cx, wide.ptr, thread, number, in_grid, 1))
            cx.if_(
                narrow.time.load() > sent,
                lambda: _release(cx, narrow.ptr, thread, number, in_block, owner),
            )

        cx.if_(is_global.ne(0), lambda: _with_channel(cx, in_grid, 1, acquire))
        _with_channel(cx, in_block, owner, acquire)
        cx.if_(block.is_live(thread), release)

    def follow_scalar_units(lane: Val) -> None:
        atomics.acquire_element(cx, VECTOR, address_of_lane(lane))

    has_scalar_flags = is_global.ne(0) & state_table(cx).published_elements.load().ne(0)
    cx.if_(has_scalar_flags, lambda: each_lane(cx, active, follow_scalar_units))
    cx.if_(detector.has_fences.load().ne(0), lambda: each_lane(cx, active, take_turn))


@support("noinline", shared=True)
def _release(
    cx: FunctionContext, pointer: Val, thread: Val, number: Val, name: Val, owner: Val
) -> None:
    block, fence = running_block(cx), Fence(pointer)
    detector, element = (
        block.detector,
        _Element(entry(cx, Kind.THREAD_CHANNEL, name, _Element.SIZE)),
    )

    def assign() -> None:
        element.assign(channel=fetch_add(detector.channel_count, 1) & (CHANNELS - 1), owner=owner)

    cx.if_(element.owner.load().ne(owner), assign)
    index = element.channel.load()
    channel, bit, barrier = detector.channels[index], cx.constant(1) << index, fence.barrier.load()

    def add(subject: _Subject, time: Val, lanes: Operand) -> None:
        name = _list_name(block.now, subject, 0 if subject is _Subject.BLOCK else thread)
        _add_fact(cx, name, index, number, time, lanes)

    def add_group(left: Val) -> list[Val]:
        time = fence.knows.lanes.get(first_lane(left))
        lanes = ballot(fence.knows.lanes.load().eq(time.resize(32)))
        add(_Subject.GROUP, time, lanes.resize(64))
        return [left & ~lanes]

    def export_clocks() -> None:
        own, size = own_clocks(cx), (MOST_CORES << PIPE_BITS) * abi.WORD_BYTES
        cx.if_(~exists(channel.clock.load()), lambda: channel.clock.store(allocate(cx, size)))
        part = channel.clock.load().at(own.first_thread.load() * abi.WORD_BYTES)
        join(cx, part, own.clock(VECTOR), own.clock(SCALAR), own.clock_bytes.load())
        block.exported.store(block.exported.load() | bit)

    def send() -> None:
        fence.released.store(fence.released.load() | bit)
        detector.releases.store(number >> LANE_BITS)
        channel.known.join(fence.knows.channels.load())
        channel.known.put(index, channel.known.get(index).smax(number))
        add(_Subject.BLOCK, barrier, ALL_LANES)
        add(_Subject.SELF, fence.time.load(), cx.constant(1) << lane_of(thread))
        synced = ballot(fence.knows.lanes.load() > barrier.resize(32))
        cx.while_(lambda left: (left.ne(0), [left]), add_group, [synced])
        cx.if_((block.exported.load() & bit).eq(0), export_clocks)

    cx.if_((fence.released.load() & bit).eq(0), send)


@support("noinline", shared=True)
def _add_fact(
    cx: FunctionContext, name: Val, channel: Val, number: Val, time: Val, lanes: Val
) -> None:
    head = entry(cx, Kind.THREAD_FACTS, name, abi.WORD_BYTES).to_pointer_slot()
    newest = _Fact(head.load())

    def push(horizon: Val) -> None:
        fact = _Fact(allocate(cx, _Fact.SIZE))
        fact.assign(older=newest.ptr, channel=channel, number=number, time=time, lanes=lanes)
        fact.horizon.store(horizon)
        head.store(fact.ptr)

    def merge() -> None:
        is_alike = newest.channel.load().eq(channel) & newest.time.load().eq(time)
        is_same_atomic = (newest.number.load() ^ number) < WARP_SIZE
        cx.if_(
            is_alike & (is_same_atomic | (lanes & ~newest.lanes.load()).eq(0)),
            lambda: newest.lanes.store(newest.lanes.load() | lanes),
            lambda: push(newest.horizon.load().smax(time)),
        )

    cx.if_(exists(newest.ptr), merge, lambda: push(time))


@support("noinline", shared=True)
def _covers(cx: FunctionContext, pointer: Val, epoch: Val, word: Val) -> Val:
    """Whether a `Row` of channels comes after an access. `word` is its stamp, if it has one."""
    known, stamp, no = Row(pointer), Stamp(word), cx.constant(0, i1)
    detector, lane = detector_of(cx), lane_of(stamp.thread)

    def search(subject: Val, is_found: Val) -> list[Val]:
        thread = subject.eq(_Subject.BLOCK).select(0, stamp.thread)

        def goes_on(fact: Val, is_found: Val) -> tuple[Val, list[Val]]:
            arms = (lambda: [_Fact(fact).horizon.load() > stamp.time]), (lambda: [no])
            return cx.if_(exists(fact) & ~is_found, *arms)[0], [fact, is_found]

        def inspect(pointer: Val, _: Val) -> list[Val]:
            fact = _Fact(pointer)
            number = fact.number.load()
            number = subject.eq(_Subject.SELF).select((number & -WARP_SIZE) | lane, number)
            applies = (fact.time.load() > stamp.time) & ((fact.lanes.load() >> lane) & 1).ne(0)
            return [fact.older.load(), applies & (known.get(fact.channel.load()) >= number)]

        def walk() -> list[Val]:
            return [cx.while_(goes_on, inspect, [head.to_pointer_slot().load(), no])[1]]

        head = find(cx, Kind.THREAD_FACTS, _list_name(stamp, subject, thread))
        return [*cx.if_(exists(head) & ~is_found, walk, lambda: [is_found])]

    def ask_clock(index: Val, is_found: Val) -> list[Val]:
        time = detector.channels[index].clock.load().at(thread_of(epoch) * abi.WORD_BYTES).load()
        return [is_found | (time_of(epoch) <= time)]

    channels = ballot(known.load().ne(0)).resize(64)
    (is_found,) = each_set_bit(cx, channels, ask_clock, [no])
    subjects = (is_found | word.eq(0) | channels.eq(0)).select(0, len(_Subject))
    return cx.for_(0, subjects, 1, search, [is_found], plain=True)[0]


@support("noinline", shared=True)
def is_published(cx: FunctionContext, earlier: Val, stamp: Val, epoch: Val, thread: Val) -> Val:
    """Whether publication leads from an access to one of the running core.

    The first has the epoch `earlier`, and a stamp or 0. The second has `epoch`, and is by a thread
    of the running block or by `NO_THREAD`.
    """
    detector, own = detector_of(cx), own_clocks(cx)
    known, no = Row(cx.stack(Row.SIZE)), cx.constant(0, i1)

    def by_thread() -> list[Val]:
        block = running_block(cx)
        known.store(block.known.load())
        cx.if_(
            block.is_live(thread),
            lambda: known.join(block.live_thread(thread).knows.channels.load()),
        )
        return [_covers(cx, known.ptr, earlier, stamp)]

    def add_core(number: Val) -> None:
        other = Block(detector.cores[number].load())

        def visit() -> None:
            first = other.first_acquire.load()
            is_before = first.ne(0) & happens_before(own, first, epoch)
            cx.if_(is_before, lambda: known.join(other.gathered.load()))

        # A thread has what its own core knew from `Block.inherited`.
        cx.if_(exists(other.ptr) & (thread.eq(NO_THREAD) | number.ne(own.number.load())), visit)

    def by_cores() -> list[Val]:
        first = own.first_thread.load() >> PIPE_BITS
        known.store(cx.constant(0, ROW))
        cx.for_(first, first + cx.worker.core_count.load(), 1, add_core, plain=True)
        return [_covers(cx, known.ptr, earlier, stamp)]

    def search() -> list[Val]:
        (is_found,) = cx.if_(thread.ne(NO_THREAD), by_thread, lambda: [no])
        return [*cx.if_(is_found, lambda: [is_found], by_cores)]

    return cx.if_(detector.releases.load().ne(0), search, lambda: [no])[0]


def gather(cx: FunctionContext, channels: Val, pipe: int) -> None:
    """Lets whatever waits for a pipe from now on know what a block or an atomic has acquired."""
    block = running_block(cx)
    epoch = current_epoch(own_clocks(cx), cx.constant(0), cx.constant(pipe))
    block.gathered.join(channels)
    first = block.first_acquire.load()
    block.first_acquire.store((first.eq(0) & ballot(channels.ne(0)).ne(0)).select(epoch, first))


@support("noinline", shared=True)
def acquire_for_core(cx: FunctionContext, address: Val) -> None:
    """Orders the core after the threads that have published through a scalar atomic's element."""
    name = _element_name(address, _WHOLE_GRID)
    _with_channel(cx, name, 1, lambda known: gather(cx, known.load(), SCALAR))
